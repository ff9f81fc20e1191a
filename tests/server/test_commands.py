"""Every command gives by URL what it gives by path."""

import json
import re
from types import SimpleNamespace

import click
import pytest

from ledger.cli.group import main
from support import forger
from support.authority import Party
from support.copies import said
from support.desk import FIRST_ORIGIN, START, forecast
from support.entrants import knowing, small_protocol
from support.live import rhythmic_closes
from support.mocks import hang_up
from support.served import Server, hourly, team_of, twin, visitor

ORIGINS = 24
OPERATORS = [
    "init",
    "serve --port=0",
    "forget --signed",
    f"witness add {forger.witness('w')} URL",
    "witness remove w",
    "authority add URL --roots ROOTS",
    "authority remove URL",
    "mirror add URL",
    "mirror remove URL",
    "mirror list",
    "restore",
]
WITHOUT_A_LEDGER = {"compare", "demo", "witness init", "witness serve"}
# Each line starts with its exit code. A number alone sets the clock to that many hours after the first origin.
STORY = """
0 protocol new fresh.json
0 protocol freeze protocol.json
0 protocol freeze protocol.json
0 protocol check protocol.json
0 protocol diff protocol.json fresh.json
0 outcomes add past.csv --series btcusd --dry-run
0 outcomes add past.csv --series btcusd
0 outcomes add past.csv --series btcusd
0 model register old
0 model register new
2 model register new --description other
0 member add ann ANN --role team
0 member add ann ANN --role team
0 member add founder FOUNDER --role team
2 study register study.json --key ann
0 study new draft.json --champion old --candidate new --days 1 --exploratory
4 study check study.json
0 study register study.json
0 study register study.json
0 study folds trial
2 study power trial
2 commit new.csv --study trial --model new --key ann
2 commit new.csv --study absent --model new
0 commit new.csv --study trial --model new --dry-run
0 commit new.csv --study trial --model new
0 commit new.csv --study trial --model new
2 commit old.csv --study trial --model new
0
0 commit --failed down --study trial --model old
0 commit old.csv --study trial --model old
0 status
2 score trial
2 reveal --study trial
0 reveal --due
0 key revoke ann
0 key revoke ann
0 member recover ann SPARE
0 member add ann SPARE --role team
0 member list
0 key show
0 key show --log
40
4 status trial
0 outcomes add prices.csv --series btcusd
0 outcomes audit prices.csv --series btcusd
0 reveal --due
0 reveal --study trial
0 score trial --publish
0 score trial --publish --json
0 review trial --decision reject --reason small
2 study withdraw trial --reason late
2 study look trial --reason late
2 study replace-witness trial --remove w --reason late
0 replay trial
0 report trial --output report.html
0 import contest.csv --study past
0 import contest.csv --study past
0 score past --publish
0 study list
0 study show trial
0 witness list
0 log --json
0 show 7
2 show 99
0 checkpoint
0 prove 7
0 verify --full --json
0 export out.db
0 export --study trial --csv tables
0 sync replica.db
0 site public --no-pages
"""
TESTED_APART = {"feed", "run", "watch", "key new", "key rotate", "anchor", "forget"}
TESTED_APART |= {"invite", "invitation list", "invitation withdraw", "join", "policy", "study start"}
TESTED_APART |= {"outcomes second"}


def command_names(group=main, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from command_names(command, f"{name} ") if isinstance(command, click.Group) else [prefix + name]


def test_no_command_is_left_out_here():
    lines = [*(line.partition(" ")[2] for line in STORY.split("\n")), *OPERATORS, *WITHOUT_A_LEDGER, *TESTED_APART]
    assert [name for name in command_names() if not any(line.startswith(name) for line in lines)] == []


def provide_files(desk):
    closes = rhythmic_closes(ORIGINS)
    desk.prices_file({hour: closes[hour] for hour in range(START, FIRST_ORIGIN)}).rename(desk.folder / "past.csv")
    desk.prices_file(closes)
    for model, skill in [("old", 0), ("new", 0.5)]:
        rows = knowing(skill, closes, range(ORIGINS))
        desk.csv(f"{model}.csv", [forecast(row.origin - FIRST_ORIGIN, row.horizon, row.price) for row in rows])
    days = [f"2023-01-{day:02}" for day in range(1, 21)]
    contest = [{"ds": ds, "cutoff": days[n], "y": n % 5, "ets": n % 4, "theta": 2} for n, ds in enumerate(days[1:])]
    desk.csv("contest.csv", contest)
    desk.file("protocol.json", json.dumps(document := forger.hashed(small_protocol(desk))))
    desk.study_file(ORIGINS, phase="shadow", protocol_sha256=document["protocol_sha256"])


def test_a_whole_study_reads_the_same_by_url_as_by_path(desk, clock, start, monkeypatch):
    desk.run("init")
    keys = {name.upper(): desk.run("key", "new", name).stdout.strip() for name in ("ann", "spare")}
    keys["FOUNDER"] = desk.run("key", "show").stdout.strip()
    by_path, by_url = twin(desk), visitor(desk, start(Server, desk).url)
    # So that both logs have the same bytes.
    monkeypatch.setattr("ledger.entries.sealing.secrets", SimpleNamespace(token_bytes=bytes))
    monkeypatch.setattr("ledger.entries.outcomes.Values.linked", lambda body, *log: body)

    def outcome(side, code, words):
        monkeypatch.chdir(side.folder)
        result = side.run(*(keys.get(word, word) for word in words), code=code)
        notes = re.sub(r"Seeing this ledger .*? key, \S+ ?|http://\S+ says: ", "", said(result)).strip()
        return [text.replace(str(side.folder), "") for text in (result.stdout, notes)]

    for side in (by_path, by_url):
        provide_files(side)
    for number, *words in map(str.split, STORY.strip().split("\n")):
        if words:
            assert outcome(by_url, int(number), words) == outcome(by_path, int(number), words), words
        else:
            clock.set(int(number), 1)
    assert forger.contents(desk) == forger.contents(by_path)


@pytest.mark.parametrize("command", OPERATORS)
def test_the_operators_commands_need_the_path(sample, command):
    names = {"URL": sample.url, "ROOTS": sample.file("roots.pem", Party("root").pem)}
    result = visitor(sample, sample.url).run(*(names.get(word, word) for word in command.split()), code=2)
    assert "needs the path of its file" in said(result)


def test_anchor_by_url_has_the_server_ask_its_witnesses(shadow, add_witness, start):
    witness, team = add_witness(shadow), team_of(shadow, start)
    witness.behave(hang_up)
    team.commit(hourly(team), code=4)
    team.run("anchor", code=4)
    witness.behave(witness.honest)
    assert team.json("anchor") == shadow.json("anchor")
    assert shadow.json("log")[-1]["kind"] == "anchor"
