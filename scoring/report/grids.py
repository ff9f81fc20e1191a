"""The figures that are made of cells, and so are drawn as tables: maps of strata and of ratios, and the calendar."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ledger.entries.schedules import Schedule
from ledger.study.rows import Column, Flags
from ledger.times import DAY, show_instant
from ledger.wording import listed

from ..core.analysis import Analysis
from ..core.attempts import STATUSES
from ..core.comparisons import Comparison
from ..core.families import gated_tests
from .report import Pair, Part

_SHADES = 1 / 1.5, 1 / 1.1, 1, 1.1, 1.5  # the ratios at which a cell's colour changes


class Cell(NamedTuple):
    gain: float | None  # the least, over the comparators
    pairs: int
    blocked: int  # the number of blocked tests that a gate reads


class Ratio(NamedTuple):
    """One model's loss over another's."""

    value: float
    is_clear: bool  # the interval of their difference leaves out 0

    @property
    def shade(self) -> int:
        """From 0 for a much smaller loss to 5 for a much larger one."""
        return bisect(_SHADES, self.value)


class Day(NamedTuple):
    status: str  # the commonest among its unscored keys, or "scored", or empty outside the study
    detail: str = ""


def strata_map(tests: Sequence[Comparison], analysis: Analysis) -> dict[str, list[Cell]]:
    """Return one candidate's cells by stratum, with one for each horizon in rising order.

    An endpoint at which it has no pair at all, as without quantiles, is no fault of any stratum and marks none.
    """
    given = {"point"} | {test.endpoint for test in tests if test.pairs}
    gated = gated_tests(tests, tests[0].candidate, analysis.design, analysis.strata, analysis.losses)
    blocked = Counter((t.stratum, t.horizon_hours) for t in gated if t.status == "blocked" and t.endpoint in given)
    points: dict[tuple[str, int | None], list[Comparison]] = {}
    for test in tests:
        if test.endpoint == "point":
            points.setdefault((test.stratum, test.horizon_hours), []).append(test)
    cells = {at: Cell(least_gain(each), min(t.pairs for t in each), blocked[at]) for at, each in points.items()}
    return {stratum: [cells[stratum, h] for h in sorted(analysis.design.horizons)] for stratum, _ in cells}


def pair_map(pairs: Sequence[Pair], models: Sequence[str]) -> dict[str, list[Ratio | None]]:
    """Return each model's loss over that of each other, or None where they share no key."""
    ratios = {}
    for pair in pairs:
        if pair.ratio:
            ratios[pair.model, pair.against] = Ratio(pair.ratio, _is_clear(pair))
            ratios[pair.against, pair.model] = Ratio(1 / pair.ratio, _is_clear(pair))
    return {model: [ratios.get((model, other)) for other in models] for model in models}


def series_map(parts: Sequence[Part], models: Sequence[str]) -> dict[str, list[Ratio | None]]:
    """Return each series with each model's relative skill on it."""
    ratios = {(p.series, p.model): Ratio(p.relative_skill, False) for p in parts if p.relative_skill is not None}
    return {
        str(part.series): [ratios.get((part.series, m)) for m in models] for part in parts if part.model == models[0]
    }


def _is_clear(pair: Pair) -> bool:
    return pair.low is not None and pair.high is not None and not pair.low <= 0 <= pair.high


def least_gain(tests: Sequence[Comparison]) -> float | None:
    """Return the least gain of these tests, or None if any has none, as against a comparator that makes no error."""
    gains = [test.gain for test in tests if test.gain is not None]
    return min(gains) if len(gains) == len(tests) else None


def calendar(status: Column, schedule: Schedule, due: Flags | None = None) -> Iterator[tuple[str, list[Day]]]:
    """Yield each month with its days, given a model's status by round and column. A day with no key due is empty."""
    first_day = schedule.calendar.instant(schedule.origins[0]) // DAY
    days = schedule.calendar.instant(np.array(schedule.origins))[:, None] // DAY - first_day
    cells = days * len(STATUSES) + status
    counts = np.bincount(cells.ravel() if due is None else cells[due], minlength=(days.max() + 1) * len(STATUSES))
    dated = (
        (show_instant((first_day + day) * DAY)[:10], row)
        for day, row in enumerate(counts.reshape(-1, len(STATUSES)).tolist())
    )
    for month, group in groupby(dated, lambda each: each[0][:7]):
        found = list(group)
        yield month, [Day("")] * (int(found[0][0][8:]) - 1) + [_day(date, row) for date, row in found]


def _day(date: str, counts: list[int]) -> Day:
    if not any(lost := counts[1:]):
        return Day("scored" if counts[0] else "")
    detail = listed(f"{count} {status}" for status, count in zip(STATUSES, counts, strict=True) if count)
    return Day(STATUSES[1 + lost.index(max(lost))], f"{date}: {detail}")
