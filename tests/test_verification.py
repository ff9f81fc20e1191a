"""Logs that their own operator rebuilt and signed again. The rules are in kinds/test_admission.py."""

import json

import pytest
import rfc8785

from ledger.times import END_OF_TIME, HOUR
from support.desk import Desk
from support.forger import (
    NOW,
    SAMPLE,
    append,
    attempts,
    editing,
    fault,
    forecasts,
    forge,
    model,
    note,
    outcomes,
    public,
    restock,
    sign,
)

SIZE = len(SAMPLE)
BATCH = 4096


def falsely_signed(entry):
    return entry._replace(signature=SAMPLE[0].signature)


def changing(**fields):
    return lambda leaf: rfc8785.dumps(leaf | fields)


LEAVES = {
    "a time that runs backwards": ("log time is earlier", changing(time=NOW * HOUR - 1)),
    "a time in 2200": ("malformed leaf", changing(time=END_OF_TIME)),
    "another index": ("logged as entry 5", changing(index=5)),
    "a broken chain": ("does not chain", changing(previous="0" * 64)),
    "another format": ("claims format 2", changing(format=2)),
    "another body's digest": ("not the one that its author signed", changing(body_sha256="0" * 64)),
    "an added field": ("unknown field", changing(comment="x")),
    "white space": ("not canonical", lambda leaf: json.dumps(leaf, sort_keys=True).encode()),
    "unsorted keys": ("not canonical", lambda leaf: json.dumps(leaf, separators=(",", ":")).encode()),
    "a duplicate key": ("not canonical", lambda leaf: b'{"author":"%s=",' % (b"A" * 43) + changing()(leaf)[1:]),
}


@pytest.mark.parametrize("attempt", LEAVES)
def test_the_log_key_cannot_bless_a_leaf_with(desk, attempt):
    reason, spell = LEAVES[attempt]
    forge(desk, SAMPLE, lambda leaf: spell(leaf) if leaf["index"] == 4 else rfc8785.dumps(leaf))
    message = fault(desk)
    assert message.startswith("entry 4: ")
    assert reason in message


def test_a_writer_whose_clock_went_back_keeps_the_log_time(desk):
    restock(desk)
    append(desk, model("x")._replace(time=0))
    assert desk.json("show", SIZE)["leaf"]["time"] == NOW * HOUR
    desk.run("verify")


@pytest.mark.parametrize(
    ("order", "message"),
    [
        pytest.param([1, 0], "entry 0: the signing key is not a member's", id="an entry before the genesis"),
        pytest.param([0, 5, 1], "entry 1: the signing key is not a member's", id="a model before its team"),
        pytest.param([*range(8), 9, 8], "entry 8: the ledger has no study", id="forecasts before their study"),
        pytest.param([*range(6), 7, 6, 8], "entry 8: its prices_sha256", id="a revision before its close"),
    ],
)
def test_reordering_honest_entries_cannot_put(desk, order, message):
    forge(desk, [SAMPLE[index] for index in order])
    assert fault(desk).startswith(message)


def test_moving_a_rivals_entry_to_a_ledger_of_ones_own_fails(desk):
    body = json.loads(SAMPLE[0].body) | {"origin": "other"}
    forge(desk, [sign("genesis", body, origin="other"), SAMPLE[3]])
    assert fault(desk).startswith("entry 1: its author's signature is false")


def test_a_genesis_in_another_founders_name_fails(desk):
    forge(desk, [SAMPLE[0]._replace(author=public("eve"))])
    assert fault(desk).startswith("entry 0: its author's signature is false")


@pytest.mark.parametrize(
    ("forged", "message"),
    [
        pytest.param(note(SIZE, bytes(32)), "table checkpoint: it signs other entries", id="another root"),
        pytest.param(note(SIZE - 1, bytes(32)), f"entry {SIZE - 1}: the log's", id="too few entries"),
        pytest.param(note(SIZE + 1, bytes(32)), f"entry {SIZE}: it is missing", id="too many entries"),
        pytest.param(note(SIZE, bytes(32), log="eve"), "table checkpoint: it has no sig", id="another key"),
    ],
)
def test_a_well_signed_checkpoint_fails_with(desk, forged, message):
    restock(desk)
    with editing(desk) as database:
        database.execute("UPDATE checkpoint SET note = ?", [forged])
    assert fault(desk).startswith(message)


