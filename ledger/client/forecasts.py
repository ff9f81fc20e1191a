"""The draft of a commit."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from msgspec import structs

from ledger import times
from ledger.client.drafts import Draft, Signing, View
from ledger.client.rulings import can_open_enough, due_openings
from ledger.entries.base import ANYONE
from ledger.entries.design import Design
from ledger.entries.forecasts import (
    FAILED,
    ROW_FIELDS,
    VALUED,
    Attempts,
    Forecasts,
    attempts_array,
    check_entrant,
    first_open_key,
    needs_format_3,
    replacements,
)
from ledger.entries.models import MODELS
from ledger.entries.rulings import WITHDRAWALS, is_published
from ledger.entries.sealing import (
    ForecastsV3,
    Opened,
    RoundOpening,
    Seal,
    SealingKey,
    revealed_keys,
    secret_named,
    secrets_of,
    show_rounds,
)
from ledger.entries.state import State
from ledger.errors import RefusedError
from ledger.study.faults import LATE, ON_TIME, first_faults, lateness
from ledger.study.rows import Flags, Ints, Rows, column_of, pack, unpack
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
    design: Design,
    by_model: Mapping[str, Rows],
    secret: bytes | None,
    view: View,
    signing: Signing,
    *,
    may_replace: bool = True,
) -> Draft:
    """Draft the rows that are not logged yet. `secret` is the sealing secret, which only sealed values need."""
    openings: list[RoundOpening] = []
    attempts: list[Attempts] = []
    notes, attention, uncompared, drafted, newest_holder = [], [], [], {}, 0
    for model, rows in sorted(by_model.items()):
        check_entrant(view.state, design, model, signing.member)
        seal = Seal(view.log, design, model)
        key = seal.key(secret) if design.sealed and secret else None
        if key:
            # Before any comparison, so that a guess at a sealed value is never confirmed.
            seal.check_key(view.state, key)
            openings += due_openings(view.state, design, model, seal, key, signing.time)
        logged = _Logged.of(view, design, model, rows, seal, key)
        newest_holder = max(newest_holder, int(logged.holders.max()))
        is_open, is_held = rows.keys >= first_open_key(design, signing.time), logged.holders > 0
        if is_held.any() and not is_held.all():
            notes.append(f"{model}: left out {counted(int(is_held.sum()), 'row')} already committed.")
        if (is_shut := logged.is_shut & ~is_open).any():
            uncompared.append(
                f"{model}: left out {counted(int(is_shut.sum()), 'row')} already committed under another sealing "
                "secret, which cannot be compared or replaced."
            )
        if (is_stuck := is_open & logged.is_final & ~is_held).any():
            is_stuck &= rows.keys < first_open_key(design, view.time_at(view.checkpoint.size - 1))
        if is_stuck.any():
            uncompared.append(
                f"{model}: left out {counted(int(is_stuck.sum()), 'row')} that cannot replace the earlier, because the "
                "log's clock is ahead and past the deadline. The earlier ones stand."
            )
        if not (is_new := ~is_held & ~is_shut & ~is_stuck & (may_replace | ~logged.is_final)).any():
            continue
        new = rows if is_new.all() else rows.take(is_new)
        if (
            key
            and design.by_round
            and (is_early := _too_early(view, design, model, seal.id_of(key), new, signing)).any()
        ):
            attention.append(
                f"{model}: left out {counted(int(is_early.sum()), 'row')} from "
                f"{design.calendar.show(design.keys.origin_of(int(new.keys[is_early][0])))} on, because the log's "
                "clock is ahead. Commit each such round again once the deadline before it has passed."
            )
            is_new[is_new] = ~is_early
            new = new.take(~is_early)
        _check_can_count(view.state, design, new)
        replacing = rows.keys[is_new & is_open & logged.is_final & (rows.marks != FAILED)]
        packed = _packed(view.state, design, model, new, replacing)
        attempts += [seal.close(each, key) for each in packed] if key else packed
        if len(replacing):
            notes.append(f"{model}: replaced {counted(len(replacing), 'row')} before the deadline. The new ones stand.")
        if key and VALUED in new.marks:
            attention += _new_secret_notes(view.state, design, model, seal.id_of(key))
        notes += _fault_notes(model, new, design, signing.time)
        drafted[model] = new
    if not attempts:
        if not (uncompared or newest_holder):
            uncompared.append("Other forecasts of those keys are in.")
        if uncompared:
            raise RefusedError(f"nothing in it is new. {' '.join(uncompared).removesuffix('.')}")
        return Draft(newest_holder)
    fields = design.name, design.sha256, tuple(attempts)
    body = ForecastsV3(*fields, tuple(openings)) if needs_format_3(design, attempts) else Forecasts(*fields)
    return Draft(body, (*notes, *uncompared), tuple(attention), partial(_timing, design, drafted))


def _too_early(view: View, design: Design, model: str, secret_id: str, rows: Rows, signing: Signing) -> Flags:
    """Flag the rows for which a log whose clock is ahead would refuse the rest. If that is all of them, it will."""
    log_time, rounds = view.time_at(view.checkpoint.size - 1), design.keys.round_of(rows.keys)
    if log_time <= signing.time:
        return np.zeros(len(rows), bool)
    secret, tried = secret_named(view.state, design, model, secret_id), range(rounds[0], rounds[-1] + 1)
    fit = bisect_left(tried, True, key=lambda each: not can_open_enough(design, secret, each, signing.time, log_time))
    return np.asarray((rounds >= tried.start + fit) & (fit > 0))


def _packed(state: State, design: Design, model: str, rows: Rows, replacing: Ints) -> list[Attempts]:
    """Return a model's items. Each that has one of the keys in `replacing` takes the next number of a replacement."""
    parts = _by_round(rows, design) if design.sealed and design.by_round else [rows]
    if not len(replacing):
        return [pack(model, part, design) for part in parts]
    numbers = count(replacements(state, design, model))
    return [
        structs.replace(pack(model, x, design), replacement=next(numbers) if np.isin(x.keys, replacing).any() else None)
        for x in parts
    ]


