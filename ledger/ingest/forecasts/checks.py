"""Holding a table's forecasts against the series that they are for."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.entries.forecasts import LOG_RETURN, VALUED
from ledger.entries.outcomes import SERIES, Closes, Series
from ledger.errors import RefusedError
from ledger.ingest.forecasts.keys import RowKeys
from ledger.ingest.options import Units
from ledger.ingest.prices.checks import PriceChecks
from ledger.ingest.prices.shifts import FARTHEST_SHIFT
from ledger.ingest.targets import TargetChecks, are_hourly_prices
from ledger.study.logged_closes import StandingCloses
from ledger.study.outcomes import Log, Logged, read_logged
from ledger.study.rows import UNITS, Flags, Floats, Ints, Rows, column_of
from ledger.times import HOUR

_HOURS_READ_TOGETHER = 256
_ROWS_COMPARED = 10_000
_FEWEST_SHIFTED = 4  # values


def are_a_tick_away(own: Floats, in_place: Floats, *beside: Floats) -> bool:
    """Tell whether a table's own actuals fit the outcomes of neighbouring ticks far better than those of their own."""
    for shifted in beside:
        known = ~np.isnan(own + in_place + shifted)
        here, there = ((~np.isclose(own, each, rtol=1e-6, atol=0) & known).sum() for each in (in_place, shifted))
        if here >= _FEWEST_SHIFTED and 3 * there < here:
            return True
    return False


