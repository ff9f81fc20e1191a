"""C2SP cosignatures: a witness's timed statement that a checkpoint extends all that it has seen."""

from base64 import b64decode
from collections.abc import Iterable

from ledger.errors import VerificationError
from ledger.times import END_OF_TIME, SECOND
from ledger.tlog import ed25519, mldsa
from ledger.tlog.note import ForeignKey, Note, Signer, VerifierKey, signature_line


def cosign(text: str, witness: VerifierKey, signer: Signer, instant: int) -> bytes:
    """Return the line in which a witness cosigns a checkpoint's text at `instant`."""
    seconds = instant // SECOND
    return signature_line(witness, seconds.to_bytes(8) + signer.sign(_message(text, seconds)))


def cosigned_at(note: Note, witness: VerifierKey) -> int | None:
    """Return when a witness cosigned a checkpoint, or None. Raise VerificationError on a false Ed25519 line."""
    if isinstance(witness, ForeignKey):
        return _foreign_cosigned_at(note, witness)
    instants = []
    for signature in note.signatures_by(witness):
        seconds = int.from_bytes(signature[:8])
        if not ed25519.is_signed(witness.key, _message(note.text, seconds), signature[8:]):
            raise VerificationError(f"its cosignature by {witness.name} is false")
        if not 0 < seconds * SECOND < END_OF_TIME:
            raise VerificationError(f"its cosignature by {witness.name} has no plausible time")
        instants.append(seconds * SECOND)
    return min(instants, default=None)


def foreign_cosignatures(note: str, witnesses: Iterable[VerifierKey]) -> dict[VerifierKey, int]:
    """Return when each witness with a `ForeignKey` cosigned a checkpoint. An anchor need not list those witnesses."""
    foreign = [witness for witness in witnesses if isinstance(witness, ForeignKey)]
    if not foreign:
        return {}
    parsed = Note.parse(note.encode())
    return {witness: instant for witness in foreign if (instant := cosigned_at(parsed, witness)) is not None}


def _foreign_cosigned_at(note: Note, witness: ForeignKey) -> int | None:
    """Return when an ML-DSA witness cosigned, or None.

    A false line is not an error, because it may have been logged unchecked. It just does not count, and nor does a
    line with the time 0.
    """
    log_name, size, root, *_ = note.text.split("\n")
    names = [witness.name.encode(), log_name.encode()]
    if not witness.can_be_checked or max(map(len, names)) > 255:
        return None
    cosigner, log = (bytes([len(name)]) + name for name in names)
    tree = bytes(8) + int(size).to_bytes(8) + b64decode(root)  # a checkpoint is the subtree that starts at 0
    instants = [
        instant
        for signature in note.signatures_by(witness)
        if 0 < (instant := int.from_bytes(signature[:8]) * SECOND) < END_OF_TIME
        and mldsa.is_signed(witness.key, b"subtree/v1\n\0" + cosigner + signature[:8] + log + tree, signature[8:])
    ]
    return min(instants, default=None)


def _message(text: str, seconds: int) -> bytes:
    return f"cosignature/v1\ntime {seconds}\n{text}".encode()
