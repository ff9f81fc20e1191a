"""The commands that the README and the manual show, run as they are written. Some pages have their own tests."""

import gzip
import os
import re
import shlex
import shutil
import subprocess
import sys
import tarfile
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from ledger.times import instant_of, now
from ledger.tlog.note import VerifierKey
from support import ROOT, SHARED, needs_shared
from support.desk import FIRST_ORIGIN, HORIZONS, Desk, forecast, random_walk
from support.live import Witness, start_shadow
from support.served import Process

AFTER_THE_BACKTEST = ("verdicts", "reports", "checking", "keys", "planning", "studies", "hourly")
RUN_ELSEWHERE = {
    "compare",
    "desk",
    "hub",
    "starting-points",
    "inputs",
    "outcomes",
    "feeds",
    "live",
    "tutorial",
    "running",
    "serving",
    "mirrors",
    "publishing",
    "witnesses",
    "accuracy",
    "performance",
}  # the last two only start benchmarks


def scripts(page):
    return re.findall(r"```sh\n(.*?)```", page.read_text("utf-8"), re.S)


def commands(page):
    """Each line as its words, without `ledger`."""
    lines = (shlex.split(line, comments=True) for script in scripts(ROOT / page) for line in script.splitlines())
    return [words[1:] if words[0] == "ledger" else words for words in lines if words]


