"""Closes and forecasts that are implausible or cut short, and confirming those that are right."""

import csv
import re

import numpy as np
import pytest

import ledger
from ledger.errors import RefusedError
from ledger.ingest.bars import read_prices
from ledger.ingest.options import PriceOptions
from ledger.ingest.prices.plausibility import find_jumps
from ledger.study.logged_closes import as_columns
from ledger.times import moment_at, show_hour
from support import SHARED, needs_shared
from support.desk import FIRST_ORIGIN, HORIZONS, START, forecast, random_walk
from support.exports import bars_of
from support.live import Clock, start_shadow

WALK = random_walk(260)
ORIGIN = show_hour(FIRST_ORIGIN)


def part(first, stop, factor=1):
    return {hour: WALK[hour] * factor for hour in range(START + first, START + stop)}


def add(desk, closes):
    return "outcomes", "add", desk.prices_file(closes), "--series=btcusd"


def hint(message):
    options = re.findall(r"--confirm\s+(\S+Z)", message)
    assert options, message
    return [f"--confirm={option}" for option in options]


@pytest.fixture
def empty(desk):
    desk.run("init")
    return desk


@pytest.mark.parametrize("factor", [1000, 10, 2, 0.7, 0.1])
@pytest.mark.parametrize(("first", "stop", "row"), [(0, 1, 2), (5, 6, 7), (11, 12, 13), (3, 7, 5), (8, 12, 10)])
def test_wrong_closes_are_refused_wherever_they_lie_until_they_are_confirmed(empty, factor, first, stop, row):
    command = add(empty, part(0, 12) | part(first, stop, factor))
    refusal = empty.refused(*command)
    assert f"row {row}: the close" in refusal
    empty.refused(*command, f"--confirm={show_hour(START + 30)}")
    empty.run(*command, *hint(refusal))


@pytest.mark.parametrize(("first", "stop"), [(40, 41), (40, 200), (250, 251), (9, 10), (0, 10)])
def test_new_closes_are_held_against_the_logged_ones(empty, first, stop):
    empty.add_prices(part(10, 40))
    assert "implausible" in empty.refused(*add(empty, part(first, stop, 10)))
    empty.add_prices(part(first, stop))


@pytest.mark.parametrize("wrong", [1, 3, 100])
def test_wrong_closes_that_stand_block_neither_later_closes_nor_their_correction(empty, wrong):
    empty.add_prices(part(0, 40) | part(40, 40 + wrong, 0.01), f"--confirm={show_hour(START)}/{show_hour(START + 40)}")
    assert "Revisions are kept" in " ".join(empty.add_prices(part(40, 41)).stderr.split())
    empty.add_prices(part(40, 41 + wrong))
    for hour in range(41 + wrong, 44 + wrong):
        empty.add_prices(part(hour, hour + 1))


def test_wrong_revisions_are_kept_but_bring_no_new_close_with_them(empty):
    empty.add_prices(part(0, 40))
    empty.add_prices(part(38, 40, 10))
    assert hint(empty.refused(*add(empty, part(38, 42, 10)))) == [f"--confirm={show_hour(START + 40)}"]


def test_a_past_spike_does_not_excuse_the_next(empty):
    empty.add_prices(part(0, 40) | part(20, 21, 10), f"--confirm={show_hour(START + 20)}")
    empty.refused(*add(empty, part(40, 41, 10)))


def test_a_confirmed_crash_needs_confirming_once(empty):
    crashed = part(0, 30) | part(30, 34, 0.4)
    with ledger.open(empty.path, home=empty.home) as book:
        book.add_prices(empty.prices_file(crashed), "btcusd", confirm=moment_at((START + 30) * 3_600_000_000))
    empty.add_prices(crashed | part(34, 36, 0.4))


def test_many_doubts_are_confirmed_by_a_span_which_must_have_ended(empty):
    command = add(empty, part(0, 60) | {START + hour: 7.0 + hour / 100 for hour in range(5, 60, 6)})
    [span] = hint(empty.refused(*command))
    assert "must have ended" in empty.refused(*command, f"--confirm={show_hour(START)}/2150-01-01T00:00:00Z")
    empty.run(*command, span)


