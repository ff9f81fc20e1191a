"""Filling in the defaults of a study's plan, which its entry must state."""

from bisect import bisect_left
from datetime import UTC, datetime, tzinfo
from itertools import pairwise

from msgspec.structs import replace

from ledger.entries.datasets import DATASETS, series_of
from ledger.entries.design import Design
from ledger.entries.outcomes import SERIES
from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3, check_plan
from ledger.entries.protocols import Terms
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, AnyPlan, describe
from ledger.entries.terms import PERSISTENCE, ProtocolTerms
from ledger.entries.terms_v3 import NO_CHANGE, ProtocolTermsV3
from ledger.errors import RefusedError
from ledger.times import DAY, FIRST_INSTANT, FIRST_YEAR, MINUTE, SECOND, instant_of, moment_at
from ledger.tlog.policy import majority_of
from ledger.wording import listed, quoted

_ZONE_MARGIN = 370 * DAY  # a deadline may lie a year from its origin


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
    witnesses = (usual_witnesses if plan.is_live else ()) if plan.witnesses is None else plan.witnesses
    plan = replace(
        plan,
        series=plan.series_names,
        champion=NO_CHANGE if plan.champion == PERSISTENCE else plan.champion,
        first_origin=_in_utc(plan.first_origin),
        last_origin=_in_utc(plan.last_origin),
        origins=tuple(map(_in_utc, plan.origins)),
        ticks=tuple(map(_in_utc, plan.ticks)),
        series_origins={name: (_in_utc(first), _in_utc(last)) for name, (first, last) in plan.series_origins.items()},
        utc_offsets=tuple((_in_utc(at), minutes) for at, minutes in plan.utc_offsets) or _utc_offsets(plan, terms),
        sealed=plan.is_live if plan.sealed is None else plan.sealed,
        witnesses=witnesses,
        quorum=majority_of(len(witnesses)) if plan.quorum is None else plan.quorum,
    )
    design = describe(plan, terms)
    start = design.calendar.instant(design.history_start)
    plan = replace(plan, history_from=moment_at(start), cutoff=moment_at(design.cutoff))
    check_plan(plan, terms)
    return plan


def _with_data(plan: StudyPlanV3, terms: ProtocolTermsV3, state: State) -> StudyPlanV3:
    """Fill in what depends on the outcomes so far. A plan that is sent again takes it from its own registration."""
    if (known := STUDIES.get(state, plan.name)) and isinstance(before := known.body.plan, StudyPlanV3):
        fields = ("dataset", "series", "history_from", "utc_offsets")
        plan = replace(plan, **{name: getattr(plan, name) or getattr(before, name) for name in fields})
    dataset = plan.dataset or _dataset_of(plan.series_names, state)
    record = None if SERIES.get(state, dataset) else DATASETS.require(state, dataset).body
    plan = replace(plan, dataset=dataset, series=plan.series or (series_of(state, dataset) if record else dataset))
    if plan.history_from:
        return plan
    design = describe(replace(plan, utc_offsets=plan.utc_offsets or _utc_offsets(plan, terms)), terms)
    start = _history_start(design, record.first * SECOND if record else None)
    return replace(plan, history_from=moment_at(design.calendar.instant(start)))


def _dataset_of(series: tuple[str, ...], state: State) -> str:
    names = [*state.names("dataset/"), *state.names("series/")]
    holders = [name for name in names if {*series} <= {*(series_of(state, name) or (name,))}]
    if len(holders) == 1:
        return holders[0]
    if not names:
        raise RefusedError("the ledger has no outcomes yet; an oracle can log some with `ledger outcomes add`")
    if not holders:
        raise RefusedError(f"series: no dataset has {listed(map(quoted, series))}. The datasets are {listed(names)}")
    raise RefusedError(f'it could read any of {listed(holders)}; add "dataset" with one of those')


def _history_start(design: Design, first_logged: int | None) -> int:
    """Return the earliest tick that a baseline would read. A scale reads all that is logged."""
    calendar, known = design.calendar, design.keys.last_known(0)
    start = known - design.baseline_window - design.horizons[-1] - design.target.season
    if first_logged is not None:
        logged = calendar.tick_at(first_logged - 1) + 1
        start = logged if design.target.is_scaled else max(start, logged)
    # A live study may begin before its outcomes do, and then the baselines wait for them.
    start = min(start, known - design.history_needed * design.is_live)
    return max(start, calendar.tick_at(FIRST_INSTANT) + 1)


def _in_utc(moment: datetime) -> datetime:
    return moment_at(instant_of(moment, FIRST_YEAR))


def check_zone(terms: Terms) -> None:
    """Raise RefusedError if this machine does not know a protocol's zone. No rule can, since a replay has no zones."""
    if isinstance(terms, ProtocolTermsV3):
        _zone(terms)


def _zone(terms: ProtocolTermsV3) -> tzinfo:
    if terms.schedule.zone == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # slow to import

    try:
        return ZoneInfo(terms.schedule.zone)
    except (KeyError, ValueError, OSError) as error:
        raise RefusedError(f"schedule.zone: {terms.schedule.zone} is not a zone such as Europe/Berlin") from error


def _utc_offsets(plan: StudyPlanV3, terms: ProtocolTermsV3) -> tuple[tuple[datetime, int], ...]:
    """Return when each offset of the protocol's zone begins, around the study's dates."""
    if terms.schedule.zone == "UTC":
        return ()
    zone = _zone(terms)

    def offset(instant: int) -> int:
        return round(zone.utcoffset(moment_at(instant).astimezone(zone)).total_seconds() / 60)  # type: ignore[union-attr]

    margin = min(abs(terms.schedule.deadline.day) * DAY + 40 * DAY, _ZONE_MARGIN)
    first, last = (instant_of(each, FIRST_YEAR) // DAY * DAY for each in (plan.first_origin, plan.last_origin))
    days = range(max(first - margin, FIRST_INSTANT + DAY), last + margin, DAY)
    starts = [*days[:1]]
    for before, after in pairwise(days):
        if offset(before) != (new := offset(after)):
            minutes = range(before, after + 1, MINUTE)
            starts.append(minutes[bisect_left(minutes, True, key=lambda at: offset(at) == new)])
    return tuple((moment_at(start), offset(start)) for start in starts)
