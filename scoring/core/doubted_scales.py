"""The scales of a live study's worst case, and the weight that refused values could have given or taken.

An operator that picks the values which a scale reads also picks the series and the rounds that count most.
"""

from functools import cached_property

import numpy as np

from ledger.entries.terms_v3 import NO_CHANGE
from ledger.study.outcomes import needed_ticks
from ledger.study.rows import Flags, Floats

from .analysis import Analysis
from .losses import LARGEST_LOSS, loss_of
from .naive import loss_scale
from .observations import Observations

_STRETCHES = 8  # of a look, which take their scales from each other by turns
_LEAST_CHANGES = 100  # behind a fixed scale, or the choice of a start could set its size


class DoubtedScales:
    """The scales of a study's first so many rounds, which have the `planned` keys."""

    def __init__(self, analysis: Analysis, rounds: int, planned: Flags) -> None:
        self._given, self._design, self._rounds = analysis, analysis.design, rounds
        self._planned, self._absent = planned, planned & np.isnan(analysis.outcomes)

    @cached_property
    def _are_in_doubt(self) -> bool:
        """Whether a study has scales that no long and whole history fixed before it began."""
        target, first = self._design.target, self._given.observed.last_known[0]
        is_whole = (
            first + 1 - target.season >= _LEAST_CHANGES and not np.isnan(self._given.for_scales.grid[:first]).any()
        )
        return target.is_scaled and bool(target.scale_window or not is_whole)

    @cached_property
    def replacements(self) -> Floats | None:
        """Scales that read only values which a round needs, unless the study's own read none that were picked.

        A series that moves has one in every round, or else the few that count could be too few for the tests.
        """
        if not self._are_in_doubt:
            return None
        given, design, logged = self._given, self._design, self._given.scales
        is_read = np.arange(len(given.outcomes)) < self._rounds
        if design.target.scale_window:
            scales = logged if self._window_values is given.for_scales else loss_scale(self._window_values, design)
            # A scale that read the very outcomes which it weights would reward a forecast that is too low.
            is_odd = np.arange(len(is_read)) * _STRETCHES // self._rounds % 2 == 1
            moves = np.where(is_odd[:, None], self._mean_moves(is_read & ~is_odd), self._mean_moves(is_read & is_odd))
            ratios = (scales / moves)[is_read[:, None] & ~np.isnan(scales + moves)]
            scales = np.where(np.isnan(scales), moves * (np.median(ratios) if len(ratios) else 1), scales)
        else:
            scales = np.where(np.isnan(moves := self._mean_moves(is_read)), logged, moves)
        return None if np.array_equal(scales, logged, equal_nan=True) else scales

    @cached_property
    def _window_values(self) -> Observations:
        """The values that a scale window reads: only those that a round needs, if any other is absent."""
        values, needed = self._given.for_scales, needed_ticks(self._design, self._rounds)[:, None]
        if not (np.isnan(values.grid) & ~needed)[: values.last_known[self._rounds - 1] + 1].any():
            return values
        return Observations.of(np.where(needed, values.grid, np.nan), self._design)

    def _mean_moves(self, rounds: Flags) -> Floats:
        """Return each series' mean distance from the no-change point to the outcome, or NaN if it never moves."""
        moves = np.abs(self._given.outcomes - self._given.predictions[NO_CHANGE].forecast.point)
        moves = moves.reshape(self._design.keys.cube)[rounds]
        totals, counts = np.nansum(moves, axis=(0, 2)), (~np.isnan(moves)).sum(axis=(0, 2))
        return np.where(totals > 0, totals / counts.clip(1), np.nan)

    def at_heaviest(self, stakes: Floats, factors: Floats) -> Floats:
        """Weight stakes by the least scale that their series could have, since an operator can log only its leaps.

        A series that lacks outcomes and has no scale could have had any.
        """
        cube = self._design.keys.cube
        with np.errstate(all="ignore"):
            if self._are_in_doubt and self._absent.any():
                absent, planned = (each.reshape(cube).sum(axis=(0, 2)) for each in (self._absent, self._planned))
                growth = (1 - absent / planned) ** -loss_of(self._design).degree
                growth = np.maximum(growth, self._window_weights[1]) if self._design.target.scale_window else growth
                factors = np.where(absent > 0, np.nan_to_num(factors, nan=np.inf) * growth, factors)
            return np.asarray(np.nan_to_num(stakes * factors[..., None]).clip(0, LARGEST_LOSS))

    @cached_property
    def _window_weights(self) -> list[Floats]:
        """The least and the most by which absent values could multiply each weight, by round and series."""
        design, values = self._design, self._window_values
        refused = np.isnan(values.grid) & needed_ticks(design, self._rounds)[:, None]
        ratios = (loss_scale(values, design) / loss_scale(values, design, refused, share) for share in (1, 0))
        return [np.nan_to_num(each, nan=1) ** loss_of(design).degree for each in ratios]

    def reweighted_gain(self, gains: Floats) -> Floats:
        """Return the gain that may rest on how absent values changed the weights of later rounds.

        An operator can refuse a large move before lucky rounds, or a small one before unlucky rounds.
        """
        lightest, heaviest = (each[..., None] for each in self._window_weights)
        counts, gains = self._planned.reshape(gains.shape) & ~np.isnan(gains), np.nan_to_num(gains)
        excess = (1 - lightest).clip(0) * counts
        overweighted = excess * (excess * gains).sum(axis=(0, 1)).clip(0) / excess.sum(axis=(0, 1)).clip(1e-9)
        return np.asarray(overweighted + (heaviest - 1).clip(0) * counts * (-gains).clip(0))
