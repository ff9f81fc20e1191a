"""Opening a ledger file, with or without the right to write it."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ledger.errors import LedgerError, RefusedError, UnavailableError, VerificationError
from ledger.kinds.admission import MAX_BODY_BYTES
from ledger.storage import layout

LOCK_WAIT_SECONDS = 30
_OBSTACLES = {
    sqlite3.SQLITE_BUSY: f"another writer held it for {LOCK_WAIT_SECONDS} seconds",
    sqlite3.SQLITE_PROTOCOL: "another process is in the way",
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full or failing",
    sqlite3.SQLITE_READONLY: "there is no write access to it or its folder",
    sqlite3.SQLITE_CANTOPEN: "there is no access to it or its folder",
    sqlite3.SQLITE_PERM: "there is no access to it or its folder",
}


def explain(error: sqlite3.Error, path: Path) -> LedgerError:
    if obstacle := _OBSTACLES.get(getattr(error, "sqlite_errorcode", 0) & 0xFF):
        return UnavailableError(f"cannot use {path}: {obstacle} ({error}). It is safe to retry")
    return VerificationError(f"{path} is damaged, or is not a ledger: {error}")


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise explain(error, path) from error
    except UnicodeDecodeError as error:  # SQLite's own message quoted a damaged schema
        raise VerificationError(f"{path} is damaged: its schema is unreadable") from error


def write_ahead_log(path: Path) -> Path:
    return Path(f"{path.resolve()}-wal")


def connect(path: Path, options: str = "mode=rw", first: str = "") -> sqlite3.Connection:
    uri = f"{path.resolve().as_uri()}?{options}"
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, timeout=LOCK_WAIT_SECONDS)
    try:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BODY_BYTES + (1 << 20))
        connection.executescript(
            f"{first} PRAGMA trusted_schema = OFF; PRAGMA fullfsync = ON; PRAGMA synchronous = FULL;"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def open_ledger(path: Path, options: str = "mode=rw", first: str = "") -> sqlite3.Connection:
    if not path.is_file():
        raise RefusedError(f"there is no ledger at {path}; make one with `ledger init`, or pass --ledger")
    connection = connect(path, options, first)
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
    """One unchanging view of the file."""
    with explained(path), _connected_to_read(path) as connection:
        connection.executescript("PRAGMA query_only = ON; BEGIN;")
        yield connection


@contextmanager
def _connected_to_read(path: Path) -> Iterator[sqlite3.Connection]:
    # SQLite's locks live in files beside the ledger. A reader who cannot write the ledger must not make
    # them: they would be the reader's own, and would shut the owner out.
    wal = write_ahead_log(path)
    has_pending = _fingerprint(wal)[0] > 0
    may_add_files = os.access(wal.parent, os.W_OK)
    may_write = may_add_files and os.access(path, os.W_OK)
    locked = None
    if has_pending and may_add_files:
        locked = open_ledger(path, "mode=rw" if may_write else "mode=ro")
    elif may_write or wal.exists():
        with suppress(sqlite3.OperationalError):  # a full disk, or read-only media
            locked = open_ledger(path, "mode=rw" if may_write else "mode=ro")
    if locked:
        with closing(locked):
            yield locked
        return
    before = _fingerprint(path), _fingerprint(wal)
    lockless = (
        ("mode=ro&vfs=unix-none", "PRAGMA locking_mode = EXCLUSIVE;") if has_pending else ("immutable=1",)
    )
    try:
        with closing(open_ledger(path, *lockless)) as connection:
            yield connection
    except (VerificationError, sqlite3.Error) as error:
        if (_fingerprint(path), _fingerprint(wal)) != before:
            raise UnavailableError(f"{path} was written while it was being read; try again") from error
        raise


def _fingerprint(path: Path) -> tuple[int, int]:
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return 0, 0
    return status.st_size, status.st_mtime_ns
