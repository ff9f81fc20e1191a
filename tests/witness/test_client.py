"""The log as a client of witnesses, through the commands."""

import json
import shutil
import socket
import sys
from base64 import b64encode

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from ledger.tlog.cosignature import cosign
from ledger.tlog.note import Note, signature_line
from ledger.tlog.proofs import CosignRequest
from ledger.witness.peers import Peers
from support.copies import back_up, said
from support.desk import forecast
from support.live import policy, start_shadow
from support.mocks import hang_up, response

PATIENTLY = """
import sys
from ledger.witness import anchoring as catch_up
from ledger.cli.group import main
catch_up.WAIT_SECONDS = 60
main(sys.argv[2:])
"""


@pytest.fixture
def founded(desk):
    desk.run("init")
    return desk


@pytest.fixture
def witness(founded, add_witness):
    """It has cosigned entry 0, which entry 1 records."""
    return add_witness(founded)


def entries(desk):
    with desk.ledger() as ledger, ledger.snapshot() as snapshot:
        return [snapshot.entry(index).body for index in range(snapshot.size())]


def kinds(desk):
    return [body.kind for body in entries(desk)]


def write(desk, name="m", code=0):
    return said(desk.run("model", "register", name, code=code))


def text_of(request):
    return Note.parse(CosignRequest.parse(request).note).text


def test_a_commit_is_cosigned_before_it_returns_in_one_round(trial, add_witness):
    witness, receipt = add_witness(trial), trial.folder / "receipt"
    witness.requests.clear()
    trial.commit([forecast()], "--receipt", receipt)
    assert kinds(trial)[-3:] == ["anchor", "forecasts", "anchor"]
    assert list(trial.json("verify", "--receipt", receipt)["receipt"]["cosigned"]) == [witness.key]
    before = entries(trial)
    trial.commit([forecast()])
    trial.run("anchor")
    assert (entries(trial), len(witness.requests)) == (before, 1)


def test_a_lost_answer_is_recovered_from_by_way_of_409(founded, witness):
    witness.behave(lambda request: hang_up(witness.honest(request)))
    write(founded, "lost", code=4)
    witness.behave(witness.honest)
    write(founded)
    assert [CosignRequest.parse(request).old_size for request in witness.requests] == [0, 1, 1, 3]
    assert founded.json("verify")["cosigned_size"] == 4


@pytest.mark.parametrize("way", ["anchor", "next write", "same write"])
def test_a_commit_short_of_its_quorum_stays_logged_and_is_caught_up(trial, add_witness, way):
    witness = add_witness(trial)
    trust = "--trust", policy(trial, witness)
    witness.behave(hang_up)
    assert "is logged, but lacks its quorum of 1 of 1" in said(trial.commit([forecast()], code=4))
    assert kinds(trial)[-1] == "forecasts"
    assert "cosigned no tree that holds it" in said(trial.run("verify", *trust, code=1))
    witness.behave(witness.honest)
    trial.run("anchor") if way == "anchor" else trial.commit([forecast(offset=int(way == "next write"))])
    trial.run("verify", *trust)
    assert kinds(trial).count("forecasts") == 1 + (way == "next write")


def test_a_majority_suffices_and_dead_witnesses_do_not_grow_the_log(founded, add_witness):
    _, second, third = (add_witness(founded, name) for name in "abc")
    third.behave(hang_up)
    assert "c: it cannot be reached" in write(founded, "two")
    for code in (0, 4):
        before = entries(founded)
        founded.run("anchor", code=code)
        write(founded, "one" if code else "two", code=code)
        assert entries(founded) == before
        second.behave(hang_up)
        assert "quorum of 2 of 3" in write(founded, "one", code=4)
    assert [len(body.witnesses) for body in entries(founded)[-3::2]] == [2, 1]


def test_a_witness_that_is_not_listening_shows_when_it_is_added(founded):
    key = founded.json("witness", "init")["key"]
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        result = founded.run("witness", "add", key, f"http://127.0.0.1:{bound.getsockname()[1]}", code=3)
    assert "was not added: it cannot be reached" in said(result)
    assert founded.json("witness", "list") == []


