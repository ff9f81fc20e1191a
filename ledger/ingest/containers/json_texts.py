"""JSON and JSON Lines, in the shapes that exchanges and pandas write."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from ledger.entries.documents import without_duplicates
from ledger.errors import RefusedError, located
from ledger.ingest.containers.grids import MAX_UNPACKED_BYTES, Grid, Query, check_extent
from ledger.ingest.containers.records import MAX_LOOSE_CELLS, records_grid, rows_grid
from ledger.ingest.json_faults import syntax_fault
from ledger.ingest.sources import check_size
from ledger.ingest.tables import some_of

_ENVELOPE_DEPTH = 3
# Numbers stay as they were written. Python writes a bad forecast as NaN, which stricter parsers refuse.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=without_duplicates)


def json_grid(data: bytes, query: Query) -> Grid:
    check_size(len(data), MAX_UNPACKED_BYTES)
    check_extent(data.count(b"\n"), 1)
    check_extent(1, sum(map(data.count, (b",", b"[", b"{"))), MAX_LOOSE_CELLS)
    try:
        document = _parse(data.decode("utf-8-sig", "replace"))
        return records_grid(document, query) if isinstance(document, list) else _object_grid(document, query)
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


def _object_grid(document: dict[str, Any], query: Query) -> Grid:
    fields = dict(_fields_in(document, "$", _ENVELOPE_DEPTH))
    tables = {path: rows for path, rows in fields.items() if _is_table(rows)}
    columns = [*document.values()]
    if "$.data" in tables and isinstance(document.get("columns"), list):  # pandas' orient="split"
        return _split_grid(document, query)
    if tables:
        envelope = {path: text for path, text in fields.items() if isinstance(text, str)}
        return replace(records_grid(_chosen(tables, query), query), envelope=envelope)
    if columns and all(isinstance(column, dict) for column in columns):  # pandas' default: cells by their index
        index = dict.fromkeys(chain.from_iterable(columns))
        check_extent(len(index), len(columns), MAX_LOOSE_CELLS)
        indexed = ([key, *(column.get(key) for column in columns)] for key in index)
        return rows_grid(chain([["", *document]], indexed), query, 0)
    if columns and all(isinstance(column, list) for column in columns):
        if len(set(map(len, columns))) > 1:
            raise RefusedError("its columns differ in length")
        return rows_grid(chain([document], zip(*columns, strict=True)), query, 0)
    return records_grid([document], query)


def _split_grid(document: dict[str, Any], query: Query) -> Grid:
    names, rows, index = document["columns"], document["data"], document.get("index")
    if not all(isinstance(row, list) for row in rows):
        return records_grid(rows, query)
    if isinstance(index, list) and len(index) == len(rows):
        names, rows = ["", *names], [[key, *row] for key, row in zip(index, rows, strict=True)]
    return rows_grid([names, *rows], query, 0)


def _fields_in(document: dict[str, Any], path: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield the path and value of each field of an envelope, such as an exchange's reply."""
    for name, value in document.items():
        if not isinstance(value, dict):
            yield f"{path}.{name}", value
        elif depth > 1 and name != "schema":  # pandas lists its fields there
            yield from _fields_in(value, f"{path}.{name}", depth - 1)


def _is_table(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], list | dict)


def _chosen(tables: dict[str, list[Any]], query: Query) -> list[Any]:
    """Return the only table, or the one that --select names. A table is named by its field, or else by its path."""
    ends = [path.rpartition(".")[2] for path in tables]
    names = ends if len({*ends}) == len(ends) else [path.removeprefix("$.") for path in tables]
    taken = query.choose(names) or names
    if len(taken) > 1:
        raise RefusedError(f"it holds several tables: {some_of(names)}; choose one with --select")
    return [*tables.values()][names.index(taken[0])]
