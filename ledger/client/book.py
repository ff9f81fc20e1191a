"""The Python API. The command line is a thin layer on this and on `ledger.scoring`."""

import warnings
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from hashlib import file_digest
from os import fspath
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack, get_args

from ledger import times
from ledger.client import quorums, registrations, rulings
from ledger.client.access import Access, Landed
from ledger.client.arguments import check_choice, is_url, texts, whole_number
from ledger.client.attesters import Authorities, Witnesses
from ledger.client.drafts import Drafter, Signing
from ledger.client.invitations import Invitations
from ledger.client.keywords import (
    Committing,
    Contesting,
    Declaration,
    Observing,
    Reading,
    ReadingOutcomes,
    Stated,
    check_text,
    options_and_provenance,
    parsed,
    parsed_reason,
)
from ledger.client.local import FileAccess, file_access, found_ledger
from ledger.client.log import Log, as_trust
from ledger.client.mirrors import Mirrors
from ledger.entries.base import Role, check_name
from ledger.entries.members import MEMBERS, is_in_force, retired_keys
from ledger.entries.models import Model
from ledger.entries.plans import MAX_WITNESSES
from ledger.entries.protocols import Protocol
from ledger.entries.studies import AnyPlan
from ledger.entries.verdicts import Decision, Verdict
from ledger.errors import AttentionWarning, RefusedError, VerificationError, located
from ledger.ingest.documents import PlanFile, read_protocol
from ledger.ingest.options import ContestOptions
from ledger.ingest.sources import Source, name_of
from ledger.ingest.trust_files import File, read_signed
from ledger.keys import public_key
from ledger.progress import Progress, unwatched
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Trust
from ledger.trust.receipts import MAX_RECEIPT_BYTES, Receipt, check_receipt

if TYPE_CHECKING:
    from ledger.client.committing import Audited, Commitment, Preview
    from ledger.client.importing import Imported
    from ledger.client.policies import PolicyKey
    from ledger.client.receipt_contents import ProvenForecasts
    from ledger.client.replicas import Followed
    from ledger.client.restoring import Restored
    from ledger.ingest.auditing import DatasetAudit
    from ledger.ingest.prices.auditing import Audit
    from ledger.study.life import Life
    from ledger.trust.reader import Rereading, TrustedLog


@dataclass(frozen=True)
class Enrolled:
    """A member. `key` is the public key in force, or None if it is revoked.

    What its `retired_keys` signed still stands, and a rotation may name anyone's key. So check who held each.
    """

    name: str
    roles: tuple[Role, ...]
    key: str | None
    summary: str
    retired_keys: tuple[str, ...]  # oldest first


@dataclass(frozen=True)
class Reveals:
    """The reveals that `landed`. `attention` has theirs, and names each study that is still sealed."""

    landed: list[Landed]
    attention: tuple[str, ...]


