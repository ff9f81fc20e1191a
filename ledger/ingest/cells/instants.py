"""Times: ISO 8601 and its neighbours, and Unix times in any unit."""

from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta, tzinfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.ingest.arrays import Cells, as_arrow, as_integers, distinct, filled, matches, replaced, where, whole
from ledger.ingest.cells import NOTHING
from ledger.ingest.names import MONTHS
from ledger.ingest.options import zone_of
from ledger.ingest.tables import Table
from ledger.study.rows import NO_TIME, Flags, Ints
from ledger.times import DAY, END_OF_TIME, HOUR, moment_at, show_instant

_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4})\b,?"
_PAST_TWELVE = r"(1[3-9]|[23]\d)"
_TWELVE_HOUR = r"(?i)([ T])(0[1-9]|1[0-2])((?::\d\d){0,2})[- \x{202F}]?([AP])M\b"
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
    _YEAR_LAST: "is not a time whose column shows if the day or the month is first; write it like 2024-03-01 00:00",
    r"(?i)^\d([.,]\d+)?e\+\d+$": (
        "is a Unix time that a spreadsheet has rounded; use the file as it was downloaded, or read another column "
        "of times with --column"
    ),
    r"^[2-9]\d{4}([.,]\d+)?$": "is not a time, but may be a spreadsheet's count of days; format the column as dates",
}


