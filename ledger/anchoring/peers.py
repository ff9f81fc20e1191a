"""The witnesses and timestamp authorities that this user has chosen for a ledger.

They are kept beside the log key and never in an entry, so that no other member can make this machine call a host.
"""

from collections.abc import Sized
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from ledger.errors import RefusedError
from ledger.files import created
from ledger.kinds.anchors import MAX_TOKENS
from ledger.kinds.plans import MAX_WITNESSES
from ledger.tlog.note import COSIGNER, VerifierKey
from ledger.tlog.policy import Cosigned, Quorum, majority_of
from ledger.wording import quoted


@dataclass(frozen=True)
class Need:
    """The outside evidence that an entry should have."""

    quorum: Quorum
    tokens: int = 0

    def __bool__(self) -> bool:
        return bool(self.quorum.threshold or self.tokens)

    def is_met(self, cosigned: Cosigned, tokens: Sized) -> bool:
        return self.quorum.met_at(cosigned) is not None and len(tokens) >= self.tokens


class Peers(msgspec.Struct, forbid_unknown_fields=True):
    witnesses: dict[str, str] = {}  # each one's URL, by its verifier key
    authorities: dict[str, str] = {}  # each one's root certificates in PEM, by its URL

    @classmethod
    def load(cls, path: Path) -> "Peers":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()
        except (msgspec.DecodeError, UnicodeError) as error:
            raise RefusedError(f"{path} is damaged: {error}") from error

    def save(self, path: Path) -> None:
        if len(self.witnesses) > MAX_WITNESSES or len(self.authorities) > MAX_TOKENS:
            raise RefusedError(f"a ledger may use {MAX_WITNESSES} witnesses and {MAX_TOKENS} authorities at most")
        with created(path, 0o600, replace=True) as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @property
    def witness_keys(self) -> tuple[VerifierKey, ...]:
        return tuple(VerifierKey.parse(key, COSIGNER) for key in self.witnesses)

    @property
    def everyone(self) -> Need:
        return Need(Quorum(len(self.witnesses), self.witness_keys), len(self.authorities))

    def need(self, of_study: Quorum) -> Need:
        """The study's witnesses, or else most of those in use here, or else one timestamp if any is to be had."""
        quorum = of_study if of_study.threshold else Quorum(majority_of(len(self.witnesses)), self.witness_keys)
        return Need(quorum, tokens=int(bool(self.authorities) and not quorum.threshold))


def check_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
    except ValueError:
        sound = False
    if not (sound and url.isascii() and url.isprintable() and " " not in url):
        raise RefusedError(f"{quoted(url)} is not a URL like https://witness.example.com, with no user name")
    return url
