"""The entry that logs values of any series, on any calendar.

A dataset is a group of series with one owner, one calendar and one domain. The state holds no value of it, only
where its entries are, so a table of any width costs the state a few rows.
"""

import struct
from typing import TYPE_CHECKING, Annotated, ClassVar

import msgspec
from msgspec import Meta

from ledger.entries.base import AdmissionContext, Name, check_name, check_series_names
from ledger.entries.design import DOMAINS, Domain
from ledger.entries.outcomes import Values
from ledger.entries.state import Register, State
from ledger.entries.terms_v3 import CalendarTerms
from ledger.errors import RefusedError, VerificationError
from ledger.times import FIRST_INSTANT, SECOND, show_instant
from ledger.tlog import canonical
from ledger.tlog.canonical import Canonical, Count
from ledger.wording import counted

if TYPE_CHECKING:
    from numpy import float64, int64
    from numpy.typing import NDArray

MAX_SERIES = 100_000
_TICKS_IN_BUCKET = 64
_POSITION = struct.Struct("<Q")


class Dataset(Canonical, frozen=True):
    """What the state holds of a dataset. Its first and last times are in seconds."""

    domain: Domain
    calendar: CalendarTerms
    entries: int
    first: int
    last: int


class Observations(Values, frozen=True):
    """Values of some series at some times. A value for a time that already has one is a revision.

    `times` are ascending Unix seconds, as little-endian 64-bit integers. `values` are little-endian doubles, with a
    row for each time and a column for each series. NaN marks a place that the entry does not speak of.
    """

    kind = "observations"
    since: ClassVar[int] = 3

    dataset: Name
    number: Count  # of the dataset's entries before it, so that it lands once
    domain: Domain
    calendar: CalendarTerms
    series: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SERIES)]
    times: Annotated[bytes, Meta(min_length=8)]
    values: bytes

    def table(self) -> "tuple[NDArray[int64], NDArray[float64]]":
        """Return the instants, and the values by instant and series."""
        import numpy as np  # most ledgers have no such entry

        if len(self.times) % 8 or len(self.values) != len(self.times) * len(self.series):
            raise RefusedError("values must hold a double for each time and each series")
        seconds = np.frombuffer(self.times, "<i8")
        if (abs(seconds.astype(float)) > 1e12).any():
            raise RefusedError("a time is outside the years that a ledger can name")
        return seconds * SECOND, np.frombuffer(self.values, "<f8").reshape(len(seconds), -1)

    def predecessor(self, state: State) -> int:
        return known.entry if (known := DATASETS.get(state, self.dataset)) else 0

    def admit(self, state: State, context: AdmissionContext) -> None:
        check_name(self.dataset, "dataset")
        check_series_names(self.series)
        self.calendar.check()
        if state.get(f"series/{self.dataset}"):
            raise RefusedError(f"{self.dataset} is a series of hourly prices; choose another name")
        DATASETS.check_owner(state, self.dataset, context.member)
        self.check_link(state, context.tree)
        instants, values = self.table()
        first, last = int(instants[0]), int(instants[-1])
        if (instants[1:] <= instants[:-1]).any() or first < FIRST_INSTANT:
            raise RefusedError("times must ascend, and lie in the years that a ledger can name")
        if last > context.time:
            raise RefusedError(f"the value for {show_instant(last)} cannot be logged before that time")
        given = values[values == values]
        if not given.size or not DOMAINS[self.domain].admits(given).all():
            raise RefusedError(f"it must hold a value, and each must be {DOMAINS[self.domain].values.words}")
        self._extend(state, context, first // SECOND, last // SECOND)
        for bucket in sorted(set((instants // _bucket_length(self.calendar)).tolist())):
            row = f"observed/{self.dataset}/{bucket}"
            state.put(row, (state.get(row) or b"") + _POSITION.pack(context.position))

    def _extend(self, state: State, context: AdmissionContext, first: int, last: int) -> None:
        record = DATASETS.get(state, self.dataset)
        known = record.body if record else Dataset(self.domain, self.calendar, 0, first, last)
        if (self.domain, self.calendar) != (known.domain, known.calendar):
            raise RefusedError(f"its domain and calendar must be those with which {self.dataset} began")
        if self.number != known.entries:
            raise RefusedError(f"its number is not that of the next entry of {self.dataset}")
        dataset = Dataset(known.domain, known.calendar, self.number + 1, min(first, known.first), max(last, known.last))
        DATASETS.put(state, self.dataset, context, canonical.encode(dataset))
        before = series_of(state, self.dataset)
        if len(names := tuple(dict.fromkeys([*before, *self.series]))) > MAX_SERIES:
            raise RefusedError(f"a dataset may have {MAX_SERIES:,} series at most")
        if len(names) > len(before):
            state.put(f"dataset-series/{self.dataset}", msgspec.json.encode(names))

    def describe(self) -> str:
        instants, values = self.table()
        count, series = int((values == values).sum()), counted(len(self.series), "series", "series")
        return f"{self.dataset}: {counted(count, 'value')} of {series} from {show_instant(int(instants[0]))}"


DATASETS = Register("dataset", Dataset, "an oracle can start it with `ledger outcomes add`")


def calendar_of(state: State, dataset: str) -> CalendarTerms:
    """Return the calendar that a dataset's oracle gave it. A series of hourly closes has the hours."""
    known = DATASETS.get(state, dataset)
    return known.body.calendar if known else CalendarTerms("1h")


def series_of(state: State, dataset: str) -> tuple[str, ...]:
    """Return the names of a dataset's series, in the order in which they first came."""
    try:
        return msgspec.json.decode(state.get(f"dataset-series/{dataset}") or b"[]", type=tuple[str, ...])
    except msgspec.DecodeError as error:
        raise VerificationError(f"table state: the series of {dataset} are damaged") from error


def observation_positions(state: State, dataset: str, first: int, last: int) -> list[int]:
    """Return every entry that may hold a value of a dataset between two instants, oldest first."""
    known = DATASETS.require(state, dataset).body
    length, prefix = _bucket_length(known.calendar), f"observed/{dataset}/"
    buckets = range(max(first, known.first * SECOND) // length, min(last, known.last * SECOND) // length + 1)
    # A few far times would otherwise cost a look at every bucket between them.
    names = map(str, buckets) if len(buckets) < 1000 else (n for n in state.names(prefix) if int(n) in buckets)
    rows = [state.get(prefix + name) or b"" for name in names]
    if any(len(row) % _POSITION.size for row in rows):
        raise VerificationError(f"table state: the index of {dataset} is damaged")
    return sorted({position for row in rows for (position,) in _POSITION.iter_unpack(row)})


def _bucket_length(calendar: CalendarTerms) -> int:
    return _TICKS_IN_BUCKET * calendar.usual_step
