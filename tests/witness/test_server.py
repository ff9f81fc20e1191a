"""The witness as a log meets it, over HTTP."""

import socket
import sqlite3
import time
from base64 import b64decode, b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from threading import Barrier

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.keys import public_key
from ledger.tlog import merkle
from ledger.tlog.note import VerifierKey, sign_note
from ledger.witness import cosigner
from ledger.witness.server import MAX_REQUEST_BYTES
from support.copies import stranger
from support.fuzz import spliced


class Log:
    """Twenty leaves. Logs of one seed share a key, and those with different `leaves` are forks."""

    def __init__(self, leaves=b"a", seed=1, origin="example.com/log"):
        self.private = Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32)
        self.key, frontier = VerifierKey(origin, public_key(self.private)), merkle.Frontier()
        self.hashes = [frontier.append(merkle.leaf_hash(leaves + bytes([index]))) for index in range(20)]

    def hash_at(self, level, index):
        return self.hashes[index][32 * level :][:32]

    def text(self, size):
        return f"{self.key.name}\n{size}\n{b64encode(merkle.Frontier.read(self.hash_at, 0, size).root()).decode()}\n"

    def request(self, old, size, proof=None, text=None):
        if proof is None:
            proof = merkle.prove_consistency(self.hash_at, old, size) if 0 < old <= size else []
        lines = b"".join(b64encode(digest) + b"\n" for digest in proof)
        return b"old %d\n%s\n" % (old, lines) + sign_note(text or self.text(size), self.key, self.private)


LOG, FORK, IMPOSTOR, OTHER = Log(), Log(b"b"), Log(seed=2), Log(seed=3, origin="example.com/other")
GOOD = LOG.request(3, 7)


def post(url, body, method="POST", path="/add-checkpoint"):
    with closing(HTTPConnection(url.removeprefix("http://"), timeout=60)) as connection:
        connection.request(method, path, body)
        reply = connection.getresponse()
        return reply.status, reply.read(), reply.headers["Content-Type"]


def size_known(url, log=LOG):
    status, body, _ = post(url, log.request(20, 20))
    assert status == 409
    return int(body)


@pytest.fixture
def witness(new_witness):
    """It has cosigned three entries of LOG, and none of OTHER."""
    witness = new_witness()
    witness.cosigner.follow(LOG.key)
    witness.cosigner.follow(OTHER.key)
    assert post(witness.url, LOG.request(0, 3))[0] == 200
    return witness


@contextmanager
def serving(desk):
    """A real process, which ends by SIGKILL. Yields its URL and the command that it suggests."""
    with desk.spawn("witness", "serve", "--port", 0) as process:
        try:
            yield process.stdout.readline().split()[-1], process.stderr.readline().partition("runs: ledger")[2].split()
        finally:
            process.kill()


def test_a_cosignature_signs_the_witnesss_time_and_the_whole_text(witness, clock):
    text, key = LOG.text(7) + "an extension line\n", witness.cosigner.key
    unknown_signature = IMPOSTOR.request(3, 7, text=text).splitlines(keepends=True)[-1]
    status, body, _ = post(witness.url, LOG.request(3, 7, text=text) + unknown_signature)
    dash, name, encoded = body.decode().removesuffix("\n").split(" ")
    signature, seconds = b64decode(encoded), clock.instant // 10**6
    assert (status, dash, name, body[-1:]) == (200, "—", key.name, b"\n")
    assert signature[:12] == key.key_id + seconds.to_bytes(8)
    Ed25519PublicKey.from_public_bytes(key.key).verify(
        signature[12:], f"cosignature/v1\ntime {seconds}\n{text}".encode()
    )
    assert (size_known(witness.url), size_known(witness.url, OTHER)) == (7, 0)


def test_the_same_tree_and_the_empty_tree_are_cosigned(witness):
    assert [post(witness.url, body)[0] for body in (LOG.request(3, 3), OTHER.request(0, 0))] == [200, 200]


def test_a_wrong_old_size_is_told_the_right_one(witness):
    for old, size in [(0, 7), (2, 7), (4, 7), (0, 2), (2, 2)]:
        assert post(witness.url, LOG.request(old, size)) == (409, b"3\n", "text/x.tlog.size")


def test_each_fault_has_its_status_and_changes_nothing(witness):
    proof = merkle.prove_consistency(LOG.hash_at, 3, 7)
    faults = {
        "empty": (400, b""),
        "no old size": (400, GOOD.partition(b"\n")[2]),
        "a leading zero": (400, GOOD.replace(b"old 3", b"old 03")),
        "CRLF": (400, GOOD.replace(b"\n", b"\r\n")),
        "no last line feed": (400, GOOD[:-1]),
        "a short hash": (400, LOG.request(3, 7, [bytes(31)])),
        "64 hashes": (400, LOG.request(3, 7, [bytes(32)] * 64)),
        "an old size above the new": (400, LOG.request(3, 2)),
        "a signed note that is no checkpoint": (400, LOG.request(3, 7, text=f"{LOG.key.name}\nseven\n")),
        "another key": (403, IMPOSTOR.request(3, 7)),
        "another key, which learns no size": (403, IMPOSTOR.request(0, 7)),
        "the key of another followed log": (403, OTHER.request(3, 7, proof, LOG.text(7))),
        "an edited checkpoint": (403, GOOD.replace(b"\n7\n", b"\n8\n")),
        "an unknown origin": (404, Log(origin="example.com/unknown").request(0, 7)),
        "no proof": (422, LOG.request(3, 7, [])),
        "a reversed proof": (422, LOG.request(3, 7, proof[::-1])),
        "63 hashes": (422, LOG.request(3, 7, [bytes(32)] * 63)),
        "a longer fork": (422, FORK.request(3, 7)),
        "another root of the same size": (422, FORK.request(3, 3)),
        "a proof for the same size": (422, LOG.request(3, 3, proof)),
        "a proof from nothing": (422, OTHER.request(0, 7, proof)),
        "an empty tree with a root": (422, OTHER.request(0, 0, text=OTHER.text(1).replace("\n1\n", "\n0\n"))),
    }
    statuses = {name: post(witness.url, body)[0] for name, (_, body) in faults.items()}
    assert statuses == {name: status for name, (status, _) in faults.items()}
    assert post(witness.url, None, "GET")[0] == 405
    assert post(witness.url, GOOD, path="/")[0] == 404
    assert witness.cosigner.followed() == {LOG.key.name: 3, OTHER.key.name: 0}
    assert post(witness.url, GOOD)[0] == 200


