"""The report of a study under protocol version 3: as data, in a terminal, as tables and as a page."""

import json
import re
import sqlite3
from contextlib import closing
from dataclasses import replace

import jsonschema
import numpy as np
import pytest

from ledger import scoring
from ledger.scoring.report.scored import score_history
from ledger.scoring.report.site import Site
from ledger.times import DAY
from ledger.trust.evidence import NEVER
from support import ROOT
from support.desk import Desk
from support.panels import Panel, day, protocol

FIRST, ROUNDS = 10, 32
RANDOM = np.random.default_rng(4)
VALUES = RANDOM.choice([-1.0, 1.0], (FIRST + ROUNDS + 2, 3)).cumsum(axis=0)
TARGETS = VALUES[FIRST + 1 : FIRST + ROUNDS + 1]
NAMES = ["=1+1", "<b>06</b>", "plain"]
OF_PRICES = r"(?i)\b(prices?|closes?|hours?|hourly|bars?|holm|strat(um|a)|\d+ h)\b|horizon_hours"


def band(points, half=0.5):
    return points[..., None] + np.array([0, -half, 0, half])


def miss(size):
    return TARGETS + size * RANDOM.choice([-1, 1], TARGETS.shape)


@pytest.fixture(scope="module")
def backtest(tmp_path_factory):
    """Horizons 0 and 1 under WIS. The series `plain` ends early, and the model `absent` commits nothing."""
    panel = Panel(Desk(tmp_path_factory.mktemp("backtest")))
    panel.observe(VALUES, series=NAMES)
    document = protocol("wis", (0.25, 0.5, 0.75), horizons=[0, 1])
    spans = {"plain": [day(FIRST), day(FIRST + 19)]}
    design = panel.register(
        document, FIRST, FIRST + ROUNDS - 1, candidates=["new", "absent"], series=NAMES, series_origins=spans
    )
    outcomes = np.stack([VALUES[FIRST : FIRST + ROUNDS], TARGETS], axis=-1)
    outcomes[~design.keys.planned().reshape(outcomes.shape)] = np.nan
    for model, size in {"old": 1, "new": 0.1}.items():
        panel.commit(model, band(outcomes + size * RANDOM.normal(size=outcomes.shape)))
    return panel


def test_the_json_fits_its_schema_and_counts_only_planned_keys(backtest):
    report = backtest.desk.json("score", "trial")
    jsonschema.validate(report, json.loads((ROOT / "schemas/report-v3.json").read_text("utf-8")))
    assert report["models"]["new"]["counts"]["scored"] == report["models"]["new"]["attempted"] == (2 * ROUNDS + 20) * 2
    assert {test["horizon"] for test in report["tests"]} == {None, 0, 1}
    first, *_, last = report["leaderboard"]
    assert (first["model"], first["in_best_set"], first["share"]) == ("new", True, 1)
    assert (last["model"], last["count"], last["relative_skill"], last["scores"]) == ("absent", 0, None, {})


def test_nothing_that_it_shows_speaks_of_prices_or_hours(backtest):
    page = scoring.score(backtest.book, "trial").to_html()
    words = re.sub(r"<(style|script)>.*?</\1>|<[^>]*>", " ", page, flags=re.S)
    for text in (words, backtest.desk.run("score", "trial").stdout):
        assert not re.findall(OF_PRICES, text) and re.search("new +is best", text)
    assert "horizon_hours" not in backtest.desk.run("score", "trial", "--json").stdout
    assert "<b>06" not in page and not re.findall(r"\b(nan|inf)\b", words)


def test_the_tables_give_the_means_of_the_report(backtest):
    desk = backtest.desk
    desk.run("export", "--study=trial", "--csv", desk.folder / "tables", "--sqlite", desk.folder / "tables.db")
    with closing(sqlite3.connect(desk.folder / "tables.db")) as database:
        means = "SELECT series, avg(loss), count(*) FROM attempts WHERE model = 'new' GROUP BY 1 ORDER BY 1"
        listed = "SELECT series, wis, count FROM by_series WHERE model = 'new' ORDER BY 1"
        assert [pytest.approx(row) for row in database.execute(means)] == database.execute(listed).fetchall()
        paired = "SELECT avg(candidate_loss - comparator_loss) FROM paired_losses WHERE comparator = 'champion'"
        tested = "SELECT difference FROM tests WHERE (candidate, comparator, endpoint) = ('new', 'champion', 'primary')"
        assert database.execute(paired).fetchone() == pytest.approx(database.execute(tested).fetchone())
        assert not database.execute("PRAGMA foreign_key_check").fetchall()
    assert "'=1+1" in (desk.folder / "tables/by_series.csv").read_text()


@pytest.fixture
def live(desk, clock, new_witness):
    """A sealed study with a look half way, and a function that plays it up to a round."""

    def play(rounds):
        for round_ in rounds:
            clock.set_day(FIRST + round_)
            panel.observe(VALUES[FIRST + round_][None], FIRST + round_)
            for model, size in {"old": 1, "new": 0.05}.items():
                panel.commit(model, band(miss(size)[round_]), round_)

    clock.set_day(FIRST - 1)
    panel = Panel(desk)
    new_witness().serve(desk)
    panel.observe(VALUES[:FIRST])
    rules = {"practical_effect_floor": 0.03, "looks": [0.5]}
    document = protocol(quantiles=(0.25, 0.5, 0.75), horizons=[1], design=rules)
    panel.register(document, FIRST, FIRST + ROUNDS - 1, phase="shadow", exploratory=True)
    return panel, play


