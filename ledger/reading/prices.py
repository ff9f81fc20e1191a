"""A table of hourly bars, as closes by the hour at which each bar ends."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from ledger import times
from ledger.entries.outcomes import Closes
from ledger.errors import RefusedError, located
from ledger.reading import headerless, names
from ledger.reading.arrays import as_scalar, distinct, matches, replaced
from ledger.reading.cells import instants, numbers
from ledger.reading.options import Label, PriceOptions
from ledger.reading.selection import Selection
from ledger.reading.sheets import open_sheet
from ledger.reading.sources import Source, name_of, saved_at
from ledger.reading.stamps import check_agrees, settle_label, to_close
from ledger.reading.tables import Table, left_out
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import HOUR, MINUTE, SECOND, show_hour

_HOURLY = "the ledger takes hourly bars"
_LONGER_BARS = (4, 6, 8, 12, 24, 168)  # hours; two may just be one missing bar


@dataclass(frozen=True)
class Prices:
    closes: Closes
    notes: list[str]


def read_prices(
    source: Source, options: PriceOptions, now: int | None = None, *, shared: Selection | None = None
) -> Prices:
    """With `shared`, the selection of another table, the options are for both and need not apply to this one."""
    with located(name_of(source)):
        table, time, close, notes = _bars(source, options, shared)
        stamps = _stamps(table, time, options.timezone)
        label = settle_label(time, options.label, int(stamps[0]), "the first row closes at")
        tick = _live_tick(table, time, stamps)
        ends = stamps + to_close(label)
        if label == "open" or time not in names.ENDS:
            _check_spacing(stamps[~tick], time)
        for column in table.columns.keys() & {*names.BAR_END} - {time}:
            _check_ends(table, column, ends, label, options.timezone)
        known_until = min(times.now() if now is None else now, _saved_during(source, int(ends.max())))
        unfinished = tick | (ends > stamps[tick].min(initial=known_until))
        values, _ = numbers.read(table, close)
        table.refuse_any(
            np.isinf(values) | (values <= 0), close, "is not a finite, positive price; leave it empty if it is unknown"
        )
        gaps = np.isnan(values) & ~unfinished
        rows = np.flatnonzero(~gaps & ~unfinished)
        closes = _by_hour(table, close, rows, ends // HOUR, values)
    counts = {"whose bar had not finished": int(unfinished.sum()), "with no close": int(gaps.sum())}
    return Prices(closes, notes + left_out(counts | {"given twice": len(rows) - len(closes)}))


def _bars(source: Source, options: PriceOptions, shared: Selection | None) -> tuple[Table, str, str, list[str]]:
    """The rows of one series, the columns of their times and closes, and notes."""
    selection = shared or Selection(options.select)
    sheet = open_sheet(source, options, names.is_of_prices, selection)
    if not sheet.grid.has_header and not options.column:
        sheet = headerless.named(sheet)
    close = sheet.require(names.CLOSE, "a close column", "close")
    time = sheet.require(names.BAR_TIME, "a time column", "time")
    series = [name for name in names.SERIES if name in sheet.names]
    date = sheet.find(("date",)) if time == "time" else None
    table, notes = selection.one_series(sheet.read([time, close, date, sheet.find(names.BAR_END), *series]), series)
    if not shared:
        check_agrees(time, options.label)
        selection.check_used()
    if date and matches(table.text(time), r"^\d\d?:\d\d").all():
        days = replaced(table.text(date), r"[ T]00:00:00(\.0+)?$", "")  # a workbook's dates have a time of day
        joined = pc.binary_join_element_wise(days, table.text(time), as_scalar(" "))
        table = replace(table, columns=table.columns | {time: joined})
    return table, time, close, sheet.notes + notes


def _stamps(table: Table, column: str, timezone: str | None) -> Ints:
    stamps = instants.read(table, column, timezone)
    if column not in names.BAR_END:
        return stamps
    short_by = -stamps % MINUTE
    return np.where(short_by <= SECOND, stamps + short_by, stamps)


def _live_tick(table: Table, column: str, stamps: Ints) -> Flags:
    """Only the newest row may be off the hour. It shows when the file was downloaded."""
    off_the_hour: Flags = stamps % HOUR != 0
    misplaced = off_the_hour & ((stamps < stamps.max()) | off_the_hour.all())
    if misplaced.any():
        steps = np.diff(distinct(stamps))
        step = np.median(steps) if len(steps) else HOUR
        spacing = f", and the rows are {step / MINUTE:g} minutes apart" * bool(step < HOUR)
        table.refuse_any(misplaced, column, f"is not a whole hour in UTC{spacing}; {_HOURLY}")
    return off_the_hour


def _saved_during(source: Source, newest_end: int) -> int:
    """When the file was saved, if its newest bar was running then. Exchanges send that bar with the finished ones."""
    saved = saved_at(source)
    return saved if saved is not None and newest_end - HOUR <= saved < newest_end else times.END_OF_TIME


def _check_spacing(stamps: Ints, column: str) -> None:
    """A longer bar does not close an hour after its open."""
    steps = np.diff(distinct(stamps)) // HOUR
    if not len(steps) or (len(steps) == 1 and steps[0] not in _LONGER_BARS):
        return
    usual = int(np.sort(steps)[len(steps) // 2])
    # A change of the clocks gives daily bars an odd step, and so no common divisor.
    # A thin market skips hours too, so beside a step of one hour only the usual lengths count.
    is_regular = (steps == usual).mean() > 0.5 and (steps.min() > 1 or usual in _LONGER_BARS)
    length = usual if is_regular else np.gcd.reduce(steps)
    if length > 1:
        raise RefusedError(
            f"its bars are {length} hours apart, and {_HOURLY}. Only if each time is the very instant of its close, "
            f"pass --column closed_at={column}"
        )


def _check_ends(table: Table, column: str, ends: Ints, label: Label, timezone: str | None) -> None:
    """Hold the reading against the table's own end times. A few bars end early, where an exchange stopped."""
    try:
        stated = _stamps(table, column, timezone)
    except RefusedError:
        return  # the column is only a cross-check
    differs = (stated != ends) & (stated != ends - MINUTE)  # a spreadsheet drops the seconds of 59:59
    if differs.mean() > 0.5:
        end = times.show_instant(int(ends[differs.argmax()]))
        problem = (
            f"is not {end}, when that bar would end with --label {label}; check the label, and note that {_HOURLY}"
        )
        table.refuse_any(differs, column, problem)


def _by_hour(table: Table, column: str, rows: Ints, hours: Ints, values: Floats) -> Closes:
    if not len(rows):
        raise RefusedError("it has no finished bar with a close")
    rows = rows[np.argsort(hours[rows], kind="stable")]
    for place in np.flatnonzero((np.diff(hours[rows]) == 0) & (np.diff(values[rows]) != 0))[:1]:
        first, second = rows[place : place + 2].tolist()
        conflict = f"conflicts with {values[first]} in row {table.row_numbers[first]}"
        table.refuse(second, column, f"{conflict}, for the bar that ends {show_hour(hours[first])}; keep one")
    return dict(zip(hours[rows].tolist(), values[rows].tolist(), strict=True))
