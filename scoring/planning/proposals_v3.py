"""Writing a sound study under protocol version 3: its series, its ticks and its dates."""

import sys
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

import numpy as np
from msgspec.structs import replace

from ledger.entries.design import Design, Phase
from ledger.entries.plans_v3 import MAX_ROUNDS, Availability, StudyPlanV3, describe, scheduled_origins
from ledger.entries.schedules import Listed, ListedCalendar
from ledger.entries.terms_v3 import LISTED, ProtocolTermsV3
from ledger.errors import RefusedError, located
from ledger.study.confirmation import hopeless_for
from ledger.study.outcomes import Log, read_logged, read_settled
from ledger.study.plans import completed_plan, find_dataset, logged_span, utc_offsets, zone_of_protocol
from ledger.times import DAY, END_OF_TIME, FIRST_YEAR, HOUR, instant_of, moment_at, show_instant
from ledger.wording import counted, listed, quoted

_USUAL_DAYS, _USUAL_DAYS_IF_WEEKLY = 240, 364  # 240 is the least at which a look at half way can decide
_LONGEST = 16  # times the usual length
_SEASONS_FOR_A_SCALE = 4
_WARM_UP_SHARE = 5  # at most one part in so many of the logged ticks comes before a backtest


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a user asks for. A time that has no zone is in the protocol's, unless ticks are named by their dates."""

    name: str = "usual"
    champion: str = "champion"
    candidates: tuple[str, ...] = ("candidate",)
    phase: Phase = "shadow"
    dataset: str | None = None
    series: tuple[str, ...] = ()
    first_origin: datetime | None = None
    soonest: datetime | None = None
    last_origin: datetime | None = None
    days: int | None = None
    rounds: int | None = None
    ticks: Sequence[int] = ()  # instants
    failure_rate_margin: float | None = None
    exploratory: bool = False

    @property
    def has_length(self) -> bool:
        return bool(self.last_origin or self.days or self.rounds)


def propose(request: Request, terms: ProtocolTermsV3, log: Log, now: int) -> tuple[StudyPlanV3, Design, list[str]]:
    """Return a plan that could be registered at the instant `now`, its description, and any notes.

    Raises RefusedError if the request is invalid, or if no candidate could be eligible and it is not exploratory.
    """
    has_start = request.first_origin or request.phase == "shadow"
    if sum(map(bool, (has_start and request.last_origin, request.days, request.rounds))) > 1:
        raise RefusedError("give its length once: with --last-origin, --days or --rounds")
    if request.ticks and terms.calendar.step != LISTED:
        raise RefusedError(f"--ticks is for a listed calendar, and the protocol's step is {terms.calendar.step}")
    if request.champion.startswith("baseline:") and request.champion not in terms.baselines:
        raise RefusedError(f"--champion: the protocol's baselines are {listed(terms.baselines)}")
    dataset, series = find_dataset(log.state, request.dataset, request.series)
    logged, ticks = logged_span(log.state, dataset), sorted({*request.ticks})
    if terms.calendar.step == LISTED:
        before = min(logged[1], ticks[0] - 1) if ticks else logged[1]
        ticks = np.unique(read_logged(log, dataset, series, logged[0], before).instants).tolist() + ticks
    rounds = _Rounds(request, terms, ticks)
    plan = rounds.plan(rounds.live(now) if request.phase == "shadow" else rounds.past(*logged))
    refuse_if_hopeless(describe(plan, terms))
    # Registration fills these in, with the witnesses and the zone's rules of that day.
    plan = replace(plan, dataset=dataset, series=series, quorum=None, utc_offsets=())
    complete = completed_plan(plan, terms, log.state)
    assert isinstance(complete, StudyPlanV3)
    design = describe(complete, terms)
    spans = {} if plan.is_live else _shorter_spans(design, log)
    kept = tuple(name for name in series if spans.get(name, True)) or series
    plan = replace(
        plan,
        series=kept if series == request.series or kept != series else None,  # a file for a whole dataset stays short
        history_from=complete.history_from,
        ticks=plan.ticks[design.history_start : max(design.keys.last_target, design.schedule.origins[-1]) + 1],
        series_origins={name: span for name, span in spans.items() if span},
    )
    notes = []
    if plan.series_origins:
        fewer = counted(len(plan.series_origins), "series", "series")
        notes.append(f"The outcomes of {fewer} start late or end early, so series_origins leaves out those rounds.")
    if kept != series:
        first = quoted(next(name for name, span in spans.items() if not span))
        notes.append(
            f"It leaves out {len(series) - len(kept):,} series with too few outcomes for any round, first {first}."
        )
    return plan, design, notes


