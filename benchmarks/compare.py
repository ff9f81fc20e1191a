"""`ledger compare` and `ledger import` beside polars, utilsforecast and arch, on the same seeded files.

Prints a Markdown table. The peers check nothing, and derive neither baselines nor relative skill.
"""

import argparse
import compileall
import json
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

import polars as pl
from seeded_contests import HUB_LEVELS, RETAIL_LEVELS, TARGET, Contest

from ledger import scoring
from ledger.scoring.report.best_set import LEVEL, REPLICATES

LEDGER, PROBE = Path(sys.executable).with_name("ledger"), Path(__file__).with_name("probe.py")

# The peers' programs. Each is given `path` and `levels`.
_START = "import numpy as np, polars as pl\nfrom utilsforecast.losses import mae, mqloss, rmse, smape\n"
_READ_WIDE = "frame = pl.read_parquet(path)\n"
_MQLOSS_OF_WIDE = """
models = [name.split("-")[0] for name in frame.columns if name.endswith("-ql0.5")]
losses = mqloss(frame, {model: [f"{model}-ql{level}" for level in levels] for model in models}, np.array(levels))
print(losses.select(models).mean())
"""
_READ_LONG = "rows = pl.read_parquet(path)\n"
_READ_HUB = f"""
types = {{"location": pl.String, "output_type_id": pl.String, "value": pl.Float64}}
files = pl.scan_csv(f"{{path}}/model-output/*/*.csv", schema_overrides=types, include_file_paths="file")
truth = pl.read_csv(f"{{path}}/target-data/target-hospital-admissions.csv", schema_overrides={{"location": pl.String}})
truth = truth.select("location", target_end_date="date", observed="value")
rows = files.filter(target={TARGET!r}, output_type="quantile").drop("target", "output_type").collect()
folders = {{file: file.split("/")[-2] for file in rows["file"].unique()}}
rows = rows.with_columns(model_id=pl.col("file").replace_strict(folders))
"""
_PIVOT = """
keys = [name for name in ("model_id", "location", "reference_date", "target_end_date", "observed") if name in rows]
frame = rows.pivot("output_type_id", index=keys, values="value")
"""
_JOIN = 'frame = frame.join(truth, on=["location", "target_end_date"])\n'
_MQLOSS_OF_LONG = """
columns = {"id_col": "model_id", "target_col": "observed", "cutoff_col": "reference_date"}
losses = mqloss(frame, {"loss": [*map(str, levels)]}, np.array(levels), **columns)
losses = losses.pivot("model_id", index="reference_date", values="loss").rename({"reference_date": "cutoff"})
models = losses.columns[1:]
print(losses.select(models).mean())
"""
_MCS = f"""
from arch.bootstrap import MCS
by_round = losses.group_by("cutoff").agg(pl.col(models).mean()).sort("cutoff").select(models)
best = MCS(by_round.to_numpy(), size={1 - LEVEL:.2f}, reps={REPLICATES}, seed=1)
best.compute()
print(best.included)
"""
_READ_CSV = "frame = pl.read_csv(path)\n"
_EVALUATE = """
from utilsforecast.evaluation import evaluate
print(evaluate(frame, [mae, rmse, smape], frame.columns[4:], agg_fn="mean"))
"""

Timing = tuple[float, float]  # seconds and peak megabytes
Row = tuple[str, Timing, str, Timing]  # the work and what it is set beside, each with its timing


