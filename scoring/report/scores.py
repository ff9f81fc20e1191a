"""A model's scores, key by key and then averaged. They describe it on its own keys, and compare it with nothing."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice

import numpy as np

from ledger.study.rows import Column, Flags, Floats, Ints

from ..core.analysis import Analysis
from ..core.losses import (
    LARGEST_LOSS,
    Forecast,
    absolute_error,
    brier_score,
    log_score,
    point_or_median,
    squared_error,
    weighted_interval_score,
)
from ..core.naive import history_scale

WIS_PARTS = ("overprediction", "underprediction", "dispersion")
BELOW = "below_"  # and a level: whether the outcome was at most that quantile
_KEYS_AT_ONCE = 1 << 14  # so that their scores are made in the processor's cache
_Keys = Ints | slice
_ForecastOf = Callable[[str], Forecast]


class Scores:
    """The scores of a study's models. `unproven` has the keys, by model, at which it can at best tie."""

    def __init__(self, analysis: Analysis, weights: Floats, unproven: dict[str, Flags], yardsticks: list[str]) -> None:
        """An unproven forecast is held to the first of `yardsticks`, after its own model, that has the key."""
        self._analysis, self._unproven, self._yardsticks = analysis, unproven, yardsticks
        self._weights, self._scales = (
            np.broadcast_to(by_series[:, None], analysis.design.keys.cube).ravel()
            for by_series in (weights, history_scale(analysis.for_scales, analysis.design).clip(1 / LARGEST_LOSS))
        )

    def means(self, model: str, by: str = "", most: int | None = None) -> dict[str, Floats]:
        """Return the first scores' means, over all keys or `by` "s" for series or "h" for horizon, or else NaN."""
        design, sums = self._analysis.design, dict[str, Floats]()
        scored, count = np.flatnonzero(self._analysis.predictions[model].scored), design.keys.cube["rsh".find(by)]
        forecast_of = cache(self._forecast)
        for keys in np.array_split(scored, len(scored) // _KEYS_AT_ONCE + 1):
            groups = (design.keys.horizon_place if by == "h" else design.keys.series_place)(keys) if by else None
            weights = self._weights[keys] if design.weights else None
            is_run = len(keys) and keys[-1] - keys[0] < len(keys)  # and so needs no copy
            found = self._proven(model, slice(keys[0], keys[-1] + 1) if is_run else keys, forecast_of)
            for name, values in islice(found, most):
                sums[name] = sums.get(name, 0) + _sums(values, weights, groups, count)
        with np.errstate(invalid="ignore"):
            means = {name: np.asarray(total / weight) for name, (total, weight) in sums.items()}
        return means | ({"rmse": np.sqrt(means["rmse"])} if "rmse" in means else {})

    def mean_loss(self, model: str, by: str) -> Floats:
        return self.means(model, by, 1)["loss"]

    def losses(self, model: str) -> Iterator[tuple[str, Floats]]:
        """Yield each named loss by round, series and horizon, as it was forecast, whether or not that is proven."""
        found = islice(self._by_key(model, slice(None), self._forecast, only_losses=True), 1, None)
        cube = self._analysis.design.keys.cube
        return (("mse" if name == "rmse" else name, values.reshape(cube)) for name, values in found)

    def _forecast(self, model: str) -> Forecast:
        return self._analysis.predictions[model].forecast

    def _proven(self, model: str, keys: _Keys, forecast_of: _ForecastOf) -> Iterator[tuple[str, Floats]]:
        """Yield each score by key, with an unproven one no better than its yardstick's."""
        if model not in self._unproven:
            yield from self._by_key(model, keys, forecast_of)
            return
        ours, theirs = dict(self._by_key(model, keys, forecast_of)), dict[str, Floats]()
        after = self._yardsticks.index(model) + 1 if model in self._yardsticks else 0
        for yardstick in reversed(self._yardsticks[after:]):
            found = self._proven(yardstick, keys, forecast_of)
            theirs = {n: np.where(np.isnan(x), theirs.get(n, x), x) for n, x in found}
        for name, values in ours.items():
            if name in WIS_PARTS or name.startswith(BELOW):  # neither is a loss, so each follows its forecast
                held = np.where(ours["wis"] >= theirs["wis"], values, theirs[name])
            else:
                held = (np.minimum if name.startswith("coverage") else np.maximum)(values, theirs[name])
            yield name, np.where(self._unproven[model].ravel()[keys] & ~np.isnan(values), held, values)

    def _by_key(
        self, model: str, keys: _Keys, forecast_of: _ForecastOf, *, only_losses: bool = False
    ) -> Iterator[tuple[str, Floats]]:
        analysis, design = self._analysis, self._analysis.design
        yield "loss", analysis.weighted_loss_at(model, keys) / self._weights[keys]
        whole, outcomes, target = forecast_of(model), analysis.outcomes.ravel()[keys], design.target
        by_level = np.moveaxis(whole.quantiles, -1, 0).reshape(-1, whole.point.size)
        by_level = by_level[:, keys] if isinstance(keys, slice) else by_level.take(keys, axis=1)
        forecast = Forecast(whole.point.ravel()[keys], by_level.T, whole.levels)
        if target.is_event:
            yield "brier", brier_score(forecast, outcomes)
            yield "log_score", log_score(forecast, outcomes)
            return
        if forecast.levels:
            # Where it is the primary loss it is known already, unless it was cut down to LARGEST_LOSS.
            wis = analysis.primary_losses(model)[keys]
            if design.loss != "wis" or (wis >= LARGEST_LOSS).any():
                quantiles = forecast.quantiles.clip(-LARGEST_LOSS, LARGEST_LOSS)
                wis = weighted_interval_score(forecast._replace(quantiles=quantiles), outcomes)
            yield "wis", wis
            yield from () if only_losses else _quantile_scores(forecast, outcomes)
        point = Forecast(point_or_median(forecast).clip(-LARGEST_LOSS, LARGEST_LOSS))
        yield "mae", (errors := absolute_error(point, outcomes))
        yield "rmse", squared_error(point, outcomes)  # until its mean is taken
        if target.transform != "log_return":  # where no change is 0, and so always scores 200
            yield "smape", 200 * errors / np.maximum(np.abs(outcomes) + np.abs(point.point), 5e-324)
        yield "mase", errors / self._scales[keys]


def _sums(values: Column, weights: Floats | None, groups: Ints | None, count: int) -> Floats:
    """Return the weighted total of the values that are not NaN, and that of their weights, in all or by group."""
    if weights is None and groups is None:
        total = np.count_nonzero(values) if values.dtype == bool else values.sum()
        if total == total:
            return np.array([total, len(values)], float)
    given = ~np.isnan(values) * (1.0 if weights is None else weights)
    both = np.where(given, values, 0) * given, given
    return np.array([each.sum() if groups is None else np.bincount(groups, each, count) for each in both])


def _quantile_scores(forecast: Forecast, outcomes: Floats) -> Iterator[tuple[str, Column]]:
    """Yield the parts of WIS, the coverage of each central interval, and whether each quantile held the outcome.

    Overprediction is what the quantiles up to the median lose by lying above the outcome, and underprediction is its
    mirror. Dispersion is the intervals' weighted width. They are defined where the levels pair up around 0.5.

    Source: Bracher, Ray, Gneiting and Reich (2021), "Evaluating epidemic forecasts in an interval format".
    """
    levels = np.array(forecast.levels)
    pairs = np.argwhere(np.triu(np.abs(levels[:, None] + levels - 1) < 1e-9, 1)).tolist()
    above = forecast.quantiles.T.clip(-LARGEST_LOSS, LARGEST_LOSS, order="C")
    above -= outcomes
    if 2 * len(pairs) + (0.5 in forecast.levels) == len(levels):
        lower = (1 + np.sign(0.5 - levels)) / len(levels)  # the median counts half on each side
        half = (len(levels) + 1) // 2
        widths = 2 * np.sign(levels - 0.5) * np.minimum(levels, 1 - levels) / len(levels)
        dispersion = np.einsum("l,lk", widths, above)  # NaN if any quantile is absent, as the others must be too
        yield "overprediction", np.einsum("l,lk", lower[:half], np.maximum(above[:half], 0)) + 0 * dispersion
        yield "underprediction", 0 * dispersion - np.einsum("l,lk", lower[:half], np.minimum(above[::-1][:half], 0))
        yield "dispersion", dispersion
    is_below, absent = above >= 0, np.isnan(above)
    has_all = not absent.any()

    def known(flags: Flags, *places: int) -> Column:
        return flags if has_all else np.where(absent[[*places]].any(axis=0), np.nan, flags)  # flags are quick to count

    for low, high in reversed(pairs):
        yield f"coverage_{100 * (levels[high] - levels[low]):.6g}", known((above[low] <= 0) & is_below[high], low, high)
    for place, level in enumerate(forecast.levels):
        yield f"{BELOW}{level}", known(is_below[place], place)
