"""`ledger demo --live`, with the clock put forward whenever everyone is waiting for it."""

import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest

import ledger
from ledger.times import MINUTE, SECOND, instant_of, now
from support.parties import SharedClock
from support.served import ask, eventually


@contextmanager
def live_demo(folder, clock, **settings):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "cwd": folder}
    # A shell starts a background job with Ctrl-C ignored, and its children would inherit that.
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(["ledger", "demo", "--live"], env=clock.env | settings, **options) as process:
        process.printed = ""
        try:
            yield process
        finally:
            process.kill()


def read_until(process, pattern, count=1):
    while len(found := re.findall(pattern, process.printed)) < count:
        line = process.stdout.readline()
        assert line, process.printed
        process.printed += line
    return found[-1]


def is_anything_listening(printed):
    for port in {*re.findall(r"Listening at http://127.0.0.1:(\d+)", printed)}:
        try:
            socket.create_server(("127.0.0.1", int(port))).close()
        except OSError:
            return True
    return False


def test_it_runs_a_whole_study_and_claims_nothing(tmp_path):
    clock = SharedClock(tmp_path)
    clock.skip_to((now() // MINUTE + 1) * MINUTE + 5 * SECOND)
    with live_demo(tmp_path, clock, LEDGER="mine.db", LEDGER_HOME="mine", LEDGER_TOKEN="short") as demo:
        assert ask(read_until(demo, r"in a browser, at (\S+)"), "/")[0] == 200
        first, rounds = read_until(demo, r"--first-origin (\S+) --rounds (\d)")
        first, rounds = instant_of(ledger.parse_time(first)), int(rounds)
        read_until(demo, r"bob \| \S+Z ")
        for round_ in range(rounds):
            clock.skip_to(first + round_ * MINUTE + 2 * SECOND)
            read_until(demo, "Committed 5 keys", 2 * (round_ + 1))
        clock.skip_to(first + rounds * MINUTE + 2 * SECOND)
        read_until(demo, rf"oracle \| .*Entry.*{ledger.times.show_instant(first + rounds * MINUTE)}")
        clock.skip_to(first + (rounds + 1) * MINUTE + 2 * SECOND)
        read_until(demo, "Open the report")
        assert demo.wait() == 0
    assert "far too short to confirm anything" in " ".join(demo.printed.replace("#", "").split())
    assert not is_anything_listening(demo.printed)
    assert not {"mine", "mine.db"} & {each.name for each in tmp_path.rglob("*")}
    with ledger.open(tmp_path / "ledger-demo/demo.db", home=tmp_path / "reader", warn=False) as book:
        plan = ledger.scoring.show_study(book, "demo").plan
        models = ledger.scoring.status(book, "demo").studies[0].models
    assert [each.counts["committed"] for each in models] == [5 * rounds] * 2
    assert (plan.sealed, plan.quorum, plan.exploratory) == (True, 2, True)
    assert "cyclic leads" in demo.printed


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)])
def test_it_leaves_nothing_running_however_it_is_stopped(tmp_path, sent, code):
    with live_demo(tmp_path, SharedClock(tmp_path)) as demo:
        read_until(demo, r"w1 \| Listening at")
        assert is_anything_listening(demo.printed)
        demo.send_signal(sent)
        assert demo.wait() == code
    eventually(lambda: not is_anything_listening(demo.printed))


def test_it_takes_no_prices(desk):
    assert "simulated" in desk.run("demo", "--live", "--label=open", code=2).stderr
