"""Where a study stands, and when someone should act."""

import json

import numpy as np
import pytest

from ledger.times import DAY
from support import forger
from support.copies import said, stranger
from support.desk import FIRST_ORIGIN
from support.live import start_shadow
from support.mocks import hang_up
from support.panels import FIRST_DAY, Panel, day, protocol
from support.served import hourly, twin

LAST, CUTOFF, MONTH = 47, 63, 720


def status(desk, *options):
    """Its exit code must be 4 if and only if something needs attention."""
    result = forger.outcome(desk, "status", "--json", *options)
    found = json.loads(result.stdout)
    assert result.exit_code == 4 * bool(found["attention"])
    return found | found["studies"][0] | {"attention": " ".join(found["attention"])}


def troubles(desk, *options):
    """The text of each trouble by its id, which must be listed once."""
    found = json.loads(forger.outcome(desk, "status", "--json", *options).stdout)["troubles"]
    assert len({each["id"] for each in found}) == len(found)
    return {each["id"]: each["text"] for each in found}


def printed(desk, *options, code=0):
    return " ".join(desk.run("status", *options, code=code).stdout.split())


def reach(desk, clock, offset, minutes=6):
    """Let time pass, with the feed up to date."""
    clock.set(offset, minutes)
    desk.add_prices({hour: close for hour, close in desk.closes.items() if hour <= FIRST_ORIGIN + offset})


def commit_ahead(desk, offsets, models=("old", "new"), gain=1.0):
    for model in models:
        desk.commit([row for offset in offsets for row in hourly(desk, offset, gain)], model=model)


def test_a_healthy_study_goes_through_each_stage(desk, clock):
    def seen():
        found = status(desk)
        return found["stage"], found["origins_due"], found["next_deadline"], found["attention"]

    commit_ahead(start_shadow(desk), range(LAST + 1))
    assert seen() == ("registered", 0, "2024-02-01T00:05:00Z", "")
    reach(desk, clock, 0, 5)
    assert seen() == ("running", 0, "2024-02-01T00:05:00Z", "")
    reach(desk, clock, 0, 5.01)
    assert seen() == ("running", 1, "2024-02-01T01:05:00Z", "")
    reach(desk, clock, LAST)
    assert seen() == ("closing", 48, None, "")
    clock.set(CUTOFF)
    assert status(desk)["reveals_due"] == ["old", "new"]
    assert "old is still sealed" not in (mine := status(desk, "--model=new")["attention"])
    assert "new is still sealed" in mine
    desk.run("reveal", "--due")
    assert seen()[0] == "awaiting"
    assert seen()[3].startswith("trial: it awaits 16 closes of btcusd, the first at 2024-02-03T00:00:00Z.")
    reach(desk, clock, CUTOFF)
    assert seen()[::3] == ("ready", "trial: it is ready. founder should run `ledger score trial --publish`.")
    assert not status(desk, "--model=new")["attention"]
    desk.run("score", "trial", "--publish")
    assert seen() == ("published", 48, None, "")


def test_after_three_days_it_is_ready_without_a_reveal(shadow, clock):
    commit_ahead(shadow, [0])
    clock.set(CUTOFF + 72, -1)
    assert status(shadow)["stage"] == "awaiting"
    clock.set(CUTOFF + 72)
    assert status(shadow)["stage"] == "ready"


def test_a_backtest_and_a_withdrawn_study_need_nobody(trial):
    assert (status(trial)["stage"], status(trial)["attention"]) == ("open", "")
    trial.run("study", "withdraw", "trial", "--reason=done")
    assert (status(trial)["stage"], status(trial)["attention"]) == ("withdrawn", "")


@pytest.mark.parametrize("loss", ["missing", "failed", "abstained", "ineligible"])
def test_a_lost_key_alerts_its_own_team_until_the_next_deadline(shadow, clock, loss):
    commit_ahead(shadow, [0], ["old"])
    commit_ahead(shadow, [1])
    if option := {"failed": "--failed", "abstained": "--abstain"}.get(loss):
        shadow.run("commit", option, "why", "--study=trial", "--model=new")
    clock.set(0, 6)
    if loss == "ineligible":
        shadow.commit(hourly(shadow), code=4)
    assert f"new is {loss} at the newest origin" in said(shadow.run("status", code=4))
    assert not status(shadow, "--model=old")["attention"]
    clock.set(1, 6)
    assert not status(shadow)["attention"]
    assert status(shadow)["models"][1]["gaps"] == [["2024-02-01T00:00:00Z"] * 2]


