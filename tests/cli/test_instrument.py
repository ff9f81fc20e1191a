"""A study is named after its series, which need not be its protocol's instrument."""

import re

import pytest

import ledger
from ledger import scoring
from ledger.client.registrations import instrument_notes
from support.copies import said


@pytest.fixture
def ether(trial):
    trial.run("outcomes", "add", trial.prices_file(trial.closes), "--series=ethusd")
    return trial


def test_a_study_of_another_market_is_warned_of_and_headed_with_its_series(ether):
    registered = ether.run("study", "register", ether.study_file(name="ether", series="ethusd"))
    assert "`ledger protocol new FILE --instrument ETH/USD" in said(registered)
    assert "BTC" not in ether.run("study", "show", "ether").stdout
    with ledger.open(ether.path, home=ether.home) as book:
        header = re.search(r"<header.*?</header>", scoring.score(book, "ether").to_html(), re.S)[0]
    assert "on ethusd" in header and "BTC" not in header


def test_a_new_study_file_is_warned_of(ether):
    new = "study", "new", ether.folder / "ether.json", "--champion=old", "--candidate=new", "--phase=backtest"
    assert "--instrument ETH/USD" in said(ether.run(*new, "--series=ethusd"))


def test_the_command_that_the_warning_names_ends_it(ether):
    ether.run("protocol", "new", file := ether.folder / "eth.json", "--instrument", "ETH/USD", "--version", "NEW")
    digest = ether.json("protocol", "freeze", file)["protocol_sha256"]
    study = ether.study_file(name="ether", series="ethusd", protocol_sha256=digest)
    assert "--instrument" not in said(ether.run("study", "register", study))


@pytest.mark.parametrize(
    ("series", "meant"),
    [
        ("ETH-USD", "ETH/USD"),
        ("binance_pepeusdt_1h", "PEPE/USDT"),
        ("sol", "SOL/USD"),
        ("btceur", "BTC/EUR"),
        ("ethbtc", "ETH/BTC"),
    ],
)
def test_a_name_that_means_another_market(series, meant):
    assert f"--instrument {meant} " in instrument_notes(series, "BTC/USD")[0]


@pytest.mark.parametrize("series", ["btcusd", "BTCUSDT-1h", "xbtusd", "bitcoin", "bitstamp", "prices_usd", "method2"])
def test_a_name_that_may_be_the_instrument(series):
    assert instrument_notes(series, "BTC/USD") == []


def test_an_instrument_in_prose_is_not_judged():
    assert instrument_notes("xauusd", "Gold in dollars") == []
