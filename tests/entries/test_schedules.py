"""Calendars, schedules and keys, against plain datetime arithmetic and the zone database."""

from calendar import monthrange
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise, product
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.entries.schedules import Listed
from ledger.entries.terms_v3 import CalendarTerms
from ledger.errors import RefusedError
from ledger.times import FIRST_YEAR, instant_of, moment_at
from support.panels import described

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
# Whole hours, half and quarter hours, a change of half an hour, changes at midnight, and the far side of the date line.
ZONES = [
    *("Europe/Berlin", "America/New_York", "Asia/Kolkata", "Asia/Kathmandu", "America/St_Johns"),
    *("Australia/Lord_Howe", "America/Havana", "America/Santiago", "Pacific/Auckland", "Africa/Casablanca"),
]
minutes = st.integers(-(10**8), 10**8).map(lambda count: utc(1970, 1, 1) + timedelta(minutes=count))


def utc(*parts):
    return datetime(*parts, tzinfo=UTC)


def at(moment):
    return instant_of(moment, FIRST_YEAR)


def local(day, clock, zone):
    return datetime.combine(day, time.fromisoformat(clock), ZoneInfo(zone)).astimezone(UTC)


def deadlines(design):
    return [moment_at(each) for each in design.schedule.deadline(np.arange(len(design.schedule)))]


def origins(design):
    return [moment_at(design.calendar.instant(each)) for each in design.schedule.origins]


@given(
    step=st.sampled_from(
        [("15min", HOUR / 4), ("2h", 2 * HOUR), ("1d", DAY), ("1w", 7 * DAY), ("7min", HOUR * 7 / 60)]
    ),
    lag=st.sampled_from([("0min", 0 * DAY), ("1d", DAY), ("step", None)]),
    anchor=minutes,
    moment=minutes,
)
def test_a_fixed_calendar_counts_whole_steps_from_its_anchor(step, lag, anchor, moment):
    calendar, length = CalendarTerms(step[0], anchor, lag[0]).calendar(), step[1]
    named, wait = anchor + (moment - anchor) // length * length, length if lag[1] is None else lag[1]
    tick = calendar.tick_at(at(moment))
    assert (calendar.instant(tick), calendar.end(tick)) == (at(named), at(named + wait))
    assert calendar.has(at(moment)) == (moment == named)
    assert calendar.ended_by(np.array([at(named + wait), at(named + wait) - 1])).tolist() == [tick, tick - 1]


@given(every=st.sampled_from([1, 2, 3, 4, 6, 12]), day=st.sampled_from([1, 15, 28, 31]), year=st.integers(1701, 2190))
def test_months_keep_their_day_or_their_end(every, day, year):
    calendar = CalendarTerms(f"{every}mo", utc(2001, 3, day, 6), "step").calendar()
    months = [divmod(year * 12 + 2 + every * count, 12) for count in range(5)]
    expected = [at(utc(y, m + 1, min(day, monthrange(y, m + 1)[1]), 6)) for y, m in months]
    ticks = calendar.tick_at(expected[0]) + np.arange(4)
    assert (calendar.instant(ticks).tolist(), calendar.end(ticks).tolist()) == (expected[:4], expected[1:])
    assert calendar.ended_by(expected[1] - 1) == ticks[0] - 1 == calendar.tick_at(expected[0] - 1)


@given(st.sets(st.integers(-50, 50), min_size=1), st.lists(st.integers(-60, 60), min_size=1))
def test_a_list_answers_alike_for_one_number_and_for_an_array(items, asked):
    listed = Listed(sorted(items))
    expected = [sum(item <= value for item in items) - 1 for value in asked]
    assert [listed.place_of(value) for value in asked] == listed.place_of(np.array(asked)).tolist() == expected
    assert [listed.at(place) for place in asked] == listed.at(np.array(asked)).tolist()


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("clock", ["00:00", "02:30", "23:30"])
def test_a_local_deadline_follows_the_zone_through_a_year(zone, clock):
    schedule = {"deadline": {"day": -1, "time": clock}, "zone": zone}
    design = described(utc(2024, 1, 1), utc(2024, 12, 31), schedule=schedule)
    assert deadlines(design) == [local(each.date() - DAY, clock, zone) for each in origins(design)]


