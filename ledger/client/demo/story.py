"""The steps of the demo."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from ledger.entries.outcomes import Closes, close_records
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.errors import RefusedError, located
from ledger.ingest.bars import read_prices
from ledger.ingest.documents import read_protocol
from ledger.ingest.options import Label, PriceOptions
from ledger.ingest.trust_files import File
from ledger.times import show_hour

from .market import simulated_closes
from .models import CANDIDATES, CHAMPION, forecasts
from .stage import Narrator, Stage, print_plainly

_HISTORY_HOURS = 32 * 24
_FEWEST_ORIGINS, _MOST_ORIGINS = 2 * 24, 365 * 24
_MODELS = (CHAMPION, *CANDIDATES)


def run_demo(
    folder: File | None = None,
    *,
    prices: File | None = None,
    label: Label | None = None,
    timezone: str | None = None,
    narrate: Narrator = print_plainly,
) -> Path:
    """Run a whole study in a new folder, ledger-demo by default, and return the path of its report.

    `prices` is a file of real hourly closes, in place of a simulated market. `narrate(kind, text)` is given each
    "comment", "command" and "output" in turn. Raises RefusedError if the folder is not empty or the prices are too
    few, and UnavailableError if a command fails.
    """
    closes = _real_closes(Path(prices), label, timezone) if prices else simulated_closes()
    study = "real" if prices else "simulated"
    stage = Stage(None if folder is None else Path(folder), narrate)
    if prices:
        stage.say(f"The closes are from {prices}. Three small models forecast them, each from past prices alone.")
    else:
        stage.say("This market is SIMULATED, with a daily rhythm planted in it. It says nothing about real prices.")
    stage.enter()

    stage.say("1. Make a ledger, and freeze the rules.")
    stage.run("init")
    stage.run("protocol", "new", "protocol.json")
    stage.run("protocol", "freeze", "protocol.json")
    terms = read_protocol(stage.folder / "protocol.json").terms
    assert isinstance(terms, ProtocolTermsV3)

    stage.say("2. Log the prices, then register the models and a backtest. The demo writes the files.")
    stage.write_csv("prices.csv", close_records(closes))
    stage.run("outcomes", "add", "prices.csv", "--series", study)
    for model in _MODELS:
        stage.run("model", "register", model.__name__)
    origins = _write_study(stage, study, closes, terms)
    stage.run("study", "register", "study.json")

    stage.say("3. Commit each model's forecasts.")
    for model in _MODELS:
        file = f"{model.__name__}.csv"
        stage.write_csv(file, forecasts(model, closes, origins, terms.horizons, terms.estimands.interval.quantiles))
        stage.run("commit", file, "--study", study, "--model", model.__name__)

    stage.say("4. Anyone with the file can verify it, with no key.")
    stage.run("verify")

    stage.say("5. Cheat: in a copy, pin the last model's forecasts on its rival.")
    _edit_a_copy(stage)
    stage.run("verify", "--ledger", "edited.db", expect=1)

    stage.say(f"6. The edit was caught. Score the untouched ledger, on the {study} market.")
    stage.run("report", study, "--output", "report.html")
    stage.run("score", study)
    return (stage.folder / "report.html").resolve()


def _real_closes(file: Path, label: Label | None, timezone: str | None) -> Closes:
    """The newest stretch that the demo can use."""
    closes = read_prices(file, PriceOptions(label=label, timezone=timezone)).closes
    with located(file):
        start = max(closes) - _HISTORY_HOURS - _MOST_ORIGINS
        closes = {hour: close for hour, close in closes.items() if hour >= start}
        if max(closes) - min(closes) < _HISTORY_HOURS + _FEWEST_ORIGINS:
            raise RefusedError(f"the demo needs {(_HISTORY_HOURS + _FEWEST_ORIGINS) // 24} days of hourly closes")
    return closes


def _write_study(stage: Stage, name: str, closes: Closes, terms: ProtocolTermsV3) -> range:
    origins = range(min(closes) + _HISTORY_HOURS, max(closes) - max(terms.horizons) + 1)
    plan = {
        "name": name,
        "protocol_sha256": terms.sha256,
        "phase": "backtest",
        "dataset": name,
        "history_from": show_hour(min(closes)),
        "first_origin": show_hour(origins[0]),
        "last_origin": show_hour(origins[-1]),
        "champion": CHAMPION.__name__,
        "candidates": [model.__name__ for model in CANDIDATES],
    }
    (stage.folder / "study.json").write_text(json.dumps(plan, indent=2) + "\n")
    return origins


def _edit_a_copy(stage: Stage) -> None:
    edit = (
        "DROP TRIGGER no_update; UPDATE entries SET body = replace(body, 'trend_chaser', 'hour_of_day') "
        "WHERE position = (SELECT max(position) FROM entries)"
    )
    stage.show("cp ledger.db edited.db")
    shutil.copy(stage.folder / "ledger.db", stage.folder / "edited.db")
    stage.show(f'sqlite3 edited.db "{edit}"')
    with closing(sqlite3.connect(stage.folder / "edited.db")) as copy:
        copy.executescript(edit)
