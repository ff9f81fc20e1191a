"""Each row's series, origin and horizon, and so its key in a study."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.entries.schedules import Calendar
from ledger.entries.terms_v3 import MAX_HORIZON
from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct
from ledger.ingest.calendars import MOST_STEPS, are_steps, read_steps, read_ticks
from ledger.ingest.cells import labels, numbers
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.columns import KeyColumns
from ledger.ingest.forecasts.hours import read_hours
from ledger.ingest.names import ENDS
from ledger.ingest.options import ForecastOptions, tick_instant
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import Sheet
from ledger.ingest.stamps import are_dates, with_whole_stamps
from ledger.ingest.tables import Table, left_out, some_of
from ledger.ingest.targets import are_hourly_prices, are_prices
from ledger.study.rows import Flags, Ints
from ledger.times import DAY, FIRST_YEAR, HOUR, MINUTE, instant_of, show_instant
from ledger.wording import quoted

_NO_TICK = -(1 << 32)  # the origin of a row that lies beyond the ends of a listed calendar


@dataclass(frozen=True)
class RowKeys:
    series: Ints  # places in the study's
    origins: Ints  # in ticks
    horizons: Ints
    numbers: Ints  # as the study counts its keys; these mean nothing unless they are planned
    in_window: Flags
    on_horizon: Flags
    planned: Flags


class Stamps(NamedTuple):
    """What a table's rows say of their times, before any calendar is applied. Each is None without its column."""

    origins: Ints | None  # instants
    targets: Ints | None
    steps: Ints | None


def named_series(table: Table, columns: KeyColumns, selection: Selection) -> tuple[Table, list[str], Ints]:
    """Return the chosen rows, the names of their series, and each row's place among those.

    The first column of series names them, and any other, such as a hub's target, must be narrowed to one value. With
    no such column, the one name is empty.
    """
    table, _ = selection.one_series(table, columns.series[1:])
    if not columns.series:
        return table, [""], np.zeros(len(table), np.int64)
    return selection.some_series(table, columns.series[0])


def of_the_series(
    table: Table, columns: KeyColumns, selection: Selection, design: Design
) -> tuple[Table, Ints, list[str]]:
    """Return the rows of a study's series, the place of each one's series, and a note that counts the others."""
    ours, before = design.keys.series, len(table)
    is_alone = ours == (design.dataset,)  # the ledger named it, so a table may call it anything
    if is_alone and not (design.by_round and columns.series and ours[0] in labels.coded(table, columns.series[0])[0]):
        table, notes = selection.one_series(table, columns.series)
        return table, np.zeros(len(table), np.int64), notes
    table, names, codes = named_series(table, columns, selection)
    if names == [""] and len(names := selection.among(ours) or [*ours]) > 1:
        raise RefusedError(
            f"the study has the series {some_of(ours)}, and the table names none. Give it a column series, or say "
            "with --select which one it is for"
        )
    known = {name: place for place, name in enumerate(ours)}
    check_zeros([name for name in names if name not in known], ours)
    places = np.array([known.get(name, -1) for name in names])[codes]
    return table.only(places >= 0), places[places >= 0], left_out({"of other series": before - (places >= 0).sum()})


def check_zeros(unknown: list[str], known: tuple[str, ...]) -> None:
    """Refuse a series that is a known one but for leading zeros, which a spreadsheet drops."""
    padded = {name.lstrip("0"): name for name in known if name.isdigit()} if unknown else {}
    for name in unknown:
        if name.isdigit() and (meant := padded.get(name.lstrip("0"))):
            raise RefusedError(f"the series {quoted(name)} is not {quoted(meant)}; keep the names of series as text")


def read_keys(
    sheet: Sheet,
    table: Table,
    columns: KeyColumns,
    series: Ints,
    options: ForecastOptions,
    design: Design,
    *,
    is_contest: bool = False,
) -> RowKeys:
    """Place each row of a sheet's table in the study. Raises RefusedError if its times are unclear."""
    keys, calendar = design.keys, design.calendar
    if not len(table):
        origins = horizons = series
    elif are_hourly_prices(design) and not is_contest:
        origins, horizons = read_hours(sheet, table, columns, options, design)
    else:
        stamps = _as_ticks(sheet, table, columns, options, design, is_contest=is_contest)
        if stamps.origins is stamps.steps is None and stamps.targets is not None and (is_contest or keys.reach):
            rounds = design.schedule.round_at(calendar.tick_at(stamps.targets) - design.horizons[0])
            stamps = stamps._replace(origins=calendar.instant(design.schedule.origin(rounds)))
        origins, horizons = on_calendar(table, columns, stamps, calendar)
    wanted = np.array(design.horizons)
    order = np.argsort(wanted)  # a version 2 protocol may list them in any order
    places = order.take(np.searchsorted(wanted, horizons, sorter=order), mode="clip")
    in_window, on_horizon = design.schedule.has_origin(origins), wanted[places] == horizons
    rounds = design.schedule.round_at(origins)
    if not columns.origin and not columns.horizon and options.origin is None:  # its origins were supposed
        in_window &= (horizons >= wanted.min()) & (origins + horizons <= keys.last_target)
    planned, numbered = in_window & on_horizon, keys.number(rounds, series, places)
    if (keys.reach or keys.spans) and planned.any():
        span = range(int(rounds[planned].min()), int(rounds[planned].max()) + 1)
        planned[planned] = keys.planned(span).ravel()[numbered[planned] - span.start * keys.per_round]
    return RowKeys(series, origins, horizons, numbered, in_window, on_horizon, planned)