def test_a_close_outside_its_own_bar_is_refused(empty):
    bars = bars_of(part(0, 9))
    bars.loc[bars.index[4], "close"] = bars.high.iloc[4] + 5
    for header in (True, False):
        command = "outcomes", "add", empty.file("bars.csv", bars.to_csv(header=header)), "--series=x", "--label=open"
        refusal = empty.refused(*command)
        assert "outside its own bar" in refusal
    empty.run(*command, *hint(refusal))
    empty.run(*command)
    adjusted = empty.file("bars.csv", bars.assign(adjusted=bars.open * 0.9).to_csv())
    empty.run("outcomes", "add", adjusted, "--series=y", "--label=open", "--column=close=adjusted")


@pytest.mark.parametrize("level", [40_000, 1.9, 0.08])
def test_a_price_file_is_refused_wherever_its_last_close_is_cut(empty, level):
    lines = "".join(f"{show_hour(hour)},{close * level / 40_000:.4f}\n" for hour, close in part(0, 6).items())
    command = "outcomes", "add", empty.folder / "cut.csv", "--series=btcusd"
    for length in range(lines.rindex(",") + 2, len(lines) - 1):
        empty.file("cut.csv", "closed_at,close\n" + lines[:length])
        assert "row 7" in empty.refused(*command)
    empty.file("cut.csv", "closed_at,close\n" + lines.rstrip())
    empty.run(*command)


def test_a_volatile_coin_is_allowed_larger_moves():
    hours, unlogged = np.arange(100), np.zeros(100, bool)
    for size, jumps in ((0.003, {50: 49}), (0.03, {})):
        moves = np.random.default_rng(0).normal(0, size, 100)
        moves[50] = 0.45
        assert find_jumps(hours, np.exp(moves.cumsum()), unlogged, ~unlogged) == jumps


@needs_shared
def test_no_real_close_is_doubted():
    files = [file for file in (SHARED / "data").iterdir() if "btc" in file.name.lower()]
    assert len(files) == 6
    for file in files:
        prices = read_prices(file, PriceOptions(label="open", timezone="UTC"))
        hours, closes = as_columns(prices.closes)
        is_new = np.ones(len(hours), bool)
        assert not prices.doubts and not find_jumps(hours, closes, ~is_new, is_new)


def hour_of_forecasts(**last):
    rows = [forecast(0, horizon, 40_010.25, q10=39_000.25, q50=40_000.25, q90=41_000.25) for horizon in HORIZONS]
    return [*rows[:-1], rows[-1] | last]


@pytest.mark.parametrize(
    "last", [{"predicted_price": 3601}, {"predicted_price": 360_102.5}, {"q10": 390}, {"q90": 3700}, {"q90": 4e6}]
)
def test_a_forecast_that_lost_or_gained_a_digit_is_refused_until_it_is_confirmed(trial, last):
    rows = hour_of_forecasts(**last)
    refusal = trial.refused(*trial.commit_args(rows))
    assert f"row 5, {next(iter(last))}" in refusal
    trial.commit(rows, *hint(refusal))
    trial.commit([*rows, forecast(1)])


def test_a_doubted_value_of_the_long_form_is_named_by_its_own_row(study):
    levels = {0.5: 40_000, 0.1: 390, 0.9: 41_000}
    rows = [{"origin_at": ORIGIN, "horizon": 2, "quantile_level": q, "predicted": x} for q, x in levels.items()]
    with pytest.raises(RefusedError, match="row 2, value: '390'"):
        study.read(rows)


@pytest.mark.parametrize("lost", [1, 2, 3, 4, 8])
def test_a_forecast_file_that_stops_in_its_last_value_is_refused(trial, lost):
    rows = [*hour_of_forecasts(q90="41000.75"), forecast(1, 2, 4e4, q90="41000.50")]
    text = trial.csv("whole.csv", rows).read_text()
    text = text.replace("41000.25", "41000.20").rstrip()
    command = "commit", trial.file("cut.csv", text[:-lost]), "--study=trial", "--model=new"
    assert re.search("row 6, q90.*cut short", trial.refused(*command))