class Ledger:
    """A ledger at a path or a URL, with one user's keys. Use it from one thread at a time.

    A write returns the `Landed` entry. It lands whole or not at all, and is safe to repeat. It raises RefusedError if
    the request is wrong or the key lacks the role, and UnavailableError if a disk, a lock or the network is in the
    way. If it needs attention, it gives an AttentionWarning.

    `log` reads single entries. `witnesses` and `authorities` manage those who attest them, and `mirrors` those who
    store them.
    """

    def __init__(self, access: Access, *, warns: bool = True) -> None:
        self.access, self._warns = access, warns
        self.log, self.mirrors = Log(access), Mirrors(access)
        self.invitations = Invitations(access, self._warned)
        self.witnesses, self.authorities = Witnesses(access, self._warned), Authorities(access, self._warned)

    def __repr__(self) -> str:
        return f"<Ledger at {self.place}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self.access.close()

    @property
    def place(self) -> str:
        """Its path or URL."""
        return str(self.access)

    @property
    def home(self) -> Path:
        """The folder of this user's private keys."""
        return self.access.keyring.home

    def init(self, *, name: str | None = None, founder: str | None = None) -> Landed:
        """Make the ledger and any keys that it needs, and return its first entry.

        `name` is the log's, by default a random one, and `founder` yours as a member. Raises RefusedError for a URL,
        and if the path holds anything but the ledger that the same request made.
        """
        return found_ledger(file_access(self.access), name, founder)

    def public_key(self) -> str:
        """Return this user's public key: the generation that the ledger accepts, or else the newest.

        The ledger need not exist. Raises RefusedError if the home has no key of that name.
        """
        access = self.access
        private = access.key if access.exists else next(access.keyring.member_keys(access.key_name))
        return VerifierKey(access.key_name, public_key(private)).text

    def members(self, progress: Progress = unwatched) -> list[Enrolled]:
        """Verify the log, and return its members. Raises VerificationError at the first fault."""
        with self.trusted_log(progress=progress) as trusted:
            state = trusted.verified.state
        members = [record.body for record in MEMBERS.all(state)]
        keys = {each.name: VerifierKey(each.name, each.key).text for each in members if is_in_force(state, each.key)}
        retired = {name: tuple(VerifierKey(name, x).text for x in old) for name, old in retired_keys(state).items()}
        return [Enrolled(x.name, x.roles, keys.get(x.name), x.describe(), retired.get(x.name, ())) for x in members]

    def add_member(self, name: str, public_key: str, *roles: Role) -> Landed:
        """As an admin, enrol someone's public key under a name with these roles, or add roles to a member."""
        check_text(name=name, public_key=public_key)
        key = VerifierKey.parse(public_key.strip()).key
        return self._write("admin", partial(registrations.draft_member, name, key, roles))

    def recover_member(self, name: str, public_key: str) -> Landed:
        """As an admin, replace a member's lost or revoked key with this public key."""
        check_text(name=name, public_key=public_key)
        return self._write(
            "admin", partial(registrations.draft_new_key, name, VerifierKey.parse(public_key.strip()).key)
        )

    def revoke_key(self, member: str) -> Landed:
        """Stop a member's key from signing: your own, or as an admin anyone's. What it signed before stands."""
        return self._write(None, partial(registrations.draft_revocation, member))

    def rotate_key(self) -> Landed:
        """Replace this member's key with a new one, whose `public_key` the result has. The old one stays on disk."""
        access = self.access
        with access.view() as view:
            access.member_in(view.state, None)
        if isinstance(access, FileAccess):
            access.check_can_write()  # or the new key would be left unused
        successor = public_key(access.keyring.next_member_key(access.key_name))
        landed = self._write(None, partial(registrations.draft_new_key, None, successor))
        return replace(landed, public_key=VerifierKey(access.key_name, successor).text)

    def freeze_protocol(self, file: File) -> Landed:
        """As a referee, log a protocol file for good. The result has its `protocol_sha256`."""
        with located(file):
            protocol = read_protocol(Path(file))
        return self._write("referee", partial(registrations.draft_protocol, protocol))

    def register_model(
        self, name: str, *, description: str | None = None, artifact: File | None = None, **stated: Unpack[Stated]
    ) -> Landed:
        """As a team, register a model under a name. Of the file `artifact`, only the SHA-256 is logged."""
        details = parsed({"description": description, **stated})
        if artifact:
            try:
                with Path(artifact).open("rb") as file:
                    details["artifact_sha256"] = file_digest(file, "sha256").hexdigest()
            except OSError as error:
                raise RefusedError(f"{artifact}: it cannot be read: {error.strerror}") from error
        return self._write("team", partial(registrations.draft_model, Model(name, **details)))

    def register_study(self, file: File) -> Landed:
        """As a referee, log a study file for good. The result has its name as `registered_study`."""
        witnesses, rates = self.access.usual_witnesses, self.access.witness_rates
        with located(file):
            drafter = partial(registrations.draft_study, PlanFile(Path(file)), witnesses, rates=rates)
            return self._write("referee", drafter)

    def start_study(self, protocol: Protocol, plan: AnyPlan) -> tuple[Landed, Landed]:
        """As a referee, log both documents of `scoring.propose_study` for good. Neither is, if one would be refused."""
        freeze = partial(registrations.draft_protocol, protocol)
        register = partial(
            registrations.draft_study, plan, self.access.usual_witnesses, rates=self.access.witness_rates
        )
        self.access.rehearse(freeze, register)
        return self._write("referee", freeze), self._write("referee", register)

    def add_outcomes(self, table: Source, dataset: str, **how: Unpack[Observing]) -> Landed:
        """As an oracle, log what is new or revised in a table of any series, and return the last entry.

        A large table takes several entries. If only some of them land, a repeat logs the rest.
        """
        from ledger.client.datasets import OutcomesFile  # NumPy and Arrow are slow to import

        addition = OutcomesFile(table, dataset).addition(self.access, how)
        with located(name_of(table)):
            return self._warned(addition.land(self.access))

    def preview_outcomes(self, table: Source, dataset: str, **how: Unpack[Observing]) -> "Preview":
        """Return the values as `add_outcomes` would understand them, or raise its refusal. Nothing is written."""
        from ledger.client.datasets import OutcomesFile

        addition = OutcomesFile(table, dataset).addition(self.access, how)
        with located(name_of(table)):
            return addition.preview(self.access)

    def audit_outcomes(
        self,
        table: Source,
        dataset: str,
        *,
        study: str | None = None,
        tolerance: float | None = None,
        trust: Trust | File | None = None,
        progress: Progress = unwatched,
        **reading: Unpack[ReadingOutcomes],
    ) -> "Audited[DatasetAudit]":
        """Verify the log, and compare a table of your own with a dataset's newest values, or those that a study scores.

        `tolerance` is in basis points. Raises RefusedError if the dataset is unknown, or shares nothing with the table.
        """
        from ledger.client.datasets import OutcomesFile

        with self.trusted_log(trust, progress) as trusted:
            audited = OutcomesFile(table, dataset).audit(trusted, study, tolerance, reading)
        self.warn(audited.attention, depth=3)
        return audited

    def add_second_source(self, study: str, dataset: str, *, series: str | None = None) -> Landed:
        """As an oracle who owns no candidate, name your dataset or series as a second source of a study's outcomes.

        `series` is your dataset's name for the study's only series, if that is another.
        """
        check_text(study=study, dataset=dataset, series="" if series is None else series)
        return self._write("oracle", partial(rulings.draft_source, study, dataset, series))

    def add_prices(self, table: Source, series: str, **reading: Unpack[Reading]) -> Landed:
        """As an oracle, log the hourly closes of a file, a frame or a list of dicts, less those already logged."""
        preview, drafter = self._prices(table, series, reading)
        with located(name_of(table)):
            return self._warned(self.access.write("oracle", drafter).adding(preview.notes))

    def preview_prices(self, table: Source, series: str, **reading: Unpack[Reading]) -> "Preview":
        """Return the rows as `add_prices` would understand them, or raise its refusal. Nothing is written."""
        preview, drafter = self._prices(table, series, reading)
        with located(name_of(table)):
            return preview.adding(self.access.rehearse(drafter).notes)

    def audit_prices(
        self,
        table: Source,
        series: str,
        *,
        tolerance: float | None = None,
        trust: Trust | File | None = None,
        progress: Progress = unwatched,
        **reading: Unpack[Reading],
    ) -> "Audited[Audit]":
        """Verify the log, and compare a series with a table of your own. It needs no key, and logs nothing.

        `tolerance` is in basis points. Raises RefusedError if the series is unknown, or shares no hour with the table.
        """
        from ledger.client.committing import audit_prices

        audited = audit_prices(table, series, reading, tolerance, lambda: self.trusted_log(trust, progress))
        self.warn(audited.attention, depth=3)
        return audited

    def commit(
        self, forecasts: Source | Declaration, study: str, *, receipt: File | None = None, **how: Unpack[Committing]
    ) -> Landed:
        """As a team, log a file, a frame, a list of dicts or a Declaration, and save the receipt.

        `receipt` is where to save it, by default in the home. In a live study under version 3, another forecast of a
        key replaces the first until the deadline. Otherwise it raises ConflictError.
        """
        return self._warned(self._commitment(forecasts, study, how).land(Path(receipt) if receipt else None))

    def preview(self, forecasts: Source | Declaration, study: str, **how: Unpack[Committing]) -> "Preview":
        """Return the rows as `commit` would understand them, or raise its refusal. Nothing is written."""
        return self._commitment(forecasts, study, how).preview()

    def import_contest(
        self,
        forecasts: Source,
        study: str,
        *,
        dry_run: bool = False,
        progress: Progress = unwatched,
        **how: Unpack[Contesting],
    ) -> "Imported":
        """Log a table, a frame or a hubverse folder as a backtest, with its outcomes, protocol and models.

        It needs the roles of oracle, referee and team. Every entry is checked before the first is written, and a
        repeat finishes an import that was interrupted. A `dry_run` writes nothing, and needs no key.
        """
        from ledger.client.importing import import_contest  # NumPy and Arrow are slow to import
        from ledger.ingest.contests import read_contest

        check_text(study=study)
        check_name(study, "study")
        _ = self.access.log  # so that a ledger which is absent is refused before the table is read
        contest = read_contest(forecasts, ContestOptions(**how), study)
        done = import_contest(self.access, contest, progress, dry_run=dry_run)
        self.warn(done.attention, depth=3)
        return done

    def reveal(self, study: str, *, secret: File | None = None) -> Landed:
        """As a team, open your rounds that have ended, or under version 1 or 2 all of a study that has ended.

        `secret` is a file to use beside the home's sealing.key: an earlier one that was lost, and has turned up.
        """
        return self._warned(self._reveal(study, secret))

    def reveals_due(self, *, secret: File | None = None) -> list[str]:
        """Return the names of the studies in which this member has sealed forecasts that are due to be opened."""
        with self.access.view() as view:
            member = self.access.member_in(view.state, "team")
            return rulings.studies_due(self._sealing_secrets(secret), view, Signing(member, times.now()))

    def reveal_all_due(self, *, secret: File | None = None) -> Reveals:
        """Reveal each study of `reveals_due`, and return what landed. One that is refused only needs attention."""
        landed, attention = [], []
        for study in self.reveals_due(secret=secret):
            try:
                landed.append(self._reveal(study, secret))
            except RefusedError as error:  # one study's trouble must not keep the others sealed
                attention.append(f"{study} is still sealed: {error}.")
        attention += [text for each in landed for text in each.attention]
        self.warn(attention, depth=3)
        return Reveals(landed, tuple(attention))

    def look(self, study: str, reason: str) -> Landed:
        """As its referee, log an interim look at a running study. Its evidence is then exploratory for good."""
        return self._write("referee", partial(rulings.draft_look, study, parsed_reason(reason)))

    def replace_witnesses(
        self,
        study: str,
        reason: str,
        *,
        remove: str | Iterable[str] = (),
        add: str | Iterable[str] = (),
        quorum: int | None = None,
    ) -> Landed:
        """As its referee, change a running study's witnesses, each given by its name or key.

        The ledger must already use those that are added. By default the quorum stays, if it is still a majority. The
        change takes effect once the quorum in force has cosigned it.
        """
        check_text(study=study)
        threshold = None if quorum is None else whole_number("quorum", quorum, 1, MAX_WITNESSES)
        change = texts("remove", remove), texts("add", add), threshold, self.access.usual_witnesses
        return self._write("referee", partial(quorums.draft_replacement, study, parsed_reason(reason), *change))

    def withdraw(self, study: str, reason: str) -> Landed:
        """As its referee, give a study up for good."""
        return self._write("referee", partial(rulings.draft_withdrawal, study, parsed_reason(reason)))

    def publish(self, verdict: Verdict | None) -> Landed:
        """As its referee, log the `verdict` of what `scoring.score` returned, for good."""
        return self._write("referee", partial(rulings.draft_verdict, _scored(verdict)))

    def review(
        self, verdict: Verdict | None, decision: Decision, reason: str, *, candidate: str | None = None
    ) -> Landed:
        """As a referee, log a decision on a candidate of a published study, by default its only one.

        `verdict` is what `scoring.published_verdict` returns, or that of `scoring.score`, so it has been replayed.
        """
        check_choice("decision", decision, get_args(Decision))
        drafter = partial(rulings.draft_review, _scored(verdict), candidate, decision, parsed_reason(reason))
        return self._write("referee", drafter)

    def anchor(self) -> Landed:
        """Have whatever is waiting cosigned and timestamped, as every write does.

        Returns the best anchor, or the newest entry if none holds it. Raises RefusedError if there is nobody to ask.
        """
        return self._warned(self.access.anchor())

    def studies(self, progress: Progress = unwatched) -> "list[Life]":
        """Verify the log, and return every study's life. Verdicts are as they were logged, and are not replayed."""
        from ledger.study.life import lives_of  # which a commit does not need

        with self.trusted_log(progress=progress) as trusted:
            return list(lives_of(trusted.verified).values())

    def sync(self, replica: File, progress: Progress = unwatched) -> "Followed":
        """Bring the verified copy at a path up to date, or start one.

        Returns its size `before`, and the `checkpoint` that it reached. Raises ForkError if this ledger does not extend
        it.
        """
        from ledger.client.replicas import Replica

        if is_url(fspath(replica)):
            raise RefusedError("give the source, and then the path of the replica")
        with self.access.source() as source:
            return Replica(Path(replica).expanduser(), self.home).follow(source, progress)

    def restore(
        self,
        *copies: File,
        witnesses: Mapping[str, str] | None = None,
        log: str | None = None,
        progress: Progress = unwatched,
    ) -> "Restored":
        """As the operator, get this ledger's file back from its mirrors and these copies, with its last cosignatures.

        A copy is a mirror's URL, a replica, or the folder or URL of a site. `witnesses` has URLs by public key, if
        their list is lost, and `log` is the start of the name of the log key's file, if the home has several. Raises
        ForkError if a witness knows a longer history, and UnavailableError if most do not answer.
        """
        from ledger.client.restoring import restore

        done = restore(file_access(self.access), [fspath(each) for each in copies], witnesses or {}, log, progress)
        self.warn(done.attention, depth=3)
        return done

    def write_policy(
        self, file: File, *, study: str | None = None, checked: str | Iterable[str] = ()
    ) -> "list[PolicyKey]":
        """Write a trust policy with the log's key and its witnesses, or a study's, and return those keys.

        It cannot be used until each key is checked, by an edit or by being among those `checked`, which you got from
        their owners. Raises VerificationError if one of those is not the ledger's, and RefusedError if the file exists.
        """
        from ledger.client.policies import write_policy

        return write_policy(self.access, Path(file), study, texts("checked", checked))

    def check_receipt(self, receipt: bytes | File, *, trust: Trust | File | None = None) -> Receipt:
        """Return what a receipt proves by itself. Raises VerificationError if it is false or of another ledger."""
        if not isinstance(receipt, bytes):
            with located(receipt):
                receipt = read_signed(Path(receipt), MAX_RECEIPT_BYTES)
        found = check_receipt(receipt, as_trust(trust), self.access.seen)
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
        self,
        trust: Trust | File | None = None,
        progress: Progress = unwatched,
        *,
        full: bool = False,
        reread: "Rereading" = "first",
    ) -> AbstractContextManager["TrustedLog"]:
        """Verify the log and hold it open. Verdicts are not replayed here: `ledger.scoring` does that."""
        return self.access.trusted_log(as_trust(trust), progress, full=full, reread=reread)

    def warn(self, attention: Iterable[str], depth: int) -> None:
        """Give an AttentionWarning for each text, attributed to the frame `depth` calls up."""
        for text in attention if self._warns else ():
            warnings.warn(text, AttentionWarning, stacklevel=depth)

    def _reveal(self, study: str, secret: File | None) -> Landed:
        # If there is none, `sealing_secret` raises the error that says so.
        secrets = self._sealing_secrets(secret) or [self.access.keyring.sealing_secret()]
        return self.access.write("team", partial(rulings.draft_reveal, study, secrets))

    def _sealing_secrets(self, file: File | None) -> list[bytes]:
        keyring = self.access.keyring
        given = [keyring.sealing_secret(Path(file).expanduser())] if file else []
        return [*given, keyring.sealing_secret()] if keyring.sealing_path.is_file() else given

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
        raise RefusedError(
            "there is no verdict to publish. A sensitivity run cannot be published, and nor can a study with an "
            "undecided candidate; `ledger score` gives the time of its next look"
        )
    if not isinstance(verdict, Verdict):
        raise TypeError("it takes the `verdict` of what `scoring.score` returned")
    return verdict
