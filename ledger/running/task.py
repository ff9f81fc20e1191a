"""What a model is given for a round. Run as a program, this module hands that to a Python function."""

import csv
import io
import os
import sys
from collections.abc import Iterable, Mapping
from datetime import datetime
from functools import cached_property
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy import float64
    from numpy.typing import NDArray


class Task(msgspec.Struct, dict=True):
    """One round's work. A function is called with it, and a command reads its fields as JSON on standard input."""

    study: str
    model: str
    origin: datetime
    deadline: datetime
    keys: list[dict[str, Any]]  # the series, origin_at, horizon and target_at of each thing to forecast
    levels: tuple[float, ...]  # of the quantiles
    latest: dict[str, float]  # the newest outcome of each series that has one
    outcomes_file: str  # CSV with the columns series, time and value, oldest first

    @cached_property
    def outcomes(self) -> "pa.Table":
        """The outcomes so far, as an Arrow table. `to_pandas()` or `polars.from_arrow` makes a frame of it."""
        import pyarrow as pa
        from pyarrow.csv import ConvertOptions, read_csv

        types = {"series": pa.string(), "time": pa.timestamp("s", "UTC"), "value": pa.float64()}
        return read_csv(self.outcomes_file, convert_options=ConvertOptions(column_types=types))

    @cached_property
    def values(self) -> "dict[str, NDArray[float64]]":
        """The outcomes of each series that has any, oldest first. A gap is left out."""
        groups = self.outcomes.group_by("series", use_threads=False).aggregate([("value", "list")])
        pairs = zip(groups["series"].to_pylist(), groups["value_list"], strict=True)
        return {name: values.values.to_numpy().copy() for name, values in pairs}


def _as_bytes(table: Any) -> bytes:
    """Write a table as a file would hold it. It is not pickled, or the model could run code beside the keys."""
    if hasattr(table, "iloc"):
        return str(table.to_csv()).encode()
    if hasattr(table, "__arrow_c_stream__"):
        import pyarrow as pa
        from pyarrow.parquet import write_table

        write_table(pa.table(table), file := io.BytesIO())
        return file.getvalue()
    rows = [*table] if isinstance(table, Iterable) else [table]
    if not all(isinstance(row, Mapping) for row in rows):
        sys.exit("The function must return a list of dicts, a DataFrame or an Arrow table.")
    writer = csv.DictWriter(text := io.StringIO(), [*{name: None for row in rows for name in row}])
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _imported(place: str) -> object:
    """Import a module, or a file under its own name and with its neighbours, as its worker processes will."""
    if not place.endswith(".py"):
        return import_module(place)
    path = Path(place).resolve()
    sys.path.insert(0, str(path.parent))
    spec = spec_from_file_location(path.stem, path)
    assert spec and spec.loader
    sys.modules.setdefault(path.stem, module := module_from_spec(spec))
    spec.loader.exec_module(module)
    return module


def _call(place: str, name: str, *folders: str) -> None:
    task = msgspec.json.decode(sys.stdin.buffer.read(), type=Task)
    with os.fdopen(os.dup(1), "wb") as result:
        os.dup2(2, 1)  # so that nothing which the model prints is taken for a forecast
        sys.argv, sys.path[:0] = [place], folders
        module = _imported(place)
        try:
            function = attrgetter(name)(module)
        except AttributeError:
            sys.exit(f"{place} has no function {name}.")
        result.write(_as_bytes(function(task)))


if __name__ == "__main__":
    _call(*sys.argv[1:])
