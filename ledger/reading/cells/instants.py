"""Times: ISO 8601 and its neighbours, and Unix times in any unit."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.reading.arrays import Cells, as_arrow, as_integers, filled, matches, replaced, where
from ledger.reading.cells import NOTHING
from ledger.reading.cells.clocks import YEAR_LAST, as_iso
from ledger.reading.options import OFFSET
from ledger.reading.tables import Table
from ledger.study.rows import NO_TIME, Flags, Ints
from ledger.times import END_OF_TIME, HOUR, MINUTE, show_instant

_EPOCH = r"^(\d{9,10}|\d{12,13}|\d{15,16}|\d{18,19})(\.0+)?$"
_ZONED = r"[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)$"
_NOT_A_TIME = "is not a time like 2024-03-01T00:00:00Z, or a Unix time, in the years 1970 to 2199"
_NO_DATA = "is not a time; if the row is a total, a note or a second header, remove it"
_HALF_CONVERTED = (
    "is not a time in its column's other spelling, with the year first. A spreadsheet that converts only some dates "
    "has swapped their day and month; import the column again, as text"
)
_FAULTS = {
    r"^\d\d?[-/.]\d\d?[-/.]\d\d\b": "is not a time with a year of four digits; write it like 2024-03-01 00:00",
    YEAR_LAST: "is not a time whose column shows if the day or the month is first; write it like 2024-03-01 00:00",
    r"(?i)^\d([.,]\d+)?e\+\d+$": (
        "is a Unix time that a spreadsheet has rounded; use the file as it was downloaded, or read another column "
        "of times with --column"
    ),
    r"^[2-9]\d{4}([.,]\d+)?$": "is not a time, but may be a spreadsheet's count of days; format the column as dates",
}


def read(table: Table, column: str, timezone: str | None, *, optional: bool = False) -> Ints:
    """Microseconds, rounded up so that a time just past the hour stays past it."""
    nanoseconds, given = _nanoseconds(table, column, timezone)
    microseconds = -(-nanoseconds // 1000)
    table.refuse_any(~given & (not optional), column, _NO_DATA)
    table.refuse_any((microseconds < 0) | (microseconds >= END_OF_TIME), column, _NOT_A_TIME)
    return microseconds if given.all() else np.where(given, microseconds, NO_TIME)


def _nanoseconds(table: Table, column: str, timezone: str | None) -> tuple[Ints, Flags]:
    cells, given = table.columns[column], np.ones(len(table), bool)
    if cells.type != pa.float64() and not cells.null_count:
        # Most columns are in one plain spelling, which needs no pattern.
        with suppress(pa.ArrowInvalid):
            return _zoned(cells), given
        with suppress(pa.ArrowInvalid):
            if cells.type == pa.string():
                return _localised(table, column, _unzoned(cells), given, timezone), given
    texts = _spelled(table, column)
    if (year_last := matches(texts, YEAR_LAST)).any() and matches(texts, r"^\d{4}[-/.]").any():
        table.refuse_any(year_last, column, _HALF_CONVERTED)
    texts, afternoon = as_iso(texts)
    for pattern, problem in _FAULTS.items():
        table.refuse_any(matches(texts, pattern), column, problem)
    given = ~matches(texts, NOTHING) & ~matches(texts, "(?i)^nan$")
    epoch, zoned = matches(texts, _EPOCH), matches(texts, _ZONED)
    local = given & ~epoch & ~zoned
    if local.any():
        table.refuse_any(local & ~matches(texts, r"\d"), column, _NO_DATA)
    nanoseconds = afternoon * np.int64(12 * HOUR * 1000)
    for which, convert in ((epoch, _epochs), (zoned, _zoned), (local, _unzoned)):
        nanoseconds[which] += _convert(table, column, where(texts, which), which, convert, _NOT_A_TIME)
    if local.any():
        nanoseconds[local] = _localised(table, column, nanoseconds[local], local, timezone)
    return nanoseconds, given


def _spelled(table: Table, column: str) -> pa.Array:
    """As text, with every digit of a Unix time that is held as a double or written in full with an exponent."""
    texts = table.text(column)
    is_double = table.columns[column].type == pa.float64()
    if is_double or matches(texts, r"^\d\.\d{12,}[eE]\+\d\d$").all():
        with suppress(pa.ArrowInvalid):
            given = filled(texts)
            digits = where(texts, given).cast(pa.float64()).cast(pa.int64()).cast(pa.string())
            return pc.replace_with_mask(texts, as_arrow(given), digits)
    return texts


def _localised(table: Table, column: str, wall_clock: Ints, which: Flags, timezone: str | None) -> Ints:
    if timezone is None:
        first = int(wall_clock[0]) // 1000
        table.refuse(
            int(which.argmax()),
            column,
            f"names no time zone; say which with --timezone. With --timezone UTC it is {show_instant(first)}; "
            f"with a zone an hour ahead, such as Europe/Berlin in winter, it is {show_instant(first - HOUR)}",
        )
    if offset := OFFSET.fullmatch(timezone):
        sign, hours, minutes = offset.groups()
        return wall_clock - int(f"{sign}1") * (int(hours) * HOUR + int(minutes) * MINUTE) * 1000

    def in_zone(cells: Cells) -> Ints:
        return as_integers(pc.assume_timezone(cells.cast(pa.timestamp("ns")), timezone))

    problem = f"came twice or never in {timezone}, as the clocks changed; write the times with their offsets"
    return _convert(table, column, as_arrow(wall_clock), which, in_zone, problem)


def _convert(
    table: Table, column: str, chosen: Cells, which: Flags, convert: Callable[[Cells], Ints], problem: str
) -> Ints:
    """Convert the chosen cells at once. Arrow does not say which one failed, so halve until it is found."""

    def fails_through(last: int) -> bool:
        try:
            convert(chosen[: last + 1])
        except pa.ArrowInvalid:
            return True
        return False

    try:
        return convert(chosen)
    except pa.ArrowInvalid:
        first = 0 if fails_through(0) else bisect_left(range(len(chosen)), True, key=fails_through)
        table.refuse(int(np.flatnonzero(which)[first]), column, problem)


def _zoned(cells: Cells) -> Ints:
    return _cast(cells, pa.timestamp("ns", "UTC"))


def _unzoned(cells: Cells) -> Ints:
    return _cast(cells, pa.timestamp("ns"))


def _cast(cells: Cells, kind: pa.DataType) -> Ints:
    cells[:1].cast(kind)  # one failure is cheap to find, and a column of them is not
    return as_integers(cells.cast(kind))


def _epochs(texts: Cells) -> Ints:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their number of digits."""
    digits = replaced(texts, r"\.0+$", "")
    scale = 1000 ** ((19 - as_integers(pc.binary_length(digits))) // 3)
    return as_integers(pc.multiply_checked(digits.cast(pa.int64()), as_arrow(scale)))
