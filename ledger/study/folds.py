"""Nested, expanding walk-forward folds, so that a team trains on what the baselines train on."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ledger.entries.design import Design
from ledger.entries.terms import WARM_UP_HOURS
from ledger.errors import RefusedError
from ledger.wording import counted


class Fold(Struct, frozen=True):
    """One fold's origins, with both ends included. Inner folds lie within their outer fold's training origins.

    `inner` is None for an outer fold.
    """

    outer: int
    inner: int | None
    train_first_origin: str
    train_last_origin: str
    train_last_target: str
    test_first_origin: str
    test_last_origin: str


def folds(design: Design, inner_folds: int) -> Iterator[Fold]:
    """Yield each outer fold and then its inner ones. Raises RefusedError if the history leaves none to train on."""
    import numpy as np  # the package names `Fold`, and most commands need no NumPy

    is_hourly = design.hashed_through is not None  # the baselines of versions 1 and 2 warm up before they train
    start, longest = design.history_start + WARM_UP_HOURS * is_hourly, max(*design.horizons, 0)
    gap = max(design.training_gap, longest)  # version 1 admits a shorter one, whose training targets would leak
    if not is_hourly:
        # A training target must be known by the deadline, which may come well before the origin.
        rounds = np.arange(len(design.schedule))
        gap = max(longest + int((design.schedule.origin(rounds) - design.keys.last_known(rounds)).max()), 1)

    origins = design.schedule.origins
    fold_ticks = design.rules.fold_origins * max((origins[-1] - origins[0]) // max(len(origins) - 1, 1), 1)

    def fold(outer: int, inner: int | None, last_trained: int, test: Sequence[int]) -> Fold:
        ticks = start, last_trained, last_trained + longest, test[0], test[-1]
        return Fold(outer, inner, *map(design.calendar.show, ticks))

    for outer, (last_trained, test) in enumerate(_outer_folds(design, gap, longest), 1):
        if last_trained < start:
            lack = counted(start - last_trained, "hour" if is_hourly else "tick")
            raise RefusedError(f"no origin is left to train on; move history_from back by at least {lack}")
        yield fold(outer, None, last_trained, test)
        length = min(fold_ticks, (last_trained - start + 1 - gap) // (inner_folds + 1))
        if length <= 0:
            continue
        for inner in range(inner_folds):
            first = last_trained + 1 - (inner_folds - inner) * length
            yield fold(outer, inner + 1, first - gap, range(first, first + length))


def _outer_folds(design: Design, gap: int, longest: int) -> Iterator[tuple[int, Sequence[int]]]:
    """Yield each outer fold's last training origin and its test origins."""
    if (limit := design.selection_limit) is not None:
        # A holdout's models are chosen once, and even their training targets must end by its limit.
        yield limit - longest, design.schedule.origins
        return
    for offset in range(0, len(design.schedule.origins), design.rules.fold_origins):
        test = design.schedule.origins[offset : offset + design.rules.fold_origins]
        yield test[0] - gap, test
