"""When a test is blocked."""

import numpy as np
import pytest

from ledger.entries.terms import MOVING_BLOCK_V1
from ledger.scoring.core.losses import rounded
from ledger.scoring.core.paired import PairedTests, Shared
from support.histories import Scenario, plan_of

SETTINGS = Scenario.of(plan_of()).design.inference

# Nine blocks of 4 and a part, in batches of 8.
ORIGINS, LENGTH = 38, 4


def compare(*paired_at, **terms):
    """The counts and p-value of each horizon and then of `primary`, given where each horizon has pairs."""
    losses = np.full((ORIGINS, len(paired_at)), np.nan)
    for column, places in enumerate(paired_at):
        losses[places, column] = np.array(places) + 1
    tests = PairedTests(
        np.ones((ORIGINS, 1), bool), MOVING_BLOCK_V1, SETTINGS._replace(block_length=LENGTH, **terms), 10
    )
    table = tests.compare(losses, np.zeros_like(losses), with_primary=True)
    return {name: rows[:, 0].tolist() for name, rows in table.items()}


def ran(table):
    return (~np.isnan(table["p_value"])).tolist()


@pytest.mark.parametrize(
    ("enough", "too_few", "minimum_pairs", "minimum_blocks"),
    [
        pytest.param([0, 1, 8], [0, 8], 3, 1, id="pairs"),
        pytest.param([0, 4, 8], [0, 3, 8], 1, 3, id="blocks"),
        pytest.param([0, 35], [0, 36], 1, 2, id="complete blocks"),
        pytest.param([7, 8], [0, 7], 1, 1, id="batches"),
    ],
)
def test_a_test_runs_at_each_minimum_and_not_below_it(enough, too_few, minimum_pairs, minimum_blocks):
    table = compare(enough, too_few, minimum_pairs=minimum_pairs, minimum_blocks=minimum_blocks)
    assert ran(table) == [True, False, False]


def test_primary_weighs_horizons_alike_and_keeps_its_numbers_when_blocked():
    table = compare([0, 4, 8, 16], [19], minimum_pairs=2)
    assert (table["difference"], ran(table)) == ([8, 20, 14], [True, False, False])
    assert [table[count][-1] for count in ("pairs", "blocks", "batches")] == [1, 1, 1]


def test_a_test_that_no_replicate_reaches_is_blocked():
    table = compare([0, 36], list(range(ORIGINS)), minimum_pairs=1, minimum_blocks=1, replicates=1, seed=2)
    assert ran(table) == [False, True, False]


def test_wild_losses_leave_each_stratum_the_bounds_that_it_has_alone():
    chance, origins = np.random.default_rng(1), 8760
    regimes = chance.integers(0, 2, origins)
    regimes[220:260] = 2  # so rare that some replicates miss it
    strata = np.column_stack([np.ones(origins, bool), *(regimes == each for each in range(3))])
    ours, theirs = rounded(chance.random((origins, 1)) / 100), rounded(700 + chance.random((origins, 1)) / 100)
    terms = SETTINGS._replace(replicates=2000, minimum_pairs=1, minimum_blocks=1)
    together, alone = (
        PairedTests(each, MOVING_BLOCK_V1, terms, 812).compare(ours, theirs, with_primary=False)["adjusted_high"][0, -1]
        for each in (strata, strata[:, -1:])
    )
    assert np.isfinite(together) and together == alone


@pytest.mark.parametrize("gaps", [0, 3, 300])
@pytest.mark.parametrize("scale", [0.01, 900])
def test_sharing_each_models_sums_changes_no_bit(gaps, scale):
    chance, origins = np.random.default_rng(gaps), 2000
    regimes = chance.integers(0, 2, origins)
    strata = np.column_stack([np.ones(origins, bool), regimes == 0, regimes == 1])
    ours, theirs, yardstick = losses = rounded(scale * chance.random((3, origins, 2)))
    losses.flat[chance.integers(0, losses.size, gaps)] = np.nan
    tests = PairedTests(
        strata, MOVING_BLOCK_V1, SETTINGS._replace(replicates=200, minimum_pairs=1, minimum_blocks=1), 9
    )
    shared = Shared(ours, yardstick), Shared(theirs, yardstick)
    alone, together = (tests.compare(ours, theirs, with_primary=True, shared=each) for each in (None, shared))
    assert bool(shared[0].sums) == (gaps < 300 and scale < 1)
    assert all(np.isfinite(alone[name]).all() and (alone[name] == together[name]).all() for name in alone)
