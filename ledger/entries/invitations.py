"""The entries that invite someone, by a one-time key, and that use or cancel an invitation."""

from ledger.entries.base import AdmissionContext, Body, Role, check_name
from ledger.entries.members import MEMBERS, Member, claim_key, holder_of, retired_by, retirement
from ledger.entries.state import Register, State
from ledger.errors import ConflictError, NotAllowedError, RefusedError
from ledger.times import SECOND, show_instant
from ledger.tlog import canonical
from ledger.tlog.leaf import Instant, PublicKey
from ledger.tlog.note import COSIGNER, VerifierKey, check_key_name
from ledger.wording import listed

_HOLDER = "the invitation of "  # no member's name has a space, so a one-time key signs nothing but its `join`


class Invitation(Body, frozen=True, omit_defaults=True):
    """Lets the holder of a one-time key join under a name, with some roles or, without any, as a witness.

    It replaces any earlier invitation of that name, and lapses when the key that signed it is retired.
    """

    kind = "invitation"
    role = "admin"
    since = 3

    name: str
    key: PublicKey
    expires: Instant
    roles: tuple[Role, ...] = ()

    def admit(self, state: State, context: AdmissionContext) -> None:
        if self.roles:
            check_name(self.name, "member")
            _check_no_member(state, self.name)
        check_key_name(self.name)
        if list(self.roles) != sorted(set(self.roles)):
            raise RefusedError("roles must be in alphabetical order, each once")
        if self.expires <= context.time:
            raise RefusedError("an invitation must expire after it is logged")
        claim_key(state, self.key, _HOLDER + self.name)
        state.put(_inviter_row(self.key), context.author)
        INVITATIONS.put(state, self.name, context)

    def describe(self) -> str:
        return f"of {self.name} as {listed(self.roles or ['witness'])}, until {self.until}"

    @property
    def until(self) -> str:
        return show_instant(self.expires // SECOND * SECOND)


INVITATIONS = Register("invitation", Invitation, "`ledger invitation list` shows them")


class Join(Body, frozen=True):
    """Uses an invitation, whose one-time key signs it. `key` is the newcomer's own."""

    kind = "join"
    since = 3

    name: str
    key: PublicKey

    def admit(self, state: State, context: AdmissionContext) -> None:
        invitation = open_invitation(state, context.author, context.time)
        if self.name != invitation.name:
            raise NotAllowedError(f"the invitation is for the name {invitation.name}")
        if invitation.roles:
            _check_no_member(state, self.name)
            member = Member(self.name, self.key, invitation.roles)
            member.admit(state, context._replace(member=self.name, stored_body=canonical.encode(member)))
        else:
            _ = self.witness  # which checks the key
        state.put(retirement(invitation.key), b"%d" % context.position)

    def describe(self) -> str:
        return f"of {self.name}"

    @property
    def witness(self) -> VerifierKey:
        """The newcomer's cosignature key, if it was invited as a witness."""
        return VerifierKey(self.name, self.key, COSIGNER)


class Cancellation(Body, frozen=True):
    """Withdraws an invitation that has not been used."""

    kind = "cancellation"
    role = "admin"
    since = 3

    name: str
    key: PublicKey

    def admit(self, state: State, context: AdmissionContext) -> None:
        if INVITATIONS.require(state, self.name).body.key != self.key:
            raise RefusedError(f"key is not that of the newest invitation of {self.name}")
        _check_unspent(state, self.key)
        state.put(retirement(self.key), b"%d" % context.position)

    def describe(self) -> str:
        return f"of the invitation of {self.name}"


def open_invitation(state: State, key: bytes, now: int) -> Invitation:
    """Return the invitation that a one-time key can use at an instant. Raises NotAllowedError if there is none."""
    holder = holder_of(state, key) or ""
    if not holder.startswith(_HOLDER):
        raise NotAllowedError("this ledger has no such invitation")
    _check_unspent(state, key)
    newest = INVITATIONS.require(state, holder.removeprefix(_HOLDER))
    if newest.body.key != key:
        raise NotAllowedError(f"entry {newest.entry} replaced this invitation with a newer one; ask an admin for that")
    if lapsed := lapsed_by(state, key):
        raise NotAllowedError(f"entry {lapsed} retired the key that made this invitation; ask an admin for another")
    if now > newest.body.expires:
        raise NotAllowedError(f"the invitation expired at {newest.body.until}; ask an admin for another")
    return newest.body


def lapsed_by(state: State, key: bytes) -> int:
    """Return the position of the entry that retired the admin's key behind a one-time key, or 0 if none has.

    A replaced key counts like a revoked one, or whoever stole it could keep a way in.
    """
    return retired_by(state, state.get(_inviter_row(key)) or b"")


def _inviter_row(key: bytes) -> str:
    return f"inviter/{key.hex()}"


def _check_unspent(state: State, key: bytes) -> None:
    if spent := retired_by(state, key):
        raise NotAllowedError(f"entry {spent} has already used or withdrawn this invitation")


def _check_no_member(state: State, name: str) -> None:
    if MEMBERS.get(state, name):
        raise ConflictError(f"{name} is already a member; choose another name, or see `ledger member`")
