"""Loopback stand-ins for the public APIs of Coinbase, Kraken and Binance, and a guard that keeps tests on loopback.

Each pages, orders, limits and fails as its exchange's API reference says. Time is the test's clock.
"""

import ipaddress
import json
import math
import socket
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from ledger.times import SECOND

BASES = {"BTC": 40_000, "ETH": 2_000}


def close_at(end, base="BTC"):
    """The final close of the bar that ends at this Unix second."""
    return round(BASES[base] * (1 + 0.02 * math.sin(end / 40_000) + 0.002 * math.sin(end * 0.7)), 2)


class StandIn:
    """`edit` takes a bar's end, base and close, and gives another close or None for no bar. `failures` come first."""

    rate: float  # requests a second, or their weight
    burst: float

    def __init__(self, clock):
        self.clock, self.skew, self.edit, self.failures = clock, 0, lambda end, base, close: close, []
        self.requests, self.refusals, self._tokens, self._filled_at = [], 0, self.burst, self.now
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)
                status, body, *headers = stand_in.serve(url.path, dict(parse_qsl(url.query)))
                self.send_response_only(status)
                for header in [("Date", formatdate(stand_in.now, usegmt=True)), *headers]:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body.encode() if isinstance(body, str) else json.dumps(body).encode())

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    @property
    def now(self):
        return self.clock.instant / SECOND + self.skew

    @property
    def pages(self):
        """The requests for bars."""
        return [each for each in self.requests if each.path.endswith(("candles", "OHLC", "klines"))]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def serve(self, path, query):
        self.requests.append(request := SimpleNamespace(path=path, query=query, at=self.now))
        self._tokens = min(self._tokens + max(self.now - self._filled_at, 0) * self.rate, self.burst)
        self._tokens, self._filled_at = self._tokens - self.weight(path), self.now
        if self._tokens < 0:
            self.refusals += 1
            return self.limited()
        if self.failures and self.pages[-1:] == [request] and (failure := self.failures.pop(0)):
            return failure
        return self.answer(path, query)

    def weight(self, path):
        return 1

    def bars(self, base, step, first, last=math.inf):
        """The open time, low, high and close of each bar that opens in a span. The running bar is among them."""
        for opened in range(math.ceil(first / step) * step, int(min(last, self.now)) + 1, step):
            close = self.edit(opened + step, base, close_at(opened + step, base))
            if close is not None:
                close += 7 if opened + step > self.now else 0
                yield opened, f"{close * 0.99:.2f}", f"{close * 1.01:.2f}", f"{close:.2f}"


class Coinbase(StandIn):
    """Advanced Trade: a window of at most 350 candles, newest first, and ten public requests a second."""

    name, symbol, rate, burst = "coinbase", "BTC/USD", 10, 10
    outage = 500, {"error": "INTERNAL", "message": "internal error"}

    def limited(self):
        return 429, {"errors": [{"id": "rate_limit_exceeded", "message": "Too many requests"}]}

    def answer(self, path, query):
        if path.startswith("/v2/"):
            return 200, {"data": {"currency": "USD", "rates": {}} if path.endswith("rates") else []}
        if path == "/api/v3/brokerage/market/products":
            spot = {"quote_currency_id": "USD", "product_type": "SPOT", "status": "online"}
            products = [spot | {"product_id": f"{base}-USD", "base_currency_id": base} for base in BASES]
            return 200, {"products": [] if "product_type" in query else products}
        step = {"ONE_MINUTE": 60, "FIFTEEN_MINUTE": 900, "ONE_HOUR": 3600, "ONE_DAY": 86400}[query["granularity"]]
        start, end = int(query["start"]), int(query["end"])
        if (end - start) / step >= 350:
            return 400, {"error": "INVALID_ARGUMENT", "message": "too many candles"}
        candles = [
            {"start": str(opened), "low": low, "high": high, "open": close, "close": close, "volume": "1"}
            for opened, low, high, close in self.bars(path.split("/")[-2][:3], step, start, end)
        ]
        return 200, {"candles": candles[::-1]}