def _new_secret_notes(state: State, design: Design, model: str, secret_id: str) -> list[str]:
    """Say what it costs to seal under a secret for the first time, if the model had another."""
    known = secrets_of(state, design, model)
    if not known or any(each.id == secret_id for each in known):
        return []
    start = f"{model} goes on under a new sealing secret."
    if not (shut := known[-1].unopened):
        return [f"{start} The one before had no round left to open, so nothing is lost."]
    cost = "a tie" if model == design.champion else "the worst round that it opened"
    return [
        f"{start} What it sealed for {show_rounds(design, shut)} stays shut, and each such round counts as "
        f"{cost}. If the old sealing.key turns up, keep both files and run `ledger reveal --study {design.name} "
        "--secret FILE`. A second lost secret rules the model out."
    ]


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


class _Logged(NamedTuple):
    """What the ledger already has at the key of each of some rows."""

    holders: Ints  # the entry that holds the same row, or 0
    is_final: Flags  # it has a forecast or an abstention
    is_shut: Flags  # the row is a forecast, and so is the one that stands, under a secret that is not at hand

    @classmethod
    def of(cls, view: View, design: Design, model: str, rows: Rows, seal: Seal, key: SealingKey | None) -> "_Logged":
        found = cls(np.zeros(len(rows), np.int64), np.zeros(len(rows), bool), np.zeros(len(rows), bool))
        cells = attempts_array(view.state, design, model)
        start, span = int(rows.keys[0]), int(rows.keys[-1] - rows.keys[0]) + 1
        if not np.frombuffer(cells.read(start, span), np.uint8)[rows.keys - start].any():
            return found
        keys = revealed_keys(view.state, design, model) | {seal.id_of(key): key} if key else {}
        packed = [
            (leaf.index, *seal.open(attempts, keys))
            for leaf, body in view.entries(cells.writers(start, span))
            if isinstance(body, Forecasts) and body.study_sha256 == design.sha256
            for attempts in body.attempts
            if attempts.model == model
        ]
        earlier = unpack([each for _, each, _ in packed], design)
        facts = np.array([(position, opened) for position, _, opened in packed], np.int64).reshape(-1, 2)
        positions, opened = facts.repeat([each.row_count for _, each, _ in packed], axis=0).T
        places = np.searchsorted(rows.keys, earlier.keys).clip(max=len(rows) - 1)
        ours = rows.take(places)
        counts = (ours.keys == earlier.keys) & ~earlier.are_replaced()
        shut = counts & (opened == Opened.SEALED) & (ours.marks == VALUED) & (earlier.marks == VALUED)
        # A retry that fails again adds nothing, whatever its reason.
        same = counts & ~shut & (ours.equals(earlier) | ((ours.marks == FAILED) & (earlier.marks == FAILED)))
        found.holders[places[same]] = positions[same]
        found.is_final[places[counts & (earlier.marks != FAILED)]] = True
        found.is_shut[places[shut]] = True
        return found


def _fault_notes(model: str, rows: Rows, design: Design, time: int) -> list[str]:
    faults, first = first_faults(rows, design, time)
    counts = np.bincount(first[first >= 0], minlength=len(faults)).tolist()
    return [
        f"{model}: {counted(number, 'row')} will count as {fault.status}: {fault.reason}."
        for fault, number in zip(faults, counts, strict=True)
        if number and fault != LATE
    ]


def _timing(
    design: Design, by_model: Mapping[str, Rows], logged_at: int, witnessed_at: int | None
) -> tuple[Sequence[str], Sequence[str]]:
    def late_at(time: int) -> list[str]:
        return [note for model, rows in by_model.items() for note in _late_notes(model, rows, design, time)]

    # Until its deadline, a forecast that lacks its quorum can still get it.
    late = late_at(design.counted_time(logged_at, witnessed_at or times.now()))
    return [ON_TIME] if witnessed_at and not late and late_at(logged_at) else [], late


def _late_notes(model: str, rows: Rows, design: Design, time: int) -> list[str]:
    late = lateness(rows, design, time)[rows.marks == VALUED]
    if not late.any():
        return []
    return [
        f"{model}: {counted(int((late > 0).sum()), 'forecast')} missed the deadline, by up to "
        f"{show_duration(late.max())}. A late forecast is kept as ineligible, and replaces no declared failure."
    ]
