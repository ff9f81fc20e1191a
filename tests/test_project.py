"""Promises about the tree itself: its imports, its generated files and its docs."""

import ast
import json
import re
import runpy
import tomllib

import pytest
from jsonschema import Draft202012Validator

from support import ROOT


def nodes_of(*folders):
    files = [file for folder in folders for file in (ROOT / folder).rglob("*.py")]
    assert files
    return [(file.name, node) for file in files for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))]


def imported_names(*folders):
    for file, node in nodes_of(*folders):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            yield from ((file, f"{prefix}{alias.name}.") for alias in node.names)


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("ledger", "ledger.scoring."),
        ("ledger", "ledger.cli."),
        ("scoring", "ledger.cli."),
        ("scoring", "ledger.scoring."),
    ],
)
def test_no_import_hides_from_the_import_linter_behind_an_installed_name(folder, forbidden):
    assert [each for each in imported_names(folder) if each[1].startswith(forbidden)] == []


def test_the_core_reads_the_description_of_a_study_and_never_its_documents():
    attributes = [(file, node.attr) for file, node in nodes_of("scoring/core") if isinstance(node, ast.Attribute)]
    assert [each for each in attributes if each[1] in ("plan", "terms", "registration")] == []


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


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda page: page.stem)
def test_links_in_the_docs_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), (file, anchor)
