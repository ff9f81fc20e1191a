"""Libraries' tables of forecasts, and the permanent mistakes that are made with them."""

import re
import subprocess
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ledger.errors import RefusedError
from ledger.times import HOUR, show_hour
from support import SHARED, needs_shared
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast, random_walk
from support.exports import stamps, steps_of

ORIGIN = FIRST_ORIGIN + 5
OPENS = {"label": "open", "timezone": "UTC"}
OWN = ["origin_at", "horizon_hours", "predicted_price"]


@pytest.fixture
def steps(study):
    return steps_of(study.closes, ORIGIN)


@pytest.fixture
def cv(steps):
    return steps[["unique_id", "ds", "cutoff", "y"]].assign(new=steps.predicted_price)


def long_form(*outputs, **columns):
    key = {"origin_at": show_hour(ORIGIN), "horizon": 2, **columns}
    return [key | {"output_type": kind, "output_type_id": level, "value": value} for kind, level, value in outputs]


def values(read, model="new"):
    return np.nan_to_num(read.rows[model].values).tolist()


def with_terms(design, horizons=HORIZONS, quantiles=(0.1, 0.5, 0.9)):
    return replace(design, keys=replace(design.keys, horizons=horizons), levels=quantiles)


def test_each_of_the_studys_models_gets_its_own_columns(study, cv):
    table = cv.assign(**{"old": 40_001, "old-lo-80.0": 39_000, "old-lo-95": 38_000, "Theta": 1, "new-median": 40_002})
    read = study.read(table, model=None, **OPENS)
    assert values(read, "old") == [[40_001, 39_000, 0, 0]] * 4
    assert values(read) == [[cv.new[horizon - 1], 0, 40_002, 0] for horizon in HORIZONS]
    assert study.design.keys.origin_of(read.rows["new"].keys).tolist() == [ORIGIN] * 4
    assert read.notes == [
        "No column gives q50, q90, so some interval tests will be blocked.",
        "No column gives q10, q90, so some interval tests will be blocked.",
        "Left out 1 column of levels that the study does not use: old-lo-95.",
        "Left out 12 rows whose horizon is not in the protocol.",
        "Columns not read: Theta.",
    ]


@pytest.mark.parametrize(
    "name",
    [
        "q10",
        "Q10_usd",
        "q0.1",
        "quantile_10",
        "0.1",
        "0,1",
        "0.10000000149",
        "new-q-0.1",
        "new-q-10",
        "new_ql0.1",
        "new-lo-80",
    ],
)
def test_each_spelling_of_a_level_is_read(study, cv, name):
    table = cv if name.startswith("new") else cv.rename(columns={"new": "mean"})
    assert values(study.read(table.assign(**{name: 39_000}), **OPENS))[0][1:] == [39_000, 0, 0]


def test_a_fraction_of_a_percent_is_not_taken_for_the_median(study):
    row = forecast(**{"q0.5": 30_000})
    assert values(study.read([row | {"q90": 41_000}])) == [[40_000, 0, 0, 41_000]]
    assert values(study.read([row], with_terms(study.design, quantiles=(0.005, 0.5)))) == [[40_000, 30_000, 0]]


def test_our_own_point_goes_with_the_models_intervals(study):
    assert values(study.read([forecast(**{"new-lo-80": 39_000, "old-hi-80": 1})])) == [[40_000, 39_000, 0, 0]]


def test_a_hubs_nowcasts_are_left_out_and_counted(study):
    rows = [
        row
        for step in (-1, 0, 2)
        for row in long_form(("mean", "", 40_000 + step), horizon=step, target_at=show_hour(ORIGIN + step))
    ]
    read = study.read(rows)
    assert (values(read), read.notes) == (
        [[40_002, 0, 0, 0]],
        ["Left out 2 rows whose horizon is not in the protocol."],
    )


