"""What a candidate earned by betting against unlikely outcomes, where the study was too short to test those bets.

Such a bet wins a little each time until the outcome comes. A study that meets none sees a steady gain, and no risk.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.study.rows import Flags, Floats

from .analysis import Analysis
from .losses import LARGEST_LOSS, Forecast, loss_of


class _Bets(NamedTuple):
    """A candidate's bets against one sort of outcome, by key. It has none where its stake is not above 0."""

    income: Floats  # what it wins unless the outcome comes
    stake: Floats  # the most that one outcome loses, in any unit
    at_risk: Floats  # what it should lose, by the comparator's chances
    lost: Floats  # the stake, where the outcome came


def bets_against(analysis: Analysis, candidate: str, comparator: str) -> Iterator[Floats]:
    """Yield the weighted amounts of each sort of bet, by amount, round, series and horizon."""
    design = analysis.design
    ours, theirs = (analysis.predictions[each].forecast for each in (candidate, comparator))
    for bets in (_on_events if design.target.is_event else _on_tails)(ours, theirs, analysis.outcomes, design):
        weighted = np.stack(bets).reshape(-1, *design.keys.cube) * analysis.series_factors[..., None]
        yield weighted.clip(0, LARGEST_LOSS)


def untested_income(sorts: Iterable[Floats], design: Design, keys: Flags, enough: float) -> float:
    """Return the income of each sort of bet that neither should nor did meet `enough` losses.

    `keys` flags those that count, by round, series and horizon, through a look's last round.
    """
    so_far = (each[:, : len(keys)] for each in sorts)
    with np.errstate(all="ignore"):  # a wild forecast may overflow
        return sum(_untested(_Bets(*np.where(keys & (each[1] > 0), each, 0)), design, enough) for each in so_far)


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
        if tail > 0.25 and len(places) == 2:  # the inside of a central band is unlikely too, so to widen it is a bet
            inside = 1 - 2 * tail
            yield _Bets(-total * price * inside / (2 * tail), -total, -total * inside, -total * ~is_missed.any(axis=-1))


def _untested(bets: _Bets, design: Design, enough: float) -> float:
    """Return the income of the series whose bets should not have met enough surprises, unless together they did."""
    # Each bet counts by its size, or many small ones could vouch for a few large ones.
    shares = np.fmin(bets.stake / _typical(bets.stake, bets.at_risk)[:, None], 1)
    expected = _by_series(bets.at_risk * shares)
    exposures = _typical(reached(bets.stake, design), bets.at_risk)
    if not (is_short := expected < enough * exposures).any():
        return 0
    # Many series can meet them sooner, if their surprises are seen to come apart.
    weights, exposures = bets.stake * is_short[:, None] / bets.stake[:, is_short].max(), exposures * is_short
    usual = _typical(exposures[:, None, None], exposures[:, None, None])[0]
    should, did = np.stack([expected, _by_series(bets.lost * shares)]) @ np.fmin(exposures / usual, 1)
    lost = (weights * bets.lost).sum(axis=1, keepdims=True)
    has_met_them = did >= enough * usual or 2 * lost.sum() >= (weights * bets.at_risk).sum()
    if should >= enough * usual and has_met_them and lost.sum() > enough * _typical(reached(lost, design), lost)[0]:
        return 0
    return float(bets.income[:, is_short].sum())


def reached(stakes: Floats, design: Design) -> Floats:
    """Return all that a surprise at each key's target would reach, which is every key of its series that is open."""
    rounds = np.arange(len(stakes))
    targets = design.schedule.origin(rounds)[:, None] + design.horizons
    ticks = np.unique(targets)
    places, changes = ticks.searchsorted(targets), np.zeros((len(ticks) + 1, stakes.shape[1]))
    np.add.at(changes, ticks.searchsorted(design.keys.last_known(rounds), "right"), np.einsum("rsh->rs", stakes))
    for horizon, last in enumerate(places.T):
        changes[last + 1] -= stakes[..., horizon]
    return np.asarray(np.maximum(changes.cumsum(axis=0)[places].transpose(0, 2, 1), stakes))


def _typical(sizes: Floats, risks: Floats) -> Floats:
    """Return each series' mean size, weighted by size and risk, so that small or safe bets do not hide the others."""
    weights = sizes / sizes.max(axis=0).max(axis=1, keepdims=True).clip(1 / LARGEST_LOSS) * risks
    totals = _by_series(weights)
    return np.asarray(np.divide(_by_series(weights * sizes), totals, out=np.zeros(len(totals)), where=totals > 0))


def _by_series(amounts: Floats) -> Floats:
    return np.asarray(amounts.sum(axis=0).sum(axis=1))  # many times faster than both axes at once
