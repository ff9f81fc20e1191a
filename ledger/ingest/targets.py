"""The checks that depend on the kind of target, and confirming the values that they doubt."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.entries.schedules import HOURS
from ledger.entries.state import State
from ledger.ingest.prices.checks import PriceChecks
from ledger.study.rows import Flags, Floats, Ints, Rows
from ledger.times import DAY, HOUR, now, show_hour

_MOST_LISTED = 5


class TargetChecks(Protocol):
    """What one series' history says about new values. Times are in hours, and NaN stands for a value not given.

    A `check` raises RefusedError for a table that was read wrongly as a whole. A `doubt` returns single values that
    are too unlikely to log unless someone confirms them.
    """

    doubted_forecast: str  # what a message says of a value that `doubt_forecasts` flags

    def check_outcomes(self, outcomes: Closes) -> None:
        """Refuse outcomes that are shifted against the series, or that are another series'."""

    def doubt_outcomes(self, outcomes: Closes) -> dict[int, str]:
        """Return, by hour, what is unlikely about each new outcome that needs confirming."""

    def check_actuals(self, origins: Ints, targets: Ints, at_targets: Floats, at_origins: Floats) -> None:
        """Refuse a table of forecasts whose own real values show that its times or units were read wrongly."""

    def find_actuals(self, origins: Ints, targets: Ints, columns: Mapping[str, Floats], *, strict: bool) -> list[str]:
        """Return the columns that hold the real values at the targets. If `strict`, refuse any that is shifted."""

    def to_log(
        self, rows: Rows, at_origins: Floats, design: Design, confirmed: Flags
    ) -> tuple[Rows, list[str], list[str]]:
        """Return forecasts in the units that are logged, with notes and what needs attention. Refuse wrong units."""

    def check_units(self, rows: Rows, design: Design, confirmed: Flags) -> None:
        """Refuse forecasts that are mostly in the wrong units."""

    def doubt_forecasts(self, rows: Rows, design: Design) -> Flags:
        """Flag each of `rows.values` that needs confirming."""


def checks_for(state: State, series: str) -> TargetChecks:
    """Return the checks of a series of hourly prices."""
    return PriceChecks(state, series, are_returns=False)


def are_prices(design: Design) -> bool:
    """Tell whether a study is scored on the moves of bars that last less than a day, and are named by their ends."""
    calendar = design.calendar
    is_of_moves = design.target.transform in ("log_return", "rise")
    return is_of_moves and calendar.step < DAY and calendar.end(0) == calendar.instant(0)


def are_hourly_prices(design: Design) -> bool:
    return are_prices(design) and design.calendar == HOURS


def how_to_confirm(hours: Iterable[int]) -> str:
    """Return the options that confirm these hours, of which there is at least one."""
    ordered = sorted({*hours})
    if len(ordered) > _MOST_LISTED and ordered[-1] * HOUR <= now():
        return f"--confirm {show_hour(ordered[0])}/{show_hour(ordered[-1])}"
    return " ".join(f"--confirm {show_hour(hour)}" for hour in ordered)


def are_confirmed(hours: Ints, spans: Sequence[range]) -> Flags:
    confirmed = np.zeros(len(hours), bool)
    for span in spans:
        confirmed |= (hours >= span.start) & (hours < span.stop)
    return confirmed
