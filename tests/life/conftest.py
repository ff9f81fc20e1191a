import shutil
from contextlib import ExitStack

import pytest

from support.cheater import MONTH
from support.desk import FIRST_ORIGIN, Desk
from support.entrants import enter, knowing, small_protocol, start_under
from support.live import Clock, Witness, policy, rhythmic_closes


@pytest.fixture(scope="session")
def _ether(tmp_path_factory):
    desk, clock, horizons = Desk(tmp_path_factory.mktemp("ether")), Clock(), (1, 6, 24)
    desk.closes = rhythmic_closes(MONTH + 8, trend=0)
    desk.rows = {
        model: knowing(skill, desk.closes, range(MONTH), horizons) for model, skill in [("old", 0), ("new", 0.9)]
    }
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setattr("ledger.times.time", clock)
        desk.witness = Witness(tmp_path_factory.mktemp("witness"), "witness")
        stack.callback(desk.witness.stop)
        options = "--instrument=ETH/USD", "--horizons=1,6,24", "--no-intervals"
        desk.document = small_protocol(desk, *options, pairs=20, blocks=3, block_length_origins=24)
        desk.hire_oracle()
        desk.witness.serve(desk)
        past = {hour: close for hour, close in desk.closes.items() if hour < FIRST_ORIGIN}
        start_under(desk, desk.document, past, MONTH, phase="shadow", series="ethusd", grace_minutes=4)
        for model, rows in desk.rows.items():
            enter(desk, model, rows)
        clock.set(MONTH - 1 + max(horizons))
        desk.run("outcomes", "add", desk.prices_file(desk.closes), "--series=ethusd")
        desk.run("reveal", "--due")
        desk.report = desk.json("score", "trial", "--publish")
        desk.policy = policy(desk, desk.witness)
        desk.run("witness", "remove", "witness")
    return desk


@pytest.fixture
def ether(_ether, desk):
    """A copy of a witnessed, point-only ETH/USD study at 1, 6 and 24 hours, published with an eligible candidate."""
    shutil.copytree(_ether.folder, desk.folder, dirs_exist_ok=True)
    vars(desk).update(vars(_ether) | vars(desk))
    return desk
