"""A table's stamps: which end of a bar they name, which columns make them up, and whether other columns agree."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ledger.errors import RefusedError
from ledger.ingest.arrays import as_scalar, as_text, matches, replaced
from ledger.ingest.cells import instants
from ledger.ingest.names import ANY_TIME, ENDS, LAST_INSTANT, TIME_OF_DAY
from ledger.ingest.options import Label
from ledger.ingest.sheets import Sheet
from ledger.ingest.tables import Table
from ledger.study.rows import Ints
from ledger.times import DAY, HOUR, MINUTE, SECOND, show_instant

_CLOCK, _HOUR_NUMBER = r"(?i)^\d\d?(:\d\d| ?[AP]M$)", r"^\d\d?$"
_MIDNIGHT = r"[ T]00:00:00(\.0+)?$"  # a workbook's dates have a time of day
_DATE = r"^(\d{1,4}[-/.]\d\d?[-/.]\d{1,4}|[^:]*[A-Za-z]{3}[^:]*\d{4})$"
_CELLS_JUDGED = 50
_WIDEST_OFFSET = 14 * HOUR


def settle_label(column: str, label: Label | None, first: int, meaning: str) -> Label:
    """Return the end of a bar that a column holds, from its name or else from --label.

    Raises RefusedError if neither says. The message shows both readings of `first`, the first row's stamp, after the
    words `meaning`.
    """
    if settled := ENDS.get(column) or label:
        return settled
    raise RefusedError(
        f"the column {column} does not say which end of a bar it names. With --label open, as exchanges "
        f"write it, {meaning} {show_instant(first + HOUR)}; with --label close, {show_instant(first)}"
    )


def check_agrees(column: str, label: Label | None) -> None:
    """Refuse a --label that the column's own name contradicts."""
    if label and ENDS.get(column, label) != label:
        raise RefusedError(f"the column {column} holds each bar's {ENDS[column]}, which contradicts --label {label}")


def to_close(label: Label) -> int:
    """Return what to add to a stamp to reach the end of its bar."""
    return HOUR if label == "open" else 0


def rounded_up(stamps: Ints) -> Ints:
    """Move a bar's last instant, such as 59:59.999, to its end."""
    short_by = -stamps % MINUTE
    return np.where(short_by <= SECOND, stamps + short_by, stamps)


def past_last_instants(stamps: Ints, column: str, label: Label | None) -> Ints:
    """Round stamps up if their column's name, or every one of them, shows that they are bars' last instants."""
    if column in LAST_INSTANT or (label == "close" and (rounded_up(stamps) != stamps).all()):
        return rounded_up(stamps)
    return stamps


def are_dates(table: Table, column: str) -> bool:
    """Tell whether no cell of a column has a time of day."""
    return _is_like(table, column, _DATE) and bool(matches(table.distinct(column)[0].text(column), _DATE).all())


def with_whole_stamps(sheet: Sheet, table: Table, column: str) -> tuple[Table, list[str]]:
    """Complete a column that holds only dates, or only times of day, from the column that holds the other part.

    Returns the table, and the columns that now make up the stamps. Raises RefusedError if the times of day are in a
    column that is not read, as every row would be dated to midnight.
    """
    if _is_like(table, column, _CLOCK):
        table = sheet.with_evidence(table, others := sheet.present(ANY_TIME))
        for date in others:
            if date in table.columns and _is_like(table, date, f"{_DATE}|{_MIDNIGHT}"):
                return with_time_of_day(table, date, column, into=column), [column, date]
    elif _is_like(table, column, f"{_DATE}|{_MIDNIGHT}"):
        wide = sheet.with_evidence(table, filter(None, sheet.names))
        clocks = [name for name in wide.columns if _is_like(wide, name, _CLOCK)]
        for clock in sheet.present((*TIME_OF_DAY, *sheet.assigned)):
            is_hour = clock in TIME_OF_DAY and clock in wide.columns and _is_like(wide, clock, _HOUR_NUMBER)
            if clock in clocks or is_hour:
                return with_time_of_day(sheet.with_evidence(table, [clock]), column, clock), [column, clock]
        if clocks and are_dates(table, column):
            advice = f"pass --column time={sheet.reference(clocks[0])}"
            table.refuse(0, column, f"has no time of day. If {sheet.heading(clocks[0])} holds it, {advice}")
    return table, [column]


def with_time_of_day(table: Table, date: str, clock: str, into: str | None = None) -> Table:
    """Join a column of dates to one of times of day, in place of the column `into`, or else of the dates."""
    days, clocks = replaced(table.text(date), _MIDNIGHT, ""), replaced(table.text(clock), _HOUR_NUMBER, r"\0:00")
    joined = pc.binary_join_element_wise(days, clocks, as_scalar(" "))
    return replace(table, columns=table.columns | {into or date: joined})


def check_same_times(table: Table, column: str, other: str, ends: Ints, label: Label, timezone: str | None) -> None:
    """Refuse a table whose column `other` dates its bars otherwise than `column`, by which they end at `ends`.

    A column that holds something else, such as when each row was fetched, is passed over.
    """
    try:
        stated = rounded_up(instants.read(table, other, "UTC"))
    except RefusedError:
        return
    if (stated % (15 * MINUTE) != 0).mean() > 0.5:
        return
    expected = ends - to_close(ENDS.get(other, label))
    # Beside a column that names its own end of the bar, one that does not may hold either.
    slack = HOUR if column in ENDS and other not in ENDS else 0
    if not (stated % DAY).any():
        differs = abs(expected - stated - DAY // 2) > DAY // 2 + _WIDEST_OFFSET
    elif len(stated) > 1 and (stated == stated[0]).all():
        return
    else:
        try:
            offsets = rounded_up(instants.read(table, other, timezone)) - expected
            differs = (abs(offsets) > slack) | (offsets != offsets[0])
        except RefusedError:
            # In an unknown zone, only the other column may jump, and by no more than summer time does.
            offsets = stated - expected
            differs = (abs(offsets) > _WIDEST_OFFSET + slack) | (abs(offsets - offsets[0]) > HOUR)
            differs[1:] |= (np.diff(offsets) != 0) & (abs(np.diff(stated)) == HOUR)
    if differs.any():
        row = int(differs.argmax())
        choices = (f"--column {name if name in ENDS else 'time'}={table.references[name]}" for name in (column, other))
        reading = show_instant(int(ends[row]) - to_close(label))
        problem = f"disagrees with {column}, which gives {reading}. Say which to believe, with {' or '.join(choices)}"
        table.refuse(row, other, problem)


def _is_like(table: Table, column: str, pattern: str) -> bool:
    """Tell whether a column's first cells have a form, but for an odd one that its reader will refuse."""
    fits = matches(as_text(table.columns[column][:_CELLS_JUDGED]), pattern)
    return bool(fits[0] and fits.mean() >= 0.8)
