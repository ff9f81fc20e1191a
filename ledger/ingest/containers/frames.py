"""Typed columns in memory: Arrow, polars and pandas. None of those libraries but Arrow is imported here."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.errors import RefusedError
from ledger.ingest.arrays import CODED_TEXT, Cells, as_text, chunks_of, encoded
from ledger.ingest.containers.grids import Grid, Heading, check_extent, check_unpacked, numbered, read_as
from ledger.ingest.names import INDEX, looks_like_time
from ledger.study.rows import Ints
from ledger.threads import in_threads

_TEXTS = (pa.string(), pa.large_string(), pa.string_view(), pa.binary(), pa.large_binary(), pa.null(), pa.bool_())
_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
_TIMES = (pa.types.is_timestamp, pa.types.is_date, pa.types.is_time)


def stream_grid(frame: Any) -> Grid:
    with read_as("an Arrow table"):
        return arrow_grid(pa.RecordBatchReader.from_stream(frame).read_all())


def arrow_grid(table: pa.Table) -> Grid:
    return typed_grid(headings_of(table.schema), len(table), table.column)


def pandas_grid(frame: Any) -> Grid:
    columns = [frame.iloc[:, place] for place in range(frame.shape[1])]
    headings = [tuple(map(str, name if isinstance(name, tuple) else [name])) for name in frame.columns]
    for level in map(frame.index.get_level_values, range(frame.index.nlevels)):
        name = INDEX if level.name is None else str(level.name)
        if (name,) not in headings and (name != INDEX or (len(level) and looks_like_time(str(level[0])))):
            columns.append(level)
            headings.append((name,))
    return typed_grid(headings, len(frame), lambda place: _from_pandas(columns[place]))


def headings_of(schema: pa.Schema) -> list[Heading]:
    """Return a schema's headings, without the name that pandas makes up for an unnamed index."""
    return [
        (re.sub(r"^__index_level_\d+__$", INDEX if pa.types.is_timestamp(field.type) else "", field.name),)
        for field in schema
    ]


def typed_grid(headings: list[Heading], length: int, column_at: Callable[[int], Cells]) -> Grid:
    def read(places: list[int]) -> tuple[list[Cells], Ints]:
        check_extent(length, len(places))
        with read_as("typed columns"):
            columns = in_threads(lambda place: _settled(headings[place][0], column_at(place)), places, length)
            return [*columns], np.arange(1, length + 1)

    if headings == [(str(place),) for place in range(len(headings))]:  # what pandas calls columns that have no names
        return Grid(numbered(len(headings)), read, has_header=False)
    return Grid(headings, read)


def check_type(name: str, kind: pa.DataType) -> None:
    if pa.types.is_dictionary(kind):
        kind = kind.value_type
    if kind not in _TEXTS and not any(test(kind) for test in (*_NUMBERS, *_TIMES)):
        raise RefusedError(f"the column {name} is of the type {kind}; give one number, time or text in each row")


def _from_pandas(column: Any) -> pa.Array:
    if column.dtype.kind in "fiuM":
        return pa.array(column, from_pandas=True)
    if isinstance(next(iter(column.array[:1]), None), str):
        with suppress(pa.ArrowException):  # not all are texts
            return pa.array(column, None if column.dtype.name == "category" else pa.string(), from_pandas=True)
    # Among mixed objects, Arrow would take a time without a zone for UTC.
    return pa.array([*map(str, column)], pa.string(), mask=np.asarray(column.isna()))


def _settled(name: str, cells: Cells) -> Cells:
    """Return whole numbers, doubles, dates and times as they are typed, and anything else as text, which is exact."""
    check_type(name, kind := cells.type)
    cells.validate(full=True)
    check_unpacked(sum(map(_shared_bytes, chunks_of(cells))))
    if pa.types.is_dictionary(kind) and kind.value_type in _TEXTS:
        return pa.chunked_array([*map(_coded_texts, chunks_of(cells))], CODED_TEXT)
    if pa.types.is_dictionary(kind):
        return _settled(
            name, pa.chunked_array([each.dictionary_decode() for each in chunks_of(cells)], kind.value_type)
        )
    if pa.types.is_floating(kind):
        return cells.cast(pa.float64())
    if pa.types.is_timestamp(kind) and kind.tz:
        return cells.cast(pa.timestamp(kind.unit, "UTC"))
    is_typed = pa.types.is_integer(kind) or pa.types.is_date(kind) or pa.types.is_timestamp(kind)
    return cells if is_typed else cells.cast(pa.string())


def _coded_texts(chunk: pa.DictionaryArray) -> pa.DictionaryArray:
    texts = chunk.dictionary.cast(pa.string())
    if chunk.null_count or texts.null_count:
        return encoded(as_text(texts.take(chunk.indices)))
    return pa.DictionaryArray.from_arrays(chunk.indices.cast(pa.int32()), texts, safe=False)


def _shared_bytes(chunk: pa.Array) -> int:
    """Return the size of texts that many rows can share, once each row has its own."""
    if chunk.type == pa.string_view() and len(chunk):
        return int(np.frombuffer(chunk.buffers()[1], np.uint32)[4 * chunk.offset :: 4][: len(chunk)].sum())
    if pa.types.is_dictionary(chunk.type) and chunk.type.value_type in _TEXTS:
        check_unpacked(_shared_bytes(chunk.dictionary))
        lengths = pc.binary_length(chunk.dictionary.cast(pa.string()))
        if len(lengths) and (shortest := pc.min(lengths).as_py()) == pc.max(lengths).as_py() and not chunk.null_count:
            return len(chunk) * (shortest or 0)
        return pc.sum(lengths.take(chunk.indices)).as_py() or 0
    return 0
