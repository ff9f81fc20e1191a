"""What every container gives, and the limits that all share."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ledger.errors import RefusedError
from ledger.ingest.arrays import Cells
from ledger.ingest.tables import masked
from ledger.study.rows import Ints

MAX_TABLE_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 256 << 20
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 20_000_000, 4096, 100_000_000

Heading = tuple[str, ...]  # one text for each row of the header


@dataclass(frozen=True)
class Query:
    """What a reader is looking for in a container."""

    knows: Callable[[str], bool]  # whether it has a use for a column's name, which is how the header is found
    level_names: Collection[set[str]]  # pairs of first cells that mark a header of two rows
    choose: Callable[[list[str]], list[str]]  # among several tables, by their names
    sheet: str | None


@dataclass(frozen=True)
class Grid:
    headings: list[Heading]
    read: Callable[[list[int]], tuple[list[Cells], Ints]]  # the columns at these places, and the rows' numbers
    has_header: bool = True
    delimiter: str = ""
    notes: list[str] = field(default_factory=list)
    envelope: Mapping[str, str] = field(default_factory=dict)  # the texts around a JSON table, by their paths
    unterminated: bool = False  # its text ends without a line break, as it would if it were cut short
    files: Sequence[tuple[int, str]] = ()  # as a `Table` has them


def numbered(width: int) -> list[Heading]:
    """Return the numbers from 1 that head a table without a header."""
    return [(str(number),) for number in range(1, width + 1)]


def check_extent(rows: int, columns: int, most_cells: int = MAX_CELLS) -> None:
    if rows > MAX_ROWS or rows * columns > most_cells:
        raise RefusedError(f"it is past the limit of {MAX_ROWS:,} rows or {most_cells:,} cells; send it in parts")


def check_unpacked(size: int, limit: int = MAX_UNPACKED_BYTES) -> None:
    if size > limit:
        raise RefusedError(f"it unpacks to more than the limit of {limit >> 20:,} MiB; send it in parts, or as CSV")


@contextmanager
def read_as(container: str) -> Iterator[None]:
    """Turn a library's failure on a damaged file into a refusal. They raise errors of many types."""
    try:
        yield
    except RefusedError:
        raise
    except Exception as error:
        cause = masked(str(error)[:200]) or type(error).__name__
        raise RefusedError(f"it cannot be read as {container} ({cause}); export it again") from error
