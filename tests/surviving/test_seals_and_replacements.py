"""Daily studies under protocol version 3, in which a team loses its secret, withholds a key or thinks again."""

import json
from base64 import b64encode
from itertools import count

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.entries.sealing import Opened, secrets_of
from ledger.entries.studies import design_of
from ledger.times import DAY, HOUR, MINUTE
from support import forger_v3 as forger
from support import second_verifier
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast, random_walk
from support.panels import Panel, day, protocol
from support.served import Relay, Server, ask, opened, start, visitor  # noqa: F401
from support.twins import Twins

FIRST, ROUNDS = 10, 16
RANDOM = np.random.default_rng(5)
VALUES = RANDOM.choice([-1.01, -0.99, 0.99, 1.01], (FIRST + ROUNDS + 1, 8)).cumsum(axis=0)
ERRORS = RANDOM.choice([-1, 1], VALUES.shape)


class Season(Panel):
    """A sealed study of one horizon with two witnesses. The `team` of the model `new` commits through a server."""

    def __init__(self, desk, clock, witnesses, serve):
        self.clock = clock
        self.set_round(-1)
        super().__init__(desk)
        for witness in witnesses:
            witness.serve(desk)
        self.observe(VALUES[:FIRST])
        fields = {"phase": "shadow", "exploratory": True, "champion": "baseline:no_change"}
        self.register(protocol(horizons=[1], comparators=["champion"]), FIRST, FIRST + ROUNDS - 1, **fields)
        self.relay = serve(Relay, serve(Server, desk).url)
        self.team, self._losses = visitor(desk, self.relay.url), count()

    def set_round(self, round_, minutes=2):
        self.clock.set_day(FIRST + round_, minutes)

    def send(self, *rounds, error=0.05, code=0):
        """Commit these rounds now, and return what the command said."""
        rows = [
            {"origin_at": day(FIRST + round_), "horizon": 1, "series": f"s{place}", "predicted": value}
            for round_ in rounds
            for place, value in enumerate((VALUES + error * ERRORS)[FIRST + round_ + 1].tolist())
        ]
        return self.said(*self.team.commit_args(rows), code=code)

    def said(self, *args, code=0):
        return " ".join(self.team.run(*args, code=code).output.split())

    def play(self, rounds, code=0):
        for round_ in rounds:
            self.set_round(round_)
            said = self.send(round_, code=code)
        return said

    def lose_secret(self):
        return (self.team.home / "sealing.key").rename(self.team.folder / f"lost-{next(self._losses)}.key")

    def unopened(self):
        with self.book.access.view() as view:
            return [[*each.unopened] for each in secrets_of(view.state, design_of(view.state, "trial"), "new")]

    def finish(self):
        self.set_round(ROUNDS)
        self.observe(VALUES[FIRST:], FIRST)
        self.clock.instant = self.design.cutoff + MINUTE
        self.team.run("reveal", "--due")
        report = self.team.json("score", "trial", "--publish")
        assert second_verifier.verify(self.desk.path)[0] == self.desk.json("verify")["size"]
        return report


@pytest.fixture
def season(desk, clock, new_witness, start):  # noqa: F811
    made = Season(desk, clock, [new_witness(), new_witness()], start)
    yield made
    made.book.close()


def test_a_team_lost_its_sealing_secret(season):
    season.play(range(6))
    season.lose_secret()
    said = season.play([6], code=4)
    assert f"for {day(FIRST + 5)} stays shut, and each such round counts as the worst round that it opened" in said
    season.play(range(7, ROUNDS))
    report = season.finish()  # at the cutoff, with no wait for the lost secret
    assert season.unopened() == [[5], []]
    assert report["models"]["new"]["counts"]["scored"] == 8 * (ROUNDS - 1)


def test_the_old_secret_turned_up(season):
    season.play(range(3))
    old = season.lose_secret()
    season.play([3], code=4)
    season.set_round(4)
    season.said("reveal", "--due")
    assert (season.unopened(), season.said("reveal", "--due")) == ([[2], []], "")
    for _ in range(2):
        season.said("reveal", "--study=trial", "--secret", old)
    commits = season.history().commits["new"]
    assert commits.opened.tolist() == [Opened.YES] * 4
    assert (commits.secrets == commits.secrets[0]).tolist() == [True, True, True, False]


def test_a_team_lost_a_second_secret(season):
    season.play([0])
    first = season.lose_secret()
    season.play([1], code=4)
    season.lose_secret()
    said = season.play([2], code=2)
    assert "a second lost sealing secret rules new out" in said
    assert f"rounds of {day(FIRST)} or of {day(FIRST + 1)}" in said
    first.replace(season.team.home / "sealing.key")
    season.play([2])
    assert season.unopened() == [[1], [1, 2]]  # the first secret's span has a gap


def test_a_growing_file_is_still_taken_after_the_secret_is_lost(season):
    season.play(range(3))
    season.lose_secret()
    season.set_round(3)
    season.said("commit", season.team.folder / "forecasts.csv", "--study=trial", "--model=new", "--dry-run", code=2)
    assert not (season.team.home / "sealing.key").exists()
    said = season.send(0, 1, 2, 3, code=4)
    assert "left out 16 rows already committed." in said
    assert "left out 8 rows already committed under another sealing secret" in said


def test_a_round_that_is_still_open_is_saved_from_a_lost_secret(season):
    season.play([0])
    season.lose_secret()
    assert "replaced 8 rows" in season.send(0, code=4)
    assert season.finish()["models"]["new"]["counts"]["scored"] == 8


