"""Hourly studies under protocol versions 1 and 2, in which a team misses an hour, a close or its secret."""

import json
import math

import pytest

from ledger.entries.verdicts import ELIGIBLE
from ledger.times import show_hour
from support import second_verifier
from support.desk import FIRST_ORIGIN, forecast
from support.entrants import enter, knowing, small_protocol
from support.live import rhythmic_closes
from support.served import Server, start, visitor  # noqa: F401

YEAR = 8760


@pytest.fixture
def begin(desk, clock, new_witness, start):  # noqa: F811
    """Registers a sealed study with two witnesses, and returns a team that reaches it through a server."""

    def begin(origins, version, *options):
        desk.closes = rhythmic_closes(origins, trend=0)  # so that a year can be committed ahead, and be plausible
        desk.run("init")
        for _ in range(2):
            new_witness().serve(desk)
        desk.enrol("oracle", "oracle")
        desk.add_prices(closes_of(desk, range(-744, 0)), "--key=oracle")
        for model in ("old", "new"):
            desk.run("model", "register", model)
        document = small_protocol(desk, *(["--horizons=2,4,8,16", *options] if version == 2 else []))
        desk.study = desk.study_file(origins, phase="shadow", protocol_sha256=desk.freeze(document))
        said = words(desk.run("study", "register", desk.study))
        team = visitor(desk, start(Server, desk).url)
        team.registration = said
        return team

    return begin


def words(result):
    return " ".join(result.output.split())


def closes_of(desk, offsets):
    return {FIRST_ORIGIN + offset: desk.closes[FIRST_ORIGIN + offset] for offset in offsets}


def finish(team, clock, origins):
    clock.set(origins + 16)
    team.add_prices(closes_of(team, range(origins + 16)), "--key=oracle")
    team.run("reveal", "--due")
    return team.json("score", "trial", "--publish")


@pytest.mark.parametrize(("version", "origins", "finding"), [(2, YEAR, ELIGIBLE), (1, 720, "blocked")])
def test_the_candidate_missed_1_hour(begin, clock, version, origins, finding):
    team = begin(origins, version, "--no-intervals")
    enter(team, "old", knowing(0.2, team.closes, range(origins)))
    enter(team, "new", knowing(0.6, team.closes, (hour for hour in range(origins) if hour != 300)))
    report = finish(team, clock, origins)
    assert report["models"]["new"]["counts"]["missing"] == 4
    assert report["candidates"]["new"]["finding"] == finding, report["candidates"]["new"]["reason"]


@pytest.mark.parametrize("margin", [0, 0.01])
def test_a_study_keeps_the_margin_that_it_was_registered_with(trial, margin):
    digest = trial.freeze(small_protocol(trial, "--horizons=2,4") | {"protocol_version": "second"})
    fields = {"name": "second", "protocol_sha256": digest}
    entry = trial.json("study", "register", trial.study_file(**fields, rules={"failure_rate_margin": margin}))
    with trial.ledger() as access, access.snapshot() as snapshot:
        assert snapshot.entry(entry["index"]).body.plan.rules.failure_rate_margin == margin
    # A file from before there was a default states no margin, and sending it again is a repeat.
    trial.run("study", "register", trial.study_file(**fields), code=2 if margin else 0)


@pytest.mark.parametrize("version", [1, 2])
def test_the_oracle_was_late_and_the_team_forecasts_log_returns(begin, desk, clock, version):
    team = begin(2, version)
    clock.set(0, 1)
    moves = {h: math.log(team.closes[FIRST_ORIGIN + h] / team.closes[FIRST_ORIGIN]) for h in (2, 4, 8, 16)}
    rows = [forecast(0, h, move, q10=move - 0.01, q50=move, q90=move + 0.01) for h, move in moves.items()]
    rows[-1] |= {"q10": -0.001, "q50": -0.002, "q90": -0.003}
    arguments = *team.commit_args(rows), "--units=log-return"
    landed = team.json(*arguments)
    assert team.json(*arguments)["index"] == landed["index"]
    assert json.loads(team.run("show", landed["index"], "--json").stdout)["leaf"]["format"] == 3
    new = finish(team, clock, 2)["models"]["new"]
    assert (new["counts"]["scored"], new["counts"]["failed"]) == (3, 1)  # the last row's quantiles descend
    assert desk.json("score", "trial")["leaderboard"][0]["scores"]["mae"] == pytest.approx(0, abs=1e-9)
    team.run(
        "verify", "--receipt", landed["receipt"], "--forecasts", team.folder / "forecasts.csv", "--units=log-return"
    )
    assert second_verifier.verify(desk.path)[0] == desk.json("verify")["size"]


def test_under_version_2_the_first_forecast_stands_and_a_lost_secret_is_fatal(begin, clock):
    team = begin(2, version=2)
    assert "loses its sealing.key can neither commit nor reveal" in team.registration
    price = team.closes[FIRST_ORIGIN]
    clock.set(0, 1)
    team.commit([forecast(0, 2, price)])
    assert f"{show_hour(FIRST_ORIGIN)}, horizon 2. The first stands" in words(
        team.commit([forecast(0, 2, price + 1)], code=2)
    )
    (team.home / "sealing.key").unlink()
    assert "restore it from your backup" in words(team.commit([forecast(1, 2, price)], code=2))