def refuse_if_hopeless(design: Design) -> None:
    """Raise RefusedError if no candidate of a proposed study could be eligible, unless it is exploratory."""
    if (reasons := hopeless_for(design)) and not design.exploratory:
        raise RefusedError(
            f"no candidate could ever be eligible in it. {' '.join(reasons)} Change that, or pass --exploratory"
        )


def _shorter_spans(design: Design, log: Log) -> dict[str, tuple[datetime, datetime] | None]:
    """Return the first and the last origin of each series whose outcomes start later or end sooner than the others'.

    They are None for one that has no round.
    """
    keys, calendar, rounds = design.keys, design.calendar, np.arange(len(design.schedule))
    has_value = ~np.isnan(read_settled(log, design, sys.maxsize).latest)
    firsts = design.history_start + has_value.argmax(axis=0)
    lasts = keys.last_target - has_value[::-1].argmax(axis=0)
    origins = design.schedule.origin(rounds)
    targets = origins + keys.horizons[-1]
    targets = np.minimum(targets, keys.reach.at(rounds)) if keys.reach else targets
    history = max(design.history_needed, _SEASONS_FOR_A_SCALE * design.target.season * design.target.is_scaled)
    is_logged = has_value.any(axis=0)
    is_late = firsts > firsts.min(initial=keys.last_target, where=is_logged)
    ends_early = lasts < lasts.max(initial=design.history_start, where=is_logged)
    starts = np.searchsorted(keys.last_known(rounds), firsts + history) * is_late
    stops = np.where(ends_early, np.searchsorted(targets, lasts, "right"), len(rounds)) * is_logged
    moments = cache(lambda round_: moment_at(calendar.instant(int(origins[round_]))))
    return {
        name: (moments(start), moments(stop - 1)) if start < stop else None
        for name, start, stop in zip(keys.series, starts.tolist(), stops.tolist(), strict=True)
        if stop - start < len(rounds)
    }