def test_a_key_lost_at_the_very_last_deadline_alerts_for_an_hour_too(shadow, clock):
    commit_ahead(shadow, range(LAST))
    reach(shadow, clock, LAST, 10)
    assert "new is missing at the newest origin" in status(shadow)["attention"]
    reach(shadow, clock, LAST + 1, 10)
    assert not status(shadow)["attention"]


def test_a_feed_is_quiet_after_two_hours(shadow, clock):
    commit_ahead(shadow, range(3))
    clock.set(2)
    assert (status(shadow)["feeds"][0]["age_seconds"], status(shadow)["attention"]) == (7200, "")
    clock.set(2, 1)
    assert "btcusd has gone quiet" in status(shadow)["attention"]


def test_a_witness_that_is_down_shows_as_behind_and_then_as_unproven(desk, clock, add_witness):
    desk.run("init")
    witness = add_witness(desk)
    commit_ahead(start_shadow(desk), [0], ["old"])
    witness.behave(hang_up)
    desk.commit(hourly(desk), code=4)
    assert (status(desk)["witnesses"][0]["entries_waiting"], status(desk)["attention"]) == (1, "")
    clock.set(-1, 2)
    ids = [name.split("+")[0] for name in troubles(desk)]
    assert ids == ["quorum-down/trial", "witness-behind/w", "not-cosigned/trial/new"]
    assert "Run `ledger anchor` before the deadline, 2024-02-01T00:05:00Z" in status(desk, "--model=new")["attention"]
    assert "The witness w has not cosigned 1 entry." in status(desk)["attention"]
    assert [each["next_round"]["state"] for each in status(desk)["models"]] == ["cosigned", "not_cosigned"]
    witness.behave(witness.honest)
    reach(desk, clock, 0)
    assert status(desk)["attention"].endswith("new for 2024-02-01T00:00:00Z was not cosigned by its deadline.")
    assert [each["unproven"] for each in status(desk)["models"]] == [0, 4]


def test_a_registration_without_its_quorum_alerts_and_then_rules_the_study_out(desk, clock, add_witness):
    start_shadow(desk).run("study", "withdraw", "trial", "--reason=practice")
    add_witness(desk).behave(hang_up)
    desk.run("study", "register", desk.study_file(MONTH, name="real", phase="shadow"), code=4)
    assert "registration lacks its quorum" in status(desk, "real")["attention"]
    clock.set(0, 1)
    assert "new can no longer be eligible. Its quorum" in troubles(desk, "real")["ruled-out/real/new"]


def test_a_candidate_that_has_lost_too_much_is_ruled_out(desk, clock, add_witness):
    desk.run("init")
    add_witness(desk)
    commit_ahead(start_shadow(desk, origins=MONTH), range(100), ["old"])
    assert status(desk)["prospects"][0]["can_be_eligible"]
    reach(desk, clock, 0)
    assert "is blocked unless that evens out" in status(desk)["prospects"][0]["reason"]
    reach(desk, clock, 99)
    assert "new can no longer be eligible. 400 of its 2,880 keys" in printed(desk, code=4)
    assert not status(desk, "--model=old")["attention"]


def test_its_counts_are_those_of_the_score(shadow, clock):
    commit_ahead(shadow, range(10))
    for option, hour in [("--failed", 10), ("--abstain", 11), ("--failed", 12)]:
        shadow.run("commit", option, "why", "--study=trial", "--model=new", f"--origin=2024-02-01T{hour}:00Z")
    commit_ahead(shadow, [12], ["new"])
    shadow.commit(hourly(shadow, 13), "--input-available-at=2024-02-02T00:00Z")
    clock.set(14, 6)
    shadow.commit([*hourly(shadow, 10), *hourly(shadow, 14)], code=4)
    reach(shadow, clock, CUTOFF)
    sealed = status(shadow)["models"]
    shadow.run("reveal", "--due")
    assert status(shadow)["models"] == sealed
    scored = shadow.json("score", "trial")["models"]
    for each in sealed:
        counts = scored[each["model"]]["counts"]
        assert each["counts"] == {"committed": counts.pop("scored"), **counts, "not_due": 0}
    assert [*sealed[1]["counts"].values()] == [44, 4, 4, 132, 8, 0]


