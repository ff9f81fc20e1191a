"""The cron jobs of docs/recipes, run by `sh` with as little environment as cron gives, on the real clock."""

import json
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ledger.times import DAY, HOUR, MINUTE, SECOND, now, show_hour
from support import ROOT, forger
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast
from support.live import Clock
from support.panels import FIRST_DAY, Panel, day, protocol
from support.served import Server, hourly, size_of, team_of, visitor


def cron(desk, recipe, *args, given=""):
    environment = desk.env | {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"}
    command = ["sh", ROOT / "docs/recipes" / recipe, *args]
    done = subprocess.run(command, env=environment, cwd=desk.folder, input=given, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.fixture
def live(desk, start, request):
    """A team behind a relay, in a study that is now running. Its grace is two hours, unless a test gives another."""
    if (left := HOUR - now() % HOUR) < MINUTE:
        time.sleep(left / SECOND)  # the hour must not change during a test
    hour, clock = now() // HOUR, Clock()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ledger.times.time", clock)
        clock.set(hour - 2 - FIRST_ORIGIN)
        dates = {"history_from": hour - 800, "first_origin": hour - 1, "last_origin": hour + 10}
        plan = {name: show_hour(each) for name, each in dates.items()}
        closes = dict.fromkeys(range(hour - 800, hour - 1), 40_000.0)
        desk.start_study(closes=closes, phase="shadow", grace_minutes=getattr(request, "param", 119), **plan)
    team = team_of(desk, start)
    team.hour = hour
    return team


def rows(live, offset=0, horizons=HORIZONS, price=40_000):
    return [forecast(live.hour + offset - FIRST_ORIGIN, horizon, price) for horizon in horizons]


def job(live, output):
    file = live.file("output", output) if isinstance(output, str) else live.csv("output", output)
    return cron(live, "forecast.sh", "trial", "new", "cat", file)


def counts(live):
    return json.loads(forger.outcome(live, "status", "--json").stdout)["studies"][0]["models"][1]["counts"]


def restart(relay, path, times):
    """Answer so many requests to a path with a 503 that the client does not wait out. Each still reaches the server."""
    left = [times]

    def meddle(exchange):
        if exchange.path == path and left[0]:
            left[0] -= 1
            exchange.status, exchange.answer = "503 -\r\nRetry-After: 600\r\nX:", b'{"error": "restarting"}'

    relay.meddle = meddle


def test_the_hourly_job_commits_in_silence(live):
    live.run("checkpoint")
    assert job(live, rows(live)) == (0, "")
    assert live.json("log")[-1]["summary"] == "trial: 4 rows of new"


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (lambda live: rows(live, -1), "0 of this round's 4 keys"),
        (lambda live: rows(live, 1), "0 of this round's 4 keys"),
        (lambda live: rows(live, horizons=HORIZONS[:3]), "3 of this round's 4 keys"),
        (lambda live: rows(live, price="nan"), "no usable value"),
        (lambda live: "", "was refused"),
        (lambda live: "Traceback (most recent call last)", "was refused"),
    ],
    ids=["last hour", "next hour", "some horizons", "no numbers", "empty", "refused"],
)
def test_output_without_this_hour_alerts_and_leaves_a_failure_that_can_be_retried(live, output, reason):
    live.commit(rows(live, -1))
    code, said = job(live, output(live))
    assert (code, reason in said, counts(live)["failed"]) == (4, True, 4)
    live.commit(rows(live))
    assert (counts(live)["failed"], counts(live)["committed"]) == (0, 8)


def test_one_bad_value_alerts_and_the_other_forecasts_are_kept(live):
    code, said = job(live, rows(live, horizons=HORIZONS[:3]) + rows(live, horizons=HORIZONS[3:], price=-1))
    assert (code, "Not every forecast" in said) == (4, True)
    assert live.json("log")[-1]["summary"] == "trial: 4 rows of new"


def test_the_hourly_job_reports_what_is_refused_and_declares_a_model_that_fails(live):
    code, output = cron(live, "forecast.sh", "trial", "absent", "false")
    assert (code, "Refused" in output) == (2, True)
    assert cron(live, "forecast.sh", "trial", "new", "sh", "-c", "exit 7")[0] == 4
    assert live.run("show", live.json("log")[-1]["index"], "--csv").stdout.count("exit code 7") == len(HORIZONS)


