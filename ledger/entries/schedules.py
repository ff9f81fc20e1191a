"""Calendars and schedules. All arithmetic on ticks, rounds and deadlines is here.

An instant is a time in microseconds. A tick is a place in a series' calendar: it is named by an instant, and its
value is known once it has ended. A round is one occasion to forecast: it has an origin, which is a tick, and a
deadline, which is an instant. Whatever takes `Whole` works alike on one integer and on a NumPy array of them.
"""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from ledger.times import HOUR, show_instant

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

Whole = TypeVar("Whole", int, "NDArray[int64]")


class Listed(tuple[int, ...]):
    """Ascending integers, which can be looked up one at a time or by the array."""

    def __new__(cls, items: Iterable[int]) -> "Listed":
        return super().__new__(cls, items)

    @cached_property
    def _array(self) -> Any:
        import numpy as np  # an hourly commit and most rules need none

        return np.array(self, np.int64)

    def at(self, place: Whole) -> Whole:
        """Return the item at a place, or the nearest if there is no such place."""
        found: Whole = (
            self[min(max(place, 0), len(self) - 1)] if isinstance(place, int) else self._array.take(place, mode="clip")
        )
        return found

    def place_of(self, value: Whole) -> Whole:
        """Return the place of the last item that is at most a value, or -1."""
        after: Whole = bisect_right(self, value) if isinstance(value, int) else self._array.searchsorted(value, "right")
        return after - 1


class Calendar(ABC):
    step: int  # the usual time from one tick to the next

    @abstractmethod
    def instant(self, tick: Whole) -> Whole:
        """Return the instant that names a tick."""

    @abstractmethod
    def tick_at(self, instant: Whole) -> Whole:
        """Return the last tick that is named by this instant or an earlier one."""

    @abstractmethod
    def end(self, tick: Whole) -> Whole:
        """Return the instant from which a tick's value can be known."""

    @abstractmethod
    def ended_by(self, instant: Whole) -> Whole:
        """Return the last tick that has ended by an instant."""

    def has(self, instant: Whole) -> Any:
        """Return whether an instant names a tick."""
        return self.instant(self.tick_at(instant)) == instant

    def show(self, tick: int) -> str:
        return show_instant(self.instant(tick))


@dataclass(frozen=True)
class FixedCalendar(Calendar):
    """Ticks that are `step` apart. The tick 0 is named by `anchor`, and each ends `lag` after its name."""

    step: int
    anchor: int = 0
    lag: int = 0

    def instant(self, tick: Whole) -> Whole:
        return tick * self.step + self.anchor

    def tick_at(self, instant: Whole) -> Whole:
        return (instant - self.anchor) // self.step

    def end(self, tick: Whole) -> Whole:
        return self.instant(tick) + self.lag

    def ended_by(self, instant: Whole) -> Whole:
        return self.tick_at(instant - self.lag)


@dataclass(frozen=True)
class ListedCalendar(Calendar):
    """Ticks at uneven times, such as months or trading days, numbered from 0."""

    step: int
    instants: Listed
    ends: Listed

    def instant(self, tick: Whole) -> Whole:
        return self.instants.at(tick)

    def tick_at(self, instant: Whole) -> Whole:
        return self.instants.place_of(instant)

    def end(self, tick: Whole) -> Whole:
        return self.ends.at(tick)

    def ended_by(self, instant: Whole) -> Whole:
        return self.ends.place_of(instant)


HOURS = FixedCalendar(HOUR)


@dataclass(frozen=True)
class Schedule:
    """A study's rounds, numbered from 0.

    Each deadline comes `grace` after its origin has ended, and before that if `grace` is negative, unless
    `deadlines` lists them.
    """

    calendar: Calendar
    origins: range | Listed
    grace: int = 0
    deadlines: Listed | None = None

    def __len__(self) -> int:
        return len(self.origins)

    def origin(self, round_: Whole) -> Whole:
        if isinstance(self.origins, Listed):
            return self.origins.at(round_)
        return self.origins.start + round_ * self.origins.step

    def round_at(self, origin: Whole) -> Whole:
        """Return the round that has this origin. For any other tick, that is the round before it."""
        if isinstance(self.origins, Listed):
            return self.origins.place_of(origin)
        return (origin - self.origins.start) // self.origins.step

    def has_origin(self, tick: Whole) -> Any:
        round_ = self.round_at(tick)
        return (round_ >= 0) & (round_ < len(self)) & (self.origin(round_) == tick)

    def deadline(self, round_: Whole) -> Whole:
        """Return the last instant at which a round's forecast is on time."""
        return self.deadlines.at(round_) if self.deadlines else self.calendar.end(self.origin(round_)) + self.grace

    def rounds_due(self, instant: int) -> int:
        """Count the rounds whose deadline has passed. That is also the number of the first round still open."""
        return bisect_left(range(len(self)), instant, key=self.deadline)

    @property
    def start(self) -> int:
        """When the study begins: as its first origin ends, or at its first deadline if that is sooner."""
        return min(self.calendar.end(self.origins[0]), self.deadline(0))

    @property
    def last_deadline(self) -> int:
        return self.deadline(len(self) - 1)


def ascends(values: Sequence[int]) -> bool:
    return all(map(int.__lt__, values, values[1:]))
