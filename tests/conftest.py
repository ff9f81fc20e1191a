import pytest
from hypothesis import settings

from support.desk import Desk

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
