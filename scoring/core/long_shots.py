"""What a candidate earned by betting against unlikely outcomes, where the study was too short to test those bets.

Such a bet wins a little each time until the outcome comes. A study that meets none sees a steady gain, and no risk.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.study.batching import longest_span
from ledger.study.rows import Floats

from .analysis import Analysis
from .losses import LARGEST_LOSS, Forecast, loss_of


class _Bets(NamedTuple):
    """A candidate's bets against one sort of outcome, by key. Each is negative where it bet on that outcome."""

    income: Floats  # what it wins unless the outcome comes
    stake: Floats  # the most that one outcome loses, in any unit
    at_risk: Floats  # what it should lose, by the comparator's chances
    lost: Floats  # the stake, where the outcome came


def untested_income(analysis: Analysis, candidate: str, comparator: str, rounds: int, enough: float) -> float:
    """Return the income, in the first rounds, of each sort of bet that neither should nor did meet `enough` losses."""
    design, total = analysis.design, 0.0
    pair = analysis.predictions[candidate], analysis.predictions[comparator]
    ours, theirs = (each.forecast for each in pair)
    # An unproven forecast may have been written after its outcome, to vouch for the others.
    is_unproven = (pair[0].unproven | pair[1].unproven) & design.needs_proof
    factors = analysis.series_factors[..., None] * ~is_unproven.reshape(design.keys.cube)
    with np.errstate(all="ignore"):  # a wild forecast may overflow
        for bets in (_on_events if design.target.is_event else _on_tails)(ours, theirs, analysis.outcomes, design):
            weighted = (np.nan_to_num(each.reshape(design.keys.cube) * factors)[:rounds] for each in bets)
            total += _untested(_Bets(*(each.clip(-LARGEST_LOSS, LARGEST_LOSS) for each in weighted)), design, enough)
    return total


def _on_events(ours: Forecast, theirs: Forecast, outcomes: Floats, design: Design) -> Iterator[_Bets]:
    unlikely, loss = (theirs.point < 0.5).astype(np.float64), loss_of(design).function
    income, stake = loss(theirs, 1 - unlikely) - loss(ours, 1 - unlikely), loss(ours, unlikely) - loss(theirs, unlikely)
    yield _Bets(income, stake, stake * np.minimum(theirs.point, 1 - theirs.point), stake * (outcomes == unlikely))


def _on_tails(ours: Forecast, theirs: Forecast, outcomes: Floats, design: Design) -> Iterator[_Bets]:
    """Yield the bets of each band, so that a forecast which is only shifted bets nothing."""
    levels = np.array(design.levels)
    tails, sides = np.minimum(levels, 1 - levels).round(9), np.sign(levels - 0.5)
    bands = tails[:1] if design.loss == "interval_score" else np.unique(tails[tails < 0.5])
    for tail in bands:
        places = np.flatnonzero(tails == tail)
        own = ours.quantiles[..., places]
        narrowed = sides[places] * (theirs.quantiles[..., places] - own)
        total, is_missed = narrowed.sum(axis=-1), sides[places] * (outcomes[..., None] - own) > 0
        stakes = np.minimum(narrowed, total[..., None])
        price = {"interval_score": 1, "pinball": tail / len(levels), "wis": 2 * tail / len(levels)}[design.loss]
        yield _Bets(price * total, stakes.max(axis=-1), tail * total, (stakes * is_missed).sum(axis=-1))


def _untested(bets: _Bets, design: Design, enough: float) -> float:
    """Return the income of the series whose bets should not have met enough surprises, unless together they did."""
    # Each bet counts by its size, or many small ones could vouch for a few large ones, or cancel their income.
    stakes = bets.stake.clip(0)
    shares = np.fmin(np.abs(bets.stake) / _typical(stakes, (0, 2))[:, None], 1)
    at_risk, reach = bets.at_risk * (stakes > 0), exposures(stakes, design)
    expected = (at_risk * shares).sum(axis=(0, 2))
    if not (is_short := expected < enough * reach).any():
        return 0
    # Many series can meet them sooner, if their surprises are seen to come apart.
    weights, reach = stakes * is_short[:, None] / stakes[:, is_short].max(), reach * is_short
    lost = (weights * bets.lost.clip(0)).sum(axis=1, keepdims=True)
    if (
        expected @ np.fmin(reach / (usual := _typical(reach, (0,))), 1) >= enough * usual
        and 2 * lost.sum() >= (weights * at_risk).sum()
        and lost.sum() > enough * exposures(lost, design)[0]
    ):
        return 0
    return float((bets.income * np.where(stakes > 0, 1, shares)).sum(axis=(0, 2)).clip(0) @ is_short)


def rounds_to_test_a_band(design: Design) -> int:
    """Return about how many rounds one series needs to test a band that is narrower on both sides."""
    return math.ceil(-math.log(design.inference.alpha / 2) * longest_span(design) / (2 * design.levels[0]))


def exposures(stakes: Floats, design: Design) -> Floats:
    """Return what one surprise typically reaches in each series, given the first rounds' stakes by series and horizon.

    A surprise at a tick reaches every key that is open then.
    """
    rounds = np.arange(len(stakes))
    targets = design.schedule.origin(rounds)[:, None] + design.horizons
    ticks = np.unique(targets[design.keys.planned().reshape(design.keys.cube)[rounds].any(axis=1)])
    changes = np.zeros((len(ticks) + 1, stakes.shape[1]))
    np.add.at(changes, ticks.searchsorted(design.keys.last_known(rounds), "right"), stakes.sum(axis=2))
    for place, closes in enumerate(ticks.searchsorted(targets, "right").T):
        np.subtract.at(changes, closes, stakes[..., place])
    return _typical(changes.cumsum(axis=0)[:-1].clip(0), (0,))


def _typical(stakes: Floats, axes: tuple[int, ...]) -> Floats:
    """Return the mean in which each stake weighs as its square, so that many small ones do not hide a few large."""
    weights = np.square(stakes / stakes.max(axis=axes, keepdims=True).clip(1 / LARGEST_LOSS))
    return np.asarray((weights * stakes).sum(axis=axes) / weights.sum(axis=axes).clip(1))
