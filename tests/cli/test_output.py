import os
import pty
from contextlib import redirect_stderr

import pytest

from ledger.cli.printing import terminal
from support.desk import HORIZONS, forecast

HOSTILE = "=cmd\x1b[2J\x9b\u202e"


def test_a_verdict_fits_80_columns_and_shows_every_gate(desk):
    trial = desk.start_study(origins=240)
    for model in ("old", "new"):
        trial.commit([forecast(offset, h) for offset in range(240) for h in HORIZONS], model=model)
    text, candidate = trial.run("score", "trial", "--gates").stdout, trial.json("score", "trial")["candidates"]["new"]
    assert max(map(len, text.splitlines())) <= 80
    words = " ".join(text.split())
    assert f"new: {candidate['disposition'].upper()}" in words and "Evidence EXPLORATORY" in words
    assert "champion 0.0% 0.0% to 0.0% 1 240" in words
    assert "FAIL effect_floor" in words and "at least 3.00%" in words
    assert all(gate["name"] in words and gate["explanation"] in words for gate in candidate["gates"])


def test_a_model_that_commits_nothing_is_said_not_to_have_taken_part(trial):
    trial.commit([forecast()], model="old")
    printed = trial.run("score", "trial", "--gates").stdout
    assert "new: 192 missing; did not take part" in printed
    assert "191 forecasts missing in 48 rounds: nothing was committed" in " ".join(printed.split())


def test_users_text_stays_text(trial):
    digest = trial.freeze(trial.protocol() | {"protocol_version": HOSTILE})
    trial.run("study", "register", trial.study_file(name="second", protocol_sha256=digest))
    trial.commit([forecast(status="failed", reason=HOSTILE, **{HOSTILE: 1})])
    last = trial.json("verify")["size"] - 1
    commands = [["log"], ["score", "second", "--gates"], ["show", last - 2], ["show", last]]
    outputs = [trial.run(*command, *options).output for command in commands for options in ([], ["--json"])]
    outputs.append(trial.refused(*trial.commit_args([forecast(status=HOSTILE)])))
    for output in outputs:
        assert "=cmd" in output and output.replace("\n", "").isprintable()
    assert trial.json("show", last)["rows"][0]["reason"] == HOSTILE
    assert ",'=cmd" in trial.run("show", last, "--csv").stdout


def test_log_filters_and_show_refuses_an_entry_that_is_not_there(trial):
    assert [each["summary"] for each in trial.json("log", "--kind", "model")] == ["old", "new"]
    assert [each["kind"] for each in trial.json("log", "--last", 2)] == ["protocol", "study"]
    assert "the last is 5" in trial.refused("show", 6)


def test_a_closed_pipe_does_not_look_like_a_failed_verification(trial):
    reader, writer = os.pipe()
    os.close(reader)
    process = trial.spawn("show", 1, "--csv", stdout=writer)
    os.close(writer)
    assert (process.communicate()[1], process.returncode) == ("", 141)


@pytest.mark.parametrize("on_terminal", [True, False])
def test_progress_shows_on_a_terminal_only(monkeypatch, on_terminal):
    reader, writer = pty.openpty() if on_terminal else os.pipe()
    monkeypatch.setattr(terminal, "_QUIET_SECONDS", -1)
    with os.fdopen(writer, "w") as stream, redirect_stderr(stream), terminal.progress_line() as progress:
        progress("Verifying", 500, 1000)
    with os.fdopen(reader, "rb", buffering=0) as stream:
        assert (b"500 of 1,000" in stream.read(1000)) == on_terminal


def test_text_that_the_terminal_cannot_encode_is_escaped(trial):
    trial.commit([forecast(status="failed", reason="mémoire 火")])
    trial.env["PYTHONIOENCODING"] = "ascii"
    process = trial.spawn("show", 6, "--csv")
    assert "m\\xe9moire \\u706b" in process.communicate()[0] and process.returncode == 0
