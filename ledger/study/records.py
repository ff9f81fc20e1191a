"""Rows as plain records, under the column names that `ledger commit` reads."""

import math
from collections.abc import Iterator

from ledger.entries.design import Design
from ledger.entries.forecasts import ROW_FIELDS
from ledger.entries.sealing import Opened
from ledger.study.faults import LATE, SEALED, first_faults, lateness
from ledger.study.rows import NO_TIME, TIME_FIELDS, UNITS, Rows
from ledger.times import HOUR, show_duration, show_instant

Record = dict[str, str | int | float | None]
RETURN_COLUMN = "predicted_log_return"


def quantile_column(level: float) -> str:
    return f"q{level * 100:g}"


def point_column(design: Design) -> str:
    if design.target.is_event:
        return "probability"
    return "predicted_price" if design.target.transform == "log_return" else "predicted"


def records(model: str, rows: Rows, design: Design, logged_at: int, opened: Opened = Opened.YES) -> Iterator[Record]:
    """Yield a record for each row. One that can never be scored shows its status and the reason."""
    faults, first = first_faults(rows, design, logged_at, opened)
    late = lateness(rows, design, logged_at).tolist()
    horizon_column = "horizon_hours" if design.calendar.step == HOUR else "horizon"
    value_columns = [
        RETURN_COLUMN if rows.states(UNITS).any() else point_column(design),
        *map(quantile_column, design.levels),
    ]
    stated = zip(*(rows.column(field).tolist() for field in ROW_FIELDS), strict=True)
    each_row = zip(rows.keys.tolist(), first, rows.values.tolist(), stated, late, strict=True)
    for key, place, values, extras, late_by in each_row:
        origin, horizon = design.keys.origin_and_horizon(key)
        status, reason = faults[place] if place >= 0 else (None, None)
        if (status, reason) == LATE:
            reason = f"{reason}, by {show_duration(late_by)}"
        elif (status, reason) == SEALED:  # only a verdict counts it as missing
            status, reason = "sealed", "its values are hidden until its team reveals them"
        record: Record = {"model": model, "origin_at": design.calendar.show(origin), horizon_column: horizon}
        if design.keys.series != (design.dataset,):
            record["series"] = design.keys.series[design.keys.series_place(key)]
        record["status"] = status
        record |= {name: None if math.isnan(x) else x for name, x in zip(value_columns, values, strict=True)}
        for field, item in zip(ROW_FIELDS, extras, strict=True):
            record[field] = item if field not in TIME_FIELDS else None if item == NO_TIME else show_instant(item)
        record["reason"] = record["reason"] or reason
        yield record
