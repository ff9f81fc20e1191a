"""From a source to each model's attempts, with every check that comes before a signature."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ledger import times
from ledger.entries.base import parse_text
from ledger.entries.design import Design
from ledger.entries.forecasts import (
    ABSTAINED,
    FAILED,
    FINAL,
    LOG_RETURN,
    ROW_FIELDS,
    VALUED,
    attempts_array,
    first_open_key,
)
from ledger.entries.outcomes import prices_digest
from ledger.errors import RefusedError, located
from ledger.ingest.bars import read_prices
from ledger.ingest.cells import labels, numbers
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.checks import ForecastChecks
from ledger.ingest.forecasts.columns import (
    KeyColumns,
    ValueColumns,
    describing_columns,
    find_columns,
    rows_of_each_model,
    unknown_columns,
    unnamed_quantiles,
    unread_bounds,
)
from ledger.ingest.forecasts.keys import RowKeys, given_origin, of_the_series, read_keys, running_origin
from ledger.ingest.forecasts.long_form import Folded, Outputs, Runs, gathered, scored_outputs
from ledger.ingest.forecasts.values import forecasts_at, read_marks, read_stated, read_value
from ledger.ingest.names import plain
from ledger.ingest.options import ForecastOptions, PriceOptions, TableOptions
from ledger.ingest.prices.shifts import find_shift
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import Sheet, open_sheet
from ledger.ingest.sources import Source, is_standard_input, name_of
from ledger.ingest.tables import Table, left_out, some_of
from ledger.ingest.targets import are_confirmed, are_hourly_prices, how_to_confirm
from ledger.study.logged_closes import StandingCloses, as_columns
from ledger.study.outcomes import Log, Logged
from ledger.study.records import RETURN_COLUMN, point_column
from ledger.study.rows import Flags, Floats, Ints, Rows, column_of, declared
from ledger.times import HOUR
from ledger.wording import counted, listed

_INPUT_HOURS_COMPARED = 168
_OF_OUTCOMES = r"(^|_)(actual|close|high|last|low|observed|open|price|true|truth|volume)s?($|_)"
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


def read_forecasts(
    source: Source, options: ForecastOptions, design: Design, log: Log, known: Logged | None = None
) -> ForecastFile:
    """Read a table of forecasts as each model's rows in a study, and hold them against the study's series.

    Raises RefusedError if the table is unclear, was evidently read wrongly, or has no row in the study. A doubted
    value refuses the table too, except in a live study, where its row becomes a failure that can be retried.
    """
    if is_standard_input(source) and is_standard_input(options.inputs):
        raise RefusedError("only one of the forecasts and --inputs can come from standard input")
    selection = Selection(options.select, sealed=bool(design.sealed))
    checks = ForecastChecks(log, design, options.units, known)
    observed = _observe_inputs(options, selection, design, checks.closes(0))
    with located(name_of(source)):
        sheet = open_forecasts(source, options, selection, design.models)
        reader = _CommitReader(sheet, options, selection, design, checks)
        rows = reader.rows_to_commit()
    return ForecastFile(rows, observed, [*dict.fromkeys(reader.notes)], reader.attention)


def open_forecasts(source: Source, options: TableOptions, selection: Selection, models: Sequence[str] = ()) -> Sheet:
    """Open a table of forecasts, whose columns may be named after these models."""
    names = {*map(plain, models)}
    return open_sheet(source, options, lambda name: layouts.is_known(name) or name in names, layouts.LAYOUTS, selection)


def declare(reason: str, options: ForecastOptions, design: Design, *, failed: bool) -> ForecastFile:
    """Return a failure or an abstention at every planned key of one round, in place of a table.

    In a live study that defaults to the round now running. --select narrows it to some series. Raises RefusedError
    if the options do not fit.
    """
    if options.model is None:
        raise RefusedError(f"pass --model with one of {listed(design.models)}")
    if options.origin is None and not design.is_live:
        raise RefusedError("pass --origin; only a live study has an origin that is now running")
    if options.label == "open" and options.inputs is None:
        raise RefusedError("--label open is for a table's own times; --origin is always the end of a bar")
    try:
        text = parse_text(reason)
    except ValueError as error:
        raise RefusedError(f"the reason {error}") from error
    origin = running_origin(design, times.now()) if options.origin is None else given_origin(options, design)
    rows, selection = declared(FAILED if failed else ABSTAINED, text, origin, design), Selection(options.select)
    observed = _observe_inputs(options, selection, design)
    if design.keys.series[1:] and selection.chosen:
        places = [design.keys.series.index(name) for name in selection.among(design.keys.series)]
        selection.check_used()
        rows = rows.take(np.isin(design.keys.series_place(rows.keys), places))
    if not rows:
        raise RefusedError(f"the study plans no such forecast at {design.calendar.show(origin)}")
    return ForecastFile({options.model: rows}, observed)


def _observe_inputs(
    options: ForecastOptions, selection: Selection, design: Design, series: StandingCloses | None = None
) -> dict[str, int | str]:
    """Return the provenance that --inputs shows.

    With a `series`, refuse inputs that are shifted against it, because forecasts are stamped as their inputs were.
    """
    if options.inputs is None:
        return {}
    if not are_hourly_prices(design) or design.keys.series[1:]:
        raise RefusedError("--inputs is for one series of hourly prices; pass --input-available-at instead")
    reading = PriceOptions(label=options.label, timezone=options.timezone)
    closes = read_prices(options.inputs, reading, shared=selection).closes
    hours, prices = as_columns(closes)
    recent = hours > hours.max() - _INPUT_HOURS_COMPARED
    if series and (shift := find_shift(series, hours[recent], prices[recent])):
        raise RefusedError(f"{name_of(options.inputs)}: {shift.describe('its closes')}")
    return {"input_available_at": max(closes) * HOUR, "vintage_sha256": prices_digest(closes.items())}


class ForecastReader:
    """Reads one table as each model's rows. Each array has an item for every row of the chosen series.

    It serves a contest, whose design was made from these very tables. `_CommitReader` adds the checks of a commit.
    """

    is_contest = True

    def __init__(self, sheet: Sheet, options: ForecastOptions, selection: Selection, design: Design) -> None:
        self.sheet, self.options, self.selection, self.design = sheet, options, selection, design
        self.notes = [*sheet.notes]
        self.key_columns = KeyColumns.of(sheet)
        self.columns = columns = find_columns(sheet, options.model, design, selection, self._not_forecasts())
        table = sheet.read([*describing_columns(sheet), *columns.long_form, *columns.values])
        if design.sealed:
            table = replace(table, sealed=columns.values)
        self.left_out, runs = Counter[str](), sheet.runs if isinstance(sheet, Folded) else None
        if columns.long_form and design.by_round:
            table, self.left_out = scored_outputs(table, self.key_columns, runs or Runs.unfolded(table))
        self.table, series, other_series = of_the_series(table, self.key_columns, selection, design)
        self.notes += other_series + columns.notes
        self.marks = read_marks(self.table, sheet.find(layouts.STATUS))
        has_values = columns.shared.point or (not design.needs_point and any(columns.shared.quantiles))
        if not columns.by_model and not columns.long_form and not has_values and VALUED in self.marks:
            sheet.refuse_without(f"a {point_column(design)} column", point_column(design))
        if design.by_round and columns.shared.point == RETURN_COLUMN and options.units != LOG_RETURN:
            as_it_is = "name it with --column forecast=NAME to score it as it is"
            remedy = as_it_is if self.is_contest else "pass --units log-return"
            raise RefusedError(f"its column {RETURN_COLUMN} holds log returns; {remedy}")
        self.keys = read_keys(sheet, self.table, self.key_columns, series, options, design, is_contest=self.is_contest)
        self.stated = read_stated(self.table, sheet.present(ROW_FIELDS), self.marks, options.timezone)
        self.runs = runs.under(self.table) if runs else Runs.unfolded(self.table)
        self.used, self.repeated = np.zeros((2, len(self.runs.table)), bool)

    def rows_by_model(self) -> dict[str, Rows]:
        """Return the rows of each model that has any, and count in `left_out` those that the study has no use for."""
        column, named = self.sheet.find(layouts.MODEL), self.columns.by_model
        owners = rows_of_each_model(self.table, column, named, self.options.model, self.design, self.selection)
        rows = {model: self._attempts(model, mine) for model, mine in owners.items()}
        self.left_out.update(self._left_out(owners))
        return {model: each for model, each in rows.items() if each}

    def unread_columns(self) -> list[str]:
        return [name for name in self.sheet.unread(self.table) if name not in self.columns.unused_levels]

    def _not_forecasts(self) -> list[str]:
        """Return the unknown columns that hold no forecast. A contest has already named all that do."""
        return unknown_columns(self.sheet, self.design.models, self.selection)

    def _attempts(self, model: str, mine: Flags) -> Rows | None:
        if not (wanted := mine & self.keys.planned).any():
            return None
        rows, places = self._given(model, wanted)
        # Where models share their rows, an empty cell is a forecast that was not made.
        is_made = (rows.marks != VALUED) | np.isfinite(rows.values).any(axis=1)
        if not is_made.all():
            rows, places = rows.take(is_made), places[is_made]
        return self._each_key_once(rows, places)[0]

    def _given(self, model: str, wanted: Flags) -> tuple[Rows, Ints]:
        """Return a model's rows, in which a key may repeat, and the place of each in the table."""
        rows, places = self._long_rows(wanted) if self.columns.long_form else self._wide_rows(model, wanted)
        rows.values[rows.marks != VALUED] = np.nan
        return rows, places

    def _wide_rows(self, model: str, wanted: Flags) -> tuple[Rows, Ints]:
        columns = self.columns.by_model.get(model)
        if columns and not columns.point and self.design.needs_point:
            self.sheet.refuse_without(f"a point forecast or a median of {model}", point_column(self.design))
        self.used |= wanted
        places, keys = self._by_key
        if not wanted.all():
            is_ours = wanted[places]
            places, keys = places[is_ours], keys[is_ours]
        values = forecasts_at(self._values(columns) if columns else self._shared_values, places)
        return self._rows_at(places, keys, values), places

    def _rows_at(self, places: Ints, keys: Ints, values: Floats) -> Rows:
        stated = {name: column[places] for name, column in self.stated.items()}
        return Rows(keys, self.marks[places], values, stated)

    def _long_rows(self, wanted: Flags) -> tuple[Rows, Ints]:
        """Return a row for each of a model's forecasts and declarations, and the place of each in the table."""
        is_valued, is_declared = wanted & (self.marks == VALUED), wanted & (self.marks != VALUED)
        places, values = np.zeros(0, np.int64), np.zeros((0, self.design.values_per_key))
        if is_valued.any():
            places, values = self._long_forecasts(is_valued)
        if len(declarations := np.flatnonzero(is_declared)):
            self.used[self.runs.of(is_declared)[1]] = True
            places = np.append(places, declarations)
            values = np.concatenate([values, np.full((len(declarations), values.shape[1]), np.nan)])
        return self._rows_at(places, self.keys.numbers[places], values), places

    def _long_forecasts(self, is_valued: Flags) -> tuple[Ints, Floats]:
        """Return the place in the table of each forecast that these heads make, by key, and its values."""
        (runs, rows), outputs, numbers = self.runs.of(is_valued), self._outputs, self.keys.numbers
        heads, lengths, kinds = self.runs.places[runs], self.runs.lengths[runs], outputs.kinds[rows]
        given = outputs.given(rows)
        slots, notes = outputs.slots(given, self.design, self.selection)
        self.notes += notes
        self._check_slots(heads, kinds, slots)
        if ((has_slot := slots.sum(axis=0) > 0) != given).any():
            is_used = has_slot[kinds]
            lengths = np.add.reduceat(is_used, np.cumsum(lengths) - lengths, dtype=np.int64)
            rows, kinds, heads, lengths = np.r_[rows][is_used], kinds[is_used], heads[lengths > 0], lengths[lengths > 0]
        self.used[rows] = True
        keys, firsts, places = np.unique(numbers[heads], return_index=True, return_inverse=True)
        slot_of, values = slots.argmax(axis=0), self._output_values[rows]
        cells = (slot_of * len(keys)).take(kinds)
        cells += places.repeat(lengths)
        forecasts, first, again = gathered(cells, values, (len(slots), len(keys)))
        if len(again):
            differ = (values[first] != values[again]) & ~(np.isnan(values[first]) & np.isnan(values[again]))
            first, again, key = np.r_[rows][first], np.r_[rows][again], keys[cells[again] % len(keys)]
            self._refuse_conflicts(self.runs.table, first[differ], again[differ], key[differ])
            self.repeated[again] = True
        for slot, kind in np.argwhere(slots & (slot_of != np.arange(len(slots))[:, None])):
            forecasts[slot] = forecasts[slot_of[kind]]  # the median may be the point too
        for column in self.stated.values():
            differ = column[first_of_key := heads[firsts][places]] != column[heads]
            self._refuse_conflicts(self.table, first_of_key[differ], heads[differ], keys[places[differ]])
        return heads[firsts], forecasts.T

    def _check_slots(self, heads: Ints, kinds: Ints, slots: Flags) -> None:
        """Check a model's rows in the long form, given which of their kinds fill the point and each level."""

    def _each_key_once(self, rows: Rows, places: Ints) -> tuple[Rows, Ints]:
        if (rows.keys[1:] > rows.keys[:-1]).all():
            return rows, places
        order = np.argsort(rows.keys, kind="stable")
        again = np.flatnonzero(np.diff(rows.keys[order]) == 0)
        first, second = order[again], order[again + 1]
        differ = ~rows.take(first).equals(rows.take(second))
        self._refuse_conflicts(self.table, places[first[differ]], places[second[differ]], rows.keys[first[differ]])
        if not self.columns.long_form:
            self.repeated[places[second]] = True
        order = np.delete(order, again + 1)
        return rows.take(order), places[order]

    def _refuse_conflicts(self, table: Table, ones: Ints, others: Ints, keys: Ints) -> None:
        """Refuse the first of some pairs of a table's rows, which say different things of one key."""
        if len(ones):
            one, other = map(table.row_name, sorted([int(ones[0]), int(others[0])]))
            key = self.design.keys.show(int(keys[0]))
            conflict = f"rows {one} and {other} conflict: both are for {key}; keep one"
            advice = ", or name what tells them apart with --column series=NAME or model=NAME"
            raise RefusedError(conflict + advice if self.is_contest else conflict)

    def _left_out(self, owners: dict[str, Flags]) -> dict[str, int]:
        ours, keys = np.logical_or.reduce([*owners.values()]), self.keys
        near = ours & keys.in_window
        reasons = {
            f"of models other than {some_of(owners)}": ~ours,
            "whose origin is outside the study": ours & ~near,
            "whose horizon is not in the protocol": near & ~keys.on_horizon,
            "whose round does not plan that series or horizon": near & keys.on_horizon & ~keys.planned,
        }
        unused = self.runs.count(ours & keys.planned) - int(np.count_nonzero(self.used))
        return {why: self.runs.count(which) if which.any() else 0 for why, which in reasons.items()} | {
            "whose level or output type the study does not use": unused,
            "given twice": int(np.count_nonzero(self.repeated)),
        }

    def _values(self, columns: ValueColumns) -> list[Floats | None]:
        return [read_value(self.table, name) if name else None for name in (columns.point, *columns.quantiles)]

    @cached_property
    def _by_key(self) -> tuple[Ints, Ints]:
        """The places of the rows in order of their keys, and those keys, which models that have every row share."""
        places = np.argsort(self.keys.numbers, kind="stable")
        return places, self.keys.numbers[places]

    @cached_property
    def _shared_values(self) -> list[Floats | None]:
        return self._values(self.columns.shared)

    @cached_property
    def _outputs(self) -> Outputs:
        return Outputs.of(self.table, self.runs)

    @cached_property
    def _output_values(self) -> Floats:
        return read_value(self.runs.table, layouts.OUTPUT_VALUE)


