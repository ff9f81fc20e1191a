"""A table's outcomes beside those that a dataset already holds: what differs, and what looks misread."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ledger.ingest.arrays import distinct
from ledger.ingest.observed import Observed
from ledger.ingest.prices.plausibility import LOOK_BACK, find_jumps
from ledger.study.outcomes import Logged
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import DAY, HOUR, show_duration, show_instant

_FEWEST_SHIFTED = 5  # different values, since counts often repeat
_SAMPLE = 2000  # values by which a shift is judged


class Held(NamedTuple):
    """What the ledger has for each value of a table."""

    newest: Floats  # NaN if it has nothing
    entries: Ints  # of the newest, or -1
    was_logged: Flags  # this very value, at any time
    is_in_table: Flags  # for each logged value instead: whether the table has one in its place

    @classmethod
    def of(cls, table: Observed, logged: Logged) -> "Held":
        """`logged` must number its series as the table does."""
        times, width = distinct(table.instants), len(table.series)
        cells = np.searchsorted(times, table.instants) * width + table.series_places
        wanted = np.searchsorted(times, logged.instants) * width + logged.series_places
        places = np.searchsorted(cells, wanted).clip(max=len(table) - 1)
        is_in_table = (cells[places] == wanted) & (table.instants[places] == logged.instants)
        newest, was_logged = np.full(len(table), -1), np.zeros(len(table), bool)
        np.maximum.at(newest, places[is_in_table], np.flatnonzero(is_in_table))
        was_logged[places[is_in_table & (table.values[places] == logged.values)]] = True
        return cls(
            np.append(logged.values, np.nan)[newest], np.append(logged.entries, -1)[newest], was_logged, is_in_table
        )


def context_of(step: int) -> int:
    """Return how far around a table the logged values serve as evidence."""
    return max(min(LOOK_BACK * step, 30 * DAY), 2 * step)


def find_shift(table: Observed, held: Held, logged: Logged, step: int) -> str | None:
    """Describe how a table's revisions are logged values at other times, as a wrong label or zone makes them."""
    known = held.entries >= 0
    differing = np.flatnonzero(known & (held.newest != table.values))
    if len(differing) < max(_FEWEST_SHIFTED, known.sum() / 5):
        return None
    sample = table.take(differing[:: -(-len(differing) // _SAMPLE)])
    logged = logged.take(np.isin(logged.values, sample.values))
    for distance in (step, *range(HOUR, 15 * HOUR if step < DAY else 0, HOUR)):
        for shift in (distance, -distance):
            there = Held.of(replace(sample, instants=sample.instants + shift), logged).was_logged
            if there.mean() >= 0.75 and len(distinct(sample.values[there])) >= _FEWEST_SHIFTED:
                return (
                    f"its values are those that the ledger has {show_duration(distance)} "
                    f"{'later' if shift > 0 else 'earlier'}, first for {sample.show(int(there.argmax()))}. Check "
                    "--label and --timezone"
                )
    return None


def doubt_closes(table: Observed, held: Held, logged: Logged, step: int, *, whole: bool = False) -> dict[int, str]:
    """Return, by place in the table, each close that jumps implausibly, or that is the first not to be positive.

    `whole` is as in `find_jumps`.
    """
    own = len(table)
    series, instants, values = (
        np.append(getattr(table, name), getattr(logged, name)[::-1]) for name in ("series_places", "instants", "values")
    )
    is_logged = np.append(held.newest == table.values, np.ones(len(logged.values), bool))
    order = np.lexsort((instants, series))  # which is stable, so a table's value comes first and then the newest
    order = order[np.append(True, (np.diff(series[order]) != 0) | (np.diff(instants[order]) != 0))]
    doubts, unit = {}, min(step, HOUR)
    for rows in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
        is_new, is_positive = (rows < own) & ~is_logged[rows], values[rows] > 0
        if not is_positive.all():
            # Some markets do go negative. One that has done so before is not held to the checks of a price.
            if is_new[~is_positive].all():
                for row in rows[~is_positive].tolist():
                    doubts[row] = f"the close {values[row]:g} of {table.show(row)} is not positive"
        elif is_new.any() and len(distinct(ticks := instants[rows] // unit)) == len(rows):
            for tick, beside in find_jumps(ticks, values[rows], is_logged[rows], is_new, whole=whole).items():
                row, other = rows[np.searchsorted(ticks, [tick, beside])].tolist()
                doubts[row] = (
                    f"the close {values[row]:g} of {table.show(row)} is {values[row] / values[other]:,.3g} times the "
                    f"{values[other]:g} at {show_instant(instants[other])}, a move that its history makes implausible"
                )
    return doubts
