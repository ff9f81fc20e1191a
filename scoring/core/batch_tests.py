"""Tests on the totals of batches: the more cautious of Student's t and the studentised bootstrap.

Sources: Ibragimov and Müller (2010), "t-statistic based correlation and heterogeneity robust inference", and Hall
(1988), "Theoretical comparison of bootstrap confidence intervals".
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.study.batching import Batches, Runs, batches_of, lucky_bets
from ledger.study.rows import Column, Floats

from .bootstrap import block_starts

_CELLS_AT_ONCE = 1 << 20
_LEAST_SPREAD = 1e-6  # of a replicate, as a share of the data's, so that one of equal batches has a finite t
_NO_SPREAD = 1e-12  # as a share of the largest total, below which a spread is only rounding
_LARGEST_T = 1e100
_BATCHES_TO_SEE_DRIFT = 8
_MOST_CORRELATION = 0.95
_TIE = 1e-9  # a statistic that equals its critical value fails, however a machine rounds the two


class BatchTest(NamedTuple):
    """The sum over all batches, with its standard error, bounds and two-sided p-value.

    Each has the shape of one batch's totals. `low` and `high` have a first axis more, which follows the tails.
    """

    total: Floats
    se: Floats
    low: Floats
    high: Floats
    p_value: Floats


def batch_totals(values: Column, batches: Batches) -> Floats:
    """Add up values that are given by round and series, and keep any further axes. NaN counts as 0."""
    by_unit = np.nansum(values, axis=0 if batches.of_series else 1)
    return np.asarray(np.add.reduceat(by_unit, batches.edges[:-1], axis=0, dtype=float))


def batch_counts(design: Design, batches: int) -> Floats:
    """Return how often each of a study's replicates draws each batch."""
    return _counts(design.method, design.inference.seed, design.inference.replicates, batches)


