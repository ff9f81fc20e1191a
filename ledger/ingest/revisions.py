"""A table's outcomes beside those that a dataset already holds: what differs, what looks misread, and audits."""

import math
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct
from ledger.ingest.observations import Observed
from ledger.ingest.prices.auditing import TYPICAL_SHARE, Absent
from ledger.ingest.prices.plausibility import LOOK_BACK, find_jumps
from ledger.study.outcomes import Logged
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import DAY, HOUR, show_duration, show_instant
from ledger.wording import counted, quoted

_FEWEST_SHIFTED = 5  # different values, since counts often repeat
_SAMPLE = 2000  # values by which a shift is judged
_MOST_SHOWN = 5


class Held(NamedTuple):
    """What the ledger has for each value of a table."""

    newest: Floats  # NaN if it has nothing
    entries: Ints  # of the newest, or -1
    was_logged: Flags  # this very value, at any time
    is_in_table: Flags  # for each logged value instead: whether the table has one in its place

    @classmethod
    def of(cls, table: Observed, logged: Logged) -> "Held":
        """`logged` must number its series as the table does."""
        times, width = distinct(table.instants), len(table.series)
        cells = np.searchsorted(times, table.instants) * width + table.series_places
        wanted = np.searchsorted(times, logged.instants) * width + logged.series_places
        places = np.searchsorted(cells, wanted).clip(max=len(table) - 1)
        is_in_table = (cells[places] == wanted) & (table.instants[places] == logged.instants)
        newest, was_logged = np.full(len(table), -1), np.zeros(len(table), bool)
        np.maximum.at(newest, places[is_in_table], np.flatnonzero(is_in_table))
        was_logged[places[is_in_table & (table.values[places] == logged.values)]] = True
        return cls(
            np.append(logged.values, np.nan)[newest], np.append(logged.entries, -1)[newest], was_logged, is_in_table
        )


def context_of(step: int) -> int:
    """Return how far around a table the logged values serve as evidence."""
    return max(min(LOOK_BACK * step, 30 * DAY), 2 * step)


