"""A study has one verdict: who publishes it, when, and that nothing later counts."""

import pytest

from ledger import scoring
from ledger.times import SECOND, show_hour
from support.cheater import MONTH
from support.copies import back_up, said
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast, random_walk
from support.forger import SAMPLE, append, attempts, cosignature, forecasts, stocked, witness
from support.histories import add_anchor
from support.live import start_shadow

CUTOFF = 47 + max(HORIZONS)
PUBLISH = "score", "trial", "--publish"
WITHDRAW = "study", "withdraw", "trial", "--reason=no more prices"


def numbers(report):
    return {name: part for name, part in report.items() if name not in ("log", "life", "price_revisions", "headline")}


@pytest.fixture
def live(desk, clock):
    start_shadow(desk).commit([forecast(offset) for offset in range(48)])
    return desk


def test_a_verdict_is_published_once_and_repeating_it_writes_nothing(trial):
    before = trial.under_way().json("score", "trial")
    assert "is published" not in trial.run("score", "trial").stdout
    assert "no published verdict" in trial.refused("replay", "trial")
    assert trial.json("replay")["replayed"] == []

    published, size = trial.json(*PUBLISH), before["log"]["size"]
    assert numbers(published) == numbers(before)
    assert published["life"] == trial.json("score", "trial")["life"] == trial.json("replay")["replayed"][0]
    logged = trial.json("show", size)["body"]
    assert (logged["size"], logged["evidence"]) == (size, "exploratory")
    assert logged["results"] == [{"candidate": "new", "finding": "blocked", "disposition": "blocked"}]

    trial.run("model", "register", "later")
    assert f"Already published as entry {size}" in trial.run(*PUBLISH).stderr
    assert [entry["kind"] for entry in trial.json("log")][size:] == ["verdict", "model"]


@pytest.mark.parametrize(("role", "message"), [("referee", "belongs to founder"), ("team", "referee role")])
def test_only_the_studys_own_referee_rules_on_it(live, clock, role, message):
    live.enrol("other", role)
    for command in ("look", "withdraw"):
        assert message in live.refused("study", command, "trial", "--reason=mine", "--key=other")
    clock.set(CUTOFF + 72)
    assert message in live.refused(*PUBLISH, "--key=other")
    live.run(*PUBLISH)
    assert message in live.refused(*PUBLISH, "--key=other")


def test_a_shadow_study_waits_for_its_cutoff_and_every_reveal_and_outcome(live, clock):
    assert "only after its cutoff" in live.refused(*PUBLISH)
    clock.set(CUTOFF)
    assert "awaits the reveal of new and 64 closes" in live.refused(*PUBLISH)
    live.run("reveal", "--due")
    live.add_prices({hour: close for hour, close in live.closes.items() if hour != FIRST_ORIGIN + 9})
    assert f"awaits 1 close of btcusd, the first at {show_hour(FIRST_ORIGIN + 9)}" in live.refused(*PUBLISH)
    live.add_prices(live.closes)
    assert live.json(*PUBLISH)["models"]["new"]["counts"]["scored"] == 48


def test_after_72_hours_it_is_published_without_a_reveal_and_a_later_one_does_not_count(live, clock):
    clock.set(CUTOFF + 72)
    clock.instant -= 1
    live.add_prices(live.closes)
    assert show_hour(FIRST_ORIGIN + CUTOFF + 72) in live.refused(*PUBLISH)
    clock.instant += 1
    published = live.json(*PUBLISH)
    assert "founder has not revealed" in published["candidates"]["new"]["reason"]
    live.run("reveal", "--study=trial")
    assert numbers(live.json("score", "trial")) == numbers(published)


def test_a_log_clock_that_is_ahead_does_not_shorten_the_wait(live, clock):
    clock.set(CUTOFF + 72)
    live.run("model", "register", "dated-ahead")
    clock.set(CUTOFF)
    assert "still awaits" in live.refused(*PUBLISH)


def test_a_close_after_the_verdict_does_not_count(desk):
    closes = random_walk(FIRST_ORIGIN - START + CUTOFF + 1)
    desk.start_study(closes={hour: close for hour, close in closes.items() if hour < FIRST_ORIGIN + 40})
    assert f"outcomes end at {show_hour(FIRST_ORIGIN + 39)}" in desk.under_way().refused(*PUBLISH)
    desk.run(*WITHDRAW)
    published = desk.json(*PUBLISH)
    desk.add_prices(closes)
    later = desk.json("score", "trial")
    assert numbers(later) == numbers(published)
    assert later["price_revisions"]["logged_too_late"] == 24


def test_a_forecast_after_the_verdict_is_refused_and_would_not_count(desk):
    stocked(desk).run(*WITHDRAW)
    published = desk.json(*PUBLISH)
    assert "nothing logged after that counts" in desk.refused(*desk.commit_args([forecast(10)]))
    append(desk, forecasts(attempts("vvvv")))
    later = desk.json("score", "trial")
    assert (later["log"]["size"], numbers(later)) == (len(SAMPLE) + 3, numbers(published))


def test_a_timely_cosignature_counts_only_if_it_is_logged_before_the_verdict(desk, clock):
    key = witness("w")
    start_shadow(desk, name="earlier")
    desk.run("study", "register", desk.study_file(MONTH, phase="shadow", witnesses=[key]), code=4)
    note = desk.run("checkpoint").stdout
    note += cosignature(note, "w", clock.instant // SECOND)
    clock.set(MONTH + max(HORIZONS) + 72)
    restore = back_up(desk)
    published = desk.json(*PUBLISH)
    add_anchor(desk, note, clock.instant, witnesses=(key,))
    assert numbers(desk.json("score", "trial")) == numbers(published)
    assert published["evidence"] == "exploratory"

    restore()
    desk.run("forget")
    add_anchor(desk, note, clock.instant, witnesses=(key,))
    assert desk.json("score", "trial")["evidence"] == "confirmatory"


def test_an_entry_that_lands_during_the_scoring_makes_publishing_start_again(trial, monkeypatch):
    def score_then_commit(*args, score=scoring.score, **options):
        scored = score(*args, **options)
        trial.commit([forecast()])
        return scored

    trial.under_way()
    with monkeypatch.context() as patch:
        patch.setattr(scoring, "score", score_then_commit)
        assert "publish it again" in said(trial.run(*PUBLISH, code=3))
    assert trial.json("replay")["replayed"] == []
    assert trial.json(*PUBLISH)["models"]["new"]["counts"]["scored"] == 1


@pytest.mark.parametrize(("present", "absent"), [((), "old, new"), (("old",), "new"), (("new",), "old")])
def test_a_backtest_that_can_only_be_blocked_is_not_ended_by_a_slip(trial, present, absent):
    assert f"nothing is committed for {absent}," in trial.under_way(models=present).refused(*PUBLISH)