@pytest.mark.parametrize("drip", [b"", b"x"], ids=["hung", "dripping"])
def test_a_witness_that_never_finishes_does_not_hold_up_the_write(founded, witness, monkeypatch, drip):
    def stall(request):
        yield b"HTTP/1.1 200 OK\r\nContent-Length: 60000\r\n\r\n" * len(drip)
        while not witness.mock.closing.wait(0.01):
            yield drip

    for name in ("WAIT_SECONDS", "_LEAST_WAIT_SECONDS"):
        monkeypatch.setattr(f"ledger.witness.anchoring.{name}", 0.1)
    witness.behave(stall)
    assert "lacks its quorum" in write(founded, code=4)
    assert kinds(founded)[-1] == "model"


def test_neither_a_redirect_nor_a_proxy_setting_is_followed(founded, witness, new_mock, monkeypatch):
    elsewhere = new_mock(witness.honest)
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, elsewhere.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    for status in (301, 302, 303, 307, 308):
        witness.behave(lambda _, status=status: response(status, headers=f"Location: {elsewhere.url}/\r\n"))
        assert f"HTTP status {status}" in write(founded, code=4)
    assert elsewhere.requests == []


CHUNKED = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
BAD_ANSWERS = {
    "not HTTP": (b"\x1b[2J" + b"\xff" * 9000 + b"\r\n", "cannot be reached"),
    "cut short": (response(200, b"x" * 50)[:-9], "cannot be reached"),
    "a negative chunk": (CHUNKED + b"-5\r\nabc\r\n", "cannot be reached"),
    "empty": (response(200), "signature lines"),
    "not UTF-8": (response(200, b"\xff\n"), "not UTF-8"),
    "oversized": (response(200, b"x" * (1 << 20)), "over the limit of 64 KiB"),
    "403": (response(403), "under another key"),
    "403 from litewitness": (response(403, b"unknown log\n"), "it does not know this ledger"),
    "an empty 409 to a larger tree": (response(409), "HTTP status 409"),
    "404": (response(404), "ledger witness init --log"),
    "500": (response(500), "HTTP status 500"),
    "409 with no size": (response(409, b"-1\n"), "HTTP status 409"),
    "409 with our own size": (response(409, b"1\n"), "another history"),
}


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
@pytest.mark.parametrize(("answer", "message"), BAD_ANSWERS.values(), ids=BAD_ANSWERS)
def test_a_bad_answer_is_explained_briefly_and_never_logged(founded, witness, answer, message):
    witness.behave(lambda request: answer)
    notes = write(founded, code=4)
    assert message in notes and notes.isprintable() and len(notes) < 500
    assert kinds(founded)[-1] == "model"


def test_an_endless_answer_is_cut_off_even_in_a_chunk_of_length_minus_one(founded, witness):
    def flood(request):
        yield CHUNKED + b"-1\r\n" + b"x" * (1 << 20)
        witness.mock.closing.wait()

    witness.behave(flood)
    assert "over the limit" in write(founded, code=4)


def test_a_witness_that_keeps_naming_another_size_is_given_up_on(founded, witness):
    witness.behave(lambda request: response(409, b"%d\n" % (3 - CosignRequest.parse(request).old_size)))
    assert "keeps naming another size" in write(founded, code=4)


def test_an_empty_409_to_a_tree_of_the_same_size_is_a_fork(founded, witness):
    def like_transparency_dev(request):
        reply = witness.cosigner.add_checkpoint(request)
        return response(409) if reply.status == 422 else response(reply.status.value, reply.body)

    restore = back_up(founded)
    write(founded, "lost")
    restore()
    founded.run("forget", "--signed")
    witness.behave(like_transparency_dev)
    notes = write(founded, code=4)
    assert "ATTENTION: w: it has cosigned another history" in notes and "tries again" not in notes


@pytest.mark.parametrize("end", ["", "/", "/add-checkpoint", "/add-checkpoint/", "/add-checkpoint#top"])
def test_a_url_may_end_in_add_checkpoint_whether_it_is_new_or_saved(founded, witness, end):
    url = f"{witness.url}/w{end}"
    with founded.ledger() as ledger:
        Peers({witness.key: url}).save(ledger.peers_path)
    write(founded)
    founded.run("witness", "add", witness.key, url)
    assert set(witness.mock.paths[1:]) == {"/w/add-checkpoint"}


