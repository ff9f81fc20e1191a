"""From a source to each model's attempts, with every check that comes before a signature."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.outcomes import Series
from ledger.entries.state import State
from ledger.errors import RefusedError, located
from ledger.prices.shifts import FARTHEST_SHIFT
from ledger.reading import names
from ledger.reading.cells import numbers
from ledger.reading.forecasts.actuals import check_actuals
from ledger.reading.forecasts.inputs import observe_inputs
from ledger.reading.forecasts.keys import read_keys
from ledger.reading.forecasts.layout import find_layout
from ledger.reading.forecasts.long_form import Outputs, gathered
from ledger.reading.forecasts.owners import rows_of_each_model
from ledger.reading.forecasts.units import as_prices, check_units
from ledger.reading.forecasts.values import read_marks, read_stated, read_value, read_values
from ledger.reading.options import ForecastOptions
from ledger.reading.selection import Selection
from ledger.reading.sheets import open_sheet
from ledger.reading.sources import Source, is_standard_input, name_of
from ledger.reading.tables import left_out, some_of
from ledger.study.rows import Flags, Floats, Ints, Rows
from ledger.times import show_hour
from ledger.wording import listed


@dataclass(frozen=True)
class ForecastFile:
    rows: dict[str, Rows]  # by model, as prices, with ascending keys
    observed: dict[str, int | str]  # the provenance that --inputs shows
    notes: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)  # forecasts that the study wants were left out

    def provenance(self, stated: Mapping[str, int | str | None]) -> dict[str, int | str]:
        """For rows that give none of their own: what options state, and else what --inputs shows."""
        return self.observed | {name: value for name, value in stated.items() if value is not None}


def read_forecasts(source: Source, options: ForecastOptions, design: Design, state: State) -> ForecastFile:
    if is_standard_input(source) and is_standard_input(options.inputs):
        raise RefusedError("only one of the forecasts and --inputs can come from standard input")
    selection = Selection(options.select, sealed=bool(design.sealed))
    series = Series(state, design.series)
    observed = observe_inputs(options, selection, series)
    with located(name_of(source)):
        reading = _Reading(source, options, selection, design, series)
        rows = reading.attempts_by_model()
    return ForecastFile(rows, observed, [*dict.fromkeys(reading.notes)], reading.attention)


class _Reading:
    """One table on its way to rows. Each array has an item for every row of the chosen series."""

    def __init__(
        self, source: Source, options: ForecastOptions, selection: Selection, design: Design, series: Series
    ) -> None:
        self.options, self.selection, self.design, self.series = options, selection, design, series
        models = {*map(names.plain, design.models)}
        self.sheet = open_sheet(
            source, options, lambda name: names.is_of_forecasts(name) or name in models, self.selection
        )
        self.layout = layout = find_layout(self.sheet, options.model, design, self.selection)
        table = self.sheet.read(layout.columns)
        if design.sealed:
            table = replace(table, sealed=layout.value_columns)
        self.table, other_series = self.selection.one_series(table, layout.series)
        self.notes = [*self.sheet.notes, *other_series, *layout.notes]
        self.attention: list[str] = []
        self.marks = read_marks(self.table, layout.status)
        if not layout.by_model and not layout.long_form and not layout.shared.point and VALUED in self.marks:
            self.sheet.refuse_without("a predicted_price column", "predicted_price")
        self.keys = read_keys(self.table, layout, options, design)
        self.stated = read_stated(self.table, layout.stated, self.marks, options.timezone)
        self.used, self.repeated = np.zeros((2, len(self.table)), bool)

    def attempts_by_model(self) -> dict[str, Rows]:
        owners = rows_of_each_model(self.table, self.layout, self.options.model, self.design, self.selection)
        rows = {model: self._attempts(model, mine) for model, mine in owners.items()}
        self.selection.check_used()
        self.notes += self._left_out(owners)
        if not any(rows.values()):
            origins = self.design.schedule.origins
            raise RefusedError(
                f"no row belongs to the study, which runs from {show_hour(origins[0])} to "
                f"{show_hour(origins[-1])} at horizons {listed(self.design.horizons)}. {' '.join(self.notes)}"
            )
        if unread := [name for name in self.sheet.unread(self.table) if name not in self.layout.unused_levels]:
            self.notes.append(f"Columns not read: {some_of(unread)}.")
        return {model: each for model, each in rows.items() if each}

    def _attempts(self, model: str, mine: Flags) -> Rows | None:
        if self.layout.actual or self.layout.origin_price:
            self._check_actuals(mine)
        if not (wanted := mine & self.keys.in_window & self.keys.on_horizon).any():
            return None
        rows, places = self._long_rows(wanted) if self.layout.long_form else self._wide_rows(model, wanted)
        self.used[places] = True
        rows.values[rows.marks != VALUED] = np.nan
        rows, places = self._each_key_once(rows, places)
        check_units(rows, self.options.units, self.series, self.design)
        if self.options.units == "log-return":
            rows, notes, attention = as_prices(rows, self._origin_prices[places], self.series, self.design)
            check_units(rows, "price", self.series, self.design)  # the table's own origin prices may be wrong
            self.notes += notes
            self.attention += [f"{model}: {text}" for text in attention]
        return rows

    def _check_actuals(self, mine: Flags) -> None:
        """On every step, and on origins that the slip itself may have moved out of the study."""
        origins, window = self.keys.origins, self.design.schedule.origins
        near = mine & (origins >= window.start - FARTHEST_SHIFT) & (origins < window.stop + FARTHEST_SHIFT)
        real = self._actuals[near], self._origin_prices[near]
        check_actuals(self.series, origins[near], (origins + self.keys.horizons)[near], *real, self.options.units)

    def _wide_rows(self, model: str, wanted: Flags) -> tuple[Rows, Ints]:
        """The rows, and the place of each in the table."""
        columns = self.layout.by_model.get(model)
        if columns and not columns.point:
            self.sheet.refuse_without(f"a point forecast or a median of {model}", "predicted_price")
        values = read_values(self.table, columns) if columns else self._shared_values
        rows = Rows(self.keys.numbers, self.marks, values, self.stated)
        return rows if wanted.all() else rows.take(wanted), np.flatnonzero(wanted)

    def _long_rows(self, wanted: Flags) -> tuple[Rows, Ints]:
        valued = wanted & (self.marks == VALUED)
        slots = [valued] * (1 + len(self.design.levels))
        if valued.any():
            slots, notes = self._outputs.slots(valued, self.design.levels, self.selection)
            self.notes += notes
        places = np.flatnonzero(np.logical_or.reduce([*slots, wanted & ~valued]))
        keys = self.keys.numbers[places]
        values = gathered(keys, self._output_values[places], [slot[places] for slot in slots])
        for slot in map(np.flatnonzero, slots):
            self.repeated[np.delete(slot, np.unique(self.keys.numbers[slot], return_index=True)[1])] = True
        stated = {name: column[places] for name, column in self.stated.items()}
        return Rows(keys, self.marks[places], values, stated), places

    def _each_key_once(self, rows: Rows, places: Ints) -> tuple[Rows, Ints]:
        if (rows.keys[1:] > rows.keys[:-1]).all():
            return rows, places
        order = np.argsort(rows.keys, kind="stable")
        again = np.flatnonzero(np.diff(rows.keys[order]) == 0)
        first, second = order[again], order[again + 1]
        for place in np.flatnonzero(~rows.take(first).equals(rows.take(second)))[:1]:
            one, other = self.table.row_numbers[places[[first[place], second[place]]]]
            key = self.design.keys.show(int(rows.keys[first[place]]))
            raise RefusedError(f"rows {one} and {other} conflict: both are for {key}; keep one")
        if not self.layout.long_form:
            self.repeated[places[second]] = True
        order = np.delete(order, again + 1)
        return rows.take(order), places[order]

    def _left_out(self, owners: dict[str, Flags]) -> list[str]:
        ours = np.logical_or.reduce([*owners.values()])
        near = ours & self.keys.in_window
        reasons = {
            f"of models other than {listed(owners)}": ~ours,
            "whose origin is outside the study": ours & ~near,
            "whose horizon is not in the protocol": near & ~self.keys.on_horizon,
            "whose level or output type the study does not use": near & self.keys.on_horizon & ~self.used,
            "given twice": self.repeated,
        }
        return left_out({why: int(np.count_nonzero(which)) for why, which in reasons.items()})

    @cached_property
    def _shared_values(self) -> Floats:
        return read_values(self.table, self.layout.shared)

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs.of(self.table)

    @cached_property
    def _output_values(self) -> Floats:
        return read_value(self.table, names.OUTPUT_VALUE)

    @cached_property
    def _actuals(self) -> Floats:
        return self._optional(self.layout.actual)

    @cached_property
    def _origin_prices(self) -> Floats:
        return self._optional(self.layout.origin_price)

    def _optional(self, column: str | None) -> Floats:
        return numbers.read(self.table, column)[0] if column else np.full(len(self.table), np.nan)
