import pytest

from support.rigged import Rigged


@pytest.fixture
def study(desk, clock, new_witness, monkeypatch):
    made = Rigged(desk, clock, new_witness(), monkeypatch)
    yield made
    made.book.close()
    made.honest.close()
