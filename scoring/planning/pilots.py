"""A pilot: the losses that a candidate and its comparators had at past rounds, scored as a planned study would."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ledger.client.book import Ledger
from ledger.entries.design import Design, Keys
from ledger.entries.schedules import FixedCalendar, Listed, Schedule
from ledger.entries.studies import STUDIES
from ledger.errors import NotFoundError, RefusedError
from ledger.ingest.options import ContestOptions
from ledger.ingest.sources import Source, name_of
from ledger.progress import Progress, unwatched
from ledger.study.commits import Commits
from ledger.study.history import History
from ledger.study.rows import Floats, Ints, pack
from ledger.wording import counted, listed, quoted

from ..core.analysis import Analysis
from ..core.attempts import Standing
from ..core.every_gate import decide
from ..core.families import gated_tests
from ..core.gates import Case, Counts, Judgement, judge
from ..core.look_tests import ModelLosses, StudyLosses
from ..core.looks import study_losses
from ..core.methods import method_of
from ..core.replay import readable_history

Losses = dict[str, dict[str, Floats]]  # by model and endpoint, and then by round, series and horizon
_REPLICATES, _REPLICATES_IN_FAMILY = 400, 20  # under Holm's rule the t-test is nearly always the more cautious


class Pilot:
    """One candidate's past rounds. `losses` names the models as the planned study does."""

    def __init__(
        self, design: Design, past: Design, grid: Floats, commits: Mapping[str, Commits], candidate: str | None
    ) -> None:
        """`past` describes the pilot, and `grid` has its outcomes. Raises RefusedError if it does not fit `design`."""
        self.design, self.method = design, method_of(design)
        self._check_fit(past)
        champion = design.champion if design.champion in (*past.models, *design.baselines) else past.champion
        if champion not in (*past.models, *design.baselines):
            raise RefusedError(f"the pilot has no {design.champion}; its models are {listed(past.models)}")
        offered = [model for model in past.models if model != champion]
        choices = [candidate] if candidate else [each for each in design.candidates if each in offered] or offered
        if len(choices) != 1 or choices[0] not in offered:
            raise RefusedError(f"pass --candidate with one of the pilot's: {listed(offered)}")
        self.source = f"{choices[0]} and the champion {champion} in the pilot {past.name}"
        self.caveats = self._differences(past, champion)
        self.candidate = choices[0] if choices[0] in design.candidates else design.candidates[0]
        own = ("keys", "levels", "history_start", "sealed", "quorum")
        scored = replace(
            design,
            **{field: getattr(past, field) for field in own},
            champion=champion,
            candidates=(choices[0],),
            weights=design.weights if design.keys.series == past.keys.series else past.weights,
        )
        standing = {model: Standing.of(commits[model], past) for model in scored.models}
        self._analysis = analysis = Analysis(scored, grid, standing)
        names = {model: model for model in map(design.model_behind, design.comparators)}
        names |= {design.champion: champion, self.candidate: choices[0]}
        self._keys = past.keys
        if self.method.tests:
            losses = {name: analysis.losses[model] for name, model in names.items()}
        else:
            found = study_losses(analysis)
            self._study = found._replace(models={name: found.models[model] for name, model in names.items()})
            losses = {name: {"point": each.loss} for name, each in self._study.models.items()}
            bets = found.long_shots
            self._bets = bets and cache(lambda name: bets(choices[0], names[name]))
        # The newest rounds may still wait for their outcomes, which a finished study would not.
        planned, known = analysis.observed.planned, ~np.isnan(analysis.outcomes)
        is_due, is_known = (each.reshape(past.keys.cube).any(axis=1) for each in (planned, known))
        self.rounds = int(np.flatnonzero((is_due == is_known).all(axis=1)).max(initial=-1)) + 1
        self.losses: Losses = {
            name: {endpoint: values.reshape(past.keys.cube)[: self.rounds] for endpoint, values in each.items()}
            for name, each in losses.items()
        }

    @classmethod
    def of_study(cls, design: Design, history: History, candidate: str | None = None) -> "Pilot":
        return cls(design, history.design, history.outcomes.grid(history.design, "first"), history.commits, candidate)

    @classmethod
    def of_file(cls, design: Design, source: Source, outcomes: Source | None, candidate: str | None) -> "Pilot":
        """Read a table or a hub's folder as `ledger compare` would, at the study's horizons."""
        from ledger.ingest.contests import read_contest  # slow to import

        if not design.by_round:
            raise RefusedError("under protocol versions 1 and 2, --pilot must name a registered backtest")
        contest = read_contest(source, ContestOptions(outcomes=outcomes, horizons=design.horizons))
        commits = {
            model: Commits.of(model, [pack(model, rows, contest.design)], contest.design)
            for model, rows in contest.rows.items()
        }
        return cls(design, replace(contest.design, name=name_of(source)), contest.grid, commits, candidate)

    def study_of(self, rounds: int) -> Design:
        """Return the planned study with so many evenly spaced rounds, the pilot's series and fewer replicates."""
        design, keys, needs = self.design, self.design.keys, self.design.inference
        planned, gap, step = np.arange(len(keys.schedule)), _gap(keys) or _gap(self._keys) or 1, design.calendar.step
        lag = int((keys.schedule.origin(planned) - keys.last_known(planned)).max())
        schedule = Schedule(FixedCalendar(step), range(0, rounds * gap, gap), grace=-lag * step)
        reach = Listed(range(gap, (rounds + 1) * gap, gap)) if keys.reach else None
        looks = {look * rounds // len(planned) for look in design.looks} - {0}
        design = replace(design, keys=Keys(self._keys.series, schedule, keys.horizons, reach), looks=(*sorted(looks),))
        if not self.method.tests:
            return replace(design, inference=needs._replace(replicates=min(needs.replicates, _REPLICATES)))
        # Holm's rule over several candidates that are alike is the rule for one, at that share of alpha.
        alpha, replicates = needs.alpha / len(design.candidates), min(needs.replicates, _REPLICATES_IN_FAMILY)
        return replace(
            design, candidates=(self.candidate,), inference=needs._replace(alpha=alpha, replicates=replicates)
        )

    def judge(self, study: Design, losses: Losses, rounds: Ints) -> Judgement:
        """Judge a study that is made of some of the pilot's rounds. Each brings its statuses and its strata."""
        method, name = self.method, self.candidate
        if not method.tests:
            drawn = {
                model: ModelLosses(*_taken(self._study.models[model]._replace(loss=each["point"]), rounds))
                for model, each in losses.items()
            }
            planned, outcomes, moves = _taken((self._study.planned, self._study.outcomes, self._study.moves), rounds)
            bets = self._bets
            long_shots = bets and (lambda _, comparator: bets(comparator).take(rounds, axis=1))
            return decide(study, StudyLosses(planned, outcomes, drawn, moves, long_shots), only=[name])[name]
        strata = {stratum: members[rounds] for stratum, members in self._analysis.strata.items()}
        flat = {model: {key: x[:, 0].take(rounds, axis=0) for key, x in each.items()} for model, each in losses.items()}
        lost = [np.isnan(flat[model]["point"]) for model in (name, study.champion)]
        counts = Counts.of_keys(
            study, lost[0].size, lost, [np.zeros_like(lost[0])] * 2, np.isnan(self._analysis.outcomes[rounds])
        )
        tests = gated_tests(method.tests(study, strata, flat, unwatched).results(), name, study, strata, flat)
        return judge(Case(study, tests, counts), method.finding_gates(study), ())

    def _check_fit(self, past: Design) -> None:
        design, is_family = self.design, self.method.tests is not None
        faults = {
            f"other horizons: {listed(past.horizons)}": past.horizons != design.horizons,
            "another time between its ticks or its rounds": (
                round(past.calendar.step / design.calendar.step, 1) != 1
                or len({_gap(past.keys), _gap(design.keys)} - {0}) > 1
            ),
            "another kind of target": past.target.noun == "probability" and not design.target.is_event,
            "no probabilities": design.target.is_event and not past.target.is_event,
            f"other quantiles: {listed(past.levels) or 'none'}": (
                past.levels != design.levels and (is_family or not design.needs_point)
            ),
            "protocol version 3, so register a backtest under the study's own protocol": is_family and past.by_round,
        }
        if fault := next((text for text, applies in faults.items() if applies), None):
            raise RefusedError(f"the pilot {past.name} has {fault}")

    def _differences(self, past: Design, champion: str) -> list[str]:
        design, found = self.design, []
        if champion != design.champion:
            found.append(f"The pilot has no {design.champion}, so {champion} stands in for it.")
        if (series := len(past.keys.series)) != len(design.keys.series):
            found.append(f"The figures are for the pilot's {counted(series, 'series', 'series')}, not the study's.")
        return found


def find_pilot(
    book: Ledger,
    design: Design,
    pilot: Source,
    outcomes: Source | None = None,
    candidate: str | None = None,
    progress: Progress = unwatched,
) -> Pilot:
    """Return the pilot that a registered study's name or a table gives. Raises RefusedError if it does not fit."""
    with book.access.view() as view:
        is_study = isinstance(pilot, str) and STUDIES.get(view.state, pilot) is not None
    if not is_study:
        if isinstance(pilot, str) and pilot != "-" and not Path(pilot).exists():
            raise NotFoundError(f"{quoted(pilot)} is neither a file nor a study; `ledger study list` shows the studies")
        return Pilot.of_file(design, pilot, outcomes, candidate)
    if outcomes is not None:
        raise RefusedError("--outcomes is for a --pilot that is a file, because a study has its own")
    with book.trusted_log(progress=progress) as trusted:
        return Pilot.of_study(design, readable_history(trusted, str(pilot)), candidate)


def _taken(arrays: Iterable[Any], rounds: Ints) -> list[Any]:
    return [None if each is None else each.take(rounds, axis=0) for each in arrays]


def _gap(keys: Keys) -> int:
    """Return the usual number of ticks from one origin to the next, or 0 if there is one round."""
    gaps = np.diff(keys.schedule.origin(np.arange(len(keys.schedule))))
    return int(np.median(gaps)) if gaps.size else 0
