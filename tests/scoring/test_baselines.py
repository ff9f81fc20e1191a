"""What the baselines may know, and their answers where those are plain."""

import math
from dataclasses import replace

import numpy as np
import pytest

from ledger.entries.terms import BASELINES, PERSISTENCE, SEASONAL_NAIVE, STRONGEST_SIMPLE
from ledger.scoring.core.baselines import ar1, baseline_forecasts, quantile_offsets
from support.desk import START
from support.histories import FIRST, Scenario, plan_of


def following(steps, **terms):
    """A study whose price moves by `steps(hour)` in each hour."""
    scenario = Scenario.of(plan_of(4), **terms)
    prices = 100 * np.exp(np.cumsum([steps(hour) for hour in scenario.closes]))
    return replace(scenario, closes=dict(zip(scenario.closes, prices.tolist(), strict=True)))


def derived(scenario):
    returns, _ = baseline_forecasts(scenario.observed, scenario.design)
    return {name: each.point for name, each in returns.items()} | {
        "quantiles": quantile_offsets(scenario.observed, scenario.terms.quantiles)
    }


@pytest.mark.parametrize("now", [0, 17, 58])
@pytest.mark.parametrize("factor", [1e-30, 1e30])
def test_no_baseline_looks_ahead(now, factor):
    # Purge and embargo add up to just the longest horizon, and gaps leave little to train on.
    scenario = Scenario.of(plan_of(purge_hours=6, embargo_hours=24), horizons=(1, 6, 24, 30))
    scenario = scenario.without(*range(START + 1, FIRST - 60))
    before, after = derived(scenario), derived(scenario.with_another_future(now, factor))
    for name in (*BASELINES, "quantiles"):
        np.testing.assert_array_equal(before[name][: now + 1], after[name][: now + 1], name)
    assert not np.array_equal(before["ar1"], after["ar1"])


def test_the_newest_training_origin_lies_purge_and_embargo_before_the_origin():
    # The two tie until a steady rise begins. From its first hour on, the shorter drift errs less.
    scenario = following(lambda hour: 0.01 * (hour >= FIRST + 3 - 40), pool=("drift_24h", "ar1"))
    assert baseline_forecasts(scenario.observed, scenario.design)[1] == {"ar1": 3, "drift_24h": 1}


def test_a_pool_member_gains_nothing_by_having_no_forecast():
    # Bars come and go in runs of 23 hours, so the seasonal baseline never has the one that it repeats.
    scenario = Scenario.of(plan_of(4), horizons=(1,), pool=("ar1", SEASONAL_NAIVE))
    scenario = scenario.without(*(hour for hour in scenario.closes if (hour - START) % 46 >= 23))
    assert baseline_forecasts(scenario.observed, scenario.design)[1] == {"ar1": 4, SEASONAL_NAIVE: 0}


def test_a_tie_goes_to_the_first_name_whatever_the_pools_order():
    scenario = following(lambda hour: 0, pool=(PERSISTENCE, "drift_7d", "drift_24h"))
    assert baseline_forecasts(scenario.observed, scenario.design)[1]["drift_24h"] == 4


@pytest.mark.parametrize("name", ["drift_24h", "drift_7d", "ema_return_24h", "ar1", STRONGEST_SIMPLE])
def test_a_steady_rise_is_carried_forward(name):
    returns = derived(following(lambda hour: 0.001))[name]
    assert returns == pytest.approx(np.tile([0.002, 0.004, 0.008, 0.016], (4, 1)))


def test_the_ar1_slope_is_clipped():
    observed = following(lambda hour: 0.01 * math.cos(math.pi * (hour - FIRST)), horizons=(1, 2)).observed
    assert ar1(observed, observed.origins)[0] == pytest.approx([-0.0095, -0.0095 + 0.95 * 0.0095])
