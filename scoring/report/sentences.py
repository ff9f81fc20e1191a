"""A judgement in words: each gate's reason, and why a candidate ended as it did."""

from collections.abc import Mapping, Sequence

from msgspec import UNSET

from ledger.entries.design import Design
from ledger.entries.sealing import Opened
from ledger.entries.terms import CHAMPION, PERSISTENCE, SEASONAL_NAIVE, STRONGEST_SIMPLE
from ledger.entries.terms_v3 import CHAMPION as CHAMPION_V3
from ledger.entries.terms_v3 import DRIFT, FREQUENCY, METHOD, NO_CHANGE, SEASONAL
from ledger.entries.verdicts import ELIGIBLE
from ledger.study.batching import batches_of
from ledger.study.confirmation import gain_from_watching
from ledger.times import show_instant
from ledger.wording import counted, listed

from ..core.comparisons import Comparison
from ..core.gates import CountGate, GateResult, Judgement
from .report import Candidate, Gate, Standing
from .rounding import percent, show_value

_SHORT_NAMES = {CHAMPION: "champion", STRONGEST_SIMPLE: "strongest_simple"}
_QUANTITIES = {
    "gain_still_possible": "The largest gain that the data allow",
    "no_proven_regression": "The least extra error that the data allow",
    "no_proven_direction_loss": "The least extra share of wrong directions that the data allow",
    "significance": "The Holm-adjusted p-value of the primary test",
    "gain_proven": "The least gain that the data allow",
    "effect_floor": "The observed gain",
    "horizon_regression": "The most extra error that the data allow",
    "direction": "The most extra share of wrong directions that the data allow",
}
_COMPARATORS = {
    CHAMPION: "the champion",
    PERSISTENCE: "persistence",
    SEASONAL_NAIVE: "the seasonal baseline",
    STRONGEST_SIMPLE: "the strongest simple baseline",
    CHAMPION_V3: "the champion",
    NO_CHANGE: "the no-change baseline",
    SEASONAL: "the seasonal baseline",
    DRIFT: "the drift baseline",
    FREQUENCY: "the past frequency",
}
# Each sentence must be true whenever its gate is the first to fail, even if the champion or the prices are at fault.
_BY_GATE = {
    "forecasts_opened": "It cannot be judged, because some sealed forecasts, its own or the champion's, are unopened.",
    "outcomes_present": "Too many prices are missing to judge it: {value} of the planned forecasts have no outcome.",
    "main_tests_ran": "The main tests had too little data in which both it and the comparator were scored.",
    "gain_still_possible": "The data rule out the required {limit} cut in error against {comparator}.",
    "no_proven_regression": "At {hours} its error is more than {limit} above that of {comparator}.",
    "no_proven_direction_loss": "At {hours} it calls the direction wrongly more often than {comparator} does.",
    "failure_rate": "Its share of unscored forecasts is {value} above the champion's, and the rules allow {limit}.",
    "significance": "Its difference from {comparator} could still be chance.",
    "gain_proven": "Its gain against {comparator} could still be chance.",
    "effect_floor": "It cut the error of {comparator} by {value}, which is short of the required {limit}.",
    "horizon_regression": "At {hours} its error could still be more than {limit} above that of {comparator}.",
    "direction": "At {hours} it could still call the direction wrongly more often than {comparator}.",
    "all_tests_ran": "Some required tests had too little data to run, so the result is incomplete.",
    "confirmatory_evidence": "It passed every statistical gate, but the evidence is only exploratory.",
    "usable_keys": (
        "It passed every statistical gate, but {value} of the planned forecasts are unscored or not proven on time, "
        "on its side or the champion's."
    ),
    "unproven_as_ties": "It passes only with the help of forecasts that are not proven to have been made on time.",
    "unproven_as_given": "It passes only because some forecasts are not proven on time, and would not if they were.",
    "withheld_as_worst": "It passes on what the log holds, but not if all that the log lacks went against it.",
    "independent_outcomes": (
        "It passed every statistical gate, but its own team supplied the outcomes, and no second source agrees."
    ),
    "secrets_kept": "It passed every statistical gate, but its team has left rounds unopened under two secrets.",
}
_AT_A_LIMIT_OF_ZERO = {
    "gain_still_possible": "The data rule out any cut in error against {comparator}.",
    "no_proven_regression": "At {hours} its error is above that of {comparator}.",
    "failure_rate": "It has more unscored forecasts than the champion, and the rules do not allow that.",
    "horizon_regression": "At {hours} its error could still be above that of {comparator}.",
}
_UNDER_VERSION_3 = {
    "outcomes_present": "Too many outcomes are missing to judge it: they stand for {value} of the study.",
    "main_tests_ran": "There is too little data to test it.",
    "usable_keys": "It passed every statistical gate, but {value} of its forecasts are unscored or not proven on time.",
}
_UNPROVEN_FAIL = (
    "Its share of unscored or unproven forecasts is {value} above the champion's, and the rules allow {limit}."
)
_OTHER_GATE = "It did not pass the gate {name}."
_BOUNDED = "gain_proven", "horizon_regression"
_PASSES = "It passes every gate. That is not approval: a person decides."
_ABSENT = "It did not take part: nothing was committed for it."
_NO_CHAMPION = "The champion committed nothing, so there is nothing to compare it with."
_NO_QUANTILES = "It passed every test of its points, but its intervals could not be tested without quantiles."
_TOO_EARLY = "This is an interim look: some rounds are still to come."
_DENIED = "It passed the gates of its time, but the current rules of evidence deny it."
_NO_CUT = "It did not cut the error of {comparator}."
_ELIGIBLE = "It cut the error of every comparator by at least the required amount, and passed every gate."
_LABELS: dict[Standing, str] = {
    "eligible": "Eligible for review",
    "needs_second_source": "Needs a second source",
    "promising": "Passed, unconfirmed",
    "undecided": "Undecided",
    "inconclusive": "Inconclusive",
    "not_judged": "Could not be judged",
    "negative": "Not good enough",
    "absent": "Did not take part",
}
PASSED = ("eligible", "needs_second_source", "promising")
_LABELS_BY_GATE = {
    "forecasts_opened": "Still sealed",
    "outcomes_present": "Outcomes absent",
    "withheld_as_worst": "Rests on gaps",
    "failure_rate": "Too many gaps",
    "unproven_as_ties": "Not proven on time",
}


