"""CSV and its relatives."""

import csv
import re
from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ledger.errors import RefusedError
from ledger.ingest.arrays import Cells
from ledger.ingest.containers.grids import MAX_CELLS, MAX_ROWS, Grid, Query, check_extent, read_as
from ledger.ingest.containers.headers import check_titles, find_header
from ledger.ingest.names import looks_like_time
from ledger.ingest.tables import left_out, masked
from ledger.study.rows import Ints
from ledger.wording import counted, quoted

_HEADER_SEARCH_BYTES, _HEADER_SEARCH_LINES = 1 << 16, 50
_MAX_RAGGED_BLANKS = 1_000_000
_WORTH_THREADS = 4 << 20  # bytes
_OnOddRow = Callable[[arrow_csv.InvalidRow], str]


def delimited_grid(data: bytes, query: Query, delimiters: str = ",;\t|", first_number: int = 1) -> Grid:
    """Find the delimiter and the header of a text. Messages number its lines from `first_number`."""
    if not data.isascii():
        # A stray byte is harmless in a column that nobody reads. In any other, its U+FFFD is refused.
        data = data.decode("utf-8-sig", "replace").encode()
    lines = data[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)[:_HEADER_SEARCH_LINES]
    texts = [line.decode(errors="replace") for line in lines]
    splits = {mark: [_cells(text, mark) for text in texts] for mark in delimiters}
    headers = {mark: header for mark, split in splits.items() if (header := find_header(split, query))}
    if not headers:
        raise RefusedError(
            "found no header row with a known column, and no row with a time. Each value needs a cell of its own, "
            "times must not be a spreadsheet's counts of days, and text must be in UTF-8. "
            f"It starts with {quoted(masked(texts[0].strip())) if texts else 'nothing'}"
        )
    # Decimal commas can split a row into as many cells as its semicolons do.
    delimiter = max(headers, key=lambda mark: (headers[mark].known, len(headers[mark].headings), mark != ","))
    header = headers[delimiter]
    check_titles(splits[delimiter], header)
    offset = sum(map(len, lines[: header.stop]))
    read = partial(_read, data, offset, first_number + header.stop, delimiter, len(header.headings))
    titles = sum(map(any, splits[delimiter][: header.start]))
    notes, unterminated = left_out({"above the table": titles}), not data.endswith((b"\n", b"\r"))
    return Grid(header.headings, read, header.stop > header.start, delimiter, notes, unterminated=unterminated)


def _cells(line: str, delimiter: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter), [])]


def _read(
    data: bytes, offset: int, first_number: int, delimiter: str, width: int, places: list[int]
) -> tuple[list[Cells], Ints]:
    if offset == len(data):
        return [], np.arange(0)
    _check_text(data, offset, first_number, len(places))
    parse = partial(_parse, memoryview(data)[offset:], delimiter, width, [*map(str, places)])
    with read_as("CSV"):
        try:
            parsed, blanks = parse(None), list[int]()
        except pa.ArrowInvalid:
            parsed, blanks = _past_blanks(parse, first_number, delimiter)
    if data.find(b'"', offset) >= 0 and _count_lines(data, offset) > len(parsed) + len(blanks):
        _check_long_cells(data[offset:], first_number, delimiter, width)
    numbers = np.arange(first_number, first_number + len(parsed) + len(blanks))
    return parsed.columns, np.delete(numbers, blanks) if blanks else numbers


def _parse(text: memoryview, delimiter: str, width: int, names: list[str], on_odd_row: _OnOddRow | None) -> pa.Table:
    return arrow_csv.read_csv(
        pa.BufferReader(text),
        # With threads, Arrow does not number the odd rows.
        arrow_csv.ReadOptions(
            column_names=[*map(str, range(width))], use_threads=not on_odd_row and len(text) > _WORTH_THREADS
        ),
        arrow_csv.ParseOptions(
            delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=on_odd_row
        ),
        arrow_csv.ConvertOptions(
            include_columns=names, column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )


def _past_blanks(
    parse: Callable[[_OnOddRow], pa.Table], first_number: int, delimiter: str
) -> tuple[pa.Table, list[int]]:
    """Skip the empty rows that have the wrong number of cells, and give their places. Refuse any other such row."""
    blanks: list[int] = []
    ragged: list[arrow_csv.InvalidRow] = []

    def on_odd_row(row: arrow_csv.InvalidRow) -> str:
        if row.text.strip(" \t" + delimiter) or len(blanks) == _MAX_RAGGED_BLANKS:
            ragged.append(row)
            return "error"
        blanks.append(row.number - 1)
        return "skip"

    try:
        return parse(on_odd_row), blanks
    except pa.ArrowInvalid as error:
        if not ragged:
            raise
        found, width = ragged[0].actual_columns, ragged[0].expected_columns
        raise RefusedError(
            f"row {first_number - 1 + ragged[0].number}: it has {counted(found, 'cell')}, but the header has {width}; "
            + ("quote any cell that holds a separator" if found > width else "complete or remove it")
        ) from error


def _check_text(data: bytes, offset: int, first_number: int, columns: int) -> None:
    if len(data) > min(MAX_ROWS, MAX_CELLS // columns):
        check_extent(_count_lines(data, offset), columns)
    # An unclosed quote would swallow every later row without a word.
    if _count(data, offset, b'"') % 2:
        lines = enumerate(re.finditer(rb"[^\r\n]*(\r\n?|\n|$)", memoryview(data)[offset:]), first_number)
        line = next(number for number, text in lines if text[0].count(b'"') % 2)
        raise RefusedError(f"a quotation mark is never closed; look first at line {line}")


def _check_long_cells(data: bytes, first_number: int, delimiter: str, width: int) -> None:
    """Refuse a quoted cell whose lines look like rows, as when two stray quotes make one cell of all between them."""
    mark = re.escape(delimiter).encode()
    for cell in re.finditer(rb'(?<![^%b\r\n])"(?:[^"]++|"")*+"' % mark, data):
        for line in cell[0].splitlines()[1:]:
            cells = line.decode(errors="replace").split(delimiter)
            if len(cells) >= width and any(map(looks_like_time, cells)):
                number = first_number + len((data[: cell.start()] + b'"').splitlines()) - 1
                raise RefusedError(f"a quotation mark in line {number} takes in the rows below it; close or remove it")


def _count_lines(data: bytes, offset: int) -> int:
    return max(_count(data, offset, b"\n"), _count(data, offset, b"\r")) + (not data.endswith((b"\n", b"\r")))


def _count(data: bytes, offset: int, byte: bytes) -> int:
    """Count a byte from an offset on, several times quicker than `bytes.count`."""
    if data.find(byte, offset) < 0:
        return 0
    view, step = np.frombuffer(data, np.uint8), 1 << 18
    return sum(int(np.count_nonzero(view[at : at + step] == ord(byte))) for at in range(offset, len(data), step))
