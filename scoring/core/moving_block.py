"""The methods of protocol versions 1 and 2: their endpoints and gates, and the parts that they take from here."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from ledger.entries.design import Design
from ledger.entries.family import can_run, pinball_endpoint
from ledger.entries.terms import MOVING_BLOCK_V1, MOVING_BLOCK_V2
from ledger.study.rows import Flags, Floats

from .baselines import baseline_forecasts
from .comparisons import Comparison, HolmFamily, Losses
from .gates import CountGate, Counts, Gate, StatisticGate
from .losses import Forecast, coverage, direction_loss, interval_score, loss_of, pinball_loss, rounded
from .methods import Method, register_method
from .on_demand import OnDemand
from .paired import batch_edges
from .strata import price_strata


def endpoint_losses(forecast: Forecast, outcomes: Floats, design: Design) -> Losses:
    """Return one model's losses by endpoint. Each is an array by round and horizon."""

    def pinball(place: int) -> Floats:
        return rounded(pinball_loss(forecast.quantiles[..., place], outcomes, forecast.levels[place]))

    makers: dict[str, Callable[[], Floats]] = {
        "point": cache(lambda: rounded(loss_of(design).function(forecast, outcomes))),
        "direction": cache(lambda: direction_loss(forecast.point, outcomes, design.rules.direction_deadband)),
    }
    if forecast.levels:
        makers["winkler"] = lambda: rounded(interval_score(forecast, outcomes))
        makers |= {pinball_endpoint(level): partial(pinball, place) for place, level in enumerate(forecast.levels)}
        makers["coverage"] = lambda: coverage(forecast, outcomes)
    return OnDemand(makers, lambda endpoint: makers[endpoint]())


def finding_gates(design: Design) -> list[Gate]:
    """Return the gates that decide a finding, in order. The first that fails gives it."""
    rules, floor, alpha = design.rules, design.effect_floor, design.inference.alpha
    regression, direction = rules.horizon_regression_limit, rules.direction_limit
    seals = [CountGate("forecasts_opened", "blocked", lambda counts: counts.unopened)] if design.sealed else []
    worst = CountGate("withheld_as_worst", "inconclusive", lambda counts: counts.lost_at_worst)
    return [
        *seals,
        CountGate(
            name="outcomes_present",
            on_failure="blocked",
            value=lambda counts: max(counts.without_outcome / counts.keys, counts.weight_without_outcome),
            threshold=rules.max_missing_outcomes,
            unit="share",
        ),
        CountGate("main_tests_ran", "blocked", lambda counts: counts.blocked_main_tests),
        StatisticGate(
            name="gain_still_possible",
            on_failure="negative",
            endpoint="primary",
            passes=lambda test: test.low <= -floor * test.mean,
            value=lambda test: test.share(-test.low),
            must_be="at least",
            threshold=floor,
        ),
        StatisticGate(
            name="no_proven_regression",
            on_failure="negative",
            endpoint="point",
            passes=lambda test: test.low <= regression * test.mean,
            value=lambda test: test.share(test.low),
            must_be="at most",
            threshold=regression,
        ),
        StatisticGate(
            name="no_proven_direction_loss",
            on_failure="negative",
            endpoint="direction",
            passes=lambda test: test.low <= direction,
            value=lambda test: test.low,
            must_be="at most",
            threshold=direction,
        ),
        CountGate(
            name="failure_rate",
            on_failure="blocked",
            value=lambda counts: counts.unscored_beyond_champion / counts.keys,
            threshold=rules.failure_rate_margin,
            unit="share",
        ),
        StatisticGate(
            name="significance",
            on_failure="inconclusive",
            endpoint="primary",
            passes=lambda test: test.p_adjusted <= alpha,
            value=lambda test: test.p_adjusted,
            must_be="at most",
            threshold=alpha,
            unit="probability",
        ),
        StatisticGate(
            name="effect_floor",
            on_failure="inconclusive",
            endpoint="primary",
            passes=lambda test: (test.difference < 0) & (-test.difference >= floor * test.mean),
            value=lambda test: test.share(-test.difference),
            must_be="at least",
            threshold=floor,
        ),
        StatisticGate(
            name="horizon_regression",
            on_failure="inconclusive",
            endpoint="point",
            passes=lambda test: test.high <= regression * test.mean,
            value=lambda test: test.share(test.high),
            must_be="at most",
            threshold=regression,
        ),
        StatisticGate(
            name="direction",
            on_failure="inconclusive",
            endpoint="direction",
            passes=lambda test: test.high <= direction,
            value=lambda test: test.high,
            must_be="at most",
            threshold=direction,
        ),
        CountGate("all_tests_ran", "inconclusive", lambda counts: counts.blocked_tests),
        *([CountGate("unproven_as_given", "inconclusive", _lost_on_recount)] if design.needs_proof else []),
        *([worst] if design.is_live and not design.is_legacy else []),
    ]


def evidence_gates(design: Design) -> list[Gate]:
    """Return the further gates that an eligible finding must pass for its disposition to be eligible too."""
    gates: list[Gate] = [CountGate("confirmatory_evidence", "blocked", lambda counts: counts.shortfalls)]
    if design.is_live:
        gates.append(
            CountGate(
                name="usable_keys",
                on_failure="blocked",
                value=lambda counts: counts.unusable / counts.keys,
                threshold=design.rules.max_unusable,
                unit="share",
            )
        )
        if design.is_legacy:
            gates.append(CountGate("unproven_as_ties", "blocked", _lost_on_recount))
        else:
            gates.append(CountGate("independent_outcomes", "blocked", lambda counts: counts.lacks_second_source))
    return gates


def _lost_on_recount(counts: Counts) -> Any:
    return counts.lost_on_recount


def comparator_allows(test: Comparison, losses: Losses, stratum: Flags, design: Design) -> bool:
    """Return False if the comparator has enough points for a test, but too few directions or quantiles.

    No candidate could then make the test run, and none can bring that about.
    """
    if test.horizon_hours is None:
        return True
    column, least = design.horizons.index(test.horizon_hours), design.inference.minimum_pairs
    given, points = (np.count_nonzero(~np.isnan(losses[name][stratum, column])) for name in (test.endpoint, "point"))
    return not given < least <= points


MOVING_BLOCK = register_method(
    Method(
        name=MOVING_BLOCK_V1,
        baselines=baseline_forecasts,
        strata=price_strata,
        losses=endpoint_losses,
        tests=HolmFamily,
        can_run=can_run,
        batch_edges=batch_edges,
        finding_gates=finding_gates,
        evidence_gates=evidence_gates,
    )
)
register_method(replace(MOVING_BLOCK, name=MOVING_BLOCK_V2, can_apply=comparator_allows))
