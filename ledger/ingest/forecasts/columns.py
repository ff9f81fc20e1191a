"""Which columns of a table place a row, which hold the forecasts, and whose forecasts they are."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.entries.forecasts import ROW_FIELDS
from ledger.errors import RefusedError
from ledger.ingest.cells import labels
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.layouts import LAYOUTS, Quantile, quantile_in
from ledger.ingest.names import SERIES, SUBGROUPS, plain
from ledger.ingest.selection import Selection, refuse_unnamed
from ledger.ingest.sheets import Sheet
from ledger.ingest.tables import Table, some_of
from ledger.study.records import quantile_column
from ledger.study.rows import Flags
from ledger.wording import counted, listed

LEVEL_NOISE = 1e-6  # a level may have been through single precision
MEDIAN = 0.5


@dataclass(frozen=True)
class KeyColumns:
    """The columns that place a row."""

    origin: str | None
    target: str | None
    horizon: str | None
    series: list[str]
    has_nowcasts: bool  # whether a horizon may be 0 or less

    @classmethod
    def of(cls, sheet: Sheet) -> "KeyColumns":
        """Raises RefusedError if the sheet has neither horizons nor targets."""
        origin, target, horizon = map(sheet.find, (layouts.ORIGIN, layouts.TARGET, layouts.HORIZON))
        if origin and horizon and target not in (*layouts.NAMED_TARGET, *sheet.assigned):
            target = None  # the row is already placed, and so this may be when it was made
        if not target and not horizon:
            sheet.refuse_without("a horizon_hours or a target_at column", "horizon_hours")
        # Hubs ask for nowcasts too. In any other table, a step of 0 shows that all are counted or stamped one short.
        is_long = is_long_form(sheet)
        series = (*SERIES, *layouts.KINDS_OF_TARGET, *SUBGROUPS) if is_long else SERIES
        return cls(origin, target, horizon, sheet.present(series), is_long and horizon is not None)

    @property
    def names(self) -> list[str | None]:
        return [self.origin, self.target, self.horizon, *self.series]


class ValueColumns(NamedTuple):
    point: str | None
    quantiles: list[str | None]  # for each of the study's levels


@dataclass(frozen=True)
class ForecastColumns:
    shared: ValueColumns  # of every model that has none of its own
    by_model: dict[str, ValueColumns] = field(default_factory=dict)
    long_form: list[str] = field(default_factory=list)  # its columns, if each row holds one value
    unused_levels: list[str] = field(default_factory=list)  # by their headings
    notes: list[str] = field(default_factory=list)

    @property
    def values(self) -> list[str]:
        if self.long_form:
            return [layouts.OUTPUT_VALUE]
        return [
            name for each in (self.shared, *self.by_model.values()) for name in (each.point, *each.quantiles) if name
        ]


def describing_columns(sheet: Sheet) -> list[str | None]:
    """Return the columns that say whose forecast a row holds, of what, and what else is known of it."""
    roles = (layouts.MODEL, layouts.STATUS, layouts.ACTUAL, layouts.ORIGIN_PRICE)
    return [*KeyColumns.of(sheet).names, *map(sheet.find, roles), *sheet.present(ROW_FIELDS)]


def is_long_form(sheet: Sheet) -> bool:
    has_outputs = layouts.OUTPUT_TYPE in sheet.names or layouts.OUTPUT_ID in sheet.names
    return has_outputs and layouts.OUTPUT_VALUE in sheet.names and "predicted_price" not in sheet.names


def unknown_columns(sheet: Sheet, models: Sequence[str], selection: Selection) -> list[str]:
    """Return the columns that neither a layout nor the user has named. Only their values can show what they hold."""
    taken = {*map(plain, [*models, *selection.chosen]), *layouts.ROW_COUNTERS, *sheet.assigned}
    taken |= {name for layout in LAYOUTS for name in (layout.bounds or ())}
    # Outside the long form, these two are no more than words.
    words = () if is_long_form(sheet) else (layouts.OUTPUT_VALUE, layouts.OUTPUT_SERIES)
    free = [name for name in sheet.names if name and name not in taken and not quantile_in(name)]
    return [name for name in free if name in words or not layouts.is_known(name)]


def find_columns(
    sheet: Sheet, model: str | None, design: Design, selection: Selection, not_forecasts: Collection[str]
) -> ForecastColumns:
    """Choose the columns of the point and of each level, for `model` or else for each of the study's models.

    `not_forecasts` are unknown columns that their values rule out. Raises RefusedError if the choice is unclear.
    """
    nothing = ValueColumns(None, [None] * len(design.levels))
    if is_long_form(sheet):
        return ForecastColumns(nothing, long_form=sheet.present(layouts.LONG_FORM))
    wide = _WideForm(sheet, design, not_forecasts)
    by_model = {} if sheet.find(layouts.MODEL) else wide.of_each_model(model, design.models, selection)
    shared = nothing if by_model else wide.unnamed(model)
    unused = [*map(sheet.heading, wide.unused)]
    if unused:
        count = counted(len(unused), "column")
        wide.notes.append(f"Left out {count} of levels that the study does not use: {some_of(unused)}.")
    return ForecastColumns(shared, by_model, [], unused, wide.notes)


def unnamed_quantiles(sheet: Sheet) -> list[str]:
    """Return the columns of quantiles that name no model."""
    return [name for name in sheet.names if (found := quantile_in(name)) and not found.model]


def unread_bounds(sheet: Sheet, columns: ForecastColumns, levels: Sequence[float]) -> str | None:
    """If the table has an interval of unknown width that the study could use, return a message on how to read it."""
    central = [level for level in levels if level < MEDIAN and any(abs(1 - level - x) <= LEVEL_NOISE for x in levels)]
    given = (zip(levels, each.quantiles, strict=True) for each in (columns.shared, *columns.by_model.values()))
    if not central or columns.long_form or any(name and level != MEDIAN for pairs in given for level, name in pairs):
        return None
    for layout in LAYOUTS:
        if (bounds := layout.bounds) and bounds.lower in sheet.names and bounds.upper in sheet.names:
            lower, upper = sheet.reference(bounds.lower), sheet.reference(bounds.upper)
            # 80% comes first, because it is the usual default.
            level = min(central, key=lambda level: abs(level - 0.1))
            return (
                f"{lower} and {upper} bound an interval, but the table does not say how wide {layout.producer}'s "
                f"{bounds.setting} made it. If it is {100 - 200 * level:g}%, pass --column "
                f"{quantile_column(level)}={lower} --column {quantile_column(round(1 - level, 9))}={upper}; for any "
                "other width, name its own levels in the same way"
            )
    return None


class _WideForm:
    """A table in which the point and each quantile have a column. A family is the columns named after one model."""

    def __init__(self, sheet: Sheet, design: Design, not_forecasts: Collection[str]) -> None:
        self._sheet, self._levels = sheet, (levels := design.levels)
        self._design = design
        self._names = [name for name in sheet.names if name and name not in not_forecasts]
        self._quantiles = quantiles_among(sheet.names, levels)
        if "median" in map(plain, design.models):
            self._quantiles.pop("median", None)
        self._point = sheet.find(layouts.POINT)
        self.unused: list[str] = []
        self.notes: list[str] = []

    def unnamed(self, model: str | None) -> ValueColumns:
        """Return the columns that name no model, with the quantiles that are named after the point or the model."""
        heading = self._sheet.heading(self._point) if self._point else ""
        own = "" if self._point in self._sheet.assigned else model or ""
        return self._of(self._point, {"", plain(heading), plain(own)})

    def of_each_model(self, model: str | None, models: Sequence[str], selection: Selection) -> dict[str, ValueColumns]:
        """Return each model's columns. The result is empty unless the columns are named after models."""
        if self._point in ("predicted_price", *self._sheet.assigned):
            return {}
        families = self._families(models, selection)
        owners = {family: owner for family, title in families.items() if (owner := _owner(title, models))}
        selected = [*map(plain, selection.among(families.values()))]
        # Known columns of forecasts come first. At most, one unknown column is the point that their quantiles lack.
        is_point = len(families) == 1 and not any(found.model for found in self._quantiles.values())
        has_known = self._point or ({*unnamed_quantiles(self._sheet)} - {*self._sheet.assigned} and not is_point)
        if not families or (has_known and not owners and not selected):
            return {}
        if model is None:
            chosen = {owner: family for family, owner in owners.items() if family in (selected or owners)}
            if not chosen or not owners.keys() >= {*selected}:
                raise RefusedError(
                    f"its columns are named after {some_of(families.values())}, and the study's models are "
                    f"{listed(models)}; pass --model, and say with --select which columns are that model's"
                )
        else:
            own = [family for family, owner in owners.items() if owner == model]
            lone = [*families] if len(families) == 1 and not owners else []
            if len(options := selected or own or lone) != 1:
                raise RefusedError(
                    f"its columns are named after {some_of(families.values())}; say with --select which one is {model}"
                )
            chosen = {model: options[0]}
            if options != own:
                self.notes.append(f"Read the columns of {families[options[0]]} as the model {model}.")
        # Quantiles that name no model can be only the one model's, if it has none of its own.
        unnamed = {""} if is_point else set()
        return {
            owner: self._of(family if family in self._names else None, {family} | unnamed)
            for owner, family in chosen.items()
        }

    def _families(self, models: Sequence[str], selection: Selection) -> dict[str, str]:
        """Return each family, with its name as the table writes it."""
        sheet = self._sheet
        asked = {*map(plain, [*models, *selection.chosen])}
        may_be_models = any(each.models_beside and {*each.models_beside} <= {*sheet.names} for each in LAYOUTS)
        families = {
            found.model: sheet.heading(name)[: len(found.model)]
            for name, found in self._quantiles.items()
            if found.model
        }
        for name in self._names:
            is_free = not layouts.is_known(name) and name not in self._quantiles
            if name in families or (name in asked and (is_free or name in (*layouts.POINT, "median"))):
                families[name] = name if name in sheet.assigned else sheet.heading(name)
            elif may_be_models and is_free and name not in (*layouts.ROW_COUNTERS, *layouts.OF_BARS):
                families[name] = sheet.heading(name)
        return families

    def _of(self, point: str | None, families: set[str]) -> ValueColumns:
        levels = {
            name: found.level
            for name, found in self._quantiles.items()
            if found.model in families or name in self._sheet.assigned
        }
        if point is None and (point := self._at(MEDIAN, levels)) and self._design.needs_point:
            self.notes.append(f"Took {self._sheet.heading(point)} as the point forecast, as there is no other.")
        quantiles = [self._at(level, levels) for level in self._levels]
        lacking = [quantile_column(level) for level, name in zip(self._levels, quantiles, strict=True) if not name]
        if lacking and any(quantiles):
            effect = "some interval tests will be blocked" if self._design.needs_point else "its forecasts will fail"
            note = f"No column gives {listed(lacking)}, so {effect}."
            if point and lacking == [quantile_column(MEDIAN)]:
                note += f" If the point is a median, pass it as --column q50={self._sheet.reference(point)}."
            self.notes.append(note)
        self.unused += [
            name
            for name, level in levels.items()
            if name != point and all(abs(level - used) > LEVEL_NOISE for used in self._levels)
        ]
        return ValueColumns(point, quantiles)

    def _at(self, level: float, levels: dict[str, float]) -> str | None:
        found = [name for name, other in levels.items() if abs(other - level) <= LEVEL_NOISE]
        found = [name for name in found if name in (quantile_column(level), *self._sheet.assigned)] or found
        found = [name for name in found if not name.endswith("median")] or found
        if len(found) > 1:
            raise RefusedError(
                f"the columns {some_of(map(self._sheet.heading, found))} are of one level; choose one with "
                f"--column {quantile_column(level)}=NAME"
            )
        return found[0] if found else None


