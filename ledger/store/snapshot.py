"""Reading a ledger within one transaction, keeping connections for that, and copying what was read to a file."""

import sqlite3
from base64 import b64encode
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

from ledger.entries.admission import parse_body
from ledger.entries.base import Entry
from ledger.entries.members import Genesis
from ledger.entries.state import State
from ledger.errors import NotFoundError, RefusedError, VerificationError
from ledger.files import new_file
from ledger.store.connections import check_no_leftovers, explained, open_database, reading
from ledger.tlog import canonical, merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Leaf
from ledger.tlog.note import VerifierKey

# A value of the wrong type reads as empty, which no check accepts.
_HASHES, _LEAF, _BODY, _NOTE, _VALUE = (
    f"CASE typeof({column}) WHEN '{sort}' THEN {column} ELSE x'' END"
    for column, sort in {"hashes": "blob", "leaf": "text", "body": "text", "note": "text", "value": "blob"}.items()
)
T = TypeVar("T")
RECENT_ENTRIES = 5000
StoredRow = tuple[int, bytes, bytes, bytes]  # position, hashes, leaf, body


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Raise any refusal or fault in the block as a VerificationError about `place`.

    What would be refused as input is damage when it is found in the file.
    """
    try:
        yield
    except (RefusedError, VerificationError) as error:
        raise VerificationError(f"{place}: {error}") from error


def _marker(kind: str) -> str:
    return f'"kind":"{kind}"'


class Snapshot:
    """A ledger's contents within one transaction. Nothing is verified unless a method says so.

    Methods raise VerificationError where a row that they read is absent or malformed.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._streams = WeakSet[sqlite3.Cursor]()

    def close(self) -> None:
        """Close the open cursors. One that an exception keeps alive would hold the file's lock past its connection."""
        while self._streams:
            self._streams.pop().close()

    @cached_property
    def state(self) -> State:
        return State(self._stored_value, self.keys_under)

    @cached_property
    def log(self) -> VerifierKey:
        """The log key that the first entry names."""
        genesis = self.entry(0).body
        with blaming("entry 0"):
            if not isinstance(genesis, Genesis):
                raise RefusedError("it does not found the ledger")
            return genesis.log

    @cached_property
    def checkpoint(self) -> Checkpoint:
        """The stored checkpoint, with its signature checked."""
        log, note = self.log, self.note()
        with blaming("table checkpoint"):
            return Checkpoint.open(note, log).bare()

    def note(self) -> bytes:
        """Return the stored checkpoint's bytes, unchecked."""
        rows = self.connection.execute(f"SELECT id, {_NOTE} FROM checkpoint LIMIT 2").fetchall()
        if len(rows) != 1 or rows[0][0] != 0:
            raise VerificationError("table checkpoint: it must have one row, whose id is 0")
        return bytes(rows[0][1])

    def size(self) -> int:
        (last,) = self.connection.execute("SELECT max(position) FROM entries").fetchone()
        return last + 1 if isinstance(last, int) else 0

    def rows(self, start: int = 0, most: int = -1) -> sqlite3.Cursor:
        """Return `StoredRow`s in order. From 0 they are all, even one whose position is forged or is not a number."""
        query = f"SELECT position, {_HASHES}, {_LEAF}, {_BODY} FROM entries"
        return self._stream(
            f"{query} {'WHERE position >= ?1' if start else ''} ORDER BY position LIMIT ?2", start, most
        )

    def rows_at(self, positions: Sequence[int]) -> Iterator[tuple[int, bytes, bytes]]:
        """Return each position with its leaf and body, which are empty where there is no such row."""
        query = f"SELECT value, {_LEAF}, {_BODY} FROM json_each(?) LEFT JOIN entries ON position = value"
        return self._stream(query, str(list(positions)))

    def state_rows(self) -> Iterator[tuple[object, bytes]]:
        return self._stream(f"SELECT CASE typeof(key) WHEN 'text' THEN key END, {_VALUE} FROM state NOT INDEXED")

    def positions(self, kind: str | None = None, last: int | None = None, span: range | None = None) -> list[int]:
        """Return the positions of the entries of a kind, or of all, oldest first. `last` keeps only the newest few."""
        within, ends = ("", []) if span is None else ("position >= ? AND position < ? AND", [span.start, span.stop])
        query = f"SELECT position FROM entries WHERE {within} instr(leaf, ?) ORDER BY position DESC LIMIT ?"
        rows = self.connection.execute(query, [*ends, _marker(kind) if kind else "", last or -1])
        found = [position for (position,) in rows][::-1]
        if not all(isinstance(position, int) for position in found):
            raise VerificationError("table entries: a row's position is not a number")
        return found

    def positions_except(self, kinds: Sequence[str], span: range) -> list[int]:
        """Return the positions in a span whose entries are of none of these kinds, oldest first."""
        query = "SELECT position FROM entries WHERE position >= ? AND position < ?" + " AND NOT instr(leaf, ?)" * len(
            kinds
        )
        rows = self.connection.execute(f"{query} ORDER BY position", [span.start, span.stop, *map(_marker, kinds)])
        return [int(position) for (position,) in rows]

    def hash_at(self, level: int, position: int) -> bytes:
        return self._cell(_HASHES, position)[level * merkle.HASH_SIZE :][: merkle.HASH_SIZE]

    def root_at(self, size: int) -> bytes:
        return merkle.Frontier.read(self.hash_at, 0, size).root()

    def time_at(self, position: int) -> int:
        return self.leaf(position).time

    def check_extends(self, size: int, root: bytes) -> None:
        """Raise VerificationError unless the tree with this size and root is a prefix of the checkpoint's."""
        current = self.checkpoint
        proof = merkle.prove_consistency(self.hash_at, size, current.size)
        merkle.check_consistency(proof, size, root, current.size, current.root)

    def following(self, position: int, kind: str) -> Iterator[Entry]:
        """Yield the entries of a kind after a position, reading each only when it is asked for."""
        query = "SELECT position FROM entries WHERE position > ? AND instr(leaf, ?) ORDER BY position LIMIT 1"
        while row := self.connection.execute(query, [position, _marker(kind)]).fetchone():
            position = row[0]
            yield self.entry(position)

    def last_other_than(self, kind: str) -> int:
        """Return the position of the newest entry that is not of this kind."""
        query = "SELECT position FROM entries WHERE NOT instr(leaf, ?) ORDER BY position DESC LIMIT 1"
        return int((self.connection.execute(query, [_marker(kind)]).fetchone() or [0])[0])

    def keys_under(self, prefix: str, most: int = -1) -> list[str]:
        """Return the names of up to `most` rows of the state that start with a prefix, which must end in a slash."""
        query = "SELECT key FROM state WHERE key >= ? AND key < ? LIMIT ?"
        rows = self.connection.execute(query, [prefix, prefix[:-1] + chr(ord("/") + 1), most])
        return [name.decode(errors="replace") for (name,) in rows]

    def recently_signed(self, signature: bytes) -> int | None:
        """Return the position of the entry with this signature if it is among the newest, or else None."""
        query = "SELECT position FROM entries WHERE position >= ? AND instr(leaf, ?) ORDER BY position DESC LIMIT 1"
        field = f'"signature":"{b64encode(signature).decode()}"'
        row = self.connection.execute(query, [self.size() - RECENT_ENTRIES, field]).fetchone()
        return int(row[0]) if row else None

    def body_size(self, position: int) -> int:
        """Return the length of an entry's body without reading it."""
        with self.connection.blobopen("entries", "body", position, readonly=True) as body:
            return len(body)

    def stored(self, position: int, limit: int) -> tuple[bytes, bytes | None]:
        """Return the bytes of a leaf and of its body. The body is None if it has more than `limit` bytes."""
        return self._cell(_LEAF, position), self._cell(_BODY, position) if self.body_size(position) <= limit else None

    def leaf(self, position: int) -> Leaf:
        stored = self._cell(_LEAF, position)
        with blaming(f"entry {position}"):
            return canonical.decode(stored, Leaf)

    def entry(self, position: int) -> Entry:
        """Return an entry, with its body checked against its leaf."""
        leaf, body = self.leaf(position), self._cell(_BODY, position)
        with blaming(f"entry {position}"):
            return Entry(leaf, parse_body(leaf, body))

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]:
        return map(self.entry, positions)

    def proven_leaf_hash(self, position: int) -> bytes:
        """Return a leaf's hash, checked to be in the checkpoint's tree. Raises NotFoundError past the last entry."""
        if position >= max(self.checkpoint.size, self.size()):
            raise NotFoundError(f"there is no entry {position}; the last is {self.checkpoint.size - 1}")
        checkpoint, digest = self.checkpoint, merkle.leaf_hash(self._cell(_LEAF, position))
        with blaming(f"entry {position}"):
            proof = merkle.prove_inclusion(self.hash_at, position, checkpoint.size)
            merkle.check_inclusion(proof, digest, position, checkpoint.size, checkpoint.root)
        return digest

    def _stream(self, query: str, *parameters: object) -> sqlite3.Cursor:
        self._streams.add(cursor := self.connection.execute(query, parameters))
        return cursor

    def _cell(self, column: str, position: int) -> bytes:
        query = f"SELECT {column} FROM entries WHERE position = ?"
        row = self.connection.execute(query, [position]).fetchone() if position < 2**63 else None
        if row is None:
            raise VerificationError(f"entry {position}: it is missing")
        return bytes(row[0])

    def _stored_value(self, name: str) -> bytes | None:
        query = f"SELECT {_VALUE} FROM state WHERE key = CAST(? AS TEXT)"
        row = self.connection.execute(query, [name.encode(errors="replace")]).fetchone()
        return bytes(row[0]) if row else None