def shell(desk, script):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    options = {"cwd": desk.folder, "env": os.environ | desk.env | {"PATH": path}, "capture_output": True, "text": True}
    done = subprocess.run(["sh", "-ec", script], **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def follow(desk, text, **variables):
    """Run each command of a text, and require the output that it shows. `...` stands for any lines."""
    for kind, block in re.findall(r"```(sh|console)\n(.*?)```", text, re.S):
        for step in re.split(r"^\$ ", block, flags=re.M)[1:] if kind == "console" else block.splitlines():
            command, shown = re.split(r"(?<!\\)$\n?", step, maxsplit=1, flags=re.M)
            words = [variables.get(word[1:], word) for word in shlex.split(command.replace("\\\n", ""), comments=True)]
            if words[:1] != ["ledger"]:
                shell(desk, command)
                continue
            printed = desk.run(*words[1:]).stdout
            lines = ("(.*\n)*" if line == "..." else re.escape(line) + "\n" for line in shown.splitlines())
            assert not shown or re.fullmatch("".join(lines), printed), printed


def session_of(page):
    [block] = re.findall(r"```console\n.*?```", (ROOT / page).read_text("utf-8"), re.S)
    return block


@needs_shared
def test_the_readme_shows_what_compare_prints(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    [packed] = (SHARED / "contests/electricity").glob("*.csv.gz")
    desk.file("electricity.csv", gzip.decompress(packed.read_bytes()))
    follow(desk, session_of("README.md"))


def test_the_desks_tutorial_prints_what_it_shows(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    follow(desk, page := (ROOT / "docs/desk.md").read_text("utf-8"))
    for file in ("prices.csv", "challenger.csv"):
        assert all(line in page for line in (desk.folder / file).read_text().splitlines()[:2])
    follow(Desk(desk.folder / "market"), session_of("docs/verdicts.md"))  # of the demo that the tutorial ran


@needs_shared
def test_the_hubs_tutorial_prints_what_it_shows(desk, clock, new_witness, monkeypatch):
    def two_years_on(text):
        return re.sub(r"\d{4}-\d\d-\d\d", lambda day: str(date.fromisoformat(day[0]) + timedelta(weeks=104)), text)

    monkeypatch.chdir(desk.folder)
    clock.instant = instant_of(datetime(2027, 11, 17, 12, tzinfo=UTC))
    with tarfile.open(SHARED / "contests/flusight/hub.tar.gz") as archive:
        archive.extractall(filter="data")
    past, live = (ROOT / "docs/hub.md").read_text("utf-8").split("## 4.")
    follow(desk, past)
    candidates = desk.json("score", "flu")["candidates"]
    assert candidates["FluSight-ensemble"]["finding"] == "inconclusive"

    # The next season repeats the files of the last.
    for file in [*Path("hub/model-output").glob("FluSight-*/2025-11-22-*.csv"), *Path("hub/target-data").glob("t*")]:
        file.with_name(two_years_on(file.name)).write_text(two_years_on(file.read_text()))
    witness = new_witness()
    witness.cosigner.follow(VerifierKey.parse(desk.json("key", "show", "--log")["key"]))
    follow(desk, live, WITNESS_KEY=witness.key, WITNESS_URL=witness.url)
    assert desk.run("status", "season").stdout.count("in and cosigned") == 2


@pytest.fixture(scope="module")
def studied(tmp_path_factory):
    """A folder in which the desk's backtest has been logged, on closes that end now."""
    desk = Desk(tmp_path_factory.mktemp("manual"))
    walk = random_walk(24 * 60)
    shift = now() // 3_600_000_000 - max(walk)
    desk.prices_file({hour + shift: close for hour, close in walk.items()})
    for name, bias in (("incumbent", 1.001), ("challenger", 0.999)):
        rows = [forecast(t + shift - FIRST_ORIGIN, h, close * bias) for t, close in walk.items() for h in HORIZONS]
        desk.csv(f"{name}.csv", rows)
    (desk.folder / "docs").symlink_to(ROOT / "docs")
    shell(desk, re.sub(r"--first-origin \S+", "", scripts(ROOT / "docs/desk.md")[1]))
    return desk


def test_each_later_page_runs_where_the_desks_backtest_left_off(studied, new_witness):
    new_witness().serve(studied)  # which a sound live study needs
    for page in AFTER_THE_BACKTEST:
        assert scripts(ROOT / f"docs/{page}.md")
        for script in scripts(ROOT / f"docs/{page}.md"):
            shell(studied, script)
    assert "Replayed    spring" in studied.run("replay").stdout
    assert [review["decision"] for review in studied.json("study", "show", "spring")["life"]["reviews"]] == ["reject"]


def test_the_page_on_live_studies_runs(desk, clock, monkeypatch):
    monkeypatch.chdir(desk.folder)
    start_shadow(desk, name="summer")
    init, serve, add, *_ = commands("docs/witnesses.md")
    prices, commit, declare, reveal, score, with_old_secret = commands("docs/live.md")
    log_key = desk.run("key", "show", "--log").stdout.strip()
    key = desk.run(*(word.replace("$LOG_KEY", log_key) for word in init)).stdout.strip()
    assert serve == ["witness", "serve"]
    witness = Witness(desk.home, None)  # the same server, on a free port
    try:
        desk.run(*({"$WITNESS_KEY": key, "http://127.0.0.1:7380": witness.url}.get(word, word) for word in add))
        commit, declare = ([word.replace("challenger", "new") for word in line] for line in (commit, declare))
        clock.set(0, minutes=1)
        desk.prices_file({FIRST_ORIGIN: desk.closes[FIRST_ORIGIN]})
        desk.csv("forecast.csv", [forecast(0, h, desk.closes[FIRST_ORIGIN]) for h in HORIZONS])
        desk.run(*prices)
        desk.run(*commit)
        clock.set(1, minutes=1)
        desk.run(*declare)
        clock.set(100)
        desk.add_prices(desk.closes)
        desk.run(*reveal)
        shutil.copy(desk.home / "sealing.key", "old-sealing.key")
        desk.run(*with_old_secret)
        assert "4 scored, 4 failed" in desk.run(*score, "--gates").stdout
    finally:
        witness.stop()


def test_the_page_on_serving_runs(desk, tmp_path_factory):
    serve, new_key, enrol, export, commit, sync = commands("docs/serving.md")
    assert (serve, export[0]) == (["serve"], "export")
    desk.start_study()
    ann, server = Desk(tmp_path_factory.mktemp("ann")), Process(desk)
    try:
        key = ann.run(*new_key).stdout.strip()
        desk.run(*(word.replace("$ANN_KEY", key) for word in enrol))
        ann.env["LEDGER"] = server.url
        ann.run("model", "register", "challenger")
        desk.run("study", "register", desk.study_file(name="summer", candidates=["challenger"]))
        ann.csv("forecast.csv", [forecast()])
        for words in (commit, sync):
            shell(ann, shlex.join(["ledger", *words]).replace("https://ledger.example.com", server.url))
    finally:
        server.close()
    assert ann.json("verify", "--ledger", ann.folder / "replica.db")["kinds"]["forecasts"] == 1


def test_the_page_on_mirrors_runs(desk, new_witness):
    init, serve, add, listing, restore = commands("docs/mirrors.md")
    desk.run("init")
    witness, log_key = new_witness(), desk.json("key", "show", "--log")["key"]
    owner = Desk(desk.folder)
    owner.env["LEDGER_HOME"] = str(witness.cosigner.home)
    owner.run(*(word.replace("$LOG_KEY", log_key) for word in init))
    assert serve == ["witness", "serve"]
    desk.run(*add[:-1], witness.url)
    assert "holds 1 of 1 entries" in desk.run(*listing).stdout
    desk.path.unlink()
    assert "It fetched 1" in " ".join(desk.run(*restore).stdout.split())


def test_no_page_with_commands_is_left_out():
    with_commands = {page.stem for page in (ROOT / "docs").glob("*.md") if scripts(page)}
    assert with_commands <= {*AFTER_THE_BACKTEST, *RUN_ELSEWHERE}


def test_no_list_of_commands_cuts_a_summary_short(desk):
    groups = re.findall(r"^## ledger (\w+) ", (ROOT / "docs/commands.md").read_text("utf-8"), re.M)
    for words in ["", *set(groups)]:
        _, summaries = desk.run(*words.split(), "--help").stdout.split("Commands:")
        assert "..." not in summaries
