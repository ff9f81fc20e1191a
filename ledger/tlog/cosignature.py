"""C2SP cosignatures: a witness's timed statement that a checkpoint extends all that it has seen."""

from ledger.errors import VerificationError
from ledger.times import END_OF_TIME, SECOND
from ledger.tlog import ed25519
from ledger.tlog.note import Note, Signer, VerifierKey, signature_line


def cosign(text: str, witness: VerifierKey, signer: Signer, instant: int) -> bytes:
    """The signature line for a checkpoint's text."""
    seconds = instant // SECOND
    return signature_line(witness, seconds.to_bytes(8) + signer.sign(_message(text, seconds)))


def cosigned_at(note: Note, witness: VerifierKey) -> int | None:
    """The instant at which a witness cosigned, or None if it did not. Raises on a false cosignature."""
    instants = []
    for signature in note.signatures_by(witness):
        seconds = int.from_bytes(signature[:8])
        if not ed25519.is_signed(witness.key, _message(note.text, seconds), signature[8:]):
            raise VerificationError(f"its cosignature by {witness.name} is false")
        if not 0 < seconds * SECOND < END_OF_TIME:
            raise VerificationError(f"its cosignature by {witness.name} has no plausible time")
        instants.append(seconds * SECOND)
    return min(instants, default=None)


def _message(text: str, seconds: int) -> bytes:
    return f"cosignature/v1\ntime {seconds}\n{text}".encode()
