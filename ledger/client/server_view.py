"""A client's view of a server's ledger, in which every answer is checked."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from shutil import rmtree

from msgspec.structs import replace

from ledger.client.http import HttpClient
from ledger.client.messages import MAX_ITEMS, MAX_ROW_NAME, Head, Page, Proven, Question, Reading, Span
from ledger.client.proven_state import check_record, entry_behind
from ledger.entries.admission import parse_body
from ledger.entries.base import Entry
from ledger.entries.state import State
from ledger.entries.studies import AnyStudy
from ledger.errors import ForkError, NotFoundError, VerificationError
from ledger.files import created
from ledger.keys import Keyring
from ledger.store.snapshot import blaming
from ledger.tlog import canonical, merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Leaf
from ledger.tlog.note import VerifierKey
from ledger.trust.memory import FORGET, REMEMBERED, check_held


class Pins:
    """The studies that a client has seen at one server.

    A proof shows only that the log signed an entry. In a fork that it soon drops, a server could sign a second,
    unsealed study of the same name, and be sent the forecasts in the clear.
    """

    def __init__(self, keyring: Keyring, folder: Path) -> None:
        self._keyring, self._folder = keyring, folder

    def hold(self, study: str, digest: str) -> None:
        path = self._folder / sha256(study.encode()).hexdigest()[:32]  # names may differ only in case
        with suppress(OSError):  # a home that keeps nothing is reported with the checkpoint
            if not path.exists():
                self._keyring.make_folder(self._folder)
                with suppress(FileExistsError), created(path) as draft:
                    draft.write_bytes(digest.encode())
            if path.read_bytes() != digest.encode():
                raise ForkError(f"the server's study {study} is not the one that you saw before. {FORGET}")

    def forget(self) -> None:
        rmtree(self._folder, ignore_errors=True)


_PAGED = ("attempts/", "observed/")  # these may have too many pages to list
_PAGES_SINGLY = 2


@dataclass(frozen=True)
class SignedHead:
    log: VerifierKey
    checkpoint: Checkpoint
    proofs: Mapping[int, Sequence[bytes]]

    @classmethod
    def open(cls, head: Head, held: Mapping[str, bytes]) -> "SignedHead":
        """Raise unless it extends each checkpoint that is held."""
        with blaming("the server's checkpoint"):
            log = VerifierKey.parse(head.log)
            opened = cls(log, Checkpoint.open(head.checkpoint.encode(), log), head.consistency)
        for whose, note in held.items():
            if note != opened.checkpoint.note:
                check_held(opened, note, whose, FORGET)
        return opened

    def check_extends(self, size: int, root: bytes) -> None:
        merkle.check_consistency(self.proofs.get(size, ()), size, root, self.checkpoint.size, self.checkpoint.root)


class ServerView:
    """A server's ledger, fetched and checked as it is read.

    Its rows may come from several moments, so the server's rule has the last word on whatever is drafted from them.
    """

    def __init__(self, http: HttpClient, held: Mapping[str, bytes], pins: Pins, question: Question) -> None:
        self._http, self._held, self._pins = http, held, pins
        self.remembered = held.get(REMEMBERED)  # the newest note in its client's memory that it is known to extend
        self._rows: dict[str, bytes | None] = {}
        self._listed: set[str] = set()
        self._misses = Counter[str]()
        self._unchecked: dict[int, tuple[Proven, Checkpoint]] = {}
        self._entries: dict[int, tuple[Entry, bytes]] = {}
        self.state = State(self._row, self._keys)
        self._ask(question)

    @property
    def log(self) -> VerifierKey:
        return self.head.log

    @property
    def checkpoint(self) -> Checkpoint:
        return self.head.checkpoint

    def advance(self, head: Head) -> None:
        self.head = SignedHead.open(head, self._held)
        self._held = {"the server's last checkpoint": self.checkpoint.note}

    def hold_to(self, note: bytes, whose: str, remedy: str = FORGET) -> None:
        """Raise ForkError unless the server extends a checkpoint, which may be newer than this view."""
        self._ask(Question(since=[Checkpoint.size_in(note)]))
        check_held(self.head, note, whose, remedy)

    def root_at(self, size: int) -> bytes:
        raise NotImplementedError("only anchors and linked values ask, and neither is drafted from a server's view")

    def time_at(self, position: int) -> int:
        return self.entry(position).leaf.time

    def entry(self, position: int) -> Entry:
        return self._proven(position)[0]

    def proven_leaf_hash(self, position: int) -> bytes:
        return self._proven(position)[1]

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]:
        for place, position in enumerate(positions):
            if position not in self._unchecked:
                self._ask(Question(entries=list(positions[place : place + MAX_ITEMS])))
            yield self.entry(position)

    def page(self, span: Span) -> Page:
        return self._http.ask("/v1/log", Page, query=span)

    def _ask(self, question: Question) -> None:
        since = [*question.since, *map(Checkpoint.size_in, self._held.values())]
        reading = self._http.ask("/v1/read", Reading, replace(question, since=since))
        self.advance(reading.head)
        self.witnesses, self.witness_rates = tuple(reading.witnesses), reading.witness_rates
        self._rows = reading.state | self._rows
        self._unchecked |= {position: (each, self.checkpoint) for position, each in reading.entries.items()}

    def _proven(self, position: int) -> tuple[Entry, bytes]:
        if position not in self._unchecked:
            self._ask(Question(entries=[position]))
        if position not in self._unchecked and position >= self.checkpoint.size:
            raise NotFoundError(f"there is no entry {position}; the last is {self.checkpoint.size - 1}")
        if position not in self._entries:
            with blaming(f"the server's entry {position}"):
                if position not in self._unchecked:
                    raise VerificationError("it is withheld")
                proven, tree = self._unchecked[position]
                digest, leaf = merkle.leaf_hash(proven.leaf.encode()), canonical.decode(proven.leaf.encode(), Leaf)
                merkle.check_inclusion(proven.inclusion, digest, position, tree.size, tree.root)
                leaf.check_signature(self.log)
                self._entries[position] = Entry(leaf, parse_body(leaf, proven.body.encode())), digest
        return self._entries[position]

    def _row(self, key: str) -> bytes | None:
        prefix = key.rpartition("/")[0] + "/"
        if key not in self._rows and prefix not in self._listed:
            self._misses[prefix] += 1
            is_long_read = self._misses[prefix] > _PAGES_SINGLY  # a backfill reads thousands of pages
            if is_long_read and prefix.startswith("closes/"):
                self._keys(prefix)
            elif is_long_read and prefix.startswith(_PAGED):
                page = int(key.removeprefix(prefix))
                self._ask(Question(keys=[f"{prefix}{number}" for number in range(page, page + MAX_ITEMS)]))
            else:
                self._ask(Question(keys=[key.encode(errors="replace").decode()[:MAX_ROW_NAME]]))
        value = self._rows.setdefault(key, None)
        if value and (position := entry_behind(key, value)) is not None:
            check_record(key, value, entry := self.entry(position))
            if isinstance(entry.body, AnyStudy):
                self._pins.hold(entry.body.plan.name, entry.leaf.body_sha256)
        return value or None

    def _keys(self, prefix: str) -> list[str]:
        if prefix not in self._listed:
            self._ask(Question(prefix=prefix))
            self._listed.add(prefix)
        return [key for key, value in self._rows.items() if value and key.startswith(prefix)]
