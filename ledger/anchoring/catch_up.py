"""Making sure that an entry has been seen from outside, and saying so if it has not."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from ledger.anchoring.needs import Need
from ledger.anchoring.peers import Peers
from ledger.anchoring.rounds import Answers, Peer, ask_everyone
from ledger.errors import ForkError, RefusedError, UnavailableError, VerificationError
from ledger.kinds.anchors import Anchor
from ledger.storage.snapshot import Snapshot, blaming
from ledger.tlog.note import VerifierKey
from ledger.tlog.policy import Quorum
from ledger.trust.receipts import anchors_holding
from ledger.urls import shown_url

WAIT_SECONDS = 5
_LEAST_WAIT_SECONDS = 1  # for one who spent the rest waiting for a turn


@dataclass
class CatchUp:
    """Rounds take turns, outside the write lock, so that one round serves every writer who is waiting."""

    snapshot: Callable[[], AbstractContextManager[Snapshot]]
    append: Callable[[Callable[[int], Anchor]], Anchor]
    peers: Peers
    path: Path  # of the ledger
    position: int
    anchors: list[Anchor] = field(default_factory=list)  # those that hold the entry
    notes: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)

    def run(self, wanted: Need) -> None:
        """Ask, unless an anchor already has what is wanted."""
        started = time.monotonic()
        try:
            with self._turn():
                if not self.has(wanted):
                    wait = max(WAIT_SECONDS - (time.monotonic() - started), _LEAST_WAIT_SECONDS)
                    self._keep(ask_everyone(self.snapshot, self.peers, wanted, wait))
        except (UnavailableError, OSError) as error:
            if not self.has(wanted):  # another process's round may have served
                self.notes.append(f"No anchor could be logged: {error}.")

    def try_out(self, newcomer: Peers) -> None:
        """Run a round whatever the entry has, and raise unless the newcomer among the peers answers well."""
        with self._turn():
            self.has(self.peers.everyone)
            answers = ask_everyone(self.snapshot, self.peers, self.peers.everyone, WAIT_SECONDS)
            for peer, error in answers.failures.items():
                if peer in (*newcomer.witness_keys, *newcomer.authorities):
                    sort = RefusedError if isinstance(error, VerificationError) else UnavailableError
                    raise sort(f"{_name(peer)} was not added: {error}")
            self._keep(answers)

    def report(self, needed: Need, *, is_new: bool) -> None:
        quorum = needed.quorum
        if not self._has(needed):
            for witness in quorum.members:
                if isinstance(witness, VerifierKey) and witness.text not in self.peers.witnesses:
                    self.notes.append(f"The witness {witness.name} has no URL here; see `ledger witness add`.")
            remedy = "" if self.attention else " `ledger anchor` tries again."  # no retry mends a fork
            self.attention.append(needed.lack(self.position) + remedy)
        elif needed.by is not None:
            met = min(instant for anchor in self.anchors if (instant := quorum.met_at(anchor.cosigned)) is not None)
            (self.attention if is_new else self.notes).extend(needed.lateness(self.position, met))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # Beside the ledger, and as open as it is, because its writers may have different homes.
        try:
            with FileLock(f"{self.path.resolve()}-turn", timeout=WAIT_SECONDS, mode=self.path.stat().st_mode & 0o666):
                yield
        except Timeout as error:
            raise UnavailableError("another process is still waiting for the witnesses") from error

    def has(self, wanted: Need) -> bool:
        """Read the anchors that hold the entry, as far as the first that has what is wanted."""
        self.anchors = []
        with self.snapshot() as snapshot, blaming("an anchor"):
            for anchor in anchors_holding(snapshot, self.position):
                self.anchors.append(anchor)
                if wanted.is_met(anchor.cosigned, anchor.tokens):
                    break
        return self._has(wanted)

    def _has(self, need: Need) -> bool:
        return not need or any(need.is_met(anchor.cosigned, anchor.tokens) for anchor in self.anchors)

    def _keep(self, answers: Answers) -> None:
        for peer, error in answers.failures.items():
            (self.attention if isinstance(error, ForkError) else self.notes).append(f"{_name(peer)}: {error}.")
        # What proves nothing new is not logged, or a dead witness would grow the log at every try.
        gained = Need(Quorum(len(answers.cosigned), tuple(answers.cosigned)), len(answers.tokens))
        if not self._has(gained):
            self.anchors.append(self.append(answers.anchor))


def _name(peer: Peer) -> str:
    return shown_url(peer) if isinstance(peer, str) else peer.name
