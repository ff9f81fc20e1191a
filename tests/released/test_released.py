"""Ledgers of simulated data that releases wrote, and the reports that 0.2.0 made of them, or 0.3.0 of format 3.

Never write these files again: add one.
"""

import gzip
import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from ledger.entries.verdicts import Finding

HERE = Path(__file__).parent
# Each one's size, root and published studies.
LEDGERS = {
    "format-1": (35, "psglHy0aUJuM6wHQAMHrENom+kXtw1No77rFiReqsI8=", []),
    "format-2": (42, "akztQjnpHfpIgNbxch9xJ4fUCZdsVb9Fa3T0N4+HiNc=", ["live", "held"]),
    "format-2-findings": (
        96,
        "pC5SPLWTEWSkvg654bbAtZdllPdpaXDilwyNuFKdf9c=",
        ["live", "loose", "unproven", "back", "gappy"],
    ),
    # Five series with quantiles and seals by round, early looks, a replaced witness and forecast, and a lost secret.
    "format-3": (372, "LxBJDUKak45BWD9TrCZJuo81aQiQ1MtSI2qtS+Q6vUY=", ["past", "season"]),
    # Scaled log returns with a second source, and a backtest under `moving-block/v2`.
    "format-3-hourly": (50, "Ia0Thvqcc007nGaCDEwZ3vwB/TNAUdAg6zmp2eAVm7E=", ["back", "trial"]),
}
# The studies whose eligible result the current rules of evidence deny: one member was both oracle and team.
DENIED = {"format-2": ["live"], "format-2-findings": ["unproven"]}
REPORTS = {name: json.loads(gzip.decompress((HERE / f"{name}.reports.json.gz").read_bytes())) for name in LEDGERS}


def drift(kept, found, where=""):
    """Every difference but an added field. Another platform's logarithm may differ in its last digits."""
    if isinstance(kept, dict) and isinstance(found, dict) and kept.keys() <= found.keys():
        for name in kept:
            yield from drift(kept[name], found[name], f"{where}/{name}")
    elif isinstance(kept, list) and isinstance(found, list) and len(kept) == len(found):
        for place, pair in enumerate(zip(kept, found, strict=True)):
            yield from drift(*pair, f"{where}/{place}")
    elif kept != found and not (isinstance(kept, float) and found == pytest.approx(kept, rel=1e-7, abs=0)):
        yield f"{where}: {kept!r:.200} became {found!r:.200}"


def opened(desk, name):
    shutil.copy(HERE / f"{name}.ledger", desk.path)
    return desk


@pytest.mark.parametrize("name", LEDGERS)
def test_a_released_ledger_verifies_and_replays(desk, name):
    done = opened(desk, name).run("verify", "--json", code=4 if name in DENIED else 0)
    verified = json.loads(done.stdout)
    assert [text.split()[4] for text in verified["denials"]] == DENIED.get(name, [])
    assert (verified["size"], verified["root"], verified["replayed"]) == LEDGERS[name]


@pytest.mark.parametrize(("name", "study"), [(name, study) for name in LEDGERS for study in REPORTS[name]])
def test_its_whole_report_is_unchanged(desk, name, study):
    done = opened(desk, name).run("score", study, "--json", code=4 if study in DENIED.get(name, ()) else 0)
    assert list(drift(REPORTS[name][study], json.loads(done.stdout))) == []


def test_the_published_verdicts_hold_every_finding_and_fail_every_gate():
    candidates = [each for report in REPORTS["format-2-findings"].values() for each in report["candidates"].values()]
    gates = [gate for each in candidates for gate in each["gates"]]
    assert {each["finding"] for each in candidates} == {each["disposition"] for each in candidates}
    assert {each["finding"] for each in candidates} == set(get_args(Finding))
    assert {gate["name"] for gate in gates if gate["passed"] is False} == {gate["name"] for gate in gates}


def verify_after(desk, preamble, ending="pass"):
    script = f"{preamble}\nfrom ledger import open, scoring\nprint(len(scoring.verify(open()).replayed))\n{ending}"
    done = subprocess.run([sys.executable, "-c", script], env=desk.env, cwd=desk.folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_a_changed_default_changes_no_published_verdict(desk):
    stricter = """
from importlib.machinery import SourceFileLoader
def get_code(loader, name, unchanged=SourceFileLoader.get_code):
    if name != "ledger.entries.plans":
        return unchanged(loader, name)
    source = loader.get_source(name).replace("purge_hours: Whole = 16", "purge_hours: Whole = 48")
    return loader.source_to_code(source, loader.path)
SourceFileLoader.get_code = get_code
"""
    shown = "from ledger.entries.plans import Rules\nprint(Rules().purge_hours)"
    assert verify_after(opened(desk, "format-2-findings"), stricter, shown) == ["5", "48"]


def test_replaying_a_verdict_loads_only_the_core(desk):
    shown = "import sys\nprint(*{name.split('.')[2] for name in sys.modules if name.startswith('ledger.scoring.')})"
    count, *loaded = verify_after(opened(desk, "format-2-findings"), "", shown)
    assert (count, sorted(loaded)) == ("5", ["api", "core"])
