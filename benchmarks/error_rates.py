"""Count how often `every-gate/v1` is wrong, on simulated losses whose true means are known."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtr, ndtri
from simulation import CHAMPION, drifting_noise, live_design, print_head, print_row, rate

from ledger.entries.design import Design
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.every_gate import decide
from ledger.scoring.core.look_tests import ModelLosses, StudyLosses
from ledger.scoring.core.losses import Forecast, loss_of
from ledger.scoring.core.naive import loss_scale
from ledger.scoring.core.observations import Observations
from ledger.study.batching import batches_of
from ledger.study.rows import Floats

# Gives the champion's losses and then each candidate's, by round, series and horizon. All have the same true mean.
Draw = Callable[[Design, np.random.Generator], Floats]


def _shape(design: Design) -> tuple[int, ...]:
    return len(design.models), *design.keys.cube


def _drift(design: Design, rounds: float, random: np.random.Generator) -> Floats:
    """Each model's own bias, which all series and horizons share, and which fades by 1/e over so many rounds."""
    noise = drifting_noise((len(design.schedule), len(design.models)), np.exp(-1 / rounds), random)
    return np.asarray(noise.T[..., None, None])


def _correlated(shape: tuple[int, ...], random: np.random.Generator) -> Floats:
    """Normal noise whose series, on the third axis, have the correlation 0.8."""
    common = random.standard_normal((*shape[:2], 1, *shape[3:]))
    return np.asarray(np.sqrt(0.8) * common + np.sqrt(0.2) * random.standard_normal(shape))


def skewed(design: Design, random: np.random.Generator, *, of_champion: bool) -> Floats:
    """One side's losses are log-normal, with a skewness of 6, and the other's are nearly symmetric."""
    wild, tame = random.lognormal(-0.5, 1, _shape(design)), random.gamma(16, 1 / 16, _shape(design))
    return np.concatenate([wild[:1], tame[1:]] if of_champion else [tame[:1], wild[1:]])


def drifting(design: Design, random: np.random.Generator, *, rounds: float) -> Floats:
    """A model's error is the outcome's own noise, plus a bias that is half as large."""
    return np.abs(random.standard_normal(design.keys.cube) + 0.5 * _drift(design, rounds, random))


def leaning(design: Design, random: np.random.Generator) -> Floats:
    """The outcomes have that bias, and the champion gives their median. Each candidate leans a little to one side."""
    outcomes = random.standard_normal(design.keys.cube) + 0.5 * _drift(design, 21 * 24, random)[0]
    leans = np.append(0, 0.1 * random.choice([-1, 1], len(design.candidates)))
    return np.abs(outcomes - leans[:, None, None, None])


def correlated(design: Design, random: np.random.Generator) -> Floats:
    return np.abs(_correlated(_shape(design), random))


def overlapping(design: Design, random: np.random.Generator, *, peak: float = 0) -> Floats:
    """An error adds up a model's own shocks since its origin, so rounds overlap. A peak makes some weeks far larger."""
    models, rounds, series, horizons = _shape(design)
    shocks = _correlated((models, rounds + horizons, series), random)
    errors = np.lib.stride_tricks.sliding_window_view(shocks, horizons, axis=1)[:, :rounds].cumsum(axis=-1)
    weeks = np.arange(rounds)[:, None, None] + np.arange(horizons)
    return np.asarray(np.abs(errors) * (1 + peak * np.exp(-0.5 * ((weeks - rounds / 2) / 3) ** 2)))


def narrow(design: Design, random: np.random.Generator) -> Floats:
    """The candidates' quantiles are too close together, and the champion's so far apart that they lose as much."""
    levels, blur = np.array(design.levels), 0.2
    models, rounds, series, horizons = _shape(design)

    def expected(width: float) -> float:
        z = width * ndtri(levels) / np.hypot(1, blur)
        return float((np.exp(-0.5 * z**2) / np.sqrt(2 * np.pi) + z * (ndtr(z) - levels)).sum())

    widths = np.array([brentq(lambda width: expected(width) - expected(0.6), 1.05, 20), *[0.6] * (models - 1)])
    steps = np.lib.stride_tricks.sliding_window_view(random.standard_normal((rounds + horizons, series)), horizons, 0)
    spreads = np.sqrt(np.arange(1, horizons + 1))
    centres = blur * random.standard_normal(_shape(design))
    quantiles = (centres[..., None] + widths[:, None, None, None, None] * ndtri(levels)) * spreads[:, None]
    return loss_of(design).function(Forecast(centres, quantiles, design.levels), steps[:rounds].cumsum(axis=-1))


