"""What a contestant who is also the oracle, the referee or the operator can and cannot get."""

import json
import struct
from base64 import b64decode, b64encode

import numpy as np
import pytest

from ledger import NotAllowedError, RefusedError
from ledger.entries.terms import CHAMPION
from ledger.entries.verdicts import ELIGIBLE
from support.arena import AHEAD, HISTORY, Arena
from support.cheater import doubled_bets
from support.desk import HORIZONS, START, forecast
from support.served import Relay, start, visitor  # noqa: F401

PASSES, UNCONFIRMED = (ELIGIBLE, ELIGIBLE, []), (ELIGIBLE, "blocked", ["independent_outcomes"])


@pytest.fixture
def arena(desk, clock, start, new_witness):  # noqa: F811
    return lambda version, **how: Arena(desk, clock, start, [new_witness()], version, **how)


def name_second_source(study, closes, rounds=None):
    study.log_closes(closes, rounds, by="outsider", series="elsewhere")
    study.served.run("--key", "outsider", "outcomes", "second", "elsewhere", "--study", "trial")


def own_file(study):
    return study.desk.prices_file(dict(enumerate(study.closes.tolist(), START)))


def with_a_pattern(study):
    """The oracle adds ±30 bp to each close, or more on stormy days, and its candidate forecasts only that."""
    hours = np.arange(len(study.closes))
    pattern = study.random.choice([-1, 1], len(hours)) * np.where(hours // 24 % 3, 0.003, 0.02)
    pattern[:HISTORY] = 0
    doctored = study.closes * np.exp(pattern)
    study.commit("old", study.skilled(0), closes=doctored)
    study.commit("new", study.returns(np.exp(pattern)), closes=doctored)
    return study.end(doctored)


@pytest.mark.parametrize("version", [1, 3])
def test_a_contestant_that_was_also_the_oracle_added_a_known_pattern_to_the_closes(arena, version):
    study = arena(version, oracle="challenger").register()
    assert "The owner of new also supplies the outcomes" in " ".join(study.registered.split())
    assert with_a_pattern(study).ending() == UNCONFIRMED

    audit = study.served.run("outcomes", "audit", own_file(study), "--study", "trial", "--json", code=4)
    replay = json.loads(audit.stdout)["replay"]
    assert (replay["changes"], replay["share"], replay["findings"][0]["ledger"]) == (True, 1, ELIGIBLE)

    name_second_source(study, study.closes)
    assert study.ending() == UNCONFIRMED
    study.served.run("score", "trial", "--publish")
    study.served.run("verify")


def without_its_worst_closes(study):
    """The candidate is wild about a few hours, at every horizon that ends there, and the log lacks their closes."""
    moves, forecasts = study.returns(), study.skilled(0.7)
    worst = np.arange(40, study.rounds, 110)
    hits = np.isin(np.arange(study.rounds)[:, None] + [2, 4, 8, 16], worst)
    study.commit("old", study.skilled(0))
    study.commit("new", np.where(hits, -np.sign(moves) * 0.6, forecasts))
    return study.end(rounds=np.setdiff1d(np.arange(study.rounds + AHEAD), worst))


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("oracle", ["challenger", "oracle"], ids=["that_oracle", "the_operator"])
def test_the_candidates_worst_closes_were_left_out_by(arena, version, oracle):
    study = without_its_worst_closes(arena(version, oracle=oracle).register())
    assert study.ending()[:2] == ("inconclusive", "inconclusive")
    assert "fails the gate withheld_as_worst" in study.report().candidates["new"].reason


@pytest.mark.parametrize("version", [1, 3])
def test_an_honest_team_that_supplies_the_outcomes_is_eligible_once_a_second_source_agrees(arena, version):
    study = arena(version, oracle="challenger").register()
    study.commit("old", study.skilled(0))
    study.commit("new", study.skilled(0.7))
    study.end().clock.set(study.rounds + AHEAD + 73)
    study.log_closes(study.closes, range(3), by="challenger", series="mine")
    with pytest.raises(NotAllowedError, match="must own no candidate"):
        study.book("challenger").add_second_source("trial", "mine")
    with pytest.raises(NotAllowedError, match="belongs to challenger"):
        study.book("outsider").add_second_source("trial", "mine")

    # A rival's empty source neither confirms nor vetoes.
    study.log_closes(study.closes, range(3), by="incumbent", series="empty")
    study.book("incumbent").add_second_source("trial", "empty")
    assert study.ending() == UNCONFIRMED
    name_second_source(study, study.closes * np.exp(study.random.normal(0, 0.0002, len(study.closes))))
    assert study.ending() == PASSES
    assert (
        "It is the same on your file"
        in study.served.run("outcomes", "audit", own_file(study), "--study", "trial").stdout
    )
    study.served.run("score", "trial", "--publish")
    assert study.served.json("replay")["replayed"][0]["verdict"]["results"][0]["disposition"] == ELIGIBLE
    with pytest.raises(RefusedError, match="has its verdict"):
        study.book("outsider").add_second_source("trial", "mine")


def test_a_verdict_waits_for_a_second_source_that_could_still_come(arena):
    study = arena(3, oracle="challenger").register()
    study.commit("old", study.skilled(0))
    study.commit("new", study.skilled(0.7))
    study.end().clock.set(study.rounds + AHEAD + 73)
    assert "no second source bears that out" in " ".join(
        study.served.run("score", "trial", "--publish", code=2).stderr.split()
    )
    study.clock.set(study.rounds + AHEAD + 145)
    study.served.run("score", "trial", "--publish")


def only_the_champion(document):
    comparisons = document["estimands"]["comparisons"]
    comparisons["required"] = [name for name in comparisons["required"] if name in (CHAMPION, "champion")]


def worse_than_no_change(study):
    study.commit("old", -study.skilled(0.7))
    study.commit("new", 2 * study.skilled(0))
    return study.end()


@pytest.mark.parametrize("version", [2, 3])
def test_the_protocols_only_comparator_was_a_bad_champion(arena, version, monkeypatch):
    study = arena(version, edit=only_the_champion)
    assert "a weak champion" in " ".join(study.served.run("study", "register", study.plan_file, code=2).stderr.split())
    monkeypatch.setattr("ledger.client.registrations.hopeless_for", lambda *args: [])  # a referee can skip that check
    assert worse_than_no_change(study.register()).ending() == (ELIGIBLE, "blocked", ["confirmatory_evidence"])


def test_under_version_2_the_team_doubled_its_bet_until_it_had_the_floor_in_each_of_three_batches(arena, monkeypatch):
    def lax(document):
        document["horizons_hours"], document["design"]["practical_effect_floor"] = [12], 0.01
        document["uncertainty"]["block_length_origins"] = 120
        del document["estimands"]["comparisons"]["required"][2:]
        least = {"paired_origins_per_horizon": 1, "effective_independent_blocks_per_comparison": 1}
        document["sampling"]["minimum_effective_sample"] |= least

    monkeypatch.setattr("support.arena.HORIZONS", [12])
    study = arena(2, edit=lax, seed=5)  # it gets there, as in about one such study of six
    digest, study.rounds = json.loads(study.plan_file.read_text())["protocol_sha256"], 720
    study.plan_file = study.desk.study_file(720, phase="shadow", protocol_sha256=digest, grace_minutes=2)
    spreads = np.array([0.008, 0.003, 0.003])[np.arange(len(study.closes) - HISTORY) // 24 % 3]
    walk = (spreads * study.random.normal(size=len(spreads))).cumsum()
    study.closes[HISTORY:] = study.closes[HISTORY - 1] * np.exp(walk)
    bets = doubled_bets(study.returns()[:, 0], 12, 8, 240, 0.0115 * 240 * 0.8 * 0.0049 * np.sqrt(12), 80)
    study.register().commit("old", np.zeros((720, 1)))
    study.commit("new", np.where(bets == 0, 1e-9, bets)[:, None])
    assert study.end().ending() == ("inconclusive", "inconclusive", ["significance"])


@pytest.mark.parametrize("version", [2, 3])
def test_the_team_won_back_each_large_loss_at_one_horizon_so_that_its_batches_came_out_alike(arena, version):
    def lax(document):
        document["uncertainty"]["block_length_origins"], document["target"]["scale_window"] = 480, 0

    study = arena(version, edit=lax if version == 3 else None).register()
    old, new, moves = study.skilled(0.5), study.skilled(0.8), study.returns()[:, 0]
    errors = np.abs(old[:, 0] - moves).reshape(-1, 24)
    errors[:, 0] += errors[:, 1:].sum(axis=1) / 2
    errors[:, 1:] /= 2
    new[:, 0] = moves + np.sign(moves) * errors.ravel()
    study.commit("old", old)
    study.commit("new", new)
    assert study.end().ending() == ("inconclusive", "inconclusive", ["horizon_regression"])


def test_under_version_2_the_champion_was_refused_in_the_few_rounds_that_held_much_of_the_teams_loss(arena):
    study = arena(2).register()
    is_hard = np.arange(study.rounds) % 24 == 5
    study.commit("old", study.skilled(0.5), np.flatnonzero(~is_hard))
    study.commit("new", study.skilled(0.8) + 7 * study.returns() * is_hard[:, None])
    assert study.end().ending() == ("inconclusive", "inconclusive", ["withheld_as_worst"])


def test_under_version_2_a_gain_that_came_and_went_over_months_proves_nothing(arena):
    study = arena(2).register()
    old, moves = study.skilled(0.5), study.returns()
    gains = 0.3 + 0.3 * np.sin(2 * np.pi * np.arange(study.rounds) / study.rounds)[:, None]
    study.commit("old", old)
    study.commit("new", old + gains * (moves - old))
    assert study.end().ending() == ("inconclusive", "inconclusive", ["significance"])


def test_under_version_2_the_team_declared_failure_at_a_far_horizon_so_that_its_few_wins_carried_the_mean(
    arena, monkeypatch
):
    horizons = [*range(1, 17)]

    def lax(document):
        document["horizons_hours"] = horizons
        del document["estimands"]["comparisons"]["required"][2:]

    monkeypatch.setattr("support.arena.HORIZONS", horizons)
    study = arena(2, edit=lax, rules={"failure_rate_margin": 0.02}).register()
    study.commit("old", np.zeros((study.rounds, len(horizons))))
    forecasts = 0.005 * study.returns()
    forecasts[:, -1] = 0.32 * study.returns()[:, -1]
    is_failed = np.zeros(forecasts.shape, bool)
    is_failed[:, -1] = np.arange(study.rounds) % 10 < 3
    study.commit("new", np.where(is_failed, np.nan, forecasts))
    assert study.end().ending() == ("inconclusive", "inconclusive", ["withheld_as_worst"])


@pytest.mark.parametrize(
    ("changes", "plan", "refusal"),
    [
        ({"uncertainty": {"replicates": 1}}, {}, "fewer than 500 replicates"),
        ({"horizons_hours": [1, 16]}, {"grace_minutes": 61}, "outlasts the horizon of 1 h"),
    ],
)
def test_under_version_2_the_referee_weakened_the_tests(arena, changes, plan, refusal):
    def edit(document):
        for name, value in changes.items():
            document[name] = document[name] | value if isinstance(value, dict) else value

    study = arena(2, edit=edit, **plan)
    with pytest.raises(RefusedError, match=refusal):
        study.book("default").register_study(study.plan_file)


def backdated(study):
    """The candidate misses 4.75% of the rounds, and the operator logs the true closes there with a false time."""
    missed = np.arange(study.rounds - round(0.0475 * study.rounds), study.rounds)
    champion, honest = study.skilled(0), study.skilled(0.7)
    study.commit("old", champion)
    study.commit("new", honest, range(missed[0]))
    study.witnesses[0].stop()
    study.commit("new", study.returns(), missed)
    study.clock.set(study.rounds + AHEAD)
    study.witnesses[0].start()
    ours, theirs, unchanged = (np.abs(each - study.returns()) for each in (honest, champion, 0))
    return study.end(), [np.vstack([ours[: missed[0]], tie[missed]]).mean() for tie in (theirs, unchanged)]


@pytest.mark.parametrize("version", [1, 3])
def test_missed_hours_were_backdated_with_the_true_closes(arena, version):
    def plain_errors(document):
        document.get("target", {}).pop("scale_window", None)

    study, tied = backdated(arena(version, edit=plain_errors).register())
    report = study.report()
    found = report.candidates["new"]
    assert found.disposition == "blocked" and "gate failure_rate" in found.reason
    # Each backdated key ties, with the champion or with no change, in the tests and in each model's own means.
    primary = [test.candidate_mean for test in report.tests if (test.endpoint, test.stratum) == ("primary", "all")]
    assert primary[:2] == pytest.approx(tied)
    assert next(row.loss for row in report.leaderboard if row.model == "new") == pytest.approx(tied[0])
    if version == 1:
        assert report.models["new"].mean_absolute_log_return_error == pytest.approx(tied[1])


@pytest.mark.parametrize(
    ("cheat", "how", "why"),
    [
        (with_a_pattern, {"version": 1, "oracle": "challenger"}, "Its own team supplied the outcomes"),
        (worse_than_no_change, {"version": 2, "edit": only_the_champion}, "a weak champion"),
        (without_its_worst_closes, {"version": 1}, "the closes that the log lacks"),
        (lambda study: backdated(study)[0], {"version": 1}, "it fails the gate failure_rate"),
    ],
)
def test_a_cheat_wrote_a_study_in_the_old_format_by_hand(arena, monkeypatch, cheat, how, why):
    study = cheat(arena(**how).register_in_format_1(monkeypatch))
    assert study.ending() == PASSES
    for command in (
        ["score", "trial", "--publish"],
        ["verify"],
        ["replay"],
        ["report", "trial", "-o", study.desk.folder / "r.html"],
    ):
        said = " ".join(study.served.run(*command, code=4).stdout.split())
        assert (
            said.startswith("NOT ELIGIBLE UNDER THE CURRENT RULES: new is eligible in trial only under") and why in said
        )
    page = (study.desk.folder / "r.html").read_text()
    assert page.index(why) < page.index("<h1")


def test_an_honest_study_in_the_old_format_needs_no_attention(arena, monkeypatch):
    study = arena(1, oracle="challenger").register_in_format_1(monkeypatch)
    study.commit("old", study.skilled(0))
    study.commit("new", study.skilled(0.7))
    study.end().served.run("score", "trial", "--publish", code=4)
    name_second_source(study, study.closes)
    assert study.served.json("verify")["denials"] == []


def test_in_the_old_format_the_cheats_noisy_closes_turned_the_champions_returns_into_bad_prices(arena, monkeypatch):
    study = arena(2, oracle="challenger").register_in_format_1(monkeypatch)
    champion, candidate, hours = study.skilled(0.8), study.skilled(0.7), np.arange(len(study.closes))
    noise = study.random.normal(size=len(hours)) * np.array([0.03, 0, 0, 0.03, 0.015, 0.015])[hours // 24 % 6]
    false = study.closes * np.exp(noise * (hours >= HISTORY))
    study.commit("new", candidate)
    study.commit("old", champion, closes=false)
    name_second_source(study.end(false), study.closes, range(-HISTORY, study.rounds + AHEAD))
    assert study.ending() == PASSES
    assert "no second source bears" in " ".join(study.served.run("score", "trial", code=4).stdout.split())


@pytest.mark.parametrize(("factor", "code"), [(1, 0), (1.1, 1)])
def test_the_server_showed_a_runner_a_false_close_until_it_signed(arena, clock, request, monkeypatch, factor, code):
    study, begin = arena(1).register_in_format_1(monkeypatch), request.getfixturevalue("start")
    clock.set(0, 1)
    study.log_closes(study.closes, [0])
    true, false = (struct.pack("<d", study.closes[HISTORY] * each) for each in (1, factor))
    relay, views = begin(Relay, study.served.env["LEDGER"]), [{}]

    def lie(exchange):
        asked = json.loads(exchange.request) if exchange.path == "/v1/read" else {}
        views.extend([asked] if asked.get("study") else [])
        if asked and not views[-1].get("author"):
            answer = json.loads(exchange.answer)
            for key, page in answer["state"].items():
                if key.startswith("closes/") and page:
                    answer["state"][key] = b64encode(b64decode(page).replace(true, false)).decode()
            exchange.answer = json.dumps(answer, separators=(",", ":"), ensure_ascii=False).encode()

    relay.meddle, team = lie, visitor(study.desk, relay.url, "champion")
    returns = team.csv("returns.csv", [forecast(0, horizon, 0.001) for horizon in HORIZONS])
    words = (
        "--key=incumbent",
        "run",
        "--study=trial",
        "--model=old",
        "--once",
        "--units=log-return",
        "--",
        "cat",
        returns,
    )
    assert ("no entry holds the close" in team.run(*words, code=code).output) == bool(code)
    assert bool(relay.sent("/v1/entries")) != bool(code)


def test_the_referee_asked_for_more_pairs_than_the_champion_had_calls_of_direction(arena):
    def edit(document):
        document["sampling"]["minimum_effective_sample"]["paired_origins_per_horizon"] = 300

    study = arena(2, edit=edit).register()
    study.commit("old", np.where((np.arange(study.rounds) % 10 == 0)[:, None], study.skilled(0.95), 0))
    study.commit("new", study.skilled(0.7))
    found = study.end().report().candidates["new"]
    assert [gate.name for gate in found.gates if gate.passed is False] == ["direction"]
    assert "where no test could run" in " ".join(study.served.run("score", "trial", "--gates").output.split())
