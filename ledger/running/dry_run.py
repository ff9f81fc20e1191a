"""Running a model once, now, to see what `ledger run` would commit."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Unpack

from ledger import times
from ledger.client.book import Ledger
from ledger.client.committing import Preview
from ledger.client.keywords import check_text
from ledger.entries.base import ANYONE
from ledger.entries.design import Design
from ledger.entries.schedules import Schedule
from ledger.errors import RefusedError
from ledger.ingest.options import ForecastOptions
from ledger.running.forecaster import Forecaster, Predictor, Trying, command_for, live_design, planned_keys
from ledger.running.known_outcomes import KnownOutcomes
from ledger.running.processes import CommandError
from ledger.running.timetable import Timetable, Window, duration
from ledger.study.records import records
from ledger.times import SECOND


def try_model(book: Ledger, predictor: Predictor, study: str, model: str, **how: Unpack[Trying]) -> Preview:
    """Run a model now, as `run_model` would, and return the rows that it would commit. Nothing is logged.

    Raises RefusedError if it gives no row that can count.
    """
    check_text(study=study, model=model)
    rest: dict[str, Any] = dict(how)
    limit, command = duration("--time-limit", rest.pop("time_limit", None), 0.1), command_for(predictor)
    with TemporaryDirectory() as folder:
        forecaster = Forecaster(*command, model, ForecastOptions(model=model, **rest), Path(folder))
        with book.access.view(study) as view:
            design = live_design(view, study, model, ANYONE)
            (known := KnownOutcomes(design, Path(folder, "outcomes.npz"))).catch_up(view)
        round_ = min(design.schedule.rounds_due(times.now()), len(design.schedule) - 1)
        window = Timetable(design, limit).window(round_)
        limit = min(window.time_limit, window.tries_end - window.opens)
        design, round_ = _rehearsal(design, round_, window, known)
        wanted, started = planned_keys(design, round_), time.monotonic()
        try:
            printed = forecaster.run(design, round_, known, limit, lambda: None)
        except CommandError as error:
            raise RefusedError(f"the model {error}") from None
        took = time.monotonic() - started
        with book.access.view(study) as view:
            read, reason, detail = forecaster.read(printed, design, view, wanted, known)
    why = f"{reason}: {detail}" if detail else reason
    if not read:
        raise RefusedError(why)
    rows, origin = read.rows[model], design.calendar.show(design.schedule.origin(round_))
    note = f"For the origin {origin}, it took {took:,.1f} of its {limit / SECOND:,.1f} seconds. Nothing was logged."
    lack = f"Only {len(rows):,} of {len(wanted):,} keys would be in: {why}."
    attention = (lack,) if len(rows) < len(wanted) else tuple(read.attention)
    return Preview(records(model, rows, design, 0), (*read.notes, note), attention)


def _rehearsal(design: Design, round_: int, window: Window, known: KnownOutcomes) -> tuple[Design, int]:
    """Move a round that starts from its origin's outcome to the newest outcome, so that the model finds one."""
    keys, calendar, origin = design.keys, design.calendar, design.schedule.origin(round_)
    logged = known.through(origin).instants
    if window.newest != origin or not len(logged) or keys.reach or keys.spans:
        return design, round_
    newest = calendar.tick_at(int(logged[-1]))
    schedule = Schedule(calendar, range(newest, newest + 1), window.deadline - window.opens)
    return replace(design, keys=replace(keys, schedule=schedule)), 0
