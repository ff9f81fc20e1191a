"""A server that holds the log's key, and says whatever suits it."""

import json
import struct
from base64 import b64decode, b64encode
from contextlib import nullcontext

import pytest
from msgspec.structs import replace

from ledger import times
from ledger.entries.datasets import Dataset
from ledger.entries.studies import STUDIES
from ledger.entries.terms_v3 import CalendarTerms
from ledger.errors import ForkError
from ledger.store.writer import Submission
from ledger.times import show_hour
from ledger.tlog import canonical
from support.copies import said, stranger
from support.desk import FIRST_ORIGIN, HORIZONS, forecast
from support.live import start_shadow
from support.panels import protocol
from support.served import Server, ask, hourly, opened, size_of, team_of, twin

JUNK = b64encode(bytes(32)).decode()


def rows_of(url, *keys):
    return json.loads(ask(url, "/v1/read", {"keys": keys})[1])["state"]


def claim(team, key, value):
    """Have the server give this row of its state."""
    team.relay.edit("/v1/read", lambda answer: answer["state"].update({key: b64encode(value).decode()}))


@pytest.mark.parametrize("command", ["commit", "verify", "checkpoint"])
@pytest.mark.parametrize(("lie", "word"), [("rollback", "rolled back"), ("fork", "a fork"), ("key", "key has changed")])
def test_another_history_is_caught_before_anything_is_sent(shadow, team, start, lie, word, command):
    other = stranger(shadow) if lie == "key" else twin(shadow)
    team.commit(hourly(team))
    if lie == "key":
        other.run("init")
    for name in ("a", "b") * (lie == "fork"):
        other.run("model", "register", name)
    team.relay.target = start(Server, other).url
    result = team.commit(hourly(team), model="old", code=1) if command == "commit" else team.run(command, code=1)
    assert word in said(result)
    assert result.stderr.count("— ") == 2
    assert len(team.relay.sent("/v1/entries")) == 1


@pytest.mark.parametrize("sizes", [(1, 2), (2, 2), (3, 2), (0, 2)])
def test_a_fork_is_caught_although_another_job_saw_the_true_log_meanwhile(shadow, team, start, sizes):
    fork, true = twin(shadow), team.relay.target
    for side, name, size in zip((fork, shadow), "ab", sizes, strict=True):
        for number in range(size):
            side.run("model", "register", f"{name}{number}")
    team.relay.target = start(Server, fork).url
    with opened(team) as book, pytest.raises(ForkError) if sizes[0] else nullcontext(), book.access.view():
        team.relay.target = true
        team.run("checkpoint")


def test_a_write_by_another_job_of_the_same_home_is_no_fork(team, monkeypatch):
    def sign(*args, real=Submission.sign):
        monkeypatch.setattr(Submission, "sign", real)
        team.run("model", "register", "other")
        return real(*args)

    monkeypatch.setattr(Submission, "sign", sign)
    with opened(team) as book:
        book.register_model("mine")
    assert [each["kind"] for each in team.json("log")][-2:] == ["model", "model"]


def test_forget_accepts_another_history(shadow, team, start):
    older = twin(shadow)
    team.commit(hourly(team))
    team.run("verify")
    team.relay.target = start(Server, older).url
    team.run("forget")
    assert team.json("verify")["size"] == size_of(older)


def test_a_ledger_verified_at_one_url_is_held_to_that_at_another(shadow, team, start):
    older = twin(shadow)
    team.commit(hourly(team))
    team.run("verify")
    assert "rolled back" in said(team.run("checkpoint", "--ledger", start(Server, older).url, code=1))


def test_a_receipt_for_another_entry_is_refused(team):
    team.commit(hourly(team), model="old")
    earlier = json.loads(team.relay.exchanges[-1].answer)["receipt"]
    team.relay.edit("/v1/entries", lambda answer: answer.update(receipt=earlier))
    assert "receipt for another entry" in said(team.commit(hourly(team), code=1))
    assert len([*(team.home / "receipts").iterdir()]) == 1


def test_a_receipt_from_a_fork_is_refused_though_the_head_is_true(shadow, team, start):
    fork = start(Server, twin(shadow)).url

    def divert(exchange):
        if exchange.path == "/v1/entries":
            receipt = json.loads(ask(fork, exchange.target, exchange.request)[1])["receipt"]
            exchange.answer = json.dumps(json.loads(exchange.answer) | {"receipt": receipt}).encode()

    shadow.run("model", "register", "apart")
    team.relay.meddle = divert
    assert "the receipt's checkpoint" in said(team.commit(hourly(team), code=1))


def spoil_inclusion(answer):
    for entry in answer["entries"].values():
        entry["inclusion"][0] = JUNK