def test_a_team_went_on_sealing_and_kept_every_key(season, monkeypatch):
    monkeypatch.setattr("ledger.client.forecasts.due_openings", lambda *args: [])
    season.play(range(2))
    assert f"new must open its rounds through {day(FIRST)}" in season.play([2], code=2)


def test_the_logs_clock_was_a_day_ahead_of_an_honest_team(season):
    season.play(range(3))
    season.set_round(4)
    season.book.register_model("another")  # the log's clock never runs backwards
    season.set_round(3)
    with opened(season.team, warn=False) as book:
        landed = book.commit(
            [{"origin_at": day(FIRST + 3), "horizon": 1, "series": "s0", "predicted": 1}], "trial", model="new"
        )
    assert landed.time > season.clock.instant + 23 * HOUR
    assert season.unopened() == [[3]]


def test_the_logs_clock_was_ahead_and_a_team_committed_the_round_now_due_with_a_later_one(season):
    season.play(range(4))
    season.set_round(5)
    season.book.register_model("another")
    season.set_round(3, minutes=600)
    assert f"left out 8 rows from {day(FIRST + 5)} on" in season.send(4, 5, code=4)
    assert season.unopened() == [[3, 4]]
    season.set_round(5)
    season.send(4, 5)
    assert season.finish()["models"]["new"]["counts"]["scored"] == 8 * 6


@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(0, 5), st.integers(0, 48)), max_size=3),
    st.sampled_from(["5min", "2d"]),
)
def test_a_team_that_opens_by_its_own_clock_is_never_refused_however_far_ahead_the_logs_is(commits, grace):
    """Each commit skips some rounds, and comes some minutes after its origin, at a log that is some hours ahead."""
    terms = forger.terms(schedule={"deadline": {"after": grace}})
    trial = forger.study(terms)
    log = Twins().after(*forger.OPENING, forger.protocol(terms), trial, forger.forecasts(trial, forger.item()))
    design, round_, newest, logged = design_of(log.state, "trial"), 0, -1, 0
    for step, minutes, ahead in commits:
        origin = forger.at("2024-03-01") + (round_ + step) * DAY
        due = min(design.keys.rounds_ended(origin + (minutes - 1) * MINUTE) - 1, round_)
        openings = [forger.opening(due)] if due > newest else []
        round_, newest, logged = round_ + step, due, max(logged, origin + minutes * MINUTE + ahead * HOUR)
        entry = forger.forecasts(trial, forger.item(origin), openings=openings, time=logged)
        assert log.refusal(entry) is None
        log = log.after(entry)


def test_a_team_replaced_its_forecast_before_the_deadline(season):
    season.set_round(0)
    season.send(0, error=3)
    assert "replaced 8 rows before the deadline" in season.send(0)
    size = season.history().size
    assert season.send(0).startswith("Already in")
    season.set_round(0, minutes=6)
    season.send(0)
    assert "only until its deadline" in season.send(0, error=3, code=2)
    assert season.history().size == size
    board = {row["model"]: row for row in season.finish()["leaderboard"]}
    assert (board["new"]["count"], board["new"]["scores"]["mae"]) == (8, pytest.approx(0.05))


def test_a_doubted_price_does_not_replace_a_forecast_until_it_is_confirmed(desk, clock):
    closes = random_walk(FIRST_ORIGIN - START)
    desk.run("init")
    desk.add_prices(closes)
    desk.run("protocol", "new", path := desk.folder / "prices.json")
    desk.run("model", "register", "new")
    fields = {"phase": "shadow", "champion": "baseline:no_change"}
    desk.run("study", "register", desk.study_file(protocol_sha256=desk.freeze(json.loads(path.read_text())), **fields))
    clock.set(0, 1)
    rows = [forecast(0, horizon, closes[FIRST_ORIGIN - 1]) for horizon in HORIZONS]
    desk.commit(rows)
    rows[0]["predicted_price"] /= 100
    assert "--confirm" in desk.refused(*desk.commit_args(rows))
    assert "replaced 1 row" in desk.commit(rows, f"--confirm={rows[0]['origin_at']}").output


def test_the_operator_sent_an_older_forecast_again(season, monkeypatch):
    season.set_round(0)
    for error in (1, 2, 1, 0.05):
        season.send(0, error=error)
    monkeypatch.setattr("ledger.store.snapshot.Snapshot.recently_signed", lambda *args: None)
    answers = [ask(season.relay.target, each.target, each.request) for each in season.relay.sent("/v1/entries")]
    assert [status for status, _ in answers] == [409] * 4
    assert len(season.history().commits["new"]) == 4


def test_registration_says_that_forecasts_open_before_the_cutoff(season):
    plan = json.loads((season.desk.folder / "study.json").read_text()) | {"name": "second"}
    notes = season.book.register_study(season.desk.file("second.json", json.dumps(plan))).notes
    assert any("they open before the cutoff" in note for note in notes)


def test_a_replacement_that_was_given_a_future_number_is_not_sent_again_in_silence(season):
    season.set_round(0)
    season.send(0, error=3)
    posts = len(season.relay.sent("/v1/entries"))

    def lie_until_it_is_sent(answer):
        if len(season.relay.sent("/v1/entries")) == posts:
            answer["state"]["replacements/trial/new"] = b64encode(b"2").decode()

    season.relay.edit("/v1/read", lie_until_it_is_sent)
    assert "not that of the next replacement" in " ".join(season.send(0, error=2, code=2).split())
    assert len(season.relay.sent("/v1/entries")) == posts + 1
