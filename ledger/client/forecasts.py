"""The draft of a commit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ledger.client.drafts import Draft, Signing, View
from ledger.client.rulings import due_openings
from ledger.entries.base import ANYONE
from ledger.entries.design import Design
from ledger.entries.forecasts import FAILED, ROW_FIELDS, VALUED, Forecasts, attempts_array, check_entrant
from ledger.entries.models import MODELS
from ledger.entries.rulings import WITHDRAWALS, is_published
from ledger.entries.sealing import ForecastsV3, RoundOpening, Seal, SealingKey
from ledger.entries.state import State
from ledger.errors import RefusedError
from ledger.study.faults import LATE, first_faults, lateness
from ledger.study.rows import Ints, Rows, column_of, pack, unpack
from ledger.times import show_duration
from ledger.wording import counted

Provenance = Mapping[str, int | str | None]


def with_provenance(state: State, design: Design, model: str, rows: Rows, options: Provenance) -> Rows:
    """Where a row states nothing, take the commit's options, and then the registered model's."""
    check_entrant(state, design, model, ANYONE)
    registered = MODELS.require(state, model).body
    fallbacks = {
        field: getattr(registered, field, None) if options.get(field) is None else options[field]
        for field in ROW_FIELDS
    }
    return stating(rows, fallbacks)


def stating(rows: Rows, provenance: Provenance) -> Rows:
    """Fill in the provenance that is given, where a row states none of its own."""
    filled = {
        field: np.where(rows.states(field), rows.column(field), column_of(field, [value]))
        for field, value in provenance.items()
        if value is not None
    }
    return replace(rows, stated=rows.stated | filled)


def draft_forecasts(
    design: Design, by_model: Mapping[str, Rows], secret: bytes | None, view: View, signing: Signing
) -> Draft:
    """Draft the rows that are not logged yet. `secret` is the sealing secret, which only sealed values need."""
    openings: list[RoundOpening] = []
    attempts, notes, attention, newest_holder = [], [], [], 0
    for model, rows in sorted(by_model.items()):
        check_entrant(view.state, design, model, signing.member)
        seal = Seal(view.log, design, model) if design.sealed else None
        key = seal.key(secret) if seal and secret else None
        if seal and key:
            # Before any comparison, so that a guess at a sealed value is never confirmed.
            seal.check_key(view.state, key)
            openings += due_openings(view.state, design, model, seal, key)
        holders = _holders(view, design, model, rows, key)
        newest_holder = max(newest_holder, int(holders.max()))
        new = rows.take(holders == 0) if holders.any() else rows
        if 0 < len(new) < len(rows):
            notes.append(f"{model}: left out {counted(len(rows) - len(new), 'row')} already committed.")
        if new:
            _check_can_count(view.state, design, new)
            packed = [
                pack(model, part, design) for part in (_by_round(new, design) if seal and design.by_round else [new])
            ]
            attempts += [seal.close(each, key) for each in packed] if seal and key else packed
            notes += _fault_notes(model, new, design, signing.time)
            attention += _late_notes(model, new, design, signing.time)
    if not attempts:
        return Draft(newest_holder)
    fields = design.name, design.sha256, tuple(attempts)
    body = ForecastsV3(*fields, tuple(openings)) if design.by_round else Forecasts(*fields)
    return Draft(body, tuple(notes), tuple(attention))


def _by_round(rows: Rows, design: Design) -> list[Rows]:
    starts = np.flatnonzero(np.diff(design.keys.round_of(rows.keys))) + 1
    return [rows.take(places) for places in np.split(np.arange(len(rows)), starts)]


def _check_can_count(state: State, design: Design, rows: Rows) -> None:
    """Refuse rows that the rule would admit, but that could never count in a score."""
    name, limit = design.name, design.selection_limit
    if is_published(state, name):
        raise RefusedError(f"{name} has its verdict, and nothing logged after that counts")
    if withdrawal := WITHDRAWALS.get(state, name):
        raise RefusedError(f"entry {withdrawal.entry} withdrew {name}, so it takes no more forecasts")
    if limit is not None and (~rows.states("selection_data_through") & (rows.marks == VALUED)).any():
        raise RefusedError(
            "in a holdout, each forecast must state the end of the data on which its model was chosen. Pass "
            f"--selection-data-through; a time after {design.calendar.show(limit)} makes the forecast ineligible"
        )


def _holders(view: View, design: Design, model: str, rows: Rows, key: SealingKey | None) -> Ints:
    """For each row, the entry that already holds it, or 0."""
    holders = np.zeros(len(rows), np.int64)
    cells = attempts_array(view.state, design, model)
    start, count = int(rows.keys[0]), int(rows.keys[-1] - rows.keys[0]) + 1
    if not np.frombuffer(cells.read(start, count), np.uint8)[rows.keys - start].any():
        return holders
    seal = Seal(view.log, design, model)
    bodies = {leaf.index: body for leaf, body in view.entries(cells.writers(start, count))}
    packed = [
        (position, seal.open(attempts, key)[0])
        for position, body in bodies.items()
        if isinstance(body, Forecasts) and body.study_sha256 == design.sha256
        for attempts in body.attempts
        if attempts.model == model
    ]
    earlier = unpack([each for _, each in packed], design)
    positions = np.repeat(np.array([at for at, _ in packed], np.int64), [each.row_count for _, each in packed])
    places = np.searchsorted(rows.keys, earlier.keys).clip(max=len(rows) - 1)
    ours = rows.take(places)
    # A retry that fails again adds nothing, whatever its reason.
    failed_again = (ours.keys == earlier.keys) & (ours.marks == FAILED) & (earlier.marks == FAILED)
    same = ours.equals(earlier) | failed_again
    holders[places[same]] = positions[same]
    return holders


def _fault_notes(model: str, rows: Rows, design: Design, time: int) -> list[str]:
    faults, first = first_faults(rows, design, time)
    counts = np.bincount(first[first >= 0], minlength=len(faults)).tolist()
    return [
        f"{model}: {counted(count, 'row')} will count as {fault.status}: {fault.reason}."
        for fault, count in zip(faults, counts, strict=True)
        if count and fault != LATE
    ]


def _late_notes(model: str, rows: Rows, design: Design, time: int) -> list[str]:
    late = lateness(rows, design, time)[rows.marks == VALUED]
    if not late.any():
        return []
    return [
        f"{model}: {counted(int((late > 0).sum()), 'forecast')} missed the deadline, by up to "
        f"{show_duration(late.max())}. A late forecast is kept as ineligible, and replaces no declared failure."
    ]
