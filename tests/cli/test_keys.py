import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from support.desk import forecast


def member_keys(desk):
    return {member["name"]: member["key"] for member in desk.json("member", "list")}


def test_after_a_rotation_the_new_key_signs_and_the_old_one_does_not(trial):
    trial.commit([forecast(0)])
    shutil.copy(trial.home / "keys/default.key", trial.home / "keys/stolen.key")
    before, new = member_keys(trial)["founder"], trial.json("key", "rotate")["key"]
    assert trial.json("key", "show")["key"] == new
    assert new.split("+", 2)[2] == member_keys(trial)["founder"].split("+", 2)[2] != before.split("+", 2)[2]
    trial.commit([forecast(1)])
    assert "entry 7 retired this key" in trial.refused(*trial.commit_args([forecast(2)]), "--key", "stolen")
    report = trial.json("score", "trial")
    assert report["models"]["new"]["counts"]["scored"] == 2
    assert [(change["change"], change["forced"]) for change in report["key_changes"]] == [("replaced", False)]


def test_another_ledger_keeps_the_old_key_until_it_is_rotated_there_too(trial):
    other = "--ledger", trial.folder / "other.db"
    trial.run("init", *other)
    new = trial.json("key", "rotate")["key"]
    trial.run("model", "register", "still", *other)
    assert trial.json("key", "show", *other)["key"] != new
    assert trial.json("key", "rotate", *other)["key"] != new
    assert trial.json("key", "show")["key"] == new
    trial.commit([forecast()])


def test_an_admin_revokes_and_recovers_and_every_report_says_so(trial):
    trial.enrol("ann", "team")
    trial.run("model", "register", "hers", "--key", "ann")
    revoked = trial.json("key", "revoke", "ann")
    assert trial.json("key", "revoke", "ann") == revoked
    assert member_keys(trial)["ann"] is None
    assert "member recover" in trial.refused("key", "rotate", "--key", "ann")
    public = trial.run("key", "new", "ann-2").stdout
    assert trial.json("member", "recover", "ann", public) == trial.json("member", "recover", "ann", public)
    assert "nothing was written" in trial.run("model", "register", "hers", "--key", "ann-2").stderr
    changes = trial.json("score", "trial")["key_changes"]
    assert [(each["change"], each["by"], each["forced"]) for each in changes] == [
        ("revoked", "founder", True),
        ("replaced", "founder", True),
    ]
    assert "the admin founder replaced the key of ann" in trial.run("score", "trial", "--gates").stdout


def test_a_team_revokes_only_its_own_key_and_an_admin_never_its_own(trial):
    trial.enrol("ann", "team")
    assert "lacks the admin role" in trial.refused("key", "revoke", "founder", "--key", "ann")
    assert "only another admin" in trial.refused("key", "revoke", "founder")
    assert "key of ann revoked" in trial.run("key", "revoke", "ann", "--key", "ann").stdout


def test_a_passphrase_locks_every_new_key_and_survives_rotation(desk):
    assert "LEDGER_PASSPHRASE" in desk.run("init", "--passphrase", code=2).stderr
    desk.env["LEDGER_PASSPHRASE"] = "correct hörse"
    desk.run("init", "--passphrase")
    desk.run("key", "rotate")
    for wrong in ("", "wrong"):
        desk.env["LEDGER_PASSPHRASE"] = wrong
        assert "needs its passphrase" in desk.refused("model", "register", "x")
    keys = list(desk.home.rglob("*.key"))
    assert len(keys) == 4
    for key in keys:
        with pytest.raises(TypeError):
            load_ssh_private_key(key.read_bytes(), None)
    assert desk.json("verify")["size"] == 2


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs OpenSSH")
def test_ssh_keygen_can_add_a_passphrase(trial):
    command = ["ssh-keygen", "-p", "-a", "1", "-P", "", "-N", "later on", "-f", trial.home / "keys/default.key"]
    subprocess.run(command, check=True, capture_output=True)
    assert "needs its passphrase" in trial.refused("model", "register", "x")
    trial.env["LEDGER_PASSPHRASE"] = "later on"
    trial.run("model", "register", "x")
