"""What each row says: its status, its values and its provenance."""

from collections.abc import Mapping, Sequence

import numpy as np

from ledger.entries.base import parse_digest, parse_text
from ledger.entries.forecasts import ABSTAINED, FAILED, VALUED
from ledger.ingest.cells import instants, labels, numbers
from ledger.ingest.tables import Table
from ledger.study.rows import TIME_FIELDS, Column, Floats, Ints
from ledger.threads import in_threads

_MARKS: Mapping[str, int] = {"": VALUED, "ok": VALUED, "scored": VALUED, "failed": FAILED, "abstained": ABSTAINED}


def read_marks(table: Table, column: str | None) -> Column:
    """Return each row's declared status, as the mark that an entry holds."""

    def mark(status: str) -> int:
        if status.lower() not in _MARKS:
            raise ValueError("is not a status that a team can declare: leave it empty, or write failed or abstained")
        return _MARKS[status.lower()]

    if column is None:
        return np.full(len(table), VALUED, np.uint8)
    return labels.read(table, column, mark, optional=True, dtype=np.uint8)


def read_value(table: Table, column: str) -> Floats:
    values, given = numbers.read(table, column)
    # In an entry NaN means "not given", so a given non-number becomes another value that fails.
    bad = given & np.isnan(values)
    return np.where(bad, -np.inf, values) if bad.any() else values


def forecasts_at(columns: Sequence[Floats | None], places: Ints) -> Floats:
    """Return some rows of the columns of a point and each quantile. Each column stays together in memory."""
    values = np.empty((len(columns), len(places)))

    def fill(slot: int) -> None:
        if (column := columns[slot]) is None:
            values[slot] = np.nan
        else:
            column.take(places, out=values[slot], mode="clip")

    [*in_threads(fill, range(len(columns)), len(places))]
    return values.T


def read_stated(table: Table, fields: list[str], marks: Column, timezone: str | None) -> dict[str, Column]:
    """Return the columns of provenance and reasons, by field."""

    def read(field: str) -> Column:
        if field in TIME_FIELDS:
            return instants.read(table, field, timezone, optional=True)
        texts = labels.read(table, field, parse_digest if field == "vintage_sha256" else parse_text, optional=True)
        return np.where(marks == VALUED, np.array(None), texts) if field == "reason" else texts

    return {field: read(field) for field in fields}
