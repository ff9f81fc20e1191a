"""The tutorial's study on the real clock, told through the real commands, with each party as a process."""

import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from ledger import times
from ledger.client.demo.stage import Narrator, Stage, print_plainly
from ledger.errors import UnavailableError
from ledger.ingest.trust_files import File
from ledger.running.processes import environment_with, process_group
from ledger.times import MINUTE, SECOND
from ledger.wording import counted

_TEAMS = {"ann": "steady", "bob": "cyclic"}
_WITNESSES = ("w1", "w2", "w3")
_LEAD = 10 * SECOND  # for the study to be registered and cosigned before its first origin
_LAST_REVEAL_BY = 220 * SECOND  # after the start, which leaves time to score within four minutes
_SILENCE_SECONDS = 300  # after which the demo gives up
_DESIGN = "--step 1min --horizons 1 --deadline 1min --settling 1min --no-intervals --exploratory --yes"


def run_live_demo(folder: File | None = None, *, narrate: Narrator = print_plainly) -> Path:
    """Run a sealed, witnessed and served study in a new folder, on loopback, and return the path of its report.

    It takes under four minutes, and stops all that it started, however it ends. `narrate` is as for `run_demo`. Raises
    RefusedError if the folder is not empty, and UnavailableError if a command fails.
    """
    started, stage = times.now(), Stage(None if folder is None else Path(folder), narrate)
    stage.say("This market is SIMULATED, and every party is a process on this machine with keys of its own.")
    stage.show(f"cd {shlex.quote(str(stage.folder))}")
    with ExitStack() as stack:
        cast = _Cast(stage, narrate, stack)
        url = cast.run("operator", "serve --init --port 0", until="Listening at").split()[-1]
        stage.say(f"Watch the study in a browser, at {url}")

        stage.say("1. The operator invites three witnesses, an oracle and two teams. Each joins with one command.")
        guests = [f"--witness {name}=http://127.0.0.1:{port}" for name, port in _free_ports().items()]
        guests += ["--oracle oracle", *(f"--team {team}" for team in _TEAMS)]
        cast.run("operator", f"invite --url {url} {' '.join(guests)}")
        for name in _WITNESSES:
            cast.run(name, f"join {name}.invitation --serve", until="Listening at")
        for team, model in _TEAMS.items():
            cast.run(team, f"join {team}.invitation --model {model}")
        cast.run("oracle", "join oracle.invitation")
        market = shlex.join([sys.executable, "-P", "-m", "ledger.examples"])
        cast.run("oracle", f"feed --dataset market --domain positive -- {market}", until="Entry")

        first = -(-(times.now() + _LEAD) // MINUTE) * MINUTE
        # The last round's target ends a minute after its origin, and is opened a minute after that.
        rounds = max((started + _LAST_REVEAL_BY - first) // MINUTE - 1, 1)
        stage.say("2. The operator, as referee, freezes the rules and registers the study.")
        dates = f"--first-origin {times.show_instant(first)} --rounds {rounds}"
        cast.run("operator", f"study start demo --champion steady --candidate cyclic {dates} {_DESIGN}")

        end = times.show_instant(first + (rounds + 1) * MINUTE)
        stage.say(f"3. The teams commit sealed forecasts, and open each once its outcome is known. That ends at {end}.")
        for team, model in _TEAMS.items():
            cast.run(team, f"run ledger.examples:{model} --study demo --model {model}", until="")
        cast.wait_for(*_TEAMS)

        stage.say("4. Anyone can verify the log and score the study.")
        for command in ("verify", "score demo", "report demo --output report.html"):
            cast.run("operator", command)
    stage.say(
        f"With {counted(rounds, 'round')}, this is far too short to confirm anything, whichever model did better: a "
        "real study runs for months, and its witnesses are independent. Every process has stopped. For the pages "
        f"again, run this in {stage.folder}: LEDGER_HOME=operator ledger serve --ledger demo.db"
    )
    return (stage.folder / "report.html").resolve()


def _free_ports() -> dict[str, int]:
    with ExitStack() as held:
        return {
            name: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for name in _WITNESSES
        }


class _Cast:
    """The parties' processes. They end with `stack`, or with this process if that is killed."""

    def __init__(self, stage: Stage, narrate: Narrator, stack: ExitStack) -> None:
        self._stage, self._narrate, self._stack = stage, narrate, stack
        self._group = stack.enter_context(process_group())
        self._lines = SimpleQueue[tuple[str, subprocess.Popen[str], str | None]]()
        self._running: dict[subprocess.Popen[str], str] = {}

    def run(self, party: str, command: str, until: str | None = None) -> str:
        """Run a command to its end, or leave it running once it prints `until`, and return that line."""
        command += " --ledger demo.db" if party == "operator" else ""
        self._stage.show(f"LEDGER_HOME={party} ledger {command}{'' if until is None else ' &'}")
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "ledger.cli", *shlex.split(command)],
            cwd=self._stage.folder,
            env=environment_with({"LEDGER_HOME": party}),  # the user's own settings name a ledger, keys and hosts
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            process_group=self._group,
        )
        self._stack.callback(_stop, process)
        self._running[process] = party
        Thread(target=self._listen, args=[party, process], daemon=True).start()
        while process in self._running:
            speaker, line = self._next_line()
            if speaker is process and until is not None and line and until in line:
                return line
        if until is not None:
            raise UnavailableError(f"the demo stopped, because the command of {party} ended too soon")
        return ""

    def wait_for(self, *parties: str) -> None:
        while {*parties} & {*self._running.values()}:
            self._next_line()

    def _listen(self, party: str, process: "subprocess.Popen[str]") -> None:
        assert process.stdout
        with process.stdout:
            for line in process.stdout:
                self._lines.put((party, process, line))
        self._lines.put((party, process, None))

    def _next_line(self) -> "tuple[subprocess.Popen[str], str | None]":
        """Tell what a process prints next. The line is None if it has ended."""
        patience = time.monotonic() + _SILENCE_SECONDS
        while self._lines.empty() and time.monotonic() < patience:
            time.sleep(0.02)  # on Windows, Ctrl-C does not interrupt a wait for a queue
        try:
            party, process, line = self._lines.get_nowait()
        except Empty:
            raise UnavailableError("the demo stopped, because nothing has happened for five minutes") from None
        if line is not None:
            self._narrate("output", f"{party:>8} | {line}")
        elif code := process.wait():
            raise UnavailableError(f"the demo stopped, because a command of {party} exited {code}")
        else:
            del self._running[process]
        return process, line


def _stop(process: "subprocess.Popen[str]") -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(5)
    process.kill()
    process.wait()
