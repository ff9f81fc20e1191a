"""The status of an attempt, from the command that commits it to the report."""

import pytest

from ledger.entries.terms import SEASONAL_NAIVE
from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast, random_walk

ORIGIN = show_hour(FIRST_ORIGIN)
JUST_AFTER = ORIGIN.replace("Z", ".000001Z")
PROVENANCE = {
    "input_available_at": ORIGIN,
    "selection_data_through": ORIGIN,
    "vintage_id": "btcusd",
    "vintage_sha256": "ab" * 32,
}
NO_OUTCOME = "ineligible", "the close at the origin or the target is absent"
NOT_COMMITTED = "missing", "nothing was committed"
BAD_PRICE = "failed", "the price is not finite and positive"
BAD_QUANTILE = "failed", "a quantile is not finite and positive"
DESCENDING = "failed", "the quantiles descend"
# In order of precedence.
FAULTS = [
    ({"status": "failed"}, ("failed", "declared by the team")),
    ({"status": "abstained"}, ("abstained", "declared by the team")),
    ({"input_available_at": JUST_AFTER}, ("ineligible", "input_available_at is after the origin")),
    ({"selection_data_through": JUST_AFTER}, ("ineligible", "selection_data_through is after the origin")),
    ({"vintage_id": "ethusd"}, ("ineligible", "vintage_id is not the study's series")),
    ({"predicted_price": 0}, BAD_PRICE),
    ({"q50": 0}, BAD_QUANTILE),
    ({"q10": 3, "q90": 2}, DESCENDING),
]


CONFIRM = f"--confirm={forecast()['origin_at']}"  # these values are far from any price


def start(desk, absent=()):
    """A study of one origin, without the closes that lie so many hours from it."""
    closes = random_walk(FIRST_ORIGIN - START + 20)
    return desk.start_study(1, {hour: x for hour, x in closes.items() if hour - FIRST_ORIGIN not in absent})


def totals(desk, model="new"):
    return desk.json("score", "trial")["models"][model]


def reasons(desk, model="new"):
    return {(each["status"], each["reason"]): each["count"] for each in totals(desk, model)["reasons"]}


def commit_each(desk, changes):
    desk.commit([forecast(0, h) | each for h, each in zip(HORIZONS, changes, strict=False)], CONFIRM)


@pytest.mark.parametrize("place", range(len(FAULTS)), ids=[": ".join(fault) for _, fault in FAULTS])
def test_a_fault_decides_alone_and_ahead_of_every_later_one(desk, place):
    columns, (status, reason) = FAULTS[place]
    later = {name: cell for others, _ in FAULTS[place + 1 :] for name, cell in others.items()}
    commit_each(start(desk), [columns, later | columns, {}, {}])
    model = totals(desk)
    assert model["reasons"] == [{"status": status, "reason": reason, "count": 2}]
    assert (model["counts"][status], model["counts"]["scored"]) == (2, 2)


@pytest.mark.parametrize(
    ("changes", "fault"),
    [
        ([{"predicted_price": cell} for cell in (-1, "inf", "nan", "")], BAD_PRICE),
        ([{"q10": -1}, {"q90": "inf"}, {"q50": "nan"}, {"q10": "-inf"}], BAD_QUANTILE),
        ([dict(zip(["q10", "q50", "q90"], cells, strict=True)) for cells in ["213", "132", "32 ", " 32"]], DESCENDING),
    ],
)
def test_every_kind_of_invalid_value_fails(desk, changes, fault):
    commit_each(start(desk), changes)
    assert reasons(desk) == {fault: 4}


def test_equal_partial_or_extreme_values_and_inputs_at_the_origin_are_scored(desk):
    extreme = {"predicted_price": 5e-324, "q10": 5e-324, "q90": 1e308}
    commit_each(start(desk), [{"q10": 5, "q50": 5, "q90": 5}, {"q50": 5}, extreme, PROVENANCE])
    assert totals(desk)["counts"]["scored"] == 4


def test_a_key_with_no_row_is_missing(desk):
    commit_each(start(desk), [{}])
    assert reasons(desk) == {NOT_COMMITTED: 3}


def test_an_absent_origin_comes_before_every_other_status(desk):
    commit_each(start(desk, absent=[0]), [{}, {"status": "abstained"}, {"predicted_price": 0}])
    assert reasons(desk) == reasons(desk, SEASONAL_NAIVE) == {NO_OUTCOME: 4}


def test_an_absent_target_is_never_filled_in(desk):
    commit_each(start(desk, absent=[4]), [{}] * 4)
    assert reasons(desk) == {NO_OUTCOME: 1}


def test_the_seasonal_baseline_is_missing_where_yesterdays_bar_is_absent(desk):
    counts = totals(start(desk, absent=[4 - 24]), SEASONAL_NAIVE)["counts"]
    assert (counts["missing"], counts["scored"]) == (1, 3)


def test_a_retry_replaces_a_declared_failure_whatever_it_holds(desk):
    commit_each(start(desk), [{"status": "failed", "reason": "disk"}] * 4)
    commit_each(desk, [{}, {"status": "abstained"}, {"predicted_price": 0}])
    assert reasons(desk) == {("failed", "declared by the team: disk"): 1, FAULTS[1][1]: 1, BAD_PRICE: 1}


def test_a_teams_own_reasons_are_kept_and_listed_by_count(desk):
    commit_each(start(desk), [{"status": "failed", "reason": why} for why in ("disk", "rain", "rain", "rain")])
    assert [(why, count) for (_, why), count in reasons(desk).items()] == [
        ("declared by the team: rain", 3),
        ("declared by the team: disk", 1),
    ]


def test_a_row_that_leaves_any_provenance_to_its_default_is_counted(desk):
    commit_each(start(desk), [PROVENANCE | {field: ""} for field in PROVENANCE])
    desk.commit([forecast(0, 2, **PROVENANCE), forecast(0, 4)], model="old")
    assert [totals(desk, model)["rows_with_default_provenance"] for model in ("new", "old")] == [4, 1]
