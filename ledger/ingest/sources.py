"""What a user can hand over, and getting its bytes."""

import sys
from collections.abc import Iterable, Mapping
from io import BufferedIOBase, BytesIO
from os import PathLike, fspath, fstat
from pathlib import Path
from stat import S_ISREG
from typing import IO, Any, Protocol

from ledger.errors import RefusedError

STANDARD_INPUT = "-"


class Frame(Protocol):
    """A pandas or polars DataFrame, or a pyarrow Table."""

    @property
    def columns(self) -> Any: ...


Source = str | PathLike[str] | Frame | Iterable[Mapping[str, Any]]


def path_of(source: Source) -> Path | None:
    return Path(source) if isinstance(source, str | PathLike) and not is_standard_input(source) else None


def is_standard_input(source: Source | None) -> bool:
    return isinstance(source, str | PathLike) and fspath(source) == STANDARD_INPUT


def name_of(source: Source) -> str:
    """Return the name by which messages refer to a source."""
    return "standard input" if is_standard_input(source) else str(path_of(source) or "the table")


def saved_at(source: Source) -> int | None:
    """Return when a file was last written, in microseconds. Standard input may be a file too."""
    path = path_of(source)
    if not path and not is_standard_input(source):
        return None
    try:
        status = path.stat() if path else fstat(sys.stdin.fileno())
    except OSError:
        return None
    return status.st_mtime_ns // 1000 if S_ISREG(status.st_mode) else None


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file or pipe of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            check_size(size := path.stat().st_size, limit)
            data = file.read(size)
            return data + _read_at_most(file, limit, len(data))  # a pipe has no size, and a file may grow
    except OSError as error:
        raise RefusedError(f"it cannot be read: {error.strerror}") from error


def read_standard_input(limit: int) -> bytes:
    if not sys.stdin:
        raise RefusedError("it is closed")
    return _read_at_most(sys.stdin.buffer, limit)


def check_size(size: int, limit: int) -> None:
    if size > limit:
        raise RefusedError(f"it is larger than the limit of {limit >> 20:,} MiB")


def read_past(file: IO[bytes] | BufferedIOBase, limit: int) -> bytes:
    """Read to the end, or a little past `limit`. One `read(limit)` would reserve that much memory for any file."""
    data = BytesIO()
    while data.tell() <= limit and (piece := file.read(1 << 20)):
        data.write(piece)
    return data.getvalue()


def _read_at_most(file: IO[bytes], limit: int, taken: int = 0) -> bytes:
    data = read_past(file, limit - taken)
    check_size(taken + len(data), limit)
    return data
