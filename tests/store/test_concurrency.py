"""Eight processes at one file."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from functools import partial

import pytest

from ledger.client.drafts import Draft
from ledger.client.registrations import draft_model
from ledger.entries.forecasts import Forecasts
from ledger.entries.models import Model
from ledger.errors import RefusedError
from ledger.store.replay import verify
from ledger.tlog import canonical
from support.desk import forecast
from support.forger import SAMPLE, attempts, forecasts

WRITERS = range(8)
# Forks a process for each list of commands, and lets them all go at once.
RACE = """
import json, os, sys, sqlite_utils
from click.testing import CliRunner
from ledger.cli.group import main

lists = json.load(sys.stdin)
main.get_command(None, lists[0][0][0])
gate, opener = os.pipe()
for number, commands in enumerate(lists):
    if not os.fork():
        os.close(opener)
        os.read(gate, 1)
        for command in commands:
            result = CliRunner().invoke(main, [*command, "--json"], catch_exceptions=False)
            said = json.loads(result.stdout) if result.stdout else result.stderr
            os.write(1, json.dumps([number, result.exit_code, said]).encode() + b"\\n")
        os._exit(0)
os.close(opener)
sys.exit(any([os.wait()[1] for _ in lists]))
"""


@pytest.fixture
def race(spawn):
    """Gives the exit code and the receipt or message of each command, in the order of the lists."""

    def run(lists):
        process = spawn(prefix=(sys.executable, "-c", RACE), stdin=subprocess.PIPE)
        printed, errors = process.communicate(json.dumps(lists, default=str))
        assert process.returncode == 0, errors
        results = sorted(map(json.loads, printed.splitlines()), key=lambda result: result[0])
        return [code for _, code, _ in results], [said for _, _, said in results]

    return run


def commit_of(desk, offset, price=40_000):
    return desk.commit_args([forecast(offset, price=price)], name=f"{offset}-{price}.csv")


def test_concurrent_writers_each_get_an_entry_of_their_own_while_readers_verify(sample, race):
    offsets = range(10, 50)
    commits = [[commit_of(sample, offset) for offset in offsets[5 * n :][:5]] for n in WRITERS]
    codes, said = race([*commits, [["verify"]] * 10])
    assert set(codes) == {0}, said
    assert sample.json("verify")["size"] == len(SAMPLE) + len(offsets)
    for offset, receipt in zip(offsets, said[: len(offsets)], strict=True):
        shown = sample.json("show", receipt["index"])
        assert shown["leaf_hash"] == receipt["leaf_hash"]
        assert [row["origin_at"] for row in shown["rows"]] == [forecast(offset)["origin_at"]]


def test_of_different_forecasts_racing_for_one_key_exactly_one_stands(sample, race):
    codes, said = race([[commit_of(sample, 10, price=40_000 + n)] for n in WRITERS])
    assert sorted(codes) == [0] + [2] * 7, said
    assert sample.json("show", len(SAMPLE))["rows"][0]["predicted_price"] == 40_000 + codes.index(0)
    assert sample.json("verify")["size"] == len(SAMPLE) + 1


def test_one_commit_racing_itself_lands_once_with_one_receipt(sample, race):
    codes, said = race([[commit_of(sample, 10)]] * 8)
    assert (codes, said) == ([0] * 8, said[:1] * 8)
    assert sample.json("verify")["size"] == len(SAMPLE) + 1


def test_racing_inits_found_one_ledger_with_one_log_key(desk, race):
    codes, said = race([[["init"], ["model", "register", f"m{n}"]] for n in WRITERS])
    assert codes == [0] * 16, said
    assert said[::2] == said[:1] * 8
    assert desk.json("verify")["size"] == 9
    assert len(list((desk.home / "logs").iterdir())) == 1


def test_of_racing_founders_exactly_one_owns_the_ledger(desk, race):
    codes, said = race([[["init", "--key", f"k{n}", "--founder", f"f{n}"]] for n in WRITERS])
    assert sorted(codes) == [0] + [2] * 7, said
    assert [each["name"] for each in desk.json("member", "list")] == [f"f{codes.index(0)}"]


def test_a_writer_that_cannot_get_the_lock_exits_3_while_readers_go_on(sample, monkeypatch):
    monkeypatch.setattr("ledger.store.database.LOCK_WAIT_SECONDS", 0.01)
    with closing(sqlite3.connect(sample.path)) as other:
        other.execute("DELETE FROM state")  # never committed
        assert "another writer" in sample.run("model", "register", "x", code=3).stderr
        sample.run("verify")
    assert sample.json("model", "register", "x")["index"] == len(SAMPLE)


def test_verify_sees_one_snapshot_while_entries_land(sample):
    def write(task, done, total):
        written.append(sample.run("model", "register", f"m{done}"))

    written = []
    with sample.ledger().snapshot() as snapshot:
        assert verify(snapshot, progress=write).checkpoint.size == len(SAMPLE)
    assert sample.json("verify")["size"] == len(SAMPLE) + len(written) > len(SAMPLE)


def test_writers_that_stay_open_follow_each_other(sample):
    with sample.ledger() as first, sample.ledger() as second:
        for number, ledger in enumerate([first, first, second, first, second, second]):
            ledger.write("team", partial(draft_model, Model(f"m{number}")))
    assert sample.json("verify")["size"] == len(SAMPLE) + 6


def test_a_writer_that_stays_open_forgets_a_commit_refused_halfway(sample):
    def commit(*items):
        return ledger.write("team", lambda *_: Draft(canonical.decode(forecasts(*items).body, Forecasts)))

    with sample.ledger() as ledger:
        commit(attempts(model="old"))
        with pytest.raises(RefusedError, match="The first stands"):
            commit(attempts(), attempts(model="old"))
        commit(attempts())
    assert sample.json("verify")["size"] == len(SAMPLE) + 2
