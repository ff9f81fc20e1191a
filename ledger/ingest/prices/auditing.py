"""Comparing a series' standing closes with a source of the reader's own."""

import math

import msgspec
import numpy as np

from ledger.entries.outcomes import SERIES, Closes, Series
from ledger.entries.state import State
from ledger.errors import RefusedError
from ledger.ingest.prices.shifts import Shift, find_shift
from ledger.study.logged_closes import as_columns, basis_points
from ledger.study.rows import Floats, Ints
from ledger.times import show_hour
from ledger.wording import counted

DEFAULT_TOLERANCE = 50.0  # basis points
# Shares of the tolerance that the median difference may reach, in a long comparison and in any fortnight of one.
# At the default they are 10 and 15 bp. Between a USD and a USDT market the medians were 6.6 and at most 14.
TYPICAL_SHARE, _FORTNIGHT_SHARE = 0.2, 0.3
_FORTNIGHT, _LONG = 336, 2000  # bars
_MOST_SHOWN = 5


class Difference(msgspec.Struct, frozen=True):
    closed_at: str
    ledger: float
    file: float
    basis_points: float  # 10,000 × ln(ledger ÷ file)


class Absent(msgspec.Struct, frozen=True):
    """Bars that one side lacks, inside the span from its first close to its last, and outside it."""

    inside: int
    outside: int
    first_inside: tuple[str, ...]


class Audit(msgspec.Struct, frozen=True):
    series: str
    compared: int
    first_close: str
    last_close: str
    median_basis_points: float  # of the differences' sizes, as is the next
    p99_basis_points: float
    tolerance: float
    beyond_tolerance: int
    worst: tuple[Difference, ...]
    ledger_lacks: Absent
    file_lacks: Absent
    shift: Shift | None
    attention: tuple[str, ...]


def audit_series(state: State, name: str, closes: Closes, tolerance: float = DEFAULT_TOLERANCE) -> Audit:
    """Compare the series `name` in a verified state with `closes`. `tolerance` is in basis points.

    Raises RefusedError if the series is unknown, or if the two share no hour.
    """
    if not 0 <= tolerance < math.inf:
        raise RefusedError("--tolerance must be a number of basis points, from 0 up")
    series = Series(state, name)
    logged_hours, logged = as_columns(series.standing(0, SERIES.require(state, name).body.last_hour))
    own_hours, own = as_columns(dict(sorted(closes.items())))
    hours, in_ledger, in_file = np.intersect1d(logged_hours, own_hours, assume_unique=True, return_indices=True)
    if not len(hours):
        raise RefusedError(
            f"nothing overlaps: the series {name} runs {_span(logged_hours)}, and the file {_span(own_hours)}. "
            "Use a file that has some of the same hours"
        )
    ours, theirs = logged[in_ledger], own[in_file]
    points = basis_points(ours, theirs)
    sizes = abs(points)
    worst = [place for place in np.argsort(-sizes, kind="stable")[:_MOST_SHOWN] if sizes[place]]
    beyond, ledger_lacks = int((sizes > tolerance).sum()), _absent(logged_hours, own_hours)
    shift = find_shift(series, own_hours, own)
    return Audit(
        series=name,
        compared=len(hours),
        first_close=show_hour(hours[0]),
        last_close=show_hour(hours[-1]),
        median_basis_points=float(np.median(sizes)),
        p99_basis_points=float(np.quantile(sizes, 0.99)),
        tolerance=tolerance,
        beyond_tolerance=beyond,
        worst=tuple(Difference(show_hour(hours[i]), float(ours[i]), float(theirs[i]), float(points[i])) for i in worst),
        ledger_lacks=ledger_lacks,
        file_lacks=_absent(own_hours, logged_hours),
        shift=shift,
        attention=_attention(shift, beyond, tolerance, ledger_lacks) + _typical_difference(hours, sizes, tolerance),
    )


def _typical_difference(hours: Ints, sizes: Floats, tolerance: float) -> tuple[str, ...]:
    """Report a median difference that is too large, overall or in a fortnight, though each bar may be tolerable."""
    width = min(len(sizes), _FORTNIGHT)
    starts = np.append(np.arange(0, len(sizes) - width, 24), len(sizes) - width)
    medians = np.median(sizes[starts[:, None] + np.arange(width)], axis=1)
    worst = int(starts[medians.argmax()])
    stretches = [(slice(worst, worst + width), _FORTNIGHT_SHARE * tolerance)]
    if len(sizes) >= _LONG:
        stretches.insert(0, (slice(None), TYPICAL_SHARE * tolerance))
    for bars, limit in stretches:
        if (median := np.median(sizes[bars])) > limit:
            return (
                f"The closes typically differ by {median:,.1f} basis points {_span(hours[bars])}. That median should "
                f"be at most {limit:g}, because small changes to many closes can decide a verdict.",
            )
    return ()


def _span(hours: Ints) -> str:
    return f"from {show_hour(hours[0])} to {show_hour(hours[-1])}" if len(hours) else "over no hour"


def _absent(held: Ints, others: Ints) -> Absent:
    lacking = np.setdiff1d(others, held, assume_unique=True)
    inside = lacking[(lacking > held[0]) & (lacking < held[-1])]
    return Absent(len(inside), len(lacking) - len(inside), tuple(map(show_hour, inside[:_MOST_SHOWN])))


def _attention(shift: Shift | None, beyond: int, tolerance: float, ledger_lacks: Absent) -> tuple[str, ...]:
    found = []
    if shift:
        found.append(shift.describe("The file's closes") + ". If the file is read rightly, the ledger's series is off.")
    if beyond:
        found.append(f"The closes differ by more than {tolerance:g} basis points in {counted(beyond, 'bar')}.")
    if ledger_lacks.inside:
        found.append(f"Inside its own span, the ledger lacks {counted(ledger_lacks.inside, 'bar')} that the file has.")
    return tuple(found)