def spoil_consistency(answer):
    answer["head"]["consistency"] = {size: [JUNK, *proof[1:]] for size, proof in answer["head"]["consistency"].items()}


def spoil_receipt(answer):
    lines = answer["receipt"].split("\n")
    answer["receipt"] = "\n".join([*lines[:3], JUNK, *lines[4:]])


@pytest.mark.parametrize(
    ("path", "lie", "words"),
    [
        ("/v1/read", spoil_inclusion, "the server's entry"),
        ("/v1/read", lambda answer: answer["entries"].clear(), "withheld"),
        ("/v1/entries", spoil_consistency, "a fork"),
        ("/v1/entries", lambda answer: answer["head"]["consistency"].clear(), "a fork"),
        ("/v1/entries", spoil_receipt, "the receipt"),
    ],
)
def test_a_false_proof_is_refused(team, path, lie, words):
    team.relay.edit(path, lie)
    assert words in said(team.commit(hourly(team), code=1))
    assert not (team.home / "receipts").exists()


def test_a_sealed_study_cannot_be_shown_as_open(team):
    true = b64decode(rows_of(team.relay.target, "study/trial")["study/trial"])
    claim(team, "study/trial", true.replace(b'"sealed":true', b'"sealed":false'))
    assert "is not what entry" in said(team.commit(hourly(team), code=1))
    assert not team.relay.sent("/v1/entries")


def test_a_sealed_study_cannot_be_swapped_for_an_open_one(shadow, team):
    shadow.run(
        "study",
        "register",
        shadow.study_file(name="open", phase="shadow", sealed=False, first_origin=show_hour(FIRST_ORIGIN + 1)),
    )
    claim(team, "study/trial", b64decode(rows_of(team.relay.target, "study/open")["study/open"]))
    assert "is not what entry" in said(team.commit(hourly(team), code=1))
    assert not team.relay.sent("/v1/entries")


def fork_with_an_open_study(shadow, monkeypatch):
    """It extends the true log by a second study of the same name, which no rule would admit."""
    fork = twin(shadow)
    with fork.ledger() as access, monkeypatch.context() as patch:
        with access.view() as view:
            study = STUDIES.require(view.state, "trial").body
        patch.setattr(type(study), "admit", lambda _, state, context: STUDIES.put(state, "trial", context))
        study = replace(study, plan=replace(study.plan, sealed=False))
        access.append_all([(Submission.sign(study, access.log, access.key), times.now())])
    return fork


def test_a_study_once_seen_cannot_be_replaced_in_a_passing_fork(shadow, team, start, monkeypatch):
    team.commit(hourly(team), model="old")
    team.relay.target = start(Server, fork_with_an_open_study(shadow, monkeypatch)).url
    assert "not the one that you saw before" in said(team.commit(hourly(team), code=1))
    assert len(team.relay.sent("/v1/entries")) == 1


def test_a_fork_that_was_sent_plain_values_cannot_be_hidden_again(shadow, team, start, monkeypatch, impatient):
    honest = team.relay.target
    team.relay.target = start(Server, fork_with_an_open_study(shadow, monkeypatch)).url
    team.relay.meddle = lambda exchange: exchange.path == "/v1/entries" and setattr(exchange, "status", None)
    team.commit(hourly(team), code=3)
    team.relay.target = honest
    team.relay.be_honest()
    assert "rolled back" in said(team.commit(hourly(team), code=1))


def test_a_dry_run_and_then_verify_expose_a_false_study_before_any_commit(shadow, team, start, monkeypatch):
    honest = team.relay.target
    team.relay.target = start(Server, fork_with_an_open_study(shadow, monkeypatch)).url
    team.commit(hourly(team), "--dry-run")
    assert "already holds the study" in said(team.run("verify", code=1))
    team.relay.target = honest
    assert "rolled back" in said(team.run("verify", code=1))


def test_a_false_close_cannot_bend_a_log_return(trial, start):
    team = team_of(trial, start)  # in a backtest, where returns are logged as prices
    key, true = f"closes/btcusd/{FIRST_ORIGIN // 64}", trial.closes[FIRST_ORIGIN]
    page = b64decode(rows_of(team.relay.target, key)[key])
    returns = [forecast(0, horizon, 0.001) for horizon in HORIZONS]
    claim(team, key, page.replace(struct.pack("<d", true), struct.pack("<d", true * 1.01)))
    assert "no entry holds the close" in said(team.commit(returns, "--units=log-return", code=1))
    team.relay.be_honest()
    team.commit(returns, "--units=log-return")


