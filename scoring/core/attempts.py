"""The status of every planned attempt, and the forecasts of those that are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ledger.entries.design import Design
from ledger.entries.forecasts import FAILED, VALUED
from ledger.study.faults import BROKEN, SEALED, Fault, first_faults, lateness
from ledger.study.rows import UNITS, Column, Flags, Floats, Ints, Rows

from .losses import Forecast
from .observations import Observations

if TYPE_CHECKING:  # `compare` reads no ledger, and need not load its store
    from ledger.study.commits import Commits
    from ledger.study.history import History

STATUSES = ("scored", "failed", "abstained", "missing", "ineligible")
NO_OUTCOME = Fault("ineligible", "the close at the origin or the target is absent")
_NOT_COMMITTED = Fault("missing", "nothing was committed")
NO_BAR = Fault("missing", "the bar that it repeats is absent")


@dataclass(frozen=True)
class Standing:
    """A model's standing attempts, the one that counts at each key, and what is known of each without its outcome."""

    rows: Rows
    faults: list[Fault]
    first_fault: Column  # a place in `faults`, or -1
    late_by: Ints
    unproven: Flags  # not cosigned by its deadline by the study's own quorum
    untrusted: Flags  # likewise, by the reader's quorum
    stamped: Flags
    unopened: Flags  # it did not open, or for a candidate another attempt that might stand did not
    contested_keys: Ints  # at which the proofs leave several attempts that might stand
    versions: Rows  # those of them that are opened forecasts

    @property
    def sealed_keys(self) -> Ints:
        """The keys whose standing attempt is still sealed."""
        return np.asarray(self.rows.keys[self.first_fault == self.faults.index(SEALED)])

    @property
    def opened_keys(self) -> Ints:
        """The keys at which it has a forecast that counts, and that can be read."""
        return np.asarray(self.rows.keys[self.first_fault < 0])

    @property
    def forecast_keys(self) -> Ints:
        """The keys at which it made a forecast that counts, or one that is not opened."""
        return np.asarray(self.rows.keys[(self.first_fault < 0) | self.unopened])

    @classmethod
    def of(cls, commits: "Commits", design: Design, loss: Callable[[Rows], Floats] | None = None) -> "Standing":
        """Pick the standing attempts from one model's commits.

        `loss` gives each row's primary loss. It chooses where the proofs leave several attempts that might stand.
        """
        rows, flaws, deadlines = commits.rows, commits.flaws, design.keys.deadline_of(commits.rows.keys)
        logged_at, witnessed_at, opened = map(commits.by_row, (commits.logged_at, commits.witnessed_at, commits.opened))
        unproven, is_champion = deadlines < witnessed_at, commits.model == design.champion
        untrusted, unstamped = (deadlines < commits.by_row(each) for each in (commits.trusted_at, commits.stamped_at))
        if design.needs_proof:
            is_rescued = (logged_at > deadlines) & ~unproven
            logged_at = np.minimum(logged_at, witnessed_at)  # a cosignature outweighs the log's own clock
            is_late = (logged_at > deadlines) & (rows.marks == VALUED)
            # The operator could date every entry late, and then log only the cosignatures that turned out to suit.
            if is_rescued.any() and is_late.any():
                if is_champion:
                    unproven = unproven | is_rescued
                else:
                    logged_at = np.where(is_late, deadlines, logged_at)
        late_by = lateness(rows, design, logged_at)
        standing, hidden, in_doubt = _last_on_time(rows.keys, late_by > 0), rows.keys[:0], rows.keys[:0]
        versions = rows.take(slice(0))
        if loss and design.needs_proof and len(contested := _contested(rows.keys, late_by > 0, unproven)):
            rivals = rows.take(contested)
            faults, first = first_faults(rivals, design, logged_at[contested], opened[contested])
            # One that is not opened never displaces one that is, or a team could bury each bad forecast under it.
            harm = np.where(first < 0, loss(rivals), np.nan) * (-1 if is_champion else 1)
            if not is_champion:
                hidden = rivals.keys[_is_unopened(faults, first)]
            order = np.lexsort((np.where(np.isnan(harm), -np.inf, harm), rivals.keys))
            standing[np.searchsorted(rows.keys[standing], rivals.keys[order])] = contested[order]  # the last one stays
            unproven[contested], in_doubt, versions = True, rivals.keys, rivals.take(first < 0)
        kept = slice(None) if len(standing) == len(rows) and (np.diff(standing) > 0).all() else standing  # no copy
        late_by = late_by[kept] if late_by.any() else np.broadcast_to(np.int64(0), len(standing))
        rows, flaws = rows.take(kept), None if flaws is None else flaws[kept]
        faults, first = first_faults(rows, design, logged_at[kept], opened[kept], flaws)
        unproven, untrusted, unstamped = (
            (rows.marks == VALUED) & each[kept] for each in (unproven, untrusted, unstamped)
        )
        unopened = _is_unopened(faults, first)
        unopened[np.searchsorted(rows.keys, hidden)] = True
        return cls(rows, faults, first, late_by, unproven, untrusted, ~unstamped, unopened, in_doubt, versions)


