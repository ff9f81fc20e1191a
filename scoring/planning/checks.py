"""Explaining what a design implies, before it is frozen."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from msgspec import Struct

from ledger.entries.design import Design
from ledger.entries.family import STRATA, family, family_size
from ledger.entries.outcomes import Closes
from ledger.entries.plans import MAX_REPLICATES, StudyPlan
from ledger.entries.studies import describe
from ledger.entries.terms import BASELINES, ProtocolTerms
from ledger.study.confirmation import design_shortfalls, grace_lookahead, most_lookahead, unpassable_gates
from ledger.times import MINUTE
from ledger.wording import counted, listed

from ..core.gates import Counts
from ..core.methods import method_of
from ..report.clauses import protocol_clauses
from ..report.report import Clause
from ..report.rounding import percent
from ..report.sentences import short_name
from .filling import USUAL_RARITY, by_block, filling, scorable_strata
from .rehearsal import AMPLE_YEARS, LEAST_PAST_DAYS, USUAL_GRACE, hours_needed, usual_plan

_LIKELY = 0.8
QUIET_DAYS = 30  # from the last outcome to the first origin, beyond which a live study gets a warning


class Fill(Struct, frozen=True, kw_only=True):
    """How many days a study started in the series' past took to fill every stratum: half of them, and nine in ten."""

    days_of_history: int
    median_days: int | None
    likely_days: int | None
    chance: float | None  # that every stratum fills within the study's own length
    rarest_stratum: str
    rarest_share: float


class DesignCheck(Struct, frozen=True, kw_only=True):
    """`obstacles` rule out an eligible finding, and `shortfalls` confirmatory evidence. `warnings` need a decision."""

    # These five are about the method of versions 1 and 2.
    family_size: int | None = None
    tests_that_never_run: int | None = None
    lookahead: float | None = None
    most_lookahead: float | None = None
    fill: Fill | None = None
    facts: dict[str, str]
    shortfalls: list[str]
    obstacles: list[str]
    warnings: list[str]
    clauses: list[Clause]


def explain(
    document: Mapping[str, Any], terms: ProtocolTerms, given: StudyPlan | None, series: str | None, closes: Closes
) -> DesignCheck:
    """Check a protocol, with the plan `given` and the series' past closes.

    Without a plan, it checks a long, witnessed live study of one candidate, with every default that fits.
    """
    design = describe(given or usual_plan(terms), terms)
    can_run, of_one = method_of(design).can_run, family(replace(design, candidates=("",)))
    never = [t for t in of_one if not can_run(t.endpoint, design.model_behind(t.comparator), t.horizon_hours)]
    size, never_run = family_size(design), len(never) * len(design.candidates)
    block_length = design.inference.block_length
    idle = listed(dict.fromkeys(short_name(test.comparator) for test in never))
    gain = grace_lookahead(design) if design.is_live else None
    fill = _fill(design, closes, is_planned=given is not None)
    facts = {
        "Family": (
            f"{counted(size, 'test')}{'' if given else ' a candidate'}, adjusted as one. The smallest p-value "
            f"must be at most {design.inference.alpha / size:.2g}."
        ),
        "Never run": (
            f"{counted(never_run, 'direction test')} against {idle}, where the comparator predicts no move. "
            "They count in the family, and in no gate."
            if never
            else "None: every test can run."
        ),
        "Blocks": f"{counted(block_length, 'origin')} each, for horizons of {listed(design.horizons)} h.",
        "Lookahead": _lookahead_fact(design, gain, given is not None),
        "Failures": _failure_fact(design, given is not None),
        "Strata": _strata_fact(design, series, fill),
    }
    if design.levels:
        facts["Intervals"] = "A candidate must give all three quantiles, or tests stay blocked."
    return DesignCheck(
        family_size=size,
        tests_that_never_run=never_run,
        lookahead=gain,
        most_lookahead=most_lookahead(design),
        fill=fill,
        facts=facts,
        shortfalls=[shortfall() for shortfall in design_shortfalls(design)],
        obstacles=list(unpassable_gates(design) if given else _protocol_obstacles(design)),
        warnings=[*_design_warnings(design), *(_price_warnings(design, closes, fill) if given else ())],
        clauses=protocol_clauses(document, design, is_planned=given is not None),
    )


def design_cautions(design: Design, closes: Closes) -> list[str]:
    """Return the warnings that whoever registers a study should see without asking."""
    fill = _fill(design, closes, is_planned=True)
    found = [*unpassable_gates(design), *_design_warnings(design), *_price_warnings(design, closes, fill)]
    return [*found, _failure_fact(design, True)] if design.is_live else found


def _protocol_obstacles(design: Design) -> Iterator[str]:
    for reason in unpassable_gates(design):
        yield f"Not even a study of {AMPLE_YEARS} years could pass. {reason}"
    if design.inference.replicates > MAX_REPLICATES:
        yield f"No study can be registered with more than {MAX_REPLICATES:,} replicates."


def _fill(design: Design, closes: Closes, *, is_planned: bool) -> Fill | None:
    if not (found := filling(design, closes)):
        return None
    return Fill(
        days_of_history=found.origins_seen // 24,
        median_days=found.days(0.5),
        likely_days=found.days(0.9),
        chance=found.chance(len(design.schedule.origins)) if is_planned else None,
        rarest_stratum=found.rarest,
        rarest_share=found.shares[found.rarest],
    )


