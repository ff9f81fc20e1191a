"""The family: every test that a study will run, fixed before any score is seen."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import product
from typing import NamedTuple

import msgspec

from ledger.entries.design import Design
from ledger.entries.terms import PERSISTENCE, SEASONAL_NAIVE

STRATA = (
    "all",
    "regime:range",
    "regime:trending",
    "regime:high_volatility",
    "volatility:low",
    "volatility:mid",
    "volatility:high",
)


class Hypothesis(NamedTuple):
    candidate: str
    comparator: str
    stratum: str
    endpoint: str
    horizon_hours: int | None


def pinball_endpoint(level: float) -> str:
    return f"pinball_{level}"


def endpoints(levels: Sequence[float]) -> tuple[str, ...]:
    """Return the names of the losses that are tested at each horizon."""
    intervals = ("winkler", *map(pinball_endpoint, levels), "coverage") if levels else ()
    return ("point", "direction", *intervals)


def can_run(endpoint: str, model: str, horizon: int | None) -> bool:
    """Return whether an endpoint can ever be tested against a model at a horizon.

    Persistence predicts no direction, and at a whole number of days the seasonal baseline is persistence.
    """
    is_flat = model == PERSISTENCE or (model == SEASONAL_NAIVE and horizon is not None and horizon % 24 == 0)
    return not (endpoint == "direction" and is_flat)


def family(design: Design, strata: Iterable[str] = STRATA, tested: Sequence[str] = ()) -> list[Hypothesis]:
    """Return a study's tests in their registered order. The primary test pools the horizons' point tests.

    The strata, and the endpoints that are `tested`, are those of `moving-block/v1` unless they are given.
    """
    cells: list[tuple[str, int | None]] = [("primary", None)]
    cells += [(endpoint, horizon) for endpoint in tested or endpoints(design.levels) for horizon in design.horizons]
    return [
        Hypothesis(candidate, comparator, stratum, endpoint, horizon)
        for candidate, comparator, stratum in product(design.candidates, design.comparators, strata)
        for endpoint, horizon in cells
    ]


def family_size(design: Design) -> int:
    return len(design.candidates) * len(family(replace(design, candidates=("",)), STRATA))


def family_digest(hypotheses: Sequence[Hypothesis]) -> str:
    return sha256(msgspec.json.encode(hypotheses)).hexdigest()
