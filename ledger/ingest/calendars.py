"""The calendar that a table's times show, and reading those times as the names of its ticks."""

from calendar import monthrange
from dataclasses import replace
from datetime import timedelta

import msgspec
import numpy as np

from ledger.entries.terms_v3 import LISTED, CalendarTerms, microseconds
from ledger.errors import RefusedError
from ledger.ingest.arrays import as_arrow, as_numpy, as_text, distinct, matches, replaced
from ledger.ingest.cells import instants as cells
from ledger.ingest.options import zone_of
from ledger.ingest.tables import Table
from ledger.study.rows import Flags, Ints
from ledger.times import DAY, FIRST_INSTANT, HOUR, MINUTE, moment_at

MOST_STEPS = 10_000_000
_STEP = r"^\d{1,7}(\.0+)?$"
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "min": MINUTE}
_LEAP_YEAR = 1972  # in which 28 February is not the end of a month
_MIDNIGHT = r"[ T]00:00(:00(\.0+)?)?(Z|[+-]\d\d(:?\d\d)?)?$"
_ZONE = r"(?i)(Z|UTC|GMT|:\d\d(\.\d+)? ?[+-]\d\d(:?\d\d)?)$|^\d{9}"
_PERIODS = {
    r"^((?:1[7-9]|2[01])\d\d)$": r"\1-01-01",
    r"^(\d{4})[-/M](\d\d)$": r"\1-\2-01",
    r"^((?:1[7-9]|2[01])\d\d)(\d\d)(\d\d)$": r"\1-\2-\3",
    **{rf"^(\d{{4}})[- ]?Q{quarter}$": rf"\1-{3 * quarter - 2:02}-01" for quarter in (1, 2, 3, 4)},
}


def infer_calendar(instants: Ints) -> CalendarTerms:
    """Return the calendar whose ticks these instants are. They may repeat, and be in any order.

    It is listed, as trading days are, if a fixed step would leave over half of its ticks empty, or a whole day of
    every week. Raises RefusedError if there is only one instant, since that shows no step.
    """
    ticks = distinct(instants)
    if len(ticks) < 2:
        raise RefusedError("it has only one time, which does not show the step from one value to the next")
    step, span = common_step(ticks), int(ticks[-1] - ticks[0])
    is_sparse = step != LISTED and not step.endswith("mo") and 2 * len(ticks) <= span // microseconds(step)
    return calendar_of(LISTED if is_sparse or skips_a_weekday(ticks, step) else step, ticks)


