"""How seals, unusable keys and unproven forecasts decide a shadow study."""

from dataclasses import replace

import pytest

from ledger.entries.terms import CHAMPION, PERSISTENCE
from ledger.errors import VerificationError
from ledger.scoring.core import gates
from ledger.trust.evidence import NEVER
from support.histories import Scenario, shadow_plan

ELIGIBLE = "eligible_for_human_review"
MONTH = Scenario.of(shadow_plan(), horizons=(8, 16), comparators=(CHAMPION, PERSISTENCE), replicates=500)
FAIR, PERFECT, WRONG = MONTH.forecasts(0.8), MONTH.forecasts(1, noise=1e-5), MONTH.forecasts(-1)
SPREAD = [key for key in range(1440) if key % 40 < 2]  # 5% of the keys
TIES_FAIL = ELIGIBLE, "blocked", ["unproven_as_ties"]


def changed(rows, keys, source=None, **fields):
    return [(source or rows)[key]._replace(**fields) if key in keys else row for key, row in enumerate(rows)]


def study(old=FAIR, new=PERFECT, others=None, **plan):
    rows = {"old": old, "new": new} | (others or {})
    plan = shadow_plan(candidates=tuple(rows)[1:], **plan)
    return replace(MONTH, plan=plan).committing(
        **{model: rows[model] for model in replace(MONTH, plan=plan).design.models}
    )


def judged(scenario):
    return scenario.report()["candidates"]["new"]


def ending(candidate):
    """The finding, the disposition, and the gates that failed."""
    failed = [gate["name"] for gate in candidate["gates"] if gate["passed"] is False]
    return candidate["finding"], candidate["disposition"], failed


def gate(candidate, name):
    return next(each for each in candidate["gates"] if each["name"] == name)


@pytest.mark.parametrize(("champion", "sealed"), [("old", True), (PERSISTENCE, False)])
def test_a_proven_winner_is_eligible_after_every_gate_of_a_shadow_study(champion, sealed):
    report = replace(study(champion=champion, sealed=sealed), identities="log and witnesses").report()
    candidate = report["candidates"]["new"]
    names = [each["name"] for each in candidate["gates"] if each["passed"]]
    assert (report["evidence"], *ending(candidate)) == ("confirmatory", ELIGIBLE, ELIGIBLE, [])
    assert names[0] == ("forecasts_opened" if sealed else "outcomes_present")
    assert names[-3:] == ["confirmatory_evidence", "usable_keys", "unproven_as_ties"]


def test_a_registration_without_its_cosignatures_blocks_a_winner():
    report = replace(study(), registration_witnessed=NEVER).report()
    assert report["evidence"] == "exploratory"
    assert ending(report["candidates"]["new"]) == (ELIGIBLE, "blocked", ["confirmatory_evidence"])


@pytest.mark.parametrize("model", ["old", "new"])
@pytest.mark.parametrize(("seal", "words"), [("sealed", "has not revealed"), ("broken", "do not open")])
def test_one_unopened_forecast_of_either_side_blocks_even_a_negative_finding(model, seal, words):
    rows = {"old": FAIR, "new": WRONG}
    rows[model] = changed(changed(rows[model], [700], seal=seal), [701], logged=1)  # neither first nor last
    candidate = judged(study(**rows))
    finding, disposition, failed = ending(candidate)
    assert (finding, disposition, failed[:2]) == ("blocked", "blocked", ["forecasts_opened", "gain_still_possible"])
    assert words in candidate["reason"] and f"{model}-lab" in candidate["reason"]


def test_a_rivals_unopened_or_unproven_forecasts_cost_a_candidate_nothing():
    rival = changed(changed(WRONG, range(720), witnessed=NEVER), [0], seal="sealed")
    new = changed(PERFECT, [0], witnessed=NEVER)  # So it is tried again.
    assert ending(judged(study(new=new, others={"rival": rival}))) == (ELIGIBLE, ELIGIBLE, [])


