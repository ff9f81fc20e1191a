"""The newest checkpoint that this user has seen of each ledger, as ssh remembers hosts."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from os import fsencode
from os.path import abspath, isfile
from pathlib import Path
from typing import NamedTuple

from ledger.errors import RefusedError, UnavailableError
from ledger.files import created, make_private
from ledger.storage.database import Database, check_locks, connect
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey

_SCHEMA = "CREATE TABLE IF NOT EXISTS known (name BLOB PRIMARY KEY, log TEXT, size INTEGER, note BLOB);"


class Known(NamedTuple):
    log: VerifierKey
    note: bytes


class Memory:
    """Checkpoints by name. A `hasty` memory does not wait for a local disk, so a power cut may set it back."""

    def __init__(self, path: Path, *, hasty: bool = False) -> None:
        self.path, self._hasty = path, hasty
        self._connection: Database | None = None

    @classmethod
    def of_reader(cls, home: Path) -> "Memory":
        return cls(home / "seen.db")

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def recall(self, name: str) -> Known | None:
        if not self._connection and not isfile(self.path):  # noqa: PTH113 (Path.is_file raises in a closed folder)
            return None
        with self._opened() as connection:
            row = connection.execute("SELECT log, note FROM known WHERE name = ?", [fsencode(name)]).fetchone()
            return Known(VerifierKey.parse(row[0]), row[1]) if row else None

    def remember(self, names: Sequence[str], log: VerifierKey, checkpoint: Checkpoint) -> None:
        """Keep a checkpoint unless a later one is known, as it may be when two processes finish out of order."""
        with self._opened() as connection, connection.transaction():
            connection.execute(
                f"INSERT INTO known VALUES {', '.join(['(?, ?, ?, ?)'] * len(names))} ON CONFLICT (name) DO UPDATE "
                "SET size = excluded.size, note = excluded.note WHERE log = excluded.log AND size < excluded.size",
                [cell for name in names for cell in (fsencode(name), log.text, checkpoint.size, checkpoint.note)],
            )

    def forget(self, name: str) -> bool:
        if not self.path.exists():
            return False
        with self._opened() as connection, connection.transaction():
            return connection.execute("DELETE FROM known WHERE name = ?", [fsencode(name)]).rowcount > 0

    @contextmanager
    def _opened(self) -> Iterator[Database]:
        try:
            if not self._connection:
                make_private(self.path.parent)
                if not self.path.exists():
                    self._create()
                self._connection = connect(self.path, shared=True)
                self._set_up(self._connection)
            yield self._connection
        except (sqlite3.Error, OSError, RefusedError) as error:
            problem = f"cannot use the remembered checkpoints in {self.path}: {error}"
            if isinstance(error, RefusedError) or type(error) is sqlite3.DatabaseError:
                problem += ". It is damaged: restore it, or remove it to forget them all"
            raise UnavailableError(problem) from error

    def _create(self) -> None:
        check_locks(self.path)
        # Made whole first, because two processes cannot both switch one file to WAL.
        with suppress(FileExistsError), created(self.path, 0o600) as draft, closing(connect(draft)) as new:
            self._set_up(new)

    def _set_up(self, connection: Database) -> None:
        # NORMAL cannot corrupt a file in WAL mode, but it can one that has a rollback journal.
        synchronous = "NORMAL" if self._hasty and connection.prefer_wal() else "FULL"
        connection.executescript(f"PRAGMA fullfsync = OFF; PRAGMA synchronous = {synchronous}; {_SCHEMA}")


def name_of_log(log: VerifierKey) -> str:
    return f"origin {log.name}"


def name_of_place(path: Path) -> str:
    # Not resolved, or swapping a link would make it another place.
    return f"path {abspath(path)}"  # noqa: PTH100
