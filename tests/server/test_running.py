"""A server through load, crashes, outages and restores."""

import json
import random
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import pytest

import ledger
from ledger.keys import Keyring, public_key
from ledger.tlog.note import VerifierKey
from ledger.trust.receipts import check_receipt
from support import forger
from support.copies import said
from support.desk import FIRST_ORIGIN, forecast
from support.live import policy, start_shadow
from support.mocks import hang_up
from support.served import (
    PATIENCE,
    Process,
    Relay,
    Server,
    ask,
    eventually,
    hourly,
    opened,
    post,
    size_of,
    team_of,
    visitor,
)


def kinds(desk):
    return Counter(desk.json("verify")["kinds"])


def test_kills_under_load_lose_no_acknowledged_commit_and_double_none(trial, start, monkeypatch):
    monkeypatch.setattr("ledger.client.http.RETRY_SECONDS", PATIENCE)
    server, chance, killed, receipts = start(Process, trial), random.Random(0), Event(), []
    relay = start(Relay, server.url)

    def commit_one_by_one(model, horizon):
        with opened(visitor(trial, relay.url, f"{model}{horizon}")) as book:
            for offset in range(48):
                receipts.append(book.commit([forecast(offset, horizon)], "trial", model=model).receipt)
                if killed.is_set():
                    return

    with ThreadPoolExecutor(8) as pool:
        writers = [pool.submit(commit_one_by_one, model, h) for model in ("old", "new") for h in (2, 4, 8, 16)]
        for _ in range(4):
            goal = len(receipts) + chance.randint(3, 12)
            eventually(lambda: len(receipts) >= goal)  # noqa: B023
            relay.target = None
            server.close()
            relay.target = (server := start(Process, trial)).url
        killed.set()
        for writer in writers:
            writer.result()
    server.close()
    assert kinds(trial)["forecasts"] == len(receipts) == len(set(receipts))
    with trial.ledger() as access, access.snapshot() as snapshot:
        for leaf in (check_receipt(each, ledger.read_trust(None)).leaf for each in receipts):
            assert snapshot.leaf(leaf.index) == leaf


def test_sigterm_finishes_the_write_under_way_and_exits_0(desk, add_witness, start):
    witness, asked, stopping = add_witness(forger.stocked(desk)), Event(), Event()
    witness.behave(lambda request: (asked.set(), stopping.wait(PATIENCE), witness.honest(request))[-1])
    server = start(Process, desk)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, server.url, forger.model("last"))
        assert asked.wait(PATIENCE)
        server.process.send_signal(signal.SIGTERM)
        stopping.set()
        assert answer.result()[0] == 200
    assert server.process.wait(PATIENCE) == 0
    assert not desk.path.with_name("ledger.db-wal").exists()


def test_many_teams_at_once_each_get_a_cosigned_receipt(desk, clock, add_witness, start):
    desk.run("init")
    witness, names = add_witness(desk), [f"team{number}" for number in range(16)]
    url = start(Server, start_shadow(desk)).url
    with opened(desk) as book:
        for name in names:
            key = public_key(Keyring(desk.folder / name).new_member_key("default"))
            book.add_member(name, VerifierKey(name, key).text, "team")
            with ledger.open(url, home=desk.folder / name) as theirs:
                theirs.register_model(name)
        book.register_study(desk.study_file(name="contest", phase="shadow", candidates=names))
    before, gate, trust = size_of(desk), Barrier(len(names)), ledger.read_trust(policy(desk, witness))
    # The first round lasts until all have landed, so one more has to serve the rest.
    witness.behave(lambda request: eventually(lambda: size_of(desk) >= before + len(names)) or witness.honest(request))
    witness.requests.clear()

    def commit(name):
        with ledger.open(url, home=desk.folder / name) as book:
            gate.wait()
            return book.commit(hourly(desk), "contest", model=name)

    with ThreadPoolExecutor(len(names)) as pool:
        landed = [*pool.map(commit, names)]
    assert [check_receipt(each.receipt, trust).body.attempts[0].model for each in landed] == names
    assert not any(each.attention for each in landed)
    assert len(witness.requests) <= 2


@pytest.mark.parametrize("newer_entry", [False, True])
def test_a_witness_that_comes_back_is_asked_again_unprompted(desk, clock, add_witness, start, monkeypatch, newer_entry):
    monkeypatch.setattr("ledger.server.sequencer.RETRY_SECONDS", 0.02)
    desk.run("init")
    witnesses = [add_witness(desk, name) for name in "abc"]
    team = team_of(start_shadow(desk, quorum=3), start)
    witnesses[0].behave(hang_up)
    assert "lacks its quorum" in said(team.commit(hourly(team), code=4))
    if newer_entry:  # which needs only most of them
        team.run("model", "register", "later")
    witnesses[0].behave(witnesses[0].honest)
    eventually(lambda: len({each["cosigned_size"] for each in desk.json("witness", "list")}) == 1)
    team.run("verify", "--receipt", team.json(*team.commit_args(hourly(team)))["receipt"])
    team.run("verify", "--trust", policy(desk, *witnesses))


