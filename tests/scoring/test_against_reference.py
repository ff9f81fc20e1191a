"""Every number of a report, against a second reading of the method, on awkward studies."""

import math
import random
from dataclasses import replace
from itertools import chain

import pytest

from ledger.entries.terms import CHAMPION, PERSISTENCE, SEASONAL_NAIVE, STRONGEST_SIMPLE
from ledger.times import HOUR
from support.agreement import report_differences
from support.desk import START
from support.histories import FIRST, Row, Scenario, in_commits, plan_of, shadow_plan
from support.reference_scorer import ELIGIBLE, Reference


def gaps(closes, rng):
    lost = {*rng.sample(range(START + 1, max(closes)), 25), *range(FIRST - 9, FIRST - 3), FIRST + 3}
    return {hour: close for hour, close in closes.items() if hour not in lost}


def flat_stretch(closes, rng):
    """Longer than any window but the quantiles', and ending inside the study."""
    first, last = FIRST - rng.randrange(170, 450), FIRST + rng.randrange(10, 30)
    return closes | dict.fromkeys(range(first, last), closes[START])


def never_moving(closes, rng):
    return dict.fromkeys(closes, 40_000.0)


def extreme_closes(closes, rng):
    return closes | {max(closes) - 1: 1e308, max(closes): 5e-324, FIRST - rng.randrange(200, 600): 5e-324}


def faults(rows, rng):
    def spoilt(row):
        low, mid, high = row.quantiles
        changes = [
            *({"declared": status} for status in ("failed", "abstained")),
            *({"price": price} for price in (None, 0.0, -1.0, math.inf)),
            *({"quantiles": each} for each in [(high, None, low), (0.0, mid, high), (mid, mid, mid)]),
            *({name: row.origin + late} for name in ("input_hour", "selection_hour") for late in (0, 1)),
            *({"vintage": name} for name in ("btcusd", "other")),
            {"reason": "a remark decides nothing"},
        ]
        return row._replace(**rng.choice(changes) | rng.choice(changes))

    return [spoilt(row) if rng.random() < 0.15 else row for row in rows if rng.random() < 0.95]


def partial_quantiles(rows, rng):
    return [row._replace(quantiles=tuple(rng.choice([q, q, None]) for q in row.quantiles)) for row in rows]


def extreme_forecasts(rows, rng):
    wild = [{"price": 1e308}, {"price": 5e-324}, {"quantiles": (5e-324, 1.0, 1e308)}]
    return [row._replace(**rng.choice(wild)) if rng.random() < 0.05 else row for row in rows]


def sparse(rows, rng):
    """So few origins that some replicates draw no pair."""
    kept = rng.sample(sorted({row.origin for row in rows}), min(3, len({row.origin for row in rows})))
    return [row for row in rows if row.origin in kept and rng.random() < 0.9]


def nothing(rows, rng):
    return []


def scattered(rows, rng, commits):
    """Rows spread over commits in any order, after a first commit of failures that some of them retry."""
    failures = [Row(row.origin, row.horizon, declared="failed") for row in rows if rng.random() < 0.1]
    later = [[] for _ in range(commits)]
    for row in rows:
        rng.choice(later).append(row)
    return [commit for commit in [failures, *later] if commit]


def build(name, plan, prices=(), old=(), new=(), commits=1, skill=0.7, **terms):
    rng, scenario = random.Random(name), Scenario.of(plan, name, **terms)
    for change in prices:
        scenario = replace(scenario, closes=change(scenario.closes, rng))
    committed = {}
    for model in scenario.design.models:
        rows = scenario.forecasts(0.1 if model == "old" else skill, seed=rng.random())
        for change in old if model == "old" else new:
            rows = change(rows, rng)
        committed[model] = scattered(rows, rng, commits)
    return replace(scenario, commits=committed)


def reference_for(scenario):
    rows = {model: list(chain(*commits)) for model, commits in scenario.commits.items()}
    return Reference(scenario.plan, scenario.terms, scenario.closes, rows, scenario.registration_witnessed)


def disagreements(scenario):
    return report_differences(reference_for(scenario).report(), scenario.report())