@pytest.mark.parametrize("options", [(), ("--json",)])
def test_it_reads_the_same_whatever_the_forecasts_are(shadow, clock, options):
    desks = {1.0: shadow, 1.5: twin(shadow)}
    for gain, desk in desks.items():
        commit_ahead(desk, range(LAST + 1), gain=gain)
    for desk in desks.values():
        reach(desk, clock, CUTOFF)
        desk.run("reveal", "--due")
    assert len({desk.run("status", "trial", *options, code=4).stdout for desk in desks.values()}) == 1


def test_an_unknown_study_or_model_is_refused(shadow):
    assert "no study" in said(shadow.run("status", "absent", code=2))
    assert "no model" in said(shadow.run("status", "--model=absent", code=2))


def test_a_model_of_another_study_is_refused(trial):
    trial.run("model", "register", "other")
    assert "other" in trial.refused("status", "trial", "--model=other")


def test_a_lost_witness_stops_alerting_once_it_is_removed_unless_the_quorum_needs_it(desk, clock, add_witness):
    desk.run("init")
    lost, second, _ = (add_witness(desk, name) for name in ("lost", "second", "third"))
    start_shadow(desk)
    lost.behave(hang_up)
    commit_ahead(desk, [0])
    clock.set(-1, 2)
    assert status(desk)["attention"] == "The witness lost has not cosigned 2 entries."
    desk.run("witness", "remove", "lost")
    assert not status(desk)["attention"]
    shown = desk.run("status")
    assert ("The witness lost is behind" in shown.stdout, shown.stderr) == (True, "")
    assert desk.commit(hourly(desk, 2)).stderr == ""
    reader = stranger(desk)
    assert not status(reader, "--ledger", desk.path)["attention"]

    second.behave(hang_up)
    desk.run("witness", "remove", "second")
    desk.commit(hourly(desk, 1), code=4)
    clock.set(-1, 4)
    assert "The witness second has not cosigned 1 entry." in status(desk)["attention"]


@pytest.mark.parametrize("ending", ["a later cosignature agrees", "an hour passes"])
@pytest.mark.parametrize("minutes", [-2, 2, -3000, 3000])
def test_a_wrong_clock_alerts_only_while_it_may_still_be_wrong(desk, clock, add_witness, minutes, ending):
    clock.set(100)
    witness = add_witness(desk.start_study())

    def by_its_own_clock(request):
        clock.set(100, minutes)
        answer = witness.honest(request)
        clock.set(100)
        return answer

    witness.behave(by_its_own_clock)
    desk.run("model", "register", "first")
    assert "that of w, which still disagree" in status(desk)["attention"]
    if ending == "an hour passes":
        clock.set(101, 3)
    else:
        clock.set(100, max(minutes, 0) + 1)
        witness.behave(witness.honest)
        desk.run("model", "register", "second")
    found = status(desk)
    assert (found["attention"], "contradicts 1 cosignature" in found["notes"][0]) == ("", True)
    assert "contradicts 1 cosignature" in said(desk.run("verify"))
    assert desk.json("score", "trial")["log"]["clock_contradictions"] == 1


def test_a_feed_is_not_quiet_once_the_study_has_its_last_close(desk, clock):
    commit_ahead(start_shadow(desk, cutoff="2024-03-01T00:00:00Z"), range(LAST + 1))
    reach(desk, clock, CUTOFF - 1)
    clock.set(CUTOFF + 5)
    assert "gone quiet" in status(desk)["attention"]
    reach(desk, clock, CUTOFF + 5)
    assert (status(desk)["stage"], status(desk)["attention"]) == ("closing", "")


