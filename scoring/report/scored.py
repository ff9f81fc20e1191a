"""Scoring a study from end to end."""

import shlex
from base64 import b64encode
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict, replace

from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.studies import Study
from ledger.entries.terms import ProtocolTerms
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.entries.verdicts import ELIGIBLE, PATIENCE_HOURS, Verdict
from ledger.progress import Progress, unwatched
from ledger.study.batching import deciding_looks
from ledger.study.history import History
from ledger.study.outcomes import Settled, Vintage, Vintages
from ledger.study.rows import Flags
from ledger.times import HOUR, SECOND, instant_of, show_instant
from ledger.trust.evidence import NEVER
from ledger.trust.reader import TrustedLog

from ..core.analysis import Analysis
from ..core.families import unopened
from ..core.gates import Judgement
from ..core.judging import Judging, finding_on_source
from ..core.replay import readable_history
from .clauses import protocol_clauses
from .headline import headline_of
from .leaderboard import Leaderboard
from .opened_rounds import opened_so_far, rounds_to_be_open
from .report import Candidate, ComparisonV3, KeyChange, LogRead, PlannedLook, Report, ReportV3, Supply
from .results import Tabulated, as_sensitivity_run
from .sentences import describe_candidate, describe_unopened
from .summaries import due_keys, model_totals, price_revisions, summaries, totals

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Scored(Tabulated):
    """A study's report, and the arrays behind its tables."""

    report: Report | ReportV3 = field(repr=False)
    analysis: Analysis = field(repr=False)
    verdict: Verdict | None  # the entry that would publish the study; a sensitivity run or an undecided study has none
    board: Leaderboard = field(repr=False)
    mark: str = field(repr=False)  # of the checkpoint that was read
    to_be_open: int = field(repr=False)  # the rounds that should be open by now
    notes: tuple[str, ...] = ()
    attention: tuple[str, ...] = ()

    def batches(self, name: str) -> "Iterator[pa.Table]":
        from .tables import table_batches

        return table_batches(self, name)

    def due(self, model: str) -> Flags:
        """Flag the keys, by round, at which a model can have been scored by now."""
        return due_keys(model, self.analysis, self.report.rounds_ended, self.to_be_open)

    def file_name(self, *, is_repeat: bool = False) -> str:
        """Return the usual name of the page. A sensitivity run and a repeat each have their own."""
        sort = "" if self.report.vintage == "first" else ".sensitivity"
        return f"{self.report.life.name}{sort}{'.again' if is_repeat else ''}.html"

    def command(self, only: Sequence[str] = ()) -> str:
        """Return the command that makes the page again, from any copy of the ledger that reaches its checkpoint."""
        report, log = self.report, self.report.log
        options = [
            ("--ledger", "LEDGER"),
            ("--output", self.file_name(is_repeat=True)),
            ("--vintage", report.vintage != "first" and report.vintage),
            *(("--candidate", name) for name in only),
            ("--trust", log.identities != "unchecked" and "POLICY"),
            ("--tsa-roots", bool(log.verified_tokens) and "ROOTS"),
            ("--time", report.as_of),
            ("--at", self.mark),
        ]
        given = (word for option, value in options if value for word in (option, str(value)))
        return shlex.join(["ledger", "report", report.life.name, *given])

    def to_html(self, only: Sequence[str] = ()) -> str:
        """Return the report as one HTML page. `only` limits the detail to some candidates."""
        from .document import report_page

        page = report_page(self, only)
        return page if self.report.vintage == "first" else as_sensitivity_run(page)


def score_study(trusted: TrustedLog, study: str, progress: Progress = unwatched) -> Scored:
    """Score a study of a checked ledger.

    Raises RefusedError for a live study before its cutoff, and VerificationError as `score_history` does.
    """
    return score_history(readable_history(trusted, study), progress)


