"""Who may ask, and each limit that docs/serving.md states."""

import asyncio
import json
import socket
from base64 import b64encode
from contextlib import ExitStack, closing, suppress
from threading import Thread
from unittest.mock import Mock
from urllib.parse import urlsplit

import pytest
from starlette.responses import PlainTextResponse

from ledger.errors import RefusedError
from ledger.server.access_control import AccessConfig
from ledger.serving import listen, server_for, url_of
from support import forger
from support.copies import said
from support.forger import model, sign
from support.served import PATIENCE, Server, address_of, ask, eventually, post, visitor

TOKEN = "0123456789abcdef"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
GUARDED = {"/v1/checkpoint": None, "/v1/read": {}, "/v1/log?start=0&stop=1": None, "/v1/receipts": {}}


@pytest.fixture
def serve(desk, start):
    forger.stocked(desk)
    return lambda **config: start(Server, desk, **config).url


def dial(url, first=""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), PATIENCE)
    connection.sendall(first.encode())
    return connection


def heading(path, length):
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n\r\n"


def status_on(connection):
    """Or None, if it was closed without a word."""
    with closing(connection), suppress(ConnectionError):
        return int(connection.recv(12)[9:] or 0) or None
    return None


def test_with_a_token_only_health_and_the_description_are_open(serve):
    url, basic = serve(token=TOKEN), {"Authorization": "Basic " + b64encode(f"any:{TOKEN}".encode()).decode()}
    wrong = [{}, *({"Authorization": text} for text in (f"Bearer {TOKEN}0", "Basic é", "Bearer é", TOKEN))]
    for path, body in (GUARDED | {address_of(model("x")): model("x").body}).items():
        assert [ask(url, path, body, headers)[0] for headers in (*wrong, BEARER, basic)] == [401] * 5 + [200] * 2
    assert [ask(url, path)[0] for path in ("/health", "/openapi.json")] == [200, 200]


def test_a_command_takes_the_token_from_its_environment(desk, serve):
    team = visitor(desk, serve(token=TOKEN))
    assert "LEDGER_TOKEN" in said(team.run("checkpoint", code=2))
    team.env["LEDGER_TOKEN"] = TOKEN
    assert team.run("checkpoint").stdout == desk.run("checkpoint").stdout


@pytest.mark.parametrize(("config", "foreign"), [({}, 403), ({"public": True}, 200), ({"token": TOKEN}, 200)])
def test_a_foreign_host_name_needs_a_token_or_public(serve, config, foreign):
    url = serve(**config)
    names = ["localhost:1", "[::1]:1", "127.0.0.1", "ledger.example", "localhost.example", "127.0.0.1.example"]
    assert [ask(url, "/v1/checkpoint", None, BEARER | {"Host": name})[0] for name in names] == [200] * 3 + [foreign] * 3


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "ledger.example"])
def test_only_loopback_may_be_served_without_a_token_or_public(host):
    for config in (AccessConfig(TOKEN), AccessConfig(public=True)):
        config.check_for(host)
    with pytest.raises(RefusedError, match="could read the whole ledger"):
        AccessConfig().check_for(host)


@pytest.mark.parametrize(("token", "options"), [("short", ()), ("", ()), (TOKEN, ["--public"])])
def test_serve_refuses_a_weak_or_pointless_token(desk, token, options):
    assert "token" in said(desk.run("serve", "--port=0", "--token-file", desk.file("token", token), *options, code=2))


@pytest.mark.parametrize(
    ("path", "length", "status"),
    [
        (address_of(model("x")), (64 << 20) + 1, 413),
        (address_of(model("x", by="stranger")), 64 << 20, 403),
        ("/v1/read", (64 << 10) + 1, 413),
        ("/v1/receipts", (64 << 10) + 1, 413),
    ],
    ids=["entry", "stranger", "question", "receipt"],
)
def test_a_refused_body_is_not_waited_for(sample, path, length, status):
    assert status_on(dial(sample.url, heading(path, length))) == status


def test_a_body_in_chunks_has_the_same_limit(sample):
    assert ask(sample.url, "/v1/read", iter([b" " * (64 << 10), b"{}"]))[0] == 413
    assert ask(sample.url, "/v1/read", iter([b" " * ((64 << 10) - 2), b"{}"]))[0] == 200


def test_a_question_has_at_most_256_keys_and_entries_and_no_depth(sample):
    questions = [{name: [item] * count} for name, item in [("keys", "k"), ("entries", 1)] for count in (256, 257)]
    statuses = [ask(sample.url, "/v1/read", each)[0] for each in (*questions, b'{"keys":' + b"[" * 60_000)]
    assert statuses == [200, 400, 200, 400, 400]