def narrow_at_times(design: Design, random: np.random.Generator) -> Floats:
    """The champion's quantiles are true. The candidates copy them, but narrow them in every fifth round."""
    widths = np.ones(_shape(design))
    widths[1:, ::5] = 0.7
    forecast = Forecast(widths, widths[..., None] * ndtri(design.levels), design.levels)
    return loss_of(design).function(forecast, random.standard_normal(design.keys.cube))


def copying(design: Design, random: np.random.Generator, *, each_batch: bool = False, is_free: bool = True) -> Floats:
    """A team bets at random until its lead is over the floor, and then copies. It may start again in each batch.

    Unless bets are free, the comparator forecasts the true median, so each bet costs a little.
    """
    outcomes = random.standard_normal(design.keys.cube)
    losses = np.abs(outcomes + 0.3 * random.choice([-1, 1], _shape(design)))
    if not is_free:
        losses[0] = np.abs(outcomes)
    edges = batches_of(design).edges if each_batch else (0, len(outcomes))
    for part in np.split(losses, edges[1:-1], axis=1):
        is_ahead = (part[0] - part[1:]).cumsum(axis=1) > 1.2 * design.effect_floor * 0.83 * part.shape[1]
        has_stopped = is_ahead.cumsum(axis=1) > is_ahead
        part[1:] = np.where(has_stopped, part[0], part[1:])
    return losses


def doubling(design: Design, random: np.random.Generator) -> Floats:
    """In each batch a team bets all that it lacks of the floor, until it has that. The champion gives the median."""
    outcomes, edges = random.standard_normal(design.keys.cube), batches_of(design).edges
    losses = np.abs(np.broadcast_to(outcomes, _shape(design)))
    for first, stop in pairwise(edges):
        lacking = np.full(losses[1:, 0].shape, design.effect_floor * (stop - first))
        for round_ in range(first, stop):
            losses[1:, round_] = np.abs(outcomes[round_] - lacking.clip(0, 1.5) * random.choice([-1, 1], lacking.shape))
            lacking += losses[1:, round_] - losses[0, round_]
    return losses


def stormy(design: Design, random: np.random.Generator, *, rounds: float) -> Floats:
    """Drifting errors of a price with heavy tails, whose volatility changes for weeks, over the scorer's own scale."""
    past, hours = design.schedule.origins[0] - design.history_start, len(design.schedule)
    storms = np.exp(0.7 * drifting_noise((past + hours + 1, 1), np.exp(-1 / rounds), random))
    moves = storms * random.standard_t(4, storms.shape) / np.sqrt(2)
    scales = loss_scale(Observations.of(np.exp(0.005 * moves.cumsum(axis=0)), design), design)
    errors = moves[past + 1 :, None] + 0.5 * storms[past + 1 :, None] * _drift(design, rounds, random)
    return np.asarray(np.abs(errors) / scales[..., None])


class Scenario(NamedTuple):
    design: Callable[[], Design]
    draw: Draw


def _daily(rounds: int, series: int = 1, **choices: object) -> Callable[[], Design]:
    return partial(live_design, "demand", rounds, series, **{"horizons": [1], "loss": "absolute_error"} | choices)


def _weekly(rounds: int, **choices: object) -> Callable[[], Design]:
    return _daily(rounds, step="1w", season=1, **choices)


def _hourly(days: int) -> Callable[[], Design]:
    return partial(live_design, "prices", 24 * days, horizons=[1], deadline="0min")


def _low_floor(block_length: int) -> Callable[[], Design]:
    design = _hourly(120)()
    return lambda: replace(design, effect_floor=0.01, inference=design.inference._replace(block_length=block_length))


