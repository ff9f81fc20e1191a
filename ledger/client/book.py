"""The Python API. The command line is a thin layer on this and on `ledger.scoring`."""

import warnings
from collections.abc import Iterable
from contextlib import AbstractContextManager
from functools import partial
from hashlib import file_digest
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack

from ledger import times
from ledger.client import registrations, rulings
from ledger.client import registrations as key_changes
from ledger.client import rulings as reveals
from ledger.client.access import Access, Landed
from ledger.client.drafts import Drafter, Signing
from ledger.client.keywords import (
    Committing,
    Declaration,
    Reading,
    Stated,
    check_text,
    options_and_provenance,
    parsed,
    parsed_reason,
)
from ledger.client.local import FileAccess
from ledger.entries.base import Role
from ledger.entries.members import authorise
from ledger.entries.models import Model
from ledger.entries.verdicts import Decision, Verdict
from ledger.errors import AttentionWarning, RefusedError, VerificationError, located
from ledger.keys import public_key
from ledger.progress import Progress, unwatched
from ledger.reading.documents import read_plan, read_protocol
from ledger.reading.sources import Source, name_of
from ledger.reading.trust import File, read_signed, read_trust
from ledger.study.life import lives_of
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Trust
from ledger.trust.receipts import MAX_RECEIPT_BYTES, Receipt, check_receipt

if TYPE_CHECKING:
    from ledger.client.committing import Commitment, Preview
    from ledger.client.receipt_contents import ProvenForecasts
    from ledger.client.replicas import Followed
    from ledger.study.life import Life
    from ledger.trust.reader import TrustedLog


