"""Finding the study that a table or a hub implies."""

import json
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import RefusedError
from ledger.ingest.contests import read_contest
from ledger.ingest.forecasts.keys import given_origin
from ledger.ingest.options import ContestOptions, ForecastOptions
from ledger.times import show_instant
from support.fuzz import spliced
from support.submissions import LEVELS, cross_validation, write_hub

DAYS = pd.date_range("2024-01-01", periods=40)


def read(source, **options):
    return read_contest(source, ContestOptions(**options))


def misses(contest, model):
    """Each point less the outcome at its key, in the order of the keys."""
    design, rows = contest.design, contest.rows[model]
    keys = design.keys
    targets = keys.origin_of(rows.keys) + np.array(keys.horizons)[keys.horizon_place(rows.keys)]
    return (rows.values[:, 0] - contest.grid[targets - design.history_start, keys.series_place(rows.keys)]).tolist()


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (pd.date_range("2024-01-01", periods=20, freq="15min"), "15min"),
        (pd.date_range("2024-01-01 00:37", periods=20, freq="2h"), "2h"),
        (pd.date_range("2024-01-01 18:00", periods=20, freq="h"), "1h"),
        (pd.date_range("2024-03-25", periods=20, tz="Europe/Berlin").astype(str), "1d"),
        (pd.date_range("2024-03-25", periods=20, tz="Europe/Berlin"), "listed"),
        (pd.date_range("1890-01-01", periods=20), "1d"),
        (pd.date_range("2024-01-01", periods=20, freq="W-SUN"), "1w"),
        (pd.date_range("1949-01-01", periods=20, freq="MS"), "1mo"),
        (pd.date_range("2023-07-01", periods=20, freq="ME"), "1mo"),
        (pd.date_range("1960-01-01", periods=20, freq="QE"), "3mo"),
        (pd.date_range("1960-01-01", periods=20, freq="YS"), "12mo"),
        (pd.bdate_range("2024-01-01", periods=20), "listed"),
        (range(20), "1min"),
        (range(1905, 1925), "1min"),
    ],
)
@pytest.mark.parametrize("apart", [False, True], ids=["own actuals", "outcomes apart"])
def test_each_calendar_is_found_and_each_forecast_meets_its_outcome(times, step, apart):
    table, outcomes = cross_validation(times, cutoffs=(5, 9, 13)), None
    if apart:
        rows = [(name, times[at], 100.0 * place + at) for place, name in enumerate(["06", "6"]) for at in range(20)]
        table, outcomes = table.drop(columns="y"), pd.DataFrame(rows, columns=["unique_id", "ds", "y"])
    contest = read(table, outcomes=outcomes)
    assert contest.protocol["calendar"]["step"] == step
    assert (contest.design.keys.series, contest.design.horizons) == (("06", "6"), (1, 2))
    assert (misses(contest, "good"), misses(contest, "bad")) == ([1] * 12, [-10, -20] * 6)
    assert (contest.design.champion, contest.design.loss) == ("baseline:no_change", "absolute_error")


@given(
    cutoffs=st.lists(st.sets(st.integers(3, 8), min_size=1), min_size=1, max_size=3),
    horizons=st.sets(st.integers(-2, 3)),
    seed=st.integers(0, 99),
)
@settings(max_examples=30)
def test_every_row_lands_on_a_planned_key_whatever_the_cutoffs_and_the_order(cutoffs, horizons, seed):
    horizons = sorted({1, *horizons})
    parts = [cross_validation(DAYS, sorted(each), horizons, [f"s{n}"]) for n, each in enumerate(cutoffs)]
    contest = read(pd.concat(parts).sample(frac=1, random_state=seed))
    rows, keys = contest.rows["bad"], contest.design.keys
    assert keys.planned().ravel()[rows.keys].all()
    assert len(rows) == sum(map(len, cutoffs)) * len(horizons)
    assert misses(contest, "bad") == [-10 * horizons[place] for place in keys.horizon_place(rows.keys)]