def short_name(comparator: str) -> str:
    return _SHORT_NAMES.get(comparator, comparator)


def rival_name(comparator: str, design: Design) -> str:
    """Return a comparator's name for a sentence."""
    if (model := design.model_behind(comparator)) == design.champion and model not in _COMPARATORS:
        return f"the champion {model}"
    return _COMPARATORS.get(model, model)


def rival_label(comparator: str) -> str:
    """Return a comparator's name as the title of a figure or a column."""
    return _COMPARATORS[comparator].removeprefix("the ").capitalize() if comparator in _COMPARATORS else comparator


def why(failed: Gate | None, *, took_part: bool = True, design: Design | None = None) -> str:
    """Return one sentence for someone who has not read the method, given the first gate that failed."""
    if failed is None:
        return _ELIGIBLE
    if not took_part and failed.name == "main_tests_ran":
        return _ABSENT
    sentence = (_BY_GATE if failed.threshold else _BY_GATE | _AT_A_LIMIT_OF_ZERO).get(failed.name, _OTHER_GATE)
    if design and design.method == METHOD:
        sentence = _UNDER_VERSION_3.get(failed.name, sentence)
    if failed.name == "failure_rate" and design and design.needs_proof:
        sentence = _UNPROVEN_FAIL
    if failed.name == "effect_floor" and (failed.value or 0) <= 0:
        sentence = _NO_CUT
    return sentence.format(
        name=failed.name,
        value=percent(failed.value, failed.threshold),
        limit=percent(failed.threshold, failed.threshold, digits=0),
        comparator=_COMPARATORS.get(failed.comparator or "", failed.comparator),
        hours=_horizon(None if failed.horizon_hours is UNSET else failed.horizon_hours, design),
    )


