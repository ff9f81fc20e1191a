"""Comparing a dataset's outcomes with a table of the reader's own."""

import math

import msgspec
import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct
from ledger.ingest.observed import Observed
from ledger.ingest.prices.auditing import TYPICAL_SHARE, Absent
from ledger.ingest.revisions import Held, find_shift
from ledger.study.outcomes import Logged
from ledger.times import show_instant
from ledger.wording import counted, quoted

_MOST_SHOWN = 5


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
