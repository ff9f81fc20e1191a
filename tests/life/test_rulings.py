"""Interim looks, withdrawals and reviews, and how reports show them."""

import pytest

from support.cheater import ELIGIBLE, MONTH
from support.desk import FIRST_ORIGIN, forecast
from support.live import start_shadow


def test_a_look_opens_a_running_study_but_not_its_verdict(desk, clock):
    start_shadow(desk).commit([forecast()])
    clock.set(2)
    desk.add_prices({hour: desk.closes[hour] for hour in (FIRST_ORIGIN, FIRST_ORIGIN + 2)})
    for command in (["score", "trial"], ["export", "--study=trial", "--csv", desk.folder / "tables"]):
        assert "ledger study look" in desk.refused(*command)
    assert "no verdict to review" in desk.refused("review", "trial", "--decision=defer", "--reason=early")
    first = desk.json("study", "look", "trial", "--reason=curious")
    assert desk.json("study", "look", "trial", "--reason=curious") == first
    desk.run("study", "look", "trial", "--reason=still curious")
    assert "still running" in desk.run("reveal", "--study=trial").stderr
    report = desk.json("score", "trial")
    assert report["models"]["new"]["counts"]["scored"] == 1
    assert [look["reason"] for look in report["life"]["looks"]] == ["curious", "still curious"]
    assert "published only after its cutoff" in desk.refused("score", "trial", "--publish")


@pytest.mark.parametrize(
    ("command", "reason"), [("look", "Its referee took an interim look"), ("withdraw", "It was withdrawn")]
)
def test_a_departure_alone_makes_the_verdict_exploratory(desk, clock, new_witness, command, reason):
    start_shadow(desk, [new_witness()], MONTH)
    entry = desk.json("study", command, "trial", "--reason=why not")["index"]
    clock.set(MONTH + 100)
    report = desk.json("score", "trial", "--publish")
    assert report["evidence_reasons"] == [f"{reason}, in entry {entry}."]
    assert desk.json("replay")["replayed"][0]["verdict"]["evidence"] == "exploratory"
    assert "why not" in desk.run("score", "trial", "--gates").stdout


def test_a_withdrawn_study_takes_no_forecasts_and_stays_listed(trial):
    withdraw = "study", "withdraw", "trial"
    assert trial.json(*withdraw, "--reason=a bug") == trial.json(*withdraw, "--reason=a bug")
    assert "already withdrew" in trial.refused(*withdraw, "--reason=another")
    assert "no more forecasts" in trial.refused(*trial.commit_args([forecast()]))
    assert trial.json("score", "trial", "--publish")["life"] == trial.json("study", "list")[0]
    assert trial.json("study", "list")[0]["state"] == "withdrawn"


def test_a_published_study_cannot_be_withdrawn(ether):
    assert "first verdict stands" in ether.refused("study", "withdraw", "trial", "--reason=regret")


@pytest.mark.parametrize("reason", ["", "x" * 1001, "\udcff"], ids=["empty", "long", "not UTF-8"])
def test_an_unusable_reason_is_refused(trial, reason):
    assert trial.refused("study", "withdraw", "trial", "--reason", reason)


def test_a_reason_cannot_drive_the_terminal(trial):
    entry = trial.json("study", "withdraw", "trial", "--reason=\x1b[2Jgone")["index"]
    for command in (["study", "show", "trial"], ["score", "trial"], ["log"], ["show", entry]):
        printed = trial.run(*command).stdout
        assert "[2Jgone" in printed and "\x1b" not in printed


def test_a_review_needs_a_verdict_and_cannot_approve_a_blocked_candidate(trial):
    review = "review", "trial", "--reason=read it"
    assert "no verdict to review" in trial.refused(*review, "--decision=reject")
    trial.under_way().run("score", "trial", "--publish")
    assert "only an eligible candidate" in trial.refused(*review, "--decision=approve")
    assert "no candidate 'old'" in trial.refused(*review, "--decision=reject", "--candidate=old")
    assert trial.json(*review, "--decision=reject") == trial.json(*review, "--decision=reject")


def test_reviews_stand_side_by_side_and_change_no_verdict(ether):
    assert ether.report["life"]["reviews"] == []
    ether.enrol("judge", "referee")
    reviews = [("founder", "approve"), ("judge", "approve"), ("founder", "defer"), ("founder", "approve")]
    for by, decision in reviews:
        ether.run("review", "trial", "--decision", decision, "--reason=read it", *["--key=judge"] * (by == "judge"))
    [life] = ether.json("replay")["replayed"]
    assert [(each["by"], each["decision"]) for each in life["reviews"]] == reviews
    assert life["verdict"]["results"][0]["disposition"] == ELIGIBLE


def test_a_review_must_name_one_of_several_candidates(desk):
    desk.start_study(champion="ar1", candidates=["old", "new"]).under_way(models=["old"])
    assert "did not take part" in desk.json("score", "trial", "--publish")["candidates"]["new"]["why"]
    assert "--candidate with one of old, new" in desk.refused("review", "trial", "--decision=defer", "--reason=x")
