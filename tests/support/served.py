"""A ledger on loopback HTTP: in a thread or as a process, and behind a relay that can lie or lose answers."""

import json
import shutil
import time
from base64 import b64encode
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlencode, urlsplit

import pytest

import ledger
from ledger.scoring.api import check_verdict
from ledger.scoring.report.site import Site
from ledger.server.access_control import AccessConfig
from ledger.server.application import Service
from ledger.server.pages import Pages
from ledger.server.sequencer import Sequencer
from ledger.serving import listen, server_for, url_of
from support import forger
from support.copies import stranger
from support.desk import FIRST_ORIGIN, HORIZONS, Desk, forecast
from support.live import Clock, start_shadow

PATIENCE = 60  # seconds; only a failing test waits so long


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def ask(url, path, body=None, headers=None):
    """The status and body of one request, which is a POST if it has a body."""
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=PATIENCE)) as connection:
        content = json.dumps(body).encode() if isinstance(body, dict) else body
        connection.request("GET" if body is None else "POST", path, content, headers or {})
        answer = connection.getresponse()
        return answer.status, answer.read()


def address_of(signed):
    """Where to post what the forger signed."""
    query = {"format": signed.format, "kind": signed.kind, "body_sha256": forger.digest(signed.body)}
    return "/v1/entries?" + urlencode(query | {name: b64encode(getattr(signed, name)) for name in _IN_BASE64})


_IN_BASE64 = ("author", "signature")


def post(url, signed):
    status, answer = ask(url, address_of(signed), signed.body)
    return status, json.loads(answer)


def size_of(desk):
    with desk.ledger() as access, access.snapshot() as snapshot:
        return snapshot.size()


def hourly(desk, offset=0, gain=1.0):
    """One origin's forecasts."""
    return [forecast(offset, horizon, round(desk.closes[FIRST_ORIGIN + offset] * gain, 2)) for horizon in HORIZONS]


def visitor(desk, url, name="visitor", *, with_keys=True):
    """Another machine, with the founder's keys but never the log's."""
    other = stranger(desk, name)
    other.env["LEDGER"], other.closes = url, getattr(desk, "closes", None)
    if with_keys:
        shutil.copytree(desk.home, other.home, ignore=shutil.ignore_patterns("logs", "*.db*", "verified"))
    return other


def twin(desk, name="twin"):
    """A copy of a ledger and its keys, which can go its own way."""
    other = stranger(desk, name)
    shutil.copytree(desk.home, other.home)
    with desk.ledger() as access:
        ledger.Ledger(access).sync(other.path)
    other.closes = getattr(desk, "closes", None)
    return other


def opened(desk, **options):
    return ledger.open(desk.env["LEDGER"], home=desk.home, **options)


class Server:
    """What `ledger serve` runs, in a thread, where a test's clock reaches it."""

    def __init__(self, desk, *, with_pages=False, **config):
        self.book = ledger.open(desk.path, home=desk.home)
        self.sequencer = Sequencer(self.book.access, partial(check_verdict, self.book))
        listener = listen("127.0.0.1", 0)
        pages = Pages(self.sequencer, Site(self.book)) if with_pages else None
        shown = (pages.handlers, pages.problem) if pages else ()
        self.url = url_of(listener)
        self._running = server_for(Service(self.sequencer, AccessConfig(**config)).application(*shown))
        self.traffic = self._running.server_state
        Thread(target=self._running.run, args=[[listener]], daemon=True).start()

    def close(self):
        self._running.should_exit = self._running.force_exit = True
        self.sequencer.close()
        self.book.close()


class Process:
    """The installed `ledger serve`."""

    def __init__(self, desk, *options):
        self.process = desk.spawn("serve", "--port", "0", *options)
        line = self.process.stdout.readline()
        assert line.startswith("Listening at"), self.process.communicate()
        self.url = line.split()[-1]

    def close(self):
        self.process.kill()
        self.process.communicate()


@dataclass
class Exchange:
    target: str
    request: bytes | None
    status: int
    answer: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]


class Relay:
    """One URL in front of whichever server is its `target`. `meddle` may change an Exchange, or drop its status."""

    def __init__(self, target):
        self.target, self.meddle, self.exchanges = target, lambda exchange: None, []
        relay = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                length = self.headers["Content-Length"]
                request = self.rfile.read(int(length)) if length else None
                with suppress(OSError, HTTPException):
                    if not (target := relay.target):  # its port may be anyone's by now
                        return
                    exchange = Exchange(self.path, request, *ask(target, self.path, request))
                    relay.meddle(exchange)
                    relay.exchanges.append(exchange)
                    if exchange.status:
                        heading = f"HTTP/1.0 {exchange.status} -\r\nContent-Length: {len(exchange.answer)}\r\n\r\n"
                        self.wfile.write(heading.encode() + exchange.answer)

            def do_POST(self):
                self.do_GET()

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self._server.socket.listen(100)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def edit(self, path, change):
        """`change` edits the JSON of each good answer from a path, in place."""

        def meddle(exchange):
            if (exchange.path, exchange.status) == (path, 200):
                change(answer := json.loads(exchange.answer))
                exchange.answer = json.dumps(answer, separators=(",", ":"), ensure_ascii=False).encode()

        self.meddle = meddle

    def be_honest(self):
        self.meddle = lambda exchange: None

    def sent(self, path):
        return [each for each in self.exchanges if each.path == path]

    def close(self):
        self._server.shutdown()
        self._server.server_close()


@pytest.fixture
def start(monkeypatch):
    """Makes a Server, Process or Relay, which is closed after the test."""
    for name in ("LEDGER_TOKEN", "LEDGER_KEY"):
        monkeypatch.delenv(name, raising=False)
    started = []

    def make(sort, *args, **options):
        started.append(sort(*args, **options))
        return started[-1]

    yield make
    for each in reversed(started):
        each.close()


@pytest.fixture
def impatient(monkeypatch):
    """A client gives up at its first failure."""
    monkeypatch.setattr("ledger.client.http.RETRY_SECONDS", 0)


@pytest.fixture
def sample(desk, start):
    """The forger's ledger, whose entries can be signed by hand, with its server's `url`."""
    desk.url = start(Server, forger.stocked(desk)).url
    return desk


@pytest.fixture(scope="session")
def _shadow(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("ledger.times.time", Clock())
        return start_shadow(Desk(tmp_path_factory.mktemp("shadow")))


@pytest.fixture
def shadow(_shadow, desk, clock):
    """The sealed study `trial`, with no witness, a minute after its first origin."""
    shutil.copytree(_shadow.folder, desk.folder, dirs_exist_ok=True)
    desk.closes = _shadow.closes
    clock.set(0, 1)
    desk.add_prices({FIRST_ORIGIN: desk.closes[FIRST_ORIGIN]})
    return desk


def team_of(desk, start):
    """A visitor who reaches the desk's ledger through its own `relay`."""
    relay = start(Relay, start(Server, desk).url)
    other = visitor(desk, relay.url)
    other.relay = relay
    return other


@pytest.fixture
def team(shadow, start):
    return team_of(shadow, start)
