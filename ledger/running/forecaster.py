"""One try of a team's model: what it is given, and which of its output can be committed."""

import os
import shutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import write_csv

from ledger.client.committing import check_origin_closes
from ledger.client.drafts import View
from ledger.client.keywords import Reading
from ledger.entries.design import Design
from ledger.entries.forecasts import ABSTAINED, LOG_RETURN, check_entrant
from ledger.entries.studies import design_of
from ledger.errors import RefusedError
from ledger.ingest.forecasts.attempts import ForecastFile, open_forecasts, read_forecasts
from ledger.ingest.forecasts.columns import KeyColumns
from ledger.ingest.options import ForecastOptions, Units
from ledger.ingest.selection import Selection
from ledger.running.known_outcomes import KnownOutcomes
from ledger.running.processes import Command, run_command, words_of
from ledger.running.task import Task
from ledger.study.faults import first_faults
from ledger.study.records import quantile_column
from ledger.study.rows import Ints
from ledger.times import SECOND, moment_at
from ledger.wording import listed, quoted

Predictor = Command | Callable[[Task], object]


class Trying(Reading, total=False):
    """How to run a model and read its output, as the options of the same names say. Times are in seconds."""

    units: Units
    time_limit: float | None


class Output(NamedTuple):
    """The rows of a try that can count, and why any other key has none."""

    read: ForecastFile | None
    reason: str  # which is fit to be logged in the clear
    detail: str = ""  # for the team alone


def command_for(predictor: Predictor) -> tuple[list[str], bool]:
    """Return the words that run a model, and whether it is a function. Raises RefusedError if it cannot be found."""
    if "LEDGER_OUTCOMES" in os.environ:
        raise RefusedError('a model cannot start a runner; put that call under `if __name__ == "__main__":`')
    folders = [str(Path.cwd())]
    if callable(predictor):
        place, name, folders = predictor.__module__, getattr(predictor, "__qualname__", "<"), sys.path
        if place == "__main__":
            place = getattr(sys.modules[place], "__file__", "")
        if "<" in name or not place or hasattr(predictor, "__self__"):
            raise RefusedError("the function runs in a process of its own, so define it at the top of a .py file")
    else:
        first, *rest = words = words_of(predictor)
        if shutil.which(first):
            return words, False
        place, _, name = first.rpartition(":")
        if rest or not (place and name.isidentifier()):
            raise RefusedError(
                f"there is no program {quoted(first)}. Give a command after --, or a function as model.py:predict"
            )
        if place.endswith(".py") and not Path(place).is_file():
            raise RefusedError(f"there is no file {quoted(place)}")
        top = place.partition(".")[0]  # to look further would run the package's code here, beside the keys
        if not (place.endswith(".py") or PathFinder.find_spec(top, folders) or (top and find_spec(top))):
            raise RefusedError(f"there is no module {quoted(top)} here, or in the Python that runs `ledger`")
    return [sys.executable, "-P", "-m", "ledger.running.task", place, name, *folders], True


def live_design(view: View, study: str, model: str, member: str) -> Design:
    """Return a study's design. Raises RefusedError unless it is live, and the member may enter the model in it."""
    design = design_of(view.state, study)
    check_entrant(view.state, design, model, member)
    if not design.is_live:
        raise RefusedError(f"{study} is a {design.phase}, whose rounds are not run as they come; use `ledger commit`")
    return design


def planned_keys(design: Design, round_: int) -> Ints:
    return round_ * design.keys.per_round + np.flatnonzero(design.keys.planned(range(round_, round_ + 1)))