def test_a_ruled_out_candidate_alerts_only_a_referee_who_could_start_again(desk, clock, add_witness):
    desk.run("init")
    add_witness(desk)
    commit_ahead(start_shadow(desk, origins=MONTH), range(100), ["old"])
    commit_ahead(desk, [99], ["new"])
    reach(desk, clock, 99)
    assert "`ledger study withdraw trial`" in status(desk)["attention"]
    mine = status(desk, "--model=new")
    assert (mine["attention"], mine["prospects"][0]["can_be_eligible"]) == ("", False)
    desk.run("study", "look", "trial", "--reason=to learn from it")
    assert not status(desk)["attention"]


def test_under_version_3_it_names_the_next_look_and_its_reveals_are_due_once_that_has_come(desk, clock):
    def status(offset, code=0):
        clock.set_day(offset)
        panel.observe(np.ones((offset - len(observed) + 1, 2)), len(observed))
        observed[:] = range(offset + 1)
        return json.loads(desk.run("status", "--json", code=code).stdout)["studies"][0]

    clock.instant = FIRST_DAY * DAY
    panel, observed = Panel(desk), [0]
    panel.observe(np.ones((1, 2)))
    document = protocol(design={"practical_effect_floor": 0.03, "looks": [0.5]})
    panel.register(document, 1, 80, phase="shadow", exploratory=True)
    panel.commit("new", np.ones((80, 2, 2, 1)))
    panel.commit("old", np.ones((36, 2, 2, 1)), 44)
    before = status(44, code=4)
    assert (before["next_look"], before["looks_passed"], before["reveals_due"]) == (day(45), 0, [])
    assert before["next_round"] == {"origin": day(44), "keys": 4, "seconds_left": 240}
    assert status(46, code=4)["reveals_due"] == ["new"]
    desk.run("reveal", "--due")
    assert status(47)["next_look"] is None


def test_under_version_3_a_champions_lost_keys_do_not_rule_a_candidate_out(desk, clock, new_witness):
    clock.instant = FIRST_DAY * DAY
    panel = Panel(desk)
    new_witness().serve(desk)
    panel.observe(np.ones((1, 2)))
    panel.register(protocol(), 1, 200, phase="shadow", candidates=["new", "idle"])
    panel.commit("new", np.ones((200, 2, 2, 1)))
    clock.instant += 30 * DAY
    prospects = json.loads(desk.run("status", "--json", code=4).stdout)["studies"][0]["prospects"]
    assert [(each["candidate"], each["can_be_eligible"]) for each in prospects] == [("new", True), ("idle", False)]


def daily(desk, clock, witness=None):
    """A sealed study under version 3, of two series at two horizons. `panel.reach` lets time pass, with its feed."""
    clock.instant = FIRST_DAY * DAY
    panel = Panel(desk)
    if witness:
        witness.serve(desk)
    panel.observe(np.ones((1, 2)))
    panel.register(protocol(), 1, 150, phase="shadow", exploratory=not witness)

    def reach(offset, minutes=1):
        known = clock.instant // DAY - FIRST_DAY
        clock.set_day(offset, minutes)
        if offset > known:
            panel.observe(np.random.default_rng(offset).normal(size=(offset - known, 2)), known + 1)

    panel.reach = reach
    return panel


def test_it_says_before_the_deadline_whether_the_round_now_due_is_in(shadow, clock):
    def due():
        found = status(shadow)["models"][1]["next_round"]
        return found["state"], found["keys_in"], [*troubles(shadow)]

    assert due() == ("missing", 0, [])
    assert "Now due 2024-02-01T00:00:00Z, by 2024-02-01T00:05:00Z, in 0:04:00 old: not in" in printed(shadow)
    shadow.run("commit", "--failed=no memory", "--study=trial", "--model=new")
    assert due() == ("failed", 0, ["round-lost/trial/new"])
    shadow.commit(hourly(shadow))
    assert due() == ("in", 4, [])
    assert "new: in, with no witness; last commit 2024-02-01T00:01Z" in printed(shadow)
    shadow.commit(hourly(shadow)[:1], model="old")
    assert status(shadow)["models"][0]["next_round"]["state"] == "partly_in"


def test_a_late_forecast_is_not_also_unproven(shadow, clock):
    clock.set(0, 6)
    shadow.commit(hourly(shadow), code=4)
    late = status(shadow)["models"][1]
    assert (late["counts"]["ineligible"], late["unproven"]) == (4, 0)


