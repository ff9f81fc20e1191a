"""Checks of Ed25519 keys and signatures, by libsodium."""

from nacl.bindings import crypto_core_ed25519_is_valid_point, crypto_sign_open
from nacl.exceptions import BadSignatureError

from ledger.errors import RefusedError


def check_public_key(key: bytes) -> None:
    """Raise RefusedError unless a public key is a canonical point of prime order.

    Under a key of low order, anyone can sign anything.
    """
    if len(key) != 32 or not crypto_core_ed25519_is_valid_point(key):
        raise RefusedError("the key is not a safe Ed25519 public key: it is malformed or has a low-order part")


def is_signed(key: bytes, message: bytes, signature: bytes) -> bool:
    if len(key) != 32 or len(signature) != 64:
        return False
    try:
        crypto_sign_open(signature + message, key)
    except BadSignatureError:
        return False
    return True
