"""Studies of many series under protocol version 3, from their entries to their losses."""

import numpy as np
import pytest

from ledger import times
from ledger.entries.sealing import Opened
from ledger.scoring.core.analysis import Analysis
from ledger.study.confirmation import evidence_shortfalls
from ledger.times import DAY, MINUTE
from support.panels import FIRST_DAY, Panel, protocol

VALUES = np.random.default_rng(0).normal(size=(60, 3)).cumsum(axis=0).round()


def targets(first, last):
    return np.stack([VALUES[first + h : last + h + 1] for h in (1, 2)], axis=-1)


def test_each_key_of_a_backtest_meets_its_own_outcome(desk):
    panel = Panel(desk)
    panel.observe(VALUES)
    panel.register(protocol(), 20, 50)
    panel.commit("new", targets(20, 50) + np.arange(3)[:, None])
    desk.run("verify", "--full")
    losses = Analysis.of(panel.history()).losses
    assert losses["new"]["point"].mean(axis=0).tolist() == [0, 0, 1, 1, 2, 2]
    no_change = abs(targets(20, 50) - VALUES[20:51, :, None])
    assert losses["baseline:no_change"]["point"].ravel() == pytest.approx(no_change.ravel())


def test_a_commit_opens_the_rounds_whose_targets_have_ended(desk, monkeypatch):
    def set_day(offset):
        monkeypatch.setattr(times, "now", lambda: (FIRST_DAY + offset) * DAY + MINUTE)

    set_day(19)
    panel = Panel(desk)
    panel.observe(VALUES[:20])
    panel.register(protocol(), 20, 50, phase="shadow", exploratory=True)
    for round_ in range(5):
        set_day(20 + round_)
        panel.commit("new", targets(20 + round_, 20 + round_), round_)
    desk.run("verify", "--full")
    assert panel.history().commits["new"].opened.tolist() == [Opened.YES] * 3 + [Opened.SEALED] * 2


@pytest.mark.parametrize(("logged_on", "is_flawed"), [(21, True), (22, False)])
def test_an_outcome_that_is_logged_before_its_deadline_makes_the_evidence_exploratory(
    desk, clock, logged_on, is_flawed
):
    clock.instant = (FIRST_DAY + 19) * DAY
    panel = Panel(desk)
    panel.observe(VALUES[:20])
    days = protocol(calendar={"step": "1d", "ends_after": "step"}, horizons=[1])
    panel.register(days, 20, 50, phase="shadow", exploratory=True)
    clock.instant = (FIRST_DAY + logged_on) * DAY
    panel.observe(VALUES[21:22], first=21)
    reasons = [shortfall() for shortfall in evidence_shortfalls(panel.history())]
    assert any("held 3 outcomes before the deadline" in reason for reason in reasons) == is_flawed
