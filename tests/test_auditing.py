"""Auditing a series, and the test for shifts that it shares with the readers."""

import math
from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.ingest.bars import read_prices
from ledger.ingest.options import PriceOptions
from ledger.ingest.prices.shifts import find_shift
from ledger.study.logged_closes import as_columns
from ledger.times import show_hour
from support import SHARED, needs_shared
from support.desk import START, random_walk

CLOSES = random_walk(600)


class Held:
    def __init__(self, closes):
        self.closes = closes

    def standing(self, first, last):
        return {hour: self.closes[hour] for hour in range(first, last + 1) if hour in self.closes}


def other_exchange(closes, seed=1, noise=0.0003):
    """With a steady premium that is larger than an hour's move."""
    factors = np.exp(np.random.default_rng(seed).normal(0.01, noise, len(closes)))
    return {hour: round(close * factor, 2) for (hour, close), factor in zip(closes.items(), factors, strict=True)}


def moved(closes, hours):
    return {hour + hours: close for hour, close in closes.items()}


def audit(desk, closes, *options, series="btcusd"):
    return "outcomes", "audit", desk.prices_file(closes), "--series", series, *options


@pytest.fixture
def logged(desk):
    desk.run("init")
    desk.add_prices(CLOSES)
    return desk


@given(st.integers(0, 10**6), st.integers(1, 400), st.sampled_from([0, 0.0003, 0.005, 0.05]))
def test_another_exchange_is_never_taken_for_a_shift(seed, count, noise):
    closes = random_walk(count + 50, seed)
    hours, prices = as_columns(other_exchange(closes, seed + 1, noise))
    assert find_shift(Held(closes), hours[25:-25], prices[25:-25]) is None


@pytest.mark.parametrize("hours", [1, -1, 5, -23])
def test_a_shift_is_found_in_a_few_of_the_same_closes_or_many_of_anothers(hours):
    for closes, count in ((CLOSES, 4), (other_exchange(CLOSES), 48)):
        stamps, prices = (column[100 : 100 + count] for column in as_columns(moved(closes, -hours)))
        assert find_shift(Held(CLOSES), stamps, prices).hours == hours


def test_a_slip_in_part_of_a_table_is_found():
    hours, prices = as_columns(CLOSES)
    shift = find_shift(Held(CLOSES), hours + (hours >= START + 400), prices)
    assert (shift.hours, shift.bars, shift.first_close) == (-1, 199, show_hour(START + 401))


@pytest.mark.parametrize("start", range(200, 400, 17))
def test_a_slip_of_two_days_in_the_same_closes_is_found(start):
    hours, prices = as_columns(CLOSES)
    prices[start : start + 48] = prices[start - 1 : start + 47].copy()
    shift = find_shift(Held(CLOSES), hours, prices)
    assert shift.hours == -1 and shift.first_close <= show_hour(START + start + 24)


def test_round_or_still_prices_prove_nothing():
    coarse = {START: 64_000.0, START + 1: 64_100.0, START + 2: 64_200.0}
    assert find_shift(Held(coarse), np.array([START, START + 1]), np.array([64_100.0, 64_200.0])) is None
    still = dict.fromkeys(CLOSES, 1.0001)
    assert find_shift(Held(still), *as_columns(still | {START + 9: 1.0002})) is None


@needs_shared
def test_real_exchanges_show_a_shift_only_where_there_is_one():
    files = ["coinbase_btcusd_1h_2024", "cryptocompare_btcusd_1h_2019-2025", "yahoo_btcusd_1h_2024-2026"]
    sources = [read_prices(SHARED / f"data/{name}.csv", PriceOptions(label="open")).closes for name in files]
    for ours, theirs in permutations(sources, 2):
        hours, prices = as_columns({hour: close for hour, close in theirs.items() if hour in ours})
        assert find_shift(Held(ours), hours, prices) is None
        assert find_shift(Held(ours), hours - 1, prices).hours == 1
        for start in range(0, 2000, 20):
            few = slice(start, start + 1 + start % 17)
            assert find_shift(Held(ours), hours[few], prices[few]) is None


def test_closes_under_the_wrong_label_are_not_logged_as_revisions(logged):
    file = logged.prices_file(moved(dict([*CLOSES.items()][-5:]), 1))
    assert "one hour earlier" in logged.refused("outcomes", "add", file, "--series", "btcusd")


