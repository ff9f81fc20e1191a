"""Reading any table of outcomes.

A long table has a row for each series and time. A wide one has a row for each time, and a column for each series.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from msgspec.structs import replace as amended

from ledger.entries.terms_v3 import LISTED, CalendarTerms, ends_of
from ledger.errors import RefusedError, located
from ledger.ingest import bar_layouts as layouts
from ledger.ingest import bars
from ledger.ingest.arrays import distinct, matches
from ledger.ingest.calendars import are_ticks, calendar_of, common_step, infer_calendar, read_steps, read_ticks
from ledger.ingest.cells import NOTHING, labels, numbers
from ledger.ingest.names import ANY_TIME, ENDS, LAST_INSTANT, SERIES, SUBGROUPS, Role, looks_like_time, plain
from ledger.ingest.observed import Observed, observed_from
from ledger.ingest.options import TableOptions, tick_instant
from ledger.ingest.selection import Selection, refuse_unnamed
from ledger.ingest.sheets import Sheet, open_sheet, split_levels
from ledger.ingest.sources import Source, name_of, saved_at
from ledger.ingest.stamps import (
    are_dates,
    check_agrees,
    check_same_times,
    past_last_instants,
    rounded_up,
    to_close,
    with_whole_stamps,
)
from ledger.ingest.tables import Table, left_out, some_of
from ledger.study.rows import Floats, Ints
from ledger.times import DAY, END_OF_TIME, MINUTE, SECOND, show_instant
from ledger.wording import counted, quoted

_TIME: Role = ("target_end_date", *layouts.TIME)
_CLOSE: Role = ("close", "close_price")
_VALUE: Role = ("value", "y", "observation", "oracle_value", "observed", "actual", *_CLOSE)
_TARGET: Role = ("target", "target_name")  # what a hub counts; AutoGluon's values, if nothing else holds any
_SERIES: Role = tuple(name for name in (*SERIES, "series_id") if name not in _TARGET)
_RELEASE, _OUTPUT_TYPE = "as_of", "output_type"
_PERIOD: Role = ("year", "quarter", "month", "week", "day", "period")  # times, if they are the first column
_KNOWN = {*_TIME, *_PERIOD, *_VALUE, *_TARGET, *_SERIES, _RELEASE, _OUTPUT_TYPE}
_TRUTHS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NUMBER, _TRUTH = r"^[-+]?[.,]?\d[^:]*$|(?i)^nan$", f"(?i)^({'|'.join(_TRUTHS)})$"
_CELLS_JUDGED = 200
_FEWEST_FOR_A_STEP = 10  # times, beside which another that is off their step is no tick


@dataclass(frozen=True, kw_only=True)
class ObservationOptions(TableOptions):
    """How to read a table of outcomes."""

    series: str | None = None  # the name of the only series, in a table that gives it none
    known_series: Sequence[str] = ()  # such a table holds the only one of these; without any, a heading names it
    step: str | None = None
    # Beside a table of forecasts, times are read as that table's are.
    as_written: bool = False  # no label moves them
    counted: bool = False  # they are numbered steps
    dated: bool | None = None  # as in `read_ticks`
    # A hub's task ids, each of which applies if the table has that column.
    series_column: str = ""
    only: Mapping[str, str] = field(default_factory=dict)  # the value that a row must have

    def confirmed_spans(self) -> list[range]:
        """Return the instants that `confirm` names."""
        return self._spans(tick_instant, 1)


def read_observations(
    source: Source,
    options: ObservationOptions,
    calendar: CalendarTerms | None = None,
    *,
    now: int = END_OF_TIME,
    shared: Selection | None = None,
) -> Observed:
    """Read a table of outcomes by a calendar, or else by `options.step`, or else by the calendar that it shows.

    Ticks that have not ended by `now` are left out. `shared` is the selection of another table that has the same
    options, and so a choice that this one lacks is no fault. Raises RefusedError if any time or value is unclear.
    """
    with located(name_of(source)):
        selection = shared or Selection(options.select)
        sheet = open_sheet(source, options, _is_known, layouts.LAYOUTS, _Several(selection))
        if not sheet.grid.has_header and not sheet.find(_VALUE):
            sheet = sheet.laid_out({"time": 0, "value": 1}) if len(sheet.names) == 2 else layouts.name_columns(sheet)
        if options.series_column and (own := plain(options.series_column)) in sheet.names:
            sheet = sheet.laid_out({"series": sheet.names.index(own)})
        sheet = _with_roles(sheet)
        time = sheet.find(_TIME) if "target_end_date" in sheet.names else None
        time = time or bars.time_column(sheet, options.label)
        are_closes = sheet.find(_VALUE) in _CLOSE
        sheet, columns, notes = _value_columns(_with_series(sheet, time), time, options, selection)
        if options.series is not None:
            if len(columns) > 1 or sheet.find(_SERIES):
                raise RefusedError("it names its own series, so leave out --series; --select takes only some")
            columns = dict.fromkeys(columns, options.series)
        table, names, codes = _rows(sheet, time, columns, options.only, selection, notes)
        if not shared:
            selection.check_used()
            check_agrees(time, options.label)
        if are_closes:
            table = sheet.with_evidence(table, sheet.present(layouts.EVIDENCE))
        stamps, calendar, taken_at = _ticks(sheet, table, time, codes, options, calendar, are_closes=are_closes)
        ends = ends_of(calendar, stamps) if calendar else stamps
        running = ends > min(now, taken_at)
        if are_closes and calendar:
            saved, newest = saved_at(source) or END_OF_TIME, int(ends.max())
            running |= (ends > saved) & (saved >= newest - calendar.usual_step)
            running |= bars.marked_running(
                sheet, table, read_ticks(table, time, "UTC") if sheet.grid.envelope else ends
            )
        if running.all():
            raise RefusedError(f"it has no tick that has ended; the first ends at {show_instant(int(ends.min()))}")
        values = np.stack([read_values(table, column) for column in columns], axis=1)
        blanks, values[running] = int(np.isnan(values[~running]).sum()), np.nan
        places = (codes[:, None] + np.arange(len(columns))).ravel()
        instants, row_numbers = stamps.repeat(len(columns)), table.row_numbers.repeat(len(columns))
        releases = read_ticks(table, _RELEASE, "UTC").repeat(len(columns)) if _RELEASE in table.columns else None
        found = observed_from(names, places, instants, values.ravel(), row_numbers, releases)
        doubts = _doubts(sheet, table, [*columns][-1], values[:, -1], are_closes=are_closes)
    notes += left_out({"whose tick had not ended; send the table again once it has": int(running.sum())})
    if blanks:
        notes.append(f"Passed over {counted(blanks, 'empty cell')}.")
    return replace(
        found,
        notes=(*sheet.notes, *notes, *found.notes),
        calendar=calendar,
        are_closes=are_closes,
        is_named=bool(sheet.find(_SERIES)),
        doubts={int(stamps[row]): text for row, text in doubts.items()},
        doubted=tuple((names[codes[row] + len(columns) - 1], int(stamps[row])) for row in doubts),
    )


def read_values(table: Table, column: str) -> Floats:
    """Read a column of numbers, or of true and false."""
    values, _ = numbers.read(table, column)
    if np.isnan(values).all():
        return labels.read(table, column, lambda text: _TRUTHS.get(text.lower(), np.nan)).astype(float)
    return values


def _is_known(name: str) -> bool:
    return name in _KNOWN or layouts.is_known(name)


class _Several(Selection):
    """Takes every series of a header of two levels, unless some are chosen."""

    def __init__(self, selection: Selection) -> None:
        vars(self).update(vars(selection))

    def settle(self, offered: Sequence[str], what: str) -> list[str]:
        return self.among(offered) or [*offered]


def _with_roles(sheet: Sheet) -> Sheet:
    """Find the times in a first column of any name, and the values in a column named target."""
    if not sheet.find(_TIME) and sheet.names and sheet.names[0] not in sheet.assigned:
        first = sheet.laid_out({"date": 0})
        text = first.read(["date"]).text("date")[0].as_py()
        if looks_like_time(text) or sheet.names[0] in _PERIOD:
            sheet = first
    if not sheet.find(_VALUE) and "target" in sheet.names and "target" not in sheet.assigned:
        sheet = sheet.laid_out({"value": sheet.names.index("target")})
    return sheet


def _with_series(sheet: Sheet, time: str) -> Sheet:
    """Where times repeat, and no known column says why, take the only column of text for the series."""
    if sheet.find((*_SERIES, *_TARGET, _RELEASE, "hour")) or sheet.present(_TIME) != [time]:
        return sheet
    texts = {place for place, name in enumerate(sheet.names) if name and not _is_known(name)}
    if not texts or len(texts := texts - {*_numeric(sheet, time)}) != 1:
        return sheet
    named = sheet.laid_out({"series": texts.pop()})
    table = named.read([time, *named.present(("series",))])
    repeats = len(table.text(time).unique()) <= len(table) / 2
    return named if repeats and not matches(table.text("series")[:1], r"^\d\d?:\d\d").any() else sheet


def _value_columns(
    sheet: Sheet, time: str, options: ObservationOptions, selection: Selection
) -> tuple[Sheet, dict[str, str], list[str]]:
    """Return the columns of values, each with the name of its series unless the rows give one, and notes."""
    value, is_long = sheet.find(_VALUE), bool(sheet.find(_SERIES))
    notes: list[str] = []
    levels = split_levels(sheet.grid.headings, _is_known)[1]
    if value and (places := [place for place, name in enumerate(sheet.names) if name == value and levels[place]]):
        named = {place: levels[place] for place in places}
    elif value:
        others = [] if is_long or value in (*_CLOSE, *sheet.assigned) else _numeric(sheet, time)
        unread = [sheet.headings[place] for place in others if sheet.names[place] != value]
        notes = [f"Read the column {sheet.heading(value)}, and not {some_of(unread)}."] if unread else []
        if options.known_series[1:] and not (options.series or is_long):
            raise RefusedError("it names no series, and the dataset has several; say which it holds with --series")
        return sheet, {value: next(iter(options.known_series), sheet.heading(value))}, notes
    else:
        named = {place: sheet.headings[place] for place in _numeric(sheet, time) or _numeric(sheet, time, _TRUTH)}
        if not named or (is_long and len(named) > 1):
            sheet.refuse_without("a column of values", "value")
        pairs = enumerate(zip(sheet.headings, sheet.names, strict=True))
        texts = [heading for place, (heading, name) in pairs if name and place not in named and not _is_known(name)]
        if texts and not is_long:
            notes.append(f"Left out the columns that hold no numbers: {some_of(texts)}.")
        chosen = {*selection.among(named.values())}
        named = {place: name for place, name in named.items() if name in chosen} or named
    # Two headings may differ only in case, so each column goes by its heading as written.
    columns = {place: f"column {quoted(name)}" for place, name in named.items()}
    if len({*columns.values()}) < len(columns):
        raise RefusedError("two columns of values have the same heading; rename or remove one")
    sheet = replace(sheet, names=[columns.get(place, name) for place, name in enumerate(sheet.names)])
    return sheet, {columns[place]: name for place, name in named.items()}, notes


def _numeric(sheet: Sheet, time: str, spelling: str = _NUMBER) -> list[int]:
    """Return the places of the named columns that hold numbers or nothing, and have no other use."""
    taken = {"", time, *_TIME, "hour", *_SERIES, *_TARGET, _RELEASE}
    places = [place for place, name in enumerate(sheet.names) if name not in taken]
    found = []
    for place, cells in zip(places, sheet.grid.read(places)[0] if places else (), strict=False):
        texts = Table({"": cells[:_CELLS_JUDGED]}, np.arange(0), "", {}).text("")
        given = ~matches(texts, NOTHING)
        if matches(texts, spelling)[given].sum() >= given.sum() / 2:
            found.append(place)
    return found


def _rows(
    sheet: Sheet, time: str, columns: dict[str, str], only: Mapping[str, str], selection: Selection, notes: list[str]
) -> tuple[Table, list[str], Ints]:
    """Return the chosen rows, the names of the series, and the place among those of each row's first value."""
    series, targets = sheet.find(_SERIES), sheet.present(_TARGET)
    targets += sheet.present(SUBGROUPS) if series else []
    only = {plain(name): value for name, value in only.items() if plain(name) in sheet.names}
    table = sheet.read([time, *columns, series, *targets, *only, *sheet.present((_RELEASE, _OUTPUT_TYPE))])
    before = len(table)
    for name, value in only.items():
        offered, codes = labels.coded(table, name)
        if value in offered:
            table = table.only(codes == offered.index(value))
            selection.among([value])
        elif name not in _TARGET:  # which may go by another name there
            raise RefusedError(f"its column {name} has {some_of(offered)}, and the forecasts are of {quoted(value)}")
    if _OUTPUT_TYPE in table.columns:  # a hub's oracle output also has a row of 0 or 1 for each category
        is_count = ~matches(table.text(_OUTPUT_TYPE), "^(pmf|cdf)$")
        table = table.only(is_count) if is_count.any() else table
    table, _ = selection.one_series(table, targets)
    names, codes = [*columns.values()], np.zeros(len(table), np.int64)
    if series:
        if len(columns) > 1:
            raise RefusedError(f"both its header and its column {series} name series; choose one with --select")
        table, names, codes = selection.some_series(table, series)
        refuse_unnamed(table, series, names, codes)
        labels.read(table, series, str)  # which refuses a name that is not UTF-8
    notes += left_out({"of other series or targets": before - len(table)})
    return table, names, codes


