"""The worst case of a live study: how it would read if all that may have been withheld had gone against a candidate.

An operator can refuse an oracle's values or a champion's forecasts, and a team can keep its last rounds shut.
"""

from functools import cached_property

import numpy as np

from ledger.entries.terms_v3 import NO_CHANGE
from ledger.study.outcomes import needed_ticks
from ledger.study.rows import Flags, Floats

from .analysis import Analysis
from .hindsight import Hindsight
from .losses import LARGEST_LOSS, Forecast, loss_of
from .naive import loss_scale
from .observations import Observations

_REACH = 2  # how far an absent outcome may lie from a comparator's point, in its root mean squared errors


class WorstCase:
    """The worst case of a study's first so many rounds. A scale window needs `registered`, as a history has it."""

    def __init__(self, analysis: Analysis, registered: Flags | None = None, rounds: int | None = None) -> None:
        self._given, self._design, self._registered = analysis, analysis.design, registered
        self._rounds, self._planned = rounds or len(analysis.outcomes), analysis.observed.planned.copy()
        self._planned[self._rounds :] = False
        self._absent = self._planned & np.isnan(analysis.outcomes)
        self._hindsight = Hindsight(analysis, self._rounds)

    def differs(self, candidate: str) -> bool:
        """Return whether anything that bears on a candidate may have been withheld."""
        withheld = self._absent, self._hidden(candidate), self._champions_gaps(candidate)
        return any(each.any() for each in withheld) or self._reads_gaps

    @cached_property
    def analysis(self) -> Analysis:
        """The analysis whose scales and baselines read no value that the operator could have picked."""
        return self._analysis_of(self._given.observed.grid) if self._reads_gaps else self._given

    @cached_property
    def _reads_gaps(self) -> bool:
        return self._hindsight.differs or self._scales is not None

    def _analysis_of(self, grid: Floats) -> Analysis:
        given, derive = self._given, self._hindsight.baselines if self._design.by_round else None
        scale_grid, scales = given.for_scales.grid, self._scales
        return Analysis(
            self._design, grid, given.standing, keeps=False, scale_grid=scale_grid, scales=scales, derive=derive
        )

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
        shares = self._champions_gaps(candidate) * (comparator == self._design.champion)
        if (shares := shares + self._hindsight.lacks_source(comparator)).any():  # in which it may have been perfect
            stakes += np.nan_to_num(self.analysis.weighted_loss(candidate)) * shares.reshape(stakes.shape)
        return np.asarray(stakes.sum(axis=(0, 1)))

    def _champions_gaps(self, candidate: str) -> Floats:
        """Return the share of each key in which the champion may have been perfect, and kept out by the operator.

        Those are the candidate's keys that it lacks, beyond the allowance for outages. At the last look, a champion
        that stopped for good leaves the finding to the rounds before, or else it would have a free veto.
        """
        design, given, gaps = self._design, self._given, np.zeros(self._planned.shape, bool)
        if design.by_round and (champion := given.standing.get(design.champion)):
            is_early = self._rounds < len(gaps)
            keys = champion.rows.keys[(champion.late_by == 0) & ~(champion.unopened & is_early)]
            gaps[: self._rounds if is_early else keys.max(initial=-1) // design.keys.per_round + 1] = True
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
        values = self._given.observed
        return self._analysis_of(np.where(np.isnan(values.carried), _firsts(values.grid, 1), values.carried))

    @cached_property
    def _scales(self) -> Floats | None:
        """The scales of a window that read no value which could have been picked, unless the study's own are such.

        Every round has one, or else the few that count could be too few for the tests.
        """
        given, design, rounds = self._given, self._design, self._rounds
        if (registered := self._registered) is None:
            return None
        # A value that a round needs cannot be dropped for free, and one that was registered preceded every outcome.
        grid, needed = given.observed.grid, needed_ticks(design, rounds)[:, None]
        is_absent, scales = np.isnan(grid), (logged := loss_scale(given.observed, design))
        if (is_absent & ~needed)[: given.observed.last_known[rounds - 1] + 1].any():
            lost = (registered & is_absent).sum(axis=0)  # as they may be on a second source
            registered = registered & (lost <= design.rules.max_missing_outcomes * registered.sum(axis=0)).all()
            scales = loss_scale(Observations.of(np.where(needed | registered, grid, np.nan), design), design)
        if np.isnan(scales[:rounds]).any():
            moves = np.abs(given.outcomes - given.predictions[NO_CHANGE].forecast.point).reshape(design.keys.cube)
            totals, counts = np.nansum(moves[:rounds], axis=(0, 2)), (~np.isnan(moves[:rounds])).sum(axis=(0, 2))
            usual = np.where(totals > 0, totals / counts.clip(1), np.nan)
            scales = np.where(np.isnan(scales), _firsts(scales[:rounds], usual), scales)
        return None if np.array_equal(scales[:rounds], logged[:rounds], equal_nan=True) else scales


def _firsts(values: Floats, otherwise: Floats | float) -> Floats:
    """Return each column's first value that is not NaN."""
    firsts = values[np.isnan(values).argmin(axis=0), np.arange(values.shape[1])]
    return np.where(np.isnan(firsts), otherwise, firsts)


def _root_mean_square(errors: Floats) -> Floats:
    """Return it for each column, or 0 if that has no errors."""
    squares = np.square(errors.clip(-LARGEST_LOSS, LARGEST_LOSS))
    return np.asarray(np.sqrt(np.nansum(squares, axis=0) / (~np.isnan(errors)).sum(axis=0).clip(1)))
