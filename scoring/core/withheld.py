"""The worst case of a live study: how it would read if all that may have been withheld had gone against a candidate.

An operator can refuse an oracle's values or a champion's forecasts, and a team can keep its last rounds shut.
"""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ledger.study.outcomes import needed_ticks
from ledger.study.rows import Flags, Floats

from .analysis import Analysis
from .losses import LARGEST_LOSS, Forecast, loss_of

_REACH = 2  # how far an absent outcome may lie from a comparator's point, in its root mean squared errors


class WorstCase:
    """The worst case of a study's first so many rounds. `registered` flags the values that were logged before it."""

    def __init__(self, analysis: Analysis, registered: Flags | None = None, rounds: int | None = None) -> None:
        self._given, self._design, self._registered = analysis, analysis.design, registered
        self._rounds, self._planned = rounds or len(analysis.outcomes), analysis.observed.planned.copy()
        self._planned[self._rounds :] = False
        self._absent = self._planned & np.isnan(analysis.outcomes)

    def differs(self, candidate: str) -> bool:
        """Return whether anything that bears on a candidate may have been withheld."""
        withheld = self._absent, self._hidden(candidate), self._champions_gaps(candidate)
        return any(each.any() for each in withheld) or bool(self._firm_values)

    @cached_property
    def analysis(self) -> Analysis:
        """The analysis whose scales and baselines read no value that the operator could have picked."""
        given, design = self._given, self._design
        if not self._firm_values:
            return given
        grid, scale_grid = given.observed.grid, given.for_scales.grid
        for_scales, for_baselines = self._firm_values
        if design.target.scale_window:
            scale_grid = np.where(for_scales, grid, np.nan)
        if design.learns_baseline:
            grid = np.where(for_baselines, grid, np.nan)
            ticks = np.flatnonzero(self._needed)  # the window grows, so that it holds as many values as before
            window = math.ceil(design.baseline_window * (ticks[-1] - ticks[0] + 1) / len(ticks))
            design = replace(design, baseline_window=window)
        return Analysis(design, grid, given.standing, keeps=False, scale_grid=scale_grid)

    def stakes(self, candidate: str, comparator: str) -> Floats:
        """Return the most weighted loss that a candidate could have lost to a comparator out of sight, by horizon."""
        hidden, cube = self._hidden(candidate), self._design.keys.cube
        stakes = self._stakes_at(self._planned if hidden.any() else self._absent, candidate, comparator).reshape(cube)
        stakes = np.nan_to_num(stakes * self.analysis.series_factors[..., None]).clip(0, LARGEST_LOSS)
        # A hidden round is as bold as the others. Each weighs as much as it stakes, so copies do not dilute bets.
        boldness = stakes.sum(axis=(1, 2))
        usual = np.einsum("r,rsh->sh", boldness, stakes) / (boldness.sum() or 1)
        stakes = stakes * self._absent.reshape(cube)
        stakes[hidden] = np.maximum(stakes[hidden], usual)
        if comparator == self._design.champion and (shares := self._champions_gaps(candidate)).any():
            stakes += np.nan_to_num(self.analysis.weighted_loss(candidate)) * shares.reshape(stakes.shape)
        return np.asarray(stakes.sum(axis=(0, 1)))

    def _champions_gaps(self, candidate: str) -> Floats:
        """Return the share of each key in which the champion may have been perfect, and kept out by the operator.

        Those are the candidate's keys that it lacks before its last forecast, beyond the allowance for outages. A
        champion that stops for good leaves the finding to the rounds before, or else it would have a free veto.
        """
        design, given, gaps = self._design, self._given, np.zeros(self._planned.shape, bool)
        if design.by_round and (champion := given.standing.get(design.champion)):
            keys = champion.rows.keys[champion.late_by == 0]
            gaps[: keys.max(initial=-1) // design.keys.per_round + 1] = True
            gaps.flat[keys] = False
            gaps &= self._planned & given.predictions[candidate].scored
        return gaps * max(1 - design.rules.max_unusable * self._planned.sum() / max(gaps.sum(), 1), 0.0)

    def _hidden(self, candidate: str) -> Flags:
        """Flag the rounds in which a forecast of the candidate stands or might, and cannot be told."""
        standing, hidden = self._given.standing[candidate], np.zeros(self._planned.shape, bool)
        hidden.flat[standing.rows.keys[standing.unopened]] = True
        return np.asarray((hidden & self._planned).any(axis=1))

    def _stakes_at(self, keys: Flags, candidate: str, comparator: str) -> Floats:
        """Return the largest difference in loss that any outcome gives at some keys, and NaN without both forecasts."""
        design, forecasts = self._design, [self._bridged.predictions[each].forecast for each in (candidate, comparator)]
        ours, theirs = (Forecast(each.point[keys], each.quantiles[keys], each.levels) for each in forecasts)
        if design.target.is_event:
            outcomes = [np.zeros(len(ours.point)), np.ones(len(ours.point))]
        elif loss_of(design).inputs == "quantiles":
            outcomes = [*theirs.quantiles.T]  # the difference can peak only where the comparator's loss bends
        else:
            reach = np.broadcast_to(_REACH * _root_mean_square(forecasts[1].point - self._given.outcomes), keys.shape)
            outcomes = [theirs.point - reach[keys], theirs.point + reach[keys]]
        loss, stakes = loss_of(design).function, np.full(keys.shape, np.nan)
        with np.errstate(over="ignore"):
            for each in outcomes:
                mine, its = (np.minimum(loss(forecast, each), LARGEST_LOSS) for forecast in (ours, theirs))
                stakes[keys] = np.fmax(stakes[keys], mine - its)
        # Where only a round's last known value is absent, the candidate's own loss is known, and is all it can lose.
        if (
            not design.target.is_event
            and (known := keys & self._absent & ~np.isnan(self._given.observed.targets)).any()
        ):
            stakes[known] = np.minimum(stakes, self._bridged.losses[candidate]["point"])[known]
        return stakes

    @cached_property
    def _bridged(self) -> Analysis:
        """The analysis in which a stand-in fills each gap, so that it keeps the forecasts of keys with no outcome."""
        firm, values = self.analysis, self._given.observed
        firsts = np.nan_to_num(np.take_along_axis(values.grid, np.isnan(values.grid).argmin(axis=0)[None], 0), nan=1)
        stand_ins = np.where(np.isnan(values.carried), firsts, values.carried)
        grid = np.where(self._needed[:, None], stand_ins, firm.observed.grid)
        return Analysis(firm.design, grid, firm.standing, keeps=False)

    @cached_property
    def _firm_values(self) -> tuple[Flags, Flags] | None:
        """Flag the values that scales and that baselines may read, unless they may read all.

        A value that a round needs cannot be dropped for free, and one that was registered was there before any outcome.
        """
        if (registered := self._registered) is None:
            return None
        limit, is_absent = self._design.rules.max_missing_outcomes, np.isnan(self._given.observed.grid)
        needed = self._needed[:, None]
        if not (is_absent & ~needed)[: self._given.observed.last_known[self._rounds - 1] + 1].any():
            return None
        if ((registered & is_absent).sum(axis=0) > limit * registered.sum(axis=0)).any():  # as a second source may be
            registered = np.zeros_like(registered)
        spans = len(registered) - registered.argmax(axis=0) - registered[::-1].argmax(axis=0)
        is_unbroken = registered.sum(axis=0) >= (1 - limit) * spans  # or the operator may have kept only some sorts
        return needed | registered, needed | (registered & is_unbroken)

    @cached_property
    def _needed(self) -> Flags:
        return needed_ticks(self._design, self._rounds)


def _root_mean_square(errors: Floats) -> Floats:
    """Return it for each column, or 0 if that has no errors."""
    squares = np.square(errors.clip(-LARGEST_LOSS, LARGEST_LOSS))
    return np.asarray(np.sqrt(np.nansum(squares, axis=0) / (~np.isnan(errors)).sum(axis=0).clip(1)))
