"""The long form, in which a row holds one value: a point, or the quantile at one level.

A forecast's rows repeat its model, series and times. So a contest's table is folded to the first row of each forecast,
its head. Whatever places a forecast is then read and checked on the heads alone.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.ingest.arrays import Cells, as_arrow, as_numpy, changes, encoded, first_places, taken
from ledger.ingest.cells import NOTHING, labels, numbers
from ledger.ingest.forecasts.columns import LEVEL_NOISE, MEDIAN, KeyColumns, describing_columns
from ledger.ingest.forecasts.layouts import LONG_FORM, OUTPUT_ID, OUTPUT_TYPE, OUTPUT_VALUE
from ledger.ingest.names import ANY_TIME, TIME_OF_DAY
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import Sheet
from ledger.ingest.tables import Table
from ledger.ingest.targets import are_hourly_prices
from ledger.study.rows import Flags, Floats, Ints
from ledger.threads import in_threads
from ledger.wording import listed

_POINTS = ("mean", "median")
SCORED_TYPES = (*_POINTS, "quantile")
OTHER_TYPES = ("cdf", "pmf", "sample")
_TYPES = (*SCORED_TYPES, *OTHER_TYPES)
_QUANTILE = _TYPES.index("quantile")


@dataclass(frozen=True)
class Runs:
    """Every row of a table, in runs of neighbours that have the same head."""

    table: Table
    lengths: Ints
    places: Ints  # of each run's head
    heads: Ints  # their row numbers

    @classmethod
    def unfolded(cls, table: Table) -> "Runs":
        return cls(table, np.ones(len(table), np.int64), np.arange(len(table)), table.row_numbers)

    def under(self, heads: Table) -> "Runs":
        """Return the rows of some of the heads."""
        if len(heads) == len(self.heads):
            return self
        is_kept = np.isin(self.heads, heads.row_numbers)
        ours, places = is_kept[self.places], np.cumsum(is_kept) - 1
        table = self.table.only(ours.repeat(self.lengths))
        return Runs(table, self.lengths[ours], places[self.places[ours]], heads.row_numbers)

    def count(self, heads: Flags) -> int:
        """Count the rows of the flagged heads."""
        return int(self.lengths.sum(where=heads[self.places]))

    def of(self, heads: Flags) -> tuple[Ints, Ints | slice]:
        """Return the runs of the flagged heads, and their rows. Rows that lie together are a slice, to save copies."""
        runs = np.flatnonzero(heads[self.places])
        starts, lengths = self._starts[runs], self.lengths[runs]
        if len(runs) and runs[-1] - runs[0] < len(runs):
            return runs, slice(starts[0], starts[-1] + lengths[-1])
        return runs, (starts - np.cumsum(lengths) + lengths).repeat(lengths) + np.arange(lengths.sum())

    @cached_property
    def _starts(self) -> Ints:
        return np.cumsum(self.lengths) - self.lengths


@dataclass(frozen=True, kw_only=True)
class Folded(Sheet):
    """A long sheet that holds only its heads."""

    runs: Runs


def folded(sheet: Sheet, timezone: str) -> Folded:
    """Fold a long sheet. Raises RefusedError if its columns cannot be read."""
    if isinstance(sheet, Folded):
        return sheet
    needed = [*describing_columns(sheet), *sheet.present(LONG_FORM)]
    table = sheet.with_evidence(sheet.read(needed), filter(None, sheet.names))
    outputs = {name: table.columns[name] for name in sheet.present((OUTPUT_ID, OUTPUT_VALUE))}
    if timezone == "UTC":
        names = {*needed, *ANY_TIME, *TIME_OF_DAY, *sheet.assigned} - outputs.keys()
        starts, places = _runs([cells for name, cells in table.columns.items() if name in names])
    else:  # only the order of the rows tells apart a local time that the clocks repeat
        starts = places = np.arange(len(table))
    heads = table.take(starts[first_places(places, int(places.max()) + 1)])
    if OUTPUT_ID in outputs:
        outputs[OUTPUT_ID] = encoded(outputs[OUTPUT_ID])
    runs = Runs(replace(table, columns=outputs), np.diff(starts, append=len(table)), places, heads.row_numbers)
    by_place = {sheet.names.index(name): cells for name, cells in heads.columns.items()}

    def read(wanted: list[int]) -> tuple[list[Cells], Ints]:
        if not by_place.keys() >= {*wanted}:
            raise RefusedError("one of its columns cannot be read")
        return [by_place[place] for place in wanted], runs.heads

    return Folded(**vars(replace(sheet, grid=replace(sheet.grid, read=read))), runs=runs)


def _runs(columns: list[Cells]) -> tuple[Ints, Ints]:
    """Return where each run of equal rows starts, and its number. Equal runs share one, counted as they first come."""
    starts = np.flatnonzero(reduce(np.logical_or, in_threads(changes, columns, len(columns[0]))))
    places, count = np.zeros(1, np.int64), 1
    for each in in_threads(lambda cells: encoded(taken(cells, starts)), columns, len(starts)):
        if count * len(each.dictionary) >= 1 << 62:
            places, count = _numbered(places)
        places, count = places * len(each.dictionary) + as_numpy(each.indices), count * len(each.dictionary)
    return starts, _numbered(places)[0]


def _numbered(values: Ints) -> tuple[Ints, int]:
    """Number the distinct values as they first come. Return each one's number, and how many there are."""
    found = encoded(as_arrow(values))
    return as_numpy(found.indices).astype(np.int64), len(found.dictionary)


