"""Opening and writing any of our SQLite files safely, whatever SQLite's version and the file system.

The WAL-reset bug, in SQLite up to 3.51.2, can lose a commit if one connection restarts the write-ahead log while
another is starting to copy it into the file. SQLite's automatic copy runs after a commit has released the write
lock, so it is off here, and `transaction` makes the copy under that lock. The copy that the last connection makes
as it closes is safe, because SQLite first locks the whole file. (SQLite calls such a copy a checkpoint.)

A write-ahead log also needs memory that all its users share, which two machines do not have. On a network file
system a file therefore has a rollback journal, which needs only locks. Without those, nothing is written.
"""

import os
import random
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from ledger.entries.admission import MAX_BODY_BYTES
from ledger.errors import UnavailableError
from ledger.store.mounts import Mount, mount_of

LOCK_WAIT_SECONDS = 30
WAL_LIMIT_BYTES = 4 << 20  # about where SQLite would copy it by itself


class Database(sqlite3.Connection):
    """A connection that knows where its file is."""

    path: Path
    mount: Mount

    def prefer_wal(self) -> bool:
        """Switch to a write-ahead log, so that readers do not block writers. Return False where that is unsafe."""
        if self.mount.is_local:
            self.execute("PRAGMA journal_mode = WAL")
        return self.mount.is_local

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Hold the write lock, and commit unless there is an error. Every write must go through this."""
        check_locks(self.path, self.mount)
        if _size_of(f"{self.path}-wal") > WAL_LIMIT_BYTES:
            self._copy_wal()
        self.execute("BEGIN IMMEDIATE")
        with self:
            # The machine that exports the folder sees a local disk, and may have switched the file since we opened it.
            if not self.mount.is_local and self.execute("PRAGMA journal_mode").fetchone()[0] in ("wal", b"wal"):
                raise UnavailableError(_in_use_elsewhere(self.path))
            yield

    def _copy_wal(self) -> None:
        # It takes two connections, because one cannot both hold the lock and copy. SQLite's checkpoint modes that take
        # the lock themselves go on even if they fail to get it.
        with self:
            self.execute("BEGIN IMMEDIATE")
            # If the copy fails, as on a full disk, the write may still fit in the write-ahead log.
            with suppress(sqlite3.OperationalError), closing(connect(self.path)) as copier:
                copier.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()


def connect(path: Path, options: str = "mode=rw", *, shared: bool = False) -> Database:
    """Open a file that exists. `options` are those of an SQLite URI, and `shared` lets any thread use it."""
    path = path.resolve()
    mount = mount_of(path)
    if options == "mode=rw" and not mount.is_local and uses_wal(path):
        _leave_wal(path, mount)
    connection = sqlite3.connect(
        f"{path.as_uri()}?{options}",
        uri=True,
        isolation_level=None,
        timeout=LOCK_WAIT_SECONDS,
        check_same_thread=not shared,
        factory=Database,
    )
    connection.path, connection.mount = path, mount
    try:
        connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_BODY_BYTES + (1 << 20))
        # EXTRA is FULL with one more sync, without which a power cut could bring a rollback journal back.
        # The size limit cuts a restarted write-ahead log back, so that its size says when to copy it again.
        connection.executescript(
            "PRAGMA trusted_schema = OFF; PRAGMA fullfsync = ON; PRAGMA synchronous = EXTRA;"
            f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {WAL_LIMIT_BYTES};"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def check_locks(path: Path, mount: Mount | None = None) -> None:
    """Raise UnavailableError if another machine could write to this path unhindered by our locks."""
    if cause := (mount or mount_of(path)).unshared_locks:
        raise UnavailableError(
            f"cannot write in {path.parent}: it is on a network file system that does not share its locks between "
            f"machines ({cause}), where two writers would corrupt a database. Keep the ledger, its replicas and "
            "LEDGER_HOME on a local disk, or on a mount that shares its locks"
        )


def uses_wal(path: Path) -> bool:
    """Return whether a file is in WAL mode, without joining its write-ahead log.

    The probe takes no locks, and SQLite refuses to open a file in WAL mode that way.
    """
    # We do not read the header ourselves, because closing the file would drop every lock that this process has on it.
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro&nolock=1", uri=True)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_CANTOPEN
    return False


def journals_of(path: Path) -> tuple[Path, Path]:
    """Return the paths of the write-ahead log and the rollback journal. If one exists, it is part of the database."""
    path = path.resolve()
    return Path(f"{path}-wal"), Path(f"{path}-journal")


def _leave_wal(path: Path, mount: Mount) -> None:
    """Switch a file from WAL mode to a rollback journal.

    In exclusive mode SQLite locks the whole file, and then reads the write-ahead log with no shared memory.
    """
    check_locks(path, mount)
    deadline = time.monotonic() + LOCK_WAIT_SECONDS
    while uses_wal(path):
        try:
            with closing(sqlite3.connect(f"{path.as_uri()}?mode=rw", uri=True, timeout=0)) as alone:
                alone.executescript("PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = DELETE;")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                raise
            if time.monotonic() > deadline:
                raise UnavailableError(_in_use_elsewhere(path)) from error
        # SQLite's own wait would keep a shared lock, and two processes that switch at once would block each other.
        time.sleep(random.uniform(0.01, 0.1))


def _in_use_elsewhere(path: Path) -> str:
    return (
        f"cannot write to {path}: it is on a network file system, and another process has it in WAL mode, which "
        "works on one machine only. Stop that process, or write through `ledger serve` on its machine"
    )


def _size_of(path: str) -> int:
    try:
        return os.stat(path).st_size  # noqa: PTH116 (making a Path would slow every commit)
    except OSError:
        return 0
