"""Protocol version 3: a short document in which every field but `purpose` is executed.

A default here is part of the format, because a frozen protocol that leaves the field out rests on it.
"""

import re
from calendar import monthrange
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from ledger.entries.design import DOMAINS, Domain
from ledger.entries.schedules import Calendar, FixedCalendar, Listed, ListedCalendar, Whole, ascends
from ledger.errors import RefusedError
from ledger.times import DAY, EPOCH, FIRST_YEAR, HOUR, LAST_YEAR, MINUTE, instant_of, show_instant
from ledger.tlog.canonical import Canonical, Sha256

METHOD = "every-gate/v1"
CHAMPION = "champion"
# No model's name has a colon, so none can be taken for one of these.
NO_CHANGE, SEASONAL, DRIFT, FREQUENCY = BASELINES = tuple(
    f"baseline:{name}" for name in ("no_change", "seasonal", "drift", "past_frequency")
)
POINT_LOSSES = ("absolute_error", "squared_error", "mase")
QUANTILE_LOSSES = ("pinball", "interval_score", "wis")
PROBABILITY_LOSSES = ("brier", "log_score")
LISTED = "listed"
MAX_HORIZON = 10_000
MAX_HORIZONS = 1000

_UNITS = {"min": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY, "mo": 30 * DAY}
# Each pattern ends in (?!\n), because $ alone would let a line break follow.
_LENGTH = "(0|[1-9][0-9]{0,4})(min|h|d|w)"
Step = Annotated[
    str,
    Meta(
        pattern=f"^([1-9][0-9]{{0,4}}(min|h|d|w)|(1|2|3|4|6|12)mo|{LISTED})$(?!\\n)",
        description="Write it like 15min, 1h, 1d, 1w or 3mo, or as listed.",
    ),
]
TimeOfDay = Annotated[str, Meta(pattern="^([01][0-9]|2[0-3]):[0-5][0-9]$(?!\\n)", description="Write it like 09:30.")]
Moment = Annotated[datetime, Meta(tz=True)]
Fraction = Annotated[float, Meta(ge=1e-15, lt=1)]
Share = Annotated[float, Meta(ge=0, le=1)]
Positive = Annotated[int, Meta(ge=1, le=1_000_000)]
Transform = Literal["none", "log1p", "log_return", "rise"]


def microseconds(duration: str) -> int:
    """Return the length of a duration such as 15min or -2d. A month counts as 30 days."""
    if not (parts := re.fullmatch("(-?[0-9]+)([a-z]+)", duration)) or parts[2] not in _UNITS:
        raise RefusedError(f"{duration!r} is not a length of time like 15min, 2h, 1d or 1w")
    return int(parts[1]) * _UNITS[parts[2]]


class CalendarTerms(Canonical, frozen=True):
    """When a series has values. `anchor` is any one tick, and each tick ends `ends_after` the time that names it.

    With "step" there, a tick ends where the next begins. A listed calendar takes its ticks from the study.
    """

    step: Step
    anchor: Moment = EPOCH
    ends_after: Annotated[
        str, Meta(pattern=f"^({_LENGTH}|step)$(?!\\n)", description="Write it like 0min, 1d or step.")
    ] = "0min"

    @property
    def usual_step(self) -> int:
        return DAY if self.step == LISTED else microseconds(self.step)

    def check(self) -> None:
        if instant_of(self.anchor, since=FIRST_YEAR) % MINUTE or self.anchor.utcoffset():
            raise RefusedError("calendar: its anchor must be a whole minute in UTC")
        if self.step == LISTED and self.ends_after == "step":
            raise RefusedError("calendar: a listed one has no step, so ends_after must be a length such as 1d")
        if self.step.endswith("mo") and self.anchor.day > 28 and not _is_month_end(self.anchor):
            raise RefusedError("calendar: the anchor of months must be a day up to the 28th, or a month's last")

    def calendar(self, ticks: Listed | None = None) -> Calendar:
        """Return the calendar. `ticks` are the instants of a listed one."""
        step = self.usual_step
        lag = step if self.ends_after == "step" else microseconds(self.ends_after)
        if self.step == LISTED:
            if not ticks:
                raise RefusedError(
                    "ticks: the calendar is listed, so the study must list them; `ledger study new` does"
                )
            return ListedCalendar(step, ticks, Listed(tick + lag for tick in ticks))
        if not self.step.endswith("mo"):
            return FixedCalendar(step, instant_of(self.anchor, since=FIRST_YEAR) % step, lag)
        months = _months(self.anchor, int(self.step.removesuffix("mo")))
        ends = months[1:] if self.ends_after == "step" else (tick + lag for tick in months[:-1])
        return ListedCalendar(step, Listed(months[:-1]), Listed(ends))


def ends_of(terms: CalendarTerms, instants: Whole) -> Whole:
    """Return when the ticks that these instants name end."""
    if terms.ends_after != "step":
        return instants + microseconds(terms.ends_after)
    calendar = terms.calendar()
    return calendar.end(calendar.tick_at(instants))