def read(
    table: Table,
    column: str,
    timezone: str | None,
    *,
    optional: bool = False,
    earliest: int = 0,
    series: Ints | None = None,
) -> Ints:
    """Return a column's times in microseconds, rounded up so that a time just past the hour stays past it.

    `timezone` applies to the cells that name none. An empty cell is NO_TIME if `optional`. Raises RefusedError for
    the first cell that is not a time, or could be more than one. If each row's `series` is given, the rows' order
    tells apart a local time that the clocks repeat.
    """
    nanoseconds, given = _nanoseconds(table, column, timezone, series)
    microseconds = -(-nanoseconds // 1000)
    table.refuse_any(~given & (not optional), column, _NO_DATA)
    table.refuse_any(
        (microseconds < earliest) | (microseconds >= END_OF_TIME),
        column,
        _NOT_A_TIME.replace("1970", str(moment_at(earliest).year)),
    )
    return microseconds if given.all() else np.where(given, microseconds, NO_TIME)


def _nanoseconds(table: Table, column: str, timezone: str | None, series: Ints | None) -> tuple[Ints, Flags]:
    cells, given = table.columns[column], np.ones(len(table), bool)
    if pa.types.is_dictionary(cells.type):
        cells = whole(cells).dictionary_decode()
    if cells.type != pa.float64() and not getattr(cells.type, "tz", None):
        cells = cells.cast(pa.string())  # or Arrow would take a number, or a time without a zone, for UTC
    table = replace(table, columns={column: cells})
    if cells.type != pa.float64() and not cells.null_count:
        # Most columns are in one plain spelling, which needs no pattern.
        with suppress(pa.ArrowInvalid):
            return _zoned(cells), given
        with suppress(pa.ArrowInvalid):
            if cells.type == pa.string():
                return _localised(table, column, _unzoned(cells), given, timezone, series), given
    texts = _spelled(table, column)
    if (year_last := matches(texts, _YEAR_LAST)).any() and matches(texts, r"^\d{4}[-/.]").any():
        table.refuse_any(year_last, column, _HALF_CONVERTED)
    texts, afternoon = _as_iso(texts)
    for pattern, problem in _FAULTS.items():
        table.refuse_any(matches(texts, pattern), column, problem)
    given = ~matches(texts, NOTHING) & ~matches(texts, "(?i)^nan$")
    epoch, zoned = matches(texts, _EPOCH), matches(texts, _ZONED)
    local = given & ~epoch & ~zoned
    if local.any():
        table.refuse_any(local & ~matches(texts, r"\d"), column, _NO_DATA)
    nanoseconds = afternoon * np.int64(12 * HOUR * 1000)
    for which, convert in ((epoch, _epochs), (zoned, _zoned), (local, _unzoned)):
        nanoseconds[which] += _convert(table, column, where(texts, which), which, convert)
    if local.any():
        nanoseconds[local] = _localised(table, column, nanoseconds[local], local, timezone, series)
    return nanoseconds, given


def _spelled(table: Table, column: str) -> pa.Array:
    """Return a column as text, with every digit of a Unix time that is a double or is written with an exponent."""
    texts = table.text(column)
    is_double = table.columns[column].type == pa.float64()
    if is_double or matches(texts, r"^\d\.\d{12,}[eE]\+\d\d$").all():
        with suppress(pa.ArrowInvalid):
            given = filled(texts)
            digits = where(texts, given).cast(pa.float64()).cast(pa.int64()).cast(pa.string())
            return pc.replace_with_mask(texts, as_arrow(given), digits)
    return texts


def _localised(
    table: Table, column: str, wall_clock: Ints, which: Flags, timezone: str | None, series: Ints | None
) -> Ints:
    if timezone is None:
        first = int(wall_clock[0]) // 1000
        table.refuse(
            int(which.argmax()),
            column,
            f"names no time zone; say which with --timezone. With --timezone UTC it is {show_instant(first)}; "
            f"with a zone an hour ahead, such as Europe/Berlin in winter, it is {show_instant(first - HOUR)}",
        )
    offsets, later = _offsets(wall_clock // 1000, zone_of(timezone))
    unclear = offsets != later
    if series is not None and (offsets > later).any():
        firsts, seconds = _repeats(wall_clock, series[which], offsets > later)
        offsets[seconds], unclear[firsts], unclear[seconds] = later[seconds], False, False
    if unclear.any():
        problem = f"came twice or never in {timezone}, as the clocks changed; write the times with their offsets"
        table.refuse(int(np.flatnonzero(which)[unclear.argmax()]), column, problem)
    return wall_clock - offsets * 1000


def _repeats(wall_clock: Ints, series: Ints, is_repeated: Flags) -> tuple[list[int], list[int]]:
    """Return the earlier and the later row of each time that a series has twice, if its other rows are in order."""
    order = np.argsort(series, kind="stable")
    others = order[~is_repeated[order]]
    directions = {*np.sign(np.diff(wall_clock[others]))[np.diff(series[others]) == 0].tolist()} - {0}
    rows: dict[tuple[int, int], list[int]] = {}
    for row in np.flatnonzero(is_repeated).tolist() if len(directions) == 1 else ():
        rows.setdefault((series[row], wall_clock[row]), []).append(row)
    pairs = [pair[:: max(directions)] for pair in rows.values() if len(pair) == 2]
    return [first for first, _ in pairs], [second for _, second in pairs]


def _offsets(wall_clock: Ints, zone: tzinfo) -> tuple[Ints, Ints]:
    """Return each local time's offset from UTC, before and after any change of the clocks that repeats or skips it.

    Python's zones are used, because Arrow looks for a database of its own, which many machines lack.
    """

    def at(local_times: Ints, fold: int) -> Ints:
        moments = (moment_at(local).replace(tzinfo=zone, fold=fold) for local in local_times.tolist())
        return np.array([(each.utcoffset() or timedelta()) // timedelta.resolution for each in moments], np.int64)

    if zone.utcoffset(None) is not None:  # its clocks never change
        return (fixed := at(wall_clock[:1], 0).repeat(len(wall_clock))), fixed
    days = distinct(wall_clock // DAY)
    places = np.searchsorted(days, wall_clock // DAY)
    at_start = at(days * DAY, 0)
    earlier, later = at_start[places], at_start[places]
    # Only on a day when the clocks change does each time need a look-up of its own.
    changing = (at_start != at((days + 1) * DAY, 1))[places]
    local_times, places = np.unique(wall_clock[changing], return_inverse=True)
    earlier[changing], later[changing] = at(local_times, 0)[places], at(local_times, 1)[places]
    return earlier, later


def _convert(table: Table, column: str, chosen: Cells, which: Flags, convert: Callable[[Cells], Ints]) -> Ints:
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
        table.refuse(int(np.flatnonzero(which)[first]), column, _NOT_A_TIME)


def _zoned(cells: Cells) -> Ints:
    return _cast(cells, pa.timestamp("ns", "UTC"))


def _unzoned(cells: Cells) -> Ints:
    return _cast(cells, pa.timestamp("ns"))


def _cast(cells: Cells, kind: pa.DataType) -> Ints:
    cells[:1].cast(kind)  # one failure is cheap to find, and a column of them is not
    return as_integers(cells.cast(kind))


def _epochs(texts: Cells) -> Ints:
    """Return Unix times in nanoseconds. The number of digits tells the unit in which each was written."""
    digits = replaced(texts, r"\.0+$", "")
    scale = 1000 ** ((19 - as_integers(pc.binary_length(digits))) // 3)
    return as_integers(pc.multiply_checked(digits.cast(pa.int64()), as_arrow(scale)))


def _as_iso(texts: pa.Array) -> tuple[pa.Array, Flags]:
    """Respell what can be respelled as ISO 8601. Also return which times are PM, and so need 12 hours added."""
    texts = replaced(texts, r"(?i) ?(utc|gmt|z)$", "Z")
    texts = replaced(texts, r"(?i) ?(?:utc|gmt| )([+-]\d\d:?\d\d)$", r"\1")
    texts = _with_month_numbers(texts)
    day_first = matches(texts, rf"^{_PAST_TWELVE}[-/.]\d\d?[-/.]\d{{4}}").any()
    month_first = matches(texts, rf"^\d\d?[-/.]{_PAST_TWELVE}[-/.]\d{{4}}").any()
    if day_first != month_first:
        texts = replaced(texts, _YEAR_LAST, r"\3-\2-\1" if day_first else r"\3-\1-\2")
    texts = replaced(texts, r"^(\d{4})[/.](\d\d?)[/.](\d\d?)\b", r"\1-\2-\3")
    for lone_digit in (r"^(\d{4}-)(\d-)", r"^(\d{4}-\d\d-)(\d(?:$|[ T]))", r"(?i)^(.{10} )(\d(?::|[- ]?[AP]M))"):
        texts = replaced(texts, lone_digit, r"\10\2")
    twelve_hour = matches(texts, _TWELVE_HOUR)
    if not twelve_hour.any():
        return texts, twelve_hour
    morning = replaced(replaced(texts, _TWELVE_HOUR, r"\1\2\3"), r"^(.{10}[ T])12", r"\100")
    return pc.if_else(as_arrow(twelve_hour), morning, texts), twelve_hour & matches(texts, r"(?i)PM\b")


def _with_month_numbers(texts: pa.Array) -> pa.Array:
    """Respell 19 Mar 2024 and March 19, 2024, with or without a weekday, as 2024-03-19."""
    if not matches(texts, "[A-Za-z]{3}").any():
        return texts
    texts = replaced(texts, r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? ", "")
    for number, month in enumerate(MONTHS, 1):
        for date in (rf"(\d\d?)[- ]{month}[a-z]*\.?[- ]", rf"{month}[a-z]*\.? (\d\d?),? "):
            texts = replaced(texts, rf"(?i)^{date}(\d{{4}})\b,?", rf"\2-{number:02}-\1")
    return texts
