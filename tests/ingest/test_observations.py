"""Reading tables of outcomes, and the calendars that they show."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.entries.terms_v3 import CalendarTerms
from ledger.errors import RefusedError
from ledger.ingest.calendars import are_ticks, infer_calendar
from ledger.ingest.observations import ObservationOptions, read_observations
from ledger.ingest.observed import observed_from
from ledger.times import DAY, HOUR, MINUTE, show_instant
from support.fuzz import spliced

MARCH = 19_783 * DAY  # 2024-03-01
LONG = "unique_id,ds,y\n06,2024-03-01,0\n6,2024-03-01,-2.5\n06,2024-03-02,3\n"
THREE = [("06", "2024-03-01T00:00", 0), ("6", "2024-03-01T00:00", -2.5), ("06", "2024-03-02T00:00", 3)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("outcomes") / "outcomes.csv"

    def read(table, calendar=None, now=2**62, **options):
        if isinstance(table, str | bytes):
            path.write_bytes(table.encode() if isinstance(table, str) else table)
            table = path
        return read_observations(table, ObservationOptions(**options), calendar, now=now)

    return read


def rows(found):
    columns = zip(found.series_places, found.instants, found.values.tolist(), strict=True)
    return [(found.series[place], show_instant(instant)[:16], value) for place, instant, value in columns]


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        "date,06,6,note\n2024-03-02,3,,late\n2024-03-01,0,-2.5,fine\n",
        "day;06;6\n2024-03-01;0;-2,5\n2024-03-02;3;NA\n",
        "item_id,timestamp,target\n06,2024-03-01 00:00:00,0\n6,2024-03-01 00:00:00,-2.5\n06,2024-03-02 00:00:00,3\n",
        "date,location,location_name,value,weekly_rate\n2024-03-01,06,A,0,9\n2024-03-01,6,B,-2.5,9\n2024-03-02,06,A,3,9\n",
        "as_of,target,target_end_date,location,observation\n2024-03-09,flu,2024-03-01,06,0\n"
        "2024-03-02,flu,2024-03-01,06,7\n2024-03-02,flu,2024-03-01,6,-2.5\n2024-03-09,flu,2024-03-02,06,3\n",
        "location,target_end_date,horizon,output_type,oracle_value\n06,2024-03-01,0,quantile,0\n"
        "06,2024-03-01,1,quantile,0\n06,2024-03-01,0,pmf,1\n6,2024-03-01,0,quantile,-2.5\n06,2024-03-02,0,mean,3\n",
        "series,date,sales\n06,2024-03-01 00:00:00-05:00,0\n6,2024-03-01 00:00:00-05:00,-2.5\n"
        "06,2024-03-02 00:00:00-04:00,3\n",
        pd.read_csv(io.StringIO(LONG), dtype={"unique_id": "category"}, parse_dates=["ds"]),
    ],
    ids=["nixtla", "wide", "semicolons", "autogluon", "hub", "releases", "oracle", "local midnights", "frame"],
)
def test_each_layout_gives_the_same_values(read, table):
    found = read(table)
    assert rows(found) == THREE
    assert (found.calendar.step, found.calendar.ends_after) == ("1d", "1d")


def test_the_only_column_of_text_names_the_series_where_times_repeat(read):
    assert read("country,date,sold\nDE,2024-03-01,1\nFR,2024-03-01,2\n").series == ("DE", "FR")
    assert read("remark,date,sold\ngood,2024-03-01,1\nbad,2024-03-02,2\n", series="shop").series == ("shop",)
    with pytest.raises(RefusedError, match="leave out --series"):
        read(LONG, series="shop")


def test_names_that_differ_only_in_case_are_two_series_if_they_share_a_time(read):
    assert read("series,date,value\na1,2024-03-01,1\nA1,2024-03-01,2\n").series == ("a1", "A1")


def test_series_and_targets_are_chosen_by_name(read):
    assert rows(read(LONG, select="6")) == THREE[1:2]
    targets = "target,date,location,value\nflu,2024-03-01,US,1\ncovid,2024-03-01,US,2\n"
    assert read(targets, select="covid").values.tolist() == [2]
    with pytest.raises(RefusedError, match="flu, covid; choose one with --select"):
        read(targets)
    with pytest.raises(RefusedError, match="--select 7 matches nothing"):
        read(LONG, select="7")


@pytest.mark.parametrize(
    ("table", "problem"),
    [
        (LONG + "06,2024-03-01,1\n", "rows 2 and 5: the series '06' has both 0 and 1 at 2024-03-01"),
        (LONG + ",2024-03-03,1\n", "row 5, unique_id: '' is empty"),
        (LONG + "6,2024-03-03,inf\n", "the value inf of '6' at 2024-03-03T00:00:00Z is not finite"),
        (LONG + "east,2024-03-01,1\nEAST,2024-03-02,1\n", "'east' and 'EAST' look like one series"),
        (LONG + "caf\xe9,2024-03-01,1\ncafe\u0301,2024-03-02,1\n", "spelt in two ways"),
        (LONG + "6,soon,1\n", "row 5, ds: 'soon' is not a time"),
        ("ds,y\n2024-03-01 01:00,1\n", "names no time zone"),
        ("series,date,sold,returned\na,2024-03-01,1,2\n", "--column value=NAME"),
        ("date,a,a\n2024-03-01,1,2\n", "the same heading"),
        ("time,close\n2024-03-01T00:15Z,1\n2024-03-01T00:30Z,1\n", "which end of a bar"),
    ],
)
def test_an_unclear_table_is_refused(read, table, problem):
    with pytest.raises(RefusedError, match=problem):
        read(table)


@pytest.mark.parametrize("select", [(), "a"])
def test_merged_cells_of_series_lose_no_rows(read, select):
    with pytest.raises(RefusedError, match="row 3, series: '' is empty"):
        read("series,date,y\na,2024-03-01,1\n,2024-03-02,2\nb,2024-03-01,3\n,2024-03-02,4\n", select=select)


@pytest.mark.parametrize(
    ("times", "step"),
    [
        (["1949-01", "1949-02", "1949-04"], "1mo"),
        (["1871", "1872"], "12mo"),
        (["1959Q4", "1960Q1"], "3mo"),
        (["19691227", "19700103"], "1w"),
    ],
)
def test_periods_are_times_even_before_1970(read, times, step):
    found = read("period,y\n" + "".join(f"{time},1\n" for time in times))
    assert (found.calendar.step, show_instant(found.instants[0])[:4]) == (step, times[0][:4])


@pytest.mark.parametrize(
    ("frequency", "step"),
    {
        "15min": "15min",
        "2h": "2h",
        "D": "1d",
        "W-SAT": "1w",
        "MS": "1mo",
        "ME": "1mo",
        "QE": "3mo",
        "YS": "12mo",
    }.items(),
)
@given(start=st.integers(-40_000, 20_000), count=st.integers(3, 40), minutes=st.sampled_from([0, 37]))
def test_the_inferred_calendar_has_the_next_tick_too(frequency, step, start, count, minutes):
    first = pd.Timestamp(start * DAY + minutes * MINUTE, unit="us")
    ticks = pd.date_range(first, periods=count + 1, freq=frequency).as_unit("us").asi8
    terms = infer_calendar(ticks[:-1][::-1])
    terms.check()
    assert terms.step == step
    assert are_ticks(terms, ticks).all()
    assert (np.diff(terms.calendar().tick_at(ticks)) == 1).all()


def test_trading_days_are_listed_but_a_few_gaps_are_not():
    assert infer_calendar(pd.bdate_range("2024-03-01", periods=30).as_unit("us").asi8).step == "listed"
    assert infer_calendar(np.delete(np.arange(30), [3, 4, 12]) * DAY).step == "1d"


@pytest.mark.parametrize(("day", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
@pytest.mark.parametrize("direction", [1, -1])
def test_local_times_cross_a_change_of_the_clocks(read, day, hours, direction):
    local = pd.date_range(day, periods=hours, freq="h", tz="Europe/Berlin")
    lines = [f"{name},{time:%Y-%m-%d %H:%M},{hour}\n" for hour, time in enumerate(local) for name in "ab"]
    found = read("series,time,value\n" + "".join(lines[::direction]), timezone="Europe/Berlin")
    assert found.instants[::2].tolist() == local.as_unit("us").asi8.tolist()
    assert found.values[::2].tolist() == [*range(hours)]


def test_a_repeated_local_time_that_comes_once_is_refused(read):
    with pytest.raises(RefusedError, match=r"row 3, time: .* came twice or never"):
        read("time,y\n2024-10-27 01:00,1\n2024-10-27 02:00,1\n2024-10-27 03:00,1\n", timezone="Europe/Berlin")


def test_a_lone_local_midnight_is_an_hour_in_an_hourly_calendar(read):
    found = read("time,y\n2024-03-01 00:00,1\n", CalendarTerms("1h"), timezone="Europe/Berlin")
    assert found.instants.tolist() == [MARCH - HOUR]


def klines(step, count=8):
    opens = [(MARCH + number * step) // 1000 for number in range(count)]
    return json.dumps(
        [[at, 100 + n, 102 + n, 99 + n, 101 + n, 5, at + step // 1000 - 1, 1, 1, 1, 1, 0] for n, at in enumerate(opens)]
    )


@pytest.mark.parametrize(
    ("step", "first", "ends_after"), [(15 * MINUTE, MARCH + 15 * MINUTE, "0min"), (DAY, MARCH, "1d")]
)
def test_an_exchanges_bars_end_where_they_should(read, step, first, ends_after):
    found = read(klines(step), label="open", now=MARCH + 7 * step + 1)
    assert (found.instants[0], found.calendar.ends_after) == (first, ends_after)
    assert found.values.tolist() == [*range(101, 108)]
    assert "Left out 1 row whose tick had not ended" in found.notes[0]
    with pytest.raises(RefusedError, match="check the label"):
        read(klines(step), label="close")


def test_a_live_price_after_the_bars_is_left_out_with_the_bar_that_was_running(read):
    times = ("00:00:00", "00:15:00", "00:30:00", "00:37:21")
    found = read("open_time,close\n" + "".join(f"2024-03-01T{time}Z,1\n" for time in times))
    assert (found.calendar.step, found.instants.tolist()) == ("15min", [MARCH + 15 * MINUTE, MARCH + 30 * MINUTE])


def test_bars_whose_two_columns_of_times_disagree_are_refused(read):
    table = "unix,date,close\n1709251200,2024-03-01T01:00Z,1\n1709252100,2024-03-01T01:15Z,1\n"
    with pytest.raises(RefusedError, match="disagrees with unix"):
        read(table, label="open")


def test_longer_bars_than_the_calendars_are_refused(read):
    with pytest.raises(RefusedError, match="its bars are 1h apart"):
        read(klines(HOUR), CalendarTerms("15min"), label="open")


def test_a_label_is_turned_into_the_calendars_own(read):
    table = "time,y\n2024-03-01T01:00Z,1\n"
    assert read(table, CalendarTerms("1h", ends_after="step"), label="close").instants.tolist() == [MARCH]
    assert read(table, CalendarTerms("1h"), label="open").instants.tolist() == [MARCH + 2 * HOUR]


def test_a_header_of_two_levels_gives_each_tickers_closes(read):
    table = "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n2024-03-01,1,2,8,9\n2024-03-04,3,4,8,9\n"
    assert [(name, value) for name, _, value in rows(read(table))] == [("A", 1), ("B", 2), ("A", 3), ("B", 4)]


@given(st.dictionaries(st.tuples(st.integers(-5, 5), st.integers(0, 3)), st.integers(-9, 9), min_size=1))
def test_columns_in_any_order_give_each_value_once(cells):
    instants, places, values = np.array([(*cell, value) for cell, value in cells.items()] * 2).T
    found = observed_from("abcd", places, instants * DAY, values.astype(float))
    assert rows(found) == [("abcd"[at], show_instant(day * DAY)[:16], x) for (day, at), x in sorted(cells.items())]


@given(st.one_of(map(spliced, [LONG, "date,a,b\n2024-03-01,1,2\n2024-04-01,3,4\n", klines(HOUR, 3)])), st.booleans())
def test_a_mangled_table_is_read_or_refused(read, data, is_labelled):
    try:
        found = read(data, timezone="Europe/Berlin", label="open" if is_labelled else None)
    except RefusedError:
        return
    assert np.isfinite(found.values).all()
    assert (np.diff(found.instants) >= 0).all()


@pytest.mark.parametrize(
    "text", ["date,rain\n2024-03-01,Yes\n2024-03-02,no\n", "ds,y\n2024-03-01,True\n2024-03-02,FALSE\n"]
)
def test_yes_and_no_are_1_and_0(read, text):
    assert read(text).values.tolist() == [1, 0]


def test_an_age_group_is_chosen_as_a_target_is(read):
    text = "date,location,age_group,value\n2024-03-02,US,0-17,1\n2024-03-02,US,65+,2\n"
    with pytest.raises(RefusedError, match=r"age_group.*--select"):
        read(text)
    assert rows(read(text, select="65+")) == [("US", "2024-03-02T00:00", 2)]
