"""The draft of a commit."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ledger.drafts.draft import Draft
from ledger.kinds.base import ANYONE
from ledger.kinds.forecasts import FAILED, ROW_FIELDS, Forecasts, attempts_strip, check_entrant
from ledger.kinds.models import MODELS
from ledger.kinds.state import State
from ledger.kinds.studies import Design
from ledger.rows.columns import Ints, Rows, column_of, pack, unpack
from ledger.rows.faults import first_faults
from ledger.storage.snapshot import Snapshot
from ledger.wording import counted

Provenance = Mapping[str, int | str | None]


def with_provenance(state: State, design: Design, model: str, rows: Rows, options: Provenance) -> Rows:
    """Where a row states nothing, take the commit's options, and then the registered model's."""
    check_entrant(state, design, model, ANYONE)
    registered = MODELS.require(state, model).body
    stated = dict(rows.stated)
    for field in ROW_FIELDS:
        fallback = getattr(registered, field, None) if options.get(field) is None else options[field]
        if fallback is not None:
            stated[field] = np.where(rows.states(field), rows.column(field), column_of(field, [fallback]))
    return replace(rows, stated=stated)


def draft_forecasts(design: Design, by_model: Mapping[str, Rows], snapshot: Snapshot, signer: str) -> Draft:
    attempts, notes, newest_holder = [], [], 0
    for model, rows in sorted(by_model.items()):
        check_entrant(snapshot.state, design, model, signer)
        holders = _holders(snapshot, design, model, rows)
        newest_holder = max(newest_holder, int(holders.max()))
        new = rows.take(holders == 0) if holders.any() else rows
        if 0 < len(new) < len(rows):
            notes.append(f"{model}: left out {counted(len(rows) - len(new), 'row')} already committed.")
        if new:
            attempts.append(pack(model, new, design))
            notes += _fault_notes(model, new, design)
    if not attempts:
        return Draft(newest_holder)
    return Draft(Forecasts(design.plan.name, design.study_sha256, tuple(attempts)), tuple(notes))


def _holders(snapshot: Snapshot, design: Design, model: str, rows: Rows) -> Ints:
    """For each row, the entry that already holds it, or 0."""
    holders = np.zeros(len(rows), np.int64)
    strip = attempts_strip(snapshot.state, design, model)
    start, count = int(rows.keys[0]), int(rows.keys[-1] - rows.keys[0]) + 1
    if not np.frombuffer(strip.read(start, count), np.uint8)[rows.keys - start].any():
        return holders
    bodies = {position: snapshot.entry(position).body for position in strip.writers(start, count)}
    packed = {
        position: attempts
        for position, body in bodies.items()
        if isinstance(body, Forecasts)
        for attempts in body.attempts
        if attempts.model == model
    }
    earlier = unpack(list(packed.values()), design)
    positions = np.repeat(np.array(list(packed), np.int64), [each.row_count for each in packed.values()])
    places = np.searchsorted(rows.keys, earlier.keys).clip(max=len(rows) - 1)
    ours = rows.take(places)
    # A retry that fails again adds nothing, whatever its reason.
    failed_again = (ours.keys == earlier.keys) & (ours.marks == FAILED) & (earlier.marks == FAILED)
    same = ours.equals(earlier) | failed_again
    holders[places[same]] = positions[same]
    return holders


def _fault_notes(model: str, rows: Rows, design: Design) -> list[str]:
    faults, first = first_faults(rows, design)
    counts = np.bincount(first[first >= 0], minlength=len(faults)).tolist()
    return [
        f"{model}: {counted(count, 'row')} will count as {fault.status}: {fault.reason}."
        for fault, count in zip(faults, counts, strict=True)
        if count
    ]
