"""One model's attempts as columns, and their packing into an entry."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ledger.entries.design import Design
from ledger.entries.forecasts import FAILED, ROW_FIELDS, SKIPPED, VALUED, Attempts
from ledger.errors import RefusedError
from ledger.times import moment_at

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Column = NDArray[Any]

TIME_FIELDS = ("input_available_at", "selection_data_through")
NO_TIME = -(1 << 63)  # before every origin, and those may precede 1970
UNITS = "units"  # stated by a row whose values are log returns


@dataclass(frozen=True)
class Rows:
    """One model's attempts, with one item of each array for each attempt."""

    keys: Ints
    marks: NDArray[np.uint8]
    values: Floats  # the point and then each quantile; NaN where none was given
    stated: dict[str, Column]  # those of ROW_FIELDS that any row may state, and UNITS

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        keys, marks = (np.concatenate([getattr(each, name) for each in parts]) for name in ("keys", "marks"))
        values = np.empty((len(keys), parts[0].values.shape[1]), order="F")  # a loss reads level by level
        np.concatenate([each.values for each in parts], out=values)
        fields = dict.fromkeys(field for each in parts for field in each.stated)
        return cls(keys, marks, values, {x: np.concatenate([each.column(x) for each in parts]) for x in fields})

    def __len__(self) -> int:
        return len(self.keys)

    def column(self, field: str) -> Column:
        """Return one of ROW_FIELDS for every row, with None or NO_TIME where a row does not state it."""
        return self.stated[field] if field in self.stated else column_of(field, [None]).repeat(len(self))

    def states(self, field: str) -> Flags:
        """Return whether each row states a value for one of ROW_FIELDS."""
        return _is_stated(self.stated[field]) if field in self.stated else np.zeros(len(self), bool)

    def take(self, which: Ints | Flags | slice) -> "Rows":
        stated = {field: column[which] for field, column in self.stated.items()}
        return Rows(self.keys[which], self.marks[which], self.values[which], stated)

    def are_replaced(self) -> Flags:
        """Flag each forecast or abstention that a later row of the same key replaces."""
        _, from_the_end = np.unique(self.keys[::-1], return_index=True)
        replaced: Flags = self.marks != FAILED
        replaced[len(self) - 1 - from_the_end] = False
        return replaced

    def equals(self, other: "Rows") -> Flags:
        """Return whether each row says the same as the row in the same place of `other`."""
        same_values = (self.values == other.values) | (np.isnan(self.values) & np.isnan(other.values))
        same: Flags = (self.keys == other.keys) & (self.marks == other.marks) & same_values.all(axis=1)
        for field in self.stated.keys() | other.stated.keys():
            same &= self.column(field) == other.column(field)
        return same


def count(flags: Flags) -> int:
    return int(np.count_nonzero(flags))  # ten times as quick as their sum


def column_of(field: str, items: Sequence[int | str | None]) -> Column:
    if field in TIME_FIELDS:
        return np.array([NO_TIME if item is None else item for item in items], np.int64)
    return np.array(items, object)


def _is_stated(column: Column) -> Flags:
    stated: Flags = column.astype(bool) if column.dtype == object else column != NO_TIME
    return stated


def declared(mark: int, reason: str | None, origin: int, design: Design) -> Rows:
    """Return rows that declare a failure or an abstention, as `mark` says, at every key of one round.

    Raises RefusedError if the study has no such origin.
    """
    if not design.schedule.has_origin(origin):
        raise RefusedError(f"{design.calendar.show(origin)} is not an origin of the study {design.name}")
    round_ = design.schedule.round_at(origin)
    keys = design.keys.first_of(origin) + np.flatnonzero(design.keys.planned(range(round_, round_ + 1)))
    values = np.full((len(keys), design.values_per_key), np.nan)
    return Rows(keys, np.full(len(keys), mark, np.uint8), values, {"reason": column_of("reason", [reason] * len(keys))})


def pack(model: str, rows: Rows, design: Design) -> Attempts:
    """Return rows as an entry holds them. There must be at least one, and their keys must ascend."""
    origin = design.keys.origin_of(int(rows.keys[0]))
    places = rows.keys - design.keys.first_of(origin)
    marks = np.full(places[-1] + 1, SKIPPED, np.uint8)
    marks[places] = rows.marks
    values = rows.values.compress(rows.marks == VALUED, axis=0).astype("<f8", copy=False)
    lists: dict[str, Any] = {field: _shortest_list(column) for field, column in rows.stated.items()}
    [lists[UNITS]] = lists.get(UNITS) or [None]  # which an entry states once for all of its rows
    return Attempts(
        model, moment_at(design.calendar.instant(origin)), marks.tobytes().decode(), values.tobytes(), **lists
    )


class Layout(NamedTuple):
    """The first round and the number of rows of each of some commits, and the key and the mark of each row."""

    first_rounds: Ints
    counts: Ints
    keys: Ints
    marks: NDArray[np.uint8]


def layout_of(packed: Sequence[Attempts], design: Design) -> Layout:
    texts = [each.marks for each in packed]
    lengths = np.array([*map(len, texts)], np.int64)
    rounds = np.array([design.round_named(each.first_origin) for each in packed], np.int64)
    marks, starts = np.frombuffer("".join(texts).encode(), np.uint8), np.cumsum(lengths) - lengths
    keys = np.arange(len(marks)) + np.repeat(rounds * design.keys.per_round - starts, lengths)
    is_row = marks != SKIPPED
    return Layout(rounds, np.add.reduceat(is_row, starts, dtype=np.int64), keys[is_row], marks[is_row])


def unpack(packed: Sequence[Attempts], design: Design, layout: Layout | None = None) -> Rows:
    """Return the rows of several commits, in the order given. A key comes again if it was retried or replaced."""
    _, counts, keys, marks = layout or layout_of(packed, design)
    values = np.full((len(keys), design.values_per_key), np.nan)
    stored = np.frombuffer(b"".join([each.values for each in packed]), "<f8")
    values[marks == VALUED] = stored.reshape(-1, values.shape[1])
    stated = {field: _expand(field, packed, counts) for field in ROW_FIELDS if any(map(attrgetter(field), packed))}
    if any(map(attrgetter(UNITS), packed)):
        stated[UNITS] = column_of(UNITS, [each.units for each in packed]).repeat(counts)
    return Rows(keys, marks, values, stated)


def _shortest_list(column: Column) -> tuple[Any, ...]:
    stated = _is_stated(column)
    if not stated.any():
        return ()
    if (column == column[0]).all():
        return tuple(column[:1].tolist())
    return tuple((column if stated.all() else np.where(stated, column.astype(object), np.array(None))).tolist())


def _expand(field: str, packed: Sequence[Attempts], counts: Ints) -> Column:
    lists = [getattr(each, field) or (None,) for each in packed]
    lengths = np.array([len(items) for items in lists], np.int64)
    repeats = np.repeat(np.where(lengths == 1, counts, 1), lengths)
    return np.repeat(column_of(field, list(chain.from_iterable(lists))), repeats)
