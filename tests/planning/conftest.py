import pytest

from support.desk import FIRST_ORIGIN
from support.histories import moody_closes


@pytest.fixture
def office(desk, clock):
    """A ledger with 100 days of prices up to now and the models `old` and `new`, but no protocol or study."""
    desk.closes = moody_closes(FIRST_ORIGIN + 1655)
    clock.set(1656)
    desk.run("init")
    desk.add_prices(desk.closes)
    for model in ("old", "new"):
        desk.run("model", "register", model)
    return desk


@pytest.fixture(autouse=True)
def few_trials(monkeypatch):
    monkeypatch.setattr("ledger.scoring.planning.power.MOST_TRIALS", 8)
    monkeypatch.setattr("ledger.scoring.planning.power.LEAST_TRIALS", 8)
