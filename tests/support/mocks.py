"""Loopback servers that answer as a test tells them to."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import pytest

from ledger.keys import Keyring
from ledger.tlog.note import VerifierKey
from ledger.witness.cosigner import Cosigner


def response(status, body=b"", headers=""):
    return f"HTTP/1.1 {status} -\r\nContent-Length: {len(body)}\r\n{headers}\r\n".encode() + body


def hang_up(request):
    return b""


class Mock:
    """`answer` takes a request's body, and returns or yields the raw bytes of the response."""

    def __init__(self, answer):
        self.answer, self.requests, self.closing = answer, [], Event()
        self.paths, self.headers = [], []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                mock.paths.append(self.path)
                mock.headers.append(self.headers)
                mock.requests.append(body := self.rfile.read(int(self.headers["Content-Length"] or 0)))
                pieces = mock.answer(body)
                with suppress(ConnectionError):
                    for piece in [pieces] if isinstance(pieces, bytes) else pieces:
                        self.wfile.write(piece)

            def do_GET(self):  # what a client that follows a 302 would send
                self.do_POST()

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class MockWitness:
    """The product's cosigner behind a mock, which keeps its port through an outage."""

    def __init__(self, new_mock, desk, name, *options, code=0):
        self.cosigner = Cosigner.set_up(Keyring(desk.folder / f"witness-{name}"), name)
        self.cosigner.follow(VerifierKey.parse(desk.json("key", "show", "--log")["key"]))
        self.mock = new_mock(self.honest)
        self.key, self.url, self.requests = self.cosigner.key.text, self.mock.url, self.mock.requests
        desk.run("witness", "add", self.key, self.url, *options, code=code)

    def honest(self, request):
        reply = self.cosigner.add_checkpoint(request)
        return response(reply.status.value, reply.body)

    def behave(self, answer):
        self.mock.answer = answer


@pytest.fixture
def new_mock(monkeypatch):
    # A busy machine must not make an honest peer look dead.
    monkeypatch.setattr("ledger.witness.anchoring.WAIT_SECONDS", 60)
    monkeypatch.setattr("ledger.witness.anchoring._LINGER_SECONDS", 60)
    started = []

    def start(answer=hang_up):
        started.append(Mock(answer))
        return started[-1]

    yield start
    for mock in started:
        mock.close()


@pytest.fixture
def add_witness(new_mock):
    """Has a desk's ledger use a new witness."""
    return lambda desk, name="w", *options, **expected: MockWitness(new_mock, desk, name, *options, **expected)
