"""Prices and log returns: telling one from the other at any price level, and turning returns into prices."""

from dataclasses import replace

import numpy as np

from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.outcomes import Series
from ledger.errors import RefusedError
from ledger.prices.logged_closes import LoggedCloses
from ledger.reading.options import Units
from ledger.study.rows import Floats, Ints, Rows
from ledger.times import show_hour
from ledger.wording import counted

_SAMPLE = 32  # rows, spread over the table; each may cost a read of the ledger
_LOOK_BACK = 24  # hours, for an origin whose close is not logged yet
_FAR = 10  # times the series' price, or that much less
_FEWEST_FAR = 4  # any fewer are just bad forecasts, unless they are all of an origin's
_LARGE_DAILY_RETURN = 0.25


def check_units(rows: Rows, units: Units, series: Series, design: Design) -> None:
    """The verdict is on most rows, so that a few bad values stay failed attempts."""
    usable = np.flatnonzero(np.isfinite(rows.values[:, 0]))
    if not len(usable):
        return
    sample = rows.take(usable[np.linspace(0, len(usable) - 1, min(len(usable), _SAMPLE)).astype(np.int64)])
    points = sample.values[:, 0]
    with np.errstate(over="ignore"):
        ratios = points / _levels(design.keys.origin_of(sample.keys), series, design)
    if units == "price":
        _check_prices(points, ratios, design)
        return
    horizons = np.array(design.horizons)[sample.keys % len(design.horizons)]
    like_prices = abs(ratios - 1) < 0.2
    # A point in percent is often small enough to pass, and its quantiles are not.
    widest = np.where(np.isfinite(sample.values), abs(sample.values), 0).max(axis=1)
    too_large = np.maximum(abs(points), widest / 2) > _LARGE_DAILY_RETURN * np.sqrt(np.maximum(horizons / 24, 1))
    if like_prices.mean() > 0.75 or too_large.mean() > 0.5:
        raise RefusedError(
            "its values look like prices or percentages, and not log returns. For prices, leave out --units "
            "log-return; a log return of 1% is 0.01"
        )


def as_prices(rows: Rows, own_prices: Floats, series: Series, design: Design) -> tuple[Rows, list[str], list[str]]:
    """Turn log returns into prices, from the ledger's close at the origin, or else from the table's own price there.

    A row that has neither is left out. Returns the other rows, notes, and what needs attention.
    """
    origins = design.keys.origin_of(rows.keys)
    logged = LoggedCloses.around(series, origins).at(origins)
    valued = rows.marks == VALUED
    borrowed = valued & np.isnan(logged) & np.isfinite(own_prices) & (own_prices > 0)
    bases = np.where(borrowed, own_prices, logged)
    with np.errstate(over="ignore"):
        prices = replace(rows, values=bases[:, None] * np.exp(rows.values))
    notes = [
        f"Took the table's own origin price for {counted(int(borrowed.sum()), 'row')}, as the ledger has no close "
        "there. If the ledger later gets another, the same returns will make other prices, so do not send them again."
    ] * bool(borrowed.any())
    unknown = valued & np.isnan(bases)
    if not unknown.any():
        return prices, notes, []
    cause = (
        f"a log return needs the price at its origin, and the series {design.series} has no close at "
        f"{show_hour(origins[unknown.argmax()])}. Log that close with `ledger outcomes add`, or give the table an "
        "origin_price column, and commit again"
    )
    if unknown.all():
        raise RefusedError(cause)
    return prices.take(~unknown), notes, [f"Left out {counted(int(unknown.sum()), 'row')}: {cause}."]


def _levels(origins: Ints, series: Series, design: Design) -> Floats:
    """A close at or shortly before each origin. Failing that, the newest that the study was registered with."""
    levels = np.full(len(origins), np.nan)
    for origin in set(origins.tolist()):
        closes = series.standing(origin, origin) or series.standing(origin - _LOOK_BACK, origin)
        levels[origins == origin] = closes[max(closes)] if closes else np.nan
    if np.isnan(levels).any():
        through, start = design.hashed_through, design.history_start
        closes = series.standing(through - _LOOK_BACK, through) or series.standing(start, start)
        levels[np.isnan(levels)] = closes[max(closes)] if closes else np.nan
    return levels


def _check_prices(points: Floats, ratios: Floats, design: Design) -> None:
    series, fewest_far = design.series, min(_FEWEST_FAR, max(len(design.horizons), 2))
    far, small = (abs(ratios) < 1 / _FAR) | (abs(ratios) > _FAR), abs(points) < 1
    mostly_far = (small & far).mean() > 0.5 and (len(points) > 1 or points[0] != 0)
    often_negative = (small & (points < 0)).sum() >= max(2, len(points) / 4)
    if mostly_far or often_negative:
        raise RefusedError(
            f"its values look like returns, and not prices of {series}. For log returns from the origin, pass "
            "--units log-return"
        )
    if far.sum() >= fewest_far and far.mean() > 0.5:
        raise RefusedError(
            f"most of its values are over {_FAR} times larger or smaller than the prices of {series}. Check the series "
            "and the scale; for log returns, pass --units log-return; and declare a failure with the status failed"
        )
