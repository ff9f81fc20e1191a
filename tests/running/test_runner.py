"""`ledger run`, on real ledgers and models. Its sleeps move the clock."""

import csv
import json
import re
import shlex
import sys
from base64 import b64decode, b64encode
from datetime import UTC, datetime
from importlib import import_module

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow.csv import write_csv

import ledger
from ledger import scoring
from ledger.entries.protocols import Protocol
from ledger.entries.studies import design_of
from ledger.running.known_outcomes import KnownOutcomes
from ledger.running.runner import _Runner
from ledger.running.timetable import Timetable
from ledger.times import DAY, HOUR, MINUTE, SECOND, instant_of, show_hour
from support import ROOT
from support.copies import said
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast
from support.live import start_shadow
from support.mocks import hang_up
from support.panels import FIRST_DAY, Panel, day, described, protocol
from support.running import NO_CHANGE, Webhook, function, origins_run
from support.served import Server, hourly, opened, size_of, twin

RUN = "run", "--study=trial", "--model=new"


@pytest.fixture(autouse=True)
def _few_tries(hurried, monkeypatch):
    """A model that fails is tried twice, and then the round's time is up."""

    def failed(runner, round_, window, output, real=_Runner._failed):
        real(runner, round_, window, output)
        if runner.rounds[round_].tries == 2:
            hurried.instant = window.tries_end

    monkeypatch.setattr(_Runner, "_failed", failed)


def counts(desk):
    with opened(desk) as book:
        models = scoring.status(book, "trial").studies[0].models
    return {name: n for name, n in next(x for x in models if x.model == "new").counts.items() if n and name != "open"}


def committed(desk):
    return [each["summary"] for each in desk.json("log") if each["kind"] == "forecasts"]


def printing(desk, rows):
    return "--", "cat", desk.file("output", rows) if isinstance(rows, str) else desk.csv("output", rows)


def test_a_round_is_committed_once_however_often_the_job_runs(team):
    model = function(team)
    assert "Committed 4 keys of 2024-02-01T00:00:00Z" in team.run(*RUN, "--once", model).stdout
    assert "opens at 2024-02-01T01:00:00Z" in team.run(*RUN, "--once", model).stdout
    assert origins_run(team) == [show_hour(FIRST_ORIGIN)]
    assert committed(team) == ["trial: 4 rows of new"]
    assert "Already in the ledger" in team.commit(hourly(team)).stderr


def test_a_command_gets_the_task_and_the_outcomes_but_no_secret(shadow):
    shadow.env |= {"LEDGER_PASSPHRASE": "hush", "LEDGER_TOKEN": "hush", "MODEL_TOKEN": "mine"}
    folder = shlex.quote(str(shadow.folder))
    script = f'cd {folder}; cat > task; env > env; cp "$LEDGER_OUTCOMES" outcomes; cat forecast'
    shadow.csv("forecast", hourly(shadow))
    shadow.run(*RUN, "--once", "--", "sh", "-c", script)
    task, variables = json.loads((shadow.folder / "task").read_text()), (shadow.folder / "env").read_text().split()
    origin = show_hour(FIRST_ORIGIN)
    assert (task["origin"], task["deadline"]) == (origin, "2024-02-01T00:05:00Z")
    assert task["keys"] == [
        {"series": "btcusd", "origin_at": origin, "horizon": h, "target_at": show_hour(FIRST_ORIGIN + h)}
        for h in HORIZONS
    ]
    assert {x.partition("=")[0] for x in variables if x.startswith("LEDGER")} == {"LEDGER_ORIGIN", "LEDGER_OUTCOMES"}
    assert {"MODEL_TOKEN=mine", f"LEDGER_ORIGIN={origin}"} <= {*variables}
    rows = csv.DictReader((shadow.folder / "outcomes").read_text().splitlines())
    closes = {show_hour(hour): shadow.closes[hour] for hour in range(START, FIRST_ORIGIN + 1)}
    assert [(row["time"], float(row["value"])) for row in rows] == [*closes.items()]


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        ([forecast(1, h) for h in HORIZONS], "is stale"),
        ([forecast(-1, h) for h in HORIZONS], "was refused"),
        ([{"target_at": show_hour(FIRST_ORIGIN + h), "forecast": 4e4} for h in range(16)], "was refused"),
        ([{"horizon": h, "forecast": 4e4} for h in HORIZONS], "names no origin or target"),
        ([forecast(0, h, "nan") for h in HORIZONS], "cannot be scored"),
        ("", "printed nothing"),
        ("Traceback (most recent call last)", "was refused"),
    ],
    ids=["another round", "before the study", "last hour's targets", "no times", "no numbers", "empty", "no table"],
)
def test_unusable_output_leaves_a_declared_failure_that_a_later_run_replaces(shadow, output, reason):
    result = shadow.run(*RUN, "--once", *printing(shadow, output), code=4)
    assert (reason in said(result), counts(shadow)["failed"]) == (True, 4)
    assert reason in shadow.run("show", shadow.json("log")[-1]["index"], "--csv").stdout
    assert "OVER" in shadow.run(*RUN, "--once", function(shadow)).stdout
    assert (counts(shadow)["committed"], "failed" in counts(shadow)) == (4, False)


