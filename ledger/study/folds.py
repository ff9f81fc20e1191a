"""Nested, expanding walk-forward folds, so that a team trains on what the baselines train on."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from ledger.entries.design import Design
from ledger.entries.terms import WARM_UP_HOURS
from ledger.errors import RefusedError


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
    start, longest = design.history_start + WARM_UP_HOURS, max(design.horizons)
    gap = max(design.training_gap, longest)  # version 1 admits a shorter one, whose training targets would leak

    def fold(outer: int, inner: int | None, last_trained: int, test: Sequence[int]) -> Fold:
        ticks = start, last_trained, last_trained + longest, test[0], test[-1]
        return Fold(outer, inner, *map(design.calendar.show, ticks))

    for outer, (last_trained, test) in enumerate(_outer_folds(design, gap, longest), 1):
        if last_trained < start:
            raise RefusedError(
                f"no origin is left to train on; move history_from back by at least {start - last_trained:,} hours"
            )
        yield fold(outer, None, last_trained, test)
        length = min(design.rules.fold_origins, (last_trained - start + 1 - gap) // (inner_folds + 1))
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
