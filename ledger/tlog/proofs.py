"""The two C2SP texts that carry a Merkle proof and a checkpoint: a receipt, and a request to a witness."""

import re
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass

from ledger.errors import VerificationError

PROOF_HEADER = b"c2sp.org/tlog-proof@v1\n"
_NUMBER = rb"(0|[1-9][0-9]{0,17})\n"
_PROOF_AND_NOTE = rb"((?:[A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=\n){0,63})\n(.+)"
_EXTRA = rb"(?:extra ([A-Za-z0-9+/]*={0,2})\n)?"


@dataclass(frozen=True)
class InclusionProof:
    """A `tlog-proof`. Do not trust `extra` until the leaf in it has been hashed and checked against the proof."""

    extra: bytes
    index: int
    hashes: Sequence[bytes]
    note: bytes

    def encode(self) -> bytes:
        start = b"%sextra %s\nindex %d\n" % (PROOF_HEADER, b64encode(self.extra), self.index)
        return start + _lines(self.hashes) + self.note

    @classmethod
    def parse(cls, unverified: bytes) -> "InclusionProof":
        """Parse a proof without checking it. Raises VerificationError if it is malformed."""
        pattern = re.escape(PROOF_HEADER) + _EXTRA + b"index " + _NUMBER + _PROOF_AND_NOTE
        match = re.fullmatch(pattern, unverified, re.DOTALL)
        if not match or len(match[1] or b"") % 4:
            raise VerificationError("it is not a tlog-proof, or its lines were changed")
        return cls(b64decode(match[1] or b""), int(match[2]), _hashes(match[3]), match[4])


@dataclass(frozen=True)
class CosignRequest:
    """The body of `add-checkpoint` in `tlog-witness`."""

    old_size: int
    hashes: Sequence[bytes]
    note: bytes

    def encode(self) -> bytes:
        return b"old %d\n" % self.old_size + _lines(self.hashes) + self.note

    @classmethod
    def parse(cls, unverified: bytes) -> "CosignRequest":
        """Parse a request without checking it. Raises VerificationError if it is malformed."""
        match = re.fullmatch(b"old " + _NUMBER + _PROOF_AND_NOTE, unverified, re.DOTALL)
        if not match:
            raise VerificationError("expected an old size, up to 63 proof lines, a blank line and a checkpoint")
        return cls(int(match[1]), _hashes(match[2]), match[3])


def _lines(hashes: Sequence[bytes]) -> bytes:
    return b"".join(b64encode(digest) + b"\n" for digest in hashes) + b"\n"


def _hashes(lines: bytes) -> list[bytes]:
    return [b64decode(line) for line in lines.split()]
