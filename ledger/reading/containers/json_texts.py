"""JSON and JSON Lines, in the shapes that exchanges and pandas write."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from ledger.entries.documents import without_duplicates
from ledger.errors import RefusedError, located
from ledger.reading.containers.grids import MAX_UNPACKED_BYTES, Grid, Knows, check_extent
from ledger.reading.containers.records import MAX_LOOSE_CELLS, records_grid, rows_grid
from ledger.reading.json_faults import syntax_fault
from ledger.reading.sources import check_size
from ledger.reading.tables import left_out, some_of

_ENVELOPE_DEPTH = 3
# Numbers stay as they were written. Python writes a bad forecast as NaN, which stricter parsers refuse.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=without_duplicates)


def json_grid(data: bytes, knows: Knows) -> Grid:
    check_size(len(data), MAX_UNPACKED_BYTES)
    check_extent(data.count(b"\n"), 1)
    check_extent(1, sum(map(data.count, (b",", b"[", b"{"))), MAX_LOOSE_CELLS)
    try:
        document = _parse(data.decode("utf-8-sig", "replace"))
        return records_grid(document, knows) if isinstance(document, list) else _object_grid(document, knows)
    except RecursionError as error:
        raise RefusedError("it nests too deeply to be a table") from error


def _parse(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data" or "\n" in text[: error.pos].strip():
            raise RefusedError(syntax_fault(error)) from error
    return [_parse_line(line, number) for number, line in enumerate(text.split("\n"), 1)]


def _parse_line(line: str, number: int) -> Any:
    try:
        return _DECODER.decode(line) if line.strip() else None
    except json.JSONDecodeError as error:
        raise RefusedError(syntax_fault(error, number)) from error
    except RefusedError:
        with located(f"line {number}"):
            raise


def _object_grid(document: dict[str, Any], knows: Knows) -> Grid:
    tables = dict(_tables_in(document, "$", _ENVELOPE_DEPTH))
    columns = [*document.values()]
    if "$.data" in tables and isinstance(document.get("columns"), list):  # pandas' orient="split"
        return _split_grid(document, knows)
    if len(tables) > 1:
        raise RefusedError(f"it holds several tables, at {some_of(tables)}; keep one")
    if tables:
        [(path, rows)] = tables.items()
        if path.startswith("$.result.") and isinstance(result := document.get("result"), dict) and "last" in result:
            return _committed_grid(rows, result["last"], knows)
        return records_grid(rows, knows)
    if columns and all(isinstance(column, dict) for column in columns):  # pandas' default: cells by their index
        index = dict.fromkeys(chain.from_iterable(columns))
        check_extent(len(index), len(columns), MAX_LOOSE_CELLS)
        indexed = ([key, *(column.get(key) for column in columns)] for key in index)
        return rows_grid(chain([["", *document]], indexed), knows, 0)
    if columns and all(isinstance(column, list) for column in columns):
        if len(set(map(len, columns))) > 1:
            raise RefusedError("its columns differ in length")
        return rows_grid(chain([document], zip(*columns, strict=True)), knows, 0)
    return records_grid([document], knows)


def _committed_grid(rows: list[Any], last: object, knows: Knows) -> Grid:
    """Kraken's reply ends with the bar that was running, and `last` is the time of the one before."""
    if not isinstance(rows[-1], list) or rows[-1][:1] == [last]:
        return records_grid(rows, knows)
    if len(rows) == 1:
        raise RefusedError("its only bar had not finished")
    grid = records_grid(rows[:-1], knows)
    return replace(grid, notes=grid.notes + left_out({"whose bar had not finished": 1}))


def _split_grid(document: dict[str, Any], knows: Knows) -> Grid:
    names, rows, index = document["columns"], document["data"], document.get("index")
    if not all(isinstance(row, list) for row in rows):
        return records_grid(rows, knows)
    if isinstance(index, list) and len(index) == len(rows):
        names, rows = ["", *names], [[key, *row] for key, row in zip(index, rows, strict=True)]
    return rows_grid([names, *rows], knows, 0)


def _tables_in(document: dict[str, Any], path: str, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """The lists of rows inside an envelope, such as an exchange's reply."""
    for name, value in document.items():
        if isinstance(value, list) and value and isinstance(value[0], list | dict):
            yield f"{path}.{name}", value
        elif isinstance(value, dict) and depth > 1 and name != "schema":  # pandas lists its fields there
            yield from _tables_in(value, f"{path}.{name}", depth - 1)
