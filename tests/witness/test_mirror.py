"""What a mirror takes, from whom, and what it gives back."""

import json
import random
import sqlite3
from base64 import b64encode
from contextlib import closing
from hashlib import sha256
from threading import Event

import msgspec
import pytest

import ledger
from ledger.client.messages import Span
from ledger.client.mirror_client import MirrorClient, request_statement
from ledger.client.replicas import page_of
from ledger.keys import PrivateKey
from ledger.tlog.checkpoint import origin_hash
from support import forger
from support.copies import said, stranger
from support.mirrors import lose_disk, make_mirror, patient  # noqa: F401
from support.served import ask, size_of, twin

pytestmark = pytest.mark.usefixtures("patient")


@pytest.fixture
def mirror(desk, new_witness):
    """It mirrors the desk's ledger, and is not one of its witnesses."""
    return make_mirror(forger.stocked(desk), new_witness())


def request(desk, mirror, name, query, body=None, key=None, signed_query=None):
    with desk.ledger() as access:
        resource, key = f"{access.log.key.hex()}/{name}", key or access.log_key
    signature = key.sign(request_statement("POST" if body else "GET", resource, signed_query or query))
    headers = {"Authorization": f"Log-Key {b64encode(signature).decode()}"}
    return ask(mirror.url, f"/mirror/{resource}?{query}", body, headers)


def next_page(desk, start):
    with desk.ledger() as access, access.snapshot() as snapshot:
        return msgspec.json.encode(page_of(snapshot, Span(start, snapshot.size()), access.log_key))


def upload(desk, mirror, start, page, **options):
    return request(desk, mirror, "entries", f"start={start}&sha256={sha256(page).hexdigest()}", page, **options)


def held(desk):
    return desk.json("mirror", "list")[0]["held_size"]


def test_a_ledger_with_no_witness_is_mirrored_in_pages_and_restored_whole(desk, mirror, monkeypatch):
    monkeypatch.setattr("ledger.client.replicas.PAGE_ENTRIES", 2)
    forger.append(desk, *map(forger.model, "abcde"))
    with desk.ledger() as access:
        assert access.upload() == ([], [])
    before = {table: sorted(rows) for table, rows in forger.contents(desk).items()}
    lose_disk(desk, "logs")
    assert desk.json("restore")["fetched"] == len(before["entries"])
    assert {table: sorted(rows) for table, rows in forger.contents(desk).items()} == before


def test_only_the_logs_key_reads_or_writes(desk, mirror):
    start, other = size_of(desk), PrivateKey.generate()
    forger.append(desk, forger.model("more"))
    page = next_page(desk, start)
    refused = [
        request(desk, mirror, "head", "since=0", key=other),
        request(desk, mirror, "entries", "start=0&stop=1", key=other),
        request(desk, mirror, "entries", "start=0&stop=2", signed_query="start=0&stop=1"),
        request(desk, mirror, "entries", f"start={start}&sha256={'0' * 64}", page),
        upload(desk, mirror, start, page, key=other),
        ask(mirror.url, f"/mirror/{mirror.copy.stem}/entries?start=0&stop=1"),
    ]
    assert ([status for status, _ in refused], held(desk)) == ([403] * 6, start)
    assert [upload(desk, mirror, start, page)[0] for _ in range(2)] == [200, 200]
    assert held(desk) == start + 1


def test_a_plain_witness_takes_no_entry_and_shows_only_a_checkpoint(desk, new_witness):
    desk.run("init")
    (witness := new_witness()).serve(desk)
    assert "does not mirror this ledger" in said(desk.run("mirror", "add", witness.url, code=2))
    assert upload(desk, witness, 0, next_page(desk, 0))[0] == 404
    assert (desk.json("mirror", "list"), list(witness.cosigner.home.rglob("mirrors"))) == ([], [])
    with desk.ledger() as access, access.snapshot() as snapshot:
        expected = snapshot.entry(1).body.note.encode()
        assert ask(witness.url, f"/{origin_hash(snapshot.log)}/checkpoint") == (200, expected)
    assert ask(witness.url, f"/{'0' * 64}/checkpoint")[0] == 404


def test_an_entry_that_breaks_a_rule_is_refused_though_the_log_signed_it(desk, mirror):
    start = size_of(desk)
    forger.forge(desk, [*forger.SAMPLE, forger.model("intruder", by="stranger")])
    status, answer = upload(desk, mirror, start, next_page(desk, start))
    assert (status, f"entry {start}" in answer.decode(), held(desk)) == (422, True, start)