def test_an_honest_series_passes_without_a_key_or_a_write(logged):
    logged.home.rename(logged.folder / "elsewhere")
    before = logged.path.read_bytes()
    found = logged.json(*audit(logged, other_exchange(random_walk(610)), "--tolerance", 400))
    assert (found["compared"], found["beyond_tolerance"], found["shift"], found["attention"]) == (600, 0, None, [])
    assert found["median_basis_points"] == pytest.approx(100, abs=1)
    assert found["p99_basis_points"] == pytest.approx(107, abs=2)
    assert found["ledger_lacks"] == {"inside": 0, "outside": 10, "first_inside": []}
    assert logged.path.read_bytes() == before


def test_a_doctored_close_and_a_dropped_bar_are_named_whatever_was_revised_later(desk):
    desk.run("init")
    desk.add_prices({h: x * math.exp(0.02 * (h == START + 7)) for h, x in CLOSES.items() if h != START + 9})
    desk.add_prices({START + 7: CLOSES[START + 7]})
    own = {hour: close for hour, close in CLOSES.items() if hour not in (START, START + 20)}
    result = desk.run(*audit(desk, own), code=4)
    text = " ".join(result.stdout.split())
    assert f"Worst {show_hour(START + 7)} +200.0 bp" in text and "1 bar beyond 50 bp" in text
    assert (
        f"1 of the file's bars inside its own span, and 0 outside it. The first inside: {show_hour(START + 9)}" in text
    )
    assert "Lacks 1 of the ledger's bars inside its own span, and 1 outside it" in text
    assert result.stderr.count("ATTENTION") == 2


@pytest.mark.parametrize(("hours", "way"), [(-1, "one hour later"), (1, "one hour earlier")])
def test_a_shift_is_named_with_its_direction(logged, hours, way):
    result = logged.run(*audit(logged, moved(other_exchange(CLOSES), hours), "--tolerance", 9999), code=4)
    assert way in " ".join(result.stderr.split()) and "--label" in result.stderr


def test_an_audit_that_can_compare_nothing_is_refused(logged):
    assert "nothing overlaps" in logged.refused(*audit(logged, {START - 1: 1.0}))
    assert "no series 'other'" in logged.refused(*audit(logged, CLOSES, series="other"))
    assert "--tolerance" in logged.refused(*audit(logged, CLOSES, "--tolerance", "nan"))


def test_a_damaged_ledger_is_not_audited(logged):
    logged.path.write_bytes(logged.path.read_bytes().replace(b'"btcusd"', b'"btcusx"'))
    assert "Verification FAILED" in logged.run(*audit(logged, CLOSES), code=1).stderr


NUDGES = {
    "up": lambda hour: 1,
    "up and down": lambda hour: (-1) ** hour,
    "for a fortnight": lambda hour: START + 100 <= hour < START + 436,
}


@pytest.mark.parametrize("name", NUDGES)
def test_closes_that_were_all_nudged_need_attention(logged, name):
    nudged = {hour: close * math.exp(0.002 * NUDGES[name](hour)) for hour, close in CLOSES.items()}
    result = logged.run(*audit(logged, nudged), code=4)
    assert "typically differ by 20.0 basis points" in result.stderr and result.stderr.count("ATTENTION") == 1


def test_a_smaller_nudge_shows_in_a_long_comparison(desk):
    desk.run("init")
    desk.add_prices(closes := random_walk(2000))
    desk.run(*audit(desk, {hour: close * 1.0008 for hour, close in closes.items()}))
    desk.run(*audit(desk, {hour: close * 1.0012 for hour, close in closes.items()}), code=4)


@needs_shared
def test_real_second_sources_typically_differ_little(desk):
    desk.run("init")
    reading = ["--series=btcusd", "--label=open"]
    desk.run("outcomes", "add", SHARED / "data/cryptocompare_btcusd_1h_2019-2025.csv", *reading)
    for name, code in (("coinbase_btcusd_1h_2024.csv", 0), ("freqtrade_BTC_USDT-1h.json", 4)):  # for single bars
        result = desk.run("outcomes", "audit", SHARED / "data" / name, *reading, code=code)
        assert "typically" not in result.stderr
