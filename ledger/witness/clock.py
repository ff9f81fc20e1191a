"""The log's clock: this machine's, unless that has jumped ahead and the witnesses contradict it.

A log's times never go back, so one that is ahead stays in every entry until real time catches up.
"""

from collections.abc import Callable
from pathlib import Path
from threading import Lock
from time import monotonic_ns
from typing import NamedTuple

import msgspec

from ledger import times
from ledger.files import try_load, try_save
from ledger.store.replay_state import CLOCK_TOLERANCE

_DRIFT = 10 * times.SECOND  # a smaller change of the offset is not worth a write


class ClockReading(NamedTuple):
    """The machine's time, and that of its monotonic clock, which nobody can set. Their difference is the offset."""

    wall: int
    steady: int

    @classmethod
    def now(cls) -> "ClockReading":
        return cls(times.now(), monotonic_ns() // 1000)


class _Offsets(msgspec.Struct, frozen=True):
    believed: int
    refuted: int | None = None  # by the witnesses, who are asked again after an hour
    refuted_at: int = 0  # by the monotonic clock


class LogClock:
    """`ask` returns the witnesses' time, or None. The file at `path` tells a later process what this one believed."""

    def __init__(self, path: Path, ask: Callable[[], int | None]) -> None:
        self._path, self._ask, self._lock = path, ask, Lock()

    def time_of(self, reading: ClockReading) -> int:
        """Return the time to log for a reading."""
        with self._lock:
            offset, known = reading.wall - reading.steady, try_load(self._path, _Offsets)
            if known and offset > known.believed + CLOCK_TOLERANCE:
                is_same = known.refuted is not None and abs(offset - known.refuted) <= CLOCK_TOLERANCE
                if not (is_same and abs(reading.steady - known.refuted_at) < times.HOUR):
                    known = self._judged(reading, known.believed)
                    try_save(self._path, known)
                return reading.steady + known.believed
            if not known or abs(offset - known.believed) > _DRIFT:
                try_save(self._path, _Offsets(offset))
            return reading.wall

    def _judged(self, reading: ClockReading, believed: int) -> _Offsets:
        """Tell a wrong jump from a correction, a restart or a suspension, which all look alike from inside."""
        offset, said = reading.wall - reading.steady, self._ask()
        if said is None:
            return _Offsets(offset)
        theirs = said - ClockReading.now().steady
        if offset <= theirs + CLOCK_TOLERANCE:
            return _Offsets(offset)
        return _Offsets(believed if abs(believed - theirs) <= CLOCK_TOLERANCE else theirs, offset, reading.steady)
