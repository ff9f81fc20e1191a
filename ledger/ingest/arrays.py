"""Between Arrow and NumPy, through buffers. Arrow's own conversions import pandas, which doubles a commit's time."""

from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.study.rows import Column, Flags, Ints

Cells: TypeAlias = pa.Array | pa.ChunkedArray
CODED_TEXT = pa.dictionary(pa.int32(), pa.string())
_ROWS_AT_ONCE = 1 << 14


def whole(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    if cells.num_chunks > 1:
        return cells.combine_chunks()
    return cells.chunk(0) if cells.num_chunks else pa.nulls(0, cells.type)


def chunks_of(cells: Cells) -> list[pa.Array]:
    return getattr(cells, "chunks", None) or [whole(cells)]


def as_numpy(cells: Cells) -> Column:
    """Return a view of numbers, which must have no nulls."""
    return np.from_dlpack(whole(cells))


def as_flags(cells: Cells) -> Flags:
    flags = whole(cells)
    bits = np.frombuffer(flags.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, count=flags.offset + len(flags), bitorder="little")[flags.offset :].view(bool)


def as_integers(cells: Cells) -> Ints:
    return as_numpy(cells.cast(pa.int64()))


def as_arrow(column: Ints | Flags) -> pa.Array:
    if column.dtype == bool:
        kind, data = pa.bool_(), np.packbits(column, bitorder="little")
        return pa.Array.from_buffers(kind, len(column), [None, pa.py_buffer(data)])
    return pa.Array.from_buffers(pa.int64(), len(column), [None, pa.py_buffer(np.ascontiguousarray(column, np.int64))])


def as_scalar(text: str) -> pa.Scalar:
    data = text.encode()
    return pa.StringArray.from_buffers(1, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data))[0]


def as_text(cells: Cells) -> pa.Array:
    """Return trimmed text, which is empty where nothing was given."""
    if pa.types.is_dictionary(cells.type):
        cells = whole(cells)
        return as_text(cells.dictionary).take(cells.indices)
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        # Arrow would need its zone database to spell the zone, even UTC.
        in_utc = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string())
        cells = pc.binary_join_element_wise(in_utc, as_scalar("Z"), as_scalar(""))
    if cells.type != pa.string() or cells.null_count:
        cells = pc.coalesce(cells.cast(pa.string()), as_scalar(""))
    return whole(pc.utf8_trim_whitespace(cells))


def filled(cells: Cells) -> Flags:
    if pa.types.is_dictionary(cells.type):
        return np.concatenate([_filled_codes(chunk) for chunk in chunks_of(cells)])
    if cells.type != pa.string():
        return as_flags(cells.is_valid()) if cells.null_count else np.ones(len(cells), bool)
    # Chunk by chunk, so that no trimmed copy of the whole column is made.
    return np.concatenate([as_numpy(pc.binary_length(as_text(chunk))) > 0 for chunk in chunks_of(cells)])


def _filled_codes(cells: pa.DictionaryArray) -> Flags:
    given = filled(cells.dictionary)
    return np.ones(len(cells), bool) if given.all() else given[as_numpy(cells.indices)]


def encoded(cells: Cells) -> pa.DictionaryArray:
    """Return a column as its values, and each row's place among them. Some values may be of no row."""
    return whole(cells) if pa.types.is_dictionary(cells.type) else whole(cells).dictionary_encode("encode")


def first_places(codes: Ints, count: int, most: int | None = None) -> Ints:
    """Return where each of `count` codes first comes, or else the length. The search ends once `most` are found."""
    firsts, start = np.full(count, len(codes)), 0
    while start < len(codes) and np.count_nonzero(firsts < len(codes)) < (most or count):
        part = codes[start : start + max(_ROWS_AT_ONCE, count)]
        np.minimum.at(firsts, part, np.arange(start, start := start + len(part)))
    return firsts


def changes(cells: Cells) -> Flags:
    """Flag every row that differs from the one above, and the first of each chunk."""
    flags, start = np.ones(len(cells), bool), 0
    for chunk in filter(len, chunks_of(cells)):
        if chunk.null_count:
            chunk = encoded(chunk)
        chunk = chunk.indices if pa.types.is_dictionary(chunk.type) else chunk
        flags[start + 1 : (start := start + len(chunk))] = as_flags(pc.not_equal(chunk[1:], chunk[:-1]))
    return flags


def where(cells: Cells, which: Flags) -> Cells:
    return cells if which.all() else cells.filter(as_arrow(which))


def taken(cells: Cells, rows: Ints) -> Cells:
    """Return some ascending rows. Arrow's own `take` would first join the chunks."""
    chunks = chunks_of(cells)
    starts = np.cumsum([0, *map(len, chunks)])
    parts = zip(chunks, starts, np.split(rows, np.searchsorted(rows, starts[1:-1])), strict=False)
    return whole(pa.chunked_array([chunk.take(as_arrow(part - start)) for chunk, start, part in parts], cells.type))


def matches(texts: pa.Array, pattern: str) -> Flags:
    return as_flags(pc.match_substring_regex(texts, pattern))


def replaced(texts: pa.Array, pattern: str, replacement: str) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement)


def distinct(column: Column) -> Column:
    """Return each value once, in order. This is far quicker than `np.unique` on a column that is nearly sorted."""
    ordered = np.sort(column, kind="stable")
    return np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