@pytest.mark.parametrize("code", ["Err:502", "-1.#IND00"])
def test_an_error_code_fails_only_its_own_row(study, code):
    assert study.read([forecast(0, 2, code), forecast(0, 4)]).rows["new"].values[:, 0].tolist() == [-np.inf, 40_000]


def test_one_origin_shows_another_market_in_a_study_of_few_horizons(study):
    rows = [forecast(0, horizon, 2000) for horizon in (1, 6, 24)]
    with pytest.raises(RefusedError, match="over 10 times"):
        study.read(rows, with_terms(study.design, horizons=(1, 6, 24)))


def test_small_percentages_show_in_their_quantiles_or_actuals(study, cv):
    with pytest.raises(RefusedError, match="percentages"):
        study.read([forecast(0, 2, 0.03, q10=-0.6, q90=0.7)], units="log-return")
    with pytest.raises(RefusedError, match="actuals are percentages"):
        study.read(cv.assign(y=100 * (cv.y / study.closes[ORIGIN] - 1), new=0.03), units="log-return", **OPENS)


def test_a_chosen_point_brings_its_quantiles(study, cv):
    table = cv.assign(**{"ETS": 40_001, "ETS-hi-80": 41_000, "new-hi-80": 1})
    for choice in ({"select": "ETS"}, {"column": {"predicted_price": "ETS"}}):
        assert values(study.read(table, **choice, **OPENS))[0] == [40_001, 0, 0, 41_000]


def test_one_of_several_series_is_chosen_and_the_others_are_counted(study, cv):
    table = pd.concat([cv.assign(unique_id="ETH", new=1, ds="junk"), cv])
    read = study.read(table, select="BTC", **OPENS)
    assert values(read) == values(study.read(cv, **OPENS))
    assert "Left out 16 rows of other series." in read.notes


def test_any_horizons_and_no_quantiles_will_do(study, steps):
    read = study.read(steps[[*OWN, "q10"]], with_terms(study.design, horizons=(1, 3, 72), quantiles=()))
    assert read.rows["new"].keys.tolist() == [15, 16]
    assert values(read) == [[steps.predicted_price[0]], [steps.predicted_price[2]]]
    long = long_form(("quantile", 0.5, 40_000), ("quantile", 0.9, 41_000))
    assert values(study.read(long, with_terms(study.design, quantiles=()))) == [[40_000]]


def test_the_long_form_is_gathered_and_what_it_has_besides_is_counted(study):
    outputs = [("quantile", "0.9", 41_000), ("mean", "NA", 40_001), ("quantile", 0.25, 1), ("sample", "a7", 2)]
    failure = long_form(("mean", "", ""), horizon=4, status="failed")
    read = study.read(long_form(*outputs, outputs[0], ("Quantile", 0.1, "NaN")) + failure)
    assert np.array_equal(read.rows["new"].values[0], [40_001, -np.inf, np.nan, 41_000], equal_nan=True)
    assert read.rows["new"].marks.tobytes() == b"vf"
    assert read.notes == [
        "Left out 2 rows whose level or output type the study does not use.",
        "Left out 1 row given twice.",
    ]
    both = long_form(("mean", "", 40_001), ("median", "", 40_002))
    assert values(study.read(both, select="median"))[0][0] == 40_002


def test_origin_is_the_instant_itself_under_either_label(study, cv):
    predicted = cv.drop(columns=["cutoff", "y"])
    by_close = predicted.assign(ds=predicted.ds + pd.Timedelta(hours=1))
    moment = datetime.fromtimestamp(ORIGIN * 3600, UTC)
    expected = values(study.read(cv, **OPENS))
    assert values(study.read(predicted, origin=moment, **OPENS)) == expected
    assert values(study.read(by_close, origin=show_hour(ORIGIN), label="close", timezone="UTC")) == expected


