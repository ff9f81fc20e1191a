import pytest

from support.cheater import Cheater, Reader
from support.live import Witness


@pytest.fixture(scope="session")
def _servers(tmp_path_factory):
    """Shared, because each test's ledger has a name of its own."""
    started = [Witness(tmp_path_factory.mktemp("witness"), f"witness-{number}") for number in range(4)]
    yield started
    for witness in started:
        witness.stop()


@pytest.fixture
def witnesses(_servers):
    """The three that the reader trusts."""
    return _servers[:3]


@pytest.fixture
def puppet(_servers):
    """A witness that the cheater runs, and calls with whatever time suits them."""
    return _servers[3]


@pytest.fixture
def cheater(tmp_path_factory, clock):
    (folder := tmp_path_factory.mktemp("cheater") / "first").mkdir()
    return Cheater(folder, clock)


@pytest.fixture
def reader(tmp_path_factory):
    return Reader(tmp_path_factory.mktemp("reader"))


@pytest.fixture
def register(cheater, reader, witnesses):
    """Registers a shadow study under the witnesses that the reader trusts, two of which are a quorum."""

    def run(*args, **fields):
        cheater.register(witnesses, *args, **fields)
        reader.trust(cheater, witnesses)

    return run
