"""The feed through ccxt's own clients, against stand-ins for the exchanges."""

import re
import shlex
import sys
from urllib.parse import urlsplit

import pytest

from ledger.fetching import fetch
from ledger.times import HOUR, MINUTE, SECOND, now, show_hour
from support import ROOT
from support.copies import said
from support.desk import FIRST_ORIGIN
from support.exchanges import Binance, Coinbase, Kraken, close_at, is_loopback
from support.feeding import logged, serve_until
from support.mocks import Mock, response
from support.served import team_of

NOW = FIRST_ORIGIN * 3600
each_exchange = pytest.mark.parametrize("kind", [Coinbase, Kraken, Binance])


def hours(first, last):
    """The true closes from so many hours after the first origin, to so many."""
    return {end: [close_at(end)] for end in range(NOW + first * 3600, NOW + last * 3600 + 1, 3600)}


def once(desk, exchange, *options, since=-30, code=0):
    source = "--exchange", exchange.name, "--symbol", exchange.symbol, "--exchange-url", exchange.url
    target = () if "--dataset" in options else ("--series", "btc")
    first = ("--since", show_hour(FIRST_ORIGIN + since)) if since else ()
    exchange.clock.instant += 2 * SECOND
    return desk.run("feed", "--once", *target, *source, *first, *options, code=code)


@pytest.mark.parametrize(("kind", "first", "pages"), [(Coinbase, -8999, 31), (Kraken, -718, 1), (Binance, -8999, 10)])
def test_a_new_series_gets_its_history_within_the_rate_limit_and_without_the_running_bar(
    oracle, clock, start, kind, first, pages
):
    exchange = start(kind, clock)
    result = once(oracle, exchange, since=None)
    assert {end: x for end, x in logged(oracle, "btc").items() if end >= NOW - 8999 * 3600} == hours(first, 0)
    assert (exchange.refusals, len(exchange.pages)) == (0, pages)
    assert ("kraken has nothing of btc before" in result.stdout) == (kind is Kraken)
    assert once(oracle, exchange, since=None).output == ""
    assert len(exchange.pages) == pages + 1


def test_the_history_is_enough_for_an_hourly_study(oracle, clock, start):
    once(oracle, start(Binance, clock), since=None)
    oracle.freeze(oracle.protocol())
    for model in ("old", "new"):
        oracle.run("model", "register", model)
    file = oracle.folder / "study.json"
    oracle.run("study", "new", file, "--champion=old", "--candidate=new", "--exploratory")
    oracle.run("study", "register", file)


@pytest.mark.parametrize("kind", [Coinbase, Binance])
def test_it_pages_over_a_long_outage_of_its_own_and_over_one_of_the_exchange(oracle, clock, start, kind):
    exchange = start(kind, clock)
    once(oracle, exchange)
    exchange.edit = lambda end, base, close: None if 100 * 3600 < end - NOW <= 800 * 3600 else close
    clock.set(2500, 5)
    assert "lacks 700 ticks" in said(once(oracle, exchange, code=4))
    assert logged(oracle, "btc") == hours(-30, 100) | hours(801, 2500)
    before = len(exchange.pages)
    once(oracle, exchange)
    assert len(exchange.pages) == before + 1


def test_a_gap_that_kraken_no_longer_has_is_said_once_and_another_exchange_fills_it(oracle, clock, start):
    kraken = start(Kraken, clock)
    once(oracle, kraken)
    clock.set(1000, 5)
    gap = f"lacks 281 ticks that kraken does not have, the last from {show_hour(FIRST_ORIGIN + 1)}"
    assert gap in said(once(oracle, kraken, code=4))
    clock.set(1001, 5)
    once(oracle, kraken)
    assert int(kraken.pages[-1].query["since"]) > NOW + 700 * 3600
    binance = start(Binance, clock)
    binance.edit = lambda end, base, close: close + (end < NOW + 700 * 3600)
    once(oracle, binance)
    assert logged(oracle, "btc") == hours(-30, 1001) | {end: [x + 1] for end, [x] in hours(1, 281).items()}


@each_exchange
def test_a_fast_clock_does_not_log_the_running_bar(oracle, clock, start, kind):
    exchange = start(kind, clock)
    exchange.skew = -600
    once(oracle, exchange)
    assert logged(oracle, "btc") == hours(-30, -1)


