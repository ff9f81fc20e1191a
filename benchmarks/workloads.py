"""Seeded ledgers and files to measure on."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import copy
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.csv

import ledger
from ledger.study.protocol_texts import hourly_protocol
from ledger.study.starting_points import starting_document
from ledger.times import HOUR, show_hour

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
    """A ledger with a random walk and the study `bench`, under the starting protocol. With witnesses, a shadow study.

    A folder that an earlier run finished is used as it is.
    """

    def __init__(
        self,
        folder: Path,
        origins: int,
        candidates: int = 1,
        witnesses: list[str] | None = None,
        version: int = 1,
        last_origin: int = LAST_ORIGIN,
    ) -> None:
        self.version = version  # of the protocol
        self.folder, self.path, self.random = folder, folder / "ledger.db", np.random.default_rng(origins)
        self.models = [f"model{number}" for number in range(candidates + 1)]
        self.origins = np.arange(last_origin - origins, last_origin) + 1
        hours = np.arange(self.origins[0] - HISTORY, last_origin + HORIZONS.max() + 1)
        self.closes = (40_000 * np.exp(self.random.normal(0, 0.004, len(hours)).cumsum())).round(2)
        self.is_new = not (folder / "finished").exists()
        if self.is_new:
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            before_it_began = patch("ledger.times.now", lambda: int(self.origins[0] - 1) * HOUR)
            with before_it_began if witnesses is not None else nullcontext():
                self._found(hours[:HISTORY] if witnesses is not None else hours, witnesses)

    def _found(self, hours: np.ndarray, witnesses: list[str] | None) -> None:
        (self.folder / "protocol.json").write_text(
            hourly_protocol() if self.version == 1 else json.dumps(starting_document())
        )
        with self.open() as book:
            book.init()
            self._protocol = book.freeze_protocol(self.folder / "protocol.json").body.terms.sha256
            if self.version == 1:
                book.add_prices(pa.table({"closed_at": stamps(hours), "close": self.closes[: len(hours)]}), "s")
            else:
                book.add_outcomes(pa.table({"time": stamps(hours), "s": self.closes[: len(hours)]}), "s")
            for model in self.models:
                book.register_model(model)
        live = {"phase": "shadow", "witnesses": witnesses} if witnesses is not None else {"phase": "backtest"}
        if witnesses is not None and self.version == 3 and (len(self.origins) < 120 * 24 or not witnesses):
            live["exploratory"] = True
        self.register("bench", len(self.origins), len(self.models) - 1, **live)

    def register(self, name: str, origins: int, candidates: int, **fields: object) -> None:
        plan = {
            "name": name,
            "protocol_sha256": self._protocol,
            "series": "s",
            "history_from": show_hour(self.origins[0] - HISTORY),
            "first_origin": show_hour(self.origins[0]),
            "last_origin": show_hour(self.origins[origins - 1]),
            "champion": self.models[0],
            "candidates": self.models[1 : candidates + 1],
        }
        (self.folder / "study.json").write_text(json.dumps(plan | fields))
        with ledger.Ledger(self.open().access, warns=False) as book:
            book.register_study(self.folder / "study.json")

    def finished(self) -> "Workload":
        (self.folder / "finished").touch()
        return self

    def copied_to(self, folder: Path, *, keeps: bool = False) -> "Workload":
        """So that what a benchmark writes is not there for the next. `keeps` takes an earlier copy as it is."""
        other = copy(self)
        other.folder, other.path = folder, folder / "ledger.db"
        if not keeps:
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(self.folder, folder)
        return other

    def open(self, where: str | None = None) -> ledger.Ledger:
        return ledger.open(where or self.path, home=self.folder / "home", key="default")

    def run(self, command: str, **settings: str) -> tuple[float, float]:
        return timed([PROGRAM, *command.split()], cwd=self.folder, env=ENVIRONMENT | settings)

    @contextmanager
    def serving(self, *command: str) -> Iterator[str]:
        """Yields the URL of a server on loopback."""
        options = {"cwd": self.folder, "env": ENVIRONMENT, "text": True, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([PROGRAM, *command, "--port=0"], stdout=subprocess.PIPE, **options) as server:
            try:
                yield server.stdout.readline().split()[-1]
            finally:
                server.terminate()

    def values(self, start: int, stop: int) -> np.ndarray:
        """A price and three quantiles for each key of these origins."""
        closes = self.closes[HISTORY + start : HISTORY + stop].repeat(len(HORIZONS))
        centres = closes * np.exp(self.random.normal(0, 0.002, len(closes)))
        return np.outer(centres, [1, 0.99, 1, 1.01]).round(2)

    def table(self, start: int, stop: int) -> pa.Table:
        keys = {
            "origin_at": stamps(self.origins[start:stop].repeat(len(HORIZONS))),
            "horizon_hours": np.tile(HORIZONS, stop - start),
        }
        return pa.table(
            keys | dict(zip(["predicted_price", "q10", "q50", "q90"], self.values(start, stop).T, strict=True))
        )

    def commit_file(
        self, model: str, start: int, stop: int, study: str = "bench", **settings: str
    ) -> tuple[float, float]:
        pyarrow.csv.write_csv(self.table(start, stop), self.folder / "forecasts.csv")
        return self.run(f"commit forecasts.csv --study {study} --model {model}", **settings)
