"""Drafts that rotate, recover or revoke a member's key."""

from ledger.drafts.draft import Draft, Signing
from ledger.kinds.key_changes import KeyChange
from ledger.kinds.members import MEMBERS, retired_by
from ledger.storage.snapshot import Snapshot


def draft_new_key(member: str | None, key: bytes, snapshot: Snapshot, signing: Signing) -> Draft:
    """Without a member, it is the signer's own key that is replaced."""
    known = MEMBERS.require(snapshot.state, member or signing.member)
    if known.body.key == key and not retired_by(snapshot.state, key):
        return Draft(known.entry)
    return Draft(KeyChange(known.body.name, known.body.key, key))


def draft_revocation(member: str, snapshot: Snapshot, signing: Signing) -> Draft:
    key = MEMBERS.require(snapshot.state, member).body.key
    return Draft(retired_by(snapshot.state, key) or KeyChange(member, key))
