"""What every job shares: users' commands, alerts, and the loop. And `watch`, which is only those and `status`."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ledger
from ledger import scoring
from ledger.running.alerts import Alerts, senders_to
from ledger.running.processes import CommandError, run_command
from ledger.running.service import Service
from ledger.times import DAY
from support.copies import said
from support.desk import FIRST_ORIGIN
from support.running import Webhook, is_alive
from support.served import eventually, hourly, opened, visitor


def service(desk, **how):
    return Service(opened(desk), "job", **how)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sh -c 'exit 7'", "exited with code 7"),
        ("sh -c 'kill -9 $$'", "ended by signal 9"),
        ("head -c 5000 /dev/zero", "printed more than 4 KiB"),
        ("/absent --token=s3cr3t", "could not be started: No such file or directory$"),
    ],
)
def test_a_command_that_gives_no_result_says_why(command, message):
    with pytest.raises(CommandError, match=message):
        run_command(command, 60, limit=4096)


def test_a_command_is_run_by_no_shell_and_leaves_nothing_behind():
    assert run_command("echo '$HOME;' *", 60) == b"$HOME; *\n"
    left = int(run_command("sh -c 'sleep 600 & echo $!'", 60))
    eventually(lambda: not is_alive(left))
    with pytest.raises(CommandError, match="did not finish"):
        run_command(["sh", "-c", "trap '' TERM; sleep 600"], 0.1)
    with pytest.raises(ledger.RefusedError, match="no closing quotation"):
        run_command("echo 'a", 60)


@settings(max_examples=25)
@given(
    st.lists(
        st.lists(st.tuples(st.sets(st.sampled_from(["a", "b", "c\n"])), st.text(max_size=3)), max_size=3), max_size=4
    ),
    st.randoms(use_true_random=True),
)
def test_each_trouble_is_announced_once_at_each_end_across_restarts_and_failed_sends(runs, chance):
    heard, expected, before = [], [], set()

    def flaky(alert):
        if chance.random() < 0.3:
            raise ledger.UnavailableError("is down")
        heard.append(alert)

    with TemporaryDirectory() as folder:
        for run, send in [*((each, flaky) for each in runs), ([], heard.append)]:
            with Alerts(Path(folder, "alerts"), "job", {"webhook": send}, lambda line: None) as alerts:
                for names, message in run:
                    alerts.update(dict.fromkeys(sorted(names), message))
                    expected += [(x[0], "ended") for x in sorted(before - names)]
                    expected += [(x[0], "started") for x in sorted(names - before)]
                    before = names
    assert [(each.trouble[0], each.state) for each in heard] == expected


def test_a_failed_alert_is_sent_again_and_its_url_is_never_shown_or_kept(desk, start, monkeypatch):
    monkeypatch.setattr("ledger.running.alerts.RETRY_SECONDS", (0.01, 0.01))
    hook, lines = start(Webhook), []
    hook.status = 500
    job = service(desk, once=True, alert_url=hook.url, report=lines.append)
    lines += job.run(lambda: job.alerts.start("down", "It is down."))
    assert lines[-1] == "An alert has not reached the webhook; it is kept."
    assert "s3cr3t" not in "".join([*lines, *(each.read_text() for each in job.folder.iterdir())])

    def mend():
        tries = len(hook.requests)
        eventually(lambda: len(hook.requests) > tries)
        hook.status = 200
        eventually(lambda: hook.alerts)

    assert service(desk, once=True, alert_url=hook.url).run(mend) == ("It is down.",)
    assert (hook.heard, len({*hook.requests}), {*hook.paths}) == ([("down", "started")], 1, {"/hooks/s3cr3t"})


def test_a_destination_that_hangs_holds_up_neither_the_job_nor_another_destination(tmp_path):
    released, heard = threading.Event(), []
    senders = {"webhook": lambda alert: released.wait(), "command": heard.append}
    with Alerts(tmp_path / "alerts", "job", senders, print) as alerts:
        alerts.start("a", "")
        alerts.end("a")
        eventually(lambda: len(heard) == 2)
        released.set()


def test_users_text_stays_text_in_a_chat_and_in_a_command(tmp_path, start):
    hook, text = start(Webhook), "<!channel> @all $(echo x) &\x1b[2J\n\0\ud800"
    command = [
        "sh",
        "-c",
        'cat > "$0"; printf %s "$LEDGER_ALERT_STATE $LEDGER_ALERT_MESSAGE" >> "$0"',
        tmp_path / "out",
    ]
    (tmp_path / "alerts").write_bytes(b"\xff damaged")
    with Alerts(tmp_path / "alerts", "job", senders_to(hook.url, command), lambda line: None) as alerts:
        alerts.start("odd", text)
        eventually(lambda: len(alerts.attention) == 1)
    shown = r"<!channel> @all $(echo x) &\x1b[2J\n\x00\ud800"
    assert (tmp_path / "out").read_text() == f"TROUBLE (job): {shown}\nstarted {shown}"
    assert hook.alerts[0]["message"] == shown
    assert "&lt;!channel&gt; @\u200ball $(echo x) &amp;" in hook.alerts[0]["text"]


def test_a_service_outlasts_failing_steps_but_stops_on_a_false_ledger(desk, start, monkeypatch):
    monkeypatch.setattr("ledger.running.service.PATIENCE_SECONDS", 0)
    monkeypatch.setattr(Service, "sleep", lambda service, seconds: None)
    hook = start(Webhook)
    script = [ledger.UnavailableError("a"), OSError(28, "full"), None, ledger.RefusedError("b"), None]
    script.append(ledger.ForkError("it was rewritten"))

    def step():
        if error := script.pop(0):
            raise error
        return 0

    with pytest.raises(ledger.ForkError):
        service(desk, alert_url=hook.url).run(step)
    assert [state for _, state in hook.heard] == ["started", "ended", "started", "ended", "started"]
    assert hook.alerts[-1]["message"] == "It has stopped: it was rewritten."


def test_a_sleep_ends_when_the_clock_jumps_and_only_one_copy_runs(desk, clock):
    steps, stop = [], threading.Event()

    def step():
        steps.append(clock.instant)
        return steps[-1] + DAY

    with ThreadPoolExecutor() as pool:
        running = pool.submit(service(desk, stop=stop).run, step)
        try:
            eventually(lambda: steps)
            clock.instant += DAY
            with pytest.raises(ledger.UnavailableError, match="already running"):
                service(desk, once=True).run(step)
            eventually(lambda: len(steps) == 2)
        finally:
            stop.set()
    assert running.result() == ()


def test_sigterm_ends_a_job_and_its_command_and_restores_the_handler(desk):
    before, file = signal.getsignal(signal.SIGTERM), desk.folder / "pid"
    command = ["sh", "-c", 'echo $$ > "$0"; kill -TERM $PPID; sleep 600', file]
    assert service(desk).run(lambda: run_command(command, 60)) == ()
    eventually(lambda: not is_alive(int(file.read_text())))
    assert signal.getsignal(signal.SIGTERM) == before


def test_watch_alerts_once_to_each_end_of_a_studys_trouble_with_no_key(team, shadow, clock, start):
    hook, referee = start(Webhook), visitor(shadow, team.relay.url, "referee", with_keys=False)
    referee.env["LEDGER_ALERT_URL"] = hook.url
    watch = "watch", "trial", "--model=new", "--once"
    assert referee.run(*watch).output == ""
    clock.set(0, 30)
    for _ in range(2):
        assert "new is missing" in said(referee.run(*watch, code=4))
    clock.set(1, 1)
    shadow.add_prices({FIRST_ORIGIN + 1: shadow.closes[FIRST_ORIGIN + 1]})
    team.commit(hourly(team, 1))
    clock.set(1, 30)
    with opened(referee) as book:
        assert scoring.watch(book, "trial", models=["new"], once=True, alert_url=hook.url) == ()
    assert [state for name, state in hook.heard if name == "round-lost/trial/new"] == ["started", "ended"]