def test_one_shot_on_the_hour_waits_for_a_bar_that_no_later_one_shows_to_be_finished(oracle, clock, start):
    exchange = start(Coinbase, clock)
    exchange.edit = lambda end, base, close: None if end > NOW else close + (end == NOW and exchange.now < NOW + 20)
    clock.set(0)
    once(oracle, exchange)
    assert logged(oracle, "btc") == hours(-30, 0)


@each_exchange
def test_it_backs_off_from_a_rate_limit_and_outlasts_an_outage(oracle, clock, start, kind):
    exchange = start(kind, clock)
    exchange.failures = [exchange.limited(), exchange.outage, (200, "<html>Down</html>")]
    once(oracle, exchange)
    assert logged(oracle, "btc") == hours(-30, 0)
    assert exchange.pages[1].at - exchange.pages[0].at >= (20 if kind is Binance else 10)
    assert (exchange.refusals, len(exchange.pages)) == (0, 4)


def test_a_ban_is_remembered_by_the_next_run_and_the_pages_before_it_are_kept(oracle, clock, start):
    exchange = start(Binance, clock)
    exchange.failures = [None, (418, {"code": -1003, "msg": "IP banned."}, ("Retry-After", "1800"))]
    assert "left alone for 0:30:00" in said(once(oracle, exchange, since=-1500, code=3))
    assert logged(oracle, "btc") == hours(-1500, -501)
    before = len(exchange.requests)
    assert "asked to be left alone" in said(once(oracle, exchange, since=-1500, code=3))
    assert len(exchange.requests) == before
    clock.set(0, 40)
    once(oracle, exchange, since=-1500)
    assert (logged(oracle, "btc"), exchange.refusals) == (hours(-1500, 0), 0)


def test_a_rate_limit_that_ccxt_passes_over_is_still_respected(oracle, clock, start):
    exchange = start(Coinbase, clock)
    honest = exchange.answer
    exchange.answer = lambda path, query: exchange.limited() if "product_type" in query else honest(path, query)
    once(oracle, exchange)
    limited = next(each for each in exchange.requests if "product_type" in each.query)
    assert exchange.pages[0].at - limited.at >= 10


@each_exchange
@pytest.mark.parametrize(("step", "seconds", "lag"), [("15min", 900, 0), ("1d", 86400, 86400)])
def test_a_dataset_takes_several_markets_at_another_step(oracle, clock, start, kind, step, seconds, lag):
    exchange = start(kind, clock)
    other = exchange.symbol.replace("BTC", "ETH")
    for offset in (0, 24):
        clock.set(offset, 5)
        once(oracle, exchange, "--dataset", "coins", "--symbol", other, "--step", step, since=-72)
    ticks = range(NOW - 72 * 3600, NOW + 24 * 3600 - lag + 1, seconds)  # a day is named by its date
    for symbol in (exchange.symbol, other):
        assert logged(oracle, "coins", symbol) == {at: [close_at(at + lag, symbol[:3])] for at in ticks}


def test_a_service_logs_each_bar_at_once_with_one_request_and_alerts_once_in_an_outage(oracle, clock, start):
    exchange = start(Kraken, clock)

    def meanwhile():
        exchange.failures = [exchange.outage] if 2.9 < (exchange.now - NOW) / 3600 < 4.2 else []

    options = {"exchange": "kraken", "symbol": "BTC/USD", "exchange_url": exchange.url, "series": "btc"}
    lines = serve_until(oracle, (FIRST_ORIGIN + 6) * HOUR + MINUTE, meanwhile, **options)
    assert logged(oracle, "btc") == hours(-718, 6)
    times = [each.at - NOW for each in exchange.pages]
    assert [at for at in times if not 3 * 3600 + 2 < at < 5 * 3600][1:] == [3600 * n + 2 for n in (1, 2, 3, 5, 6)]
    assert len(times) < 40
    assert [line.split()[0] for line in lines if line.startswith(("TROUBLE", "OVER"))] == ["TROUBLE", "OVER"]


