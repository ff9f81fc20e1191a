"""The witnesses and timestamp authorities that this user has chosen for a ledger.

They are kept beside the log key and never in an entry, so that no other member can make this machine call a host.
"""

from pathlib import Path

import msgspec

from ledger.anchoring.needs import Need
from ledger.errors import RefusedError
from ledger.files import created
from ledger.kinds.anchors import MAX_TOKENS
from ledger.kinds.plans import MAX_WITNESSES
from ledger.tlog.note import COSIGNER, VerifierKey
from ledger.tlog.policy import Quorum, majority_of
from ledger.urls import shown_url


class Peers(msgspec.Struct, forbid_unknown_fields=True):
    witnesses: dict[str, str] = {}  # each one's URL, by its verifier key
    authorities: dict[str, str] = {}  # each one's root certificates in PEM, by its URL

    def __repr__(self) -> str:
        return f"Peers({[shown_url(url) for url in (*self.witnesses.values(), *self.authorities)]})"

    @classmethod
    def load(cls, path: Path) -> "Peers":
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()
        except (msgspec.DecodeError, UnicodeError) as error:
            raise RefusedError(f"{path} is damaged: {error}") from error

    def joined_by(self, newcomer: "Peers") -> "Peers":
        """Return these peers and the newcomer. One that is already known takes its new URL or roots."""
        joined = Peers(self.witnesses | newcomer.witnesses, self.authorities | newcomer.authorities)
        keys = joined.witness_keys
        if len({each.name for each in keys}) < len(keys) or len({each.key for each in keys}) < len(keys):
            raise RefusedError("another witness here has that name or key; see `ledger witness list`")
        if len(joined.witnesses) > MAX_WITNESSES or len(joined.authorities) > MAX_TOKENS:
            raise RefusedError(f"a ledger may use {MAX_WITNESSES} witnesses and {MAX_TOKENS} authorities at most")
        return joined

    def save(self, path: Path) -> None:
        with created(path, 0o600, replace=True) as draft:
            draft.write_bytes(msgspec.json.format(msgspec.json.encode(self)) + b"\n")

    @property
    def witness_keys(self) -> tuple[VerifierKey, ...]:
        return tuple(VerifierKey.parse(key, COSIGNER) for key in self.witnesses)

    @property
    def everyone(self) -> Need:
        return Need(Quorum(len(self.witnesses), self.witness_keys), len(self.authorities))

    @property
    def usual_need(self) -> Need:
        """What an entry needs unless a study says otherwise: most of the witnesses, or without any, a timestamp."""
        quorum = Quorum(majority_of(len(self.witnesses)), self.witness_keys)
        return Need(quorum, tokens=int(bool(self.authorities) and not self.witnesses))
