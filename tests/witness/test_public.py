"""Witnesses that strangers run: declared rates, requests to slow down, timeouts and proxies."""

import json
from base64 import b64encode
from email.utils import formatdate
from itertools import pairwise
from random import Random
from time import time

import pytest

from ledger import Ledger
from ledger.fetching import retry_after
from ledger.times import DAY, MINUTE, SECOND
from support.copies import said
from support.live import start_shadow
from support.mocks import response
from support.served import Server, eventually, size_of, visitor


@pytest.fixture
def slept(clock, monkeypatch):
    """The seconds of each sleep for a witness, which moves the test's clock in place of waiting."""
    sleeps = []

    def sleep(seconds):
        clock.instant += round(seconds * SECOND)
        sleeps.extend(filter(None, [seconds]))

    monkeypatch.setattr("ledger.witness.anchoring.sleep", sleep)
    return sleeps


@pytest.fixture
def added(desk, slept, add_witness):
    """Has a new ledger use a witness with some options."""
    desk.run("init")

    def add(*options, name="w", code=0):
        witness = add_witness(desk, name, *options, code=code)
        witness.requests.clear()
        return witness

    return add


@pytest.fixture
def witness(added):
    return added()


def test_a_write_waits_for_its_turn_only_if_that_comes_within_the_timeout(desk, added, slept, clock):
    witness = added("--rate=144", "--timeout=100")
    assert desk.json("witness", "list")[0]["rate"] == 144
    assert "it is not asked for another 0:10:00" in said(desk.run("model", "register", "m", code=4))
    assert (witness.requests, slept) == ([], [])
    clock.instant += 9 * MINUTE
    desk.run("anchor")
    assert (len(witness.requests), slept) == (1, [60])


def test_no_run_of_writes_exceeds_the_rate_and_witnesses_added_apart_still_meet(desk, added, clock):
    witness = added("--rate=144", "--timeout=100")
    clock.instant += 4 * MINUTE
    other = added("--rate=288", "--timeout=100", name="other", code=4)
    asked, random = [], Random(17)
    witness.behave(lambda request: asked.append(clock.instant) or witness.honest(request))
    with desk.ledger() as access:
        book = Ledger(access, warns=False)
        for number in range(30):
            clock.instant += random.randrange(6 * MINUTE)
            book.register_model(f"m{number}")
    assert len(asked) > 4 and min(b - a for a, b in pairwise(asked)) >= DAY // 144
    clock.instant += DAY
    desk.run("model", "register", "last")
    assert len({each["cosigned_size"] for each in desk.json("witness", "list")}) == 1 and other.requests


def test_a_server_asks_by_itself_once_the_pause_is_over(desk, added, clock, start, monkeypatch):
    monkeypatch.setattr("ledger.server.sequencer.RETRY_SECONDS", 0.05)
    witness = added("--rate=24")
    visitor(desk, start(Server, desk).url).run("model", "register", "m", code=4)
    size = size_of(desk)
    clock.instant += 60 * MINUTE
    eventually(lambda: size_of(desk) > size)
    assert len(witness.requests) == 1


def test_a_witness_with_a_rate_that_the_quorum_can_do_without_catches_up_too(desk, added, clock, start, monkeypatch):
    monkeypatch.setattr("ledger.server.sequencer.RETRY_SECONDS", 0.05)
    _, _, slow = added(name="a"), added(name="b"), added("--rate=24")
    desk.run("model", "register", "m")
    clock.instant += 59 * MINUTE
    desk.run("status")
    clock.instant += 3 * MINUTE
    assert "w" in [
        each["name"]
        for each in json.loads(desk.run("status", "--json", code=4).stdout)["witnesses"]
        if each["is_behind"]
    ]
    size = size_of(desk)
    start(Server, desk)
    eventually(lambda: size_of(desk) > size)
    assert len(slow.requests) == 1


def test_a_pause_that_a_clock_ahead_set_does_not_outlast_its_correction(desk, added, clock):
    clock.instant += DAY
    added("--rate=24")
    clock.instant -= DAY
    desk.run("model", "register", "m")


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [(429, "600", 600), (503, "600", 600), (429, "999999999", 3600), (429, "soon", 30), (429, None, 30)],
)
def test_a_witness_that_asks_for_a_pause_is_left_alone(desk, added, clock, status, header, seconds):
    witness = added("--timeout=20")
    witness.behave(lambda request: response(status, headers=f"Retry-After: {header}\r\n" if header else ""))
    assert f"status {status}, and is left alone" in said(desk.run("model", "register", "m", code=4))
    witness.behave(witness.honest)
    clock.instant += (seconds - 21) * SECOND
    desk.run("anchor", code=4)
    assert len(witness.requests) == 1
    clock.instant += 21 * SECOND
    desk.run("anchor")


