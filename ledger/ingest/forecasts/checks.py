"""Holding a table's forecasts against the series that they are for."""

from collections.abc import Mapping

import numpy as np

from ledger.entries.design import Design
from ledger.entries.outcomes import SERIES, Series
from ledger.errors import RefusedError
from ledger.ingest.forecasts.keys import RowKeys
from ledger.ingest.options import ForecastOptions
from ledger.ingest.prices.shifts import FARTHEST_SHIFT
from ledger.ingest.targets import are_hourly_prices, checks_for
from ledger.study.outcomes import Log
from ledger.study.rows import Flags, Floats, Rows


class ForecastChecks:
    """The checks of one study. Those that suit prices are made only of hourly prices."""

    def __init__(self, log: Log, design: Design, options: ForecastOptions) -> None:
        self.state, self._log, self._design = log.state, log, design
        if options.units == "log-return" and design.target.transform != "log_return":
            raise RefusedError(f"--units log-return is for a study that is scored on log returns, unlike {design.name}")
        has_closes = are_hourly_prices(design) and SERIES.get(log.state, design.dataset)
        self.only_series = Series(log.state, design.dataset) if has_closes else None
        self._prices = checks_for(log.state, design.dataset, options.units) if has_closes else None
        self.doubted_forecast = self._prices.doubted_forecast if self._prices else ""

    def find_actuals(self, keys: RowKeys, columns: Mapping[str, Floats], *, strict: bool) -> list[str]:
        if not self._prices or not (near := self._near_study(keys)).any():
            return []
        origins, columns = keys.origins[near], {name: column[near] for name, column in columns.items()}
        return self._prices.find_actuals(origins, origins + keys.horizons[near], columns, strict=strict)

    def check_actuals(self, keys: RowKeys, mine: Flags, at_targets: Floats, at_origins: Floats) -> None:
        if self._prices:
            near = mine & self._near_study(keys)
            origins = keys.origins[near]
            self._prices.check_actuals(origins, origins + keys.horizons[near], at_targets[near], at_origins[near])

    def to_log(self, rows: Rows, at_origins: Floats, confirmed: Flags) -> tuple[Rows, list[str], list[str]]:
        return self._prices.to_log(rows, at_origins, self._design, confirmed) if self._prices else (rows, [], [])

    def doubt_forecasts(self, rows: Rows) -> Flags:
        return self._prices.doubt_forecasts(rows, self._design) if self._prices else np.zeros(rows.values.shape, bool)

    def _near_study(self, keys: RowKeys) -> Flags:
        """Flag the study's origins, and those that a slip in the times may have moved out of it."""
        window = self._design.schedule.origins
        return (keys.origins >= window[0] - FARTHEST_SHIFT) & (keys.origins <= window[-1] + FARTHEST_SHIFT)
