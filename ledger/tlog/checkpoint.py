"""C2SP checkpoints: a log's signed statement of its size and root."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable
from dataclasses import dataclass
from hashlib import sha256

from ledger.errors import RefusedError, VerificationError
from ledger.tlog.note import Note, Signer, VerifierKey, open_note, sign_note, signature_line

_TEXT = re.compile(r"(.+)\n(0|[1-9][0-9]{0,17})\n([A-Za-z0-9+/]{42}[AEIMQUYcgkosw048]=)\n(?:.+\n)*")


def origin_hash(log: VerifierKey) -> str:
    """Return the name of a log in a witness's URLs."""
    return sha256(log.name.encode()).hexdigest()


@dataclass(frozen=True)
class Checkpoint:
    size: int
    root: bytes
    note: bytes

    @property
    def text(self) -> str:
        """The signed text, without the signature lines."""
        return self.note.decode().rpartition("\n\n")[0] + "\n"

    @property
    def mark(self) -> str:
        """A bare checkpoint as one word, SIZE:SIGNATURE. Any copy of the log that reaches it has the rest."""
        return f"{self.size}:{self.note.decode().rpartition(' ')[2].strip()}"

    @classmethod
    def marked(cls, mark: str, log: VerifierKey, size: int, root_at: Callable[[int], bytes]) -> "Checkpoint":
        """Return the checkpoint of a `mark`, from a log of `size` entries. Raises VerificationError if it has none."""
        if not (match := re.fullmatch(r"([1-9][0-9]{0,17}):([A-Za-z0-9+/]{91}=)", mark)):
            raise RefusedError("--at: copy it whole from the report's command, as SIZE:SIGNATURE")
        if (earlier := int(match[1])) > size:
            raise VerificationError(f"that checkpoint counts {earlier:,} entries, and this copy has only {size:,}")
        note = f"{log.name}\n{earlier}\n{b64encode(root_at(earlier)).decode()}\n\n\u2014 {log.name} {match[2]}\n"
        try:
            return cls.open(note.encode(), log)
        except VerificationError:
            raise VerificationError(f"that checkpoint does not sign this log's first {earlier:,} entries") from None

    def bare(self) -> "Checkpoint":
        """Return this checkpoint. Raises VerificationError if it has any line beyond its text and one signature.

        The checkpoint in a ledger's file must be bare in this sense.
        """
        if self.note.count(b"\n") != 5:
            raise VerificationError("lines were added to it")
        return self

    def signed_only_by(self, log: VerifierKey) -> "Checkpoint":
        """Return this opened checkpoint without its other signature lines."""
        line = signature_line(log, Note.parse(self.note).signatures_by(log)[0])
        return Checkpoint(self.size, self.root, f"{self.text}\n".encode() + line)

    @staticmethod
    def size_in(note: bytes) -> int:
        """Return the size that a note states, or 0 if it states none. Nothing is verified."""
        match = re.match(rb".+\n([0-9]{1,15})\n", note)
        return int(match[1]) if match else 0

    @classmethod
    def sign(cls, size: int, root: bytes, log: VerifierKey, signer: Signer) -> "Checkpoint":
        text = f"{log.name}\n{size}\n{b64encode(root).decode()}\n"
        return cls(size, root, sign_note(text, log, signer))

    @classmethod
    def open(cls, unverified: bytes, log: VerifierKey) -> "Checkpoint":
        """Parse a checkpoint. Raises VerificationError unless it has the log's name and the log's signature."""
        match = _TEXT.fullmatch(open_note(unverified, log))
        if not match or match[1] != log.name:
            raise VerificationError(f"it is not a checkpoint of {log.name}")
        return cls(int(match[2]), b64decode(match[3]), unverified)
