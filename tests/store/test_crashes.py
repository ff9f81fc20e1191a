"""Writers that are killed, or that run out of disk."""

import json
import os
import random
import re
import resource
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, HORIZONS, Desk, forecast
from support.forger import SAMPLE, append, contents, study

LARGE_ORIGINS = 15_000  # enough that SQLite spills to disk before the commit


def size(desk):
    return desk.json("verify")["size"]


def killed_at_each_step(desk, copies, *command):
    script = Path(__file__).with_name("kill_at_each_step.py")
    env = os.environ | {"LEDGER": "ledger.db", "LEDGER_HOME": "home", "LEDGER_KEY": ""}
    subprocess.run([sys.executable, script, copies, *command], cwd=desk.folder, env=env, check=True)
    return [Desk(folder) for folder in sorted(copies.iterdir())]


def test_init_killed_at_any_step_leaves_no_ledger_or_a_whole_one(desk, tmp_path_factory):
    survivors = killed_at_each_step(desk, tmp_path_factory.mktemp("copies"), "init")
    assert {each.path.exists() for each in survivors[:-1]} == {False, True}
    for each in survivors:
        assert size(each) == 1 if each.path.exists() else not (each.folder / "printed.txt").read_text()
        each.run("init")
        each.run("model", "register", "first")
        assert size(each) == 2


def test_a_commit_killed_at_any_step_lands_whole_or_not_at_all(sample, tmp_path_factory):
    command = sample.commit_args([forecast(10), forecast(200)])  # two pages of state
    survivors = killed_at_each_step(sample, tmp_path_factory.mktemp("copies"), *command)
    added = [size(each) - len(SAMPLE) for each in survivors]
    assert set(added[:-1]) == {0, 1}
    for each, landed in zip(survivors, added, strict=True):
        assert landed or not (each.folder / "printed.txt").read_text()
        assert each.json(*command)["summary"] == "trial: 2 rows of new"
        assert size(each) == len(SAMPLE) + 1


@pytest.mark.parametrize("seed", range(2))
def test_a_stream_of_commits_killed_at_random_keeps_all_that_it_acknowledged(sample, spawn, seed):
    script = """
from ledger.cli.group import main
for number in range(200):
    main(["commit", f"{number}.csv", "--study=trial", "--model=new", "--json"], standalone_mode=False)
input()
"""
    for number in range(200):
        sample.csv(f"{number}.csv", [forecast(10 + number, horizon) for horizon in HORIZONS])
    writer = spawn(prefix=(sys.executable, "-c", script), stdin=subprocess.PIPE)
    printed = writer.stdout.readline()
    time.sleep(random.Random(seed).uniform(0, 0.1))
    writer.kill()
    printed += writer.stdout.read()
    assert writer.wait() == -signal.SIGKILL

    receipts = [json.loads(text + "}") for text in printed.split("}")[:-1]]
    assert size(sample) - len(SAMPLE) - len(receipts) in (0, 1)
    for receipt in receipts:
        shown = sample.json("show", receipt["index"])
        assert (shown["leaf_hash"], len(shown["rows"])) == (receipt["leaf_hash"], len(HORIZONS))


def large_commit(desk):
    append(desk, study("large", origins=LARGE_ORIGINS))
    origins = map(show_hour, range(FIRST_ORIGIN, FIRST_ORIGIN + LARGE_ORIGINS))
    lines = "".join(f"{origin},{horizon},40000\n" for origin in origins for horizon in HORIZONS)
    file = desk.file("large.csv", "origin_at,horizon_hours,predicted_price\n" + lines)
    return "commit", file, "--study", "large", "--model", "new"


@pytest.mark.parametrize("seed", range(2))
def test_a_large_commit_killed_while_it_writes_lands_whole_or_not_at_all(sample, spawn, seed):
    command, wal = large_commit(sample), Path(f"{sample.path}-wal")
    enough = random.Random(seed).randrange(2_500_000)
    writer = spawn(*command)
    while writer.poll() is None and size_on_disk(wal) <= enough:
        time.sleep(0.0002)
    writer.kill()
    acknowledged = bool(writer.communicate()[0])

    assert size(sample) - len(SAMPLE) - 1 in (acknowledged, 1)
    assert sample.json(*command)["summary"] == f"large: {LARGE_ORIGINS * len(HORIZONS):,} rows of new"
    assert size(sample) == len(SAMPLE) + 2


def size_on_disk(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0


def files_up_to(limit):
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))}


def long_series(desk):
    """A write of about 100 KB."""
    return "outcomes", "add", desk.prices_file(dict.fromkeys(range(1, 5000), 1.5)), "--series", "long"


@pytest.mark.parametrize("limit", [0, 60_000], ids=["before the locks", "within the entry"])
def test_a_write_that_runs_out_of_space_exits_3_and_can_be_retried(sample, finish, limit):
    before, command = contents(sample), long_series(sample)
    assert "safe to retry" in finish(*command, code=3, **files_up_to(limit))
    assert "Verified" in finish("verify", **files_up_to(0))
    assert contents(sample) == before
    sample.run(*command)
    assert size(sample) == len(SAMPLE) + 1


def test_a_write_that_fits_only_in_the_write_ahead_log_is_kept(sample, finish):
    append(sample, *(study(f"s{number}") for number in range(100)))
    finish(*long_series(sample), **files_up_to(sample.path.stat().st_size))
    assert size_on_disk(Path(f"{sample.path}-wal"))
    assert size(sample) == len(SAMPLE) + 101


@pytest.mark.parametrize("limit", [0, 10_000], ids=["for the keys", "for the ledger"])
def test_init_without_space_exits_3_and_can_be_retried(desk, finish, limit):
    finish("init", code=3, **files_up_to(limit))
    assert [path.name for path in desk.folder.iterdir()] == ["home"]
    desk.run("init")
    assert size(desk) == 1


@pytest.mark.parametrize("free", [0, 65_536])
def test_a_really_full_disk_stops_a_write_but_not_verify(sample, finish, free):
    disk = sample.folder / "disk"
    disk.mkdir()
    # The mount is private to the child, and ends with it.
    private = ("unshare", "--map-root-user", "--mount", "sh", "-c")
    mount = "mount -t tmpfs -o size=1m tmpfs disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=sample.folder).returncode:
        pytest.skip("mounting a tmpfs is not permitted")
    script = f"""{mount} && cp ledger.db disk && export LEDGER=disk/ledger.db || exit
        cat /dev/zero > disk/filler; truncate --size=-{free} disk/filler
        "$0" "$@"; echo "write: $?"
        cat /dev/zero >> disk/filler
        "$0" verify; echo "verify: $?"
        rm disk/filler; "$0" "$@" && "$0" verify"""
    printed = finish(*long_series(sample), prefix=(*private, script))
    assert re.findall(r"^(?:write:|verify:|Verified) +(\d+)", printed, re.M) == ["3", "10", "0", "11"]
