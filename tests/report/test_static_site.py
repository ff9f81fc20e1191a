"""A ledger as plain files: what they hold, and what a stranger can do with their URL."""
# ruff: noqa: F811

import json
import random
import re
from contextlib import suppress
from html import unescape
from urllib.parse import urljoin, urlsplit

import pytest

import ledger
from support import forger
from support.browsing import needs_chromium
from support.copies import said, stranger
from support.desk import forecast
from support.live import start_shadow
from support.mirrors import lose_disk
from support.served import ask, opened, size_of, start, twin, visitor  # noqa: F401
from support.static import StaticHost


@pytest.fixture
def host(desk, start, monkeypatch):
    """Serves the desk's `site` under a sub-path. Bundles, lists and folders are small, so that there are several."""
    monkeypatch.setattr("ledger.client.static_files.BUNDLE_ENTRIES", 4)
    for name, value in {"ENTRIES_A_PAGE": 3, "_A_FOLDER": 6, "REDRAWN": 2}.items():
        monkeypatch.setattr(f"ledger.scoring.static_site.{name}", value)
    (desk.folder / "www/a").mkdir(parents=True)
    served, desk.site = start(StaticHost, desk.folder / "www"), desk.folder / "www/a/b"
    served.site = f"{served.url}/a/b"
    return served


@pytest.fixture
def reader(desk, host):
    """A stranger whose ledger is the site of the forger's sample."""
    forger.stocked(desk).run("site", desk.site, "--no-pages")
    return visitor(desk, host.site, with_keys=False)


