"""Nothing is lost to a clock that was ahead, and where the witnesses can tell, its time is never logged."""

import json

import numpy as np
import pytest

from ledger.entries.studies import design_of
from ledger.entries.verdicts import Verdict
from ledger.errors import RefusedError
from ledger.times import DAY
from support import second_verifier
from support.clocks import Clocks
from support.copies import said
from support.desk import FIRST_ORIGIN
from support.live import start_shadow
from support.panels import Panel, day, protocol
from support.served import Server, hourly, opened, start, visitor  # noqa: F401 (a fixture)

ROUNDS = 4


@pytest.fixture
def clocks(clock, monkeypatch):
    return Clocks(clock, monkeypatch)


@pytest.fixture
def daily(desk, clocks, new_witness, start):  # noqa: F811
    """A team at a server with three witnesses, an hour before the first origin of the daily study in its `plan`."""
    clocks.set_day(10, -60)
    panel = Panel(desk)
    desk.witnesses = [new_witness() for _ in range(3)]
    for witness in desk.witnesses:
        witness.serve(desk)
    panel.observe(np.arange(10.0)[:, None])
    for model in ("old", "new"):
        desk.run("model", "register", model)
    plan = {"name": "trial", "phase": "shadow", "champion": "old", "candidates": ["new"], "exploratory": True}
    plan |= {"protocol_sha256": desk.freeze(protocol()), "first_origin": day(10), "last_origin": day(9 + ROUNDS)}
    team = visitor(desk, start(Server, desk).url)
    team.plan = team.file("study.json", json.dumps(plan))
    return team


def observe(team, offset):
    rows = [{"series": "s0", "time": day(offset), "value": float(offset)}]
    team.run("outcomes", "add", team.csv("values.csv", rows), "--dataset=shops")


def commit(team, offset, *options, error=0.5, model="new", code=0):
    rows = [{"origin_at": day(offset), "horizon": h, "predicted": offset + h + error} for h in (1, 2)]
    return team.commit(rows, *options, model=model, code=code)


def bodies(desk, kind):
    with desk.ledger() as access, access.snapshot() as snapshot:
        return [snapshot.entry(position).body for position in snapshot.positions(kind, None)]


def opened_rounds(desk):
    return [each.round for body in bodies(desk, "forecasts") + bodies(desk, "reveal") for each in body.openings]


def log_time(desk):
    with desk.ledger() as access, access.snapshot() as snapshot:
        return snapshot.time_at(snapshot.size() - 1)


def test_the_servers_clock_was_a_day_ahead_for_one_write(desk, daily, clocks):
    team, receipt = daily, daily.folder / "receipt"
    for offset in range(9, 12 + ROUNDS):
        if offset > 9:
            clocks.set_day(offset)
        with clocks.ahead(2 if offset == 9 else 1, is_noticed=False):
            team.run("model", "register", f"glitch-{offset}")
        assert log_time(desk) >= clocks.true.instant + DAY
        if offset == 9:
            team.run("study", "register", team.plan)
            continue
        observe(team, offset)
        if offset < 10 + ROUNDS:
            commit(team, offset, model="old", error=2)
            assert "It is on time" in said(commit(team, offset, "--receipt", receipt))
        team.run("reveal", "--due")
        assert max(opened_rounds(desk), default=-1) <= max(offset - 12, -1)
        team.run("score", "trial", "--publish", code=2)
    clocks.set_day(20)
    team.run("reveal", "--due")
    report = team.json("score", "trial", "--publish")
    assert [row["count"] for row in report["leaderboard"] if row["model"] in ("old", "new")] == [2 * ROUNDS] * 2
    checked = team.run("verify", "--receipt", receipt)
    assert "It is on time" in said(checked) and "late forecast" not in said(checked)
    index = team.json("verify", "--receipt", receipt)["receipt"]["leaf"]["index"]
    assert {row["status"] for row in team.json("show", index)["rows"]} == {None}
    second_verifier.verify(desk.path)


def test_a_verdict_waits_while_the_logs_clock_is_at_a_later_look(desk, daily, clocks):
    looking = protocol(protocol_version="looks", target={"domain": "real", "settling": "1h"})
    looking["design"]["looks"] = [0.5]
    plan = json.loads(daily.plan.read_text()) | {"protocol_sha256": desk.freeze(looking)}
    desk.run("study", "register", desk.file("study.json", json.dumps(plan)))
    clocks.set_day(13, 120)
    observe(daily, 13)
    with clocks.ahead(3, is_noticed=False):
        daily.run("model", "register", "glitch")
    with opened(daily) as book, book.access.view() as view:
        design, size = design_of(view.state, "trial"), view.checkpoint.size
        verdict = Verdict("trial", design.sha256, design.method, size, "exploratory", ())
        with pytest.raises(RefusedError, match="a look which has not come"):
            book.publish(verdict)


def test_an_hourly_study_goes_on_too_and_a_forecast_that_is_really_late_stays_late(desk, clocks, new_witness):
    start_shadow(desk, [new_witness()], origins=20)
    clocks.is_local = True
    clocks.true.set(0, 1)
    with clocks.ahead(is_noticed=False):
        assert "It is on time" in said(desk.commit(hourly(desk, 0)))
    clocks.true.set(1, 1)
    desk.add_prices({FIRST_ORIGIN + 1: desk.closes[FIRST_ORIGIN + 1]})
    assert "It is on time" in said(desk.commit(hourly(desk, 1)))
    assert "contradicts" in said(desk.run("verify"))
    clocks.true.set(2, 7)
    assert "missed the deadline, by up to 0:02:00" in said(desk.commit(hourly(desk, 2), code=4))


def test_a_forecast_that_cannot_be_replaced_does_not_cost_the_rest_of_its_commit(desk, daily, clocks):
    daily.run("study", "register", daily.plan)
    commit(daily, 10)
    with clocks.ahead(is_noticed=False):
        daily.run("model", "register", "glitch")
    rows = [{"origin_at": day(offset), "horizon": 1, "predicted": 9.0} for offset in (10, 11)]
    assert "left out 1 row that cannot replace" in said(daily.commit(rows))


@pytest.mark.parametrize("is_local", [False, True], ids=["server", "file"])
def test_a_jump_that_the_witnesses_contradict_is_never_logged_and_opens_nothing(desk, daily, clocks, is_local):
    daily.run("study", "register", daily.plan)
    writer, clocks.is_local = desk if is_local else daily, is_local
    clocks.set_day(10)
    commit(writer, 10)
    desk.witnesses[0].stop()
    clocks.set_day(11)
    with clocks.ahead(3, is_noticed=True):
        commit(writer, 11)
        clocks.set_day(11, 2)
        commit(writer, 11, model="old")
    assert (log_time(desk), opened_rounds(desk)) == (clocks.true.instant, [])
    assert "contradicts" not in said(desk.run("verify"))


@pytest.mark.parametrize("are_silent", [False, True], ids=["confirmed", "nobody answers"])
def test_a_clock_that_was_behind_and_is_corrected_is_believed(desk, daily, clocks, are_silent):
    clocks.set_day(12)
    with clocks.ahead(-1, is_noticed=True):
        daily.run("model", "register", "behind")
    assert log_time(desk) == clocks.true.instant - DAY
    for witness in desk.witnesses if are_silent else ():
        witness.stop()
    daily.run("model", "register", "corrected", code=4 * are_silent)
    assert log_time(desk) == clocks.true.instant
