"""Filling in the defaults of a study's plan, which its entry must state."""

from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from itertools import pairwise

from msgspec.structs import replace

from ledger.entries.datasets import DATASETS, series_of
from ledger.entries.design import Design
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES, Series
from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3, UtcOffsets, check_plan
from ledger.entries.protocols import Terms
from ledger.entries.state import PAGE_BYTES, State
from ledger.entries.studies import STUDIES, AnyPlan, describe
from ledger.entries.terms import BASELINES, PERSISTENCE, ProtocolTerms
from ledger.entries.terms_v3 import NO_CHANGE, ProtocolTermsV3
from ledger.errors import RefusedError
from ledger.times import DAY, END_OF_TIME, FIRST_INSTANT, FIRST_YEAR, HOUR, MINUTE, SECOND, instant_of, moment_at
from ledger.wording import listed, quoted

_ZONE_MARGIN_DAYS = 40


def completed_plan(plan: AnyPlan, terms: Terms, state: State, usual_witnesses: tuple[str, ...] = ()) -> AnyPlan:
    """Return a plan as it is stored: in UTC, and with every default filled in. Raises RefusedError if it is invalid.

    A live study that names no witnesses takes `usual_witnesses`.
    """
    if isinstance(plan, StudyPlan) and isinstance(terms, ProtocolTerms):
        plan = plan.completed(terms, usual_witnesses)
        plan.check(terms)
    elif isinstance(plan, StudyPlanV3) and isinstance(terms, ProtocolTermsV3):
        plan = with_defaults(_with_data(plan, terms, state), terms, usual_witnesses)
    else:
        describe(plan, terms)  # which refuses the pair
    return plan


def with_defaults(plan: StudyPlanV3, terms: ProtocolTermsV3, usual_witnesses: tuple[str, ...] = ()) -> StudyPlanV3:
    """Complete a plan that already names its dataset and its series. Raises RefusedError if it is invalid."""
    plan = replace(
        plan,
        series=plan.series_names,
        champion=NO_CHANGE if plan.champion == PERSISTENCE else plan.champion,
        first_origin=_in_utc(plan.first_origin),
        last_origin=_in_utc(plan.last_origin),
        origins=tuple(map(_in_utc, plan.origins)),
        ticks=tuple(map(_in_utc, plan.ticks)),
        series_origins={name: (_in_utc(first), _in_utc(last)) for name, (first, last) in plan.series_origins.items()},
        utc_offsets=tuple((_in_utc(at), minutes) for at, minutes in plan.utc_offsets) or _offsets_for(plan, terms),
        **plan.proof_with_defaults(usual_witnesses),
    )
    design = describe(plan, terms)
    if design.cutoff >= END_OF_TIME:
        raise RefusedError("its outcomes would settle after the years that a ledger can name")
    plan = replace(plan, history_from=_first_moment(design, design.history_start), cutoff=moment_at(design.cutoff))
    check_plan(plan, terms)
    return plan


def _with_data(plan: StudyPlanV3, terms: ProtocolTermsV3, state: State) -> StudyPlanV3:
    """Fill in what depends on the outcomes so far. A plan that is sent again takes it from its own registration."""
    if (known := STUDIES.get(state, plan.name)) and isinstance(before := known.body.plan, StudyPlanV3):
        fields = ("dataset", "series", "history_from", "utc_offsets")
        plan = replace(plan, **{name: getattr(plan, name) or getattr(before, name) for name in fields})
    if plan.champion in BASELINES and plan.champion != PERSISTENCE and not MODELS.get(state, plan.champion):
        raise RefusedError(
            f"champion: {plan.champion} is a baseline of protocol versions 1 and 2. Choose a model or one of "
            f"{listed(terms.baselines)}, or write the protocol with --schema-version 1"
        )
    dataset, series = find_dataset(state, plan.dataset, plan.series_names)
    plan = replace(plan, dataset=dataset, series=series, utc_offsets=plan.utc_offsets or _offsets_for(plan, terms))
    if plan.history_from:
        return plan
    design = describe(plan, terms)
    return replace(plan, history_from=_first_moment(design, _history_start(design, logged_span(state, dataset)[0])))


