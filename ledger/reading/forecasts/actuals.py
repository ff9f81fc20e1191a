"""Holding the prices that a table of forecasts says were real against the ledger's."""

import numpy as np

from ledger.entries.outcomes import Series
from ledger.errors import RefusedError
from ledger.prices.logged_closes import LoggedCloses
from ledger.prices.shifts import find_shift
from ledger.reading.options import Units
from ledger.study.rows import Floats, Ints

_FEWEST_RETURNS = 3


def check_actuals(
    series: Series, origins: Ints, targets: Ints, actuals: Floats, origin_prices: Floats, units: Units
) -> None:
    """NaN stands where the table gives none."""
    shift = find_shift(series, np.append(targets, origins), np.append(actuals, origin_prices))
    if units == "log-return" and not shift and (are_returns := abs(actuals) < 1).any():
        origins, targets, returns = origins[are_returns], targets[are_returns], actuals[are_returns]
        _check_from_origin(series, origins, targets, returns)
        shift = find_shift(series, targets, np.exp(returns), since=origins)
    if shift:
        raise RefusedError(
            f"{shift.describe('its own actuals or origin prices')}. An origin_at, a target_at and --origin must each "
            "be the end of a bar, whatever the label"
        )


def _check_from_origin(series: Series, origins: Ints, targets: Ints, returns: Floats) -> None:
    """A model that is trained on hourly returns forecasts each hour's own, and not the sum of them since the origin."""
    logged = LoggedCloses.around(series, np.append(origins, targets), 2)

    def misses(starts: Ints, ends: Ints, scale: int = 1) -> Floats:
        return abs(returns / scale - np.log(logged.at(ends)) + np.log(logged.at(starts)))

    from_origin = misses(origins, targets)
    in_percent = misses(origins, targets, 100) < from_origin / 400
    if in_percent.sum() >= max(_FEWEST_RETURNS, 0.75 * (from_origin > 0).sum()):
        raise RefusedError("its actuals are percentages, so its forecasts are too; a log return of 1% is 0.01")
    telling = (targets - origins > 1) & ~np.isnan(from_origin)
    for shift in (0, 1, -1):
        hourly = telling & (misses(targets + shift - 1, targets + shift) < from_origin / 4)
        if hourly.sum() >= max(_FEWEST_RETURNS, 0.75 * telling.sum()):
            raise RefusedError(
                "its actuals are the returns of single hours, so its forecasts are too. --units log-return takes "
                "the return from the origin to the target; sum each forecast's steps first"
            )