def test_a_fork_that_refuses_a_sealed_commit_cannot_be_dropped_before_the_retry(shadow, team, start):
    fork, true_url = twin(shadow), team.relay.target
    fork.enrol("ann", "team")
    shadow.enrol("bob", "team")
    team.relay.target = start(Server, fork).url

    def refuse_and_drop(exchange):
        if exchange.path == "/v1/entries" and team.relay.target != true_url:
            exchange.status, exchange.answer = ask(true_url, exchange.target, exchange.request + b" ")
            team.relay.target = true_url

    team.relay.meddle = refuse_and_drop
    assert "a fork" in said(team.commit(hourly(team), code=1))


def test_a_missing_cosignature_cannot_be_hidden(desk, clock, new_witness, start):
    team = team_of(start_shadow(desk, [witness := new_witness()]), start)
    witness.stop()
    team.relay.edit("/v1/entries", lambda answer: answer.update(attention=[], notes=[]))
    assert "lacks its quorum" in said(team.commit(hourly(team), code=4))


def test_a_late_cosignature_cannot_be_passed_off_as_a_repeat(desk, clock, add_witness, start):
    desk.run("init")
    witness = add_witness(desk)
    team = team_of(start_shadow(desk), start)
    witness.behave(lambda request: clock.set(0, 6) or witness.honest(request))
    team.relay.edit("/v1/entries", lambda answer: answer.update(attention=[], notes=[], repeated=True))
    assert "too late" in said(team.commit(hourly(team), code=4))


def test_a_revocation_cannot_be_feigned(shadow, team):
    shadow.enrol("ann", "team")
    key = b64decode(shadow.json("key", "show", "ann")["key"].split("+", 2)[2])[1:]
    claim(team, f"retired/{key.hex()}", b"2")
    assert "is not what entry 2 says" in said(team.run("key", "revoke", "ann", code=1))


def test_a_reveal_cannot_be_feigned(team, clock):
    team.commit(hourly(team))
    clock.set(70)
    claim(team, "reveal/trial/new", b"2 " + bytes(32))
    assert "is not what entry 2 says" in said(team.run("reveal", "--study=trial", code=1))


def test_an_enrolment_cannot_be_feigned(team):
    public = team.run("key", "new", "ann").stdout.strip()
    member = {"key": b64encode(b64decode(public.split("+", 2)[2])[1:]).decode(), "name": "ann", "roles": ["team"]}
    claim(team, "member/ann", b"2 founder " + json.dumps(member).encode())
    assert "is not what entry 2 says" in said(team.run("member", "add", "ann", public, "--role=team", code=1))


def test_a_commit_to_one_study_cannot_pass_for_a_commit_to_another(trial, start):
    trial.run("study", "register", trial.study_file(name="second"))
    team = team_of(trial, start)
    team.commit(hourly(team))
    page = b64decode(rows_of(team.relay.target, "attempts/trial/new/0")["attempts/trial/new/0"])
    claim(team, "attempts/second/new/0", page)
    result = team.run("commit", team.csv("again.csv", hourly(team)), "--study=second", "--model=new", "--json")
    assert json.loads(result.stdout)["summary"].startswith("second")


@pytest.mark.parametrize(
    ("status", "answer"), [(200, b"<html>"), (200, b"{}"), (599, b'{"error":"odd"}'), (302, b'{"error":"moved"}')]
)
def test_what_is_no_ledgers_answer_is_not_taken_for_a_refusal(team, impatient, status, answer):
    team.relay.meddle = lambda exchange: vars(exchange).update(status=status, answer=answer)
    assert "did not answer as `ledger serve` does" in said(team.commit(hourly(team), code=3))


SHOPS = "date,value\n2024-01-01,1\n2024-01-02,2\n2024-01-03,4\n"


def test_a_server_cannot_choose_the_calendar_or_the_series_of_a_new_dataset(team):
    late = Dataset("real", CalendarTerms("1d", ends_after="2d"), entries=0, first=0, last=0)
    rows = {"dataset/shops": b"0 founder " + canonical.encode(late), "dataset-series/shops": b'["other"]'}
    team.relay.edit(
        "/v1/read", lambda answer: answer["state"].update({k: b64encode(x).decode() for k, x in rows.items()})
    )
    body = opened(team).add_outcomes(team.file("shops.csv", SHOPS), "shops").body
    assert (body.series, body.calendar.ends_after) == (("shops",), "1d")


def test_a_referee_cannot_name_a_protocol_after_the_oracles_file(team, monkeypatch):
    team.freeze(protocol(calendar={"step": "1d", "ends_after": "2d"}) | {"protocol_version": "own.json"})
    team.file("own.json", json.dumps(protocol(calendar={"step": "1d"})))
    monkeypatch.chdir(team.folder)
    added = "outcomes", "add", team.file("shops.csv", SHOPS), "--dataset=shops"
    assert "also names another protocol" in said(team.run(*added, "--protocol=own.json", code=2))
    team.run(*added, "--protocol=./own.json")
