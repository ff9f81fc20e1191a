"""What a reader may skip in a long ledger, and what it must still notice. Small ledgers stand in for long ones."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from tempfile import mkdtemp

import numpy as np
import pytest
import urllib3
from msgspec import structs

import ledger
from ledger import scoring
from ledger.errors import ForkError, VerificationError
from ledger.store.replay import Replay
from ledger.times import DAY, MINUTE
from support import forger
from support.copies import back_up
from support.forger import SAMPLE, editing
from support.panels import FIRST_DAY, Panel, protocol
from support.served import Server

ROUNDS = 12


@pytest.fixture(autouse=True)
def every_ledger_is_long(monkeypatch):
    monkeypatch.setattr("ledger.store.replay._PAGE_BYTES", 0)
    monkeypatch.setattr("ledger.store.replay_state.ALWAYS_REREAD_BYTES", 0)
    monkeypatch.setattr("ledger.study.outlines.WORTH_SAVING", 1)


@pytest.fixture
def live(desk, clock):
    """A sealed study under version 3. `play` logs a day's outcome, and then the given models' forecasts."""
    clock.instant = FIRST_DAY * DAY
    panel = Panel(desk)
    panel.observe(np.ones((1, 1)))
    panel.register(protocol(), 1, ROUNDS, phase="shadow", exploratory=True)

    def play(round_, minutes=1, **values):
        clock.set_day(1 + round_, minutes)
        panel.observe([[round_]], 1 + round_)
        for model, value in values.items():
            panel.commit(model, [value, 1.0], round_)

    panel.play = play
    return panel


@pytest.fixture
def played(live):
    for round_ in range(6):
        live.play(round_, old=1.0, new=2.0)
    assert scoring.status(live.book).read_whole
    return live


def edit(desk, position):
    with editing(desk) as database:
        database.execute("UPDATE entries SET body = body || ' ' WHERE position = ?", [position])


def old_commit(panel):
    """The position of a commit that is opened, and whose hashes no later entry needs."""
    with panel.book.access.snapshot() as snapshot:
        return next(each for each in snapshot.positions("forecasts") if each % 2 == 0)


@pytest.mark.parametrize("seed", range(3))
def test_status_from_the_cache_is_that_of_a_machine_with_none(live, desk, monkeypatch, seed):
    monkeypatch.setattr("ledger.store.replay_state.REREAD_EVERY", 2 * ROUNDS * DAY)
    chance = np.random.default_rng(seed)
    for round_ in range(ROUNDS):
        values = {model: chance.choice([1.0, 2.0, np.inf]) for model in ("old", "new") if chance.random() < 0.8}
        live.play(round_, int(chance.choice([1, 1, 1, 9])), **values)
        if chance.random() < 0.6 or round_ == ROUNDS - 1:
            cached = scoring.status(live.book)
            assert structs.replace(cached, read_whole=True) == status_of_a_stranger(desk)
    assert not cached.read_whole and any(desk.home.glob("verified/*.outline"))
    counts = scoring.score(live.book, "trial").report.models["new"].counts
    assert sum(cached.studies[0].models[1].counts.values()) == 2 * ROUNDS > counts["scored"] > 0


def status_of_a_stranger(desk):
    with ledger.open(desk.path, home=mkdtemp(dir=desk.folder)) as book:
        return scoring.status(book)


def test_the_cache_of_a_history_that_was_rolled_back_says_nothing_of_the_next(live, desk):
    live.play(0, old=1.0, new=2.0)
    restore = back_up(desk)
    for round_ in range(1, 5):
        live.play(round_, old=1.0, new=np.inf)
    lost = scoring.status(live.book)
    shutil.copytree(desk.home / "verified", stale := desk.folder / "stale")
    restore()
    with pytest.raises(ForkError):
        scoring.status(live.book)
    live.book.close()
    desk.run("forget", "--signed")
    desk.run("forget")
    with ledger.open(desk.path, home=desk.home) as live.book:
        live.oracle = live.book
        for round_ in range(1, 7):  # so that it is shorter than the lost one, then as long, and then longer
            live.play(round_, old=1.0, new=2.0)
            shutil.copytree(stale, desk.home / "verified", dirs_exist_ok=True)
            found = structs.replace(scoring.status(live.book), read_whole=True)
            assert found == status_of_a_stranger(desk) != lost


def test_readers_that_share_a_cache_as_the_log_grows_all_count_it_rightly(live, desk):
    def counts(_):
        with ledger.open(desk.path, home=desk.home) as book:
            found = scoring.status(book)
        return found.size, found.studies[0].models

    with ThreadPoolExecutor(4) as readers:
        for round_ in range(6):
            live.play(round_, old=1.0)
            before = status_of_a_stranger(desk)
            running = readers.map(counts, range(8))
            live.commit("new", [np.inf, 1.0], round_)
            after = status_of_a_stranger(desk)
            expected = {each.size: each.studies[0].models for each in (before, after)}
            assert all(models == expected[size] for size, models in running)


def test_status_reads_no_commit_again_that_it_has_seen_opened(played, monkeypatch):
    read, real = [], Replay.pages
    monkeypatch.setattr(Replay, "pages", lambda self, positions: read.extend(positions) or real(self, positions))
    monkeypatch.setattr("ledger.store.replay_state.REREAD_EVERY", 2 * DAY)
    position = old_commit(played)
    played.play(6, old=1.0, new=2.0)
    assert not scoring.status(played.book).read_whole
    assert read and position not in read


@pytest.mark.parametrize("check", [scoring.verify, scoring.replay, lambda book: scoring.score(book, "trial")])
def test_an_old_edit_fails_a_full_check_at_once_and_status_from_then_on(played, desk, check):
    edit(desk, position := old_commit(played))
    assert not scoring.status(played.book).read_whole
    for reader in (check, scoring.status):
        with pytest.raises(VerificationError, match=f"entry {position}: its body is not"):
            reader(played.book)


@pytest.mark.parametrize("passed", [DAY, -MINUTE, -2 * DAY])
def test_status_finds_an_old_edit_itself_within_a_day_even_if_the_clock_was_ahead(played, desk, clock, passed):
    edit(desk, position := old_commit(played))
    read_at = clock.instant
    clock.instant = read_at + DAY - MINUTE
    assert not scoring.status(played.book).read_whole
    clock.instant = read_at + passed
    with pytest.raises(VerificationError, match=f"entry {position}:"):
        scoring.status(played.book)


def test_a_read_only_cache_does_not_hide_from_status_what_verify_found(sample, finish, unprivileged):
    forger.append(sample, *(forger.model(f"m{number}", description="x" * 1000) for number in range(300)))
    with editing(sample) as database:  # free pages make the file large
        database.executescript("CREATE TABLE padding AS SELECT zeroblob(1e7) AS x; DROP TABLE padding")
    finish("verify")
    edit(sample, position := len(SAMPLE) + 150)
    finish("status")
    (sample.home / "verified").chmod(0o500)
    for command in ("verify", "status"):
        assert f"entry {position}:" in finish(command, code=1, prefix=unprivileged)


def test_one_sound_file_does_not_vouch_for_a_copy(played, desk):
    edit(desk, old_commit(played))
    played.book.close()
    shutil.copy(desk.path, copy := desk.folder / "copy.db")
    with pytest.raises(VerificationError), ledger.open(copy, home=desk.home) as book:
        scoring.status(book)


def test_a_score_notices_an_edit_to_any_entry_though_it_reads_few(sample):
    with ledger.open(sample.path, home=sample.home) as book:
        [study] = scoring.status(book).studies
        for position in range(1, len(SAMPLE)):
            edit(sample, position)
            with pytest.raises(VerificationError, match=f"entry {position}:"):
                scoring.score(book, study.name)
            with editing(sample) as database:
                database.execute("UPDATE entries SET body = rtrim(body)")


def test_a_damaged_cache_is_passed_over_and_no_score_reads_one(played, desk, monkeypatch):
    before = scoring.status(played.book)
    for path in desk.home.glob("verified/*"):
        good = path.read_bytes()
        for damaged in (b"", good[:12], good[:-1] + b"?", b"\xff" * len(good)):
            path.write_bytes(damaged)
            assert structs.replace(scoring.status(played.book), read_whole=False) == before
    monkeypatch.setattr("ledger.study.history.Outline", None)
    assert scoring.score(played.book, "trial").report.models["new"].counts["scored"]


def test_a_large_studys_page_links_to_its_running_scores(played, desk, monkeypatch):
    monkeypatch.setattr("ledger.scoring.report.site._KEYS_SCORED_AT_ONCE", 0)
    server = Server(desk, with_pages=True)
    try:
        quick, whole = (urllib3.request("GET", f"{server.url}/studies/trial{x}", timeout=120) for x in ("", "?scores"))
    finally:
        server.close()
    assert b'href="?scores' in quick.data and b">Rank<" not in quick.data and b">Rank<" in whole.data
