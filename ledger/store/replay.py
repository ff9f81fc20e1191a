"""Checking a ledger by taking its entries in order: every signature, hash and rule, and then every table.

`verify` and `sync` both come through here.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, islice, starmap

import msgspec

from ledger.entries.admission import SHAPES, admit, parse_body, shape_of
from ledger.entries.anchors import Anchor
from ledger.entries.base import Body, Entry
from ledger.entries.members import Genesis
from ledger.entries.state import State
from ledger.errors import LedgerError, RefusedError, VerificationError
from ledger.progress import Progress, unwatched
from ledger.store import layout
from ledger.store.replay_state import ReplayState
from ledger.store.snapshot import Snapshot
from ledger.tlog import canonical, merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Chain, Leaf
from ledger.tlog.merkle import HASH_SIZE, Frontier
from ledger.tlog.note import VerifierKey
from ledger.wording import quoted

_ROWS_AT_ONCE, _BYTES_AT_ONCE, _ROWS_A_THREAD = 2048, 16 << 20, 16
_pack = msgspec.msgpack.Encoder().encode
_read_leaf = msgspec.json.Decoder(Leaf).decode
_READ_BODY = {shape: msgspec.json.Decoder(shape).decode for shape in SHAPES}
Row = tuple[int, bytes | None, bytes, bytes]  # position, stored hashes if it has any yet, leaf, body
# The leaf and body as far as they parsed, and any error.
_Inspected = tuple[Leaf | None, Body | None, LedgerError | None]


class Replay:
    """Checks entries in order, and rebuilds the state and the tree from them. After an error, throw it away."""

    def __init__(self) -> None:
        self.replay_state, self.state = ReplayState(), State()
        self._log: VerifierKey | None = None
        self._chain, self._frontier = Chain(), Frontier()
        self._hashes, self._digest = bytearray(), sha256()

    @classmethod
    def resume(cls, replay_state: ReplayState, log: VerifierKey, rows: Iterable[Row]) -> "Replay | None":
        """Return a replay that goes on from an earlier one, or None if the rows that it checked have changed."""
        replay = cls()
        update, hashes, most = replay._digest.update, replay._hashes, _offset(replay_state.size)
        for row in islice(rows, replay_state.size):
            update(_pack(row))
            hashes += row[1] or b""
            if len(hashes) > most:
                return None
        if replay._digest.digest() != replay_state.digest:
            return None
        replay.replay_state, replay.state, replay._log = replay_state, State(known=replay_state.state), log
        replay._chain = Chain(replay_state.size, replay.hash_at(0, replay_state.size - 1), replay_state.times[-1])
        replay._frontier = Frontier.read(replay.hash_at, 0, replay_state.size)
        return replay

    @property
    def size(self) -> int:
        return self._chain.size

    @property
    def log(self) -> VerifierKey:
        if not self._log:
            raise VerificationError("no entry founds the ledger")
        return self._log

    def hashes_at(self, position: int) -> bytes:
        """Return the tree hashes that the file stores beside an entry."""
        return bytes(self._hashes[_offset(position) : _offset(position + 1)])

    def hash_at(self, level: int, position: int) -> bytes:
        start = _offset(position) + level * HASH_SIZE
        return bytes(self._hashes[start : start + HASH_SIZE])

    def root_at(self, size: int) -> bytes:
        return Frontier.read(self.hash_at, 0, size).root()

    def time_at(self, position: int) -> int:
        return self.replay_state.times[position]

    def extend(self, rows: Iterable[Row]) -> Iterator[int]:
        """Check more rows, and yield the log's size after each batch. Raises VerificationError at the first fault."""
        rows, threads = iter(rows), min(os.cpu_count() or 1, 8)
        with ThreadPoolExecutor(threads) as pool:
            while batch := _batch(rows, _ROWS_AT_ONCE if self.size else 1):
                share = max(-(-len(batch) // threads), _ROWS_A_THREAD)
                shares = [batch[start : start + share] for start in range(0, len(batch), share)]
                inspected = (pool.map if shares[1:] else map)(self._inspect_all, shares)
                # Collect all results first. Admitting runs only Python, and would starve the threads that inspect.
                for row, found in zip(batch, list(chain.from_iterable(inspected)), strict=True):
                    self._take(row, *found)
                yield self.size

    def check_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Raise VerificationError unless a checkpoint signs exactly the entries that were replayed."""
        if checkpoint.size > self.size:
            raise VerificationError(f"entry {self.size}: it is missing; the checkpoint counts {checkpoint.size}")
        if checkpoint.size < self.size:
            raise VerificationError(f"entry {checkpoint.size}: the log's checkpoint does not cover it")
        if checkpoint.root != self._frontier.root():
            raise VerificationError("table checkpoint: it signs other entries than the file holds")

    def settle(self) -> dict[str, bytes]:
        """Bring `replay_state` up to date, and return the rows of the state that changed since the last call."""
        changes = self.state.settle()
        self.replay_state.state, self.replay_state.digest = self.state.known, self._digest.digest()
        return changes

    def _inspect_all(self, rows: Sequence[Row]) -> list[_Inspected]:
        return [self._inspect(stored_leaf, stored_body) for _, _, stored_leaf, stored_body in rows]

    def _inspect(self, stored_leaf: bytes, stored_body: bytes) -> _Inspected:
        """Run the checks that need no other entry, and so can run on every core. Most of the work is signatures."""
        leaf = body = None
        try:
            if not (stored_leaf and stored_body):
                raise RefusedError("its leaf or body is empty, or is not stored as text")
            leaf = canonical.decode(stored_leaf, Leaf)
            body = parse_body(leaf, stored_body)
            log = body.log if isinstance(body, Genesis) and not self._log else self.log
            leaf.check_signature(log)
            if isinstance(body, Anchor):
                body.signed_checkpoint(log)
        except LedgerError as error:
            return leaf, body, error
        return leaf, body, None

    def _take(self, row: Row, leaf: Leaf | None, body: Body | None, fault: LedgerError | None) -> None:
        """Admit one inspected row. A fault that `_inspect` found is raised after the checks that come before it."""
        position, stored_hashes, stored_leaf, stored_body = row
        expected = self._chain.size
        try:
            if position != expected:
                raise RefusedError(f"the row in its place is numbered {position!r:.30}")
            if leaf:
                self._chain.extend(leaf, stored_leaf)
                hashes = self._frontier.append(self._chain.last_hash)
                if stored_hashes not in (hashes, None):
                    raise RefusedError("its leaf does not match the tree hashes stored with it")
                self._hashes += hashes
                self._digest.update(_pack((position, hashes, stored_leaf, stored_body)))
                if body:
                    admit(self.state, leaf, body, stored_body, self)
                    self.replay_state.add(Entry(leaf, body))
            if fault:
                raise fault
        except LedgerError as error:
            raise VerificationError(f"entry {expected}: {error}") from error
        if isinstance(body, Genesis):
            self._log = body.log

    def entry(self, position: int, stored_leaf: bytes, stored_body: bytes) -> Entry:
        """Parse an entry that is read again. Raises VerificationError unless it is the one that was checked."""
        if merkle.leaf_hash(stored_leaf) == self.hash_at(0, position):
            leaf = _read_leaf(stored_leaf)
            if sha256(stored_body).hexdigest() == leaf.body_sha256:
                return Entry(leaf, _READ_BODY[shape_of(leaf, stored_body)](stored_body))
        raise VerificationError(f"entry {position}: it changed while it was being read")


def _offset(position: int) -> int:
    """Return where a leaf's hashes start. Each earlier leaf has its own, and one for each subtree that it completed."""
    return HASH_SIZE * (2 * position - position.bit_count())


def _batch(rows: Iterator[Row], most: int) -> list[Row]:
    batch, size = [], 0
    for row in islice(rows, most):
        batch.append(row)
        if (size := size + len(row[1] or b"") + len(row[2]) + len(row[3])) > _BYTES_AT_ONCE:
            break
    return batch


@dataclass(frozen=True, eq=False)
class VerifiedLog:
    """A log whose signatures, hashes and rules all hold. Whether a reader trusts its signers is not yet checked."""

    log: VerifierKey
    checkpoint: Checkpoint
    state: State
    replay_state: ReplayState
    # The number of entries that were not replayed again, because an earlier run had checked the same bytes.
    resumed_at: int
    snapshot: Snapshot
    replay: Replay

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]:
        """Return the entries at these positions, exactly as they were checked. The snapshot must still be open."""
        return starmap(self.replay.entry, self.snapshot.rows_at(positions))


def verify(snapshot: Snapshot, earlier: ReplayState | None = None, progress: Progress = unwatched) -> VerifiedLog:
    """Check a whole ledger and return it as verified. Raises VerificationError at the first fault.

    Entries that `earlier` covers are not replayed again. If one of them has changed, all are replayed to find it.
    """
    total, rows = snapshot.size(), snapshot.rows()
    if not (replay := earlier and Replay.resume(earlier, snapshot.log, rows)):
        replay, rows = Replay(), snapshot.rows()
    resumed_at = replay.size
    for size in replay.extend(rows):
        progress("Verifying", size, total)
    replay.check_checkpoint(snapshot.checkpoint)
    replay.settle()
    _check_state(snapshot, replay.replay_state.state)
    layout.check_nothing_added(snapshot.connection)
    if (stated := layout.version_of(snapshot.connection)) != (reached := replay.replay_state.format):
        raise VerificationError(f"the file's header names format version {stated}, but its entries reach {reached}")
    return VerifiedLog(
        snapshot.log, snapshot.checkpoint, replay.state, replay.replay_state, resumed_at, snapshot, replay
    )


def _check_state(snapshot: Snapshot, state: dict[str, bytes]) -> None:
    expected = dict(state)
    for stored_name, value in snapshot.state_rows():
        name = stored_name.decode(errors="replace") if isinstance(stored_name, bytes) else ""
        if expected.pop(name, None) != value:
            raise VerificationError(f"table state: row {quoted(name)} does not follow from the entries")
    if expected:
        raise VerificationError(f"table state: row {quoted(min(expected))} is missing")
    # Writers find these rows through an index, which the scan above did not use.
    if snapshot.connection.execute("PRAGMA integrity_check(state)").fetchone() != (b"ok",):
        raise VerificationError("table state: its index is damaged")
