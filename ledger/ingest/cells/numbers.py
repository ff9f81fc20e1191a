"""Numbers, with the decimal and thousands marks of any country."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.errors import RefusedError
from ledger.ingest.arrays import as_arrow, as_numpy, filled, matches, replaced, where
from ledger.ingest.cells import NOTHING
from ledger.ingest.tables import Table
from ledger.study.rows import Flags, Floats

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_SPACING = r"[ '\x{2019}\x{A0}\x{2009}\x{202F}]"  # between thousands, and never a decimal mark
_DOTTED = r"^[+-]?\d{1,3}(\.\d{3}){2,}"
_ERROR_CODE = r"^(Err:\d+|-?1\.#[A-Z]+\d*)$"  # LibreOffice's, and Windows' infinity and NaN
_POINT_LOST = (
    "may have lost its decimal point, which a spreadsheet with decimal commas takes for a thousands mark; use the "
    "file as it was downloaded, or write it like 61224.16"
)
CUT_SHORT = (
    "may have been cut short: it has fewer decimals than the rows above, and no line break follows it. If it is "
    "whole, end the file with a line break"
)
_PLAIN, _CELLS_COMPARED = r"-?\d+([.,]\d*)?", 50
_UNCLEAR = "can be read in more than one way, or not at all; write it like 61224.16"


def read(table: Table, column: str) -> tuple[Floats, Flags]:
    """Return a column's numbers, and which were given. NaN stands for an empty cell or a word such as `#DIV/0!`.

    Raises RefusedError for the first cell that has digits but is not clearly one number.
    """
    cells = table.columns[column]
    if pa.types.is_dictionary(cells.type):
        few, codes = table.distinct(column)
        values, given = read(few, column)
        return values[codes], given[codes]
    if table.delimiter == ";" and not _decimal_marks(texts := table.text(column)):
        # Semicolons come from places where a dot may separate thousands.
        table.refuse_any(matches(texts, r"^[1-9]\d{0,2}\.\d{3}$"), column, _UNCLEAR)
    if not cells.null_count:
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells[:1].cast(pa.float64())  # one failure is cheap to find, and a column of them is not
            return as_numpy(cells.cast(pa.float64())), np.ones(len(table), bool)
    if cells.type != pa.float64():
        cells = table.text(column)
    given = numeric = filled(cells)
    try:
        parsed = where(cells, numeric).cast(pa.float64())
    except pa.ArrowInvalid:
        if (dotted := matches(cells, _DOTTED + "$")).any() and not matches(cells, _DOTTED + ",").any():
            table.refuse_any(dotted, column, _POINT_LOST)
        cells = _without_separators(cells)
        given, numeric = ~matches(cells, NOTHING), matches(cells, _NUMBER)
        table.refuse_any(matches(cells, "^#{3,}$"), column, "is what a spreadsheet shows in a narrow column; widen it")
        unclear = ~numeric & matches(cells, r"^[^#]*\pN|\x{FFFD}")
        if unclear.any():
            table.refuse_any(unclear & ~matches(cells, _ERROR_CODE), column, _UNCLEAR)
        parsed = where(cells, numeric).cast(pa.float64())
    values = np.full(len(cells), np.nan)
    values[numeric] = as_numpy(parsed)
    return values, given


def _decimal_marks(texts: pa.Array) -> list[tuple[str, str]]:
    """Return each pair of a decimal and a thousands mark that some cell shows beyond doubt."""

    def shown(decimal: str, thousands: str) -> bool:
        by_fraction = rf"\d[{decimal}](\d\d?|\d{{4,}}|\d+[eE][+-]?\d+)$"
        by_whole_part = rf"^[+-]?(0|\d{{4,}})[{decimal}]\d+$|[{thousands}]\d{{3}}([{decimal}]\d+|[{thousands}]\d{{3}})$"
        return bool(matches(texts, f"{by_fraction}|{by_whole_part}").any())

    return [(decimal, thousands) for decimal, thousands in ((".", ","), (",", ".")) if shown(decimal, thousands)]


def _without_separators(texts: pa.Array) -> pa.Array:
    """Respell 61.224,16 or 61,224.16, if the column shows which mark is the decimal one. 61,224 does not."""
    spaced = matches(texts, rf"^[+-]?[1-9]\d{{0,2}}({_SPACING}\d{{3}})+([.,]\d+)?$")
    if spaced.any():
        texts = pc.if_else(as_arrow(spaced), replaced(texts, _SPACING, ""), texts)
    shown = _decimal_marks(texts)
    if len(shown) != 1:
        return texts
    [(decimal, thousands)] = shown
    fits = matches(texts, rf"^[+-]?([1-9]\d{{0,2}}([{thousands}]\d{{3}})+|\d+)([{decimal}]\d+)?([eE][+-]?\d+)?$")
    plain = pc.replace_substring(pc.replace_substring(texts, thousands, ""), decimal, ".")
    return pc.if_else(as_arrow(fits), plain, texts)


def read_loosely(table: Table, column: str) -> Floats:
    """Return the numbers of a column that is only evidence. All are NaN if it is absent or cannot be read."""
    with suppress(RefusedError):
        if column in table.columns:
            return read(table, column)[0]
    return np.full(len(table), np.nan)


def ends_early(table: Table, column: str) -> bool:
    """Tell whether the file stops in this column's last cell, at fewer decimals than the cells above it have.

    Most writers drop trailing zeros, so one decimal fewer counts only if the others keep theirs or it has none.
    """
    if len(table) < 2 or table.last_cell != (column, table.row_numbers[-1]):
        return False
    *others, last = table.text(column)[-_CELLS_COMPARED:].to_pylist()
    others = [text for text in others if re.fullmatch(_PLAIN, text)]
    if not others or not re.fullmatch(f"{_PLAIN}|-?", last):
        return False
    if not last[-1:].isdigit():  # it is empty, or ends with its decimal mark
        return bool(last) or len(others) == min(len(table), _CELLS_COMPARED) - 1
    shortfall = min(map(_decimals, others)) - _decimals(last)
    is_padded = any(_decimals(text) > 1 and text.endswith("0") for text in others)
    if is_padded or not _decimals(last):
        return shortfall > 0
    return shortfall > 3  # doubles that are written in full vary in length


def _decimals(text: str) -> int:
    return len(re.split("[.,]", text)[-1]) if re.search("[.,]", text) else 0
