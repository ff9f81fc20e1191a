"""What a scored study and a comparison share: tables as frames, and a page as a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger.files import check_replaceable, created

if TYPE_CHECKING:
    import pyarrow as pa

_PAGE_START = b"<!doctype html>\n<!-- A ledger report -->"


class Tabulated(ABC):
    @abstractmethod
    def batches(self, name: str) -> "Iterator[pa.Table]":
        """Return a table in one or more batches of one schema, to bound memory."""

    def table(self, name: str = "leaderboard") -> "pa.Table":
        """Return a table as Arrow. Raises RefusedError, which lists the tables, if there is none of that name."""
        import pyarrow as pa

        return pa.concat_tables(self.batches(name))

    def to_pandas(self, name: str = "leaderboard") -> Any:
        return self.table(name).to_pandas()

    def to_polars(self, name: str = "leaderboard") -> Any:
        return import_module("polars").from_arrow(self.table(name))


def check_page_path(path: Path) -> None:
    """Raise RefusedError if a path holds anything but an earlier report."""
    check_replaceable(path, _PAGE_START, "report")


def write_page(path: Path, page: str) -> None:
    check_page_path(path)
    with created(path, replace=True) as draft:
        draft.write_bytes(page.encode())
