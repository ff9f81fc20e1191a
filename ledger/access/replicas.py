"""A verified copy that follows a ledger. It is itself a ledger at every moment, and can take the other's place."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import sha256
from os import fsencode
from pathlib import Path
from typing import NamedTuple, Protocol

from filelock import FileLock

from ledger.errors import VerificationError
from ledger.files import check_parent, make_private
from ledger.progress import Progress, unwatched
from ledger.service.answers import page_of
from ledger.service.messages import Page, Span
from ledger.storage.connections import explained, open_database
from ledger.storage.snapshot import Snapshot, blaming, snapshot_of
from ledger.storage.writer import new_ledger, store
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.held import check_held
from ledger.verification.replay import Replay
from ledger.verification.shelf import Shelf
from ledger.verification.whole import verify


class Source(Protocol):
    @property
    def log(self) -> VerifierKey: ...

    @property
    def checkpoint(self) -> Checkpoint: ...

    def hold_to(self, note: bytes, whose: str, remedy: str) -> None:
        """Raise ForkError unless the source extends that checkpoint."""

    def page(self, span: Span) -> Page: ...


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


def follow(
    source: Source, replica: Path, home: Path, progress: Progress = unwatched, *, recheck: bool = True
) -> Followed:
    """Fetch only what is new, and check it by every rule. After a cut, the pages that were whole stay.

    With `recheck`, the replica is verified even if nothing is new, so that a damaged backup is never called current.
    """
    check_parent(replica)
    shelf, replay = Shelf(home), Replay()
    with _turn(home, replica):
        if replica.exists():
            with snapshot_of(replica) as snapshot:
                held = snapshot.checkpoint
                source.hold_to(held.note, "the replica's checkpoint", "The replica is unchanged")
                if held.size == source.checkpoint.size and not recheck:
                    return Followed(held.size, held)
                with blaming(f"the replica {replica}"):
                    replay = verify(snapshot, shelf.load(snapshot.log), progress).replay
        before, goal = replay.size, source.checkpoint
        while replay.size < goal.size:
            with _writing(replica) as connection:
                _add_pages(source, goal, replay, connection, progress)
        shelf.store(source.log, replay.tally)
    return Followed(before, goal)


def _add_pages(
    source: Source, goal: Checkpoint, replay: Replay, connection: sqlite3.Connection, progress: Progress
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
            merkle.check_consistency(page.consistency, replay.size, replay.root_at(replay.size), goal.size, goal.root)
            if replay.log != source.log:
                raise VerificationError("they belong to another ledger")
            end = Checkpoint.open(page.checkpoint.encode(), source.log) if page.checkpoint else None
            if end or replay.size == goal.size:
                replay.check_checkpoint(end := (end or goal).bare())
        stored = [(position, replay.hashes_at(position), leaf, body) for position, _, leaf, body in rows]
        store(connection, stored, replay.settle(), end or goal, replay.tally.format)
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