STUDIES = {
    "gaps in prices": {"plan": plan_of(max_missing_outcomes=0.5), "prices": [gaps]},
    "a flat stretch": {"plan": plan_of(fold_origins=20), "prices": [flat_stretch]},
    "a price that never moves": {"plan": plan_of(30), "prices": [never_moving], "horizons": (2, 4)},
    "persistence as champion": {"plan": plan_of(champion=PERSISTENCE), "skill": -1, "horizons": (2, 16)},
    "seasonal as champion": {"plan": plan_of(champion=SEASONAL_NAIVE), "prices": [gaps], "horizons": (8,)},
    "other rules": {
        "plan": plan_of(150, fold_origins=7, purge_hours=200, embargo_hours=388, direction_deadband=0.004),
        "horizons": (2, 4),
    },
    "other terms": {
        "plan": plan_of(101, candidates=("new", "newer")),
        "comparators": ("ar1", "drift_24h", CHAMPION, "drift_7d", "ema_return_24h", STRONGEST_SIMPLE),
        "pool": (SEASONAL_NAIVE, "drift_7d", PERSISTENCE),
        "prices": [gaps],
        "horizons": (4,),
        "block_length": 5,
        "minimum_pairs": 15,
        "minimum_blocks": 6,
        "replicates": 77,
        "alpha": 0.01,
        "seed": -5,
    },
    "an eligible candidate": {"plan": plan_of(480), "horizons": (2, 4), "block_length": 2, "skill": 1},
    "other horizons": {"plan": plan_of(), "horizons": (1, 6, 24, 30), "prices": [gaps]},
    "fewer origins than a block": {"plan": plan_of(5), "minimum_pairs": 1, "minimum_blocks": 1},
    "one block and a part": {"plan": plan_of(9), "minimum_pairs": 1, "minimum_blocks": 1},
    "sparse forecasts": {"plan": plan_of(), "new": [sparse], "minimum_pairs": 1, "minimum_blocks": 1},
    "partial quantiles": {"plan": plan_of(), "old": [partial_quantiles], "new": [partial_quantiles]},
    "a champion that commits nothing": {"plan": plan_of(30), "old": [nothing], "horizons": (2, 4)},
    "faults over many commits": {"plan": plan_of(), "old": [faults], "new": [faults], "commits": 40},
    "extreme forecasts": {"plan": plan_of(), "new": [extreme_forecasts], "horizons": (2, 4)},
    "extreme closes": {"plan": plan_of(), "prices": [extreme_closes], "horizons": (2, 4)},
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STUDIES)
def test_the_report_agrees_with_the_reference(name):
    assert disagreements(build(name, **STUDIES[name]))[:5] == []


def troubled(rows, rng, share, grace, seals=()):
    """Commits in which about so many rows came near their deadline, or retry a failure."""
    failures, sent = [], []
    for row in rows:
        if rng.random() < share:
            if rng.random() < 0.3:
                failures.append(Row(row.origin, row.horizon, declared="failed"))
            late = rng.choice([-1, 0, 0, 1])
            row = row.past_deadline(grace, logged=late, witnessed=late + rng.choice([0, 0, 1, HOUR]))
            row = row if row.declared else row._replace(seal=rng.choice([None, *seals]))
        sent.append(row)
    return in_commits(failures, sent)


def test_a_troubled_shadow_study_agrees_with_the_reference():
    rng, scenario = random.Random(0), Scenario.of(shadow_plan(60, grace_minutes=7), horizons=(2, 4))
    commits = {
        model: troubled(faults(scenario.forecasts(0.5, seed=model), rng), rng, 0.5, 7, [None, "sealed", "broken"])
        for model in ("old", "new")
    }
    assert disagreements(replace(scenario, commits=commits))[:5] == []


def random_shadow(seed):
    """A month in which candidates copy the champion, but know some outcomes: honestly, or by backdating."""
    rng = random.Random(seed)
    grace = rng.choice([0, 1, 1, 2, 2, 2, 2, 3])  # At these horizons, 3 minutes are too many.
    candidates = rng.choice([("new",), ("new",), ("new", "newer")])
    plan = shadow_plan(candidates=candidates, grace_minutes=grace, rules={"failure_rate_margin": 0.02})
    scenario = Scenario.of(plan, seed, horizons=(2, 4), comparators=(CHAMPION, PERSISTENCE), replicates=10)
    copied, known = scenario.forecasts(0.8, seed=seed), scenario.forecasts(1, noise=1e-5)
    commits = {"old": troubled(copied, rng, rng.choice([0, 0.01]), grace, rng.choice([[]] * 7 + [["sealed"]]))}
    for model in candidates:
        honest, backdated = rng.choice([0, 0.01, 0.03, 0.05, 0.5]), rng.choice([0, 0.03, 0.04, 0.04, 0.06])
        rows = [
            rng.choices([good, good.past_deadline(grace, witnessed=1), copy], [honest, backdated, 1 - honest])[0]
            for copy, good in zip(copied, known, strict=True)
        ]
        commits[model] = troubled(rows, rng, rng.choice([0, 0, 0.01, 0.1]), grace, rng.choice([[]] * 7 + [["broken"]]))
    return replace(scenario, commits=commits, registration_witnessed=FIRST * HOUR - (rng.random() < 0.9))


def shadow_outcomes(seed):
    """How each candidate ends, once the product and the reference agree on it."""
    scenario = random_shadow(seed)
    reference, report = reference_for(scenario), scenario.report()
    assert report["evidence"] == reference.evidence()
    tests, outcomes = reference.tests(), []
    for name, candidate in report["candidates"].items():
        finding = reference.finding(name, tests)
        obstacle = reference.obstacle(name) if finding == ELIGIBLE else None
        assert (candidate["finding"], candidate["disposition"]) == (finding, "blocked" if obstacle else finding)
        gates = {gate["name"]: gate for gate in candidate["gates"]}
        assert gates["usable_keys"]["value"] == reference.unusable(name)
        failed = next((name for name, gate in gates.items() if gate["passed"] is False), None)
        assert obstacle in (None, failed)
        outcomes.append(failed or ELIGIBLE)
    return outcomes


def test_random_shadow_studies_end_as_the_reference_says_and_in_every_way():
    assert {outcome for seed in range(15) for outcome in shadow_outcomes(seed)} >= {
        *(ELIGIBLE, "forecasts_opened", "gain_still_possible", "failure_rate", "significance"),
        *("confirmatory_evidence", "usable_keys", "unproven_as_ties"),
    }
