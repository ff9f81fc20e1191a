"""Hiding forecast values until the cutoff, under one key for each model in each study."""

import os
from contextlib import suppress
from enum import IntEnum
from functools import cache
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec.structs import replace

from ledger.kinds.design import Design
from ledger.kinds.forecasts import SEAL_BYTES, Attempts
from ledger.times import hour_of
from ledger.tlog.note import VerifierKey

_NONCE_BYTES = 12


class Opened(IntEnum):
    YES = 0
    SEALED = 1
    BROKEN = 2


class Seal:
    """A model's place in a study in a ledger. Values sealed for one place open in no other."""

    def __init__(self, log: VerifierKey, design: Design, model: str) -> None:
        self._place = f"prospective-ledger seal v1\n{log.text}\n{design.sha256}\n{model}\n"
        self._ciphers = cache(lambda key: {sha256(key).hexdigest(): ChaCha20Poly1305(key)})  # by the key's digest

    def key(self, secret: bytes) -> bytes:
        """Derived, so that there is one secret to keep. Revealing it tells nothing of the others."""
        return HKDF(SHA256(), 32, salt=None, info=self._place.encode()).derive(secret)

    def close(self, attempts: Attempts, key: bytes) -> Attempts:
        if not attempts.values:
            return attempts
        nonce = os.urandom(_NONCE_BYTES)
        sealed = nonce + ChaCha20Poly1305(key).encrypt(nonce, attempts.values, self._context(attempts))
        # A ciphertext alone can be made to open under two keys, so the entry commits to its key.
        return replace(attempts, values=sealed, key_sha256=sha256(key).hexdigest())

    def open(self, attempts: Attempts, key: bytes | None) -> tuple[Attempts, Opened]:
        """The attempts with plain values, which are all NaN unless they opened."""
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
