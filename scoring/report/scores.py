"""A model's scores, key by key and then averaged. They describe it on its own keys, and compare it with nothing."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

import numpy as np

from ledger.study.rows import Flags, Floats

from ..core.analysis import Analysis
from ..core.losses import (
    LARGEST_LOSS,
    Forecast,
    absolute_error,
    brier_score,
    log_score,
    squared_error,
    weighted_interval_score,
)
from ..core.naive import history_scale

WIS_PARTS = ("overprediction", "underprediction", "dispersion")
BELOW = "below_"  # and a level: whether the outcome was at most that quantile


class Scores:
    """The scores of a study's models. `unproven` has the keys, by model, at which it can at best tie."""

    def __init__(self, analysis: Analysis, weights: Floats, unproven: dict[str, Flags], yardsticks: list[str]) -> None:
        """An unproven forecast is held to the first of `yardsticks`, after its own model, that has the key."""
        self._analysis, self._unproven, self._yardsticks = analysis, unproven, yardsticks
        self._weights = weights

    def means(self, model: str, by: str = "") -> dict[str, Floats]:
        """Return each score's mean, over all keys or `by` "s" for series or "h" for horizon. It is NaN without keys."""
        means = {name: self._mean(values, by) for name, values in self._proven(model)}
        return means | ({"rmse": np.sqrt(means["rmse"])} if "rmse" in means else {})

    def mean_loss(self, model: str, by: str) -> Floats:
        return self._mean(next(self._proven(model))[1], by)

    def losses(self, model: str) -> dict[str, Floats]:
        """Return each named loss by round, series and horizon, as it was forecast, whether or not that is proven."""
        cube, found = self._analysis.design.keys.cube, islice(self._by_key(model, only_losses=True), 1, None)
        return {"mse" if name == "rmse" else name: values.reshape(cube) for name, values in found}

    def _mean(self, values: Floats, by: str) -> Floats:
        values = values.reshape(self._analysis.design.keys.cube)
        if not (by or self._analysis.design.weights) and not np.isnan(mean := values.mean()):
            return np.asarray(mean)
        absent, sums = np.isnan(values), f"rsh,s->{by}"
        with np.errstate(invalid="ignore"):
            return np.asarray(
                np.einsum(sums, np.where(absent, 0, values), self._weights) / np.einsum(sums, ~absent, self._weights)
            )

    def _proven(self, model: str) -> Iterator[tuple[str, Floats]]:
        """Yield each score by key, with an unproven one no better than its yardstick's."""
        if model not in self._unproven:
            yield from self._by_key(model)
            return
        ours, theirs = dict(self._by_key(model)), dict[str, Floats]()
        after = self._yardsticks.index(model) + 1 if model in self._yardsticks else 0
        for yardstick in reversed(self._yardsticks[after:]):
            theirs = {n: np.where(np.isnan(x), theirs.get(n, x), x) for n, x in self._proven(yardstick)}
        for name, values in ours.items():
            if name in WIS_PARTS or name.startswith(BELOW):  # neither is a loss, so each follows its forecast
                held = np.where(ours["wis"] >= theirs["wis"], values, theirs[name])
            else:
                held = (np.minimum if name.startswith("coverage") else np.maximum)(values, theirs[name])
            yield name, np.where(self._unproven[model] & ~np.isnan(values), held, values)

    def _by_key(self, model: str, *, only_losses: bool = False) -> Iterator[tuple[str, Floats]]:
        analysis = self._analysis
        forecast, outcomes, target = analysis.predictions[model].forecast, analysis.outcomes, analysis.design.target
        yield "loss", (analysis.weighted_loss(model) / self._weights[:, None]).reshape(outcomes.shape)
        if target.is_event:
            yield "brier", brier_score(forecast, outcomes)
            yield "log_score", log_score(forecast, outcomes)
            return
        if forecast.levels:
            yield from islice(_quantile_scores(forecast, outcomes), 1 if only_losses else None)
        point = Forecast(point_or_median(forecast).clip(-LARGEST_LOSS, LARGEST_LOSS))
        yield "mae", (errors := absolute_error(point, outcomes))
        yield "rmse", squared_error(point, outcomes)  # until its mean is taken
        if target.transform != "log_return":  # where no change is 0, and so always scores 200
            yield "smape", 200 * errors / np.maximum(np.abs(outcomes) + np.abs(point.point), 5e-324)
        yield "mase", errors / self._scales

    @cached_property
    def _scales(self) -> Floats:
        design = self._analysis.design
        return history_scale(self._analysis.observed, design).clip(1 / LARGEST_LOSS).repeat(len(design.horizons))


def point_or_median(forecast: Forecast) -> Floats:
    if 0.5 not in forecast.levels:
        return forecast.point
    return np.where(np.isnan(forecast.point), forecast.quantiles[..., forecast.levels.index(0.5)], forecast.point)


def _quantile_scores(forecast: Forecast, outcomes: Floats) -> Iterator[tuple[str, Floats]]:
    """Yield WIS and its parts, the coverage of each central interval, and whether each quantile held the outcome.

    Overprediction is what the quantiles up to the median lose by lying above the outcome, and underprediction is its
    mirror. Dispersion is the intervals' weighted width. They are defined where the levels pair up around 0.5.

    Source: Bracher, Ray, Gneiting and Reich (2021), "Evaluating epidemic forecasts in an interval format".
    """
    levels = np.array(forecast.levels)
    pairs = np.argwhere(np.triu(np.abs(levels[:, None] + levels - 1) < 1e-9, 1)).tolist()
    above = np.moveaxis(forecast.quantiles, -1, 0).clip(-LARGEST_LOSS, LARGEST_LOSS, order="C") - outcomes
    yield (
        "wis",
        weighted_interval_score(Forecast(forecast.point, np.moveaxis(above, 0, -1), forecast.levels), np.zeros(1)),
    )
    if 2 * len(pairs) + (0.5 in forecast.levels) == len(levels):
        lower = (1 + np.sign(0.5 - levels)) / len(levels)  # the median counts half on each side
        yield "overprediction", np.einsum("l,l...", lower, np.maximum(above, 0))
        yield "underprediction", np.einsum("l,l...", lower[::-1], np.maximum(-above, 0))
        widths = 2 * np.sign(levels - 0.5) * np.minimum(levels, 1 - levels) / len(levels)
        yield "dispersion", np.einsum("l,l...", widths, above)
    blank = 0 * above  # NaN where there is no quantile or no outcome
    for low, high in reversed(pairs):
        covered = (above[low] <= 0) & (above[high] >= 0)
        yield f"coverage_{100 * (levels[high] - levels[low]):.6g}", covered + blank[low] + blank[high]
    for place, level in enumerate(forecast.levels):
        yield f"{BELOW}{level}", (above[place] >= 0) + blank[place]
