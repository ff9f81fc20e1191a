"""What a scored study and a comparison share: tables as frames, and a page as a file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ledger.errors import RefusedError
from ledger.files import check_replaceable, created

if TYPE_CHECKING:
    import pyarrow as pa

_PAGE_START = "<!doctype html>\n<!-- A ledger report -->"
_SENSITIVITY_START = f"{_PAGE_START}<!-- A sensitivity run -->"
_OTHER_FORMATS = (".pdf", ".png", ".svg", ".jpg", ".doc", ".docx", ".pptx", ".xlsx", ".csv", ".json", ".md", ".txt")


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


def as_sensitivity_run(page: str) -> str:
    """Mark a page, so that a later sensitivity run can tell it from a real report."""
    return page.replace(_PAGE_START, _SENSITIVITY_START, 1)


def check_page_path(path: Path, *, is_sensitivity: bool = False) -> None:
    """Raise RefusedError if a path is named for another format, or holds anything but an earlier page of its sort."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise RefusedError(f"a report is HTML, so name it {path.stem}.html. For a PDF, print that from a browser")
    start, what = (_SENSITIVITY_START, "sensitivity run") if is_sensitivity else (_PAGE_START, "report")
    check_replaceable(path, start.encode(), what)


def write_page(path: Path, page: str) -> None:
    check_page_path(path, is_sensitivity=page.startswith(_SENSITIVITY_START))
    with created(path, replace=True) as draft:
        draft.write_bytes(page.encode())
