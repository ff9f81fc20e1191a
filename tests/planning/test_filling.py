import numpy as np
import pytest

from ledger.scoring.core.observations import Observations
from ledger.scoring.core.strata import price_strata
from ledger.scoring.planning.filling import filling
from ledger.scoring.planning.rehearsal import on_past_prices
from ledger.study.outcomes import grid_of
from support.histories import FIRST, Scenario, plan_of


@pytest.mark.parametrize(("pairs", "blocks"), [(1, 1), (30, 2), (5, 12), (300, 8)])
@pytest.mark.parametrize("gaps", [(), range(FIRST, FIRST + 500, 7)])
def test_the_wait_from_each_start_is_that_of_a_plain_count(pairs, blocks, gaps):
    terms = {"horizons": (3,), "block_length": 24, "minimum_pairs": pairs, "minimum_blocks": blocks}
    scenario = Scenario.of(plan_of(700), **terms).without(*gaps)
    past = on_past_prices(scenario.design, scenario.closes)
    strata = np.column_stack([*price_strata(Observations.of(grid_of(scenario.closes, past), past), past).values()])
    rows = [row * ({t, t + 3} <= scenario.closes.keys()) for t, row in zip(past.schedule.origins, strata, strict=True)]
    days = [sum(map(np.int64, rows[first : first + 24])) for first in range(0, len(rows) - 23, 24)]

    def wait(start):
        seen = held = np.zeros(strata.shape[1], int)
        length = 0
        while min(seen) < pairs or min(held) < blocks:
            day = days[(start + length) % len(days)]
            seen, held, length = seen + day, held + (day > 0), length + 1
        return length

    waits, found = sorted(map(wait, range(len(days)))), filling(scenario.design, scenario.closes)
    assert found.origins_needed.tolist() == [24 * wait(start) for start in range(len(days))]
    assert found.days(1) == waits[-1]
    assert found.chance(24 * waits[0]) == waits.count(waits[0]) / len(waits)
    assert found.chance(24 * waits[0] - 1) == 0


def test_flat_prices_never_fill():
    scenario = Scenario.of(plan_of(700))
    found = filling(scenario.design, dict.fromkeys(scenario.closes, 5.0))
    assert (found.days(0.5), found.chance(10**9), min(found.shares.values())) == (None, 0, 0)


def test_scattered_gaps_cost_many_horizons_no_more_than_one():
    scenario = Scenario.of(plan_of(900), horizons=tuple(range(1, 41)))
    whole = filling(scenario.design, scenario.closes)
    holed = filling(scenario.design, scenario.without(*range(FIRST, FIRST + 900, 50)).closes)
    assert min(holed.shares.values()) > 0.8 * min(whole.shares.values()) > 0
