"""Checking a whole ledger: every byte of every table, against the rules that admitted it."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from ledger.errors import RefusedError, VerificationError
from ledger.kinds.admission import admit
from ledger.kinds.base import Entry
from ledger.kinds.state import State
from ledger.progress import Progress, unwatched
from ledger.storage import layout
from ledger.storage.snapshot import Snapshot
from ledger.tlog import merkle
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.leaf import Chain, Leaf
from ledger.tlog.note import VerifierKey
from ledger.wording import quoted

_SIGNATURES_AT_ONCE = 4096


@dataclass(frozen=True)
class Verified:
    """A ledger that passed every check."""

    log: VerifierKey
    checkpoint: Checkpoint
    kinds: Counter[str]
    state: State


def verify(
    snapshot: Snapshot, *, observe: Callable[[Entry], None] = lambda entry: None, progress: Progress = unwatched
) -> Verified:
    """Raise VerificationError at the first fault. What `observe` saw counts only if this returns."""
    state, frontier, kinds = State(), merkle.Frontier(), Counter[str]()
    total = snapshot.size()
    unchecked: list[Leaf] = []
    try:
        for entry in _replay(snapshot, state, frontier):
            observe(entry)
            kinds[entry.leaf.kind] += 1
            unchecked.append(entry.leaf)
            if len(unchecked) == _SIGNATURES_AT_ONCE:
                batch, unchecked = unchecked, []
                _check_signatures(batch, snapshot.log)
                progress("Verifying", frontier.size, total)
    finally:
        # Also after a fault, because a false signature before it is the first bad entry.
        if unchecked:
            _check_signatures(unchecked, snapshot.log)
    _check_checkpoint(snapshot.checkpoint, frontier)
    _check_state(snapshot, state)
    layout.check_nothing_added(snapshot.connection)
    return Verified(snapshot.log, snapshot.checkpoint, kinds, state)


def _replay(snapshot: Snapshot, state: State, frontier: merkle.Frontier) -> Iterator[Entry]:
    chain = Chain()
    for position, hashes, stored_leaf, stored_body in snapshot.rows():
        expected = chain.size
        if position != expected:
            raise VerificationError(f"entry {expected}: the row in its place is numbered {position!r:.30}")
        try:
            if not (stored_leaf and stored_body):
                raise RefusedError("its leaf or body is empty, or is not stored as text")
            leaf = chain.extend(stored_leaf)
            if frontier.append(chain.last_hash) != hashes:
                raise RefusedError("its leaf does not match the tree hashes stored with it")
            body = admit(state, leaf, stored_body, snapshot)
        except (RefusedError, VerificationError) as error:
            raise VerificationError(f"entry {expected}: {error}") from error
        yield Entry(leaf, body)


def _check_signatures(leaves: Sequence[Leaf], log: VerifierKey) -> None:
    def check(start: int) -> None:
        for leaf in leaves[start : start + share]:
            try:
                leaf.check_signature(log)
            except RefusedError as error:
                raise VerificationError(f"entry {leaf.index}: {error}") from error

    share = -(-len(leaves) // min(os.cpu_count() or 1, 8))
    with ThreadPoolExecutor() as pool:
        list(pool.map(check, range(0, len(leaves), share)))


def _check_checkpoint(checkpoint: Checkpoint, frontier: merkle.Frontier) -> None:
    if checkpoint.size > frontier.size:
        raise VerificationError(f"entry {frontier.size}: it is missing; the checkpoint counts {checkpoint.size}")
    if checkpoint.size < frontier.size:
        raise VerificationError(f"entry {checkpoint.size}: the log's checkpoint does not cover it")
    if checkpoint.root != frontier.root():
        raise VerificationError("table checkpoint: it signs other entries than the file holds")


def _check_state(snapshot: Snapshot, state: State) -> None:
    expected = dict(state.changes)
    for key, value in snapshot.state_rows():
        name = key.decode(errors="replace") if isinstance(key, bytes) else ""
        if expected.pop(name, None) != value:
            raise VerificationError(f"table state: row {quoted(name)} does not follow from the entries")
    if expected:
        raise VerificationError(f"table state: row {quoted(min(expected))} is missing")
    # Writers find these rows through an index, which the scan above did not use.
    if snapshot.connection.execute("PRAGMA integrity_check(state)").fetchone() != (b"ok",):
        raise VerificationError("table state: its index is damaged")
