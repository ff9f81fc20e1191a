"""What reading needs, which is nothing, and who can get at the private keys."""

import json
import os
import shutil
import sqlite3
import stat
from base64 import b64encode
from contextlib import closing, contextmanager

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_private_key

from support.desk import forecast
from support.forger import SAMPLE, append, editing, model

READERS = [("verify",), ("score", "trial"), ("log",), ("show", 9), ("checkpoint",), ("member", "list")]
MODES = {"file": (0o444, 0o755), "folder": (0o644, 0o555), "file and folder": (0o444, 0o555)}


@pytest.fixture
def reported(spawn, unprivileged):
    """The JSON result of a command that file modes bind."""

    def run(*args):
        process = spawn(*args, "--json", prefix=unprivileged)
        result, notes = process.communicate()
        assert process.returncode == 0 and "Traceback" not in notes, notes
        return json.loads(result)

    return run


def files(desk):
    return {path.name: path.read_bytes() for path in desk.folder.glob("ledger.db*")}


def names(desk):
    return sorted(path.name for path in desk.folder.iterdir())


@contextmanager
def read_only(desk, what):
    file_mode, folder_mode = MODES[what]
    for path in desk.folder.glob("ledger.db*"):
        path.chmod(file_mode)
    desk.folder.chmod(folder_mode)
    try:
        yield
    finally:
        desk.folder.chmod(0o700)


@contextmanager
def pending_entry(desk):
    """Log an entry that is only in the write-ahead log, for as long as this connection stays open."""
    with closing(sqlite3.connect(desk.path, isolation_level=None)) as database:
        database.execute("SELECT * FROM checkpoint").fetchall()
        append(desk, model("pending"))
        yield database


def leave_behind(desk, *suffixes):
    """Make the files look as they do after a writer was killed."""
    with pending_entry(desk):
        held = files(desk)
    for suffix in ("", *suffixes):
        desk.file(f"ledger.db{suffix}", held[f"ledger.db{suffix}"])


def test_readers_need_no_key_and_leave_only_their_own_memory(sample):
    shutil.rmtree(sample.home)
    before = files(sample)
    for command in READERS:
        assert sample.run(*command).stdout
        assert (files(sample), names(sample)) == (before, ["home", "ledger.db"])
        assert {path.name for path in sample.home.iterdir()} == {"seen.db", "verified"}


def test_readers_say_the_same_without_write_access(sample, reported):
    expected = {command: sample.json(*command) for command in READERS}
    shutil.rmtree(sample.home)
    with read_only(sample, "file and folder"):
        for command in READERS:
            assert reported(*command) == expected[command]


@pytest.mark.parametrize("leftovers", ["", "-wal", "-wal -shm"])
@pytest.mark.parametrize("what", MODES)
def test_verify_sees_every_entry_with_a_read_only(sample, reported, what, leftovers):
    leave_behind(sample, *leftovers.split())
    before = names(sample)
    with read_only(sample, what):
        verified = reported("verify")
    assert verified["size"] == len(SAMPLE) + bool(leftovers)
    assert names(sample) == before
    sample.run("forget")
    assert sample.json("verify") == verified


@pytest.mark.parametrize("what", MODES)
def test_verify_sees_only_what_an_active_writer_committed_with_a_read_only(sample, reported, what):
    with pending_entry(sample) as database, read_only(sample, what):
        database.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE state SET value = zeroblob(9999);")
        before = names(sample)
        assert reported("verify")["size"] == len(SAMPLE) + 1
        assert names(sample) == before


@pytest.mark.parametrize("what", MODES)
def test_a_write_exits_3_with_a_read_only(sample, finish, unprivileged, what):
    before = sample.path.read_bytes()
    with read_only(sample, what):
        assert "access" in finish("model", "register", "x", code=3, prefix=unprivileged)
    assert sample.path.read_bytes() == before


def test_a_newer_format_is_too_new_and_not_damaged(sample):
    with editing(sample) as database:
        database.executescript("PRAGMA user_version = 4; ALTER TABLE entries ADD COLUMN witnessed")
    for command in [*READERS, ("model", "register", "x"), sample.commit_args([forecast(10)])]:
        message = sample.refused(*command)
        assert "format version 4, which is newer" in message
        assert "upgrade" in message


@pytest.mark.parametrize("umask", [0o000, 0o022, 0o077], ids=oct)
def test_keys_are_private_under_the_umask(desk, umask):
    usual = os.umask(umask)
    try:
        desk.run("init")
        desk.run("key", "new", "second")
        desk.run("model", "register", "x")
        desk.run("verify")
    finally:
        os.umask(usual)
    modes = {stat.filemode(path.stat().st_mode) for path in [desk.home, *desk.home.rglob("*")]}
    assert modes == {"-rw-------", "drwx------"}
    assert len(list(desk.home.rglob("*.key"))) == 4 and len(list(desk.home.glob("*.db"))) == 2


@pytest.mark.parametrize("folder", ["keys", "logs"])
def test_a_key_that_others_can_read_does_not_sign(sample, folder):
    [key] = (sample.home / folder).iterdir()
    key.chmod(0o640)
    assert f"chmod 600 {key}" in sample.refused("model", "register", "x")


def test_no_private_key_enters_the_ledger(trial):
    trial.enrol("rival", "team")
    trial.commit([forecast()])
    stored = b"".join(files(trial).values())
    pems = {path.name: path.read_bytes() for path in trial.home.rglob("*.key")}
    assert len(pems) == 4
    for name, pem in pems.items():
        key = load_ssh_private_key(pem, None)
        assert (b64encode(key.public_key().public_bytes_raw()) in stored) == (name != "sealing.key")
        secret = key.private_bytes_raw()
        for spelling in (secret, secret.hex().encode(), b64encode(secret)[:40], pem.splitlines()[1]):
            assert spelling not in stored


def test_a_write_to_a_read_only_file_does_not_lock_its_owner_out(sample, finish, unprivileged):
    sample.path.chmod(0o444)
    finish("model", "register", "x", code=3, prefix=unprivileged)
    sample.path.chmod(0o644)
    assert "model x" in finish("model", "register", "x", prefix=unprivileged)
