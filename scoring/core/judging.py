"""Running a study's tests and gates, and holding a published verdict to the result."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from ledger.entries.sealing import Opened
from ledger.entries.verdicts import ELIGIBLE, EvidenceLevel, Result, Verdict
from ledger.errors import FalseVerdictError, RefusedError, VerificationError
from ledger.progress import Progress, unwatched
from ledger.study.confirmation import evidence_shortfalls
from ledger.study.history import History
from ledger.study.life import Publication
from ledger.study.outcomes import Vintage
from ledger.study.rows import Flags

from .analysis import Analysis
from .comparisons import Comparison
from .gates import Case, Counts, Judgement, judge


class Judging:
    """One study, judged by the method that it names. Raises FalseVerdictError if its published verdict differs."""

    def __init__(self, history: History, vintage: Vintage = "first", progress: Progress = unwatched) -> None:
        self.history, self.design = history, history.design
        self.analysis = analysis = Analysis.of(history, vintage)
        self._family = analysis.method.tests(history.design, analysis.strata, analysis.losses, progress)
        self.tests = self._family.results()
        # A gate without tests would pass.
        if untested := {*analysis.method.gated_endpoints(self.design)} - {test.endpoint for test in self.tests}:
            raise RefusedError(f"the method {self.design.method} has a gate on {min(untested)}, and no such loss")
        self.shortfalls = evidence_shortfalls(history, vintage=vintage)
        self.evidence: EvidenceLevel = "exploratory" if self.shortfalls else "confirmatory"
        if (published := history.life.verdict) and vintage == "first":
            self.check(published, f"entry {published.entry}: the verdict that {published.by} published")

    def check(self, claim: Publication | Verdict, what: str) -> None:
        """Raise FalseVerdictError, with a message that starts with `what`, unless a claim is the true verdict."""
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

    def verdict(self) -> Verdict:
        """Return the entry that would publish the study. It rests on the study's witnesses, not on a reader's."""
        design = self.design
        results = tuple(Result(name, each.finding, each.disposition) for name, each in self._as_claimed.items())
        return Verdict(design.name, design.sha256, design.method, self.history.size, self.evidence, results)

    def candidates(self) -> dict[str, Judgement]:
        """Return each candidate's judgement under the reader's own trust policy.

        Raises VerificationError if one is eligible only on witnesses that the reader does not trust.
        """
        if self.history.identities != "log and witnesses":
            return self._as_claimed
        predictions = self.analysis.predictions
        found = self._judged({model: each.unproven | each.untrusted for model, each in predictions.items()})
        for name, claimed in self._as_claimed.items():
            if claimed.disposition == ELIGIBLE and (failed := found[name].first_failure):
                raise VerificationError(
                    f"{name} is eligible by the study's own witnesses, but not by your policy's. It fails the gate "
                    f"{failed.gate.name}, with {found[name].case.counts.unproven:,} keys unproven."
                )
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
        return self._judged({model: each.unproven for model, each in self.analysis.predictions.items()})

    def _judged(self, unproven: Mapping[str, Flags]) -> dict[str, Judgement]:
        return {candidate: self._judge(candidate, unproven) for candidate in self.design.candidates}

    def _judge(self, candidate: str, unproven: Mapping[str, Flags]) -> Judgement:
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

        def is_gated(test: Comparison) -> bool:
            model = design.model_behind(test.comparator)
            losses, stratum = self.analysis.losses[model], self.analysis.strata[test.stratum]
            applies = test.status == "tested" or method.can_apply(test, losses, stratum, design)
            return applies and method.can_run(test.endpoint, model, test.horizon_hours)

        def gated(tests: Iterable[Comparison]) -> list[Comparison]:
            return [test for test in tests if test.candidate == candidate and is_gated(test)]

        return judge(
            Case(design, gated(self.tests), counts),
            method.finding_gates(design),
            method.evidence_gates(design),
            lambda: gated(self._family.results_with_ties(candidate, unproven, method.gated_endpoints(design))),
        )
