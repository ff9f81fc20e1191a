"""hubverse's long form, in which a row holds one value of a forecast."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ledger.errors import RefusedError
from ledger.reading.cells import labels, numbers
from ledger.reading.forecasts.wide_form import LEVEL_NOISE, MEDIAN
from ledger.reading.names import OUTPUT_ID, OUTPUT_TYPE
from ledger.reading.selection import Selection
from ledger.reading.tables import Table
from ledger.study.rows import Column, Flags, Floats, Ints
from ledger.wording import listed

_POINTS = ("mean", "median")
_TYPES = (*_POINTS, "quantile", "cdf", "pmf", "sample")


@dataclass(frozen=True)
class Outputs:
    types: Column
    levels: Floats  # NaN unless the row is a quantile

    @classmethod
    def of(cls, table: Table) -> "Outputs":
        types, levels = labels.read(table, OUTPUT_TYPE, _output_type), np.full(len(table), np.nan)
        if (is_quantile := types == "quantile").any():
            if OUTPUT_ID not in table.columns:
                raise RefusedError(f"it has quantiles, but no column {OUTPUT_ID} to give their levels")
            levels[is_quantile] = numbers.read(table.only(is_quantile), OUTPUT_ID)[0]
            table.refuse_any(is_quantile & ~((levels >= 0) & (levels <= 1)), OUTPUT_ID, "is not a level from 0 to 1")
        return cls(types, levels)

    def slots(self, mine: Flags, levels: Sequence[float], selection: Selection) -> tuple[list[Flags], list[str]]:
        """Among one model's rows, those that give the point and those that give each level; and notes."""
        offered = [point for point in _POINTS if (mine & (self.types == point)).any()]
        taken = selection.settle(offered, "two point forecasts")
        points = mine & (self.types == taken[0] if taken else self._at(MEDIAN))
        if not points.any():
            raise RefusedError(f"it has no point forecast: no {OUTPUT_TYPE} is mean or median, and no level is 0.5")
        notes = ["Took the 0.5 quantile as the point forecast, as there is no other."] * (not taken)
        return [points, *(mine & self._at(level) for level in levels)], notes

    def _at(self, level: float) -> Flags:
        return abs(self.levels - level) <= LEVEL_NOISE


def _output_type(text: str) -> str:
    # To leave out a misspelt one would sign its forecast without that value.
    if text.lower() not in _TYPES:
        raise ValueError(f"is not one of {listed(_TYPES)}")
    return text.lower()


def gathered(keys: Ints, values: Floats, slots: list[Flags]) -> Floats:
    """For each row, the whole forecast of its key. It keeps its own value, so that a conflict between two shows."""
    distinct, places = np.unique(keys, return_inverse=True)
    forecasts = np.full((len(distinct), len(slots)), np.nan)
    for slot, rows in enumerate(slots):
        forecasts[places[rows], slot] = values[rows]
    each_row: Floats = forecasts[places]
    for slot, rows in enumerate(slots):
        each_row[rows, slot] = values[rows]
    return each_row