@dataclass(frozen=True)
class Forecaster:
    """A model, the options with which its output is read, and a private `folder` for the files of a try."""

    words: list[str]
    is_function: bool
    model: str
    options: ForecastOptions
    folder: Path

    def run(
        self, design: Design, round_: int, known: KnownOutcomes, limit: int, meanwhile: Callable[[], None]
    ) -> bytes:
        """Return what the model prints for a round. Raises CommandError."""
        keys, show, origin = design.keys, design.calendar.show, design.schedule.origin(round_)
        logged, path = known.through(keys.last_known(round_)), self.folder.resolve() / "outcomes.csv"
        stamps = pc.strftime(pa.array(logged.instants // SECOND, pa.timestamp("s")), "%Y-%m-%dT%H:%M:%SZ")
        names = pa.array(keys.series).take(logged.series_places)
        write_csv(pa.table({"series": names, "time": stamps, "value": logged.values}), path)
        latest = dict(zip(logged.series_places.tolist(), logged.values.tolist(), strict=True))
        wanted = [
            {"series": keys.series[keys.series_place(key)], "origin_at": show(origin)}
            | {"horizon": horizon, "target_at": show(origin + horizon)}
            for key in planned_keys(design, round_).tolist()
            for horizon in [keys.horizons[keys.horizon_place(key)]]
        ]
        task = Task(
            study=design.name,
            model=self.model,
            origin=moment_at(design.calendar.instant(origin)),
            deadline=moment_at(design.schedule.deadline(round_)),
            keys=wanted,
            levels=design.levels,
            latest={keys.series[place]: value for place, value in latest.items()},
            outcomes_file=str(path),
        )
        given, variables = msgspec.json.encode(task), {"LEDGER_ORIGIN": show(origin), "LEDGER_OUTCOMES": str(path)}
        return run_command(self.words, limit / SECOND, given=given, variables=variables, meanwhile=meanwhile)

    def read(self, printed: bytes, design: Design, view: View, wanted: Ints, known: KnownOutcomes) -> Output:
        """Return the rows for the `wanted` keys of one round that can be scored, or that abstain."""
        if not printed.strip():
            return Output(None, "the model printed nothing")
        origin, path = design.calendar.show(design.keys.origin_of(int(wanted[0]))), self.folder / "output"
        try:
            path.write_bytes(printed)
            selection = Selection(self.options.select, sealed=bool(design.sealed))
            columns = KeyColumns.of(open_forecasts(path, self.options, selection, design.models))
            if not (columns.origin or columns.target or self.is_function):
                return Output(None, "the model's output names no origin or target, so it may be stale")
            options = replace(self.options, origin=None if columns.origin else origin)
            # With false closes, a server could learn a sealed value from which keys pass the checks at each try.
            # But where a return becomes a price, that takes the first close, and `known` has the newest.
            is_converted = options.units == LOG_RETURN and not design.keeps_returns
            read = read_forecasts(path, options, design, view, None if is_converted else known.logged)
        except RefusedError as error:
            return Output(None, "the model's output was refused", str(error).removeprefix(f"{path}: "))
        finally:
            path.unlink(missing_ok=True)
        rows = read.rows[self.model]
        if is_converted:  # in this very view, since a server could tell the truth in the next
            check_origin_closes(view, design, rows)
        if design.keys.round_of(int(wanted[0])) not in design.keys.round_of(rows.keys):
            return Output(None, "the model's output is stale, or for another round")
        rows = rows.take(np.isin(rows.keys, wanted))
        lacking = np.setdiff1d(wanted, rows.keys)
        faults, first = first_faults(rows, design, 0)
        is_good, reason = (first < 0) | (rows.marks == ABSTAINED), "the model's output lacks keys"
        if not is_good.all():
            reason = f"the model's output cannot be scored: {faults[first[is_good.argmin()]].reason}"
        good = replace(read, rows={self.model: rows.take(is_good)}) if is_good.any() else None
        advice = [*read.attention, *(f"it has no row for {design.keys.show(int(key))}" for key in lacking[:1])]
        if not design.needs_point and not is_good.all():
            advice.append(f"each key needs the columns {listed(map(quantile_column, design.levels))}")
        return Output(good, reason, "; ".join(text.rstrip(".") for text in advice))
