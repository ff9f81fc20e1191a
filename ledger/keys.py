"""Private keys, kept outside the ledger in files that only their owner can read."""

import os
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.errors import RefusedError
from ledger.files import created
from ledger.kinds.base import check_name
from ledger.tlog.note import VerifierKey

DEFAULT_KEY = "default"
PrivateKey = Ed25519PrivateKey


def public_key(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


class Keyring:
    """A folder of members' keys, found by name, and of log keys, found by their public half."""

    def __init__(self, home: Path) -> None:
        self.home = home

    def member_path(self, name: str) -> Path:
        check_name(name, "key")
        return self.home / "keys" / f"{name}.pem"

    def log_path(self, key: bytes) -> Path:
        return self.home / "logs" / f"{key.hex()}.pem"

    def new_member_key(self, name: str) -> PrivateKey:
        key, path = PrivateKey.generate(), self.member_path(name)
        try:
            self._save(key, path)
        except FileExistsError as error:
            raise RefusedError(
                f"{path} already holds a key, and is never replaced; choose another name"
            ) from error
        return key

    def member_key(self, name: str, *, create: bool = False) -> PrivateKey:
        path = self.member_path(name)
        if create and not path.exists():
            with suppress(FileExistsError):  # another process made it first
                self._save(PrivateKey.generate(), path)
        return _load(path, f"there is no key at {path}; check --key and LEDGER_HOME, or run `ledger key new`")

    def save_log_key(self, key: PrivateKey) -> None:
        self._save(key, self.log_path(public_key(key)))

    def log_key(self, log: VerifierKey) -> PrivateKey:
        path = self.log_path(log.key)
        key = _load(
            path, f"writing to {log.name} needs its log key, which is not at {path}; check LEDGER_HOME"
        )
        if public_key(key) != log.key:
            raise RefusedError(f"{path} holds another key than the log key of {log.name}")
        return key

    def _save(self, key: PrivateKey, path: Path) -> None:
        for folder in (self.home, path.parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        with created(path, 0o600) as draft:
            draft.write_bytes(key.private_bytes(encoding, form, serialization.NoEncryption()))


def _load(path: Path, if_absent: str) -> PrivateKey:
    if not path.is_file():
        raise RefusedError(if_absent)
    if os.name == "posix" and path.stat().st_mode & 0o077:
        raise RefusedError(f"other users have access to the private key; run `chmod 600 {path}`")
    try:
        key = serialization.load_pem_private_key(path.read_bytes(), password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, PrivateKey):
        raise RefusedError(f"{path} is not an unencrypted Ed25519 private key in PEM form")
    return key
