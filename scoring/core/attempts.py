"""The status of every planned attempt, and the forecasts of those that are scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.study.faults import Fault, first_faults, lateness
from ledger.study.history import Commit
from ledger.study.rows import UNITS, Flags, Floats, Ints, Rows, unpack

from .losses import Forecast
from .observations import Observations

STATUSES = ("scored", "failed", "abstained", "missing", "ineligible")
NO_OUTCOME = Fault("ineligible", "the close at the origin or the target is absent")
_NOT_COMMITTED = Fault("missing", "nothing was committed")
NO_BAR = Fault("missing", "the bar that it repeats is absent")


@dataclass(frozen=True)
class Standing:
    """A model's standing attempts, the one that counts at each key, and what is known of each without its outcome."""

    rows: Rows
    faults: list[Fault]
    first_fault: Ints  # a place in `faults`, or -1
    late_by: Ints
    unproven: Flags  # not cosigned by its deadline by the study's own quorum
    untrusted: Flags  # likewise, by the reader's quorum
    stamped: Flags

    @classmethod
    def of(cls, commits: Sequence[Commit], design: Design) -> "Standing":
        """Pick the standing attempts from one model's commits, which must be oldest first."""
        rows = unpack([commit.attempts for commit in commits], design)
        facts = np.array([commit[1:] for commit in commits], np.int64).reshape(-1, len(Commit._fields) - 1)
        facts = facts.repeat([commit.attempts.row_count for commit in commits], axis=0)
        if design.by_round:  # a cosignature outweighs the log's own clock
            facts[:, 0] = np.minimum(facts[:, 0], facts[:, Commit._fields.index("witnessed_at") - 1])
        standing = _standing(rows, lateness(rows, design, facts[:, 0]) > 0)
        rows, (logged_at, opened, *seen_at) = rows.take(standing), facts[standing].T
        seen_late = np.array(seen_at) > design.keys.deadline_of(rows.keys)
        unproven, untrusted, unstamped = (rows.marks == VALUED) & seen_late
        faults, first = first_faults(rows, design, logged_at, opened)
        return cls(rows, faults, first, lateness(rows, design, logged_at), unproven, untrusted, ~unstamped)


@dataclass(frozen=True)
class Predictions:
    """One model's attempts, by round and horizon. A forecast is NaN unless its attempt is scored."""

    status: NDArray[np.int8]  # a place in STATUSES
    faults: Sequence[Fault]
    first_fault: NDArray[np.int32]  # a place in `faults`, or -1
    forecast: Forecast
    unproven: Flags  # not cosigned by its deadline by the study's own quorum
    untrusted: Flags  # likewise, by the reader's quorum

    @property
    def scored(self) -> Flags:
        return np.asarray(self.status == 0)


def committed_predictions(standing: Standing, design: Design, observed: Observations, outcomes: Floats) -> Predictions:
    """Return a model's predictions at every key of a study, on the scale of the target's transform."""
    rows, faults = standing.rows, [*standing.faults, _NOT_COMMITTED]
    places = np.full(outcomes.shape, len(faults) - 1)
    places.flat[rows.keys] = standing.first_fault
    values = np.full((outcomes.size, design.values_per_key), np.nan)
    values[rows.keys] = rows.values
    transformed = observed.on_scale(values.reshape(*outcomes.shape, -1))
    if (are_returns := rows.states(UNITS)).any():  # they are on that scale as they were given
        transformed[np.divmod(rows.keys[are_returns], outcomes.shape[1])] = rows.values[are_returns]
    unproven, untrusted = np.zeros((2, *outcomes.shape), bool)
    unproven.flat[rows.keys], untrusted.flat[rows.keys] = standing.unproven, standing.untrusted
    forecast = Forecast(transformed[..., 0], transformed[..., 1:], design.levels)
    return replace(_settle(faults, places, forecast, outcomes), unproven=unproven, untrusted=untrusted)


def derived_predictions(forecast: Forecast, outcomes: Floats) -> Predictions:
    """Return a baseline's predictions. It misses a key only where a value that it reads is absent."""
    return _settle([NO_BAR], np.where(np.isnan(forecast.point), 0, -1), forecast, outcomes)


def _standing(rows: Rows, late: Flags) -> Ints:
    """Return the place of each key's standing row. A retry of a failure replaces it only if it came on time."""
    _, first = np.unique(rows.keys, return_index=True)
    _, from_the_end = np.unique(rows.keys[::-1], return_index=True)
    last = len(rows) - 1 - from_the_end
    return np.where(late[last], first, last)


def _settle(faults: list[Fault], places: Ints, forecast: Forecast, outcomes: Floats) -> Predictions:
    """Give each key its status. `places` has its first fault, or -1, but an absent outcome comes before them all."""
    faults = [*faults, NO_OUTCOME]
    places = np.where(np.isnan(outcomes), len(faults) - 1, places)
    status = np.array([*(STATUSES.index(fault.status) for fault in faults), 0], np.int8)[places]
    point = np.where(places < 0, forecast.point, np.nan)
    quantiles = np.where((places < 0)[..., None], forecast.quantiles, np.nan)
    nowhere = np.zeros(outcomes.shape, bool)
    return Predictions(
        status, faults, places.astype(np.int32), Forecast(point, quantiles, forecast.levels), nowhere, nowhere
    )
