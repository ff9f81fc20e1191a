"""The entry that logs closing prices, and the link that every entry of values can have to the one before it."""

import math
import struct
from collections.abc import Iterable
from datetime import datetime
from hashlib import sha256
from typing import Annotated, Self

from msgspec import UNSET, Meta, UnsetType, structs

from ledger.entries.base import AdmissionContext, Body, Name, Tree, check_name
from ledger.entries.state import PagedArray, Register, State
from ledger.errors import RefusedError
from ledger.times import HOUR, hour_of, moment_at, show_hour
from ledger.tlog import canonical
from ledger.tlog.canonical import Canonical, Sha256
from ledger.wording import counted

Closes = dict[int, float]  # by the hour at which the bar ends
_CLOSE = struct.Struct("<d")
_GAP = bytes(_CLOSE.size)


class Values(Body, frozen=True, kw_only=True):
    """An oracle's values. `follows` is the log's root through the entry of the same series or dataset before it.

    Without it, an operator could take an oracle's entries on a fork, and copy only some of them into the log.
    """

    role = "oracle"

    follows: Sha256 | UnsetType = UNSET

    @property
    def format(self) -> int:
        return self.since if self.follows is UNSET else 3

    def linked(self, state: State, tree: Tree) -> Self:
        """Return this entry so that it fits only a log that is the same up to its predecessor."""
        return structs.replace(self, follows=self._link(state, tree))

    def check_link(self, state: State, tree: Tree) -> None:
        if self.follows is not UNSET and self.follows != self._link(state, tree):
            raise RefusedError("it was signed to follow other values than those that the log holds; send it again")

    def predecessor(self, state: State) -> int:
        """Return the newest entry of its series or dataset, or else the log's first."""
        raise NotImplementedError

    def _link(self, state: State, tree: Tree) -> str:
        return tree.root_at(self.predecessor(state) + 1).hex()


class Outcomes(Values, frozen=True):
    """Closes of consecutive hours, as little-endian doubles. Zero marks an hour for which it gives no close."""

    kind = "outcomes"

    series: Name
    first_close: Annotated[datetime, Meta(tz=True)]
    closes: Annotated[bytes, Meta(min_length=_CLOSE.size)]

    @classmethod
    def of(cls, series: str, closes: Closes) -> "Outcomes":
        first = min(closes)
        return cls(series, moment_at(first * HOUR), _pack(closes, first, max(closes)))

    def by_hour(self) -> Closes:
        """Return the closes without the gaps. Raises RefusedError if they are badly packed."""
        if len(self.closes) % _CLOSE.size or _GAP in (self.closes[: _CLOSE.size], self.closes[-_CLOSE.size :]):
            raise RefusedError("closes must be whole doubles, and must neither start nor end with a gap")
        return _unpack(self.closes, hour_of(self.first_close))

    def predecessor(self, state: State) -> int:
        return known.entry if (known := SERIES.get(state, self.series)) else 0

    def admit(self, state: State, context: AdmissionContext) -> None:
        check_name(self.series, "series")
        if state.get(f"dataset/{self.series}"):
            raise RefusedError(f"{self.series} is a dataset, which takes no entry of hourly closes")
        SERIES.check_owner(state, self.series, context.member)
        self.check_link(state, context.tree)
        first = hour_of(self.first_close)
        last = first + len(self.closes) // _CLOSE.size - 1
        if last * HOUR > context.time:
            raise RefusedError("a close cannot be logged before its bar ends")
        series = Series(state, self.series)
        standing = series.standing(first, last)
        for hour, close in self.by_hour().items():
            if not 0 < close < math.inf:
                raise RefusedError(f"the close at {show_hour(hour)} is not finite and positive")
            if hour not in standing:
                standing[hour] = close
            elif close == standing[hour] or series.was_revised_to(hour, close):
                raise RefusedError(f"the close at {show_hour(hour)} is already logged")
            else:
                state.put(series.revision_key(hour, close), b"%d" % context.position)
        series.cells.write(first, _pack(standing, first, last), context.position)
        known = SERIES.get(state, self.series)
        extent = Extent(max(last, known.body.last_hour) if known else last)
        SERIES.put(state, self.series, context, canonical.encode(extent))

    def describe(self) -> str:
        closes = self.by_hour()
        return f"{self.series}: {counted(len(closes), 'close')} from {show_hour(min(closes))}"


class Extent(Canonical, frozen=True):
    last_hour: int


SERIES = Register("series", Extent, "an oracle can start it with `ledger outcomes add`")


class Series:
    """What the state holds of one price series."""

    def __init__(self, state: State, name: str) -> None:
        self._state, self._name = state, name
        self.cells = PagedArray(state, f"closes/{name}", _GAP)

    def standing(self, first: int, last: int) -> Closes:
        """Return the first close that was logged for each hour from `first` to `last`, both included."""
        return _unpack(self.cells.read(first, last - first + 1), first)

    def everything(self) -> Closes:
        """Return the first close of every hour that has one."""
        span = self.cells.span()
        return self.standing(span.start, span.stop - 1)

    def revision_key(self, hour: int, close: float) -> str:
        """Return the name of the state's row that records a revision to this close."""
        return f"revision/{self._name}/{hour}/{_CLOSE.pack(close).hex()}"

    def was_revised_to(self, hour: int, close: float) -> bool:
        return self._state.get(self.revision_key(hour, close)) is not None


def prices_digest(closes: Iterable[tuple[int, float]]) -> str:
    """Return the SHA-256 of (hour, close) pairs in time order, each packed as Unix seconds in an int64 and a double."""
    return sha256(b"".join(struct.pack("<qd", hour * 3600, close) for hour, close in sorted(closes))).hexdigest()


def close_records(closes: Closes) -> list[dict[str, object]]:
    return [{"closed_at": show_hour(hour), "close": close} for hour, close in sorted(closes.items())]


def _pack(closes: Closes, first: int, last: int) -> bytes:
    return b"".join([_CLOSE.pack(closes.get(hour, 0.0)) for hour in range(first, last + 1)])


def _unpack(cells: bytes, first: int) -> Closes:
    # Negative zero is kept, so that the rule refuses it and a gap has one spelling.
    numbered = enumerate(_CLOSE.iter_unpack(cells), first)
    return {hour: close for hour, (close,) in numbered if close or math.copysign(1, close) < 0}
