"""Excel workbooks."""

import warnings
from contextlib import closing
from io import BytesIO
from typing import Any
from zipfile import ZipFile

from openpyxl import load_workbook

from ledger.errors import RefusedError
from ledger.ingest.containers.archives import check_members
from ledger.ingest.containers.grids import Grid, Query, check_extent, read_as
from ledger.ingest.containers.records import MAX_LOOSE_CELLS, rows_grid
from ledger.ingest.tables import some_of

MAX_WORKBOOK_BYTES = 64 << 20  # of XML, which is slow to parse
_Row = tuple[object, ...]


def workbook_grid(data: bytes, query: Query) -> Grid:
    with read_as("an .xlsx workbook"), warnings.catch_warnings(action="ignore"):  # they are about styles
        with ZipFile(BytesIO(data)) as archive:
            check_members(archive, MAX_WORKBOOK_BYTES)
        with closing(load_workbook(BytesIO(data), read_only=True, data_only=True, keep_links=False)) as book:
            rows = _rows(_chosen(book.worksheets, query.sheet))
    width = max(map(len, rows), default=0)
    return rows_grid((row + (None,) * (width - len(row)) for row in rows), query)


def _chosen(sheets: list[Any], name: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs declare too few rows, and the rest would be lost
    filled = {sheet.title: sheet for sheet in sheets if next(sheet.values, None) is not None}
    if not filled:
        raise RefusedError("it has no rows")
    if name is None and len(filled) == 1:
        return filled.popitem()[1]
    if name not in filled:
        raise RefusedError(f"it has the sheets {some_of(filled)}; choose one with --sheet")
    return filled[name]


def _rows(sheet: Any) -> list[_Row]:
    rows: list[_Row] = []
    width = 1
    for row in sheet.values:
        width = max(width, len(row))
        check_extent(len(rows), width, MAX_LOOSE_CELLS)
        rows.append(tuple(row))
    return rows
