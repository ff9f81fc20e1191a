"""Mirrors on loopback, and a server that is killed at a chosen moment of a write."""

import os
import shutil
import signal
import subprocess
import sys

import pytest

import ledger
from ledger.cli.group import main
from ledger.client import mirror_client
from ledger.client.local import FileAccess
from ledger.server import sequencer
from ledger.witness import anchoring
from support import ROOT
from support.live import Clock


@pytest.fixture
def patient(monkeypatch):
    """A busy machine must not make an honest peer look dead."""
    for name in ("anchoring.WAIT_SECONDS", "anchoring._LINGER_SECONDS"):
        monkeypatch.setattr(f"ledger.witness.{name}", 60)
    for name in ("mirror_client.WAIT_SECONDS", "restoring.WAIT_SECONDS", "restoring._ANSWER_SECONDS"):
        monkeypatch.setattr(f"ledger.client.{name}", 60)


def make_mirror(desk, witness, **options):
    """Have a witness mirror a desk's ledger. Its copy is then at `witness.copy`."""
    key = desk.json("key", "show", "--log")["key"]
    (witness.copy,) = ledger.init_witness(key, mirror=True, home=witness.cosigner.home, **options).mirrors.values()
    desk.run("mirror", "add", witness.url)
    return witness


def lose_disk(desk, *kept):
    """Remove the ledger, and all of the home but the folders and files that are `kept`, if any are named."""
    for path in desk.folder.glob("ledger.db*"):
        path.unlink()
    for path in desk.home.iterdir() if kept else ():
        if path.name not in kept:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


# The method, which of its calls, and whether that call still runs.
MOMENTS = {
    "before the mirror has the entry": ("upload", 1, False),
    "before the witnesses are asked": ("upload", 1, True),
    "before the cosignatures are logged": ("append_anchor", 1, False),
    "before the mirror has the cosignatures": ("upload", 2, False),
    "before the team hears": ("upload", 2, True),
}


class DoomedServer:
    """`ledger serve` as a process, on a stopped clock, which gets SIGKILL during its first write."""

    def __init__(self, desk, moment, instant):
        command = [sys.executable, "-m", __name__, moment, str(instant)]
        env = os.environ | desk.env | {"PYTHONPATH": str(ROOT / "tests")}
        self.process = subprocess.Popen(command, env=env, cwd=desk.folder, stdout=subprocess.PIPE, text=True)
        self.url = self.process.stdout.readline().split()[-1]

    def close(self):
        self.process.kill()
        self.process.communicate()


def _serve_until(moment, instant):
    name, number, runs = MOMENTS[moment]
    real, calls = getattr(FileAccess, name), []

    def doomed(*args):
        calls.append(args)
        result = real(*args) if len(calls) < number or runs else None
        if len(calls) == number:
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    def append_all(*args, append=FileAccess.append_all):
        setattr(FileAccess, name, doomed)  # only now, because checking the clock calls the peers too
        return append(*args)

    FileAccess.append_all = append_all
    ledger.times.time = Clock()
    ledger.times.time.instant = instant
    anchoring.WAIT_SECONDS = anchoring._LINGER_SECONDS = mirror_client.WAIT_SECONDS = 60
    sequencer.RETRY_SECONDS = 3600
    main(["serve", "--port=0"])


if __name__ == "__main__":
    _serve_until(sys.argv[1], int(sys.argv[2]))
