"""Receipts, as someone who holds nothing else checks them."""

import json
import struct
from base64 import b64decode
from dataclasses import replace
from hashlib import sha256

import pytest
from hypothesis import given, settings

from ledger.errors import VerificationError
from ledger.tlog.proofs import InclusionProof
from ledger.trust.beliefs import Trust
from ledger.trust.receipts import check_receipt
from support.copies import back_up, said, stranger
from support.desk import START, forecast
from support.fuzz import spliced
from support.live import policy, start_shadow
from support.mocks import hang_up


def commit(desk, *rows, name="receipt", code=0):
    desk.commit(rows or [forecast()], "--receipt", desk.folder / name, code=code)
    return desk.folder / name


def enclosure(receipt):
    return json.loads(InclusionProof.parse(receipt.read_bytes()).extra)


def enclosing(receipt, **fields):
    extra = json.dumps(enclosure(receipt) | fields, separators=(",", ":"), sort_keys=True).encode()
    return replace(InclusionProof.parse(receipt.read_bytes()), extra=extra).encode()


def test_a_receipt_shows_the_very_forecast_with_no_ledger_and_no_home(trial):
    landed, reader = trial.json(*trial.commit_args([forecast(price=41_234.5)])), stranger(trial)
    facts = reader.json("verify", "--receipt", landed["receipt"])
    [attempt] = facts["receipt"]["body"]["attempts"]
    assert (facts["receipt"]["leaf"]["index"], facts["identities"]) == (landed["index"], "unchecked")
    assert (attempt["model"], b64decode(attempt["values"])[:8]) == ("new", struct.pack("<d", 41_234.5))
    assert "None was checked" in reader.run("verify", "--receipt", landed["receipt"]).stdout
    assert list(reader.folder.iterdir()) == []


def test_a_receipt_cannot_be_made_to_show_another_forecast(trial):
    receipt, other = commit(trial), enclosure(commit(trial, forecast(1, price=39_000.0), name="other"))
    forgeries = [
        (enclosing(receipt, body=other["body"]), "not the one that its author signed"),
        (enclosing(receipt, body=other["body"], leaf=other["leaf"]), "is not in the tree"),
        (replace(InclusionProof.parse(receipt.read_bytes()), index=4).encode(), "the receipt: "),
        (enclosing(receipt, log=trial.json("key", "show")["key"]), "no signature by the key"),
    ]
    reader = stranger(trial)
    for forged, message in forgeries:
        assert message in reader.run("verify", "--receipt", reader.file("forged", forged), code=1).stderr


@pytest.mark.parametrize("witnessed", [False, True])
def test_a_repeated_commit_gives_the_same_bytes_after_the_log_has_grown(trial, add_witness, witnessed):
    if witnessed:
        add_witness(trial)
    first = commit(trial).read_bytes()
    trial.commit([forecast(1)])
    assert commit(trial, name="again").read_bytes() == first


def test_every_kind_of_entry_can_be_proven_and_sealed_values_stay_sealed(desk, clock, add_witness):
    desk.run("init")
    witness = add_witness(desk)
    start_shadow(desk)
    body = json.loads(enclosure(commit(desk, forecast(price=41_234.5)))["body"])
    assert struct.pack("<d", 41_234.5) not in b64decode(body["attempts"][0]["values"])
    desk.enrol("rival", "team")
    desk.run("key", "rotate")
    clock.set(100)
    desk.run("reveal", "--due")
    reader, trust, kinds = stranger(desk), ("--trust", policy(desk, witness)), set()
    for index in range(last := desk.json("checkpoint")["size"] - 1):
        receipt = reader.file("receipt", desk.run("prove", index).stdout)
        leaf = reader.json("verify", "--receipt", receipt, *trust)["receipt"]["leaf"]
        assert leaf["index"] == index
        kinds.add(leaf["kind"])
    assert len(kinds) == 10
    assert f"the last is {last}" in desk.refused("prove", last + 1)


@pytest.mark.parametrize(("hours", "enclosed"), [(98_000, True), (99_000, False)])
def test_a_body_over_one_mib_is_left_out_and_bound_by_its_digest(desk, hours, enclosed):
    desk.run("init")
    desk.add_prices({START - hours: 1.0, START: 2.0})  # the gap takes eight bytes an hour
    with desk.ledger() as ledger, ledger.snapshot() as snapshot:
        body = snapshot.stored(1, limit=2**21)[1]
    facts = stranger(desk).json("verify", "--receipt", desk.file("receipt", desk.run("prove", 1).stdout))["receipt"]
    assert (len(body) <= 1 << 20, facts["body"] is not None) == (enclosed, enclosed)
    assert facts["leaf"]["body_sha256"] == sha256(body).hexdigest()


def test_a_policy_decides_whose_receipts_are_believed(trial, add_witness):
    mine, theirs, reader = add_witness(trial, "mine"), add_witness(trial, "theirs"), stranger(trial)
    mine.behave(hang_up)
    receipt = commit(trial, code=4)
    check = "verify", "--receipt", receipt, "--trust"
    assert reader.json(*check, policy(trial))["receipt"]["cosigned"] == {}
    facts = reader.json(*check, policy(trial, mine, theirs, threshold="any"))
    assert (list(facts["receipt"]["cosigned"]), facts["identities"]) == ([theirs.key], "log and witnesses")
    assert "quorum did not cosign" in reader.run(*check, policy(trial, mine), code=1).stderr

    prove = "prove", facts["receipt"]["leaf"]["index"], "--trust", policy(trial, mine)
    assert trial.run(*prove, code=1).stdout == ""
    mine.behave(mine.honest)
    trial.run("anchor")
    receipt.write_bytes(trial.run(*prove).stdout_bytes)
    reader.run(*check, policy(trial, mine))

    reader.run("init")
    assert "does not trust the log key" in reader.run(*check, policy(reader), code=1).stderr


def test_a_receipt_exposes_a_log_that_dropped_its_entry(trial):
    restore = back_up(trial)
    receipt = commit(trial)
    restore()
    assert "rolled back" in said(trial.run("verify", "--receipt", receipt, code=1))
    trial.run("forget", "--signed")
    trial.commit([forecast(price=39_000.0)])
    message = trial.run("verify", "--receipt", receipt, code=1).stderr
    assert "which is a fork" in message and InclusionProof.parse(receipt.read_bytes()).note.decode() in message
    trial.run("verify")  # so only the receipt showed it


def test_a_receipt_survives_being_saved_on_windows(trial):
    saved = b"\xef\xbb\xbf" + commit(trial).read_bytes().replace(b"\n", b"\r\n") + b"\r\n"
    stranger(trial).run("verify", "--receipt", trial.file("saved", saved))


def test_a_mangled_receipt_fails_or_proves_the_same(trial, add_witness):
    add_witness(trial)
    good = commit(trial).read_bytes()
    proof, proven = InclusionProof.parse(good), check_receipt(good, Trust())
    inside = spliced(proof.extra.decode()).map(lambda extra: replace(proof, extra=extra).encode())

    @settings(max_examples=200)
    @given(spliced(good.decode()) | inside)
    def check(data):
        try:
            found = check_receipt(data, Trust())
        except VerificationError:
            return
        assert (found.log, found.leaf, found.checkpoint.root) == (proven.log, proven.leaf, proven.checkpoint.root)
        assert found.body in (proven.body, None) and found.cosigned.items() <= proven.cosigned.items()

    check()
