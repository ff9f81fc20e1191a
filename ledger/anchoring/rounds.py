"""One round: asking every witness and authority at once about the newest checkpoint."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import partial
from queue import Empty, SimpleQueue
from threading import Thread

from ledger.anchoring import calls
from ledger.anchoring.needs import Need
from ledger.anchoring.peers import Peers
from ledger.errors import LedgerError
from ledger.kinds.anchors import Anchor, anchored_size
from ledger.storage.snapshot import Snapshot
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.tlog.policy import Cosigned

# If enough have answered, a round ends after this long: time for a distant witness, and then for a second round.
_LINGER_SECONDS = 2
Peer = VerifierKey | str  # a witness, or an authority's URL


@dataclass
class Answers:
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
        witnesses = sorted(self.cosignatures, key=lambda witness: witness.text)
        note = self.checkpoint.note + b"".join(self.cosignatures[witness].lines for witness in witnesses)
        keys, tokens = tuple(witness.text for witness in witnesses), tuple(self.tokens)
        return Anchor(position, self.checkpoint.size, note.decode(), keys, tokens)


def ask_everyone(
    snapshot: Callable[[], AbstractContextManager[Snapshot]], peers: Peers, wanted: Need, wait: float
) -> Answers:
    """Returns within `wait` seconds, with a failure for each peer that has not answered."""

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
