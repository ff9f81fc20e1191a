"""Keys, entries, witnesses, servers and exports, from Python."""

import subprocess
import sys
import warnings

import pytest

import ledger
from ledger import scoring
from support.desk import Desk, random_walk
from support.served import hourly, opened

TOKEN = "a-long-enough-read-token"


@pytest.fixture
def book(trial):
    with opened(trial) as book:
        yield book


def test_keys_are_made_locked_shown_and_enrolled(desk):
    with ledger.create(desk.path, home=desk.home, new_passphrase="secret") as book:
        assert book.init().repeated
        made = ledger.new_key("ann", home=desk.home)
        book.add_member("ann", made.public_key, "team")
    with opened(desk, key="ann") as anns:
        assert anns.public_key() == made.public_key
    with opened(desk) as book, pytest.raises(ledger.RefusedError, match="passphrase"):
        book.public_key()
    with opened(desk, passphrase=lambda file: "secret") as book:
        assert book.public_key() != book.rotate_key().public_key == book.public_key()
        book.revoke_key("ann")
        assert [(each.roles, each.key) for each in book.members() if each.name == "ann"] == [(("team",), None)]


def test_entries_are_listed_shown_and_proven(book, trial):
    assert [each.summary for each in book.log.entries(kind="model", last=1)] == ["new"]
    assert len([*book.log.show(1).rows]) == len(trial.closes)
    assert book.check_receipt(book.log.prove(2)).log.text == book.log.key()
    assert book.log.checkpoint().root == scoring.verify(book).root
    assert [book.log.forget(), book.log.forget(), book.log.forget(signed=True)] == [True, False, True]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda book: book.log.entries(kind="price"), "kind must be one of"),
        (lambda book: book.log.entries(last=0), "last must be from 1"),
        (lambda book: book.log.show(-1), "index must be at least 0"),
        (lambda book: book.log.prove(99), "no entry 99"),
        (lambda book: book.witnesses.add("key", "ftp://127.0.0.1"), "not a URL"),
        (lambda book: book.authorities.remove("http://127.0.0.1"), "no authority here"),
        (lambda book: book.sync("http://127.0.0.1"), "path of the replica"),
        (lambda book: scoring.server(book, port=65536), "port must be"),
        (lambda book: scoring.server(book, rate=0), "rate must be"),
        (lambda book: scoring.server(book, token="short"), "read token needs"),
        (lambda book: scoring.export(book, study="trial"), "give FILE"),
        (lambda book: scoring.write_report(book, "trial", book.place), "not a report"),
        (lambda book: scoring.verify_receipt(book, book.log.prove(2), model="new"), "how to read a table"),
        (lambda book: scoring.published_verdict(book, "trial"), "no verdict to review"),
    ],
)
def test_a_wrong_argument_is_refused(book, call, message):
    with pytest.raises(ledger.RefusedError, match=message):
        call(book)


def test_a_witness_is_made_served_used_and_removed(book, tmp_path):
    witness = ledger.init_witness(book.log.key(), name="watcher", home=tmp_path / "witness")
    assert list(witness.follows.values()) == [0]
    with ledger.witness_server(port=0, home=tmp_path / "witness") as server:
        url = server.start()
        assert book.witnesses.add(server.key, url).index == book.anchor().index == 6
    assert book.witnesses.list() == [ledger.WitnessInUse(witness.key, url, 6, 7)]
    for write in (
        lambda: book.register_model("late"),
        book.anchor,
        lambda: book.invitations.make({"team": "ann"}, url=url, folder=tmp_path),
        lambda: book.invitations.withdraw("ann"),
    ):
        with pytest.warns(ledger.AttentionWarning, match="lacks its quorum") as warned:
            write()
        assert warned[0].filename == __file__
    with warnings.catch_warnings(action="error"), pytest.raises(ledger.AttentionWarning):
        book.invitations.make({"team": ["bob", "cy"]}, url=url, folder=tmp_path)
    assert {path.stem for path in tmp_path.glob("*.invitation")} == {"ann", "bob", "cy"}
    book.witnesses.remove("watcher")
    assert book.witnesses.list() == []


def test_a_server_answers_until_it_is_closed(book, trial, impatient):
    with scoring.server(book, port=0, token=TOKEN) as server:
        url = server.listen()
        assert server.start() == url
        with pytest.raises(ledger.RefusedError, match="already started"):
            server.start()
        with ledger.open(url, home=trial.home, token=TOKEN) as remote:
            assert remote.register_model("far").index == 6
            with pytest.raises(ledger.RefusedError, match="operator"):
                remote.witnesses.remove("any")
        with ledger.open(url, home=trial.home) as remote, pytest.raises(ledger.NotAllowedError):
            remote.log.key()
    assert book.log.checkpoint().size == 7


def test_a_study_is_published_reviewed_and_handed_over(book, trial):
    trial.under_way()
    scored = scoring.score(book, "trial")
    report = scoring.published_report(scored, book.publish(scored.verdict))
    assert report.life == scoring.score(book, "trial").report.life
    with pytest.raises(ledger.RefusedError, match="decision must be"):
        book.review(scored.verdict, "promote", "why not")
    review = book.review(scoring.published_verdict(book, "trial"), "reject", "too short")
    with pytest.raises(ledger.RefusedError, match="not the verdict"):
        scoring.published_report(scored, review)
    written = scoring.write_report(book, "trial", str(trial.folder / "trial.html"), candidates="new")
    assert "too short" in written.path.read_text("utf-8")
    done = scoring.export(book, str(trial.folder / "copy.db"), study="trial", csv=str(trial.folder / "tables"))
    assert {file.stem for file in done.written["csv"].iterdir()} == set(scoring.TABLES)
    with ledger.open(done.written["ledger"], home=trial.home) as copy:
        assert scoring.verify(copy).root == done.root


def test_a_receipt_is_verified_with_a_ledger_and_without(shadow, tmp_path_factory):
    with opened(shadow) as book:
        receipt = book.commit(hourly(shadow), "trial", model="new").receipt
        with pytest.raises(ledger.VerificationError) as differs:
            scoring.verify_receipt(book, receipt, hourly(shadow, gain=1.1), model="new")
        assert book.log.key() in differs.value.__notes__[0]
        found = scoring.verify_receipt(book, receipt, hourly(shadow), model="new")
    assert found.forecasts.match.rows == 4 and "your receipt's checkpoint" in found.ledger.extends
    with opened(Desk(tmp_path_factory.mktemp("reader"))) as absent:
        assert scoring.verify_receipt(absent, receipt).ledger is None
        with pytest.raises(ledger.NotFoundError):
            scoring.verify_receipt(absent, receipt, needs_ledger=True)


def test_all_that_is_due_is_revealed_once(shadow, clock):
    with opened(shadow) as book:
        book.commit(hourly(shadow), "trial", model="new")
        clock.set(100)
        assert [each.kind for each in book.reveal_all_due().landed] == ["reveal"]
        assert book.reveal_all_due() == ledger.Reveals([], ())


def test_the_demo_narrates_to_a_function(desk):
    told = []
    prices = desk.prices_file(random_walk(40 * 24))
    report = ledger.run_demo(str(desk.folder / "demo"), prices=str(prices), narrate=lambda *line: told.append(line))
    assert report.is_file() and ("command", "ledger score real") in told


def test_starting_a_commit_imports_nothing_slow():
    script = "import sys, ledger, ledger.cli.group, ledger.cli.commit; ledger.open(); print(*sys.modules)"
    imported = subprocess.run([sys.executable, "-P", "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"ledger.scoring", "numpy", "sqlite_utils", "starlette", "urllib3"} & set(imported.split())
