"""The WAL-reset bug needs one connection to copy the write-ahead log while another writes. Ours never do."""

import fcntl
import os
import sqlite3
import struct
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from ledger.store.database import WAL_LIMIT_BYTES, connect
from support.forger import SAMPLE

WRITE_LOCK, CHECKPOINT_LOCK = 120, 121  # bytes of the -shm file, in SQLite's WAL format
FLOCK = struct.Struct("hhqqi4x")
# Writes until the file `stop` appears, and prints how often.
WRITER = """
import os, sys
from functools import partial
from pathlib import Path
from ledger.client.local import FileAccess
from ledger.client.registrations import draft_model
from ledger.keys import Keyring
from ledger.entries.models import Model
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.witness.cosigner import Cosigner

access = FileAccess(Path("ledger.db"), Keyring(Path("home")))
witness = Cosigner(access.keyring)
write = {
    "ledger.db": lambda name: access.write("team", partial(draft_model, Model(name))),
    "home/signed.db": lambda name: access.signed.remember([name], access.log, Checkpoint(1, b"", b"")),
    "home/witness/state.db": lambda name: witness.follow(VerifierKey(name, access.log.key)),
}[sys.argv[2]]
done = 0
while not os.path.exists("stop"):
    write(f"p{os.getpid()}-{done}")
    done += 1
print(done)
"""


def first_byte_locked(shm):
    """Where the lock starts that covers the checkpoint's byte, or None. Linux joins a process's adjacent locks."""
    asked = FLOCK.pack(fcntl.F_WRLCK, os.SEEK_SET, CHECKPOINT_LOCK, 1, 0)
    sort, _, start, _, _ = FLOCK.unpack(fcntl.fcntl(shm, fcntl.F_GETLK, asked))
    return None if sort == fcntl.F_UNLCK else start


@pytest.mark.skipif(sys.platform != "linux", reason="it reads Linux's locks")
@pytest.mark.parametrize(
    ("name", "table"), [("ledger.db", "entries"), ("home/signed.db", "known"), ("home/witness/state.db", "logs")]
)
def test_whoever_copies_the_write_ahead_log_holds_the_write_lock(sample, spawn, name, table):
    sample.run("witness", "init")
    sample.run("model", "register", "first")
    path, count, starts = sample.folder / name, f"SELECT count(*) FROM {table}", []
    with closing(sqlite3.connect(path)) as observer:
        (before,) = observer.execute(count).fetchone()
        writers = [spawn(name, prefix=(sys.executable, "-c", WRITER)) for _ in range(3)]
        with Path(f"{path}-shm").open("rb") as shm:
            deadline, last = time.monotonic() + 120, None
            while len(starts) < 3 and time.monotonic() < deadline:
                if (start := first_byte_locked(shm)) and not last:
                    starts.append(start)
                last = start
                time.sleep(0.0002)
            sample.file("stop", "")
            outputs = [writer.communicate() for writer in writers]
        assert [writer.returncode for writer in writers] == [0] * 3, outputs
        assert starts == [WRITE_LOCK] * 3
        assert observer.execute(count).fetchone() == (before + sum(int(done) for done, _ in outputs),)
        assert observer.execute("PRAGMA integrity_check").fetchone() == ("ok",)


def test_a_reader_that_closes_copies_nothing_while_a_writer_is_open(sample, finish):
    with sample.ledger() as writer:
        writer.check_can_write()
        cat = ["cat", sample.path]
        before = subprocess.check_output(cat)  # reading it here would drop the writer's locks
        finish("model", "register", "x")
        assert f'"size": {len(SAMPLE) + 1}' in finish("verify", "--json")
        assert subprocess.check_output(cat) == before
    assert sample.path.read_bytes() != before


def test_the_write_ahead_log_stays_small_and_every_commit_is_synced(desk):
    with closing(connect(desk.file("any.db", ""))) as database:
        database.prefer_wal()
        database.execute("CREATE TABLE blobs (content)")
        sizes = []
        for length in [3 * WAL_LIMIT_BYTES] + [1 << 18] * 50:
            with database.transaction():
                database.execute("INSERT INTO blobs VALUES (zeroblob(?))", [length])
            sizes.append((desk.folder / "any.db-wal").stat().st_size)
        assert max(sizes[1:]) < WAL_LIMIT_BYTES + (1 << 19)
        assert database.execute("PRAGMA synchronous").fetchone() >= (2,)
