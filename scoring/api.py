"""What a reader does with an open ledger. The calls verify the log first, and none writes to it.

Each raises VerificationError at the first fault in the log, and NotFoundError if there is no such ledger or study.
`trust` is the path of a policy or the result of `read_trust`, and `progress` is told how far long work has come.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Unpack, get_args

from msgspec import structs

from ledger import times
from ledger.client.keywords import Committing, Time
from ledger.client.log import as_trust
from ledger.client.registrations import market_notes
from ledger.entries.forecasts import Forecasts
from ledger.entries.outcomes import Series
from ledger.entries.protocols import PROTOCOLS, Terms
from ledger.entries.studies import AnyPlan, design_of
from ledger.entries.terms import ProtocolTerms
from ledger.entries.verdicts import Verdict, to_review
from ledger.errors import LedgerError, RefusedError
from ledger.ingest.options import instant
from ledger.progress import Progress, unwatched
from ledger.study.history import read_history
from ledger.study.life import Life, lives_of
from ledger.study.outcomes import Vintage
from ledger.trust.beliefs import Identities, Trust
from ledger.trust.reader import TrustedLog
from ledger.trust.receipts import Receipt
from ledger.wording import counted, listed

from .core.replay import published_studies, readable_history, replay_verdicts

if TYPE_CHECKING:
    from ledger.client.access import Landed
    from ledger.client.book import Ledger
    from ledger.client.receipt_contents import ProvenForecasts
    from ledger.ingest.sources import Source
    from ledger.ingest.trust_files import File

    from .report.report import Clause, Report, ReportV3
    from .report.scored import Scored
    from .report.status import Status


@dataclass(frozen=True)
class Verification:
    """A ledger that passed every check. `replayed` are the studies whose published verdicts were found true."""

    key: str
    size: int
    root: bytes
    kinds: dict[str, int]
    replayed: list[Life]
    denials: tuple[str, ...]  # eligible results of an old method that the current rules deny; also in `attention`
    identities: Identities
    unchanged: int  # entries that were byte for byte those verified here before, and were not checked again
    first_sight: bool
    extends: dict[str, int]
    cosigned_size: int
    tokens: int
    verified_tokens: int
    notes: tuple[str, ...]
    attention: tuple[str, ...]


@dataclass(frozen=True)
class ReceiptVerification:
    """A true receipt, the `forecasts` that it proves if it has any, and the `ledger` that holds it if one was read."""

    receipt: Receipt
    forecasts: "ProvenForecasts | None"
    ledger: Verification | None
    notes: tuple[str, ...]


@dataclass(frozen=True)
class StudyDetails:
    """A registered study's two documents as they were logged, and all that has happened to it."""

    plan: AnyPlan
    terms: Terms
    cutoff: str
    life: Life
    clauses: "list[Clause]"
    notes: tuple[str, ...]
    facts: dict[str, str]  # its design in plain words, by subject


def verify(
    book: "Ledger", *, trust: "Trust | File | None" = None, full: bool = False, progress: Progress = unwatched
) -> Verification:
    """Check every entry, replay every published verdict, and return what was checked.

    With `full`, entries that passed on this machine before are checked again. Raises ForkError if the log does not
    extend a checkpoint that is remembered or in `trust`, and FalseVerdictError if a verdict does not replay.
    """
    return replay(book, trust=trust, full=full, progress=progress)


def verify_receipt(
    book: "Ledger",
    receipt: "bytes | File",
    forecasts: "Source | None" = None,
    *,
    needs_ledger: bool = False,
    trust: "Trust | File | None" = None,
    full: bool = False,
    progress: Progress = unwatched,
    **how: Unpack[Committing],
) -> ReceiptVerification:
    """Check a receipt, the ledger against it, and a table of `forecasts` against it, and return what they prove.

    A ledger that does not exist is passed over, unless `needs_ledger` is set or `trust` has a checkpoint. The table
    is read with the keywords of `commit`. Raises VerificationError if the receipt is false or either differs from it.
    """
    if how and forecasts is None:
        raise RefusedError(f"{next(iter(how))} says how to read a table; give that table as forecasts")
    trust = as_trust(trust)
    checked, found, proven = book.check_receipt(receipt, trust=trust), None, None
    if needs_ledger or trust.held or book.access.exists:
        held = trust.held | {"your receipt's checkpoint": checked.checkpoint.note}
        found = verify(book, trust=replace(trust, held=held), full=full, progress=progress)
    notes = found.notes if found else ()
    if forecasts is not None or (checked.leaf.kind == Forecasts.kind and (checked.body or found)):
        try:
            proven = book.check_forecasts(checked, forecasts, **how)
        except LedgerError as error:
            for text in notes:  # that of a first sight is never given again
                error.add_note(text)
            raise
        notes = (*notes, *proven.notes)
    return ReceiptVerification(checked, proven, found, notes)


