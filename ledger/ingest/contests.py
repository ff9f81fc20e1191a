"""A contest: a table or a hub's folder of forecasts, with its outcomes, read as a backtest.

The forecasts are looked at once to find the study that they imply, and then read as any commit to it would be.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ledger.entries.base import is_name
from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.plans_v3 import MAX_CANDIDATES
from ledger.entries.terms_v3 import POINT_LOSSES, PROBABILITY_LOSSES, QUANTILE_LOSSES, ends_of
from ledger.errors import RefusedError, located
from ledger.ingest.arrays import distinct
from ledger.ingest.designs import ImpliedStudy, allowing_for_pending
from ledger.ingest.forecasts import layouts
from ledger.ingest.forecasts.attempts import ForecastReader, open_forecasts
from ledger.ingest.forecasts.checks import are_a_tick_away
from ledger.ingest.forecasts.columns import MEDIAN
from ledger.ingest.forecasts.keys import check_zeros
from ledger.ingest.forecasts.rounds import Rounds, find_rounds
from ledger.ingest.forecasts.surveys import Levels, actuals_of, survey
from ledger.ingest.hubs import Hub, read_hub, target_data
from ledger.ingest.names import ENDS
from ledger.ingest.observations import ObservationOptions, read_observations
from ledger.ingest.observed import Observed
from ledger.ingest.options import ContestOptions, ForecastOptions
from ledger.ingest.selection import Selection
from ledger.ingest.sources import Source, is_standard_input, name_of, path_of
from ledger.ingest.tables import left_out, some_of
from ledger.study.rows import Floats, Rows
from ledger.study.starting_points import show_horizons
from ledger.times import DAY, show_instant
from ledger.wording import counted, first_few, listed, quoted

_LOSSES = (*POINT_LOSSES, *QUANTILE_LOSSES, *PROBABILITY_LOSSES)
_SHORT_NAMES = {"mae": "absolute_error", "mse": "squared_error", "rmse": "squared_error"}
_MOST_NAMED = 10
_KEYS_JUDGED = 10_000


@dataclass(frozen=True)
class Contest:
    """All that `compare` scores and that `import` logs."""

    protocol: dict[str, Any]  # a version 3 document
    design: Design  # of the backtest, with its completed plan
    grid: Floats  # the outcomes by tick and series, from the design's history to its last target; NaN where absent
    rows: Mapping[str, Rows]  # by model
    understood: Mapping[str, str]  # a few words on each of the calendar, the rounds, the series and so on
    is_counted: bool  # its times are numbered steps
    notes: tuple[str, ...]


def read_contest(source: Source, options: ContestOptions, name: str = "contest") -> Contest:
    """Read a table, a frame or a hubverse folder as a backtest of this name, with no ledger.

    Raises RefusedError if anything in it is unclear or conflicting, or if the study would be past a limit.
    """
    if is_standard_input(source) and is_standard_input(options.outcomes):
        raise RefusedError("only one of the forecasts and --outcomes can come from standard input")
    with located(name_of(source)):
        reader = _ContestReader(source, options, name)
    observed = reader.separate_outcomes()
    with located(name_of(source)):
        return reader.contest(observed)


class _ContestReader:
    def __init__(self, source: Source, options: ContestOptions, name: str) -> None:
        self.options, self.name, self.selection = options, name, Selection(options.select)
        self.timezone, self.notes = options.timezone or "UTC", list[str]()
        self.hub: Hub | None = None
        self.outcomes = options.outcomes
        if (path := path_of(source)) and path.is_dir():
            if options.column or options.sheet:
                raise RefusedError("a hub names its own columns, so --column and --sheet do not apply")
            self.hub = read_hub(path, self.selection, self.timezone)
            self.notes += self.hub.notes
            self.outcomes, sheets = target_data(path) if self.outcomes is None else self.outcomes, self.hub.sheets
        else:
            stem = path.name.partition(".")[0] if path else ""
            sheets = {stem if is_name(stem) else "forecast": open_forecasts(source, options, self.selection)}
        self.surveys = [survey(sheet, self.selection, self.timezone, model) for model, sheet in sheets.items()]
        self.notes += [note for each in self.surveys for note in each.notes]
        self.levels = {model: levels for each in self.surveys for model, levels in each.levels.items()}
        if chosen := self.selection.among(self.levels):
            self.levels = {model: x for model, x in self.levels.items() if model in (*chosen, options.baseline)}
            self.surveys = [each for each in self.surveys if each.levels.keys() & self.levels.keys()]
        if len(self.levels) > MAX_CANDIDATES:
            raise RefusedError(f"it has {len(self.levels):,} models, and a study may have {MAX_CANDIDATES} at most")

    def separate_outcomes(self) -> Observed | None:
        if self.outcomes is None:
            return None
        first = self.surveys[0]
        times = [each for each in (first.stamps.origins, first.stamps.targets) if each is not None]
        is_timed = any((each % DAY).any() for each in times)
        # Outcomes are stamped as the forecasts are, unless those say that they name the ends of bars.
        by_ends = is_timed and bool({first.columns.origin, first.columns.target} & ENDS.keys())
        if self.options.label and not by_ends:
            raise RefusedError("--label is only for forecasts with an origin_at or a target_at; leave it out")
        reading = ObservationOptions(
            label=self.options.label, timezone=self.timezone, as_written=not by_ends, counted=first.is_counted
        )
        shared = Selection([*self.selection.chosen, *(self.hub.choices.values() if self.hub else ())])
        if self.hub:
            reading = replace(reading, series_column=self.hub.series, only=self.hub.choices)
        if self.options.timezone and is_timed:
            reading = replace(reading, dated=False)
        observed = read_observations(self.outcomes, reading, shared=shared)
        self.selection.among(name for name in shared.offered if name in self.selection.chosen)
        if self.hub and self.options.outcomes is None:
            if not self.hub.is_usual and self.hub.target not in shared.offered:
                raise RefusedError(
                    f"{name_of(self.outcomes)} does not say that it holds {quoted(self.hub.target)}; pass its "
                    "table as --outcomes"
                )
            self.notes.append(f"Took the outcomes from {name_of(self.outcomes)}.")
        self.notes += [f"Outcomes: {note}" for note in observed.notes if "of other series" not in note]
        if by_ends and observed.calendar and observed.calendar.ends_after == "step":
            return replace(observed, instants=ends_of(observed.calendar, observed.instants))
        return observed

    def contest(self, observed: Observed | None) -> Contest:
        surveys = self.surveys
        series, observed = self._series(observed)
        rounds = find_rounds(surveys, series, observed, self.options)
        if (hub := self.hub) and hub.step not in (None, rounds.terms.step) and not surveys[0].columns.target:
            raise RefusedError(
                f"its horizons count steps of {hub.step}, and its origins and outcomes are not that far "
                "apart. With no target_end_date, pass --outcomes that have that step and are dated as the origins are"
            )
        if observed is None:
            observed = actuals_of(surveys[0], *rounds.instants_by_row, series[0])
            if observed.unclear:
                raise RefusedError(
                    f"its rows give one series two different outcomes at {show_instant(observed.unclear[0])}; mend "
                    "them, or pass --outcomes"
                )
        self.notes += rounds.notes
        loss, study = self._loss(observed), ImpliedStudy(self.name, series, rounds, observed, self.options, self.hub)
        levels = () if loss in PROBABILITY_LOSSES else self._shared_levels()
        design, protocol = study.design(self.levels, loss, levels)
        rows = self._rows(design)
        if loss == "brier" and not self.options.loss and not self.options.transform and not _are_probabilities(rows):
            loss = "absolute_error"  # counts that happen to be 0 or 1
            self.notes.append(
                "Its outcomes are all 0 or 1, but some forecasts are not from 0 to 1, so they were taken for counts. "
                "--loss brier takes them for probabilities."
            )
        if loss != design.loss or rows.keys() != self.levels.keys():
            if absent := [model for model in self.levels if model not in rows]:
                self.notes.append(f"Left out {some_of(absent)}, with no forecast of these series and horizons.")
            self.levels = {model: self.levels[model] for model in rows}
            levels = () if loss in PROBABILITY_LOSSES else design.levels or self._shared_levels()
            design, protocol = study.design(self.levels, loss, levels)
        grid = observed.grid(design)
        self._check_outcomes(grid, design)
        design = allowing_for_pending(design, grid)
        if self.outcomes is not None and surveys[0].sheet.find(layouts.ACTUAL):
            self._compare_actuals(rounds, grid, design)
        self._doubt_columns(rows, grid, design)
        self._doubt_horizons(rows, design)
        rows = {model: self._completed(model, rows[model], design) for model in design.models}
        understood, notes = self._understood(design, rounds), tuple(dict.fromkeys(self.notes))
        return Contest(protocol, design, grid, rows, understood, rounds.is_counted, notes)

    def _series(self, observed: Observed | None) -> tuple[tuple[str, ...], Observed | None]:
        """Return the series that have both forecasts and outcomes, and the outcomes under those names."""
        names = tuple(sorted({name for each in self.surveys for name in each.series}))
        if observed is None:
            return tuple(name or "y" for name in names), None
        if names == ("",):
            if observed.series[1:]:
                raise RefusedError(
                    f"it names no series, and the outcomes have {some_of(observed.series)}; choose one with --select"
                )
            return observed.series, observed
        if len(names) == len(observed.series) == 1 and not observed.is_named:
            if names != observed.series:
                self.notes.append(f"Took the outcomes' column {observed.series[0]} for the series {names[0]}.")
            return names, replace(observed, series=names)
        known = {*observed.series}
        check_zeros(lacking := [name for name in names if name not in known], observed.series)
        if len(lacking) == len(names):
            raise RefusedError(f"its series are {some_of(names)}, and the outcomes are of {some_of(observed.series)}")
        if lacking:
            self.notes.append(f"Left out the series {some_of(lacking)}, with no outcomes.")
        series = tuple(name for name in names if name in known)
        return series, observed.take(np.isin(observed.series, series)[observed.series_places])

    def _loss(self, observed: Observed) -> str:
        if given := self.options.loss:
            if (loss := _SHORT_NAMES.get(given.lower(), given.lower())) not in _LOSSES:
                raise RefusedError(f"--loss must be one of {listed(_LOSSES)}, not {quoted(given)}")
            return loss
        if self.options.transform == "rise":
            return "brier"
        if {*self._shared_levels()} - {MEDIAN}:
            return "wis"
        is_binary = np.isin(observed.values, (0, 1)).all() and not self.options.transform
        return "brier" if is_binary else "absolute_error"

    def _shared_levels(self) -> tuple[float, ...]:
        """Return the levels that a hub asks for, or else those that every model with quantiles has."""
        given: list[Levels] = [levels for levels in self.levels.values() if levels - {MEDIAN}]
        if not given:
            return ()
        if self.hub and self.hub.levels and any(levels >= {*self.hub.levels} for levels in given):
            return self.hub.levels
        shared = frozenset.intersection(*given)
        if others := sorted(frozenset.union(*given) - shared):
            self.notes.append(f"Left out the levels {some_of(map(str, others))}, which only some models give.")
        return tuple(sorted(shared))

    def _rows(self, design: Design) -> dict[str, Rows]:
        rows, counts, unread = dict[str, Rows](), Counter[str](), dict[str, None]()
        for each in self.surveys:
            selection = Selection([*self.selection.chosen, *(() if each.only_model else self.levels)])
            options = ForecastOptions(model=each.only_model, timezone=self.options.timezone)
            reader = ForecastReader(each.sheet, options, selection, design)
            rows |= reader.rows_by_model()
            counts.update(reader.left_out)
            unread |= dict.fromkeys(reader.unread_columns())
            self.selection.among(selection.offered)
            self.notes += each.sheet.notes
        self.selection.check_used()
        self.notes += left_out(counts)
        if unread:
            advice = " To rank one, name every model with --select." if reader.columns.by_model else ""
            self.notes.append(f"Columns not read: {some_of(unread)}.{advice}")
        if not rows:
            raise RefusedError(f"it has no forecast at the horizons {show_horizons(design.horizons)}")
        return {model: rows[model] for model in self.levels if model in rows}

    def _completed(self, model: str, rows: Rows, design: Design) -> Rows:
        """Give a model that has only points a quantile at every level, so that it can be ranked."""
        if not design.needs_point and not self.levels[model] - {MEDIAN}:
            self.notes.append(
                f"{model} has no quantiles, so its point stands for each one, and its WIS is its absolute error."
            )
            return replace(rows, values=rows.values[:, :1].repeat(design.values_per_key, axis=1))
        needed = rows.values[:, :1] if design.needs_point else rows.values[:, 1:]
        is_admitted = design.target.forecasts.admits(np.array([needed.min(axis=1), needed.max(axis=1)])).all(axis=0)
        if count := int((~is_admitted & (rows.marks == VALUED)).sum()):
            what = "point" if design.needs_point else "quantile"
            self.notes.append(
                f"{model}: {counted(count, 'forecast')} will count as failed, with a {what} that is absent or not "
                f"{design.target.forecasts.words}."
            )
        return rows

    def _check_outcomes(self, grid: Floats, design: Design) -> None:
        schedule, start = design.schedule, design.history_start
        targets = schedule.origin(np.arange(len(schedule)))[:, None] + np.array(design.horizons) - start
        if np.isnan(grid[distinct(targets.clip(0, len(grid) - 1).ravel())]).all():
            first, last = (design.calendar.show(int(tick) + start) for tick in (targets.min(), targets.max()))
            raise RefusedError(f"none of its targets, from {first} to {last}, has an outcome")
        known = design.keys.last_known(np.arange(len(schedule))) - start
        is_blind = (known < 0) | np.isnan(grid[known.clip(0)]).all(axis=1)
        if is_blind.any() and design.target.domain != "binary":
            self.notes.append(
                f"The outcomes lack the last value before {is_blind.sum():,} of {counted(len(schedule), 'round')}, so "
                "there the baselines start from an older one or have no forecast. --outcomes can give the whole "
                "series, which MASE also needs."
            )

    def _doubt_columns(self, rows: Mapping[str, Rows], grid: Floats, design: Design) -> None:
        """Point out columns that may be features. They stay, since nothing tells one from a very bad model."""
        first, keys, doubted = self.surveys[0], design.keys, []
        if self.hub or first.sheet.find(layouts.MODEL) or len(rows) < 2 or design.target.transform == "rise":
            return
        for model, each in rows.items():
            if not self.levels[model] and model not in self.selection.chosen:
                some = each.take(slice(None, None, len(each) // _KEYS_JUDGED + 1))
                ticks = keys.origin_of(some.keys) + np.array(keys.horizons)[keys.horizon_place(some.keys)]
                outcomes = grid[ticks - design.history_start, keys.series_place(some.keys)]
                misses = abs(some.values[:, 0] - outcomes)
                if (known := np.isfinite(misses)).any() and misses[known].mean() > 1.25 * outcomes[known].std() > 0:
                    doubted.append(model)
        if doubted:
            self.notes.append(
                f"Far worse than a constant, and so perhaps no forecast: {some_of(doubted)}. To leave a column out, "
                "name every model with --select."
            )

    def _doubt_horizons(self, rows: Mapping[str, Rows], design: Design) -> None:
        """Point out horizons that whole models leave out, as a hub may allow. Such models cannot be ranked."""
        keys, horizons = design.keys, np.array(design.horizons)
        partial = [each.keys for each in rows.values() if len(each) < len(keys)]
        lacks = np.array([np.bincount(keys.horizon_place(each), minlength=len(horizons)) == 0 for each in partial])
        if partial and (is_optional := 4 * lacks.sum(axis=0) >= len(rows)).any() and not is_optional.all():
            optional, others = (show_horizons(horizons[each].tolist()) for each in (is_optional, ~is_optional))
            lacking = lacks[:, is_optional].any(axis=1).sum()
            self.notes.append(
                f"Some horizons are not given by {lacking:,} of the {len(rows):,} models: {optional}. To rank the "
                f"models without those, pass --horizons {others}."
            )

    def _compare_actuals(self, rounds: Rounds, grid: Floats, design: Design) -> None:
        """Hold a table's own actuals against the outcomes, which stand. Refuse them if the two are a tick apart."""
        try:
            own = actuals_of(self.surveys[0], *rounds.instants_by_row, design.keys.series[0]).grid(design)
        except RefusedError:
            return  # they are only evidence
        if are_a_tick_away(own, *(np.roll(grid, by, axis=0) for by in (0, 1, -1))):
            raise RefusedError(
                "its own actuals are those of --outcomes one tick away; stamp both tables in the same way"
            )
        if (differ := ~np.isnan(own + grid) & ~np.isclose(own, grid, rtol=1e-6, atol=0)).any():
            self.notes.append(
                f"Its own actuals differ from --outcomes, which stand, in {counted(int(differ.sum()), 'value')}."
            )

    def _understood(self, design: Design, rounds: Rounds) -> dict[str, str]:
        target = design.target
        values = [counted(len(design.levels), "quantile")] if design.levels else []
        values = ["probabilities"] if target.is_event else values or ["points"]
        scale = "" if target.transform == "none" else f", scored after {target.transform}"
        return {
            "models": f"{len(design.models):,}: {first_few(design.models, _MOST_NAMED)}, against {design.champion}",
            "series": f"{len(design.keys.series):,}: {first_few(design.keys.series, _MOST_NAMED)}",
            **rounds.describe(),
            "forecasts": values[0] + (f" of {self.hub.target}" if self.hub and self.hub.target else ""),
            "outcomes": f"{target.domain.replace('_', '-')}{scale}, with a season of {counted(target.season, 'tick')}",
            "loss": design.loss,
        }


def _are_probabilities(rows: Mapping[str, Rows]) -> bool:
    points = np.concatenate([each.values[:, 0] for each in rows.values()])
    return bool(((points < 0) | (points > 1)).mean() < 0.01)
