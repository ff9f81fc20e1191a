"""Where a feed's readings go. Hourly prices and datasets each keep the reader and the entries of `outcomes add`."""

import os
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ledger.client.access import Access, Landed
from ledger.client.datasets import Addition, OutcomesFile, calendar_in
from ledger.client.keywords import Observing
from ledger.client.outcomes import draft_outcomes
from ledger.entries.base import check_name
from ledger.entries.datasets import DATASETS, series_of
from ledger.entries.design import Domain
from ledger.entries.outcomes import SERIES
from ledger.entries.state import State
from ledger.entries.terms_v3 import CalendarTerms
from ledger.entries.verdicts import newest_outcome
from ledger.errors import RefusedError
from ledger.ingest.bars import Prices, read_prices
from ledger.ingest.calendars import calendar_of
from ledger.ingest.observations import read_observations
from ledger.ingest.observed import Observed
from ledger.ingest.options import PriceOptions
from ledger.ingest.sheets import NoRowsError
from ledger.ingest.sources import Source, name_of
from ledger.running.feed.sources import Reading
from ledger.times import END_OF_TIME, FIRST_INSTANT, HOUR

_ANY_TIME = [range(FIRST_INSTANT, END_OF_TIME)]  # the feed has already weighed every doubt


class Target(ABC):
    calendar: CalendarTerms | None = None
    domain: Domain
    step: str | None = None
    can_revert: bool

    def __init__(self, access: Access, name: str, how: Observing) -> None:
        self._access, self.name, self._how = access, name, how

    @abstractmethod
    def prepare(self, state: State, member: str) -> None:
        """Learn the calendar and the domain, which a first entry fixes. Raises RefusedError if it takes no values."""

    @abstractmethod
    def series(self, state: State) -> tuple[str, ...]:
        """Return the series that are logged."""

    @abstractmethod
    def log(self, table: Observed) -> Landed: ...

    @abstractmethod
    def _read(self, source: Source, now: int) -> Observed: ...

    def newest(self, state: State) -> int | None:
        return newest_outcome(state, self.name) if self.series(state) else None

    def read(self, reading: Reading) -> Observed | None:
        """Return the values of the ticks that had ended at a reading, or None if it is empty. Raises RefusedError."""
        if not reading.table or (isinstance(reading.table, bytes) and reading.table.strip() in (b"", b"[]")):
            return None
        with TemporaryDirectory() as folder:
            source: Source = Path(folder, "table") if isinstance(reading.table, bytes) else reading.table
            if isinstance(source, Path) and isinstance(reading.table, bytes):
                source.write_bytes(reading.table)
                # The readers leave out a bar that was running when its file was saved.
                os.utime(source, ns=(1000 * (reading.saved_at or reading.taken_at),) * 2)
            try:
                return self._read(source, reading.taken_at)
            except NoRowsError:
                return None
            except RefusedError as error:
                raise RefusedError(str(error).removeprefix(f"{name_of(source)}: ")) from None


class HourlyPrices(Target):
    calendar, domain, step, can_revert = CalendarTerms("1h"), "positive", "1h", False

    def prepare(self, state: State, member: str) -> None:
        check_name(self.name, "series")
        if DATASETS.get(state, self.name):
            raise RefusedError(f"{self.name} is a dataset, so pass it as --dataset")
        SERIES.check_owner(state, self.name, member)
        self._options = PriceOptions(**self._how)  # type: ignore[misc]

    def series(self, state: State) -> tuple[str, ...]:
        return (self.name,) if SERIES.get(state, self.name) else ()

    def _read(self, source: Source, now: int) -> Observed:
        prices = read_prices(source, self._options, now, strict=False)
        instants, values = np.array([*prices.closes]) * HOUR, np.array([*prices.closes.values()])
        doubts = {hour * HOUR: text for hour, text in prices.doubts.items()}
        table = Observed((self.name,), np.zeros_like(instants), instants, values, (), self.calendar, are_closes=True)
        return replace(table, doubts=doubts, doubted=tuple((self.name, instant) for instant in doubts))

    def log(self, table: Observed) -> Landed:
        closes = dict(zip((table.instants // HOUR).tolist(), table.values.tolist(), strict=True))
        prices = Prices(closes, [], {}, dict.fromkeys(closes, 0))
        return self._access.write("oracle", partial(draft_outcomes, self.name, prices, _ANY_TIME))


class Dataset(Target):
    can_revert = True

    def __init__(self, access: Access, name: str, how: Observing, *, are_bars: bool) -> None:
        super().__init__(access, name, how)
        self._are_bars = are_bars

    def prepare(self, state: State, member: str) -> None:
        check_name(self.name, "dataset")
        DATASETS.check_owner(state, self.name, member)
        options, self.calendar, domain = OutcomesFile((), self.name).terms(state, self._how)
        self.domain = domain or ("positive" if self._are_bars else "real")
        self.step = self.calendar.step if self.calendar else options.step or ("1h" if self._are_bars else None)
        self._options = replace(options, step=self.step)
        if options.step:
            calendar_of(options.step, np.zeros(1, np.int64))  # which refuses a malformed one

    def series(self, state: State) -> tuple[str, ...]:
        return series_of(state, self.name)

    def _read(self, source: Source, now: int) -> Observed:
        table = read_observations(source, self._options, self.calendar, now=now)
        self.calendar = calendar_in(table)
        self.step = self.calendar.step
        return table

    def log(self, table: Observed) -> Landed:
        addition = Addition(self.name, table, calendar_in(table), self.domain, confirmed=_ANY_TIME, revert=True)
        return addition.land(self._access)
