"""A study's plan under protocol version 3, and the step from the two to the one description of a study."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from itertools import pairwise
from types import MappingProxyType
from typing import Annotated

from msgspec import Meta

from ledger.entries import terms_v3
from ledger.entries.base import Name, check_name, check_series_names
from ledger.entries.design import DOMAINS, Design, EvidenceLimits, Inference, Interval, Keys, Phase, Target
from ledger.entries.plans import Rules, Whole, Witnessed, Witnesses
from ledger.entries.schedules import Calendar, Listed, ListedCalendar, Schedule, ascends
from ledger.entries.terms_v3 import LISTED, Moment, ProtocolTermsV3, Share, microseconds
from ledger.errors import RefusedError, located
from ledger.times import DAY, END_OF_TIME, FIRST_INSTANT, FIRST_YEAR, LAST_YEAR, MINUTE, instant_of, show_instant
from ledger.tlog.canonical import Canonical, Sha256
from ledger.tlog.policy import Quorum
from ledger.wording import counted, quoted

MAX_CANDIDATES = 500
MAX_SERIES = 100_000
MAX_ROUNDS = 500_000
MAX_OBSERVATIONS = 100_000_000  # ticks from the start of the history, times series
MAX_VALUES = 600_000_000  # keys, times the values in a forecast, times models and baselines

UtcOffsets = tuple[tuple[Moment, Annotated[int, Meta(ge=-1440, le=1440)]], ...]

_FORECASTS = {
    "none": DOMAINS["real"].values,
    "log1p": Interval("finite and above -1", low=-1.0),
    "log_return": DOMAINS["positive"].values,
}
_PROBABILITY = Interval("from 0 to 1", low=0.0, high=1.0, is_closed=True)
# Published verdicts rest on these, so none may ever change.
EVIDENCE_LIMITS = EvidenceLimits(
    least_days=120,  # a shorter study cannot tell skill from a bias that lasts for weeks
    rules_at_most=MappingProxyType(
        {
            "horizon_regression_limit": 0.05,
            "failure_rate_margin": 0.02,
            "max_missing_outcomes": 0.02,
            "max_unusable": 0.05,
        }
    ),
    rules_at_least=MappingProxyType({}),
    lookahead_share=0.25,
    blocks_outlast_horizons=False,  # the method's batches always do
)


class Availability(Canonical, frozen=True):
    """The most keys, as shares of all, that may be lost. An entry stores each, so a default serves only new files."""

    failure_rate_margin: Share = 0.02
    max_missing_outcomes: Share = 0.02
    max_unusable: Share = 0.05


class StudyPlanV3(Witnessed, Canonical, frozen=True, kw_only=True, dict=True):
    """Binds a protocol to models, series and dates. Registration fills in each field that is null and applies."""

    name: Name
    protocol_sha256: Sha256
    phase: Phase
    dataset: Name | None = None  # that holds the series; by default, the one series' own name
    series: str | Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SERIES)] | None = None
    history_from: Moment | None = None
    first_origin: Moment
    last_origin: Moment
    champion: str
    candidates: Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_CANDIDATES)]
    cutoff: Moment | None = None
    sealed: bool | None = None
    witnesses: Witnesses | None = None
    quorum: Whole | None = None
    exploratory: bool = False
    rules: Availability = Availability()
    weights: tuple[Annotated[float, Meta(ge=1e-15, le=1e15)], ...] = ()  # one for each series
    origins: tuple[Moment, ...] = ()  # in place of those that the protocol's schedule gives
    series_origins: dict[str, tuple[Moment, Moment]] = {}  # noqa: RUF012 (msgspec copies it)
    ticks: tuple[Moment, ...] = ()  # of a listed calendar
    # When each offset of the protocol's zone begins, in minutes east of UTC, so that a replay needs no zone database.
    utc_offsets: UtcOffsets = ()

    @cached_property
    def series_names(self) -> tuple[str, ...]:
        return (self.series,) if isinstance(self.series, str) else self.series or ()


def describe(plan: StudyPlanV3, terms: ProtocolTermsV3, sha256: str = "") -> Design:
    """Return the description of a study. Raises RefusedError if its dates do not fit its protocol's calendar."""
    calendar = _calendar(plan, terms)
    schedule, reach = _schedule(plan, terms, calendar)
    strides = None
    if plan.origins and plan.series_origins and terms.schedule.every > 1:  # the series may take turns
        strides = tuple(terms.schedule.every if name in plan.series_origins else 1 for name in plan.series_names)
    keys = Keys(plan.series_names, schedule, terms.horizons, reach, _spans(plan, schedule), strides)
    if isinstance(calendar, ListedCalendar) and keys.last_target >= len(calendar.instants):
        raise RefusedError(f"ticks: the last target lies {keys.last_target - len(calendar.instants) + 1} past the last")
    target, limits, minimum = terms.target, terms.design.limits, terms.sampling.minimum_effective_sample
    settling = None if target.settling == "cutoff" else microseconds(target.settling)
    last_end = calendar.end(keys.last_target)
    history_needed = _history_needed(plan, terms)
    earliest = min(calendar.instant(schedule.origins[0] + terms.horizons[0]), schedule.deadline(0))
    if earliest < FIRST_INSTANT or max(last_end, schedule.last_deadline) >= END_OF_TIME:
        raise RefusedError(f"its targets and deadlines must lie in the years {FIRST_YEAR} to {LAST_YEAR}")
    looks = {int(share * len(schedule)) for share in terms.design.looks if plan.is_live} - {0}
    return Design(
        name=plan.name,
        sha256=sha256,
        protocol_sha256=terms.sha256,
        protocol_version=terms.version,
        phase=plan.phase,
        exploratory=plan.exploratory,
        dataset=plan.dataset or plan.series_names[0],
        keys=keys,
        weights=plan.weights,
        target=Target(
            noun="probability" if target.is_event else "forecast",
            domain=target.domain,
            forecasts=_PROBABILITY if target.is_event else _FORECASTS[target.transform],
            transform=target.transform,
            season=target.season,
            is_scaled=terms.is_scaled,
            scale_window=target.scale_window,
        ),
        levels=terms.estimands.interval.quantiles,
        needs_point=terms.estimands.point.primary not in terms_v3.QUANTILE_LOSSES,
        loss=terms.estimands.point.primary,
        method=terms_v3.METHOD,
        champion=plan.champion,
        candidates=plan.candidates,
        comparators=terms.estimands.comparisons.required,
        baselines=terms.baselines,
        pool=(),
        history_start=_tick(plan.history_from, calendar, "history_from")
        if plan.history_from
        else keys.last_known(0) - history_needed,
        history_needed=history_needed,
        baseline_window=terms.estimands.comparisons.window,
        hashed_through=None,
        training_gap=max(terms.horizons[-1], schedule.origins[0] - keys.last_known(0), 1),
        cutoff=instant_of(plan.cutoff, FIRST_YEAR)
        if plan.cutoff
        else max(last_end + (2 * calendar.step if settling is None else settling), schedule.last_deadline),
        settling=settling,
        looks=(*sorted(looks), len(schedule)),
        sealed=bool(plan.sealed),
        by_round=True,
        quorum=Quorum(plan.quorum or 0, plan.witness_keys),
        effect_floor=terms.design.practical_effect_floor,
        gates_direction=limits.directional_loss is not None,
        rules=Rules(
            horizon_regression_limit=limits.per_horizon_regression,
            direction_limit=limits.directional_loss or 0.0,
            direction_deadband=0.0,
            failure_rate_margin=plan.rules.failure_rate_margin,
            purge_hours=0,
            embargo_hours=0,
            fold_origins=-(-len(schedule) // 4),
            max_missing_outcomes=plan.rules.max_missing_outcomes,
            max_unusable=plan.rules.max_unusable,
        ),
        inference=Inference(
            minimum_pairs=minimum.paired_origins_per_horizon,
            minimum_blocks=minimum.effective_independent_blocks_per_comparison,
            block_length=terms.uncertainty.block_length_origins,
            replicates=terms.uncertainty.replicates,
            alpha=terms.uncertainty.multiplicity.alpha,
            seed=terms.uncertainty.seed,
        ),
        evidence_limits=EVIDENCE_LIMITS,
        plan=plan,
        terms=terms,
    )


def check_plan(plan: StudyPlanV3, terms: ProtocolTermsV3) -> Design:
    """Return the description of a completed plan. Raises RefusedError if it is invalid or past a limit."""
    check_name(plan.name, "study")
    if not (plan.dataset and plan.history_from and plan.cutoff and isinstance(plan.series, tuple)):
        raise RefusedError("dataset, series, history_from and cutoff must be stated, and series must be a list")
    check_series_names(plan.series)
    plan.check_proof()
    plan.check_models(terms_v3.BASELINES)
    if plan.champion in terms_v3.BASELINES and plan.champion not in terms.baselines:
        raise RefusedError(f"champion: {plan.champion} cannot forecast this protocol's target")
    if len(plan.weights) not in (0, len(plan.series)):
        raise RefusedError(f"weights: give one for each of the {len(plan.series):,} series, or none")
    design = describe(plan, terms)
    keys = design.keys
    if design.history_start > min(keys.schedule.origins[0] + max(keys.horizons[0], 0), keys.last_target):
        raise RefusedError("history_from is after the first target")
    if design.is_live and keys.last_known(0) - design.history_start < design.history_needed:
        raise RefusedError(
            f"history_from must be at least {counted(design.history_needed, 'tick')} before the last that is known at "
            "the first deadline, since the baselines read those"
        )
    earliest = max(design.calendar.end(keys.last_target), keys.schedule.last_deadline)
    if design.cutoff < earliest:
        raise RefusedError(f"cutoff must be no earlier than {show_instant(earliest)}")
    check_size(design)
    return design


def check_size(design: Design) -> None:
    """Raise RefusedError if a study is too large to be scored."""
    keys = design.keys
    if (keys.last_target - design.history_start + 1) * len(keys.series) > MAX_OBSERVATIONS:
        raise RefusedError(
            f"its ticks since history_from, times its series, are over the limit of {MAX_OBSERVATIONS:,}; start its "
            "history later, or split its series among several studies"
        )
    if (values := len(keys) * design.values_per_key * len({*design.models, *design.baselines})) > MAX_VALUES:
        raise RefusedError(
            f"its models and baselines would give {values:,} values, which is over the limit of {MAX_VALUES:,}; use "
            "fewer rounds, series, horizons or models"
        )


def _history_needed(plan: StudyPlanV3, terms: ProtocolTermsV3) -> int:
    """Count the ticks, before the last that is known at the first round, that the comparators and the scale read."""
    used, target = {plan.champion, *terms.estimands.comparisons.required}, terms.target
    # Quantiles, drift and the frequency of a rise need at least one past change over the longest horizon.
    reads_changes = terms.estimands.interval.quantiles or target.transform == "rise"
    needs = [0, terms.horizons[-1] + 1 - min(terms.horizons[0], 1) if reads_changes else 0]
    needs += [target.season] if terms_v3.SEASONAL in used or terms.is_scaled else []
    return max([*needs, 1] if terms_v3.DRIFT in used else needs)


def _calendar(plan: StudyPlanV3, terms: ProtocolTermsV3) -> Calendar:
    ticks = Listed(instant_of(tick, FIRST_YEAR) for tick in plan.ticks)
    if not ascends(ticks) or (ticks and terms.calendar.step != LISTED):
        raise RefusedError("ticks: they must ascend, and only a protocol with a listed calendar takes any")
    return terms.calendar.calendar(ticks)


def _tick(moment: datetime, calendar: Calendar, field: str) -> int:
    with located(field):
        instant = instant_of(moment, FIRST_YEAR)
        if not calendar.has(instant):
            tick = calendar.tick_at(instant)
            nearest = calendar.show(tick + (calendar.instant(tick) < FIRST_INSTANT))
            raise RefusedError(f"{show_instant(instant)} is not a tick of the calendar, as {nearest} is")
    return calendar.tick_at(instant)


def _schedule(plan: StudyPlanV3, terms: ProtocolTermsV3, calendar: Calendar) -> tuple[Schedule, Listed | None]:
    """Return the rounds, and under `until_next_origin` the last target of each."""
    rule, clock = terms.schedule, _LocalClock(plan.utc_offsets, terms)
    first, last = _tick(plan.first_origin, calendar, "first_origin"), _tick(plan.last_origin, calendar, "last_origin")
    if not 0 <= last - first <= MAX_OBSERVATIONS:
        raise RefusedError(f"last_origin must be from 0 to {MAX_OBSERVATIONS:,} ticks after first_origin")
    origins: range | Listed
    if plan.origins:
        origins = Listed(_tick(origin, calendar, "origins") for origin in plan.origins)
        following = last + terms.horizons[-1]
    else:
        origins, following = scheduled_origins(terms, calendar, plan.utc_offsets, first, last)
    _check_rounds(len(origins))
    if (
        not origins
        or (origins[0], origins[-1]) != (first, last)
        or not (isinstance(origins, range) or ascends(origins))
    ):
        raise RefusedError("first_origin and last_origin must be the first and the last of the schedule's origins")
    reach = Listed([*origins[1:], following]) if rule.until_next_origin else None
    if rule.deadline.time is None:
        return Schedule(calendar, origins, microseconds(rule.deadline.after or "")), reach
    # A tick of a day or more is named by its date. A shorter one belongs to the local day in which it ends.
    is_dated = calendar.step >= DAY
    days_of = (calendar.instant(t) // DAY if is_dated else clock.day(calendar.end(t)) for t in origins)
    deadlines = Listed(clock.instant(day + rule.deadline.day, rule.deadline.time) for day in days_of)
    if any(map(int.__gt__, deadlines, deadlines[1:])):
        raise RefusedError("utc_offsets: they put a round's deadline before that of an earlier round")
    return Schedule(calendar, origins, deadlines=deadlines), reach


def scheduled_origins(
    terms: ProtocolTermsV3, calendar: Calendar, utc_offsets: UtcOffsets, first: int, last: int
) -> tuple[range | Listed, int]:
    """Return the origins that a protocol's schedule gives from one tick to another, and the one that would follow."""
    rule, clock = terms.schedule, _LocalClock(utc_offsets, terms)
    if not rule.at:
        return range(first, last + 1, rule.every), last + rule.every
    days = range(calendar.end(first) // DAY - 1, calendar.end(last) // DAY + 3)
    _check_rounds(len(days) * len(rule.at))
    ends = sorted({clock.instant(day, time) for day in days for time in rule.at})
    ticks = [calendar.ended_by(end) for end in ends]
    if any(calendar.end(tick) != end for tick, end in zip(ticks, ends, strict=True)):
        raise RefusedError("schedule.at: no tick of the calendar ends at one of those times")
    return Listed(tick for tick in ticks if first <= tick <= last), ticks[bisect_right(ticks, last)]


def _check_rounds(count: int) -> None:
    if count > MAX_ROUNDS:
        raise RefusedError(f"it has over the limit of {MAX_ROUNDS:,} rounds")


def _spans(plan: StudyPlanV3, schedule: Schedule) -> tuple[range, ...] | None:
    """Return the rounds of each series, unless each has all."""
    if not plan.series_origins:
        return None
    spans = dict.fromkeys(plan.series_names, range(len(schedule)))
    for name, ends in plan.series_origins.items():
        first, last = (_tick(end, schedule.calendar, "series_origins") for end in ends)
        if name not in spans or first > last or not (schedule.has_origin(first) and schedule.has_origin(last)):
            raise RefusedError(f"series_origins: {quoted(name)} must be a series, with its first and its last origin")
        spans[name] = range(schedule.round_at(first), schedule.round_at(last) + 1)
    return tuple(spans.values())


class _LocalClock:
    """Local time by a study's own table of offsets. The first offset also holds before its start."""

    def __init__(self, utc_offsets: UtcOffsets, terms: ProtocolTermsV3) -> None:
        starts: Sequence[int] = [instant_of(start, FIRST_YEAR) for start, _ in utc_offsets]
        if not ascends(starts) or bool(starts) != (terms.schedule.zone != "UTC"):
            raise RefusedError("utc_offsets: they must ascend, and be given exactly if the protocol's zone is not UTC")
        self._offsets = [minutes * MINUTE for _, minutes in utc_offsets] or [0]
        self._changes = starts[1:]
        # A time that a change repeats is read as the first, and one that it skips by the offset before it.
        self._local_changes = [at + max(pair) for at, pair in zip(self._changes, pairwise(self._offsets), strict=True)]
        if not ascends(self._local_changes):
            raise RefusedError("utc_offsets: two of its changes overlap")

    def day(self, instant: int) -> int:
        return (instant + self._offsets[bisect_right(self._changes, instant)]) // DAY

    def instant(self, day: int, time: str) -> int:
        local = day * DAY + (int(time[:2]) * 60 + int(time[3:5])) * MINUTE
        return local - self._offsets[bisect_right(self._local_changes, local)]
