import json
import os
from contextlib import suppress
from datetime import UTC, timedelta, timezone

import pytest
from hypothesis import HealthCheck, given, settings

from ledger.errors import RefusedError
from ledger.ingest.bars import read_prices
from ledger.ingest.options import PriceOptions
from ledger.times import HOUR, moment_at, now
from support import SHARED, needs_shared
from support.desk import START, random_walk
from support.exports import bars_of, tickers_of
from support.fuzz import spliced

CLEAN = "closed_at,close\n2024-01-01T01:00:00Z,42001.5\n2024-01-01T02:00:00Z,42002.25\n"
CLOSES = {START + 1: 42001.5, START + 2: 42002.25}
OPEN, NEW_YORK = {"label": "open"}, {"label": "close", "timezone": "America/New_York"}
KLINE = "1704067200000,10,12,9,11,5,{},50,9,2,20,0\n"


@pytest.fixture
def read(desk):
    return lambda content, at=None, **options: read_prices(
        desk.file("prices.csv", content), PriceOptions(**options), at
    )


def stamped(*stamps):
    return "time,close\n" + "".join(f"{s},{x}\n" for s, x in zip(stamps, CLOSES.values(), strict=False))


def opens(*hours):
    return "opened_at,close\n" + "".join(f"{(START + hour) * 3600},1\n" for hour in hours)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\n\n  \n,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("closed_at,close", "Closed At,CLOSE"),
        'Prices for "BTC"\n\n' + CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("42", "42."),
        CLEAN.replace(",", ";").replace("42", "42,"),
        CLEAN.replace("T01:00:00Z", " 06:30:00+05:30").replace("T02:00:00Z", " 02:00 UTC"),
        CLEAN.replace(",", ";").replace(".", ",").replace("42", "42\u202f"),
        CLEAN.replace("42", "42'"),
        CLEAN.replace("closed_at", "close_time").replace("1:00:00", "0:59:59.999").replace("2:00:00", "1:59:59"),
        CLEAN.replace("\n", ",café\n").encode("cp1252"),
        CLEAN.replace("close\n", "close,note\n").replace("5\n", '5,"two, ""or"",\nthree, lines, here"\n'),
        "close,closed_at\n42002.25,1704074400000\n42001.5,1704070800\n",
        "closed_at,close\n1704070800000000,42001.5\n1704074400000000000,42002.25\n",
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(read, content):
    assert read(content).closes == CLOSES


def test_a_bar_stamped_with_its_open_closes_an_hour_later(read):
    content = stamped("2024-01-01T00:00:00Z", "2024-01-01T01:00:00Z")
    assert read(content, label="open").closes == CLOSES
    assert list(read(content, label="close").closes) == [START, START + 1]
    with pytest.raises(RefusedError, match=r"--label open.*01:00:00Z.*--label close.*00:00:00Z"):
        read(content)


def test_times_without_a_zone_are_read_in_the_one_given(read):
    content = stamped("2024-01-01 2:00", "2024-01-01 03:00")
    assert read(content, label="close", timezone="Europe/Berlin").closes == CLOSES


@pytest.mark.parametrize(
    "spelling",
    ["%Y-%m-%d %I:%M-%p", "%-m/%-d/%Y %-I:%M:%S %p", "%d.%m.%Y %-H:%M", "%Y/%m/%d %H:%M", "%Y-%m-%d %H:%M:%S %z"],
)
def test_every_hour_of_the_day_is_read_in_each_spelling(read, spelling):
    hours = range(START + 11 * 24, START + 13 * 24)
    zone = timezone(-timedelta(hours=3, minutes=30))
    content = "".join(f"{moment_at(hour * HOUR).astimezone(zone):{spelling}},{hour}\n" for hour in hours)
    closes = read(content, timezone="-03:30", column={"closed_at": 1, "close": 2}).closes
    assert closes == {hour: hour for hour in hours}


