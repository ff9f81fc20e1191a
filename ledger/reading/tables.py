"""Named columns that remember where each row came from, so that a refusal can point at it."""

import re
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import NoReturn

import pyarrow as pa

from ledger.errors import RefusedError
from ledger.reading.arrays import Cells, as_text, where
from ledger.reading.names import looks_like_time
from ledger.study.rows import Flags, Ints
from ledger.wording import counted, listed, quoted

_MOST_NAMED = 30
_MORE_CELLS = r"[,;|\t]| \d+(\.| |$)"  # as where a whole line has become one cell


@dataclass(frozen=True)
class Table:
    columns: dict[str, Cells]  # text as it was written, doubles, or timestamps with a zone
    row_numbers: Ints  # as a spreadsheet shows them
    delimiter: str
    sealed: Container[str] = ()  # columns whose digits no message may quote

    def __len__(self) -> int:
        return len(self.row_numbers)

    def text(self, column: str) -> pa.Array:
        return as_text(self.columns[column])

    def only(self, which: Flags) -> "Table":
        columns = {name: where(cells, which) for name, cells in self.columns.items()}
        return replace(self, columns=columns, row_numbers=self.row_numbers[which])

    def refuse(self, row: int, column: str, problem: str) -> NoReturn:
        text = as_text(self.columns[column][row : row + 1])[0].as_py()
        # A sealed value may also have slipped into a neighbour's column.
        if column in self.sealed or (self.sealed and (not looks_like_time(text) or re.search(_MORE_CELLS, text))):
            text = masked(text)
        raise RefusedError(f"row {self.row_numbers[row]}, {column}: {quoted(text)} {problem}")

    def refuse_any(self, faulty: Flags, column: str, problem: str) -> None:
        if faulty.any():
            self.refuse(int(faulty.argmax()), column, problem)


def masked(text: str) -> str:
    """Without its digits, because messages end up in logs and forecasts may be sealed."""
    return re.sub(r"\d", "#", text)


def some_of(names: Iterable[str], *, may_be_sealed: bool = False) -> str:
    """A user's names, few and short enough for a message. One that starts like a number may be a misplaced value."""
    shown = [masked(name[:70]) if may_be_sealed and not name[:1].isalpha() else name[:70] for name in names]
    return listed(shown[:_MOST_NAMED]) + f" and {len(shown) - _MOST_NAMED:,} more" * (len(shown) > _MOST_NAMED)


def left_out(counts: dict[str, int]) -> list[str]:
    """A note for each reason that applies to any row."""
    return [f"Left out {counted(count, 'row')} {why}." for why, count in counts.items() if count]
