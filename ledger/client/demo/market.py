"""A seeded, simulated market with one planted pattern that a model can learn."""

from datetime import UTC, datetime

import numpy as np

from ledger.entries.outcomes import Closes
from ledger.times import hour_of

_FIRST_CLOSE = datetime(2024, 1, 1, tzinfo=UTC)
_DAYS = 240
_SEED = 11


def simulated_closes() -> Closes:
    """A random walk whose volatility wanders, plus a drift that depends on the hour of the day."""
    random = np.random.default_rng(_SEED)
    hours = hour_of(_FIRST_CLOSE) + np.arange(_DAYS * 24)
    log_volatility = np.convolve(random.normal(0, 0.09, len(hours)), 0.97 ** np.arange(200))[: len(hours)]
    noise = 0.004 * np.exp(log_volatility) * random.standard_normal(len(hours))
    daily_rhythm = 0.003 * np.sin(2 * np.pi * hours / 24)
    prices = 40_000 * np.exp(np.cumsum(noise + daily_rhythm))
    return dict(zip(hours.tolist(), prices.round(2).tolist(), strict=True))
