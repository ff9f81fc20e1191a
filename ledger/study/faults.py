"""What keeps a committed row from being scored."""

from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.entries.forecasts import ABSTAINED, FAILED
from ledger.entries.sealing import Opened
from ledger.study.rows import TIME_FIELDS, UNITS, Column, Flags, Ints, Rows, unpack


class Fault(NamedTuple):
    status: str
    reason: str


LATE = Fault("ineligible", "logged after the deadline")
SEALED = Fault("missing", "sealed and not revealed")
BROKEN = Fault("failed", "revealed, but does not open")
ON_TIME = "It is on time: the log's clock says otherwise, but the study's quorum cosigned it by the deadline."


def lateness(rows: Rows, design: Design, logged_at: Ints | int) -> Ints:
    """Return how many microseconds each row came after its deadline, or 0. Only a live study has deadlines."""
    if not design.is_live:
        return np.zeros(len(rows), np.int64)
    return np.maximum(logged_at - design.keys.deadline_of(rows.keys), 0)


def first_faults(
    rows: Rows, design: Design, logged_at: Ints | int, opened: Column | Opened = Opened.YES, flaws: Column | None = None
) -> tuple[list[Fault], Column]:
    """Return the possible faults in order of precedence, and the place in that list of each row's first, or -1.

    `flaws` are those of `flaws_of`, if they are known.
    """
    faults = list(_own_faults(unpack([], design), design))
    first = (flaws_of(rows, design) if flaws is None else flaws).astype(np.uint8)  # so that -1 ranks last
    is_late = lateness(rows, design, logged_at) > 0
    for fault, applies in {LATE: is_late, SEALED: opened == Opened.SEALED, BROKEN: opened == Opened.BROKEN}.items():
        np.minimum(first, faults.index(fault), out=first, where=applies)
    return faults, first.view(np.int8)


def flaws_of(rows: Rows, design: Design) -> Column:
    """Return the place of each row's first fault, or -1, if it were on time and opened."""
    first = np.full(len(rows), -1, np.int8)
    for place, applies in reversed([*enumerate(_own_faults(rows, design).values())]):
        if np.any(applies):
            first[applies] = place
    return first


def _own_faults(rows: Rows, design: Design) -> dict[Fault, Flags | bool]:
    target, allowed = design.target, design.target.forecasts
    values = rows.values
    if (are_returns := rows.states(UNITS)).any():  # any finite return makes a positive price
        values = np.where(are_returns[:, None] & np.isfinite(values), 1.0, values)
    point, *quantiles = values.T
    other_vintage = rows.states("vintage_id")
    if other_vintage.any():
        other_vintage &= rows.column("vintage_id") != design.dataset
    bad_quantile, descending, highest = (
        np.zeros(len(rows), bool),
        np.zeros(len(rows), bool),
        np.full(len(rows), -np.inf),
    )
    # NaN means that it was not given, which will do unless the loss needs it.
    for quantile, given in zip(quantiles, rows.values.T[1:], strict=True):
        bad_quantile |= ~(allowed.admits(quantile) | (np.isnan(quantile) & design.needs_point))
        if not design.by_round:
            descending |= given < highest
            highest = np.fmax(highest, given)
    return {
        Fault("failed", "declared by the team"): rows.marks == FAILED,
        Fault("abstained", "declared by the team"): rows.marks == ABSTAINED,
        LATE: False,
        **_read_too_late(rows, design),
        Fault("ineligible", "vintage_id is not the study's series"): other_vintage,
        SEALED: False,
        BROKEN: False,
        Fault("failed", f"the {target.noun} is not {allowed.words}"): ~(
            allowed.admits(point) | (np.isnan(point) & (not design.needs_point))
        ),
        Fault("failed", f"a quantile is not {allowed.words}"): bad_quantile,
        Fault("failed", "the quantiles descend"): descending,
    }


def _read_too_late(rows: Rows, design: Design) -> dict[Fault, Flags | bool]:
    inputs, selection = TIME_FIELDS
    limit = design.selection_limit
    late_input: Flags | bool = False
    late_selection = late_input
    if limit is not None or rows.stated.keys() & {*TIME_FIELDS}:  # a time that is not stated is the origin's
        origins = design.calendar.end(design.keys.origin_of(rows.keys))
        through = np.where(rows.states(selection), rows.column(selection), origins)
        late_input = rows.column(inputs) > origins
        late_selection = through > (origins if limit is None else design.calendar.instant(limit))
    latest = "the origin" if limit is None else design.calendar.show(limit)
    return {
        Fault("ineligible", f"{inputs} is after the origin"): late_input,
        Fault("ineligible", f"{selection} is after {latest}"): late_selection,
    }


def runs_of(rounds: Ints) -> tuple[Ints, Ints]:
    """Return the place in `rounds` at which each run of consecutive ones starts, and its length. They must rise.

    >>> runs_of(np.array([0, 1, 2, 7, 9, 10]))
    (array([0, 3, 4]), array([3, 1, 2]))
    """
    starts = np.flatnonzero(np.diff(rounds, prepend=-2) > 1)
    return starts, np.diff(starts, append=len(rounds))
