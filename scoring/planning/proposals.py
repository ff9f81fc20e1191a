"""Writing a sound study from a few choices."""

from dataclasses import dataclass

from msgspec.structs import replace

from ledger.entries.design import Phase
from ledger.entries.outcomes import Closes
from ledger.entries.plans import StudyPlan
from ledger.entries.studies import describe
from ledger.entries.terms import ProtocolTerms
from ledger.errors import RefusedError
from ledger.study.confirmation import hopeless_for
from ledger.times import HOUR, hour_of, moment_at, show_hour, show_instant

from .filling import USUAL_RARITY, filling
from .pilots import Pilot
from .power import MOST_DAYS, Estimator, usual_gain
from .rehearsal import usual_plan

_YEAR = 8760


@dataclass(frozen=True)
class Choices:
    name: str
    champion: str
    candidates: tuple[str, ...]
    phase: Phase = "shadow"
    first_origin: int | None = None  # an instant
    days: int | None = None
    failure_rate_margin: float = 0.0
    exploratory: bool = False


def propose(choices: Choices, terms: ProtocolTerms, series: str, closes: Closes, now: int) -> StudyPlan:
    """Return a plan that could be registered at the instant `now`, with dates and history that suit the closes.

    Raises RefusedError if the choices are invalid, or if no candidate could be eligible and it is not exploratory.
    """
    if not 0 <= choices.failure_rate_margin <= 1:
        raise RefusedError("--failure-rate-margin must be from 0 to 1")
    usual = replace(usual_plan(terms), champion=choices.champion, candidates=choices.candidates)
    first, last = _origins(choices, usual, terms, closes, now)
    # A year of training, so that the volatility terciles are those of today's market.
    earliest = min(first, max(closes)) - max(_YEAR, usual.history_needed(terms))
    history = max((hour for hour in closes if hour <= earliest), default=min(closes))
    plan = replace(
        usual,
        name=choices.name,
        phase=choices.phase,
        series=series,
        history_from=moment_at(history * HOUR),
        first_origin=moment_at(first * HOUR),
        last_origin=moment_at(last * HOUR),
        exploratory=choices.exploratory,
        rules=replace(usual.rules, failure_rate_margin=choices.failure_rate_margin),
    )
    if (reasons := hopeless_for(describe(plan, terms))) and not plan.exploratory:
        raise RefusedError(
            f"no candidate could ever be eligible in it. {' '.join(reasons)} Change that, or pass --exploratory"
        )
    plan = replace(plan, quorum=None)  # it takes the witnesses that are in use when it is registered
    plan.completed(terms).check(terms)
    return plan


def _origins(choices: Choices, usual: StudyPlan, terms: ProtocolTerms, closes: Closes, now: int) -> tuple[int, int]:
    first = None if choices.first_origin is None else hour_of(moment_at(choices.first_origin))
    if choices.phase == "shadow":
        first = (now // HOUR + 25) // 24 * 24 if first is None else first  # a midnight at least an hour away
        if first * HOUR <= now:
            raise RefusedError(f"a shadow study must start in the future, and it is now {show_instant(now)}")
        return first, first + 24 * (choices.days or _days_needed(usual, terms, closes)) - 1
    earliest, latest = min(closes) + usual.history_needed(terms), max(closes) - max(terms.horizons)
    if first is None and not choices.days and choices.phase == "holdout":
        raise RefusedError("say which history the holdout sets aside, with --days or --first-origin")
    if first is None:
        first = latest - 24 * choices.days + 1 if choices.days else earliest
    last = first + 24 * choices.days - 1 if choices.days else latest
    if not earliest <= first <= last:
        span = f"origins from {show_hour(earliest)} to {show_hour(latest)}" if earliest <= latest else "no origin"
        raise RefusedError(
            f"the series allows {span}: the baselines first need {usual.history_needed(terms):,} hours of history"
        )
    return first, last


def _days_needed(usual: StudyPlan, terms: ProtocolTerms, closes: Closes) -> int:
    """Return the days that give 80% power, up to three years. With too few closes, those that fill the strata."""
    design = describe(usual, terms)
    try:
        pilot = Pilot.of_baselines(design, closes)
    except RefusedError:
        found = filling(design, closes)
        guess = max(3 * USUAL_RARITY * terms.minimum_pairs // 2, terms.minimum_blocks * terms.block_length * 3) // 24
        days = (found and found.days(0.9)) or guess
    else:
        days = Estimator(design, pilot, closes).days_needed(usual_gain(design)) or MOST_DAYS
    return min(max(design.evidence_limits.least_days, days), MOST_DAYS)
