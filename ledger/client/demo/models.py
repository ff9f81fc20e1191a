"""Small forecasting models. Each is handed the prices up to its origin, and nothing later."""

from collections.abc import Callable, Iterator, Sequence
from statistics import NormalDist

import numpy as np

from ledger.entries.outcomes import Closes
from ledger.study.records import quantile_column
from ledger.study.rows import Floats
from ledger.times import show_hour

LOOKBACK_HOURS = 30 * 24
# From the last 30 days of hourly log returns, to the expected returns of the next 24 hours.
Model = Callable[[Floats], Floats]


def slow_drift(returns: Floats) -> Floats:
    """The market keeps its mean pace of the last month."""
    return np.full(24, returns.mean())


def hour_of_day(returns: Floats) -> Floats:
    """Each hour of the day does what it did, on average, over the last month."""
    return np.asarray(returns.reshape(-1, 24).mean(axis=0))


def trend_chaser(returns: Floats) -> Floats:
    """The last six hours go on."""
    return np.full(24, returns[-6:].mean())


CHAMPION, CANDIDATES = slow_drift, (hour_of_day, trend_chaser)


def forecasts(
    model: Model, closes: Closes, origins: range, horizons: Sequence[int], levels: Sequence[float]
) -> Iterator[dict[str, object]]:
    """Rows for `ledger commit`. Quantiles are normal, with the last week's volatility."""
    known_hours = np.array(sorted(closes))
    log_prices = np.log([closes[hour] for hour in known_hours.tolist()])
    steps, scores = np.array(horizons), [0, *map(NormalDist().inv_cdf, levels)]
    columns = ["predicted_price", *map(quantile_column, levels)]
    for origin in origins:
        window = np.arange(origin - LOOKBACK_HOURS, origin + 1)
        past = log_prices[np.searchsorted(known_hours, window, side="right") - 1]
        returns = np.diff(past)
        centres = past[-1] + np.cumsum(model(returns))[steps - 1]
        spreads = returns[-168:].std() * np.sqrt(steps)
        prices = np.exp(centres[:, None] + np.outer(spreads, scores))
        stamp = show_hour(origin)
        for horizon, row in zip(horizons, prices.tolist(), strict=True):
            values = {column: f"{price:.8g}" for column, price in zip(columns, row, strict=True)}
            yield {"origin_at": stamp, "horizon_hours": horizon, **values}
