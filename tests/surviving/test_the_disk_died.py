"""The disk died, and the newest replica lacked one cosigned hour."""
# ruff: noqa: F811

import random
import signal

import pytest

from ledger.times import HOUR, MINUTE
from support.copies import said, stranger
from support.desk import FIRST_ORIGIN
from support.live import policy, start_shadow
from support.mirrors import MOMENTS, DoomedServer, lose_disk, make_mirror, patient  # noqa: F401
from support.served import Relay, Server, hourly, impatient, opened, size_of, start, visitor  # noqa: F401


@pytest.fixture
def study(desk, clock, new_witness, patient):
    """A study with three witnesses, the first a mirror, and a `replica` from before its first forecast."""
    desk.witnesses = [new_witness() for _ in range(3)]
    start_shadow(desk, desk.witnesses)
    desk.mirror, desk.replica = make_mirror(desk, desk.witnesses[0]), desk.folder / "replica.db"
    desk.run("sync", desk.replica)
    clock.set(0, 1)
    return desk


def proven_hours(desk):
    """For each commit, the hour in whose five minutes of grace a quorum cosigned it, or None."""
    hours = []
    with opened(desk) as book:
        for heading in list(book.log.entries(kind="forecasts")):
            instants = sorted(book.check_receipt(book.log.prove(heading.index)).cosigned.values())
            hour, into = divmod(instants[1], HOUR)
            hours.append(hour - FIRST_ORIGIN if into <= 5 * MINUTE else None)
    return hours


@pytest.mark.parametrize(
    ("moment", "expected"), list(zip(MOMENTS, [[1], [None, 1], [0, 1], [0, 1], [0, 1]], strict=True))
)
def test_the_disk_died_and_the_newest_replica_lacked_one_cosigned_hour(
    study, clock, start, impatient, moment, expected
):
    doomed = start(DoomedServer, study, moment, clock.instant)
    relay = start(Relay, doomed.url)
    team = visitor(study, relay.url)
    team.commit(hourly(team), code=3)
    assert doomed.process.wait() == -signal.SIGKILL
    lose_disk(study, "logs")

    clock.set(0, 30)  # too late for a new cosignature to prove anything
    restored = study.json("restore", study.replica)
    assert restored["recovered"] == (3 if "cosignatures" in moment else 0)

    relay.target = start(Server, study).url
    clock.set(1, 1)
    team.commit(hourly(team, 1))
    assert proven_hours(team) == expected
    team.run("verify", "--trust", policy(study, *study.witnesses))
    assert study.json("mirror", "list")[0]["held_size"] == size_of(study)


def test_only_the_log_key_was_kept(study, clock):
    study.commit(hourly(study))
    before = study.json("checkpoint")
    lose_disk(study, "logs", "keys", "sealing.key")
    next(study.home.glob("logs/*.json")).unlink()
    assert study.witnesses[1].key in said(study.run("restore", study.mirror.url, code=2))
    study.run("restore", study.mirror.url, *(word for w in study.witnesses for word in ("--witness", w.key, w.url)))
    assert study.json("checkpoint") == before
    clock.set(1, 1)
    study.commit(hourly(study, 1))
    assert proven_hours(study) == [0, 1]
    assert study.json("mirror", "list")[0]["held_size"] == size_of(study)


def test_the_home_outlived_the_disk_and_remembers_an_anchor_that_no_copy_has(study, clock, start, impatient):
    team = visitor(study, start(DoomedServer, study, "before the mirror has the cosignatures", clock.instant).url)
    team.commit(hourly(team), code=3)
    study.run("verify")
    lose_disk(study)
    clock.set(1, 1)
    assert "No copy holds the last 1 entry" in said(study.run("restore", code=4))
    study.commit(hourly(study, 1))
    study.run("verify")
    assert proven_hours(study) == [0, 1]


def test_a_dead_mirror_costs_no_round_and_catches_up(study, clock):
    study.mirror.stop()
    assert "No mirror holds the newest entries" in said(study.commit(hourly(study), code=4))
    study.run("mirror", "list", code=4)
    study.mirror.start()
    clock.set(1, 1)
    study.commit(hourly(study, 1))
    lose_disk(study)
    study.run("restore")
    assert proven_hours(study) == [0, 1]


def test_one_dead_mirror_of_two_is_only_a_note(study):
    make_mirror(study, study.witnesses[1])
    study.mirror.stop()
    assert f"The mirror {study.mirror.url}" in said(study.commit(hourly(study)))
    lose_disk(study)
    assert "was not read" in said(study.run("restore", code=4))
    assert proven_hours(study) == [0]


def test_the_disk_died_while_the_mirror_was_down_and_only_a_team_has_the_hour(study):
    study.mirror.stop()
    study.commit(hourly(study), code=4)
    study.run("sync", teams := study.folder / "team.db")
    study.mirror.start()
    lose_disk(study, "logs")
    assert "Nothing was appended" in said(study.run("restore", code=1))
    assert "would fork the log" in said(study.run("anchor", code=2))
    study.run("restore", teams)
    assert proven_hours(study) == [0]
    study.run("verify", "--trust", policy(study, *study.witnesses))


def test_a_witness_that_is_ahead_of_every_copy_is_given_up_and_the_others_go_on(study, clock):
    for witness in study.witnesses[:2]:
        witness.stop()
    study.commit(hourly(study), code=4)
    for witness in study.witnesses[:2]:
        witness.start()
    lose_disk(study)
    assert "witness-2 cosigned" in said(study.run("restore", code=1))
    study.run("witness", "remove", "witness-2")
    study.run("restore", code=4)
    study.commit(hourly(study))
    assert proven_hours(study) == [0]


def test_nothing_is_appended_until_most_witnesses_answer(study):
    study.commit(hourly(study))
    before = study.json("checkpoint")
    lose_disk(study)
    for witness in study.witnesses[1:]:
        witness.stop()
    assert "too few witnesses" in said(study.run("restore", code=3))
    study.witnesses[1].start()
    study.run("restore")
    assert study.json("checkpoint") == before


def test_a_reviewer_who_mirrors_holds_all_that_they_cosigned_and_can_score_it(study, clock):
    for model in ("old", "new"):
        study.commit(hourly(study), model=model)
    clock.set(100)
    study.add_prices(study.closes)
    study.run("reveal", "--due")
    reviewer = stranger(study)
    reviewer.env |= {"LEDGER": str(study.mirror.copy), "LEDGER_HOME": str(study.mirror.cosigner.home)}
    mine = policy(study, study.mirror)
    assert reviewer.json("verify", "--full", "--trust", mine)["size"] == size_of(study)
    assert reviewer.run("score", "trial").stdout == study.run("score", "trial").stdout

    study.run("mirror", "remove", study.mirror.url)
    assert "cosigns only entries that it holds" in said(study.run("model", "register", "hidden"))
    study.run("verify", "--trust", mine, code=1)


@pytest.mark.parametrize("seed", range(2))
def test_no_round_is_lost_to_any_run_of_dead_disks_while_one_mirror_of_two_is_up(study, clock, seed):
    mirrors, noise = [study.mirror, make_mirror(study, study.witnesses[1])], random.Random(seed)
    for hour in range(6):
        clock.set(hour, 1)
        (down := noise.choice(mirrors)).stop()
        study.commit(hourly(study, hour))
        down.start()
        if noise.random() < 0.7:
            lose_disk(study, *noise.choice([(), ("logs", "keys", "sealing.key")]))
            study.run("restore", *noise.choice([(), (study.replica,)]))
    assert proven_hours(study) == [*range(6)]