def read_stamps(
    sheet: Sheet, table: Table, columns: KeyColumns, timezone: str | None, *, counted: bool, dated: bool | None = None
) -> Stamps:
    """Read a table's times. If `counted`, whole numbers are steps. `dated` is as in `read_ticks`."""
    if len(stamped := [column for column in (columns.origin, columns.target) if column]) == 1:
        table, _ = with_whole_stamps(sheet, table, stamped[0])

    def read(column: str, other: str | None) -> Ints:
        if counted and are_steps(table, column):
            return read_steps(table, column)
        with suppress(RefusedError):
            return read_ticks(table, column, timezone, dated=dated)
        # Among rows that differ only in this time, their order tells apart an hour that the clocks repeat.
        runs = np.zeros(len(table), np.int64)
        for name in (other, *columns.series, sheet.find(layouts.MODEL), layouts.OUTPUT_TYPE, layouts.OUTPUT_ID):
            if name in table.columns:
                texts, codes = labels.coded(table, name)
                runs = np.unique(runs * len(texts) + codes, return_inverse=True)[1]
        return read_ticks(table, column, timezone, dated=dated, series=runs)

    origins = read(columns.origin, columns.horizon) if columns.origin else None
    targets = read(columns.target, columns.origin) if columns.target else None
    if dated is None and origins is not None and targets is not None and (origins % DAY).any() != (targets % DAY).any():
        return read_stamps(sheet, table, columns, timezone, counted=counted, dated=False)
    if not columns.horizon:
        return Stamps(origins, targets, None)
    steps, _ = numbers.read(table, columns.horizon)
    table.refuse_any(~((steps == np.floor(steps)) & (abs(steps) < 1e6)), columns.horizon, "is not a whole number")
    return Stamps(origins, targets, steps.astype(np.int64))


def on_calendar(table: Table, columns: KeyColumns, stamps: Stamps, calendar: Calendar) -> tuple[Ints, Ints]:
    """Return each row's origin and horizon, in ticks. Raises RefusedError if its times do not fit the calendar."""
    (origins, targets, steps), is_beyond = stamps, np.zeros(len(table), bool)
    if columns.horizon == "horizon_hours" and origins is not None and steps is not None:
        if targets is not None:
            table.refuse_any(targets != origins + steps * HOUR, columns.horizon, "is not the hours to its target")
        targets, steps = origins + steps * HOUR, None
    if targets is not None:
        targets, is_beyond = _ticks_of(table, columns.target or str(columns.horizon), targets, calendar)
    if origins is None:
        if targets is None or steps is None or columns.horizon == "horizon_hours":
            raise RefusedError(
                "it has no column of origins. Give it one named origin, or else both targets and a column horizon; or "
                "if it holds one round, pass --origin, the last tick it read"
            )
        return np.where(is_beyond, _NO_TICK, targets - steps), steps
    # Where ticks are weeks or months, a forecast is often dated by the day on which it was made.
    may_be_between = calendar.step > DAY and targets is not None
    ticks, is_off = _ticks_of(table, None if may_be_between else columns.origin, origins, calendar)
    if targets is None:
        assert steps is not None
        horizons = steps
    elif steps is None:
        horizons = targets - ticks
    else:
        ticks = ticks + (is_off & (targets - steps == ticks + 1)) if may_be_between else ticks
        problem = f"is a target that is not exactly {columns.origin or '--origin'} plus {columns.horizon}, in ticks"
        table.refuse_any((targets - ticks != steps) & ~is_beyond, str(columns.target), problem)
        horizons = steps
    column = columns.horizon or str(columns.target)
    table.refuse_any(abs(horizons) > MAX_HORIZON, column, f"is past the limit of {MAX_HORIZON:,} ticks from its origin")
    return np.where(is_beyond if may_be_between else is_beyond | is_off, _NO_TICK, ticks), horizons


