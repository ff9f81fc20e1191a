"""`ledger compare` beside other tools that score the same file, as whole processes and as calls on a loaded frame.

The peers give only mean scores: no baselines, checks, relative skill or best set.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from ledger import scoring

MODELS = ["a", "b", "c", "d", "e"]
LEVELS = [50, 80, 95]
# Series, rounds, horizons, and whether there are intervals.
SIZES = {"small": (10, 8, 7, False), "large": (30_000, 2, 28, False), "quantiles": (3_000, 4, 14, True)}

_UTILSFORECAST = """
from utilsforecast import losses
from utilsforecast.evaluation import evaluate
bands = {"level": LEVELS} if "a-lo-50" in frame.columns else {}
metrics = [losses.mae, losses.rmse, losses.smape, *([losses.mqloss, losses.coverage] if bands else [])]
evaluate(frame, metrics, MODELS, agg_fn="mean", **bands)
"""
_SCORINGRULES = """
import numpy as np, scoringrules
y = frame["y"].to_numpy()
for model in MODELS:
    for level in LEVELS:
        low, high = (frame[f"{model}-{side}-{level}"].to_numpy() for side in ("lo", "hi"))
        scoringrules.interval_score(y, low, high, 1 - level / 100).mean(), np.mean((low <= y) & (y <= high))
    np.abs(frame[model].to_numpy() - y).mean()
"""
PEERS = {
    "utilsforecast on pandas": ("pandas", _UTILSFORECAST),
    "utilsforecast on polars": ("polars", _UTILSFORECAST),
    "scoringrules on polars": ("polars", _SCORINGRULES),
}


def table(series: int, rounds: int, horizons: int, has_intervals: bool) -> pd.DataFrame:
    random = np.random.default_rng(1)
    place, round_, horizon = np.indices((series, rounds, horizons)).reshape(3, -1)
    origins, y = np.datetime64("2020-01-01") + round_ * horizons, random.poisson(20, len(place)).astype(float)
    columns = {"unique_id": np.char.add("s", place.astype(str)), "ds": origins + horizon + 1, "cutoff": origins, "y": y}
    for size, model in enumerate(MODELS, 2):
        columns[model] = point = (y + random.normal(0, size, len(y))).round(3)
        for level in LEVELS if has_intervals else ():
            columns |= {f"{model}-{side}-{level}": point + sign * level / 8 for side, sign in (("lo", -1), ("hi", 1))}
    return pd.DataFrame(columns)


def best_of(runs: int, work: Callable[[], object]) -> str:
    """Return the least time on the clock, and the least on the processor, which other work disturbs less."""

    def now() -> np.ndarray:
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return np.array([time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime])

    times = []
    for _ in range(runs):
        started = now()
        work()
        times.append(now() - started)
    return "{:.3g} s ({:.3g})".format(*np.min(times, axis=0))


def measure(name: str, path: Path, runs: int) -> None:
    def process(*command: object) -> str:
        return best_of(runs, lambda: subprocess.run([*map(str, command)], check=True, capture_output=True))

    (frame := table(*SIZES[name])).to_csv(path, index=False)
    ours = process(Path(sys.executable).with_name("ledger"), "compare", path)
    print(f"| {name}, {len(frame):,} rows | ledger | {ours} | {best_of(runs, lambda: scoring.compare(frame))} |")
    for peer, (library, code) in PEERS.items():
        if code is _SCORINGRULES and not SIZES[name][3]:
            continue
        load = f"import {library}; MODELS, LEVELS = {MODELS}, {LEVELS}; frame = {library}.read_csv({str(path)!r})\n"
        exec(load, names := {})
        called = best_of(runs, lambda code=code, names=names: exec(code, names))
        print(f"| | {peer} | {process(sys.executable, '-c', load + code)} | {called} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", default=list(SIZES), help=f"any of {', '.join(SIZES)}")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    print("| Table | Tool | Process, from CSV (CPU) | Call, on a frame (CPU) |\n|---|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.sizes:
            measure(name, Path(folder) / "table.csv", given.runs)


if __name__ == "__main__":
    main()