def test_a_false_cosignature_is_never_logged(founded, witness):
    key, private, now = witness.cosigner.key, witness.cosigner._private, 1_700_000_000 * 10**6
    falsehoods = [
        (lambda text: cosign(text, key, Ed25519PrivateKey.generate(), now), "is false"),
        (lambda text: cosign(text_of(witness.requests[0]), key, private, now), "is false"),
        (lambda text: signature_line(key, private.sign(text.encode())), "is false"),
        (lambda text: cosign(text, key, private, 0), "no plausible time"),
        (lambda text: cosign(text, key, private, now).replace(b" w ", b" v "), "no cosignature by its key"),
        (lambda text: b"more\n\n" + cosign(f"{text}\nmore\n", key, private, now), "no cosignature by its key"),
    ]
    for sign, message in falsehoods:
        witness.behave(lambda request, sign=sign: response(200, sign(text_of(request))))
        assert message in write(founded, code=4)
    assert kinds(founded)[-1] == "model"


def answer_with(witness, lines):
    witness.behave(lambda request: response(200, lines + witness.cosigner.add_checkpoint(request).body))


def test_lines_of_other_key_types_are_stored_as_received(founded, witness):
    # As long as an ML-DSA-44 cosignature.
    line = f"— w {b64encode(bytes(range(4)) + bytes(8 + 2420)).decode()}\n"
    answer_with(witness, line.encode())
    write(founded)
    assert line in entries(founded)[-1].note
    assert line in founded.run("prove", 2, "--trust", policy(founded, witness)).stdout
    founded.run("verify")


def test_one_witness_cannot_spoil_an_anchor_with_extra_lines(founded, add_witness):
    with founded.ledger() as ledger:
        log = ledger.log
    namesake, other = add_witness(founded, log.name), add_witness(founded)
    false_lines = signature_line(log, bytes(64)) + signature_line(other.cosigner.key, bytes(72))
    answer_with(namesake, false_lines + f"— {log.name} AAAAAAAA\n".encode() * 97)
    write(founded)
    founded.run("verify", "--trust", policy(founded, namesake, other))


def test_eight_concurrent_writers_all_end_cosigned(trial, add_witness):
    witness = add_witness(trial)
    commands = [trial.commit_args([forecast(offset)], name=f"{offset}.csv") for offset in range(8)]
    writers = [trial.spawn(*args, "--json", prefix=(sys.executable, "-c", PATIENTLY)) for args in commands]
    outputs = [writer.communicate() for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 8, outputs
    trust = "--trust", policy(trial, witness)
    for out, _ in outputs:
        trial.run("verify", "--receipt", json.loads(out)["receipt"], *trust)
    assert kinds(trial).count("forecasts") == 8


def test_no_socket_is_opened_but_to_write_with_configured_peers(desk, clock, add_witness, monkeypatch):
    opened, original = [], socket.socket.__init__
    monkeypatch.setattr(socket.socket, "__init__", lambda *args, **more: opened.append(1) or original(*args, **more))
    desk.run("init")
    witness = add_witness(desk)
    start_shadow(desk)
    assert opened  # so the spy works
    opened.clear()

    clock.set(100)
    trust = "--trust", policy(desk, witness)
    receipt = desk.file("receipt", desk.run("prove", 2, *trust).stdout)
    desk.run("verify", "--receipt", receipt, *trust)
    desk.run("score", "trial", *trust)
    desk.run("witness", "remove", "w")
    assert "The witness w has no URL here" in said(desk.commit([forecast()], code=4))
    write(desk)
    assert "names no witness" in desk.refused("anchor")
    assert opened == []


def test_a_restored_backup_is_refused_with_the_way_forward(founded, witness):
    restore = back_up(founded)
    write(founded, "lost")
    restore()
    asked = len(witness.requests)
    for command in [("model", "register", "m"), ("anchor",)]:
        message = founded.refused(*command)
        assert "would fork the log" in message and "ledger forget --signed" in message
    assert len(witness.requests) == asked
    founded.run("forget", "--signed")
    assert "another history" in write(founded, code=4)


def test_with_its_home_restored_too_a_fork_is_refused_by_the_witness(founded, witness):
    restore, home = back_up(founded), shutil.copytree(founded.home, founded.folder / "old home")
    write(founded, "lost")
    write(founded, "gone")
    restore()
    founded.env["LEDGER_HOME"] = str(home)
    # The fork is shorter than what the witness saw, then as long, then longer.
    for name, message in zip("abcd", ["may be a restored backup"] * 2 + ["another history"] * 2, strict=True):
        assert message in write(founded, name, code=4).partition("ATTENTION: w:")[2]
    assert kinds(founded)[2:] == ["model"] * 4
