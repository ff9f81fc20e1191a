"""Telling containers apart, by their first bytes and never by a file's name."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterable, Mapping

from ledger.errors import RefusedError
from ledger.ingest.containers.delimited import delimited_grid
from ledger.ingest.containers.grids import MAX_TABLE_BYTES, Grid, Query
from ledger.ingest.sources import Source, is_standard_input, path_of, read_bytes, read_standard_input

_GZIP, _ZIP, _PARQUET, _FEATHER = b"\x1f\x8b", b"PK\x03\x04", b"PAR1", b"ARROW1"
_JSON = re.compile(rb"""(\xef\xbb\xbf)?\s*(\{\s*["'}]|\[\s*([\[{\]]|"?\d[^\s,\]]*,))""")
_UNREADABLE = {
    (BOM_UTF16_LE, BOM_UTF16_BE): "UTF-16 text, as PowerShell's > and Excel's Unicode Text write; save it as UTF-8",
    (b"\xd0\xcf\x11\xe0",): "an .xls workbook, or one with a password; save it as .xlsx without one, or as CSV",
    (_GZIP, b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9"): "packed twice, or not with gzip or zip; unpack it first",
}


def open_grid(source: Source, query: Query) -> Grid:
    if path := path_of(source):
        return _of_bytes(read_bytes(path, MAX_TABLE_BYTES), query)
    if is_standard_input(source):
        return _of_bytes(read_standard_input(MAX_TABLE_BYTES), query)
    _check_no_sheet(query.sheet)
    return _of_object(source, query)


# Each reader is imported only where it is needed, to keep an hourly commit quick.
def _of_bytes(data: bytes, query: Query) -> Grid:
    if data.startswith((_GZIP, _ZIP)):
        from ledger.ingest.containers import archives

        data = archives.gunzip(data) if data.startswith(_GZIP) else archives.unzip(data)
    if data.startswith(_ZIP):
        from ledger.ingest.containers.workbooks import workbook_grid

        return workbook_grid(data, query)
    _check_no_sheet(query.sheet)
    for starts, what in _UNREADABLE.items():
        if data.startswith(starts):
            raise RefusedError(f"it is {what}")
    if data.startswith((_PARQUET, _FEATHER)):
        from ledger.ingest.containers import columnar

        return columnar.parquet_grid(data) if data.startswith(_PARQUET) else columnar.feather_grid(data)
    if _JSON.match(data):
        from ledger.ingest.containers.json_texts import json_grid

        return json_grid(data, query)
    return delimited_grid(data, query)


def _of_object(source: object, query: Query) -> Grid:
    from ledger.ingest.containers import frames, records

    if hasattr(source, "iloc") and hasattr(source, "columns"):
        return frames.pandas_grid(source)
    if hasattr(source, "__arrow_c_stream__"):
        return frames.stream_grid(source)
    if isinstance(source, Iterable) and not isinstance(source, Mapping):
        return records.records_grid([*source], query)
    raise RefusedError("give a path, a DataFrame, an Arrow table or a list of dicts")


def _check_no_sheet(sheet: str | None) -> None:
    if sheet is not None:
        raise RefusedError("--sheet is for an .xlsx workbook, which this is not")