def quantiles_among(columns: list[str], levels: Sequence[float]) -> dict[str, Quantile]:
    """Return the quantile that each column spells.

    Our own q0.5 is half a percent. It is read as the median if all such names are fractions and none is the study's.
    """
    quantiles = {name: found for name in columns if (found := quantile_in(name))}
    numbered = [name for name in quantiles if re.match(r"q\d", name)]
    if all(name.startswith("q0.") for name in numbered) and not {*numbered} & {*map(quantile_column, levels)}:
        quantiles |= {name: Quantile("", 100 * quantiles[name].level) for name in numbered}
    return quantiles


def _owner(title: str, models: Sequence[str]) -> str | None:
    """Return the study's model of this name. Case is ignored, unless two models differ only in case."""
    alike = [model for model in models if plain(model) == plain(title)]
    return title if title in alike else alike[0] if len(alike) == 1 else None


def rows_of_each_model(
    table: Table, column: str | None, named: Collection[str], model: str | None, design: Design, selection: Selection
) -> dict[str, Flags]:
    """Return the rows of `model`, or else of each of the study's models. Raises RefusedError if that is unclear.

    `column` is the table's column of models, and `named` are the models that have columns of their own.
    """
    if column is None:
        if not named and model is None:
            raise RefusedError(f"it has no model column; pass --model with one of {listed(design.models)}")
        return dict.fromkeys(named or [str(model)], np.ones(len(table), bool))
    names, codes = labels.coded(table, column)
    selected = selection.among(filter(None, names))

    def rows_of(*wanted: str) -> Flags:
        return np.array([name in wanted for name in names])[codes]

    may_be_merged = names[codes[0]] and {*names} - {model, ""}  # else an empty cell means --model
    if selected or (model is not None and may_be_merged):
        refuse_unnamed(table, column, names, codes)
    if model is not None:
        mine = rows_of(*selected) if selected else rows_of(model, "")
        if len(selected) > 1 or not mine.any():
            raise RefusedError(f"its models are {selection.show(names)}; say with --select which one is {model}")
        return {model: mine}
    strangers = rows_of(*{*(selected or names)} - {*design.models})
    table.refuse_any(strangers, column, f"is not one of {listed(design.models)}; choose one with --model")
    return {name: rows_of(name) for name in design.models if name in (selected or names)}