@each_exchange
def test_by_default_only_the_host_of_the_public_api_is_asked(oracle, clock, start, monkeypatch, kind):
    exchange, hosts = start(kind, clock), set()

    def to_the_stand_in(pool, method, url, *rest):
        hosts.add((parts := urlsplit(url))[:2])
        return fetch(pool, method, f"{exchange.url}{parts.path}?{parts.query}", *rest)

    monkeypatch.setattr("ledger.running.feed.exchanges.fetch", to_the_stand_in)
    options = "feed", "--once", "--series=btc", "--since=2024-01-30", "--exchange", kind.name, "--symbol"
    oracle.run(*options, kind.symbol)
    if kind is Binance:
        assert "would also call fapi.binance.com" in oracle.refused(*options, "BTC/USDT:USDT")
    assert hosts == {("https", f"api.{kind.name}.com")}


def test_neither_a_redirect_nor_a_proxy_in_the_environment_is_followed(oracle, clock, start, monkeypatch):
    exchange, other = start(Binance, clock), start(Mock, lambda request: response(500))
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    exchange.failures = [(302, "", ("Location", other.url))]
    assert "no redirect is followed" in said(once(oracle, exchange, code=2))
    assert other.paths == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--series=btc --exchange=binanse --symbol=BTC/USDT", "the nearest are binance"),
        ("--series=btc --exchange=binance --symbol=btc/usdt", "the nearest are BTC/USDT"),
        ("--dataset=coins --exchange=binance --symbol=BTC/USDT --symbol=XYZ/USD", "no market 'XYZ/USD'"),
        ("--dataset=coins --exchange=binance --symbol=BTC/USDT --step=7min", "no bars of that step"),
        ("--series=btc --exchange=binance --symbol=BTC/USDT --symbol=ETH/USDT", "give one --symbol"),
        ("--series=btc --exchange=binance --symbol=BTC/USDT --label=open", "is for a URL or a command"),
    ],
)
def test_a_mistake_is_refused_and_logs_nothing(oracle, clock, start, options, message):
    url = start(Binance, clock).url
    assert message in oracle.refused("feed", "--once", "--since=2024-01-30", "--exchange-url", url, *options.split())


def test_without_ccxt_it_says_what_to_install(oracle, clock, start, monkeypatch):
    monkeypatch.setitem(sys.modules, "ccxt", None)
    assert "pip install ccxt" in said(once(oracle, start(Kraken, clock), code=2))


def test_the_guard_takes_no_name_and_no_other_address_for_loopback():
    assert [*filter(is_loopback, ["127.0.0.1", "::1", "example.invalid", "192.0.2.1", "", None])] == [
        "127.0.0.1",
        "::1",
    ]


def test_each_close_is_logged_within_its_rounds_grace_although_the_server_is_down_on_the_hour(
    oracle, clock, start, impatient
):
    remote, exchange = team_of(oracle, start), start(Coinbase, clock)

    def down_for_two_minutes(request):
        if now() % HOUR < 2 * MINUTE:
            request.status = 0

    remote.relay.meddle = down_for_two_minutes
    options = {"exchange": "coinbase", "symbol": "BTC/USD", "exchange_url": exchange.url, "since": "2024-02-01"}
    serve_until(remote, (FIRST_ORIGIN + 2) * HOUR + MINUTE, series="btc", **options)
    assert logged(oracle, "btc") == hours(0, 2)
    with oracle.ledger() as access, access.snapshot() as log:
        landed = [log.time_at(position) for position in log.positions("outcomes")[1:]]
    assert [divmod(at // MINUTE, 60) for at in landed] == [(FIRST_ORIGIN + 1, 2), (FIRST_ORIGIN + 2, 2)]


def test_the_commands_of_the_manual_run(oracle, clock, start, monkeypatch):
    table = "time,value\n2024-01-31T23:00Z,1\n2024-02-01T00:00Z,2\n"
    site = start(Mock, lambda request: response(200, table.encode()))
    oracle.file("export_sales.py", f"print({table!r})")
    monkeypatch.chdir(oracle.folder)
    [script] = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/feeds.md").read_text("utf-8"), re.S)
    for line in script.replace("https://example.com", site.url).replace("python", sys.executable).splitlines():
        words = shlex.split(line)[2:]
        urls = [f"--exchange-url={start(kind, clock).url}" for kind in (Coinbase, Binance) if kind.name in words]
        oracle.run("feed", "--once", "--since=2024-01-31", *urls, *words)
        assert max(logged(oracle, words[1])) == NOW