def test_the_operator_can_write_by_path_meanwhile(shadow, team):
    def commit_all(desk, model):
        with opened(desk) as book:
            return [book.commit(hourly(desk, offset), "trial", model=model).index for offset in range(10)]

    with ThreadPoolExecutor() as pool:
        ours, theirs = pool.map(commit_all, (shadow, team), ("old", "new"))
    assert len({*ours, *theirs}) == kinds(team)["forecasts"] == 20


def test_a_replica_restores_a_lost_ledger_but_a_stale_one_is_refused(shadow, start):
    relay = start(Relay, (server := Server(shadow)).url)
    team, stale, fresh = visitor(shadow, relay.url), shadow.folder / "stale.db", shadow.folder / "fresh.db"
    team.run("sync", stale)
    team.commit(hourly(team))
    team.run("sync", fresh)
    server.close()
    stale.replace(shadow.path)
    refused = shadow.spawn("serve", "--port", "0")
    assert refused.communicate(timeout=PATIENCE)[0] == ""
    assert refused.returncode in (1, 2)
    fresh.replace(shadow.path)
    relay.target = start(Server, shadow).url
    team.commit(hourly(team), model="old")
    assert kinds(team)["forecasts"] == 2


def test_it_is_unhealthy_and_acknowledges_nothing_once_its_file_is_gone(sample):
    assert (status := ask(sample.url, "/health"))[0] == 200
    assert json.loads(status[1]) == {"status": "ok"}
    sample.path.unlink()
    assert post(sample.url, forger.model("lost"))[0] == 503
    status, answer = ask(sample.url, "/health")
    assert (status, str(sample.folder).encode() in answer) == (503, False)


def test_an_hourly_commit_makes_two_requests_however_long_the_log(shadow, team, clock):
    def traffic(offset):
        clock.set(offset, 1)
        team.relay.exchanges.clear()
        team.commit(hourly(team, offset))
        assert [each.path for each in team.relay.exchanges] == ["/v1/read", "/v1/entries"]
        return sum(len(each.answer) for each in team.relay.exchanges)

    first = traffic(0)
    with opened(shadow) as book:
        for number in range(150):
            book.register_model(f"m{number}")
    traffic(1)
    # The oracle is behind, and its newest close is on the page of the state before this hour's.
    offset = 64 - FIRST_ORIGIN % 64 + 3
    clock.set(offset, 1)
    shadow.add_prices({FIRST_ORIGIN + offset - 5: shadow.closes[FIRST_ORIGIN + offset - 5]})
    assert traffic(offset) < first + 3000  # proofs grow with the logarithm


@pytest.mark.parametrize("command", ["commit", "key rotate", "model register more", "study look trial --reason=why"])
def test_a_write_whose_answer_is_lost_lands_once(shadow, team, command):
    def lose_the_first(exchange):
        if exchange.path == "/v1/entries" and not team.relay.sent("/v1/entries"):
            exchange.status = None

    before, team.relay.meddle = size_of(shadow), lose_the_first
    landed = team.json(*team.commit_args(hourly(team)) if command == "commit" else command.split())
    assert (landed["index"], size_of(shadow), len(team.relay.sent("/v1/entries"))) == (before, before + 1, 2)
    team.commit(hourly(team), model="old")


def test_a_commit_that_gave_up_is_safe_to_run_again(shadow, team, impatient):
    team.relay.meddle = lambda exchange: exchange.path == "/v1/entries" and setattr(exchange, "status", None)
    assert "safe to retry" in said(team.commit(hourly(team), code=3))
    assert "Already in the ledger" in said(team.commit(hourly(team)))
    assert kinds(shadow)["forecasts"] == 1


def test_a_silent_connection_is_given_up_and_tried_again(team, monkeypatch):
    monkeypatch.setattr("ledger.client.http.ANSWER_SECONDS", 0.3)
    monkeypatch.setattr("ledger.client.http.RETRY_SECONDS", PATIENCE)
    silences, ended, done = [PATIENCE], [], Event()
    team.relay.meddle = lambda exchange: silences and ended.append(done.wait(silences.pop()))
    team.commit(hourly(team))
    assert (silences, ended) == ([], [])
    done.set()


@pytest.mark.parametrize(("gain", "outcomes"), [(1.0, {"landed", "repeated"}), (1.01, {"landed", "conflict"})])
def test_of_two_commits_that_race_for_a_key_one_lands(shadow, team, gain, outcomes):
    both = Barrier(2)
    team.relay.meddle = lambda exchange: len(team.relay.exchanges) < 1 and both.wait(PATIENCE)

    def commit(gain):
        with opened(team) as book:
            try:
                return "repeated" if book.commit(hourly(team, 0, gain), "trial", model="new").repeated else "landed"
            except ledger.ConflictError:
                return "conflict"

    with ThreadPoolExecutor() as pool:
        assert set(pool.map(commit, (1.0, gain))) == outcomes
    assert kinds(shadow)["forecasts"] == 1