def test_a_full_disk_is_a_failed_try_and_is_declared_with_its_reason(shadow, monkeypatch):
    monkeypatch.setattr("ledger.running.forecaster.write_csv", lambda table, path: write_csv(table, "/dev/full"))
    assert "input could not be saved" in said(shadow.run(*RUN, "--once", function(shadow), code=4))
    assert counts(shadow)["failed"] == 4


def test_a_log_that_cannot_be_written_costs_neither_a_round_nor_an_alert(shadow, start):
    def report(line):
        raise BrokenPipeError

    hook, model = start(Webhook), function(shadow, NO_CHANGE.replace("task.keys]", "task.keys[:3]]"))
    with opened(shadow) as book, pytest.warns(ledger.AttentionWarning):
        ledger.run_model(book, [model], "trial", "new", once=True, report=report, alert_url=hook.url)
    assert (counts(shadow)["committed"], hook.heard) == (3, [("round", "started")])


def test_good_keys_go_in_at_once_and_only_the_rest_fail(shadow):
    rows = [*hourly(shadow)[:2], forecast(0, 8, "", status="abstained"), forecast(0, 16, -41234.5678)]
    result = shadow.run(*RUN, "--once", *printing(shadow, rows), code=4)
    assert committed(shadow) == ["trial: 3 rows of new", "trial: 1 row of new"]
    assert [counts(shadow)[each] for each in ("committed", "abstained", "failed")] == [2, 1, 1]
    assert "41234" not in result.output


def test_a_model_that_crashes_once_is_tried_again_and_alerts_nobody(shadow, start):
    hook = start(Webhook)
    crash = f"assert len(open({str(shadow.folder / 'runs')!r}).readlines()) > 1"
    result = shadow.run(*RUN, "--once", "--alert-url", hook.url, function(shadow, crash, NO_CHANGE))
    assert "Try 1 for 2024-02-01T00:00:00Z failed, because the model exited with code 1" in result.stdout
    assert (counts(shadow)["committed"], hook.alerts) == (4, [])


def test_a_late_oracle_is_waited_for_but_not_for_ever(shadow, hurried, start):
    hook, model = start(Webhook), function(shadow)

    def oracle():
        if hurried.instant >= (FIRST_ORIGIN + 1) * HOUR + 10 * SECOND:
            hurried.on_waking = lambda: None
            with opened(shadow) as book:
                book.add_prices(shadow.prices_file({FIRST_ORIGIN + 1: shadow.closes[FIRST_ORIGIN + 1]}), "btcusd")

    shadow.run(*RUN, "--once", model)
    hurried.set(0, 50)
    hurried.on_waking = oracle
    assert "Waiting for the outcome" in shadow.run(*RUN, "--once", "--early=900", model).stdout
    assert "Already in the ledger" in shadow.commit(hourly(shadow, 1)).stderr

    hurried.set(2)
    result = shadow.run(*RUN, "--once", "--alert-url", hook.url, model, code=4)
    assert "2024-02-01T02:01:30Z Committed 4 keys" in result.stdout
    hurried.set(3)
    shadow.add_prices({FIRST_ORIGIN + 3: shadow.closes[FIRST_ORIGIN + 3]})
    shadow.run(*RUN, "--once", "--alert-url", hook.url, model)
    assert hook.heard == [("outcomes", "started"), ("outcomes", "ended")]