class ForecastChecks:
    """The checks of one study, made series by series. Hourly prices have the most."""

    def __init__(self, log: Log, design: Design, units: Units, known: Logged | None = None) -> None:
        """`known` has outcomes that are already proven, to read in place of the log's index."""
        self._known = known
        self.state, self._log, self._design, self._are_returns = log.state, log, design, units == LOG_RETURN
        self._are_prices = design.target.transform == "log_return"
        if self._are_returns and not (self._are_prices and design.keys.last_known(0) == design.schedule.origins[0]):
            raise RefusedError(
                f"--units log-return is for a study of log returns from its origins, unlike {design.name}"
            )
        self._block, self._grid = cache(self._read_block), cache(self._read_grid)
        self.doubted_forecast = self._of(0).doubted_forecast

    def closes(self, place: int) -> StandingCloses:
        """Return the hourly closes of the series at a place in the study. Any other study has none."""
        if self._known is None and are_hourly_prices(self._design) and SERIES.get(self.state, self._design.dataset):
            return Series(self.state, self._design.dataset)
        return _Closes(partial(self._standing, place))

    def find_actuals(self, keys: RowKeys, columns: Mapping[str, Floats], *, strict: bool) -> list[str]:
        found: list[str] = []
        for checks, rows in self._each(keys.series, self._near_study(keys)):
            origins, own = keys.origins[rows], {name: column[rows] for name, column in columns.items()}
            found += checks.find_actuals(origins, origins + keys.horizons[rows], own, strict=strict)
        return [*dict.fromkeys(found)]

    def check_actuals(self, keys: RowKeys, mine: Flags, at_targets: Floats, at_origins: Floats) -> None:
        rows = np.flatnonzero(mine & keys.planned & ~np.isnan(at_targets))[:_ROWS_COMPARED]
        if len(rows) and not are_hourly_prices(self._design):
            targets = keys.origins[rows] + keys.horizons[rows]
            grid = self._grid(first := int(targets.min()) - 1, int(targets.max()) + 1)
            if are_a_tick_away(at_targets[rows], *(grid[targets - first + by, keys.series[rows]] for by in (0, 1, -1))):
                raise RefusedError(
                    "its own actuals are the study's outcomes one tick away, so its forecasts would meet the wrong "
                    "ones; check any --label or --timezone, or stamp it as the outcomes are"
                )
        for checks, rows in self._each(keys.series, mine & self._near_study(keys)):
            origins = keys.origins[rows]
            checks.check_actuals(origins, origins + keys.horizons[rows], at_targets[rows], at_origins[rows])

    def to_log(self, rows: Rows, at_origins: Floats, confirmed: Flags) -> tuple[Rows, list[str], list[str]]:
        """Return forecasts as they are logged, with notes and what needs attention. Refuse wrong units."""
        design, points = self._design, rows.values[rows.marks == VALUED, 0]
        if not (design.by_round or design.keeps_returns):
            return self._of(0).to_log(rows, at_origins, design, confirmed)
        if design.target.is_event and 2 * ((points < 0) | (points > 1)).sum() > len(points):
            raise RefusedError("most of its values are not probabilities from 0 to 1; write 55% as 0.55")
        for checks, mine in self._each(design.keys.series_place(rows.keys), self._are_prices):
            checks.check_units(rows.take(mine), design, confirmed[mine])
        if self._are_returns:
            rows = replace(rows, stated=rows.stated | {UNITS: column_of(UNITS, [LOG_RETURN]).repeat(len(rows))})
        return rows, [], []

    def doubt_forecasts(self, rows: Rows) -> Flags:
        far, applies = np.zeros(rows.values.shape, bool), self._are_prices and are_hourly_prices(self._design)
        for checks, mine in self._each(self._design.keys.series_place(rows.keys), applies):
            far[mine] = checks.doubt_forecasts(rows.take(mine), self._design)
        return far

    def _of(self, place: int) -> TargetChecks:
        name = self._design.keys.series[place]
        return PriceChecks(self.state, name, are_returns=self._are_returns, closes=self.closes(place))

    def _each(self, series: Ints, wanted: Flags | bool) -> Iterator[tuple[TargetChecks, Ints]]:
        """Yield the checks of each series, with its rows among those that are wanted."""
        rows = np.flatnonzero(np.broadcast_to(wanted, series.shape))
        rows = rows[np.argsort(series[rows], kind="stable")]
        for mine in np.split(rows, np.flatnonzero(np.diff(series[rows])) + 1) if len(rows) else ():
            yield self._of(int(series[mine[0]])), mine

    def _near_study(self, keys: RowKeys) -> Flags:
        """Flag the origins of hourly prices, and those that a slip in the times may have moved out of the study."""
        window = self._design.schedule.origins
        is_near = (keys.origins >= window[0] - FARTHEST_SHIFT) & (keys.origins <= window[-1] + FARTHEST_SHIFT)
        return is_near & are_hourly_prices(self._design)

    def _standing(self, place: int, first: int, last: int) -> Closes:
        closes: Closes = {}
        blocks = range(first // _HOURS_READ_TOGETHER, last // _HOURS_READ_TOGETHER + 1)
        parts = map(self._block, blocks) if self._known is None else [self._known]
        for logged in parts if are_hourly_prices(self._design) else ():
            hours, rest = np.divmod(logged.instants, HOUR)
            mine = (logged.series_places == place) & (hours >= first) & (hours <= last) & (rest == 0)
            closes.update(zip(hours[mine].tolist(), logged.values[mine].tolist(), strict=True))
        return closes

    def _read_grid(self, first: int, last: int) -> Floats:
        """Return the newest outcomes from one tick through another, by tick and series."""
        design, calendar = self._design, self._design.calendar
        logged = read_logged(self._log, design.dataset, design.keys.series, *map(calendar.instant, (first, last)))
        logged = logged.take(calendar.has(logged.instants))
        grid = np.full((last - first + 1, len(design.keys.series)), np.nan)
        grid[calendar.tick_at(logged.instants) - first, logged.series_places] = logged.values
        return grid

    def _read_block(self, block: int) -> Logged:
        first, length = block * _HOURS_READ_TOGETHER * HOUR, _HOURS_READ_TOGETHER * HOUR
        return read_logged(self._log, self._design.dataset, self._design.keys.series, first, first + length - 1)


class _Closes(NamedTuple):
    read: Callable[[int, int], Closes]

    def standing(self, first: int, last: int) -> Closes:
        return self.read(first, last)
