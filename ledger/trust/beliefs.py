"""What a reader believes, apart from anything that a ledger says of itself."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ledger.errors import VerificationError
from ledger.tlog.note import ForeignKey, Note, VerifierKey
from ledger.tlog.policy import Policy, Quorum
from ledger.wording import listed

if TYPE_CHECKING:
    from cryptography.x509 import Certificate

Identities = Literal["unchecked", "log", "log and witnesses"]


@dataclass(frozen=True)
class Trust:
    """A reader's policy, the root certificates of timestamp authorities, and checkpoints that the reader kept."""

    policy: Policy | None = None
    roots: Sequence["Certificate"] = ()
    held: dict[str, bytes] = field(default_factory=dict)  # checkpoints, by the name that messages give them

    @property
    def quorum(self) -> Quorum:
        return self.policy.quorum if self.policy else Quorum()

    @property
    def identities(self) -> Identities:
        return "log and witnesses" if self.quorum.threshold else "log" if self.policy else "unchecked"

    def explain_shortfall(self, problem: str) -> str:
        """Return `problem`, the message of an unmet quorum, and name any witness whose key cannot be checked here."""
        witnesses = self.quorum.witnesses
        unchecked = [key for key in witnesses if isinstance(key, ForeignKey) and not key.can_be_checked]
        if not unchecked:
            return problem
        names = listed(f"{key.name} ({key.type_name})" for key in unchecked)
        problem += f". This installation cannot check cosignatures by {names}, so they do not count"
        if not self.quorum.is_met_by(key for key in witnesses if key not in unchecked):
            problem += ", and without them the quorum can never be met"
        return problem

    def check_log(self, log: VerifierKey) -> None:
        """Raise VerificationError if there is a policy and it does not name this log's public key."""
        if self.policy and log not in self.policy.logs:
            raise VerificationError(f"your policy does not trust the log key {log.text}")

    def stamped_at(self, tokens: Sequence[bytes], note: bytes) -> list[int]:
        """Return the instants of those tokens that verify under the roots."""
        instants = []
        if tokens and self.roots:
            from ledger.trust.timestamps import stamped_at  # slow to import

            for token in tokens:
                with suppress(VerificationError):
                    instants.append(stamped_at(token, Note.parse(note).text, self.roots))
        return instants
