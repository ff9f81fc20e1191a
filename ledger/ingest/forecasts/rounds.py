"""The calendar, rounds and horizons that a contest's rows imply."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

import numpy as np

from ledger.entries.schedules import Calendar, Listed
from ledger.entries.terms_v3 import LISTED, MAX_HORIZON, MAX_HORIZONS, CalendarTerms, microseconds
from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct
from ledger.ingest.calendars import calendar_of, common_step, infer_calendar, skips_a_weekday
from ledger.ingest.forecasts.keys import on_calendar
from ledger.ingest.forecasts.surveys import Survey
from ledger.ingest.observed import Observed
from ledger.ingest.options import ContestOptions, zone_of
from ledger.study.rows import Ints
from ledger.study.starting_points import show_horizons
from ledger.times import DAY, HOUR, MINUTE, moment_at, show_instant
from ledger.wording import counted, quoted

_NOT_ANY = np.zeros(0, np.int64)
_COARSER = 3  # as a quarter is than a month


@dataclass(frozen=True)
class Rounds:
    terms: CalendarTerms
    calendar: Calendar
    ticks: list[int]  # the instants of a listed calendar
    is_counted: bool
    origins: list[int]  # in ticks
    every: int | None  # unless the origins are uneven
    stride: int | None  # the ticks between each series' own origins, if the series take turns
    until_next_origin: bool
    horizons: list[int]
    spans: dict[str, tuple[int, int]]  # the first and last origin of each series that lacks some
    instants_by_row: tuple[Ints, Ints]  # the origins and the targets of the first table
    notes: list[str]

    def describe(self) -> dict[str, str]:
        def show(tick: int) -> str:
            at = self.calendar.instant(tick)
            return f"step {at // MINUTE}" if self.is_counted else show_instant(at).removesuffix("T00:00:00Z")

        step = "listed times, such as trading days" if self.terms.step == LISTED else f"every {self.terms.step}"
        spacing = f", every {counted(self.every, 'tick')}".replace(" 1 ", " ") if self.every else ", unevenly spaced"
        spacing = f", of which each series has one every {self.stride} ticks" if self.stride else spacing
        rounds = f"{len(self.origins):,}{spacing}, from {show(self.origins[0])} to {show(self.origins[-1])}"
        return {
            "calendar": "numbered steps" if self.is_counted else step,
            "rounds": rounds if self.origins[1:] else f"1, at {show(self.origins[0])}",
            "horizons": show_horizons(self.horizons),
        }


def find_rounds(
    surveys: Sequence[Survey], series: Sequence[str], observed: Observed | None, options: ContestOptions
) -> Rounds:
    """Return the rounds in which these series were forecast. Raises RefusedError if the times fit no calendar."""
    first, wanted, notes = surveys[0], options.horizon_list(), []
    terms, ticks = _calendar(surveys, observed, wanted)
    calendar = terms.calendar(Listed(ticks))
    if has_origins := first.stamps.origins is not None or first.stamps.steps is not None:
        placed = [on_calendar(each.table, each.columns, each.stamps, calendar) for each in surveys]
    else:
        assert first.stamps.targets is not None
        origins, horizons, note = _supposed(calendar.tick_at(first.stamps.targets), calendar, wanted, options.timezone)
        placed, wanted = [(origins, horizons)], []
        notes.append(f"It gives no origins, so {note}; --horizons says otherwise.")
    places = {name: place for place, name in enumerate(series)}
    used_rows, used_horizons = [], []
    earliest, latest = np.full(len(series), np.iinfo(np.int64).max), np.full(len(series), np.iinfo(np.int64).min)
    nearest = earliest.copy()  # each series' least horizon
    for each, (origins, horizons) in zip(surveys, placed, strict=True):
        ours = np.array([places.get(name, -1) if name else 0 for name in each.series])[each.series_places]
        used = (ours >= 0) & (np.isin(horizons, wanted) if wanted else True)
        np.minimum.at(earliest, ours[used], origins[used])
        np.maximum.at(latest, ours[used], origins[used])
        np.minimum.at(nearest, ours[used], horizons[used])
        used_rows.append((ours[used], origins[used]))
        used_horizons.append(distinct(horizons[used]))
    origins = distinct(np.concatenate([distinct(own) for _, own in used_rows]))
    horizons = distinct(np.concatenate(used_horizons))
    if not len(origins):
        given = distinct(np.concatenate([horizons for _, horizons in placed])).tolist()
        raise RefusedError(f"--horizons matches none of its own, which are {show_horizons(given)}")
    if len(horizons) > MAX_HORIZONS:
        raise RefusedError(f"it has {len(horizons):,} horizons, and a study may have {MAX_HORIZONS:,}; pass --horizons")
    if absent := sorted({*wanted} - {*horizons.tolist()}):
        notes.append(f"It has no forecast at the horizons {show_horizons(absent)}.")
    if not wanted and horizons[0] < 1 and not first.columns.has_nowcasts:
        notes.append(
            "Some targets are not after their origins. If those are fitted values, --horizons leaves them out."
        )
    coarsest = int(np.where(earliest <= latest, nearest, 0).argmax())
    if nearest[coarsest] >= _COARSER * horizons[0] > 0:
        notes.append(
            f"The series {quoted(series[coarsest])} has no horizon below {nearest[coarsest]}, unlike others. If its "
            "step is longer than theirs, give it a table of its own: all are read on one calendar."
        )
    if terms.step == LISTED:
        # A round's farther targets may lie past the data. They get the next days, and never an outcome.
        beyond = int(origins[-1] + horizons[-1]) - len(ticks) + 1
        ticks += [ticks[-1] + DAY * number for number in range(1, beyond + 1)]
        calendar = terms.calendar(Listed(ticks))
    gaps = distinct(np.diff(origins))
    every = None if gaps[1:].size else int(gaps[0]) if gaps.size else max(int(horizons[-1]), 1)
    is_short = (earliest > origins[0]) | (latest < origins[-1])
    # Series that end on different days are cut off on different days, each at the same distance from its own end.
    stride = gcd(*(np.gcd.reduce(own - earliest[ours]) for ours, own in used_rows)) if is_short.any() else 0
    take_turns = bool(stride and (gaps % stride).any())
    is_short = (earliest <= latest) & (is_short | take_turns)
    return Rounds(
        terms=terms,
        calendar=calendar,
        ticks=ticks,
        is_counted=first.is_counted,
        origins=origins.tolist(),
        every=None if take_turns else every,
        stride=stride if take_turns else None,
        until_next_origin=not has_origins and not every and not options.horizons and bool(horizons[1:].size),
        horizons=horizons.tolist(),
        spans={
            series[place]: (int(earliest[place]), int(latest[place])) for place in np.flatnonzero(is_short).tolist()
        },
        instants_by_row=(calendar.instant(placed[0][0]), calendar.instant(placed[0][0] + placed[0][1])),
        notes=notes,
    )


def _calendar(
    surveys: Sequence[Survey], observed: Observed | None, wanted: list[int]
) -> tuple[CalendarTerms, list[int]]:
    """Return the calendar that has every target and outcome as a tick, and the ticks if it is listed."""
    origins, targets = [_NOT_ANY], [_NOT_ANY]
    for each in surveys:
        stamps = each.stamps
        if stamps.origins is not None:
            origins.append(distinct(stamps.origins))
        if stamps.targets is not None:
            targets.append(distinct(stamps.targets))
        elif stamps.origins is not None and stamps.steps is not None and each.columns.horizon == "horizon_hours":
            targets.append(distinct(stamps.origins + stamps.steps * HOUR))
    known = distinct(np.concatenate([*targets, observed.instants if observed else _NOT_ANY]))
    every, first = distinct(np.concatenate([known, *origins])), surveys[0]
    # A hub may date a weekly forecast by the day on which it was made, which is then no tick.
    has_own_calendar = len(known) > 1 and len(targets) > 1 and (observed or first.columns.horizon)
    if has_own_calendar and (terms := infer_calendar(known)).usual_step > DAY:
        return terms, []
    if (terms := infer_calendar(every)).step != LISTED:
        return terms, []
    # Windows that are far apart leave most ticks empty, though each horizon is still a fixed time.
    step = common_step(every)
    if first.is_counted or (step != LISTED and not observed and not _are_listed_days(every, step)):
        return calendar_of(step, every), []
    if first.stamps.origins is None:  # the first origins may lie before the data
        lead = int(first.stamps.steps.max()) if first.stamps.steps is not None else max(wanted, default=1)
        lacking = min(lead, MAX_HORIZON) - int(np.searchsorted(every, np.concatenate(targets).min()))
        every = np.append(every[0] - np.diff(every).min() * np.arange(lacking, 0, -1), every)
    return terms, every.tolist()


def _are_listed_days(instants: Ints, step: str) -> bool:
    """Tell whether instants are trading days, or local days that a change of the clocks has made uneven."""
    is_local = bool(np.diff(instants).min() >= DAY - HOUR) and microseconds(step) <= HOUR
    return is_local or (skips_a_weekday(instants, step) and len(distinct(instants // DAY % 7)) >= 5)


def _supposed(targets: Ints, calendar: Calendar, wanted: list[int], timezone: str | None) -> tuple[Ints, Ints, str]:
    """Return origins and horizons for targets that are each forecast once, and the words that say what was assumed."""
    first, last = int(targets.min()), int(targets.max())
    if wanted:
        if wanted[-1] - wanted[0] >= len(wanted) or abs(wanted[-1]) > MAX_HORIZON:
            raise RefusedError("it gives no origins, so --horizons must be one horizon, or one range such as 1-24")
        horizons = wanted[0] + (targets - first) % len(wanted)
        return targets - horizons, horizons, f"its targets were taken in turn as the horizons {show_horizons(wanted)}"
    if calendar.step < DAY:
        zone, ticks = zone_of(timezone or "UTC"), distinct(np.append(targets, last + 1))
        moments = [moment_at(at).astimezone(zone) for at in calendar.instant(ticks).tolist()]
        starts = ticks[[not (each.hour or each.minute) for each in moments]]
        days = np.array([each.toordinal() for each in moments])
        if len(starts) > 1 and (starts[0], starts[-1]) == (first, last + 1) and len(starts) == len(distinct(days)):
            origins = starts[np.searchsorted(starts, targets, "right") - 1] - 1
            return origins, targets - origins, "each whole day was taken as one round, as in a day-ahead market"
    return targets - 1, np.ones(len(targets), np.int64), "each forecast was taken as made one tick ahead"
