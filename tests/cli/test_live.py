import re
import shutil
from types import SimpleNamespace

import pytest

from ledger.entries.sealing import Seal
from ledger.times import MINUTE, show_hour
from support import ROOT
from support.desk import FIRST_ORIGIN, HORIZONS, forecast
from support.live import start_shadow

CUTOFF = 47 + max(HORIZONS)
DECLARE = "commit", "--study", "trial", "--model", "new"


@pytest.fixture
def live(desk, clock):
    return start_shadow(desk)


def after_the_cutoff(desk, clock):
    clock.set(CUTOFF)
    desk.add_prices(desk.closes)
    desk.run("reveal", "--due")
    return desk.json("score", "trial")["models"]["new"]


def test_a_late_forecast_is_kept_as_ineligible_with_its_lateness(live, clock):
    clock.set(0, minutes=5)
    live.commit([forecast(0, 2)])
    clock.set(0, minutes=6.5)
    late = live.commit([forecast(0, 4), forecast(1, 4)], code=4)
    assert "1 forecast missed the deadline, by up to 0:01:30" in late.stderr
    assert live.commit([forecast(0, 4), forecast(1, 4)]).stdout == late.stdout
    model = after_the_cutoff(live, clock)
    assert (model["counts"]["scored"], model["counts"]["ineligible"]) == (2, 1)
    assert (model["timing"]["late"], model["timing"]["most_seconds_late"]) == (1, 90)
    reasons = [row["reason"] for row in live.json("show", 7)["rows"]]
    assert reasons == ["logged after the deadline, by 0:01:30", None]


def test_the_logs_clock_does_not_follow_the_machines_backwards(live, clock):
    clock.set(0, minutes=30)
    live.commit([forecast(1)])
    clock.set(0, minutes=1)
    live.commit([forecast(0)], code=4)
    assert live.json("log")[-1]["time"] == live.json("log")[-2]["time"]


def test_a_team_declares_a_failure_or_abstains_for_the_hour_now_running(live, clock):
    clock.set(3, minutes=1)
    live.run(*DECLARE, "--failed", "no data")
    live.commit([forecast(3, 2)])
    live.run(*DECLARE, "--abstain", "a holiday", "--origin", show_hour(FIRST_ORIGIN + 4))
    assert "only a declared failure may be retried" in live.refused(*live.commit_args([forecast(4, 2)]))
    clock.set(3, minutes=6)
    live.commit([forecast(3, 4)], code=4)
    reasons = {each["reason"]: each["count"] for each in after_the_cutoff(live, clock)["reasons"]}
    assert reasons == {
        "nothing was committed": 46 * 4,
        "declared by the team: a holiday": 4,
        "declared by the team: no data": 3,
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give one of"),
        (["--failed", "a", "--abstain", "b"], "give one of"),
        (["--failed", "early"], "is not an origin of the study"),
        (["--failed", "a", "--origin", "2024-02-01T00:30:00Z"], "not a whole hour"),
        (["--failed", "a" * 1001, "--origin", "2024-02-01T00:00:00Z"], "1,000 characters"),
    ],
)
def test_an_unclear_declaration_is_refused(live, options, message):
    assert message in live.refused(*DECLARE, *options)


def test_a_shadow_study_is_registered_before_its_first_origin_and_told_its_shortfalls(live, clock):
    refusal = live.refused("study", "register", live.study_file(name="early", phase="shadow", exploratory=False))
    assert "less than 30 days" in refusal and "no witnesses" in refusal and '"exploratory": true' in refusal
    assert "only be exploratory" in live.run("study", "register", live.study_file(name="early", phase="shadow")).stderr
    clock.set(0)
    assert "before its first origin" in live.refused("study", "register", live.study_file(name="late", phase="shadow"))


def test_sealed_values_open_after_a_rotation_and_a_restored_secret(live, clock):
    entry = live.commit([forecast(0, price=41_234.5)]).stdout
    assert live.json("show", 6)["rows"][0]["predicted_price"] is None
    live.run("key", "rotate")
    assert live.commit([forecast(0, price=41_234.5)]).stdout == entry

    backup = (live.home / "sealing.key").rename(live.folder / "backup.key")
    assert "restore it" in live.refused(*live.commit_args([forecast(1)]))
    live.commit([forecast(1, status="failed")])
    live.run("key", "new", "spare")  # which makes another secret
    assert "sealed with another secret" in live.refused(*live.commit_args([forecast(1)]))
    clock.set(CUTOFF)
    assert "trial is still sealed" in live.run("reveal", "--due", code=4).stderr

    backup.replace(live.home / "sealing.key")
    assert live.json("reveal", "--study", "trial") == live.json("reveal", "--study", "trial")
    assert live.json("show", 6)["rows"][0]["predicted_price"] == 41_234.5