def _ticks(
    sheet: Sheet,
    table: Table,
    time: str,
    series: Ints,
    options: ObservationOptions,
    calendar: CalendarTerms | None,
    *,
    are_closes: bool,
) -> tuple[Ints, CalendarTerms | None, int]:
    """Return the instant that names each row's tick, the calendar, and the time of a live price that ends the table.

    A single time leaves the calendar unknown.
    """
    table, parts = with_whole_stamps(sheet, table, time)
    if options.counted:
        return read_steps(table, time), None, END_OF_TIME
    if options.as_written:
        return (
            rounded_up(read_ticks(table, time, options.timezone, dated=options.dated, series=series)),
            None,
            END_OF_TIME,
        )
    given = calendar or (calendar_of(options.step, np.zeros(1, np.int64)) if options.step else None)
    dated = given.usual_step >= DAY and not given.anchor.hour + given.anchor.minute if given else None
    stamps = read_ticks(table, time, options.timezone, dated=dated, series=series)
    # A date names a whole day, whatever the label.
    label = None if dated is not False and are_dates(table, time) else ENDS.get(time) or options.label
    stamps = past_last_instants(stamps, time, label)
    taken_at = END_OF_TIME
    if are_closes:
        if label and time not in (*ENDS, *sheet.assigned) and (stamps % DAY).any():
            for other in sorted({*ANY_TIME} & table.columns.keys() - {*parts}):
                check_same_times(table, time, other, stamps + to_close(label), label, options.timezone)
        stamps, taken_at = _live_price(stamps, calendar)
    table.refuse_any(stamps % SECOND != 0, time, "is not a whole second")
    ticks = distinct(stamps)
    if not calendar and (options.step or len(ticks) > 1):
        calendar = calendar_of(options.step, ticks) if options.step else infer_calendar(ticks)
        if calendar.step == LISTED and (label or are_closes) and not options.step and np.diff(ticks).min() < DAY:
            calendar = calendar_of(common_step(ticks), ticks)  # a bar's length must be known
        if label == "close":
            calendar = amended(calendar, ends_after="0min")
        elif label and not (are_closes and calendar.usual_step < DAY):
            calendar = amended(calendar, ends_after="1d" if calendar.usual_step == DAY else "step")
    if not calendar:
        return stamps, None, taken_at
    is_named_by_end = calendar.ends_after == "0min"
    if are_closes and not label and (is_named_by_end or calendar.usual_step < DAY) and not are_dates(table, time):
        raise RefusedError(
            f"the column {time} does not say which end of a bar it names. Pass --label open if the first row's bar "
            f"begins at {show_instant(int(stamps[0]))}, as exchanges write it, or --label close if it ends then"
        )
    problem = f"is not a tick of the calendar, which has one every {calendar.step}; check --timezone and --step"
    table.refuse_any(~are_ticks(calendar, stamps), time, problem)
    if label == "open" and is_named_by_end:
        _check_length(ticks, calendar)
        stamps = _moved(stamps, calendar, 1)
    elif label == "close" and (ends_of(calendar, ticks) == _moved(ticks, calendar, 1)).all():
        stamps = _moved(stamps, calendar, -1)
    for other in {*LAST_INSTANT} & table.columns.keys() - {time} if label else ():
        rule = f"the calendar's step is {calendar.step}"
        bars.check_ends(table, other, ends_of(calendar, stamps), label or "open", options.timezone, rule)
    return stamps, calendar, taken_at


