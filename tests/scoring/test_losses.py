"""Losses, against scoringrules and at their edges."""

import numpy as np
import polars as pl
import pytest
import scoringrules
from utilsforecast import losses as utilsforecast

from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.losses import LOSSES as REGISTERED
from ledger.scoring.core.losses import Forecast, coverage, direction_loss, interval_score
from ledger.scoring.core.moving_block import endpoint_losses
from support.histories import Scenario, plan_of
from support.panels import Panel, protocol

LEVELS = (0.1, 0.5, 0.9)
GRAIN = 2.0**-32
# Away from zero and skewed: a formula with a wrong sign can be right on data centred on zero.
_rng = np.random.default_rng(0)
OUTCOMES = _rng.gamma(2, 0.5, 500) + 3
QUANTILES = np.sort(_rng.normal(4.2, 0.6, (500, 3)), axis=1)
DESIGN = Scenario.of(plan_of()).design
LOSSES = endpoint_losses(Forecast(QUANTILES[:, 1], QUANTILES, LEVELS), OUTCOMES, DESIGN)


def within_rounding(expected):
    return pytest.approx(expected, rel=0, abs=GRAIN * 0.501)


def test_winkler_agrees_with_scoringrules():
    low, _, high = QUANTILES.T
    assert (low > OUTCOMES).any() and (high < OUTCOMES).any()
    assert LOSSES["winkler"] == within_rounding(scoringrules.interval_score(OUTCOMES, low, high, 0.2))


def test_the_winkler_penalty_follows_the_intervals_level():
    low, _, high = QUANTILES.T
    expected = scoringrules.interval_score(OUTCOMES, low, high, 0.5)
    assert interval_score(Forecast(low, np.column_stack([low, high]), (0.25, 0.75)), OUTCOMES) == within_rounding(
        expected
    )


@pytest.mark.parametrize(("place", "level"), list(enumerate(LEVELS)))
def test_pinball_agrees_with_scoringrules(place, level):
    expected = scoringrules.quantile_score(OUTCOMES, QUANTILES[:, place], level)
    assert LOSSES[f"pinball_{level}"] == within_rounding(expected)


@pytest.mark.parametrize("endpoint", LOSSES)
def test_every_loss_is_a_whole_number_of_grains(endpoint):
    assert not (LOSSES[endpoint] % GRAIN).any()


@pytest.mark.parametrize(
    ("place", "lost"),
    [(0, {"pinball_0.1", "winkler", "coverage"}), (1, {"pinball_0.5"}), (2, {"pinball_0.9", "winkler", "coverage"})],
)
def test_an_absent_quantile_costs_only_the_losses_that_need_it(place, lost):
    quantiles = np.array([1.0, 2.0, 3.0])
    quantiles[place] = np.nan
    losses = endpoint_losses(Forecast(np.array(2.0), quantiles, LEVELS), np.array(2.5), DESIGN)
    assert {name for name, loss in losses.items() if np.isnan(loss)} == lost


def test_an_interval_covers_its_own_ends():
    assert coverage(Forecast(np.array(1.0), np.array([1.0, 2.0])), np.array([0.9, 1.0, 2.0, 2.1])).tolist() == [
        0,
        1,
        1,
        0,
    ]


def test_a_move_of_exactly_the_deadband_has_no_direction_on_either_side():
    edge, clear = np.array([0.25, -0.25]), np.array([0.5, 0.5])
    assert np.isnan([direction_loss(edge, clear, 0.25), direction_loss(clear, edge, 0.25)]).all()
    assert direction_loss(edge, clear, np.nextafter(0.25, 0)).tolist() == [0, 1]


def test_the_quantile_losses_agree_with_scoringrules():
    """The weighted interval score is built from its definition, since that of scoringrules 0.10 is wrong."""
    forecast, (low, median, high) = Forecast(QUANTILES[:, 1], QUANTILES, LEVELS), QUANTILES.T
    pinball = np.mean(
        [scoringrules.quantile_score(OUTCOMES, *each) for each in zip(QUANTILES.T, LEVELS, strict=True)], 0
    )
    wis = (0.5 * abs(OUTCOMES - median) + 0.1 * scoringrules.interval_score(OUTCOMES, low, high, 0.2)) / 1.5
    assert REGISTERED["pinball"].function(forecast, OUTCOMES) == pytest.approx(pinball)
    assert REGISTERED["wis"].function(forecast, OUTCOMES) == pytest.approx(wis)


@pytest.mark.parametrize(("name", "peer"), [("brier", scoringrules.brier_score), ("log_score", scoringrules.log_score)])
def test_the_losses_of_probabilities_agree_with_scoringrules(name, peer):
    chances, events = QUANTILES[:, 0] / 8, (OUTCOMES > 4.5).astype(float)
    assert REGISTERED[name].function(Forecast(chances), events) == pytest.approx(peer(events, chances))


@pytest.mark.parametrize(("loss", "peer"), [("absolute_error", "mae"), ("squared_error", "mse"), ("mase", "mase")])
def test_each_series_weighted_loss_agrees_with_utilsforecast(desk, loss, peer):
    values, points = OUTCOMES[:120].reshape(40, 3) * [1, 10, 100], QUANTILES[:10] * [1, 10, 100]
    panel, weights = Panel(desk), [1, 2, 3]
    panel.observe(values)
    panel.register(protocol(loss, horizons=[1], target={"domain": "real", "season": 7}), 29, 38, weights=weights)
    panel.commit("new", points)
    table = pl.DataFrame(
        {"unique_id": np.repeat([0, 1, 2], 40), "ds": np.tile(np.arange(40), 3), "y": values.T.ravel()}
    )
    scale = {"seasonality": 7, "train_df": table.filter(pl.col("ds") < 30)} if loss == "mase" else {}
    tested = table.filter(pl.col("ds") >= 30).with_columns(new=points.T.ravel())
    expected = getattr(utilsforecast, peer)(tested, ["new"], **scale).sort("unique_id")["new"].to_numpy()
    assert Analysis.of(panel.history()).weighted_loss("new").mean(axis=(0, 2)) == pytest.approx(expected * weights / 2)