def _lookahead_fact(design: Design, gain: float | None, is_planned: bool) -> str:
    if gain is None:
        return f"A {design.phase} has no deadline, so only the teams' word rules out hindsight."
    minutes = design.schedule.grace // MINUTE
    fact = (
        f"A grace of {counted(minutes, 'minute')} gains {gain:.2%} on a random walk. Confirmatory evidence allows "
        f"{most_lookahead(design):.2%}, a quarter of the floor."
    )
    if is_planned or minutes == USUAL_GRACE:
        return fact
    return f"The default grace of {USUAL_GRACE} minutes is too long, so a study must set grace_minutes. {fact}"


def _failure_fact(design: Design, is_planned: bool) -> str:
    def is_blocked(rounds_missed: int) -> bool:
        counts = Counts(len(design.keys), unscored_beyond_champion=rounds_missed * design.keys.per_round)
        return bool(method_of(design).failed_counts(design, counts))

    spare = bisect_left(range(1, len(design.schedule) + 1), True, key=is_blocked) if is_planned else 0
    champion = "if its champion never fails"
    if design.champion in BASELINES:
        champion += ", as a baseline does not"
    if spare:
        return f"A candidate may miss {counted(spare, 'hour')}, and one more blocks it {champion}."
    return f"One missed hour blocks a candidate {champion}. A failure_rate_margin of up to 0.02 allows more."


def _strata_fact(design: Design, series: str | None, fill: Fill | None) -> str:
    needs = design.inference
    need = f"Each of the {len(STRATA)} needs {needs.minimum_pairs:,} pairs in {needs.minimum_blocks:,} blocks."
    if not fill:
        days = -(-(hours_needed(design) + max(0, needs.block_length - 24 * LEAST_PAST_DAYS)) // 24)
        source = series or "the --series"
        return (
            f"{need} Estimating how long that takes needs {days:,} days of closes in the last three years of {source}."
        )
    seen = f"In {counted(fill.days_of_history, 'day')} of {series}"
    if fill.median_days is None:
        return f"{need} {seen}, {fill.rarest_stratum} never occurred."
    return (
        f"{need} {seen}, that took {fill.median_days:,} days from half of all starts, and {fill.likely_days:,} from "
        f"nine in ten. The rarest is {fill.rarest_stratum}, with {fill.rarest_share:.0%} of origins."
    )


def _design_warnings(design: Design) -> Iterator[str]:
    block_length, longest = design.inference.block_length, max(design.horizons)
    if block_length < longest:
        yield (
            f"Blocks of {counted(block_length, 'origin')} are shorter than the horizon of {longest} h, so the "
            "bootstrap splits targets that overlap, and its intervals are too narrow."
        )
    if design.training_gap < longest:
        yield "The purge and embargo are shorter than the longest horizon, so baselines are chosen with hindsight."
    if design.is_live and not design.schedule.grace:
        yield "With no grace, each forecast must be logged and cosigned before the close at its origin is known."


def _price_warnings(design: Design, closes: Closes, fill: Fill | None) -> Iterator[str]:
    newest, last_target = max(closes, default=0), design.keys.last_target
    if closes and design.is_live and (silent := (design.schedule.origins[0] - newest) // 24) > QUIET_DAYS:
        yield f"The series ends {silent:,} days before the first origin. Log those closes too: the baselines read them."
    if closes and not design.is_live and newest < last_target:
        yield (
            f"The series ends at {design.calendar.show(newest)}, and the study needs closes to "
            f"{design.calendar.show(last_target)}. Log them before you score it."
        )
    yield from _gap_warnings(design, closes, newest)
    if any(unpassable_gates(design)):
        return
    is_known = design.history_start in closes and newest >= last_target
    if problem := _thin_stratum(design, closes) if is_known else _unlikely_fill(design, fill):
        yield f"{problem} With a blocked test, a candidate is at best inconclusive."


def _gap_warnings(design: Design, closes: Closes, newest: int) -> Iterator[str]:
    origins, horizons = design.schedule.origins, design.horizons
    hours = range(origins[0], min(newest, design.keys.last_target) + 1)
    gaps = [hour for hour in hours if hour not in closes]
    lost = {(gap - back, h) for gap in gaps for h in horizons for back in (0, h) if gap - back in origins}
    counts = Counts(len(design.keys), without_outcome=len(lost))
    if gate := method_of(design).failed_counts(design, counts).get("outcomes_present"):
        share, most = gate.value(counts), gate.threshold
        yield (
            f"The study lacks {counted(len(gaps), 'close')}, first at {design.calendar.show(gaps[0])}, so "
            f"{percent(share, most)} of its keys have no outcome. Over {percent(most, most, 0)} blocks it. It never "
            "reads a close that fills a gap which the series had when it was registered."
        )


def _thin_stratum(design: Design, closes: Closes) -> str | None:
    needs, (names, strata) = design.inference, scorable_strata(design, closes)
    pairs, blocks = strata.sum(axis=0), by_block(strata, needs.block_length)[1].sum(axis=0)
    for counts, least, what in ((pairs, needs.minimum_pairs, "pairs"), (blocks, needs.minimum_blocks, "blocks")):
        if counts.min() < least:
            return f"{names[counts.argmin()]} has {counts.min():,} of the {least:,} {what} that it needs."
    return None


def _unlikely_fill(design: Design, fill: Fill | None) -> str | None:
    origins, guess = len(design.schedule.origins), USUAL_RARITY * design.inference.minimum_pairs
    if fill and fill.chance is not None and fill.chance < _LIKELY:
        longer = f", and {fill.likely_days:,} days from nine in ten" if fill.likely_days else ""
        days = counted(origins // 24, "day")
        return f"In the past, {days} filled every stratum from {fill.chance:.0%} of starts{longer}."
    if not fill and origins < guess:
        days = counted(-(-guess // 24), "day")
        return f"A rare stratum may hold only one origin in {USUAL_RARITY}, and then needs {days} to fill."
    return None
