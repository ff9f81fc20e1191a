"""Running a study's tests and gates, and holding a published verdict to the result."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from ledger.entries.sealing import Opened
from ledger.entries.verdicts import ELIGIBLE, EvidenceLevel, Result, Verdict
from ledger.errors import FalseVerdictError, RefusedError, VerificationError
from ledger.progress import Progress, unwatched
from ledger.study.confirmation import Shortfall, evidence_shortfalls
from ledger.study.history import History, Source
from ledger.study.life import Publication
from ledger.study.outcomes import Vintage
from ledger.wording import listed

from .analysis import Analysis
from .families import FamilyTests
from .gates import UNDECIDED, Ending, Judgement
from .looks import judge_looks
from .precision import is_beyond_doubles

_OUT_OF_RANGE = "Its values are so large, or its errors so small, that rounding could decide it."


class Judging:
    """One study, judged by the method that it names. Raises FalseVerdictError if its published verdict differs."""

    def __init__(self, history: History, vintage: Vintage = "first", progress: Progress = unwatched) -> None:
        self.history, self.design = history, history.design
        self.analysis = analysis = Analysis.of(history, vintage)
        self.shortfalls = evidence_shortfalls(history, vintage=vintage)
        if self.design.is_live and not self.design.is_legacy and is_beyond_doubles(analysis):
            self.shortfalls.append(lambda: _OUT_OF_RANGE)
        self.evidence: EvidenceLevel = "exploratory" if self.shortfalls else "confirmatory"
        self._vintage, self._has_policy = vintage, history.identities == "log and witnesses"
        self._family = FamilyTests(history, analysis, progress) if analysis.method.tests else None
        if self._family:
            self.tests = self._family.results(as_reader=self._has_policy)
        else:
            self.tests = [test for each in self._as_claimed.values() for test in each.case.tests]
        if (published := history.life.verdict) and vintage == "first":
            self.check(published, f"entry {published.entry}: the verdict that {published.by} published")

    def check(self, claim: Publication | Verdict, what: str) -> None:
        """Raise FalseVerdictError, with a message that starts with `what`, unless a claim is the true verdict."""
        if undecided := self.undecided:
            raise FalseVerdictError(
                f"{what} on {self.design.name} is too early: no look had decided {listed(undecided)}"
            )
        true = self.verdict()
        claims = [("the evidence", claim.evidence, true.evidence)] + [
            (f"the {field} of {said.candidate}", getattr(said, field), getattr(found, field))
            for said, found in zip(claim.results, true.results, strict=True)
            for field in ("finding", "disposition")
        ]
        if false := [f"{name} is published as {x}, and replays as {y}" for name, x, y in claims if x != y]:
            raise FalseVerdictError(
                f"{what} on {true.study} does not follow from the first {claim.size:,} entries: {'; '.join(false)}"
            )

    @property
    def undecided(self) -> list[str]:
        """The candidates that no look has decided yet. A study has no verdict while there are any."""
        return [name for name, each in self._as_claimed.items() if each.finding == UNDECIDED]

    def verdict(self) -> Verdict:
        """Return the entry that would publish the study. It rests on the study's witnesses, not on a reader's.

        Raises RefusedError while a candidate is undecided.
        """
        design, results = self.design, []
        for name, each in self._as_claimed.items():
            if each.finding == UNDECIDED or each.disposition == UNDECIDED:
                raise RefusedError(f"{design.name} has no verdict yet, because no look has decided {name}")
            results.append(Result(name, each.finding, each.disposition))
        return Verdict(design.name, design.sha256, design.method, self.history.size, self.evidence, tuple(results))

    def candidates(self) -> dict[str, Judgement]:
        """Return each candidate's judgement under the reader's own trust policy.

        Raises VerificationError if one is eligible only on witnesses that the reader does not trust.
        """
        if not self._has_policy:
            return self._as_claimed
        found = self._judged(as_reader=True)
        for name, claimed in self._as_claimed.items():
            if claimed.disposition == ELIGIBLE and found[name].disposition != ELIGIBLE:
                failed = found[name].first_failure
                how = f"It fails the gate {failed.gate.name}" if failed else "It is undecided"
                raise VerificationError(
                    f"{name} is eligible by the study's own witnesses, but not by your policy's. {how}, "
                    f"with {found[name].case.counts.unproven:,} keys unproven."
                )
        if not self._family:  # ties can also decide a candidate at another look, which would not be its finding
            return self._as_claimed
        # More ties can shrink a standard error, but less trust must never make a candidate eligible.
        return {name: self._as_claimed[name] if each.disposition == ELIGIBLE else each for name, each in found.items()}

    @cached_property
    def on_second_sources(self) -> dict[str, dict[str, Judgement]]:
        """Each candidate's judgement on each second source, by the source's name."""
        return {each.dataset: self._on_source(each, as_reader=False) for each in self.history.second_sources}

    @cached_property
    def _on_second_sources_as_reader(self) -> dict[str, dict[str, Judgement]]:
        """The same under the reader's policy, so that forecasts which the reader doubts cannot confirm a finding."""
        return {each.dataset: self._on_source(each, as_reader=True) for each in self.history.second_sources}

    def _on_source(self, source: Source, *, as_reader: bool) -> dict[str, Judgement]:
        """Judge the study on a second source. A pass must hold under its scales, and under any that were registered.

        The first source could have bent those, and the operator could choose afterwards which series have the second's.
        """
        history = replace(self.history.on_outcomes(source.grid), doubts_history=source.borrows_history)
        found = Judging(history)._judged(as_reader=as_reader)
        if self.history.scale_grid is None:
            return found
        registered = Judging(replace(history, scale_grid=self.history.scale_grid))._judged(as_reader=as_reader)
        return {name: registered[name] if finding_on_source(each) == ELIGIBLE else each for name, each in found.items()}

    @cached_property
    def denials(self) -> dict[str, str]:
        """Why the current rules of evidence would deny each candidate that the method of formats 1 and 2 admits."""
        history, design = self.history, self.design
        eligible = [name for name, each in self._as_claimed.items() if each.disposition == ELIGIBLE]
        if not (design.is_legacy and eligible):
            return {}
        found, current = dict[str, str](), history.under_current_rules()
        for judging in map(
            Judging, [current.with_champions_returns(), current] if history.second_sources else [current]
        ):
            judged = judging._judged(as_reader=self._has_policy)
            found |= {name: why for name in eligible if (why := _denial(judged[name], judging.shortfalls))}
        return {
            name: f"{name} is eligible in {design.name} only under the rules of formats 1 and 2. {found[name]}"
            for name in eligible
            if name in found
        }

    def unscored_beyond(self, candidate: str, model: str) -> int:
        """Count how many more keys the candidate leaves unscored or unproven than the model does."""
        analysis = self.analysis
        ours, theirs = (
            (analysis.predictions[each].scored & ~analysis.unproven(each)).sum() for each in (candidate, model)
        )
        return int(theirs - ours)

    @cached_property
    def _as_claimed(self) -> dict[str, Judgement]:
        return self._judged(as_reader=False)

    def _judged(self, *, as_reader: bool) -> dict[str, Judgement]:
        history, analysis, shortfalls = self.history, self.analysis, len(self.shortfalls)
        if self._family:
            found = {name: self._family.judge(name, shortfalls, as_reader=as_reader) for name in self.design.candidates}
        else:
            if as_reader and not (history := history.as_trusted()).has_commits_of(self.history):
                analysis = Analysis.of(history, self._vintage)
            found = judge_looks(history, analysis, self._vintage, shortfalls)
        if self.design.is_legacy or not self.design.is_live:
            return found
        decided = {name: each for name, each in found.items() if each.finding != UNDECIDED}
        return found | {name: self._disposed(name, each, as_reader=as_reader) for name, each in decided.items()}

    def _disposed(self, candidate: str, found: Judgement, *, as_reader: bool) -> Judgement:
        """Return a judgement with the counts of the gates on second sources and on lost sealing secrets."""
        history, lacks = self.history, None
        if history.teams.get(candidate, "") != history.oracle:
            lacks = 0
        elif found.finding == ELIGIBLE or not history.second_sources:
            # A source with too many gaps says nothing, or a rival could veto by naming an empty one.
            by_source = self._on_second_sources_as_reader if as_reader else self.on_second_sources
            others = (each[candidate] for each in by_source.values())
            lacks = int({finding_on_source(each) for each in others if not _lacks_outcomes(each)} != {ELIGIBLE})
        rounds = found.decided_after or 0
        commits = history.at_look(rounds).commits[candidate]
        shut = commits.count_secrets(commits.opened != Opened.YES, rounds)
        return found.with_counts(lacks_second_source=lacks, lost_secrets=shut)


def finding_on_source(judgement: Judgement) -> Ending:
    """Return a finding on a second source. A later look may have decided it there, so the limits on keys apply anew."""
    is_over_a_limit = {"usable_keys", "secrets_kept"}.intersection(judgement.failed_gates)
    return "blocked" if judgement.finding == ELIGIBLE and is_over_a_limit else judgement.finding


def _lacks_outcomes(judgement: Judgement) -> bool:
    failed = judgement.first_failure
    return failed is not None and failed.gate.name in ("outcomes_present", "main_tests_ran")


def _denial(judgement: Judgement, shortfalls: Sequence[Shortfall]) -> str:
    failed = judgement.failed_gates
    reasons = [shortfall() for shortfall in shortfalls]
    if "independent_outcomes" in failed:
        reasons.append("Its own team supplied the outcomes, and no second source bears the finding out.")
    if failed[:1] == ["withheld_as_worst"]:
        reasons.append("It passes only if the closes that the log lacks did not go against it.")
    elif judgement.finding != ELIGIBLE:
        reasons.append(f"With unproven forecasts as failures and at best ties, it fails the gate {failed[0]}.")
    return " ".join(reasons)