def describe_candidate(
    judgement: Judgement,
    *,
    shortfalls: Sequence[str],
    unopened: Sequence[str] = (),
    on_second_sources: Mapping[str, str] | None = None,
    took_part: bool = True,
    failure_rate_minus: Mapping[str, float] = {},
    champion_took_part: bool = True,
    is_early: bool = False,
    to_come: int = 0,
    is_denied: bool = False,
    inapplicable: int = 0,
) -> Candidate:
    """Return a judgement as a report gives it. `shortfalls` and `unopened` are sentences.

    `on_second_sources` has its finding on each that was tried, or is None if its team did not supply the outcomes.
    `is_early` is for an interim look, at which the outcomes of some keys are `to_come`. `inapplicable` counts its
    blocked tests that no gate reads.
    """
    design, counted_reasons = judgement.case.design, _counted_reasons(judgement, shortfalls, unopened)
    counted_reasons["independent_outcomes"] = _sources_reason(judgement, on_second_sources)
    clearer = {}
    if inapplicable:
        clearer["all_tests_ran"] = (
            f"{_blocked_reason(judgement.case.tests, 'tests that apply', design)} Another {inapplicable:,} cannot "
            "apply, whatever a candidate does, so they are listed as blocked and gate nothing."
        )
    if is_early:
        counts, later = judgement.case.counts, f"The outcomes of {counted(to_come, 'key')} are still to come."
        so_far = f"{later} Of the other {counts.keys - to_come:,},"
        clearer["outcomes_present"] = f"{so_far} {counts.without_outcome - to_come:,} have no outcome."
        clearer["usable_keys"] = f"{so_far} {counts.unusable - to_come:,} are unscored, unpaired or unproven."
    if not champion_took_part:
        clearer["main_tests_ran"] = f"{_NO_CHAMPION} {counted_reasons['main_tests_ran']}"
    gates = [
        Gate(
            name=each.gate.name,
            passed=each.passed,
            value=each.value,
            must_be=each.gate.must_be,
            threshold=each.gate.threshold,
            unit=each.gate.unit,
            on_failure=each.gate.on_failure,
            reason=(reason := counted_reasons.get(each.gate.name) or _reason(each, design)),
            explanation=clearer.get(each.gate.name, reason),
            comparator=each.worst.comparator if each.worst else None,
            horizon_hours=each.worst.horizon_hours if each.worst else None,
        )
        for each in judgement.results
    ]
    failure = judgement.first_failure
    failed = gates[judgement.results.index(failure)] if failure else None
    ending = why(failed, took_part=took_part, design=design) + _qualifications(judgement, failed)
    reason = f"It fails the gate {failed.name}. {failed.reason}" if failed else _PASSES
    next_look = show_instant(judgement.next_look) if judgement.next_look else None
    if next_look:
        ending, reason = f"It is undecided until its next look, at {next_look}.", "Running scores decide nothing."
    standing = _standing(judgement, on_second_sources, is_denied=is_denied)
    label, explanation = _LABELS[standing], ending
    if is_early:
        standing, label, explanation = "undecided", "Too early", _TOO_EARLY
    elif not took_part and standing != "undecided":
        standing, label, explanation = "absent", _LABELS["absent"], _ABSENT
    elif is_denied:
        label, explanation = "Denied", _DENIED
    elif failed and standing in ("not_judged", "inconclusive"):
        if not champion_took_part:
            label, explanation = "No champion to beat", _NO_CHAMPION
        elif failed.name == "all_tests_ran" and _lacks_only_quantiles(judgement.case.tests):
            explanation = _NO_QUANTILES
        else:
            label = _LABELS_BY_GATE.get(failed.name, label)
    return Candidate(
        standing=standing,
        label=label,
        explanation=explanation,
        finding=judgement.finding,
        disposition=judgement.disposition,
        why=ending,
        reason=reason,
        gates=gates,
        failure_rate_minus=dict(failure_rate_minus),
        decided_after_rounds=judgement.decided_after or UNSET,
        next_look=next_look or UNSET,
    )