def given_origin(options: ForecastOptions, design: Design) -> int:
    """Return the tick that --origin names. A date will do where ticks are a day or more apart."""
    if are_hourly_prices(design):
        assert options.origin_hour is not None
        return options.origin_hour
    calendar, text = design.calendar, str(options.origin)
    try:
        if calendar.step >= DAY and len(text) == len("2024-03-01"):
            day = instant_of(datetime.combine(date.fromisoformat(text), datetime.min.time(), UTC), FIRST_YEAR)
            named = int(_of_days(np.array([day]), calendar)[0])
        else:
            named = tick_instant("--origin", text)
    except ValueError as error:
        raise RefusedError(f"--origin: {error}") from error
    if not calendar.has(named):
        nearest = calendar.show(calendar.tick_at(named))
        raise RefusedError(f"--origin: {show_instant(named)} is not a tick of the study's calendar, as {nearest} is")
    return calendar.tick_at(named)


def running_origin(design: Design, now: int) -> int:
    """Return the origin of the round that is open, or else of the one whose origin ended last."""
    schedule, ended = design.schedule, design.calendar.ended_by(now)
    round_ = min(schedule.rounds_due(now), len(schedule) - 1)
    if now <= schedule.deadline(round_) <= design.calendar.end(schedule.origin(round_)):
        return schedule.origin(round_)  # it is due before its origin, and so opens once the one before it closes
    return schedule.origin(schedule.round_at(ended)) if schedule.origins[0] <= ended < schedule.origins[-1] else ended


def _as_ticks(
    sheet: Sheet, table: Table, columns: KeyColumns, options: ForecastOptions, design: Design, *, is_contest: bool
) -> Stamps:
    """Return a table's times as the study's calendar names its ticks, and with any --origin."""
    calendar, first = design.calendar, design.calendar.instant(design.schedule.origins[0])
    counted, is_daily = calendar.step < 28 * DAY and 0 <= first < MOST_STEPS * MINUTE, calendar.step >= DAY
    timezone = options.timezone or ("UTC" if is_contest else None)
    stamps = read_stamps(sheet, table, columns, timezone, counted=counted, dated=is_daily and not first % DAY)

    def named(column: str | None, times: Ints | None) -> Ints | None:
        if column is None or times is None or is_contest:
            return times
        if is_daily and are_dates(table, column):
            return _of_days(read_ticks(table, column, None), calendar)
        if column in ENDS or not (options.label or are_prices(design)):
            return times
        if not options.label:
            raise RefusedError(
                f"the column {column} does not say which end of a bar it names. Pass --label open if a bar begins at "
                f"{show_instant(int(times[0]))}, as exchanges write it, or --label close if one ends then"
            )
        tick = design.schedule.origins[0]
        is_named_by_end = calendar.end(tick) == calendar.instant(tick)
        if (options.label == "open") != is_named_by_end:
            return times
        return calendar.instant(_ticks_of(table, column, times, calendar)[0] + (1 if is_named_by_end else -1))

    origins, targets = named(columns.origin, stamps.origins), named(columns.target, stamps.targets)
    if options.origin is not None:
        given = calendar.instant(given_origin(options, design))
        if origins is not None:
            problem = f"is not the --origin, {show_instant(given)}; leave that option out, as the table gives its own"
            table.refuse_any(origins != given, str(columns.origin), problem)
        origins = np.full(len(table), given)
        if targets is not None and not columns.origin and not columns.horizon and columns.target not in ENDS:
            _check_first_step(distinct(calendar.tick_at(targets)) - calendar.tick_at(given), design)
    if stamps.steps is not None and not is_contest and min(design.horizons) > 0 and not columns.has_nowcasts:
        table.refuse_any(stamps.steps < 1, str(columns.horizon), "is not a horizon: the first tick ahead is 1")
    return Stamps(origins, targets, stamps.steps)


def _of_days(days: Ints, calendar: Calendar) -> Ints:
    """Return the tick that falls on each date, or else the date."""
    ticks = calendar.instant(calendar.tick_at(days + DAY - 1))
    return np.where(ticks // DAY == days // DAY, ticks, days)


def _ticks_of(table: Table, column: str | None, instants: Ints, calendar: Calendar) -> tuple[Ints, Flags]:
    """Return the tick at or before each instant, and flag those that name none. Refuse a `column` that has one."""
    ticks = calendar.tick_at(instants)
    is_off = (named := calendar.instant(ticks)) != instants
    # A listed calendar cannot judge a time beyond its ends, and such a row is outside the study in any case.
    if column and is_off.any() and (faulty := (named < instants) & (instants < calendar.instant(ticks + 1))).any():
        nearest = calendar.show(int(ticks[faulty.argmax()]))
        table.refuse_any(faulty, column, f"is not a tick of the calendar, as {nearest} is; check any --timezone")
    return ticks, is_off


def _check_first_step(steps: Ints, design: Design) -> None:
    """Refuse a library's steps unless they start one tick after --origin, since a slip there would go unseen."""
    if steps[0] != 1 and steps[0] != design.horizons[0] and (np.diff(steps) == 1).all():
        raise RefusedError(
            f"its steps start {steps[0]} ticks after the origin, and not one tick after it; check --origin, and any "
            "--label or --timezone"
        )
