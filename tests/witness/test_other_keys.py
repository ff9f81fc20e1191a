"""Witnesses whose keys are not Ed25519 ones."""

import struct
from base64 import b64decode, b64encode
from hashlib import sha256
from types import SimpleNamespace

import pytest

from ledger.times import SECOND, show_instant
from ledger.tlog.proofs import CosignRequest
from support import second_verifier
from support.copies import said, stranger
from support.live import start_shadow, witnessed_at
from support.mocks import response
from support.served import Server, hourly, size_of, visitor

mldsa = pytest.importorskip("cryptography.hazmat.primitives.asymmetric.mldsa")
PRIVATE, SECONDS = mldsa.MLDSA44PrivateKey.generate(), 1_700_000_000


def vkey(name, material):
    return f"{name}+{sha256(name.encode() + bytes([10]) + material).hexdigest()[:8]}+{b64encode(material).decode()}"


QUANTUM = vkey("w", b"\x06" + PRIVATE.public_key().public_bytes_raw())
UNKNOWN = "future.example+0a0b0c0d+" + b64encode(b"\x7f" + bytes(90)).decode()


def quantum_line(request, seconds=SECONDS, name=b"w", start=0, longer=0):
    """The `cosigned_message` of tlog-cosignature, signed."""
    origin, size, root = CosignRequest.parse(request).note.split(b"\n")[:3]
    shape = f">12s{len(name) + 1}pQ{len(origin) + 1}pQQ32s"
    message = struct.pack(shape, b"subtree/v1\n", name, seconds, origin, start, int(size) + longer, b64decode(root))
    signature = bytes.fromhex(QUANTUM.split("+")[1]) + seconds.to_bytes(8) + PRIVATE.sign(message)
    return f"— w {b64encode(signature).decode()}\n".encode()


@pytest.fixture
def witness(desk, add_witness):
    desk.run("init")
    return add_witness(desk)


def also_sign(witness, **changes):
    def answer(request):
        return response(200, witness.cosigner.add_checkpoint(request).body + quantum_line(request, **changes))

    witness.behave(answer)


def trusting(desk, witness, quorum):
    log = desk.json("key", "show", "--log")["key"]
    lines = [f"log {log}", f"log {vkey('other', b64decode(QUANTUM.split('+', 2)[2]))}"]
    lines += [f"witness ed {witness.key}", f"witness pq {QUANTUM}", f"witness new {UNKNOWN}"]
    return "--trust", desk.file("policy", "\n".join([*lines, f"group mine {quorum}", "quorum mine"]))


def test_keys_that_the_quorum_can_do_without_change_nothing(desk, witness):
    assert desk.json("verify", *trusting(desk, witness, "any ed pq new"))["cosigned_size"] == 1


def test_an_ml_dsa_cosignature_counts_in_a_ledger_and_in_a_receipt(desk, witness):
    trust = trusting(desk, witness, "all ed pq")
    assert "cosigned no tree" in said(desk.run("verify", *trust, code=1))
    also_sign(witness)
    desk.run("model", "register", "m")
    assert desk.json("verify", *trust)["cosigned_size"] == 3
    receipt = desk.file("receipt", desk.run("prove", 0, *trust).stdout)  # which the first anchor cannot give
    cosigned = stranger(desk).json("verify", "--receipt", receipt, *trust)["receipt"]["cosigned"]
    assert cosigned[QUANTUM] == show_instant(SECONDS * SECOND)


@pytest.mark.parametrize("changes", [{"seconds": 0}, {"seconds": 2**63}, {"name": b"v"}, {"start": 1}, {"longer": 1}])
def test_a_false_or_timeless_one_does_not_count_and_spoils_nothing(desk, witness, changes):
    also_sign(witness, **changes)
    desk.run("model", "register", "m")
    receipt = desk.file("receipt", desk.run("prove", 2).stdout)
    for options in [(), ("--receipt", receipt)]:
        assert "quorum" in said(desk.run("verify", *options, *trusting(desk, witness, "all pq"), code=1))
        desk.run("verify", *options, *trusting(desk, witness, "any ed pq"))


def test_a_quorum_that_needs_an_unknown_type_fails_and_says_why(desk, witness):
    receipt = desk.file("receipt", desk.run("prove", 0).stdout)
    for options in [(), ("--receipt", receipt)]:
        message = said(desk.run("verify", *options, *trusting(desk, witness, "all ed new"), code=1))
        assert "cannot check cosignatures by future.example (type 0x7f)" in message and "never be met" in message
    message = said(desk.run("verify", *trusting(desk, witness, "any pq new"), code=1))
    assert "cannot check" in message and "never be met" not in message


def test_where_cryptography_lacks_ml_dsa_its_cosignatures_do_not_count(desk, witness, monkeypatch):
    also_sign(witness)
    desk.run("model", "register", "m")
    monkeypatch.setattr("ledger.tlog.mldsa.is_available", lambda: False)
    assert "by w (ML-DSA-44)" in said(desk.run("verify", *trusting(desk, witness, "all pq"), code=1))


@pytest.mark.parametrize("key", [QUANTUM[:-8], QUANTUM[:-1], "x" + QUANTUM], ids=["short", "ragged", "renamed"])
def test_a_damaged_ml_dsa_key_is_refused(desk, witness, key):
    option, file = trusting(desk, witness, "any ed")
    file.write_text(file.read_text().replace(QUANTUM, key))
    assert "copy it again" in desk.refused("verify", option, file)


def test_a_ledger_cannot_name_a_witness_of_an_unknown_type(desk, witness):
    assert "cannot check cosignatures by future.example" in desk.refused("witness", "add", UNKNOWN, witness.url)


def test_a_study_counts_a_witness_that_has_only_an_ml_dsa_key(desk, clock, new_mock, start):
    mock = new_mock(lambda request: response(200, quantum_line(request, clock.instant // SECOND)))
    start_shadow(desk, [SimpleNamespace(serve=lambda desk: desk.run("witness", "add", QUANTUM, mock.url))])
    team = visitor(desk, start(Server, desk).url)
    clock.set(0, 1)
    team.commit(hourly(desk), "--receipt", receipt := team.folder / "receipt")
    assert [*stranger(desk).json("verify", "--receipt", receipt)["receipt"]["cosigned"]] == [QUANTUM]
    assert team.json("witness", "list")[0]["cosigned_size"] == size_of(desk) - 1
    assert witnessed_at(desk) == [clock.instant]
    second_verifier.verify(desk.path)


def test_a_false_line_before_a_true_one_is_not_logged(desk, new_mock):
    desk.run("init")
    mock = new_mock(lambda request: response(200, quantum_line(request, longer=1) + quantum_line(request)))
    assert "is false" in desk.refused("witness", "add", QUANTUM, mock.url)