def usual_design(terms: ProtocolTermsV3, now: int) -> Design:
    """Return a witnessed live study of one series, as it would be proposed. Weekdays stand in for listed ticks."""
    days = range(now // DAY - 3650, now // DAY + 3650) if terms.calendar.step == LISTED else ()
    rounds = _Rounds(Request(), terms, [day * DAY for day in days if moment_at(day * DAY).weekday() < 5])
    return describe(rounds.plan(rounds.live(now)), terms)


class _Rounds:
    """Chooses a study's origins, by trying them out in the study's own description."""

    def __init__(self, request: Request, terms: ProtocolTermsV3, ticks: Sequence[int]) -> None:
        self._request, self._terms, self._ticks = request, terms, tuple(map(moment_at, ticks))
        self._calendar = calendar = terms.calendar.calendar(Listed(ticks))
        is_listed = isinstance(calendar, ListedCalendar)
        newest = calendar.tick_at(END_OF_TIME - 1) if is_listed else calendar.ended_by(END_OF_TIME - 400 * DAY)
        self._last_possible = newest - max(terms.horizons[-1], 0)

    def plan(self, origins: Sequence[int]) -> StudyPlanV3:
        request, (first, last) = self._request, (self._calendar.instant(origins[end]) for end in (0, -1))
        margin = request.failure_rate_margin
        return StudyPlanV3(
            name=request.name,
            protocol_sha256=self._terms.sha256,
            phase=request.phase,
            series=("series",),
            first_origin=moment_at(first),
            last_origin=moment_at(last),
            champion=request.champion,
            candidates=request.candidates,
            quorum=1,
            exploratory=request.exploratory,
            rules=Availability() if margin is None else Availability(failure_rate_margin=margin),
            ticks=self._ticks,
            utc_offsets=utc_offsets(self._terms, first, last),
        )

    def live(self, now: int) -> Sequence[int]:
        """Start at a midnight that is at least an hour away, unless told when."""
        request, calendar = self._request, self._calendar
        if request.first_origin:
            origins = self._from(self._tick(request.first_origin, "first_origin"), 1)
        else:
            soonest = instant_of(request.soonest.astimezone(UTC)) if request.soonest else (now + 25 * HOUR) // DAY * DAY
            origins = self._from(self._aligned(calendar.ended_by(soonest - 1) + 1), MAX_ROUNDS, 400 * DAY)
            origins = origins[bisect_left(origins, soonest, key=lambda each: self._alone(each).schedule.start) :]
        if not origins:
            raise self._past_the_ticks()
        if (start := self._alone(origins[0]).schedule.start) <= now:
            raise RefusedError(
                f"a live study must start in the future. This one would start at {show_instant(start)}, and it is "
                f"now {show_instant(now)}"
            )
        return self._as_asked(origins[0]) if request.has_length else self._usual_length(origins[0])

    def past(self, first_logged: int, last_logged: int) -> Sequence[int]:
        """Take all the origins whose outcomes are logged, after some history for the baselines, unless told which."""
        request, calendar, terms = self._request, self._calendar, self._terms
        oldest, newest = calendar.tick_at(first_logged - 1) + 1, calendar.tick_at(last_logged)
        logged = f"the outcomes run from {show_instant(first_logged)} to {show_instant(last_logged)}"
        if request.first_origin:
            first = self._tick(request.first_origin, "first_origin")
            if not oldest <= first <= newest:
                raise RefusedError(f"first_origin: {logged}")
            if request.has_length:
                return self._as_asked(first)
        elif request.phase == "holdout" and not (request.days or request.rounds):
            raise RefusedError("say which history the holdout sets aside, with --days, --rounds or --first-origin")
        else:
            warm_up = min(terms.estimands.comparisons.window, (newest - oldest) // _WARM_UP_SHARE)
            first = self._aligned(oldest + (0 if request.days or request.rounds else warm_up))
        last = self._tick(request.last_origin, "last_origin", is_last=True) if request.last_origin else newest
        origins = self._between(first, last)
        if not request.last_origin:
            origins = origins[: bisect_right(origins, newest, key=lambda each: self._alone(each).keys.last_target)]
        if not request.first_origin:
            origins = origins[bisect_left(origins, oldest, key=lambda each: self._alone(each).history_start) :]
        if not origins:
            raise RefusedError(f"{logged}, which leaves no origin with both its history and its targets")
        if not (request.days or request.rounds):
            return origins
        since = calendar.instant(origins[-1]) - (request.days or 0) * DAY
        if (request.rounds or 0) > len(origins) or since < calendar.instant(origins[0]) - self._spacing:
            span = " to ".join(calendar.show(origins[end]) for end in (0, -1))
            raise RefusedError(f"the outcomes allow only {counted(len(origins), 'round')}, with origins from {span}")
        return origins[-request.rounds if request.rounds else bisect_right(origins, since, key=calendar.instant) :]

    def _as_asked(self, first: int) -> Sequence[int]:
        request, calendar = self._request, self._calendar
        if request.rounds:
            origins = self._from(first, request.rounds)
            last = first if len(origins) == request.rounds else self._last_possible + 1
        else:
            if request.last_origin:
                last = self._tick(request.last_origin, "last_origin", is_last=True)
            else:
                # Where the clocks change, a day of local times is an hour shorter.
                slack = HOUR if self._terms.schedule.at else 0
                last = calendar.tick_at(calendar.instant(first) + (request.days or 0) * DAY - slack - 1)
            origins = self._between(first, last)
        if last > self._last_possible:
            raise self._past_the_ticks()
        if not origins:
            raise RefusedError("no origin lies between its first and its last")
        return origins

    def _usual_length(self, first: int) -> Sequence[int]:
        """Return the origins of the usual length, or as many more as take away reasons for exploratory evidence."""
        length = (_USUAL_DAYS if self._spacing < 7 * DAY else _USUAL_DAYS_IF_WEEKLY) * DAY
        origins = self._from(first, MAX_ROUNDS, _LONGEST * length)
        usual = bisect_left(origins, self._calendar.instant(first) + length - HOUR // 2, key=self._calendar.instant)
        if self._terms.schedule.at:
            usual = min(len(origins), length // DAY * len(self._terms.schedule.at))

        def reasons(rounds: int) -> int:
            return len(hopeless_for(describe(self.plan(origins[:rounds]), self._terms)))

        if not (now := reasons(usual)) or (fewest := reasons(len(origins))) >= now:
            return origins[:usual]
        return origins[: bisect_left(range(len(origins)), True, usual, key=lambda rounds: reasons(rounds) <= fewest)]

    @property
    def _spacing(self) -> int:
        """The usual time from one origin to the next."""
        schedule = self._terms.schedule
        return DAY // len(schedule.at) if schedule.at else schedule.every * self._calendar.step

    def _from(self, first: int, rounds: int, length: int | None = None) -> Sequence[int]:
        """Return the origins from a tick on: so many rounds at most, and for little more than a length of time."""
        if length:
            rounds = min(rounds, length // self._spacing + 2)
        schedule = self._terms.schedule
        ticks = (rounds * self._spacing + 2 * DAY) // self._calendar.step if schedule.at else rounds * schedule.every
        return self._between(first, first + ticks)[:rounds]

    def _between(self, first: int, last: int) -> Sequence[int]:
        if (last := min(last, self._last_possible)) < first:
            return ()
        offsets = utc_offsets(self._terms, self._calendar.instant(first), self._calendar.instant(last))
        return scheduled_origins(self._terms, self._calendar, offsets, first, last)[0]

    def _alone(self, origin: int) -> Design:
        return describe(self.plan([origin]), self._terms)

    def _aligned(self, tick: int) -> int:
        """Put origins on round numbers, so that every second hour means the even ones."""
        return tick + -tick % self._terms.schedule.every

    def _tick(self, moment: datetime, field: str, *, is_last: bool = False) -> int:
        """Return the first origin from a time on, or the last tick up to it.

        Origins at local times go by when they end, so a day-ahead round can be named by the day that it forecasts.
        """
        calendar = self._calendar
        if not moment.tzinfo:
            moment = moment.replace(tzinfo=zone_of_protocol(self._terms) if calendar.step < DAY else UTC)
        with located(field):
            instant = instant_of(moment, FIRST_YEAR)
        if not self._terms.schedule.at:
            return calendar.tick_at(instant) if is_last else calendar.tick_at(instant - 1) + 1
        if calendar.has(instant) and self._between(tick := calendar.tick_at(instant), tick):
            return tick
        if is_last:
            return calendar.ended_by(instant)
        return next(iter(self._from(tick := calendar.ended_by(instant - 1) + 1, 1)), tick)

    def _past_the_ticks(self) -> RefusedError:
        if not self._ticks:
            return RefusedError("its last target would be outside the years that a ledger can name")
        return RefusedError(
            f"its targets would lie past the last known tick, {self._ticks[-1]:%Y-%m-%d}. List the coming ones, "
            "such as an exchange's trading days, in a file, and pass it as --ticks"
        )
