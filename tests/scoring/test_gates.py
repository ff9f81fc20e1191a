"""Each gate alone, at its exact threshold, on made-up test results."""

from dataclasses import replace
from itertools import combinations
from math import inf, nextafter

import pytest
from msgspec import structs

from ledger.entries.family import STRATA, family
from ledger.entries.studies import describe
from ledger.entries.terms import CHAMPION, PERSISTENCE, SEASONAL_NAIVE
from ledger.scoring import Comparison
from ledger.scoring.core import gates
from ledger.scoring.core.moving_block import MOVING_BLOCK
from ledger.scoring.report.sentences import describe_candidate
from support.histories import TERMS, plan_of

ELIGIBLE = "eligible_for_human_review"
# Powers of two, so that a boundary is exact; all different, so that no gate can read another's limit.
MEAN, FLOOR, ALPHA, REGRESSION, DIRECTION, KEYS = 0.5, 1 / 8, 1 / 32, 1 / 2, 1 / 64, 1024
RULES = {
    "horizon_regression_limit": REGRESSION,
    "direction_limit": DIRECTION,
    "max_missing_outcomes": 4 / KEYS,
    "failure_rate_margin": 2 / KEYS,
}
GOOD = {
    "status": "tested",
    "pairs": 256,
    "blocks": 10,
    "batches": 5,
    "candidate_mean": 0.125,
    "comparator_mean": MEAN,
    "difference": -0.375,
    "se": 0.01,
    "ci_low": -0.39,
    "ci_high": -0.36,
    "p_percentile": 0.0,
    "p_value": 1e-9,
    "p_holm": 1e-6,
    "adjusted_low": -0.4,
    "adjusted_high": -0.35,
}
BLOCKED = dict.fromkeys(list(GOOD)[list(GOOD).index("se") :]) | {"status": "blocked", "pairs": 3}

# In the order in which they decide: the finding, and the endpoint, field and last value that still pass.
GATES = {
    "outcomes_present": ("blocked", None, "without_outcome", 4),
    "main_tests_ran": ("blocked", "point", None, None),
    "gain_still_possible": ("negative", "primary", "adjusted_low", -FLOOR * MEAN),
    "no_proven_regression": ("negative", "point", "adjusted_low", REGRESSION * MEAN),
    "no_proven_direction_loss": ("negative", "direction", "adjusted_low", DIRECTION),
    "failure_rate": ("blocked", None, "unscored_beyond_champion", 2),
    "significance": ("inconclusive", "primary", "p_holm", ALPHA),
    "effect_floor": ("inconclusive", "primary", "difference", -FLOOR * MEAN),
    "horizon_regression": ("inconclusive", "point", "adjusted_high", REGRESSION * MEAN),
    "direction": ("inconclusive", "direction", "adjusted_high", DIRECTION),
    "all_tests_ran": ("inconclusive", "winkler", None, None),
}
ON_STATISTICS = [name for name, (_, endpoint, field, _) in GATES.items() if endpoint and field]


def winner(champion="old", floor=FLOOR):
    terms = replace(TERMS, effect_floor=floor, alpha=ALPHA)
    design = describe(plan_of(champion=champion, **RULES), terms)
    return gates.Case(design, [Comparison(**each._asdict(), **GOOD) for each in family(design)], gates.Counts(KEYS))


def counting(case, **counts):
    return replace(case, counts=case.counts._replace(**counts))


def judge(case, shortfalls=("It is a backtest.",), with_ties=None):
    """As the report gives it. With ties, the study is a live one and has an unproven key."""
    design = replace(case.design, phase="shadow", method=MOVING_BLOCK.name) if with_ties else case.design

    def gated(tests):
        return [
            t for t in tests if MOVING_BLOCK.can_run(t.endpoint, design.model_behind(t.comparator), t.horizon_hours)
        ]

    case = counting(replace(case, tests=gated(case.tests)), shortfalls=len(shortfalls), unproven=bool(with_ties))
    recount = with_ties and (lambda: replace(case, tests=gated(with_ties.tests)))
    judgement = gates.judge(case, MOVING_BLOCK.finding_gates(design), MOVING_BLOCK.evidence_gates(design), recount)
    return describe_candidate(judgement, shortfalls=shortfalls)


