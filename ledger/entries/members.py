"""The entries that found a ledger, enrol its members, and rotate, revoke or recover their signing keys."""

from functools import cached_property
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from ledger.entries.base import ROLES, AdmissionContext, Body, Name, Role, check_name
from ledger.entries.state import Register, State
from ledger.errors import NotAllowedError, RefusedError
from ledger.tlog import canonical, ed25519
from ledger.tlog.leaf import PublicKey
from ledger.tlog.note import VerifierKey
from ledger.wording import listed

# The holder that the state records for the log key, so that no member can claim it. It is not a valid member's name.
_THE_LOG = b"the log itself"


class Member(Body, frozen=True):
    """Enrols a member, or gives one more roles. It lists every role that the member then has."""

    kind = "member"
    role = "admin"

    name: Name
    key: PublicKey
    roles: Annotated[tuple[Role, ...], Meta(min_length=1)]

    def admit(self, state: State, context: AdmissionContext) -> None:
        check_name(self.name, "member")
        if list(self.roles) != sorted(set(self.roles)):
            raise RefusedError("roles must be in alphabetical order, each once")
        if known := MEMBERS.get(state, self.name):
            if known.body.key != self.key:
                raise RefusedError(f"the member {self.name} has another key; choose another name")
            if not set(self.roles) > set(known.body.roles):
                raise RefusedError(f"the entry must keep every role that {self.name} has, and add one")
        else:
            claim_key(state, self.key, self.name)
        MEMBERS.put(state, self.name, context)

    def describe(self) -> str:
        return f"{self.name} as {listed(self.roles)}"


MEMBERS = Register("member", Member, "an admin can enrol one with `ledger member add`")


class Genesis(Body, frozen=True, dict=True):
    """Names the ledger and its log key. Its author is the founder, who has every role."""

    kind = "genesis"

    origin: Annotated[str, Meta(max_length=255)]
    log_key: PublicKey
    founder: Name

    @cached_property
    def log(self) -> VerifierKey:
        return VerifierKey(self.origin, self.log_key)

    def admit(self, state: State, context: AdmissionContext) -> None:
        if context.position:
            raise RefusedError("only the first entry founds a ledger")
        state.put(_holder_row(self.log.key), _THE_LOG)
        founder = Member(self.founder, context.author, ROLES)
        founder.admit(state, context._replace(stored_body=canonical.encode(founder)))

    def describe(self) -> str:
        return f"{self.origin}, founded by {self.founder}"


class KeyChange(Body, frozen=True, omit_defaults=True):
    """Retires a signing key from the next entry on, and may name its successor. What it signed before stands."""

    kind = "key"

    member: Name
    old_key: PublicKey
    new_key: PublicKey | None = None

    def admit(self, state: State, context: AdmissionContext) -> None:
        member = MEMBERS.require(state, self.member).body
        if context.member != self.member:
            authorise(state, context.author, "admin")
        if self.old_key != member.key:
            raise RefusedError(f"old_key is not the newest key of {self.member}")
        if not retired_by(state, self.old_key):
            state.put(retirement(self.old_key), b"%d" % context.position)
        elif not self.new_key:
            raise RefusedError(f"the key of {self.member} is already revoked")
        if self.new_key:
            claim_key(state, self.new_key, self.member)
            MEMBERS.put(state, self.member, context, canonical.encode(replace(member, key=self.new_key)))
        elif context.member == self.member and "admin" in member.roles:
            # This leaves at least one admin who can recover the others' signing keys.
            raise RefusedError("an admin's key can be rotated, but only another admin can revoke it")

    def describe(self) -> str:
        return f"of {self.member} {'replaced' if self.new_key else 'revoked'}"


def member_name(state: State, key: bytes) -> str | None:
    """Return the member whose public key this is or was, or None."""
    holder = holder_of(state, key)
    return None if holder is None or " " in holder else holder


def holder_of(state: State, key: bytes) -> str | None:
    """Return the member, or in several words the log or the invitation, that has ever had a public key."""
    holder = state.get(_holder_row(key))
    return None if holder is None else holder.decode(errors="replace")


def authorise(state: State, key: bytes, role: Role | None) -> str:
    """Return the member who holds a public key. Raises NotAllowedError if it is unknown or retired, or lacks `role`."""
    name = member_name(state, key)
    if name is None:
        raise NotAllowedError("the signing key is not a member's; an admin can enrol it with `ledger member add`")
    if retired := retired_by(state, key):
        raise NotAllowedError(
            f"entry {retired} retired this key of {name}; use the key that replaced "
            "it, or ask an admin for `ledger member recover`"
        )
    if role and role not in MEMBERS.require(state, name).body.roles:
        raise NotAllowedError(f"{name} lacks the {role} role; an admin can give it with `ledger member add`")
    return name


def is_in_force(state: State, key: bytes) -> bool:
    return member_name(state, key) is not None and not retired_by(state, key)


def claim_key(state: State, key: bytes, name: str) -> None:
    """Record the holder of a public key. Raises RefusedError if it is unsafe or has ever had a holder.

    So a retired key can never come back.
    """
    ed25519.check_public_key(key)
    if holder := holder_of(state, key):
        raise RefusedError(f"that key already belongs to {holder}")
    state.put(_holder_row(key), name.encode())


def retired_by(state: State, key: bytes) -> int:
    """Return the position of the entry that retired a public key, or 0 if none has."""
    return state.number(retirement(key))


def retired_keys(state: State) -> dict[str, list[bytes]]:
    """Return the public keys that have been retired, oldest first, by the member who had them."""
    found: dict[str, list[bytes]] = {}
    for key in sorted(map(bytes.fromhex, state.names("retired/")), key=lambda key: retired_by(state, key)):
        if name := member_name(state, key):
            found.setdefault(name, []).append(key)
    return found


def retirement(key: bytes) -> str:
    """Return the name of the state's row that records a public key's retirement."""
    return f"retired/{key.hex()}"


def _holder_row(key: bytes) -> str:
    return f"key/{key.hex()}"
