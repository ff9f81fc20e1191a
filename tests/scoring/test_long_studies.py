"""A long study's forecasts are worked out whenever they are read, and that changes no figure."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import ledger
from ledger import scoring
from ledger.scoring.core import analysis
from support.panels import Panel, protocol

RELEASED = Path(__file__).parents[1] / "released" / "format-2-findings.ledger"


def check_both_ways(book, study, monkeypatch):
    kept = scoring.score(book, study)
    monkeypatch.setattr(analysis, "MOST_VALUES_KEPT", 0)
    remade = scoring.score(book, study)
    for scored, is_kept in (kept, True), (remade, False):
        champion = scored.analysis.predictions[scored.analysis.design.champion]
        assert (champion.forecast is champion.forecast) == is_kept
    assert remade.report == kept.report
    assert remade.to_html() == kept.to_html()
    assert remade.table("attempts") == kept.table("attempts")


@pytest.mark.parametrize("study", ["unproven", "gappy"])
def test_an_hourly_study_has_the_same_report_either_way(desk, monkeypatch, study):
    shutil.copy(RELEASED, desk.path)
    check_both_ways(ledger.Ledger(desk.ledger(), warns=False), study, monkeypatch)


def test_a_study_of_many_series_has_the_same_report_either_way(desk, monkeypatch):
    random, panel = np.random.default_rng(0), Panel(desk)
    values = random.normal(size=(43, 8)).cumsum(axis=0)
    panel.observe(values)
    panel.register(protocol(horizons=[1]), 10, 41)
    for model, rounds in ("old", 32), ("new", 29):
        for round_ in range(rounds):
            panel.commit(model, values[11 + round_, :, None] + random.normal(size=(8, 1)), round_)
    check_both_ways(panel.book, "trial", monkeypatch)