def _standing(judgement: Judgement, on_second_sources: Mapping[str, str] | None, *, is_denied: bool) -> Standing:
    if judgement.finding == "blocked":
        return "not_judged"
    if judgement.finding != "eligible_for_human_review":
        return judgement.finding
    if judgement.disposition == ELIGIBLE:
        return "promising" if is_denied else "eligible"
    failed = judgement.failed_gates
    if "unproven_as_ties" in failed:
        return "not_judged"
    # Once one source disagrees, no other can help.
    is_untried = on_second_sources is not None and {*on_second_sources.values()} <= {"blocked"}
    return "needs_second_source" if is_untried and failed == ["independent_outcomes"] else "promising"


def _lacks_only_quantiles(tests: Sequence[Comparison]) -> bool:
    of_points = ("primary", "point", "direction")
    return all(test.status == "tested" if test.endpoint in of_points else not test.pairs for test in tests)


def describe_unopened(model: str, team: str, state: Opened) -> str:
    if state == Opened.SEALED:
        return f"The team {team} has not revealed the forecasts of {model}."
    return f"Some forecasts of {model} do not open with the key that the team {team} revealed."


def _qualifications(judgement: Judgement, failed: Gate | None) -> str:
    """Return what else a reader needs to know of a finding of a method with looks, after a space, or nothing."""
    design, counts, rounds, text = judgement.case.design, judgement.case.counts, judgement.decided_after, ""
    if not rounds:
        return text
    if (
        (first := judgement.first_failure)
        and first.gate.name in _BOUNDED
        and first.worst in judgement.case.on_long_shots
    ):
        text += " Part of its gain came from bets against unlikely outcomes, which the study was too short to test."
    if judgement.finding == ELIGIBLE and design.is_live and (gain := gain_from_watching(design)):
        text += (
            f" Watching a random walk until its deadlines would gain {percent(gain, digits=0)} with no skill, so ask "
            "whether the champion watched as long."
        )
    if counts.unusable and failed and failed.comparator:
        text += f" Its {counted(counts.unusable, 'unscored or unproven key')}, of {counts.keys:,}, earned no gain."
    if rounds < len(design.schedule):
        text += f" The look after {rounds:,} of {len(design.schedule):,} rounds decided it."
    if batches_of(design, rounds).of_series and not (failed and failed.name == "main_tests_ran"):
        text += " With so few rounds, the tests take the series to be independent."
    return text


def _reason(result: GateResult, design: Design) -> str:
    gate = result.gate
    quantity = _QUANTITIES.get(gate.name, "Its value")
    stated = f"{quantity} is {show_value(result.value, gate.unit, gate.threshold)}"
    if isinstance(gate, CountGate):
        return f"{stated}."
    if not result.worst:
        untested = "calls a move in enough batches to be tested" if design.by_round else "has a direction"
        return "Its tests are blocked." if result.tests else f"No comparator {untested}."
    if result.worst.status == "blocked":
        shown = show_value(result.value, gate.unit, gate.threshold)
        return (
            f"Its extra share of wrong directions is {shown} {_where(result.worst, design)}, where no test could run."
        )
    reason = f"{stated} {_where(result.worst, design)}, its worst case."
    is_open = result.passed is None and result.blocked
    return f"{reason} {result.blocked} of its tests are blocked." if is_open else reason


