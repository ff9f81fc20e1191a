"""Running a study's tests and gates, and holding a published verdict to the result."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from ledger.entries.design import Design
from ledger.entries.sealing import Opened
from ledger.entries.verdicts import ELIGIBLE, EvidenceLevel, Result, Verdict
from ledger.errors import FalseVerdictError, RefusedError, VerificationError
from ledger.progress import Progress, unwatched
from ledger.study.confirmation import evidence_shortfalls
from ledger.study.history import History
from ledger.study.life import Publication
from ledger.study.outcomes import Vintage
from ledger.study.rows import Flags
from ledger.wording import listed

from .analysis import Analysis
from .comparisons import Comparison, Losses
from .gates import UNDECIDED, Case, Counts, Judgement, judge
from .looks import judge_looks
from .methods import Tests, method_of


class Judging:
    """One study, judged by the method that it names. Raises FalseVerdictError if its published verdict differs."""

    def __init__(self, history: History, vintage: Vintage = "first", progress: Progress = unwatched) -> None:
        self.history, self.design = history, history.design
        self.analysis = analysis = Analysis.of(history, vintage)
        self.shortfalls = evidence_shortfalls(history, vintage=vintage)
        self.evidence: EvidenceLevel = "exploratory" if self.shortfalls else "confirmatory"
        self._vintage, method = vintage, analysis.method
        self._family = method.tests(self.design, analysis.strata, analysis.losses, progress) if method.tests else None
        if self._family:
            self.tests = self._family.results()
            # A gate without tests would pass.
            if untested := {*method.gated_endpoints(self.design)} - {test.endpoint for test in self.tests}:
                raise RefusedError(f"the method {self.design.method} has a gate on {min(untested)}, and no such loss")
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
        if self.history.identities != "log and witnesses":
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

    def unscored_beyond(self, candidate: str, model: str) -> int:
        """Count how many more keys the candidate leaves unscored than the model does."""
        return int(self.analysis.predictions[model].scored.sum() - self.analysis.predictions[candidate].scored.sum())

    def unopened(self, candidate: str) -> dict[str, Opened]:
        """Return which of a candidate and the champion has a forecast that is still sealed, or that does not open.

        Only what was logged by the last deadline counts. Otherwise a team could block a verdict once it was known.
        """
        last_deadline, found = self.design.schedule.last_deadline, {}
        for model in (candidate, self.design.champion):
            states = {each.opened for each in self.history.commits.get(model, ()) if each.logged_at <= last_deadline}
            if faults := states - {Opened.YES}:
                found[model] = Opened.SEALED if Opened.SEALED in faults else Opened.BROKEN
        return found

    @cached_property
    def _as_claimed(self) -> dict[str, Judgement]:
        return self._judged(as_reader=False)

    def _judged(self, *, as_reader: bool) -> dict[str, Judgement]:
        if not self._family:
            return judge_looks(self.history, self.analysis, self._vintage, len(self.shortfalls), as_reader=as_reader)
        predictions = self.analysis.predictions
        unproven = {model: each.unproven | (each.untrusted & as_reader) for model, each in predictions.items()}
        return {candidate: self._judge(candidate, self._family, unproven) for candidate in self.design.candidates}

    def _judge(self, candidate: str, family: Tests, unproven: Mapping[str, Flags]) -> Judgement:
        design, method, predictions = self.design, self.analysis.method, self.analysis.predictions
        counts = Counts.of_keys(
            len(design.keys),
            ~predictions[candidate].scored,
            ~predictions[design.champion].scored,
            (unproven[candidate] | unproven[design.champion]) & design.is_live,
        )._replace(
            without_outcome=int(np.isnan(self.analysis.outcomes).sum()),
            unopened=len(self.unopened(candidate)),
            shortfalls=len(self.shortfalls),
        )

        def gated(tests: Iterable[Comparison]) -> list[Comparison]:
            return gated_tests(tests, candidate, design, self.analysis.strata, self.analysis.losses)

        return judge(
            Case(design, gated(self.tests), counts),
            method.finding_gates(design),
            method.evidence_gates(design),
            lambda: gated(family.results_with_ties(candidate, unproven, method.gated_endpoints(design))),
        )


def gated_tests(
    tests: Iterable[Comparison],
    candidate: str,
    design: Design,
    strata: Mapping[str, Flags],
    losses: Mapping[str, Losses],
) -> list[Comparison]:
    """Return the tests of a family that a candidate's gates read, which are those that could apply."""
    method = method_of(design)

    def is_gated(test: Comparison) -> bool:
        model = design.model_behind(test.comparator)
        applies = test.status == "tested" or method.can_apply(test, losses[model], strata[test.stratum], design)
        return applies and method.can_run(test.endpoint, model, test.horizon_hours)

    return [test for test in tests if test.candidate == candidate and is_gated(test)]
