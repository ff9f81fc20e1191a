"""Rows of Python values. They are written as CSV, which keeps every digit and offset, and read as any CSV is."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from io import StringIO
from itertools import chain
from typing import Any

from ledger.errors import RefusedError
from ledger.ingest.containers.delimited import delimited_grid
from ledger.ingest.containers.grids import Grid, Query, check_extent

MAX_LOOSE_CELLS = 10_000_000  # each is a Python object


def rows_grid(rows: Iterable[Iterable[object]], query: Query, first_number: int = 1) -> Grid:
    text = StringIO()
    csv.writer(text).writerows(rows)
    return delimited_grid(text.getvalue().encode(errors="surrogatepass"), query, ",", first_number)


def records_grid(records: Sequence[Any], query: Query) -> Grid:
    """Read dicts, or lists as ccxt gives them. Messages count them from 1, and None stands for an empty line."""
    kinds = set(map(type, records)) - {type(None)}
    if not kinds:
        raise RefusedError("it has no rows")
    if all(issubclass(kind, Mapping) for kind in kinds):
        names = [*dict.fromkeys(chain.from_iterable(filter(None, records)))]
        check_extent(len(records), len(names), MAX_LOOSE_CELLS)
        return rows_grid(chain([names], (map((record or {}).get, names) for record in records)), query, 0)
    if all(issubclass(kind, list | tuple) for kind in kinds):
        return rows_grid((record or () for record in records), query)
    raise RefusedError("its rows must all be objects with named fields, or all be lists")