def test_a_wrong_close_at_the_origin_refuses_no_forecast(desk):
    desk.start_study(closes=random_walk(FIRST_ORIGIN - START))
    desk.add_prices({FIRST_ORIGIN: 400.0}, f"--confirm={ORIGIN}")
    desk.commit(hour_of_forecasts() + [forecast(30, horizon) for horizon in HORIZONS])


@pytest.fixture
def live(desk, monkeypatch):
    monkeypatch.setattr("ledger.times.time", clock := Clock())
    start_shadow(desk, sealed=True)
    clock.set(0, 1)
    desk.clock = clock
    return desk


DIVERGED = {"predicted_price": 900, "q10": 800, "q50": 900, "q90": 1000}


def test_a_live_table_of_the_wrong_scale_is_held_back_whole(live):
    message = live.commit([row | DIVERGED for row in hour_of_forecasts()], code=4).stderr
    assert "Declared 4 rows failed" in " ".join(message.split())


@pytest.mark.parametrize(
    "last", [{"predicted_price": 6000}, {"predicted_price": 200_000}, {"q10": 90, "q90": 8e4}, DIVERGED]
)
def test_a_bad_forecast_keeps_its_hour(live, last):
    assert "failed" not in live.commit(hour_of_forecasts(**last)).stderr


def test_in_a_live_study_only_the_doubted_row_is_held_back_and_it_can_be_retried(live):
    rows = hour_of_forecasts(predicted_price=3612.5)
    shown = csv.DictReader(live.commit(rows, "--dry-run", code=4).stdout.splitlines())
    assert [row["status"] for row in shown] == ["", "", "", "failed"]
    message = live.commit(rows, code=4).stderr
    assert "####.#" in message and "3612" not in message
    assert "1 row of new" in live.commit(rows, *hint(message)).stdout


def test_a_row_that_was_held_back_needs_no_attention_after_its_deadline(live):
    rows = hour_of_forecasts(q90=41)
    live.commit(rows, code=4)
    live.clock.set(1, 1)
    assert "Declared 1 row failed" in " ".join(live.commit([*rows, forecast(1)]).stderr.split())


def test_an_interval_of_unknown_width_does_not_cost_a_live_hour(live):
    row = {"origin_at": ORIGIN, "horizon": 2, "yhat": 40_000, "yhat_lower": 39_000, "yhat_upper": 41_000}
    result = live.commit([row], code=4)
    assert "1 row of new" in result.stdout and "q10=yhat_lower" in result.stderr


def test_a_volume_does_not_pass_for_the_low_of_an_unknown_layout(desk):
    bars = [(hour * 3600, WALK[hour - 1], WALK[hour]) for hour in part(1, 13)]
    text = "".join(f"{time},{a},{max(a, b) + 9},{time % 7 + 1},{min(a, b) - 9},{b}\n" for time, a, b in bars)
    with pytest.raises(RefusedError, match="--column close=6"):
        read_prices(desk.file("bars.csv", text), PriceOptions(label="open"))


@pytest.mark.parametrize("flag", ["isClosed", "is_complete", "final", "confirmed"])
def test_a_running_bar_is_left_out_however_its_flag_is_spelt(desk, flag):
    rows = [{"closed_at": show_hour(hour), "close": x, flag: hour < START + 2} for hour, x in part(0, 3).items()]
    assert read_prices(desk.csv("bars.csv", rows), PriceOptions()).closes == part(0, 2)


def test_a_coin_that_is_worth_a_few_ticks_may_move_by_one():
    hours, unlogged = np.arange(100), np.zeros(100, bool)
    closes = np.random.default_rng(0).choice([1e-8, 2e-8], 100)
    assert find_jumps(hours, closes, unlogged, ~unlogged) == {}
    closes[50] = 2e-7
    assert find_jumps(hours, closes, unlogged, ~unlogged) == {50: 49}