def _live_price(stamps: Ints, calendar: CalendarTerms | None) -> tuple[Ints, int]:
    """Move a newest time that is off the others' calendar to the next tick, which had not ended. Also return it."""
    ticks = distinct(stamps)
    others, newest = ticks[:-1], int(ticks[-1])
    if not calendar and len(others) >= (2 if newest % MINUTE else _FEWEST_FOR_A_STEP):
        calendar = calendar_of(common_step(others), others)
    if not (calendar and len(others)) or are_ticks(calendar, ticks[-1:]).all():
        return stamps, END_OF_TIME
    return np.where(stamps == newest, _moved(ticks[-1:], calendar, 1), stamps), newest


def _moved(stamps: Ints, terms: CalendarTerms, ticks: int) -> Ints:
    if terms.step == LISTED:
        return stamps + ticks * DAY
    calendar = terms.calendar()
    return calendar.instant(calendar.tick_at(stamps) + ticks)


def _check_length(opens: Ints, calendar: CalendarTerms) -> None:
    """Refuse bars that are longer than the calendar's step, since they do not close one step after their open."""
    if len(opens) > 3 and calendar.step != LISTED and not np.isin(_moved(opens, calendar, 1), opens).any():
        raise RefusedError(
            f"its bars are {common_step(opens)} apart, and the calendar's step is {calendar.step}; log them in a "
            "dataset of their own"
        )


def _doubts(sheet: Sheet, table: Table, column: str, values: Floats, *, are_closes: bool) -> dict[int, str]:
    """Return, by row, what the table itself shows to be wrong with a value in its last column of values."""
    if are_closes and column in _CLOSE:
        return bars.doubted_closes(sheet, table, column, np.flatnonzero(~np.isnan(values)), values)
    last = len(table) - 1
    return {last: table.describe(last, column, numbers.CUT_SHORT)} if numbers.ends_early(table, column) else {}