def skips_a_weekday(ticks: Ints, step: str) -> bool:
    """Tell whether ticks of a day or less leave out a whole day of every week."""
    is_short = step != LISTED and microseconds(step) <= DAY
    return is_short and int(ticks[-1] - ticks[0]) >= 9 * DAY and len(distinct(ticks // DAY % 7)) < 7


def common_step(ticks: Ints) -> str:
    """Return the longest step that reaches each of two or more ascending instants, however many gaps it leaves."""
    gaps = np.diff(ticks)
    if gaps.min() >= 28 * DAY:
        months = int(np.gcd.reduce(np.diff(ticks.astype("M8[us]").astype("M8[M]").astype(np.int64))))
        step = f"{np.gcd(months, 12)}mo"
        if are_ticks(calendar_of(step, ticks), ticks).all():
            return step
    length = int(np.gcd.reduce(gaps))
    unit = next((unit for unit, size in _UNITS.items() if not length % size and length // size < 100_000), None)
    return f"{length // _UNITS[unit]}{unit}" if unit and not ticks[0] % MINUTE else LISTED


def calendar_of(step: str, ticks: Ints) -> CalendarTerms:
    """Return the calendar of a step that has the first of these instants as a tick. Raises RefusedError.

    A tick that is named by a date ends when that day does, or when its month does if the date is a month's first.
    """
    try:
        msgspec.convert({"step": step}, CalendarTerms)
    except msgspec.ValidationError as error:
        raise RefusedError(f"--step {step}: write it like 15min, 1h, 1d, 1w, 1mo or 3mo, or as listed") from error
    first, is_dated = int(ticks[0]) // MINUTE * MINUTE, not (ticks % DAY).any()
    if step.endswith("mo"):
        moment = moment_at(first)
        month = (moment.month - 1) % int(step.removesuffix("mo")) + 1
        day = monthrange(_LEAP_YEAR, month)[1] if _are_month_ends(ticks) else min(moment.day, 28)
        ends_after = ("step" if day == 1 else "1d") if is_dated else "0min"
        return CalendarTerms(step, moment.replace(_LEAP_YEAR, month, day), ends_after)
    length = DAY if step == LISTED else microseconds(step)
    anchor = moment_at(0 if step == LISTED else first % length)
    return CalendarTerms(step, anchor, "1d" if is_dated and length >= DAY else "0min")


def are_ticks(terms: CalendarTerms, instants: Ints) -> Flags:
    """Tell which instants can name a tick. In a listed calendar, any can."""
    return np.ones(len(instants), bool) if terms.step == LISTED else np.asarray(terms.calendar().has(instants))


def show_calendar(terms: CalendarTerms) -> str:
    """Describe a calendar in a few words, such as "a tick every 1w, each known 1d after its time"."""
    ticks = "ticks at listed times" if terms.step == LISTED else f"a tick every {terms.step}"
    known = {"0min": "at its time", "step": "once the next begins"}.get(terms.ends_after)
    return f"{ticks}, each known {known or terms.ends_after + ' after its time'}"


def read_ticks(
    table: Table, column: str, timezone: str | None, *, dated: bool | None = None, series: Ints | None = None
) -> Ints:
    """Return a column's times as they name ticks. Years, quarters, months and dates from 1700 on are times too.

    A column of dates, or of local midnights, names days. Each is then midnight in UTC and needs no zone, unless
    `dated` is false because the calendar has other ticks. `series` is as in `cells.instants.read`.
    """
    few, codes = table.distinct(column)
    texts = few.text(column)
    if matches(texts[:1], "|".join(_PERIODS)).all():
        for pattern, date in _PERIODS.items():
            texts = replaced(texts, pattern, date)
        few = replace(few, columns={column: texts})
    if dated is not False and (days := _days(few, column, timezone)) is not None:
        return days[codes]
    try:
        return cells.read(few, column, timezone, earliest=FIRST_INSTANT)[codes]
    except RefusedError:
        if series is None or timezone is None:
            raise
    every = replace(table, columns={column: few.columns[column].take(as_arrow(codes))})
    return cells.read(every, column, timezone, earliest=FIRST_INSTANT, series=series)


def are_steps(table: Table, column: str) -> bool:
    """Tell whether a column numbers its ticks, as a table with no dates does."""
    if not matches(as_text(table.columns[column][:1]), _STEP).all():
        return False
    return bool(matches(table.distinct(column)[0].text(column), _STEP).all())


def read_steps(table: Table, column: str) -> Ints:
    """Return numbered ticks as instants. The step n is n minutes after the start of 1970."""
    few, codes = table.distinct(column)
    few.refuse_any(~matches(few.text(column), _STEP), column, "is not a numbered step, as the other times are")
    return np.asarray(as_numpy(few.text(column).cast("float64")).astype(np.int64) * MINUTE)[codes]


def _days(table: Table, column: str, timezone: str | None) -> Ints | None:
    """Return the days that a column names, or None if some time in it is not midnight where it was written."""
    texts = table.text(column)
    if matches(texts, _MIDNIGHT).all():
        table = replace(table, columns={column: (texts := replaced(texts, _MIDNIGHT, ""))})
    stamps = cells.read(table, column, "UTC", earliest=FIRST_INSTANT)
    if (stamps % DAY).any() and timezone and matches(texts, _ZONE).all():
        zone, unit = zone_of(timezone), timedelta.resolution
        offsets = [(moment_at(at).astimezone(zone).utcoffset() or 0 * unit) // unit for at in stamps.tolist()]
        stamps = stamps + np.array(offsets, np.int64)
    return None if (stamps % DAY).any() else stamps


def _are_month_ends(ticks: Ints) -> bool:
    following = (ticks + DAY).astype("M8[us]").astype("M8[D]")
    return bool((following == following.astype("M8[M]")).all())
