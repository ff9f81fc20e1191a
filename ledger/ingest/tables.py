"""Named columns that remember where each row came from, so that a refusal can point at it."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np
import pyarrow as pa

from ledger.errors import RefusedError
from ledger.ingest.arrays import Cells, as_arrow, as_numpy, as_text, encoded, first_places, taken, where
from ledger.ingest.names import looks_like_time
from ledger.study.rows import Flags, Ints
from ledger.wording import counted, first_few, quoted

_MOST_NAMED = 30
_MORE_CELLS = r"[,;|\t]| \d+(\.| |$)"  # as where a whole line has become one cell


@dataclass(frozen=True)
class Table:
    # Text as it was written, or typed numbers and times. Any may be a dictionary, whose indices are never null.
    columns: dict[str, Cells]
    row_numbers: Ints  # as a spreadsheet shows them
    delimiter: str
    references: Mapping[str, str]  # for each column, what to type after `--column OURS=` to name it
    last_cell: tuple[str, int] | None = None  # the column and row number where a text ends without a line break
    sealed: Container[str] = ()  # columns whose digits no message may quote
    files: Sequence[tuple[int, str]] = ()  # if it joins several: the count of row numbers before each, and its name

    def __len__(self) -> int:
        return len(self.row_numbers)

    def text(self, column: str) -> pa.Array:
        return as_text(self.columns[column])

    def distinct(self, column: str) -> tuple["Table", Ints]:
        """Return the first row that has each value of a column, in order, and each row's place among those.

        So a value is parsed and checked once, and a refusal still names the first row that is at fault.
        """
        cells = encoded(self.columns[column])
        firsts = first_places(codes := as_numpy(cells.indices), len(cells.dictionary))
        order = np.argsort(firsts)[: np.count_nonzero(firsts < len(codes))]
        if (order != np.arange(len(order))).any():
            places = np.empty(len(firsts), np.int32)
            places[order] = np.arange(len(order))
            codes = places[codes]
        values = cells.dictionary.take(as_arrow(order))
        return replace(self, columns={column: values}, row_numbers=self.row_numbers[firsts[order]]), codes

    def narrowed(self, column: str) -> "Table":
        return replace(self, columns={column: self.columns[column]})

    def take(self, rows: Ints) -> "Table":
        """Return some ascending rows."""
        columns = {name: taken(cells, rows) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[rows])

    def only(self, which: Flags) -> "Table":
        if which.all():
            return self
        columns = {name: where(cells, which) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[which])

    def beside(self, other: "Table") -> "Table":
        """Add the columns of another reading of the same sheet, which has at least these rows."""
        added = other if len(other) == len(self) else other.only(np.isin(other.row_numbers, self.row_numbers))
        references = {**other.references, **self.references}
        return replace(self, columns=added.columns | self.columns, references=references)

    def row_name(self, row: int) -> str:
        """Return a row's number, and its file if the table joins several."""
        number = int(self.row_numbers[row])
        before, file = max((each for each in self.files if each[0] < number), default=(0, ""))
        return f"{number - before} of {file}" if file else str(number)

    def describe(self, row: int, column: str, problem: str) -> str:
        """Return a message that names a cell, quotes it unless it may be sealed, and ends with the problem."""
        text = as_text(self.columns[column][row : row + 1])[0].as_py()
        # A sealed value may also have slipped into a neighbour's column.
        if column in self.sealed or (self.sealed and (not looks_like_time(text) or re.search(_MORE_CELLS, text))):
            text = masked(text)
        return f"row {self.row_name(row)}, {column}: {quoted(text)} {problem}"

    def refuse(self, row: int, column: str, problem: str) -> NoReturn:
        raise RefusedError(self.describe(row, column, problem))

    def refuse_any(self, faulty: Flags, column: str, problem: str) -> None:
        if faulty.any():
            self.refuse(int(faulty.argmax()), column, problem)


def masked(text: str) -> str:
    """Hide the digits of a text, because messages end up in logs and forecasts may be sealed."""
    return re.sub(r"\d", "#", text)


def some_of(names: Iterable[str], *, may_be_sealed: bool = False) -> str:
    """List a user's names briefly. With `may_be_sealed`, hide the digits of any that could be a misplaced value."""
    shown = [masked(name[:70]) if may_be_sealed and not name[:1].isalpha() else name[:70] for name in names]
    return first_few(shown, _MOST_NAMED)


def left_out(counts: dict[str, int]) -> list[str]:
    """Return a note for each reason that left out at least one row."""
    return [f"Left out {counted(count, 'row')} {why}." for why, count in counts.items() if count]