@pytest.mark.parametrize("zone", ZONES)
def test_a_day_ahead_round_holds_each_quarter_hour_of_its_local_day_once(zone):
    midnights = [local(date(2024, 1, 1) + count * DAY, "00:00", zone) for count in range(367)]
    schedule = {"at": ["00:00"], "until_next_origin": True, "deadline": {"day": -1, "time": "12:00"}, "zone": zone}
    terms = {"calendar": {"step": "15min", "ends_after": "step"}, "horizons": [*range(1, 101)], "schedule": schedule}
    design = described(midnights[0] - HOUR / 4, midnights[-2] - HOUR / 4, **terms)
    assert [each + HOUR / 4 for each in origins(design)] == midnights[:-1]
    assert design.keys.planned().sum(axis=1).tolist() == [4 * (b - a) / HOUR for a, b in pairwise(midnights)]
    assert deadlines(design) == [local(date(2023, 12, 31) + count * DAY, "12:00", zone) for count in range(366)]
    assert [moment_at(design.calendar.end(design.keys.last_known(n))) for n in range(366)] == deadlines(design)


def test_the_clocks_give_one_day_of_23_hours_and_one_of_25():
    schedule = {"at": ["00:00"], "until_next_origin": True, "deadline": {"after": "-12h"}, "zone": "Europe/Berlin"}
    terms = {"calendar": {"step": "1h"}, "horizons": [*range(1, 26)], "schedule": schedule}
    design = described(utc(2023, 12, 31, 23), utc(2024, 12, 30, 23), **terms)
    hours = design.keys.planned().sum(axis=1)
    assert {date(2024, 1, 1) + int(n) * DAY: hours[n] for n in np.flatnonzero(hours != 24)} == {
        date(2024, 3, 31): 23,
        date(2024, 10, 27): 25,
    }


def test_a_time_at_which_no_tick_ends_is_refused():
    schedule = {"at": ["00:00"], "deadline": {"after": "5min"}, "zone": "Asia/Kolkata"}
    with pytest.raises(RefusedError, match="no tick of the calendar ends"):
        described(utc(2024, 1, 1), utc(2024, 1, 9), calendar={"step": "1h"}, schedule=schedule)


def test_a_hubs_round_is_named_after_saturday_and_due_on_the_wednesday_before():
    design = described(
        utc(2024, 10, 26),
        utc(2025, 5, 31),
        calendar={"step": "1w", "anchor": "2024-11-23T00:00:00Z", "ends_after": "1d"},
        schedule={"deadline": {"day": -3, "time": "23:00"}, "zone": "America/New_York"},
        horizons=[0, 1, 2, 3],
    )
    assert {f"{each:%a}" for each in origins(design)} == {"Sat"}
    assert {f"{each.astimezone(ZoneInfo('America/New_York')):%a %H}" for each in deadlines(design)} == {"Wed 23"}
    assert deadlines(design)[1:3] == [utc(2024, 10, 31, 3), utc(2024, 11, 7, 4)]
    assert (design.schedule.start, design.calendar.show(design.keys.last_known(0))) == (
        at(utc(2024, 10, 24, 3)),
        "2024-10-19T00:00:00Z",
    )


def test_every_second_hour_at_37_minutes_past():
    schedule = {"every": 2, "deadline": {"after": "37min"}}
    design = described(utc(2024, 1, 1), utc(2024, 1, 2), calendar={"step": "1h"}, schedule=schedule)
    assert deadlines(design) == [utc(2024, 1, 1, 0, 37) + 2 * count * HOUR for count in range(13)]
    with pytest.raises(RefusedError, match="not one of the study's origins"):
        design.origin_named(utc(2024, 1, 1, 1))
    with pytest.raises(RefusedError, match="the last of the schedule's origins"):
        described(utc(2024, 1, 1), utc(2024, 1, 1, 5), calendar={"step": "1h"}, schedule=schedule)