def score_history(history: History, progress: Progress = unwatched, vintage: Vintage = "first") -> Scored:
    """Judge a study's history and write its report. With the vintage "latest" it is a sensitivity run.

    Raises VerificationError if its published verdict is false, or if a candidate is eligible only on witnesses that the
    reader does not trust.
    """
    design = history.design
    if history.life.verdict and vintage != "first":
        Judging(history, progress=progress).candidates()  # the report shows the verdict, so that has to be true
    judging = Judging(history, vintage, progress)
    analysis, shortfalls = judging.analysis, [shortfall() for shortfall in judging.shortfalls]
    rounds = len(design.schedule)
    ended = design.keys.rounds_ended(history.as_of) if design.is_live else rounds
    counted = ended if design.by_round else rounds  # versions 1 and 2 count every round, even at an interim look
    to_be_open = rounds_to_be_open(design, history.as_of)
    due = {model: due_keys(model, analysis, counted, to_be_open) for model in analysis.predictions}
    planned = max(int(analysis.observed.planned[:counted].sum()), 1)
    models = {model: model_totals(model, history, analysis, keys, ended) for model, keys in due.items()}
    board = Leaderboard(opened_so_far(analysis, history.as_of))
    tests = Counter(test.candidate for test in judging.tests)
    self_supplied = [name for name in design.candidates if history.teams.get(name, "") == history.oracle]

    def on_second_sources(name: str, judgement: Judgement) -> dict[str, str] | None:
        if name not in self_supplied:
            return None
        tried = judging.on_second_sources if judgement.finding == ELIGIBLE else {}
        return {source: finding_on_source(each[name]) for source, each in tried.items()}

    def candidate(name: str, judgement: Judgement) -> Candidate:
        shut = unopened(history, name)
        described = describe_candidate(
            judgement,
            shortfalls=shortfalls,
            unopened=[describe_unopened(model, history.teams[model], state) for model, state in shut.items()],
            on_second_sources=on_second_sources(name, judgement),
            took_part=models[name].took_part,
            champion_took_part=models[design.champion].took_part,
            is_early=ended < counted,
            to_come=models[name].to_come,
            is_denied=name in judging.denials,
            inapplicable=tests[name] - len(judgement.case.tests),
            failure_rate_minus={
                comparator: judging.unscored_beyond(name, design.model_behind(comparator)) / planned
                for comparator in design.comparators
            },
        )
        gates = [replace(gate, horizon_hours=UNSET, horizon=gate.horizon_hours) for gate in described.gates]
        return replace(described, gates=gates) if design.by_round else described

    judgements = judging.candidates()
    shared: dict[str, Any] = dict(  # noqa: C408 (these are keywords)
        method=design.method,
        protocol_version=design.protocol_version,
        protocol_sha256=design.protocol_sha256,
        vintage=vintage,
        log=LogRead(
            key=history.log.text,
            size=history.checkpoint.size,
            root=b64encode(history.checkpoint.root).decode(),
            checkpoint=history.checkpoint.note.decode(),
            identities=history.identities,
            trusted_witnesses=list(history.trusted_witnesses),
            verified_tokens=history.verified_tokens,
            unverified_tokens=history.unverified_tokens,
            clock_contradictions=history.clock_contradictions,
        ),
        denials=list(judging.denials.values()),
        headline=None,  # it is written last, from the rest
        as_of=_unchanged_since(history),
        rounds=rounds,
        rounds_ended=ended,
        supply=Supply(
            dataset=design.dataset,
            member=history.oracle,
            own_candidates=self_supplied,
            second_sources={each.dataset: each.member for each in history.second_sources},
            series_left_out=max(each.case.counts.series_left_out for each in judgements.values()),
            without_outcome=int((analysis.observed.planned & np.isnan(analysis.outcomes))[:ended].sum()),
        ),
        evidence=judging.evidence,
        evidence_reasons=shortfalls,
        candidates={name: candidate(name, judgement) for name, judgement in judgements.items()},
        ranking=board.ranking(),  # first, since it needs the most memory and the rows' threads keep theirs
        leaderboard=board.rows,
        registration_witnessed=show_instant(witnessed)
        if (witnessed := history.registration_witnessed_at) < NEVER
        else None,
        life=history.life,
        other_studies=history.other_studies,
        earlier_holdouts=_earlier_holdouts(history) if design.is_live else None,
        key_changes=[
            KeyChange(
                entry=entry, member=member, change="revoked" if revoked else "replaced", by=by, forced=by != member
            )
            for entry, member, revoked, by in history.key_events
        ],
        clauses=protocol_clauses(history.protocol, design),
        totals=totals(np.concatenate([analysis.predictions[model].status[due[model]] for model in design.models])),
        models=models,
    )
    report = _report_v3(judging, shared) if design.by_round else _hourly_report(judging, shared)
    report = replace(report, headline=headline_of(report, design))
    verdict = judging.verdict() if vintage == "first" and not judging.undecided else None
    return Scored(report, analysis, verdict, board, history.checkpoint.mark, to_be_open)


