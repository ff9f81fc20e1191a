"""A hubverse folder: what its configuration asks for, and each model's files as one table."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from ledger.errors import RefusedError, located
from ledger.ingest.arrays import CODED_TEXT, Cells, as_numpy, as_text, chunks_of, encoded, where, whole
from ledger.ingest.containers.grids import MAX_TABLE_BYTES, Grid, Query, read_as
from ledger.ingest.containers.opening import open_grid
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.long_form import OTHER_TYPES, SCORED_TYPES, folded
from ledger.ingest.names import SERIES, plain
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import Sheet
from ledger.ingest.sources import read_bytes
from ledger.ingest.tables import left_out, some_of
from ledger.study.rows import Flags, Ints
from ledger.threads import in_threads
from ledger.wording import quoted

_MAX_CONFIG_BYTES = 64 << 20
_SUFFIXES = (".csv", ".parquet", ".arrow")
_OUTPUTS = (layouts.OUTPUT_TYPE, layouts.OUTPUT_ID, layouts.OUTPUT_VALUE)
_TIMES = (*layouts.ORIGIN, *layouts.TARGET, *layouts.HORIZON)
_STEPS = {"day": "1d", "week": "1w", "month": "1mo"}
_Shape = TypeVar("_Shape")


class _Values(msgspec.Struct):
    required: list[Any] | None = None
    optional: list[Any] | None = None

    @property
    def all(self) -> list[Any]:
        return [value for value in (*(self.required or ()), *(self.optional or ())) if value not in (None, "NA")]


class _Output(msgspec.Struct):
    output_type_id: _Values = msgspec.field(default_factory=_Values)
    is_required: bool = False


class _Target(msgspec.Struct):
    target_id: str = ""
    target_keys: dict[str, str] | None = None
    is_step_ahead: bool = True
    time_unit: str | None = None


class _Task(msgspec.Struct):
    task_ids: dict[str, _Values]
    output_type: dict[str, _Output]
    target_metadata: list[_Target] = []


class _Due(msgspec.Struct):
    relative_to: str | None = None
    end: int | str | None = None


class _Round(msgspec.Struct):
    model_tasks: list[_Task]
    round_id: str = ""
    round_id_from_variable: bool = False
    submissions_due: _Due = msgspec.field(default_factory=_Due)


class _Tasks(msgspec.Struct):
    rounds: list[_Round]


class _Admin(msgspec.Struct):
    timezone: str = "UTC"
    model_output_dir: str = "model-output"


@dataclass(frozen=True)
class Hub:
    sheets: dict[str, Sheet]  # by model, each with the rows of one target
    target: str
    is_usual: bool  # the target is the one that is taken without a choice
    series: str  # the task id that names them
    choices: dict[str, str]  # the one value to which each other task id is narrowed
    step: str | None  # that its horizons count
    levels: tuple[float, ...]
    due_day: int | None  # counted from the day that names a round
    zone: str
    notes: list[str]


def read_hub(folder: Path, selection: Selection, timezone: str) -> Hub:
    """Read the forecasts of one target. Raises RefusedError if it is no hub, or if a choice is needed."""
    if not (folder / "hub-config/tasks.json").is_file():
        raise RefusedError("it is a folder with no hub-config/tasks.json; give a table, or the root of a hubverse hub")
    admin = _config(folder, "admin.json", _Admin) if (folder / "hub-config/admin.json").is_file() else _Admin()
    offered: dict[str, tuple[_Round, _Task, _Target]] = {}
    for round_ in _config(folder, "tasks.json", _Tasks).rounds:
        for task in round_.model_tasks:
            for target in task.target_metadata or [_Target()]:
                if target.is_step_ahead and task.output_type.keys() & {*SCORED_TYPES}:
                    earlier = offered.get(target.target_id)
                    offered[target.target_id] = round_, _joined(earlier[1], task) if earlier else task, target
    if not offered:
        raise RefusedError("hub-config/tasks.json has no step-ahead target with quantiles, a mean or a median")
    # Without a choice, the target is the one that the hub requires.
    required = [name for name, (_, task, _) in offered.items() if any(x.is_required for x in task.output_type.values())]
    names = selection.among(offered) or selection.settle(required or [*offered], "several targets")
    if names[1:]:
        raise RefusedError(f"a contest is of one target; choose one of {some_of(names)} with --select")
    round_, task, target = offered[names[0]]
    origin = round_.round_id if round_.round_id_from_variable else None
    wanted, series = _wanted_rows(task, target, origin, selection)
    folders = {each.name: each for each in sorted((folder / admin.model_output_dir).glob("*/"))}
    renamed = {series: "series"} | ({origin: "origin"} if origin in task.task_ids else {})
    files = _Files([*task.task_ids], wanted, renamed, timezone)
    sheets, others_by_reason = {}, Counter[str]()
    for name, (sheet, counts) in zip(folders, in_threads(files.joined, folders.values()), strict=True):
        others_by_reason.update(counts)
        if sheet:
            sheets[name] = sheet
    if not sheets:
        raise RefusedError(f"{admin.model_output_dir} holds no forecast of {quoted(names[0])} that was asked for")
    notes = left_out(others_by_reason)
    if others := [name for name in offered if name != names[0]]:
        notes.append(f"Took the target {quoted(names[0])}; --select can choose {some_of(map(quoted, others))}.")
    quantile, due = task.output_type.get("quantile", _Output()).output_type_id, round_.submissions_due
    with located("hub-config/tasks.json"), read_as("levels"):
        levels = tuple(sorted({*map(float, quantile.required or quantile.all)}))
    due_day = due.end if isinstance(due.end, int) and due.relative_to == origin else None
    choices = {name: values[0] for name, values in wanted.items() if name != series}
    is_usual, step = names == (required or [*offered]), _STEPS.get(target.time_unit or "")
    return Hub(sheets, names[0], is_usual, series, choices, step, levels, due_day, admin.timezone, notes)


def target_data(folder: Path) -> Path:
    """Return the file of a hub's outcomes. Raises RefusedError unless it is clear which that is."""
    tables = sorted(each for each in (folder / "target-data").glob("*") if each.suffix in _SUFFIXES and each.is_file())
    for start in ("time-series.", "oracle-output.", "target-", ""):
        if len(found := [each for each in tables if each.name.startswith(start)]) == 1:
            return found[0]
    raise RefusedError(
        f"say with --outcomes which table holds the outcomes; target-data has {some_of(each.name for each in tables)}"
    )


