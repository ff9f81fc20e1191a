"""Writing a sound study under protocol version 1 or 2 from a few choices."""

from msgspec.structs import replace

from ledger.client.lookup import find_series
from ledger.entries.outcomes import Closes, Series
from ledger.entries.plans import StudyPlan
from ledger.entries.state import State
from ledger.entries.studies import describe
from ledger.entries.terms import ProtocolTerms
from ledger.errors import RefusedError
from ledger.times import HOUR, hour_of, instant_of, moment_at, show_hour, show_instant
from ledger.wording import listed

from .filling import USUAL_RARITY, filling
from .proposals_v3 import Request, refuse_if_hopeless
from .rehearsal import usual_plan

_YEAR = 8760
_USUAL_DAYS, _MOST_DAYS = 365, 3 * 365


def propose(choices: Request, terms: ProtocolTerms, state: State, now: int) -> StudyPlan:
    """Return a plan that could be registered at the instant `now`, with dates and history that suit the closes.

    Raises RefusedError if the choices are invalid, or if no candidate could be eligible and it is not exploratory.
    """
    if choices.dataset or choices.series[1:] or choices.last_origin or choices.rounds or choices.ticks:
        raise RefusedError("--dataset, --last-origin, --rounds, --ticks and several series need protocol version 3")
    if not (series := find_series(state, next(iter(choices.series), None))):
        names = state.names("series/")
        raise RefusedError(f"pass --series with one of {listed(names)}" if names else "log prices first")
    closes = Series(state, series).everything()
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
    )
    if choices.failure_rate_margin is not None:
        plan = replace(plan, rules=replace(plan.rules, failure_rate_margin=choices.failure_rate_margin))
    refuse_if_hopeless(describe(plan, terms))
    plan = replace(plan, quorum=None)  # it takes the witnesses that are in use when it is registered
    plan.completed(terms).check(terms)
    return plan


def _origins(choices: Request, usual: StudyPlan, terms: ProtocolTerms, closes: Closes, now: int) -> tuple[int, int]:
    if choices.first_origin and not choices.first_origin.tzinfo:
        raise RefusedError("first_origin: give it a zone, like 2024-03-01T00:00:00Z")
    first = None if choices.first_origin is None else hour_of(moment_at(instant_of(choices.first_origin)))
    if choices.phase == "shadow":
        first = (now // HOUR + 25) // 24 * 24 if first is None else first  # a midnight at least an hour away
        if first * HOUR <= now:
            raise RefusedError(f"a live study must start in the future, and it is now {show_instant(now)}")
        return first, first + 24 * (choices.days or _usual_days(usual, terms, closes)) - 1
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


def _usual_days(usual: StudyPlan, terms: ProtocolTerms, closes: Closes) -> int:
    """Return a year, or up to three if the strata need longer to fill."""
    found = filling(describe(usual, terms), closes)
    guess = max(3 * USUAL_RARITY * terms.minimum_pairs // 2, terms.minimum_blocks * terms.block_length * 3) // 24
    return min(max(_USUAL_DAYS, (found and found.days(0.9)) or guess), _MOST_DAYS)
