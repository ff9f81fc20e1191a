"""The Python API, as README.md and docs/python.md promise it."""

import re
from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest

import ledger
from ledger import scoring
from support import ROOT, forger
from support.desk import FIRST_ORIGIN, Desk, forecast
from support.live import policy
from support.served import Relay, Server, hourly, opened, size_of, twin, visitor

PAGE = (ROOT / "docs/python.md").read_text("utf-8")


@pytest.fixture(scope="module")
def spring(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("spring")).start_study(4)
    desk.run("model", "register", "challenger")
    desk.run("study", "register", desk.study_file(4, name="spring", candidates=["challenger"]))
    return desk


@pytest.fixture(params=["path", "url"])
def book(request, shadow, start):
    with opened(shadow if request.param == "path" else visitor(shadow, start(Server, shadow).url)) as book:
        yield book


@pytest.mark.parametrize("by_url", [False, True])
@pytest.mark.parametrize(
    ("page", "frame"),
    [("README.md", pd.DataFrame), *(("docs/python.md", x) for x in (pd.DataFrame, pl.DataFrame, list))],
)
def test_the_examples_run_as_written(spring, tmp_path, start, monkeypatch, page, frame, by_url):
    desk = twin(spring, tmp_path.name)
    code = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)[0]
    if by_url:
        desk = visitor(desk, url := start(Server, desk).url)
        code = code.replace('"ledger.db"', repr(url))
    monkeypatch.chdir(desk.folder)
    monkeypatch.setenv("LEDGER_HOME", str(desk.home))
    exec(code, names := {"frame": frame(hourly(spring))})
    assert (type(names["tests"]), len(names["tests"])) == (pd.DataFrame, 812)
    assert desk.json("status")["studies"][1]["models"][1]["counts"]["committed"] == 4


def test_the_example_of_a_receipt_runs_as_written(spring, tmp_path, monkeypatch, capsys):
    desk, frame = twin(spring, tmp_path.name), hourly(spring)
    _, code = re.findall(r"```python\n(.*?)```", PAGE, re.S)
    monkeypatch.chdir(desk.folder)
    with ledger.open(desk.path, home=desk.home) as book:
        book.commit(frame, "spring", model="challenger", receipt="entry.tlog-proof")
        exec(code, {"book": book, "frame": frame})
    assert capsys.readouterr().out.startswith("challenger forecast 4 2024-02-01T00:00:00Z")


def test_a_whole_study_from_an_empty_folder(desk, spring):
    with ledger.create(str(desk.path), name="example.com/api", founder="fay", home=str(desk.home)) as book:
        prices = pl.read_csv(spring.folder / "prices.csv")
        assert len(pd.DataFrame(book.preview_prices(prices, "btcusd").rows)) == len(prices)
        book.add_prices(prices, "btcusd")
        book.add_member("ann", desk.run("key", "new", "ann").stdout, "team", "oracle")
        book.freeze_protocol(str(spring.folder / "protocol.json"))
        book.register_model("old", artifact=desk.file("weights", "1"), selection_data_through="2024-01-01T00:00Z")
        with opened(desk, key="ann") as anns:
            anns.register_model("challenger", selection_data_through=datetime(2024, 1, 1, tzinfo=UTC))
            book.register_study(str(spring.folder / "study.json"))
            assert len([*anns.preview(hourly(spring), "spring", model="challenger").rows]) == 4
            first, again = (anns.commit(iter(hourly(spring)), "spring", model="challenger") for _ in range(2))
        assert (first.repeated, again.repeated, again.index) == (False, True, first.index)
        assert first.receipt_path.read_bytes() == first.receipt == again.receipt
        origin = datetime.fromtimestamp(FIRST_ORIGIN * 3600, UTC)
        book.commit(ledger.Declaration("abstained", "unsure"), "spring", model="old", origin=origin)
        scored = scoring.score(book, "spring", trust=str(policy(desk)))
        book.publish(scored.verdict)
        book.review(scoring.score(book, "spring").verdict, "reject", "too short")
        assert [(each.name, each.state) for each in book.studies()] == [("spring", "published")]
        assert [each.name for each in scoring.replay(book, "spring").replayed] == ["spring"]
        assert book.sync(str(desk.folder / "copy.db")).checkpoint.root == scoring.verify(book, full=True).root
    for name in scoring.TABLES:
        assert len(scored.to_pandas(name)) == len(scored.to_polars(name)) == len(scored.table(name))


def test_read_trust_takes_paths_as_text(shadow):
    trust = ledger.read_trust(str(policy(shadow)), None, str(shadow.file("kept", shadow.run("checkpoint").stdout)))
    with opened(shadow) as book:
        assert scoring.verify(book, trust=trust).extends["your checkpoint"] == size_of(shadow)


def test_a_receipt_is_checked_from_its_file_or_its_bytes(book, shadow, tmp_path_factory):
    landed = book.commit(hourly(shadow), "trial", model="new")
    for receipt in (landed.receipt, str(landed.receipt_path)):
        assert book.check_receipt(receipt, trust=policy(shadow)).leaf.index == landed.index
    with pytest.raises(ledger.VerificationError):
        book.check_receipt(landed.receipt.replace(b"\nindex ", b"\nindex 1"))
    foreign = forger.stocked(Desk(tmp_path_factory.mktemp("foreign"))).run("prove", 3).stdout_bytes
    with pytest.raises(ledger.VerificationError, match="another ledger"):
        book.check_receipt(foreign)


