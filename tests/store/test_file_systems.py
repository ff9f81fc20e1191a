"""Network file systems, which a table of mounts stands in for, and those without hard links."""

import errno
import os
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Barrier

import pytest

from ledger import files
from ledger.errors import UnavailableError
from ledger.store import mounts
from ledger.store.mounts import Mount, mount_of
from support.copies import said, stranger
from support.desk import forecast
from support.forger import SAMPLE, append, model
from support.served import Server, visitor

NFS, NO_LOCKS = "nfs4 rw,vers=4.2,hard,local_lock=none", "nfs rw,vers=3,nolock,local_lock=all"
MOUNTED = """
import sys
from pathlib import Path
from ledger.cli.group import main
from ledger.store import mounts
mounts.MOUNT_TABLE = Path(sys.argv[1])
main(sys.argv[3:])
"""


@pytest.fixture
def mount(tmp_path_factory, monkeypatch):
    """Declare what a folder is mounted as. Returns a prefix for processes that are to think the same."""
    table = tmp_path_factory.mktemp("system") / "mounts"
    table.write_text("/dev/sda1 / ext4 rw 0 0\n")
    monkeypatch.setattr(mounts, "MOUNT_TABLE", table)

    def declare(folder, description):
        place = str(folder).replace(" ", r"\040")
        table.write_text(f"{table.read_text()}host:/export {place} {description} 0 0\n")
        mounts._find_mount.cache_clear()
        return sys.executable, "-c", MOUNTED, table

    yield declare
    mounts._find_mount.cache_clear()


def in_wal_mode(folder):
    return sorted(path.name for path in folder.rglob("*.db") if path.read_bytes()[18] == 2)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*.db*")}


@pytest.mark.parametrize(
    ("description", "is_local", "cause"),
    [
        ("xfs rw,relatime", True, None),
        (NFS, False, None),
        ("lustre rw,flock", False, None),
        ("futurefs rw", False, None),
        (NO_LOCKS, False, "nolock"),
        ("nfs4 rw,local_lock=posix", False, "local_lock=posix"),
        ("cifs rw,nobrl", False, "nobrl"),
        ("lustre rw,localflock", False, "localflock"),
        ("fuse.sshfs rw", False, "fuse.sshfs"),
    ],
)
def test_a_path_is_judged_by_the_last_and_deepest_mount_that_holds_it(tmp_path, mount, description, is_local, cause):
    mount(tmp_path / "my home", "autofs rw")
    mount(tmp_path / "my home", description)
    (tmp_path / "link.db").symlink_to(tmp_path / "my home" / "new" / "ledger.db")
    found = mount_of(tmp_path / "link.db")
    assert (found.is_local, found.unshared_locks) == (is_local, cause)
    assert mount_of(tmp_path / "my home too" / "ledger.db").is_local


def test_without_a_table_the_mount_command_is_read(monkeypatch):
    listing = b"/dev/disk3s1 on / (apfs, sealed, local)\n//me@nas/x on /Volumes/My (old) Share (smbfs, nodev)\n"
    monkeypatch.setattr(subprocess, "run", lambda *args, **_: subprocess.CompletedProcess(args, 0, listing))
    found = dict(mounts._bsd_mounts())
    assert found["/"].is_local and found["/Volumes/My (old) Share"] == Mount("smbfs", ("nodev",))


def test_nothing_on_a_network_file_system_uses_wal(desk, mount):
    mount(desk.folder, NFS)
    desk.start_study()
    desk.run("witness", "init")
    with closing(Server(desk)) as server:
        team = visitor(desk, server.url)
        team.commit([forecast()])
        team.run("verify")
        assert not list(desk.folder.rglob("*-shm"))
    desk.run("sync", desk.folder / "replica.db")
    desk.run("export", desk.folder / "copy.db")
    desk.run("verify", "--ledger", desk.folder / "copy.db")
    assert len(list(desk.folder.rglob("*.db"))) == 8 and in_wal_mode(desk.folder) == []


def test_racing_writers_take_files_out_of_wal_mode_with_what_waited_in_the_log(sample, mount, spawn):
    sample.run("model", "register", "first")
    moved = stranger(sample)
    with closing(sqlite3.connect(sample.path)) as holder:
        holder.execute("SELECT * FROM checkpoint").fetchall()
        append(sample, model("pending"))
        subprocess.run(["cp", "-a", sample.home, *sample.folder.glob("ledger.db*"), moved.folder], check=True)
    prefix, before = mount(moved.folder, NFS), moved.path.read_bytes()
    assert moved.json("verify")["size"] == len(SAMPLE) + 2
    assert (moved.path.read_bytes(), in_wal_mode(moved.folder)) == (before, ["ledger.db", "signed.db"])
    writers = [spawn("model", "register", f"m{n}", "--ledger", moved.path, prefix=prefix) for n in range(4)]
    outputs = [writer.communicate() for writer in writers]
    assert [writer.returncode for writer in writers] == [0] * 4, outputs
    moved.run("model", "register", "last")
    assert (moved.json("verify")["size"], in_wal_mode(moved.folder)) == (len(SAMPLE) + 7, [])


