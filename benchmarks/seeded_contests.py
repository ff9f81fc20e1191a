"""Seeded contests, written as their producers write them, for `compare.py`."""

import json
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtri

HUB_LEVELS = [0.01, 0.025, *(np.arange(1, 20) / 20).tolist(), 0.975, 0.99]
RETAIL_LEVELS = [0.005, 0.025, 0.165, 0.25, 0.5, 0.75, 0.835, 0.975, 0.995]
TARGET, CHANGE = "wk inc flu hosp", "wk flu hosp rate change"
_CATEGORIES = ["large_decrease", "decrease", "stable", "increase", "large_increase"]
_START, _HISTORY = np.datetime64("2020-01-04"), 56


class Contest:
    """Counts that wander, and models whose errors grow with their number. Ticks are `days` apart."""

    def __init__(self, series: int, rounds: int, horizons: range, days: int, every: int = 1, seed: int = 1) -> None:
        self._random = random = np.random.default_rng(seed)
        ticks = _HISTORY + rounds * every + horizons[-1]
        self._means = random.lognormal(4, 1, (series, 1)) * np.exp(random.normal(0, 0.05, (series, ticks)).cumsum(1))
        counts, dates = random.poisson(self._means).astype(float), _START + days * np.arange(ticks)
        self.names = pl.Series([f"{number:02}" for number in range(1, series + 1)])
        round_, place, horizon = np.indices((rounds, series, len(horizons))).reshape(3, -1)
        origin, horizon = _HISTORY + round_ * every, horizon + horizons[0]
        self._cells = place, origin + horizon
        keys = {"location": self.names[place], "reference_date": dates[origin], "horizon": horizon}
        self.keys = pl.DataFrame(keys | {"target_end_date": dates[origin + horizon], "observed": counts[self._cells]})
        place, tick = np.indices(counts.shape).reshape(2, -1)
        self.outcomes = pl.DataFrame({"date": dates[tick], "location": self.names[place], "value": counts.ravel()})

    def quantiles(self, model: int, levels: list[float]) -> np.ndarray:
        """Return a model's forecasts by key and level."""
        error = 0.1 + 0.01 * model
        medians = self._means[self._cells] * self._random.lognormal(0, error, len(self.keys))
        return medians[:, None] * np.exp(1.5 * error * ndtri(levels))

    def wide(self, models: int, levels: list[float]) -> pl.DataFrame:
        """Return Nixtla's cross-validation table, with a column for each model and level."""
        table = self.keys.select(unique_id="location", ds="target_end_date", cutoff="reference_date", y="observed")
        for model in range(models):
            columns = zip(levels, self.quantiles(model, levels).T, strict=True)
            table = table.with_columns(pl.Series(f"m{model}-ql{level}", values) for level, values in columns)
        return table.sort("unique_id", "cutoff", "ds")

    def long(self, model: int, levels: list[float]) -> pl.DataFrame:
        """Return a model's rows as the hubverse has them, with one for each quantile."""
        return self.keys[np.arange(len(self.keys)).repeat(len(levels))].with_columns(
            output_type=pl.lit("quantile"),
            output_type_id=np.tile(levels, len(self.keys)),
            value=self.quantiles(model, levels).ravel(),
        )

    def write_hub(self, folder: Path, models: int) -> None:
        """Write a CSV file for each model and round. As in FluSight, some models skip rounds, round their values, or
        also give the chances of a change.
        """
        for name in ("hub-config", "target-data"):
            (folder / name).mkdir(parents=True)
        self.outcomes.write_csv(folder / "target-data/target-hospital-admissions.csv")
        tasks = [self._task(TARGET, "quantile", HUB_LEVELS), self._task(CHANGE, "pmf", _CATEGORIES)]
        round_ = {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks}
        (folder / "hub-config/tasks.json").write_text(json.dumps({"rounds": [round_]}))
        for model in range(models):
            (own := folder / f"model-output/team{model}-model").mkdir(parents=True)
            rows = self.long(model, HUB_LEVELS).with_columns(pl.col("output_type_id").cast(str), target=pl.lit(TARGET))
            if model % 2:
                rows = rows.with_columns(pl.col("value").round(model % 3))
            if not model % 3:
                chances = self.long(model, [0.5] * len(_CATEGORIES)).with_columns(
                    output_type=pl.lit("pmf"),
                    output_type_id=pl.Series(_CATEGORIES * len(self.keys)),
                    value=self._random.dirichlet([1] * len(_CATEGORIES), len(self.keys)).ravel(),
                    target=pl.lit(CHANGE),
                )
                rows = pl.concat([rows, chances])
            for (day,), file in rows.drop("observed").group_by("reference_date", maintain_order=True):
                if model % 5 < 4 or self._random.random() > 0.1:
                    file.write_csv(own / f"{day}-{own.name}.csv")

    def _task(self, target: str, output_type: str, ids: list) -> dict:
        names = ("reference_date", "location", "horizon", "target_end_date")
        values = {name: self.keys[name].unique().sort().cast(str).to_list() for name in names} | {"target": [target]}
        return {
            "task_ids": {name: {"optional": each} for name, each in values.items()},
            "output_type": {output_type: {"output_type_id": {"required": ids}}},
            "target_metadata": [{"target_id": target, "target_keys": {"target": target}, "time_unit": "week"}],
        }
