"""A loss or a method is added in one file, and then scoring and power both use it."""

import runpy
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from ledger.entries.terms import CHAMPION, PERSISTENCE
from ledger.entries.verdicts import ELIGIBLE
from ledger.errors import RefusedError
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.gates import StatisticGate
from ledger.scoring.core.judging import Judging
from ledger.scoring.core.losses import LOSSES
from ledger.scoring.core.methods import METHODS, method_of
from ledger.scoring.planning.pilots import Pilot
from ledger.scoring.planning.power import AS_SEEN, PowerSimulation
from ledger.scoring.report.scored import score_history
from support.histories import Scenario, plan_of

EMPTY = Scenario.of(plan_of(400), horizons=(2, 4), comparators=(CHAMPION, PERSISTENCE))
STUDY = EMPTY.committing(new=EMPTY.forecasts(0.3, 0.0005), old=EMPTY.forecasts(0, 0.003, seed=1))


@pytest.fixture
def add():
    """Runs one file of toys/, and unregisters what that added after the test."""
    yield lambda name: runpy.run_path(str(Path(__file__).parent / "toys" / f"{name}.py"))
    LOSSES.pop("toy_squared_error", None)
    METHODS.pop("half-or-nothing/v1", None)


def history_with(**changes):
    history = STUDY.history
    return replace(history, design=replace(history.design, **changes))


def simulation_of(history):
    return PowerSimulation(Pilot.of_study(history.design, history))


def endings(history, gain):
    """The finding and the first failed gate of a few simulated studies."""
    studies = islice(simulation_of(history).studies(gain, AS_SEEN, 2400), 3)
    return {(each.finding, each.first_failure and each.first_failure.gate.name) for each in studies}


def squared_gain(forecasts, outcomes):
    """Against no change, which is the harder comparator."""
    return 1 - ((forecasts - outcomes) ** 2).mean() / (outcomes**2).mean()


def test_a_new_loss_is_what_scoring_tests_and_what_power_estimates(add):
    add("squared_error")
    history = history_with(loss="toy_squared_error")
    scored, analysis = score_history(history), Analysis.of(history)
    forecasts, outcomes = analysis.predictions["new"].forecast.point, analysis.outcomes
    expected = squared_gain(forecasts, outcomes)
    [test] = [
        t for t in scored.report.tests if (t.comparator, t.endpoint, t.stratum) == (PERSISTENCE, "primary", "all")
    ]
    assert test.gain == pytest.approx(expected, rel=1e-4)
    assert simulation_of(history).own_gain == pytest.approx(expected, rel=1e-4)
    assert simulation_of(STUDY.history).own_gain < expected - 0.1
    mean_absolute_error = np.abs(forecasts - outcomes).mean()
    assert scored.report.models["new"].mean_absolute_log_return_error == pytest.approx(mean_absolute_error)


def test_a_new_method_decides_the_finding_and_the_power(add):
    add("half_or_nothing")
    history = replace(STUDY, method="half-or-nothing/v1").history
    scored = score_history(history)
    candidate = scored.report.candidates["new"]
    assert (scored.verdict.method, list(scored.report.strata)) == ("half-or-nothing/v1", ["all"])
    assert (candidate.finding, candidate.why) == ("negative", "It did not pass the gate loss_halved.")
    assert "loss halved" in scored.to_html().replace("_", " ") and scored.table("strata").num_rows == 400
    assert endings(STUDY.history, 0.4) == endings(history, 0.6) == {(ELIGIBLE, None)}
    assert endings(history, 0.4) == {("negative", "loss_halved")}


@pytest.mark.parametrize("change", [{"loss": "toy_squared_error"}, {"method": "half-or-nothing/v1"}], ids=str)
def test_one_that_is_not_registered_is_refused(change):
    with pytest.raises(RefusedError, match="which this release lacks"):
        score_history(history_with(**change))


@pytest.mark.parametrize("toy", ["squared_error", "half_or_nothing"])
def test_a_name_is_registered_once(add, toy):
    add(toy)
    with pytest.raises(ValueError, match="already named"):
        add(toy)


def with_gate_on(endpoint, monkeypatch):
    """A study whose method has a loss of its own, and one gate, which nothing passes."""
    usual = method_of(STUDY.history.design)
    gate = StatisticGate("never", "negative", endpoint, lambda test: False, lambda test: 0, "at least", 1)
    method = replace(
        usual,
        losses=lambda forecast, outcomes, design: (
            dict(usual.losses(forecast, outcomes, design)) | {"own": (forecast.point > outcomes).astype(float)}
        ),
        finding_gates=lambda design: [gate],
    )
    monkeypatch.setitem(METHODS, usual.name, method)
    return STUDY.history


def test_a_gate_reads_its_methods_own_loss(monkeypatch):
    history = with_gate_on("own", monkeypatch)
    assert Judging(history).verdict().results[0].finding == "negative"
    assert endings(history, 0.2) == {("negative", "never")}


def test_a_gate_that_has_no_loss_is_an_error_and_not_a_pass(monkeypatch):
    with pytest.raises(RefusedError, match="gate on misspelt"):
        Judging(with_gate_on("misspelt", monkeypatch))
