"""Ticks, local time and rounds under protocol version 3. Every time is in microseconds since 1970."""

import re
from bisect import bisect_left, bisect_right
from calendar import monthrange
from datetime import timedelta
from functools import cache

from .conventions import DAY, EPOCH, HOUR, MINUTE, ascends, microseconds, need, time_of

UNITS = {"min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


def length(text):
    count, unit = re.fullmatch("(-?[0-9]+)([a-z]+)", text).groups()
    return int(count) * UNITS[unit]


def time_of_day(text):
    return int(text[:2]) * HOUR + int(text[3:]) * MINUTE


def anchor_of(text):
    anchor = time_of(text)
    need(anchor % MINUTE == 0, "an anchor within a minute")
    return anchor


@cache
def _months(anchor, step):
    start = EPOCH + timedelta(microseconds=anchor)
    at_end = start.day == monthrange(start.year, start.month)[1]
    need(at_end or start.day <= 28, "a day that some months lack")
    months = [
        (year, month) for year in range(1700, 2200) for month in range(1, 13) if (month - start.month) % step == 0
    ]
    return tuple(microseconds(start.replace(y, m, monthrange(y, m)[1] if at_end else start.day)) for y, m in months)


class Calendar:
    """`names` holds the times that name the ticks from 0 on, unless the step is a length."""

    def __init__(self, step, anchor, ends_after, ticks=()):
        self.anchor, self.lag = anchor_of(anchor), None if ends_after == "step" else length(ends_after)
        if step == "listed":
            need(self.lag is not None, "a listed tick has no step")
            self.usual, self.names, self.count = DAY, ticks, len(ticks)
        elif step.endswith("mo"):
            self.usual, self.names = int(step[:-2]) * 30 * DAY, _months(self.anchor, int(step[:-2]))
            self.count = len(self.names) - 1
        else:
            self.usual, self.names = length(step), None

    def name(self, tick):
        if self.names is None:
            return self.anchor + tick * self.usual
        need(tick < self.count, "past the last tick")
        return self.names[max(tick, 0)]

    def end(self, tick):
        name = self.name(tick)
        if self.lag is not None:
            return name + self.lag
        return name + self.usual if self.names is None else self.names[max(tick, 0) + 1]

    def named(self, text):
        time = time_of(text)
        tick = (time - self.anchor) // self.usual if self.names is None else bisect_left(self.names, time)
        need(self.name(tick) == time, "not a tick")
        return tick

    def last_ended(self, time):
        if self.names is None:
            return (time - self.end(0)) // self.usual
        return bisect_right(range(self.count), time, key=self.end) - 1


class Zone:
    def __init__(self, utc_offsets):
        times = [time_of(time) for time, _ in utc_offsets]
        self.offsets, self.changes = [minutes * MINUTE for _, minutes in utc_offsets] or [0], times[1:]
        self.local_changes = [time + max(self.offsets[n : n + 2]) for n, time in enumerate(self.changes)]
        need(ascends(times) and ascends(self.local_changes), "order of utc_offsets")

    def local(self, time):
        return time + self.offsets[bisect_right(self.changes, time)]

    def utc(self, local):
        return local - self.offsets[bisect_right(self.local_changes, local)]


class Rounds:
    """A study's origins, and the times that follow from them. The protocol has its defaults filled in."""

    def __init__(self, protocol, plan):
        self.protocol, self.plan = protocol, plan
        self.schedule, self.horizons = protocol["schedule"], protocol["horizons"]
        ticks = [*map(time_of, plan["ticks"])]
        need(ascends(ticks) and bool(ticks) == (protocol["calendar"]["step"] == "listed"), "ticks")
        need(bool(plan["utc_offsets"]) == (self.schedule["zone"] != "UTC"), "presence of utc_offsets")
        self.calendar, self.zone = Calendar(**protocol["calendar"], ticks=ticks), Zone(plan["utc_offsets"])
        first, last = self.calendar.named(plan["first_origin"]), self.calendar.named(plan["last_origin"])
        need(0 <= last - first <= 100_000_000, "span of the origins")
        if plan["origins"]:
            self.origins = [*map(self.calendar.named, plan["origins"])]
            need(ascends(self.origins), "order of origins")
            self.following = last + self.horizons[-1]
        elif self.schedule["at"]:
            ticks = self._ticks_at_local_times(first, last)
            self.origins = [tick for tick in ticks if first <= tick <= last]
            self.following = next((tick for tick in ticks if tick > last), None)
        else:
            self.origins = range(first, last + 1, self.schedule["every"])
            self.following = last + self.schedule["every"]
        need(0 < len(self.origins) <= 500_000, "number of origins")
        need((self.origins[0], self.origins[-1]) == (first, last), "first or last origin")
        self.last = len(self.origins) - 1
        if self.zone.changes:  # Nothing else can turn a deadline back.
            deadlines = [*map(self.deadline, range(len(self.origins)))]
            need(deadlines == sorted(deadlines), "order of deadlines")

    def _ticks_at_local_times(self, first, last):
        days = range(self.calendar.end(first) // DAY - 1, self.calendar.end(last) // DAY + 3)
        need(len(days) * len(self.schedule["at"]) <= 500_000, "number of local times")
        ends = [self.zone.utc(day * DAY + time_of_day(at)) for day in days for at in self.schedule["at"]]
        ticks = [*map(self.calendar.last_ended, ends)]
        need([*map(self.calendar.end, ticks)] == ends, "no tick ends at a local time")
        return sorted(set(ticks))

    def round_of(self, text):
        tick = self.calendar.named(text)
        found = bisect_left(self.origins, tick)
        need(found <= self.last and self.origins[found] == tick, "not an origin")
        return found

    def deadline(self, round_):
        terms, origin = self.schedule["deadline"], self.origins[round_]
        if terms["after"]:
            return self.calendar.end(origin) + length(terms["after"])
        moment = (
            self.calendar.name(origin) if self.calendar.usual >= DAY else self.zone.local(self.calendar.end(origin))
        )
        return self.zone.utc((moment // DAY + terms["day"]) * DAY + time_of_day(terms["time"]))

    def last_target(self, round_):
        target = self.origins[round_] + self.horizons[-1]
        if not self.schedule["until_next_origin"]:
            return target
        return min(target, self.following if round_ == self.last else self.origins[round_ + 1])

    def last_known(self, round_):
        return min(self.calendar.last_ended(self.deadline(round_)), self.origins[round_] + min(0, self.horizons[0] - 1))

    def target_end(self, round_):
        return self.calendar.end(self.last_target(round_))

    def over(self, round_):
        return max(self.deadline(round_), self.target_end(round_))

    def looks(self):
        """When each look is due, by its last round."""
        cutoff, settling = time_of(self.plan["cutoff"]), self.protocol["target"]["settling"]
        counts = [int(share * len(self.origins)) for share in self.protocol["design"]["looks"]]
        early = {count - 1: min(cutoff, self.over(count - 1) + length(settling)) for count in counts if count}
        return early | {self.last: cutoff}
