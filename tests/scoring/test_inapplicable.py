"""Under `moving-block/v2`, a test that the comparator leaves no way to run gates nothing."""

from dataclasses import replace

import pytest

from ledger.entries.terms import CHAMPION, MOVING_BLOCK_V1, MOVING_BLOCK_V2, PERSISTENCE
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.judging import Judging
from support.histories import Scenario, plan_of

EMPTY = Scenario.of(plan_of(400), horizons=(2, 4), comparators=(CHAMPION, PERSISTENCE))
SKILLED, NOISY = EMPTY.forecasts(0.9, 0.0001), EMPTY.forecasts(0, 0.003, seed=1)


def points_only(rows):
    return [row._replace(quantiles=(float("nan"),) * 3) for row in rows]


def judged(method, new, old):
    return Judging(replace(EMPTY.committing(new=new, old=old), method=method).history)


@pytest.mark.parametrize("old", [EMPTY.forecasts(0, 0), points_only(NOISY)], ids=["no change", "no quantiles"])
def test_a_champion_that_gives_no_direction_or_interval_does_not_hold_a_candidate_back(old):
    before, after = (judged(method, SKILLED, old) for method in (MOVING_BLOCK_V1, MOVING_BLOCK_V2))
    assert [each.verdict().results[0].finding for each in (before, after)] == ["inconclusive", ELIGIBLE]
    assert before.tests == after.tests


def test_a_candidate_cannot_excuse_itself():
    flat_at_two = [flat if row.horizon == 2 else row for row, flat in zip(SKILLED, EMPTY.forecasts(0, 0), strict=True)]
    for new in (points_only(SKILLED), flat_at_two):
        assert judged(MOVING_BLOCK_V2, new, NOISY).verdict().results[0].finding == "inconclusive"
