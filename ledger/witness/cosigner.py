"""The witness's decisions, and the durable state that they rest on."""

import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from http import HTTPStatus
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from ledger import times
from ledger.errors import RefusedError, UnavailableError, VerificationError
from ledger.files import created, make_private
from ledger.keys import Keyring, public_key
from ledger.store.database import Database, check_locks, connect
from ledger.store.snapshot import snapshot_of
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint, origin_hash
from ledger.tlog.cosignature import cosign
from ledger.tlog.note import COSIGNER, Note, VerifierKey, check_key_name, open_note
from ledger.tlog.proofs import CosignRequest

_SCHEMA = """
CREATE TABLE witness (id INTEGER PRIMARY KEY CHECK (id = 0), name TEXT NOT NULL);
CREATE TABLE logs (origin TEXT PRIMARY KEY, key TEXT NOT NULL, size INTEGER NOT NULL, root BLOB NOT NULL);
"""
# A witness that an earlier release made gains these when it is opened.
_ADDED_TABLES = (
    "CREATE TABLE IF NOT EXISTS cosigned (origin_hash TEXT PRIMARY KEY, size INTEGER NOT NULL, note BLOB NOT NULL)",
    "CREATE TABLE IF NOT EXISTS mirrors (public_key TEXT PRIMARY KEY, origin TEXT NOT NULL, most_bytes INTEGER)",
)


class Reply(NamedTuple):
    status: HTTPStatus
    body: bytes
    content_type: str = "text/plain; charset=utf-8"


class Mirrored(NamedTuple):
    """A log that this witness mirrors, the file of its copy, and how large that may grow."""

    log: VerifierKey
    path: Path
    most_bytes: int


