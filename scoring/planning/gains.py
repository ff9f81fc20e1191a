"""Adjusting a pilot's forecasts so that they have any chosen true gain."""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import brentq
from scipy.special import ndtri

from ledger.study.rows import Floats

from ..core.baselines import WEEK
from .pilots import Pilot

_KEYS_WANTED, _MOST_COPIES = 150_000, 16
_PARTS = 16  # the pilot is cut into this many parts, whose spread shows how much of its gain may be luck


class GainAdjuster:
    """Gives the pilot's candidate a chosen true gain against the comparator that it does worst against.

    A change that is within the luck of the pilot's own gain only scales the errors, so the model keeps its character.
    For a larger gain, the forecast learns a share of its own error, as a regression on a signal with normal noise
    would. For a smaller one, its departures from the comparator keep their size, but are mixed with those of other
    weeks.
    """

    def __init__(self, pilot: Pilot) -> None:
        self._pilot = pilot
        self.hardest = min(pilot.comparators, key=lambda name: pilot.gain(pilot.candidate, name))
        self.own_gain = pilot.gain(pilot.candidate, self.hardest)
        copies = min(_MOST_COPIES, -(-_KEYS_WANTED // pilot.outcomes.size))
        self._error = np.nan_to_num(pilot.outcomes - pilot.candidate)
        self._departure = np.nan_to_num(pilot.candidate - pilot.comparators[self.hardest])
        comparator_loss = pilot.loss(pilot.comparators[self.hardest])
        saved = np.nan_to_num((1 - self.own_gain) * comparator_loss - pilot.loss(pilot.candidate))
        parts = [part.sum() for part in np.array_split(saved, _PARTS)]
        self._luck = 2 * float(np.linalg.norm(parts) / np.nansum(comparator_loss))  # two standard errors
        # A model cannot know the volatility to come, so its noise has the size of the week before.
        size = _weekly_size(self._error)
        self._noise = _shifted_copies(_normal_scores(self._error / size), copies) * np.roll(size, WEEK // 2, axis=0)
        size = _weekly_size(self._departure)
        self._other_departures = _shifted_copies(self._departure / size, copies) * size

    def with_gain(self, gain: float) -> Floats:
        """Return forecasts that have this gain, by copy, origin and horizon. The copies differ only in their noise."""
        pilot, wanted = self._pilot, gain - self.own_gain
        lucky = float(np.clip(wanted, -self._luck, self._luck))
        kept = self._error_scale_for(self.own_gain + lucky) if lucky else 1

        def adjusted(step: float) -> Floats:
            return pilot.outcomes + kept * (self._adjusted(step) - pilot.outcomes)

        def excess(step: float) -> float:
            return pilot.gain(adjusted(step), self.hardest) - gain

        if lucky == wanted:
            return adjusted(0)
        low, high = (0.0, 1.0) if wanted > 0 else (-2.0, 0.0)
        return adjusted(brentq(excess, low, high, xtol=2e-4) if excess(low) < 0 < excess(high) else 0)

    def _error_scale_for(self, gain: float) -> float:
        """Find the factor on each of the candidate's errors that gives it a gain."""
        pilot = self._pilot

        def excess(scale: float) -> float:
            return pilot.gain(pilot.outcomes + scale * (pilot.candidate - pilot.outcomes), self.hardest) - gain

        largest = next((2.0**power for power in range(1, 64) if excess(2.0**power) < 0), None)
        return float(brentq(excess, 0, largest, xtol=1e-14)) if largest else 1.0

    def _adjusted(self, step: float) -> Floats:
        if step >= 0:
            change = step**2 * self._error + step * np.sqrt(1 - step**2) * self._noise
        else:
            change = step * self._departure + np.sqrt(1 - (1 + step) ** 2) * self._other_departures
        return np.asarray(self._pilot.candidate + change)


def _weekly_size(values: Floats) -> Floats:
    """Return the root mean square of the week around each origin."""
    return np.asarray(np.sqrt(uniform_filter1d(values**2, WEEK, axis=0, mode="wrap").clip(1e-24)))


def _normal_scores(values: Floats) -> Floats:
    return np.asarray(ndtri((values.argsort(axis=0).argsort(axis=0) + 0.5) / len(values)))


def _shifted_copies(values: Floats, copies: int) -> Floats:
    """Return copies of a series, each shifted in time by another lag, and with alternating signs."""
    lags = np.linspace(0, len(values), copies + 2)[1:-1].astype(int)
    return np.stack([(-1) ** copy * np.roll(values, lag, axis=0) for copy, lag in enumerate(lags)])
