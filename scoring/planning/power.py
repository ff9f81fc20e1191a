"""The chance of each finding for a true gain and a length, and what it would take to make eligibility likely."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import TypeVar

import numpy as np
from msgspec import Struct

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.entries.verdicts import ELIGIBLE, Finding
from ledger.errors import RefusedError

from .filling import filling
from .gains import GainAdjuster
from .pilots import Pilot
from .simulation import Odds, PowerSimulation
from .stretches import past_moves

WANTED_POWER = 0.8
MOST_DAYS = 3 * 365
_DAYS = [0, 30, 60, 90, 120, 180, 270, 365, 540, 730, MOST_DAYS]
_MOST_PILOTS_IN_STUDY = 100
_GAINS = [step / 400 for step in range(1, 201)]
T = TypeVar("T")


class Power(Struct, frozen=True, kw_only=True):
    """A power estimate. Gains are shares of the primary loss of `hardest_comparator`.

    A null gain means over 50%, and a null number of days over three years.
    """

    source: str
    pilot_days: int
    pilot_gain: float
    hardest_comparator: str
    gain: float
    days: float
    findings: dict[Finding, float]
    gates_failing: dict[str, float]
    binding_gate: str | None
    smallest_detectable_gain: float | None
    days_for_80_percent: int | None
    caveats: tuple[str, ...]


def usual_gain(design: Design) -> float:
    """Return the true gain to assume by default: twice the effect floor, kept between 2% and 50%.

    At the floor itself, the observed gain falls short half of the time, however long the study.
    """
    return min(max(2 * design.effect_floor, 0.02), _GAINS[-1])


class Estimator:
    """Estimates a design's power from one pilot, at any true gain and length."""

    def __init__(self, design: Design, pilot: Pilot, closes: Closes) -> None:
        self.adjuster, strata = GainAdjuster(pilot), filling(design, closes)
        past = past_moves(design, closes, pilot.horizons) if closes else np.zeros(0)
        self._simulation = lru_cache(maxsize=1)(
            lambda gain: PowerSimulation(design, pilot, self.adjuster.with_gain(gain), strata, past)
        )

    def odds(self, gain: float, origins: int) -> Odds:
        return self._simulation(gain).odds(origins)

    def days_needed(self, gain: float) -> int | None:
        """Return the fewest days that give 80% power at this gain, or None if three years do not.

        Power can fall again with length, as a rare failure becomes certain, so the search starts from below.
        """
        for short, long in pairwise(_DAYS):
            if self._is_likely(gain, 24 * long):
                return _least(range(short + 1, long + 1), lambda days: self._is_likely(gain, 24 * days))
        return None

    def smallest_gain(self, origins: int) -> float | None:
        """Return the smallest true gain that gives 80% power at this length, or None if 50% does not."""
        return _least(_GAINS, lambda gain: self._is_likely(gain, origins))

    def _is_likely(self, gain: float, origins: int) -> bool:
        return self.odds(gain, origins).findings[ELIGIBLE] >= WANTED_POWER


def estimate_power(design: Design, pilot: Pilot, closes: Closes, gain: float | None, origins: int) -> Power:
    """Estimate the power of a study of so many origins, at the true `gain` or else at `usual_gain`.

    Raises RefusedError if the pilot is far too short for such a study.
    """
    if origins > _MOST_PILOTS_IN_STUDY * len(pilot.outcomes):
        raise RefusedError(
            f"{len(pilot.outcomes) // 24:,} days of data cannot speak for a study that is over "
            f"{_MOST_PILOTS_IN_STUDY} times as long; pass fewer --days"
        )
    estimator = Estimator(design, pilot, closes)
    gain = usual_gain(design) if gain is None else gain
    odds = estimator.odds(gain, origins)
    return Power(
        source=pilot.source,
        pilot_days=len(pilot.outcomes) // 24,
        pilot_gain=estimator.adjuster.own_gain,
        hardest_comparator=estimator.adjuster.hardest,
        gain=gain,
        days=origins / 24,
        findings=odds.findings,
        gates_failing=odds.failing,
        binding_gate=max(odds.failing, key=odds.failing.__getitem__, default=None),
        days_for_80_percent=estimator.days_needed(gain),
        smallest_detectable_gain=estimator.smallest_gain(origins),
        caveats=pilot.caveats,
    )


def _least(choices: Sequence[T], is_enough: Callable[[T], bool]) -> T | None:
    place = bisect_left(choices, True, key=is_enough)
    return choices[place] if place < len(choices) else None