def test_a_trouble_keeps_its_id_while_its_text_changes(shadow, clock):
    seen = []
    for offset in (0, 1):
        reach(shadow, clock, offset)
        seen.append(troubles(shadow, "--model=old"))
    assert [*seen[0]] == [*seen[1]] == ["round-lost/trial/old"] and seen[0] != seen[1]


def test_the_margin_runs_down_and_then_out(desk, clock, new_witness):
    def left(offset):
        panel.reach(offset, 6)
        desk.run("reveal", "--due")
        margin = status(desk, "--model=new")["models"][1]["margin"]
        return *margin.values(), [name for name in troubles(desk) if name.startswith("margin")]

    panel = daily(desk, clock, witness=new_witness())
    panel.commit("old", np.ones((150, 2, 2, 1)))
    assert left(2) == (12, 4, 1, [])
    assert "new: 4 keys left of 12, which is 1 whole round" in printed(desk, code=4)
    assert left(3) == (12, 0, 0, ["margin-low/trial/new"])
    panel.commit("new", np.ones((146, 2, 2, 1)), 4)
    assert left(5) == (12, -4, 0, ["margin-spent/trial/new"])
    assert "trial: the margin of new is exceeded by 4 keys." in printed(desk, "--model=new")


@pytest.mark.parametrize("seed", range(5))
def test_the_margin_is_spent_exactly_when_the_scorer_fails_a_gate_on_lost_keys(desk, clock, new_witness, seed):
    random, panel = np.random.default_rng(seed), daily(desk, clock, witness := new_witness())
    keep = random.permutation(600) >= 12 + seed % 2 + (spared := int(random.integers(3)))
    ours = np.where(keep.reshape(150, 2, 2, 1), random.normal(size=(150, 2, 2, 1)), np.nan)
    panel.commit("old", np.where(np.arange(600) < spared, np.nan, 0.0))
    panel.commit("new", ours[:149])
    if seed > 1:  # its last round is unproven
        witness.stop()
    panel.commit("new", ours[149:], 149)
    panel.reach(170 if seed == 4 else 156)  # the last reveals too late for the verdict
    desk.run("reveal", "--due", code=4 * (seed > 1))
    left = status(desk)["models"][1]["margin"]["keys_left"]
    gates = {gate["name"]: gate for gate in desk.json("score", "trial")["candidates"]["new"]["gates"]}
    rooms = [round(600 * (gates[name]["threshold"] - gates[name]["value"])) for name in ("failure_rate", "usable_keys")]
    assert left == min(rooms) and (seed > 1 or left == -seed)


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("mishap", ["lost", "replaced"])
def test_a_team_without_its_sealing_secret_is_told_so(desk, clock, version, mishap):
    if version == 3:
        daily(desk, clock).commit("new", np.ones((1, 2, 2, 1)))
    else:
        commit_ahead(start_shadow(desk), [0], ["new"])
    assert not troubles(desk)
    secret = desk.home / "sealing.key"
    kept = secret.rename(desk.folder / "backup")
    if mishap == "replaced":
        desk.run("key", "new", "spare")
    assert "secret/trial/new" in troubles(desk, "--model=new") and status(desk, "--model=new")["attention"]
    reader = status(stranger(desk), "--ledger", desk.path, "--model=new")
    assert not reader["attention"] and "secret of new was not checked" in reader["notes"][0]
    kept.replace(secret)
    assert not troubles(desk)


def test_a_team_that_stops_opening_its_rounds_is_told_so_and_one_that_commits_each_round_is_not(desk, clock):
    panel = daily(desk, clock)
    panel.commit("old", np.ones((150, 2, 2, 1)))
    for offset in range(1, 8):
        panel.reach(offset, 2)
        panel.commit("new", np.ones((1, 2, 2, 1)), offset - 1)
        panel.reach(offset, 600)
        assert [*troubles(desk)] == (["sealed/trial/old"] if offset > 4 else [])
    desk.run("reveal", "--due")
    assert not troubles(desk)


def test_a_gap_in_the_outcomes_is_a_trouble_once_it_would_block_the_study(shadow, clock):
    commit_ahead(shadow, range(LAST + 1))
    clock.set(30, 6)
    gap = FIRST_ORIGIN + 20
    shadow.add_prices({hour: close for hour, close in shadow.closes.items() if gap != hour <= gap + 10})
    assert [*troubles(shadow, "--model=old")] == ["outcomes-missing/trial"]
    reach(shadow, clock, 30)
    assert not troubles(shadow)


