"""The leaf: an entry's place in the chain, and its author's signature on its body."""

from hashlib import sha256
from typing import Annotated

from msgspec import Meta

from ledger.errors import RefusedError
from ledger.times import END_OF_TIME
from ledger.tlog import ed25519
from ledger.tlog.canonical import Canonical, Count, Sha256
from ledger.tlog.merkle import HASH_SIZE, leaf_hash
from ledger.tlog.note import VerifierKey

NEWEST_FORMAT = 3
PublicKey = Annotated[bytes, Meta(min_length=32, max_length=32)]
Instant = Annotated[int, Meta(ge=0, lt=END_OF_TIME, description="Microseconds since 1970, UTC.")]


class Leaf(Canonical, frozen=True):
    """What the Merkle tree hashes for each entry."""

    format: Count
    index: Count
    previous: Sha256
    time: Instant
    kind: Annotated[str, Meta(max_length=64)]
    author: PublicKey
    body_sha256: Sha256
    signature: Annotated[bytes, Meta(min_length=64, max_length=64)]

    def check_body(self, body: bytes) -> None:
        """Raise RefusedError unless `body` has the digest that this leaf states."""
        if sha256(body).hexdigest() != self.body_sha256:
            raise RefusedError("its body is not the one that its author signed")

    def check_signature(self, log: VerifierKey) -> None:
        """Raise RefusedError unless the author signed this entry for this log."""
        message = statement(log, self.kind, self.body_sha256, self.format)
        if not ed25519.is_signed(self.author, message, self.signature):
            raise RefusedError("its author's signature is false, or was made for another ledger")


def statement(log: VerifierKey, kind: str, body_sha256: str, version: int) -> bytes:
    """Return the bytes that an author signs. They omit the index, so that authors need not wait for each other."""
    return f"prospective-ledger entry v{version}\n{log.text}\n{kind}\n{body_sha256}\n".encode()


class Chain:
    """The end of a chain of leaves: the size, hash and time that the next leaf must follow."""

    def __init__(self, size: int = 0, last_hash: bytes = bytes(HASH_SIZE), time: int = 0) -> None:
        self.size, self.last_hash, self.time = size, last_hash, time

    def extend(self, leaf: Leaf, stored: bytes) -> None:
        """Add a leaf, which was parsed from `stored`. Raises RefusedError unless it continues the chain."""
        if not 1 <= leaf.format <= NEWEST_FORMAT:
            raise RefusedError(f"it claims format {leaf.format}, which this program does not know")
        if leaf.index != self.size:
            raise RefusedError(f"it was logged as entry {leaf.index}, so entries were moved")
        if leaf.previous != self.last_hash.hex():
            raise RefusedError("it does not chain to the entry before it, so one of the two was changed")
        if leaf.time < self.time:
            raise RefusedError("its log time is earlier than that of the entry before it")
        self.size, self.last_hash, self.time = self.size + 1, leaf_hash(stored), leaf.time