@dataclass(frozen=True)
class Predictions:
    """One model's attempts, by round and horizon. A forecast is NaN unless its attempt is scored."""

    status: NDArray[np.int8]  # a place in STATUSES
    faults: Sequence[Fault]
    first_fault: NDArray[np.int8]  # a place in `faults`, or -1
    make_forecast: Callable[[], Forecast]
    unproven: Flags  # not cosigned by its deadline by the study's own quorum
    untrusted: Flags  # likewise, by the reader's quorum
    unopened: Flags

    @property
    def forecast(self) -> Forecast:
        """In a large study it is worked out at each reading, so a loop should read it once."""
        return self.make_forecast()

    def kept(self) -> "Predictions":
        """Return the same predictions, with the forecast worked out once."""
        forecast = self.forecast
        return replace(self, make_forecast=lambda: forecast)

    @property
    def scored(self) -> Flags:
        return np.asarray(self.status == 0)


def committed_predictions(standing: Standing, design: Design, observed: Observations, outcomes: Floats) -> Predictions:
    """Return a model's predictions at every key of a study, on the scale of the target's transform."""
    rows, faults = standing.rows, [*standing.faults, _NOT_COMMITTED]

    def at_every_key(column: Column, absent: float) -> Column:
        if len(rows) < outcomes.size:
            given, column = column, np.full((outcomes.size, *column.shape[1:]), absent, column.dtype, order="F")
            column[rows.keys] = given
        return np.asfortranarray(column).reshape(*outcomes.shape, *column.shape[1:])  # a loss reads level by level

    def forecast() -> Forecast:
        transformed = observed.on_scale(at_every_key(rows.values, np.nan))
        if (are_returns := rows.states(UNITS)).any():  # they are on that scale as they were given
            transformed[np.divmod(rows.keys[are_returns], outcomes.shape[1])] = rows.values[are_returns]
        return Forecast(transformed[..., 0], transformed[..., 1:], design.levels)

    places = at_every_key(standing.first_fault, len(faults) - 1)
    flags = standing.unproven, standing.untrusted, standing.unopened
    unproven, untrusted, unopened = (at_every_key(each, False) for each in flags)
    settled = _settle(faults, places, forecast, outcomes)
    return replace(settled, unproven=unproven, untrusted=untrusted, unopened=unopened & ~np.isnan(outcomes))


def derived_predictions(forecast: Callable[[], Forecast], outcomes: Floats) -> Predictions:
    """Return a baseline's predictions. It misses a key only where a value that it reads is absent."""
    return _settle([NO_BAR], np.isnan(forecast().point) - np.int8(1), forecast, outcomes)


def excusable_failures(history: "History", standing: Standing) -> Flags:
    """Flag the keys at which a model declared failure in a round whose close came late.

    They would have cost nothing if the close had never come, and protocol version 1 has no margin to absorb them.
    """
    design, rows, flags = history.design, standing.rows, np.zeros(history.design.keys.shape, bool)
    if design.is_live and not design.is_legacy:
        failed = rows.keys[rows.marks == FAILED]
        flags.flat[failed] = np.isin(design.keys.round_of(failed), history.late_rounds)
    return flags


def _is_unopened(faults: list[Fault], first: Column) -> Flags:
    return np.asarray((first == faults.index(SEALED)) | (first == faults.index(BROKEN)))


def _last_on_time(keys: Ints, late: Flags) -> Ints:
    """Return the place of each key's standing row, in the order of the keys: its last on time, or else its first."""
    if (keys[1:] > keys[:-1]).all():
        return np.arange(len(keys))
    _, standing, places = np.unique(keys, return_index=True, return_inverse=True)
    np.maximum.at(standing, places[~late], np.flatnonzero(~late))
    return standing


def _contested(keys: Ints, late: Flags, unproven: Flags) -> Ints:
    """Return the places of the rows that might each be the one that stands: a key's last proven, and all after it."""
    if not unproven.any():
        return np.zeros(0, np.int64)
    places = np.unique(keys, return_inverse=True)[1]
    last_proven = np.full(len(keys), -1)
    np.maximum.at(last_proven, places[~unproven], np.flatnonzero(~unproven))
    might = ~late & (np.arange(len(keys)) >= last_proven[places])
    return np.flatnonzero(might & (np.bincount(places, might)[places] > 1))


def _settle(faults: list[Fault], places: Column, forecast: Callable[[], Forecast], outcomes: Floats) -> Predictions:
    """Give each key its status. `places` has its first fault, or -1, but an absent outcome comes before them all."""
    faults = [*faults, NO_OUTCOME]
    places = np.where(np.isnan(outcomes), np.int8(len(faults) - 1), places.astype(np.int8, copy=False))
    status, is_faulty = np.zeros(outcomes.shape, np.int8), places >= 0
    status[is_faulty] = np.array([STATUSES.index(fault.status) for fault in faults])[places[is_faulty]]

    def scored(values: Floats, faulty: Flags) -> Floats:
        return values if not faulty.any() or (np.isnan(values) >= faulty).all() else np.where(faulty, np.nan, values)

    def where_scored() -> Forecast:
        (point, quantiles, levels), faulty = forecast(), places >= 0
        return Forecast(scored(point, faulty), scored(quantiles, faulty[..., None]), levels)

    nowhere = np.zeros(outcomes.shape, bool)
    return Predictions(status, faults, places, where_scored, nowhere, nowhere, nowhere)
