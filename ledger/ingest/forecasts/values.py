"""What each row says: its status, its values and its provenance."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ledger.entries.base import parse_digest, parse_text
from ledger.entries.design import Design
from ledger.entries.forecasts import ABSTAINED, FAILED, VALUED
from ledger.errors import RefusedError
from ledger.ingest.cells import NOTHING, instants, labels, numbers
from ledger.ingest.forecasts.columns import LEVEL_NOISE, MEDIAN, KeyColumns, ValueColumns
from ledger.ingest.forecasts.layouts import OUTPUT_ID, OUTPUT_TYPE
from ledger.ingest.selection import Selection
from ledger.ingest.tables import Table
from ledger.ingest.targets import are_hourly_prices
from ledger.study.rows import TIME_FIELDS, Column, Flags, Floats, Ints
from ledger.wording import listed

_POINTS = ("mean", "median")
SCORED_TYPES = (*_POINTS, "quantile")
OTHER_TYPES = ("cdf", "pmf", "sample")
_TYPES = (*SCORED_TYPES, *OTHER_TYPES)
_QUANTILE = _TYPES.index("quantile")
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

    types: Ints  # places in _TYPES
    levels: Floats  # NaN unless the row is a quantile

    @classmethod
    def of(cls, table: Table) -> "Outputs":
        types, levels = _output_types(table), np.full(len(table), np.nan)
        if (is_quantile := types == _QUANTILE).any():
            if OUTPUT_ID not in table.columns:
                raise RefusedError(f"it has quantiles, but no column {OUTPUT_ID} to give their levels")
            levels[is_quantile] = numbers.read(table.only(is_quantile), OUTPUT_ID)[0]
            table.refuse_any(is_quantile & ~((levels >= 0) & (levels <= 1)), OUTPUT_ID, "is not a level from 0 to 1")
        return cls(types, levels)

    def take(self, places: Ints) -> "Outputs":
        return Outputs(self.types[places], self.levels[places])

    def slots(self, design: Design, selection: Selection) -> tuple[list[Flags], list[str]]:
        """Return which of one model's rows give the point and which give each level, and any notes."""
        offered, notes = [point for point in _POINTS if (self.types == _TYPES.index(point)).any()], []
        if len(offered) > 1 and not are_hourly_prices(design) and not selection.among(offered):
            offered = ["mean" if design.loss == "squared_error" else "median"]
            notes.append(f"Took the {offered[0]} as the point forecast, as it suits the loss; --select chooses.")
        taken = selection.settle(offered, "two point forecasts")
        points = self.types == _TYPES.index(taken[0]) if taken else self._at(MEDIAN)
        if not taken and design.needs_point:
            if not points.any():
                raise RefusedError(f"it has no point forecast: no {OUTPUT_TYPE} is mean or median, and no level is 0.5")
            notes.append("Took the 0.5 quantile as the point forecast, as there is no other.")
        return [points, *map(self._at, design.levels)], notes

    def like(self, row: int) -> Flags:
        """Flag the rows that hold the same kind of point, or the same level, as this one."""
        return self._at(self.levels[row]) if self.types[row] == _QUANTILE else self.types == self.types[row]

    def _at(self, level: float) -> Flags:
        return abs(self.levels - level) <= LEVEL_NOISE


def scored_outputs(table: Table, columns: KeyColumns) -> tuple[Table, Counter[str]]:
    """Return the long form's points and quantiles that have a horizon, and count the other rows by their reason.

    A hub's file may also hold samples, categories, and targets such as a season's peak.
    """
    is_scored, is_timed = _output_types(table) < len(SCORED_TYPES), np.zeros(len(table), bool)
    for column in filter(None, (columns.horizon, columns.target)):
        texts, codes = labels.coded(table, column)
        is_timed |= np.array([not re.match(NOTHING, text) for text in texts])[codes]
    if not (is_scored & is_timed).any():
        raise RefusedError(f"no row has a horizon and one of the output types {listed(SCORED_TYPES)}")
    reasons = {"of other output types": ~is_scored, "with no horizon": is_scored & ~is_timed}
    return table.only(is_scored & is_timed), Counter({why: int(which.sum()) for why, which in reasons.items()})


def _output_types(table: Table) -> Ints:
    """Return each row's output type, as a number. Those of SCORED_TYPES are their places there."""
    if OUTPUT_TYPE not in table.columns:
        return np.full(len(table), _QUANTILE)
    return labels.read(table, OUTPUT_TYPE, _output_type).astype(np.int64)


def _output_type(text: str) -> int:
    # To leave out a misspelt one would sign its forecast without that value.
    if text.lower() not in _TYPES:
        raise ValueError(f"is not one of {listed(_TYPES)}")
    return _TYPES.index(text.lower())


def gathered(keys: Ints, values: Floats, slots: list[Flags]) -> tuple[Ints, Floats, list[tuple[Ints, Ints]]]:
    """Return the first row of each key, and its whole forecast.

    Also return, for each slot, the rows that give it again for a key, beside the rows that gave it first.
    """
    _, firsts, places = np.unique(keys, return_index=True, return_inverse=True)
    forecasts, repeats = np.full((len(firsts), len(slots)), np.nan), []
    for slot, rows in enumerate(map(np.flatnonzero, slots)):
        giver = np.full(len(firsts), len(keys))
        np.minimum.at(giver, places[rows], rows)
        is_first = giver[places[rows]] == rows
        forecasts[places[rows[is_first]], slot] = values[rows[is_first]]
        repeats.append((giver[places[rows[~is_first]]], rows[~is_first]))
    return firsts, forecasts, repeats
