"""The log as plain files, which any static host can serve and a replica can follow.

`log/head.json` has the checkpoint, and lists the bundles of entries. A bundle is named after the entries in it, so no
name ever has two contents, and a host's cache cannot pair a head with the wrong bundle.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from ledger.client.messages import MAX_PAGE_BYTES, Head, Page, Span, StoredEntries
from ledger.client.replicas import page_of
from ledger.client.server_view import SignedHead
from ledger.errors import NotFoundError, VerificationError
from ledger.files import overwrite
from ledger.ingest.sources import read_bytes
from ledger.store.snapshot import Snapshot
from ledger.tlog import merkle
from ledger.tlog.canonical import Count
from ledger.trust.memory import check_held

T = TypeVar("T")
HEAD = "log/head.json"
BUNDLE_ENTRIES, BUNDLE_BYTES = 256, 1 << 18  # a bundle is closed once it reaches either, and then never changes


class StaticHead(Struct, frozen=True):
    log: str
    checkpoint: str
    bundle_ends: list[Count]
    witnesses: list[str]  # the public keys of those in use


class Bundle(Struct, frozen=True):
    """Entries, and the frontier of the tree before them, from which the root at any of them follows."""

    frontier: list[bytes]
    entries: StoredEntries


def bundle_name(start: int, stop: int) -> str:
    return f"log/{start:09}-{stop:09}.json"


def spans_of(head: StaticHead) -> Iterator[tuple[int, int]]:
    return pairwise([0, *head.bundle_ends])


class StaticSource:
    """A log's files, as a source for a replica. `read` returns the file of a name, parsed as a shape."""

    remembered: bytes | None = None  # the newest note in its client's memory that it is known to extend

    def __init__(self, read: Callable[[str, type[Any]], Any]) -> None:
        self.head: StaticHead = read(HEAD, StaticHead)
        signed = SignedHead.open(Head(self.head.log, self.head.checkpoint, {}), {})
        self.log, self.checkpoint, self.witnesses = signed.log, signed.checkpoint, tuple(self.head.witnesses)
        self._bundle: Callable[[str], Bundle] = lru_cache(maxsize=1)(lambda name: read(name, Bundle))
        if self.head.bundle_ends[-1:] != [self.checkpoint.size] or any(a >= b for a, b in spans_of(self.head)):
            raise VerificationError(f"{HEAD}: its bundles are not those of its checkpoint")

    @classmethod
    def in_folder(cls, folder: Path) -> "StaticSource":
        """Raises NotFoundError if a file is absent, and VerificationError if one is damaged."""

        def read(name: str, shape: type[T]) -> T:
            if not (path := folder / name).is_file():
                raise NotFoundError(f"there is no {path}; `ledger site` writes it")
            try:
                return msgspec.json.decode(read_bytes(path, MAX_PAGE_BYTES), type=shape)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                raise VerificationError(f"{path} is damaged: {str(error)[:200]}") from error

        return cls(read)

    def hold_to(self, note: bytes, whose: str, remedy: str) -> None:
        check_held(self, note, whose, remedy)

    def check_extends(self, size: int, root: bytes) -> None:
        """Compare a root with the files' own. A false match is found when the later entries are replayed."""
        found = self.checkpoint.root
        if size < self.checkpoint.size:
            start, bundle = self._holding(size)
            frontier = merkle.Frontier(start, bundle.frontier)
            for leaf, _ in bundle.entries[: size - start]:
                frontier.append(merkle.leaf_hash(bytes(leaf)))
            found = frontier.root()
        if found != root:
            raise VerificationError("the roots differ")

    def page(self, span: Span) -> Page:
        start, bundle = self._holding(span.start)
        return Page(bundle.entries[span.start - start :], None, [])

    def _holding(self, position: int) -> tuple[int, Bundle]:
        ends = [0, *self.head.bundle_ends]
        start, stop = ends[bisect_right(ends, position) - 1 :][:2]
        bundle = self._bundle(name := bundle_name(start, stop))
        if (len(bundle.frontier), len(bundle.entries)) != (start.bit_count(), stop - start):
            raise VerificationError(f"{name}: it does not hold what its name says")
        return start, bundle


def write_log(snapshot: Snapshot, folder: Path, witnesses: Iterable[str]) -> list[Path]:
    """Bring a folder's log up to a verified snapshot, and return the files that changed.

    Raises ForkError if the folder has entries that the snapshot lacks. The head is replaced last, in one step.
    """
    earlier = StaticSource.in_folder(folder).head if (folder / HEAD).exists() else None
    if earlier:
        check_held(snapshot, earlier.checkpoint.encode(), f"the checkpoint in {folder}", "The folder is unchanged")
    ends = _bundle_ends(snapshot, earlier.bundle_ends[:-1] if earlier else [])
    head = StaticHead(snapshot.log.text, snapshot.note().decode(), ends, [*witnesses])
    (folder / HEAD).parent.mkdir(parents=True, exist_ok=True)
    written: list[Path] = []

    def write(path: Path, content: Struct) -> None:
        overwrite(path, msgspec.json.encode(content))
        written.append(path)

    bundles = {folder / bundle_name(*span): span for span in spans_of(head)}
    kept = set(spans_of(earlier)) if earlier else set()
    for path, (start, stop) in bundles.items():
        if (start, stop) not in kept or not path.exists():
            frontier = merkle.Frontier.read(snapshot.hash_at, 0, start).peaks
            write(path, Bundle(frontier, page_of(snapshot, Span(start, stop), None).entries))
    if head != earlier:
        write(folder / HEAD, head)
    for path in set(folder.glob(f"log/{'[0-9]' * 9}-{'[0-9]' * 9}.json")) - bundles.keys():
        path.unlink()
    return written


def _bundle_ends(snapshot: Snapshot, closed: list[int]) -> list[int]:
    ends, size, start, held = [*closed], snapshot.size(), closed[-1] if closed else 0, 0
    for position in range(start, size):
        held += snapshot.body_size(position)
        if held >= BUNDLE_BYTES or position + 1 in (start + BUNDLE_ENTRIES, size):
            start, held = position + 1, 0
            ends.append(start)
    return ends