class Bench:
    def __init__(self, folder: Path, runs: int, scale: float) -> None:
        self._folder, self._runs, self._scale = folder, runs, scale

    def quantiles(self) -> Iterator[Row]:
        contest = Contest(self._scaled(100), 145, range(1, 7), days=7)

        def long() -> pl.DataFrame:
            return pl.concat(contest.long(n, HUB_LEVELS).with_columns(model_id=pl.lit(f"m{n}")) for n in range(5))

        for layout, table, program in (
            ("wide", lambda: contest.wide(5, HUB_LEVELS), _READ_WIDE + _MQLOSS_OF_WIDE),
            ("long", long, _READ_LONG + _PIVOT + _MQLOSS_OF_LONG),
        ):
            path = self._made(f"{layout}.parquet", lambda path, table=table: table().write_parquet(path))
            ours, theirs = self._in_turn(_compare(path), _peer(program + _MCS, path, HUB_LEVELS))
            work = f"`compare`, {len(contest.keys) * 5 * len(HUB_LEVELS):,} quantiles, {layout} Parquet"
            yield work, ours, "polars, `mqloss` and `MCS`", theirs

    def hub(self) -> Iterator[Row]:
        contest = Contest(self._scaled(53), 27, range(-1, 4), days=7)
        path = self._made("hub", lambda path: contest.write_hub(path, 54))
        peer = _peer(_READ_HUB + _PIVOT + _JOIN + _MQLOSS_OF_LONG, path, HUB_LEVELS)
        ours, theirs, imported = self._in_turn(_compare(path), peer, lambda: _import(path))
        sizes = [file.stat().st_size for file in path.glob("model-output/*/*")]
        work = f"`compare`, a hub season of {len(sizes):,} CSV files and {sum(sizes) >> 20:,} MB"
        yield work, ours, "polars and `mqloss`", theirs
        yield "`import` of that season", imported, "`compare` on it", ours

    def retail(self) -> Iterator[Row]:
        def made(series: int) -> Path:
            contest = Contest(series, 2, range(1, 29), days=1, every=28)
            return self._made(f"{series}.parquet", lambda path: contest.wide(3, RETAIL_LEVELS).write_parquet(path))

        series = self._scaled(30_000)
        whole, (seconds, megabytes) = self._in_turn(_compare(made(series)), _compare(made(series // 10)))
        work = f"`compare`, {series:,} daily series, 2 rounds, 28 horizons, 9 levels, 3 models"
        yield work, whole, "10 × the time of a tenth", (10 * seconds, megabytes)

    def points(self) -> Iterator[Row]:
        for series, rounds, horizons in ((10, 8, 7), (self._scaled(30_000), 2, 28)):
            table = Contest(series, rounds, range(1, horizons + 1), days=1, every=horizons).wide(5, [0.5])
            table = table.rename(lambda name: name.removesuffix("-ql0.5")).with_columns(pl.col("^m.*$").round(3))
            path = self._made(f"points-{series}.csv", table.write_csv)
            ours, theirs = self._in_turn(_compare(path), _peer(_READ_CSV + _EVALUATE, path, []))
            yield f"`compare`, {len(table):,} rows of 5 points, CSV", ours, "polars and `evaluate`", theirs
            exec(_START, names := {"frame": table, "print": id})
            ours, theirs = (
                (median(timeit.repeat(call, number=1, repeat=self._runs + 1)[1:]), 0)
                for call in (lambda table=table: scoring.compare(table), lambda names=names: exec(_EVALUATE, names))
            )
            yield "The same, as a call on a polars frame", ours, "`evaluate`", theirs

    def _scaled(self, series: int) -> int:
        return max(round(series * self._scale), 2)

    def _made(self, name: str, write: Callable[[Path], object]) -> Path:
        if not (path := self._folder / f"{self._scale:g}-{name}").exists():
            write(path)
        return path

    def _in_turn(self, *works: Callable[[], Timing]) -> list[Timing]:
        """Return each one's medians. They take turns, so that a busy moment slows all alike."""
        runs = [[work() for work in works] for _ in range(self._runs)]
        return [(median(x for x, _ in own), median(x for _, x in own)) for own in zip(*runs, strict=True)]


def _process(*command: object, **how: object) -> Timing:
    return json.loads(subprocess.check_output([sys.executable, PROBE, *map(str, command)], **how))


def _compare(path: Path) -> Callable[[], Timing]:
    return lambda: _process(LEDGER, "compare", path)


def _peer(program: str, path: Path, levels: list[float]) -> Callable[[], Timing]:
    return lambda: _process(sys.executable, "-c", f"path, levels = {str(path)!r}, {levels}\n{_START}{program}")


def _import(path: Path) -> Timing:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        outside = {name: value for name, value in os.environ.items() if not name.startswith("LEDGER")}
        how = {"cwd": folder, "env": outside | {"LEDGER_HOME": f"{folder}/home"}}
        _process(LEDGER, "init", **how)
        return _process(LEDGER, "import", path, "--study", "season", **how)


def _show(seconds: float, megabytes: float) -> str:
    return f"{seconds:.3g} s" + (f", {megabytes:,.0f} MB" if megabytes else "")


def main() -> None:
    parts = ["quantiles", "hub", "retail", "points"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=parts, help=f"any of {', '.join(parts)}")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--scale", type=float, default=1, help="the share of the series to make")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the files for next time")
    given = parser.parse_args()
    for folder in ("cli", "ledger", "scoring"):  # as pip has done for the peers
        compileall.compile_dir(Path(__file__).parents[1] / folder, quiet=1)
    print("| Work | Time and memory | Beside | Its time and memory | Speed against it |")
    print("|---|--:|---|--:|--:|")
    with tempfile.TemporaryDirectory() as temporary:
        (folder := (given.keep or Path(temporary)).resolve()).mkdir(exist_ok=True)
        for part in given.parts:
            for work, ours, peer, theirs in getattr(Bench(folder, given.runs, given.scale), part)():
                cells = (work, _show(*ours), peer, _show(*theirs), f"{theirs[0] / ours[0]:.3g}×")
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