_HUB = partial(live_design, "hub", 27)
SCENARIOS = {
    "Skewed candidates, 120 days": Scenario(_daily(120), partial(skewed, of_champion=False)),
    "Skewed candidates, 18 weeks": Scenario(_weekly(18), partial(skewed, of_champion=False)),
    "A skewed champion, 120 days": Scenario(_daily(120), partial(skewed, of_champion=True)),
    "A narrow 80% band, 40 weeks": Scenario(_weekly(40, loss="interval_score", quantiles=[0.1, 0.9]), narrow),
    "A narrow 98% band, 400 days": Scenario(_daily(400, loss="interval_score", quantiles=[0.01, 0.99]), narrow),
    "Two weeks' drift, 120 days": Scenario(_daily(120), partial(drifting, rounds=14)),
    "Three weeks' drift, 120 days": Scenario(_daily(120), partial(drifting, rounds=21)),
    "Three weeks' drift, 180 days": Scenario(_daily(180), partial(drifting, rounds=21)),
    "Two weeks' drift, 120 days of hours": Scenario(_hourly(120), partial(drifting, rounds=14 * 24)),
    "Three weeks' drift, 120 days of hours": Scenario(_hourly(120), partial(drifting, rounds=21 * 24)),
    "Three weeks' drift, 160 days of hours": Scenario(_hourly(160), partial(drifting, rounds=21 * 24)),
    "Three weeks' drift, 240 days of hours": Scenario(_hourly(240), partial(drifting, rounds=21 * 24)),
    "Three weeks' drift, 150 days of hours, ten looks": Scenario(
        lambda: replace(_hourly(150)(), looks=tuple(range(120 * 24, 150 * 24 + 1, 80))),
        partial(drifting, rounds=21 * 24),
    ),
    "Three weeks' drift, 18 weeks": Scenario(_weekly(18), partial(drifting, rounds=3)),
    "Horizons 1 to 7, 120 days": Scenario(_daily(120, horizons=range(1, 8)), overlapping),
    "27 weeks, overlapping": Scenario(partial(_HUB, 10), overlapping),
    "27 weeks, overlapping, with a peak": Scenario(partial(_HUB, 10), partial(overlapping, peak=20)),
    "27 weeks, 23 narrow quantiles": Scenario(_HUB, narrow),
    "20 correlated series, 120 days": Scenario(_daily(120, 20), correlated),
    "Copies once ahead, 120 days": Scenario(_daily(120), copying),
    "Copies once ahead in each batch, 120 days": Scenario(
        _daily(120), partial(copying, each_batch=True, is_free=False)
    ),
    "The same, if bets cost nothing": Scenario(_daily(120), partial(copying, each_batch=True)),
    "Three weeks' drift and storms, 120 days of hours, scaled": Scenario(
        lambda: replace(design := _hourly(120)(), history_start=design.history_start - 720),
        partial(stormy, rounds=21 * 24),
    ),
    "Doubles its bet, 18 weeks in six batches": Scenario(
        lambda: replace(design := _weekly(18)(), inference=design.inference._replace(block_length=3)), doubling
    ),
    "An 80% band that is narrow in 8 of 40 weeks": Scenario(
        _weekly(40, loss="interval_score", quantiles=[0.1, 0.9]), narrow_at_times
    ),
    "Leans one way under three weeks' drift, 120 days of hours": Scenario(_low_floor(1), leaning),
    "The same in seven batches": Scenario(_low_floor(411), leaning),
}


def count_findings(design: Design, draw: Draw, finding: str, gain: float, runs: int, seed: Sequence[int]) -> int:
    """Count the studies in which some candidate has a finding, where each saves the share `gain` of the loss."""
    random, planned = np.random.default_rng(seed), np.ones(design.keys.cube, bool)
    count = 0
    for _ in range(runs):
        champion, *others = draw(design, random)
        models = {name: ModelLosses((1 - gain) * loss) for name, loss in zip(design.candidates, others, strict=True)}
        losses = StudyLosses(planned, np.zeros(planned.shape), models | {CHAMPION: ModelLosses(champion)})
        count += any(each.finding == finding for each in decide(design, losses).values())
    return count


def against_champion(design: Design, candidates: int, replicates: int) -> Design:
    """A second comparator could only make a false pass rarer, so the champion is the only one."""
    names, inference = tuple(f"new{n}" for n in range(candidates)), design.inference._replace(replicates=replicates)
    return replace(design, candidates=names, comparators=("champion",), inference=inference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--runs", type=int, default=1000, help="studies in each cell")
    parser.add_argument("--replicates", type=int, default=2000, help="of the bootstrap")
    parser.add_argument("--seed", type=int, default=1, help="of the losses")
    parser.add_argument("--only", default="", metavar="TEXT", help="run the scenarios whose names have this")
    given = parser.parse_args()
    print_head("Losses", "Eligible, one candidate", "Eligible, any of ten", "Negative at the floor", "Power at 30%")
    for place, (name, (describe, draw)) in enumerate(SCENARIOS.items()):
        if given.only not in name:
            continue
        one, ten = (against_champion(describe(), count, given.replicates) for count in (1, 10))
        cells = (one, ELIGIBLE, 0.0), (ten, ELIGIBLE, 0.0), (one, "negative", one.effect_floor), (one, ELIGIBLE, 0.3)
        counts = [
            count_findings(design, draw, finding, gain, given.runs, [given.seed, place, column])
            for column, (design, finding, gain) in enumerate(cells)
        ]
        print_row([name, *(rate(count, given.runs, 1) for count in counts)])


if __name__ == "__main__":
    main()
