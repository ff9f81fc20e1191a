"""What a study's design needs for its evidence to be confirmatory."""

import math
from collections.abc import Iterator

from ledger.kinds.plans import Plan, Rules
from ledger.kinds.terms import Terms

LEAST_DAYS = 30
_LOOSEST = Rules(failure_rate_margin=0.02)
_LOOSER_WHEN_SMALLER = ("purge_hours", "embargo_hours")
_SHARE_OF_FLOOR = 0.25


def design_shortfalls(plan: Plan, terms: Terms) -> Iterator[str]:
    """The reasons, known at registration, why the evidence can only be exploratory."""
    if plan.exploratory:
        yield "The study was declared exploratory."
    if not plan.is_live:
        yield f"A {plan.phase} cannot show that its forecasts came before their outcomes."
        return
    if len(plan.origins) < LEAST_DAYS * 24:
        yield f"It runs for less than {LEAST_DAYS} days."
    if not plan.quorum:
        yield "It has no witnesses, so nothing rules out a second history."
    if plan.champion not in map(plan.model_behind, terms.comparators):
        yield "Its protocol never compares a candidate with the champion."
    for name in Rules.__struct_fields__:
        value, loosest = getattr(plan.rules, name), getattr(_LOOSEST, name)
        if value < loosest if name in _LOOSER_WHEN_SMALLER else value > loosest:
            yield f"Its rule {name} is {value:g}, which is looser than {loosest:g}."
    if (gain := lookahead(plan.grace_minutes / 60, terms.horizons)) > _SHARE_OF_FLOOR * terms.effect_floor:
        yield (
            f"Its grace of {plan.grace_minutes} minutes alone would gain {gain:.2%} on a random walk, which is "
            f"over a quarter of the effect floor."
        )


def lookahead(grace_hours: float, horizons: tuple[int, ...]) -> float:
    """1 − Σ√(h − grace) / Σ√h: the share of the error that watching the market through the grace removes.

    >>> round(lookahead(20 / 60, (2, 4, 8, 16)), 4)
    0.0302
    """
    return 1 - sum(math.sqrt(max(h - grace_hours, 0)) for h in horizons) / sum(map(math.sqrt, horizons))