@pytest.mark.parametrize(("wait", "committed"), [((), 2), (("--wait=0",), 4)])
def test_a_champion_forecasts_no_series_whose_newest_outcome_is_held_back(desk, hurried, wait, committed):
    panel = daily(desk, hurried)
    hurried.instant = panel.design.schedule.deadline(0) - 4 * MINUTE
    panel.observe([[1.0, np.nan]] * 3, 30, ("north, old", "06"))
    result = desk.run("run", "--study=trial", "--model=old", "--once", *wait, function(desk), code=4 * (not wait))
    old = next(each for each in scoring.status(panel.book, "trial").studies[0].models if each.model == "old")
    assert (old.counts["committed"], old.counts["failed"]) == (committed, 4 - committed)
    assert ("the ledger lacked the outcome" in said(result)) == (not wait)


def test_only_new_outcomes_are_fetched_and_a_revision_replaces_the_old_value(team, shadow, hurried):
    model = function(team, f"task.values['btcusd'].tofile({str(team.folder / 'seen')!r})", NO_CHANGE)
    team.run(*RUN, "--once", model)
    old = {each["index"] for each in shadow.json("log") if each["kind"] == "outcomes"}
    hurried.set(1, 1)
    new = {START + 5: round(shadow.closes[START + 5] + 1, 2), FIRST_ORIGIN + 1: shadow.closes[FIRST_ORIGIN + 1]}
    shadow.add_prices(new)
    team.relay.exchanges.clear()
    team.run(*RUN, "--once", model)
    fetched = {int(n) for each in team.relay.sent("/v1/read") for n in json.loads(each.answer)["entries"]}
    assert min(old) not in fetched
    expected = [(shadow.closes | new)[hour] for hour in range(START, FIRST_ORIGIN + 2)]
    assert np.fromfile(team.folder / "seen").tolist() == expected


def test_a_champion_is_not_fed_by_the_team_of_its_rival(shadow):
    shadow.enrol("incumbent", "team")
    shadow.run("--key=incumbent", "model", "register", "theirs")
    hour = show_hour(FIRST_ORIGIN + 1)
    shadow.run(
        "study", "register", shadow.study_file(48, name="next", phase="shadow", champion="theirs", first_origin=hour)
    )
    run = "--key=incumbent", "run", "--study=next", "--model=theirs", "--once", function(shadow)
    assert "founder owns new and supplies the outcomes" in shadow.refused(*run)
    assert "opens at" in shadow.run(*run, "--wait=0").stdout


def test_a_model_is_not_run_again_because_its_forecast_was_refused(team):
    model = function(team)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_Runner, "_commit", lambda *given: sys.exit(9))
        team.run(*RUN, "--once", model, code=9)
    assert "Committed 4 keys" in team.run(*RUN, "--once", model).stdout
    assert len(origins_run(team)) == 1 and not [*team.home.rglob("unsent-*")]


def test_a_server_gets_no_second_draw_by_asking_for_half_of_a_round_at_a_time(team, monkeypatch):
    model = function(team)
    monkeypatch.setattr(_Runner, "_commit", lambda *given: sys.exit(9))
    for half in ([0, 1], [2, 3], [0, 1]):
        monkeypatch.setattr(_Runner, "_lacking", lambda *given, half=half: np.array(half))
        team.run(*RUN, "--once", model, code=9)
    assert len(origins_run(team)) == 1


def test_a_forecast_that_the_server_says_is_not_in_is_never_replaced(desk, hurried, monkeypatch):
    panel = daily(desk, hurried)
    hurried.instant = panel.design.schedule.deadline(0) - 4 * MINUTE
    panel.observe([[1.0, 2.0]] * 3, 30, ("north, old", "06"))
    panel.commit("new", np.full((1, 2, 2), 7.0))
    monkeypatch.setattr(_Runner, "_lacking", lambda runner, view, round_: np.arange(4))
    assert "Other forecasts of those keys are in" in desk.refused(*RUN, "--once", function(desk))
    assert len(committed(desk)) == 1


