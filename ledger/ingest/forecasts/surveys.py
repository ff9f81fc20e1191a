"""A first look at a table of forecasts that belongs to no study: its models, levels, series, times and actuals."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.arrays import Cells, encoded
from ledger.ingest.calendars import are_steps
from ledger.ingest.cells import labels, numbers
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.columns import KeyColumns, is_long_form, quantiles_among, unknown_columns
from ledger.ingest.forecasts.keys import Stamps, named_series, read_stamps
from ledger.ingest.forecasts.long_form import Outputs, folded, scored_outputs
from ledger.ingest.names import plain
from ledger.ingest.observations import read_values
from ledger.ingest.observed import Observed, observed_from
from ledger.ingest.selection import Selection, refuse_unnamed
from ledger.ingest.sheets import Sheet
from ledger.ingest.tables import Table, some_of
from ledger.study.rows import Ints
from ledger.threads import in_threads

Levels = frozenset[float]
_OF_ACTUALS = r"(^|_)(actual|observed|observation|outcome|real|reali[sz]ed|true|truth)s?($|_)"
# Columns that number, date, bound or judge a row, and so are no model's unless --select says so.
_OF_ROWS = (
    r"(cv_)?(fold|window|split|row|run|seed|store|sku|item)(_(no|num|number|index))?|(.*_)?(id|idx|error|resid|residual)"
    r"|(.*_)?(lower|upper|std)|year|quarter|month|week|day|hour|weekday|day_?of_?(week|month|year)|dow|h|lead|weight|is_.*"
)
_LEVEL_DIGITS = 6


@dataclass(frozen=True)
class Survey:
    """Each array has an item for each row that was read. In the long form, those are its heads."""

    sheet: Sheet  # ready for the reading of its values
    table: Table
    columns: KeyColumns
    series: list[str]
    series_places: Ints
    stamps: Stamps
    is_counted: bool  # its times are numbered steps
    levels: dict[str, Levels]  # by model
    only_model: str | None  # the name that was given to a model which the table does not name
    notes: list[str]


def survey(sheet: Sheet, selection: Selection, timezone: str, unnamed: str) -> Survey:
    """Look at a table. `unnamed` is the name of its model if it gives none. Raises RefusedError if it is unclear."""
    sheet, notes = _with_actuals(sheet)
    columns, model = KeyColumns.of(sheet), sheet.find(layouts.MODEL)
    if not (columns.origin or columns.target):
        sheet.refuse_without("a column of origins or of targets", "origin")
    runs, outputs = None, list[str]()
    if is_long_form(sheet):
        sheet, outputs = folded(sheet, timezone), sheet.present((layouts.OUTPUT_TYPE, layouts.OUTPUT_ID))
        runs = sheet.runs
    else:
        sheet = _remembering(sheet, [*columns.names, model])
    table = sheet.read([*columns.names, model, *outputs, *map(sheet.find, (layouts.ACTUAL, layouts.ORIGIN_PRICE))])
    if runs:
        table, _ = scored_outputs(table, columns, runs)
    table, series, places = named_series(table, columns, selection)
    names, codes = labels.coded(table, model) if model else ([unnamed], np.zeros(len(table), np.int64))
    refuse_unnamed(table, str(model), names, codes)
    if runs:
        found = Outputs.of(table, ours := runs.under(table))
        given = (found.levels[found.given(ours.of(codes == code)[1])] for code in range(len(names)))
        levels = {name: _levels(each.tolist()) for name, each in zip(names, given, strict=True)}
    else:
        sheet, families = _families(sheet, table, selection, has_model=bool(model))
        levels = families if "" not in families else dict.fromkeys(names, families[""])
        if model and families[""]:
            levels = _levels_given(sheet, table, names, codes)
    is_counted = all(are_steps(table, column) for column in (columns.origin, columns.target) if column)
    stamps = read_stamps(sheet, table, columns, timezone, counted=is_counted)
    only = unnamed if not model and [*levels] == [unnamed] else None
    return Survey(sheet, table, columns, series, places, stamps, is_counted, levels, only, notes)


def actuals_of(found: Survey, origins: Ints, targets: Ints, unnamed: str) -> Observed:
    """Return the outcomes that a table holds beside its forecasts. The instants are those of each row."""
    sheet, table = found.sheet, found.table
    if not sheet.find(layouts.ACTUAL):
        raise RefusedError(
            "it has no column of outcomes, such as y or actual. Pass their table as --outcomes FILE, or name their "
            "column with --column actual=NAME"
        )
    roles = ((sheet.find(layouts.ACTUAL), targets), (sheet.find(layouts.ORIGIN_PRICE), origins))
    parts = [(found.series_places, at, read_values(table, name), table.row_numbers) for name, at in roles if name]
    return observed_from([name or unnamed for name in found.series], *map(np.concatenate, zip(*parts, strict=True)))


def _remembering(sheet: Sheet, repeating: list[str | None]) -> Sheet:
    """Return a sheet that parses each column once, however often it is read. The `repeating` ones hold few values."""
    known: dict[int, tuple[Cells, Ints]] = {}

    def read(places: list[int]) -> tuple[list[Cells], Ints]:
        if new := [place for place in places if place not in known]:
            columns, rows = sheet.grid.read(new)
            if not len(rows):
                return columns, rows
            found = dict(zip(new, columns, strict=True))
            coded = [place for place in new if sheet.names[place] in repeating]
            found.update(zip(coded, in_threads(encoded, map(found.get, coded), len(rows)), strict=True))
            known.update({place: (cells, rows) for place, cells in found.items()})
        return [known[place][0] for place in places], known[places[0]][1]

    with suppress(RefusedError):  # a column that is not needed may be the cause
        read([*range(len(sheet.names))])  # or a text would be parsed again for each few columns
    return replace(sheet, grid=replace(sheet.grid, read=read))


def _with_actuals(sheet: Sheet) -> tuple[Sheet, list[str]]:
    """Take the one column that is named like an outcome, such as "Real price", for the actuals."""
    alike = [name for name in unknown_columns(sheet, (), Selection(())) if re.search(_OF_ACTUALS, name)]
    if sheet.find(layouts.ACTUAL) or not alike:
        return sheet, []
    if alike[1:]:
        raise RefusedError(
            f"any of {some_of(map(sheet.heading, alike))} could hold the outcomes; say which with --column actual=NAME"
        )
    note = f"Took the column {sheet.heading(alike[0])} for the outcomes; --column actual=NAME names another."
    return sheet.laid_out({"actual": sheet.names.index(alike[0])}), [note]


def _families(sheet: Sheet, table: Table, selection: Selection, *, has_model: bool) -> tuple[Sheet, dict[str, Levels]]:
    """Return the levels of each model that columns are named after, or under an empty name those of the only one."""
    quantiles, point = quantiles_among(sheet.names, ()), sheet.find(layouts.POINT)
    levels: dict[str, list[float]] = {}
    titles = {}
    for name, found in quantiles.items():
        levels.setdefault(found.model, []).append(found.level)
        titles[found.model] = sheet.heading(name)[: len(found.model)]
    unknown = [name for name in unknown_columns(sheet, (), Selection(())) if name not in layouts.OF_BARS]
    others = [name for name in unknown if re.search(_OF_ACTUALS, name) or re.fullmatch(_OF_ROWS, name)]
    unknown = [
        name for name in unknown if name not in others or name in levels or selection.among([sheet.heading(name)])
    ]
    if twice := [name for name in unknown if sheet.names.count(name) > 1]:
        raise RefusedError(f"two columns are named {twice[0]}, if case and spaces are ignored; rename one")
    wide = sheet.with_evidence(table, unknown)
    points = [name for name in unknown if name in wide.columns and _holds_numbers(wide, name)]
    if points and not has_model and "median" in quantiles and len(levels[""]) == 1:  # it is one more model
        points.append("median")
        del levels[""], titles[""]
    if has_model or point in ("predicted_price", *sheet.assigned) or "" in levels or not (points or levels):
        if not point and len(points) == 1 and (has_model or not levels):
            sheet = sheet.laid_out({"forecast": sheet.names.index(points[0])})
        elif not point and not levels:
            sheet.refuse_without("a column of forecasts", "forecast")
        return sheet, {"": _levels(levels.get("", []))}
    titles |= {name: sheet.heading(name) for name in (*sheet.present(layouts.POINT), *points)}
    order = {name: place for place, name in enumerate(sheet.names)}
    families = sorted(titles, key=lambda name: order.get(name, len(order)))
    return sheet, {titles[name]: _levels(levels.get(plain(titles[name]), [])) for name in families}


def _holds_numbers(table: Table, column: str) -> bool:
    """Tell whether a column is mostly numbers. One odd cell must refuse the table, and not hide a model."""
    head = replace(table, columns={column: table.columns[column][:1000]}, row_numbers=table.row_numbers[:1000])
    texts = [text for text in head.text(column).to_pylist() if text]
    if not texts:
        return bool(np.isfinite(numbers.read_loosely(table, column)).any())
    return 2 * sum(bool(re.fullmatch(r"(?i)[-+]?[.,]?\d[\d.,' ]*(e[-+]?\d+)?|nan?", x)) for x in texts) > len(texts)


def _levels_given(sheet: Sheet, table: Table, names: list[str], codes: Ints) -> dict[str, Levels]:
    """Return each model's levels, where models share their columns and some leave theirs empty."""
    quantiles = {name: found.level for name, found in quantiles_among(sheet.names, ()).items() if not found.model}
    table = sheet.with_evidence(table, quantiles)
    counts = {
        level: np.bincount(codes, np.isfinite(numbers.read(table, column)[0]), len(names))
        for column, level in quantiles.items()
        if column in table.columns
    }
    return {name: _levels([level for level in counts if counts[level][code]]) for code, name in enumerate(names)}


def _levels(given: Sequence[float]) -> Levels:
    return frozenset(round(level, _LEVEL_DIGITS) for level in given if 0 < round(level, _LEVEL_DIGITS) < 1)
