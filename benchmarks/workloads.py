"""Seeded ledgers and files to measure on."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from ledger.drafts.forecasts import draft_forecasts
from ledger.keys import Keyring
from ledger.kinds.forecasts import VALUED
from ledger.kinds.studies import Design
from ledger.record import Ledger
from ledger.rows.columns import Rows
from ledger.times import show_hour
from ledger.tlog.policy import Quorum
from ledger.trust.receipts import make_receipt

HORIZONS = np.array([2, 4, 8, 16])
PROGRAM = str(Path(sys.executable).with_name("ledger"))
ENVIRONMENT = os.environ | {"LEDGER": "ledger.db", "LEDGER_HOME": "home", "LEDGER_KEY": ""}
HISTORY = 744
LAST_ORIGIN = 473_352  # the start of 2024, so that even decades of origins are in the past


def timed(command: list[str], **options: object) -> tuple[float, float]:
    """The wall seconds and peak megabytes of a whole process."""
    probe = Path(__file__).with_name("probe.py")
    result = subprocess.run([sys.executable, probe, *command], check=True, stdout=subprocess.PIPE, **options)
    seconds, megabytes = json.loads(result.stdout)
    return seconds, megabytes


def stamps(hours: np.ndarray) -> np.ndarray:
    return np.datetime_as_string(hours.astype("datetime64[h]"), "s", "UTC")


class Workload:
    """A ledger with a random walk and one registered study, under the starting protocol."""

    def __init__(self, folder: Path, origins: int, candidates: int = 1) -> None:
        folder.mkdir()
        self.folder, self.random = folder, np.random.default_rng(origins)
        self.models = [f"model{number}" for number in range(candidates + 1)]
        self.origins = np.arange(LAST_ORIGIN - origins, LAST_ORIGIN) + 1
        hours = np.arange(self.origins[0] - HISTORY, LAST_ORIGIN + HORIZONS.max() + 1)
        self.closes = (40_000 * np.exp(self.random.normal(0, 0.004, len(hours)).cumsum())).round(2)
        pyarrow.csv.write_csv(pa.table({"closed_at": stamps(hours), "close": self.closes}), folder / "prices.csv")
        for command in ("init", "protocol new p.json", "protocol freeze p.json", "outcomes add prices.csv --series s"):
            self.run(command)
        for model in self.models:
            self.run(f"model register {model}")
        with self.ledger() as ledger, ledger.snapshot() as snapshot:
            digest = snapshot.entry(1).body.terms.sha256
        plan = {
            "name": "bench",
            "protocol_sha256": digest,
            "phase": "backtest",
            "series": "s",
            "history_from": show_hour(hours[0]),
            "first_origin": show_hour(self.origins[0]),
            "last_origin": show_hour(LAST_ORIGIN),
            "champion": self.models[0],
            "candidates": self.models[1:],
        }
        (folder / "study.json").write_text(json.dumps(plan))
        self.run("study register study.json")

    def ledger(self) -> Ledger:
        return Ledger(self.folder / "ledger.db", Keyring(self.folder / "home"))

    def run(self, command: str) -> tuple[float, float]:
        return timed([PROGRAM, *command.split()], cwd=self.folder, env=ENVIRONMENT)

    @contextmanager
    def witnessed(self) -> Iterator[None]:
        """With `ledger witness serve` on loopback, cosigning every write."""
        options = {"cwd": self.folder, "env": ENVIRONMENT, "text": True, "stderr": subprocess.DEVNULL}
        key = subprocess.check_output([PROGRAM, "witness", "init", "--log", self.ledger().log.text], **options)
        with subprocess.Popen([PROGRAM, "witness", "serve", "--port=0"], stdout=subprocess.PIPE, **options) as server:
            try:
                self.run(f"witness add {key} {server.stdout.readline().split()[-1]}")
                yield
            finally:
                server.terminate()

    def prove(self, indexes: list[int]) -> float:
        """The seconds that whole receipts take through the library."""
        with self.ledger().snapshot() as snapshot:
            started = time.perf_counter()
            for index in indexes:
                make_receipt(snapshot, index, Quorum())
            return time.perf_counter() - started

    def values(self, start: int, stop: int) -> np.ndarray:
        """A price and three quantiles for each key of these origins."""
        closes = self.closes[HISTORY + start : HISTORY + stop].repeat(len(HORIZONS))
        centres = closes * np.exp(self.random.normal(0, 0.002, len(closes)))
        return np.outer(centres, [1, 0.99, 1, 1.01]).round(2)

    def commit_file(self, model: str, start: int, stop: int) -> tuple[float, float]:
        columns = {
            "origin_at": stamps(self.origins[start:stop].repeat(len(HORIZONS))),
            "horizon_hours": np.tile(HORIZONS, stop - start),
            **dict(zip(["predicted_price", "q10", "q50", "q90"], self.values(start, stop).T, strict=True)),
        }
        pyarrow.csv.write_csv(pa.table(columns), self.folder / "forecasts.csv")
        return self.run(f"commit forecasts.csv --study bench --model {model}")

    def commit_hourly(self, origins: int) -> float:
        """One durable entry for each model and origin, through the library. Returns the seconds taken."""
        width = len(HORIZONS)
        values, marks = self.values(0, origins), np.full(width, VALUED, np.uint8)
        with self.ledger() as ledger:
            with ledger.snapshot() as snapshot:
                design = Design.of(snapshot.state, "bench")
            started = time.perf_counter()
            for keys in np.arange(origins * width).reshape(-1, width):
                rows = Rows(keys, marks, values[keys], {})
                for model in self.models:
                    ledger.write("team", partial(draft_forecasts, design, {model: rows}, None))
            return time.perf_counter() - started
