"""The status of every planned attempt, and the returns that the scored ones predict."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ledger.kinds.forecasts import ROW_FIELDS, Attempts
from ledger.kinds.studies import Design
from ledger.rows.columns import Flags, Floats, Ints, Rows, unpack
from ledger.rows.faults import Fault, first_faults

from .market import Market, log_return

STATUSES = ("scored", "failed", "abstained", "missing", "ineligible")
_NO_OUTCOME = Fault("ineligible", "the close at the origin or the target is absent")
_NOT_COMMITTED = Fault("missing", "nothing was committed")
_NO_BAR = Fault("missing", "the bar that it repeats is absent")


@dataclass(frozen=True)
class Predictions:
    """One model's attempts, by origin and horizon. Returns are NaN unless the attempt is scored."""

    status: NDArray[np.int8]  # a place in STATUSES
    reasons: Counter[Fault]
    returns: Floats
    quantiles: Floats  # with a last axis of levels
    committed: int = 0
    used_defaults: int = 0

    @property
    def scored(self) -> Flags:
        return np.asarray(self.status == 0)


def committed_predictions(
    packed: Sequence[Attempts], design: Design, market: Market, outcomes: Floats
) -> Predictions:
    rows = _standing(unpack(packed, design))
    row_faults, first = first_faults(rows, design)
    faults = [*row_faults, _NOT_COMMITTED]
    places = np.full(outcomes.size, len(faults) - 1)
    places[rows.keys] = first
    for row in np.flatnonzero(rows.states("reason") & (first >= 0)):
        status, reason = faults[first[row]]
        places[rows.keys[row]] = len(faults)
        faults.append(Fault(status, f"{reason}: {rows.stated['reason'][row]}"))
    prices = np.full((outcomes.size, rows.values.shape[1]), np.nan)
    prices[rows.keys] = rows.values
    returns = log_return(prices.reshape(*outcomes.shape, -1), market.closes[market.origins, None, None])
    provenance = [rows.states(field) for field in ROW_FIELDS if field != "reason"]
    return _settle(
        faults,
        places.reshape(outcomes.shape),
        returns,
        outcomes,
        committed=len(rows),
        used_defaults=int((~np.all(provenance, axis=0)).sum()),
    )


def derived_predictions(returns: Floats, quantile_offsets: Floats, outcomes: Floats) -> Predictions:
    point = returns[..., None]
    together = np.concatenate([point, point + quantile_offsets], axis=2)
    return _settle([_NO_BAR], np.where(np.isnan(returns), 0, -1), together, outcomes)


def _standing(rows: Rows) -> Rows:
    """Each key's last row. The log admits a second only after a declared failure."""
    _, from_the_end = np.unique(rows.keys[::-1], return_index=True)
    return rows.take(len(rows) - 1 - from_the_end)


def _settle(
    faults: list[Fault], places: Ints, returns: Floats, outcomes: Floats, **counts: int
) -> Predictions:
    """`places` gives each key's first fault, or -1. An absent outcome comes before them all."""
    faults = [*faults, _NO_OUTCOME]
    places = np.where(np.isnan(outcomes), len(faults) - 1, places)
    reasons = Counter[Fault]()
    for fault, count in zip(
        faults, np.bincount(places[places >= 0], minlength=len(faults)).tolist(), strict=True
    ):
        reasons[fault] += count
    status = np.array([*(STATUSES.index(fault.status) for fault in faults), 0], np.int8)[places]
    returns = np.where((places < 0)[..., None], returns, np.nan)
    return Predictions(status, +reasons, returns[..., 0], returns[..., 1:], **counts)