def test_a_date_and_a_time_in_two_columns_are_one_stamp(read):
    content = "Date,Time,Close\n2024-01-01,01:00,42001.5\n2024-01-01,2:00:00,42002.25\n"
    assert read(content, label="close", timezone="UTC").closes == CLOSES


@pytest.mark.parametrize("hours", [(0, 2), (0, 2, 4, 6, 7), (0, 1, 25)])
def test_missing_hours_are_not_taken_for_longer_bars(read, hours):
    assert [*read(opens(*hours)).closes] == [START + hour + 1 for hour in hours]


def test_millions_with_a_decimal_comma_are_read(read):
    content = "closed_at;close\n1704070800;1.050.000\n1704074400;1.050.001,5\n"
    assert [*read(content).closes.values()] == [1_050_000, 1_050_001.5]


@pytest.mark.parametrize("running", [[], [(START + 3, 7)]])
def test_the_bar_that_kraken_had_not_committed_is_left_out(read, running):
    bars = [[(hour - 1) * 3600, *[str(close)] * 5, "3.5", 9] for hour, close in [*CLOSES.items(), *running]]
    prices = read(json.dumps({"error": [], "result": {"XXBTZUSD": bars, "last": bars[1][0]}}), label="open")
    assert (prices.closes, prices.notes) == (CLOSES, ["Left out 1 row whose bar had not finished."] * len(running))


def test_another_markets_closes_do_not_extend_a_series(desk):
    desk.run("init")
    desk.add_prices({START + hour: 40_000 + hour for hour in range(3)})
    other = {START + hour: 2000 + hour for hour in range(4)}
    assert "5 times larger or smaller" in desk.refused("outcomes", "add", desk.prices_file(other), "--series=btcusd")
    del other[START + 3]
    assert "another close for 3 bars" in desk.add_prices(other).stderr


def test_a_bar_that_was_running_when_the_file_was_saved_is_left_out(desk, monkeypatch):
    file = desk.file("prices.csv", CLEAN + "2024-01-01T03:00:00Z,7\n")
    os.utime(file, ((START + 2.5) * 3600,) * 2)
    assert read_prices(file, PriceOptions()).closes == CLOSES
    with file.open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        assert read_prices("-", PriceOptions()).closes == CLOSES


def test_gaps_repeats_and_unfinished_bars_are_left_out_and_counted(read):
    extra = "2024-01-01T02:00:00Z,42002.25\n2024-01-01T03:00:00Z,\n2024-01-01T04:00:00Z,42004\n"
    prices = read(CLEAN + extra, at=(START + 4) * HOUR - 1)
    assert prices.closes == CLOSES
    assert prices.notes == [
        f"Left out 1 row {why}." for why in ("whose bar had not finished", "with no close", "given twice")
    ]