def test_each_refusal_has_its_class(book, shadow):
    book.commit(hourly(shadow), "trial", model="new")
    shadow.run("key", "new", "nobody")
    with pytest.raises(ledger.ConflictError):
        book.commit(hourly(shadow, 0, 1.01), "trial", model="new")
    with pytest.raises(ledger.NotFoundError):
        book.commit(hourly(shadow), "absent", model="new")
    with pytest.raises(ledger.NotAllowedError), ledger.open(book.place, home=shadow.home, key="nobody") as other:
        other.register_model("mine")
    with pytest.raises(ledger.RefusedError, match="cannot be read"):
        book.register_model("heavy", artifact=shadow.folder / "absent.bin")


def test_each_failure_has_its_class(desk, start, impatient):
    older = twin(forger.stocked(desk))
    forger.append(desk, forger.model("more"))
    relay = start(Relay, start(Server, desk).url)
    with opened(visitor(desk, relay.url)) as book:
        scoring.verify(book)
        relay.target = start(Server, older).url
        with pytest.raises(ledger.ForkError) as fork:
            scoring.verify(book)
        assert len(fork.value.evidence) == 2
        relay.target = None
        with pytest.raises(ledger.UnavailableError):
            scoring.verify(book)
    forger.append(desk, forger.verdict(size_of(desk), evidence="confirmatory"))
    with pytest.raises(ledger.FalseVerdictError), opened(desk) as book:
        scoring.verify(book)


def test_a_late_commit_lands_and_warns_at_the_callers_line(book, shadow, clock):
    clock.set(0, 6)
    with pytest.warns(ledger.AttentionWarning, match="missed the deadline") as caught:
        landed = book.commit(hourly(shadow), "trial", model="new")
    assert [(str(each.message), each.filename) for each in caught] == [(landed.attention[0], __file__)]


def test_a_look_lets_a_team_reveal_early_and_a_withdrawal_ends_the_study(book, shadow, clock):
    book.commit(hourly(shadow), "trial", model="new")
    book.look("trial", "curious")
    assert book.reveals_due() == []
    assert not book.reveal("trial").repeated
    book.withdraw("trial", "enough")
    assert scoring.status(book, "trial").studies[0].stage == "withdrawn"


ROW = [forecast()]
MISTAKES = {
    "no table": lambda book: book.commit(None, "trial", model="new"),
    "columns in a dict": lambda book: book.commit({"origin_at": []}, "trial", model="new"),
    "swapped": lambda book: book.commit("trial", ROW, model="new"),
    "no study": lambda book: book.commit(ROW, None, model="new"),
    "a number for a study": lambda book: book.commit(ROW, 1, model="new"),
    "a number for a model": lambda book: book.commit(ROW, "trial", model=1),
    "a misspelt keyword": lambda book: book.commit(ROW, "trial", modle="new"),
    "a naive time": lambda book: book.commit(ROW, "trial", model="new", input_available_at=datetime(2024, 1, 1)),
    "other units": lambda book: book.commit(ROW, "trial", model="new", units="percent"),
    "no reason to fail": lambda book: book.commit(ledger.Declaration("failed", None), "trial", model="new"),
    "another status": lambda book: ledger.Declaration("late", "why"),
    "no series": lambda book: book.add_prices([{"closed_at": "2024-01-01T00:00Z", "close": 1}], None),
    "no roles": lambda book: book.add_member("ann", forger.verifier()),
    "a list of roles": lambda book: book.add_member("ann", forger.verifier(), ["team"]),
    "an unknown role": lambda book: book.add_member("ann", forger.verifier(), "king"),
    "bytes for a key": lambda book: book.add_member("ann", forger.public("ann"), "team"),
    "no name": lambda book: book.register_model(None),
    "a list for a description": lambda book: book.register_model("m", description=["a"]),
    "a dict for a file": lambda book: book.register_study({"name": "x"}),
    "no reason": lambda book: book.withdraw("trial", None),
    "no study to reveal": lambda book: book.reveal(None),
    "a name for a verdict": lambda book: book.publish("trial"),
    "an unknown decision": lambda book: book.review(scoring.score(book, "trial").verdict, "maybe", "why"),
}


def test_a_wrong_argument_is_a_type_error_or_a_refusal_and_writes_nothing(book, shadow):
    def outcome(mistake):
        try:
            return mistake(book)
        except Exception as error:
            return error

    before, outcomes = size_of(shadow), {name: outcome(mistake) for name, mistake in MISTAKES.items()}
    assert {name: x for name, x in outcomes.items() if not isinstance(x, TypeError | ledger.RefusedError)} == {}
    assert size_of(shadow) == before


def test_keys_are_rotated_revoked_and_recovered(shadow):
    first, second = (shadow.run("key", "new", name).stdout for name in ("ann", "ann-again"))
    with opened(shadow) as book:
        book.add_member("ann", first, "team")
        with opened(shadow, key="ann") as anns:
            anns.rotate_key()
            anns.register_model("before")
            book.revoke_key("ann")
            with pytest.raises(ledger.NotAllowedError):
                anns.register_model("after")
        book.recover_member("ann", second)
    with opened(shadow, key="ann-again") as anns:
        assert not anns.register_model("after").repeated


def test_a_false_verdict_cannot_be_reviewed_on_the_strength_of_a_true_one(desk):
    with opened(forger.stocked(desk)) as book:
        true = scoring.score(book, "trial").verdict
    forger.append(desk, forger.verdict(size_of(desk), evidence="confirmatory"))
    with opened(desk) as book, pytest.raises(ledger.RefusedError, match="not the published verdict"):
        book.review(true, "reject", "read it")


def test_a_ledger_can_be_read_after_a_first_write_of_nothing(shadow):
    with opened(shadow) as book:
        book.access.append_all([])
        with book.access.snapshot() as snapshot:
            assert snapshot.size() == size_of(shadow)
