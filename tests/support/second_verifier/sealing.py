"""Opening sealed values."""

import struct

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from .conventions import SECOND, hour, sha256, time_of, unbase64


def _decrypt(log, study_sha256, item, origin, key):
    lines = ["prospective-ledger seal v1", log, study_sha256, item["model"], origin, item["marks"]]
    sealed, associated = unbase64(item["values"]), "".join(f"{line}\n" for line in lines).encode()
    try:
        plain = ChaCha20Poly1305(key).decrypt(sealed[:12], sealed[12:], associated)
    except InvalidTag:
        return None
    return [double for (double,) in struct.iter_unpack("<d", plain)]


def unseal(log, study_sha256, item, key):
    """The doubles in a sealed item of a study of hourly prices, or None if they do not open."""
    return _decrypt(log, study_sha256, item, hour(item["first_origin"]), key)


def earlier_key(key, rounds):
    for _ in range(rounds):
        key = sha256(b"prospective-ledger earlier round\n" + key)
    return key


def unseal_round(log, study_sha256, item, round_, opening):
    """The doubles in a sealed item for this round under protocol version 3, or None if `opening` does not open them."""
    key = earlier_key(unbase64(opening["key"]), opening["round"] - round_)
    if round_ > opening["round"] or sha256(key).hex() != item["key_sha256"]:
        return None
    return _decrypt(log, study_sha256, item, time_of(item["first_origin"]) // SECOND, key)