def test_a_file_that_its_own_machine_has_in_wal_mode_is_read_but_not_written(sample, mount, monkeypatch):
    monkeypatch.setattr("ledger.store.database.LOCK_WAIT_SECONDS", 0.1)
    with closing(sqlite3.connect(sample.path)) as owner:
        owner.execute("SELECT * FROM checkpoint").fetchall()
        mount(sample.folder, NFS)
        assert "another process has it in WAL mode" in said(sample.run("model", "register", "x", code=3))
        assert sample.json("verify")["size"] == len(SAMPLE)


def test_a_reader_does_not_go_round_the_lock_of_a_writer(sample, mount, monkeypatch):
    monkeypatch.setattr("ledger.store.database.LOCK_WAIT_SECONDS", 0.01)
    mount(sample.folder, NFS)
    sample.run("model", "register", "x")
    with closing(sqlite3.connect(sample.path, isolation_level=None)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        assert "another writer" in said(sample.run("verify", code=3))


def test_an_open_writer_stops_if_the_file_is_switched_to_wal(sample, mount):
    mount(sample.folder, NFS)
    with sample.ledger() as writer:
        writer.check_can_write()
        with closing(sqlite3.connect(sample.path)) as owner:
            owner.execute("PRAGMA journal_mode = WAL")
        with pytest.raises(UnavailableError, match="another process has it in WAL mode"):
            writer.check_can_write()


@pytest.mark.parametrize("place", ["", "home"])
def test_without_shared_locks_reading_works_and_writing_is_refused(sample, mount, place):
    sample.run("export", copy := sample.folder / "copy.db")
    mount(sample.folder / place, NO_LOCKS)
    before = contents(sample.folder)
    for command in [("model", "register", "x"), ("init", "--ledger", sample.folder / "new.db"), ("witness", "init")]:
        assert "does not share its locks between machines (nolock)" in said(sample.run(*command, code=3))
    for path in (sample.path, copy):
        assert "Nothing was remembered" in said(sample.run("verify", "--ledger", path))
    assert "nolock" in said(sample.run("sync", sample.folder / place / "replica.db", code=3))
    assert contents(sample.folder) == before
    sample.run("export", sample.folder / place / "another.db")


def test_a_write_that_was_cut_short_is_not_taken_for_damage_by_a_reader_without_locks(sample, mount):
    sample.run("export", copy := sample.folder / "copy.db")
    reader = stranger(sample)
    with closing(sqlite3.connect(copy, isolation_level=None)) as writer:
        writer.executescript("PRAGMA cache_size = 1; BEGIN; UPDATE state SET value = zeroblob(99999);")
        for end in ("", "-journal"):
            shutil.copy(f"{copy}{end}", f"{reader.path}{end}")
    mount(reader.folder, NO_LOCKS)
    assert reader.json("verify")["size"] == len(SAMPLE)
    reader.path.unlink()
    assert "left from another ledger" in sample.refused("export", reader.path)


@pytest.fixture(params=["a rename that never replaces", "a plain rename"])
def no_links(request, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    if request.param == "a plain rename":
        monkeypatch.setattr(files, "_renamed_if_free", lambda *_: False)


def test_init_and_export_need_no_hard_links(desk, no_links):
    desk.run("init")
    desk.run("export", desk.folder / "copy.db")
    desk.run("verify", "--ledger", desk.folder / "copy.db")
    assert not list(desk.folder.rglob("*.tmp"))


def test_without_hard_links_one_of_racing_files_appears_whole(tmp_path, no_links):
    def create(number):
        with suppress(FileExistsError):
            with files.created(tmp_path / "file") as draft:
                draft.write_text(f"by {number}")
                assert not (tmp_path / "file").exists()
                ready.wait()
            return f"by {number}"

    ready = Barrier(8, timeout=60)
    with ThreadPoolExecutor(8) as pool:
        winners = list(filter(None, pool.map(create, range(8))))
    assert winners == [path.read_text() for path in tmp_path.iterdir()] and len(winners) == 1


def test_a_link_that_nfs_made_but_reports_as_taken_counts(tmp_path, monkeypatch):
    link = os.link
    monkeypatch.setattr(os, "link", lambda *paths: [link(*paths), link(*paths)])
    files.write_new(tmp_path / "file", b"whole")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"whole"]