def files(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_every_link_works_under_a_sub_path_and_every_file_is_reached(trial, host):
    trial.under_way().run("model", "register", "odd", "--description", '<a href="entries/x"></style>')
    trial.run("site", trial.site)
    trial.run("score", "trial", "--publish")
    trial.run("site", trial.site)
    waiting, reached = [f"{host.site}/index.html"], {}
    while waiting:
        if (path := urlsplit(url := waiting.pop()).path) not in reached:
            status, reached[path] = ask(host.url, path)
            assert (status, path.startswith("/a/b/")) == (200, True), path
            links = re.findall(r'<(?:a|link rel="stylesheet") href="([^"]*)"', reached[path].decode())
            waiting += [urljoin(url, unescape(link)) for link in links]
    pages = {name for name in files(trial.site) if not name.startswith(("log/", "."))}
    unreached = pages - {path.removeprefix("/a/b/") for path in reached}
    assert len(unreached) <= 1 and all("before-" in name for name in unreached)  # which the newest list includes
    assert "studies/trial/report.html" in pages
    assert not any(b"<form" in page for page in reached.values())
    stranger(trial).run("verify", "--receipt", trial.site / "entries/1/7.tlog-proof")


@needs_chromium
def test_a_browser_gets_from_the_index_to_an_entry_with_its_style(trial, host, visit):
    trial.run("site", trial.site)
    page, font = visit(f"{host.site}/"), "getComputedStyle(document.body).fontFamily"
    inline = page.evaluate(font)
    for name in ("Entries", "Older →", "1"):
        page.get_by_role("link", name=name, exact=True).click()
        page.wait_for_load_state()
    assert (page.title(), page.evaluate(font)) == ("Entry 1", inline)


def test_a_repeat_changes_only_what_is_new_and_ends_as_a_fresh_site_would(trial, host, clock):
    trial.run("site", trial.site)
    (trial.site / "CNAME").write_text("mine")
    assert trial.json("site", trial.site)["changed"] == 0
    for number in range(6):
        before, last = files(trial.site), size_of(trial) - 1
        trial.run("model", "register", f"more-{number}")
        trial.run("site", trial.site)
        changed = {name for name, content in files(trial.site).items() if before.get(name, content) != content}
        old = [int(found[1]) for name in changed if (found := re.search(r"/(\d+)\.", name))]
        assert min(old) >= last and "log/head.json" in changed
        assert not [name for name in changed if re.match(r"log/\d", name)]
    trial.run("site", trial.site, "--full")
    trial.run("site", fresh := trial.folder / "fresh")
    assert files(trial.site) == files(fresh) | {"CNAME": b"mine"}


def test_nothing_sealed_or_private_is_in_it(desk, host, clock, new_witness):
    start_shadow(desk, [witness := new_witness()])
    desk.run("witness", "add", witness.key, f"{witness.url}?token=hunter2hunter2")
    clock.set(0, 1)
    desk.commit([forecast(price=40_123.25)])
    desk.run("site", desk.site)
    secrets = [b"40123.25", b"40,123", b"hunter2", witness.url.encode(), bytes(desk.folder)]
    secrets += [path.read_bytes().splitlines()[3] for path in desk.home.rglob("*.key")]
    assert [secret for secret in secrets if secret in b"".join(files(desk.site).values())] == []
    clock.set(100)
    desk.run("reveal", "--due")
    desk.run("site", desk.site, "--full")
    assert b"40123.25" in b"".join(files(desk.site).values())


def test_a_stranger_reads_it_by_url_and_fetches_only_what_is_new(desk, host, reader):
    for command in ("checkpoint", "log", "member list", "show 3", "prove 3"):
        assert reader.run(*command.split()).stdout == desk.run(*command.split()).stdout
    forger.append(desk, forger.model("more"))
    desk.run("site", desk.site, "--no-pages")
    host.fetched.clear()
    assert reader.json("sync", host.site, reader.path)["size"] == size_of(desk)
    assert len({path for path in host.fetched if "head" not in path}) == 1
    assert forger.contents(reader)["entries"] == forger.contents(desk)["entries"]
    assert "can only be read" in said(visitor(desk, host.site, "member").run("model", "register", "x", code=2))


def test_a_stranger_scores_and_watches_a_study_by_url(trial, host, clock):
    trial.under_way().run("site", trial.site, "--no-pages")
    reader = visitor(trial, host.site, with_keys=False)
    for command in ("score trial", "status", "watch trial --once"):
        assert reader.run(*command.split()).stdout == trial.run(*command.split()).stdout


@pytest.mark.parametrize(("added", "word"), [(0, "rolled back"), (1, "a fork"), (6, "a fork")])
def test_a_site_cannot_change_its_history(desk, host, reader, added, word):
    fork = twin(desk)
    forger.append(desk, forger.model("true"))
    forger.append(fork, *(forger.model(f"false{number}") for number in range(added)))
    desk.run("site", desk.site, "--no-pages")
    reader.run("checkpoint")
    assert word in said(fork.run("site", desk.site, code=1))
    (desk.site / "log/head.json").unlink()
    fork.run("site", desk.site, "--no-pages")
    assert word in said(reader.run("checkpoint", code=1))
    reader.run("forget")
    assert reader.json("checkpoint") == fork.json("checkpoint")


def test_a_damaged_file_never_gives_another_ledger(desk, reader):
    noise, log, expected = random.Random(0), files(desk.site / "log"), forger.contents(desk)["entries"]
    values = [None, -1, 2**53, "", [], [0], [[{}, {}]], [3, 2], ["AAAA"] * 3]
    for _ in range(60):
        name = noise.choice(sorted(log))
        sound, at = log[name], noise.randrange(len(log[name]))
        edited = json.loads(sound) | {noise.choice(list(json.loads(sound))): noise.choice(values)}
        flipped = sound[:at] + bytes([sound[at] ^ 1 << noise.randrange(8)]) + sound[at + 1 :]
        encoded = json.dumps(edited, separators=(",", ":"), ensure_ascii=False).encode()
        (desk.site / "log" / name).write_bytes(noise.choice([sound[:at], flipped, encoded]))
        lose_disk(desk)
        with suppress(ledger.LedgerError), opened(desk) as book:
            book.restore(desk.site)
        assert not desk.path.exists() or forger.contents(desk)["entries"] == expected
        (desk.site / "log" / name).write_bytes(sound)


def test_a_ledger_is_restored_from_its_sites_url(desk, host, reader):
    before = desk.json("checkpoint")
    lose_disk(desk, "logs")
    assert "no copy could be read" in said(desk.run("restore", host.url, code=3))
    desk.run("restore", host.site)
    assert desk.json("checkpoint") == before


def test_a_folder_with_another_site_is_left_alone(trial):
    page = trial.file("index.html", "mine")
    assert "did not write" in said(trial.run("site", trial.folder, code=2))
    assert page.read_text() == "mine"