@pytest.mark.parametrize("others", [(9, 11), (8, 11, 14), (6, 9), (4, 7, 10, 13), (7,)])
def test_series_with_different_cutoffs_lack_no_key(others):
    ours = (5, 7) if others == (9, 11) else (5, 8, 11)
    table = pd.concat([cross_validation(DAYS, ours, series=["a"]), cross_validation(DAYS, others, series=["b"])])
    contest = read(table)
    assert np.flatnonzero(contest.design.keys.planned()).tolist() == contest.rows["good"].keys.tolist()


def test_monthly_series_among_daily_ones_are_pointed_out():
    months = pd.date_range("2024-01-01", periods=12, freq="MS")
    daily = cross_validation(pd.date_range("2024-01-01", periods=300), range(0, 290, 2), series=["a"])
    table = pd.concat([daily, cross_validation(months, series=["b"])])
    assert "'b' has no horizon below 30" in " ".join(read(table).notes)
    assert "no horizon" not in " ".join(read(cross_validation(months)).notes)


def with_band(table, model, *widths):
    sides = {"lo": -1, "hi": 1}
    return table.assign(**{f"{model}-{x}-{w}": table[model] + sign * w for w in widths for x, sign in sides.items()})


def test_models_are_ranked_on_the_levels_that_they_share_and_a_bare_point_stands_for_each():
    table = cross_validation(DAYS).assign(plain=7.0)
    contest = read(with_band(with_band(table, "good", 80, 95), "bad", 80))
    assert (contest.design.loss, contest.design.levels) == ("wis", (0.1, 0.9))
    assert contest.rows["good"].values[0].tolist() == [7, -73, 87]
    assert (contest.rows["plain"].values == 7).all()
    assert all(words in " ".join(contest.notes) for words in ("levels 0.025, 0.975", "plain has no quantiles"))
    by_points = read(with_band(table, "good", 80), loss="mae")
    assert np.isnan(by_points.rows["plain"].values[:, 1:]).all()


def test_models_that_share_no_level_are_ranked_on_their_points():
    contest = read(with_band(with_band(cross_validation(DAYS), "good", 95), "bad", 80))
    assert (contest.design.loss, contest.design.levels) == ("absolute_error", ())


def test_probabilities_take_the_brier_score_and_small_counts_do_not():
    table = cross_validation(DAYS).assign(y=lambda t: t.y % 2, good=0.25, bad=1.0)
    design = read(table).design
    assert (design.loss, design.target.domain, design.champion) == ("brier", "binary", "baseline:past_frequency")
    assert read(table.assign(bad=1.5)).design.loss == "absolute_error"


def test_an_empty_cell_is_a_forecast_that_was_not_made():
    table = cross_validation(DAYS)
    table.loc[0, "bad"] = np.nan
    assert [len(rows) for rows in read(table).rows.values()] == [8, 7]


def test_a_long_table_dated_by_the_day_of_its_making_counts_horizons_from_its_targets():
    rows = [
        {"model": model, "location": "DE", "target_type": kind, "forecast_date": made + pd.Timedelta(weeks=n)}
        | {"target_end_date": pd.Timestamp("2021-05-01") + pd.Timedelta(weeks=n + h), "horizon": h}
        | {"quantile_level": level, "predicted": n + h + 4 * level, "observed": n + h}
        for model, made in {"a": pd.Timestamp("2021-05-02"), "b": pd.Timestamp("2021-05-03")}.items()
        for kind in ("Cases", "Deaths")
        for n in range(3)
        for h in (1, 2)
        for level in LEVELS
    ]
    with pytest.raises(RefusedError, match="Cases, Deaths; choose one with --select"):
        read(rows)
    contest = read(rows, select="Cases", baseline="b")
    assert (len(contest.design.schedule), contest.design.levels, contest.design.models) == (3, LEVELS, ("b", "a"))
    assert misses(contest, "a") == [2] * 6


