"""`ledger study start` logs only what it has shown, and only once the referee agrees."""

import pytest
from click.testing import CliRunner

import ledger
from ledger import scoring
from ledger.cli.group import main
from ledger.times import show_hour
from support.copies import said
from support.desk import FIRST_ORIGIN, START, random_walk
from support.served import opened, size_of

COMMAND = ["study", "start", "summer", "--champion=old", "--candidate=new"]


@pytest.fixture
def ready(desk, clock, new_witness):
    """Prices, the models `old` and `new`, and a witness, an hour before FIRST_ORIGIN."""
    desk.run("init")
    new_witness().serve(desk)
    desk.add_prices(random_walk(FIRST_ORIGIN - START))
    desk.enrol("bob", "team")
    desk.run("model", "register", "old")
    desk.run("model", "register", "new", "--key=bob")
    return desk


@pytest.mark.parametrize(("answer", "code"), [("", 2), ("\n", 2), ("n\n", 2), ("y\n", 0)])
def test_it_shows_the_study_and_logs_it_only_on_a_yes(ready, answer, code):
    ready.run("invite", "--witness=slow=http://127.0.0.1:1", "--url=http://127.0.0.1:1", "--folder", ready.folder)
    size, result = size_of(ready), CliRunner().invoke(main, COMMAND, answer, ready.env)
    shown = " ".join(result.stdout.split())
    assert (result.exit_code, size_of(ready) > size) == (code, not code), result.output
    for fact in ("new is bob's", "1 of witness-0", "LEFT OUT: slow", "It can be confirmatory", show_hour(FIRST_ORIGIN)):
        assert fact in shown


def test_it_takes_the_options_of_both_longer_commands(ready):
    ready.run(*COMMAND, "--yes", "--horizons=3,6", "--rounds=10", "--minutes=61", "--exploratory")
    shown = ready.json("study", "show", "summer")
    assert (shown["terms"]["protocol_version"], shown["terms"]["horizons"]) == ("summer", [3, 6])
    assert [shown["study"][f"{end}_origin"] for end in ("first", "last")] == [
        show_hour(FIRST_ORIGIN + offset) for offset in (1, 10)
    ]
    assert "already holds the study" in ready.refused(*COMMAND, "--yes")


@pytest.mark.parametrize(
    ("option", "reason"),
    [("--rounds=10", "pass --exploratory"), ("--candidate=absent", "no model"), ("--minutes=0", "minutes")],
)
def test_a_study_that_would_be_refused_freezes_no_protocol(ready, option, reason):
    assert reason in said(ready.run(*COMMAND, "--yes", option, code=2))
    assert ready.json("log", "--kind=protocol") == []


def test_what_is_registered_is_what_was_shown_or_nothing(ready, clock, new_witness):
    with opened(ready) as book:
        late = scoring.propose_study(book, "late", champion="old", candidates="new")
        proposed = scoring.propose_study(book, "summer", champion="old", candidates="new", minutes=180)
        clock.set(1)
        with pytest.raises(ledger.RefusedError):
            book.start_study(late.protocol, late.plan)
        assert not [*book.log.entries(kind="protocol")]
        new_witness().serve(ready)
        assert book.start_study(proposed.protocol, proposed.plan)[1].body.plan == proposed.plan
        assert all(each.repeated for each in book.start_study(proposed.protocol, proposed.plan))
