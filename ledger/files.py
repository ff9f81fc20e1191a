"""Making a file appear whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def created(path: Path, mode: int = 0o666, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty file to fill, then put it at `path` durably. Raises FileExistsError if that is taken."""
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        (os.replace if replace else os.link)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        _sync(path.parent, os.O_RDONLY)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
