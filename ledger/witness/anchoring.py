"""Asking every witness and authority about the newest checkpoint, and logging their answers as an anchor."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from time import monotonic, sleep

from filelock import FileLock, Timeout

from ledger.entries.anchors import Anchor, anchored_size
from ledger.errors import ForkError, LedgerError, RefusedError, UnavailableError, VerificationError
from ledger.files import try_save
from ledger.store.snapshot import Snapshot, blaming
from ledger.times import DAY, SECOND, show_duration
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.tlog.policy import Cosigned, Quorum
from ledger.trust.receipts import anchors_holding
from ledger.urls import shown_url
from ledger.witness import calls
from ledger.witness.pacing import Pauses, pause_of
from ledger.witness.peers import Need, Peers

WAIT_SECONDS = 5  # for a peer that has no timeout of its own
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
    requests: Counter[str] = field(default_factory=Counter)  # that were sent, by a witness's key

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

    def prove(witness: str, old_size: int) -> list[bytes]:
        answers.requests[witness] += 1
        with snapshot() as again:  # a connection belongs to one thread
            return merkle.prove_consistency(again.hash_at, old_size, checkpoint.size) if old_size else []

    waits = {peer: min(seconds, wait) for peer, seconds in _timeouts(peers).items()}
    with snapshot() as now:
        answers = Answers(checkpoint := now.checkpoint)
        tasks: dict[Peer, Callable[[], calls.Cosignature | bytes]] = {}
        for witness in peers.witness_keys:
            old_size = min(anchored_size(now.state, witness.text), checkpoint.size)
            url, proof = peers.witnesses[witness.text], partial(prove, witness.text)
            tasks[witness] = partial(calls.cosignature, url, witness, checkpoint, old_size, proof, waits[witness.text])
        for url, roots in peers.authorities.items():
            tasks[url] = partial(calls.token, url, roots, checkpoint, waits[url])

    upload()  # to the mirrors first, so that no witness gets ahead of every copy
    results: SimpleQueue[tuple[Peer, calls.Cosignature | bytes | LedgerError]] = SimpleQueue()

    def run(peer: Peer) -> None:
        try:
            results.put((peer, tasks[peer]()))
        except LedgerError as error:
            results.put((peer, error))

    for peer in tasks:
        Thread(target=run, args=[peer], daemon=True).start()  # a pool would wait for a hung peer at exit
    started = monotonic()
    answers.failures = dict.fromkeys(tasks, LedgerError("it did not answer in time"))
    with suppress(Empty):
        for _ in tasks:
            peer, result = results.get(timeout=max(0, started + wait - monotonic()))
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
    pauses_path: Path
    upload: Callable[[], object]  # gives the mirrors every entry so far
    anchors: list[Anchor] = field(default_factory=list)  # the anchors that cover the entry
    notes: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)

    def run(self, wanted: Need) -> None:
        """Ask the peers and log their answers, unless an anchor already meets `wanted`. Failures become messages."""
        ends = monotonic() + self._wait
        try:
            with self._turn():
                is_worth_asking = not self.has(wanted)
                while is_worth_asking:
                    is_worth_asking = self._ask_those_ready(wanted, ends)
        except (UnavailableError, OSError) as error:
            if not self.has(wanted):  # another process may have got the anchor meanwhile
                self.notes.append(f"No anchor could be logged: {error}.")

    def try_out(self, newcomer: Peers) -> None:
        """Ask all peers, even if the entry is anchored, to test one that is being added.

        Raises RefusedError if the newcomer's answer is false, and UnavailableError if it gives none.
        """
        with self._turn():
            self.has(self.peers.everyone)
            ready = self.peers.without(*self._paused().keys() - {*newcomer.witnesses, *newcomer.authorities})
            answers = self._ask(ready, ready.everyone, self._wait)
            for peer, error in answers.failures.items():
                if peer in (*newcomer.witness_keys, *newcomer.authorities):
                    sort = RefusedError if isinstance(error, VerificationError) else UnavailableError
                    raise sort(f"{name_of_peer(peer)} was not added: {error}")
            self._keep(answers)

    def witnesses_time(self) -> int | None:
        """Ask the witnesses to cosign, and return the time that a majority of them has not passed, or None."""
        if not self.peers.witnesses:
            return None
        # The declared rate is set aside, since this is rare and a wrong time cannot be taken back.
        busy = Pauses.load(self.pauses_path).seconds_left(())
        majority, ready = self.peers.usual_need, self.peers.without(*self.peers.authorities, *busy)
        return majority.quorum.met_at(ask_everyone(self.snapshot, ready, majority, self._wait, self.upload).cosigned)

    def met_at(self, quorum: Quorum) -> int | None:
        """Return when a quorum of witnesses first cosigned the entry, or None. Call `run` or `has` first."""
        return min(filter(None, (quorum.met_at(anchor.cosigned) for anchor in self.anchors)), default=None)

    def report(self, needed: Need, *, is_new: bool) -> None:
        """Add a message if the anchors do not meet `needed`, or met it too late. Call `run` or `has` first."""
        quorum = needed.quorum
        if not self._has(needed):
            for witness in dict.fromkeys(quorum.witnesses):
                if witness.text not in self.peers.witnesses:
                    self.notes.append(f"The witness {witness.name} has no URL here; see `ledger witness add`.")
            remedy = "" if self.attention else " `ledger anchor` tries again."  # no retry mends a fork
            self.attention.append(needed.lack(self.position) + remedy)
        elif met := self.met_at(quorum):
            (self.attention if is_new else self.notes).extend(needed.lateness(self.position, met))

    @property
    def _wait(self) -> float:
        return max(_timeouts(self.peers).values(), default=WAIT_SECONDS)

    def _paused(self) -> dict[str, float]:
        return Pauses.load(self.pauses_path).seconds_left(self.peers.rates)

    def _ask_those_ready(self, wanted: Need, ends: float) -> bool:
        """Ask the peers that are not paused, after a sleep if that would let enough of them be asked before `ends`.

        Returns whether one has now asked for a pause that is short enough to try again.
        """
        paused = self._paused()
        if (delay := self._delay(wanted, paused)) < ends - monotonic():
            sleep(delay)
            paused = {peer: seconds - delay for peer, seconds in paused.items() if seconds > delay}
        answers = self._ask(self.peers.without(*paused), wanted, max(ends - monotonic(), _LEAST_WAIT_SECONDS))
        self._keep(answers)
        if self._has(wanted):
            return False
        everyone: list[Peer] = [*self.peers.witness_keys, *self.peers.authorities]
        for peer in everyone:
            if seconds := paused.get(_text(peer)):
                left = show_duration(round(seconds * SECOND))
                self.notes.append(f"{name_of_peer(peer)}: to keep to its rate, it is not asked for another {left}.")
        is_busy = any(isinstance(error, calls.BusyError) for error in answers.failures.values())
        return is_busy and 0 < self._delay(wanted, self._paused()) < ends - monotonic()

    def _delay(self, wanted: Need, paused: dict[str, float]) -> float:
        """Return the seconds until enough peers may be asked to meet a need."""
        free_in = {key: math.ceil(paused.get(key.text, 0) * SECOND) for key in self.peers.witness_keys}
        for_tokens = sorted(paused.get(url, 0) for url in self.peers.authorities)[: wanted.tokens]
        return max([(wanted.quorum.met_at(free_in) or 0) / SECOND, *for_tokens])

    def _ask(self, peers: Peers, wanted: Need, wait: float) -> Answers:
        """Ask some peers, and record the pauses that follow."""
        answers, pauses = ask_everyone(self.snapshot, peers, wanted, wait, self.upload), Pauses.load(self.pauses_path)
        busy = {_text(peer): error for peer, error in answers.failures.items() if isinstance(error, calls.BusyError)}
        pauses.asked_for |= {peer: pause_of(error.seconds) for peer, error in busy.items()}
        if sent := max((answers.requests[witness] for witness in peers.rates), default=0):
            pauses.paced = pause_of(sent * DAY / SECOND / min(self.peers.rates.values()))
        if busy or sent:
            try_save(self.pauses_path, pauses)
        return answers

    @contextmanager
    def _turn(self) -> Iterator[None]:
        # The lock file is beside the ledger and has its permissions, because its writers may have different homes.
        try:
            with FileLock(f"{self.path.resolve()}-turn", timeout=self._wait, mode=self.path.stat().st_mode & 0o666):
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
            (self.attention if isinstance(error, ForkError) else self.notes).append(f"{name_of_peer(peer)}: {error}.")
        # Answers that prove nothing new are not logged. Otherwise a dead witness would grow the log at every try.
        gained = Need(Quorum(len(answers.cosigned), tuple(answers.cosigned)), len(answers.tokens))
        if not self._has(gained):
            self.anchors.append(self.append(answers.anchor))


def _timeouts(peers: Peers) -> dict[str, float]:
    return {peer: peers.timeouts.get(peer, WAIT_SECONDS) for peer in (*peers.witnesses, *peers.authorities)}


def _text(peer: Peer) -> str:
    return peer if isinstance(peer, str) else peer.text


def name_of_peer(peer: Peer) -> str:
    return shown_url(peer) if isinstance(peer, str) else peer.name