def test_a_table_of_local_days_with_no_origins_has_days_of_23_hours_and_of_25():
    hours = pd.date_range("2023-03-25", "2023-10-30 23:00", freq="h", tz="Europe/Berlin")
    table = pd.DataFrame({"time": hours.tz_localize(None), "Real price": np.arange(len(hours)) - 9.0})
    contest = read(table.assign(model_a=table["Real price"] + 2), timezone="Europe/Berlin")
    assert {*contest.design.keys.planned().sum(axis=1)[:-1].tolist()} == {23, 24, 25}
    assert misses(contest, "model_a") == [2] * len(hours)


@pytest.mark.parametrize("times", [DAYS, pd.bdate_range("2024-01-01", periods=40)])
@pytest.mark.parametrize(
    ("horizons", "expected", "rounds"), [(None, (1,), 40), ("5", (5,), 40), ("1-4", (1, 2, 3, 4), 10)]
)
def test_the_horizons_of_a_table_with_no_origins_are_the_users_to_say(times, horizons, expected, rounds):
    contest = read(pd.DataFrame({"date": times, "actual": range(40), "mine": range(3, 43)}), horizons=horizons)
    assert (contest.design.horizons, len(contest.design.schedule)) == (expected, rounds)
    assert misses(contest, "mine") == [3] * 40
    assert "gives no origins" in " ".join(contest.notes)


def test_origins_that_are_closes_meet_bars_that_are_stamped_with_their_opens():
    hours = pd.date_range("2024-01-01", periods=30, freq="h", tz="UTC")
    table = pd.DataFrame({"origin_at": hours[5:9], "horizon_hours": 2, "predicted_price": [107.0, 108, 109, 110]})
    bars = pd.DataFrame({"date": hours, "close": np.arange(30.0) + 101})
    with pytest.raises(RefusedError, match="which end of a bar"):
        read(table, outcomes=bars)
    assert misses(read(table, outcomes=bars, label="open"), "forecast") == [0] * 4
    for values in ("close", "value"):
        assert misses(read(table, outcomes=bars.set_axis(["open_time", values], axis=1)), "forecast") == [0] * 4


def test_models_may_be_named_mean_and_median_and_outcomes_may_be_true_and_false():
    contest = read(pd.DataFrame({"date": DAYS[:2], "outcome": [True, False], "Mean": 0.5, "Median": 0.25, "Own": 1}))
    assert [misses(contest, model) for model in contest.rows] == [[-0.5, 0.5], [-0.75, 0.25], [0, 1]]


def test_a_column_that_numbers_its_rows_is_no_model_and_a_feature_is_doubted():
    table = cross_validation(DAYS).assign(
        window=1, store_id=7, month=1, abs_error=1.0, good_lower=0.0, rolling_window=lambda t: t.y
    )
    contest = read(table.assign(temperature=-40.0))
    assert [*contest.rows] == ["good", "bad", "rolling_window", "temperature"]
    assert "no forecast: temperature." in " ".join(contest.notes)
    assert [*read(table, select=["good", "window"]).rows] == ["good", "window"]


