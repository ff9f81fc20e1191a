"""Keeping to the rate of requests that a log declared to its witnesses, and to the pauses that peers ask for."""

from collections.abc import Iterable
from pathlib import Path

import msgspec

from ledger import times
from ledger.files import try_load

Pause = tuple[int, int]  # from one instant until another


class Pauses(msgspec.Struct):
    """Who may not be asked yet. It is kept in a file, since each command is a process of its own."""

    # Witnesses with a declared rate share one pause. With one each they could drift apart, and never meet in an anchor.
    paced: Pause = (0, 0)
    asked_for: dict[str, Pause] = {}  # by a witness's key or an authority's URL

    @classmethod
    def load(cls, path: Path) -> "Pauses":
        return try_load(path, cls) or cls()

    def seconds_left(self, paced: Iterable[str]) -> dict[str, float]:
        """Return how long each peer that is paused must still be left alone."""
        now, left = times.now(), dict[str, float]()
        for peer, (start, end) in [*((peer, self.paced) for peer in paced), *self.asked_for.items()]:
            if start - times.MINUTE <= now < end:  # a pause that starts later was set by a clock that was ahead
                left[peer] = max(left.get(peer, 0), (end - now) / times.SECOND)
        return left


def pause_of(seconds: float) -> Pause:
    return (now := times.now()), now + round(seconds * times.SECOND)
