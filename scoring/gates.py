"""The gates between a candidate and eligibility, in the order in which they decide."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from ledger.kinds.plans import Plan
from ledger.kinds.terms import CHAMPION, PERSISTENCE, STRONGEST_SIMPLE, Terms
from ledger.wording import counted

from .report import Comparison, Finding, Gate

_SHORT_NAMES = {CHAMPION: "champion", STRONGEST_SIMPLE: "strongest_simple"}


@dataclass(frozen=True)
class Case:
    """All that the gates read about one candidate."""

    plan: Plan
    terms: Terms
    tests: Sequence[Comparison]
    keys: int
    keys_without_outcome: int
    unscored_beyond_champion: int
    unopened: Sequence[str] = ()  # a sentence for it or the champion, if some forecast of theirs is still sealed


class _Run(NamedTuple):
    """The numbers of a test that was not blocked."""

    mean: float  # the comparator's
    difference: float
    low: float
    high: float
    p_holm: float

    def share(self, amount: float) -> float | None:
        return amount / self.mean if self.mean else None


def short_name(comparator: str) -> str:
    return _SHORT_NAMES.get(comparator, comparator)


def finding_gates(case: Case) -> list[Gate]:
    """The first that fails gives the finding. Each compares as the method does; its value is for reading."""
    rules, floor, alpha = case.plan.rules, case.terms.effect_floor, case.terms.alpha
    regression, direction_limit = rules.horizon_regression_limit, rules.direction_limit
    # Persistence has no direction, also when it is the champion.
    counting = [
        test
        for test in case.tests
        if (test.endpoint, case.plan.model_behind(test.comparator)) != ("direction", PERSISTENCE)
    ]
    primary, point, direction = (
        [test for test in counting if (test.endpoint, test.stratum) == (endpoint, "all")]
        for endpoint in ("primary", "point", "direction")
    )
    opened = (
        " ".join(case.unopened) or "All that it and the champion sealed by the last deadline is revealed, and opens."
    )
    seals = ceiling_gate("forecasts_opened", len(case.unopened), 0, opened, unit="count")
    return [
        *[seals] * bool(case.plan.sealed),
        ceiling_gate(
            "outcomes_present",
            case.keys_without_outcome / case.keys,
            rules.max_missing_outcomes,
            f"{case.keys_without_outcome:,} of {case.keys:,} keys have no outcome.",
        ),
        _blocked_gate("main_tests_ran", "blocked", [*primary, *point], "primary and point tests", case.terms),
        _worst_case(
            "gain_still_possible",
            "negative",
            primary,
            "The largest gain that the data allow",
            passes=lambda run: run.low <= -floor * run.mean,
            value=lambda run: run.share(-run.low),
            limit=("at least", floor),
        ),
        _worst_case(
            "no_proven_regression",
            "negative",
            point,
            "The least extra error that the data allow",
            passes=lambda run: run.low <= regression * run.mean,
            value=lambda run: run.share(run.low),
            limit=("at most", regression),
        ),
        _worst_case(
            "no_proven_direction_loss",
            "negative",
            direction,
            "The least extra share of wrong directions that the data allow",
            passes=lambda run: run.low <= direction_limit,
            value=lambda run: run.low,
            limit=("at most", direction_limit),
        ),
        ceiling_gate(
            "failure_rate",
            case.unscored_beyond_champion / case.keys,
            rules.failure_rate_margin,
            f"It has {counted(abs(case.unscored_beyond_champion), 'unscored key')} "
            f"{'more' if case.unscored_beyond_champion >= 0 else 'fewer'} than the champion.",
        ),
        _worst_case(
            "significance",
            "inconclusive",
            primary,
            "The Holm-adjusted p-value of the primary test",
            passes=lambda run: run.p_holm <= alpha,
            value=lambda run: run.p_holm,
            limit=("at most", alpha),
            unit="probability",
        ),
        _worst_case(
            "effect_floor",
            "inconclusive",
            primary,
            "The observed gain",
            passes=lambda run: run.difference < 0 and -run.difference >= floor * run.mean,
            value=lambda run: run.share(-run.difference),
            limit=("at least", floor),
        ),
        _worst_case(
            "horizon_regression",
            "inconclusive",
            point,
            "The most extra error that the data allow",
            passes=lambda run: run.high <= regression * run.mean,
            value=lambda run: run.share(run.high),
            limit=("at most", regression),
        ),
        _worst_case(
            "direction",
            "inconclusive",
            direction,
            "The most extra share of wrong directions that the data allow",
            passes=lambda run: run.high <= direction_limit,
            value=lambda run: run.high,
            limit=("at most", direction_limit),
        ),
        _blocked_gate("all_tests_ran", "inconclusive", counting, "tests", case.terms),
    ]


def ceiling_gate(
    name: str,
    value: float,
    most: float,
    reason: str,
    on_failure: Finding = "blocked",
    unit: Literal["share", "count"] = "share",
) -> Gate:
    return Gate(
        name=name,
        passed=value <= most,
        value=value,
        must_be="at most",
        threshold=most,
        unit=unit,
        on_failure=on_failure,
        reason=reason,
    )


def _blocked_gate(name: str, on_failure: Finding, tests: Sequence[Comparison], what: str, terms: Terms) -> Gate:
    blocked = [test for test in tests if test.status == "blocked"]
    reason = f"All {len(tests):,} {what} ran."
    if blocked:
        test = min(blocked, key=lambda test: test.pairs)
        reason = (
            f"{len(blocked):,} of {len(tests):,} {what} are blocked. Each needs "
            f"{terms.minimum_pairs:,} pairs, {terms.minimum_blocks:,} blocks and 2 batches. The thinnest, "
            f"{test.endpoint} {_where(test)} in stratum {test.stratum}, has {test.pairs:,}, "
            f"{test.blocks:,} and {test.batches:,}."
        )
    return ceiling_gate(name, len(blocked), 0, reason, on_failure, "count")


def _worst_case(
    name: str,
    on_failure: Finding,
    tests: Sequence[Comparison],
    quantity: str,
    *,
    passes: Callable[[_Run], bool],
    value: Callable[[_Run], float | None],
    limit: tuple[Literal["at most", "at least"], float],
    unit: Literal["share", "probability"] = "share",
) -> Gate:
    must_be, threshold = limit
    runs = [(test, run) for test in tests if (run := _run_of(test))]
    passed, shown, reason = None, None, "Its tests are blocked."
    if runs:
        worse = 1 if must_be == "at most" else -1
        test, run = max(runs, key=lambda each: (not passes(each[1]), worse * (value(each[1]) or 0)))
        shown = value(run)
        reason = f"{quantity} is {show_value(shown, unit)} {_where(test)}, its worst case."
        if not passes(run) or len(runs) == len(tests):
            passed = passes(run)
        else:
            reason += f" {len(tests) - len(runs)} of its tests are blocked."
    return Gate(
        name=name,
        passed=passed,
        value=shown,
        must_be=must_be,
        threshold=threshold,
        unit=unit,
        on_failure=on_failure,
        reason=reason,
    )


def show_value(value: float | None, unit: str) -> str:
    if value is None:
        return "undefined"
    return {"share": f"{value:z.2%}", "count": f"{value:,.0f}", "probability": f"{value:.3g}"}[unit]


def _run_of(test: Comparison) -> _Run | None:
    numbers = [test.comparator_mean, test.difference, test.adjusted_low, test.adjusted_high, test.p_holm]
    return _Run(*(number for number in numbers if number is not None)) if test.status == "tested" else None


def _where(test: Comparison) -> str:
    return f"against {short_name(test.comparator)}" + (f" at {test.horizon_hours} h" if test.horizon_hours else "")
