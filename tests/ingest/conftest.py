from contextlib import ExitStack

import pytest

from ledger.entries.studies import design_of
from ledger.ingest.forecasts.attempts import read_forecasts
from ledger.ingest.options import ForecastOptions
from support.desk import Desk


class Study:
    """The study `trial`, for reading forecasts through the library."""

    def __init__(self, desk, state):
        self.closes, self.state, self.design = desk.closes, state, design_of(state, "trial")

    def read(self, source, design=None, **options):
        return read_forecasts(source, ForecastOptions(**{"model": "new"} | options), design or self.design, self)


@pytest.fixture(scope="module")
def study_with(tmp_path_factory):
    """Opens a study on the closes given."""
    with ExitStack() as stack:

        def start(closes=None):
            desk = Desk(tmp_path_factory.mktemp("study")).start_study(closes=closes)
            return Study(desk, stack.enter_context(stack.enter_context(desk.ledger()).snapshot()).state)

        yield start


@pytest.fixture(scope="module")
def study(study_with):
    return study_with()
