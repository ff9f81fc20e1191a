"""docs/tutorial.md, run as it stands. Only its ports are replaced by free ones, and the wait for a round is skipped."""

import re
import socket
import subprocess
from contextlib import ExitStack

import pytest

import ledger
from ledger import scoring
from ledger.times import instant_of
from support import ROOT, second_verifier
from support.parties import SharedClock
from support.served import eventually

PAGE = (ROOT / "docs/tutorial.md").read_text("utf-8")


def commands(page):
    """Each command, and if it keeps running, the words to wait for."""
    lines = "".join(re.findall(r"```sh\n(.*?)```", page, re.S)).replace("\\\n", "").splitlines()
    return [re.fullmatch(r"(.*?)(?: & +# (.*))?", line).groups() for line in lines]


def with_free_ports(page):
    with ExitStack() as held:
        ports = {
            port: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for port in {*re.findall(r"\b73\d\d\b", page)}
        }
    return re.sub(r"\b73\d\d\b", lambda match: str(ports[match[0]]), page)


class Shell:
    def __init__(self, folder, clock, stack):
        self.folder, self.clock, self._stack, self.outputs = folder, clock, stack, []

    def type(self, command, awaited=None):
        self.outputs.append(output := self.folder.parent / f"{len(self.outputs)}.txt")
        with output.open("w") as file:
            options = {"stdin": subprocess.PIPE, "stdout": file, "stderr": file, "cwd": self.folder}
            process = subprocess.Popen(["sh", "-c", f"exec env {command}"], env=self.clock.env, **options)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        if awaited:
            eventually(lambda: awaited in output.read_text() or process.poll() is not None)
        else:
            process.communicate(b"y\n")
        assert process.poll() == (None if awaited else 0), output.read_text()
        return output.read_text()


@pytest.fixture
def shell(tmp_path):
    with ExitStack() as stack:
        (tmp_path / "empty").mkdir()
        yield Shell(tmp_path / "empty", SharedClock(tmp_path), stack)


def test_it_has_at_most_twelve_commands_and_hides_none_in_another():
    assert len(commands(PAGE)) <= 12
    assert all(re.fullmatch(r"LEDGER_HOME=\w+ ledger [^;&|$`<>()]+", command) for command, _ in commands(PAGE))


def test_it_takes_two_teams_to_their_first_cosigned_commits(shell):
    page = with_free_ports(PAGE)
    printed = [shell.type(*each) for each in commands(page)]
    assert not any("first time" in text or "ATTENTION" in text for text in printed[2:])
    shell.clock.skip_to(instant_of(ledger.parse_time(re.search(r"opens at (\S+)\.", printed[-1])[1])))
    eventually(lambda: all("Committed 10 keys" in output.read_text() for output in shell.outputs[-2:]))

    with ledger.open(shell.folder / "trial.db", home=shell.folder / "reader", warn=False) as book:
        plan = scoring.show_study(book, "trial").plan
        assert (plan.sealed, plan.quorum, len(plan.witnesses)) == (True, 2, 3)
    for team in ("ann", "bob"):
        receipt = book.check_receipt(min((shell.folder / team / "receipts").rglob("*.tlog-proof")))
        assert receipt.leaf.kind == "forecasts"
        assert len(receipt.cosigned.keys() & plan.witness_keys) >= 2
    status, _, policy = re.findall(r"\| `(LEDGER_HOME=.*?)` \|", page)
    shell.type(status)
    assert shell.type(policy).count("UNCHECKED") == 4
    shell.type("LEDGER_HOME=reader ledger export copy.db --ledger trial.db")
    assert second_verifier.verify(shell.folder / "copy.db")