def test_a_frame_indexed_as_autogluons_is_read(study, cv):
    frame = cv.set_index(["unique_id", "ds"]).rename_axis(["item_id", "timestamp"])[["new"]].set_axis(["mean"], axis=1)
    read = study.read(frame, origin=show_hour(ORIGIN), **OPENS)
    assert values(read) == values(study.read(cv, **OPENS))


def test_a_commit_does_not_import_pandas(trial, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    table = steps_of(trial.closes, ORIGIN)[["unique_id", "cutoff", "ds", "y", "predicted_price"]].assign(q10=None)
    options = ["--study=trial", "--model=new", "--label=open", "--timezone=UTC"]
    process = trial.spawn("commit", "-", *options, stdin=subprocess.PIPE)
    result, imports = process.communicate(table.to_csv())
    assert "4 rows of new" in result and "pyarrow" in imports and " pandas" not in imports


def test_a_time_beside_our_own_columns_is_not_a_target(study):
    assert study.read([forecast(timestamp="yesterday")]).notes == ["Columns not read: timestamp."]


def test_inputs_and_forecasts_share_a_label_that_only_one_needs(trial):
    steps = steps_of(trial.closes, ORIGIN)
    file = trial.file("cv.csv", steps[["cutoff", "ds", "predicted_price"]].to_csv())
    inputs = trial.prices_file({ORIGIN: 2.5})
    options = ["--study=trial", "--model=new", "--label=open", "--timezone=UTC", "--dry-run"]
    assert f",{show_hour(ORIGIN)},,," in trial.run("commit", file, *options, "--inputs", inputs).stdout


def test_the_inputs_show_a_slip_that_a_table_without_actuals_cannot(study, cv):
    bars = [{"time": show_hour(hour - 1), "close": study.closes[hour]} for hour in range(ORIGIN - 9, ORIGIN + 1)]
    table = cv.drop(columns="y")
    assert study.read(table, inputs=bars, **OPENS).observed["input_available_at"] == ORIGIN * HOUR
    with pytest.raises(RefusedError, match=r"its closes match.*one hour later"):
        study.read(table, inputs=bars, label="close", timezone="UTC")


def every(hours, table):
    return table.assign(ds=table.cutoff + (table.ds - table.cutoff) * hours).drop(columns="y")


AT_ORIGIN = {"origin": show_hour(ORIGIN)}
MISTAKES = {
    "the wrong label": (lambda cv: cv, {"label": "close"}, "one hour later.*--label open"),
    "closes as opens": (
        lambda cv: cv.assign(ds=cv.ds + pd.Timedelta(hours=1), cutoff=cv.cutoff + pd.Timedelta(hours=1)),
        {},
        "one hour earlier.*--label close",
    ),
    "the wrong zone": (lambda cv: cv, {"timezone": "Asia/Tokyo"}, "9 hours later.*--timezone"),
    "no label": (lambda cv: cv, {"label": None}, f"--label open.*{show_hour(ORIGIN)}.*close, {show_hour(ORIGIN - 1)}"),
    "no origin": (lambda cv: cv.drop(columns="cutoff"), {}, f"--origin.*{show_hour(ORIGIN)} with --label open"),
    "another origin": (lambda cv: cv, {"origin": show_hour(ORIGIN + 1)}, "row 1, cutoff.*is not the --origin"),
    "an early origin": (lambda cv: cv[["ds", "new"]], {"origin": show_hour(ORIGIN - 1)}, "start 2 hours after"),
    "a step at the origin": (lambda cv: cv[["ds", "new"]], AT_ORIGIN | {"label": "close"}, "not after.*--label"),
    "an origin without a zone": (lambda cv: cv, {"origin": datetime(2024, 2, 1)}, "--origin.*with a zone"),
    "4-hour bars": (lambda cv: every(4, cv), {}, "steps are 4 hours apart"),
    "15-minute bars": (lambda cv: every(0.25, cv), {}, "row 1, ds.*not whole hours"),
    "steps that are not hours": (lambda cv: cv.assign(step=range(2, 18)), {}, "not exactly cutoff plus step"),
    "two series": (lambda cv: pd.concat([cv, cv.assign(unique_id="ETH")]), {}, "BTC, ETH; choose one with --select"),
    "a misspelt series": (lambda cv: cv, {"select": "BTX"}, "--select BTX matches nothing"),
    "another's columns": (lambda cv: cv, {"model": "old"}, "--select which one is old"),
    "two strangers": (lambda cv: cv.rename(columns={"new": "A"}).assign(B=1), {}, "A, B; say with --select"),
    "no model": (lambda cv: cv.rename(columns={"new": "A"}), {"model": None}, "pass --model"),
    "one level twice": (lambda cv: cv.assign(**{"new-lo-80": 1, "new-q-10": 2}), {}, "--column q10="),
    "an unknown role": (lambda cv: cv, {"column": {"guess": "new"}}, "Ours comes first"),
    "an absent column": (lambda cv: cv, {"column": {"q10": "low"}}, "no column low"),
    "unknown units": (lambda cv: cv, {"units": "returns"}, "--units must be price or log-return"),
    "prices as returns": (lambda cv: cv, {"units": "log-return"}, "look like prices"),
    "percentages": (lambda cv: cv.assign(new=-0.7), {"units": "log-return"}, "percentages"),
    "returns as prices": (lambda cv: cv.assign(new=0.0), {}, "--units log-return"),
    "log prices": (lambda cv: cv.assign(new=np.log(cv.new)), {}, "over 10 times"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_permanent_mistake_is_refused_with_its_remedy(study, cv, name):
    change, options, message = MISTAKES[name]
    with pytest.raises(RefusedError, match=message):
        study.read(change(cv), **OPENS | options)


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ([("mean", "", 4e4), ("quantile", 0.1, 39_000), ("quantile", 0.100000001, 39_001)], "conflict"),
        ([("mean", "", 4e4), ("median", "", 4e4)], "mean, median; choose one with --select"),
        ([("mean", "", 4e4), ("quantiles", 0.1, 4e4)], "row 2, output_type.*not one of"),
        ([("quantile", 0.1, 4e4)], "no point forecast"),
        ([("mean", "", 4e4), ("quantile", 10, 4e4)], "row 2, output_type_id.*from 0 to 1"),
    ],
)
def test_an_unclear_long_form_is_refused(study, outputs, message):
    with pytest.raises(RefusedError, match=message):
        study.read(long_form(*outputs))


def test_one_origin_price_can_show_a_slip(study):
    hour = max(range(FIRST_ORIGIN, FIRST_ORIGIN + 40), key=lambda h: abs(study.closes[h + 1] - study.closes[h]))
    with pytest.raises(RefusedError, match="one hour later"):
        study.read([forecast(hour - FIRST_ORIGIN, source_price_usd=study.closes[hour + 1])])


@pytest.mark.parametrize("level", [0.00002, 0.004, 0.08, 1.1, 3000])
def test_prices_and_returns_are_told_apart_at_any_price_level(study_with, level):
    study = study_with({hour: close * level / 40_000 for hour, close in random_walk(820).items()})
    returns = np.array([0.003, -0.002, 0.004, -0.001])
    prices = study.closes[FIRST_ORIGIN] * np.exp(returns)
    as_returns, as_prices = ([*map(forecast, [0] * 4, HORIZONS, column)] for column in (returns, prices))
    assert values(study.read(as_returns, units="log-return")) == values(study.read(as_prices))
    for rows, units in ((as_returns, "price"), (as_prices, "log-return")):
        with pytest.raises(RefusedError, match="--units"):
            study.read(rows, units=units)


def test_the_actuals_show_how_returns_were_counted(study, cv):
    summed = np.log(cv.y / study.closes[ORIGIN])
    options = OPENS | {"units": "log-return"}
    assert values(study.read(cv.assign(y=summed, new=0), **options))[0][0] == study.closes[ORIGIN]
    with pytest.raises(RefusedError, match="single hours"):
        study.read(cv.assign(y=summed.diff(), new=0), **options)
    with pytest.raises(RefusedError, match="one hour later"):
        study.read(cv.assign(y=summed, new=0), **options | {"label": "close"})


def test_a_return_starts_from_the_ledgers_close_then_the_tables_and_else_is_left_out(desk):
    desk.start_study(closes=random_walk(FIRST_ORIGIN - START + 1))
    rows = [forecast(0, 2, 0, origin_price=39_000), forecast(0, 4, "#N/A!"), forecast(1, 2, 0, origin_price=39_000)]
    unknown = forecast(2, 2, 0.001)
    assert "no close at" in desk.refused(*desk.commit_args([unknown]), "--units=log-return")
    result = desk.commit([*rows, unknown, forecast(3, status="abstained")], "--units=log-return", code=4)
    assert "ATTENTION: new: Left out 1 row" in result.stderr and "own origin price for 1 row" in result.stderr
    logged = [(row["predicted_price"], row["status"]) for row in desk.json("show", 6)["rows"]]
    assert logged == [(desk.closes[FIRST_ORIGIN], None), (0, "failed"), (39_000, None), (None, "abstained")]


@pytest.mark.parametrize(
    "text",
    [
        "origin_at,horizon_hours,predicted_price\n{origin},2,$40123.5\n",
        "origin_at,predicted_price,horizon_hours\n{origin},2,40123.5\n",
        "origin_at,horizon_hours,predicted_price,status\n{origin},2,,40123.5\n",
        "origin_at,horizon_hours,predicted_price,model\n{origin},2,,40123.5\n",
        "origin_at,horizon_hours,predicted_price,symbol\n{origin},2,,40123.5\n{origin},4,1,BTC\n",
        'origin_at,horizon_hours,predicted_price\n"{origin},2,40123.5",,\n',
        "origin_at,horizon_hours,predicted_price\n{origin} 2 40123.5,,\n",
        "{origin},2,40123.5\n",
        "{origin},2,median,40123.5\n",
        '{{"origin_at": "{origin}", "horizon_hours": 2, "predicted_price": [40123.5]}}',
        '{{"predicted_price": 40123.5,}}',
    ],
)
def test_no_refusal_quotes_a_sealed_value(study, desk, text):
    sealed = replace(study.design, sealed=True)
    with pytest.raises(RefusedError) as refusal:
        study.read(desk.file("sealed", text.format(origin=show_hour(ORIGIN))), sealed)
    assert "40123" not in str(refusal.value)


@needs_shared
def test_neuralforecasts_real_columns_are_read(study, cv):
    real = pd.read_csv(SHARED / "data/neuralforecast_cv_df.csv", nrows=16)
    table = (real.drop(columns=[*cv.columns[:4]]) + 40_000).assign(ds=cv.ds, cutoff=cv.cutoff, unique_id="BTC")
    columns = ["AutoTFT", "AutoTFT-lo-80", "AutoTFT-median", "AutoTFT-hi-80"]
    assert values(study.read(table, select="AutoTFT", **OPENS)) == table[columns].iloc[[1, 3, 7, 15]].values.tolist()


@needs_shared
@pytest.mark.filterwarnings("ignore")
def test_statsforecasts_cross_validation_of_real_closes_commits_and_scores(desk):
    from statsforecast import StatsForecast
    from statsforecast.models import Naive, RandomWalkWithDrift

    source, origins = SHARED / "data/coinbase_btcusd_1h_2024.csv", 200
    bars = pd.read_csv(source, nrows=FIRST_ORIGIN - START + origins + max(HORIZONS))
    desk.start_study(origins, closes=dict(zip(bars.unix // 3600 + 1, bars.close, strict=True)))
    history = pd.DataFrame({"unique_id": "BTC", "ds": stamps(bars.unix // 3600).tz_localize(None), "y": bars.close})
    models = StatsForecast([Naive(alias="old"), RandomWalkWithDrift(alias="new")], freq="h")
    table = models.cross_validation(df=history, h=max(HORIZONS), n_windows=origins, level=[80, 95])
    commit = ["commit", desk.file("cv.csv", table.to_csv()), "--study=trial", "--timezone=UTC"]
    assert "one hour later" in desk.refused(*commit, "--label=close")
    entry = desk.json(*commit, "--label=open")
    assert entry["summary"] == f"trial: {2 * 4 * origins:,} rows of new, old"
    pl.from_pandas(table).write_parquet(commit[1])
    assert desk.json(*commit, "--label=open") == entry
    # Naive repeats the close at the origin, so it equals persistence only if every hour was read rightly.
    summaries = [row for row in desk.json("score", "trial")["summaries"] if row["stratum"] == "all"]
    naive, persistence = (
        [row["mean_absolute_log_return_error"] for row in summaries if row["model"] == model]
        for model in ("old", "persistence_origin_price")
    )
    assert len(naive) == 4 and naive == pytest.approx(persistence, rel=1e-4)


def test_a_missing_median_is_named_with_a_remedy_that_works(study, cv):
    table = cv.rename(columns={"new": "ETS"}).assign(**{"ETS-lo-80": 30_000, "ETS-hi-80": 50_000})
    assert "--column q50=ETS" in " ".join(study.read(table, **OPENS).notes)
    point = cv.new[HORIZONS[0] - 1]
    assert values(study.read(table, column={"q50": "ETS"}, **OPENS))[0] == [point, 30_000, point, 50_000]


@pytest.mark.parametrize(("column", "options"), [("unique_id", {"select": "new"}), ("model", {})])
def test_merged_cells_lose_no_rows(study, tmp_path, column, options):
    rows = [forecast(5, horizon, **{column: name}) for name in ("old", "new") for horizon in HORIZONS]
    table, file = pd.DataFrame(rows).set_index([column, "horizon_hours"]), tmp_path / "merged.xlsx"
    table.to_excel(file)
    with pytest.raises(RefusedError, match="merge_cells=False"):
        study.read(file, **options)
    table.to_excel(file, merge_cells=False)
    assert len(study.read(file, **options).rows["new"]) == len(HORIZONS)


def with_band(table, point):
    return table.assign(q10=point - 900, q50=point + 1, q90=point + 900)


def hinted(refusal):
    return dict(re.findall(r"--column (\w+)=(\w+)", str(refusal.value)))


@pytest.mark.parametrize("name", ["close", "target", "price", "value", "Schluss"])
@pytest.mark.parametrize("premium", [1, 1.0002])
def test_actuals_under_an_unknown_name_are_no_forecast(study, cv, name, premium):
    table = cv.drop(columns=["y", "new"]).assign(**{name: cv.y * premium})
    assert values(study.read(table.assign(ETS=cv.new), **OPENS)) == values(study.read(cv, **OPENS))
    assert values(study.read(with_band(table, cv.new), **OPENS))[0][0] == cv.new[1] + 1
    with pytest.raises(RefusedError, match="needs a predicted_price"):
        study.read(table, **OPENS)


@pytest.mark.parametrize("point", ["new", "ETS", "predicted_price"])
@pytest.mark.parametrize("name", ["close", "target", "observed", "Schluss"])
def test_actuals_under_any_name_show_a_slip(study, cv, name, point):
    table = cv.rename(columns={"y": name, "new": point})
    with pytest.raises(RefusedError, match="one hour later"):
        study.read(table, label="close", timezone="UTC")
    with pytest.raises(RefusedError, match="one hour earlier"):
        study.read(table.assign(ds=cv.ds + timedelta(hours=1), cutoff=cv.cutoff + timedelta(hours=1)), **OPENS)


def test_real_returns_under_an_unknown_name_are_no_forecast(study, cv):
    table = cv.drop(columns=["y", "new"]).assign(ret=np.log(cv.y / study.closes[ORIGIN]))
    with pytest.raises(RefusedError, match="needs a predicted_price"):
        study.read(table, units="log-return", **OPENS)


@pytest.mark.parametrize("steps", [[0], [1], [0, 1], [*range(16)]])
def test_naive_forecasts_and_lagged_closes_are_not_taken_for_a_slip(study, steps):
    table = pd.concat(steps_of(study.closes, FIRST_ORIGIN + offset).iloc[steps] for offset in range(40))
    origins = [int(origin.timestamp()) // 3600 for origin in table.origin_at]
    table = table[["unique_id", "ds", "cutoff"]].assign(
        Naive=[study.closes[origin] for origin in origins],
        Seasonal=[study.closes[origin + step - 24] for origin, step in zip(origins, table.horizon_hours, strict=True)],
        new=table.predicted_price,
    )
    design = with_terms(study.design, horizons=tuple(step + 1 for step in steps))
    assert values(study.read(table, design, **OPENS)) == values(
        study.read(table.iloc[:, [0, 1, 2, 5]], design, **OPENS)
    )
    assert len(study.read(table.iloc[:, :4], design, **OPENS).rows["new"]) == len(table)


@pytest.mark.parametrize(
    ("name", "is_point"), [("pred", True), ("LSTM", True), ("new", True), ("last_price", False), ("volume", False)]
)
def test_known_quantiles_are_read_whatever_column_stands_beside_them(study, cv, name, is_point):
    table = with_band(cv[["unique_id", "ds", "cutoff"]].assign(**{name: cv.new}), cv.new)
    point = cv.new[1]
    assert values(study.read(table, **OPENS))[0] == [point + (not is_point), point - 900, point + 1, point + 900]


@pytest.mark.parametrize("other", [7, "text", None])
def test_a_column_that_cannot_be_the_point_leaves_it_to_the_median(study, cv, other):
    table = with_band(cv[["unique_id", "ds", "cutoff"]].assign(extra=other), cv.new)
    assert values(study.read(table, **OPENS))[0][0] == cv.new[1] + 1


@pytest.mark.parametrize("variable", ["close", "y"])
def test_sktimes_quantiles_are_read_from_a_frame_or_a_file(study, desk, cv, variable):
    band = with_band(cv[[]], cv.new).set_axis(cv.ds.rename(None))
    frame = band.set_axis(pd.MultiIndex.from_product([[variable], [0.1, 0.5, 0.9]]), axis=1)
    for source in (frame, desk.file("sktime.csv", frame.to_csv())):
        assert values(study.read(source, **AT_ORIGIN, **OPENS))[0][1:] == band.iloc[1].tolist()


@pytest.mark.parametrize("names", [("yhat", "yhat_lower", "yhat_upper"), ("pred", "lower_bound", "upper_bound")])
def test_an_interval_is_read_only_once_its_width_is_given(study, steps, names):
    table = steps[["ds", "predicted_price", "q10", "q90"]].set_axis(["ds", *names], axis=1)
    options = AT_ORIGIN | OPENS
    with pytest.raises(RefusedError, match="If it is 80%") as refusal:
        study.read(table, **options)
    point, low, high = table.iloc[1, 1:]
    assert values(study.read(table, column=hinted(refusal), **options))[0] == [point, low, 0, high]
    assert values(study.read(table, column={"q2.5": names[1], "q97.5": names[2]}, **options))[0] == [point, 0, 0, 0]
    assert values(study.read(table, with_terms(study.design, quantiles=()), **options))[0] == [point]


def test_prophets_fitted_history_is_refused_for_what_it_is(study, cv):
    table = pd.DataFrame({"ds": cv.ds - timedelta(hours=5), "yhat": cv.new})
    with pytest.raises(RefusedError, match="include_history=False"):
        study.read(table, **AT_ORIGIN, **OPENS)


def hub(**columns):
    rows = {"horizon": [1, 2, 4], "output_type": "median", "output_type_id": None, "value": 40_000.5}
    return pd.DataFrame(rows | columns)


@pytest.mark.parametrize(
    "table",
    [
        hub(reference_date="2024-02-01"),
        hub(origin="2024-02-01"),
        hub(origin_at=show_hour(ORIGIN), target="wk ahead price"),
        hub(origin_at=show_hour(ORIGIN), horizon_unit="day"),
        hub(origin_date=["2024-01-25T00:00Z", "2024-02-01T00:00Z", "2024-02-01T00:00Z"]),
        hub(origin="2024-02-01T00:00Z", date=["2024-02-02", "2024-02-03", "2024-02-05"]),
        hub(origin_at="2024-02-01T00:00Z", date=["2024-02-08", "2024-02-15", "2024-02-29"]),
        hub(origin_at="2024-02-01T00:00Z", ending=["2024-02-08", "2024-02-15", "2024-02-29"]),
        pd.DataFrame({"forecast_date": "2024-02-01", "horizon": [1, 2], "forecast": 40_000}),
    ],
)
def test_horizons_that_may_be_days_or_weeks_are_not_read_as_hours(study, table):
    options = {"label": None if "origin_at" in table else "close", "timezone": "UTC"}
    with pytest.raises(RefusedError, match="may count days or weeks") as refusal:
        study.read(table, **options)
    assert study.read(table, column=hinted(refusal), **options).rows["new"]


@pytest.mark.parametrize(("unit", "hours"), [("days", 24), ("weeks", 168)])
def test_targets_show_what_the_horizons_count(study, unit, hours):
    table = hub(reference_date="2024-02-01", target_end_date=stamps(FIRST_ORIGIN + hours * np.array([1, 2, 4])).date)
    options, design = {"label": "close", "timezone": "UTC"}, with_terms(study.design, horizons=(2, 2 * hours))
    with pytest.raises(RefusedError, match=f"horizons count {unit}") as refusal:
        study.read(table, design, **options)
    assert study.read(table, design, column=hinted(refusal), **options).rows["new"].keys.tolist() == [1]


def test_a_targets_date_is_completed_by_its_time_of_day(study, cv):
    table = pd.DataFrame({"Tag": cv.ds.dt.date, "Zeit": cv.ds.dt.time, "new": cv.new})
    read = study.read(table, column={"date": "Tag", "time": "Zeit"}, **AT_ORIGIN, **OPENS)
    assert values(read) == values(study.read(cv, **OPENS))


@pytest.mark.parametrize("row", range(6))
def test_a_misspelt_model_does_not_take_a_value_out_of_a_forecast(study, row):
    outputs = [("mean", "", 40_001), ("quantile", 0.1, 39_000), ("quantile", 0.9, 41_000)]
    rows = [each for horizon in (2, 4) for each in long_form(*outputs, horizon=horizon, model="new")]
    rivals = [each | {"model": "rival"} for each in rows]
    assert len(study.read(rows[:row] + rows[row + 1 :] + rivals).rows["new"]) == 2
    rows[row]["model"] = "nwe"
    with pytest.raises(RefusedError, match=f"row {row + 1}, model.*misspelling of new"):
        study.read(rows + rivals)


def test_mapping_a_hubs_origin_does_not_make_its_horizons_hours(study):
    with pytest.raises(RefusedError, match="days or weeks"):
        study.read(hub(reference_date="2024-02-01"), column={"origin_at": "reference_date"}, timezone="UTC")


@pytest.mark.parametrize("name", ["open", "High", "low", "volume"])
def test_another_part_of_a_bar_is_not_taken_for_a_model(study, cv, name):
    with pytest.raises(RefusedError, match="needs a predicted_price"):
        study.read(cv.rename(columns={"new": name}), **OPENS)
