"""Checks of ML-DSA-44 signatures, by `cryptography`. Older releases and some builds of it lack them."""

from functools import cache

KEY_BYTES = 1312


@cache
def is_available() -> bool:
    from cryptography.exceptions import UnsupportedAlgorithm

    try:
        is_signed(bytes(KEY_BYTES), b"", b"")
    except (ImportError, UnsupportedAlgorithm):
        return False
    return True


def is_signed(key: bytes, message: bytes, signature: bytes) -> bool:
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.mldsa import MLDSA44PublicKey

    try:
        MLDSA44PublicKey.from_public_bytes(key).verify(signature, message)
    except InvalidSignature:
        return False
    return True
