"""Each sentence has to be true in every case that leads to it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ledger.scoring.report.rounding import percent
from ledger.scoring.report.sentences import why
from support.histories import plan_of, shadow_plan
from support.showcase import entered, scored, small


@pytest.fixture
def gates(shown):
    return {gate.name: gate for gate in shown("eligible")[0].report.candidates["new"].gates}


def test_every_gate_has_a_sentence_of_its_own(gates):
    assert {"forecasts_opened", "unproven_as_ties"} <= gates.keys()
    for threshold in (0, 0.05):
        sentences = {why(replace(gate, value=threshold / 2, threshold=threshold)) for gate in gates.values()}
        assert len(sentences) == len(gates)
        assert [each for each in sentences if "None" in each or "_" in each or ". " in each or " 0%" in each] == []


@pytest.mark.parametrize(
    ("name", "value", "threshold", "says"),
    [
        ("effect_floor", 0.012, 0.03, "by 1.2%, which is short of the required 3%."),
        ("effect_floor", 0.029996, 0.03, "by 2.9996%, which is short of the required 3%."),
        ("effect_floor", 0.0001, 0.00025, "by 0.01%, which is short of the required 0.025%."),
        ("effect_floor", -0.02, 0.03, "It did not cut the error"),
        ("effect_floor", 0.0, 0, "It did not cut the error"),
        ("effect_floor", None, 0.03, "It did not cut the error"),
        ("gain_still_possible", -0.1, 0, "rule out any cut"),
        ("gain_still_possible", None, 0.03, "rule out the required 3% cut"),
        ("no_proven_regression", None, 0.05, "more than 5% above"),
        ("failure_rate", 0.05, 0.02, "5.0% above the champion's, and the rules allow 2%."),
        ("failure_rate", 0.05, 0, "do not allow"),
        ("outcomes_present", 0.9999, 0.02, "99.99% of the planned forecasts"),
        ("outcomes_present", 0.0001, 0, "0.01% of the planned forecasts"),
    ],
)
def test_a_sentence_follows_its_numbers(gates, name, value, threshold, says):
    assert says in why(replace(gates[name], value=value, threshold=threshold))


@given(st.integers(-(10**9), 10**9), st.integers(0, 10**5))
def test_rounding_keeps_a_share_on_its_side_of_the_limit(apart, limit):
    limit /= 10**5
    share = round(limit + apart / 10**9, 9)
    value, mark = (float(percent(x, limit).replace("−", "-").rstrip("%")) for x in (share, limit))
    assert (value < mark, value > mark) == (share < limit, share > limit)
    assert value == pytest.approx(100 * share, abs=0.0501)


def test_a_candidate_is_not_blamed_for_an_absent_champion():
    study = small()
    candidate = scored(study.committing(new=study.forecasts(0.5))).report.candidates["new"]
    assert "main_tests_ran" in candidate.reason and "both it and the comparator" in candidate.why


def test_a_candidate_is_not_blamed_for_what_the_champion_lost():
    study = entered(small(shadow_plan(), block_length=16))
    [rows] = study.commits["old"]
    candidate = scored(study.committing(old=rows[: len(rows) * 9 // 10])).report.candidates["new"]
    assert "usable_keys" in candidate.reason
    assert "10.0% of the planned forecasts" in candidate.why and "or the champion's" in candidate.why


def test_a_comparator_with_no_error_gives_no_number():
    study = entered(small(plan_of(720)))
    perfect = [row._replace(price=study.closes[row.origin + row.horizon]) for row in study.forecasts(0)]
    candidate = scored(study.committing(old=perfect)).report.candidates["new"]
    assert candidate.why == "The data rule out the required 3% cut in error against the champion."