def _config(folder: Path, name: str, shape: type[_Shape]) -> _Shape:
    with located(f"hub-config/{name}"):
        try:
            text = read_bytes(folder / "hub-config" / name, _MAX_CONFIG_BYTES).decode("utf-8-sig")
            return msgspec.json.decode(text, type=shape)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise RefusedError(str(error)[:200]) from error


def _joined(earlier: _Task, task: _Task) -> _Task:
    """Return a task with the values and outputs of an earlier one too, as a hub may ask for a target several times."""
    ids = {
        name: _Values([*dict.fromkeys(map(str, [*earlier.task_ids.get(name, values).all, *values.all]))])
        for name, values in task.task_ids.items()
    }
    return _Task(ids, earlier.output_type | task.output_type)


def _wanted_rows(
    task: _Task, target: _Target, origin: str | None, selection: Selection
) -> tuple[dict[str, list[str]], str]:
    """Return the values to which task ids are narrowed, and the task id that names the series."""
    wanted = {name: [value] for name, value in (target.target_keys or {}).items()}
    free = {name: [*map(str, ids.all)] for name, ids in task.task_ids.items() if name not in (origin, *_TIMES, *wanted)}
    named = [name for name in free if name in SERIES]
    series = named[0] if named else max(free, key=lambda name: len(free[name]), default="")
    for name, values in free.items():
        chosen = selection.among(values) if name == series else selection.settle(values, f"several values of {name}")
        if chosen[1:] and name != series:
            raise RefusedError(f"a contest takes one value of {name}; choose one of {some_of(chosen)} with --select")
        if chosen:
            wanted[name] = chosen
    return wanted, series


