"""A table of hourly bars, as closes by the hour at which each bar ends."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from ledger.errors import RefusedError
from ledger.kinds.outcomes import Closes
from ledger.reading import cells
from ledger.reading.tables import Table, read_table
from ledger.rows.columns import Flags, Ints
from ledger.times import HOUR, show_hour, show_instant
from ledger.wording import counted, listed

Label = Literal["open", "close"]
# In order of preference, each with the end of the bar that its name promises.
_TIME_COLUMNS: dict[str, Label | None] = {
    "closed_at": "close",
    "opened_at": "open",
    "open_time": "open",
    **dict.fromkeys(["unix", "unix_timestamp", "timestamp", "datetime", "time", "date"]),
}


@dataclass(frozen=True)
class Prices:
    closes: Closes
    notes: list[str]


def read_prices(path: Path, now: int, label: Label | None = None, timezone: str | None = None) -> Prices:
    table = read_table(path, "close", lambda name: name == "close" or name in _TIME_COLUMNS)
    column = next((name for name in _TIME_COLUMNS if name in table.columns), None)
    if column is None:
        raise RefusedError(f"it has no time column; name one of {listed(_TIME_COLUMNS)}")
    stamps = cells.instants(table, column, timezone)
    label = _settle_label(column, label, int(stamps[0]))
    tick = _live_tick(table, column, stamps)
    ends = stamps + HOUR * (label == "open")
    unfinished = tick | (ends > stamps[tick].min(initial=now))
    if label == "open":
        _check_hourly(stamps[~tick])
    values, _ = cells.numbers(table, "close")
    table.refuse_any(np.isinf(values) | (values <= 0), "close", "is not a finite, positive price")
    gaps = np.isnan(values) & ~unfinished
    rows = np.flatnonzero(~gaps & ~unfinished)
    closes: Closes = {}
    for row, hour, close in zip(rows.tolist(), (ends[rows] // HOUR).tolist(), values[rows].tolist(), strict=True):
        if closes.setdefault(hour, close) != close:
            conflict = f"conflicts with {closes[hour]}, given earlier for the bar that ends {show_hour(hour)}"
            table.refuse(row, "close", f"{conflict}; keep one")
    if not closes:
        raise RefusedError("it has no finished bar with a close")
    left_out = {
        "whose bar had not finished": int(unfinished.sum()),
        "with no close": int(gaps.sum()),
        "given twice": len(rows) - len(closes),
    }
    return Prices(closes, [f"Left out {counted(n, 'row')} {why}." for why, n in left_out.items() if n])


def _settle_label(column: str, label: Label | None, first: int) -> Label:
    promised = _TIME_COLUMNS[column]
    if promised and label and promised != label:
        raise RefusedError(f"the column {column} holds each bar's {promised}, which contradicts --label {label}")
    if settled := promised or label:
        return settled
    raise RefusedError(
        f"the column {column} does not say which end of a bar it names. With --label open, as exchanges "
        f"write it, the first row closes at {show_instant(first + HOUR)}; with --label close, at "
        f"{show_instant(first)}"
    )


def _live_tick(table: Table, column: str, stamps: Ints) -> Flags:
    """Only the newest row may be off the hour. It shows when the file was downloaded."""
    off_the_hour: Flags = stamps % HOUR != 0
    misplaced = off_the_hour & ((stamps < stamps.max()) | off_the_hour.all())
    table.refuse_any(misplaced, column, "is not a whole hour in UTC; the ledger takes hourly bars")
    return off_the_hour


def _check_hourly(opens: Ints) -> None:
    """A longer bar does not close an hour after its open."""
    steps = np.diff(np.unique(opens)) // HOUR
    if len(steps) > 1 and (length := np.gcd.reduce(steps)) > 1:
        raise RefusedError(f"its bars open {length} hours apart, and the ledger takes hourly bars")