def test_select_takes_series_and_models_and_keeps_the_baseline():
    contest = read(cross_validation(DAYS).assign(third=1.0), select=["6", "third"], baseline="bad", horizons=[2])
    assert (contest.design.keys.series, contest.design.models) == (("6",), ("bad", "third"))
    assert misses(contest, "bad") == [-20] * 2


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: pd.concat([t, t[:1].assign(good=0.0)]), {}, "rows 1 and 9 conflict"),
        (lambda t: pd.concat([t, t[:1].assign(y=0.0)]), {}, "has both 6 and 0"),
        (
            lambda t: pd.concat(
                [cross_validation(DAYS, range(38), series="abcdefghijklmnopqrstuvwxyz"), t, t[:1].assign(y=0.0)]
            ),
            {},
            "two different outcomes|has both",
        ),
        (lambda t: t.drop(columns="y"), {}, "no column of outcomes"),
        (lambda t: t.rename(columns={"y": "real"}).assign(truth=1), {}, "could hold the outcomes"),
        (lambda t: t.assign(horizon=1), {}, "not exactly cutoff plus horizon"),
        (lambda t: t.assign(bad=["1,234", *"1234567"]), {}, "more than one way"),
        (lambda t: t.assign(y=-t.y), {"transform": "log1p"}, "log1p cannot take it"),
        (lambda t: t.assign(y=t.y + 1), {"outcomes": cross_validation(DAYS, range(9))}, "one tick away"),
        (lambda t: t, {"select": "god"}, "matches nothing"),
        (lambda t: t, {"baseline": "god"}, "not one of its models"),
        (lambda t: t, {"horizons": "7-9"}, "its own, which are 1,2"),
        (lambda t: t, {"loss": "wis"}, "needs quantiles"),
        (lambda t: t, {"loss": "brier"}, "--transform rise"),
        (lambda t: t, {"loss": "mape"}, "must be one of"),
        (lambda t: t[:4], {"outcomes": [{"unique_id": 6, "ds": x, "y": 1} for x in DAYS]}, "'06' is not '6'"),
        (lambda t: t[:4], {"outcomes": [{"ds": x, "y": 1} for x in DAYS[:3]]}, "none of its targets"),
    ],
)
def test_what_is_unclear_or_conflicting_is_refused(change, options, message):
    with pytest.raises(RefusedError, match=message):
        read(change(cross_validation(DAYS)), **options)


@pytest.mark.parametrize("apart", [False, True], ids=["own actuals", "outcomes apart"])
def test_a_table_with_horizons_and_no_times_is_told_what_it_lacks(apart):
    outcomes = pd.DataFrame({"ds": DAYS, "y": 1.0}) if apart else None
    with pytest.raises(RefusedError, match=r"needs a column of origins or of targets.*--column origin=NAME"):
        read(pd.DataFrame({"horizon": [1, 2], "forecast": 2.0, "y": 3.0}), outcomes=outcomes)


def test_an_origin_from_before_1970_is_a_date_or_a_time():
    design = read(cross_validation(pd.date_range("1960-01-01", periods=40))).design
    ticks = {given_origin(ForecastOptions(origin=text), design) for text in ("1960-01-09", "1960-01-09T00:00:00Z")}
    assert [*map(design.calendar.show, ticks)] == ["1960-01-09T00:00:00Z"]


def test_a_study_past_the_limits_is_refused_before_its_arrays_are_made():
    days = pd.date_range("1900-01-01", periods=11_001)
    table = pd.DataFrame({"unique_id": range(11_000), "cutoff": days[:-1], "ds": days[1:], "y": 1.0, "mine": 2.0})
    with pytest.raises(RefusedError, match="over the limit"):
        read(table)


def test_a_hub_gives_its_required_target_its_levels_and_its_due_dates(tmp_path):
    contest = read(write_hub(tmp_path))
    design = contest.design
    assert (design.keys.series, design.horizons, design.levels) == (("06", "US"), (0, 1), LEVELS)
    assert show_instant(design.schedule.deadline(0)) == "2024-02-01T04:59:00Z"  # Wednesday night in New York
    assert (misses(contest, "team-close"), misses(contest, "team-far")) == ([0] * 12, [10] * 12)
    assert {"Left out 6 rows of other output types.", "Left out 78 rows with another target."} <= {*contest.notes}
    assert misses(read(tmp_path, select=["deaths", "US"]), "team-close") == [54, 55, 55, 56, 56, 57]


def test_outcomes_that_name_no_target_serve_only_a_hubs_usual_one(tmp_path):
    path = write_hub(tmp_path) / "target-data/time-series.csv"
    pd.read_csv(path, dtype=str).query("target == 'cases'").drop(columns="target").to_csv(path, index=False)
    assert misses(read(tmp_path), "team-far") == [10] * 12
    with pytest.raises(RefusedError, match="does not say that it holds 'deaths'"):
        read(tmp_path, select="deaths")


