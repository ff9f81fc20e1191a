"""Gates, the conditions of eligibility, and how they give a finding and a disposition.

A gate's numbers may be single values or arrays, so that scoring, power and a study's status all use the same gates.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Final, Literal, NamedTuple

from ledger.entries.design import Design
from ledger.entries.verdicts import ELIGIBLE, Finding
from ledger.study.rows import Flags, count

from .comparisons import Comparison

Bound = Literal["at most", "at least"]
Ending = Finding | Literal["undecided"]
UNDECIDED: Final = "undecided"  # in a live study under protocol version 3, until a look decides


class Counts(NamedTuple):
    """What the gates count about one candidate."""

    keys: int
    without_outcome: Any = 0  # keys that have no outcome
    weight_without_outcome: float = 0  # the share of the loss that they stand for, where series differ in size
    series_left_out: int = 0  # series with no key that counts, as when they have no scale; it gates nothing
    unscored_beyond_champion: Any = 0  # how many more keys it leaves unscored than the champion does
    unusable: Any = 0  # keys that it did not score or prove; under versions 1 and 2, also the champion's
    unproven: Any = 0  # keys where it or the champion is unproven
    unopened: Any = 0  # how many of it and the champion have a forecast that is still sealed or does not open
    blocked_main_tests: Any = 0
    blocked_tests: Any = 0
    shortfalls: Any = 0  # reasons why the evidence is exploratory
    lost_on_recount: Any = 0  # gates that fail when unproven keys are counted the other way; None if not tried
    lost_at_worst: Any = 0  # likewise, when all that may have been withheld goes against it
    lost_secrets: Any = 0  # its sealing secrets that leave rounds unopened
    lacks_second_source: Any = 0  # 1 if its owner supplied the outcomes and no other source agrees; None if not tried

    @classmethod
    def of_keys(
        cls,
        design: Design,
        keys: int,
        lost: Sequence[Flags],
        unproven: Sequence[Flags],
        no_outcome: Flags,
        *,
        champion_shut: Flags | None = None,
        excusable: Flags | None = None,
    ) -> "Counts":
        """Return the counts from flags by key. `lost` and `unproven` have a candidate's, and then the champion's.

        `champion_shut` flags the champion's unopened keys. The candidate's `excusable` failures are excused where the
        champion has a forecast, up to the limit on absent outcomes.
        """
        if champion_shut is not None and design.by_round:  # its team chose that after the outcomes, so it excuses none
            lost, unproven = ([own, champions & ~champion_shut] for own, champions in (lost, unproven))
        ours, theirs = (
            (one if design.is_legacy else one | other) & ~no_outcome for one, other in zip(lost, unproven, strict=True)
        )
        doubted = unproven[0] | unproven[1]
        excused = 0 if excusable is None else count(excusable & ~theirs & ~no_outcome)
        excused = min(excused, int(design.rules.max_missing_outcomes * keys))
        return cls(
            keys=keys,
            without_outcome=count(no_outcome),
            unscored_beyond_champion=count(ours) - count(theirs) - excused,
            unusable=count(ours if design.by_round else ours | theirs | doubted | no_outcome),
            unproven=count(doubted & ~no_outcome if design.by_round else doubted),
        )


class Statistics(NamedTuple):
    """The numbers of a test that was not blocked. `low` and `high` are the adjusted bounds of `difference`."""

    mean: Any  # the comparator's
    difference: Any
    low: Any
    high: Any
    p_adjusted: Any

    def share(self, amount: float) -> float | None:
        """Return an amount as a share of the comparator's mean, or None if that is 0."""
        return amount / self.mean if self.mean else None


@dataclass(frozen=True)
class CountGate:
    """A gate that passes while a count, or a share of the keys, is at most its threshold."""

    name: str
    on_failure: Finding
    value: Callable[[Counts], Any]
    threshold: float = 0
    unit: Literal["share", "count"] = "count"
    must_be: ClassVar[Bound] = "at most"

    def passes(self, counts: Counts) -> Any:
        return self.value(counts) <= self.threshold


@dataclass(frozen=True)
class StatisticGate:
    """A gate that each of an endpoint's tests in the stratum "all" must pass. `value` is only the number to show."""

    name: str
    on_failure: Finding
    endpoint: str
    passes: Callable[[Statistics], Any]
    value: Callable[[Statistics], float | None]
    must_be: Bound
    threshold: float
    unit: Literal["share", "probability"] = "share"


Gate = CountGate | StatisticGate


class GateResult(NamedTuple):
    """How one gate came out. `passed` is None if blocked tests leave it open. `value` comes from the test `worst`."""

    gate: Gate
    passed: bool | None
    value: float | None
    worst: Comparison | None = None
    tests: int = 0
    blocked: int = 0


@dataclass(frozen=True)
class Case:
    """All that the gates read about one candidate. `tests` leaves out those that could never run."""

    design: Design
    tests: Sequence[Comparison]
    counts: Counts
    on_long_shots: Sequence[Comparison] = ()  # the tests that would pass but for the rule on long shots
    untested: Sequence[tuple[Comparison, float]] = ()  # tests of direction that did not run, each with its keys

    def overall(self, *endpoints: str) -> list[Comparison]:
        """Return the tests of these endpoints in the stratum of all rounds."""
        return [test for name in endpoints for test in self.tests if (test.endpoint, test.stratum) == (name, "all")]

    @property
    def main_tests(self) -> list[Comparison]:
        return self.overall("primary", "point")


