"""Go's x/mod/sumdb shares no code with us, and must accept what we write."""

import json
import os
import shutil
import subprocess
from base64 import b64decode, b64encode
from pathlib import Path

import pytest

from support.mocks import hang_up

GOPATH = Path("/usr/share/gocode")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not (shutil.which("go") and (GOPATH / "src/golang.org/x/mod/sumdb").is_dir()):
        give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        give_up("this needs Debian's golang-go and golang-golang-x-mod-dev")
    folder = tmp_path_factory.mktemp("go")
    settings = {"GO111MODULE": "off", "GOPATH": str(GOPATH), "GOCACHE": str(folder / "cache"), "GOFLAGS": ""}
    source = Path(__file__).with_name("check.go")
    subprocess.run(["go", "build", "-o", folder / "check", source], env=os.environ | settings, check=True)
    return folder / "check"


@pytest.fixture
def witness(desk, add_witness):
    """It has cosigned a log that grew by uneven steps."""
    desk.run("init", "--name", "example.com/é")
    witness = add_witness(desk)
    for number in range(12):
        is_down = number in (1, 4, 5, 8)
        witness.behave(hang_up if is_down else witness.honest)
        desk.run("model", "register", f"m{number}", code=4 * is_down)
    return witness


@pytest.fixture
def go(program, desk, witness):
    def faults(kind, cases):
        log = desk.json("key", "show", "--log")["key"]
        given = json.dumps([{"kind": kind, "log": log, **case} for case in cases])
        done = subprocess.run([program], input=given, capture_output=True, text=True, check=True)
        lines = done.stdout.splitlines()
        assert len(lines) == len(cases)
        return set(lines)

    return faults


def flipped(text, line, byte):
    """With one bit changed in the base64 that ends a line."""
    lines = text.split("\n")
    *start, encoded = lines[line].split(" ")
    data = bytearray(b64decode(encoded))
    data[byte] ^= 1
    lines[line] = " ".join([*start, b64encode(data).decode()])
    return "\n".join(lines)


def test_go_checks_our_checkpoints_and_cosignatures(go, desk, witness):
    plain, cosigned = desk.run("checkpoint").stdout, desk.run("prove", 2).stdout.partition("\n\n")[2]
    assert go("note", [{"text": plain}, {"text": cosigned, "witness": witness.key}]) == {"ok"}
    [fault] = go("note", [{"text": flipped(plain, 2, 0)}, {"text": flipped(plain, 4, 20)}])
    assert "invalid signature for key example.com/é" in fault
    # Byte 11 is in the time, and byte 20 in the signature.
    [fault] = go("note", [{"text": flipped(cosigned, 5, byte), "witness": witness.key} for byte in (11, 20)])
    assert "invalid signature for key w" in fault
    assert go("note", [{"text": plain, "witness": witness.key}]) == {"a signature is missing"}


def test_go_checks_the_inclusion_proofs_in_our_receipts(go, desk, witness):
    receipts = [desk.run("prove", index).stdout for index in range(desk.json("checkpoint")["size"] - 1)]
    assert go("receipt", [{"text": text, "witness": witness.key} for text in receipts]) == {"ok"}
    corrupted = [flipped(text, 3, 0) for text in receipts[1:]] + [receipts[1].replace("index 1", "index 0")]
    assert go("receipt", [{"text": text} for text in corrupted]) == {"invalid transparency proof"}


def test_go_checks_the_consistency_proofs_that_we_send_to_witnesses(go, witness):
    requests = [request.decode() for request in witness.requests]
    notes = {note.split("\n")[1]: note for note in (request.partition("\n\n")[2] for request in requests)}
    cases = [{"text": text, "old": notes[text.split()[1]]} for text in requests[1:]]
    assert len(cases) == 12
    assert go("request", cases) == {"ok"}
    corrupted = [case | {"text": flipped(case["text"], 1, 0)} for case in cases]
    assert go("request", corrupted) == {"invalid transparency proof"}