def test_headers_may_have_64_kib(sample):
    request = "GET /health HTTP/1.1\r\nHost: localhost\r\nPadding: {}\r\n\r\n"
    assert status_on(dial(sample.url, request.format("x" * 60_000))) == 200
    assert status_on(dial(sample.url, request.format("x" * 66_000))) in (400, None)


@pytest.mark.parametrize(
    ("first", "status"), [("", None), ("GET /health HTTP/1.1\r\nHo", None), (heading("/v1/read", 9) + "{", 408)]
)
def test_a_slow_client_is_cut_off(sample, monkeypatch, first, status):
    monkeypatch.setattr("ledger.serving.PATIENCE_SECONDS", 0.05)
    if status:  # only the body's time is cut short, or a busy machine could miss that of the headers
        monkeypatch.setattr("ledger.serving._Impatient._watch", lambda self, *_: setattr(self, "_watchdog", Mock()))
    assert status_on(dial(sample.url, first)) == status


def test_the_uvicorn_internals_that_tell_a_slow_answer_from_an_idle_client_still_work(monkeypatch):
    async def slow(scope, receive, send):
        await asyncio.sleep(2)
        await PlainTextResponse("late")(scope, receive, send)

    monkeypatch.setattr("ledger.serving.PATIENCE_SECONDS", 0.8)
    server, listener = server_for(slow), listen("127.0.0.1", 0)
    (thread := Thread(target=server.run, args=[[listener]], daemon=True)).start()
    try:
        with dial(url_of(listener), "GET / HTTP/1.1\r\nHost: localhost\r\n\r\n") as connection:
            answer = b""
            while not answer.endswith(b"late"):
                answer += (piece := connection.recv(1000))
                assert piece, "it was cut off while it waited for its answer"
            connection.sendall(b"GET / HT")  # which stops uvicorn's own timer for good
            assert status_on(connection) is None
    finally:
        server.should_exit = True
        thread.join()


def test_a_client_that_takes_no_answers_is_cut_off(desk, start, monkeypatch):
    monkeypatch.setattr("ledger.serving.PATIENCE_SECONDS", 0.5)
    server = start(Server, forger.stocked(desk))
    with dial(server.url, "GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000):
        eventually(lambda: server.traffic.total_requests)
        eventually(lambda: not server.traffic.connections)
    assert server.traffic.total_requests < 1000


def test_requests_are_counted_by_the_address_that_a_local_proxy_names(serve, monkeypatch):
    monkeypatch.setattr("ledger.server.access_control.WINDOW_SECONDS", 30)
    url, proxied = serve(rate=1), {"X-Forwarded-For": "192.0.2.1"}
    assert [ask(url, "/health", None, proxied)[0] for _ in range(31)] == [200] * 30 + [429]
    assert ask(url, "/health")[0] == 200


def test_a_members_entries_are_counted_but_not_their_repeats(serve, monkeypatch):
    monkeypatch.setattr("ledger.server.access_control.WINDOW_SECONDS", 40)
    url = serve(rate=1)
    assert [post(url, model(f"m{number // 2}"))[0] for number in range(19)] == [200] * 19
    status, answer = post(url, model("more"))
    assert (status, answer["error"]) == (429, "that is over the limit of 10 entries in 40 seconds")
    assert post(url, model("more", by="rival"))[0] == 200


def test_connections_past_the_limit_are_turned_away(serve, monkeypatch):
    monkeypatch.setattr("ledger.serving.MAX_CONNECTIONS", 5)
    url = serve()
    with ExitStack() as stack:
        for _ in range(5):
            stack.enter_context(dial(url))
        assert ask(url, "/health")[0] == 503
    eventually(lambda: ask(url, "/health")[0] == 200)


def stall(url, signed, stack):
    """Start four large uploads, and send none of their bodies."""
    for _ in range(4):
        stack.enter_context(dial(url, heading(address_of(signed), 2 << 20)))
    ask(url, "/health")


def test_a_small_write_needs_no_turn(sample, monkeypatch):
    monkeypatch.setattr("ledger.serving.PATIENCE_SECONDS", 10 * PATIENCE)
    with ExitStack() as stack:
        stall(sample.url, sign("model", b"large"), stack)
        assert post(sample.url, model("small"))[0] == 200


def test_signatures_copied_from_the_log_cannot_hold_up_its_readers(sample, monkeypatch):
    monkeypatch.setattr("ledger.serving.PATIENCE_SECONDS", 10 * PATIENCE)
    with ExitStack() as stack:
        stall(sample.url, forger.SAMPLE[1], stack)
        assert len(json.loads(ask(sample.url, "/v1/log?start=0&stop=2")[1])["entries"]) == 2