class Kraken(StandIn):
    """Only the newest 720 bars, of which the last is running. An error has the status 200. One request a second."""

    name, symbol, rate, burst = "kraken", "BTC/USD", 1, 2
    outage = 200, {"error": ["EService:Unavailable"]}

    def limited(self):
        return 200, {"error": ["EGeneral:Too many requests"]}

    def answer(self, path, query):
        bases = {"XXBT": "BTC", "XETH": "ETH"}
        if path == "/0/public/Assets":
            result = {code: {"altname": code[1:], "decimals": 8, "status": "enabled"} for code in [*bases, "ZUSD"]}
        elif path == "/0/public/AssetPairs":
            pair = {"quote": "ZUSD", "pair_decimals": 2, "lot_decimals": 8, "status": "online"}
            result = {f"{code}ZUSD": pair | {"base": code, "altname": f"{code[1:]}USD"} for code in bases}
        else:
            step = 60 * int(query["interval"])
            running = int(self.now) // step * step
            first = min(max(int(query.get("since", 0)) + 1, running - 719 * step), running)
            bars = self.bars(bases[query["pair"][:4]], step, first)
            rows = [[opened, close, high, low, close, close, "1", 1] for opened, low, high, close in bars]
            result = {query["pair"]: rows, "last": running - step}
        return 200, {"error": [], "result": result}


class Binance(StandIn):
    """Up to 1,000 bars from a time on, oldest first. Requests have weights, and ignoring a 429 brings a ban."""

    name, symbol, rate, burst = "binance", "BTC/USDT", 100, 6000
    outage = 503, {"code": -1001, "msg": "Internal error."}
    _retry_at = 0

    def weight(self, path):
        return 20 if path.endswith("exchangeInfo") else 2

    def limited(self):
        return 429, {"code": -1003, "msg": "Too much request weight used."}, ("Retry-After", "20")

    def serve(self, path, query):
        answer = super().serve(path, query)
        if self.now < self._retry_at:
            self.refusals += 1
            answer = 418, {"code": -1003, "msg": "IP banned."}, ("Retry-After", "120")
        if answer[0] in (418, 429):
            self._retry_at = self.now + int(answer[2][1])
        return answer

    def answer(self, path, query):
        if path == "/api/v3/exchangeInfo":
            market = {"status": "TRADING", "quoteAsset": "USDT", "filters": [], "permissions": ["SPOT"]}
            return 200, {"symbols": [market | {"symbol": f"{base}USDT", "baseAsset": base} for base in BASES]}
        if path != "/api/v3/klines":
            return 404, "<html>Not found</html>"
        step = {"1m": 60, "15m": 900, "1h": 3600, "1d": 86400}[query["interval"]]
        bars = self.bars(query["symbol"][:3], step, int(query["startTime"]) / 1000)
        limit = range(min(int(query.get("limit", 500)), 1000))
        return 200, [
            [opened * 1000, close, high, low, close, "1", (opened + step) * 1000 - 1, "1", 1, "1", "1", "0"]
            for _, (opened, low, high, close) in zip(limit, bars, strict=False)
        ]


def is_loopback(host):
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


@pytest.fixture
def only_loopback(monkeypatch):
    """Fails the test if anything in this process looks up or dials another address, before it does so."""
    tried = []

    def guarded(call, host_in):
        def check(*args, **options):
            if not is_loopback(host := host_in(args)):
                tried.append(host)
                raise OSError("a test may reach only loopback")
            return call(*args, **options)

        return check

    for name in ("getaddrinfo", "gethostbyname"):
        monkeypatch.setattr(socket, name, guarded(getattr(socket, name), lambda args: args[0]))
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, guarded(getattr(socket.socket, name), lambda args: args[1][0]))
    yield
    assert tried == []  # the product may have caught the error
