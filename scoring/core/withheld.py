"""The worst case of a live study: how it would read if all that may have been withheld had gone against a candidate.

An operator can refuse an oracle's values or a champion's forecasts, and a team can skip keys or keep rounds shut.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache, cached_property, reduce
from itertools import chain
from typing import Self

import numpy as np

from ledger.study.confirmation import no_change_baseline
from ledger.study.rows import Flags, Floats, Ints

from .analysis import Analysis, row_forecasts
from .doubted_scales import DoubtedScales
from .hindsight import Hindsight
from .look_tests import beyond_allowance, share_of_loss
from .losses import LARGEST_LOSS, Forecast, loss_of
from .observations import at_ticks, firsts

_REACH = 2  # how far an absent outcome may lie from a comparator's point, in its root mean squared errors


class WorstCase:
    """The worst case of a study's first so many rounds."""

    def __init__(
        self,
        analysis: Analysis,
        rounds: int | None = None,
        early: Floats | None = None,
        *,
        doubts_history: bool = False,
        as_reader: bool = False,
        in_hindsight: bool = False,
    ) -> None:
        """With `as_reader`, a forecast must be proven to the reader's own policy too. No verdict may rest on that.

        `early` and `in_hindsight` choose its `DoubtedScales`.
        """
        self._given, self._design = analysis, analysis.design
        self._as_reader = as_reader
        self._rounds, self._planned = rounds or len(analysis.outcomes), analysis.observed.planned.copy()
        self._planned[self._rounds :] = False
        self._absent = self._planned & np.isnan(analysis.outcomes)
        self._hindsight = Hindsight(analysis, self._rounds, doubts_history=doubts_history)
        self._scales = DoubtedScales(analysis, self._rounds, early, in_hindsight=in_hindsight)
        self.champions_gaps = cache(self._champions_gaps)

    @classmethod
    def under_each_scale(cls, analysis: Analysis, rounds: int | None = None, early: Floats | None = None) -> list[Self]:
        """Return the worst cases of a study under protocol version 3, all of which a candidate must pass."""
        first, second = cls(analysis, rounds, early), cls(analysis, rounds, in_hindsight=True)
        return [first, second] if second._scales.need_hindsight else [first]

    def differs(self, candidate: str) -> bool:
        """Return whether anything that bears on a candidate may have been withheld."""
        withheld = [self._absent, self._hidden(candidate), self.champions_gaps(candidate)]
        if self._design.by_round and self._design.gates_direction:
            is_usable = self._given.predictions[candidate].scored & ~self._unproven(candidate)
            withheld.append(self._planned & ~is_usable)
        skips = (self._skips(candidate, each) for each in map(self._design.model_behind, self._design.comparators))
        return any(each.any() for each in chain(withheld, skips)) or self._reads_gaps or self._hindsight.doubts_training

    @cached_property
    def analysis(self) -> Analysis:
        """The analysis whose scales and baselines read no value that the operator could have picked."""
        return self._analysis_of(self._given.observed.grid) if self._reads_gaps else self._given

    @cached_property
    def _reads_gaps(self) -> bool:
        return self._hindsight.differs or self._scales.replacements is not None

    def _analysis_of(self, grid: Floats) -> Analysis:
        given, derive = self._given, self._hindsight.baselines if self._design.by_round else None
        scale_grid, scales = given.for_scales.grid, self._scales.replacements
        return Analysis(
            self._design, grid, given.standing, keeps=False, scale_grid=scale_grid, scales=scales, derive=derive
        )

    def stakes(self, candidate: str, comparator: str) -> Floats:
        """Return all that a candidate is charged against a comparator, by horizon."""
        stakes = self.stakes_by_key(candidate, comparator).sum(axis=(0, 1))
        return np.asarray(stakes + self._hindsight.regret(comparator))

    def stakes_by_key(self, candidate: str, comparator: str) -> Floats:
        """Return the most weighted loss that it could have lost out of sight, by round, series and horizon."""
        hidden, cube = self._hidden(candidate), self._design.keys.cube
        stakes = self._stakes_at(self._planned if hidden.any() else self._absent, candidate, comparator).reshape(cube)
        stakes = self._scales.at_heaviest(stakes, self.analysis.series_factors)
        # A hidden round is as bold as the others. Each weighs as much as it stakes, so copies do not dilute bets.
        boldness = stakes.sum(axis=(1, 2))
        usual = np.einsum("r,rsh->sh", boldness, stakes) / (boldness.sum() or 1)
        stakes = stakes * self._absent.reshape(cube)
        stakes[hidden] = np.maximum(stakes[hidden], usual)
        gaps = self.champions_gaps(candidate) * (comparator == self._design.champion)
        if (shares := gaps + self._hindsight.lacks_source(comparator)).any():  # in which it may have been perfect
            stakes += self._own_loss(self.analysis, candidate) * shares.reshape(cube)
            # With neither the champion's forecast nor the candidate's loss, nothing bounds their difference.
            is_known = self._given.predictions[candidate].scored | (self._lacks_only_last_known & ~hidden[:, None])
            standing = self._given.standing[candidate]
            keys = np.append(standing.forecast_keys, standing.versions.keys)
            stakes.flat[keys[((gaps > 0) & ~is_known).flat[keys]]] = LARGEST_LOSS
        if self._design.target.scale_window and self._absent.any():
            theirs, ours = (self.analysis.losses[each]["point"].reshape(cube) for each in (comparator, candidate))
            stakes += self._scales.reweighted_gain(theirs - ours, self.analysis.series_factors)
        return np.asarray(stakes + self._skips(candidate, comparator))

    def _skips(self, candidate: str, comparator: str) -> Floats:
        """Return what a candidate loses where it shows no proven forecast, if it counts as having no skill there.

        A few keys can hold most of a horizon's loss, and a team would gladly tie there, or spoil its seal.
        """
        given, cube, plainest = self._given, self._design.keys.cube, no_change_baseline(self._design)
        skipped = self._planned.copy()
        skipped.flat[given.standing[candidate].opened_keys] = False
        skipped |= self._planned & self._unproven(candidate)
        if not (skipped.any() and plainest in given.predictions):
            return np.zeros(cube)
        planned, analysis = self._planned.reshape(cube), self.analysis
        usual, theirs = map(analysis.weighted_loss, (plainest, comparator))
        unseen = self._stakes_at(skipped & self._absent, plainest, comparator).reshape(cube)
        unseen = self._scales.at_heaviest(unseen, analysis.series_factors)
        deficits, skipped = np.nan_to_num(usual - theirs).clip(0) + unseen, skipped.reshape(cube)
        shares = (_shares_by_horizon(np.nan_to_num(each) * planned + unseen, skipped) for each in (usual, theirs))
        return np.asarray(skipped * deficits * beyond_allowance(np.maximum(*shares), self._design))

    def _own_loss(self, analysis: Analysis, candidate: str) -> Floats:
        """Return a candidate's weighted losses. Where it has none or no proof, it counts as having no skill at best."""
        loss, plainest = analysis.weighted_loss(candidate), no_change_baseline(self._design)
        if plainest in analysis.predictions:
            lacks = np.isnan(loss) | self._unproven(candidate).reshape(loss.shape)
            loss = np.where(lacks, np.fmax(loss, analysis.weighted_loss(plainest)), loss)
        return np.asarray(np.nan_to_num(loss))

    def _unproven(self, model: str) -> Flags:
        given = self._given
        return np.asarray(given.unproven(model) & (given.predictions[model].unproven | self._as_reader))

    def _champions_gaps(self, candidate: str) -> Floats:
        """Return the share of each key in which the champion may have been perfect, and kept out by the operator.

        Those are the keys at which it has no forecast, beyond the allowance for outages. At the last look, a champion
        that stopped for good leaves the finding to the rounds before, or else it would have a free veto.
        """
        design, given, planned = self._design, self._given, self._planned.copy()
        if not (champion := given.standing.get(design.champion)):
            return np.zeros(planned.shape)
        is_early = self._rounds < len(planned)
        opened = champion.opened_keys
        planned[self._rounds if is_early else opened.max(initial=-1) // design.keys.per_round + 1 :] = False
        gaps = planned.copy()
        gaps.flat[opened if is_early else champion.forecast_keys] = False
        if not gaps.any():
            return np.zeros(gaps.shape)
        # The operator may have held all the unproven ones back too, and picked the gaps once it knew their outcomes.
        held_back = gaps | (self._unproven(design.champion) & planned)
        held_back, planned, gaps = (each.reshape(design.keys.cube) for each in (held_back, planned, gaps))
        # Elsewhere no stand-in counts, since a skipped key could then make the allowance as large as all real losses.
        own = np.where(held_back, self._own_loss(given, candidate), np.nan_to_num(given.weighted_loss(candidate)))
        shares = np.maximum(
            *(_shares_by_horizon(each, held_back) for each in (planned.astype(np.float64), own * planned))
        )
        if (plainest := no_change_baseline(design)) in given.predictions:
            usual = given.weighted_loss(plainest)[: self._rounds]
            shares = np.maximum(shares, share_of_loss(held_back, planned, usual, design))
        return np.asarray(gaps * beyond_allowance(shares, design)).reshape(self._planned.shape)

    def _hidden(self, candidate: str) -> Flags:
        """Flag the rounds in which a forecast of the candidate stands or might, and cannot be told."""
        standing, hidden = self._given.standing[candidate], np.zeros(self._planned.shape, bool)
        hidden.flat[standing.rows.keys[standing.unopened]] = True
        return np.asarray((hidden & self._planned).any(axis=1))

    def _stakes_at(self, keys: Flags, model: str, comparator: str) -> Floats:
        """Return the largest difference in loss that any outcome gives at some keys, and NaN without a forecast.

        Where several versions might stand and no outcome can tell the worst, each of them is tried.
        """
        stakes, at = np.full(keys.shape, np.nan), np.nonzero(keys)
        if not keys.any():
            return stakes
        stakes[at] = self._stakes_of(lambda each: _taken(each.predictions[model].forecast, at), at, comparator)
        if standing := self._given.standing.get(model):
            rows = standing.versions.take((keys & self._absent).flat[standing.versions.keys])
            if len(rows):
                at = np.unravel_index(rows.keys, keys.shape)
                found = self._stakes_of(lambda each: row_forecasts(each.observed, self._design, rows), at, comparator)
                np.fmax.at(stakes, at, found)
        return stakes

    def _stakes_of(self, forecasts: Callable[[Analysis], Forecast], at: tuple[Ints, ...], comparator: str) -> Floats:
        """Return the stakes of the forecasts at some keys, which may depend on how the gaps are bridged."""
        design, whole = self._design, self._bridged.predictions[comparator].forecast
        ours, theirs = forecasts(self._bridged), _taken(whole, at)
        if design.target.is_event:
            outcomes = [np.zeros(len(ours.point)), np.ones(len(ours.point))]
        elif loss_of(design).inputs == "quantiles":
            outcomes = [*theirs.quantiles.T]  # the difference can peak only where the comparator's loss bends
        else:
            reach = _REACH * _root_mean_square(whole.point - self._given.outcomes)[at[1]]
            outcomes = [theirs.point - reach, theirs.point + reach]

        def loss(forecast: Forecast, outcome: Floats) -> Floats:
            with np.errstate(over="ignore"):
                return np.asarray(np.minimum(loss_of(design).function(forecast, outcome), LARGEST_LOSS))

        stakes: Floats = reduce(np.fmax, (loss(ours, each) - loss(theirs, each) for each in outcomes))
        # A comparator may have been perfect if it starts from an absent value, or was refused along with the outcome.
        if not (blind := self._lacks_last_known[at] | (self._absent[at] & np.isnan(stakes))).any():
            return stakes
        if design.target.is_event:
            own = np.fmax(*(loss(ours, each) for each in outcomes))
        else:
            own = np.fmax(*(loss(forecasts(each), each.outcomes[at]) for each in (self._bridged, self._bridged_back)))
        return np.where(blind, np.where(self._lacks_only_last_known[at], own, np.fmax(stakes, own)), stakes)

    @cached_property
    def _lacks_last_known(self) -> Flags:
        """Flag the keys that lack it. An event's forecasts and their stake do not rest on it."""
        values, keys = self._given.observed, self._absent & (not self._design.target.is_event)
        return np.isnan(at_ticks(values.grid, values.last_known)).repeat(len(values.horizons), axis=1) & keys

    @cached_property
    def _lacks_only_last_known(self) -> Flags:
        return self._lacks_last_known & ~np.isnan(self._given.observed.targets)

    @cached_property
    def _bridged(self) -> Analysis:
        """The analysis in which the value before fills each gap, so that it keeps the forecasts of all keys."""
        values = self._given.observed
        return self._analysis_of(np.where(np.isnan(values.carried), firsts(values.grid, 1), values.carried))

    @cached_property
    def _bridged_back(self) -> Analysis:
        """Likewise with the value after, since an operator can make a gap start at the value that its team forecast."""
        later = replace(self._given.observed, grid=self._given.observed.grid[::-1]).carried[::-1]
        return self._analysis_of(np.where(np.isnan(later), self._bridged.observed.grid, later))


def _taken(forecast: Forecast, at: tuple[Ints, ...]) -> Forecast:
    return Forecast(forecast.point[at], forecast.quantiles[at], forecast.levels)


def _shares_by_horizon(amounts: Floats, keys: Flags) -> Floats:
    return np.asarray((amounts * keys).sum(axis=(0, 1)) / amounts.sum(axis=(0, 1)).clip(1 / LARGEST_LOSS))


def _root_mean_square(errors: Floats) -> Floats:
    """Return it for each column, or 0 if that has no errors."""
    squares = np.square(errors.clip(-LARGEST_LOSS, LARGEST_LOSS))
    return np.asarray(np.sqrt(np.nansum(squares, axis=0) / (~np.isnan(errors)).sum(axis=0).clip(1)))