def test_it_keeps_one_history(desk, mirror):
    fork, start = twin(desk), size_of(desk)
    forger.append(desk, forger.model("true"))
    desk.run("mirror", "add", mirror.url)
    forger.append(fork, forger.model("false"), forger.model("more"))
    assert "a fork" in said(fork.run("mirror", "add", mirror.url, code=1))
    assert upload(fork, mirror, start + 1, next_page(fork, start + 1))[0] == 422
    assert "a fork" in said(desk.run("restore", fork.path, code=1))
    assert held(desk) == start + 1


def test_a_damaged_page_is_never_kept_and_spoils_no_later_one(desk, mirror):
    start, noise = size_of(desk), random.Random(0)
    forger.append(desk, forger.model("more"), forger.withdrawal())
    page = next_page(desk, start)
    for _ in range(40):
        at = noise.randrange(len(page))
        damaged = noise.choice(
            [page[:at] or b"[", page[:at] + bytes([page[at] ^ 1 << noise.randrange(8)]) + page[at + 1 :]]
        )
        assert upload(desk, mirror, start, damaged)[0] == 422
    assert json.loads(upload(desk, mirror, start, page)[1])[0]["checkpoint"] == desk.json("checkpoint")["note"]
    stranger(desk).run("verify", "--full", "--ledger", mirror.copy)


def test_a_copy_stops_at_its_owners_limit(desk, mirror):
    make_mirror(desk, mirror, mirror_limit=1)
    status, answer = upload(desk, mirror, size_of(desk), bytes(1 << 20))
    assert (status, "--mirror-limit" in answer.decode()) == (413, True)


def test_a_copy_that_its_owner_removed_is_sent_again(desk, mirror):
    for path in mirror.copy.parent.iterdir():
        path.unlink()
    assert held(desk) == 0
    with desk.ledger() as access, closing(MirrorClient(mirror.url, access.log_key)) as client:
        client.upload(access.snapshot)
    assert held(desk) == size_of(desk)


def test_a_mirror_can_become_a_plain_witness_again(desk, mirror):
    key = desk.json("key", "show", "--log")["key"]
    assert ledger.init_witness(key, home=mirror.cosigner.home).mirrors
    assert not ledger.init_witness(key, mirror=False, home=mirror.cosigner.home).mirrors
    forger.append(desk, forger.model("more"))
    assert "does not mirror" in said(desk.run("witness", "add", mirror.key, mirror.url, code=4))


def test_a_mirror_that_hangs_is_not_waited_for(desk, new_witness, new_mock, monkeypatch):
    desk.run("init")
    new_witness().serve(desk)
    monkeypatch.setattr("ledger.client.mirror_client.WAIT_SECONDS", 0.05)
    released = Event()
    with desk.ledger() as access:
        (peers := access.peers).mirrors = [new_mock(lambda body: released.wait() and b"").url]
        peers.save(access.peers_path)
    try:
        assert "No mirror holds" in said(desk.run("model", "register", "new", code=4))
    finally:
        released.set()
    assert desk.json("log")[-1]["kind"] == "anchor"


def test_restore_says_what_it_lacks(desk, mirror):
    other = stranger(desk)
    assert "needs the log's key" in said(other.run("restore", mirror.url, code=2))
    assert "needs its log key" in said(other.run("restore", desk.path, code=2))
    assert not other.path.exists()
    desk.run("init", "--ledger", desk.folder / "second.db")
    lose_disk(desk)
    assert "choose one with --log" in said(desk.run("restore", code=2))
    desk.run("restore", "--log", mirror.copy.stem[:12])
    assert "no query" in said(desk.run("mirror", "add", f"{mirror.url}?token=secret", code=2))


def test_a_witness_of_an_earlier_release_becomes_a_mirror(desk):
    forger.stocked(desk).run("witness", "init")
    with closing(sqlite3.connect(desk.home / "witness/state.db")) as state:
        state.executescript("DROP TABLE mirrors; DROP TABLE cosigned")
    made = desk.run("witness", "init", "--log", desk.json("key", "show", "--log")["key"], "--mirror")
    assert "It mirrors" in said(made)


def test_a_mistyped_wish_to_anchor_later_is_refused(desk):
    forger.stocked(desk).env["LEDGER_ANCHOR"] = "Later"
    assert "LEDGER_ANCHOR" in desk.refused("model", "register", "more")
