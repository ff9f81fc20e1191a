"""Numbers, with the decimal and thousands marks of any country."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ledger.reading.arrays import as_arrow, as_numpy, filled, matches, replaced, where
from ledger.reading.cells import NOTHING
from ledger.reading.tables import Table
from ledger.study.rows import Flags, Floats

_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)$"
_SPACING = r"[ '\x{2019}\x{A0}\x{2009}\x{202F}]"  # between thousands, and never a decimal mark
_DOTTED = r"^[+-]?\d{1,3}(\.\d{3}){2,}"
_ERROR_CODE = r"^(Err:\d+|-?1\.#[A-Z]+\d*)$"  # LibreOffice's, and Windows' infinity and NaN
_POINT_LOST = (
    "may have lost its decimal point, which a spreadsheet with decimal commas takes for a thousands mark; use the "
    "file as it was downloaded, or write it like 61224.16"
)
_UNCLEAR = "can be read in more than one way, or not at all; write it like 61224.16"


def read(table: Table, column: str) -> tuple[Floats, Flags]:
    """The numbers, and which were given. NaN stands for an empty cell, and for a word such as `#DIV/0!`."""
    cells = table.columns[column]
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
    """Each pair of a decimal and a thousands mark that some cell shows beyond doubt."""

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
