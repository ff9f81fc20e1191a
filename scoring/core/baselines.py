"""The seven baselines of hourly prices, derived from the closes alone.

Each gives a log return by origin t and horizon h. P is the close, and ρ the hourly log return.
"""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction

import numpy as np

from ledger.entries.design import Design
from ledger.entries.terms import PERSISTENCE, QUANTILE_WINDOW, SEASONAL_NAIVE, STRONGEST_SIMPLE, WARM_UP_HOURS
from ledger.study.rows import Floats, Ints

from .losses import Forecast, absolute_error, rounded
from .observations import Observations, in_runs, log_return
from .on_demand import OnDemand

DAY, WEEK = 24, 168
_EMA_DECAY = 23 / 25
_MAX_AR1_SLOPE = 0.95


def persistence(observed: Observations, hours: Ints) -> Floats:
    """Predict a log return of 0, so that the price does not change."""
    return np.zeros((len(hours), len(observed.horizons)))


def seasonal_naive(observed: Observations, hours: Ints) -> Floats:
    """Predict ln(P(t + h − 24⌈h/24⌉) / P(t)), from the last close at the target's hour of day. It is NaN without it."""
    hours_back = -observed.horizons % DAY
    return log_return(observed.values[hours[:, None] - hours_back], observed.values[hours, None])


def drift(weights: Floats) -> Callable[[Observations, Ints], Floats]:
    """Return a baseline that predicts h × a weighted mean of the last ρ. Weights run from oldest to newest."""

    def predict(observed: Observations, hours: Ints) -> Floats:
        mean = (observed.last_steps(len(weights), hours) * weights).sum(axis=1) / weights.sum()
        return np.outer(mean, observed.horizons)

    return predict


def ar1(observed: Observations, hours: Ints) -> Floats:
    """Fit ρ(s) = a + bρ(s − 1) to the last week by least squares, iterate it from ρ(t), and add up h steps."""
    window = observed.last_steps(WEEK + 1, hours)
    before, after = window[:, :-1], window[:, 1:]
    mean_before, mean_after = before.mean(axis=1), after.mean(axis=1)
    centred = before - mean_before[:, None]
    covariance = (centred * (after - mean_after[:, None])).sum(axis=1)
    varies = before.max(axis=1) > before.min(axis=1)
    slope = np.divide(covariance, (centred**2).sum(axis=1), out=np.zeros(len(hours)), where=varies)
    slope = slope.clip(-_MAX_AR1_SLOPE, _MAX_AR1_SLOPE)
    intercept = mean_after - slope * mean_before
    steps = [window[:, -1]]
    for _ in range(observed.horizons.max()):
        steps.append(intercept + slope * steps[-1])
    return np.cumsum(steps[1:], axis=0)[observed.horizons - 1].T


SIMPLE = {
    PERSISTENCE: persistence,
    SEASONAL_NAIVE: seasonal_naive,
    "drift_24h": drift(np.ones(DAY)),
    "drift_7d": drift(np.ones(WEEK)),
    "ema_return_24h": drift(_EMA_DECAY ** np.arange(WEEK, dtype=np.float64)[::-1]),
    "ar1": ar1,
}


def baseline_forecasts(observed: Observations, design: Design) -> tuple[Mapping[str, Forecast], dict[str, int]]:
    """Return each baseline's forecasts by origin and horizon, and how often each pool member was the strongest."""
    hours = np.arange(WARM_UP_HOURS, observed.origins[-1] + 1)
    returns = {
        name: np.concatenate([predict(observed, run) for run in in_runs(hours)]) for name, predict in SIMPLE.items()
    }
    origins, wins = observed.origins - WARM_UP_HOURS, {}
    points = {name: predicted[origins] for name, predicted in returns.items()}
    if pool := sorted(design.pool):
        members = np.stack([returns[name] for name in pool])
        chosen = _strongest(members, observed.returns(hours))[origins - design.training_gap]
        points[STRONGEST_SIMPLE] = members[chosen, origins]
        wins = dict(zip(pool, np.bincount(chosen, minlength=len(pool)).tolist(), strict=True))
    offsets = quantile_offsets(observed, design.levels)

    def forecast(name: str) -> Forecast:
        return Forecast(points[name], points[name][..., None] + offsets, design.levels)

    return OnDemand(points, forecast), wins


def _strongest(members: Floats, outcomes: Floats) -> Ints:
    """Find the member with the least total absolute error up to each hour, over the hours where all have every loss."""
    losses = rounded(absolute_error(Forecast(members), outcomes)).sum(axis=2)
    losses[:, np.isnan(losses).any(axis=0)] = 0
    return np.asarray(losses.cumsum(axis=1).argmin(axis=0))


def quantile_offsets(observed: Observations, levels: tuple[float, ...]) -> Floats:
    """Return what to add to a baseline's point to get its quantiles, by origin, horizon and level.

    At the level τ it is the ⌈720τ⌉th smallest of the last 720 values of ln(F(s) / F(s − h)). F is the close, with each
    gap filled by the close before it.
    """
    from scipy.ndimage import rank_filter  # slow to import

    hours = np.arange(observed.origins[0] - QUANTILE_WINDOW + 1, observed.origins[-1] + 1)
    offsets = np.empty((len(observed.origins), len(observed.horizons), len(levels)))
    for column, horizon in enumerate(observed.horizons):
        returns = log_return(observed.filled[hours], observed.filled[hours - horizon])
        for place, level in enumerate(levels):
            rank = math.ceil(Fraction(str(level)) * QUANTILE_WINDOW) - 1
            centred = rank_filter(returns, rank, size=QUANTILE_WINDOW)
            offsets[:, column, place] = centred[QUANTILE_WINDOW // 2 :][: len(observed.origins)]
    return offsets