def scored_outputs(table: Table, columns: KeyColumns, runs: Runs) -> tuple[Table, Counter[str]]:
    """Return the heads of the points and quantiles that have a horizon, and count the other rows by their reason.

    A hub's file may also hold samples, categories, and targets such as a season's peak.
    """
    is_scored, is_timed = _output_types(table) < len(SCORED_TYPES), np.zeros(len(table), bool)
    for column in filter(None, (columns.horizon, columns.target)):
        texts, codes = labels.coded(table, column)
        is_timed |= np.array([not re.match(NOTHING, text) for text in texts])[codes]
    if not (is_scored & is_timed).any():
        raise RefusedError(f"no row has a horizon and one of the output types {listed(SCORED_TYPES)}")
    reasons = {"of other output types": ~is_scored, "with no horizon": is_scored & ~is_timed}
    counts = {why: runs.under(table).count(which) if which.any() else 0 for why, which in reasons.items()}
    return table.only(is_scored & is_timed), Counter(counts)


@dataclass(frozen=True)
class Outputs:
    """What each row holds. Its kind is the quantile at one level, or another output type."""

    kinds: Ints  # by row
    types: Ints  # by kind, as places in _TYPES
    levels: Floats  # by kind; NaN unless it is a quantile

    @classmethod
    def of(cls, heads: Table, runs: Runs) -> "Outputs":
        types = _output_types(heads)[runs.places]
        if _QUANTILE not in types:
            return cls(types.repeat(runs.lengths), np.arange(len(_TYPES)), np.full(len(_TYPES), np.nan))
        if OUTPUT_ID not in runs.table.columns:
            raise RefusedError(f"it has quantiles, but no column {OUTPUT_ID} to give their levels")
        is_quantile = (types == _QUANTILE).repeat(runs.lengths)
        ids, kinds = runs.table.narrowed(OUTPUT_ID).only(is_quantile).distinct(OUTPUT_ID)
        levels = numbers.read(ids, OUTPUT_ID)[0]
        ids.refuse_any(~((levels >= 0) & (levels <= 1)), OUTPUT_ID, "is not a level from 0 to 1")
        if len(kinds) < len(is_quantile):
            of_quantiles, kinds = kinds, (types + len(ids)).repeat(runs.lengths)
            kinds[is_quantile] = of_quantiles
        types = np.append(np.full(len(ids), _QUANTILE), range(len(_TYPES)))
        return cls(kinds, types, np.append(levels, [np.nan] * len(_TYPES)))

    def given(self, rows: Ints | slice) -> Flags:
        """Flag the kinds that some rows have."""
        return first_places(kinds := self.kinds[rows], len(self.types), int(kinds.max(initial=0)) + 1) < len(kinds)

    def slots(self, given: Flags, design: Design, selection: Selection) -> tuple[Flags, list[str]]:
        """Return which of one model's kinds give the point and which give each level, by slot, and any notes."""
        offered, notes = [point for point in _POINTS if _TYPES.index(point) in self.types[given]], []
        if len(offered) > 1 and not are_hourly_prices(design) and not selection.among(offered):
            offered = ["mean" if design.loss == "squared_error" else "median"]
            notes.append(f"Took the {offered[0]} as the point forecast, as it suits the loss; --select chooses.")
        chosen = selection.settle(offered, "two point forecasts")
        points = self.types == _TYPES.index(chosen[0]) if chosen else self._at(MEDIAN)
        if not chosen and design.needs_point:
            if not (points & given).any():
                raise RefusedError(f"it has no point forecast: no {OUTPUT_TYPE} is mean or median, and no level is 0.5")
            notes.append("Took the 0.5 quantile as the point forecast, as there is no other.")
        return np.array([points, *map(self._at, design.levels)]) & given, notes

    def like(self, row: int) -> Flags:
        """Flag the rows that hold the same kind of point, or the same level, as this one."""
        kind = self.kinds[row]
        alike = self._at(self.levels[kind]) if self.types[kind] == _QUANTILE else self.types == self.types[kind]
        return np.asarray(alike[self.kinds])

    def _at(self, level: float) -> Flags:
        return abs(self.levels - level) <= LEVEL_NOISE


def gathered(cells: Ints, values: Floats, shape: tuple[int, int]) -> tuple[Floats, Ints, Ints]:
    """Put each value in its cell of an array, which is NaN elsewhere.

    Also return the places of the values that give a cell again, after the places of those that gave it first.
    """
    forecasts = np.full(shape, np.nan)
    forecasts.ravel()[cells] = values
    if forecasts.size - np.count_nonzero(np.isnan(forecasts)) == len(cells):  # so each has a cell of its own
        return forecasts, cells[:0], cells[:0]
    firsts = first_places(cells, forecasts.size)[cells]
    again = np.flatnonzero(firsts != np.arange(len(cells)))
    return forecasts, firsts[again], again


def _output_types(table: Table) -> Ints:
    """Return each row's output type, as a number. Those of SCORED_TYPES are their places there."""
    if OUTPUT_TYPE not in table.columns:
        return np.full(len(table), _QUANTILE)
    return labels.read(table, OUTPUT_TYPE, _output_type, dtype=np.int64)


def _output_type(text: str) -> int:
    # To leave out a misspelt one would sign its forecast without that value.
    if text.lower() not in _TYPES:
        raise ValueError(f"is not one of {listed(_TYPES)}")
    return _TYPES.index(text.lower())
