"""From a file to named columns of text. Every reader of prices or forecasts starts here."""

import csv
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ledger.errors import RefusedError
from ledger.reading.sources import read_bytes
from ledger.rows.columns import Column, Flags, Ints
from ledger.wording import quoted

MAX_TABLE_BYTES = 1 << 30
_HEADER_SEARCH_BYTES, _HEADER_SEARCH_LINES = 1 << 16, 20
_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class Table:
    columns: dict[str, pa.Array]  # trimmed text, empty where nothing was given
    row_numbers: Ints  # as a spreadsheet shows them
    unread: list[str]
    delimiter: str
    private: Container[str] = ()  # columns whose digits no message may quote

    def __len__(self) -> int:
        return len(self.row_numbers)

    def refuse(self, row: int, column: str, problem: str) -> NoReturn:
        text = self.columns[column][row].as_py()
        if column in self.private:
            text = _masked(text)
        raise RefusedError(f"row {self.row_numbers[row]}, {column}: {quoted(text)} {problem}")

    def refuse_any(self, faulty: Flags, column: str, problem: str) -> None:
        if faulty.any():
            self.refuse(int(faulty.argmax()), column, problem)


def as_numpy(array: pa.Array) -> Column:
    """A view of numbers without nulls. Arrow's `to_numpy` imports pandas, which doubles a commit's time."""
    return np.from_dlpack(array)


def filled(cells: pa.Array) -> Flags:
    return as_numpy(pc.binary_length(cells)) > 0


def where(cells: pa.Array, which: Flags) -> pa.Array:
    return cells if which.all() else cells.filter(which)


def read_table(path: Path, required: str, wanted: Callable[[str], object]) -> Table:
    """Read the `wanted` columns of a CSV file, whose header is the first row with a `required` column."""
    data = read_bytes(path, MAX_TABLE_BYTES)
    if not data.isascii():
        # A stray byte is harmless in a column that nobody reads. In any other, its U+FFFD is refused.
        data = data.decode("utf-8-sig", "replace").encode()
    header_row, offset, delimiter, names = _find_header(data, required)
    places = {name: str(place) for place, name in enumerate(names) if wanted(name)}
    for name in places:
        if names.count(name) > 1:
            raise RefusedError(f"row {header_row}: two columns are named {name}; keep one")
    _check_quotes(data)
    odd_rows: list[arrow_csv.InvalidRow] = []

    def on_odd_row(row: arrow_csv.InvalidRow) -> str:
        odd_rows.append(row)
        return "error" if row.text.strip(" \t" + delimiter) else "skip"

    try:
        parsed = arrow_csv.read_csv(
            pa.BufferReader(memoryview(data)[offset:]),
            arrow_csv.ReadOptions(column_names=[str(place) for place in range(len(names))], use_threads=False),
            arrow_csv.ParseOptions(
                delimiter=delimiter, ignore_empty_lines=False, newlines_in_values=True, invalid_row_handler=on_odd_row
            ),
            arrow_csv.ConvertOptions(
                include_columns=list(places.values()), column_types=dict.fromkeys(places.values(), pa.string())
            ),
        )
    except pa.ArrowInvalid as error:
        if odd_rows and (row := odd_rows[-1]).text.strip(" \t" + delimiter):
            raise RefusedError(
                f"row {header_row - 1 + row.number}: it has {row.actual_columns} cells, but the header has "
                f"{row.expected_columns}"
            ) from error
        raise RefusedError(f"it cannot be read as CSV: {_masked(str(error)[:200])}") from error
    columns = {name: pc.utf8_trim_whitespace(parsed[place]).combine_chunks() for name, place in places.items()}
    # The header was parsed as the first row, so that Arrow counts rows from it.
    numbers = np.delete(np.arange(len(parsed) + len(odd_rows)), [row.number - 1 for row in odd_rows]) + header_row
    keep = reduce(np.logical_or, map(filled, columns.values())) & (numbers > header_row)
    if not keep.any():
        raise RefusedError("it has no rows below its header")
    columns = {name: where(cells[1:], keep[1:]) for name, cells in columns.items()}
    return Table(columns, numbers[keep], [name for name in names if name and name not in places], delimiter)


def _find_header(data: bytes, required: str) -> tuple[int, int, str, list[str]]:
    """The header's row number and byte offset, the delimiter, and the columns' names."""
    lines = data[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)[:_HEADER_SEARCH_LINES]
    offset = 0
    for number, line in enumerate(lines, 1):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line.decode(errors="replace")], delimiter=delimiter), [])
            names = [re.sub(r"[\s-]+", "_", cell.strip().lower()) for cell in cells]
            if required in names and len(names) > 1:
                return number, offset, delimiter, names
        offset += len(line)
    start = quoted(_masked(lines[0].decode(errors="replace").strip())) if lines else "nothing"
    raise RefusedError(
        f"found no header row with a column named {required}. The file must be CSV text in UTF-8, "
        f"and it starts with {start}"
    )


def _check_quotes(data: bytes) -> None:
    """An unclosed quote would swallow every later row without a word."""
    if b'"' in data and data.count(b'"') % 2:
        line = next(number for number, text in enumerate(data.splitlines(), 1) if text.count(b'"') % 2)
        raise RefusedError(f"a quotation mark is never closed; look first at line {line}")


def _masked(text: str) -> str:
    """Without its digits, because messages end up in logs and forecasts may be sealed."""
    return re.sub(r"\d", "#", text)
