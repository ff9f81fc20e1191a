"""Writing tables for other programs: a folder of CSV files, or one SQLite database."""

import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from ledger.errors import RefusedError, UnavailableError
from ledger.files import new_file
from ledger.wording import FORMULA_START

Tables = Mapping[str, Iterable[pa.Table]]  # each in one or more batches


def check_folder(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise RefusedError(f"{folder} is not an empty folder; choose another name")


def write_csv(folder: Path, tables: Tables) -> None:
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    for name, batches in tables.items():
        with new_file(folder / f"{name}.csv") as draft, draft.open("wb") as file:
            for number, batch in enumerate(batches):
                inert = pa.table(list(map(_inert, batch.columns)), batch.column_names)
                arrow_csv.write_csv(inert, file, arrow_csv.WriteOptions(include_header=not number))


def _inert(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """A spreadsheet shows text that starts with an apostrophe, and never runs it."""
    if not pa.types.is_string(column.type):
        return column
    return pc.replace_substring_regex(column, f"^({FORMULA_START})", r"'\1")


def write_sqlite(path: Path, tables: Tables) -> None:
    import sqlite_utils  # slow to import

    try:
        with new_file(path) as draft, closing(sqlite3.connect(draft)) as connection:
            connection.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;")  # it appears only whole
            database = sqlite_utils.Database(connection, execute_plugins=False)
            for name, batches in tables.items():
                first = next(batches := iter(batches))
                database.create_table(name, {field.name: _sql_type(field.type) for field in first.schema})
                insert = f"INSERT INTO [{name}] VALUES ({', '.join('?' * first.num_columns)})"
                for batch in chain([first], batches):
                    connection.executemany(insert, zip(*map(_cells, batch.columns), strict=True))
            connection.commit()
    except sqlite3.Error as error:
        raise UnavailableError(f"cannot write {path}: {error}") from error


def _cells(column: pa.ChunkedArray) -> list[object]:
    """Through NumPy, which is many times faster. Null becomes NaN there, and SQLite stores NaN as null."""
    return list(column.to_numpy().tolist())


def _sql_type(sort: pa.DataType) -> type:
    return str if pa.types.is_string(sort) else float if pa.types.is_floating(sort) else int