def test_false_closes_in_the_index_do_not_decide_which_keys_are_sent(team):
    def shrunk(answer):
        for key, page in answer["state"].items():
            if key.startswith("closes/") and page:
                cells = b64decode(page)
                answer["state"][key] = b64encode((np.frombuffer(cells[:512]) / 8).tobytes() + cells[512:]).decode()

    team.relay.edit("/v1/read", shrunk)
    assert "Committed 4 keys" in team.run(*RUN, "--once", function(team)).stdout


def test_a_server_cannot_pass_another_series_off_as_the_studys(team, shadow):
    shadow.run("outcomes", "add", shadow.prices_file({FIRST_ORIGIN: 7.0}), "--series=decoy")
    with shadow.ledger() as access, access.snapshot() as view:
        names = ["series/decoy", *(f"closes/decoy/{name}" for name in view.state.names("closes/decoy/"))]
        index = {name.replace("decoy", "btcusd"): b64encode(view.state.get(name)).decode() for name in names}
    team.relay.edit("/v1/read", lambda answer: answer["state"].update(index))
    result = team.run("run", "--study=trial", "--model=old", "--once", function(team), code=4)
    assert ("the ledger lacked the outcome" in said(result), origins_run(team)) == (True, [])


def test_outcomes_that_were_shown_on_a_fork_give_no_forecast_in_the_true_log(team, shadow, start):
    forked, true = twin(shadow, "fork"), team.relay.target
    forked.add_prices({FIRST_ORIGIN: round(shadow.closes[FIRST_ORIGIN] + 100, 2)})
    team.relay.target = start(Server, forked).url

    def caught_up(known, view, real=KnownOutcomes.catch_up):
        real(known, view)
        team.relay.target = true

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KnownOutcomes, "catch_up", caught_up)
        team.run(*RUN, "--once", function(team), code=1)
    assert committed(shadow) == []


def test_outcomes_are_read_again_from_a_log_that_shares_only_its_newest_leaf_with_the_last(shadow, tmp_path):
    forked, hour = twin(shadow, "fork"), FIRST_ORIGIN - 1
    forked.add_prices({hour: (false := round(shadow.closes[hour] + 100, 2))})
    shadow.run("model", "register", "filler")
    for side in (forked, shadow):
        with side.ledger() as access, access.view() as view:
            view.proven_leaf_hash = lambda position: bytes(32)  # a server's view proves no leaf's link to the last
            (known := KnownOutcomes(design_of(view.state, "trial"), tmp_path / "outcomes.npz")).catch_up(view)
        assert (false in known.logged.values) == (side is forked)


def test_cosigning_is_retried_without_running_the_model_again(desk, hurried, add_witness, start):
    desk.run("init")
    witness, hook = add_witness(desk), start(Webhook)
    start_shadow(desk)
    hurried.set(0)
    desk.add_prices({FIRST_ORIGIN: desk.closes[FIRST_ORIGIN]})
    witness.behave(hang_up)
    hurried.on_waking = lambda: hurried.instant % HOUR > 3 * SECOND and witness.behave(witness.honest)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ledger.witness.anchoring.WAIT_SECONDS", 0.01)
        desk.run(*RUN, "--once", "--alert-url", hook.url, function(desk))
    assert (len(origins_run(desk)), desk.json("log")[-1]["kind"]) == (1, "anchor")
    assert hook.heard == [("cosigning", "started"), ("cosigning", "ended")]


def rewrite_rows(team, prefix, change):
    def edit(answer):
        rows = {key: b64decode(x) for key, x in answer["state"].items() if key.startswith(prefix) and x}
        answer["state"] |= {key: b64encode(change(x)).decode() for key, x in rows.items()}

    team.relay.edit("/v1/read", edit)


def test_the_receipt_of_another_entry_does_not_pass_for_a_rounds_cosignature(team):
    team.commit(hourly(team))
    rewrite_rows(team, "attempts/", lambda row: row[:512] + (1).to_bytes(8, "little"))
    assert "no entry with an attempt" in said(team.run(*RUN, "--once", function(team), code=1))


def test_a_later_round_that_was_committed_by_hand_does_not_stop_the_runner(team, shadow):
    for offset in (0, 1):
        team.commit(hourly(team, offset))
    team.run(*RUN, "--once", function(team))
    assert len(committed(shadow)) == 2


