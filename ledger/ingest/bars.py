"""A table of hourly bars, as closes by the hour at which each bar ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from ledger import times
from ledger.entries.outcomes import Closes
from ledger.errors import RefusedError, located
from ledger.ingest import bar_layouts as layouts
from ledger.ingest.arrays import distinct, matches
from ledger.ingest.cells import instants, numbers
from ledger.ingest.names import ENDS, LAST_INSTANT, SERIES, plain
from ledger.ingest.options import Label, PriceOptions
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import Sheet, open_sheet
from ledger.ingest.sources import Source, name_of, saved_at
from ledger.ingest.stamps import (
    are_dates,
    check_agrees,
    check_same_times,
    past_last_instants,
    rounded_up,
    settle_label,
    to_close,
    with_whole_stamps,
)
from ledger.ingest.tables import Table, left_out
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import HOUR, MINUTE, SECOND, show_hour

_OTHERWISE = "To log other values, another step or many series, pass --dataset NAME in place of --series"
_HOURLY = "--series takes hourly bars"
_LONGER_BARS = (4, 6, 8, 12, 24, 168)  # hours; two may just be one missing bar
_ROUNDING = 1e-6  # a price may have been through single precision


@dataclass(frozen=True)
class Prices:
    closes: Closes
    notes: list[str]
    doubts: dict[int, str]  # by hour, what the table itself shows to be wrong with a close
    row_numbers: dict[int, int]  # by hour


def read_prices(
    source: Source,
    options: PriceOptions,
    now: int | None = None,
    *,
    shared: Selection | None = None,
    strict: bool = True,
) -> Prices:
    """Read the closes of a table's finished bars. Raises RefusedError if any bar's hour or close is unclear.

    `now` is in microseconds. `shared` is the selection of another table that has the same options, and so an option
    that does not apply to this table is no fault. Doubts refuse nothing here: whoever logs the closes weighs them.
    Unless it is `strict`, that also holds for a close that is no price.
    """
    with located(name_of(source)):
        selection = shared or Selection(options.select)
        sheet = open_sheet(source, options, layouts.is_known, layouts.LAYOUTS, selection)
        if not sheet.grid.has_header:
            sheet = layouts.name_columns(sheet)
        with _or_as_dataset(not shared):
            close = sheet.require(layouts.CLOSE, "a close column", "close")
        time = time_column(sheet, options.label)
        series = sheet.present(SERIES)
        table = sheet.read([time, close, *series])
        with _or_as_dataset(not shared):
            table, notes = selection.one_series(table, series)
        if not shared:
            check_agrees(time, options.label)
            selection.check_used()
        table = sheet.with_evidence(table, sheet.present(layouts.EVIDENCE))
        ends, unfinished = _bar_ends(sheet, table, time, options)
        unfinished |= ends > min(times.now() if now is None else now, _saved_during(source, int(ends.max())))
        values, _ = numbers.read(table, close)
        with _or_as_dataset(not shared):
            problem = "is not a finite, positive price; leave it empty if it is unknown"
            table.refuse_any(strict & (np.isinf(values) | (values <= 0)), close, problem)
        gaps = np.isnan(values) & ~unfinished
        rows, hours = np.flatnonzero(~gaps & ~unfinished), ends // HOUR
        closes = _by_hour(table, close, rows, hours, values)
        doubts = {int(hours[row]): text for row, text in doubted_closes(sheet, table, close, rows, values).items()}
    counts = {"whose bar had not finished": int(unfinished.sum()), "with no close": int(gaps.sum())}
    notes = sheet.notes + notes + left_out(counts | {"given twice": len(rows) - len(closes)})
    return Prices(closes, notes, doubts, dict(zip(hours[rows].tolist(), table.row_numbers[rows].tolist(), strict=True)))


@contextmanager
def _or_as_dataset(applies: bool) -> Iterator[None]:
    """End a refusal in the block with the way to log a table that is not hourly prices."""
    try:
        yield
    except RefusedError as error:
        if applies:
            raise RefusedError(f"{error}. {_OTHERWISE}") from error
        raise


def time_column(sheet: Sheet, label: Label | None) -> str:
    """Return the preferred column of times or, if that holds the other end of a bar, one that holds the label's."""
    time = sheet.require(layouts.TIME, "a time column", "time")
    if label and ENDS.get(time, label) != label and time not in sheet.assigned:
        return next((name for name in sheet.present(layouts.TIME) if ENDS.get(name) == label), time)
    # Of a mapped date and a mapped time, the time is either the whole stamp or completed from the date.
    return "time" if time == "date" and "time" in sheet.assigned else time