def test_a_horizon_counts_trading_days():
    days = [utc(2024, 3, day) for day in (26, 27, 28)] + [utc(2024, 4, day) for day in (2, 3, 4)]  # over Easter
    terms = {"calendar": {"step": "listed", "ends_after": "21h"}, "plan": {"ticks": days}}
    design = described(days[1], days[3], **terms)
    assert [moment_at(design.calendar.instant(design.keys.last_target_of(n))) for n in range(3)] == days[3:]
    assert deadlines(design) == [day + timedelta(hours=21, minutes=5) for day in days[1:4]]
    with pytest.raises(RefusedError, match="1 past the last"):
        described(days[1], days[4], **terms)


@given(
    horizons=st.sets(st.integers(-2, 6), min_size=1, max_size=4).map(sorted),
    every=st.integers(1, 3),
    grace=st.integers(-80, 80),
    clipped=st.booleans(),
    late=st.integers(0, 5),
    hours=st.integers(-100, 700),
)
def test_keys_are_the_plain_product_of_rounds_series_and_horizons(horizons, every, grace, clipped, late, hours):
    days = [utc(2024, 1, 1) + count * every * DAY for count in range(6)]
    clipped &= horizons[0] > 0
    schedule = {"every": every, "deadline": {"after": f"{grace}h"}, "until_next_origin": clipped}
    plan = {"series": ["a", "b"], "series_origins": {"b": [days[late], days[-1]]}}
    design = described(days[0], days[-1], horizons=horizons, schedule=schedule, plan=plan)
    keys, planned, now = design.keys, design.keys.planned().ravel(), days[0] + hours * HOUR
    for key, (day, series, horizon) in enumerate(product(days, "ab", horizons)):
        assert keys.show(key) == f"series '{series}', origin {day:%Y-%m-%dT%H:%M:%SZ}, horizon {horizon}"
        assert keys.number(days.index(day), "ab".index(series), horizons.index(horizon)) == key
        assert keys.deadline_of(key) == at(day + grace * HOUR)
        assert planned[key] == ((series == "a" or day >= days[late]) and not (clipped and horizon > every))
    for round_, day in enumerate(days):
        readable = (day - back * DAY for back in range(9))
        newest = next(each for each in readable if each <= day + grace * HOUR and each < day + horizons[0] * DAY)
        assert design.calendar.instant(keys.last_known(round_)) == at(newest)
    reach = min(horizons[-1], every) if clipped else horizons[-1]
    assert design.schedule.rounds_due(at(now)) == sum(day + grace * HOUR < now for day in days)
    assert keys.rounds_ended(at(now)) == sum(day + grace * HOUR < now and day + reach * DAY <= now for day in days)


@pytest.mark.parametrize(("horizons", "after"), [([-2, -1], "5min"), ([1], "-5d"), ([0, 3], "5min")])
def test_a_holdouts_models_are_chosen_on_nothing_that_its_first_round_may_not_read(horizons, after):
    terms = {"horizons": horizons, "schedule": {"deadline": {"after": after}}, "plan": {"phase": "holdout"}}
    design = described(utc(2024, 1, 1), utc(2024, 2, 1), **terms)
    assert design.selection_limit <= design.keys.last_known(0)


def test_offsets_that_put_deadlines_out_of_order_are_refused():
    offsets = [[utc(2024, 1, 1), 0], [utc(2024, 1, 3, 0, 30), -120]]
    schedule = {"deadline": {"time": "12:00"}, "zone": "Etc/Odd"}
    with pytest.raises(RefusedError, match="before that of an earlier round"):
        described(
            utc(2024, 1, 2), utc(2024, 1, 4), calendar={"step": "1h"}, schedule=schedule, plan={"utc_offsets": offsets}
        )
