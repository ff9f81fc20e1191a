"""Appending entries. An entry, its hashes, its state and its checkpoint land in one transaction."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from copy import copy
from dataclasses import dataclass, field
from hashlib import sha256
from os.path import samestat
from pathlib import Path

from ledger.entries.admission import admit, parse_body
from ledger.entries.base import Body, Entry
from ledger.entries.members import Genesis
from ledger.entries.state import State
from ledger.errors import LedgerError, UnavailableError, VerificationError
from ledger.files import created
from ledger.keys import PrivateKey, public_key
from ledger.store import layout
from ledger.store.connections import check_no_leftovers, explained, may_write, open_database
from ledger.store.database import check_locks, connect
from ledger.store.snapshot import Snapshot, StoredRow
from ledger.tlog import canonical
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Chain, Leaf, statement
from ledger.tlog.merkle import Frontier
from ledger.tlog.note import VerifierKey


@dataclass(frozen=True)
class Submission:
    """A body with its author's signature, which has no position in the log yet."""

    kind: str
    body: bytes
    body_sha256: str
    author: bytes
    signature: bytes
    format: int = 1

    @classmethod
    def sign(cls, body: Body, log: VerifierKey, key: PrivateKey) -> "Submission":
        encoded = canonical.encode(body)
        digest = sha256(encoded).hexdigest()
        signature = key.sign(statement(log, body.kind, digest, body.format))
        return cls(body.kind, encoded, digest, public_key(key), signature, body.format)

    def parsed(self, leaf: Leaf) -> Body:
        return parse_body(leaf, self.body)

    def leaf(self, chain: Chain, time: int) -> Leaf:
        """Return its leaf at the end of a chain, dated no earlier than the entry before it."""
        place = chain.size, chain.last_hash.hex(), max(time, chain.time)
        return Leaf(self.format, *place, self.kind, self.author, self.body_sha256, self.signature)


@dataclass
class Tip:
    """The end of the log, and the private key that signs its next checkpoint."""

    log: VerifierKey
    log_key: PrivateKey
    chain: Chain = field(default_factory=Chain)
    frontier: Frontier = field(default_factory=Frontier)
    checkpoint: Checkpoint = field(default=Checkpoint(0, b"", b""))

    @classmethod
    def read(cls, snapshot: Snapshot, log_key: PrivateKey) -> "Tip":
        """Return the tip. Raises VerificationError unless it matches the checkpoint, so that no edit gets signed."""
        checkpoint = snapshot.checkpoint
        frontier = Frontier.read(snapshot.hash_at, 0, checkpoint.size)
        if snapshot.size() != checkpoint.size or frontier.root() != checkpoint.root:
            raise VerificationError("the entries do not match the checkpoint; run `ledger verify`")
        last = checkpoint.size - 1
        chain = Chain(checkpoint.size, snapshot.proven_leaf_hash(last), snapshot.leaf(last).time)
        layout.check_nothing_added(snapshot.connection)
        return cls(snapshot.log, log_key, chain, frontier, checkpoint)

    def append(self, snapshot: Snapshot, submission: Submission, time: int) -> Entry:
        """Admit a submission, write it in the snapshot's transaction, and return its entry.

        Raises RefusedError if it breaks a rule, and then changes nothing.
        """
        stored_leaf = canonical.encode(submission.leaf(self.chain, time))
        leaf, chain = canonical.decode(stored_leaf, Leaf), copy(self.chain)
        chain.extend(leaf, stored_leaf)
        leaf.check_signature(self.log)
        body = submission.parsed(leaf)
        try:
            admit(snapshot.state, leaf, body, submission.body, snapshot)
        except LedgerError:
            snapshot.state.changes.clear()
            raise
        self.chain, hashes = chain, self.frontier.append(chain.last_hash)
        self.checkpoint = Checkpoint.sign(chain.size, self.frontier.root(), self.log, self.log_key)
        row = leaf.index, hashes, stored_leaf, submission.body
        store(snapshot.connection, [row], snapshot.state.settle(), self.checkpoint, leaf.format)
        return Entry(leaf, body)


def store(
    connection: sqlite3.Connection,
    rows: Iterable[StoredRow],
    state: Mapping[str, bytes],
    checkpoint: Checkpoint,
    highest_format: int,
) -> None:
    """Write admitted entries, the rows of the state that they changed, and the new checkpoint."""
    connection.executemany("INSERT INTO entries VALUES (?, ?, CAST(? AS TEXT), CAST(? AS TEXT))", rows)
    connection.executemany(
        "INSERT INTO state VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value", state.items()
    )
    connection.execute("REPLACE INTO checkpoint VALUES (0, CAST(? AS TEXT))", [checkpoint.note])
    if highest_format > 1:
        layout.raise_version(connection, highest_format)


class Writer:
    """A connection that may append, and remembers the tip and state for as long as nobody else writes."""

    def __init__(self, path: Path, find_log_key: Callable[[VerifierKey], PrivateKey]) -> None:
        self._path, self._find_log_key = path, find_log_key
        self._known: tuple[Tip, State] | None = None
        if path.is_file() and not may_write(path):
            raise UnavailableError(f"there is no write access to {path} or its folder")
        with explained(path):
            self._connection = open_database(path, shared=True)
        self._file = path.stat()

    def check_in_place(self) -> None:
        """Raise UnavailableError if the file was removed or replaced, or writes would go to the old one unseen."""
        with suppress(OSError):
            if samestat(self._file, self._path.stat()):
                return
        raise UnavailableError(f"{self._path} was removed or replaced while it was open; open it again")

    def close(self) -> None:
        self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[tuple[Snapshot, Tip]]:
        """Take the write lock, and yield a snapshot and the tip. Appends are durable once the block ends normally."""
        self.check_in_place()
        known, self._known = self._known, None
        with explained(self._path), self._connection.transaction():
            snapshot = Snapshot(self._connection)
            if known and known[0].checkpoint.note == snapshot.note():
                tip, snapshot.state = known
            else:
                tip = Tip.read(snapshot, self._find_log_key(snapshot.log))
            yield snapshot, tip
        self._known = tip, snapshot.state


def found(path: Path, genesis: Genesis, founder: PrivateKey, log_key: PrivateKey, time: int) -> None:
    """Create a ledger that holds its first entry. Raises FileExistsError if the path is taken."""
    with new_ledger(path) as connection:
        Tip(genesis.log, log_key).append(Snapshot(connection), Submission.sign(genesis, genesis.log, founder), time)


@contextmanager
def new_ledger(path: Path) -> Iterator[sqlite3.Connection]:
    """Yield empty tables to fill. The file appears only once they are filled."""
    check_no_leftovers(path)
    check_locks(path)
    with explained(path), created(path) as draft, closing(connect(draft)) as connection:
        layout.create_tables(connection)
        with connection.transaction():
            yield connection
        connection.prefer_wal()
