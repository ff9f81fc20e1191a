"""Which closes a study reads."""

import math

import numpy as np
import pytest

from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast, random_walk
from support.histories import Scenario, plan_of

CLOSES = random_walk(FIRST_ORIGIN - START + 12 + max(HORIZONS))
THROUGH = FIRST_ORIGIN + 20  # the last close that registration sees
HOLES = FIRST_ORIGIN - 30, FIRST_ORIGIN + 5, THROUGH - 1
LATER = {hour: close for hour, close in CLOSES.items() if hour > THROUGH}


@pytest.fixture
def study(desk):
    desk.start_study(12, {hour: x for hour, x in CLOSES.items() if hour <= THROUGH and hour not in HOLES})
    desk.commit([forecast(offset, h) for offset in range(12) for h in HORIZONS])
    return desk


def scored(desk):
    return {name: part for name, part in desk.json("score", "trial").items() if name not in ("log", "price_revisions")}


def test_a_close_filled_in_inside_the_registered_span_changes_nothing(study):
    before = scored(study)
    study.add_prices({hour: CLOSES[hour] for hour in HOLES})
    assert scored(study) == before
    assert study.json("score", "trial")["price_revisions"] == {"revised": 0, "logged_too_late": 3, "largest": []}


def test_a_revised_close_changes_nothing_inside_the_span_or_after_it(study):
    study.add_prices(LATER)
    before, size = scored(study), study.json("score", "trial")["log"]["size"]
    study.add_prices({hour: CLOSES[hour] * 1.01 for hour in (FIRST_ORIGIN, THROUGH, THROUGH + 1)})
    assert study.json("score", "trial")["log"]["size"] == size + 1
    assert study.json("score", "trial")["price_revisions"]["revised"] == 3
    assert scored(study) == before


def test_a_close_revised_before_registration_still_does_not_stand(desk):
    desk.start_study(1, CLOSES, name="earlier")
    desk.add_prices({FIRST_ORIGIN: CLOSES[FIRST_ORIGIN] * 1.01})
    desk.run("study", "register", desk.study_file(1))
    assert scored(desk)["summaries"] == desk.json("score", "earlier")["summaries"]


def test_closes_after_the_registered_span_count(study):
    before = scored(study)["models"]["new"]["counts"]["scored"]
    study.add_prices(LATER)
    # Each is the target of one key at 16 hours, and the first belongs to the origin that has no close.
    assert scored(study)["models"]["new"]["counts"]["scored"] == before + len(LATER) - 1


def test_the_first_close_after_the_registered_span_counts(desk):
    desk.start_study(1, {hour: x for hour, x in CLOSES.items() if hour < FIRST_ORIGIN + 16})
    desk.add_prices(CLOSES)
    assert scored(desk)["totals"]["counts"]["ineligible"] == 0


def test_the_span_includes_the_last_target_even_if_only_a_later_close_was_known(desk):
    desk.start_study(1, {hour: x for hour, x in CLOSES.items() if hour != FIRST_ORIGIN + 16})
    desk.add_prices(CLOSES)
    assert scored(desk)["models"]["new"]["counts"]["ineligible"] == 1


def test_another_series_is_never_read(study):
    before = scored(study)
    study.run("outcomes", "add", study.prices_file(CLOSES), "--series", "ethusd")
    assert scored(study) == before


def test_a_gap_is_bridged_for_features_but_not_for_outcomes():
    scenario = Scenario.of(plan_of()).without(START + 2)
    observed, closes = scenario.observed, scenario.closes
    assert observed.steps[2:4] == pytest.approx([0, math.log(closes[START + 3] / closes[START + 1])])
    assert np.isnan(observed.returns(np.array([0, 2]))).tolist() == [[True, False, False, False], [True] * 4]