@pytest.mark.parametrize("path", ["/v1/read", "/v1/entries"])
def test_the_hourly_job_rides_out_a_restart(live, path):
    restart(live.relay, path, 2 if path == "/v1/read" else 1)
    code, said = job(live, rows(live))
    assert (code, "restarting" in said, counts(live)["committed"]) == (0, False, 4)


@pytest.mark.parametrize("live", [0], indirect=True)
def test_the_hourly_job_stops_trying_at_the_studys_own_deadline(live):
    restart(live.relay, "/v1/entries", 100)
    code, said = job(live, rows(live))
    assert (code, "restarting" in said, len(live.relay.sent("/v1/entries"))) == (3, True, 1)


def test_the_hourly_job_refuses_a_backtest(trial):
    code, said = cron(trial, "forecast.sh", "trial", "new", "true")
    assert (code, "not a shadow study" in said) == (2, True)


def test_the_hourly_job_reveals_once_the_study_is_over(team, shadow, clock):
    team.commit(hourly(team))
    clock.instant = time.time_ns() // 1000
    assert cron(team, "forecast.sh", "trial", "new", "false")[0] == 0
    assert shadow.json("log")[-1]["kind"] == "reveal"


def test_the_oracle_logs_only_new_closed_bars_and_speaks_only_of_trouble(desk, start):
    desk.run("init")
    oracle, hour = visitor(desk, start(Server, desk).url), now() // HOUR

    def bars(*hours):
        return "time,close\n" + "".join(f"{show_hour(each)},{40_000 + each - START}\n" for each in hours)

    file = oracle.file("bars.csv", bars(hour - 4, hour - 3))
    assert cron(oracle, "oracle.sh", "btcusd", file, "--label=open") == (0, "")
    assert cron(oracle, "oracle.sh", "btcusd", "-", "--label=open", given=file.read_text()) == (0, "")
    assert size_of(desk) == 2
    assert cron(oracle, "oracle.sh", "btcusd", "-", "--label=open", given=bars(*range(hour - 4, hour + 1))) == (0, "")
    assert desk.json("status")["feeds"][0]["newest_close"] in {show_hour(hour), show_hour(now() // HOUR)}
    code, output = cron(oracle, "oracle.sh", "btcusd", given="nonsense")
    assert (code, output.startswith("Refused"), size_of(desk)) == (2, True, 3)


def test_the_oracle_reports_a_revision_once_even_across_a_restart(desk, start):
    desk.run("init")
    oracle = team_of(desk, start)
    desk.add_prices({START: 40_000.0})
    bars = desk.prices_file({START: 40_001.0, START + 1: 40_002.0}).read_text()
    restart(oracle.relay, "/v1/entries", 1)
    code, output = cron(oracle, "oracle.sh", "btcusd", given=bars)
    assert (code, "another close for 1 bar" in output, size_of(desk)) == (4, True, 3)
    assert cron(oracle, "oracle.sh", "btcusd", given=bars) == (0, "")


def test_the_jobs_serve_a_study_of_several_series_under_version_3(desk):
    today, panel = now() // DAY - FIRST_DAY, Panel(desk)
    sales = f'date,"north, old",south\n{day(today - 2)},1,0\n{day(today - 1)},2,-1\n'
    assert cron(desk, "oracle.sh", "--dataset", "shops", given=sales) == (0, "")
    code, printed = cron(desk, "oracle.sh", "--dataset", "shops", given=sales.replace("-1\n", "5\n"))
    assert (code, "It revises 1 value" in printed) == (4, True)

    panel.register(protocol(), today + 2, today + 5, phase="shadow", exploratory=True)
    key = {"origin_at": day(today + 2), "predicted": 1}
    whole = [key | {"series": name, "horizon": horizon} for name in ("north, old", "south") for horizon in (1, 2)]
    code, printed = job(desk, whole[:3])
    assert (code, "3 of this round's 4 keys" in printed, counts(desk)["failed"]) == (4, True, 4)
    assert job(desk, whole) == (0, "")
    assert counts(desk)["committed"] == 4