def _unchanged_since(history: History) -> str | None:
    """Return the time since which no round has ended or fallen due to open and no look has come, if later ones can."""
    design, now = history.design, history.as_of
    looks = map(design.look_time, design.looks or (len(design.schedule),))
    turns = [due + hours * HOUR for due in looks for hours in (0, PATIENCE_HOURS * design.by_round)]
    if not design.is_live or history.life.verdict or now >= max(turns):
        return None

    def stage(instant: int) -> int:
        rounds = design.keys.rounds_ended(instant) + rounds_to_be_open(design, instant)
        return rounds + sum(turn <= instant for turn in turns)

    registered = instant_of(datetime.fromisoformat(history.life.registration.time))
    seconds = range(min(registered, now) // SECOND * SECOND, now + 1, SECOND)
    return show_instant(seconds[bisect_left(seconds, stage(now), hi=len(seconds) - 1, key=stage)])


def _hourly_report(judging: Judging, shared: dict[str, Any]) -> Report:
    design, history, analysis = judging.design, judging.history, judging.analysis
    assert isinstance(design.plan, StudyPlan) and isinstance(design.terms, ProtocolTerms)
    assert isinstance(history.registration, Study) and isinstance(history.outcomes, Vintages)
    return Report(
        **shared,
        study=design.plan,
        terms=design.terms,
        family_sha256=history.registration.family_sha256,
        family_size=len(judging.tests),
        prices_sha256=history.registration.prices_sha256,
        price_revisions=price_revisions(history.outcomes),
        strata={name: int(members.sum()) for name, members in analysis.strata.items()},
        strongest_simple=analysis.strongest,
        summaries=[summary for model in analysis.predictions for summary in summaries(model, analysis)],
        tests=judging.tests,
    )


def _report_v3(judging: Judging, shared: dict[str, Any]) -> ReportV3:
    design, outcomes = judging.design, judging.history.outcomes
    assert isinstance(design.plan, StudyPlanV3) and isinstance(design.terms, ProtocolTermsV3)
    assert isinstance(outcomes, Settled)
    looks = deciding_looks(design) if design.is_live else ()
    return ReportV3(
        **shared,
        study=design.plan,
        terms=design.terms,
        first_deadline=show_instant(design.schedule.deadline(0)),
        looks=[PlannedLook(rounds=rounds, time=show_instant(design.look_time(rounds))) for rounds in looks],
        is_running=bool(judging.undecided),
        revised_outcomes=outcomes.revised,
        tests=[ComparisonV3(**asdict(test)) for test in judging.tests],
    )


def _earlier_holdouts(history: History) -> dict[str, list[str]]:
    """Return each candidate's holdouts that were registered and ended before this study, and are not withdrawn."""
    life = history.life
    earlier = [
        other
        for other in history.other_studies
        if (other.phase, other.withdrawal) == ("holdout", None)
        and other.registration.entry < life.registration.entry
        and other.last_origin < life.first_origin
    ]
    return {name: [other.name for other in earlier if name in other.candidates] for name in life.candidates}
