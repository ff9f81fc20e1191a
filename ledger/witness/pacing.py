"""Keeping to the rate of requests that a log declared to its witnesses, and to the pauses that peers ask for."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import msgspec

from ledger import times
from ledger.files import created

Pause = tuple[int, int]  # from one instant until another


class Pauses(msgspec.Struct):
    """Who may not be asked yet. It is kept in a file, since each command is a process of its own."""

    # Witnesses with a declared rate share one pause. With one each they could drift apart, and never meet in an anchor.
    paced: Pause = (0, 0)
    asked_for: dict[str, Pause] = {}  # by a witness's key or an authority's URL

    @classmethod
    def load(cls, path: Path) -> "Pauses":
        with suppress(OSError, msgspec.DecodeError, UnicodeError):
            return msgspec.json.decode(path.read_bytes(), type=cls)
        return cls()

    def save(self, path: Path) -> None:
        with suppress(OSError), created(path, 0o600, replace=True) as draft:  # a full disk must not cost a cosignature
            draft.write_bytes(msgspec.json.encode(self))

    def seconds_left(self, paced: Iterable[str]) -> dict[str, float]:
        """Return how long each peer that is paused must still be left alone."""
        now, left = times.now(), dict[str, float]()
        for peer, (start, end) in [*((peer, self.paced) for peer in paced), *self.asked_for.items()]:
            if start - times.MINUTE <= now < end:  # a pause that starts later was set by a clock that was ahead
                left[peer] = max(left.get(peer, 0), (end - now) / times.SECOND)
        return left


def pause_of(seconds: float) -> Pause:
    return (now := times.now()), now + round(seconds * times.SECOND)