def test_a_team_that_goes_on_under_a_new_secret_pays_for_the_shut_rounds_from_its_margin(desk, clock):
    def lose_secret():
        (desk.home / "sealing.key").unlink()
        desk.run("key", "new", f"spare-{clock.instant}")
        panel.book.access.keyring._loaded.clear()

    panel = daily(desk, clock)
    panel.commit("old", np.ones((150, 2, 2, 1)))
    panel.commit("new", np.ones((3, 2, 2, 1)))
    lose_secret()
    panel.reach(3, 1)
    panel.commit("new", np.ones((1, 2, 2, 1)), 3)
    found = status(desk, "--model=new")["models"][1]
    assert (found["margin"]["keys_left"], found["next_round"]["state"]) == (4, "missing")
    assert {"secret-lost/trial/new"} == troubles(desk, "--model=new").keys() - {"round-lost/trial/new"}
    panel.commit("new", np.ones((1, 2, 2, 1)), 2)  # which replaces the round now due
    assert status(desk, "--model=new")["models"][1]["next_round"]["state"] == "in"


def test_a_candidate_whose_team_supplies_the_outcomes_needs_a_second_source_that_keeps_up(desk, clock, add_witness):
    def second_source(through):
        closes = {hour: close for hour, close in desk.closes.items() if hour <= FIRST_ORIGIN + through}
        desk.run("outcomes", "add", desk.prices_file(closes), "--series=other", "--key=auditor")

    desk.run("init")
    add_witness(desk)
    commit_ahead(start_shadow(desk, origins=MONTH), range(100))
    assert "it has no second source" in troubles(desk, "--model=new")["no-second-source/trial/new"]
    assert "it has no second source" in printed(desk)  # which exits 0, or a lone team's job would always fail
    assert not troubles(desk, "--model=old")
    desk.enrol("auditor", "oracle")
    second_source(-1)
    desk.run("outcomes", "second", "other", "--study=trial", "--key=auditor")
    assert printed(desk).startswith("Trouble None found.")
    reach(desk, clock, 60)
    assert "too many gaps" in troubles(desk)["no-second-source/trial/new"]
    second_source(60)
    assert not troubles(desk)


def test_a_team_is_told_of_its_lost_secret_through_a_server_too(team):
    team.commit(hourly(team))
    (team.home / "sealing.key").unlink()
    assert "secret/trial/new" in troubles(team, "--model=new")


def test_a_lost_witness_is_no_trouble_once_it_is_replaced_and_the_new_quorum_is_watched(desk, clock, add_witness):
    desk.run("init")
    lost, *kept = (add_witness(desk, name) for name in ("lost", "second", "third"))
    start_shadow(desk)
    lost.behave(hang_up)
    spare = add_witness(desk, "spare")
    desk.run("study", "replace-witness", "trial", "--remove=lost", "--add=spare", "--reason=it burned down")
    desk.run("witness", "remove", "lost")
    commit_ahead(desk, [0])
    clock.set(-1, 2)
    found = status(desk)
    assert (found["troubles"], found["notes"], found["models"][1]["next_round"]["state"]) == ([], [], "cosigned")
    for witness in (kept[0], spare):
        witness.behave(hang_up)
    desk.commit(hourly(desk, 1), code=4)
    clock.set(-1, 4)
    assert "bring back second, spare" in troubles(desk)["quorum-down/trial"]


@pytest.mark.parametrize(("version", "summary"), [(1, "none, so one lost key can block it"), (2, "3 keys left of 3")])
def test_an_hourly_study_has_the_margin_of_its_protocol_version(desk, clock, version, summary):
    desk.run("init")
    desk.run("protocol", "new", desk.folder / "starting.json", f"--schema-version={version}")
    commit_ahead(start_shadow(desk), [0], ["old"])
    assert f"Margin new: {summary}" in printed(desk)
    reach(desk, clock, 0)
    assert status(desk)["models"][1]["margin"]["keys_left"] == {1: -4, 2: -1}[version]
