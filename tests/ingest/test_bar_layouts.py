"""Each producer's bars, the columns that make up their times, and the hints for tables that are unclear."""

import json
import re
import zoneinfo
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from ledger.errors import RefusedError
from ledger.ingest.bars import read_prices
from ledger.ingest.options import PriceOptions
from support.desk import START, random_walk
from support.exports import bars_of

CLOSES = random_walk(30)
FINISHED = dict([*CLOSES.items()][:-1])
BARS = bars_of(CLOSES)
ALL = BARS.assign(
    t=[hour * 3600 - 3600 for hour in CLOSES],
    day=BARS.index.strftime("%Y.%m.%d"),
    clock=BARS.index.strftime("%H:%M"),
    local=BARS.index.tz_localize(None),
    quote=BARS.close * 77,
    flag=[1] * 29 + [0],
    word=["true"] * 29 + ["false"],
).reset_index(drop=True)


@pytest.fixture
def read(desk):
    def read(source, **options):
        source = desk.file("bars", source) if isinstance(source, str) else source
        return read_prices(source, PriceOptions(**{"label": "open", "timezone": "UTC"} | options)).closes

    return read


def rows(order):
    return ALL[order.split()].to_csv(header=False, index=False)


def named(**columns):
    return ALL[[*columns.values()]].set_axis([*columns], axis=1)


def hinted(read, source, **options):
    """The --column options that a refusal shows."""
    with pytest.raises(RefusedError) as refusal:
        read(source, **options)
    return dict(re.findall(r"--column (\w+)=(\w+)", str(refusal.value)))


@pytest.mark.parametrize(
    "order",
    [
        "t open high low close volume",
        "t low high open close volume",
        "t open close high low volume",
        "t quote close high low open volume",
        "day clock open high low close volume",
    ],
)
def test_each_order_is_told_by_its_prices(read, order):
    assert read(rows(order)) == CLOSES
    assert read("".join(rows(order).splitlines(keepends=True)[::-1])) == CLOSES
    assert read(rows(order).splitlines()[0]) == {START: CLOSES[START]}
    assert read(ALL[order.split()].set_axis(range(len(order.split())), axis=1).to_csv()) == CLOSES


@pytest.mark.parametrize(
    ("source", "options"),
    [
        (rows("t open high low close volume quote quote flag"), {}),
        (rows("t open high low close volume quote quote flag"), {"column": {"time": 1, "close": 5}}),
        (rows("t open high low close flag"), {}),
        (rows("t quote close high low open volume word"), {}),
        (named(ts="t", o="open", h="high", l="low", c="close", confirm="flag"), {}),
        (named(time="t", close="close", complete="word"), {}),
        (named(time="t", close="close", done="flag"), {"column": {"finished": "done"}}),
    ],
)
def test_a_bar_that_is_marked_as_running_is_left_out(read, source, options):
    assert read(source, **options) == FINISHED


@pytest.mark.parametrize(
    "order", ["t close", "t close high low open volume", "volume t quote high low close open", "day clock close"]
)
def test_the_hint_for_an_unknown_order_reads_the_closes(read, order):
    assert read(rows(order), column=hinted(read, rows(order))) == CLOSES


def test_no_column_is_suggested_where_the_rows_do_not_show_one(read):
    assert hinted(read, rows("t quote close")) == {"time": "1", "close": "NUMBER"}


def test_a_stray_cell_is_named_though_it_hides_the_layout(read):
    content = rows("day clock open high low close volume")
    with pytest.raises(RefusedError, match=r"row 31.*a total"):
        read(content + "Total,,1,1,1,1,1\n")
    with pytest.raises(RefusedError, match="row 6, 6: 'about"):
        read(content.replace(f"{CLOSES[START + 5]},3.5", "about 7,3.5"))


def test_a_mapping_that_takes_the_opens_is_refused(read):
    content = rows("t open close high low volume")
    with pytest.raises(RefusedError, match="closes are in column 3"):
        read(content, column={"time": 1, "close": 2})
    assert read(content, column={"closed_at": 1, "close": 2}, label=None)[START] == CLOSES[START]


@pytest.mark.parametrize("header", [False, ["Bar time", "close"]])
def test_the_hint_for_sparse_closes_names_a_column_of_the_table(read, header):
    content = ALL[["t", "close"]][::4].to_csv(index=False, header=header)
    column = hinted(read, content, column={"time": 1, "close": 2})
    assert len(read(content, column=column | {"close": 2}, label=None)) == 8