def edit_hub(folder, table, task):
    """Change each table of a hub, and replace each of its tasks with a list."""
    for path in folder.rglob("*.csv"):
        table(pd.read_csv(path, dtype=str, keep_default_na=False)).to_csv(path, index=False)
    config = json.loads((path := folder / "hub-config/tasks.json").read_text())
    config["rounds"][0]["model_tasks"] = [new for old in config["rounds"][0]["model_tasks"] for new in task(old)]
    path.write_text(json.dumps(config))


@pytest.mark.parametrize(("place", "group"), [("location", "age_group"), ("region", "strain")])
def test_a_hubs_other_task_ids_narrow_its_outcomes_too(tmp_path, place, group):
    def table(rows):
        rows = rows.rename(columns={"location": place})
        return pd.concat([rows.assign(**{group: "old"}), rows.assign(**{group: "young", rows.columns[-1]: 7})])

    def task(old):
        ids = {name.replace("location", place): values for name, values in old["task_ids"].items()}
        return [old | {"task_ids": ids | {group: {"optional": [value]}}} for value in ("old", "young")]

    edit_hub(write_hub(tmp_path), table, task)
    with pytest.raises(RefusedError, match=f"several values of {group}"):
        read(tmp_path)
    assert [misses(read(tmp_path, select=value), "team-far") for value in ("old", "young")] == [[10] * 12, [0] * 12]
    outcomes = pd.read_csv(tmp_path / "target-data/time-series.csv", dtype=str).query(f"{group} == 'young'")
    with pytest.raises(RefusedError, match="the forecasts are of 'old'"):
        read(tmp_path, select="old", outcomes=outcomes)


def test_a_hubs_weeks_are_not_counted_in_the_days_of_its_outcomes(tmp_path):
    def task(old):
        del old["task_ids"]["target_end_date"]
        old["target_metadata"][0]["time_unit"] = "week"
        return [old]

    edit_hub(write_hub(tmp_path), lambda rows: rows, task)
    assert misses(read(tmp_path), "team-far") == [10] * 12
    with pytest.raises(RefusedError, match="steps of 1w"):
        read(tmp_path, outcomes=pd.DataFrame({"date": pd.date_range("2024-01-01", periods=90), "06": 1, "US": 2}))


def test_a_fault_in_a_hub_names_its_file_and_row(tmp_path):
    path = max(write_hub(tmp_path).glob("model-output/team-far/*"))
    lines = path.read_text().splitlines()
    path.write_text("\n".join([*lines, lines[1] + "1", ""]))
    with pytest.raises(RefusedError, match=f"rows 2 of team-far/{path.name} and 28 of team-far/{path.name} conflict"):
        read(tmp_path)


@pytest.mark.parametrize(
    "part", ["table.csv", "hub-config/tasks.json", "model-output/team-far/2024-02-03-team-far.csv"]
)
def test_a_mangled_file_is_read_or_refused(tmp_path, part):
    with_band(cross_validation(DAYS), "good", 80).to_csv(write_hub(tmp_path) / "table.csv", index=False)

    @given(spliced((tmp_path / part).read_bytes()))
    def attempt(data):
        (tmp_path / part).write_bytes(data)
        with suppress(RefusedError):
            contest = read(tmp_path / part if part == "table.csv" else tmp_path)
            assert all(0 <= rows.keys[0] <= rows.keys[-1] < len(contest.design.keys) for rows in contest.rows.values())

    attempt()


def test_a_horizon_that_whole_models_leave_out_is_pointed_out():
    rows = [
        {"cutoff": DAYS[at], "ds": DAYS[at + ahead], "y": at + ahead, "one": 20, "other": 21 if ahead > 1 else None}
        for at in (18, 20, 22)
        for ahead in (1, 2, 3)
    ]
    table, advice = pd.DataFrame(rows), "by 1 of the 2 models: 1. To rank the models without those, pass --horizons 2"
    assert advice in " ".join(read(table).notes)
    assert "not given by" not in " ".join(read(table, horizons="2-3").notes)