def test_a_live_tick_shows_that_the_bar_around_it_was_unfinished(read):
    content = stamped("2024-01-01T00:00:00Z", "2024-01-01T01:00:00Z")
    assert read(content + "2024-01-01T02:00:00Z,7\n2024-01-01T02:52:32Z,8\n", label="open").closes == CLOSES


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CLEAN.replace("42002.25", "0"), {}, "row 3, close: '0' is not a finite, positive"),
        ("title\n\n" + CLEAN.replace("\n2", "\n \n2").replace("42002.25", "inf"), {}, "row 7, close: 'inf'"),
        (CLEAN + "2024-01-01T01:00:00Z,5\n", {}, "row 4, close: '5' conflicts with 42001.5"),
        (CLEAN.replace("42001.5", '"42,001"').replace("42002.25", '"42,002"'), {}, "row 2.*more than one way"),
        (CLEAN.replace("42001.5", '"42001,5"'), {}, "row 2.*more than one way"),
        ("closed_at;close\n2024-01-01T01:00:00Z;42.001\n", {}, "row 2.*more than one way"),
        (CLEAN.replace("42001.5", "42001,5"), {}, "row 2: it has 3 cells, but the header has 2"),
        (CLEAN.replace("42001.5", '"42001.5'), {}, "never closed.*line 2"),
        (CLEAN.replace("T01:00", "T01:15"), {}, "row 2.*not a whole hour"),
        (CLEAN.replace("2024-01-01T02", "2024-02-30T02"), {}, "row 3.*not a time"),
        (CLEAN.replace("2024-01-01T02", "1960-01-01T02"), {}, "row 3.*1970 to 2199"),
        (CLEAN.replace("2024-01-01T02:00:00Z", "01/02/2024 02:00"), {}, "row 3.*not a time"),
        (CLEAN.replace("Z", ""), {}, "row 2.*--timezone"),
        (CLEAN.replace("Z", ""), {"timezone": "Mars/Base"}, "Mars/Base is unknown"),
        ("closed_at,close\n2024-10-27 02:00,1\n", {"timezone": "Europe/Berlin"}, "row 2.*clocks changed"),
        (CLEAN, {"label": "open"}, "contradicts --label open"),
        ("opened_at,close\n" + "".join(f"2024-01-0{d}T00:00Z,1\n" for d in "123"), {}, "24 hours apart"),
        (CLEAN.replace("close\n", "close,Close\n"), {}, "two columns are named close"),
        (CLEAN.replace("closed_at", "when"), {}, "needs a time column.*--column time="),
        (stamped("2024-12-03 23:00", "13/03/2024 00:00"), {}, "row 3.*swapped their day and month"),
        (stamped("3/31/24 0:00"), {}, "row 2.*year of four digits"),
        (CLEAN + "Total,84003.75\n", {}, "row 4.*a total"),
        (CLEAN + ",84003.75\n", {}, "row 4.*a total"),
        (CLEAN + CLEAN, {}, "row 4.*second header"),
        (CLEAN.replace("Z", ""), {"timezone": "EST"}, "no summer time.*America/New_York"),
        (CLEAN, {"timezone": UTC}, "timezone as text"),
        ("closed_at;close\n1704070800;4.200.150.000\n1704074400;4,2E+15\n", {}, "row 2.*lost its decimal point"),
        ("1,70E+12;10;12;9;11;5\n", OPEN, "row 1.*spreadsheet has rounded"),
        ('"closed_at,close"\n"1704070800,1"\n', {}, "a cell of its own"),
        (stamped("2024-01-01T00:00Z", "2024-01-02T00:00Z"), OPEN, "24 hours apart"),
        (opens(0, 24, 48, 72, 73), {}, "24 hours apart"),
        (",0,1,2,3,4\n0,1704067200,10,9,11,12\n", OPEN, "--column time=2 --column close=NUMBER"),
        (CLEAN.replace("5\n", '5,"a\n').replace("close\n", "close,note\n"), {}, "line 2 takes in the rows"),
        (CLEAN.encode("utf-16"), {}, "UTF-16"),
        (stamped("1.70407E+12"), {}, "row 2.*spreadsheet has rounded"),
        (stamped("45292.04167"), {}, "row 2.*count of days"),
        (stamped("13/01/2024 00:00", "01/14/2024 00:00"), {}, "row 2.*day or the month"),
        (stamped("2024-01-01 13:00 PM"), {}, "row 2.*not a time"),
        (stamped("2024-01-01T00:00Z", "2024-01-01T00:15Z") + "2024-01-01T00:30Z,1", OPEN, "15 minutes apart"),
        ("date,close\n" + "".join(f"2024-03-{d},1\n" for d in range(8, 13)), NEW_YORK, "24 hours apart"),
        (KLINE.format(1704070799999), {"label": "close"}, "row 1, close_time.*--label close"),
        (KLINE.format(1704081599999), OPEN, "row 1, close_time.*hourly"),
        ("1704067200,9,12,12,9,5\n", OPEN, "close=NUMBER"),  # a bar that rose, or in another order one that fell
        ("NaN,10,12,9,11\n1704067200,10,12,9,11\n", OPEN, "row 1 holds numbers but no time"),
        ("1704067200,10\n", OPEN, "--column time=1"),
        ("2024-01-01T00:00Z,1\n" + CLEAN, {}, "row 1 holds data above the header"),
        ("symbol,closed_at,close\nA,1704067200,1\nB,1704070800,2\n", {}, "A, B; choose one with --select"),
        (CLEAN, {"sheet": "A"}, "--sheet is for"),
        ("closed_at,close\n", {}, "no rows"),
        ("", {}, "no header"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_with_its_place(read, content, options, message):
    with pytest.raises(RefusedError, match=message):
        read(content, **options)


def test_a_file_past_the_limit_is_refused_unread(desk):
    with desk.file("huge.csv", CLEAN).open("r+b") as file:
        file.truncate(2**30 + 1)
    with pytest.raises(RefusedError, match="limit of 1,024 MiB"):
        read_prices(desk.folder / "huge.csv", PriceOptions())


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(spliced(CLEAN))
def test_a_mangled_file_gives_sound_closes_or_a_refusal(read, content):
    with suppress(RefusedError):
        closes = read(content, timezone="UTC").closes
        assert all(0 <= hour * HOUR <= now() and 0 < close < float("inf") for hour, close in closes.items())


@needs_shared
@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("coinbase_btcusd_1h_2024.csv", 6115, 42288.06),
        ("cryptocompare_btcusd_1h_2019-2025.csv", 48024, 8098.82),
        ("cdd_Coinbase_BTCUSD_1h.csv", 20111, 2509.17),
        ("yfinance_BTC-USD_1h.csv", 167, 115173.9453125),
        ("freqtrade_BTC_USDT-1h.json", 4090, 28995.13),
        ("yahoo_btcusd_1h_2024-2026.csv", 17483 - 2, 68737.8671875),  # less a live tick and its unfinished bar
    ],
)
def test_real_files_load(name, count, first):
    closes = read_prices(SHARED / f"data/{name}", PriceOptions(label="open", timezone="UTC")).closes
    assert (len(closes), closes[min(closes)]) == (count, first)