def find_dataset(state: State, dataset: str | None, series: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """Return a dataset, by default the only one that has some series, and those series, by default all of its own.

    A series of hourly closes is a dataset that holds only itself. Raises RefusedError unless one is found.
    """
    if dataset is None:
        names = [*state.names("dataset/"), *state.names("series/")]
        holders = [name for name in names if {*series} <= {*(series_of(state, name) or (name,))}]
        if not names:
            raise RefusedError("the ledger has no outcomes yet; an oracle can log some with `ledger outcomes add`")
        if not holders and len(series) == 1 and series[0] in names:
            holders, series = [series[0]], ()
        if not holders:
            raise RefusedError(f"series: no dataset has {listed(map(quoted, series[:5]))}; there are {listed(names)}")
        if holders[1:]:
            raise RefusedError(f"it could read any of {listed(holders)}; name one as its dataset, as with --dataset")
        dataset = holders[0]
    if SERIES.get(state, dataset):
        return dataset, series or (dataset,)
    DATASETS.require(state, dataset)
    return dataset, series or series_of(state, dataset)


def logged_span(state: State, dataset: str) -> tuple[int, int]:
    """Return the first and the last instant at which a dataset has a value."""
    if not (prices := SERIES.get(state, dataset)):
        known = DATASETS.require(state, dataset).body
        return known.first * SECOND, known.last * SECOND
    closes = Series(state, dataset)
    start = closes.cells.span().start
    return min(closes.standing(start, start + PAGE_BYTES)) * HOUR, prices.body.last_hour * HOUR


def _history_start(design: Design, first_logged: int) -> int:
    """Return the earliest tick that a baseline would read. A fixed scale reads all that is logged."""
    known, logged = design.keys.last_known(0), design.calendar.tick_at(first_logged - 1) + 1
    target = design.target
    start = known - max(design.baseline_window, target.scale_window) - max(design.horizons[-1], 0) - target.season
    first = logged if target.is_scaled and not target.scale_window else max(start, logged)
    # A live study may begin before its outcomes do, and then the baselines wait for them.
    return min(first, known - design.history_needed * design.is_live)


def _first_moment(design: Design, tick: int) -> datetime:
    """Return the time that names a tick, or the first tick that a ledger can name if that is later."""
    return moment_at(design.calendar.instant(max(tick, design.calendar.tick_at(FIRST_INSTANT - 1) + 1)))


def _in_utc(moment: datetime) -> datetime:
    return moment_at(instant_of(moment, FIRST_YEAR))


def check_zone(terms: Terms) -> None:
    """Raise RefusedError if this machine does not know a protocol's zone. No rule can, since a replay has no zones."""
    if isinstance(terms, ProtocolTermsV3):
        zone_of_protocol(terms)


def zone_of_protocol(terms: ProtocolTermsV3) -> tzinfo:
    """Return a protocol's zone. Raises RefusedError if this machine does not know it."""
    if terms.schedule.zone == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # slow to import

    try:
        return ZoneInfo(terms.schedule.zone)
    except (KeyError, ValueError, OSError) as error:
        raise RefusedError(f"schedule.zone: {terms.schedule.zone} is not a zone such as Europe/Berlin") from error


def _offsets_for(plan: StudyPlanV3, terms: ProtocolTermsV3) -> UtcOffsets:
    return utc_offsets(terms, instant_of(plan.first_origin, FIRST_YEAR), instant_of(plan.last_origin, FIRST_YEAR))


def utc_offsets(terms: ProtocolTermsV3, first: int, last: int) -> UtcOffsets:
    """Return when each offset of the protocol's zone begins, around the origins from one instant to another."""
    if terms.schedule.zone == "UTC":
        return ()
    zone = zone_of_protocol(terms)

    def offset(instant: int) -> int:
        return round(zone.utcoffset(moment_at(instant).astimezone(zone)).total_seconds() / 60)  # type: ignore[union-attr]

    margin = (abs(terms.schedule.deadline.day) + _ZONE_MARGIN_DAYS) * DAY
    days = range(
        max(first // DAY * DAY - margin, FIRST_INSTANT + DAY), min(last // DAY * DAY + margin, END_OF_TIME - DAY), DAY
    )
    starts = [*days[:1]]
    for before, after in pairwise(days):
        if offset(before) != (new := offset(after)):
            minutes = range(before, after + 1, MINUTE)
            starts.append(minutes[bisect_left(minutes, True, key=lambda at: offset(at) == new)])
    return tuple((moment_at(start), offset(start)) for start in starts)
