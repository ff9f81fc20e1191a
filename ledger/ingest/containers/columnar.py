"""Parquet and Feather. Their sizes are checked before they are unpacked."""

import re
from dataclasses import replace
from functools import cache, partial
from threading import local

import numpy as np
import pyarrow as pa
import pyarrow.parquet as parquet

from ledger.ingest.arrays import Cells
from ledger.ingest.containers.frames import arrow_grid, check_type, headings_of, typed_grid
from ledger.ingest.containers.grids import (
    MAX_TABLE_BYTES,
    MAX_UNPACKED_BYTES,
    Grid,
    check_extent,
    check_unpacked,
    read_as,
)
from ledger.study.rows import Ints

_LZ4_AND_ZSTD = (0x184D2204, 0xFD2FB528)
_BATCH_ROWS = 1 << 18
_FIELD = rb"\x15([\x80-\xff]{0,4}[\0-\x7f])"
# In Thrift: a page's type, its size unpacked and packed, perhaps a checksum, and the start of its details.
_PAGE_HEADER = re.compile(rb"\x15[\0\4\6]%b%b(?:%b)?[\x1c\x2c\x3c\x4c\x5c]" % (_FIELD, _FIELD, _FIELD))


def parquet_grid(data: bytes) -> Grid:
    with read_as("Parquet"):
        file = parquet.ParquetFile(pa.BufferReader(data))
        metadata, schema = file.metadata, file.schema_arrow
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        length = sum(group.num_rows for group in groups)
        grid = typed_grid(headings_of(schema), length, _Columns(data, metadata, groups, schema).read)
        unpacked = sum(group.total_byte_size for group in groups)

    def read(places: list[int]) -> tuple[list[Cells], Ints]:
        check_extent(length, len(places))
        check_unpacked(unpacked, MAX_TABLE_BYTES)
        return grid.read(places)

    return replace(grid, read=read)


def feather_grid(data: bytes) -> Grid:
    # Arrow cannot tell the size without unpacking. Each packed buffer has it in the word before the codec's mark.
    words = np.frombuffer(data, "<u4", len(data) // 8 * 2).reshape(-1, 2)
    marked = np.flatnonzero(np.isin(words[1:, 0], _LZ4_AND_ZSTD))
    sizes = words[marked].view("<u8")
    check_unpacked(int(sizes[sizes < 1 << 40].sum()))  # a larger one is chance, and no allocation could meet it
    with read_as("Feather"):
        return arrow_grid(pa.ipc.open_file(data).read_all())


class _Columns(local):
    """Reads one column at a time. Each thread has readers of its own, which are slow to open on a wide file."""

    def __init__(
        self, data: bytes, metadata: parquet.FileMetaData, groups: list[parquet.RowGroupMetaData], schema: pa.Schema
    ) -> None:
        self._data, self._groups, self._schema = data, groups, schema
        self._leaves = leaves = [column.path for column in metadata.schema]
        opened = partial(parquet.ParquetFile, pa.BufferReader(data), metadata=metadata)
        self._file = cache(lambda by_dictionary: opened(read_dictionary=leaves if by_dictionary else None))

    def read(self, place: int) -> pa.ChunkedArray:
        check_type((field := self._schema[place]).name, field.type)
        chunks = [group.column(self._leaves.index(field.name)) for group in self._groups]
        check_unpacked(sum(_page_bytes(self._data, chunk) for chunk in chunks))
        # A long text is stored once however many rows share it, in a dictionary or as a common prefix.
        encodings = {encoding for chunk in chunks for encoding in chunk.encodings}
        by_dictionary = not encodings & {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
        longest = max((chunk.total_uncompressed_size for chunk in chunks), default=0)
        rows = _BATCH_ROWS if by_dictionary else MAX_UNPACKED_BYTES // 4 // (longest + 1) + 1
        if pa.types.is_floating(field.type):  # in one piece, which NumPy can read without a copy
            rows = max(sum(group.num_rows for group in self._groups), 1)
        parts, size = [], 0
        for batch in self._file(by_dictionary).iter_batches(rows, columns=[field.name], use_threads=False):
            check_unpacked(size := size + batch.nbytes)
            parts.append(batch.column(0))
        return pa.chunked_array(parts or [pa.nulls(0)])


def _page_bytes(data: bytes, chunk: parquet.ColumnChunkMetaData) -> int:
    """Add up the sizes in the pages' own headers, since Arrow unpacks to those, whatever the footer says."""
    place = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
    end, size = place + chunk.total_compressed_size, 0
    while header := _PAGE_HEADER.search(data, place, end):
        size += _varint(header[1])
        place = header.end() + _varint(header[2])
    return size


def _varint(data: bytes) -> int:
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(data)) // 2
