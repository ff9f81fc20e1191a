"""The page on inputs: its commands run, and its table of names is the code's."""

import csv
import re
import shlex
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from ledger.cli.group import main
from ledger.ingest import bar_layouts, names
from ledger.ingest.forecasts import layouts
from ledger.times import show_hour
from support import ROOT
from support.desk import FIRST_ORIGIN, HORIZONS, START, Desk, random_walk
from support.exports import steps_of, write_forecast_files, write_price_files

PAGE = (ROOT / "docs/inputs.md").read_text(encoding="utf-8")
ORIGIN = START + 60 * 24
CLOSES = random_walk(ORIGIN - START + 20)
RECENT = {hour: close for hour, close in CLOSES.items() if hour > ORIGIN}


def commands(start):
    found = re.findall(rf"^ledger ({start} .*)", PAGE, re.MULTILINE)
    assert found
    return found


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("manual")).start_study(closes=CLOSES)
    desk.run("model", "register", "challenger")
    dates = {"first_origin": show_hour(ORIGIN), "last_origin": show_hour(ORIGIN + 1)}
    desk.run("study", "register", desk.study_file(name="spring", candidates=["challenger"], **dates))
    write_price_files(desk.folder, RECENT)
    write_forecast_files(desk.folder, CLOSES, ORIGIN, "challenger")

    def run(command, *more):
        command, _, piped = command.partition(" < ")
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(desk.folder)
            given = (desk.folder / piped).read_bytes() if piped else None
            result = CliRunner().invoke(main, [*shlex.split(command), *more], given, desk.env, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.mark.parametrize("command", commands("outcomes add"))
def test_each_source_of_prices_gives_the_same_closes(run, command):
    rows = csv.DictReader(run(command, "--dry-run").splitlines())
    assert {row["closed_at"]: float(row["close"]) for row in rows} == {show_hour(h): x for h, x in RECENT.items()}


@pytest.mark.parametrize("command", commands("commit"))
def test_each_source_of_forecasts_gives_the_same_rows(run, command):
    rows = list(csv.DictReader(run(command, "--dry-run").splitlines()))
    keys = [(row["model"], row["origin_at"], int(row["horizon_hours"]), row["status"]) for row in rows]
    assert keys == [("challenger", show_hour(ORIGIN), horizon, "") for horizon in HORIZONS]
    expected = steps_of(CLOSES, ORIGIN).set_index("horizon_hours").loc[[*HORIZONS]]
    for column in ("predicted_price", "q10", "q90"):
        assert [float(row[column]) for row in rows] == pytest.approx([*expected[column]], rel=1e-12)


def test_the_audit_runs(run):
    [command] = commands("outcomes audit")
    assert f"{len(RECENT)} bars of btcusd" in run(command)


def test_the_page_lists_every_name_that_is_read():
    unlisted = ("LAYOUTS", "MONTHS", "ROW_COUNTERS")
    found = vars(names) | vars(bar_layouts) | vars(layouts)
    roles = [
        role for name, role in found.items() if isinstance(role, tuple) and name[0] != "_" and name not in unlisted
    ]
    assert {name for role in roles for name in role if f"`{name}`" not in PAGE} == {names.INDEX}


def test_the_page_names_every_producer():
    producers = {re.split("[ ,']", layout.producer)[0] for layout in (*bar_layouts.LAYOUTS, *layouts.LAYOUTS)}
    assert {producer for producer in producers if producer not in PAGE} <= {"this", "people"}


def test_the_table_built_from_timesfms_arrays_is_read(study):
    [code] = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    deciles = 40_000 + np.arange(16 * 9.0).reshape(16, 9)
    output = SimpleNamespace(forecast=deciles[:, 4], quantiles=deciles)
    exec(code, scope := {"pd": pd, "context": None, "forecaster": SimpleNamespace(predict=lambda *_, **__: output)})
    rows = study.read(scope["table"], origin=show_hour(FIRST_ORIGIN)).rows["new"]
    assert rows.values.tolist() == deciles[np.array(HORIZONS) - 1][:, [4, 0, 4, 8]].tolist()
