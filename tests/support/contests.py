"""Cross-validation tables of simulated daily series, as frames."""

import numpy as np
import pandas as pd


def table(errors, step="D", outcomes=None):
    """Each model's `errors` run by round, series and horizon, and NaN leaves a forecast out. Rounds do not overlap."""
    rounds, series, horizons = shape = next(iter(errors.values())).shape
    round_, place, horizon = np.indices(shape).reshape(3, -1)
    ticks = pd.date_range("2020-01-04", periods=rounds * horizons + 1, freq=step)
    y = (np.random.default_rng(0).normal(100, 10, shape) if outcomes is None else outcomes).ravel()
    keys = {
        "unique_id": np.array([f"s{number}" for number in range(series)])[place],
        "ds": ticks[round_ * horizons + horizon + 1],
        "cutoff": ticks[round_ * horizons],
        "y": y,
    }
    return pd.DataFrame(keys | {model: y + values.ravel() for model, values in errors.items()})


def noisy(sizes, shape=(120, 2, 2), seed=1):
    random = np.random.default_rng(seed)
    return {model: size * random.normal(size=shape) for model, size in sizes.items()}
