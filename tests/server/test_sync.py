"""Replicas."""

import json

import pytest

from support import forger
from support.copies import said, stranger
from support.forger import SAMPLE
from support.served import Relay, Server, size_of, twin


@pytest.fixture
def mirror(sample, start, monkeypatch):
    """A desk whose ledger is a replica, which `sync` fills in pages of three entries."""
    monkeypatch.setattr("ledger.client.replicas.PAGE_ENTRIES", 3)
    desk = stranger(sample)
    desk.relay = start(Relay, sample.url)
    desk.sync = lambda code=0: desk.run("sync", desk.relay.url, desk.path, "--json", code=code)
    return desk


def fetched(mirror):
    return sum(len(json.loads(each.answer)["entries"]) for each in mirror.relay.sent("/v1/log") if each.status)


def contents(desk):
    return {table: sorted(rows) for table, rows in forger.contents(desk).items()}


def test_it_fetches_each_entry_once_and_makes_the_same_file(sample, mirror):
    mirror.sync()
    forger.append(sample, forger.model("more"), forger.withdrawal())
    assert [json.loads(mirror.sync().stdout)["fetched"] for _ in range(2)] == [2, 0]
    assert fetched(mirror) == len(SAMPLE) + 2
    assert contents(mirror) == contents(sample)
    mirror.run("verify", "--full")


def test_after_a_cut_it_is_a_shorter_ledger_and_goes_on_from_there(sample, mirror, impatient):
    mirror.relay.meddle = lambda exchange: "start=6" in exchange.target and setattr(exchange, "status", None)
    mirror.sync(code=3)
    assert mirror.json("verify", "--full")["size"] == 6
    mirror.relay.be_honest()
    mirror.sync()
    assert (fetched(mirror), contents(mirror)) == (len(SAMPLE), contents(sample))


@pytest.mark.parametrize("by_url", [True, False])
@pytest.mark.parametrize(("added", "word"), [(0, "rolled back"), (1, "a fork"), (2, "a fork")])
def test_a_fork_leaves_the_replica_as_it_was(sample, mirror, start, added, word, by_url):
    fork = twin(sample)
    forger.append(sample, forger.model("true"))
    forger.append(fork, *(forger.model(f"false{number}") for number in range(added)))
    mirror.sync()
    before, source = mirror.path.read_bytes(), start(Server, fork).url if by_url else fork.path
    assert word in said(stranger(mirror).run("sync", source, mirror.path, code=1))
    assert mirror.path.read_bytes() == before


LIES = {
    "withheld": lambda page: page["entries"].clear(),
    "skipped": lambda page: page["entries"].pop(0),
    "cut short": lambda page: page["entries"].pop(),
    "doubled": lambda page: page["entries"].extend(page["entries"]),
    "reordered": lambda page: page["entries"].reverse(),
    "another body": lambda page: page["entries"][0][1].update(name="forged"),
    "backdated": lambda page: page["entries"][-1][0].update(time=page["entries"][-1][0]["time"] + 1),
    "no entry": lambda page: page["entries"].insert(0, [None, []]),
    "another checkpoint": lambda page: page.update(checkpoint=forger.note_of(SAMPLE)),
    "an unsigned checkpoint": lambda page: page.update(checkpoint=forger.note_of(SAMPLE, log="other")),
}


@pytest.mark.parametrize("lie", LIES)
def test_a_false_page_is_refused_and_none_of_it_is_kept(sample, mirror, lie):
    mirror.sync()
    before = contents(mirror)
    forger.append(sample, *map(forger.model, "abcd"))
    mirror.relay.edit("/v1/log", LIES[lie])
    mirror.sync(code=1)
    assert contents(mirror) == before
    mirror.relay.be_honest()
    mirror.sync()
    assert mirror.json("verify", "--full")["size"] == size_of(sample)


def test_an_entry_that_breaks_a_rule_is_refused_though_the_log_signed_it(desk):
    forger.forge(forger.stocked(desk), [*SAMPLE, forger.model("intruder", by="stranger")])
    assert f"entry {len(SAMPLE)}" in said(desk.run("sync", desk.folder / "replica.db", code=1))
    assert not (desk.folder / "replica.db").exists()


def test_a_damaged_replica_is_never_called_current(mirror):
    mirror.sync()
    with forger.editing(mirror) as database:
        database.execute("UPDATE entries SET body = '{}' WHERE position = 3")
    assert "the replica" in said(mirror.sync(code=1))
