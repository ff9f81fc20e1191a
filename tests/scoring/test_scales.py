"""Losses in units of a series' recent changes."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger import scoring
from ledger.scoring.core.naive import loss_scale
from ledger.scoring.core.observations import Observations
from ledger.study.starting_points import protocol_options, starting_document
from support.panels import Panel, described, protocol

START = datetime(2024, 1, 1, tzinfo=UTC)


def plain_scale(past, season, window):
    """The scale from a list of the values that a round may read."""
    sizes = [abs(later - earlier) for earlier, later in zip(past, past[season:], strict=False)]
    usual, recent = ([size for size in part if not math.isnan(size)] for part in (sizes, sizes[-window:]))
    if sum(size > 0 for size in usual) < 10:
        return math.nan
    return max(np.mean(recent), np.mean(usual) / 4) if recent else np.mean(usual)


@given(st.integers(1, 3), st.sampled_from([1, 4, 720]), st.sampled_from([-2, 0]), st.integers(0, 999))
def test_a_rounds_scale_is_the_recent_mean_change_that_was_known_by_its_deadline(season, window, grace, seed):
    target = {"domain": "real", "season": season, "scale_window": window}
    plan, schedule = {"series": ["a", "b"], "history_from": START}, {"deadline": {"after": f"{grace}d"}}
    design = described(START + timedelta(1), START + timedelta(40), plan, target=target, schedule=schedule)
    random = np.random.default_rng(seed)
    grid = random.integers(-2, 3, (43, 2)) * np.repeat([1.0, 0.01], [25, 18])[:, None]
    grid[random.random(grid.shape) < 0.15] = np.nan
    expected = [[plain_scale(each[: day + grace + 1], season, window) for each in grid.T] for day in range(1, 41)]
    np.testing.assert_allclose(loss_scale(Observations.of(grid, design), design), expected)


def score(desk, values, points, window, loss="absolute_error"):
    """Score a backtest of one series from day 30, in which the champion is always off by the size of the next move."""
    panel, target = Panel(desk), {"domain": "real", "scale_window": window}
    panel.observe(values[:, None])
    panel.register(protocol(loss, comparators=["champion"], horizons=[1], target=target), 30, len(values) - 2)
    panel.commit("old", values[30:-1])
    panel.commit("new", points[31:])
    return scoring.score(panel.book, "trial").report


@pytest.mark.parametrize(("window", "is_eligible"), [(0, False), (1, True)])
def test_storms_outweigh_the_calm_weeks_only_without_a_window(desk, window, is_eligible):
    moves = np.tile([*[1.0] * 20, 2, 4, 8, 8, 8], 16)
    values = (moves * (-1) ** np.arange(400)).cumsum()
    report = score(desk, values, values + moves * np.where(moves > 1, 1.3, 0.7), window)
    assert (report.candidates["new"].finding == "eligible_for_human_review") == is_eligible
    assert (report.leaderboard[0].model == "new") == is_eligible


@pytest.mark.parametrize(("loss", "expected"), [("absolute_error", 0.5), ("squared_error", 0.25)])
def test_a_loss_is_in_units_of_the_scale_and_the_named_scores_are_not(desk, loss, expected):
    values = 6.0 * (np.arange(60) % 2)
    new = next(row for row in score(desk, values, values + 3, 7, loss).leaderboard if row.model == "new")
    assert (new.loss, new.scores["mae"]) == pytest.approx((expected, 3))


def test_an_oracle_cannot_drop_the_first_months_by_leaving_them_without_a_scale(desk):
    values = np.arange(300.0) % 2
    values[1:100] = np.nan
    candidate = score(desk, values, np.arange(300) % 2 + 0.1, 7).candidates["new"]
    assert candidate.finding == "blocked"
    assert not next(gate for gate in candidate.gates if gate.name == "outcomes_present").passed


@pytest.mark.parametrize(
    ("choices", "window"),
    [
        *((each, 168) for each in ({}, {"loss": "wis"}, {"step": "1h"})),
        *((each, None) for each in ({"loss": "mase"}, {"loss": "brier"}, {"step": "1d"}, {"domain": "real"})),
        ({"step": "1d", "scale_window": 30}, 30),
        ({"scale_window": 0}, 0),
    ],
)
def test_only_hourly_returns_have_a_window_unless_it_is_chosen(choices, window):
    document = starting_document(**choices)
    assert document["target"].get("scale_window") == window
    assert ("--scale-window" in protocol_options(document)) == ("scale_window" in choices)