def find_shift(table: Observed, held: Held, logged: Logged, step: int) -> str | None:
    """Describe how a table's revisions are logged values at other times, as a wrong label or zone makes them."""
    known = held.entries >= 0
    differing = np.flatnonzero(known & (held.newest != table.values))
    if len(differing) < max(_FEWEST_SHIFTED, known.sum() / 5):
        return None
    sample = table.take(differing[:: -(-len(differing) // _SAMPLE)])
    logged = logged.take(np.isin(logged.values, sample.values))
    for distance in (step, *range(HOUR, 15 * HOUR if step < DAY else 0, HOUR)):
        for shift in (distance, -distance):
            there = Held.of(replace(sample, instants=sample.instants + shift), logged).was_logged
            if there.mean() >= 0.75 and len(distinct(sample.values[there])) >= _FEWEST_SHIFTED:
                return (
                    f"its values are those that the ledger has {show_duration(distance)} "
                    f"{'later' if shift > 0 else 'earlier'}, first for {sample.show(int(there.argmax()))}. Check "
                    "--label and --timezone"
                )
    return None


def doubt_closes(table: Observed, held: Held, logged: Logged, step: int) -> dict[int, str]:
    """Return, by instant, each close that jumps implausibly, or that is the first not to be positive."""
    return {int(table.instants[row]): text for row, text in doubted_rows(table, held, logged, step).items()}


def doubted_rows(table: Observed, held: Held, logged: Logged, step: int, *, whole: bool = False) -> dict[int, str]:
    """Return what `doubt_closes` does, by place in the table. `whole` is as in `find_jumps`."""
    own = len(table)
    series, instants, values = (
        np.append(getattr(table, name), getattr(logged, name)[::-1]) for name in ("series_places", "instants", "values")
    )
    is_logged = np.append(held.newest == table.values, np.ones(len(logged.values), bool))
    order = np.lexsort((instants, series))  # which is stable, so a table's value comes first and then the newest
    order = order[np.append(True, (np.diff(series[order]) != 0) | (np.diff(instants[order]) != 0))]
    doubts, unit = {}, min(step, HOUR)
    for rows in np.split(order, np.flatnonzero(np.diff(series[order])) + 1):
        is_new, is_positive = (rows < own) & ~is_logged[rows], values[rows] > 0
        if not is_positive.all():
            # Some markets do go negative. One that has done so before is not held to the checks of a price.
            if is_new[~is_positive].all():
                for row in rows[~is_positive].tolist():
                    doubts[row] = f"the close {values[row]:g} of {table.show(row)} is not positive"
        elif is_new.any() and len(distinct(ticks := instants[rows] // unit)) == len(rows):
            for tick, beside in find_jumps(ticks, values[rows], is_logged[rows], is_new, whole=whole).items():
                row, other = rows[np.searchsorted(ticks, [tick, beside])].tolist()
                doubts[row] = (
                    f"the close {values[row]:g} of {table.show(row)} is {values[row] / values[other]:,.3g} times the "
                    f"{values[other]:g} at {show_instant(instants[other])}, a move that its history makes implausible"
                )
    return doubts


class Disagreement(msgspec.Struct, frozen=True):
    series: str
    time: str
    ledger: float
    file: float
    basis_points: float  # 10,000 × (ledger − file) ÷ the larger of their sizes


class DatasetAudit(msgspec.Struct, frozen=True):
    dataset: str
    study: str | None  # whose standing values were compared; without one, the newest were
    compared: int
    series: int
    first: str
    last: str
    median_basis_points: float  # of the differences' sizes
    tolerance: float
    beyond_tolerance: int
    worst: tuple[Disagreement, ...]
    revised: int  # compared values for which the ledger has had another
    ledger_lacks: Absent
    file_lacks: Absent
    attention: tuple[str, ...]


def audit_dataset(
    name: str, study: str | None, table: Observed, logged: Logged, step: int, tolerance: float
) -> DatasetAudit:
    """Compare logged values with a table's, in the table's series. Raises RefusedError if nothing overlaps."""
    if not 0 <= tolerance < math.inf:
        raise RefusedError("--tolerance must be a number of basis points, from 0 up")
    held = Held.of(table, logged)
    if not (known := held.entries >= 0).any():
        raise RefusedError(
            f"nothing overlaps: {study or name} has none of its values, of which the first is {table.show(0)}. Use a "
            "file that has some of the same series and times"
        )
    both, ours = table.take(known), held.newest[known]
    larger = np.maximum(abs(ours), abs(both.values))
    points = 1e4 * np.subtract(*np.array([ours, both.values]) / np.where(larger > 0, larger, 1))
    sizes = abs(points)
    beyond, median = int((sizes > tolerance).sum()), float(np.median(sizes))
    logged_table = Observed(table.series, logged.series_places, logged.instants, logged.values)
    ledger_lacks = _absent(table.take(~known), logged_table)
    oldest = Held.of(both, logged.take(slice(None, None, -1))).newest
    shift = find_shift(table, held, logged, step)
    findings = {
        f"The file is shifted: {shift}. If it is read rightly, the ledger's dataset is off.": shift,
        f"The two differ by more than {tolerance:g} basis points in {counted(beyond, 'value')}.": beyond,
        f"The values typically differ by {median:,.1f} basis points, and small changes to many values can decide a "
        "verdict.": median > TYPICAL_SHARE * tolerance,
        f"Inside its own span, the ledger lacks {counted(ledger_lacks.inside, 'value')} that the file has.": (
            ledger_lacks.inside
        ),
    }
    worst = [at for at in np.argsort(-sizes, kind="stable")[:_MOST_SHOWN].tolist() if sizes[at]]
    return DatasetAudit(
        dataset=name,
        study=study,
        compared=len(both),
        series=len(distinct(both.series_places)),
        first=show_instant(both.instants[0]),
        last=show_instant(both.instants[-1]),
        median_basis_points=median,
        tolerance=tolerance,
        beyond_tolerance=beyond,
        worst=tuple(
            Disagreement(
                both.series[both.series_places[at]],
                show_instant(both.instants[at]),
                *(float(column[at]) for column in (ours, both.values, points)),
            )
            for at in worst
        ),
        revised=int((oldest != ours).sum()),
        ledger_lacks=ledger_lacks,
        file_lacks=_absent(logged_table.take(~held.is_in_table), table),
        attention=tuple(text for text, holds in findings.items() if holds),
    )


def _absent(lacking: Observed, side: Observed) -> Absent:
    """Count the places that one side lacks, inside the span of its own times and outside it."""
    cells = np.unique(np.stack([lacking.instants, lacking.series_places], axis=1), axis=0)
    inside = cells[(cells[:, 0] >= side.instants.min()) & (cells[:, 0] <= side.instants.max())]
    shown = (f"{quoted(side.series[place])} at {show_instant(at)}" for at, place in inside[:_MOST_SHOWN].tolist())
    return Absent(len(inside), len(cells) - len(inside), tuple(shown))
