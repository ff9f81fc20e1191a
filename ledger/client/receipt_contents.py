"""Which forecasts a receipt proves, and whether a table holds the same ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ledger.client.access import Access
from ledger.client.forecasts import stating
from ledger.client.keywords import Committing, options_and_provenance
from ledger.entries.design import Design
from ledger.entries.forecasts import ABSTAINED, FAILED, VALUED, Attempts, Forecasts, commit_positions
from ledger.entries.sealing import Opened, Seal, SealingKey, revealed_keys
from ledger.entries.studies import design_of
from ledger.errors import RefusedError, VerificationError
from ledger.ingest.forecasts.attempts import read_forecasts
from ledger.ingest.sources import Source, name_of
from ledger.keys import Keyring
from ledger.store.replay import VerifiedLog
from ledger.study.faults import ON_TIME, lateness
from ledger.study.records import point_column, quantile_column
from ledger.study.rows import UNITS, Flags, Ints, Rows, unpack
from ledger.times import FIRST_YEAR, HOUR, instant_of, show_instant
from ledger.trust.beliefs import Trust
from ledger.trust.receipts import Receipt
from ledger.wording import counted, listed

_STATUSES = {VALUED: "forecast", FAILED: "failed", ABSTAINED: "abstained"}
_LATE = "late"
_MOST_DIFFERENCES = 5
_EXP_ROUNDING = 1e-14  # machines differ in the last bits of the price that a log return gives


@dataclass(frozen=True)
class ProvenKeys:
    """One model's rows of one status, at each of `horizons` for every origin from the first to the last.

    A receipt does not hold its study's horizons. Without the ledger, `last_origin` and `horizons` are None, and
    `first_origin` is the origin from which the entry counts all of the model's rows.
    """

    model: str
    status: str  # forecast, late, failed or abstained
    rows: int
    first_origin: str
    last_origin: str | None = None
    horizons: tuple[int, ...] | None = None
    series: int | None = None  # how many have a row at each of those origins
    is_hourly: bool = True  # whether a horizon counts hours, or else other ticks


@dataclass(frozen=True)
class TableMatch:
    """A table that agrees with a receipt."""

    models: tuple[str, ...]
    rows: int  # that the receipt proves
    earlier_rows: int  # that earlier entries hold, and so were left out of this one


@dataclass(frozen=True)
class ProvenForecasts:
    study: str
    keys: tuple[ProvenKeys, ...]
    is_sealed: bool
    match: TableMatch | None = None  # None if no table was given
    notes: tuple[str, ...] = ()


def proven_forecasts(access: Access, receipt: Receipt, table: Source | None, how: Committing) -> ProvenForecasts:
    if receipt.leaf.kind != Forecasts.kind:
        raise RefusedError(f"the receipt is of an entry of the kind {receipt.leaf.kind}, which holds no forecasts")
    if not access.exists:
        if table is not None or not isinstance(receipt.body, Forecasts):
            lacking = "its study's horizons" if receipt.body else "so large an entry"
            raise RefusedError(f"a receipt does not hold {lacking}, so this needs the ledger. Pass it as --ledger")
        return _described(receipt.body, [each for attempts in receipt.body.attempts for each in _counts(attempts)])
    # The ledger's study and entries are believed only because it verifies and extends the receipt's checkpoint.
    with access.trusted_log(Trust(held={"your receipt's checkpoint": receipt.checkpoint.note})) as trusted:
        verified = trusted.verified
        [(leaf, body)] = verified.entries([receipt.leaf.index])
        assert isinstance(body, Forecasts)
        design, by_model = design_of(verified.state, body.study), _by_model(body)
        time = design.counted_time(leaf.time, int(trusted.evidence.of_study(design).first_seen([leaf.index])[0]))

        def keys_at(time: int) -> list[ProvenKeys]:
            return [
                each
                for model, attempts in by_model.items()
                for each in _runs(model, attempts, Seal(verified.log, design, model), design, time)
            ]

        keys, notes = keys_at(time), list(trusted.notes)
        if time < leaf.time and all(each.status != _LATE for each in keys) and keys != keys_at(leaf.time):
            notes.append(ON_TIME)
        found = replace(_described(body, keys), notes=tuple(notes))
        if table is None:
            return found
        match, notes = _Comparison(verified, design, leaf.index, body, access.keyring).match(table, how)
        return replace(found, match=match, notes=(*found.notes, *notes))


def _described(body: Forecasts, keys: Sequence[ProvenKeys]) -> ProvenForecasts:
    return ProvenForecasts(body.study, tuple(keys), any(each.key_sha256 for each in body.attempts))


def _counts(attempts: Attempts) -> Iterator[ProvenKeys]:
    marks = Counter(attempts.marks.encode())
    for mark, status in _STATUSES.items():
        if marks[mark]:
            yield ProvenKeys(
                attempts.model, status, marks[mark], show_instant(instant_of(attempts.first_origin, FIRST_YEAR))
            )


def _runs(model: str, attempts: Sequence[Attempts], seal: Seal, design: Design, logged_at: int) -> Iterator[ProvenKeys]:
    """Group a model's rows into runs of rounds that have the same status at the same series and horizons."""
    rows, keys = unpack([seal.open(each, {})[0] for each in attempts], design), design.keys
    late = (lateness(rows, design, logged_at) > 0) & (rows.marks == VALUED)
    places: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for key, mark, is_late in zip(rows.keys.tolist(), rows.marks.tolist(), late.tolist(), strict=True):
        round_, place = divmod(key, keys.per_round)
        places[_LATE if is_late else _STATUSES[mark], round_].append(place)
    for (status, first), shared in places.items():
        if places.get((status, first - 1)) != shared:
            stop = first + 1
            while places.get((status, stop)) == shared:
                stop += 1
            span = (design.calendar.show(design.schedule.origin(round_)) for round_ in (first, stop - 1))
            horizons = tuple(sorted({keys.horizons[keys.horizon_place(place)] for place in shared}))
            series = len({*map(keys.series_place, shared)})
            count, is_hourly = (stop - first) * len(shared), design.calendar.step == HOUR
            yield ProvenKeys(model, status, count, next(span), next(span), horizons, series, is_hourly)


