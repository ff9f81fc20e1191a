"""Copying a ledger to one file."""

import sqlite3
from contextlib import closing
from pathlib import Path

from ledger.files import new_file
from ledger.storage.connections import check_no_leftovers, explained
from ledger.storage.snapshot import Snapshot


def write_copy(snapshot: Snapshot, path: Path) -> None:
    """Write the snapshot as one file, which needs no write-ahead log and so opens on any file system."""
    check_no_leftovers(path)
    with explained(path), new_file(path) as draft, closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")  # the copy starts in WAL mode, and must need no shared memory
        snapshot.connection.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
