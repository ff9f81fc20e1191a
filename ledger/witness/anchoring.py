"""Asking every witness and authority about the newest checkpoint, and logging their answers as an anchor."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from filelock import FileLock, Timeout

from ledger.entries.anchors import Anchor, anchored_size
from ledger.errors import ForkError, LedgerError, RefusedError, UnavailableError, VerificationError
from ledger.store.snapshot import Snapshot, blaming
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.tlog.policy import Cosigned, Quorum
from ledger.trust.receipts import anchors_holding
from ledger.urls import shown_url
from ledger.witness import calls
from ledger.witness.peers import Need, Peers

WAIT_SECONDS = 5
_LEAST_WAIT_SECONDS = 1  # the wait left to a writer who spent all of its own in waiting for its turn
# Once enough peers have answered, asking ends this long after it began. That is time for a distant witness, and it
# leaves time to ask again.
_LINGER_SECONDS = 2
Peer = VerifierKey | str  # a witness, or an authority's URL


@dataclass
class Answers:
    """What the peers answered about one checkpoint."""

    checkpoint: Checkpoint
    cosignatures: dict[VerifierKey, calls.Cosignature] = field(default_factory=dict)
    tokens: list[bytes] = field(default_factory=list)
    failures: dict[Peer, LedgerError] = field(default_factory=dict)

    def record(self, peer: Peer, result: calls.Cosignature | bytes | LedgerError) -> None:
        del self.failures[peer]
        if isinstance(result, LedgerError):
            self.failures[peer] = result
        elif isinstance(result, bytes):
            self.tokens.append(result)
        elif isinstance(peer, VerifierKey):
            self.cosignatures[peer] = result

    @property
    def cosigned(self) -> Cosigned:
        return {witness: each.instant for witness, each in self.cosignatures.items()}

    def anchor(self, position: int) -> Anchor:
        """Return the anchor that would log these answers at `position`."""
        witnesses = sorted(self.cosignatures, key=lambda witness: witness.text)
        note = self.checkpoint.note + b"".join(self.cosignatures[witness].lines for witness in witnesses)
        keys, tokens = tuple(witness.text for witness in witnesses), tuple(self.tokens)
        return Anchor(position, self.checkpoint.size, note.decode(), keys, tokens)


def ask_everyone(
    snapshot: Callable[[], AbstractContextManager[Snapshot]],
    peers: Peers,
    wanted: Need,
    wait: float,
    upload: Callable[[], object],
) -> Answers:
    """Ask all peers at once about the newest checkpoint, and return their answers within `wait` seconds.

    It returns sooner once `wanted` is met. A peer that has not answered by then is recorded as a failure.
    """

    def prove(old_size: int) -> list[bytes]:
        with snapshot() as again:  # a connection belongs to one thread
            return merkle.prove_consistency(again.hash_at, old_size, checkpoint.size)

    with snapshot() as now:
        checkpoint = now.checkpoint
        tasks: dict[Peer, Callable[[], calls.Cosignature | bytes]] = {}
        for witness in peers.witness_keys:
            old_size = min(anchored_size(now.state, witness.text), checkpoint.size)
            tasks[witness] = partial(
                calls.cosignature, peers.witnesses[witness.text], witness, checkpoint, old_size, prove, wait
            )
        tasks |= {url: partial(calls.token, url, roots, checkpoint, wait) for url, roots in peers.authorities.items()}

    upload()  # to the mirrors first, so that no witness gets ahead of every copy
    results: SimpleQueue[tuple[Peer, calls.Cosignature | bytes | LedgerError]] = SimpleQueue()

    def run(peer: Peer) -> None:
        try:
            results.put((peer, tasks[peer]()))
        except LedgerError as error:
            results.put((peer, error))

    for peer in tasks:
        Thread(target=run, args=[peer], daemon=True).start()  # a pool would wait for a hung peer at exit
    answers, started = Answers(checkpoint), time.monotonic()
    answers.failures = dict.fromkeys(tasks, LedgerError("it did not answer in time"))
    with suppress(Empty):
        for _ in tasks:
            peer, result = results.get(timeout=max(0, started + wait - time.monotonic()))
            answers.record(peer, result)
            if wanted.is_met(answers.cosigned, answers.tokens):
                wait = min(wait, _LINGER_SECONDS)
    return answers


@dataclass
class Anchoring:
    """Gets an anchor for the entry at `position`, and collects the messages about it.

    Writers take turns to ask, outside the write lock, so that one set of answers serves every writer who is waiting.
    `append` logs the anchor that its argument builds for the next position.
    """

    snapshot: Callable[[], AbstractContextManager[Snapshot]]
    append: Callable[[Callable[[int], Anchor]], Anchor]
    peers: Peers
    path: Path  # of the ledger
    position: int
    upload: Callable[[], object]  # gives the mirrors every entry so far
    anchors: list[Anchor] = field(default_factory=list)  # the anchors that cover the entry
    notes: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)

    def run(self, wanted: Need) -> None:
        """Ask the peers and log their answers, unless an anchor already meets `wanted`. Failures become messages."""
        started = time.monotonic()
        try:
            with self._turn():
                if not self.has(wanted):
                    wait = max(WAIT_SECONDS - (time.monotonic() - started), _LEAST_WAIT_SECONDS)
                    self._keep(ask_everyone(self.snapshot, self.peers, wanted, wait, self.upload))
        except (UnavailableError, OSError) as error:
            if not self.has(wanted):  # another process may have got the anchor meanwhile
                self.notes.append(f"No anchor could be logged: {error}.")

    def try_out(self, newcomer: Peers) -> None:
        """Ask all peers, even if the entry is anchored, to test one that is being added.

        Raises RefusedError if the newcomer's answer is false, and UnavailableError if it gives none.
        """
        with self._turn():
            self.has(self.peers.everyone)
            answers = ask_everyone(self.snapshot, self.peers, self.peers.everyone, WAIT_SECONDS, self.upload)
            for peer, error in answers.failures.items():
                if peer in (*newcomer.witness_keys, *newcomer.authorities):
                    sort = RefusedError if isinstance(error, VerificationError) else UnavailableError
                    raise sort(f"{_name(peer)} was not added: {error}")
            self._keep(answers)

    def report(self, needed: Need, *, is_new: bool) -> None:
        """Add a message if the anchors do not meet `needed`, or met it too late. Call `run` or `has` first."""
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
        # The lock file is beside the ledger and has its permissions, because its writers may have different homes.
        try:
            with FileLock(f"{self.path.resolve()}-turn", timeout=WAIT_SECONDS, mode=self.path.stat().st_mode & 0o666):
                yield
        except Timeout as error:
            raise UnavailableError("another process is still waiting for the witnesses") from error

    def has(self, wanted: Need) -> bool:
        """Return whether an anchor of the entry meets `wanted`. Those read up to that one are kept in `anchors`."""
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
        # Answers that prove nothing new are not logged. Otherwise a dead witness would grow the log at every try.
        gained = Need(Quorum(len(answers.cosigned), tuple(answers.cosigned)), len(answers.tokens))
        if not self._has(gained):
            self.anchors.append(self.append(answers.anchor))


def _name(peer: Peer) -> str:
    return shown_url(peer) if isinstance(peer, str) else peer.name