@pytest.mark.parametrize(
    ("table", "column"),
    [
        (named(**{"<DATE>": "day", "<TIME>": "clock", "<HIGH>": "high", "<LOW>": "low", "<CLOSE>": "close"}), {}),
        (named(Tag="day", Zeit="clock", close="close"), {"date": "Tag", "time": "Zeit"}),
        (named(Tag="day", Zeit="clock", close="close"), {"time": "Zeit", "date": "Tag"}),
        (named(Tag="day", Zeit="clock", close="close"), {"opened_at": "Tag", "time": "Zeit"}),
        (named(Tag="day", Zeit="local", close="close"), {"date": "Tag", "time": "Zeit"}),
        (named(Tag="day", Time="clock", close="close"), {"date": "Tag"}),
        (named(date="day", close="close").assign(hour=BARS.index.hour), {}),
    ],
)
def test_a_date_is_completed_by_its_time_of_day(read, table, column):
    assert read(table, column=column) == CLOSES
    assert read(table[7:8], column=column) == {START + 7: CLOSES[START + 7]}


def test_a_time_of_day_under_an_unknown_name_is_not_passed_over(read):
    table = named(date="day", Zeit="clock", close="close")[7:8]
    assert read(table, column=hinted(read, table)) == {START + 7: CLOSES[START + 7]}


def test_hourly_bars_that_lost_their_hours_are_refused_for_that(read):
    with pytest.raises(RefusedError, match="no time of day"):
        read(named(date="day", close="close"))


@pytest.mark.parametrize("hours", [[0] * 20 + [4] * 10, [0] * 29 + [1], [3] * 30])
def test_two_times_that_disagree_are_refused_until_one_is_chosen(read, hours):
    table = named(unix="t", date="local", close="close").assign(unix=ALL.t + 3600 * np.array(hours))
    with pytest.raises(RefusedError, match=r"date.*disagrees with unix.*--column time=date"):
        read(table)
    assert read(table, column={"time": "date"}) == CLOSES
    if hours[0] != hours[-1]:
        with pytest.raises(RefusedError, match="disagrees"):
            read(table, timezone=None)


def test_other_times_that_contradict_nothing_are_no_fault(read):
    closes = {hour + 89 * 24 + 12: close for hour, close in CLOSES.items()}  # as summer time starts
    bars = bars_of(closes).reset_index(names="timestamp")
    local = bars.timestamp.dt.tz_convert("Europe/Berlin").dt.tz_localize(None)
    for other in (local, local.dt.date, bars.timestamp + timedelta(seconds=3711), "2025-01-01T07:00:00Z", "soon"):
        assert read(bars.assign(date=other), timezone=None) == closes
    with pytest.raises(RefusedError, match="disagrees"):
        read(bars.assign(date=(local + timedelta(days=3)).dt.date))


@pytest.mark.parametrize("label", ["open", "close", None])
def test_a_table_with_both_ends_of_a_bar_suits_any_label(read, label):
    last = BARS.index + timedelta(hours=1, milliseconds=-1)
    table = pd.DataFrame({"timeOpen": BARS.index, "timeClose": last, "close": ALL.close, "timestamp": last})
    assert read(table, label=label) == CLOSES


def test_one_of_a_replys_tables_is_chosen(read):
    reply = json.dumps({"caps": [[1, 2]], "prices": ALL[["t", "close"]].to_numpy(object).tolist()})
    with pytest.raises(RefusedError, match="caps, prices; choose one with --select"):
        read(reply)
    assert read(reply, select="prices", column={"time": 1, "close": 2}) == CLOSES


@pytest.mark.parametrize(
    "spelling", ["%d %b %Y %H:%M", "%-d-%b-%Y %H:%M:%S", "%B %-d, %Y %-I:%M %p", "%a, %d %b %Y %H:%M:%S GMT"]
)
def test_months_may_be_named(read, spelling):
    table = BARS.set_axis(BARS.index.strftime(spelling))
    assert read(table.to_csv()) == read(table.to_csv(header=False)) == CLOSES


def test_a_zone_that_only_python_knows_is_read(read, tmp_path):
    source = next((path for root in zoneinfo.TZPATH if (path := Path(root, "Asia/Tokyo")).exists()), None)
    if source is None:
        pytest.skip("there is no zone file to copy")
    (tmp_path / "Elsewhere").write_bytes(source.read_bytes())
    zoneinfo.reset_tzpath([tmp_path])
    try:
        table = named(time="local", close="close")
        assert read(table) == CLOSES
        assert read(table.assign(time=table.time + timedelta(hours=9)), timezone="Elsewhere") == CLOSES
    finally:
        zoneinfo.reset_tzpath()


@pytest.mark.parametrize("name", ["Europe/Berlin", "America/Havana", "America/Santiago", "Australia/Sydney"])
def test_a_year_of_local_times_is_read_as_pandas_reads_it(read, name):
    local = pd.date_range(datetime(2023, 1, 1), periods=365 * 24, freq="h")
    zoned = local.tz_localize(name, ambiguous="NaT", nonexistent="NaT")
    table = pd.DataFrame({"closed_at": local, "close": 1.0})
    assert [*read(table[zoned.notna()], label=None, timezone=name)] == [x.timestamp() // 3600 for x in zoned.dropna()]
    for row in np.flatnonzero(zoned.isna()):
        with pytest.raises(RefusedError, match="clocks changed"):
            read(table[row : row + 1], label=None, timezone=name)
