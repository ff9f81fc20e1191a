"""`ledger run` and `ledger serve` as processes, with three witnesses. All read one clock, which the test moves on."""

import inspect
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from ledger import scoring
from ledger.times import DAY, SECOND
from support.panels import FIRST_DAY, Panel, day, protocol
from support.running import NO_CHANGE, function, is_alive, origins_run
from support.served import Relay, eventually, visitor

FIRST, ROUNDS = 32, 6


class SharedClock:
    """The real clock, moved by the nanoseconds in a file."""

    def __init__(self, path):
        self.path = Path(path)

    def time_ns(self):
        return time.time_ns() + int(self.path.read_text())

    def move_to(self, instant):
        self.path.with_suffix(".new").write_text(str(instant * 1000 - time.time_ns()))
        self.path.with_suffix(".new").replace(self.path)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


def test_the_runner_loses_no_round_across_kills_a_hung_model_and_a_restarting_server(
    desk, new_witness, monkeypatch, cleanup
):
    (clock := SharedClock(desk.folder / "clock")).move_to((FIRST_DAY + FIRST - 1) * DAY)
    monkeypatch.setattr("ledger.times.time", clock)
    shim = f"import sys, time, ledger.times\nfrom pathlib import Path\n{inspect.getsource(SharedClock)}"
    shim += f"ledger.times.time = SharedClock({str(clock.path)!r})\ndel sys.argv[0]\n"
    shim += (
        "import ledger.client.http\nledger.client.http.RETRY_SECONDS = 0\n"  # so that each outage reaches the runner
    )
    shim += "from ledger.cli.__main__ import run\nrun()"

    def spawn(machine, *words, **options):
        process = cleanup.enter_context(machine.spawn(*words, prefix=[sys.executable, "-c", shim], **options))
        cleanup.callback(process.kill)
        return process

    def serve():
        process = spawn(desk, "serve", "--port=0")
        relay.target = process.stdout.readline().split()[-1]
        return process

    def run():
        with (team.folder / "said").open("w") as output:
            return spawn(team, "run", "--study=trial", "--model=new", "--time-limit=2", model, stdout=output)

    def wait_to_hear(words):
        eventually(lambda: words in (team.folder / "said").read_text())

    def kill(process):
        process.kill()
        process.wait()

    def open_round(number, behaviour=""):
        team.file("behaviour", behaviour)
        clock.move_to((FIRST_DAY + FIRST + number) * DAY + SECOND)
        panel.observe([[FIRST + number]], FIRST + number)

    def wait_until_in(number):
        wait_to_hear(f"{day(FIRST + number + 1)} opens")

    def hung_process():
        eventually(lambda: (team.folder / "behaviour").read_text().isdigit())
        return int((team.folder / "behaviour").read_text())

    panel, relay = Panel(desk), Relay(None)
    for each in (panel.book, relay):
        cleanup.callback(each.close)
    for _ in range(3):
        new_witness().serve(desk)
    panel.observe([[value] for value in range(FIRST)])
    plan = {"phase": "shadow", "champion": "baseline:no_change", "exploratory": True}
    design = panel.register(protocol(), FIRST, FIRST + ROUNDS - 1, **plan)
    team = visitor(desk, relay.url)
    model = function(
        team,
        "import pathlib, subprocess",
        "if (file := pathlib.Path('behaviour')).read_text() == 'hang':",
        "    file.write_text(str((child := subprocess.Popen(['sleep', '600'])).pid))",
        "    child.wait()",
        NO_CHANGE,
    )
    server, runner = serve(), run()

    # The model hangs once, in a process of its own.
    open_round(0, "hang")
    hung = hung_process()
    wait_until_in(0)
    assert not is_alive(hung)

    # The runner is killed while the model runs.
    open_round(1, "hang")
    hung = hung_process()
    kill(runner)
    eventually(lambda: not is_alive(hung))
    runner = run()
    wait_until_in(1)

    # The runner is killed after its commit has landed, and before it hears so.
    relay.meddle = lambda exchange: exchange.path == "/v1/entries" and runner.kill()
    open_round(2)
    eventually(lambda: runner.poll() is not None)
    relay.be_honest()
    runs, runner = origins_run(team), run()
    wait_until_in(2)
    assert origins_run(team) == runs

    # The server is down when the round opens, and is killed again with the commit's answer on its way.
    relay.target = None
    kill(server)
    open_round(3)
    wait_to_hear("Trying again")
    server = serve()
    wait_until_in(3)

    def crash(exchange):
        if exchange.path == "/v1/entries":
            relay.be_honest()
            exchange.status = relay.target = None
            server.kill()

    relay.meddle = crash
    open_round(4)
    eventually(lambda: server.poll() is not None)
    serve()
    wait_until_in(4)

    # After the last round, it reveals and ends.
    open_round(5)
    wait_to_hear(f"keys of {day(FIRST + 5)}")
    clock.move_to(design.cutoff)
    assert runner.wait(120) == 0
    panel.observe([[FIRST + ROUNDS], [FIRST + ROUNDS + 1]], FIRST + ROUNDS)
    [status] = scoring.status(panel.book, "trial").studies[0].models
    assert (status.counts["committed"], status.unproven) == (2 * ROUNDS, 0)
    row = next(each for each in scoring.score(panel.book, "trial").report.leaderboard if each.model == "new")
    assert (row.count, row.scores["mae"]) == (2 * ROUNDS, 1.5)  # so each round had its newest outcome, and is open