def test_a_false_position_does_not_freeze_the_outcomes_that_a_runner_keeps(team, shadow):
    rewrite_rows(team, "series/", lambda row: b"999999 " + row.partition(b" ")[2])
    team.run(*RUN, "--once", function(team), code=1)
    team.relay.be_honest()
    team.run(*RUN, "--once", function(team))
    assert committed(shadow) == ["trial: 4 rows of new"]


@pytest.mark.parametrize("path", ["/v1/read", "/v1/entries"])
def test_one_shot_outlasts_lost_answers(team, impatient, path):
    left = [3]

    def lose(exchange):
        if exchange.path == path and left[0]:
            left[0], exchange.status = left[0] - 1, None

    team.relay.meddle = lose
    assert "Trying again" in team.run(*RUN, "--once", function(team)).stdout
    assert (len(origins_run(team)), committed(team)) == (1, ["trial: 4 rows of new"])


def test_one_shot_gives_up_on_the_server_at_the_deadline(team, impatient, hurried):
    hurried.set(0, 4.9)
    team.relay.meddle = lambda exchange: origins_run(team) and setattr(exchange, "status", None)
    assert "cannot be reached" in said(team.run(*RUN, "--once", function(team), code=3))
    assert hurried.instant == FIRST_ORIGIN * HOUR + 5 * MINUTE


def test_a_round_that_closed_while_nothing_ran_is_a_trouble_until_the_next_is_in(shadow, hurried):
    hurried.set(0, 30)
    assert "closed incomplete" in said(shadow.run(*RUN, "--once", function(shadow), code=4))
    hurried.set(1, 1)
    assert "OVER" in shadow.run(*RUN, "--once", "--wait=0", function(shadow)).stdout


def test_a_service_runs_an_hourly_study_to_its_one_reveal_and_ends(desk, hurried):
    start_shadow(desk, origins=2)
    result = desk.run(*RUN, "--wait=0", function(desk))
    assert origins_run(desk) == [show_hour(FIRST_ORIGIN), show_hour(FIRST_ORIGIN + 1)]
    assert [each["kind"] for each in desk.json("log")[-3:]] == ["forecasts", "forecasts", "reveal"]
    assert "needs nothing more" in result.stdout


def test_rounds_that_overlap_each_get_a_first_try_before_any_retry(desk, hurried):
    start_shadow(desk, grace_minutes=119)
    hurried.set(1, 1)
    first, second = map(show_hour, (FIRST_ORIGIN, FIRST_ORIGIN + 1))
    desk.add_prices({hour: desk.closes[hour] for hour in (FIRST_ORIGIN, FIRST_ORIGIN + 1)})
    crash = f"assert len(open({str(desk.folder / 'runs')!r}).readlines()) > 1"
    desk.run(*RUN, "--once", function(desk, crash, NO_CHANGE))
    assert origins_run(desk) == [first, second, first]
    # Each starts from its own origin's close, though a later one is logged.
    assert "Already in the ledger" in desk.commit(hourly(desk, 0) + hourly(desk, 1)).stderr


def test_a_withdrawn_study_gets_no_more_forecasts(shadow):
    shadow.run("study", "withdraw", "trial", "--reason=over")
    shadow.run(*RUN, "--once", function(shadow))
    assert origins_run(shadow) == []


def daily(desk, clock, rounds=3, **terms):
    clock.instant = (FIRST_DAY + 29) * DAY + HOUR
    panel = Panel(desk)
    panel.observe(np.arange(60.0).reshape(30, 2), series=("north, old", "06"))
    panel.register(protocol(**terms), 32, 31 + rounds, phase="shadow", exploratory=True)
    return panel


SHOP_MODEL = """
import polars as pl

def predict(task):
    print("this is no forecast")
    keys = pl.DataFrame(task.keys).select("series", "horizon")
    return keys.with_columns(forecast=pl.Series([task.values[name][-1] for name in keys["series"]]))
"""


def test_a_round_that_waits_for_its_outcome_leaves_the_reveal_to_its_commit(desk, hurried):
    panel = daily(desk, hurried, rounds=5)

    def oracle():
        today, since = divmod(hurried.instant - FIRST_DAY * DAY, DAY)
        if since > MINUTE and today not in fed:
            fed.add(today)
            panel.observe([[1.0, 2.0]], today, ("north, old", "06"))

    fed, lines, hurried.on_waking = {29}, [], oracle
    ledger.run_model(panel.book, [function(desk)], "trial", "new", report=lines.append)
    acts = [line.split()[0] for line in lines if line.startswith(("Committed", "Revealed"))]
    assert acts[:5] == ["Committed"] * 5 and "Revealed" in acts


