"""A token in a URL is sent where it belongs, and shown nowhere."""

import shutil
from contextlib import closing

import pytest

import ledger
from ledger.errors import RefusedError
from ledger.urls import shown_url
from support.authority import TIMESTAMPING, Authority, Party
from support.mocks import hang_up, response
from support.served import Server, visitor

TOKEN = "s3cretT0ken"
HOST = "127.0.0.1:9"  # never called: each of these is refused first
MALFORMED = [
    f"http://{TOKEN}@{HOST}",
    f"http://:{TOKEN}@{HOST}",
    f"http://me:{TOKEN}/x@{HOST}",
    f"http://me:{TOKEN}?x@{HOST}",
    f"http://me:x#{TOKEN}@{HOST}",
    f"http://[{HOST}/?mail=a@b&token={TOKEN}",
    f"htp://{HOST}/#{TOKEN}",
    f"http:/{HOST}/?{TOKEN}",
    f" http://{HOST}/?token={TOKEN}",
    f"{HOST}?token={TOKEN}",
    f"me:{TOKEN}@{HOST}",
]


def test_a_shown_url_keeps_all_but_its_secrets():
    assert shown_url("https://example.com:8/a/b") == "https://example.com:8/a/b"
    assert shown_url("https://me:x@example.com/a?b=c#d") == "https://...@example.com/a?..."


@pytest.mark.parametrize("url", [*MALFORMED, f"http://{HOST}/?token={TOKEN}", f"http://{HOST}#{TOKEN}"])
def test_a_ledgers_url_is_refused_without_its_token(desk, url):
    for command in [("log", "--ledger", url), ("init", "--ledger", url), ("sync", url, desk.folder / "replica.db")]:
        assert TOKEN not in desk.run(*command, code=2).output
    with pytest.raises(RefusedError) as caught:
        ledger.open(url, home=desk.home)
    assert TOKEN not in repr(caught.value)


@pytest.mark.parametrize("url", MALFORMED)
def test_a_peers_malformed_url_is_refused_without_its_token(desk, url):
    desk.run("init")
    roots = desk.file("roots.pem", "")
    for command in [("witness", "add", "key"), ("witness", "remove"), ("authority", "add", "--roots", roots)]:
        assert TOKEN not in desk.refused(*command, url)


def test_a_redirect_is_shown_without_its_token(desk, new_mock):
    mock = new_mock(lambda _: response(302, headers=f"Location: https://login.example/in?token={TOKEN}\r\n"))
    output = desk.run("log", "--ledger", mock.url, code=3).output
    assert "points to https://login.example/in?... " in output
    assert TOKEN not in output


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_peers_get_their_tokens_and_no_message_has_them(desk, add_witness, new_mock):
    desk.run("init")
    witness = add_witness(desk)
    authority = Authority(desk.folder / "authority", Party("tsa", Party("root"), [TIMESTAMPING]))
    stamper, end = new_mock(authority.answer), f"/?token={TOKEN}#{TOKEN}"
    results = [
        desk.run("witness", "add", witness.key, witness.url + end),
        desk.run("authority", "add", stamper.url + end, "--roots", authority.roots),
    ]
    assert (witness.mock.paths[-1], stamper.paths[-1]) == (f"/add-checkpoint?token={TOKEN}", f"/?token={TOKEN}")
    for answer in [hang_up, lambda _: response(500), lambda _: f"POST {stamper.paths[-1]} {TOKEN}\r\n".encode()]:
        stamper.answer = witness.mock.answer = answer
        results.append(desk.run("model", "register", "m", code=4))
        assert f"{stamper.url}/?...:" in results[-1].output
    with closing(Server(desk)) as server:
        results.append(visitor(desk, server.url).run("model", "register", "remote", code=4))
    results += [
        desk.run("authority", "add", stamper.url + end, "--roots", authority.roots, code=3),
        desk.run("authority", "remove", "other", code=2),
        desk.run("witness", "list"),
        desk.run("witness", "list", "--json"),
    ]
    with desk.ledger() as access:
        assert TOKEN not in repr(access.peers) + "".join(result.output for result in results)
        desk.run("authority", "remove", f"{stamper.url}/?...")
        assert access.peers.authorities == {}


@pytest.mark.parametrize("form", [f"http://{HOST}/?token=%s", f"http://me:%s@{HOST}"])
@pytest.mark.parametrize("length", [1, 9])
def test_a_url_in_the_wrong_place_is_refused_without_its_token(desk, form, length):
    url = form % (TOKEN * length)
    desk.run("init")
    for command in [(), ("log",), ("show",), ("score",), ("verify", "--trust"), ("outcomes", "add", "--series=a")]:
        said = desk.run(*command, url, code=2).output
        assert "http://" in said
        assert TOKEN not in said
    assert TOKEN not in desk.run(f"--help={url}", code=2).output
