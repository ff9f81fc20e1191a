"""Private keys, kept outside the ledger in OpenSSH files that only their owner can read."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from click import get_app_dir
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.entries.base import check_name
from ledger.errors import RefusedError
from ledger.files import created, make_private
from ledger.tlog.note import VerifierKey

DEFAULT_KEY = "default"
PrivateKey = Ed25519PrivateKey


def public_key(key: PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def usual_home(given: str | os.PathLike[str] | None = None) -> Path:
    """Return the folder of private keys: the one given, or else LEDGER_HOME, or else the system's usual place."""
    if home := given or os.environ.get("LEDGER_HOME"):
        return Path(home).expanduser()
    return Path(get_app_dir("prospective-ledger"))


class Keyring:
    """A folder of private keys.

    `unlock` returns the passphrase of a file, and `lock_with` is the passphrase for new files. Methods raise
    RefusedError if a key that they need is absent or cannot be loaded.
    """

    def __init__(self, home: Path, unlock: Callable[[Path], str] = lambda path: "", lock_with: str = "") -> None:
        self.home, self._unlock, self._lock_with = home, unlock, lock_with
        self._loaded: dict[Path, PrivateKey] = {}

    def member_path(self, name: str, generation: int = 1) -> Path:
        check_name(name, "key")
        return self.home / "keys" / (f"{name}~{generation}.key" if generation > 1 else f"{name}.key")

    def log_path(self, key: bytes) -> Path:
        return self.home / "logs" / f"{key.hex()}.key"

    @property
    def sealing_path(self) -> Path:
        return self.home / "sealing.key"

    def new_member_key(self, name: str) -> PrivateKey:
        """Make and return a signing key. Raises RefusedError if the name already has one.

        The sealing secret is made too if it is absent, so that one backup made now holds both.
        """
        path = self.member_path(name)
        if path.exists():
            raise RefusedError(f"{path} already holds a key, and is never replaced; choose another name")
        self.provide(self.sealing_path)
        return self.load(self.provide(path))

    def member_keys(self, name: str) -> Iterator[PrivateKey]:
        """Return a name's signing keys, newest first. Rotation keeps the old ones, which other ledgers may know."""
        paths = self._generations(name)
        if not paths:
            raise RefusedError(
                f"there is no key at {self.member_path(name)}; check --key and LEDGER_HOME, or run `ledger key new`"
            )
        return map(self.load, reversed(paths))

    def next_member_key(self, name: str) -> PrivateKey:
        """Make and return the signing key that succeeds a name's newest."""
        return self.load(self.provide(self.member_path(name, len(self._generations(name)) + 1)))

    def log_key(self, log: VerifierKey) -> PrivateKey:
        """Return the private key that signs a log's checkpoints."""
        path = self.log_path(log.key)
        if not path.is_file():
            raise RefusedError(f"writing to {log.name} needs its log key, which is not at {path}; check LEDGER_HOME")
        if public_key(key := self.load(path)) != log.key:
            raise RefusedError(f"{path} holds another key than the log key of {log.name}")
        return key

    def sealing_secret(self, path: Path | None = None) -> bytes:
        """Return the secret from which sealing keys are derived, from its usual file or another.

        It belongs to the folder and to no signing key, so it outlives every rotation and recovery.
        """
        if not (path := path or self.sealing_path).is_file():
            raise RefusedError(f"the sealing secret is not at {path}; restore it from your backup")
        return self.load(path).private_bytes_raw()

    def provide(self, path: Path) -> Path:
        """Make a private key at `path` unless there is one, and return the path."""
        if not path.exists():
            with suppress(FileExistsError):  # another process was quicker
                self.save(PrivateKey.generate(), path)
        return path

    def make_folder(self, folder: Path) -> None:
        make_private(self.home, folder)

    def save(self, key: PrivateKey, path: Path) -> None:
        self.make_folder(path.parent)
        lock: serialization.KeySerializationEncryption = serialization.NoEncryption()
        if self._lock_with:
            lock = serialization.BestAvailableEncryption(os.fsencode(self._lock_with))
        with created(path, 0o600) as draft:
            draft.write_bytes(key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, lock))
        self._loaded[path] = key

    def load(self, path: Path) -> PrivateKey:
        """Return the private key in a file. Raises RefusedError if other users have access, or if it does not open."""
        if path not in self._loaded:
            if os.name == "posix" and path.stat().st_mode & 0o077:
                raise RefusedError(f"other users have access to the private key; run `chmod 600 {path}`")
            self._loaded[path] = self._parse(path)
        return self._loaded[path]

    def _parse(self, path: Path) -> PrivateKey:
        data = path.read_bytes()
        try:
            key = serialization.load_ssh_private_key(data, None)
        except TypeError:
            return self._decrypt(data, path)
        except (ValueError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, PrivateKey):
            raise RefusedError(f"{path} is not an Ed25519 private key in OpenSSH's format")
        return key

    def _decrypt(self, data: bytes, path: Path) -> PrivateKey:
        """Try the last passphrase, and then ask for another. New files get the same one, so rotation keeps it."""
        for ask in (lambda path: self._lock_with, self._unlock):
            with suppress(ValueError, TypeError, UnsupportedAlgorithm):
                key = serialization.load_ssh_private_key(data, os.fsencode(passphrase := ask(path)))
                if isinstance(key, PrivateKey):
                    self._lock_with = self._lock_with or passphrase
                    return key
        raise RefusedError(f"{path} needs its passphrase; type it, or give it in LEDGER_PASSPHRASE")

    def _generations(self, name: str) -> list[Path]:
        return list(takewhile(Path.is_file, (self.member_path(name, generation) for generation in count(1))))
