"""A verified copy that follows a ledger. It is itself a ledger at every moment, and can take the other's place."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from os import fsencode
from pathlib import Path
from typing import NamedTuple, Protocol

from filelock import FileLock
from msgspec import Raw

from ledger.client.messages import PAGE_BYTES, PAGE_ENTRIES, Head, Page, Span
from ledger.errors import NotFoundError, VerificationError
from ledger.files import check_parent, make_private
from ledger.keys import PrivateKey
from ledger.progress import Progress, unwatched
from ledger.store.connections import explained, open_database
from ledger.store.replay import Replay, verify
from ledger.store.replay_state import ReplayCache
from ledger.store.snapshot import Snapshot, blaming, snapshot_of
from ledger.store.writer import new_ledger, store
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.memory import check_held


class ReplicaSource(Protocol):
    @property
    def log(self) -> VerifierKey: ...

    @property
    def checkpoint(self) -> Checkpoint: ...

    def hold_to(self, note: bytes, whose: str, remedy: str) -> None:
        """Raise ForkError unless the source extends that checkpoint."""

    def page(self, span: Span) -> Page: ...


def head_of(snapshot: Snapshot, sizes: Iterable[int]) -> Head:
    """Return the newest checkpoint, with a consistency proof from each of `sizes` that the log has reached."""
    note, size = snapshot.note(), snapshot.size()
    proofs = {old: merkle.prove_consistency(snapshot.hash_at, old, size) for old in sizes if 0 < old <= size}
    return Head(snapshot.log.text, note.decode(), proofs)


def page_of(snapshot: Snapshot, span: Span, log_key: PrivateKey | None) -> Page:
    """Return the next entries of a span. Without the log's key, only the last page has a checkpoint."""
    size = snapshot.size()
    if not span.start < span.stop <= size:
        raise NotFoundError(f"start must be below stop, and stop at most {size}")
    entries, budget = [], PAGE_BYTES
    for _, leaf, body in snapshot.rows_at(range(span.start, min(span.stop, span.start + PAGE_ENTRIES))):
        entries.append([Raw(leaf), Raw(body)])
        if (budget := budget - len(body)) < 0:
            break
    end = span.start + len(entries)
    note = snapshot.note() if end == size else None
    if log_key and not note:
        snapshot.check_extends(end, root := snapshot.root_at(end))  # so that damage in the file is never signed
        note = Checkpoint.sign(end, root, snapshot.log, log_key).note
    return Page(entries, note.decode() if note else None, merkle.prove_consistency(snapshot.hash_at, end, span.stop))


class FileSource:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self.log, self.checkpoint = snapshot, snapshot.log, snapshot.checkpoint

    def hold_to(self, note: bytes, whose: str, remedy: str) -> None:
        check_held(self._snapshot, note, whose, remedy)

    def page(self, span: Span) -> Page:
        with blaming("the source"):
            return page_of(self._snapshot, span, None)


class Followed(NamedTuple):
    before: int
    checkpoint: Checkpoint


class Replica:
    """A replica's file. One that is kept goes on from its last replay, so a few new entries cost little."""

    def __init__(self, path: Path, home: Path) -> None:
        self.path, self._home = path, home
        self._last: tuple[Checkpoint, Replay] | None = None

    def follow(self, source: ReplicaSource, progress: Progress = unwatched, *, recheck: bool = True) -> Followed:
        """Fetch only what is new, and check it by every rule. After a cut, the pages that were whole stay.

        With `recheck`, the file is verified even if nothing is new, so that a damaged backup is never called current.
        """
        check_parent(self.path)
        cache, replay, is_warm = ReplayCache(self._home), Replay(), False
        with _turn(self._home, self.path):
            if self.path.exists():
                with snapshot_of(self.path) as snapshot:
                    held = snapshot.checkpoint
                    source.hold_to(held.note, "the replica's checkpoint", "The replica is unchanged")
                    if held.size == source.checkpoint.size and not recheck:
                        return Followed(held.size, held)
                    if self._last and self._last[0] == held and not recheck:
                        replay, is_warm = self._last[1], True
                    else:
                        with blaming(f"the replica {self.path}"):
                            replay = verify(snapshot, cache.load(snapshot.log), progress, lazily=not recheck).replay
            before, goal, self._last = replay.size, source.checkpoint, None  # an error spoils the replay
            while replay.size < goal.size:
                with _writing(self.path) as connection:
                    replay.snapshot = Snapshot(connection)
                    _add_pages(source, goal, replay, connection, progress)
            self._last = goal, replay
            if not is_warm:
                cache.store(source.log, replay.replay_state, replay.bytes_replayed)
        return Followed(before, goal)


def _add_pages(
    source: ReplicaSource, goal: Checkpoint, replay: Replay, connection: sqlite3.Connection, progress: Progress
) -> None:
    """Check and store pages, up to the next one that ends at a signed checkpoint."""
    while True:
        start, page = replay.size, source.page(Span(replay.size, goal.size))
        if not 0 < len(page.entries) <= goal.size - start:
            raise VerificationError(f"entry {start}: the source withholds it, or sends more than it has signed")
        rows = [(start + n, None, bytes(leaf), bytes(body)) for n, (leaf, body) in enumerate(page.entries)]
        for size in replay.extend(rows):
            progress("Syncing", size, goal.size)
        with blaming(f"entries {start} to {replay.size - 1} are not those that the source signed"):
            if page.checkpoint:  # other pages are kept only once a later checkpoint bears them out
                root = replay.root_at(replay.size)
                merkle.check_consistency(page.consistency, replay.size, root, goal.size, goal.root)
            if replay.log != source.log:
                raise VerificationError("they belong to another ledger")
            end = Checkpoint.open(page.checkpoint.encode(), source.log) if page.checkpoint else None
            if end or replay.size == goal.size:
                replay.check_checkpoint(end := (end or goal).bare())
        stored = [(position, replay.hashes_at(position), leaf, body) for position, _, leaf, body in rows]
        store(connection, stored, replay.settle(), end or goal, replay.replay_state.format)
        if end:
            return


@contextmanager
def _writing(replica: Path) -> Iterator[sqlite3.Connection]:
    if not replica.exists():
        with new_ledger(replica) as connection:
            yield connection
        return
    with explained(replica), closing(open_database(replica)) as connection, connection.transaction():
        yield connection


def _turn(home: Path, replica: Path) -> FileLock:
    make_private(home)
    return FileLock(home / "locks" / sha256(fsencode(replica.resolve())).hexdigest()[:32])
