import pytest
from hypothesis import settings

from support.desk import Desk
from support.live import Clock, Witness

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture
def desk(tmp_path):
    """An empty folder."""
    return Desk(tmp_path)


@pytest.fixture
def trial(desk):
    """A ledger with a registered study of 48 origins, and no forecasts yet."""
    return desk.start_study()


@pytest.fixture
def clock(monkeypatch):
    """Starts an hour before the first origin."""
    monkeypatch.setattr("ledger.times.time", fake := Clock())
    monkeypatch.setattr("ledger.witness.clock.monotonic_ns", fake.time_ns)  # so that time passes, and does not jump
    return fake


@pytest.fixture
def new_witness(tmp_path_factory):
    """Starts a witness, which is stopped after the test."""
    started = []

    def start():
        started.append(Witness(tmp_path_factory.mktemp("witness"), f"witness-{len(started)}"))
        return started[-1]

    yield start
    for witness in started:
        witness.stop()