def test_a_python_function_runs_a_daily_panel_and_every_round_is_opened(desk, hurried, monkeypatch):
    panel, fed = daily(desk, hurried), {29}

    def oracle():
        if (today := hurried.instant // DAY - FIRST_DAY) not in fed:
            fed.add(today)
            panel.observe([[2.0 * today, 2.0 * today + 1]], today, ("north, old", "06"))

    desk.file("shop_model.py", SHOP_MODEL)
    monkeypatch.syspath_prepend(desk.folder)
    hurried.on_waking = oracle
    assert ledger.run_model(panel.book, import_module("shop_model").predict, "trial", "new") == ()
    hurried.instant = panel.design.cutoff
    row = next(x for x in scoring.score(panel.book, "trial").report.leaderboard if x.model == "new")
    assert (row.count, row.scores["mae"]) == (12, 3.0)  # each series gains 2 a day, at horizons 1 and 2


@pytest.mark.parametrize(
    ("terms", "first"),
    [
        ({"calendar": {"step": "1min"}, "schedule": {"deadline": {"after": "1min"}}}, "2024-03-01T00:00"),
        ({"calendar": {"step": "1mo"}, "schedule": {"deadline": {"after": "2d"}}}, "2024-03-01"),
        (
            {
                "calendar": {"step": "7d", "anchor": "2024-01-06T00:00:00Z", "ends_after": "1d"},
                "schedule": {"deadline": {"day": -3, "time": "23:00"}, "zone": "America/New_York"},
                "horizons": [0, 1, 2],
            },
            "2024-03-09",
        ),
        (
            {
                "calendar": {"step": "1h", "ends_after": "step"},
                "schedule": {"deadline": {"day": -1, "time": "12:00"}, "at": ["00:00"], "zone": "Europe/Berlin"}
                | {"until_next_origin": True},
                "horizons": [*range(1, 26)],
            },
            "2024-03-30T22:00",
        ),
    ],
    ids=["minutes", "months", "a hub's weeks", "a day-ahead market's short day"],
)
def test_the_shortest_model_serves_every_calendar(desk, hurried, terms, first):
    origin = datetime.fromisoformat(first).replace(tzinfo=UTC)
    hurried.instant = instant_of(origin) - 5 * DAY
    book, document = Panel(desk).book, protocol(**terms)
    calendar = Protocol.of(document).terms.calendar.calendar()
    past = range(calendar.ended_by(hurried.instant) - 40, calendar.ended_by(hurried.instant) + 1)
    book.add_outcomes(
        [{"series": "load", "time": calendar.show(tick), "value": 7 + tick % 3} for tick in past],
        "grid",
        protocol=desk.file("protocol.json", json.dumps(document)),
    )
    book.register_model("new")
    plan = {"name": "trial", "phase": "shadow", "champion": "baseline:no_change", "candidates": ["new"]}
    plan |= dict.fromkeys(("first_origin", "last_origin"), origin.isoformat())
    plan |= {"protocol_sha256": desk.freeze(document), "exploratory": True}
    book.register_study(desk.file("study.json", json.dumps(plan)))
    rows = desk.run(*RUN, "--dry-run", function(desk)).stdout.splitlines()[1:]
    assert len(rows) == {25: 23}.get(len(document["horizons"]), len(document["horizons"]))
    desk.run(*RUN, "--wait=0", function(desk))
    assert (counts(desk)["committed"], desk.json("log")[-1]["kind"]) == (len(rows), "reveal")


@given(st.integers(-3000, 3000), st.none() | st.integers(1, 10**11), st.none() | st.integers(0, 10**12))
def test_a_rounds_times_are_in_order_and_it_waits_for_nothing_that_comes_later(minutes, limit, wait):
    design = described(day(40), day(45), schedule={"deadline": {"after": f"{minutes}min"}})
    table = Timetable(design, limit, wait)
    for round_ in range(6):
        window = table.window(round_)
        assert window.opens <= window.wait_ends < window.tries_end < window.deadline
        assert design.calendar.end(window.newest) <= window.opens and window.newest <= design.keys.last_known(round_)
        assert (table.rounds_opened(window.opens - 1), table.rounds_opened(window.opens)) == (round_, round_ + 1)


def test_a_dry_run_before_the_study_starts_from_the_newest_outcome_and_logs_nothing(desk, hurried):
    daily(desk, hurried)
    before = size_of(desk)
    pandas = "import pandas as pd", "last = task.outcomes.to_pandas().groupby('series').value.last()"
    model = function(desk, *pandas, "return pd.DataFrame(task.keys).assign(forecast=lambda x: x.series.map(last))")
    result = desk.run(*RUN, "--dry-run", "--key=absent", model)
    rows = [(x["series"], x["origin_at"], x["predicted"]) for x in csv.DictReader(result.stdout.splitlines())]
    assert sorted(rows) == 2 * [("06", day(29), "59.0")] + 2 * [("north, old", day(29), "58.0")]
    assert (size_of(desk), "Nothing was logged" in said(result)) == (before, True)
    short = said(desk.run(*RUN, "--dry-run", function(desk, NO_CHANGE + "[1:]"), code=4))
    assert "Only 3 of 4 keys" in short
    assert "it has no row for " in short
    assert "exited with code 1" in desk.refused(*RUN, "--dry-run", function(desk, "return 5"))


def test_a_study_of_quantiles_says_which_columns_it_needs(desk, hurried):
    daily(desk, hurried, loss="wis", quantiles=(0.025, 0.5, 0.975))
    assert "needs the columns q2.5, q50, q97.5" in desk.refused(*RUN, "--dry-run", function(desk))
    model = function(desk, 'return [key | {f"q{100 * x:g}": x for x in task.levels} for key in task.keys]')
    assert desk.run(*RUN, "--dry-run", model).stdout.count(",0.025,0.5,0.975,") == 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--study=trial --model=absent true", "has no model"),
        ("--study=absent --model=new true", "has no study"),
        ("--study=trial --model=new --key=ann true", "belongs to founder"),
        ("--study=trial --model=new no-such-program", "no program"),
        ("--study=trial --model=new absent.py:predict", "no file"),
        ("--study=trial --model=new absent.model:predict", "no module"),
        ("--study=trial --model=new --time-limit=nan true", "--time-limit must be"),
        ("--study=trial --model=new --early=5 true", "only for --once"),
        ("--study=trial --model=new --alert-url=ftp://127.0.0.1/s3cr3t true", "URL is not like"),
    ],
)
def test_a_job_that_could_never_work_is_refused_at_the_start(shadow, words, message):
    shadow.enrol("ann", "team")
    refusal = shadow.refused("run", *words.split())
    assert (message in refusal, "s3cr3t" in refusal) == (True, False)


