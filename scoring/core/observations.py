"""A study's observed values by tick and series, and the outcomes that follow under the target's transform."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ledger.entries.design import Design
from ledger.study.rows import Flags, Floats, Ints


def log_return(later: Floats, earlier: Floats) -> Floats:
    """Return ln(later / earlier), in a way that stays finite for any two finite, positive prices.

    >>> log_return(np.array([2.0, 5e-324]), np.array([2.0, 1e5])).round()
    array([   0., -756.])
    """
    with np.errstate(all="ignore"):
        returns = np.asarray(later / earlier)
        np.log(returns, out=returns)
        overflowed = np.isinf(returns)
        return np.where(overflowed, np.log(later) - np.log(earlier), returns) if overflowed.any() else returns


def _as_given(value: Floats, last_known: Floats) -> Floats:
    return value


def _log1p(value: Floats, last_known: Floats) -> Floats:
    with np.errstate(all="ignore"):  # a forecast of -1 or less has already failed
        return np.asarray(np.log1p(value))


def _rise(value: Floats, last_known: Floats) -> Floats:
    return np.where(np.isnan(value + last_known), np.nan, value > last_known)


class Transform(NamedTuple):
    """The scale on which a target is scored. Each function takes values, and the last that was known at their round."""

    outcome: Callable[[Floats, Floats], Floats]
    forecast: Callable[[Floats, Floats], Floats]


TRANSFORMS = {
    "none": Transform(_as_given, _as_given),
    "log1p": Transform(_log1p, _log1p),
    "log_return": Transform(log_return, log_return),
    "rise": Transform(_rise, _as_given),
}


@dataclass(frozen=True)
class Observations:
    """Ticks count from the start of the study's history here, so that nothing earlier can be read."""

    grid: Floats  # P, by tick and series, through the last target; NaN where absent
    horizons: Ints
    origins: Ints
    last_known: Ints  # the last tick that each round may read, which is negative if that is before the history
    planned: Flags  # by round and column, as `Keys.shape` lays them out
    transform: Transform
    bridges_gaps: bool  # an earlier value stands in for an absent one at `last_known`
    needs_last_known: bool  # a round has no outcomes in a series that lacks its value at `last_known`

    @classmethod
    def of(cls, grid: Floats, design: Design) -> "Observations":
        rounds = np.arange(len(design.schedule))
        return cls(
            grid=grid,
            horizons=np.array(design.horizons),
            origins=design.schedule.origin(rounds) - design.history_start,
            last_known=design.keys.last_known(rounds) - design.history_start,
            planned=design.keys.planned(),
            transform=TRANSFORMS[design.target.transform],
            bridges_gaps=design.by_round,
            # A live forecaster saw that value, and would beat a baseline that the log denies it to.
            needs_last_known=design.is_live and design.target.domain != "binary",
        )

    @cached_property
    def carried(self) -> Floats:
        """F: the last known value at each tick and series. It never stands in for the value at a target."""
        known_at = np.where(np.isnan(self.grid), 0, np.arange(len(self.grid))[:, None])
        return np.take_along_axis(self.grid, np.maximum.accumulate(known_at), axis=0)

    @cached_property
    def bases(self) -> Floats:
        """The value from which each round's changes are measured, by round and series."""
        return at_ticks(self.carried if self.bridges_gaps else self.grid, self.last_known)

    @property
    def targets(self) -> Floats:
        """The value at each key's target, by round and column."""
        return at_ticks(self.grid, self.origins[:, None] + self.horizons).transpose(0, 2, 1).reshape(self.planned.shape)

    @cached_property
    def outcomes(self) -> Floats:
        """y, by round and column. It is NaN where a key is not planned, or where a value that it needs is absent."""
        targets = self.targets.reshape(*self.bases.shape, -1)
        if self.needs_last_known:
            targets[np.isnan(at_ticks(self.grid, self.last_known))] = np.nan
        outcomes = self.transform.outcome(targets, self.bases[..., None]).reshape(self.planned.shape)
        return np.where(self.planned, outcomes, np.nan)

    def on_scale(self, forecasts: Floats) -> Floats:
        """Transform forecasts that are given by round and column, with a last axis of their values."""
        by_series = forecasts.reshape(*self.bases.shape, len(self.horizons), -1)
        return self.transform.forecast(by_series, self.bases[..., None, None]).reshape(forecasts.shape)

    # The rest serves methods for one series of prices.

    @property
    def values(self) -> Floats:
        return self.grid[:, 0]

    @property
    def filled(self) -> Floats:
        return self.carried[:, 0]

    @cached_property
    def steps(self) -> Floats:
        """ρ(t) = ln(F(t) / F(t − 1)). The first tick has none."""
        return np.concatenate([[np.nan], log_return(self.filled[1:], self.filled[:-1])])

    def last_steps(self, count: int, ticks: Ints) -> Floats:
        """Return a row for each tick: the last `count` values of ρ, oldest first and ending at that tick."""
        return np.asarray(sliding_window_view(self.steps, count)[ticks - count + 1])

    def returns(self, origins: Ints) -> Floats:
        """Return ln(P(t + h) / P(t)) by origin and horizon. It is NaN without both closes."""
        return log_return(self.values[origins[:, None] + self.horizons], self.values[origins, None])


def at_ticks(grid: Floats, ticks: Ints) -> Floats:
    """Return the rows of a grid at some ticks, and NaN for a tick that is outside it."""
    rows = grid.take(ticks, axis=0, mode="clip")
    rows[(ticks < 0) | (ticks >= len(grid))] = np.nan
    return rows


def firsts(values: Floats, otherwise: Floats | float) -> Floats:
    """Return each column's first value that is not NaN."""
    found = values[np.isnan(values).argmin(axis=0), np.arange(values.shape[1])]
    return np.where(np.isnan(found), otherwise, found)


def in_runs(ticks: Ints) -> list[Ints]:
    """Split ticks into runs whose windows fit the processor's cache."""
    return np.array_split(ticks, len(ticks) // 512 + 1)