WALK = random_walk(30)


@pytest.mark.parametrize("orient", ["columns", "split", "records", "table"])
def test_yfinances_two_level_names_are_read_from_json(read, orient):
    frame = tickers_of(bars_of(WALK), "ETH-USD", "BTC-USD")
    frame = frame.reset_index() if orient == "records" else frame
    frame = frame.set_axis([*map(str, frame.columns)], axis=1) if orient == "table" else frame
    assert read(frame.to_json(orient=orient, date_format="iso"), select="ETH-USD", **OPEN).closes == WALK


@pytest.mark.parametrize("step", [1, -1])
def test_without_a_header_the_opens_are_not_taken_for_the_closes(read, step):
    bars = bars_of(WALK)[::step]
    assert read(bars.to_csv(header=False), **OPEN).closes == WALK
    with pytest.raises(RefusedError, match="--column close=2"):
        read(bars[["close", "high", "low", "open"]].to_csv(header=False), **OPEN)


def test_a_header_of_unknown_names_is_not_passed_over(read):
    content = bars_of(WALK).set_axis(["Erster", "Hoch", "Tief", "Letzter", "Menge"], axis=1).to_csv()
    with pytest.raises(RefusedError, match=r"needs a close column.*Letzter"):
        read(content, **OPEN)
    assert read(content, column={"close": 5}, **OPEN).closes == WALK


def test_a_close_time_may_have_lost_its_seconds(read):
    rows = [f"2024-01-01 {hour}:00,{close},2024-01-01 {hour}:59\n" for hour, close in enumerate(CLOSES.values())]
    content = "Open time,Close,Close time\n" + "".join(rows)
    assert read(content, timezone="UTC").closes == CLOSES


def test_decimal_commas_are_not_taken_for_separators_without_a_header(read):
    assert read(bars_of(WALK).to_csv(header=False, sep=";", decimal=","), **OPEN).closes == WALK
