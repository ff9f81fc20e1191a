"""docs/python.md, the public names and the command line agree with each other."""

import ast
import inspect
import re
from functools import reduce

import click

import ledger
from ledger import scoring
from ledger.cli.group import main
from support import ROOT

PAGE = (ROOT / "docs/python.md").read_text("utf-8")
PUBLIC = {"ledger": {*ledger.__all__, "scoring"}, "ledger.scoring": set(scoring.__all__)}


def command_names(group=main, prefix=""):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        yield from command_names(command, f"{name} ") if isinstance(command, click.Group) else [prefix + name]


def test_every_command_stands_beside_a_call():
    beside_calls = re.findall(r"^\| `[\w.]+\(.*?\| (.*?) \|", PAGE, re.M)
    named = {name for cell in beside_calls for name in re.findall(r"`([a-z][a-z -]*)`", cell)}
    assert set(command_names()) - named == set()


def test_every_call_keyword_and_class_that_the_page_names_exists(desk):
    calls = re.findall(r"`([\w.]+)\((.*?)\)`", PAGE)
    assert len(calls) > 60
    with ledger.open(desk.path, home=desk.home) as book:
        owners = {"ledger": ledger, "scoring": scoring, "book": book, "Scored": scoring.Scored, "Server": ledger.Server}
        for path, arguments in calls:
            owner, *names = path.split(".") if "." in path else ("Scored", path)
            parameters = inspect.signature(reduce(getattr, names, owners[owner])).parameters
            assert set(re.findall(r"(\w+)=", arguments)) - {"model"} <= set(parameters), path
    for name in re.findall(r"`(\w+Error)` \|", PAGE):
        assert issubclass(getattr(ledger, name), ledger.LedgerError)


def test_every_public_name_is_on_the_page():
    named = set(re.findall(r"`(?:ledger\.|scoring\.)?(\w+)", PAGE))
    assert {*ledger.__all__, *scoring.__all__} - named == set()


def test_the_command_line_uses_only_public_names():
    used = set()
    for file in (ROOT / "cli").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and not node.level and node.module.startswith("ledger"):
                used |= {(node.module, alias.name) for alias in node.names}
            elif isinstance(node, ast.Attribute):
                assert node.attr not in ("access", "trusted_log"), file.name
    inner = {(module, name) for module, name in used if name not in PUBLIC.get(module, ())}
    assert {module for module, _ in inner} == {"ledger.times", "ledger.wording"}
