"""The product and the second verifier both judge a study's witnesses as docs/format.md says."""

from hashlib import sha256

import pytest

from ledger.entries.replacements import quorum_needed
from ledger.entries.studies import design_of
from ledger.errors import RefusedError
from support import forger
from support.forger import base64, witness
from support.forger_v3 import NOW, OPENING, about, protocol, sign, study, terms, verdict
from support.twins import Twins

TERMS, END = terms(), "2030-01-05"


def long_key(name, size=1312, algorithm=b"\x06"):
    typed = algorithm + bytes(size)
    return f"{name}+{sha256(name.encode() + bytes([10]) + typed).hexdigest()[:8]}+{base64(typed)}"


def witnessed(names="abc", quorum=2, more=(), **changes):
    return study(TERMS, witnesses=[*map(witness, names), *more], quorum=quorum, **changes)


TRIAL, BARE = witnessed(), study(TERMS)


def replace(names, quorum=2, of=TRIAL, number=0, more=(), time=NOW, **signing):
    body = {"number": number, "witnesses": [*map(witness, names), *more], "quorum": quorum, "reason": "lost"}
    return sign("replacement", about(of) | body, time, **signing)


SIZE = len(OPENING) + 2  # with the protocol and the study
CASES = [
    *(([TRIAL, replace(*change)], None) for change in [("abd",), ("ab",), ("abc", 3), ("ade", 3), ("a", 1)]),
    ([TRIAL, replace("ade")], "a quorum of newcomers"),
    ([TRIAL, replace("abd"), replace("ade", number=1)], "a quorum of newcomers"),
    ([TRIAL, replace("abd"), replace("abe", number=1), replace("abc", number=2)], None),
    ([TRIAL, replace("", 0)], "an empty field"),
    *(([TRIAL, replace(*change)], "quorum") for change in [("abd", 1), ("abcd", 2), ("abd", 4)]),
    ([TRIAL, replace("aab")], "a witness twice"),
    ([TRIAL, replace("cba")], "no change"),
    ([TRIAL, replace("abd"), replace("abd", number=1)], "no change"),
    ([TRIAL, replace("abd", number=1)], "a replacement's number"),
    ([TRIAL, replace("abd"), replace("abe", number=1), replace("abd")], "a replacement's number"),
    ([TRIAL, replace("abd", by="rival")], "author's role"),
    ([TRIAL, replace("abd", version=2)], "leaf format"),
    ([BARE, replace("a", 1, of=BARE)], "witnesses that cannot change"),
    ([TRIAL, verdict(TRIAL, SIZE, END), replace("abd", time=END)], "published already"),
    ([TRIAL, replace("abd", time=END), verdict(TRIAL, SIZE, END)], "prefix"),
    ([TRIAL, replace("abd", time=END), verdict(TRIAL, SIZE + 1, END)], None),
    ([TRIAL, replace("ab", more=[long_key("q" * 255)])], None),
    ([witnessed("ab", more=[long_key("q")])], None),
    ([witnessed("ab", more=[long_key("q", 1311)])], "spelling of a key"),
    ([witnessed("ab", more=[long_key("q", algorithm=b"\x07")])], "spelling of a key"),
    ([witnessed("a", more=[long_key("q"), long_key("r")])], "a witness twice"),
    ([witnessed(time="2024-03-02")], None),
    ([study(TERMS, time="2024-03-02")], "registered too late"),
]


@pytest.fixture(scope="module")
def log():
    return Twins().after(*OPENING, protocol(TERMS))


@pytest.mark.parametrize(("entries", "reason"), CASES, ids=[f"{n}: {row[1]}" for n, row in enumerate(CASES)])
def test_the_edge_of_each_rule(log, entries, reason):
    assert log.refusal(*entries) == reason


def test_an_anchor_cannot_list_an_ml_dsa_witness_whose_line_is_false(log):
    key = long_key("q")
    line = f"— q {base64(bytes.fromhex(key.split('+')[1]) + (1).to_bytes(8) + bytes(2420))}\n"
    anchor = forger.anchor(log.entries, lines=line, witnesses=[key])
    assert log.refusal(anchor._replace(format=3)) == "cosignature"


def test_a_client_takes_no_quorum_from_a_replacement_that_a_fork_let_through():
    state = Twins().after(*OPENING, protocol(TERMS), TRIAL).state
    state.put("replacement/trial/0", b"99 founder " + replace("z", 1).body)
    with pytest.raises(RefusedError, match="did not register"):
        quorum_needed(state, design_of(state, "trial"))
