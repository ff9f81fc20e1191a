"""The Merkle tree of RFC 6962: roots, and both kinds of proof, each with its check."""

from collections.abc import Callable, Sequence
from hashlib import sha256

from ledger.errors import VerificationError

HASH_SIZE = 32
Span = tuple[int, int]
# Given a level and a leaf's index, it returns the hash of the 2**level leaves that end with that leaf.
HashReader = Callable[[int, int], bytes]


def leaf_hash(leaf: bytes) -> bytes:
    return sha256(b"\x00" + leaf).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Frontier:
    """The hashes on the right edge of a tree. They are enough to append a leaf and to compute the root."""

    def __init__(self, size: int = 0, peaks: Sequence[bytes] = ()) -> None:
        self.size = size
        self.peaks = list(peaks)

    @classmethod
    def read(cls, reader: HashReader, start: int, stop: int) -> "Frontier":
        """Return the frontier of the subtree over the leaves from `start` up to, but not including, `stop`."""
        size, peaks = stop - start, []
        while start < stop:
            level = (stop - start).bit_length() - 1
            start += 1 << level
            peaks.append(reader(level, start - 1))
        return cls(size, peaks)

    def append(self, digest: bytes) -> bytes:
        """Add a leaf's hash. Returns it, followed by the hash of each subtree that it completes."""
        completed, carry = digest, self.size
        while carry & 1:
            digest = node_hash(self.peaks.pop(), digest)
            completed += digest
            carry >>= 1
        self.peaks.append(digest)
        self.size += 1
        return completed

    def root(self) -> bytes:
        if not self.peaks:
            return sha256().digest()
        *others, digest = self.peaks
        for peak in reversed(others):
            digest = node_hash(peak, digest)
        return digest


def prove_inclusion(reader: HashReader, index: int, size: int) -> list[bytes]:
    """Return the hashes that prove leaf `index` to be in the tree of the first `size` leaves."""
    return [Frontier.read(reader, *span).root() for span in _inclusion_spans(index, size)]


def check_inclusion(proof: Sequence[bytes], digest: bytes, index: int, size: int, root: bytes) -> None:
    """Raise VerificationError unless the leaf with hash `digest` is at `index` in the tree of that size and root."""
    if len(digest) != HASH_SIZE:
        raise VerificationError("a leaf hash has 32 bytes")
    for (start, _), sibling in _paired(_inclusion_spans(index, size), proof):
        digest = node_hash(sibling, digest) if start < index else node_hash(digest, sibling)
    if digest != root:
        raise VerificationError(f"leaf {index} is not in the tree of size {size}")


def prove_consistency(reader: HashReader, old_size: int, size: int) -> list[bytes]:
    """Return the hashes that prove the tree of `old_size` leaves to be a prefix of the tree of `size`."""
    return [Frontier.read(reader, *span).root() for span in _consistency_spans(old_size, size)]


def check_consistency(proof: Sequence[bytes], old_size: int, old_root: bytes, size: int, root: bytes) -> None:
    """Raise VerificationError unless the old tree is a prefix of the new one."""
    # A proof leaves out its first subtree when that is the whole old tree.
    old = new = old_root
    for (start, stop), digest in _paired(_consistency_spans(old_size, size), proof):
        if stop == old_size:
            old = new = digest
        elif start < old_size:
            old, new = node_hash(digest, old), node_hash(digest, new)
        else:
            new = node_hash(new, digest)
    if old != old_root or new != root:
        raise VerificationError(f"the tree of size {size} does not extend the tree of size {old_size}")


def _descend(index: int, size: int) -> list[tuple[Span, Span]]:
    """Return each subtree on the way from the root down to a leaf, with its sibling."""
    start, stop, steps = 0, size, []
    while stop - start > 1:
        middle = start + (1 << ((stop - start - 1).bit_length() - 1))
        left, right = (start, middle), (middle, stop)
        steps.append((left, right) if index < middle else (right, left))
        start, stop = steps[-1][0]
    return steps


def _inclusion_spans(index: int, size: int) -> list[Span]:
    if not 0 <= index < size:
        raise VerificationError(f"a tree of size {size} has no leaf {index}")
    return [sibling for _, sibling in reversed(_descend(index, size))]


def _consistency_spans(old_size: int, size: int) -> list[Span]:
    if not 0 < old_size <= size:
        raise VerificationError(f"a tree of size {size} cannot extend one of size {old_size}")
    spans, subtree = [], (0, size)
    for child, sibling in _descend(old_size - 1, size):
        if subtree[1] == old_size:
            break
        subtree = child
        spans.append(sibling)
    if subtree[0]:
        spans.append(subtree)
    return spans[::-1]


def _paired(spans: list[Span], proof: Sequence[bytes]) -> list[tuple[Span, bytes]]:
    if len(proof) != len(spans) or any(len(digest) != HASH_SIZE for digest in proof):
        raise VerificationError(f"the proof must be {len(spans)} hashes of 32 bytes")
    return list(zip(spans, proof, strict=True))
