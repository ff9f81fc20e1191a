"""Baselines that are fitted to a live study's own outcomes, as far as the values that their windows lack allow.

An operator can weaken a baseline by refusing chosen values, and a referee by giving it no history. Both have little
hold on one that is fitted to the very outcomes on which it is scored.
"""

from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np

from ledger.entries.design import Design
from ledger.entries.terms import STRONGEST_SIMPLE, WARM_UP_HOURS
from ledger.entries.terms_v3 import DRIFT, NO_CHANGE, SEASONAL
from ledger.study.rows import Flags, Floats, Ints

from .analysis import Analysis
from .losses import Forecast
from .naive import lags_of, leads_of, learnt_range, least_forecasts, naive_forecasts, ranked
from .observations import Observations, at_ticks

_LEAST_ROUNDS = 100  # in a stretch, or its fit would know each outcome nearly by heart


class Hindsight:
    """Refits the comparators that are baselines, in a study's first so many rounds."""

    def __init__(self, analysis: Analysis, rounds: int, *, doubts_history: bool = False) -> None:
        self._given, self._rounds, design = analysis, rounds, analysis.design
        self._leads, self._doubts_history = leads_of(analysis.observed), doubts_history
        compared = {*map(design.model_behind, design.comparators)} if design.by_round else set()
        self._compared = [name for name in design.baselines if name in compared]
        self.regret = cache(self._regret)  # which is the same for every candidate

    @property
    def differs(self) -> bool:
        """Whether any comparator lacks a value that it would have read."""
        return any(self._lacks_window(name) or self.lacks_source(name).any() for name in self._compared)

    def lacks_source(self, model: str, observed: Observations | None = None) -> Flags:
        """Flag the keys at which a model should repeat an earlier season's value that the log lacks."""
        observed, design = observed or self._given.observed, self._given.design
        if not (design.by_round or model in self._given.standing):  # an hourly baseline then makes no forecast
            return np.asarray(~self._given.predictions[model].scored & ~np.isnan(self._given.outcomes))
        lacks = np.zeros(design.keys.cube, bool)
        if model == SEASONAL:
            sources = observed.last_known[:, None] + self._leads - lags_of(model, self._leads, design)
            is_absent = np.isnan(at_ticks(observed.grid, sources)) & (sources >= 0)[..., None]
            lacks[: self._rounds] = is_absent.transpose(0, 2, 1)[: self._rounds]
        return np.asarray(lacks.reshape(observed.planned.shape) & observed.planned)

    def baselines(self, observed: Observations, design: Design) -> tuple[Mapping[str, Forecast], dict[str, int]]:
        """Return the baselines of these values, each of which learns from the study's own outcomes."""
        if observed.grid is self._given.observed.grid:
            logged = {name: self._given.predictions[name].forecast for name in design.baselines}
        else:
            logged, _ = naive_forecasts(observed, design)
        found = dict(logged)
        for name in self._compared:
            if (learnt := self._learnt.get(name)) is None:
                values = np.concatenate([logged[name].point[..., None], logged[name].quantiles], axis=-1)
            else:
                values = learnt + (0 if design.target.is_event else logged[_plain(name)].point[..., None])
                values = np.maximum(values, least_forecasts(observed, design).reshape(len(values), -1, 1))
            values[self.lacks_source(name, observed)] = np.nan
            found[name] = Forecast(values[..., 0], values[..., 1:], design.levels)
        return found, {}

    @cached_property
    def doubts_training(self) -> bool:
        """Whether the operator may have bent the closes from which the hourly baselines learn."""
        values = self._given.observed
        has_gaps = bool(np.isnan(values.grid[: values.origins[-1]]).any())
        return not self._given.design.by_round and (has_gaps or self._doubts_history)

    @cached_property
    def _interpolated(self) -> Analysis:
        """The hourly baselines with a straight line across each gap, where their own rule sees a halt and a leap."""
        closes = self._given.observed.values
        hours, known = np.arange(len(closes)), np.flatnonzero(~np.isnan(closes))
        line = np.exp(np.interp(hours, known, np.log(closes[known])))
        return Analysis(self._given.design, np.where(np.isnan(closes), line, closes)[:, None], {}, keeps=False)

    def _regret(self, comparator: str) -> Floats:
        """Return what an hourly baseline lost to the best that it might have been, by horizon."""
        given, design = self._given, self._given.design
        if comparator in given.standing or not self.doubts_training:
            return np.zeros(len(design.horizons))
        logged, pool = given.losses[comparator]["point"], design.pool if comparator == STRONGEST_SIMPLE else ()
        models = sorted({comparator, *pool})
        regrets = [logged - each.losses[model]["point"] for each in (given, self._interpolated) for model in models]
        # The first rounds read the doubted history, which could make the best member lose enormously there.
        regrets += [each[WARM_UP_HOURS:] for each in regrets if len(each) > WARM_UP_HOURS]
        totals = (np.nansum(each, axis=0) * (len(logged) / len(each)) for each in regrets)
        return np.asarray(max(totals, key=np.sum).clip(0))

    def _lacks_window(self, name: str) -> bool:
        observed, design = self._given.observed, self._given.design
        known, lags = observed.last_known[: self._rounds], lags_of(name, self._leads, design)
        first = known[0] - design.baseline_window + 1 - lags.max()
        learns = design.learns_baseline or name == DRIFT
        return learns and bool(first < 0 or np.isnan(observed.grid[first : known[-1] + 1]).any())

    @cached_property
    def _learnt(self) -> dict[str, Floats]:
        """What each baseline with a gap in its window adds to its plain point, for a point and each quantile."""
        return {name: self._refitted(name) for name in self._compared if self._lacks_window(name)}

    def _refitted(self, name: str) -> Floats:
        given, design = self._given, self._given.design
        errors = given.outcomes - (0 if design.target.is_event else given.predictions[_plain(name)].forecast.point)
        errors = np.where(self.lacks_source(name), np.nan, errors).reshape(design.keys.cube)
        learnt = np.zeros((*design.keys.cube, 1 + len(design.levels)))
        for stretch in self._stretches():
            for lead in np.unique(self._leads[stretch]):
                among, places = np.nonzero(self._leads[stretch] == lead)
                keys = stretch[among], slice(None), places
                learnt[keys] = _fitted(errors[keys], design, has_drift=name == DRIFT)
        least, most = learnt_range(name, given.observed, design)
        np.fmin(np.fmax(learnt, least, out=learnt), most, out=learnt)
        learnt[..., 1:] *= np.sign(2 * np.array(design.levels) - 1)
        learnt[..., 1:] += learnt[..., :1]
        return learnt.reshape(*given.outcomes.shape, -1)

    def _stretches(self) -> list[Ints]:
        """Split the rounds into runs that are at most a window long, as far as each has rounds enough."""
        span = int(np.ptp(self._given.observed.last_known[: self._rounds]))
        windows = span // self._given.design.baseline_window + 1
        return np.array_split(np.arange(self._rounds), min(windows, max(self._rounds // _LEAST_ROUNDS, 1)))


def _plain(name: str) -> str:
    """Return the baseline whose point is this one's without what it learns."""
    return NO_CHANGE if name == DRIFT else name


def _fitted(errors: Floats, design: Design, *, has_drift: bool) -> Floats:
    """Return a frequency or a drift, and then each quantile's spread, by series. `errors` run by key and series."""
    counts = (~np.isnan(errors)).sum(axis=0)
    centres = np.zeros(len(counts))
    if design.target.is_event or (has_drift and design.loss == "squared_error"):
        centres = np.nansum(errors, axis=0) / counts.clip(1)
    elif has_drift:
        centres = ranked(errors, np.array([0.5]), counts)[:, 0]
    return np.column_stack([centres, ranked(np.abs(errors - centres), 2 * np.array(design.levels) - 1, counts)])