class Deadline(Canonical, frozen=True):
    """Either so long `after` the origin has ended, or at a local `time` so many days from the origin's own."""

    after: Annotated[str, Meta(pattern=f"^-?{_LENGTH}$(?!\\n)", description="Write it like 5min or -2d.")] | None = None
    day: Annotated[int, Meta(ge=-366, le=366)] = 0
    time: TimeOfDay | None = None


class ScheduleTerms(Canonical, frozen=True):
    """A round's origin is `every` so many ticks, or else each tick that ends `at` one of some local times.

    With `until_next_origin`, a round has no target past the next origin, so a local day may have 23 or 25 hours.
    """

    deadline: Deadline
    every: Positive = 1
    at: Annotated[tuple[TimeOfDay, ...], Meta(max_length=96)] = ()
    zone: Annotated[
        str, Meta(pattern="^[A-Za-z][A-Za-z0-9_+/-]{0,63}$(?!\\n)", description="Write it like Europe/Berlin.")
    ] = "UTC"
    until_next_origin: bool = False


class TargetTerms(Canonical, frozen=True):
    """What is forecast. With the transform "rise", it is whether the value will be above the last one known.

    `season` is in ticks. If `scaled`, each series' losses are divided by its mean absolute change at that lag. With a
    `scale_window`, that mean is instead taken anew at each round, over so many ticks. The newest value that is logged
    within the `settling` time stands.
    """

    domain: Domain
    transform: Transform = "none"
    season: Annotated[int, Meta(ge=1, le=MAX_HORIZON)] = 1
    scaled: bool = False
    scale_window: Annotated[int, Meta(ge=0, le=MAX_HORIZON)] = 0
    settling: Annotated[
        str, Meta(pattern=f"^({_LENGTH}|cutoff)$(?!\\n)", description="Write it like 72h, 2w or cutoff.")
    ] = "72h"

    @property
    def is_event(self) -> bool:
        return self.domain == "binary" or self.transform == "rise"


class Point(Canonical, frozen=True):
    primary: Literal[
        "absolute_error", "squared_error", "mase", "pinball", "interval_score", "wis", "brier", "log_score"
    ]


class Interval(Canonical, frozen=True):
    quantiles: Annotated[tuple[Fraction, ...], Meta(max_length=199)] = ()


class Comparisons(Canonical, frozen=True):
    """The comparators that a candidate must beat, and the most ticks of history that a baseline reads."""

    required: Annotated[tuple[str, ...], Meta(min_length=1)]
    window: Annotated[int, Meta(ge=1, le=MAX_HORIZON)] = 720


class Estimands(Canonical, frozen=True):
    point: Point
    comparisons: Comparisons
    interval: Interval = Interval()


class Limits(Canonical, frozen=True):
    """The most extra loss at any horizon, and the most extra share of wrong directions if that is to be a gate."""

    per_horizon_regression: Annotated[float, Meta(ge=0, le=1_000_000)] = 0.05
    directional_loss: Share | None = None


class DesignTerms(Canonical, frozen=True):
    """`looks` are the shares of a live study's rounds after which it may be decided early."""

    practical_effect_floor: Annotated[float, Meta(ge=0, lt=1)]
    limits: Limits = Limits()
    looks: Annotated[tuple[Fraction, ...], Meta(max_length=9)] = ()


class MinimumSample(Canonical, frozen=True):
    paired_origins_per_horizon: Positive = 1
    effective_independent_blocks_per_comparison: Positive = 2


class Sampling(Canonical, frozen=True):
    minimum_effective_sample: MinimumSample = MinimumSample()


class Multiplicity(Canonical, frozen=True):
    alpha: Annotated[float, Meta(ge=1e-6, le=0.5)] = 0.05


class Uncertainty(Canonical, frozen=True):
    """A batch has at least `block_length_origins` rounds, and always outlasts the longest horizon."""

    replicates: Annotated[int, Meta(ge=1, le=100_000)] = 10_000
    seed: Annotated[int, Meta(ge=0, lt=2**53)] = 1
    block_length_origins: Positive = 1
    multiplicity: Multiplicity = Multiplicity()


