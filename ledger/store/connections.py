"""Opening a ledger file, with or without the right to write it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

from ledger.errors import LedgerError, NotFoundError, RefusedError, UnavailableError, VerificationError
from ledger.store import layout
from ledger.store.database import LOCK_WAIT_SECONDS, Database, connect, journals_of, uses_wal
from ledger.store.mounts import mount_of

_OBSTACLES = {
    sqlite3.SQLITE_BUSY: f"another writer, or without WAL mode a reader, held it for {LOCK_WAIT_SECONDS} seconds",
    sqlite3.SQLITE_PROTOCOL: "another process is in the way",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or failing",
    sqlite3.SQLITE_READONLY: "there is no write access to it or its folder",
    sqlite3.SQLITE_CANTOPEN: "there is no access to it or its folder",
    sqlite3.SQLITE_PERM: "there is no access to it or its folder",
}


def explain(error: sqlite3.Error, path: Path) -> LedgerError:
    """Return the error to show for one of SQLite's: UnavailableError if a retry may help, or else VerificationError."""
    if obstacle := _OBSTACLES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
        return UnavailableError(f"cannot use {path}: {obstacle} ({error}). It is safe to retry")
    return VerificationError(f"{path} is damaged, or is not a ledger: {error}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Raise any SQLite error in the block as `explain` translates it."""
    try:
        yield
    except sqlite3.Error as error:
        raise explain(error, path) from error
    except UnicodeDecodeError as error:  # SQLite's own message quoted a damaged schema
        raise VerificationError(f"{path} is damaged: its schema is unreadable") from error


def check_no_leftovers(path: Path) -> None:
    """Raise RefusedError if a free path has an old journal beside it, which SQLite would apply to a new file."""
    for journal in journals_of(path):
        if not path.exists() and journal.exists():
            raise RefusedError(f"{journal} is left from another ledger; move it away first")


def open_database(path: Path, options: str = "mode=rw", *, shared: bool = False) -> Database:
    """Open a ledger file and check its header and tables. `options` and `shared` are those of `connect`.

    Raises NotFoundError if there is no file, RefusedError if its format is too new, and VerificationError if it is not
    a ledger.
    """
    if not path.is_file():
        raise NotFoundError(f"there is no ledger at {path}; make one with `ledger init`, or pass --ledger")
    connection = connect(path, options, shared=shared)
    connection.text_factory = bytes
    try:
        layout.check_version(connection)
        layout.check_tables(connection)
    except BaseException:
        connection.close()
        raise
    return connection


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield a connection that sees the file as it stood at its first query."""
    with explained(path), _connected_to_read(path) as connection:
        connection.executescript("PRAGMA query_only = ON; BEGIN;")
        yield connection


def may_write(path: Path) -> bool:
    """Return whether we may write the file and its folder. If not, lock files that we made would shut the owner out."""
    return os.access(path, os.W_OK) and os.access(path.resolve().parent, os.W_OK)


@contextmanager
def _connected_to_read(path: Path) -> Iterator[sqlite3.Connection]:
    locked, files = None, (path, *journals_of(path))
    if _can_lock(path):
        try:
            locked = open_database(path, "mode=rw" if may_write(path) else "mode=ro")
        except sqlite3.OperationalError as error:
            # On a full disk there is no room for lock files, so we read without them. A busy file is being written, and
            # must not be read that way.
            if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
                raise
    before = None if locked else [*map(_fingerprint, files)]
    try:
        with ExitStack() as stack:
            yield stack.enter_context(closing(locked or _open_without_locks(path, stack)))
    except (VerificationError, sqlite3.Error) as error:
        if not locked and [*map(_fingerprint, files)] != before:
            raise UnavailableError(f"{path} was written while it was being read; try again") from error
        raise


def _can_lock(path: Path) -> bool:
    mount = mount_of(path)
    if not mount.is_local:
        # With unshared locks, we would take another machine's live journal for that of a crash, and roll it back.
        return not (mount.unshared_locks or uses_wal(path))
    return may_write(path) or all(Path(f"{path.resolve()}{end}").exists() for end in ("-wal", "-shm"))


def _open_without_locks(path: Path, cleanup: ExitStack) -> sqlite3.Connection:
    if not path.is_file() or not any(_fingerprint(journal)[0] for journal in journals_of(path)):
        return open_database(path, "immutable=1")
    # An immutable connection would miss the entries in a write-ahead log, or see half of a write that was cut short.
    copy = Path(cleanup.enter_context(TemporaryDirectory())) / path.name
    copyfile(path, copy)
    for journal, copied in zip(journals_of(path), journals_of(copy), strict=True):
        with suppress(FileNotFoundError):
            copyfile(journal, copied)
    return open_database(copy)


def _fingerprint(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return 0, 0
    return status.st_size, status.st_mtime_ns
