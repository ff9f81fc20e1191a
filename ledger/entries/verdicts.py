"""The entry that publishes a study's single analysis, and the entry that records a person's decision on it."""

from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from ledger.entries.base import AdmissionContext, Body, Name, Text
from ledger.entries.datasets import DATASETS
from ledger.entries.design import Design
from ledger.entries.forecasts import commit_positions
from ledger.entries.models import ModelName
from ledger.entries.outcomes import SERIES, Series
from ledger.entries.replacements import REPLACEMENTS
from ledger.entries.rulings import LOOKS, WITHDRAWALS, Ruling
from ledger.entries.sealing import secrets_of, still_sealed
from ledger.entries.sources import SOURCES, outcomes_record
from ledger.entries.state import Record, Register, State
from ledger.entries.studies import STUDIES, design_of
from ledger.errors import RefusedError
from ledger.times import HOUR, SECOND, show_instant
from ledger.tlog.canonical import Canonical, Count, Sha256
from ledger.wording import counted, listed, quoted

PATIENCE_HOURS = 72
Finding = Literal["blocked", "negative", "inconclusive", "eligible_for_human_review"]
EvidenceLevel = Literal["exploratory", "confirmatory"]
Decision = Literal["approve", "reject", "defer"]
ELIGIBLE: Finding = "eligible_for_human_review"


class Result(Canonical, frozen=True):
    candidate: ModelName
    finding: Finding
    disposition: Finding


class Verdict(Ruling, frozen=True):
    """The result of the study's method on the first `size` entries. Only a replay can tell whether it is true."""

    kind = "verdict"

    method: str
    size: Count
    evidence: EvidenceLevel
    results: tuple[Result, ...]

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = self.open_design(state, context)
        if self.method != design.method:
            raise RefusedError(f"the study's method is {design.method}")
        if tuple(result.candidate for result in self.results) != design.candidates:
            raise RefusedError("it must have one result for each candidate, in the study's order")
        # Otherwise a referee could choose a prefix that suits, such as the one before another team's reveal.
        if not (last := last_change(state, design)) < self.size <= context.position:
            raise RefusedError(f"it must read entry {last}, which bears on the study, and no entry after its own")
        check_ripe(state, design, context.time)
        # Any anchor from before the cutoff may hold a cosignature that was made in time.
        is_short = design.is_live and self.size < context.position
        if is_short and context.tree.time_at(self.size) < design.look_time(design.rounds_decided(context.time)):
            raise RefusedError(
                "it must read every entry that was logged before the cutoff, or before the look that decides"
            )
        VERDICTS.put(state, self.study, context)

    def describe(self) -> str:
        results = listed(f"{result.candidate} {result.disposition}" for result in self.results)
        return f"on {self.study}, {self.evidence}: {results}"


VERDICTS = Register("verdict", Verdict)


def last_change(state: State, design: Design) -> int:
    """Return the position of the newest entry, other than an anchor, that a score of the study reads."""
    records: list[Record[Any] | None] = [STUDIES.get(state, design.name), WITHDRAWALS.get(state, design.name)]
    sources = SOURCES.run(state, design.name)
    records += [outcomes_record(state, name) for name in (design.dataset, *(each.body.dataset for each in sources))]
    records += [*sources, *REPLACEMENTS.run(state, design.name)]
    positions = [record.entry for record in (*records, *LOOKS.run(state, design.name)) if record]
    for model in design.models:
        positions += commit_positions(state, design, model)[-1:]
        positions += [secret.revealed_at for secret in secrets_of(state, design, model)]
    return max(positions)


def check_ripe(state: State, design: Design, instant: int) -> None:
    """Raise RefusedError if it is too early to publish a study's verdict.

    A live study waits for its cutoff or a planned look, and then up to 72 hours for every reveal and outcome.
    """
    if not design.is_live:
        return
    if not (rounds := design.rounds_decided(instant)):
        if not design.looks[1:]:
            raise RefusedError(f"{design.name} is published only after its cutoff, {show_instant(design.cutoff)}")
        first = show_instant(design.look_time(design.looks[0]))
        raise RefusedError(f"{design.name} is published only from its first look, {first}")
    latest = design.look_time(rounds) + PATIENCE_HOURS * HOUR
    if instant < latest and (lacking := list(awaited(state, design, rounds))):
        raise RefusedError(
            f"{design.name} still awaits {' and '.join(lacking)}. From {show_instant(latest)} it can be "
            "published without"
        )


def awaited(state: State, design: Design, rounds: int | None = None) -> Iterator[str]:
    """Yield a phrase for the reveals, and one for the outcomes, that a study's first so many rounds still lack."""
    rounds = rounds or len(design.schedule)
    if unrevealed := still_sealed(state, design, rounds):
        yield f"the reveal of {listed(unrevealed)}"
    if design.by_round:
        if newest_outcome(state, design.dataset) < (
            last := design.calendar.instant(design.keys.last_target_of(rounds - 1))
        ):
            yield f"the outcomes of {design.dataset} through {show_instant(last)}"
        return
    origins = design.schedule.origins
    standing = Series(state, design.dataset).standing(origins[0], design.keys.last_target)
    needed = set[int]()
    for horizon in (0, *design.horizons):
        needed.update(range(origins[0] + horizon, origins[-1] + horizon + 1))
    if gaps := needed - standing.keys():
        yield f"{counted(len(gaps), 'close')} of {design.dataset}, the first at {design.calendar.show(min(gaps))}"


def newest_outcome(state: State, dataset: str) -> int:
    """Return the newest instant at which a dataset, or a series of hourly closes, has a value."""
    if known := DATASETS.get(state, dataset):
        return known.body.last * SECOND
    return SERIES.require(state, dataset).body.last_hour * HOUR


class Review(Body, frozen=True):
    """A person's decision on a candidate. Any referee may log one, and a later one does not replace the earlier."""

    kind = "review"
    role = "referee"
    since: ClassVar[int] = 2

    study: Name
    study_sha256: Sha256
    number: Count
    candidate: ModelName
    decision: Decision
    reason: Text

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        dispositions = {result.candidate: result.disposition for result in to_review(state, design).results}
        if self.candidate not in dispositions:
            raise RefusedError(f"{self.study} has no candidate {quoted(self.candidate)}; it has {listed(dispositions)}")
        if self.decision == "approve" and (disposition := dispositions[self.candidate]) != ELIGIBLE:
            raise RefusedError(f"{self.candidate} is {disposition}, and only an eligible candidate can be approved")
        REVIEWS.append(state, self.study, self.number, context)

    def describe(self) -> str:
        return f"of {self.study}: {self.decision} {self.candidate}"


REVIEWS = Register("review", Review)


def to_review(state: State, design: Design) -> Verdict:
    """Return the verdict that a review of this study is about. Raises RefusedError if there is none yet."""
    study = design.name
    if not (verdict := VERDICTS.get(state, study)):
        raise RefusedError(f"{study} has no verdict to review; its referee logs it with `score --publish`")
    return verdict.body
