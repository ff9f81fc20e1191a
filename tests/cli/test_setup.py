import pytest

from support.desk import Desk


def test_each_ledger_gets_its_own_name_and_log_key(desk):
    keys = []
    for name in ("one.db", "two ?#%.db"):
        desk.run("init", "--ledger", desk.folder / name)
        keys.append(desk.run("--ledger", desk.folder / name, "key", "show", "--log").stdout.split("+", 1))
    assert keys[0][0] != keys[1][0] and keys[0][1] != keys[1][1]


def test_the_checkpoint_is_a_note_under_the_ledgers_name(desk):
    desk.run("init", "--name", "example.com/btc")
    origin, size, root, blank, signature = desk.run("checkpoint").stdout.splitlines()
    assert (origin, size, root, blank) == ("example.com/btc", "1", desk.json("verify")["root"], "")
    assert signature.startswith("— example.com/btc ")


def test_init_never_overwrites(desk, tmp_path_factory):
    desk.file("ledger.db", "my notes")
    assert "never overwritten" in desk.refused("init")
    theirs = Desk(tmp_path_factory.mktemp("theirs"))
    theirs.run("init")
    assert "never overwritten" in theirs.refused("init", "--name", "another")
    desk.run("init", "--ledger", theirs.path, code=2)


@pytest.mark.parametrize("options", [["--name", "a b"], ["--name", "x" * 256], ["--founder", "a/b"], ["--key", "../k"]])
def test_a_refused_init_leaves_nothing(desk, options):
    desk.run("init", *options, code=2)
    assert list(desk.folder.iterdir()) == []


def test_a_key_is_never_replaced(desk):
    public = desk.run("key", "new", "ann").stdout
    desk.run("key", "new", "ann", code=2)
    assert desk.run("key", "show", "ann").stdout == public


def test_a_key_that_others_can_read_is_refused(trial):
    (trial.home / "keys/default.key").chmod(0o644)
    assert "chmod 600" in trial.refused("model", "register", "third")


def test_a_member_gains_roles_and_is_listed(desk):
    desk.run("init", "--founder", "zoe")
    desk.enrol("ann", "team")
    public = desk.json("key", "show", "ann")["key"]
    desk.run("member", "add", "ann", public, "--role", "oracle")
    zoe, ann = desk.json("member", "list")
    assert zoe["roles"] == ["admin", "oracle", "referee", "team"]
    assert ann == {"name": "ann", "roles": ["oracle", "team"], "key": public, "retired_keys": []}


def test_without_a_ledger_the_message_says_how_to_make_one(desk):
    assert "ledger init" in desk.run("verify", code=2).stderr
    assert list(desk.folder.iterdir()) == []
