"""From a source to each model's attempts, with every check that comes before a signature."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ledger import times
from ledger.entries.base import parse_text
from ledger.entries.design import Design
from ledger.entries.forecasts import ABSTAINED, FAILED, ROW_FIELDS, VALUED, attempts_array
from ledger.entries.outcomes import Series, prices_digest
from ledger.entries.state import State
from ledger.errors import RefusedError, located
from ledger.ingest.bars import read_prices
from ledger.ingest.cells import labels, numbers
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.columns import (
    find_columns,
    rows_of_each_model,
    unknown_columns,
    unnamed_quantiles,
    unread_bounds,
)
from ledger.ingest.forecasts.keys import KeyColumns, RowKeys, read_keys
from ledger.ingest.forecasts.values import Outputs, gathered, read_marks, read_stated, read_value, read_values
from ledger.ingest.names import plain
from ledger.ingest.options import ForecastOptions, PriceOptions
from ledger.ingest.prices.shifts import FARTHEST_SHIFT, find_shift
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import open_sheet
from ledger.ingest.sources import Source, is_standard_input, name_of
from ledger.ingest.tables import left_out, some_of
from ledger.ingest.targets import are_confirmed, checks_for, how_to_confirm
from ledger.study.logged_closes import as_columns
from ledger.study.rows import Flags, Floats, Ints, Rows, column_of, declared
from ledger.times import HOUR, show_hour
from ledger.wording import counted, listed

_INPUT_HOURS_COMPARED = 168
_OF_OUTCOMES = r"(^|_)(actual|close|high|last|low|observed|open|price|true|truth|volume)s?($|_)"
_FINAL = 2  # the bit of a key's cell in the state that says it takes no further attempt
_HELD_BACK = "the reader doubted a value, and it was not confirmed"


@dataclass(frozen=True)
class ForecastFile:
    rows: dict[str, Rows]  # by model, as prices, with ascending keys
    observed: dict[str, int | str]  # the provenance that --inputs shows
    notes: list[str] = field(default_factory=list)
    attention: list[str] = field(default_factory=list)  # forecasts that the study wants were left out

    def provenance(self, stated: Mapping[str, int | str | None]) -> dict[str, int | str]:
        """Return the provenance of rows that give none: what options state, and otherwise what --inputs shows."""
        return self.observed | {name: value for name, value in stated.items() if value is not None}


def read_forecasts(source: Source, options: ForecastOptions, design: Design, state: State) -> ForecastFile:
    """Read a table of forecasts as each model's rows in a study, and hold them against the study's series.

    Raises RefusedError if the table is unclear, was evidently read wrongly, or has no row in the study. A doubted
    value refuses the table too, except in a live study, where its row becomes a failure that can be retried.
    """
    if is_standard_input(source) and is_standard_input(options.inputs):
        raise RefusedError("only one of the forecasts and --inputs can come from standard input")
    selection = Selection(options.select, sealed=bool(design.sealed))
    observed = _observe_inputs(options, selection, Series(state, design.dataset))
    with located(name_of(source)):
        reading = _Reading(source, options, selection, design, state)
        rows = reading.attempts_by_model()
    return ForecastFile(rows, observed, [*dict.fromkeys(reading.notes)], reading.attention)


def declare(reason: str, options: ForecastOptions, design: Design, *, failed: bool) -> ForecastFile:
    """Return a failure or an abstention at every horizon of one origin, in place of a table.

    In a shadow study the origin defaults to the hour now running. Raises RefusedError if the options do not fit.
    """
    if options.model is None:
        raise RefusedError(f"pass --model with one of {listed(design.models)}")
    if options.origin is None and not design.is_live:
        raise RefusedError("pass --origin; only a shadow study has an origin that is now running")
    if options.label == "open" and options.inputs is None:
        raise RefusedError("--label open is for a table's own times; --origin is always the end of a bar")
    try:
        text = parse_text(reason)
    except ValueError as error:
        raise RefusedError(f"the reason {error}") from error
    origin = times.now() // HOUR if options.origin_hour is None else options.origin_hour
    rows = declared(FAILED if failed else ABSTAINED, text, origin, design)
    return ForecastFile({options.model: rows}, _observe_inputs(options, Selection(options.select)))


def _observe_inputs(
    options: ForecastOptions, selection: Selection, series: Series | None = None
) -> dict[str, int | str]:
    """Return the provenance that --inputs shows.

    With a `series`, refuse inputs that are shifted against it, because forecasts are stamped as their inputs were.
    """
    if options.inputs is None:
        return {}
    reading = PriceOptions(label=options.label, timezone=options.timezone)
    closes = read_prices(options.inputs, reading, shared=selection).closes
    hours, prices = as_columns(closes)
    recent = hours > hours.max() - _INPUT_HOURS_COMPARED
    if series and (shift := find_shift(series, hours[recent], prices[recent])):
        raise RefusedError(f"{name_of(options.inputs)}: {shift.describe('its closes')}")
    return {"input_available_at": max(closes) * HOUR, "vintage_sha256": prices_digest(closes.items())}


class _Reading:
    """One table on its way to rows. Each array has an item for every row of the chosen series."""

    def __init__(
        self, source: Source, options: ForecastOptions, selection: Selection, design: Design, state: State
    ) -> None:
        self.options, self.selection, self.design, self.state = options, selection, design, state
        self.checks = checks_for(state, design.dataset, options.units)
        models = {*map(plain, design.models)}
        self.sheet = sheet = open_sheet(
            source, options, lambda name: layouts.is_known(name) or name in models, layouts.LAYOUTS, selection
        )
        self.notes, self.attention = [*sheet.notes], list[str]()
        self.key_columns = KeyColumns.of(sheet)
        self.columns = columns = find_columns(sheet, options.model, design, selection, self._not_forecasts())
        roles = (layouts.MODEL, layouts.STATUS, layouts.ACTUAL, layouts.ORIGIN_PRICE)
        stated = sheet.present(ROW_FIELDS)
        table = sheet.read(
            [*self.key_columns.names, *map(sheet.find, roles), *stated, *columns.long_form, *columns.values]
        )
        if design.sealed:
            table = replace(table, sealed=columns.values)
        self.table, other_series = selection.one_series(table, self.key_columns.series)
        self.notes += other_series + columns.notes
        self.marks = read_marks(self.table, sheet.find(layouts.STATUS))
        if not columns.by_model and not columns.long_form and not columns.shared.point and VALUED in self.marks:
            sheet.refuse_without("a predicted_price column", "predicted_price")
        self.keys = read_keys(sheet, self.table, self.key_columns, options, design)
        self.stated = read_stated(self.table, stated, self.marks, options.timezone)
        self.used, self.repeated = np.zeros((2, len(self.table)), bool)
        self._slots: list[Flags] = []  # in the long form, the rows that give the current model's point and each level

    def _not_forecasts(self) -> list[str]:
        """Return the unknown columns whose values show that they are no forecast. Refuse shifted actuals among them."""
        sheet, unknown = self.sheet, unknown_columns(self.sheet, self.design, self.selection)
        has_actuals, band = bool(sheet.find(layouts.ACTUAL)), unnamed_quantiles(sheet)
        is_named = sheet.find(layouts.POINT) or self.selection.chosen
        if not unknown or (has_actuals and is_named):
            return []
        table = sheet.with_evidence(sheet.read(self.key_columns.names), [*unknown, *band])
        if self.design.sealed:
            table = replace(table, sealed=sheet.names)
        table, _ = self.selection.one_series(table, self.key_columns.series)
        values = {name: numbers.read_loosely(table, name) for name in unknown}
        if all(np.isnan(column).all() for column in values.values()):
            return unknown if band else []
        keys = read_keys(sheet, table, self.key_columns, self.options, self.design)
        actuals = []
        if (near := self._near_study(keys)).any():
            origins, columns = keys.origins[near], {name: column[near] for name, column in values.items()}
            actuals = self.checks.find_actuals(origins, origins + keys.horizons[near], columns, strict=not has_actuals)
        self.notes += [
            f"The column {sheet.heading(name)} matches the series, so it is no forecast." for name in actuals
        ]
        if not band:
            return actuals
        quantiles = np.array([numbers.read_loosely(table, name) for name in band])
        return [name for name in unknown if name in actuals or not _is_point_of(name, values[name], quantiles, keys)]

    def attempts_by_model(self) -> dict[str, Rows]:
        column, named = self.sheet.find(layouts.MODEL), self.columns.by_model
        owners = rows_of_each_model(self.table, column, named, self.options.model, self.design, self.selection)
        rows = {model: self._attempts(model, mine) for model, mine in owners.items()}
        self.selection.check_used()
        self.notes += self._left_out(owners)
        if not any(rows.values()):
            origins = self.design.schedule.origins
            raise RefusedError(
                f"no row belongs to the study, which runs from {show_hour(origins[0])} to "
                f"{show_hour(origins[-1])} at horizons {listed(self.design.horizons)}. {' '.join(self.notes)}"
            )
        if advice := unread_bounds(self.sheet, self.columns, self.design.levels):
            if not self.design.is_live:
                raise RefusedError(advice)
            self.attention.append(f"The forecasts have no quantiles: {advice}.")
        if unread := [name for name in self.sheet.unread(self.table) if name not in self.columns.unused_levels]:
            self.notes.append(f"Columns not read: {some_of(unread, may_be_sealed=bool(self.design.sealed))}.")
        return {model: each for model, each in rows.items() if each}

    def _attempts(self, model: str, mine: Flags) -> Rows | None:
        if self.sheet.find((*layouts.ACTUAL, *layouts.ORIGIN_PRICE)):
            near = mine & self._near_study(self.keys)
            origins, targets = self.keys.origins[near], (self.keys.origins + self.keys.horizons)[near]
            self.checks.check_actuals(origins, targets, self._actuals[near], self._origin_prices[near])
        if not (wanted := mine & self.keys.in_window & self.keys.on_horizon).any():
            return None
        given, places = self._long_rows(wanted) if self.columns.long_form else self._wide_rows(model, wanted)
        self.used[places] = True
        given.values[given.marks != VALUED] = np.nan
        given, places = self._each_key_once(given, places)
        confirmed = are_confirmed(self.design.keys.origin_of(given.keys), self.options.confirmed_spans())
        rows, notes, attention = self.checks.to_log(given, self._origin_prices[places], self.design, confirmed)
        self.notes += notes
        self.attention += [f"{model}: {text}" for text in attention]
        return self._without_doubts(model, rows, wanted) if rows else rows

    def _near_study(self, keys: RowKeys) -> Flags:
        """Flag the study's origins, and those that a slip in the times may have moved out of it."""
        window = self.design.schedule.origins
        return (keys.origins >= window[0] - FARTHEST_SHIFT) & (keys.origins <= window[-1] + FARTHEST_SHIFT)

    def _without_doubts(self, model: str, rows: Rows, wanted: Flags) -> Rows:
        """Refuse values that are implausible or cut short. In a live study, declare only their rows failed."""
        far = self.checks.doubt_forecasts(rows, self.design)
        cut = self._cut_column(model, wanted)
        is_cut = (rows.keys == self.keys.numbers[-1]) & (rows.marks == VALUED) & (cut is not None)
        if not (doubted := far.any(axis=1) | is_cut).any():
            return rows
        origins = self.design.keys.origin_of(rows.keys)
        doubted &= ~are_confirmed(origins, self.options.confirmed_spans())
        # What is already logged cannot be changed, so a file that repeats it needs no confirming again.
        first, count = int(rows.keys[0]), int(rows.keys[-1] - rows.keys[0]) + 1
        logged = np.frombuffer(attempts_array(self.state, self.design, model).read(first, count), np.uint8)
        doubted &= (logged[rows.keys - first] & _FINAL) == 0
        if not doubted.any():
            return rows
        row = int(doubted.argmax())
        if cut and not far[row].any():
            problem = self.table.describe(len(self.table) - 1, cut, numbers.CUT_SHORT)
        else:
            place, column = self._cell(model, wanted & (self.keys.numbers == rows.keys[row]), int(far[row].argmax()))
            problem = self.table.describe(place, column, f"{self.checks.doubted_forecast}, and may have been cut short")
        remedy = f"If the table is right, pass {how_to_confirm(origins[doubted].tolist())}"
        if not self.design.is_live:
            raise RefusedError(f"{problem}. {remedy}")
        held_back = f"{model}: {problem}. Declared {counted(int(doubted.sum()), 'row')} failed"
        if (self.design.keys.deadline_of(rows.keys)[doubted] >= times.now()).any():
            self.attention.append(f"{held_back}, which can be sent again until the deadline. {remedy}.")
        else:
            self.notes.append(f"{held_back}.")
        reasons = np.where(doubted, column_of("reason", [_HELD_BACK]), rows.column("reason"))
        marks, values = np.where(doubted, np.uint8(FAILED), rows.marks), np.where(doubted[:, None], np.nan, rows.values)
        return Rows(rows.keys, marks, values, rows.stated | {"reason": reasons})

    def _cut_column(self, model: str, wanted: Flags) -> str | None:
        """Return the column in which the file seems to stop short, if that cell is part of this model's forecast."""
        own = self.columns.by_model.get(model, self.columns.shared)
        names = self.columns.values if self.columns.long_form else [own.point, *own.quantiles]
        if not wanted[-1] or not self.used[-1]:
            return None
        return next((name for name in names if name and numbers.ends_early(self.table, name)), None)

    def _cell(self, model: str, of_key: Flags, slot: int) -> tuple[int, str]:
        """Return the row and column that gave one key its point, which is slot 0, or one of its quantiles."""
        if self.columns.long_form:
            return int((of_key & self._slots[slot]).argmax()), layouts.OUTPUT_VALUE
        own = self.columns.by_model.get(model, self.columns.shared)
        return int(of_key.argmax()), str([own.point, *own.quantiles][slot])

    def _wide_rows(self, model: str, wanted: Flags) -> tuple[Rows, Ints]:
        """Return a model's rows, and the place of each in the table."""
        columns = self.columns.by_model.get(model)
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
            self._refuse_strays(valued, slots)
        self._slots = slots
        places = np.flatnonzero(np.logical_or.reduce([*slots, wanted & ~valued]))
        keys = self.keys.numbers[places]
        values = gathered(keys, self._output_values[places], [slot[places] for slot in slots])
        for slot in map(np.flatnonzero, slots):
            self.repeated[np.delete(slot, np.unique(self.keys.numbers[slot], return_index=True)[1])] = True
        stated = {name: column[places] for name, column in self.stated.items()}
        return Rows(keys, self.marks[places], values, stated), places

    def _refuse_strays(self, mine: Flags, slots: list[Flags]) -> None:
        """Refuse a row that has just what one of this model's forecasts lacks, under a name that has no more there."""
        column, keys = self.sheet.find(layouts.MODEL), self.keys.numbers
        if not column or all(np.isin(keys[mine], keys[slot]).all() for slot in filter(np.any, slots)):
            return
        names, codes = labels.coded(self.table, column)
        others = ~mine & self.keys.in_window & self.keys.on_horizon & np.isin(keys, keys[mine])
        fills = np.zeros(len(keys), bool)
        for slot in filter(np.any, slots):
            fills |= others & self._outputs.like(int(slot.argmax())) & ~np.isin(keys, keys[slot])
        forecasts = keys * len(names) + codes
        strays = fills & ~np.isin(forecasts, forecasts[others & ~fills])
        strays &= ~np.isin(codes, [code for code, name in enumerate(names) if name in self.design.models])
        problem = f"may be a misspelling of {names[codes[mine.argmax()]]}, whose forecast lacks this row's value"
        self.table.refuse_any(strays, column, f"{problem}; correct the name or remove the row")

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
        if not self.columns.long_form:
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
        return read_values(self.table, self.columns.shared)

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs.of(self.table)

    @cached_property
    def _output_values(self) -> Floats:
        return read_value(self.table, layouts.OUTPUT_VALUE)

    @cached_property
    def _actuals(self) -> Floats:
        return self._optional(self.sheet.find(layouts.ACTUAL))

    @cached_property
    def _origin_prices(self) -> Floats:
        return self._optional(self.sheet.find(layouts.ORIGIN_PRICE))

    def _optional(self, column: str | None) -> Floats:
        return numbers.read(self.table, column)[0] if column else np.full(len(self.table), np.nan)


def _is_point_of(name: str, values: Floats, quantiles: Floats, keys: RowKeys) -> bool:
    """Tell whether an unknown column behaves as the point forecast that goes with these quantiles."""
    is_inside = (values >= np.fmin.reduce(quantiles)) & (values <= np.fmax.reduce(quantiles))
    same_origin = np.diff(keys.origins) == 0
    repeats_origin = same_origin.any() and (values[1:] == values[:-1])[same_origin].all()  # as the last close would
    return bool(is_inside.mean() >= 0.9 and not repeats_origin and not re.search(_OF_OUTCOMES, name))
