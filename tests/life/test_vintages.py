"""Revised closes, and the sensitivity run that reads them."""

import pytest

from support.cheater import ELIGIBLE
from support.copies import stranger
from support.desk import FIRST_ORIGIN, START
from support.entrants import enter, knowing

LATEST = "score", "trial", "--vintage=latest"


def test_a_sensitivity_run_scores_as_if_the_newest_closes_had_come_first(trial):
    rows = knowing(0.5, trial.closes, range(48))
    enter(trial.under_way(models=["old"]), "new", rows)
    first = trial.json("score", "trial", "--publish")
    newest = {FIRST_ORIGIN + 3: trial.closes[FIRST_ORIGIN + 3] * 0.98, START + 700: trial.closes[START + 700] * 1.01}
    trial.add_prices({FIRST_ORIGIN + 3: 1.0})
    trial.add_prices(newest)
    enter(twin := stranger(trial).start_study(closes=trial.closes | newest).under_way(models=["old"]), "new", rows)

    latest = trial.json(*LATEST)
    assert latest["tests"] == twin.json("score", "trial")["tests"] != first["tests"]
    assert trial.json("score", "trial")["tests"] == first["tests"]
    largest = latest["price_revisions"]["largest"]
    assert [each["basis_points"] for each in largest] == pytest.approx([-202.03, 99.5], abs=0.01)
    assert [each["latest"] for each in largest] == [*newest.values()]


def test_a_sensitivity_run_is_labelled_and_never_eligible(ether):
    report = ether.json(*LATEST)
    assert (report["vintage"], report["evidence"]) == ("latest", "exploratory")
    assert (report["candidates"]["new"]["finding"], report["candidates"]["new"]["disposition"]) == (ELIGIBLE, "blocked")
    printed = ether.run(*LATEST).stdout
    assert printed.startswith("Sensitivity run, not the verdict.") and "is published" not in printed


def test_a_sensitivity_run_cannot_be_published(trial):
    assert "cannot be published" in trial.refused(*LATEST, "--publish")


def test_a_report_counts_every_revision_and_lists_the_largest_twenty(trial):
    trial.add_prices({START + step: trial.closes[START + step] * (1 + step / 10_000) for step in range(1, 26)})
    revisions = trial.json("score", "trial")["price_revisions"]
    assert revisions["revised"] == 25
    assert [round(each["basis_points"]) for each in revisions["largest"]] == [*range(25, 5, -1)]
