"""Promises about the tree itself: its layers, its generated files and its docs."""

import ast
import json
import re
import runpy
import tomllib

import pytest
from jsonschema import Draft202012Validator

from support import ROOT

IO_MODULES = ("sqlite3", "os", "pathlib", "time", "ledger.storage", "ledger.keys", "ledger.files", "ledger.access")
FORBIDDEN_IMPORTS = {
    "ledger": ("ledger.scoring", "ledger.cli", "scoring", "cli"),
    "scoring": ("ledger.cli", "cli", "click", "sqlite3", "ledger.storage", "ledger.access", "ledger.keys"),
    "scoring/core": ("ledger.scoring.report", "ledger.scoring.planning", "ledger.scoring.pages", "ledger.api"),
    "ledger/tlog": (*IO_MODULES, "ledger.kinds", "ledger.rows"),
    "ledger/kinds": (*IO_MODULES, "ledger.times.now"),
}


def imported_names(file):
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # scoring/ and cli/ install inside `ledger`.
            inside = ["ledger", *file.relative_to(ROOT).parts]
            package = ".".join(inside[: -node.level]) + "." if node.level else ""
            yield from (f"{package}{node.module + '.' if node.module else ''}{alias.name}" for alias in node.names)


@pytest.mark.parametrize("folder", FORBIDDEN_IMPORTS)
def test_imports_run_one_way(folder):
    imports = [(file.name, name) for file in (ROOT / folder).rglob("*.py") for name in imported_names(file)]
    forbidden = tuple(f"{module}." for module in FORBIDDEN_IMPORTS[folder])
    assert imports
    assert [each for each in imports if f"{each[1]}.".startswith(forbidden)] == []


def test_every_package_is_installed():
    found = {
        ".".join(["ledger"] * (top != "ledger") + [*file.parent.relative_to(ROOT).parts])
        for top in ("ledger", "scoring", "cli", "schemas")
        for file in (ROOT / top).rglob("__init__.py")
    }
    assert found == set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"])


def test_generated_files_are_current():
    for name, text in runpy.run_path(str(ROOT / "docs/generate.py"))["generated"]().items():
        assert (ROOT / name).read_text(encoding="utf-8") == text, "run `make docs`"


@pytest.mark.parametrize("name", ["protocol-v1", "protocol-v2", "protocol-v2", "study", "entry", "report"])
def test_each_schema_is_itself_valid(name):
    meta = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    assert meta.is_valid(json.loads((ROOT / f"schemas/{name}.json").read_text()))


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page.name, target)
