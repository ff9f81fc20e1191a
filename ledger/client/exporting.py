"""Writing tables for other programs: a folder of CSV files, or one SQLite database."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ledger.errors import RefusedError, UnavailableError
from ledger.files import new_file
from ledger.wording import FORMULA_START

Tables = Mapping[str, Iterable[pa.Table]]  # each in one or more batches
_MOST_VALUES = 999  # in one statement, which every build of SQLite allows


class TableKeys(NamedTuple):
    """How a database identifies, links and finds the rows of one table."""

    primary: tuple[str, ...] = ()
    foreign: tuple[tuple[str, str, str], ...] = ()  # a column, and the earlier table and column that it refers to
    indexed: tuple[str, ...] = ()


def check_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{folder} is not an empty folder; choose another name")


def write_csv(folder: Path, tables: Tables) -> None:
    """Write each table to NAME.csv in a folder. Raises RefusedError unless the folder is new or empty."""
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, batches in tables.items():
        with new_file(folder / f"{name}.csv") as draft, draft.open("wb") as file:
            for number, batch in enumerate(batches):
                inert = pa.table(list(map(_inert, batch.columns)), batch.column_names)
                arrow_csv.write_csv(inert, file, arrow_csv.WriteOptions(include_header=not number))


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1")


def write_sqlite(path: Path, tables: Tables, keys: Mapping[str, TableKeys]) -> None:
    """Write the tables to a new database, with the `keys` of those that have any.

    Raises RefusedError if the path is taken, and UnavailableError if it cannot be written.
    """
    import sqlite_utils  # slow to import

    try:
        with new_file(path) as draft, closing(sqlite3.connect(draft)) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")  # it appears only whole
            database = sqlite_utils.Database(connection, execute_plugins=False)
            # Tables that refer to others come last, because sqlite-utils checks each reference.
            for name in sorted(tables, key=lambda name: bool(keys.get(name, TableKeys()).foreign)):
                primary, foreign, indexed = keys.get(name, TableKeys())
                first = next(batches := iter(tables[name]))
                columns = {field.name: _sql_type(field.type) for field in first.schema}
                table = database.create_table(name, columns, pk=primary or None, foreign_keys=list(foreign))
                for batch in chain([first], batches):
                    _insert(connection, name, batch)
                for column in indexed:
                    table.create_index([column])
            connection.commit()
    except sqlite3.Error as error:
        raise UnavailableError(f"cannot write {path}: {error}") from error


def _insert(connection: sqlite3.Connection, name: str, batch: pa.Table) -> None:
    """Insert many rows with each statement. sqlite-utils' `insert_all` converts cell by cell, and is far slower."""
    width = batch.num_columns
    cells: list[object] = [None] * (batch.num_rows * width)
    for place, column in enumerate(batch.columns):
        cells[place::width] = _cells(column)
    row, step = f"({', '.join('?' * width)})", _MOST_VALUES // width * width
    for start in range(0, len(cells), step):
        values = cells[start : start + step]
        connection.execute(f"INSERT INTO [{name}] VALUES {', '.join([row] * (len(values) // width))}", values)


def _cells(column: pa.ChunkedArray) -> list[object]:
    """Convert through NumPy, which is many times faster. Null becomes NaN there, and SQLite stores NaN as null."""
    return list(column.to_numpy().tolist())


def _sql_type(sort: pa.DataType) -> type:
    return str if pa.types.is_string(sort) else float if pa.types.is_floating(sort) else int
