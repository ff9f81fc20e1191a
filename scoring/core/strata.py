"""The strata of hourly prices. Each round is in "all", in one regime and in one volatility tercile."""

import math

import numpy as np

from ledger.entries.design import Design
from ledger.entries.terms import WARM_UP_HOURS
from ledger.study.rows import Flags, Floats, Ints

from .baselines import DAY, WEEK
from .observations import Observations, in_runs

_HIGH_VOLATILITY_RATIO = 1.35
_TREND_DEVIATIONS = 1.2


def price_strata(observed: Observations, design: Design) -> dict[str, Flags]:
    """Return whether each round is in each stratum.

    With σn the standard deviation of the last n hourly returns, a round has high volatility if σ24 > 1.35 σ168. It is
    otherwise trending if the last day's return exceeds 1.2 σ24 √24 in size, and otherwise in a range.
    """
    daily = np.full(observed.origins[-1] + 1, np.nan)
    daily[WARM_UP_HOURS:] = _deviation(observed, DAY, np.arange(WARM_UP_HOURS, len(daily)))
    now = daily[observed.origins]
    volatile = now > _HIGH_VOLATILITY_RATIO * _deviation(observed, WEEK, observed.origins)
    moved = np.abs(observed.last_steps(DAY, observed.origins).sum(axis=1))
    trending = ~volatile & (moved > _TREND_DEVIATIONS * now * math.sqrt(DAY))
    low, mid = _cutpoints(daily, observed.origins, design)
    return {
        "all": np.ones(len(now), bool),
        "regime:range": ~volatile & ~trending,
        "regime:trending": trending,
        "regime:high_volatility": volatile,
        "volatility:low": now <= low,
        "volatility:mid": (now > low) & (now <= mid),
        "volatility:high": now > mid,
    }


def _deviation(observed: Observations, count: int, hours: Ints) -> Floats:
    return np.concatenate([observed.last_steps(count, run).std(axis=1, ddof=1) for run in in_runs(hours)])


def _cutpoints(daily: Floats, origins: Ints, design: Design) -> tuple[Floats, Floats]:
    """Return, for each origin, the terciles of σ24 over the training origins of its fold."""
    by_fold = []
    for first in origins[:: design.rules.fold_origins]:
        training = daily[WARM_UP_HOURS : first - design.training_gap + 1]
        ranks = [math.ceil(thirds * len(training) / 3) - 1 for thirds in (1, 2)]
        by_fold.append(np.partition(training, ranks)[ranks])
    low, mid = np.array(by_fold)[np.arange(len(origins)) // design.rules.fold_origins].T
    return low, mid