def test_running_scores_decide_nothing_and_a_finding_names_its_look(live):
    panel, play = live
    assert "No forecast has been scored" in scoring.score(panel.book, "trial").to_html()
    play(range(8))
    scored, screen = scoring.score(panel.book, "trial"), panel.desk.run("score", "trial", "--gates").stdout
    assert (scored.verdict, scored.report.is_running, scored.report.rounds_ended) == (None, True, 7)
    assert scored.report.models["new"].attempted == scored.report.leaderboard[0].count == 7 * 3
    assert "running scores, which decide nothing" in screen and "No verdict yet" in screen and "pass " not in screen
    assert "Running scores <small>no verdict yet" in scored.to_html()
    assert all(scored.table(name).num_rows for name in scoring.TABLES)

    play(range(8, 20))
    assert "Candidate new, at the look after 16 rounds" in panel.desk.run("score", "trial", "--gates").stdout
    assert "as the look after 16 rounds found them" in scoring.score(panel.book, "trial").to_html()


def test_a_round_is_not_lost_before_its_reveal_is_due_and_a_silent_model_is_the_next_step(live, clock):
    panel, play = live

    def score_in(round_):
        clock.set_day(FIRST + round_)
        panel.observe(VALUES[FIRST + round_][None], FIRST + round_)
        return scoring.score(panel.book, "trial")

    play(range(6))
    scored = score_in(6)
    new = scored.report.models["new"]
    assert (scored.report.rounds_ended, new.attempted, new.counts["missing"], new.lost_runs) == (6, 5 * 3, 0, [])
    assert scored.report.headline.next_step.text.startswith("Keep committing.") and "Lost:" not in scored.to_html()
    *_, report = (score_in(round_).report for round_ in (7, 8, 9))
    assert report.models["new"].counts["missing"] == 4 * 3
    assert report.headline.next_step.text.startswith("Get old and new to commit and reveal")


def test_the_leaderboard_waits_for_a_round_that_is_rightly_sealed_and_no_longer(live, clock):
    panel, play = live

    def board_in(round_, *models):
        clock.set_day(FIRST + round_)
        panel.observe(VALUES[FIRST + round_][None], FIRST + round_)
        for model in models:
            panel.commit(model, band(miss(0.05 if model == "new" else 1)[round_]), round_)
        report = scoring.score(panel.book, "trial").report
        screen = "\n".join(scoring.first_screen(report))
        return {row.model: row.count // 3 for row in report.leaderboard}, re.findall("~ (\\w+)  ", screen), screen

    play([0])
    for round_, opened in [(1, 0), (2, 1), (3, 2)]:
        counts, marked, screen = board_in(round_, "old")  # which opens a round that `new` has a few minutes to open
        assert {*counts.values()} == {opened} and not marked and "Scored" not in screen and "No model went" in screen
        assert "Lost:" not in scoring.score(panel.book, "trial").to_html()
        served = Site(panel.book).study("trial", clock.instant)
        assert "too many gaps" not in served and ("No round has been opened" in served) == (not opened)
        panel.commit("new", band(miss(0.05)[round_]), round_)
    assert [board_in(round_)[1] for round_ in (4, 5, 6)] == [[], [], []]
    counts, marked, _ = board_in(7, "old")
    assert (counts["old"], counts["new"], marked) == (4, 3, ["new"])


def test_a_late_forecast_is_not_also_unproven(live):
    panel, play = live
    play(range(4))
    history = panel.history()
    commits = history.commits["new"]
    late = replace(commits, logged_at=commits.logged_at + 2 * DAY, witnessed_at=np.full(len(commits), NEVER))
    rows = score_history(replace(history, commits=history.commits | {"new": late})).table("attempts").to_pylist()
    assert {row["unproven"] for row in rows if row["reason"] == "logged after the deadline"} == {False}


def test_names_are_marked_and_the_page_gives_one_figure_for_the_gain(backtest):
    top = scoring.score(backtest.book, "trial").to_html().partition("<main")[2].partition("<table")[0]
    assert "<em>new</em> had" in top and "<em>absent</em> never" in top and "below that of" not in top
    assert 'class="dispersion"' in top


def test_an_unproven_forecast_is_at_best_a_tie_in_every_figure(live):
    panel, play = live
    play(range(10))
    history = panel.history()
    unproven = replace(history.commits["new"], witnessed_at=np.full(len(history.commits["new"]), NEVER))
    proven, scored = (
        score_history(history),
        score_history(replace(history, commits=history.commits | {"new": unproven})),
    )
    assert proven.report.leaderboard[0].relative_skill == pytest.approx(0.05)
    rows = {row.model: row for row in scored.report.leaderboard}
    new, old = rows["new"], rows["old"]
    assert new.unproven == new.count and new.relative_skill == pytest.approx(1)
    assert (new.loss, new.scores, new.calibration) == (old.loss, old.scores, old.calibration)
    assert old.in_best_set and "not proven on time" in scored.to_html()
    assert {
        pair.difference for pair in scored.report.ranking.pairs if {pair.model, pair.against} == {*["new", "old"]}
    } == {0}
    assert {pair.difference for pair in scored.report.ranking.by_loss if pair.model == "new"} == {0}
    parts = scored.report.ranking.by_horizon + scored.report.ranking.by_series
    assert [part.relative_skill for part in parts if part.model == "new"] == pytest.approx([1] * 4)