def _counted_reasons(judgement: Judgement, shortfalls: Sequence[str], unopened: Sequence[str]) -> dict[str, str]:
    case, counts = judgement.case, judgement.case.counts
    of_keys, beyond = f"of {counts.keys:,} keys", counts.unscored_beyond_champion
    all_opened = "All that it and the champion sealed by the last deadline is revealed, and opens."
    evidence = "exploratory" if shortfalls else "confirmatory"
    lost = "unscored or unproven key" if case.design.needs_proof else "unscored key"
    reasons = {
        "forecasts_opened": " ".join(unopened) or all_opened,
        "outcomes_present": f"{counts.without_outcome:,} {of_keys} have no outcome.",
        "main_tests_ran": _blocked_reason(case.main_tests, "primary and point tests", case.design),
        "failure_rate": (
            f"It has {counted(abs(beyond), lost)} {'more' if beyond >= 0 else 'fewer'} than the champion."
        ),
        "all_tests_ran": _blocked_reason(case.tests, "tests", case.design),
        "confirmatory_evidence": " ".join([f"The evidence is {evidence}.", *shortfalls]),
        "usable_keys": f"{counts.unusable:,} {of_keys} are unscored, unpaired with the champion, or unproven.",
        "unproven_as_ties": _recount_reason(judgement, "ties at best"),
        "unproven_as_given": _recount_reason(judgement, "they were given"),
        "withheld_as_worst": _worst_case_reason(judgement),
        "secrets_kept": f"It has unopened rounds under {counted(counts.lost_secrets, 'sealing secret')}.",
    }
    if case.design.method == METHOD:
        reasons["usable_keys"] = f"{counts.unusable:,} {of_keys} are unscored or unproven."
    if counts.weight_without_outcome > counts.without_outcome / counts.keys:
        reasons["outcomes_present"] += (
            f" By their series' sizes, they hold {counts.weight_without_outcome:.1%} of the loss."
        )
    return reasons


def _blocked_reason(tests: Sequence[Comparison], what: str, design: Design) -> str:
    blocked = [test for test in tests if test.status == "blocked"]
    if not blocked:
        return f"All {len(tests):,} {what} ran."
    test, needs = min(blocked, key=lambda test: test.pairs), design.inference
    if design.method == METHOD:
        events = " Each outcome of the event must occur in most batches." if design.target.is_event else ""
        return (
            f"{len(blocked):,} of {len(tests):,} {what} are blocked. Each needs a scored forecast, and outcomes in "
            f"{counted(needs.minimum_pairs, 'round')}, {counted(needs.minimum_blocks, 'block')} and 2 batches. The "
            f"thinnest has {test.pairs:,}, {test.blocks:,} and {test.batches:,}.{events}"
        )
    return (
        f"{len(blocked):,} of {len(tests):,} {what} are blocked. Each needs {needs.minimum_pairs:,} pairs, "
        f"{needs.minimum_blocks:,} blocks and 2 batches. The thinnest, {test.endpoint} {_where(test, design)} in "
        f"stratum {test.stratum}, has {test.pairs:,}, {test.blocks:,} and {test.batches:,}."
    )


def _recount_reason(judgement: Judgement, counted_as: str) -> str:
    counts, lost = judgement.case.counts, judgement.lost_on_recount
    if not counts.unproven:
        return "No forecast of it or the champion is unproven."
    unproven = f"{counts.unproven:,} of {counts.keys:,} keys have an unproven side."
    if counts.lost_on_recount is None:
        return f"{unproven} Only an eligible finding is tried again."
    outcome = f"it fails {listed(lost)}" if lost else "it still passes every gate"
    return f"{unproven} With those counted as {counted_as}, {outcome}."


def _worst_case_reason(judgement: Judgement) -> str:
    if (lost := judgement.lost_at_worst) is None:
        return "The log lacks no value or forecast that could change the finding."
    if judgement.case.counts.lost_at_worst is None:
        return "The log lacks some values or forecasts. Only an eligible finding is tried again."
    outcome = f"it fails {listed(lost)}" if lost else "it still passes every gate"
    return f"The log lacks some values or forecasts. With those at their worst, {outcome}."


def _sources_reason(judgement: Judgement, findings: Mapping[str, str] | None) -> str:
    if findings is None:
        return "Its team did not supply the outcomes."
    if findings:
        on_each = listed(f"{finding} on {source}" for source, finding in findings.items())
        return f"Its team supplied the outcomes. Its finding is {on_each}."
    if judgement.case.counts.lacks_second_source:
        return "Its team supplied the outcomes, and no other member has named a source with `ledger outcomes second`."
    return "Its team supplied the outcomes. Only an eligible finding is tried on a second source."


def _where(test: Comparison, design: Design) -> str:
    at = "" if test.horizon_hours is None else f" at {_horizon(test.horizon_hours, design)}"
    return f"against {short_name(test.comparator)}{at}"


def _horizon(horizon: object, design: Design | None) -> str:
    return f"horizon {horizon}" if design and design.method == METHOD else f"{horizon} h"
