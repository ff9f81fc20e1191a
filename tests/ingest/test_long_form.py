"""A long table is folded to its heads before it is read. That must change no value, count or refusal."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from ledger import RefusedError, scoring, threads
from ledger.ingest.contests import read_contest
from ledger.ingest.options import ContestOptions
from ledger.scoring.core import naive
from ledger.scoring.report import leaderboard, scores

LEVELS = [0.1, 0.5, 0.9]
DAYS = pd.date_range("2024-01-01", periods=12)


def long_table(seed, times=DAYS):
    """Two models' quantiles of three series at two horizons, from each time but the last two."""
    random = np.random.default_rng(seed)
    model, origin, series, horizon, level = np.indices((2, len(times) - 2, 3, 2, 3)).reshape(5, -1)
    observed = random.poisson(50, (3, len(times)))[series, origin + horizon + 1]
    columns = {"model_id": np.array(["a", "b"])[model], "location": np.array(["01", "02", "US"])[series]}
    columns |= {"origin_date": times[origin], "horizon": horizon + 1, "observed": observed, "output_type": "quantile"}
    values = 45 + 5 * level + random.random(len(level)).round(6)
    return pd.DataFrame(columns | {"output_type_id": np.array(LEVELS)[level], "value": values})


def read(source, **options):
    return read_contest(source, ContestOptions(**options))


def saved(table, container, folder):
    if container == "csv":
        table.to_csv(path := folder / "table.csv", index=False)
        return path
    if container == "parquet":  # each group of rows has its own dictionaries
        table.to_parquet(path := folder / "table.parquet", index=False, row_group_size=7)
        return path
    coded = table.astype({"model_id": "category", "location": "category"})
    return {"pandas": table, "categories": coded, "polars": pl.from_pandas(coded)}[container]


@pytest.mark.parametrize("container", ["csv", "parquet", "pandas", "categories", "polars"])
@pytest.mark.parametrize("seed", range(3))
def test_each_value_reaches_its_key_and_level_in_any_order(container, seed, tmp_path):
    table = long_table(seed)
    expected = table.value.to_numpy().reshape(2, -1, 3)
    extras = [
        table[:4],
        table[:5].assign(output_type="sample", value=-1.0),
        table[:2].assign(output_type_id=[0.2, 0.3]),
    ]
    table = pd.concat([table, *extras], ignore_index=True)
    table.loc[7, "location"] += " "
    table = [table, table.sort_values("output_type_id"), table.sample(frac=1, random_state=seed)][seed]
    contest = read(saved(table, container, tmp_path))
    for model, values in zip("ab", expected, strict=True):
        assert contest.rows[model].keys.tolist() == [*range(60)]
        assert contest.rows[model].values.tolist() == values[:, [1, 0, 1, 2]].tolist()
    assert {
        "Left out 4 rows given twice.",
        "Left out 5 rows of other output types.",
        "Left out 2 rows whose level or output type the study does not use.",
    } <= {*contest.notes}


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("output_type_id", 0.1, "rows 100 and 101 conflict: both are for series '02', origin 2024-01-06.*horizon 2"),
        ("output_type_id", 1.5, "row 101, output_type_id: '1.5' is not a level"),
        ("output_type_id", None, "row 101, output_type_id: '' is not a level"),
        ("location", None, "row 101, location: '' is empty"),
        ("origin_date", None, "row 101, origin_date: '' is not a time"),
        ("observed", 1000, "rows .* and 101: the series .* has both|two different outcomes"),
    ],
)
@pytest.mark.parametrize("container", ["parquet", "categories"])
def test_a_fault_below_the_first_row_of_a_forecast_is_named(column, value, message, container, tmp_path):
    table = long_table(1)
    table.loc[100, column] = value
    with pytest.raises(RefusedError, match=message):
        read(saved(table, container, tmp_path))


def test_the_order_of_rows_tells_apart_an_hour_that_the_clocks_repeat():
    hours = pd.date_range("2024-10-26 21:00", periods=12, freq="h", tz="Europe/Berlin")
    zoned, local = read(long_table(1, hours)), read(long_table(1, hours.tz_localize(None)), timezone="Europe/Berlin")
    assert len(local.design.schedule) == 10
    assert local.rows["a"].equals(zoned.rows["a"]).all()


def test_threads_and_small_blocks_change_no_figure(monkeypatch):
    def figures():
        found = scoring.compare(long_table(2).drop(index=range(30, 60))).to_dict()
        return pd.json_normalize([*found["leaderboard"], *found["ranking"]["by_series"]])

    whole = figures()
    monkeypatch.setattr(threads, "_WORTH_THREADS", 0)
    monkeypatch.setattr(scores, "_KEYS_AT_ONCE", 7)
    monkeypatch.setattr(naive, "_CELLS_AT_ONCE", 20)
    monkeypatch.setattr(leaderboard, "_CELLS_AT_ONCE", 20)
    pd.testing.assert_frame_equal(figures(), whole, rtol=1e-12)