class _CommitReader(ForecastReader):
    """Also holds a table against the study's series, and refuses or holds back what seems to be wrong."""

    is_contest = False

    def __init__(
        self, sheet: Sheet, options: ForecastOptions, selection: Selection, design: Design, checks: ForecastChecks
    ) -> None:
        self.checks, self.attention = checks, list[str]()
        self._slots: list[Ints] = []  # in the long form, the rows that give the current model's point and each level
        super().__init__(sheet, options, selection, design)

    def rows_to_commit(self) -> dict[str, Rows]:
        rows = self.rows_by_model()
        self.selection.check_used()
        self.notes += left_out(self.left_out)
        if not rows:
            first, last = (self.design.calendar.show(self.design.schedule.origins[end]) for end in (0, -1))
            raise RefusedError(
                f"no row belongs to the study, which runs from {first} to {last} at horizons "
                f"{some_of(map(str, self.design.horizons))}. {' '.join(self.notes)}"
            )
        if advice := unread_bounds(self.sheet, self.columns, self.design.levels):
            if not self.design.is_live:
                raise RefusedError(advice)
            self.attention.append(f"The forecasts have no quantiles: {advice}.")
        if unread := self.unread_columns():
            self.notes.append(f"Columns not read: {some_of(unread, may_be_sealed=bool(self.design.sealed))}.")
        return rows

    def _not_forecasts(self) -> list[str]:
        """Return the unknown columns whose values show that they are no forecast. Refuse shifted actuals among them."""
        sheet, unknown = self.sheet, super()._not_forecasts()
        has_actuals, band = bool(sheet.find(layouts.ACTUAL)), unnamed_quantiles(sheet)
        is_named = sheet.find(layouts.POINT) or self.selection.chosen
        if not unknown or (has_actuals and is_named):
            return []
        table = sheet.with_evidence(sheet.read(self.key_columns.names), [*unknown, *band])
        if self.design.sealed:
            table = replace(table, sealed=sheet.names)
        table, series, _ = of_the_series(table, self.key_columns, self.selection, self.design)
        values = {name: numbers.read_loosely(table, name) for name in unknown}
        if all(np.isnan(column).all() for column in values.values()):
            return unknown if band else []
        keys = read_keys(sheet, table, self.key_columns, series, self.options, self.design)
        actuals = self.checks.find_actuals(keys, values, strict=not has_actuals)
        self.notes += [
            f"The column {sheet.heading(name)} matches the series, so it is no forecast." for name in actuals
        ]
        if not band:
            return actuals
        quantiles = np.array([numbers.read_loosely(table, name) for name in band])
        return [name for name in unknown if name in actuals or not _is_point_of(name, values[name], quantiles, keys)]

    def _attempts(self, model: str, mine: Flags) -> Rows | None:
        if self.sheet.find((*layouts.ACTUAL, *layouts.ORIGIN_PRICE)):
            self.checks.check_actuals(self.keys, mine, self._actuals, self._origin_prices)
        if not (wanted := mine & self.keys.planned).any():
            return None
        given, places = self._each_key_once(*self._given(model, wanted))
        if not given:
            return None
        confirmed = are_confirmed(self._origin_hours(given), self.options.confirmed_spans())
        rows, notes, attention = self.checks.to_log(given, self._origin_prices[places], confirmed)
        self.notes += notes
        self.attention += [f"{model}: {text}" for text in attention]
        return self._without_doubts(model, rows, wanted) if rows else rows

    def _origin_hours(self, rows: Rows) -> Ints:
        """Return the hour in which each row's origin falls, which is what --confirm names."""
        return self.design.calendar.instant(self.design.keys.origin_of(rows.keys)) // HOUR

    def _without_doubts(self, model: str, rows: Rows, wanted: Flags) -> Rows:
        """Refuse values that are implausible or cut short. In a live study, declare only their rows failed."""
        far = self.checks.doubt_forecasts(rows)
        cut = self._cut_column(model, wanted)
        is_cut = (rows.keys == self.keys.numbers[-1]) & (rows.marks == VALUED) & (cut is not None)
        if not (doubted := far.any(axis=1) | is_cut).any():
            return rows
        origins = self._origin_hours(rows)
        doubted &= ~are_confirmed(origins, self.options.confirmed_spans())
        # What is logged and cannot be replaced needs no confirming again when a file repeats it.
        first, count = int(rows.keys[0]), int(rows.keys[-1] - rows.keys[0]) + 1
        logged = np.frombuffer(attempts_array(self.checks.state, self.design, model).read(first, count), np.uint8)
        is_final = (logged[rows.keys - first] & FINAL) > 0
        doubted &= ~is_final | (rows.keys >= first_open_key(self.design, times.now()))
        if not doubted.any():
            return rows
        row = int(doubted.argmax())
        if cut and not far[row].any():
            problem = self.table.describe(len(self.table) - 1, cut, numbers.CUT_SHORT)
        else:
            place, column = self._cell(model, wanted & (self.keys.numbers == rows.keys[row]), int(far[row].argmax()))
            problem = self.table.describe(place, column, f"{self.checks.doubted_forecast}, and may have been cut short")
        remedy = f"If the table is right, pass {how_to_confirm(origins[doubted].tolist())}"
        if not self.design.is_live or is_final[doubted].any():  # a failure cannot replace a forecast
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
            return int(self._slots[slot][of_key[self._slots[slot]].argmax()]), layouts.OUTPUT_VALUE
        own = self.columns.by_model.get(model, self.columns.shared)
        return int(of_key.argmax()), str([own.point, *own.quantiles][slot])

    def _check_slots(self, heads: Ints, kinds: Ints, slots: Flags) -> None:
        self._slots = [heads[slot[kinds]] for slot in slots]
        self._refuse_strays(heads, self._slots)

    def _refuse_strays(self, mine: Ints, slots: list[Ints]) -> None:
        """Refuse a row that has just what one of this model's forecasts lacks, under a name that has no more there."""
        column, keys, slots = self.sheet.find(layouts.MODEL), self.keys.numbers, [*filter(len, slots)]
        if not column or all(np.isin(keys[mine], keys[slot]).all() for slot in slots):
            return
        names, codes = labels.coded(self.table, column)
        others = self.keys.planned & np.isin(keys, keys[mine])
        others[mine] = False
        fills = np.zeros(len(keys), bool)
        for slot in slots:
            fills |= others & self._outputs.like(int(slot[0])) & ~np.isin(keys, keys[slot])
        forecasts = keys * len(names) + codes
        strays = fills & ~np.isin(forecasts, forecasts[others & ~fills])
        strays &= ~np.isin(codes, [code for code, name in enumerate(names) if name in self.design.models])
        problem = f"may be a misspelling of {names[codes[mine[0]]]}, whose forecast lacks this row's value"
        self.table.refuse_any(strays, column, f"{problem}; correct the name or remove the row")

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
