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