@pytest.mark.parametrize(("beyond", "failed"), [(0, []), (1, ["usable_keys"])])
def test_a_key_is_unusable_once_if_either_side_is_unscored_or_unproven(beyond, failed):
    # Each run of keys overlaps the next, and both sides of key 60 are unproven.
    old = changed(changed(FAIR, range(20), declared="failed"), range(15, 40), witnessed=NEVER)
    new = changed(changed(PERFECT, range(35, 55), declared="abstained"), range(50, 72 + beyond), witnessed=NEVER)
    candidate = judged(study(changed(old, [60], witnessed=NEVER), new))
    assert ending(candidate) == (ELIGIBLE, "blocked" if beyond else ELIGIBLE, failed)
    assert gate(candidate, "usable_keys")["value"] == (72 + beyond) / 1440
    assert gate(candidate, "unproven_as_ties")["reason"].startswith(f"{37 + beyond} of 1,440 keys")


def test_the_limit_on_unusable_keys_is_the_studys_own():
    candidate = judged(study(new=changed(PERFECT, [0], witnessed=NEVER), rules={"max_unusable": 0}))
    assert ending(candidate) == (ELIGIBLE, "blocked", ["usable_keys"])


def test_a_gain_that_rests_on_few_forecasts_counts_only_if_they_are_proven():
    assert ending(judged(study(new=changed(FAIR, SPREAD, PERFECT)))) == (ELIGIBLE, ELIGIBLE, [])
    assert ending(judged(study(new=changed(FAIR, SPREAD, PERFECT, witnessed=NEVER)))) == TIES_FAIL


def test_a_champion_backdated_to_lose_gives_no_gain():
    assert ending(judged(study(changed(FAIR, SPREAD, WRONG, witnessed=NEVER), FAIR))) == TIES_FAIL


def both_readings(scenario, monkeypatch):
    """The differences in stratum `all` as first found, and as the gates then read them again."""
    seen, apply = {}, gates._apply
    monkeypatch.setattr(gates, "_apply", lambda each, case: apply(each, seen.setdefault(id(case.tests), case) and case))
    scenario.report()
    return [
        {(t.comparator, t.endpoint, t.horizon_hours): t.difference for t in case.tests if t.stratum == "all"}
        for case in [*seen.values()][:2]
    ]


@pytest.mark.parametrize(("model", "against"), [("new", {CHAMPION, PERSISTENCE}), ("old", {CHAMPION})])
def test_only_point_and_direction_losses_in_pairs_with_an_unproven_side_are_raised(model, against, monkeypatch):
    rows = {"old": FAIR, "new": PERFECT}
    scenario = study(**rows | {model: changed(rows[model], range(0, 1440, 4), witnessed=NEVER)})
    first, second = both_readings(scenario, monkeypatch)
    raised = {(name, *test) for name in against for test in [("point", 8), ("primary", None), ("direction", 8)]}
    assert {test for test in first if first[test] != second[test]} == raised - {(PERSISTENCE, "direction", 8)}


def test_an_unproven_forecast_that_lost_keeps_its_loss(monkeypatch):
    first, second = both_readings(study(new=changed(PERFECT, [700], WRONG, witnessed=NEVER)), monkeypatch)
    assert first == second


def test_an_unproven_champion_makes_no_pair_where_the_candidate_abstained(monkeypatch):
    scenario = study(
        changed(FAIR, [700], witnessed=NEVER),
        changed(PERFECT, [700], declared="abstained"),
        rules={"failure_rate_margin": 0.02},
    )
    first, second = both_readings(scenario, monkeypatch)
    assert first == second


def test_only_an_eligible_finding_is_tried_again_or_blocked():
    candidate = judged(study(new=changed(WRONG, range(100), witnessed=NEVER), exploratory=True))
    assert ending(candidate)[:2] == ("negative", "negative")
    assert gate(candidate, "unproven_as_ties")["passed"] is None


def test_a_candidate_eligible_only_on_witnesses_that_the_reader_does_not_trust_fails_verification():
    doubted = replace(study(new=changed(PERFECT, range(100), trusted=NEVER)), identities="log and witnesses")
    with pytest.raises(VerificationError, match=r"new is eligible by the study's own witnesses.*usable_keys"):
        doubted.report()


def test_a_candidate_that_its_own_witnesses_do_not_prove_either_is_only_blocked():
    scenario = study(new=changed(PERFECT, range(100), trusted=NEVER, witnessed=NEVER))
    assert ending(judged(replace(scenario, identities="log and witnesses"))) == (ELIGIBLE, "blocked", ["usable_keys"])
