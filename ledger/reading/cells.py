"""From a column of text to numbers, instants or labels. What is ambiguous is refused, never guessed."""

from bisect import bisect_left
from collections.abc import Callable
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.errors import RefusedError
from ledger.reading.tables import Table, as_numpy, filled, where
from ledger.rows.columns import NO_TIME, Column, Flags, Floats, Ints
from ledger.times import END_OF_TIME

_NOTHING = r"(?i)^(|na|n/a|#n/a|<na>|nat|null|none)$"
_NO_TEXT = ("NA", "<NA>", "NULL", "nan")  # an empty text cell, as R, pandas and SQL tools write it
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_EPOCH = r"^(\d{9,10}|\d{12,13}|\d{15,16}|\d{18,19})(\.0+)?$"
_ZONED = r"[T ]\d.*(Z|[+-]\d\d(:?\d\d)?)$"
_UNCLEAR = "can be read in more than one way, or not at all; write it like 61224.16"
_NOT_A_TIME = "is not a time like 2024-03-01T00:00:00Z, or a Unix time, in the years 1970 to 2199"


def numbers(table: Table, column: str) -> tuple[Floats, Flags]:
    """The numbers, and which were given. NaN stands for an empty cell, and for a word such as `#DIV/0!`."""
    cells = table.columns[column]
    given = numeric = filled(cells)
    if table.delimiter == ";" and not _decimal_marks(cells):
        # Semicolons come from places where a dot may separate thousands.
        table.refuse_any(_matches(cells, r"^[1-9]\d{0,2}\.\d{3}$"), column, _UNCLEAR)
    try:
        parsed = where(cells, numeric).cast(pa.float64())
    except pa.ArrowInvalid:
        cells = _without_separators(cells)
        given, numeric = ~_matches(cells, _NOTHING), _matches(cells, _NUMBER)
        table.refuse_any(~numeric & _matches(cells, r"^[^#]*\pN|\x{FFFD}"), column, _UNCLEAR)
        parsed = where(cells, numeric).cast(pa.float64())
    values = np.full(len(cells), np.nan)
    values[numeric] = as_numpy(parsed)
    return values, given


def instants(table: Table, column: str, timezone: str | None, *, optional: bool = False) -> Ints:
    """Microseconds, rounded up so that a time just past the hour stays past it."""
    cells = table.columns[column]
    given = filled(cells)
    nanoseconds = np.zeros(len(cells), np.int64)
    try:
        nanoseconds[given] = _zoned(where(cells, given))
    except pa.ArrowInvalid:
        cells = pc.replace_substring_regex(cells, r"(?i) ?(utc|gmt|z)$", "Z")
        cells = pc.replace_substring_regex(cells, r" (\d:)", r" 0\1")  # Excel's h:mm
        given, epoch, zoned = ~_matches(cells, _NOTHING), _matches(cells, _EPOCH), _matches(cells, _ZONED)
        local = given & ~epoch & ~zoned
        nanoseconds[epoch] = _convert(table, column, cells, epoch, _epochs)
        nanoseconds[zoned] = _convert(table, column, cells, zoned, _zoned)
        nanoseconds[local] = _local_times(table, column, cells, local, timezone)
    microseconds = -(-nanoseconds // 1000)
    absent_or_wild = (~given & (not optional)) | (microseconds < 0) | (microseconds >= END_OF_TIME)
    table.refuse_any(absent_or_wild, column, _NOT_A_TIME)
    return np.where(given, microseconds, NO_TIME)


def labels(table: Table, column: str, read: Callable[[str], object], *, optional: bool = False) -> Column:
    """Apply `read` once to each distinct text. It raises ValueError to refuse one."""
    encoded = table.columns[column].dictionary_encode()
    codes = as_numpy(encoded.indices)
    distinct = np.empty(len(encoded.dictionary), object)
    for code, text in enumerate(encoded.dictionary.to_pylist()):
        try:
            if "\ufffd" in text:
                raise ValueError("is not UTF-8 text; save the file as CSV UTF-8")
            distinct[code] = read("" if optional and text in _NO_TEXT else text)
        except ValueError as error:
            table.refuse_any(codes == code, column, str(error))
    return np.asarray(distinct[codes])


def check_timezone(name: str) -> None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError) as error:
        raise RefusedError(f"--timezone {name} is unknown; use a name like UTC or Europe/Berlin") from error


def _decimal_marks(cells: pa.Array) -> list[tuple[str, str]]:
    """Each pair of a decimal and a thousands mark that some cell shows beyond doubt."""
    return [
        (decimal, thousands)
        for decimal, thousands in (".,", ",.")
        if _matches(cells, rf"\d[{decimal}](\d\d?|\d{{4,}})$|[{thousands}]\d{{3}}[{decimal}]\d+$").any()
    ]


def _without_separators(cells: pa.Array) -> pa.Array:
    """Respell 61.224,16 or 61,224.16, if the column shows which mark is the decimal one. 61,224 does not."""
    shown = _decimal_marks(cells)
    if len(shown) != 1:
        return cells
    [(decimal, thousands)] = shown
    fits = _matches(cells, rf"^[+-]?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d+)([{decimal}]\d+)?$")
    plain = pc.replace_substring(pc.replace_substring(cells, thousands, ""), decimal, ".")
    return pc.if_else(fits, plain, cells)


def _local_times(table: Table, column: str, cells: pa.Array, which: Flags, timezone: str | None) -> Ints:
    def localised(texts: pa.Array) -> Ints:
        return _integers(pc.assume_timezone(texts.cast(pa.timestamp("ns")), timezone))

    unzoned = _convert(table, column, cells, which, lambda texts: _integers(texts.cast(pa.timestamp("ns"))))
    if timezone is None:
        table.refuse_any(which, column, "names no time zone; say which with --timezone, such as --timezone UTC")
        return unzoned
    check_timezone(timezone)
    problem = f"came twice or never in {timezone}, as the clocks changed; write the times with their offsets"
    return _convert(table, column, cells, which, localised, problem)


def _convert(
    table: Table,
    column: str,
    cells: pa.Array,
    which: Flags,
    convert: Callable[[pa.Array], Ints],
    problem: str = _NOT_A_TIME,
) -> Ints:
    """Convert the chosen cells at once. Arrow does not say which one failed, so halve until it is found."""
    chosen = where(cells, which)

    def fails_through(last: int) -> bool:
        try:
            convert(chosen[: last + 1])
        except pa.ArrowInvalid:
            return True
        return False

    try:
        return convert(chosen)
    except pa.ArrowInvalid:
        first = bisect_left(range(len(chosen)), True, key=fails_through)
        table.refuse(int(np.flatnonzero(which)[first]), column, problem)


def _zoned(texts: pa.Array) -> Ints:
    # One failure is cheap to find, and a column of them is not.
    texts[:1].cast(pa.timestamp("ns", "UTC"))
    return _integers(texts.cast(pa.timestamp("ns", "UTC")))


def _epochs(texts: pa.Array) -> Ints:
    """Seconds, milliseconds, microseconds or nanoseconds, told apart by their number of digits."""
    digits = pc.replace_substring_regex(texts, r"\.0+$", "")
    scale = 1000 ** ((19 - as_numpy(pc.binary_length(digits)).astype(np.int64)) // 3)
    return _integers(pc.multiply_checked(digits.cast(pa.int64()), scale))


def _integers(array: pa.Array) -> Ints:
    return as_numpy(array.cast(pa.int64()))


def _matches(cells: pa.Array, pattern: str) -> Flags:
    return as_numpy(pc.match_substring_regex(cells, pattern).cast(pa.uint8())) > 0