def _by_model(body: Forecasts) -> dict[str, list[Attempts]]:
    """Group an entry's attempts. A model has one for each round that is sealed by itself."""
    grouped: dict[str, list[Attempts]] = {}
    for each in body.attempts:
        grouped.setdefault(each.model, []).append(each)
    return grouped


class _Comparison:
    """Compares a table with one entry. No message quotes a value, because it may still be sealed."""

    def __init__(self, verified: VerifiedLog, design: Design, position: int, body: Forecasts, keyring: Keyring) -> None:
        self._verified, self._design, self._position, self._keyring = verified, design, position, keyring
        self._logged = _by_model(body)
        self._first_differences: list[str] = []
        self._differences = 0
        self._unopened: set[str] = set()

    def match(self, table: Source, how: Committing) -> tuple[TableMatch, list[str]]:
        """Return the match and the notes of reading the table. Raises unless every row was compared and agrees."""
        options, stated = options_and_provenance(how)
        if options.model is None and len(self._logged) == 1:
            options = replace(options, model=next(iter(self._logged)))
        read = read_forecasts(table, options, self._design, self._verified)
        tolerance = _EXP_ROUNDING if options.units == "log-return" and not self._design.keeps_returns else 0.0
        models = [options.model] if options.model in self._logged else list(self._logged)
        for model in dict.fromkeys([*models, *read.rows]):
            given = read.rows.get(model, unpack([], self._design))
            self._compare(model, stating(given, read.provenance(stated)), tolerance)
        if self._differences:
            places = "; ".join(self._first_differences)
            if more := self._differences - len(self._first_differences):
                places += f"; and {more:,} more"
            rows = counted(self._differences, "row")
            raise VerificationError(f"{name_of(table)} differs from the receipt in {rows}: {places}")
        if self._unopened:
            raise RefusedError(
                f"the values of {listed(sorted(self._unopened))} are sealed, so they cannot be compared. Before the "
                "reveal, only the LEDGER_HOME that holds the team's sealing.key opens them"
            )
        proven = sum(each.row_count for model in models for each in self._logged[model])
        earlier = sum(map(len, read.rows.values())) - proven
        return TableMatch(tuple(models), proven, earlier), [*read.notes, *read.attention]

    def _compare(self, model: str, given: Rows, tolerance: float) -> None:
        logged = self._opened(model, self._logged.get(model, []))
        _, in_table, in_receipt = np.intersect1d(given.keys, logged.keys, assume_unique=True, return_indices=True)
        ours, theirs = given.take(in_table), logged.take(in_receipt)
        reported = np.zeros(len(ours), bool)
        for column, differs in self._unequal(model, ours, theirs, tolerance).items():
            self._report(model, ours.keys[differs & ~reported], f"has another {column}")
            reported |= differs
        self._report(model, np.delete(logged.keys, in_receipt), "is only in the receipt")
        if extra := given.take(~np.isin(given.keys, logged.keys)):
            self._report(model, self._not_logged_earlier(model, extra, tolerance), "is not in the receipt")

    def _not_logged_earlier(self, model: str, extra: Rows, tolerance: float) -> Ints:
        """A commit leaves out the rows that the ledger already holds, so its own table may have more than it."""
        positions = commit_positions(self._verified.state, self._design, model)
        bodies = (body for _, body in self._verified.entries([each for each in positions if each < self._position]))
        attempts = [each for body in bodies if isinstance(body, Forecasts) for each in body.attempts]
        earlier = self._opened(model, [each for each in attempts if each.model == model])
        earlier = earlier.take(np.isin(earlier.keys, extra.keys) & ~earlier.are_replaced())
        unequal = self._unequal(model, extra.take(np.searchsorted(extra.keys, earlier.keys)), earlier, tolerance)
        return np.setdiff1d(extra.keys, earlier.keys[~np.any([*unequal.values()], axis=0)])

    def _unequal(self, model: str, given: Rows, logged: Rows, tolerance: float) -> dict[str, Flags]:
        """For each column, the rows in which it differs. Provenance counts only where the table states it."""
        unequal = {"status": given.marks != logged.marks}
        if model not in self._unopened:
            close = np.isclose(given.values, logged.values, rtol=tolerance, atol=0, equal_nan=True)
            columns = [point_column(self._design), *map(quantile_column, self._design.levels)]
            unequal |= dict(zip(columns, ~close.T, strict=True))
        for field in given.stated:
            unequal[field] = given.states(field) & (given.column(field) != logged.column(field))
        unequal[UNITS] = given.states(UNITS) != logged.states(UNITS)
        return unequal

    def _opened(self, model: str, attempts: Sequence[Attempts]) -> Rows:
        seal = Seal(self._verified.log, self._design, model)
        keys = self._keys(model, seal) if any(each.key_sha256 for each in attempts) else {}
        opened = [seal.open(each, keys) for each in attempts]
        outcomes = {outcome for _, outcome in opened}
        if Opened.BROKEN in outcomes:
            raise VerificationError(f"the sealed values of {model} do not open under their own key")
        if Opened.SEALED in outcomes:
            self._unopened.add(model)
        return unpack([plain for plain, _ in opened], self._design)

    def _keys(self, model: str, seal: Seal) -> dict[str, SealingKey]:
        """The keys that are public, and the one from this user's secret, if that may have sealed the model."""
        state = self._verified.state
        keys = revealed_keys(state, self._design, model)
        if self._keyring.sealing_path.is_file():
            with suppress(RefusedError):
                seal.check_key(state, key := seal.key(self._keyring.sealing_secret()))
                keys[seal.id_of(key)] = key
        return keys

    def _report(self, model: str, keys: Ints, problem: str) -> None:
        self._differences += len(keys)
        for key in keys[: _MOST_DIFFERENCES - len(self._first_differences)].tolist():
            self._first_differences.append(f"{model} at {self._design.keys.show(key)} {problem}")
