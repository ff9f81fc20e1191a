"""What keeps a committed row from being scored, as far as the row itself can tell."""

from typing import NamedTuple

import numpy as np

from ledger.kinds.forecasts import ABSTAINED, FAILED
from ledger.kinds.studies import Design
from ledger.rows.columns import Flags, Ints, Rows, is_stated
from ledger.times import HOUR


class Fault(NamedTuple):
    status: str
    reason: str


def first_faults(rows: Rows, design: Design) -> tuple[list[Fault], Ints]:
    """The faults in order of precedence, and for each row the place of its first, or -1."""
    origins = rows.origins(design) * HOUR
    vintages = rows.stated["vintage_id"]
    price, quantiles = rows.values[:, 0], rows.values[:, 1:]
    found: dict[Fault, Flags] = {
        Fault("failed", "declared by the team"): rows.marks == FAILED,
        Fault("abstained", "declared by the team"): rows.marks == ABSTAINED,
        Fault("ineligible", "input_available_at is after the origin"): rows.stated["input_available_at"]
        > origins,
        Fault("ineligible", "selection_data_through is after the origin"): (
            rows.stated["selection_data_through"] > origins
        ),
        Fault("ineligible", "vintage_id is not the study's series"): (
            is_stated(vintages) & (vintages != design.plan.series)
        ),
        Fault("failed", "the price is not finite and positive"): ~(np.isfinite(price) & (price > 0)),
        Fault("failed", "a quantile is not finite and positive"): _in_row(
            np.isinf(quantiles) | (quantiles <= 0)
        ),
        Fault("failed", "the quantiles descend"): _in_row(quantiles < np.fmax.accumulate(quantiles, axis=1)),
    }
    return list(found), np.select(list(found.values()), list(range(len(found))), -1)


def _in_row(flags: Flags) -> Flags:
    return np.asarray(flags.any(axis=1))
