"""A study's observed values by tick, and the outcomes that follow from them under the target's transform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.study.rows import Floats, Ints

Transform = Callable[[Floats, Floats], Floats]  # from a value and the value at its origin, to what is scored


def log_return(later: Floats, earlier: Floats) -> Floats:
    """ln(later / earlier), which stays finite for any two finite, positive prices.

    >>> log_return(np.array([2.0, 5e-324]), np.array([2.0, 1e5])).round()
    array([   0., -756.])
    """
    with np.errstate(all="ignore"):
        returns = np.log(later / earlier)
        overflowed = np.isinf(returns)
        return np.where(overflowed, np.log(later) - np.log(earlier), returns) if overflowed.any() else returns


TRANSFORMS: dict[str, Transform] = {"log_return": log_return}


@dataclass(frozen=True)
class Observations:
    """A study's values by tick. Ticks count from the start of its history, so that nothing earlier can be read."""

    values: Floats  # P, the value at each tick through the last target; NaN where absent
    horizons: Ints
    origins: Ints
    transform: Transform

    @classmethod
    def of(cls, closes: Closes, design: Design) -> "Observations":
        ticks = range(design.history_start, design.keys.last_target + 1)
        return cls(
            np.array([closes.get(tick, np.nan) for tick in ticks]),
            np.array(design.horizons),
            design.schedule.origin(np.arange(len(design.schedule))) - design.history_start,
            TRANSFORMS[design.target.transform],
        )

    @cached_property
    def filled(self) -> Floats:
        """F, the last known value at each tick. Baselines and strata read it, but it never stands in for an outcome."""
        known_at = np.where(np.isnan(self.values), 0, np.arange(len(self.values)))
        return self.values[np.maximum.accumulate(known_at)]

    @cached_property
    def steps(self) -> Floats:
        """ρ(t), which is F(t) transformed against F(t − 1). It is NaN at the first tick."""
        return np.concatenate([[np.nan], self.transform(self.filled[1:], self.filled[:-1])])

    def last_steps(self, count: int, ticks: Ints) -> Floats:
        """Return a row for each tick: the last `count` values of ρ, oldest first and ending at that tick."""
        return np.asarray(sliding_window_view(self.steps, count)[ticks - count + 1])

    def outcomes(self, origins: Ints) -> Floats:
        """Return y, which is P(t + h) transformed against P(t), by origin and horizon. It is NaN without both."""
        return self.transform(self.values[origins[:, None] + self.horizons], self.values[origins, None])


def in_runs(ticks: Ints) -> list[Ints]:
    """Split ticks into runs whose windows fit the processor's cache."""
    return np.array_split(ticks, len(ticks) // 512 + 1)
