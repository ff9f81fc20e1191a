"""Origins and horizons of hourly prices. A label moves a table's stamps to the ends of their bars, never --origin."""

import re
from contextlib import suppress

import numpy as np

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct, matches
from ledger.ingest.cells import instants, numbers
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.columns import KeyColumns
from ledger.ingest.names import ENDS, plain
from ledger.ingest.options import ForecastOptions, Label
from ledger.ingest.sheets import Sheet
from ledger.ingest.stamps import are_dates, check_agrees, settle_label, to_close, with_whole_stamps
from ledger.ingest.tables import Table
from ledger.study.rows import Floats, Ints
from ledger.times import END_OF_TIME, HOUR, show_hour, show_instant

_LONG_STEPS = {"days": 24, "weeks": 168}  # in hours
_LONG_STEP_WORD = r"(?i)(^|[^a-z])(wks?|weeks?|weekly|days?|daily|months?|monthly)([^a-z]|$)"


def read_hours(
    sheet: Sheet, table: Table, columns: KeyColumns, options: ForecastOptions, design: Design
) -> tuple[Ints, Ints]:
    """Return each row's origin and horizon, in hours. Raises RefusedError if its times are unclear or not hourly."""
    stamped = [column for column in (columns.origin, columns.target) if column]
    if stamped and options.inputs is None and all(column in ENDS for column in stamped):
        check_agrees(stamped[0], options.label)
    if len(stamped) == 1:  # with two, a time of day could be either's
        table, _ = with_whole_stamps(sheet, table, stamped[0])
    if columns.horizon and columns.horizon != "horizon_hours" and not columns.target:
        _check_counts_hours(sheet, table, columns, columns.horizon)
    origins = _origins(table, columns, options)
    horizons = _horizons(table, columns, options, origins)
    if columns.target and columns.target not in ENDS:
        _check_steps(table, columns, distinct(origins), distinct(horizons), design)
    return origins, horizons


def _bar_ends(table: Table, column: str, options: ForecastOptions, meaning: str) -> Ints:
    stamps = instants.read(table, column, options.timezone)
    stamps += to_close(settle_label(column, options.label, int(stamps[0]), meaning))
    return stamps


def _origins(table: Table, columns: KeyColumns, options: ForecastOptions) -> Ints:
    given = options.origin_hour
    if columns.origin is None:
        if given is None:
            raise RefusedError(
                f"it has no column of origins, such as origin_at; {_origin_advice(table, columns, options)}"
            )
        return np.full(len(table), given)
    origins, rest = np.divmod(_bar_ends(table, columns.origin, options, "the first row's origin is"), HOUR)
    table.refuse_any(rest != 0, columns.origin, "is not a whole hour in UTC, so no hourly bar closes then")
    if given is not None:
        problem = f"is not the --origin, {show_hour(given)}; leave that option out, as the table gives its origins"
        table.refuse_any(origins != given, columns.origin, problem)
    return origins


def _origin_advice(table: Table, columns: KeyColumns, options: ForecastOptions) -> str:
    advice = "pass --origin, the instant at which the model's last bar closed"
    if columns.target is None:
        return advice
    first = int(instants.read(table, columns.target, options.timezone or "UTC").min())
    labels: list[Label] = [settled] if (settled := ENDS.get(columns.target) or options.label) else ["open", "close"]
    readings = [f"{show_instant(first + to_close(label) - HOUR)} with --label {label}" for label in labels]
    return f"{advice}. If its earliest row is one hour ahead, that is {', or '.join(readings)}"


