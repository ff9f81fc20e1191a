"""When a round opens to its model, and how the time until its deadline is shared out."""

import math
from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.store.replay_state import CLOCK_TOLERANCE
from ledger.times import MINUTE, SECOND

_LEAST_LEAD = 5 * MINUTE


class Window(NamedTuple):
    """One round's times. All but `newest` and `time_limit` are instants."""

    newest: int  # the tick whose outcome is waited for
    opens: int
    wait_ends: int  # the model then runs without that outcome
    tries_end: int  # what is left is for committing and cosigning
    deadline: int
    time_limit: int  # of one try

    @property
    def pause(self) -> int:
        """The time between two looks for an outcome, or two requests for a cosignature."""
        return min(max((self.deadline - self.opens) // 150, SECOND // 2), MINUTE)


@dataclass(frozen=True)
class Timetable:
    design: Design
    time_limit: int | None = None
    wait: int | None = None

    def window(self, round_: int) -> Window:
        design, calendar = self.design, self.design.calendar
        deadline, newest = design.schedule.deadline(round_), design.keys.last_known(round_)
        if deadline <= calendar.end(design.schedule.origin(round_)):
            # It is due before its origin, and the last tick before the deadline may leave no time to run.
            newest = min(newest, calendar.ended_by(deadline - max(_LEAST_LEAD, 3 * (self.time_limit or 0))))
        opens = calendar.end(newest) if calendar.end(newest) < deadline else deadline - _LEAST_LEAD
        length = deadline - opens
        usable = length - min(max(length // 10, min(15 * SECOND, length // 3)), 5 * MINUTE)
        limit = self.time_limit or usable // 3
        wait = min(max(usable - 2 * limit, usable // 10) if self.wait is None else self.wait, usable * 9 // 10)
        return Window(newest, opens, opens + wait, opens + usable, deadline, limit)

    def rounds_opened(self, instant: int) -> int:
        return bisect_right(range(len(self.design.schedule)), instant, key=lambda round_: self.window(round_).opens)

    @property
    def end(self) -> int:
        """The instant from which the last reveal is due, or if nothing is sealed, from which no round is open."""
        design = self.design
        if not design.sealed:
            return design.schedule.last_deadline + 1
        ended = max(design.schedule.last_deadline, design.calendar.end(design.keys.last_target))
        return ended + CLOCK_TOLERANCE + 1 if design.by_round else design.cutoff


def duration(option: str, seconds: float | None, least: float = 0) -> int | None:
    """Return an option's seconds as microseconds. Raises RefusedError if they are out of range."""
    if seconds is not None and not (math.isfinite(seconds) and least <= seconds <= 1e8):
        raise RefusedError(f"{option} must be from {least:g} to 100,000,000 seconds")
    return None if seconds is None else round(seconds * SECOND)
