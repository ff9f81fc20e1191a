"""Forecasters with a known true gain. They share no code with the power estimate that they test."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from simulation import CANDIDATE, CHAMPION, World, drifting_noise

from ledger.scoring.core.analysis import Analysis
from ledger.study.outcomes import grid_of
from ledger.study.rows import Floats

_LONG_RUNS = 8  # passes over the whole series, each with new errors
_NO_SKILL_NOISE = 0.2


@dataclass(frozen=True)
class Style:
    """How a candidate and its champion forecast. Each reads its own noisy signal of the returns to come."""

    persistence: float | None  # of the signal's error from origin to origin; None gives each future hour its own
    boldness: float  # 1 shrinks the signal as a regression would, and more is overconfident
    champion_gain: float  # against persistence; at 0 the champion is noise

    def errors(self, world: World, origins: int, random: np.random.Generator) -> Floats:
        if self.persistence is not None:
            noise = drifting_noise((origins, 1 + len(world.horizons)), self.persistence, random)
            return np.asarray((noise[:, :1] + noise[:, 1:]) / np.sqrt(2))  # half of it is common to the horizons
        walk = random.standard_normal(origins + world.horizons.max()).cumsum()
        sums = walk[np.arange(origins)[:, None] + world.horizons] - walk[:origins, None]
        return np.asarray(sums / np.sqrt(world.horizons))


STYLES = {
    "plain": Style(persistence=None, boldness=1, champion_gain=0),
    "rival": Style(persistence=0.98, boldness=1, champion_gain=0.02),
    "bold": Style(persistence=0.8, boldness=1.4, champion_gain=0),
    "timid": Style(persistence=0.9, boldness=0.6, champion_gain=0),
}


class Contest:
    """A candidate that saves the share `gain` of its hardest comparator's loss, over the whole series.

    Each round's loss is first divided by its `scales`.
    """

    def __init__(
        self, world: World, style: Style, gain: float, random: np.random.Generator, scales: Floats | float = 1
    ) -> None:
        self._world, self._style = world, style
        everything = world.everything
        errors = np.stack([style.errors(world, everything.stop - everything.start, random) for _ in range(_LONG_RUNS)])

        def loss(returns: Floats) -> float:
            return self._loss(returns, scales)

        def skill_for(wanted: float) -> float:
            return float(brentq(lambda s: loss(self._forecast(s, everything, errors)) - wanted, 1e-3, 0.7, xtol=1e-4))

        design = world.design(everything)
        baselines = Analysis(design, grid_of(world.closes, design), {}).predictions
        self._comparators = [baselines[name].forecast.point for name in world.terms.comparators if name in baselines]
        self._champion_skill = style.champion_gain and skill_for((1 - style.champion_gain) * loss(np.zeros(1)))
        self._comparators.append(self._forecast(self._champion_skill, everything, errors))
        self._skill = skill_for((1 - gain) * min(map(loss, self._comparators)))
        self._candidate = self._forecast(self._skill, everything, errors)

    def gain(self, scales: Floats) -> float:
        """Return the same candidate's gain under other scales."""
        return 1 - self._loss(self._candidate, scales) / min(self._loss(each, scales) for each in self._comparators)

    def _loss(self, returns: Floats, scales: Floats | float) -> float:
        return float((np.abs(returns - self._world.outcomes[self._world.everything]) / scales).mean())

    def forecasts(self, window: slice, random: np.random.Generator) -> dict[str, Floats]:
        return {
            model: self._forecast(skill, window, self._style.errors(self._world, window.stop - window.start, random))
            for model, skill in ((CHAMPION, self._champion_skill), (CANDIDATE, self._skill))
        }

    def _forecast(self, skill: float, window: slice, errors: Floats) -> Floats:
        noise = self._world.spread[window] * errors
        if not skill:
            return np.asarray(_NO_SKILL_NOISE * noise)
        signal = self._world.outcomes[window] + noise * np.sqrt(1 / skill - 1)  # `skill` is its R²
        return np.asarray(self._style.boldness * skill * signal)
