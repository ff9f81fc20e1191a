"""Hiding forecast values under one sealing key for each model in each study, and the entry that reveals it."""

import secrets
from contextlib import suppress
from enum import IntEnum
from functools import cache
from hashlib import sha256
from typing import Annotated

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import Meta
from msgspec.structs import replace

from ledger.entries.base import AdmissionContext, Body, Name
from ledger.entries.design import Design
from ledger.entries.forecasts import SEAL_BYTES, Attempts, check_entrant, check_seal, sealed_under
from ledger.entries.rulings import check_readable
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.errors import RefusedError
from ledger.times import hour_of
from ledger.tlog.canonical import Canonical, Sha256
from ledger.tlog.note import VerifierKey
from ledger.wording import listed

_NONCE_BYTES = 12


class Opened(IntEnum):
    YES = 0
    SEALED = 1
    BROKEN = 2


class Seal:
    """Seals and opens the values of one model in one study of one ledger. They open in no other place."""

    def __init__(self, log: VerifierKey, design: Design, model: str) -> None:
        self._place = f"prospective-ledger seal v1\n{log.text}\n{design.sha256}\n{model}\n"
        # By the sealing key's digest.
        self._ciphers = cache(lambda key: {sha256(key).hexdigest(): ChaCha20Poly1305(key)})

    def key(self, secret: bytes) -> bytes:
        """Derive the sealing key, so that there is only one secret to keep. Revealing it tells nothing of others."""
        return HKDF(SHA256(), 32, salt=None, info=self._place.encode()).derive(secret)

    def close(self, attempts: Attempts, key: bytes) -> Attempts:
        """Return the attempts with their values encrypted under a sealing key."""
        if not attempts.values:
            return attempts
        nonce = secrets.token_bytes(_NONCE_BYTES)
        sealed = nonce + ChaCha20Poly1305(key).encrypt(nonce, attempts.values, self._context(attempts))
        # A ciphertext alone can be made to open under two sealing keys, so the entry commits to the one that it used.
        return replace(attempts, values=sealed, key_sha256=sha256(key).hexdigest())

    def open(self, attempts: Attempts, key: bytes | None) -> tuple[Attempts, Opened]:
        """Return the attempts with plain values, and whether they opened. If they did not, every value is NaN."""
        if not attempts.key_sha256:
            return attempts, Opened.YES
        nonce, ciphertext = attempts.values[:_NONCE_BYTES], attempts.values[_NONCE_BYTES:]
        values, opened = (b"\xff" * (len(attempts.values) - SEAL_BYTES), Opened.BROKEN if key else Opened.SEALED)
        if key and (cipher := self._ciphers(key).get(attempts.key_sha256)):
            with suppress(InvalidTag):
                values, opened = cipher.decrypt(nonce, ciphertext, self._context(attempts)), Opened.YES
        return replace(attempts, values=values, key_sha256=None), opened

    def _context(self, attempts: Attempts) -> bytes:
        return f"{self._place}{hour_of(attempts.first_origin)}\n{attempts.marks}\n".encode()


class Opening(Canonical, frozen=True):
    model: Name
    key: Annotated[bytes, Meta(min_length=32, max_length=32)]


class Reveal(Body, frozen=True):
    """Publishes, for each model, the sealing key that opens all of its forecasts in a study."""

    kind = "reveal"
    role = "team"

    study: Name
    study_sha256: Sha256
    openings: Annotated[tuple[Opening, ...], Meta(min_length=1)]

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        check_readable(state, design, context.time)
        for opening in self.openings:
            model = opening.model
            check_entrant(state, design, model, context.member)
            if not sealed_under(state, design, model) or revealed(state, design, model):
                raise RefusedError(f"{model} has nothing sealed in {self.study}")
            check_seal(state, design, model, sha256(opening.key).hexdigest())
            state.put(_reveal_row(design, model), b"%d " % context.position + opening.key)

    def describe(self) -> str:
        return f"{self.study}: {listed(opening.model for opening in self.openings)}"


def revealed(state: State, design: Design, model: str) -> tuple[int, bytes] | None:
    """Return the position of the entry that revealed a model's sealing key, and that key, or None if none has."""
    position, _, key = (state.get(_reveal_row(design, model)) or b"").partition(b" ")
    return (int(position), key) if position.isdigit() and len(key) == 32 else None


def still_sealed(state: State, design: Design) -> list[str]:
    """Return the models that have sealed forecasts in a study and have not revealed them."""
    return [m for m in design.models if sealed_under(state, design, m) and not revealed(state, design, m)]


def _reveal_row(design: Design, model: str) -> str:
    return f"reveal/{design.name}/{model}"
