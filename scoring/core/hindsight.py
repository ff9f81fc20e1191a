"""Baselines that are fitted to a live study's own outcomes, where the values that they should read are not all there.

An operator can weaken a baseline by refusing chosen values, and a referee by giving it no history. Neither can weaken
one that is fitted to the very outcomes on which it is scored.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from ledger.entries.design import Design
from ledger.entries.terms_v3 import DRIFT, NO_CHANGE, SEASONAL
from ledger.study.rows import Flags, Floats, Ints

from .analysis import Analysis
from .losses import Forecast
from .naive import is_raised_to_zero, leads_of, naive_forecasts, ranks_of, seasonal_lags
from .observations import Observations, at_ticks


class Hindsight:
    """Refits the comparators that are baselines, in each stretch of rounds and series whose window lacks a value."""

    def __init__(self, analysis: Analysis, rounds: int) -> None:
        self._given, self._rounds, design = analysis, rounds, analysis.design
        self._leads = leads_of(analysis.observed)
        compared = {*map(design.model_behind, design.comparators)} if design.by_round else set()
        self._compared = [name for name in design.baselines if name in compared]

    @property
    def differs(self) -> bool:
        """Whether any comparator lacks a value that it would have read."""
        return any(any(self._stretches(name)) or self.lacks_source(name).any() for name in self._compared)

    def lacks_source(self, model: str, observed: Observations | None = None) -> Flags:
        """Flag the keys at which a model should repeat an earlier season's value that the log lacks."""
        observed, design = observed or self._given.observed, self._given.design
        lacks = np.zeros(design.keys.cube, bool)
        if model == SEASONAL:
            sources = observed.last_known[:, None] + self._leads - seasonal_lags(self._leads, design)
            is_absent = np.isnan(at_ticks(observed.grid, sources)) & (sources >= 0)[..., None]
            lacks[: self._rounds] = is_absent.transpose(0, 2, 1)[: self._rounds]
        return np.asarray(lacks.reshape(observed.planned.shape) & observed.planned)

    def baselines(self, observed: Observations, design: Design) -> tuple[Mapping[str, Forecast], dict[str, int]]:
        """Return the baselines of these values, with the frequency, drift and quantiles of the study's own outcomes."""
        logged, wins = naive_forecasts(observed, design)
        return logged | {name: self._refitted(name, logged, observed) for name in self._compared}, wins

    def _refitted(self, name: str, logged: Mapping[str, Forecast], observed: Observations) -> Forecast:
        given, design = self._given, self._given.design
        cube, starts, errors = design.keys.cube, np.zeros(given.outcomes.shape), given.outcomes
        if not design.target.is_event:
            plain = NO_CHANGE if name == DRIFT else name
            starts, errors = logged[plain].point, errors - given.predictions[plain].forecast.point
        starts, errors = starts.reshape(cube), np.where(self.lacks_source(name), np.nan, errors).reshape(cube)
        values = np.concatenate([logged[name].point[..., None], logged[name].quantiles], axis=-1)
        by_key = values.reshape(*cube, -1)
        for stretch, series in self._stretches(name):
            for lead in np.unique(self._leads[stretch]):
                among, places = np.nonzero(self._leads[stretch] == lead)
                keys = stretch[among, None], series, places[:, None]
                by_key[keys] = starts[keys][..., None] + _fitted(errors[keys], design, has_drift=name == DRIFT)
        values = np.maximum(values, 0) if is_raised_to_zero(design) else values
        values[self.lacks_source(name, observed)] = np.nan
        return Forecast(values[..., 0], values[..., 1:], logged[name].levels)

    def _stretches(self, name: str) -> Iterator[tuple[Ints, Ints]]:
        """Yield stretches of rounds that are at most a window long, each with the series whose windows lack a value."""
        observed, design = self._given.observed, self._given.design
        if not (design.learns_baseline or name == DRIFT):
            return
        known, window = observed.last_known[: self._rounds], design.baseline_window
        lags, span = seasonal_lags(self._leads, design) if name == SEASONAL else self._leads, np.ptp(known) + 1
        places = (known - known[0]) * -(-span // window) // span
        for stretch in np.split(np.arange(self._rounds), np.flatnonzero(np.diff(places)) + 1):
            first, last = known[stretch[0]] - window + 1 - lags[stretch].max(), known[stretch[-1]]
            if (lacks := np.isnan(observed.grid[max(first, 0) : last + 1]).any(axis=0) | (first < 0)).any():
                yield stretch, np.flatnonzero(lacks)


def _fitted(errors: Floats, design: Design, *, has_drift: bool) -> Floats:
    """Return what to add to a point, for a point and then each quantile, by series. `errors` run by key and series."""
    totals, counts = np.nansum(errors, axis=0), (~np.isnan(errors)).sum(axis=0)
    if design.target.is_event:
        return np.asarray((totals + 1) / (counts + 2))[:, None]
    drift, shares = totals / counts.clip(1) * has_drift, 2 * np.array([0.5, *design.levels]) - 1
    sizes = np.take_along_axis(np.sort(np.abs(errors - drift), axis=0).T, ranks_of(shares, counts), axis=1)
    return np.asarray(drift[:, None] + np.sign(shares) * np.nan_to_num(sizes))
