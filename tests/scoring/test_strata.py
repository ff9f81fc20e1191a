"""Which strata an origin belongs to."""

from dataclasses import replace

import numpy as np
import pytest

from ledger.entries.family import STRATA
from ledger.scoring.core.strata import price_strata
from support.histories import Scenario, plan_of
from support.reference_scorer import Prices


def strata_of(scenario):
    members = np.column_stack([price_strata(scenario.observed, scenario.design)[name] for name in STRATA])
    return [[name for name, member in zip(STRATA, row, strict=True) if member] for row in members]


@pytest.mark.parametrize(("fold_origins", "gap"), [(1, 591), (1, 0), (7, 40), (720, 40)])
def test_each_origin_has_the_regime_and_tercile_that_the_reference_gives(fold_origins, gap):
    # With no gap an origin trains on itself, so some lie exactly on a cutpoint.
    scenario = Scenario.of(plan_of(600, fold_origins=fold_origins, purge_hours=gap, embargo_hours=0))
    prices = Prices(scenario.plan, scenario.terms, scenario.closes)
    expected = [["all", prices.regime(t), prices.tercile(t)] for t in scenario.plan.origins]
    assert {name for names in expected for name in names} == set(STRATA)
    assert strata_of(scenario) == expected


@pytest.mark.parametrize("now", [0, 19, 20, 58])
def test_no_stratum_looks_ahead(now):
    scenario = Scenario.of(plan_of(fold_origins=20, purge_hours=0, embargo_hours=0))
    before, after = strata_of(scenario), strata_of(scenario.with_another_future(now, 3))
    assert before[: now + 1] == after[: now + 1]
    assert before != after


def test_a_price_that_never_moves_is_a_range_of_low_volatility():
    scenario = Scenario.of(plan_of(1))
    flat = replace(scenario, closes=dict.fromkeys(scenario.closes, 5.0))
    assert strata_of(flat) == [["all", "regime:range", "volatility:low"]]