class Cosigner:
    """A witness that cosigns a log's checkpoint only if it extends the last one that it cosigned.

    If it mirrors the log, it must also hold every entry under the checkpoint.
    """

    def __init__(self, keyring: Keyring) -> None:
        self._state, key_path = _paths(keyring)
        if not (key_path.exists() and self._state.exists()):
            raise RefusedError(f"{key_path.parent} holds no witness; make one with `ledger witness init`")
        self.home, self._turn = keyring.home, Lock()
        self._connection: Database | None = None
        self._private = keyring.load(key_path)
        with self._transaction() as state:
            (name,) = state.execute("SELECT name FROM witness").fetchone()
            for table in _ADDED_TABLES:
                state.execute(table)
        self.key = VerifierKey(name, public_key(self._private), COSIGNER)

    @classmethod
    def set_up(cls, keyring: Keyring, name: str | None) -> "Cosigner":
        """Return the keyring's witness, making it if there is none.

        Raises RefusedError if it already has another name, or if its state is lost.
        """
        state_path, key_path = _paths(keyring)
        if not state_path.exists():
            if key_path.exists():
                # With its old key and no memory, it would cosign a second history.
                raise RefusedError(f"{state_path} is lost. Remove {key_path} to start a new witness, under a new key")
            check_key_name(chosen := name or f"witness/{secrets.token_hex(4)}")
            check_locks(state_path)
            keyring.make_folder(state_path.parent)
            with created(state_path, 0o600) as draft, closing(connect(draft)) as state:
                state.executescript(_SCHEMA)
                state.execute("INSERT INTO witness VALUES (0, ?)", [chosen])
                state.prefer_wal()
        keyring.provide(key_path)
        cosigner = cls(keyring)
        if name not in (None, cosigner.key.name):
            raise RefusedError(f"this witness is already named {cosigner.key.name}")
        return cosigner

    def close(self) -> None:
        with self._turn:
            if self._connection:
                self._connection.close()
                self._connection = None

    def follow(self, log: VerifierKey) -> None:
        """Start to accept a log's checkpoints. Raises RefusedError if its name is known under another public key."""
        with self._transaction() as state:
            state.execute(
                "INSERT OR IGNORE INTO logs VALUES (?, ?, 0, ?)", [log.name, log.text, merkle.Frontier().root()]
            )
            if state.execute("SELECT key FROM logs WHERE origin = ?", [log.name]).fetchone() != (log.text,):
                raise RefusedError(f"this witness already follows {log.name} under another key")

    def mirror(self, log: VerifierKey, most_bytes: int) -> None:
        """Accept the entries of a log that it follows, and from now on cosign only those that it holds."""
        make_private(self._state.parent / "mirrors")
        with self._transaction() as state:
            state.execute("REPLACE INTO mirrors VALUES (?, ?, ?)", [log.key.hex(), log.name, most_bytes])

    def stop_mirroring(self, log: VerifierKey) -> None:
        """Be a plain witness of a log again. The copy stays on disk."""
        with self._transaction() as state:
            state.execute("DELETE FROM mirrors WHERE public_key = ?", [log.key.hex()])

    def mirrored(self) -> dict[str, Mirrored]:
        """Return the logs that it mirrors, by their public keys in hex."""
        with self._transaction() as state:
            rows = state.execute("SELECT public_key, key, most_bytes FROM mirrors JOIN logs USING (origin)").fetchall()
        return {name: Mirrored(VerifierKey.parse(key), self._copy(name), most) for name, key, most in rows}

    def newest(self, hashed_origin: str) -> Reply:
        """Return the largest checkpoint that it cosigned of a log, with the first cosignature that it gave it."""
        with self._transaction() as state:
            row = state.execute("SELECT note FROM cosigned WHERE origin_hash = ?", [hashed_origin]).fetchone()
        return Reply(HTTPStatus.OK, row[0]) if row else Reply(HTTPStatus.NOT_FOUND, b"it has cosigned no such log\n")

    def followed(self) -> dict[str, int]:
        """Return the newest cosigned size of each log, by the log's name."""
        with self._transaction() as state:
            return dict(state.execute("SELECT origin, size FROM logs ORDER BY origin"))

    def add_checkpoint(self, unverified: bytes) -> Reply:
        """Return the reply to an `add-checkpoint` request, which is a cosignature or a refusal.

        One transaction checks the old size and stores the new, and it is durable before the reply.
        """
        status = HTTPStatus.BAD_REQUEST  # the status to send if the next step fails
        try:
            request = CosignRequest.parse(unverified)
            log_name = Note.parse(request.note).text.partition("\n")[0]
            with self._transaction() as state:
                row = state.execute("SELECT key, size, root FROM logs WHERE origin = ?", [log_name]).fetchone()
                if row is None:
                    return Reply(HTTPStatus.NOT_FOUND, b"this witness does not follow that log\n")
                log, size, root = VerifierKey.parse(row[0]), row[1], row[2]
                status = HTTPStatus.FORBIDDEN
                open_note(request.note, log)
                status = HTTPStatus.BAD_REQUEST
                checkpoint = Checkpoint.open(request.note, log)
                if request.old_size > checkpoint.size:
                    raise VerificationError("the old size is larger than the checkpoint's")
                if request.old_size != size:
                    return Reply(HTTPStatus.CONFLICT, b"%d\n" % size, "text/x.tlog.size")
                status = HTTPStatus.UNPROCESSABLE_ENTITY
                _check_growth(request, root, checkpoint)
                status = HTTPStatus.PRECONDITION_FAILED
                if state.execute("SELECT 1 FROM mirrors WHERE origin = ?", [log_name]).fetchone():
                    _check_holds(self._copy(log.key.hex()), checkpoint)
                state.execute(
                    "UPDATE logs SET size = ?, root = ? WHERE origin = ?", [checkpoint.size, checkpoint.root, log_name]
                )
                # The clock is read under the lock, so that no larger tree was known at the time that it states.
                line = cosign(checkpoint.text, self.key, self._private, times.now())
                # Kept for an operator whose disk dies before it is logged. The earliest proves the most.
                state.execute(
                    "INSERT INTO cosigned VALUES (?, ?, ?) ON CONFLICT (origin_hash) DO UPDATE "
                    "SET size = excluded.size, note = excluded.note WHERE size < excluded.size",
                    [origin_hash(log), checkpoint.size, checkpoint.signed_only_by(log).note + line],
                )
        except VerificationError as error:
            return Reply(status, f"{error}\n".encode())
        except UnavailableError:
            return Reply(HTTPStatus.SERVICE_UNAVAILABLE, b"the witness cannot store its state\n")
        return Reply(HTTPStatus.OK, line)

    def _copy(self, public_key: str) -> Path:
        return self._state.parent / "mirrors" / f"{public_key}.db"

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._turn:
                self._connection = self._connection or connect(self._state, shared=True)
                with self._connection.transaction():
                    yield self._connection
        except sqlite3.Error as error:
            raise UnavailableError(f"cannot use {self._state}: {error}") from error


def _paths(keyring: Keyring) -> tuple[Path, Path]:
    return keyring.home / "witness" / "state.db", keyring.home / "witness" / "witness.key"


def _check_holds(copy: Path, checkpoint: Checkpoint) -> None:
    with suppress(RefusedError, VerificationError), snapshot_of(copy) as held:
        if checkpoint.size <= held.size() and held.root_at(checkpoint.size) == checkpoint.root:
            return
    raise VerificationError("this witness mirrors the log, and cosigns only entries that it holds")


def _check_growth(request: CosignRequest, old_root: bytes, checkpoint: Checkpoint) -> None:
    if request.old_size:
        merkle.check_consistency(request.hashes, request.old_size, old_root, checkpoint.size, checkpoint.root)
    elif request.hashes or (not checkpoint.size and checkpoint.root != old_root):
        raise VerificationError("an empty tree takes no proof, and has the root of an empty tree")