def test_score_and_show_refuse_a_forecast_forged_in_a_rivals_name(desk):
    forge(desk, [*SAMPLE, forecasts(attempts("f", model="theirs"))._replace(author=public("rival"))])
    for command in (("score", "trial"), ("show", SIZE)):
        result = desk.run(*command, code=1)
        assert f"entry {SIZE}: its author's signature is false" in result.stderr
        assert not result.stdout


@pytest.mark.parametrize(
    "later",
    [falsely_signed(model("y")), SAMPLE[3], sign("model", b"{"), outcomes(0, 1)._replace(time=0)],
    ids=["a false signature", "a broken rule", "a malformed body", "a bad leaf"],
)
def test_a_false_signature_cannot_hide_behind(desk, later):
    forge(desk, [SAMPLE[0], falsely_signed(SAMPLE[1]), *SAMPLE[2:], later])
    assert fault(desk).startswith("entry 1: its author's signature is false")


@pytest.fixture(scope="module")
def long_log():
    return [SAMPLE[0], *(model(f"m{number}") for number in range(BATCH + 3))]


@pytest.mark.parametrize("false", [(BATCH // 2 - 1, BATCH // 2), (BATCH - 1, BATCH), (BATCH,)], ids=str)
def test_a_false_signature_cannot_hide_at_the_edge_of_a_batch(desk, long_log, false):
    entries = [falsely_signed(entry) if index in false else entry for index, entry in enumerate(long_log)]
    forge(desk, [*entries, long_log[1]])
    assert fault(desk).startswith(f"entry {false[0]}: its author's signature is false")


def kept_checkpoint(desk, entries):
    forge(desk, entries)
    return desk.file("kept.txt", desk.run("checkpoint").stdout)


@pytest.mark.parametrize("size", range(1, SIZE + 1))
def test_a_log_extends_each_of_its_own_checkpoints(desk, size):
    kept = kept_checkpoint(desk, SAMPLE[:size])
    restock(desk)
    assert desk.json("verify", "--checkpoint", kept)["extends"] == {"your checkpoint": size}


@pytest.mark.parametrize(
    ("tail", "message"),
    [
        pytest.param([], f"entry {SIZE - 1}: it is missing", id="a cut tail"),
        pytest.param([forecasts(attempts())], "the history was rewritten", id="a replaced forecast"),
        pytest.param([model("x"), SAMPLE[-1]], "the history was rewritten", id="an inserted entry"),
        pytest.param([SAMPLE[-1]._replace(time=NOW * HOUR + 1)], "the history was rewritten", id="a new time"),
    ],
)
def test_only_a_kept_checkpoint_catches(desk, tail, message):
    kept = kept_checkpoint(desk, SAMPLE)
    forge(desk, [*SAMPLE[:-1], *tail])
    desk.run("verify")
    assert fault(desk, "--checkpoint", kept).startswith(message)


@pytest.mark.parametrize("name", ["example.com/btc", "example.com/other"])
def test_a_kept_checkpoint_catches_another_ledger_in_its_place(desk, tmp_path_factory, name):
    kept = kept_checkpoint(desk, SAMPLE[:1])
    other = Desk(tmp_path_factory.mktemp("other"))
    other.run("init", "--name", name)
    assert fault(other, "--checkpoint", kept).startswith("your checkpoint is not one of this ledger")


@pytest.mark.parametrize(
    "kept",
    [b"", b"\xff", note(0, bytes(32)), note(2, bytes(32)).replace("\n2\n", "\n1\n")],
    ids=["empty", "binary", "of no entries", "edited"],
)
def test_a_kept_checkpoint_is_never_ignored_for_being(desk, kept):
    restock(desk)
    assert "your checkpoint" in fault(desk, "--checkpoint", desk.file("kept.txt", kept))