def bound_totals(
    totals: Floats,
    design: Design,
    tails: tuple[float, ...] = (0.025,),
    *,
    batches: Batches | None = None,
    sizes: Floats | None = None,
) -> BatchTest:
    """Bound the expected sum of `totals`, which has a row for each batch, such as its difference in loss.

    Each bound is wrong with the probability of its tail. With one batch, all but the total is NaN. Divide by the
    number of keys for a mean. `batches` are by default the whole study's. `sizes` are what the totals should be
    proportional to, such as the comparator's losses, so that a stormy month is not taken for a drift in skill.
    """
    columns, edges = totals.reshape(len(totals), -1), (batches or batches_of(design)).edges
    sizes = np.broadcast_to(1.0 if sizes is None else sizes, totals.shape).reshape(columns.shape)
    found = np.full((2 + 2 * len(tails), columns.shape[1]), np.nan)
    step = max(_CELLS_AT_ONCE // design.inference.replicates, 1)
    for first in range(0, columns.shape[1] if len(totals) > 1 else 0, step):
        part, counts = slice(first, first + step), batch_counts(design, len(totals))
        found[:, part] = _bound(columns[:, part], sizes[:, part], counts, np.array(tails), edges[-1] - edges[0])
    found = found.reshape(len(found), *totals.shape[1:])
    return BatchTest(totals.sum(axis=0), found[0], found[2 : 2 + len(tails)], found[2 + len(tails) :], found[1])


def bound_by_round(totals: Floats, runs: Runs, tail: float, *, may_stop: bool = False) -> float:
    """Return Student's upper bound on the sum of rounds' totals, of which several in a row may share their luck.

    A team that doubles its bet until it leads makes every batch come out alike. Only its rounds show the risk.
    With `may_stop`, the bound also allows for a team that stopped betting once it led.
    """
    from scipy.special import stdtrit  # slow to import

    student = np.fmin(np.abs(stdtrit(_most_freedom(len(totals)), tail)), _LARGEST_T)
    return float(totals.sum() + student * (1 + _TIE) * _error_by_round(totals, runs, may_stop=may_stop))


def p_by_round(totals: Floats, runs: Runs) -> float:
    """Return twice the tail at which `bound_by_round` is 0. It is 1 or more unless the totals add up to a gain."""
    from scipy.special import stdtr  # slow to import

    t = float(totals.sum()) / max(_error_by_round(totals, runs, may_stop=True), 1e-300)
    return float(2 * stdtr(_most_freedom(len(totals)), t))


def lucky_streak(gains: Floats, design: Design) -> float:
    """Return the most gain that a few lucky bets could explain, given the gains by round and horizon.

    One bet on a tick's move can be spread over every key that is open then. A few such wins can make all batches and
    rounds come out alike, and yet k coins all land right once in 2ᵏ times.
    """
    rounds, bets = np.arange(len(gains)), lucky_bets(design)
    targets, known = design.schedule.origin(rounds), design.keys.last_known(rounds)
    # By horizon, the first round whose key is still open as each round begins.
    firsts = [targets.searchsorted(known - horizon, "right") for horizon in design.horizons]
    sums, wins = np.pad(gains.T.cumsum(axis=1), ((0, 0), (1, 0))), []
    for _ in range(bets):
        totals = sum(each[1:] - each[first] for each, first in zip(sums, firsts, strict=True))
        last = int(np.argmax(totals))
        wins.append(max(float(np.max(totals)), 0))
        for each, first in zip(sums, firsts, strict=True):
            each[last + 1 :] -= each[last + 1] - each[first[last]]
            each[first[last] : last + 1] = each[first[last]]
    return math.sqrt(bets) * math.hypot(*wins) * (1 + _TIE)


def _error_by_round(totals: Floats, runs: Runs, *, may_stop: bool) -> float:
    """Return the largest standard error of a sum that runs of 1, 2, 4 and so on up to the longest give.

    One bet can be spread over all of those rounds, and a run that is too long hides a doubling.
    Runs hardly see a bet that is placed at only the two ends of a span, so covariances in one count in full too.
    Sources: Newey and West (1987), "A simple, positive semi-definite, heteroskedasticity and autocorrelation consistent
    covariance matrix", and Diebold and Mariano (1995), "Comparing predictive accuracy".
    """
    unit, count = max(float(np.abs(totals).max()), 1e-300), len(totals)
    errors = totals / unit - (totals / unit).mean()
    span, pad = runs
    sums = np.pad(errors.cumsum(), pad)  # the errors add up to 0
    parts = [(span, errors * (sums[pad + span - 1 :][:count] - sums[pad - span :][:count]))]
    for length in {min(1 << power, most) for most in runs for power in range(most.bit_length() + 1)}:
        parts.append((length, np.square(sums[pad:] - sums[pad - length : -length])[: count + length - 1] / length))
    variance = max(float(x.sum()) + (_lull(x, count) if may_stop and length <= span else 0) for length, x in parts)
    return math.sqrt(variance * count / max(count - 1, 1)) * unit


def _lull(variances: Floats, rounds: int) -> float:
    """Return the most variance that the last rounds lack, beside as many before them.

    A calm series is no excuse, since the referee chooses the series.
    """
    sums, most = variances[::-1].cumsum(), rounds // 2
    before, after = sums[1 : 2 * most : 2] - sums[:most], sums[:most]
    return float((before - 2 * after).max(initial=0))


def _most_freedom(units: int) -> float:
    """A short study may not have met its rare large losses yet, so its tails are taken to be heavier."""
    return max(math.sqrt(units / 3), 1.0)


def _bound(totals: Floats, sizes: Floats, counts: Floats, tails: Floats, units: int) -> Floats:
    """Return rows of the standard error, the p-value, each lower bound and each upper bound."""
    from scipy.special import stdtr, stdtrit  # slow to import

    count, replicates = len(totals), len(counts)
    unit = np.abs(totals).max(axis=0).clip(1e-300)  # so that no square overflows or vanishes
    scaled = totals / unit
    total, errors = scaled.sum(axis=0), scaled - scaled.mean(axis=0)
    se = np.sqrt(count / (count - 1) * (errors**2).sum(axis=0))
    errors = (errors / np.where(se > _NO_SPREAD, se, np.inf)).T
    sums = errors @ counts.T
    variances = ((errors**2) @ counts.T - sums**2 / count) * (count / (count - 1))
    drawn = np.sort(sums / np.sqrt(variances.clip(_LEAST_SPREAD**2)), axis=1)

    inflation = _drift_inflation(scaled, sizes)
    se *= np.sqrt(inflation)
    freedom = np.minimum(count / inflation - 1, _most_freedom(units)).clip(1)
    student = np.fmin(np.abs(stdtrit(freedom, tails[:, None])), _LARGEST_T)
    ranks = np.floor(tails * (replicates + 1) + _TIE).astype(int).clip(1, replicates)
    below = np.maximum(student, drawn[:, -ranks].T) * (1 + _TIE)
    above = np.maximum(student, -drawn[:, ranks - 1].T) * (1 + _TIE)
    t = np.divide(np.abs(total), se, out=np.where(total == 0, 0.0, np.inf), where=se > 0)
    as_extreme = (drawn * np.where(total < 0, -1 - _TIE, 1 + _TIE)[:, None] >= t[:, None]).sum(axis=1)
    p_value = np.minimum(2 * np.maximum(stdtr(freedom, -t), (as_extreme + (as_extreme > 0)) / (replicates + 1)), 1)
    return np.vstack([se * unit, p_value, (total - below * se) * unit, (total + above * se) * unit])


def _drift_inflation(totals: Floats, sizes: Floats) -> Floats:
    """Return (1 + ρ) / (1 − ρ), by which a correlation ρ between neighbouring batches multiplies a sum's variance.

    ρ is corrected for its bias in small samples, and counts as 0 unless it is over its own standard error. Source:
    Kendall (1954), "Note on bias in the estimation of autocorrelation".
    """
    count, whole = len(totals), sizes.sum(axis=0)
    if count < _BATCHES_TO_SEE_DRIFT:
        return np.ones(totals.shape[1])
    errors = totals - totals.sum(axis=0) * np.divide(sizes, whole, out=np.full(sizes.shape, 1 / count), where=whole > 0)
    squares = (errors**2).sum(axis=0)
    observed = (errors[1:] * errors[:-1]).sum(axis=0) / np.where(squares > _NO_SPREAD**2, squares, np.inf)
    correlation = np.minimum((count * observed + 1) / (count - 3), _MOST_CORRELATION)
    factor = np.where(correlation * math.sqrt(count) > 1 + _TIE, (1 + correlation) / (1 - correlation), 1)
    # Where the sizes explain most of the spread, a season would count against a gain that is large in every batch.
    unexplained = (4 * squares / (count * totals.var(axis=0)).clip(_NO_SPREAD**2)).clip(max=1)
    return np.asarray(1 + (factor - 1) * unexplained)


@lru_cache(maxsize=32)
def _counts(method: str, seed: int, replicates: int, batches: int) -> Floats:
    cells = block_starts(method, seed, range(replicates), batches, 1) + batches * np.arange(replicates)[:, None]
    return np.bincount(cells.ravel(), minlength=cells.size).reshape(cells.shape).astype(float)
