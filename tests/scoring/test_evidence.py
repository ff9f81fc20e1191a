"""Each condition for confirmatory evidence, alone and at its exact limit."""

from dataclasses import replace
from math import inf, nextafter

import pytest

from ledger.entries.plans import Rules
from ledger.entries.studies import describe
from ledger.study.confirmation import design_shortfalls, evidence_shortfalls, lookahead
from ledger.times import HOUR
from ledger.trust.evidence import NEVER
from support.histories import FIRST, TERMS, Scenario, shadow_plan

# The loosest value that is allowed, the next one, and a stricter one.
RULES = {
    "horizon_regression_limit": (0.05, nextafter(0.05, inf), 0),
    "direction_limit": (0.02, nextafter(0.02, inf), 0),
    "direction_deadband": (1e-6, nextafter(1e-6, inf), 0),
    "failure_rate_margin": (0.02, nextafter(0.02, inf), 0),
    "purge_hours": (16, 15, 17),
    "embargo_hours": (24, 23, 25),
    "fold_origins": (720, 721, 719),
    "max_missing_outcomes": (0.02, nextafter(0.02, inf), 0),
    "max_unusable": (0.05, nextafter(0.05, inf), 0),
}


def shortfalls(witnessed=0, floor=0.03, horizons=TERMS.horizons, **plan):
    scenario = Scenario(
        shadow_plan(**plan), replace(TERMS, effect_floor=floor, horizons=horizons), {FIRST: 1.0}, {}, witnessed
    )
    return [shortfall() for shortfall in evidence_shortfalls(scenario.history)]


def test_thirty_days_under_the_defaults_and_witnessed_just_in_time_are_confirmatory():
    assert shortfalls(origins=720, witnessed=FIRST * HOUR - 1) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"origins": 719}, "less than 30 days"),
        ({"exploratory": True}, "declared exploratory"),
        ({"phase": "backtest", "quorum": 0, "witnessed": NEVER}, "A backtest cannot"),
        ({"quorum": 0, "witnessed": NEVER}, "no witnesses"),
        ({"witnessed": FIRST * HOUR}, "did not cosign its registration"),
        ({"grace_minutes": 6}, "grace of 6 minutes alone would gain 0.89%"),
        ({"horizons": (2,)}, "grace of 5 minutes alone would gain 2.11%"),
        ({"grace_minutes": 1_000_000}, "would gain 100.00%"),
    ],
    ids=str,
)
def test_one_shortfall_gives_one_reason(change, words):
    (reason,) = shortfalls(**change)
    assert words in reason


@pytest.mark.parametrize("name", Rules.__struct_fields__)
def test_a_rule_may_be_stricter_than_its_limit_but_no_looser(name):
    at_limit, looser, stricter = (shortfalls(rules={name: value}) for value in RULES[name])
    assert at_limit == stricter == []
    assert [reason.split()[2] for reason in looser] == [name]


def test_the_grace_may_gain_exactly_a_quarter_of_the_floor():
    floor = 4 * lookahead(0.5, TERMS.horizons)
    assert shortfalls(grace_minutes=30, floor=floor) == []
    assert len(shortfalls(grace_minutes=30, floor=nextafter(floor, 0))) == 1


def test_no_shortfall_hides_another():
    rules = {"purge_hours": 0, "max_unusable": 1}
    assert len(shortfalls(NEVER, origins=1, exploratory=True, grace_minutes=60, rules=rules)) == 6


@pytest.mark.parametrize(("champion", "compared"), [("old", False), ("ar1", True)])
def test_a_protocol_must_compare_candidates_with_the_champion(champion, compared):
    terms = replace(
        TERMS,
        block_length=24,
        comparators=("persistence_origin_price", "ar1", "drift_24h", "drift_7d", "ema_return_24h"),
    )
    found = [shortfall() for shortfall in design_shortfalls(describe(shadow_plan(champion=champion), terms))]
    assert found == ([] if compared else ["Its protocol never compares a candidate with the champion."])
