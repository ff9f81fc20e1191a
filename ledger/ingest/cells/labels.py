"""Columns with few distinct texts."""

from collections.abc import Callable

import numpy as np

from ledger.ingest.arrays import as_numpy
from ledger.ingest.tables import Table
from ledger.study.rows import Column, Ints

_NO_TEXT = ("NA", "<NA>", "NULL", "nan")  # an empty text cell, as R, pandas and SQL tools write it


def coded(table: Table, column: str) -> tuple[list[str], Ints]:
    """Return a column's distinct texts, and each row's place among them."""
    few, codes = table.distinct(column)
    texts = few.text(column).dictionary_encode()  # some may differ only in the spaces around them
    return texts.dictionary.to_pylist(), codes if len(texts.dictionary) == len(few) else as_numpy(texts.indices)[codes]


def read(
    table: Table, column: str, parse: Callable[[str], object], *, optional: bool = False, dtype: type = object
) -> Column:
    """Apply `parse` once to each distinct text. It raises ValueError to refuse one."""
    texts, codes = coded(table, column)
    parsed = np.empty(len(texts), object)
    for code, text in enumerate(texts):
        try:
            if "\ufffd" in text:
                raise ValueError("is not UTF-8 text; save the file as CSV UTF-8")
            parsed[code] = parse("" if optional and text in _NO_TEXT else text)
        except ValueError as error:
            table.refuse_any(codes == code, column, str(error))
    return np.asarray(parsed.astype(dtype)[codes])
