"""Receipts: a C2SP `tlog-proof` that carries its entry, and so can be checked with nothing else."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice

from ledger.entries.admission import parse_body
from ledger.entries.anchors import Anchor, Tokens, anchored_size
from ledger.entries.base import Body
from ledger.entries.design import Design
from ledger.entries.plans import Witnesses
from ledger.entries.replacements import quorum_needed
from ledger.errors import RefusedError, VerificationError
from ledger.keys import PrivateKey
from ledger.store.snapshot import Snapshot, blaming
from ledger.tlog import canonical, merkle
from ledger.tlog.canonical import Canonical
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.cosignature import cosigned_at, foreign_cosignatures
from ledger.tlog.leaf import Leaf
from ledger.tlog.note import Note, VerifierKey, parse_witness_key
from ledger.tlog.policy import Cosigned, Quorum
from ledger.tlog.proofs import InclusionProof
from ledger.trust.beliefs import Trust
from ledger.trust.memory import Memory, name_of_log

MAX_RECEIPT_BYTES = 8 << 20
_MAX_BODY_BYTES = 1 << 20
_MOST_ANCHORS = 250


class Enclosure(Canonical, frozen=True, omit_defaults=True):
    """The `extra` field of a receipt. A large body is left out, and is then bound only by its digest in the leaf."""

    log: str
    leaf: str
    body: str | None = None
    witnesses: Witnesses = ()
    tokens: Tokens = ()


@dataclass(frozen=True)
class Receipt:
    """What a receipt was found to prove."""

    log: VerifierKey
    checkpoint: Checkpoint
    leaf: Leaf
    body: Body | None
    summary: str
    cosigned: Cosigned
    stamped_at: int | None
    tokens: int


def anchors_holding(snapshot: Snapshot, position: int) -> Iterator[Anchor]:
    """Yield anchors that cover an entry. Only the next and the newest few hundred are read, to bound the work."""
    if anchored_size(snapshot.state) > position:
        following = snapshot.following(position, Anchor.kind)
        newest = (
            snapshot.entry(n) for _ in islice(following, 1) for n in snapshot.positions(Anchor.kind, _MOST_ANCHORS)
        )
        for _, anchor in chain(islice(following, _MOST_ANCHORS), newest):
            if isinstance(anchor, Anchor) and anchor.size > position:
                yield anchor


def best_anchor(snapshot: Snapshot, position: int, quorum: Quorum) -> Anchor | None:
    """Return the first anchor that covers an entry and meets the quorum, or else the first that covers it, or None."""
    first = None
    for anchor in anchors_holding(snapshot, position):
        with blaming(f"entry {anchor.position}"):
            if quorum.met_at({**anchor.cosigned, **foreign_cosignatures(anchor.note, quorum.witnesses)}) is not None:
                return anchor
        first = first or anchor
    return first


def counted_time(snapshot: Snapshot, design: Design, leaf: Leaf) -> int:
    """Return the time by which a study judges an entry, as its receipt shows that."""
    quorum = quorum_needed(snapshot.state, design, leaf.index)
    anchor = best_anchor(snapshot, leaf.index, quorum) if design.needs_proof else None
    return design.counted_time(leaf.time, quorum.met_at(anchor.cosigned) if anchor else None)


def make_receipt(snapshot: Snapshot, position: int, quorum: Quorum, log_key: PrivateKey | None = None) -> bytes:
    """Return the receipt of an entry. With an anchor or the log key, its bytes do not change as the log grows.

    Raises NotFoundError if there is no such entry, and VerificationError if the file is damaged.
    """
    snapshot.proven_leaf_hash(position)
    leaf, body = snapshot.stored(position, _MAX_BODY_BYTES)
    anchor, checkpoint = best_anchor(snapshot, position, quorum), snapshot.checkpoint
    with blaming(f"entry {position}"):
        if body is not None:
            snapshot.leaf(position).check_body(body)
        if anchor:
            checkpoint = Checkpoint.open(anchor.note.encode(), snapshot.log)
            snapshot.check_extends(checkpoint.size, checkpoint.root)
        elif log_key and position + 1 < checkpoint.size:
            snapshot.check_extends(position + 1, root := snapshot.root_at(position + 1))
            checkpoint = Checkpoint.sign(position + 1, root, snapshot.log, log_key)
    enclosure = Enclosure(
        log=snapshot.log.text,
        leaf=leaf.decode(),
        body=None if body is None else body.decode(errors="replace"),
        witnesses=anchor.witnesses if anchor else (),
        tokens=anchor.tokens if anchor else (),
    )
    hashes = merkle.prove_inclusion(snapshot.hash_at, position, checkpoint.size)
    return InclusionProof(canonical.encode(enclosure), position, hashes, checkpoint.note).encode()


def check_receipt(unverified: bytes, trust: Trust, memory: Memory | None = None) -> Receipt:
    """Return what a receipt proves. Raises VerificationError if it is false or does not meet the reader's policy.

    Without a policy, the public keys in the receipt are believed, unless `memory` has another for its log.
    """
    with blaming("the receipt"):
        proof = InclusionProof.parse(unverified)
        enclosure = canonical.decode(proof.extra, Enclosure)
        log, stored_leaf = VerifierKey.parse(enclosure.log), enclosure.leaf.encode()
        trust.check_log(log)
        if memory and (known := memory.recall(name_of_log(log))) and known.log != log:
            raise VerificationError(f"its key is not the one that you saw before, {known.log.text}")
        checkpoint = Checkpoint.open(proof.note, log)
        merkle.check_inclusion(
            proof.hashes, merkle.leaf_hash(stored_leaf), proof.index, checkpoint.size, checkpoint.root
        )
        leaf = canonical.decode(stored_leaf, Leaf)
        if leaf.index != proof.index:
            raise RefusedError(f"its leaf was logged as entry {leaf.index}")
        leaf.check_signature(log)
        body = None if enclosure.body is None else parse_body(leaf, enclosure.body.encode())
        named = map(parse_witness_key, enclosure.witnesses)
        note = Note.parse(proof.note)
        instants = {key: cosigned_at(note, key) for key in (trust.policy.witnesses if trust.policy else named)}
        cosigned = {key: instant for key, instant in instants.items() if instant is not None}
        if trust.quorum.met_at(cosigned) is None:
            raise VerificationError(trust.explain_shortfall("your policy's quorum did not cosign its checkpoint"))
        summary = body.describe() if body else "(its body is too large to enclose)"
    stamped = min(trust.stamped_at(enclosure.tokens, proof.note), default=None)
    return Receipt(log, checkpoint, leaf, body, summary, cosigned, stamped, len(enclosure.tokens))
