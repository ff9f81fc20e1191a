"""From forecasts to a verdict: what reaches the gates, and what the report says."""

import json
import os
from dataclasses import replace

import pytest
from jsonschema import Draft202012Validator

from ledger.entries.family import family, family_digest
from ledger.entries.terms import CHAMPION, PERSISTENCE, SEASONAL_NAIVE
from support import ROOT
from support.desk import FIRST_ORIGIN, HORIZONS, START, Desk, forecast, random_walk
from support.histories import FIRST, TERMS, Scenario, plan_of

ELIGIBLE = "eligible_for_human_review"


def contest(skill=1, **plan):
    """Long enough for a candidate that knows the future to pass every gate."""
    scenario = Scenario.of(plan_of(480, **plan), horizons=(2, 4), block_length=2)
    return scenario.committing(
        **{model: scenario.forecasts(0 if model == "old" else skill) for model in scenario.design.models}
    )


def losing(scenario, **counts):
    """The scenario without so many of each model's first rows."""
    return scenario.committing(**{model: scenario.commits[model][0][n:] for model, n in counts.items()})


def findings(scenario):
    return {name: candidate["finding"] for name, candidate in scenario.report()["candidates"].items()}


@pytest.mark.parametrize("champion", ["old", PERSISTENCE, SEASONAL_NAIVE])
def test_a_backtest_can_find_a_candidate_eligible_but_never_make_it_so(champion):
    report = contest(champion=champion).report()
    candidate = report["candidates"]["new"]
    assert (candidate["finding"], candidate["disposition"]) == (ELIGIBLE, "blocked")
    assert report["evidence"] == "exploratory"


def test_each_candidate_is_judged_on_its_own_tests_and_failures():
    scenario = losing(contest(candidates=("new", "flaky", "wrong")), flaky=1)
    scenario = scenario.committing(wrong=scenario.forecasts(-1))
    assert findings(scenario) == {"new": ELIGIBLE, "flaky": "blocked", "wrong": "negative"}


@pytest.mark.parametrize(("lost", "finding"), [(6, ELIGIBLE), (7, "blocked")])
def test_the_failure_margin_is_a_share_of_all_keys_beyond_the_champions(lost, finding):
    assert findings(losing(contest(failure_rate_margin=4 / 960), old=2, new=lost)) == {"new": finding}


@pytest.mark.parametrize(("allowed", "finding"), [(4, ELIGIBLE), (3, "blocked")])
def test_an_absent_close_costs_every_key_that_starts_or_ends_there(allowed, finding):
    assert findings(contest(max_missing_outcomes=allowed / 960).without(FIRST + 100)) == {"new": finding}


def test_forecasts_without_quantiles_are_at_best_inconclusive():
    scenario = contest()
    rows = [row._replace(quantiles=(None, None, None)) for row in scenario.commits["new"][0]]
    assert findings(scenario.committing(new=rows)) == {"new": "inconclusive"}


def test_a_candidate_that_commits_nothing_is_blocked_and_did_not_take_part():
    scenario = contest()
    report = replace(scenario, commits=scenario.commits | {"new": []}).report()
    assert report["candidates"]["new"]["finding"] == "blocked"
    assert [name for name, model in report["models"].items() if not model["took_part"]] == ["new"]


def test_failure_rates_are_set_against_each_comparator():
    report = losing(contest(), old=2, new=5).report()
    expected = dict.fromkeys(TERMS.comparators, 5 / 960) | {CHAMPION: 3 / 960}
    assert report["candidates"]["new"]["failure_rate_minus"] == expected


def test_the_number_of_processors_changes_nothing(monkeypatch):
    scenario, reports = contest(), []
    for processors in (1, 7):
        monkeypatch.setattr(os, "cpu_count", lambda processors=processors: processors)
        reports.append(json.dumps(scenario.report()))
    assert reports[0] == reports[1]


@pytest.fixture(scope="module")
def logged(tmp_path_factory):
    """A study long enough for tests to run, between two others."""
    desk = Desk(tmp_path_factory.mktemp("logged"))
    desk.start_study(closes=random_walk(FIRST_ORIGIN - START + 240), name="before")
    desk.run("study", "register", desk.study_file(216, exploratory=True))
    desk.run("study", "register", desk.study_file(name="after", champion="new", candidates=["old"]))
    for model, price in [("old", 39_000.0), ("new", 41_000.0)]:
        rows = [forecast(t, h, price, q10=30e3, q50=price, q90=50e3) for t in range(216) for h in HORIZONS]
        desk.commit(rows[model == "new" :], model=model)
    return desk


@pytest.fixture(scope="module")
def report(logged):
    return logged.json("score", "trial")


def test_the_report_fits_its_schema(report):
    validator = Draft202012Validator(json.loads((ROOT / "schemas/report.json").read_text()))
    assert {test["status"] for test in report["tests"]} == {"tested", "blocked"}
    assert [error.message for error in validator.iter_errors(report)] == []


def test_the_report_names_the_protocol_the_method_and_the_family_that_it_ran(logged, report):
    assert report["method"] == "moving-block/v2"
    assert report["protocol_sha256"] == logged.freeze(logged.protocol())
    hypotheses = family(Scenario.of(plan_of()).design)
    assert (report["family_size"], report["family_sha256"]) == (812, family_digest(hypotheses))
    assert [tuple(test[name] for name in hypotheses[0]._fields) for test in report["tests"]] == hypotheses


def test_the_report_names_the_log_that_it_read(logged, report):
    _, size, root, *_ = logged.run("checkpoint").stdout.splitlines()
    assert (report["log"]["size"], report["log"]["root"]) == (int(size), root)
    assert report["log"]["identities"] == "unchecked"


def test_the_report_lists_the_other_studies_earlier_and_later(report):
    listed = [(other["name"], other["candidates"]) for other in report["other_studies"]]
    assert listed == [("before", ["new"]), ("after", ["old"])]


def test_forecasts_count_only_in_their_own_study(logged):
    assert logged.json("score", "before")["totals"]["counts"]["scored"] == 0


def test_the_report_gives_every_reason_why_its_evidence_is_exploratory(report):
    first, second = report["evidence_reasons"]
    assert "declared exploratory" in first
    assert "backtest" in second


def test_every_gate_has_a_threshold_a_value_and_a_reason(report):
    gates = report["candidates"]["new"]["gates"]
    assert len(gates) == 12
    assert all(gate["reason"] and None not in (gate["value"], gate["threshold"]) for gate in gates)


def test_the_same_log_gives_the_same_bytes_in_another_process_with_other_threads(logged, monkeypatch):
    here = logged.run("score", "trial", "--json").stdout
    for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "PYTHONHASHSEED"):
        monkeypatch.setenv(variable, "1")
    assert logged.spawn("score", "trial", "--json").communicate()[0].encode() == here.encode()
