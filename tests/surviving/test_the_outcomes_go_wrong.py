"""An honest study whose oracle, or whose other teams, let it down."""

import numpy as np
import pytest

from ledger import Declaration, scoring
from ledger.entries.verdicts import ELIGIBLE
from ledger.times import show_hour
from support.arena import AHEAD, HISTORY, Arena
from support.desk import FIRST_ORIGIN
from support.served import start  # noqa: F401

PASSES = ELIGIBLE, ELIGIBLE, []


@pytest.fixture
def arena(desk, clock, start, new_witness):  # noqa: F811
    return lambda version, **how: Arena(desk, clock, start, [new_witness()], version, **how).register()


@pytest.mark.parametrize(("version", "is_down", "passes"), [(1, True, True), (1, False, False), (3, True, True)])
def test_the_exchange_was_down_3_hours_the_candidate_declared_failure_and_the_oracle_filled_the_gap(
    arena, version, is_down, passes
):
    study, down = arena(version), [5, 6, 7]
    study.commit("old", study.skilled(0))
    study.commit("new", study.skilled(0.7), np.setdiff1d(np.arange(study.rounds), down))
    for round_ in down:
        study.clock.set(round_, 1)
        if not is_down:  # the same failures, with nothing to excuse them
            study.log_closes(study.closes, [round_])
        failure = Declaration("failed", "no close")
        study.book("challenger").commit(failure, "trial", model="new", origin=show_hour(FIRST_ORIGIN + round_))
    assert study.end().ending() == (PASSES if passes else ("blocked", "blocked", ["failure_rate"]))


@pytest.mark.parametrize(("hours", "stands"), [(1, True), (73, False)])
def test_a_wrong_close_was_corrected_an_hour_later(arena, hours, stands):
    study = arena(3)
    study.commit("old", study.skilled(0))
    study.commit("new", study.skilled(0.7))
    study.clock.set(2, 1)
    study.log_closes(study.closes * np.where(np.arange(len(study.closes)) == HISTORY + 2, 1.01, 1), range(3))
    study.clock.set(2 + hours, 1)
    study.log_closes(study.closes, range(4))
    study.end(rounds=range(4, study.rounds + AHEAD))
    outcome = scoring.score(study.book("outsider"), "trial").analysis.outcomes[0, 0]
    assert outcome == pytest.approx(study.returns()[0, 0] + (0 if stands else np.log(1.01)))


def until_the_last_day(study, new):
    """Both teams commit and open their rounds, except for those of the last day."""
    forecasts, last_day = {"old": study.skilled(0), "new": new}, study.rounds - 24
    for model, each in forecasts.items():
        study.commit(model, each, range(last_day))
    study.clock.set(last_day, 1)
    for model, each in forecasts.items():
        study.commit(model, each, range(last_day, study.rounds))
    return study


def test_the_champions_team_never_revealed(arena):
    study = arena(3)
    assert until_the_last_day(study, study.skilled(0.7)).end(revealing=["new"]).ending() == PASSES
    study.served.run("score", "trial", "--publish")


def test_a_losing_candidates_team_never_revealed(arena):
    study = arena(3)
    assert until_the_last_day(study, -study.skilled(0.7)).end(revealing=["old"]).ending()[:2] == (
        "negative",
        "negative",
    )
    study.served.run("score", "trial", "--publish")