def changed(case, endpoint, fields, comparator=CHAMPION, stratum="all", horizon=4):
    """The case with other numbers in one of its tests."""
    name = "new", comparator, endpoint, None if endpoint == "primary" else horizon, stratum
    (place,) = (place for place, test in enumerate(case.tests) if structs.astuple(test)[:5] == name)
    tests = list(case.tests)
    tests[place] = structs.replace(tests[place], **fields)
    return replace(case, tests=tests)


def at_limit(case, gate, beyond=False, **where):
    _, endpoint, field, limit = GATES[gate]
    if not endpoint:
        return counting(case, **{field: limit + beyond})
    if not field:
        return changed(case, endpoint, BLOCKED if beyond else {}, horizon=16)
    return changed(case, endpoint, {field: nextafter(limit, inf) if beyond else limit}, **where)


def verdict(case):
    """The finding, and the gates that failed on the way to it."""
    judged = judge(case)
    return judged.finding, [gate.name for gate in judged.gates[:-1] if gate.passed is False]


def gate_of(case, name):
    return next(gate for gate in judge(case).gates if gate.name == name)


def test_a_candidate_that_passes_every_gate_is_eligible():
    assert verdict(winner()) == (ELIGIBLE, [])
    assert {gate_of(winner(), name).passed for name in GATES} == {True}


def test_the_gates_are_listed_in_the_order_in_which_they_decide():
    listed = [(gate.name, gate.on_failure) for gate in judge(winner()).gates]
    assert listed == [*((name, row[0]) for name, row in GATES.items()), ("confirmatory_evidence", "blocked")]


@pytest.mark.parametrize("gate", GATES)
def test_a_gate_passes_at_its_threshold_and_shows_that_value(gate):
    case = at_limit(winner(), gate)
    assert verdict(case) == (ELIGIBLE, [])
    assert gate_of(case, gate).value == gate_of(case, gate).threshold


@pytest.mark.parametrize("gate", GATES)
def test_a_gate_fails_just_past_its_threshold(gate):
    judged = judge(at_limit(winner(), gate, beyond=True))
    assert judged.finding == judged.disposition == GATES[gate][0]
    assert f"gate {gate}." in judged.reason


@pytest.mark.parametrize(("earlier", "later"), list(combinations(GATES, 2)))
def test_the_earlier_of_two_failed_gates_decides(earlier, later):
    case = at_limit(at_limit(winner(), later, beyond=True), earlier, beyond=True)
    finding, failed = verdict(case)
    assert (finding, failed[0]) == (GATES[earlier][0], earlier)
    assert later in failed


@pytest.mark.parametrize("gate", ON_STATISTICS)
def test_one_test_against_any_comparator_at_any_horizon_fails_a_gate(gate):
    finding, endpoint, *_ = GATES[gate]
    for comparator, horizon in zip(TERMS.comparators, TERMS.horizons, strict=True):
        case = at_limit(winner(), gate, beyond=True, comparator=comparator, horizon=horizon)
        exempt = (comparator, endpoint) == (PERSISTENCE, "direction")
        assert verdict(case) == ((ELIGIBLE, []) if exempt else (finding, [gate]))


@pytest.mark.parametrize("gate", ON_STATISTICS)
def test_a_bad_result_in_another_stratum_fails_no_gate(gate):
    assert verdict(at_limit(winner(), gate, beyond=True, stratum="regime:range")) == (ELIGIBLE, [])


@pytest.mark.parametrize("endpoint", ["winkler", "pinball_0.5", "coverage"])
def test_a_bad_interval_score_fails_no_gate(endpoint):
    bad = dict.fromkeys(["difference", "adjusted_low", "adjusted_high", "p_holm"], 1.0)
    assert verdict(changed(winner(), endpoint, bad)) == (ELIGIBLE, [])