def test_a_short_pause_is_waited_out_within_the_write(desk, witness, slept):
    answers = [response(429, headers="Retry-After: 3\r\n")]
    witness.behave(lambda request: answers.pop() if answers else witness.honest(request))
    desk.run("model", "register", "m")
    assert slept == [3]


def test_retry_after_may_be_a_date_and_no_text_breaks_it():
    assert 500 < retry_after({"retry-after": formatdate(time() + 600, usegmt=True)}) <= 600
    random, pieces = Random(0), ["Mon,", "1", "Jan", "99999999999", "-1", "25:61:00", "GMT", "+9999", "٣", "9" * 5000]
    for _ in range(500):
        assert (retry_after({"retry-after": " ".join(random.choices(pieces, k=random.randrange(7)))}) or 0) >= 0


def test_a_timeout_of_its_own_ends_the_wait_for_a_witness_that_hangs(desk, added, monkeypatch):
    monkeypatch.setattr("ledger.witness.anchoring.WAIT_SECONDS", 3600)
    witness = added("--timeout=2")
    witness.behave(lambda request: witness.mock.closing.wait() and b"")
    desk.run("model", "register", "m", code=4)


@pytest.mark.parametrize("option", ["--rate=0", "--rate=10000001", "--timeout=0", "--timeout=nan", "--timeout=3601"])
def test_a_limit_out_of_range_is_refused(desk, witness, option):
    assert "must be" in desk.refused("witness", "add", witness.key, witness.url, option)


@pytest.mark.parametrize(("rate", "is_enough"), [(719, False), (720, True)])
def test_registration_warns_of_a_rate_that_cannot_meet_the_deadlines(desk, slept, new_witness, start, rate, is_enough):
    start_shadow(desk, [witness := new_witness()])
    desk.run("witness", "add", witness.key, witness.url, f"--rate={rate}", "--timeout=200")
    team, file = visitor(desk, start(Server, desk).url), desk.study_file(name="other", phase="shadow")
    warning = "Declare at least 720 a day"
    assert (warning in said(team.run("study", "check", file, code=4))) != is_enough
    assert (warning in said(team.run("study", "register", file, code=0 if is_enough else 4))) != is_enough


def test_a_proxy_is_used_only_when_asked_for(desk, witness, new_mock):
    proxy = new_mock(witness.honest)
    desk.env |= {"http_proxy": proxy.url.replace("//", "//ann:pass%21word@"), "no_proxy": "", "NO_PROXY": ""}
    desk.run("model", "register", "direct")
    assert not proxy.requests
    desk.env["LEDGER_USE_PROXY"] = "1"
    desk.run("model", "register", "through")
    assert proxy.paths == [f"{witness.url}/add-checkpoint"]
    assert proxy.headers[0]["Proxy-Authorization"] == f"Basic {b64encode(b'ann:pass!word').decode()}"
    desk.env["no_proxy"] = "127.0.0.1"
    desk.run("model", "register", "bypassed")
    assert len(proxy.requests) == 1
    for setting in ("socks5://ann:secret@127.0.0.1:1", "http://ann:secret@127.0.0.1:port"):
        desk.env |= {"http_proxy": setting, "no_proxy": ""}
        desk.run("model", "register", "unsent", code=4)
        assert "HTTP_PROXY is not like" in (message := said(desk.run("anchor", code=4))) and "secret" not in message


def test_the_wait_for_a_ledgers_server_is_a_setting(desk, new_mock, impatient):
    server = new_mock(lambda request: server.closing.wait() and b"")
    desk.env |= {"LEDGER": server.url, "LEDGER_TIMEOUT": "0.05"}
    assert "timed out" in said(desk.run("checkpoint", code=3))
    desk.env["LEDGER_TIMEOUT"] = "soon"
    assert "LEDGER_TIMEOUT must be" in said(desk.run("checkpoint", code=2))
