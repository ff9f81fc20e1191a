"""The scales of a live study's worst case, and the weight that refused values could have given or taken.

An operator that picks the values which a scale reads also picks the series and the rounds that count most.
"""

from functools import cached_property, reduce

import numpy as np

from ledger.entries.terms_v3 import NO_CHANGE
from ledger.study.outcomes import needed_ticks
from ledger.study.rows import Flags, Floats

from .analysis import Analysis
from .losses import LARGEST_LOSS, loss_of
from .naive import loss_scale
from .observations import Observations, firsts

_LEAST_CHANGES = 100  # behind a fixed scale, or the choice of a start could set its size


class DoubtedScales:
    """The scales of a study's first so many rounds. `early` has the values that were logged before it began.

    Unless they are `in_hindsight`, only a needed value can be refused after the outcomes that they weight. Such scales
    can still be bent in advance, or leave a series out. Those in hindsight cannot, but may reward a wrong forecast.
    """

    def __init__(self, analysis: Analysis, rounds: int, early: Floats | None, *, in_hindsight: bool) -> None:
        self._given, self._design, self._rounds, self._early = analysis, analysis.design, rounds, early
        self._in_hindsight, cube = in_hindsight, analysis.design.keys.cube
        self._planned = analysis.observed.planned.reshape(cube) & (np.arange(cube[0]) < rounds)[:, None, None]
        self._absent = self._planned & np.isnan(analysis.outcomes).reshape(cube)

    @cached_property
    def need_hindsight(self) -> bool:
        """Whether a window leaves a round with no scale, or no long and whole history lies behind a fixed one."""
        target, first = self._design.target, self._given.observed.last_known[0]
        if target.scale_window:
            return bool(np.isnan(self._window_scales[: self._rounds]).any())
        is_short = first + 1 - target.season < _LEAST_CHANGES
        return target.is_scaled and bool(is_short or np.isnan(self._given.for_scales.grid[:first]).any())

    @cached_property
    def replacements(self) -> Floats | None:
        """The scales, unless they are the study's own."""
        if not self._design.target.is_scaled:
            return None
        scales = logged = self._given.scales
        if self._design.target.scale_window:
            scales = self._window_scales
            if self._in_hindsight:
                scales = np.where(np.isnan(scales), firsts(scales[: self._rounds], self._mean_moves()), scales)
        elif self._in_hindsight:
            scales = np.where(np.isnan(moves := self._mean_moves()), logged, moves)
        return None if np.array_equal(scales, logged, equal_nan=True) else scales

    def at_heaviest(self, stakes: Floats, factors: Floats) -> Floats:
        """Weight stakes by the least scale that their keys could have, since an operator can log only the leaps."""
        with np.errstate(all="ignore"):
            if self._design.target.scale_window and self._absent.any():
                factors = np.fmax(factors, self._window_factors[1])
            elif self._in_hindsight and not self._design.target.scale_window:
                absent, planned = (each.sum(axis=(0, 2)) for each in (self._absent, self._planned))
                growth = (1 - absent / planned) ** -loss_of(self._design).degree
                factors = np.where(absent > 0, np.nan_to_num(factors, nan=np.inf) * growth, factors)
            return np.asarray(np.nan_to_num(stakes * factors[..., None]).clip(0, LARGEST_LOSS))

    def reweighted_gain(self, gains: Floats, factors: Floats) -> Floats:
        """Return how much of some unweighted gains may rest on how absent values changed the weights of later rounds.

        An operator can refuse a large move before lucky rounds, or a small one before unlucky rounds. It can also
        refuse the move that would have given an unlucky round a scale.
        """
        factors, counts = np.nan_to_num(factors)[..., None], self._planned & ~np.isnan(gains)
        lightest, heaviest = (each[..., None] for each in self._window_factors)
        with np.errstate(all="ignore"):
            gains = np.nan_to_num(gains) * counts
            weighted = (gains * factors).clip(-LARGEST_LOSS, LARGEST_LOSS)
            excess = np.fmax(1 - lightest / factors, 0) * counts
            underweighted = (np.fmax(heaviest - factors, 0) * (-gains).clip(0)).clip(max=LARGEST_LOSS)
        overweighted = excess * (excess * weighted).sum(axis=(0, 1)).clip(0) / excess.sum(axis=(0, 1)).clip(1e-9)
        return np.asarray(overweighted + underweighted)

    @cached_property
    def _window_factors(self) -> list[Floats]:
        """The least and the most weight that absent values could give each round and series, or NaN for none."""
        refused = np.isnan(self._given.for_scales.grid) & self._needed
        return [self._given.factors_under(self._scales_with(refused, share)) for share in (1, 0)]

    @cached_property
    def _window_scales(self) -> Floats:
        return self._given.scales if self._window_values[0] is self._given.for_scales else self._scales_with()

    def _scales_with(self, refused: Flags | None = None, share: float = 1) -> Floats:
        found = (loss_scale(values, self._design, refused, share) for values in self._window_values)
        return reduce(lambda first, other: np.where(np.isnan(first), other, first), found)

    @cached_property
    def _window_values(self) -> list[Observations]:
        """The values that a scale window reads, and then those for the rounds that are left with no scale.

        If any value that no round needs is absent, the operator may have picked all such values.
        """
        values = self._given.for_scales
        if not (np.isnan(values.grid) & ~self._needed)[: values.last_known[self._rounds - 1] + 1].any():
            return [values]
        others: list[Floats | float] = [np.nan] if self._early is None else [np.nan, self._early]
        return [Observations.of(np.where(self._needed, values.grid, each), self._design) for each in others]

    @cached_property
    def _needed(self) -> Flags:
        return needed_ticks(self._design, self._rounds)[:, None]

    def _mean_moves(self) -> Floats:
        """Return each series' mean distance from the no-change point to the outcome, or NaN if it never moves."""
        moves = np.abs(self._given.outcomes - self._given.predictions[NO_CHANGE].forecast.point)
        moves = moves.reshape(self._design.keys.cube)[: self._rounds]
        totals, counts = np.nansum(moves, axis=(0, 2)), (~np.isnan(moves)).sum(axis=(0, 2))
        return np.where(totals > 0, totals / counts.clip(1), np.nan)
