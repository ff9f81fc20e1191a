"""A ledger file, with the keys that write to it. The command line is a thin layer on this."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from ledger import times
from ledger.drafts.draft import Draft, Drafter
from ledger.errors import LedgerError, RefusedError
from ledger.keys import DEFAULT_KEY, Keyring, PrivateKey, public_key
from ledger.kinds.admission import rehearse
from ledger.kinds.base import ANYONE, Body, Role, check_name
from ledger.kinds.members import Genesis, authorise
from ledger.storage.connections import reading, write_ahead_log
from ledger.storage.snapshot import Snapshot
from ledger.storage.writer import Submission, Writer, found
from ledger.tlog import canonical
from ledger.tlog.note import VerifierKey

DEFAULT_FOUNDER = "founder"


@dataclass(frozen=True)
class Receipt:
    """The durable entry that holds a write."""

    index: int
    leaf_hash: bytes
    body: Body
    repeated: bool
    notes: tuple[str, ...] = ()


class Ledger:
    def __init__(
        self, path: Path, keyring: Keyring, key_name: str = DEFAULT_KEY, clock: Callable[[], int] = times.now
    ) -> None:
        self.path, self.keyring, self.key_name, self.clock = path, keyring, key_name, clock
        self._writer: Writer | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    @cached_property
    def key(self) -> PrivateKey:
        return self.keyring.member_key(self.key_name)

    @contextmanager
    def snapshot(self) -> Iterator[Snapshot]:
        """Read the ledger as it now stands. This needs no key and no write access."""
        with reading(self.path) as connection:
            yield Snapshot(connection)

    def create(self, origin: str | None = None, founder: str | None = None) -> Receipt:
        """Found the ledger, making its log key and, if need be, the founder's key."""
        if self.path.exists():
            return self._founding_receipt(origin, founder, repeated=True)
        if write_ahead_log(self.path).exists():
            raise RefusedError(
                f"{write_ahead_log(self.path)} is left from another ledger; move it away first"
            )
        if not self.path.parent.is_dir():
            raise RefusedError(f"there is no folder {self.path.parent}")
        log_key = PrivateKey.generate()
        log = VerifierKey(origin or f"prospective-ledger/{secrets.token_hex(8)}", public_key(log_key))
        genesis = Genesis(log.name, log.key, founder or DEFAULT_FOUNDER)
        check_name(genesis.founder, "member")
        canonical.decode(canonical.encode(genesis), Genesis)
        founder_key = self.keyring.member_key(self.key_name, create=True)
        self.keyring.save_log_key(log_key)
        try:
            found(self.path, genesis, founder_key, log_key, self.clock())
        except FileExistsError:  # another process was quicker
            self.keyring.log_path(log.key).unlink()
            return self._founding_receipt(origin, founder, repeated=True)
        return self._founding_receipt(origin, founder, repeated=False)

    def write(self, role: Role, drafter: Drafter) -> Receipt:
        """Sign and append whatever is new in a request. It is durable when this returns."""
        self._writer = self._writer or Writer(self.path, self.keyring.log_key)
        with self._writer.transaction() as (snapshot, tip):
            content, notes = drafter(snapshot, authorise(snapshot.state, public_key(self.key), role))
            if isinstance(content, int):
                return _receipt_for(snapshot, content, repeated=True)
            leaf = tip.append(snapshot, Submission.sign(content, tip.log, self.key), self.clock())
            return Receipt(leaf.index, tip.chain.last_hash, content, False, notes)

    def rehearse(self, drafter: Drafter) -> Draft:
        """Put a request to its rule, with no key and no effect."""
        with self.snapshot() as snapshot:
            draft = drafter(snapshot, ANYONE)
            if isinstance(draft.content, Body):
                rehearse(snapshot.state, draft.content, snapshot.size(), self.clock())
            return draft

    def _founding_receipt(self, origin: str | None, founder: str | None, *, repeated: bool) -> Receipt:
        taken = f"{self.path} already exists, and is never overwritten; pass another path with --ledger"
        try:
            with self.snapshot() as snapshot:
                receipt, author = _receipt_for(snapshot, 0, repeated=repeated), snapshot.leaf(0).author
            is_ours = author == public_key(self.key)
        except LedgerError as error:
            raise RefusedError(taken) from error
        made = receipt.body
        if not (is_ours and isinstance(made, Genesis) and origin in (None, made.origin)):
            raise RefusedError(taken)
        if founder not in (None, made.founder):
            raise RefusedError(taken)
        return receipt


def _receipt_for(snapshot: Snapshot, index: int, *, repeated: bool) -> Receipt:
    return Receipt(index, snapshot.proven_leaf_hash(index), snapshot.entry(index).body, repeated)