def replay(
    book: "Ledger",
    study: str | None = None,
    *,
    trust: "Trust | File | None" = None,
    full: bool = False,
    progress: Progress = unwatched,
) -> Verification:
    """Do as `verify`, but with a study replay only its verdict. Raises RefusedError if it has none."""
    with book.trusted_log(trust, progress, full=full, reread="last") as trusted:
        names, read = published_studies(trusted, study), partial(read_history, trusted)
        earlier, last = replay_verdicts(map(read, names[:-1]), progress), [*map(read, names[-1:])]
    found = _verification(trusted)
    del trusted, read  # the state of a long log is large, so the last study is judged without it
    newest = replay_verdicts(last, progress)
    denials = (*earlier.denials, *newest.denials)
    book.warn(attention := (*denials, *found.attention), depth=3)
    return replace(found, replayed=earlier.studies + newest.studies, denials=denials, attention=attention)


def _verification(trusted: TrustedLog) -> Verification:
    """Return what was checked of a log, before any verdict is replayed."""
    verified, evidence = trusted.verified, trusted.evidence
    return Verification(
        key=verified.log.text,
        size=verified.checkpoint.size,
        root=verified.checkpoint.root,
        kinds={kind: len(positions) for kind, positions in verified.replay_state.positions.items()},
        replayed=[],
        denials=(),
        identities=trusted.identities,
        unchanged=verified.resumed_at,
        first_sight=trusted.first_sight,
        extends=trusted.extends,
        cosigned_size=evidence.cosigned_size,
        tokens=evidence.tokens,
        verified_tokens=evidence.good_tokens,
        notes=trusted.notes,
        attention=trusted.attention,
    )


def score(
    book: "Ledger",
    study: str,
    *,
    vintage: Vintage = "first",
    at: str | None = None,
    time: Time | None = None,
    trust: "Trust | File | None" = None,
    progress: Progress = unwatched,
) -> "Scored":
    """Replay a study, and return its report and tables.

    The `vintage` "latest" is a sensitivity run on the newest revision of each close. Raises RefusedError for a live
    study before its cutoff, unless its referee has logged a look. `at` and `time` repeat an earlier score, with the
    values that its `command` gives: its checkpoint, and for a running study its time.
    """
    from .report.scored import score_history

    if vintage not in get_args(Vintage):
        raise RefusedError("the vintage is first or latest")
    now = None if time is None else _earlier_time(time, at)
    with book.trusted_log(trust, progress, reread="last") as trusted:
        history = readable_history(trusted.at(at, progress) if at else trusted, study, now)
    notes, alarms, size = [*trusted.notes], list[str](), history.checkpoint.size
    if later := trusted.verified.replay_state.times[size:]:
        notes.append(f"This leaves out {counted(len(later), 'later entry', 'later entries')}, which may bear on it.")
        if now and later[0] < now:
            alarms.append(f"That checkpoint was out of date at that time: entry {size} had been logged.")
    alarms += trusted.attention
    del trusted  # the state of a long log is large, and its history is all that is scored
    scored = score_history(history, progress, vintage)
    book.warn(attention := (*scored.report.denials, *alarms), depth=3)
    # Only the ledger as it stands may be published.
    verdict = None if at else scored.verdict
    return replace(scored, verdict=verdict, notes=tuple(notes), attention=attention)


def _earlier_time(time: Time, at: str | None) -> int:
    try:
        now = instant(str(time))
    except ValueError:
        raise RefusedError("--time: write it with a zone, like 2024-03-01T00:00:00Z") from None
    if not at or now > times.now():
        raise RefusedError("--time repeats an earlier report, so it needs --at, and cannot be in the future")
    return now