def test_reveal_due_is_silent_until_something_is_due_and_then_opens_every_study(live, clock):
    live.run("study", "register", live.study_file(name="second", phase="shadow"))
    for study in ("trial", "second"):
        live.run("commit", live.csv("both.csv", [forecast(model="old"), forecast(model="new")]), "--study", study)
    assert live.run("reveal", "--due").output == ""
    clock.set(CUTOFF)
    assert [each["summary"] for each in live.json("reveal", "--due")] == ["second: old, new", "trial: old, new"]
    assert live.run("reveal", "--due").output == ""


def test_an_unsealed_shadow_study_shows_its_values_and_needs_no_reveal(desk, clock):
    start_shadow(desk, sealed=False).commit([forecast(price=41_234.5)])
    assert desk.json("show", 6)["rows"][0]["predicted_price"] == 41_234.5
    assert after_the_cutoff(desk, clock)["counts"]["scored"] == 1
    assert "no sealed forecasts" in desk.refused("reveal", "--study", "trial")


def test_the_shipped_code_reads_one_clock_and_no_setting_that_could_move_it():
    files = [file for folder in ("ledger", "scoring", "cli") for file in (ROOT / folder).rglob("*.py")]
    sources = {file.relative_to(ROOT).as_posix(): file.read_text("utf-8") for file in files}
    clocks = {name for name, text in sources.items() if re.search(r"time\.time|datetime\.(now|today)", text)}
    assert clocks == {"ledger/times.py", "ledger/server/access_control.py"}  # the latter only for Retry-After
    settings = {name for text in sources.values() for name in re.findall(r'environ(?:\.get\(|\[)"(\w+)"', text)}
    settings -= {"LEDGER_TIMEOUT", "LEDGER_USE_PROXY", "LEDGER_ANCHOR", "LEDGER_ALERT_URL", "LEDGER_ALERT_COMMAND"}
    assert settings == {"LEDGER", "LEDGER_HOME", "LEDGER_KEY", "LEDGER_PASSPHRASE", "LEDGER_TOKEN"}


def test_a_log_clock_that_is_ahead_is_reported_and_draws_no_early_reveal(live, clock):
    live.commit([forecast()])
    clock.set(CUTOFF)
    live.run("model", "register", "dated-ahead")
    clock.set(1)
    assert "ahead of this machine" in live.run("model", "register", "next").stderr
    assert "only after its cutoff" in live.refused("reveal", "--study", "trial")


def test_a_forecast_that_is_cosigned_after_its_deadline_needs_attention(desk, clock, new_witness, monkeypatch):
    start_shadow(desk, [new_witness()])
    monkeypatch.setattr("ledger.witness.cosigner.times", SimpleNamespace(now=lambda: clock.instant + 4 * MINUTE))
    clock.set(0, minutes=1)
    desk.commit([forecast(0, 2)])
    clock.set(0, minutes=2)
    desk.commit([forecast(0, 4, status="failed"), forecast(1, 2)])
    rows = [forecast(0, 8), forecast(1, 8)]
    assert "cosigned 0:01:00 too late" in desk.commit(rows, code=4).stderr
    assert "cosigned 0:01:00 too late" in desk.commit(rows).stderr


def test_a_study_does_not_go_without_witnesses_just_because_this_home_names_none(desk, clock, new_witness):
    start_shadow(desk, [new_witness()])
    desk.run("witness", "remove", "witness-0")
    assert "names none" in desk.refused("study", "register", desk.study_file(name="second", phase="shadow"))
    desk.run("study", "register", desk.study_file(name="second", phase="shadow", witnesses=[]))


def test_writers_with_homes_of_their_own_take_turns_with_the_witness(desk, new_witness):
    desk.run("init")
    new_witness().serve(desk)
    writers = []
    for number in range(6):
        desk.env["LEDGER_HOME"] = str(shutil.copytree(desk.home, desk.folder / f"home-{number}"))
        writers.append(desk.spawn("model", "register", f"model-{number}"))
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [("", 0)] * 6


def test_a_seal_that_is_broken_after_the_last_deadline_blocks_nothing(live, clock, monkeypatch):
    live.commit([forecast(0)])
    after_the_cutoff(live, clock)
    with monkeypatch.context() as patch:
        patch.setattr(Seal, "_context", lambda *_: b"another place")
        live.commit([forecast(1)], code=4)
    gate = live.json("score", "trial")["candidates"]["new"]["gates"][0]
    assert (gate["name"], gate["passed"]) == ("forecasts_opened", True)
