"""A study says how many witnesses it can lose, and replaces one while its quorum lives."""

import pytest

import ledger
from ledger.trust.evidence import NEVER
from support import second_verifier
from support.copies import said, stranger
from support.live import policy, start_shadow, witnessed_at
from support.served import Server, hourly, start, visitor  # noqa: F401 (a fixture)

REPLACE = "study", "replace-witness", "trial", "--reason", "its <host> closed"


@pytest.fixture
def study_with(desk, clock, new_witness, start):  # noqa: F811
    def begin(count):
        witnesses = [new_witness() for _ in range(count)]
        start_shadow(desk, witnesses, origins=4)
        return visitor(desk, start(Server, desk).url), witnesses

    return begin


def commit(team, clock, offset, code=0):
    clock.set(offset, 1)
    return team.commit(hourly(team, offset), code=code), clock.instant


def test_one_of_two_witnesses_was_lost_and_registration_had_said_that_it_survives_no_loss(
    desk, clock, study_with, new_witness
):
    team, (_, lost) = study_with(2)
    file = desk.study_file(4, name="other", phase="shadow")
    assert "2 of witness-0, witness-1, survives no loss" in said(team.run("study", "check", file, code=4))
    assert "survives no loss" in said(team.run("study", "register", file))
    lost.stop()
    assert "lacks its quorum" in said(commit(team, clock, 0, code=4)[0])
    desk.run("witness", "remove", "witness-1")
    (spare := new_witness()).cosigner.follow(ledger.open(desk.path, home=desk.home).access.log)
    desk.run("witness", "add", spare.key, spare.url, code=4)
    refusal = said(team.run(*REPLACE, "--remove=witness-1", "--add=witness-2", code=2))
    assert "lacks witness-1. The quorum in force must cosign" in refusal


def test_one_of_two_witnesses_was_lost_after_the_quorum_cosigned_its_replacement(desk, clock, study_with, new_witness):
    team, (kept, leaving) = study_with(2)
    _, first = commit(team, clock, 0)
    (spare := new_witness()).serve(desk)
    change = *REPLACE, "--remove=witness-1", "--add", spare.key
    assert team.json(*change)["index"] == team.json(*change)["index"]
    leaving.stop()
    desk.run("witness", "remove", "witness-1")
    later = [commit(team, clock, offset)[1] for offset in (1, 2, 3)]
    assert witnessed_at(desk) == [first, *later]

    clock.set(100)
    team.add_prices(desk.closes)
    team.run("reveal", "--study=trial")
    team.run("score", "trial", "--publish")
    team.run("report", "trial", "--output", page := team.folder / "report.html")
    assert "2 of witness-0, witness-2. <q>its &lt;host&gt; closed" in page.read_text()
    assert "witnesses 2 of witness-0, witness-2: its <host> closed" in " ".join(
        team.run("study", "show", "trial").stdout.split()
    )
    second_verifier.verify(desk.path)
    reader = stranger(desk)
    assert reader.json("verify", "--ledger", desk.path, "--trust", policy(desk, kept))["replayed"] == ["trial"]
    doubter = reader.run("verify", "--ledger", desk.path, "--trust", policy(desk, kept, leaving), code=1)
    assert "your policy's quorum has cosigned no tree" in said(doubter)


def test_a_quorum_of_two_in_three_replaces_a_lost_witness_and_survives_the_next(desk, clock, study_with, new_witness):
    team, (_, second, third) = study_with(3)
    third.stop()
    new_witness().serve(desk)
    with ledger.open(team.env["LEDGER"], home=team.home) as book:
        landed = book.replace_witnesses("trial", "lost", remove="witness-2", add="witness-3")
    assert "survives the loss of 1 witness" in " ".join(landed.notes)
    second.stop()
    assert [commit(team, clock, 0)[1]] == witnessed_at(desk)

    desk.run("witness", "remove", "witness-1")
    new_witness().serve(desk)
    assert "must need a registered witness" in said(team.run(*REPLACE, "--remove=witness-1", "--add=witness-4", code=2))
    assert "trial has no witness 'nobody'" in said(team.run(*REPLACE, "--remove=nobody", code=2))
    assert "`ledger witness add` it first" in said(team.run(*REPLACE, "--add=nobody", code=2))
    assert "A new quorum that cannot be met" in said(team.run(*REPLACE, "--quorum=3", code=2))


def test_a_replacement_that_the_old_quorum_has_not_cosigned_proves_nothing(desk, clock, study_with, new_witness):
    team, (_, leaving) = study_with(2)
    new_witness().serve(desk)
    leaving.stop()
    assert "both before and after" in said(team.run(*REPLACE, "--remove=witness-1", "--add=witness-2", code=4))
    assert "both before and after" in said(commit(team, clock, 0, code=4)[0])
    assert not team.json("study", "show", "trial")["life"]["replacements"][0]["taken_effect"]
    assert witnessed_at(desk) == [NEVER]

    clock.set(0, 30)
    leaving.start()
    desk.run("anchor")
    handed_over = clock.instant
    leaving.stop()
    assert [handed_over, commit(team, clock, 1)[1]] == witnessed_at(desk)