def published_verdict(book: "Ledger", study: str, *, progress: Progress = unwatched) -> Verdict:
    """Replay a study's published verdict, and return it for `Ledger.review`. Raises RefusedError if it has none."""
    with book.access.view() as view:
        to_review(view.state, design_of(view.state, study))  # or the scorer would advise an interim look
    verdict = score(book, study, progress=progress).verdict
    assert verdict, "only a sensitivity run has none"
    return verdict


def published_report(scored: "Scored", landed: "Landed") -> "Report | ReportV3":
    """Return a study's report with the entry that `Ledger.publish` returned for it, without scoring it again.

    Raises RefusedError if the entry is not that study's verdict.
    """
    from .report.headline import headline_of

    report = scored.report
    if not (isinstance(landed.body, Verdict) and landed.body.study == report.life.name):
        raise RefusedError(f"entry {landed.index} is not the verdict of {report.life.name}")
    life = report.life.published_in(landed.index, landed.time, landed.body)
    report = structs.replace(report, life=life, as_of=None)
    return structs.replace(report, headline=headline_of(report, scored.analysis.design))


def show_study(book: "Ledger", study: str, *, progress: Progress = unwatched) -> StudyDetails:
    """Return a study's plan, its life and its protocol's clauses. A verdict is as logged, and is not replayed."""
    from .report.clauses import protocol_clauses

    with book.trusted_log(progress=progress) as trusted:
        design, life = design_of(trusted.verified.state, study), lives_of(trusted.verified)[study]
        protocol = PROTOCOLS.require(trusted.verified.state, design.protocol_sha256).body
    notes = tuple(market_notes(design))
    clauses, cutoff = protocol_clauses(protocol.parsed, design), times.show_instant(design.cutoff)
    if isinstance(design.terms, ProtocolTerms):
        facts = {
            "Origins": f"{len(design.schedule):,} on {design.dataset}, from {life.first_origin} to {life.last_origin}",
            "Models": f"{listed(design.candidates)}, against the champion {design.champion}",
        }
    else:
        from .planning.checks_v3 import design_facts

        facts = design_facts(design)
    return StudyDetails(design.plan, design.terms, cutoff, life, clauses, notes, facts)


def status(
    book: "Ledger", study: str | None = None, *, models: Collection[str] = (), progress: Progress = unwatched
) -> "Status":
    """Return where each study stands, or one, with no score. With `models`, only their troubles need attention.

    In a ledger of over 10 MB it reads the entries that were verified before only once a day, and `verify` always does.
    """
    from ledger.client.own_secrets import OwnSecrets

    from .report.status import ledger_status

    now, in_use = times.now(), book.access.usual_witnesses  # first, so that no deadline passes during the reading
    with book.trusted_log(progress=progress, reread="daily") as trusted:
        named = [models] if isinstance(models, str) else models
        secrets = OwnSecrets(book.access, trusted.verified, named)
        return ledger_status(trusted, now, study, named, in_use, secrets, rates=book.access.witness_rates)


def cautions(book: "Ledger", study: str) -> list[str]:
    """Return the warnings that `ledger study register` gives about a registered study. It verifies nothing."""
    from .planning import checks, checks_v3

    with book.access.view() as view:
        design = design_of(view.state, study)
        if not isinstance(design.terms, ProtocolTerms):
            return checks_v3.design_cautions(design, view)
        return checks.design_cautions(design, Series(view.state, design.dataset).everything())


def check_verdict(book: "Ledger", verdict: Verdict) -> None:
    """Raise FalseVerdictError unless a verdict that is about to be logged is true."""
    from .core.judging import Judging

    with book.trusted_log() as trusted:
        history = read_history(trusted, verdict.study, verdict.size)
    Judging(history).check(verdict, "the verdict")


def warned(book: "Ledger", trusted: TrustedLog, denials: Collection[str] = ()) -> tuple[str, ...]:
    """Return what needs attention in a log and its verdicts, and warn the caller of the public call about it."""
    book.warn(attention := (*denials, *trusted.attention), depth=4)
    return attention
