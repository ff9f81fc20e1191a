"""A scratch folder with its own ledger and keys, driven through the command line."""

import csv
import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from ledger.cli.group import main
from ledger.client.local import FileAccess
from ledger.keys import Keyring
from ledger.times import show_hour

START = 473_352  # 2024-01-01T00:00:00Z, in hours
FIRST_ORIGIN = START + 744
HORIZONS = (2, 4, 8, 16)


def random_walk(hours, seed=0):
    steps = np.random.default_rng(seed).normal(0, 0.005, hours)
    return dict(enumerate((40_000 * np.exp(steps.cumsum())).round(2).tolist(), START))


def forecast(offset=0, horizon=2, price=40_000.0, **columns):
    """A row for the origin that lies `offset` hours after the first."""
    origin = show_hour(FIRST_ORIGIN + offset)
    return {"origin_at": origin, "horizon_hours": horizon, "predicted_price": price, **columns}


class Desk:
    oracle = None  # the member who logs outcomes, if that is not the founder

    def __init__(self, folder):
        self.folder = Path(folder)
        self.path, self.home = self.folder / "ledger.db", self.folder / "home"
        self.env = {"LEDGER": str(self.path), "LEDGER_HOME": str(self.home), "LEDGER_KEY": ""}

    def run(self, *args, code=0):
        """Run a command in this process, and require its exit code."""
        if self.oracle and args[:2] == ("outcomes", "add"):
            args = "--key", self.oracle, *args
        result = CliRunner().invoke(main, [*map(str, args)], env=self.env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    def json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def refused(self, *args):
        """The message of a refusal, which must leave the file's bytes as they were."""
        gc.disable()  # to collect a connection that a test left open would move its log into the file
        try:
            before = self.path.read_bytes()
            message = self.run(*args, code=2).stderr
            assert self.path.read_bytes() == before
        finally:
            gc.enable()
        return message

    def spawn(self, *args, prefix=(), **options):
        """Start the installed command as a process."""
        command = [*prefix, Path(sys.executable).with_name("ledger"), *map(str, args)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(command, env=os.environ | self.env, cwd=self.folder, text=True, **pipes | options)

    def ledger(self, key="default", **options):
        return FileAccess(self.path, Keyring(self.home), key, **options)

    def file(self, name, content):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def csv(self, name, rows):
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list({column: None for row in rows for column in row}))
            writer.writeheader()
            writer.writerows(rows)
        return self.folder / name

    def prices_file(self, closes):
        return self.csv("prices.csv", [{"closed_at": show_hour(hour), "close": x} for hour, x in closes.items()])

    def add_prices(self, closes, *options):
        return self.run("outcomes", "add", self.prices_file(closes), "--series", "btcusd", *options)

    def protocol(self):
        """The hourly protocol of version 1, with few replicates."""
        path = self.folder / "starting.json"
        if not path.exists():
            self.run("protocol", "new", path, "--schema-version=1")
        document = json.loads(path.read_text())
        document["uncertainty"]["replicates"] = 500
        return document

    def freeze(self, document):
        return self.json("protocol", "freeze", self.file("protocol.json", json.dumps(document)))["protocol_sha256"]

    def study_file(self, origins=48, **fields):
        """A live study of under 30 days is declared exploratory, or it could not be registered."""
        plan = {
            "name": "trial",
            "protocol_sha256": fields.get("protocol_sha256") or self.freeze(self.protocol()),
            "phase": "backtest",
            "series": "btcusd",
            "history_from": show_hour(START),
            "first_origin": show_hour(FIRST_ORIGIN),
            "last_origin": show_hour(FIRST_ORIGIN + origins - 1),
            "champion": "old",
            "candidates": ["new"],
            "exploratory": fields.get("phase") == "shadow" and origins < 30 * 24,
        }
        return self.file("study.json", json.dumps(plan | fields))

    def start_study(self, origins=48, closes=None, **fields):
        """Found a ledger with prices, the models `old` and `new`, and the study `trial`."""
        self.closes = closes or random_walk(FIRST_ORIGIN - START + origins + max(HORIZONS))
        self.run("init")
        self.add_prices(self.closes)
        for model in ("old", "new"):
            self.run("model", "register", model)
        self.run("study", "register", self.study_file(origins, **fields))
        return self

    def commit_args(self, rows, model="new", name="forecasts.csv"):
        return "commit", self.csv(name, rows), "--study", "trial", "--model", model

    def commit(self, rows, *options, model="new", code=0):
        return self.run(*self.commit_args(rows, model), *options, code=code)

    def under_way(self, study="trial", models=("old", "new")):
        """With just enough committed for a backtest to be published."""
        for model in models:
            self.run(
                "commit",
                "--abstain=not yet",
                f"--origin={show_hour(FIRST_ORIGIN + 9)}",
                "--study",
                study,
                "--model",
                model,
            )
        return self

    def hire_oracle(self):
        """From now on a member who owns no model logs the outcomes, so that a candidate needs no second source."""
        self.run("init")
        self.enrol("oracle", "oracle")
        self.oracle = "oracle"

    def enrol(self, name, *roles):
        public = self.run("key", "new", name).stdout.strip()
        self.run("member", "add", name, public, *(f"--role={role}" for role in roles))
