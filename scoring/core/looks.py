"""Judging a study's history by `every-gate/v1`: which looks have come, and what each of them reads."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from ledger.entries.sealing import Opened
from ledger.entries.verdicts import PATIENCE_HOURS
from ledger.study.batching import deciding_looks
from ledger.study.history import History
from ledger.study.outcomes import Vintage
from ledger.study.rows import Floats
from ledger.times import HOUR

from .analysis import Analysis
from .every_gate import decide, judge_look
from .gates import UNDECIDED, Judgement
from .long_shots import bets_against
from .look_tests import LookTests, ModelLosses, StudyLosses
from .losses import point_or_median
from .withheld import WorstCase


def judge_looks(history: History, analysis: Analysis, vintage: Vintage, shortfalls: int) -> dict[str, Judgement]:
    """Return each candidate's judgement. That of an undecided one holds its running scores, and no gate's outcome.

    `analysis` is of the whole history.
    """
    design = history.design
    come, next_look = _looks_come(history)

    def analysis_of(then: History) -> Analysis:
        grid = then.outcomes.grid(design, vintage)
        is_same = then.has_commits_of(history) and np.array_equal(grid, analysis.observed.grid, equal_nan=True)
        return analysis if is_same else Analysis.of(then, vintage)

    def losses_at(rounds: int) -> StudyLosses:
        known = fullest = analysis_of(then := history.at_look(rounds))
        losses = study_losses(known)
        # A late oracle must not cost a whole study, but nor may it reopen a finding that its gaps did not decide.
        if rounds == len(design.schedule) and np.isnan(known.observed.grid).any():
            fullest = analysis_of(replace(then, outcomes=history.outcomes))
            if LookTests(design, losses, rounds).lacks_outcomes:
                known, losses = fullest, study_losses(fullest)
        if not design.is_live:
            return losses
        worst_of = cache(partial(WorstCase.under_each_scale, rounds=rounds, early=history.early_grid))
        return with_worst_case(losses, worst_of(known), worst_of(fullest))

    @cache
    def tests_of(rounds: int) -> LookTests:
        return LookTests(design, study_losses(analysis), rounds)

    def running(candidate: str) -> Judgement:
        shut = [_first_sealed(history, model) for model in (candidate, design.champion)]
        rounds = min([design.keys.rounds_ended(history.as_of), *shut])
        found = judge_look(tests_of(max(rounds, 1)), candidate, shortfalls)
        results = [each._replace(passed=None) for each in found.results]
        return replace(found, finding=UNDECIDED, disposition=UNDECIDED, results=results, next_look=next_look)

    decided = decide(design, losses_at, come, shortfalls)
    return {name: decided.get(name) or running(name) for name in design.candidates}


def study_losses(analysis: Analysis) -> StudyLosses:
    """Return what the rule reads of an analysis. Only a study with witnesses can have an unproven forecast."""
    design, observed = analysis.design, analysis.observed
    cube, unmoved = design.keys.cube, observed.transform.forecast(observed.bases, observed.bases)[..., None]

    def move(values: Floats) -> Floats:
        return np.sign(values.reshape(cube) - unmoved).astype(np.float32)  # which holds a sign, or NaN

    def moves_of(model: str) -> Floats:
        moves = move(point_or_median(analysis.predictions[model].forecast))
        if standing := analysis.standing.get(model):  # of several versions, the worst by loss may have the right sign
            keys = standing.contested_keys
            moves.flat[keys] = move(analysis.outcomes).flat[keys] if model == design.champion else 0
        return moves

    def model_losses(model: str) -> ModelLosses:
        each, moves = analysis.predictions[model], moves_of(model) if design.gates_direction else None
        unproven = each.unproven.reshape(cube) if design.needs_proof else None
        unopened = each.unopened.reshape(cube) if design.sealed else None
        return ModelLosses(analysis.weighted_loss(model), unproven, unopened, moves)

    compared = {*design.models, design.champion, *map(design.model_behind, design.comparators)}
    return StudyLosses(
        planned=analysis.keys_that_count,
        outcomes=analysis.outcomes.reshape(cube),
        models={model: model_losses(model) for model in compared},
        moves=move(analysis.outcomes) if design.gates_direction else None,
        long_shots=partial(bets_against, analysis) if design.is_live and design.learns_baseline else None,
    )


def with_worst_case(losses: StudyLosses, at_look: Sequence[WorstCase], fullest: Sequence[WorstCase]) -> StudyLosses:
    """Add the worst cases to a look's losses. `fullest` may have values that came too late for the look."""

    def worst_losses(worst: WorstCase, candidate: str) -> StudyLosses:
        design, found = worst.analysis.design, study_losses(worst.analysis)
        stakes = {
            model: worst.stakes_by_key(candidate, model) for model in map(design.model_behind, design.comparators)
        }
        ours = found.models[candidate]._replace(unopened=None, stakes=stakes)
        gaps = worst.champions_gaps(candidate).reshape(design.keys.cube) if design.gates_direction else None
        champion = found.models[design.champion]._replace(kept_out=gaps)
        return found._replace(models={**found.models, design.champion: champion, candidate: ours})

    def worst_cases(candidate: str) -> list[Callable[[], StudyLosses]]:
        differs = any(each.differs(candidate) for each in at_look)
        return [partial(worst_losses, each, candidate) for each in fullest if differs]

    return losses._replace(worst_cases=worst_cases)


def _looks_come(history: History) -> tuple[list[int], int | None]:
    """Return the looks that can decide by now, and the time of the next. A look waits a while for its reveals."""
    design, come = history.design, list[int]()
    for rounds in deciding_looks(design):
        due = design.look_time(rounds)
        if design.is_live and history.as_of >= due and _awaits_reveal(history.at_look(rounds), rounds):
            due += PATIENCE_HOURS * HOUR
        if design.is_live and history.as_of < due:
            return come, due
        come.append(rounds)
    return come, None


def _awaits_reveal(history: History, rounds: int) -> bool:
    return any(_first_sealed(history, model) < rounds for model in history.commits)


def _first_sealed(history: History, model: str) -> int:
    """Count the rounds before the first that a model has yet to open under the secret that it uses."""
    rounds = len(history.design.schedule)
    if not (commits := history.commits.get(model)):
        return rounds
    is_shut = (commits.opened == Opened.SEALED) & commits.use_the_last_secret & (commits.secrets > 0)
    return int(commits.first_rounds[is_shut].min(initial=rounds))
