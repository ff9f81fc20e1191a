"""A series' standing closes around some hours, for looking up whole columns at once."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ledger.entries.outcomes import Closes
from ledger.study.rows import Floats, Ints

_WORTH_SKIPPING = 64  # hours; the state may be remote, and a shorter gap saves no page of it


class StandingCloses(Protocol):
    def standing(self, first: int, last: int) -> Closes:
        """Return the closes from one hour through another."""


@dataclass(frozen=True)
class LoggedCloses:
    first: int
    closes: Floats  # one for each hour, NaN where the series has none

    @classmethod
    def around(cls, series: StandingCloses, hours: Ints, reach: int = 0) -> "LoggedCloses":
        """Fetch these hours, of which there is at least one, and `reach` more on either side of each."""
        hours = np.sort(hours, kind="stable")
        first = int(hours[0]) - reach
        closes = np.full(int(hours[-1]) + reach - first + 1, np.nan)
        for run in np.split(hours, np.flatnonzero(np.diff(hours) > 2 * reach + _WORTH_SKIPPING) + 1):
            found, values = as_columns(series.standing(max(int(run[0]) - reach, 0), int(run[-1]) + reach))
            closes[found - first] = values
        return cls(first, closes)

    def at(self, hours: Ints) -> Floats:
        return self.closes[hours - self.first]


def as_columns(closes: Closes) -> tuple[Ints, Floats]:
    return np.fromiter(closes, np.int64, len(closes)), np.fromiter(closes.values(), np.float64, len(closes))


def basis_points(prices: Floats, against: Floats) -> Floats:
    """Return the differences as log returns in basis points, so that each is as large either way round."""
    return np.asarray(10_000 * (np.log(prices) - np.log(against)))
