"""The two figures that are made of cells, and so are drawn as tables: the map of strata, and the calendar."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.entries.schedules import Schedule
from ledger.study.rows import Column, Flags
from ledger.times import DAY, show_instant
from ledger.wording import listed

from ..core.attempts import STATUSES
from ..core.comparisons import Comparison
from ..core.methods import method_of


class Cell(NamedTuple):
    gain: float | None  # the least, over the comparators
    pairs: int
    blocked: int  # the number of blocked tests, of any endpoint


class Day(NamedTuple):
    status: str  # the commonest among its unscored keys, or "scored", or empty outside the study
    detail: str = ""


def strata_map(tests: Sequence[Comparison], design: Design, horizons: Sequence[int]) -> dict[str, list[Cell]]:
    """Return one candidate's cells by stratum, with one for each of `horizons`."""
    can_run = method_of(design).can_run
    cells: dict[tuple[str, int | None], list[Comparison]] = {}
    for test in tests:
        if can_run(test.endpoint, design.model_behind(test.comparator), test.horizon_hours):
            cells.setdefault((test.stratum, test.horizon_hours), []).append(test)
    strata = dict.fromkeys(stratum for stratum, _ in cells)
    return {stratum: [_cell(cells[stratum, horizon]) for horizon in horizons] for stratum in strata}


def _cell(tests: Sequence[Comparison]) -> Cell:
    point = [test for test in tests if test.endpoint == "point"]
    return Cell(least_gain(point), min(test.pairs for test in point), sum(test.status == "blocked" for test in tests))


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
