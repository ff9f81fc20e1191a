import os
import shutil
import subprocess

import pytest

from support.forger import stocked


@pytest.fixture
def sample(desk):
    """A small ledger with a backtest, and its keys."""
    return stocked(desk)


@pytest.fixture
def spawn(desk):
    """Like `desk.spawn`, but no process outlives a failed test."""
    processes = []

    def start(*args, **options):
        processes.append(desk.spawn(*args, **options))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def finish(spawn):
    """Run a command as a process, require its exit code, and return all that it printed."""

    def run(*args, code=0, **options):
        process = spawn(*args, **options)
        printed = "".join(process.communicate())
        assert process.returncode == code, printed
        assert "Traceback" not in printed
        return printed

    return run


@pytest.fixture(scope="module")
def unprivileged():
    """A prefix for commands, under which file modes bind even root."""
    if os.geteuid():
        return ()
    capabilities = "-dac_override,-dac_read_search,-fowner"
    prefix = ("setpriv", f"--bounding-set={capabilities}", f"--inh-caps={capabilities}")
    if not shutil.which("setpriv") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("root cannot give up its right to write everywhere")
    return prefix
