"""Designs that are never logged, which let the scorer's own code run on a ledger's past prices."""

from dataclasses import replace

from msgspec import structs

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.entries.plans import Rules, StudyPlan, usual_rules
from ledger.entries.studies import describe
from ledger.entries.terms import ProtocolTerms
from ledger.study.confirmation import longest_grace
from ledger.times import HOUR, moment_at

LEAST_PAST_DAYS = 14
AMPLE_YEARS = 50
USUAL_GRACE: int = next(field.default for field in structs.fields(StudyPlan) if field.name == "grace_minutes")
_MOST_HOURS = 3 * 8760


def usual_plan(terms: ProtocolTerms) -> StudyPlan:
    """Return the plan of a witnessed live study of ample length, with every default that fits the protocol."""
    history_from, first_origin, last_origin = (moment_at(years * 8760 * HOUR) for years in (0, 2, 2 + AMPLE_YEARS))
    plan = StudyPlan(
        name="usual",
        protocol_sha256=terms.sha256,
        phase="shadow",
        series="series",
        history_from=history_from,
        first_origin=first_origin,
        last_origin=last_origin,
        champion="champion",
        candidates=("candidate",),
        quorum=1,
        rules=structs.replace(usual_rules(terms), purge_hours=max(Rules().purge_hours, *terms.horizons)),
    )
    return structs.replace(plan, grace_minutes=longest_grace(describe(plan, terms)))


def hours_needed(design: Design) -> int:
    """Return how many hours of closes `on_past_prices` needs."""
    return design.history_needed + LEAST_PAST_DAYS * 24 + max(design.horizons)


def on_past_prices(design: Design, closes: Closes) -> Design | None:
    """Return the same design over the last three years of closes, or None if there are too few."""
    last = max(closes, default=0)
    first = min((hour for hour in closes if hour > last - _MOST_HOURS), default=0)
    if last - first < hours_needed(design):
        return None
    origins = range(first + design.history_needed, last - max(design.horizons) + 1)
    return replace(design.with_origins(origins), history_start=first, levels=())