@dataclass(frozen=True)
class _Files:
    """Reads the wanted rows of models' files."""

    task_ids: list[str]
    wanted: dict[str, list[str]]
    renamed: dict[str, str]
    timezone: str

    def joined(self, folder: Path) -> tuple[Sheet | None, dict[str, int]]:
        """Return one model's files as a single table, unless it has no wanted row, and count the other rows."""
        names = [name for name in self.task_ids if name in _TIMES or name in self.renamed] + [*_OUTPUTS]
        parts, files, before = [], [], 0
        for path in sorted(each for each in folder.iterdir() if each.suffix in _SUFFIXES and each.is_file()):
            with located(name := f"{folder.name}/{path.name}"):
                columns, numbers = _columns(path, [*dict.fromkeys([*names, *self.wanted])])
            if len(numbers):
                parts.append((columns, numbers + before))
                files.append((before, name))
                before += int(numbers[-1])
        if not parts:
            return None, {}
        joined = {name: _joined_cells([columns[name] for columns, _ in parts]) for name in parts[0][0]}
        rows = np.concatenate([numbers for _, numbers in parts])
        kept, counts = np.ones(len(rows), bool), {}
        for why, has in self._tests(joined):
            counts[why] = int(np.count_nonzero(kept & ~has))
            kept &= has
        if not kept.any():
            return None, counts
        cells, rows = [where(joined[name], kept) for name in names], rows[kept]
        grid = Grid([(name,) for name in names], lambda places: ([cells[at] for at in places], rows), files=files)
        sheet = Sheet(grid, names, [self.renamed.get(name, plain(name)) for name in names], [])
        return folded(sheet, self.timezone), counts  # at once, so that the season's rows are never all in memory

    def _tests(self, columns: dict[str, Cells]) -> Iterator[tuple[str, Flags]]:
        def among(name: str, values: Any) -> Any:
            coded = encoded(columns[name])
            fits = np.array([text in values for text in as_text(coded.dictionary).to_pylist()])
            return fits[as_numpy(coded.indices)] if fits.any() != fits.all() else np.full(len(coded), fits.all())

        yield "of other output types", ~among(layouts.OUTPUT_TYPE, OTHER_TYPES)
        for name, values in self.wanted.items():
            yield f"with another {name}", among(name, values)


def _joined_cells(parts: list[Cells]) -> pa.Array:
    """Join one column of several files. Unless they type it alike, it is text."""
    if len({each.type for each in parts}) > 1:
        parts = [encoded(as_text(each)) for each in parts]
    return whole(pa.chunked_array([chunk for each in parts for chunk in chunks_of(each)]))


def _columns(path: Path, names: list[str]) -> tuple[dict[str, Cells], Ints]:
    """Return some columns of a submission, and its rows' numbers."""
    if path.suffix == ".csv":
        # A hub validates its files, and has thousands, so their header need not be searched for.
        data, types = read_bytes(path, MAX_TABLE_BYTES), dict.fromkeys(names, CODED_TEXT)
        with read_as("CSV"):
            try:
                table = _parse(data, types | {layouts.OUTPUT_VALUE: pa.float64()})
            except pa.ArrowInvalid:  # some value is no plain number, and so needs the reader of cells
                table = _parse(data, types)
            headings = table.column_names
        _check_has(headings, names)
        return {name: table[name] for name in names}, np.arange(2, len(table) + 2)
    grid = open_grid(path, Query(names.__contains__, (), lambda offered: offered, None))
    _check_has(headings := [heading[0] for heading in grid.headings], names)
    cells, numbers = grid.read([*map(headings.index, names)])
    return dict(zip(names, cells, strict=True)), numbers


def _parse(data: bytes, types: dict[str, pa.DataType]) -> pa.Table:
    reading = arrow_csv.ReadOptions(use_threads=False)
    converting = arrow_csv.ConvertOptions(column_types=types, null_values=[])
    return arrow_csv.read_csv(pa.BufferReader(data), reading, convert_options=converting)


def _check_has(headings: list[str], names: list[str]) -> None:
    if unclear := [name for name in names if headings.count(name) != 1]:
        raise RefusedError(f"it needs one column each of {some_of(unclear)}, as hub-config/tasks.json says")
