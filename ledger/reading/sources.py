"""Getting the bytes of a file that the user named."""

from pathlib import Path

from ledger.errors import RefusedError


def read_bytes(path: Path, limit: int) -> bytes:
    """Read a file or pipe of at most `limit` bytes."""
    try:
        with path.open("rb") as file:
            too_large = path.stat().st_size > limit or len(data := file.read(limit + 1)) > limit
    except OSError as error:
        raise RefusedError(f"it cannot be read: {error.strerror}") from error
    if too_large:
        raise RefusedError(f"it is larger than the limit of {limit >> 20:,} MiB")
    return data