@dataclass(frozen=True)
class Judgement:
    """How one candidate ended. The finding rests on the data alone, and the disposition on the evidence too."""

    case: Case
    finding: Ending
    disposition: Ending
    results: list[GateResult]
    lost_on_recount: list[str]  # the gates that fail when unproven keys are counted the other way
    lost_at_worst: list[str] | None  # those that fail in its worst case, if anything may have been withheld
    decided_after: int | None = None  # the rounds that the deciding look read, under a method with looks
    next_look: int | None = None  # the instant of the next look, while it is undecided

    @property
    def first_failure(self) -> GateResult | None:
        return _first_failure(self.results)

    @property
    def failed_gates(self) -> list[str]:
        return _failed_gates(self.results)

    def with_counts(self, **counts: Any) -> "Judgement":
        """Return the judgement with counts that only its evidence gates read."""
        case = replace(self.case, counts=self.case.counts._replace(**counts))
        results = _apply([each.gate for each in self.results], case)
        return replace(self, case=case, results=results, disposition=_ending(results))


def judge(
    case: Case,
    finding_gates: Sequence[Gate],
    evidence_gates: Sequence[Gate],
    recount: Callable[[], Case] | None = None,
    worst: Callable[[], Iterable[Case]] | None = None,
) -> Judgement:
    """Put a case through the gates. The first that fails gives the finding, or else the disposition.

    Where some keys are unproven, `recount` gives the case with those counted the other way: as ties at best if this
    case takes them as given, and as given if it has them as ties. Where anything may have been withheld, `worst` gives
    the worst cases. An eligible finding is tried again on each.
    """
    is_tried = bool(recount or worst) and _ending(_apply(finding_gates, case)) == ELIGIBLE

    def first_lost(cases: Iterable[Case]) -> list[str]:
        return next(filter(None, (_failed_gates(_apply(finding_gates, each)) for each in cases)), [])

    lost = first_lost([recount()] if recount and is_tried else ()), first_lost(worst() if worst and is_tried else ())
    if recount:
        case = replace(case, counts=case.counts._replace(lost_on_recount=len(lost[0]) if is_tried else None))
    if worst:
        case = replace(case, counts=case.counts._replace(lost_at_worst=len(lost[1]) if is_tried else None))
    results = _apply(finding_gates, case)
    finding = _ending(results)
    results += _apply(evidence_gates, case)
    return Judgement(case, finding, _ending(results), results, lost[0], lost[1] if worst else None)


def _apply(gates: Sequence[Gate], case: Case) -> list[GateResult]:
    counts = case.counts._replace(
        blocked_main_tests=sum(test.status == "blocked" for test in case.main_tests),
        blocked_tests=sum(test.status == "blocked" for test in case.tests),
    )
    return [_counted(gate, counts) if isinstance(gate, CountGate) else _tested(gate, case) for gate in gates]


def _counted(gate: CountGate, counts: Counts) -> GateResult:
    value = gate.value(counts)
    return GateResult(gate, None if value is None else gate.passes(counts), value)


def _tested(gate: StatisticGate, case: Case) -> GateResult:
    """A referee or an operator can keep a test of direction from running, so a plain deficit fails without one."""
    result = _worst_case(gate, case.overall(gate.endpoint))
    for test, keys in case.untested if gate.name == "direction" and result.passed is not False else ():
        if test.difference is not None and test.difference > gate.threshold + keys**-0.5:
            return result._replace(passed=False, value=test.difference, worst=test)
    return result


def _worst_case(gate: StatisticGate, tests: Sequence[Comparison]) -> GateResult:
    tested = [
        (test, Statistics(test.comparator_mean, test.difference, test.adjusted_low, test.adjusted_high, test.p_holm))
        for test in tests
        if test.status == "tested"
    ]
    blocked = len(tests) - len(tested)
    if not tested:
        return GateResult(gate, None if blocked else True, None, None, len(tests), blocked)
    worse = 1 if gate.must_be == "at most" else -1
    test, numbers = max(tested, key=lambda each: (not gate.passes(each[1]), worse * (gate.value(each[1]) or 0)))
    passed = None if blocked and gate.passes(numbers) else gate.passes(numbers)
    return GateResult(gate, passed, gate.value(numbers), test, len(tests), blocked)


def _failed_gates(results: Sequence[GateResult]) -> list[str]:
    return [each.gate.name for each in results if each.passed is False]


def _first_failure(results: Sequence[GateResult]) -> GateResult | None:
    # A gate left open by blocked tests decides nothing, because the gate that counts those tests fails.
    return next((each for each in results if each.passed is False), None)


def _ending(results: Sequence[GateResult]) -> Finding:
    failed = _first_failure(results)
    return failed.gate.on_failure if failed else ELIGIBLE