def _horizons(table: Table, columns: KeyColumns, options: ForecastOptions, origins: Ints) -> Ints:
    least = -END_OF_TIME // HOUR if columns.has_nowcasts else 1
    if columns.horizon:
        hours, _ = numbers.read(table, columns.horizon)
        whole = (hours >= least) & (hours == np.floor(hours)) & (hours < END_OF_TIME // HOUR)
        table.refuse_any(~whole, columns.horizon, "is not a whole, positive number of hours")
    if not columns.target:
        return hours.astype(np.int64)
    targets, rest = np.divmod(_bar_ends(table, columns.target, options, "the first row's target is"), HOUR)
    table.refuse_any(rest != 0, columns.target, "is a target that is not whole hours after the origin; bars are hourly")
    spans: Ints = targets - origins
    advice = "" if columns.origin and columns.target in ENDS else "; check --label and --timezone, and any --origin"
    if (spans < 0).any() and (spans > 0).any():
        advice = _history_advice(table) + advice.replace("; check", ". Otherwise check")
    table.refuse_any(spans < least, columns.target, f"is a target that is not after the origin{advice}")
    if columns.horizon and not _has_long_steps(table, columns, spans, hours):
        problem = f"is a target that is not exactly {columns.origin or '--origin'} plus {columns.horizon}, in hours"
        table.refuse_any(spans != hours, columns.target, problem + advice)
    return spans


def _history_advice(table: Table) -> str:
    advice = ". If the table starts with values that were fitted to the model's history, remove those rows"
    for layout in layouts.LAYOUTS:
        if layout.without_history and table.columns.keys() & {*layout.point}:
            return f"{advice}, as {layout.producer} does with {layout.without_history}"
    return advice


def _has_long_steps(table: Table, columns: KeyColumns, spans: Ints, steps: Floats) -> bool:
    """Tell whether the targets show that horizons count days or weeks. Such targets must name their very instant."""
    for unit, length in _LONG_STEPS.items():
        # A change of the clocks moves a local date by an hour.
        if columns.horizon != "horizon_hours" and steps.any() and (abs(spans - steps * length) <= 1).all():
            if columns.target not in ENDS:
                raise RefusedError(
                    f"its horizons count {unit}, and the ledger takes hourly bars. {_only_if_instants(table, columns)}"
                )
            return True
    return False


def _check_counts_hours(sheet: Sheet, table: Table, columns: KeyColumns, horizon: str) -> None:
    """Refuse horizons that name no unit and have no targets to show it, if anything suggests days or weeks."""
    units = sheet.present((*layouts.HORIZON_UNIT, layouts.OUTPUT_SERIES))
    targets = [name for name in sheet.names if name in layouts.TARGET or (name and not layouts.is_known(name))]
    table = sheet.with_evidence(table, [*units, *targets])
    signs = [
        f"its column {sheet.heading(name)} speaks of longer steps"
        for name in (horizon, *units)
        if name in table.columns
        and (
            re.search(_LONG_STEP_WORD, sheet.heading(name)) or matches(table.text(name).unique(), _LONG_STEP_WORD).any()
        )
    ]
    if columns.origin:
        origins = instants.read(table, columns.origin, "UTC") // HOUR
        gaps = np.diff(distinct(origins))
        heading = plain(sheet.heading(columns.origin))
        is_of_hub = any(each.has_long_steps and heading in each.origin for each in layouts.LAYOUTS)
        # A single origin at midnight is written as a date by pandas, however short its steps are.
        if (
            heading not in ENDS
            and are_dates(table, columns.origin)
            and (len(gaps) or is_of_hub or columns.has_nowcasts)
        ):
            signs.append("its origins are dates, with no time of day")
        if is_of_hub and len(gaps) and not (gaps % _LONG_STEPS["weeks"]).any():
            signs.append("its origins are whole weeks apart")
        steps = numbers.read_loosely(table, horizon)
        for name in table.columns.keys() & {*targets}:
            with suppress(RefusedError):
                spans = instants.read(table, name, "UTC") // HOUR - origins
                if any((spans == steps * length).all() for length in _LONG_STEPS.values()):
                    signs.append(f"its column {sheet.heading(name)} is that many days or weeks after the origin")
    if signs:
        raise RefusedError(
            f"its horizons may count days or weeks, as {signs[0]}, and the ledger takes hourly bars. Only if they "
            f"count hours, pass --column horizon_hours={table.references[horizon]}"
        )


def _only_if_instants(table: Table, columns: KeyColumns) -> str:
    advice = f"--column target_at={table.references[str(columns.target)]}"
    if columns.origin is None or columns.origin in ENDS:
        advice += " and no --label"
    return f"Only if each time is the very instant of its target, pass {advice}"


def _check_steps(table: Table, columns: KeyColumns, origins: Ints, steps: Ints, design: Design) -> None:
    """Refuse steps that are not hourly, or do not start at the first. A library writes every step of its bars."""
    every = design.schedule.origin(1) - design.schedule.origin(0)
    if set(steps.tolist()) == set(design.horizons) and (len(origins) == 1 or np.diff(origins).min() == every):
        return
    gaps = distinct(np.diff(steps)) if len(steps) > 1 else steps[: len(origins) - 1]
    if len(gaps) != 1:
        return
    unless = _only_if_instants(table, columns)
    if gaps[0] > 1 and not (np.diff(origins) % gaps[0]).any():
        raise RefusedError(f"its steps are {gaps[0]} hours apart, and the ledger takes hourly bars. {unless}")
    # Where the origin is stamped as the targets are, a wrong label moves both, and the steps cannot show it.
    if gaps[0] == 1 and steps[0] > 1 and not columns.horizon and (columns.origin is None or columns.origin in ENDS):
        raise RefusedError(
            f"its hourly steps start {steps[0]} hours after the origin, and not one hour after it; check --label, "
            f"--timezone and the origin. {unless}"
        )