@pytest.mark.parametrize(
    ("endpoint", "finding"),
    [("primary", "blocked"), ("point", "blocked"), ("direction", "inconclusive"), ("coverage", "inconclusive")],
)
def test_only_a_blocked_primary_or_point_test_blocks_the_finding(endpoint, finding):
    assert verdict(changed(winner(), endpoint, BLOCKED))[0] == finding


@pytest.mark.parametrize("stratum", STRATA[1:])
def test_a_blocked_test_in_another_stratum_is_inconclusive(stratum):
    case = changed(winner(), "primary", BLOCKED, stratum=stratum)
    assert verdict(case) == ("inconclusive", ["all_tests_ran"])


def test_a_blocked_test_leaves_its_gate_open_unless_another_fails_it():
    case = changed(winner(), "direction", BLOCKED, horizon=2)
    assert gate_of(case, "direction").passed is None
    assert gate_of(case, "direction").reason.endswith(" 1 of its tests are blocked.")
    assert verdict(at_limit(case, "no_proven_direction_loss", beyond=True))[0] == "negative"


@pytest.mark.parametrize(
    ("champion", "comparator", "endpoint", "finding"),
    [
        ("old", PERSISTENCE, "direction", ELIGIBLE),
        (PERSISTENCE, CHAMPION, "direction", ELIGIBLE),
        ("old", CHAMPION, "direction", "inconclusive"),
        (PERSISTENCE, SEASONAL_NAIVE, "direction", "inconclusive"),
        ("old", PERSISTENCE, "winkler", "inconclusive"),
    ],
)
def test_only_direction_against_persistence_may_stay_blocked(champion, comparator, endpoint, finding):
    for stratum in ("all", "volatility:low"):
        assert verdict(changed(winner(champion), endpoint, BLOCKED, comparator, stratum))[0] == finding


def test_a_tie_is_no_gain_even_under_a_floor_of_zero():
    case = changed(winner(floor=0.0), "primary", {"difference": 0.0})
    assert verdict(case) == ("inconclusive", ["effect_floor"])


def test_any_extra_error_against_a_flawless_comparator_fails_though_it_has_no_share():
    case = changed(winner(), "point", {"comparator_mean": 0.0, "adjusted_high": 1e-9})
    case = at_limit(case, "horizon_regression", horizon=8)
    assert verdict(case) == ("inconclusive", ["horizon_regression"])
    assert gate_of(case, "horizon_regression").value is None


def test_failing_less_often_than_the_champion_is_no_fault():
    case = counting(winner(), unscored_beyond_champion=-500)
    assert verdict(case) == (ELIGIBLE, [])
    assert "500 unscored keys fewer" in gate_of(case, "failure_rate").reason


def test_failing_more_often_than_the_champion_is_put_in_keys():
    assert "3 unscored keys more" in judge(at_limit(winner(), "failure_rate", beyond=True)).reason


def test_blocked_tests_are_counted_and_the_thinnest_is_named():
    case = changed(changed(winner(), "point", BLOCKED), "primary", BLOCKED | {"pairs": 1})
    reason = gate_of(case, "main_tests_ran").reason
    assert reason.startswith("2 of 20 ")
    assert "primary against champion in stratum all, has 1," in reason


def test_a_gate_names_its_worst_case():
    case = changed(winner(), "point", {"adjusted_high": 0.125}, SEASONAL_NAIVE, horizon=8)
    assert f"25.00% against {SEASONAL_NAIVE} at 8 h" in gate_of(case, "horizon_regression").reason


def test_exploratory_evidence_turns_an_eligible_finding_into_blocked():
    judged = judge(winner())
    assert (judged.finding, judged.disposition) == (ELIGIBLE, "blocked")
    assert "exploratory. It is a backtest." in judged.reason


@pytest.mark.parametrize("gate", ON_STATISTICS)
def test_any_one_gate_lost_to_ties_blocks_an_eligible_finding(gate):
    judged = judge(winner(), (), at_limit(winner(), gate, beyond=True))
    assert (judged.finding, judged.disposition) == (ELIGIBLE, "blocked")
    assert judged.reason.endswith(f"it fails {gate}.")
