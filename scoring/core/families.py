"""Judging a study by a method that tests one family, once, as those of protocol versions 1 and 2 do."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

import numpy as np

from ledger.entries.design import Design
from ledger.entries.sealing import Opened
from ledger.errors import RefusedError
from ledger.progress import Progress
from ledger.study.history import History
from ledger.study.rows import Flags

from .analysis import Analysis
from .attempts import excusable_failures
from .comparisons import Comparison, Losses
from .gates import Case, Counts, Judgement, judge
from .methods import method_of
from .withheld import WorstCase

_UNTESTED = "direction", "all", "blocked"


class FamilyTests:
    """A study's tests. With `as_reader`, a forecast must be proven to the reader's own policy too."""

    def __init__(self, history: History, analysis: Analysis, progress: Progress) -> None:
        self._history, self._analysis, self._design = history, analysis, (design := history.design)
        method = analysis.method
        assert method.tests
        self._family = method.tests(design, analysis.strata, analysis.losses, progress)
        self._results: dict[bool, list[Comparison]] = {}
        # A gate without tests would pass.
        if untested := {*method.gated_endpoints(design)} - {test.endpoint for test in self._as_given}:
            raise RefusedError(f"the method {design.method} has a gate on {min(untested)}, and no such loss")

    def results(self, *, as_reader: bool) -> list[Comparison]:
        """Return every test. An unproven forecast at best ties in them, except under the method of formats 1 and 2."""
        design, unproven = self._design, self._unproven(as_reader=as_reader)
        if not (tied := [name for name in design.candidates if design.needs_proof and self._doubts(name, unproven)]):
            return self._as_given
        as_reader &= self._reader_doubts
        if as_reader not in self._results:
            endpoints = list(self._analysis.losses[design.champion])
            self._results[as_reader] = self._family.results_with_ties(tied, unproven, endpoints)
        return self._results[as_reader]

    def judge(self, candidate: str, shortfalls: int, *, as_reader: bool) -> Judgement:
        design, analysis, unproven = self._design, self._analysis, self._unproven(as_reader=as_reader)
        method, pair = analysis.method, (candidate, design.champion)
        worst_case = self._worst_cases[as_reader and self._reader_doubts]

        def case(tests: Sequence[Comparison], *, as_given: bool = False) -> Case:
            lost, doubted = ([~analysis.predictions[each].scored for each in pair], [unproven[each] for each in pair])
            doubted = [each & (not as_given) for each in doubted]
            gaps, late = np.isnan(analysis.outcomes), excusable_failures(self._history, analysis.standing[candidate])
            counts = Counts.of_keys(design, len(design.keys), lost, doubted, gaps, excusable=late)
            counts = counts._replace(unopened=len(unopened(self._history, candidate)), shortfalls=shortfalls)
            gated = gated_tests(tests, candidate, design, analysis.strata, analysis.losses)
            blocked = (x for x in tests if (x.candidate, x.endpoint, x.stratum, x.status) == (candidate, *_UNTESTED))
            return Case(design, gated, counts, untested=[(x, x.pairs) for x in blocked if not design.is_legacy])

        def recount() -> Case:
            if design.needs_proof:
                return case(self._as_given, as_given=True)
            return case(self._family.results_with_ties([candidate], unproven, method.gated_endpoints(design)))

        def worst() -> list[Case]:
            endpoints = method.gated_endpoints(design)
            return [case(self._family.results_with_ties([candidate], unproven, endpoints, worst_case.stakes))]

        has_lost = (~analysis.predictions[candidate].scored & ~np.isnan(analysis.outcomes)).any()
        return judge(
            case(self.results(as_reader=as_reader)),
            method.finding_gates(design),
            method.evidence_gates(design),
            recount if self._doubts(candidate, unproven) else None,
            worst if design.is_live and not design.is_legacy and (has_lost or worst_case.differs(candidate)) else None,
        )

    @cached_property
    def _worst_cases(self) -> list[WorstCase]:
        """The study's own, and the reader's."""
        doubts = self._history.doubts_history
        return [WorstCase(self._analysis, doubts_history=doubts, as_reader=each) for each in (False, True)]

    @cached_property
    def _reader_doubts(self) -> bool:
        return any((each.untrusted & ~each.unproven).any() for each in self._analysis.predictions.values())

    @cached_property
    def _as_given(self) -> list[Comparison]:
        return self._family.results()

    def _unproven(self, *, as_reader: bool) -> dict[str, Flags]:
        design, predictions = self._design, self._analysis.predictions.items()
        matters = design.is_live if design.is_legacy else design.needs_proof
        return {model: (each.unproven | (each.untrusted & as_reader)) & matters for model, each in predictions}

    def _doubts(self, candidate: str, unproven: Mapping[str, Flags]) -> bool:
        return bool(unproven[candidate].any() or unproven[self._design.champion].any())


def unopened(history: History, candidate: str) -> dict[str, Opened]:
    """Return which of a candidate and the champion has a forecast that is still sealed, or that does not open.

    Only what was logged by the last deadline counts. Otherwise a team could block a verdict once it was known.
    """
    design, found = history.design, {}
    for model in (candidate, design.champion):
        if commits := history.commits.get(model):
            times = np.minimum(commits.logged_at, commits.witnessed_at) if design.needs_proof else commits.logged_at
            if (states := commits.opened[times <= design.schedule.last_deadline]).any():
                found[model] = Opened.SEALED if Opened.SEALED in states else Opened.BROKEN
    return found


def gated_tests(
    tests: Iterable[Comparison],
    candidate: str,
    design: Design,
    strata: Mapping[str, Flags],
    losses: Mapping[str, Losses],
) -> list[Comparison]:
    """Return the tests of a family that a candidate's gates read, which are those that could apply."""
    method, losses_of = method_of(design), lru_cache(maxsize=1)(losses.__getitem__)  # tests come by comparator

    def is_gated(test: Comparison) -> bool:
        model = design.model_behind(test.comparator)
        if not method.can_run(test.endpoint, model, test.horizon_hours):
            return False
        return test.status == "tested" or method.can_apply(test, losses_of(model), strata[test.stratum], design)

    return [test for test in tests if test.candidate == candidate and is_gated(test)]
