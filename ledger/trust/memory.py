"""Remembering the newest checkpoint seen of each ledger, as ssh remembers hosts, and checking that it only grows."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from os import fsencode
from os.path import abspath, isfile
from pathlib import Path
from typing import NamedTuple, Protocol

from ledger.errors import ForkError, RefusedError, UnavailableError, VerificationError
from ledger.files import created, make_private
from ledger.store.database import Database, check_locks, connect
from ledger.store.snapshot import blaming
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import Note, VerifierKey

REMEMBERED = "the remembered checkpoint"
FORGET = "If you expected this, run `ledger forget`"
_SCHEMA = "CREATE TABLE IF NOT EXISTS known (name BLOB PRIMARY KEY, log TEXT, size INTEGER, note BLOB);"


class Known(NamedTuple):
    log: VerifierKey
    note: bytes


class Head(Protocol):
    """A ledger's newest checkpoint, from a file or a server, with the means to show how it grew."""

    @property
    def log(self) -> VerifierKey: ...

    @property
    def checkpoint(self) -> Checkpoint: ...

    def check_extends(self, size: int, root: bytes) -> None: ...


class Memory:
    """A file of checkpoints by name. Its methods raise UnavailableError if the file cannot be used.

    A `hasty` memory does not wait for a local disk to sync, so a power cut may lose its newest checkpoints.
    """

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
        """Keep a checkpoint under each name, unless a later one is known, as when processes finish out of order."""
        with self._opened() as connection, connection.transaction():
            _keep(connection, names, log, checkpoint)

    def advance(self, name: str, extended: bytes | None, log: VerifierKey, checkpoint: Checkpoint) -> bytes | None:
        """Keep a checkpoint in place of the note that it is known to extend. If another is there now, return that."""
        with self._opened() as connection, connection.transaction():
            if (known := self.recall(name)) and known.note not in (extended, checkpoint.note):
                return known.note
            _keep(connection, [name], log, checkpoint)
        return None

    def forget(self, name: str) -> bool:
        """Remove a name's checkpoint, and return whether there was one."""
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
        # The file is set up before it appears, because two processes cannot both switch one file to WAL.
        with suppress(FileExistsError), created(self.path, 0o600) as draft, closing(connect(draft)) as new:
            self._set_up(new)

    def _set_up(self, connection: Database) -> None:
        # NORMAL cannot corrupt a file in WAL mode, but it can one that has a rollback journal.
        synchronous = "NORMAL" if self._hasty and connection.prefer_wal() else "FULL"
        connection.executescript(f"PRAGMA fullfsync = OFF; PRAGMA synchronous = {synchronous}; {_SCHEMA}")


def _keep(connection: Database, names: Sequence[str], log: VerifierKey, checkpoint: Checkpoint) -> None:
    connection.execute(
        f"INSERT INTO known VALUES {', '.join(['(?, ?, ?, ?)'] * len(names))} ON CONFLICT (name) DO UPDATE "
        "SET size = excluded.size, note = excluded.note WHERE log = excluded.log AND size < excluded.size",
        [cell for name in names for cell in (fsencode(name), log.text, checkpoint.size, checkpoint.note)],
    )


def name_of_log(log: VerifierKey) -> str:
    """Return the name under which a log is remembered wherever its file is."""
    return f"origin {log.name}"


def name_of_place(path: Path) -> str:
    """Return the name under which the ledger at a path is remembered, whichever log it holds."""
    # The path is not resolved, because pointing a link at another ledger must not give it another name.
    return f"path {abspath(path)}"  # noqa: PTH100


def check_held(head: Head, note: bytes, whose: str, remedy: str = "") -> Checkpoint:
    """Return the checkpoint in `note` if the ledger has only grown since then.

    Otherwise it raises ForkError, with both checkpoints as evidence, or VerificationError if the note is malformed. In
    the message, `whose` names the note and `remedy` says what to do.
    """
    current = head.checkpoint

    def conflict(problem: str) -> ForkError:
        evidence = {whose.capitalize(): note, "This ledger's checkpoint": current.note}
        return ForkError(f"{problem}. {remedy}" if remedy else problem, evidence)

    with blaming(f"{whose} is not a signed note"):
        Note.parse(note)
    try:
        held = Checkpoint.open(note, head.log)
    except VerificationError as error:
        raise conflict(f"{whose} is not one of this ledger, or the ledger's key has changed: {error}") from error
    if held.size > current.size:
        raise conflict(
            f"entry {current.size}: it is missing; {whose} counts {held.size}, so this ledger was rolled back: "
            "it is an older copy, or has lost its tail"
        )
    try:
        head.check_extends(held.size, held.root)
    except VerificationError as error:
        problem = f"the history was rewritten since {whose}: the first {held.size} entries differ, which is a fork"
        raise conflict(problem) from error
    return held


def first_sight(log: VerifierKey) -> str:
    """Return the message for a ledger that was not remembered before."""
    return f"Seeing this ledger for the first time. Remembering its key, {log.text}"