class Ledger:
    """A ledger at a path or a URL, with one user's keys. Use it from one thread at a time.

    A write lands whole or not at all, and is safe to repeat. If it needs attention, it gives an AttentionWarning.
    """

    def __init__(self, access: Access, *, warns: bool = True) -> None:
        self.access, self._warns = access, warns

    def __repr__(self) -> str:
        return f"<Ledger at {self.access}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.access.close()

    def add_member(self, name: str, public_key: str, *roles: Role) -> Landed:
        """As an admin, enrol the key that `ledger key new` printed for someone."""
        check_text(name=name, public_key=public_key)
        key = VerifierKey.parse(public_key.strip()).key
        return self._write("admin", partial(registrations.draft_member, name, key, roles))

    def recover_member(self, name: str, public_key: str) -> Landed:
        """As an admin, replace a member's lost or revoked key."""
        check_text(name=name, public_key=public_key)
        return self._write("admin", partial(key_changes.draft_new_key, name, VerifierKey.parse(public_key.strip()).key))

    def revoke_key(self, member: str) -> Landed:
        return self._write(None, partial(key_changes.draft_revocation, member))

    def rotate_key(self) -> Landed:
        """Replace this member's key with a new one of the same name. The old one stays on disk."""
        access = self.access
        with access.view() as view:
            authorise(view.state, public_key(access.key_in(view.state)), None)
        if isinstance(access, FileAccess):
            access.check_can_write()  # or the new key would be left unused
        successor = public_key(access.keyring.next_member_key(access.key_name))
        return self._write(None, partial(key_changes.draft_new_key, None, successor))

    def freeze_protocol(self, file: File) -> Landed:
        with located(file):
            protocol = read_protocol(Path(file))
        return self._write("referee", partial(registrations.draft_protocol, protocol))

    def register_model(
        self, name: str, *, description: str | None = None, artifact: File | None = None, **stated: Unpack[Stated]
    ) -> Landed:
        """Register a model under a name. Only the SHA-256 of its artifact is logged."""
        details = parsed({"description": description, **stated})
        if artifact:
            try:
                with Path(artifact).open("rb") as file:
                    details["artifact_sha256"] = file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise RefusedError(f"{artifact}: it cannot be read: {error.strerror}") from error
        return self._write("team", partial(registrations.draft_model, Model(name, **details)))

    def register_study(self, file: File) -> Landed:
        witnesses = self.access.usual_witnesses
        with located(file):
            return self._write("referee", partial(registrations.draft_study, read_plan(Path(file)), witnesses))

    def add_prices(self, table: Source, series: str, **reading: Unpack[Reading]) -> Landed:
        """Log the hourly closes of a file, a frame or a list of dicts. Those already logged are left out."""
        preview, drafter = self._prices(table, series, reading)
        with located(name_of(table)):
            return self._warned(self.access.write("oracle", drafter).adding(preview.notes))

    def preview_prices(self, table: Source, series: str, **reading: Unpack[Reading]) -> "Preview":
        preview, drafter = self._prices(table, series, reading)
        with located(name_of(table)):
            return preview.adding(self.access.rehearse(drafter).notes)

    def commit(
        self, forecasts: Source | Declaration, study: str, *, receipt: File | None = None, **how: Unpack[Committing]
    ) -> Landed:
        """Log a file, a frame, a list of dicts or a Declaration, and save the receipt. The first for a key stands."""
        return self._warned(self._commitment(forecasts, study, how).land(Path(receipt) if receipt else None))

    def preview(self, forecasts: Source | Declaration, study: str, **how: Unpack[Committing]) -> "Preview":
        """The rows as `commit` would understand them. Nothing is written."""
        return self._commitment(forecasts, study, how).preview()

    def reveal(self, study: str) -> Landed:
        return self._write("team", partial(reveals.draft_reveal, study, self.access.keyring.sealing_secret()))

    def reveals_due(self) -> list[str]:
        """The studies past their cutoff in which this member still has something sealed."""
        with self.access.view() as view:
            member = authorise(view.state, public_key(self.access.key_in(view.state)), "team")
            return reveals.studies_due(view, Signing(member, times.now()))

    def look(self, study: str, reason: str) -> Landed:
        return self._write("referee", partial(rulings.draft_look, study, parsed_reason(reason)))

    def withdraw(self, study: str, reason: str) -> Landed:
        return self._write("referee", partial(rulings.draft_withdrawal, study, parsed_reason(reason)))

    def publish(self, verdict: Verdict | None) -> Landed:
        """Log the `verdict` of what `scoring.score` returned, for good."""
        return self._write("referee", partial(rulings.draft_verdict, _scored(verdict)))

    def review(
        self, verdict: Verdict | None, decision: Decision, reason: str, *, candidate: str | None = None
    ) -> Landed:
        """Decide on a published study. It takes the `verdict` of `scoring.score`, so that one has been replayed."""
        drafter = partial(rulings.draft_review, _scored(verdict), candidate, decision, parsed_reason(reason))
        return self._write("referee", drafter)

    def studies(self, progress: Progress = unwatched) -> "list[Life]":
        """Verify the log, and give every study's state. Verdicts are as they were logged."""
        with self.trusted_log(progress=progress) as trusted:
            return list(lives_of(trusted.verified).values())

    def sync(self, replica: File, progress: Progress = unwatched) -> "Followed":
        """Bring a verified copy up to date, or start one. Raises ForkError if this ledger does not extend it."""
        from ledger.client.replicas import follow

        with self.access.source() as source:
            return follow(source, Path(replica).expanduser(), self.access.keyring.home, progress)

    def check_receipt(self, receipt: bytes | File, *, trust: Trust | File | None = None) -> Receipt:
        """Check a receipt by itself. Raises VerificationError if it is false, or belongs to another ledger."""
        if not isinstance(receipt, bytes):
            with located(receipt):
                receipt = read_signed(Path(receipt), MAX_RECEIPT_BYTES)
        found = check_receipt(receipt, _beliefs(trust), self.access.seen)
        if self.access.exists and found.log != self.access.log:
            raise VerificationError(f"the receipt is of another ledger, {found.log.text}")
        return found

    def check_forecasts(
        self, receipt: Receipt, forecasts: Source | None = None, **how: Unpack[Committing]
    ) -> "ProvenForecasts":
        """Say which keys and statuses the result of `check_receipt` proves, and compare a table with them.

        The table is read as `commit` reads it. Raises VerificationError if it differs, and RefusedError if it cannot
        be compared. If there is a ledger, it is verified and must hold the receipt's entry.
        """
        from ledger.client.receipt_contents import proven_forecasts  # NumPy and Arrow are slow to import

        if not isinstance(receipt, Receipt):
            raise TypeError("it takes what `check_receipt` returned")
        return proven_forecasts(self.access, receipt, forecasts, how)

    def trusted_log(
        self, trust: Trust | File | None = None, progress: Progress = unwatched, *, full: bool = False
    ) -> AbstractContextManager["TrustedLog"]:
        """Verify the log and hold it open. Verdicts are not replayed here: `ledger.scoring` does that."""
        return self.access.trusted_log(_beliefs(trust), progress, full=full)

    def warn(self, attention: Iterable[str], depth: int) -> None:
        for text in attention if self._warns else ():
            warnings.warn(text, AttentionWarning, stacklevel=depth)

    def _commitment(self, forecasts: Source | Declaration, study: str, how: Committing) -> "Commitment":
        from ledger.client.committing import Commitment  # NumPy and Arrow are slow to import

        check_text(study=study)
        return Commitment(self.access, forecasts, study, *options_and_provenance(how))

    def _prices(self, table: Source, series: str, reading: Reading) -> tuple["Preview", Drafter]:
        from ledger.client.committing import prepare_prices

        return prepare_prices(table, series, reading)

    def _write(self, role: Role | None, drafter: Drafter) -> Landed:
        return self._warned(self.access.write(role, drafter), depth=4)

    def _warned(self, landed: Landed, depth: int = 3) -> Landed:
        self.warn(landed.attention, depth + 1)
        return landed


def _scored(verdict: Verdict | None) -> Verdict:
    if verdict is None:
        raise RefusedError("a sensitivity run cannot be published: the first close of each bar stands")
    if not isinstance(verdict, Verdict):
        raise TypeError("it takes the `verdict` of what `scoring.score` returned")
    return verdict


def _beliefs(trust: Trust | File | None) -> Trust:
    return trust if isinstance(trust, Trust) else read_trust(trust)
