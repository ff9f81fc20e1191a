"""A table of forecasts, as each model's rows in a study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ledger.errors import RefusedError
from ledger.kinds.base import parse_digest, parse_text
from ledger.kinds.forecasts import ABSTAINED, FAILED, ROW_FIELDS, VALUED
from ledger.kinds.studies import Design
from ledger.reading import cells
from ledger.reading.tables import Table, read_table
from ledger.rows.columns import TIME_FIELDS, Column, Flags, Floats, Ints, Rows
from ledger.rows.plain import quantile_column
from ledger.times import HOUR, show_hour
from ledger.wording import counted, listed

_COLUMNS = {"model", "origin_at", "target_at", "horizon_hours", "status", "predicted_price", *ROW_FIELDS}
_MARKS: Mapping[str, int] = {"": VALUED, "ok": VALUED, "scored": VALUED, "failed": FAILED, "abstained": ABSTAINED}


@dataclass(frozen=True)
class ForecastFile:
    rows: dict[str, Rows]  # by model, with ascending keys
    notes: list[str]


def read_forecasts(path: Path, design: Design, model: str | None = None, timezone: str | None = None) -> ForecastFile:
    quantile_columns = [quantile_column(level) for level in design.terms.quantiles]
    table = read_table(path, "origin_at", {*_COLUMNS, *quantile_columns}.__contains__)
    if design.plan.sealed:
        table = replace(table, private=["predicted_price", *quantile_columns])
    marks = _marks(table)
    keys, in_window, on_horizon = _keys(table, design, timezone)
    every_row = Rows(keys, marks, _values(table, marks, quantile_columns), _stated(table, marks, timezone))
    by_model = _rows_of_each_model(table, design, model)
    rows = {
        name: _in_key_order(table, every_row, np.flatnonzero(mine & in_window & on_horizon), design)
        for name, mine in by_model.items()
    }
    chosen = np.logical_or.reduce(list(by_model.values()))
    left_out = {
        f"of models other than {model}": ~chosen,
        "whose origin is outside the study": chosen & ~in_window,
        "whose horizon is not in the protocol": chosen & in_window & ~on_horizon,
    }
    counts = {why: int(which.sum()) for why, which in left_out.items()}
    counts["given twice"] = len(table) - sum(counts.values()) - sum(map(len, rows.values()))
    notes = [f"Left out {counted(n, 'row')} {why}." for why, n in counts.items() if n]
    if not any(rows.values()):
        origins = design.plan.origins
        raise RefusedError(
            f"no row belongs to the study, which runs from {show_hour(origins[0])} to "
            f"{show_hour(origins[-1])} at horizons {listed(design.terms.horizons)}. {' '.join(notes)}"
        )
    if table.unread:
        notes.append(f"Columns not read: {listed(table.unread)}.")
    return ForecastFile({name: each for name, each in rows.items() if each}, notes)


def _rows_of_each_model(table: Table, design: Design, model: str | None) -> dict[str, Flags]:
    if "model" not in table.columns:
        if model is None:
            raise RefusedError(f"it has no model column; pass --model with one of {listed(design.plan.models)}")
        return {model: np.ones(len(table), bool)}
    names = cells.labels(table, "model", lambda name: name or model)
    if model is not None:
        return {model: names == model}
    by_model = {name: names == name for name in design.plan.models}
    strangers = ~np.logical_or.reduce(list(by_model.values()))
    table.refuse_any(strangers, "model", f"is not one of {listed(by_model)}; choose one with --model")
    return by_model


def _keys(table: Table, design: Design, timezone: str | None) -> tuple[Ints, Flags, Flags]:
    """Each row's key, and whether the study has its origin and its horizon."""
    origins = cells.instants(table, "origin_at", timezone)
    table.refuse_any(origins % HOUR != 0, "origin_at", "is not a whole hour in UTC, so no bar closes then")
    horizons = _horizons(table, origins, timezone)
    offsets = origins // HOUR - design.plan.origins.start
    places = np.select([horizons == h for h in design.terms.horizons], range(len(design.terms.horizons)), -1)
    in_window = (offsets >= 0) & (offsets < len(design.plan.origins))
    return offsets * len(design.terms.horizons) + places, in_window, places >= 0


def _horizons(table: Table, origins: Ints, timezone: str | None) -> Floats:
    spans = None
    if "target_at" in table.columns:
        spans = (cells.instants(table, "target_at", timezone) - origins) / HOUR
        table.refuse_any((spans % 1 != 0) | (spans < 1), "target_at", "is not whole hours after the origin")
    if "horizon_hours" not in table.columns:
        if spans is None:
            raise RefusedError("it needs a horizon_hours or a target_at column")
        return spans
    horizons, _ = cells.numbers(table, "horizon_hours")
    whole = (horizons >= 1) & (horizons == np.floor(horizons)) & np.isfinite(horizons)
    table.refuse_any(~whole, "horizon_hours", "is not a whole, positive number of hours")
    if spans is not None:
        table.refuse_any(spans != horizons, "target_at", "is not exactly origin_at plus horizon_hours")
    return horizons


def _marks(table: Table) -> Column:
    def mark(status: str) -> int:
        if status.lower() not in _MARKS:
            raise ValueError("is not a status that a team can declare: leave it empty, or write failed or abstained")
        return _MARKS[status.lower()]

    if "status" not in table.columns:
        return np.full(len(table), VALUED, np.uint8)
    return cells.labels(table, "status", mark, optional=True).astype(np.uint8)


def _values(table: Table, marks: Column, quantile_columns: list[str]) -> Floats:
    if "predicted_price" not in table.columns and (marks == VALUED).any():
        raise RefusedError("it needs a predicted_price column")
    values = np.full((len(table), 1 + len(quantile_columns)), np.nan)
    for place, column in enumerate(["predicted_price", *quantile_columns]):
        if column in table.columns:
            numbers, given = cells.numbers(table, column)
            # In an entry NaN means "not given", so a given non-number becomes another value that fails.
            values[:, place] = np.where(given & np.isnan(numbers), -np.inf, numbers)
    values[marks != VALUED] = np.nan
    return values


def _stated(table: Table, marks: Column, timezone: str | None) -> dict[str, Column]:
    def read(field: str) -> Column:
        if field in TIME_FIELDS:
            return cells.instants(table, field, timezone, optional=True)
        texts = cells.labels(table, field, parse_digest if field == "vintage_sha256" else parse_text, optional=True)
        return np.where(marks == VALUED, np.array(None), texts) if field == "reason" else texts

    return {field: read(field) for field in ROW_FIELDS if field in table.columns}


def _in_key_order(table: Table, rows: Rows, chosen: Ints, design: Design) -> Rows:
    """The chosen rows, each key once."""
    chosen = chosen[np.argsort(rows.keys[chosen], kind="stable")]
    again = np.flatnonzero(np.diff(rows.keys[chosen]) == 0)
    first, second = chosen[again], chosen[again + 1]
    for place in np.flatnonzero(~rows.take(first).equals(rows.take(second)))[:1]:
        raise RefusedError(
            f"rows {table.row_numbers[first[place]]} and {table.row_numbers[second[place]]} conflict: "
            f"both are for {design.show_key(int(rows.keys[first[place]]))}; keep one"
        )
    return rows.take(np.delete(chosen, again + 1))