@contextmanager
def snapshot_of(path: Path) -> Iterator[Snapshot]:
    """Yield a snapshot of a ledger as it now stands. This needs no signing key and no write access."""
    with reading(path) as connection, closing(Snapshot(connection)) as snapshot:
        yield snapshot


class Readers:
    """A pool of read-only connections to one ledger, from which any thread can take a snapshot."""

    def __init__(self, path: Path, log: VerifierKey) -> None:
        self._path, self._log = path, log
        self._idle: list[sqlite3.Connection] = []

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        with explained(self._path):
            connection = self._take()
            try:
                connection.execute("BEGIN")
                with closing(Snapshot(connection)) as snapshot:
                    snapshot.log = self._log
                    yield snapshot
            finally:
                connection.rollback()
                self._idle.append(connection)

    def read(self, reader: Callable[[Snapshot], T]) -> T:
        with self.snapshot() as snapshot:
            return reader(snapshot)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def _take(self) -> sqlite3.Connection:
        try:
            return self._idle.pop()
        except IndexError:
            connection = open_database(self._path, shared=True)
            connection.execute("PRAGMA query_only = ON")
            return connection


def write_copy(snapshot: Snapshot, path: Path) -> None:
    """Write the snapshot as one file, which needs no write-ahead log and so opens on any file system.

    Raises RefusedError if the path is taken.
    """
    check_no_leftovers(path)
    with explained(path), new_file(path) as draft, closing(sqlite3.connect(draft)) as copy:
        copy.execute("PRAGMA locking_mode = EXCLUSIVE")  # the copy starts in WAL mode, and must need no shared memory
        snapshot.connection.backup(copy)
        copy.execute("PRAGMA journal_mode = DELETE")