def test_a_request_may_have_128_kib_and_no_more(witness):
    def padded(extra):
        return LOG.request(3, 7, text=LOG.text(7) + "x" * (MAX_REQUEST_BYTES - len(GOOD) - 1 + extra) + "\n")

    assert len(padded(0)) == 128 * 1024
    assert post(witness.url, padded(1))[0] == 413
    assert post(witness.url, iter([padded(1)]))[0] == 413  # chunked, so with no declared length
    assert post(witness.url, padded(0))[0] == 200


def test_a_body_that_never_arrives_is_given_up_on(witness, monkeypatch):
    monkeypatch.setattr("ledger.serving.PATIENCE_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", witness.port), timeout=60) as connection:
        connection.sendall(b"POST /add-checkpoint HTTP/1.1\r\nHost: w\r\nContent-Length: 99\r\n\r\nold")
        assert connection.recv(4096).startswith(b"HTTP/1.1 408")


def test_nothing_is_cosigned_that_cannot_be_stored(witness, monkeypatch):
    monkeypatch.setattr("ledger.store.database.LOCK_WAIT_SECONDS", 0)
    with closing(sqlite3.connect(witness.cosigner._state)) as rival:
        rival.execute("BEGIN IMMEDIATE")
        assert post(witness.url, GOOD)[0] == 503
    assert size_known(witness.url) == 3


def test_of_racing_requests_one_wins_and_none_rolls_it_back(witness, monkeypatch):
    check, sizes = cosigner._check_growth, range(4, 12)
    # Widens the gap between checking the old size and storing the new.
    monkeypatch.setattr(cosigner, "_check_growth", lambda *args: (check(*args), time.sleep(0.05)))
    start = Barrier(len(sizes))

    def race(size):
        start.wait()
        return post(witness.url, LOG.request(3, size))

    with ThreadPoolExecutor(len(sizes)) as pool:
        replies = dict(zip(sizes, pool.map(race, sizes), strict=True))
    assert replies.pop(winner := size_known(witness.url))[0] == 200
    assert {reply[:2] for reply in replies.values()} == {(409, b"%d\n" % winner)}


def test_no_mangled_request_is_a_server_error_or_moves_the_witness(witness):
    def signed(text):
        return LOG.request(3, 3, text=text.decode(errors="replace"))

    @settings(max_examples=200)
    @given(spliced(LOG.request(3, 3).decode()) | spliced(LOG.text(3)).map(signed) | st.binary())
    def check(body):
        assert post(witness.url, body)[0] in (200, 400, 403, 404, 409, 422)

    check()
    assert post(witness.url, GOOD)[0] == 200


def test_what_was_cosigned_survives_a_kill(desk):
    desk.run("witness", "init", "--log", LOG.key.text)
    with serving(desk) as (url, _):
        assert post(url, LOG.request(0, 3))[0] == 200
    with serving(desk) as (url, _):
        assert post(url, FORK.request(0, 3))[:2] == (409, b"3\n")
        assert post(url, FORK.request(3, 7))[0] == 422
        assert post(url, GOOD)[0] == 200


def test_a_reviewer_stands_up_a_witness_in_three_commands(desk):
    def output(who, *args):
        process = who.spawn(*args)
        out, err = process.communicate()
        assert process.returncode == 0, err
        return out.strip()

    desk.run("init")
    reviewer = stranger(desk)
    key = output(reviewer, "witness", "init", "--log", desk.run("key", "show", "--log").stdout)
    with serving(reviewer) as (url, suggested):
        assert suggested == ["witness", "add", key, url]
        assert post(url, b"")[0] == 400  # so it has finished starting
        output(desk, *suggested)
    assert desk.json("witness", "list") == [{"key": key, "url": url, "cosigned_size": 1, "rate": None}]


def test_setting_up_again_keeps_the_key_the_name_and_each_logs_key(desk):
    assert "ledger witness init" in desk.run("witness", "serve", "--port", 0, code=2).stderr
    key = desk.json("witness", "init", "--name", "w", "--log", LOG.key.text)
    assert desk.json("witness", "init", "--log", LOG.key.text, "--log", OTHER.key.text) == key
    assert "already named w" in desk.run("witness", "init", "--name", "v", code=2).stderr
    assert "under another key" in desk.run("witness", "init", "--log", IMPOSTOR.key.text, code=2).stderr


def test_a_witness_that_lost_its_state_does_not_start_afresh_with_its_old_key(desk):
    desk.run("witness", "init")
    (desk.home / "witness/state.db").unlink()
    assert "is lost" in desk.run("witness", "init", code=2).stderr
    desk.run("witness", "serve", "--port", 0, code=2)
