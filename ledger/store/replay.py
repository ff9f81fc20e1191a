"""Checking a ledger by taking its entries in order: every signature, hash and rule, and then every table.

`verify` and `sync` both come through here. A replay keeps a digest of each page, which is a short run of rows. A row
that is read later, by this process or another, is believed only if its page still has that digest.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import chain, islice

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
from ledger.store.snapshot import Snapshot, StoredRow
from ledger.threads import in_threads, thread_count
from ledger.tlog import canonical
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Chain, Leaf
from ledger.tlog.merkle import HASH_SIZE, Frontier
from ledger.tlog.note import VerifierKey
from ledger.wording import quoted

_ROWS_AT_ONCE, _BYTES_AT_ONCE, _ROWS_A_THREAD = 2048, 16 << 20, 16
_PAGE_BYTES = 1 << 17
_pack = msgspec.msgpack.Encoder().encode
_read_leaf = msgspec.json.Decoder(Leaf).decode
_READ_BODY = {shape: msgspec.json.Decoder(shape).decode for shape in SHAPES}
Row = tuple[int, bytes | None, bytes, bytes]  # position, stored hashes if it has any yet, leaf, body
# The leaf and body as far as they parsed, and any error.
_Inspected = tuple[Leaf | None, Body | None, LedgerError | None]


class Replay:
    """Checks entries in order, and rebuilds the state and the tree from them. After an error, throw it away."""

    def __init__(self, snapshot: Snapshot | None = None, earlier: ReplayState | None = None) -> None:
        """Start from nothing, or get ready to `resume` an earlier replay. Rows are read again from `snapshot`."""
        self.snapshot, self.replay_state = snapshot, earlier or ReplayState()
        self.state, self.resumed_at = State(known=self.replay_state.state), self.replay_state.size
        self.bytes_replayed, self._skipped = 0, _offset(self.resumed_at)
        self._log: VerifierKey | None = None
        self._chain, self._frontier = Chain(), Frontier()
        self._hashes, self._earlier_hashes = bytearray(), dict[int, bytes]()
        self._page: list[StoredRow] = []  # the last, until it is full
        self._last_read: dict[int, list[StoredRow]] = {}  # so that two readers in step read each page once
        self._page_bytes = 0
        self._is_unread = bytearray([True]) * len(self.replay_state.page_ends)

    def resume(self, log: VerifierKey) -> None:
        """Go on from the earlier replay. Raises VerificationError if the file does not have its last entry."""
        self._log, size = log, self.resumed_at
        self._chain = Chain(size, self.hash_at(0, size - 1), self.time_at(size - 1))
        self._frontier = Frontier.read(self.hash_at, 0, size)
        # Its last page goes on filling, so that the pages do not depend on how often the log was read.
        rows = self._read_page(len(self.replay_state.page_ends) - 1)
        if (held := sum(len(leaf) + len(body) for _, _, leaf, body in rows)) <= _PAGE_BYTES:
            self._page, self._page_bytes = [*rows], held
            # A replica stores new rows only after they pass, so the grown page may not be in the file.
            self._earlier_hashes |= {position: hashes for position, hashes, _, _ in rows}

    def is_unchanged(self) -> bool:
        """Read each page of the earlier replay that has not been read yet, and return whether all are as they were."""
        try:
            for page in [page for page, is_unread in enumerate(self._is_unread) if is_unread]:
                self._read_page(page)
        except VerificationError:
            return False
        return True

    @property
    def size(self) -> int:
        return self._chain.size

    @property
    def log(self) -> VerifierKey:
        if not self._log:
            raise VerificationError("no entry founds the ledger")
        return self._log

    def hashes_at(self, position: int) -> bytes:
        """Return the tree hashes that the file stores beside an entry that this replay has taken."""
        return bytes(self._hashes[_offset(position) - self._skipped : _offset(position + 1) - self._skipped])

    def hash_at(self, level: int, position: int) -> bytes:
        if position >= self.resumed_at:
            start = _offset(position) - self._skipped + level * HASH_SIZE
            return bytes(self._hashes[start : start + HASH_SIZE])
        if position not in self._earlier_hashes:
            self._earlier_hashes[position] = next(self.pages([position]))[0][1]
        return self._earlier_hashes[position][level * HASH_SIZE :][:HASH_SIZE]

    def root_at(self, size: int) -> bytes:
        return Frontier.read(self.hash_at, 0, size).root()

    def time_at(self, position: int) -> int:
        return self.replay_state.times[position]

    def extend(self, rows: Iterable[Row]) -> Iterator[int]:
        """Check more rows, and yield the log's size after each batch. Raises VerificationError at the first fault."""
        rows = iter(rows)
        while batch := _batch(rows, _ROWS_AT_ONCE if self.size else 1):
            share = max(-(-len(batch) // thread_count()), _ROWS_A_THREAD)
            shares = [batch[start : start + share] for start in range(0, len(batch), share)]
            inspected = in_threads(self._inspect_all, shares) if shares[1:] else map(self._inspect_all, shares)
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
        self.replay_state.state = self.state.known
        self._record_page()
        return changes

    def pages(self, positions: Sequence[int]) -> Iterator[list[StoredRow]]:
        """Yield the rows at ascending positions, a page at a time. Raises VerificationError if one has changed."""
        ends, done = self.replay_state.page_ends, 0
        while done < len(positions):
            rows = self._read_page(page := bisect_right(ends, positions[done]))
            first, stop = rows[0][0], bisect_left(positions, ends[page], done + 1)
            assert min(positions[done:stop]) >= first, "the positions must ascend"
            yield [rows[position - first] for position in positions[done:stop]]
            done = stop

    def _read_page(self, page: int) -> list[StoredRow]:
        if page in self._last_read:
            return self._last_read[page]
        assert self.snapshot
        ends = self.replay_state.page_ends
        start, stop = ends[page - 1] if page else 0, ends[page]
        # The row after it is read too, so that none can hide between two pages.
        rows = self.snapshot.rows(start, stop - start + 1).fetchall()
        following = rows.pop()[0] if len(rows) > stop - start else stop
        if following != stop or _digest(rows) != self.replay_state.page_digests[page]:
            raise VerificationError(f"entries {start} to {stop - 1}: one changed while it was being read")
        if page < len(self._is_unread):
            self._is_unread[page] = False
        self._last_read = dict([*self._last_read.items()][-1:]) | {page: rows}
        return rows

    def _add_to_page(self, row: StoredRow) -> None:
        self._page.append(row)
        self._page_bytes += len(row[2]) + len(row[3])
        if self._page_bytes > _PAGE_BYTES:
            self._record_page()
            self._page, self._page_bytes = [], 0

    def _record_page(self) -> None:
        """Keep the digest of the last page, in place of any from when it was shorter."""
        if self._page:
            page = bisect_right(ends := self.replay_state.page_ends, self._page[0][0])
            del ends[page:]
            ends.append(self._page[-1][0] + 1)
            self.replay_state.page_digests[page:] = [_digest(self._page)]
            self._last_read.pop(page, None)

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
                self._add_to_page((position, hashes, stored_leaf, stored_body))
                self.bytes_replayed += len(stored_leaf) + len(stored_body)
                if body:
                    admit(self.state, leaf, body, stored_body, self)
                    self.replay_state.add(Entry(leaf, body))
            if fault:
                raise fault
        except LedgerError as error:
            raise VerificationError(f"entry {expected}: {error}") from error
        if isinstance(body, Genesis):
            self._log = body.log


def _digest(page: list[StoredRow]) -> bytes:
    return sha256(_pack(page)).digest()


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
        """Yield the entries at ascending positions, exactly as they were checked. The snapshot must still be open."""
        for _, _, stored_leaf, stored_body in chain.from_iterable(self.replay.pages(positions)):
            leaf = _read_leaf(stored_leaf)
            yield Entry(leaf, _READ_BODY[shape_of(leaf, stored_body)](stored_body))

    def check_unchanged(self) -> None:
        """Finish a lazy verification. Raises VerificationError, which names the first bad entry, if a row changed."""
        if not self.replay.is_unchanged():
            verify(self.snapshot)
            raise VerificationError("an entry changed while it was being read")


def verify(
    snapshot: Snapshot, earlier: ReplayState | None = None, progress: Progress = unwatched, *, lazily: bool = False
) -> VerifiedLog:
    """Check a whole ledger and return it as verified. Raises VerificationError at the first fault.

    Entries that `earlier` covers are only compared with what they were. If one has changed, all are replayed to find
    it. `lazily` compares each only when it is read, and leaves the rest to `check_unchanged`.
    """
    replay = Replay(snapshot, earlier)
    if earlier and (lazily or replay.is_unchanged()):
        try:
            replay.resume(snapshot.log)
            return _replay_rest(snapshot, replay, progress)
        except VerificationError:
            if replay.is_unchanged():
                raise
    return _replay_rest(snapshot, Replay(snapshot), progress)


def _replay_rest(snapshot: Snapshot, replay: Replay, progress: Progress) -> VerifiedLog:
    total, resumed_at = snapshot.size(), replay.size
    for size in replay.extend(snapshot.rows(resumed_at)):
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
