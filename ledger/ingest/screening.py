"""Screening a feed's table: which values are new or corrected, and which of those are too unlikely to log at once."""

from typing import NamedTuple

import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.observed import Observed
from ledger.ingest.revisions import Held, doubt_closes, find_shift
from ledger.study.outcomes import Logged
from ledger.study.rows import Flags

_FAR_OUTSIDE = 5  # times the width of the range that a series has lately kept to
_FEWEST_FOR_A_RANGE = 10  # values
_FEWEST_MISREAD = 3  # values
_MISREAD = "If that is right, log the table once with `ledger outcomes add --confirm`"


class Screened(NamedTuple):
    is_new: Flags
    is_correction: Flags
    doubts: dict[int, str]  # by place in the table


def screen(table: Observed, logged: Logged, step: int, *, can_revert: bool) -> Screened:
    """Compare a table with the values that are logged in and around it.

    Raises RefusedError if the table seems to be misread as a whole, because a second reading would only repeat that.
    """
    held = Held.of(table, logged)
    if shift := find_shift(table, held, logged, step):
        raise RefusedError(shift)
    is_new = held.entries < 0
    is_correction = ~is_new & (held.newest != table.values) & (can_revert | ~held.was_logged)
    doubts = doubt_closes(table, held, logged, step, whole=True) if table.are_closes else _outliers(table, logged)
    far = [row for row in doubts if is_correction[row]]
    if table.are_closes and len(far) >= max(_FEWEST_MISREAD, (~is_new).sum() / 2):
        raise RefusedError(f"most of its closes are far from the ledger's: {doubts[min(far)]}. {_MISREAD}")
    if len(table.doubted) >= max(_FEWEST_MISREAD, len(table) / 10):
        raise RefusedError(f"{table.doubts[min(table.doubts)]}. {_MISREAD}")
    for name, instant in table.doubted:
        at = np.flatnonzero(table.instants == instant).tolist()
        doubts |= {row: table.doubts[instant] for row in at if table.series[table.series_places[row]] == name}
    for row in np.flatnonzero(is_correction & held.was_logged).tolist():  # as a stale cache would
        doubts[row] = f"the value {table.values[row]:g} of {table.show(row)} undoes a revision"
    return Screened(is_new, is_correction, {x: doubts[x] for x in sorted(doubts) if is_new[x] or is_correction[x]})


def _outliers(table: Observed, logged: Logged) -> dict[int, str]:
    """Return, by place, each value that lies far outside the range of its series' logged values."""
    width, places = len(table.series), table.series_places
    lows, highs = np.full(width, np.inf), np.full(width, -np.inf)
    np.minimum.at(lows, logged.series_places, logged.values)
    np.maximum.at(highs, logged.series_places, logged.values)
    has_range = (np.bincount(logged.series_places, minlength=width) >= _FEWEST_FOR_A_RANGE) & (lows < highs)
    lows, highs = lows[places], highs[places]
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = np.maximum(lows - table.values, table.values - highs) > _FAR_OUTSIDE * (highs - lows)
    return {
        row: f"the value {table.values[row]:g} of {table.show(row)} is far outside its series' recent range, "
        f"{lows[row]:g} to {highs[row]:g}"
        for row in np.flatnonzero(is_far & has_range[places]).tolist()
    }