def test_a_backtest_and_a_function_that_no_process_can_import_are_refused(trial):
    assert "use `ledger commit`" in trial.refused(*RUN, "true")
    with opened(trial) as book, pytest.raises(ledger.RefusedError, match="process of its own"):
        ledger.run_model(book, lambda task: [], "trial", "new")


@pytest.mark.parametrize("lost", ["sealing.key", "logs/*.key"])
def test_a_lost_key_is_refused_before_any_round_needs_it(shadow, hurried, lost):
    hurried.set(0, 30)
    next(shadow.home.glob(lost)).unlink()
    assert "is not at" in shadow.refused(*RUN, "--once", "true")


def test_the_page_on_running_runs(shadow, monkeypatch):
    monkeypatch.chdir(shadow.folder)
    page = (ROOT / "docs/running.md").read_text().replace("summer", "trial").replace("challenger", "new")
    shadow.file("model.py", re.findall(r"```python\n(.*?)```", page, re.S)[0])
    shadow.file("predict.py", f"print(open({str(shadow.csv('rows', hourly(shadow)))!r}).read())")
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("python", sys.executable).splitlines()
    dry_run, service, command, watch = (shlex.split(line.replace("logger -t ledger", "true"))[1:] for line in lines)
    assert len(shadow.run(*dry_run).stdout.splitlines()) == 5
    assert "Committed 4 keys" in shadow.run(*command).stdout
    assert "opens at" in shadow.run(*service, "--once").stdout
    shadow.run(*watch)