class ProtocolTermsV3(Canonical, frozen=True, kw_only=True, dict=True):
    """The rules of an evaluation of any forecasts. Horizons are in ticks."""

    schema_version: Literal[3]
    protocol_version: Annotated[str, Meta(min_length=1, max_length=100)]
    protocol_sha256: Sha256
    purpose: Annotated[str, Meta(min_length=1, max_length=10_000)]
    calendar: CalendarTerms
    schedule: ScheduleTerms
    horizons: Annotated[
        tuple[Annotated[int, Meta(ge=-MAX_HORIZON, le=MAX_HORIZON)], ...], Meta(min_length=1, max_length=MAX_HORIZONS)
    ]
    target: TargetTerms
    estimands: Estimands
    design: DesignTerms
    sampling: Sampling = Sampling()
    uncertainty: Uncertainty = Uncertainty()

    @classmethod
    def of(cls, document: dict[str, Any]) -> "ProtocolTermsV3":
        """Return the terms of a document. Raises RefusedError if it is malformed, or if it contradicts itself."""
        try:
            terms = msgspec.convert(document, cls)
        except msgspec.ValidationError as error:
            raise RefusedError(str(error)[:400]) from error
        terms.calendar.check()
        spelled = show_instant(instant_of(terms.calendar.anchor, FIRST_YEAR))
        if document["calendar"].get("anchor", spelled) != spelled:  # parsers differ on every other spelling
            raise RefusedError(f"calendar.anchor: write it as {spelled}")
        terms._check_schedule()
        terms._check_target()
        terms._check_comparators()
        return terms

    @property
    def sha256(self) -> str:
        return self.protocol_sha256

    @property
    def version(self) -> str:
        return self.protocol_version

    @property
    def is_scaled(self) -> bool:
        return self.target.scaled or self.target.scale_window > 0 or self.estimands.point.primary == "mase"

    @cached_property
    def baselines(self) -> tuple[str, ...]:
        """Those that can forecast this target."""
        if self.target.is_event:
            return (FREQUENCY,)
        return (NO_CHANGE, SEASONAL, DRIFT) if self.target.season > 1 else (NO_CHANGE, DRIFT)

    def _check_schedule(self) -> None:
        schedule, deadline = self.schedule, self.schedule.deadline
        if (deadline.after is None) == (deadline.time is None) or (deadline.after and deadline.day):
            raise RefusedError('schedule.deadline: give either "after", or "time" with any "day"')
        if schedule.at and (schedule.every > 1 or list(schedule.at) != sorted(set(schedule.at))):
            raise RefusedError('schedule.at: its times must ascend, and it cannot stand beside "every"')
        if schedule.at and self.calendar.usual_step >= DAY:
            raise RefusedError("schedule.at: times of day need ticks that are less than a day apart")
        if not ascends(self.horizons):
            raise RefusedError("horizons: they must ascend, and each must be given once")
        if schedule.until_next_origin and self.horizons[0] < 1:
            raise RefusedError("schedule.until_next_origin: it needs horizons from 1 up")
        if self.design.looks and self.target.settling == "cutoff":
            raise RefusedError("design.looks: outcomes that settle only at the cutoff cannot decide a study sooner")
        for name, shares in {
            "design.looks": self.design.looks,
            "estimands.interval.quantiles": self.estimands.interval.quantiles,
        }.items():
            if list(shares) != sorted(set(shares)):
                raise RefusedError(f"{name}: they must ascend, and each must be given once")

    def _check_target(self) -> None:
        target, loss, levels = self.target, self.estimands.point.primary, self.estimands.interval.quantiles
        needed: Domain = {"log_return": "positive", "log1p": "non_negative"}.get(target.transform, "real")  # type: ignore[assignment]
        if not DOMAINS[needed].holds(target.domain) or (target.domain == "binary" and target.transform != "none"):
            raise RefusedError(f"target: the transform {target.transform} does not suit {target.domain} values")
        if target.is_event != (loss in PROBABILITY_LOSSES):
            raise RefusedError(
                "estimands.point.primary: brier and log_score are for yes-or-no targets, and no other is"
            )
        if target.is_event and (levels or self.is_scaled or self.design.limits.directional_loss is not None):
            raise RefusedError("target: a yes-or-no target has no quantiles, no scale and no direction")
        if target.scale_window and (target.scaled or loss == "mase"):
            raise RefusedError('target.scale_window: it cannot stand beside "scaled" or mase, whose scale is fixed')
        if loss in QUANTILE_LOSSES and not levels:
            raise RefusedError(f"estimands.interval.quantiles: the loss {loss} needs some")
        if loss == "interval_score" and (len(levels) < 2 or abs(levels[0] + levels[-1] - 1) > 1e-9):
            raise RefusedError("estimands.interval.quantiles: interval_score needs outer levels that add up to 1")

    def _check_comparators(self) -> None:
        required, known = self.estimands.comparisons.required, (CHAMPION, *self.baselines)
        if len(set(required)) < len(required) or not set(required) <= set(known):
            raise RefusedError(f"estimands.comparisons.required: name each once, from {', '.join(known)}")


def _is_month_end(moment: datetime) -> bool:
    return moment.day == monthrange(moment.year, moment.month)[1]


@lru_cache(maxsize=16)
def _months(anchor: datetime, every: int) -> tuple[int, ...]:
    """Return the ticks of a calendar of months, over all the years that a ledger can name."""
    first, ticks = FIRST_YEAR * 12 + (anchor.month - 1) % every, []
    for year, month in (divmod(number, 12) for number in range(first, (LAST_YEAR + 1) * 12, every)):
        day = monthrange(year, month + 1)[1] if _is_month_end(anchor) else anchor.day
        ticks.append(instant_of(datetime(year, month + 1, day, anchor.hour, anchor.minute, tzinfo=UTC), FIRST_YEAR))
    return tuple(ticks)
