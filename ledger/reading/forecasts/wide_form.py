"""Tables in which the point and each quantile have a column, perhaps for each of several models."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from ledger.errors import RefusedError
from ledger.reading import names
from ledger.reading.names import plain
from ledger.reading.selection import Selection
from ledger.reading.sheets import Sheet
from ledger.reading.tables import some_of
from ledger.study.records import quantile_column
from ledger.wording import counted, listed

LEVEL_NOISE = 1e-6  # a level may have been through single precision
MEDIAN = 0.5


class ValueColumns(NamedTuple):
    point: str | None
    quantiles: list[str | None]  # for each of the study's levels


class WideColumns:
    """A family is the columns that are named after one model."""

    def __init__(self, sheet: Sheet, levels: Sequence[float]) -> None:
        self._sheet, self._levels = sheet, levels
        self._quantiles = _quantiles_among(sheet.names, levels)
        self._point = sheet.find(names.POINT)
        self._unused: list[str] = []
        self._notes: list[str] = []

    @property
    def unused_levels(self) -> list[str]:
        return [*map(self._sheet.heading, self._unused)]

    @property
    def notes(self) -> list[str]:
        unused = f"Left out {counted(len(self._unused), 'column')} of levels that the study does not use"
        return self._notes + [f"{unused}: {some_of(self.unused_levels)}."] * bool(self._unused)

    def unnamed(self, model: str | None) -> ValueColumns:
        """A point that --column chose brings the quantiles of its family, and any other those of the model."""
        heading = self._sheet.heading(self._point) if self._point else ""
        own = "" if self._point in self._sheet.assigned else model or ""
        return self._of(self._point, {"", plain(heading), plain(own)})

    def of_each_model(self, model: str | None, models: Sequence[str], selection: Selection) -> dict[str, ValueColumns]:
        """Empty unless the columns are named after models."""
        if self._point in ("predicted_price", *self._sheet.assigned):
            return {}
        families = self._families(models, selection)
        owners = {family: owner for family, title in families.items() if (owner := _owner(title, models))}
        selected = [*map(plain, selection.among(families.values()))]
        if not families or (self._point and not owners and not selected):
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
            lone = [*families] * (len(families) == 1 and not owners)
            if len(options := selected or own or lone) != 1:
                raise RefusedError(
                    f"its columns are named after {some_of(families.values())}; say with --select which one is {model}"
                )
            chosen = {model: options[0]}
            self._notes += [f"Read the columns of {families[options[0]]} as the model {model}."] * (options != own)
        named = self._sheet.names
        return {owner: self._of(family if family in named else None, {family}) for owner, family in chosen.items()}

    def _families(self, models: Sequence[str], selection: Selection) -> dict[str, str]:
        """Each with its name as the table writes it."""
        sheet = self._sheet
        asked = {*map(plain, [*models, *selection.chosen])}
        is_nixtla = all(name in sheet.names for name in names.NIXTLA)
        families = {
            found.model: sheet.heading(name)[: len(found.model)]
            for name, found in self._quantiles.items()
            if found.model
        }
        for name in filter(None, sheet.names):
            is_free = not names.is_of_forecasts(name) and name not in self._quantiles
            if name in families or (name in asked and (is_free or name in names.POINT)):
                families[name] = name if name in sheet.assigned else sheet.heading(name)
            elif is_nixtla and is_free and name not in names.ROW_COUNTERS:
                families[name] = sheet.heading(name)
        return families

    def _of(self, point: str | None, families: set[str]) -> ValueColumns:
        levels = {
            name: found.level
            for name, found in self._quantiles.items()
            if found.model in families or name in self._sheet.assigned
        }
        if point is None and (point := self._at(MEDIAN, levels)):
            self._notes.append(f"Took {self._sheet.heading(point)} as the point forecast, as there is no other.")
        quantiles = [self._at(level, levels) for level in self._levels]
        lacking = [quantile_column(level) for level, name in zip(self._levels, quantiles, strict=True) if not name]
        if lacking and any(quantiles):
            remedy = " If the point is a median, pass it as --column q50=NAME." * (lacking == [quantile_column(MEDIAN)])
            self._notes.append(f"No column gives {listed(lacking)}, so some interval tests will be blocked.{remedy}")
        self._unused += [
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


def _quantiles_among(columns: list[str], levels: Sequence[float]) -> dict[str, names.Quantile]:
    """Our q0.5 is half a percent. It is the median where every such name is a fraction, and none is the study's."""
    quantiles = {name: found for name in columns if (found := names.quantile_in(name))}
    numbered = [name for name in quantiles if re.match(r"q\d", name)]
    if all(name.startswith("q0.") for name in numbered) and not {*numbered} & {*map(quantile_column, levels)}:
        quantiles |= {name: names.Quantile("", 100 * quantiles[name].level) for name in numbered}
    return quantiles


def _owner(title: str, models: Sequence[str]) -> str | None:
    """The study's model of this name, in any case unless two differ only in that."""
    alike = [model for model in models if plain(model) == plain(title)]
    return title if title in alike else alike[0] if len(alike) == 1 else None
