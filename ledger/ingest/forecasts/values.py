"""What each row says: its status, its values and its provenance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ledger.entries.base import parse_digest, parse_text
from ledger.entries.forecasts import ABSTAINED, FAILED, VALUED
from ledger.errors import RefusedError
from ledger.ingest.cells import instants, labels, numbers
from ledger.ingest.forecasts.columns import LEVEL_NOISE, MEDIAN, ValueColumns
from ledger.ingest.forecasts.layouts import OUTPUT_ID, OUTPUT_TYPE
from ledger.ingest.selection import Selection
from ledger.ingest.tables import Table
from ledger.study.rows import TIME_FIELDS, Column, Flags, Floats, Ints
from ledger.wording import listed

_POINTS = ("mean", "median")
_TYPES = (*_POINTS, "quantile", "cdf", "pmf", "sample")
_MARKS: Mapping[str, int] = {"": VALUED, "ok": VALUED, "scored": VALUED, "failed": FAILED, "abstained": ABSTAINED}


def read_marks(table: Table, column: str | None) -> Column:
    """Return each row's declared status, as the mark that an entry holds."""

    def mark(status: str) -> int:
        if status.lower() not in _MARKS:
            raise ValueError("is not a status that a team can declare: leave it empty, or write failed or abstained")
        return _MARKS[status.lower()]

    if column is None:
        return np.full(len(table), VALUED, np.uint8)
    return labels.read(table, column, mark, optional=True).astype(np.uint8)


def read_value(table: Table, column: str) -> Floats:
    values, given = numbers.read(table, column)
    # In an entry NaN means "not given", so a given non-number becomes another value that fails.
    bad = given & np.isnan(values)
    return np.where(bad, -np.inf, values) if bad.any() else values


def read_values(table: Table, columns: ValueColumns) -> Floats:
    values = np.empty((len(table), 1 + len(columns.quantiles)))
    for place, column in enumerate([columns.point, *columns.quantiles]):
        values[:, place] = read_value(table, column) if column else np.nan
    return values


def read_stated(table: Table, fields: list[str], marks: Column, timezone: str | None) -> dict[str, Column]:
    """Return the columns of provenance and reasons, by field."""

    def read(field: str) -> Column:
        if field in TIME_FIELDS:
            return instants.read(table, field, timezone, optional=True)
        texts = labels.read(table, field, parse_digest if field == "vintage_sha256" else parse_text, optional=True)
        return np.where(marks == VALUED, np.array(None), texts) if field == "reason" else texts

    return {field: read(field) for field in fields}


@dataclass(frozen=True)
class Outputs:
    """What each row of the long form holds."""

    types: Column
    levels: Floats  # NaN unless the row is a quantile

    @classmethod
    def of(cls, table: Table) -> "Outputs":
        types, levels = np.full(len(table), "quantile", object), np.full(len(table), np.nan)
        if OUTPUT_TYPE in table.columns:
            types = labels.read(table, OUTPUT_TYPE, _output_type)
        if (is_quantile := types == "quantile").any():
            if OUTPUT_ID not in table.columns:
                raise RefusedError(f"it has quantiles, but no column {OUTPUT_ID} to give their levels")
            levels[is_quantile] = numbers.read(table.only(is_quantile), OUTPUT_ID)[0]
            table.refuse_any(is_quantile & ~((levels >= 0) & (levels <= 1)), OUTPUT_ID, "is not a level from 0 to 1")
        return cls(types, levels)

    def slots(self, mine: Flags, levels: Sequence[float], selection: Selection) -> tuple[list[Flags], list[str]]:
        """Return which of one model's rows give the point and which give each level, and any notes."""
        offered = [point for point in _POINTS if (mine & (self.types == point)).any()]
        taken = selection.settle(offered, "two point forecasts")
        points = mine & (self.types == taken[0] if taken else self._at(MEDIAN))
        if not points.any():
            raise RefusedError(f"it has no point forecast: no {OUTPUT_TYPE} is mean or median, and no level is 0.5")
        notes = [] if taken else ["Took the 0.5 quantile as the point forecast, as there is no other."]
        return [points, *(mine & self._at(level) for level in levels)], notes

    def like(self, row: int) -> Flags:
        """Flag the rows that hold the same kind of point, or the same level, as this one."""
        return self._at(self.levels[row]) if self.types[row] == "quantile" else self.types == self.types[row]

    def _at(self, level: float) -> Flags:
        return abs(self.levels - level) <= LEVEL_NOISE


def _output_type(text: str) -> str:
    # To leave out a misspelt one would sign its forecast without that value.
    if text.lower() not in _TYPES:
        raise ValueError(f"is not one of {listed(_TYPES)}")
    return text.lower()


def gathered(keys: Ints, values: Floats, slots: list[Flags]) -> Floats:
    """Give each row the whole forecast of its key. A row keeps its own value, so that conflicting rows differ."""
    distinct, places = np.unique(keys, return_inverse=True)
    forecasts = np.full((len(distinct), len(slots)), np.nan)
    for slot, rows in enumerate(slots):
        forecasts[places[rows], slot] = values[rows]
    each_row: Floats = forecasts[places]
    for slot, rows in enumerate(slots):
        each_row[rows, slot] = values[rows]
    return each_row
