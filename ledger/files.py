"""Making a file appear whole or not at all, and the small JSON files that a home keeps."""

import errno
import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from ledger.errors import RefusedError

T = TypeVar("T")

_AT_FDCWD, _RENAME_NOREPLACE = -100, 1  # as Linux numbers them


@contextmanager
def created(path: Path, mode: int = 0o666, *, replace: bool = False) -> Iterator[Path]:
    """Yield an empty file to fill, then put it at `path` durably.

    Raises FileExistsError if the path is taken, unless `replace` is set.
    """
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    draft.touch(mode, exist_ok=False)
    try:
        yield draft
        _sync(draft, os.O_RDWR)
        (os.replace if replace else _place)(draft, path)
    finally:
        draft.unlink(missing_ok=True)
    if os.name == "posix":
        try:
            _sync(path.parent, os.O_RDONLY)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a folder
                raise


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Do as `created` does, for a path that the user chose. Raises RefusedError if it is taken or has no folder."""
    check_new(path)
    with created(path) as draft:
        yield draft


def check_parent(path: Path) -> None:
    if not path.parent.is_dir():
        raise RefusedError(f"there is no folder {path.parent}")


def check_new(path: Path) -> None:
    check_parent(path)
    if os.path.lexists(path):
        raise RefusedError(f"{path} already exists; choose another name")


def check_replaceable(path: Path, start: bytes, what: str) -> None:
    """Raise RefusedError if the path exists, unless it is an empty file or one that begins with `start`.

    `what` names that sort of file in the message.
    """
    check_parent(path)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(start)) in (start, b""):
                return
    if path.exists():
        raise RefusedError(f"{path} exists and is not a {what}, so it is not overwritten")


def make_private(*folders: Path) -> None:
    """Make folders that only their owner can enter.

    Give the outermost first, because a parent that is made on the way gets the default permissions.
    """
    for folder in folders:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)


def write_new(path: Path, content: bytes) -> None:
    with new_file(path) as draft:
        draft.write_bytes(content)


def overwrite(path: Path, content: bytes, mode: int = 0o666) -> None:
    with created(path, mode, replace=True) as draft:
        draft.write_bytes(content)


def save_json(path: Path, value: object) -> None:
    """Write a value as indented JSON that only its owner can read, in place of any earlier file."""
    overwrite(path, msgspec.json.format(msgspec.json.encode(value)) + b"\n", 0o600)


def try_save(path: Path, value: object) -> None:
    """Save a value for a later process, which can do without it. So a full disk is no error."""
    with suppress(OSError):
        overwrite(path, msgspec.json.encode(value), 0o600)


def try_load(path: Path, shape: type[T]) -> T | None:
    """Return what `try_save` saved, or None if the file is absent or damaged."""
    with suppress(OSError, msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(path.read_bytes(), type=shape)
    return None


def _place(draft: Path, path: Path) -> None:
    """Give the draft its name in one step, or raise FileExistsError."""
    try:
        os.link(draft, path)
    except FileExistsError:
        # NFS can report this for our own link, if its first reply was lost.
        if not os.path.samestat(draft.lstat(), path.lstat()):
            raise
    except OSError:  # file systems without hard links disagree on the error's number
        if not _renamed_if_free(draft, path):
            _rename_in_turn(draft, path)


def _renamed_if_free(draft: Path, path: Path) -> bool:
    """Try Linux's rename that never replaces, which FAT and SMB support. Python does not wrap it."""
    import ctypes  # slow to import

    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return bool(rename and rename(_AT_FDCWD, bytes(draft), _AT_FDCWD, bytes(path), _RENAME_NOREPLACE) == 0)


def _rename_in_turn(draft: Path, path: Path) -> None:
    """Rename if the path is free. A lock on the folder keeps our other processes out between the check and that."""
    if sys.platform == "win32":  # where a rename never replaces
        draft.rename(path)
        return
    import fcntl

    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(path))
        draft.rename(path)
    finally:
        os.close(folder)


def _sync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
