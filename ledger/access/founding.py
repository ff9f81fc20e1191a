"""Making a new ledger."""

import secrets
from contextlib import suppress

from ledger import times
from ledger.access.landed import Landed
from ledger.access.local import FileAccess
from ledger.errors import LedgerError, RefusedError
from ledger.files import check_parent
from ledger.keys import PrivateKey, public_key
from ledger.kinds.base import check_name
from ledger.kinds.members import Genesis
from ledger.storage.connections import check_no_leftovers
from ledger.storage.database import check_locks
from ledger.storage.writer import found
from ledger.tlog.note import VerifierKey
from ledger.trust.memory import name_of_place

DEFAULT_FOUNDER = "founder"


def found_ledger(access: FileAccess, origin: str | None = None, founder: str | None = None) -> Landed:
    """Found the ledger, making its log key and, if need be, the founder's key and the sealing secret."""
    path, keyring = access.path, access.keyring
    if path.exists():
        return _already_founded(access, origin, founder)
    check_no_leftovers(path)
    check_parent(path)
    check_locks(path)
    check_locks(access.signed.path)
    log_key = PrivateKey.generate()
    log = VerifierKey(origin or f"prospective-ledger/{secrets.token_hex(8)}", public_key(log_key))
    genesis = Genesis(log.name, log.key, founder or DEFAULT_FOUNDER)
    check_name(genesis.founder, "member")
    keyring.provide(keyring.member_path(access.key_name))
    founder_key = next(keyring.member_keys(access.key_name))
    keyring.provide(keyring.sealing_path)
    keyring.save(log_key, keyring.log_path(log.key))
    access.seen.forget(name_of_place(path))  # this user knows that the ledger there is a new one
    try:
        found(path, genesis, founder_key, log_key, times.now())
    except FileExistsError:  # another process was quicker
        keyring.log_path(log.key).unlink()
        return _already_founded(access, origin, founder)
    with access.snapshot() as snapshot:
        return Landed.at(snapshot, 0, repeated=False)


def _already_founded(access: FileAccess, origin: str | None, founder: str | None) -> Landed:
    """Return the first entry if this request repeats the one that founded the ledger, and otherwise refuse it."""
    with suppress(LedgerError), access.snapshot() as snapshot:
        landed, author = Landed.at(snapshot, 0), snapshot.leaf(0).author
        genesis = landed.body
        if (
            isinstance(genesis, Genesis)
            and origin in (None, genesis.origin)
            and founder in (None, genesis.founder)
            and author in map(public_key, access.keyring.member_keys(access.key_name))
        ):
            return landed
    raise RefusedError(f"{access.path} already exists, and is never overwritten; pass another path with --ledger")
