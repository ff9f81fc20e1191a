"""A verification that goes on from a kept tally says all that a full one does."""

import random
import shutil

import pytest

from ledger import scoring
from ledger.store.replay import verify
from ledger.store.snapshot import snapshot_of
from support import forger
from support.copies import copy_database, stranger
from support.desk import FIRST_ORIGIN
from support.forger import SAMPLE, fault
from support.live import policy, start_shadow
from support.mocks import hang_up
from support.served import hourly, opened, size_of


@pytest.mark.parametrize("page_bytes", [0, 2000, 1 << 17])
def test_every_report_is_that_of_a_full_run_as_the_log_grows(desk, clock, add_witness, monkeypatch, page_bytes):
    monkeypatch.setattr("ledger.store.replay._PAGE_BYTES", page_bytes)
    desk.run("init")
    first, second = add_witness(desk, "a"), add_witness(desk, "b")
    start_shadow(desk, origins=4)
    fresh, trust = stranger(desk), ("--trust", policy(desk, first))
    shutil.copytree(desk.home / "logs", fresh.home / "logs")  # `status` lists the witnesses in use
    fresh.env["LEDGER"] = str(desk.path)

    def compare(*commands):
        shutil.copy(desk.home / "seen.db", fresh.home)
        for command in (["verify", *trust], ["status"], ["study", "list"], *commands):
            shutil.rmtree(fresh.home / "verified", ignore_errors=True)
            ours, full = (forger.outcome(each, *command, "--json") for each in (desk, fresh))
            assert (ours.exit_code, ours.stderr) == (full.exit_code, full.stderr)
            assert without_unchanged(ours.stdout) == without_unchanged(full.stdout)
        assert tally_of(desk) == tally_of(fresh)

    for each in (desk, fresh):
        each.run("verify")
    clock.set(0, 1)
    desk.commit(hourly(desk))
    compare()
    second.behave(hang_up)
    desk.commit(hourly(desk), model="old", code=4)
    desk.run("key", "rotate", code=4)
    compare()
    second.behave(lambda request: (clock.set(0, 9), second.honest(request), clock.set(0, 2))[1])  # a clock that is off
    desk.run("anchor")
    second.behave(second.honest)
    compare()
    clock.set(19)
    desk.add_prices(desk.closes | {FIRST_ORIGIN - 1: 39_000.0})
    desk.run("reveal", "--due")
    compare(["score", "trial", *trust])
    desk.run("score", "trial", "--publish")
    desk.run("review", "trial", "--decision=reject", "--reason=short")
    compare(["score", "trial", *trust], ["replay"])


def without_unchanged(report):
    return [line for line in report.splitlines() if '"unchanged"' not in line]


def tally_of(desk):
    [path] = (desk.home / "verified").iterdir()
    return path.read_bytes()


def unchanged(desk, **options):
    with opened(desk) as book:
        return scoring.verify(book, **options).unchanged


@pytest.fixture
def verified(desk):
    forger.stocked(desk).run("verify")
    return desk


def test_only_new_entries_are_checked_again(verified):
    forger.append(verified, forger.model("more"))
    assert [unchanged(verified), unchanged(verified), unchanged(verified, full=True)] == [
        len(SAMPLE),
        len(SAMPLE) + 1,
        0,
    ]


@pytest.mark.parametrize(
    "edit",
    [
        "UPDATE entries SET body = replace(body, 'old', 'odd') WHERE position = 3",
        "UPDATE entries SET body = CAST(body AS BLOB) WHERE position = 3",
        "UPDATE entries SET leaf = leaf || ' ' WHERE position = 4",
        "UPDATE entries SET hashes = zeroblob(length(hashes)) WHERE position = 5",
        "UPDATE entries SET position = -1 WHERE position = 0",
        "INSERT INTO entries SELECT -1, hashes, leaf, body FROM entries WHERE position = 2",
        "DELETE FROM entries WHERE position = 4",
        "DELETE FROM entries WHERE position = (SELECT max(position) FROM entries)",
        "UPDATE state SET value = x'00' WHERE key = 'model/old'",
        "DELETE FROM state WHERE key LIKE 'attempts/%'",
        "INSERT INTO state VALUES ('model/ghost', x'31')",
        "UPDATE checkpoint SET note = replace(note, 'btc', 'eth')",
        "CREATE TABLE extra (x)",
        "PRAGMA user_version = 2",
        forger.rebuilt("INTEGER PRIMARY KEY", "WITHOUT ROWID")
        + f"INSERT INTO entries VALUES ({len(SAMPLE) - 0.5}, x'00', 'forged', 'forged')",
    ],
)
def test_an_edit_is_named_just_as_a_full_run_names_it(verified, edit):
    with forger.editing(verified) as database:
        database.executescript(edit)
    assert fault(verified) == fault(verified, "--full")


@pytest.mark.parametrize(
    "entry",
    [forger.model("old"), forger.model("x", by="stranger"), forger.verdict(len(SAMPLE), evidence="confirmatory")],
)
def test_a_false_new_entry_fails_every_time(verified, entry):
    forger.forge(verified, [*SAMPLE, entry])
    assert fault(verified) == fault(verified) == fault(verified, "--full")


def test_a_resumed_replay_knows_old_roots_before_a_replica_has_stored_the_new_rows(verified):
    replica = copy_database(verified.path, verified.folder / "replica.db")
    forger.append(verified, forger.model("more"))
    with snapshot_of(replica) as old, snapshot_of(verified.path) as new:
        replay = verify(old, verify(old).replay_state).replay
        assert [*replay.extend(new.rows(len(SAMPLE)))] == [len(SAMPLE) + 1]
        replay.settle()
        sizes = range(1, replay.size + 1)
        assert [*map(replay.root_at, sizes)] == [*map(new.root_at, sizes)]


def test_a_damaged_tally_costs_only_time(verified):
    [path], chance = (verified.home / "verified").iterdir(), random.Random(0)
    good = path.read_bytes()
    flips = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in chance.sample(range(len(good)), 8)]
    for damaged in (b"", good[:32], good[:-1], good + b"\0", *flips):
        path.write_bytes(damaged)
        assert (unchanged(verified), path.read_bytes()) == (0, good)


def test_the_tally_of_another_history_vouches_for_nothing(verified):
    forger.forge(verified, [*SAMPLE[:-1], forger.model("other")])
    assert (unchanged(verified), size_of(verified)) == (0, len(SAMPLE))
    forger.forge(verified, [*SAMPLE[:-1], forger.model("other", by="stranger")])
    assert "not a member's" in fault(verified)
