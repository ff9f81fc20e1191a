"""The entry that rotates, revokes or recovers a member's key."""

from msgspec.structs import replace

from ledger.errors import RefusedError
from ledger.kinds.base import Body, Filing, Name
from ledger.kinds.members import MEMBERS, authorise, claim_key, retired_by, retirement
from ledger.kinds.state import State
from ledger.tlog import canonical
from ledger.tlog.leaf import PublicKey


class KeyChange(Body, frozen=True, omit_defaults=True):
    """Retires a key from the next entry on, and may name its successor. What it signed before stands."""

    kind = "key"

    member: Name
    old_key: PublicKey
    new_key: PublicKey | None = None

    def admit(self, state: State, filing: Filing) -> None:
        member = MEMBERS.require(state, self.member).body
        if filing.member != self.member:
            authorise(state, filing.author, "admin")
        if self.old_key != member.key:
            raise RefusedError(f"old_key is not the newest key of {self.member}")
        if not retired_by(state, self.old_key):
            state.put(retirement(self.old_key), b"%d" % filing.position)
        elif not self.new_key:
            raise RefusedError(f"the key of {self.member} is already revoked")
        if self.new_key:
            claim_key(state, self.new_key, self.member)
            MEMBERS.put(state, self.member, filing, canonical.encode(replace(member, key=self.new_key)))
        elif filing.member == self.member and "admin" in member.roles:
            # Someone is then always left to recover keys.
            raise RefusedError("an admin's key can be rotated, but only another admin can revoke it")

    def describe(self) -> str:
        return f"of {self.member} {'replaced' if self.new_key else 'revoked'}"
