"""Drawing simulated studies from stretches of a pilot's losses, matched to the volatility of the series' past."""

import numpy as np

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.study.logged_closes import as_columns
from ledger.study.rows import Floats, Ints

from ..core.losses import Forecast, Loss, loss_of
from ..core.observations import TRANSFORMS

_RANK_SPREAD = 0.25  # how far apart two stretches may rank in volatility, for one to stand in for the other


class Stretches:
    """Draws stretches of a pilot. It and the past are read as loops, so that all their origins are equally likely."""

    def __init__(self, running: Floats, scaled: list[int], pilot_moves: Floats, past_moves: Floats) -> None:
        """`running` has totals from zero, by copy, origin and column. The `scaled` columns grow with volatility."""
        self._running, self._scaled = running, scaled
        self._pilot = _running_total(pilot_moves)
        self._past = _running_total(past_moves) if len(past_moves) > len(pilot_moves) else self._pilot

    def totals(self, cuts: Ints, count: int, random: np.random.Generator) -> Floats:
        """Return the totals between each pair of `cuts`, for each of `count` trials.

        A trial follows the past from a random start. Each of its pieces is a stretch of the pilot that was about as
        volatile, scaled to match. So volatility clusters as it did in the past, but each trial has its own luck.
        """
        lengths, origins = np.diff(cuts), len(self._pilot) - 1
        path = random.integers(len(self._past) - 1, size=count) + cuts[:-1, None]
        totals = np.empty((len(lengths), count, *self._running.shape[2:]))
        for length in np.unique(lengths):
            in_pilot, in_past = (_over(each, np.arange(len(each) - 1), length) for each in (self._pilot, self._past))
            wanted = in_past[path[lengths == length] % len(in_past)]
            rank = np.searchsorted(np.sort(in_past), wanted) / len(in_past) + random.uniform(
                -_RANK_SPREAD, _RANK_SPREAD, wanted.shape
            )
            rank = 1 - np.abs(1 - np.abs(rank))  # folded back at both ends
            start = np.argsort(in_pilot)[(rank * origins).astype(int).clip(max=origins - 1)]
            loops, stop = np.divmod(start + length, origins)
            copy = random.integers(len(self._running), size=start.shape)
            found = self._running[copy, stop] - self._running[copy, start]
            found[loops > 0] += self._running[copy[loops > 0], -1]
            found[:, :, self._scaled] *= (wanted / in_pilot[start])[..., None, None, None]
            totals[lengths == length] = found
        return totals


def moves_of(outcomes: Floats, loss: Loss) -> Floats:
    """Return each origin's volatility, as the mean loss of no change. One with no outcome counts as usual."""
    known = ~np.isnan(outcomes)
    moves = np.nan_to_num(loss.function(Forecast(np.zeros_like(outcomes)), outcomes)).sum(axis=1) / known.sum(
        axis=1
    ).clip(1)
    usual = moves.sum() / max(known.any(axis=1).sum(), 1)
    return np.asarray(np.where(known.any(axis=1), moves, usual).clip(1e-3 * usual + 1e-300))


def past_moves(design: Design, closes: Closes, horizons: tuple[int, ...]) -> Floats:
    """Return `moves_of` for each hour that has a close."""
    hours, prices = as_columns(closes)
    series = np.full(np.ptp(hours) + 1 + max(horizons), np.nan)
    series[(origins := np.sort(hours) - hours.min())] = prices[np.argsort(hours)]
    outcomes = TRANSFORMS[design.target.transform].outcome(series[origins[:, None] + horizons], series[origins, None])
    return moves_of(outcomes, loss_of(design))


def _running_total(values: Floats) -> Floats:
    return np.concatenate([[0], values.cumsum()])


def _over(running: Floats, starts: Ints, length: int) -> Floats:
    loops, stops = np.divmod(starts + length, len(running) - 1)
    return np.asarray(running[stops] - running[starts] + loops * running[-1])
