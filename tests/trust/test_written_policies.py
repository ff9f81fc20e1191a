"""`ledger policy` writes a policy that nothing accepts until its reader has checked it."""

import pytest

from support import forger
from support.copies import said, stranger
from support.live import start_shadow


@pytest.fixture
def witnessed(desk, clock, new_witness):
    desk.witnesses = [new_witness() for _ in range(3)]
    return start_shadow(desk, desk.witnesses)


def test_it_is_refused_until_every_key_is_checked(witnessed):
    reviewer = stranger(witnessed, "reviewer")
    reviewer.env["LEDGER"], file = str(witnessed.path), reviewer.folder / "policy.txt"
    written = reviewer.json("policy", file)
    assert [each["key"] for each in written[1:]] == [each.key for each in witnessed.witnesses]
    for _ in written:
        assert "Compare it with its owner's" in said(reviewer.run("verify", "--trust", file, code=2))
        file.write_text(file.read_text().replace("\nunchecked ", "\n", 1))
    reviewer.run("verify", "--trust", file)
    assert "group enough 2 w1 w2 w3" in file.read_text()


def test_keys_from_their_owners_are_compared_and_a_study_keeps_its_own_witnesses(witnessed):
    file, keys = witnessed.folder / "policy.txt", [each.key for each in witnessed.witnesses]
    witnessed.run("witness", "remove", "witness-0")
    for false in (forger.witness("witness-1"), forger.verifier()):
        assert "is not one of these" in said(witnessed.run("policy", file, "--checked", false, code=1))
    assert "written like" in witnessed.refused("policy", file, "--checked", keys[1][:-1])
    keys.append(witnessed.json("key", "show", "--log")["key"])
    witnessed.run("policy", file, "--study=trial", *(f"--checked={key}" for key in keys))
    witnessed.run("verify", "--trust", file)
    assert "already exists" in witnessed.refused("policy", file)


def test_a_ledger_with_no_witness_says_what_that_costs(trial):
    trial.run("policy", file := trial.folder / "policy.txt", "--checked", trial.json("key", "show", "--log")["key"])
    assert "nothing rules out a second history" in file.read_text()
    trial.run("verify", "--trust", file)