def _bar_ends(sheet: Sheet, table: Table, time: str, options: PriceOptions) -> tuple[Ints, Flags]:
    """Return the instant at which each row's bar ends, and whether the table shows that the bar was still running."""
    table, parts = with_whole_stamps(sheet, table, time)
    with _or_as_dataset(are_dates(table, time)):
        stamps = instants.read(table, time, options.timezone)
        label = settle_label(time, options.label, int(stamps[0]), "the first row closes at")
    stamps = past_last_instants(stamps, time, label)
    if are_dates(table, time) and len(distinct(stamps)) <= len(stamps) / 2:
        table.refuse(0, time, "has no time of day, and several rows share a date; export the bars with their hours")
    tick = _live_tick(table, time, stamps)
    ends = stamps + to_close(label)
    if label == "open" or time not in ENDS:
        _check_spacing(stamps[~tick], table, time)
    for other in sheet.present(layouts.TIME):
        if other in parts or other not in table.columns:
            continue
        if other in LAST_INSTANT:
            check_ends(table, other, ends, label, options.timezone)
        # --column says which time to believe. Sparse closes under closed_at may be those of longer bars.
        elif (time not in sheet.assigned or other in sheet.assigned) and not (time == "closed_at" and other in ENDS):
            check_same_times(table.only(~tick), time, other, ends[~tick], label, options.timezone)
    return ends, tick | (ends > stamps[tick].min(initial=times.END_OF_TIME)) | marked_running(sheet, table, stamps)


def marked_running(sheet: Sheet, table: Table, stamps: Ints) -> Flags:
    """Return the bars that a column of flags, or a field beside the table, marks as not finished."""
    running = np.zeros(len(table), bool)
    for column in table.columns.keys() & {*layouts.FINISHED}:
        running |= matches(table.text(column), layouts.NO)
    for layout in layouts.LAYOUTS:
        if last := sheet.grid.envelope.get(layout.last_finished):
            running |= (stamps == stamps.max()) & (last != str(stamps.max() // SECOND))
    return running


def doubted_closes(sheet: Sheet, table: Table, column: str, rows: Ints, closes: Floats) -> dict[int, str]:
    """Return, by row, what is wrong with each close that is cut short or lies outside its bar's own range."""
    doubts = {}
    # The range does not bound a close that --column took in place of the bar's own, such as an adjusted one.
    if plain(sheet.heading(column)) == "close" or "close" not in map(plain, sheet.headings):
        highs, lows = (numbers.read_loosely(table, sheet.find(role) or "") for role in (layouts.HIGH, layouts.LOW))
        outside = ((highs > 0) & (closes / (1 + _ROUNDING) > highs)) | (closes < lows * (1 - _ROUNDING))
        for row in rows[outside[rows]].tolist():
            doubts[row] = (
                f"row {table.row_numbers[row]}: the close {closes[row]} is outside its own bar, whose low is "
                f"{lows[row]} and whose high is {highs[row]}. Check that the headings are in the order of the columns"
            )
    if rows[-1] == len(table) - 1 and numbers.ends_early(table, column):
        doubts[len(table) - 1] = table.describe(len(table) - 1, column, numbers.CUT_SHORT)
    return doubts


def _live_tick(table: Table, column: str, stamps: Ints) -> Flags:
    """Flag the newest row if it is off the hour, as a live tick is. Any other such row is refused."""
    off_the_hour: Flags = stamps % HOUR != 0
    misplaced = off_the_hour & ((stamps < stamps.max()) | off_the_hour.all())
    if misplaced.any():
        steps = np.diff(distinct(stamps))
        step = np.median(steps) if len(steps) else HOUR
        spacing = f", and the rows are {step / MINUTE:g} minutes apart" if step < HOUR else ""
        table.refuse_any(misplaced, column, f"is not a whole hour in UTC{spacing}; {_HOURLY}. {_OTHERWISE}")
    return off_the_hour


def _saved_during(source: Source, newest_end: int) -> int:
    """Return when the file was saved, if its newest bar was running then, and otherwise the end of time."""
    saved = saved_at(source)
    return saved if saved is not None and newest_end - HOUR <= saved < newest_end else times.END_OF_TIME


def _check_spacing(stamps: Ints, table: Table, column: str) -> None:
    """Refuse bars that are longer than an hour, since they do not close an hour after their open."""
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
            f"pass --column closed_at={table.references[column]} and no --label. {_OTHERWISE}"
        )


def check_ends(
    table: Table, column: str, ends: Ints, label: Label, timezone: str | None, rule: str = f"{_HOURLY}. {_OTHERWISE}"
) -> None:
    """Refuse a reading that most of the table's own end times contradict. A few end early, where trading stopped."""
    try:
        stated = rounded_up(instants.read(table, column, timezone))
    except RefusedError:
        return  # the column is only a cross-check
    differs = (stated != ends) & (stated != ends - MINUTE)  # a spreadsheet drops the seconds of 59:59
    if differs.mean() > 0.5:
        end = times.show_instant(int(ends[differs.argmax()]))
        problem = f"is not {end}, when that bar would end with --label {label}; check the label, and note that {rule}"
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
