"""Explaining what a design under protocol version 3 implies."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ledger.entries.datasets import calendar_of
from ledger.entries.design import DOMAINS, Design
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.terms_v3 import LISTED, ProtocolTermsV3, ends_of
from ledger.entries.verdicts import newest_outcome
from ledger.ingest.calendars import show_calendar
from ledger.study.batching import batches_of, deciding_looks, rounds_to_test_a_band
from ledger.study.confirmation import design_shortfalls, unpassable_gates
from ledger.study.outcomes import Log, read_settled
from ledger.study.plans import utc_offsets
from ledger.study.starting_points import show_horizons
from ledger.times import DAY, FIRST_YEAR, MINUTE, instant_of, moment_at, show_instant
from ledger.wording import counted, first_few, listed

from ..core.naive import loss_scale
from ..core.observations import Observations
from ..report.clauses import protocol_clauses
from ..report.sentences import short_name
from .checks import QUIET_DAYS, DesignCheck

_ROUNDS_SHOWN, _LEVELS_SHOWN = 3, 5
_SCALES = {
    "none": "scored as they are",
    "log1p": "scored as log(1 + value)",
    "log_return": "scored as log returns from the last known value",
    "rise": "and the event is a rise above the last known value",
}


def explain(document: Mapping[str, Any], design: Design, log: Log | None) -> DesignCheck:
    """Check a study against the outcomes in a log. Without one, the design only stands for its protocol."""
    facts = design_facts(design)
    oracles = None if log is None else calendar_of(log.state, design.dataset)
    if not log:
        supposing = "weekdays as its ticks, " if _terms(design).calendar.step == LISTED else ""
        facts = {"Supposing": f"A live study with {supposing}one series, one candidate and a witness."} | facts
        del facts["Series"], facts["Models"]
    return DesignCheck(
        facts=facts,
        shortfalls=[shortfall() for shortfall in design_shortfalls(design, oracles)],
        obstacles=list(unpassable_gates(design)),
        warnings=list(_warnings(design, log)),
        clauses=protocol_clauses(document, design, is_planned=bool(log)),
    )


def design_cautions(design: Design, log: Log) -> list[str]:
    """Return the warnings that whoever registers a study should see without asking."""
    return [*unpassable_gates(design), *_warnings(design, log)]


def design_facts(design: Design) -> dict[str, str]:
    """Return what a design means in plain words, by subject."""
    keys, target, terms, rounds = design.keys, design.target, _terms(design), len(design.schedule)
    planned = int(keys.planned().sum()) if keys.reach or keys.spans else len(keys)
    shown = dict.fromkeys([*range(min(rounds, _ROUNDS_SHOWN)), rounds - 1])
    comparators = dict.fromkeys(short_name(design.model_behind(each)) for each in design.comparators)
    scaled = f", over each series' mean change at a lag of {counted(target.season, 'tick')}" if target.is_scaled else ""
    if target.scale_window:
        scaled += f" in the {counted(target.scale_window, 'tick')} before each round"
    settling = f"for {terms.target.settling}" if design.settling is not None else "until the cutoff"
    batches, horizons = batches_of(design), "horizons" if keys.horizons[1:] else "horizon"
    facts = {
        "Series": f"{len(keys.series):,} of {design.dataset}: {first_few(keys.series)}.",
        "Models": f"{first_few(design.candidates)}, against the champion {design.champion}.",
        "Calendar": f"It has {show_calendar(terms.calendar)}.",
        "Target": (
            f"Values are {DOMAINS[target.domain].values.words}, {_SCALES[target.transform]}. "
            f"Each may be revised {settling}."
        ),
        "Forecast": _forecast_fact(design),
        "Keys": f"{planned:,} a model, in {counted(rounds, 'round')}, at {horizons} {show_horizons(keys.horizons)}.",
        **{f"Round {round_ + 1}": _round_fact(design, round_) for round_ in shown},
        "Loss": f"{design.loss}{scaled}. Series count {'by their weights' if design.weights else 'alike'}.",
        "To pass": (
            f"A significant gain of at least {design.effect_floor * 100:g}% against {listed(comparators)}, with no "
            f"horizon over {design.rules.horizon_regression_limit * 100:g}% worse. A candidate may miss "
            f"{design.rules.failure_rate_margin * 100:g}% of keys more than the champion."
        ),
        "Batches": f"{batches.size:,}, of whole {'series' if batches.of_series else 'rounds'}.",
    }
    if keys.spans:
        facts["Series"] += f" Some rounds leave out {sum(len(span) < rounds for span in keys.spans):,} of them."
    if design.is_live:
        deciding = deciding_looks(design)
        for number, look in enumerate(design.looks, 1):
            when = f"from {_minute(design.look_time(look))}" if look in deciding else "which is too few to decide"
            facts[f"Look {number}"] = f"After {counted(look, 'round')}, {when}."
    return facts


def _forecast_fact(design: Design) -> str:
    if design.target.is_event:
        return "A probability."
    if not design.levels:
        return "A point."
    levels = design.levels
    which = f"{len(levels)} levels from {levels[0]} to {levels[-1]}" if levels[_LEVELS_SHOWN:] else listed(levels)
    return f"A point, and quantiles at {which}." if design.needs_point else f"Quantiles at {which}."


def _round_fact(design: Design, round_: int) -> str:
    keys, calendar, schedule = design.keys, design.calendar, design.schedule
    origin, deadline = schedule.origin(round_), schedule.deadline(round_)

    def name(tick: int) -> str:
        text = _minute(calendar.instant(tick))
        return text.removesuffix("T00:00Z") if calendar.step >= DAY else text

    targets = " to ".join(dict.fromkeys(map(name, (origin + keys.horizons[0], keys.last_target_of(round_)))))
    fact = f"Origin {name(origin)}, for {targets}."
    if not design.is_live:
        return f"{fact} It may read values through {name(keys.last_known(round_))}."
    assert isinstance(design.plan, StudyPlanV3)
    if not (offsets := design.plan.utc_offsets):
        return f"{fact} Due {moment_at(deadline):%a} {_minute(deadline)}."
    minutes = next((each for start, each in offsets[::-1] if start <= moment_at(deadline)), offsets[0][1])
    local = moment_at(deadline + minutes * MINUTE)
    return f"{fact} Due {local:%a %Y-%m-%d %H:%M} in {_terms(design).schedule.zone}, which is {_minute(deadline)}."


def _warnings(design: Design, log: Log | None) -> Iterator[str]:
    keys, schedule, plan = design.keys, design.schedule, design.plan
    is_prompt = design.calendar.end(keys.last_known(0)) == schedule.deadline(0)
    if design.is_live and is_prompt and design.target.transform in ("log_return", "rise"):
        yield "Each forecast is due as its origin ends, so it must be logged and cosigned before that value is known."
    is_one_band = design.is_live and design.loss == "interval_score" and not keys.series[1:]
    if is_one_band and len(schedule) < (enough := rounds_to_test_a_band(design)):
        yield f"With one series, a narrower band may earn nothing in under {enough:,} rounds, since few would miss it."
    if not log:
        return
    assert isinstance(plan, StudyPlanV3)
    ends = (instant_of(each, FIRST_YEAR) for each in (plan.first_origin, plan.last_origin))
    if plan.utc_offsets != utc_offsets(_terms(design), *ends):
        yield f"Its utc_offsets are not those that this machine would list for {_terms(design).schedule.zone}."
    yield from _calendar_warnings(design, log)
    yield from _outcome_warnings(design, log)


def _calendar_warnings(design: Design, log: Log) -> Iterator[str]:
    """Warn if the oracle says that values are known at other times than the protocol does, where that matters."""
    if not design.is_live:
        return
    theirs, schedule, rounds = calendar_of(log.state, design.dataset), design.schedule, np.arange(len(design.schedule))
    deadlines = schedule.deadline(rounds)
    targets, known = schedule.origin(rounds) + design.horizons[0], design.keys.last_known(rounds)
    remedy = f"{design.dataset} has {show_calendar(theirs)}. Check the protocol's calendar.ends_after."
    is_known = ends_of(theirs, design.calendar.instant(targets)) <= deadlines
    if (is_known & (design.calendar.end(targets) > deadlines)).any():
        yield f"By its dataset's calendar, a target is already known at its deadline: {remedy}"
    if (ends_of(theirs, design.calendar.instant(known)) > deadlines).any():
        yield f"By its dataset's calendar, the baselines read a value that is not yet known at the deadline: {remedy}"


def _outcome_warnings(design: Design, log: Log) -> Iterator[str]:
    keys, calendar, newest = design.keys, design.calendar, newest_outcome(log.state, design.dataset)
    ends = f"The outcomes of {design.dataset} end at {show_instant(newest)}"
    if design.is_live and design.schedule.start - newest > max(QUIET_DAYS * DAY, 3 * calendar.step):
        yield f"{ends}, long before the first origin. Log the later ones too: the baselines read them."
    if not design.is_live and newest < calendar.instant(keys.last_target):
        yield f"{ends}, and the study needs them to {calendar.show(keys.last_target)}. Log them before you score it."
    if (stop := calendar.tick_at(newest) + 1 - design.history_start) <= 0:
        return
    absent = np.isnan(grid := read_settled(log, design, sys.maxsize).latest)
    if absent[:stop].all():
        yield "No logged value of its series is on a tick of the protocol's calendar. Check its step and its anchor."
        return
    if design.target.is_scaled and not design.is_live:
        scales = np.atleast_2d(loss_scale(Observations.of(grid, design), design))
        if flat := [keys.series[place] for place in np.flatnonzero(np.isnan(scales).all(axis=0))]:
            names = first_few(flat)
            yield f"These series have no scale, so they count nowhere: {names}. A later first round may give one."
    absent[stop:] = False
    planned, lost = keys.planned().reshape(keys.cube), 0
    origins = design.schedule.origin(np.arange(len(planned))) - design.history_start
    for place, horizon in enumerate(keys.horizons):
        lost += int((absent.take(origins + horizon, axis=0, mode="clip") & planned[..., place]).sum())
    if (share := lost / max(int(planned.sum()), 1)) > (most := design.rules.max_missing_outcomes):
        yield (
            f"{share:.1%} of its keys have no outcome, and over {most * 100:g}% blocks it. Log them, leave out series "
            "that have gaps, or use a listed calendar if some days never have a value."
        )


def _terms(design: Design) -> ProtocolTermsV3:
    assert isinstance(design.terms, ProtocolTermsV3)
    return design.terms


def _minute(instant: int) -> str:
    return f"{show_instant(instant)[:16]}Z"
