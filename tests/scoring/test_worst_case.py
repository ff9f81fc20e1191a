"""The stakes of keys, and the baselines of hindsight, each against a plain search."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.entries.forecasts import VALUED
from ledger.entries.terms import PERSISTENCE, SEASONAL_NAIVE, STRONGEST_SIMPLE
from ledger.entries.terms_v3 import DRIFT, FREQUENCY, NO_CHANGE
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.attempts import Standing
from ledger.scoring.core.batch_tests import bound_by_round, lucky_streak
from ledger.scoring.core.hindsight import Hindsight
from ledger.scoring.core.long_shots import Overlap, long_shot_margins
from ledger.scoring.core.losses import Forecast, loss_of
from ledger.scoring.core.naive import learnt_range, naive_forecasts
from ledger.scoring.core.observations import Observations
from ledger.scoring.core.withheld import WorstCase
from ledger.study.batching import Runs
from ledger.study.rows import Rows, pack
from support.desk import FIRST_ORIGIN, START
from support.histories import Commit, Scenario, in_columns, shadow_plan
from support.panels import day, described

FIRST, ROUNDS, WEIGHTS = 30, 12, np.array([0.5, 1.5])
LEVELS = [0.05, 0.25, 0.5, 0.75, 0.95]
EVERY_THIRD = {"every": 3, "deadline": {"after": "5min"}}


def analysed(loss, random, comparators=()):
    """Two series whose values are each absent at some targets, and two models that forecast at random."""
    is_event, levels = loss in ("brier", "log_score"), LEVELS * (loss in ("pinball", "wis", "interval_score"))
    plan = {"phase": "shadow", "history_from": day(0), "series": ["s0", "s1"], "weights": WEIGHTS.tolist()}
    terms = {"loss": loss, "quantiles": levels, "comparators": ["champion", *comparators]}
    design = described(
        day(FIRST), day(FIRST + ROUNDS - 1), plan, **terms, target={"domain": "binary" if is_event else "real"}
    )
    grid, keys = random.normal(size=(FIRST + ROUNDS + 2, 2)), np.arange(len(design.keys))
    grid = 1.0 * (grid > 0) if is_event else grid
    grid[FIRST + random.integers(1, ROUNDS, (2, 2)), [0, 1]] = np.nan
    forecasts, standing = {}, {}
    for model in design.models:
        values = forecasts[model] = random.uniform(0 if is_event else -2, 1, (len(keys), design.values_per_key))
        rows = Rows(keys, np.full(len(keys), VALUED, np.uint8), values, {})
        standing[model] = Standing.of(in_columns(model, [Commit(pack(model, rows, design))], design), design)
    return Analysis(design, grid, standing), forecasts


def differences(analysis, forecasts, outcomes):
    """The weighted difference in loss, by outcome, round, series and horizon."""
    design = analysis.design
    new, old = (
        loss_of(design).function(Forecast(each[:, 0], each[:, 1:], design.levels), outcomes)
        for each in (forecasts["new"], forecasts["old"])
    )
    return (new - old).reshape(-1, *design.keys.cube) * WEIGHTS[:, None]


def where_absent(analysis, forecasts, values):
    """The total at the keys with no outcome. Without a last known value, the candidate can lose its own loss."""
    design, grid, ours = analysis.design, analysis.observed.grid, forecasts["new"].reshape(*values.shape, -1)
    for round_, series, place in np.ndindex(values.shape):
        if not design.target.is_event and np.isnan(grid[FIRST + round_, series]):
            target, own = FIRST + round_ + design.horizons[place], ours[round_, series, place]
            nearest = [run[~np.isnan(run)][0] for run in (grid[target::-1, series], grid[target:, series])]
            loss = loss_of(design).function(Forecast(own[0], own[1:], design.levels), np.array(nearest)).max()
            stake = values[round_, series, place] * np.isnan(grid[target, series])
            values[round_, series, place] = max(stake, loss * WEIGHTS[series])
    return (values * np.isnan(analysis.outcomes).reshape(values.shape)).sum(axis=(0, 1))


@pytest.mark.parametrize("loss", ["absolute_error", "pinball", "wis", "interval_score", "brier", "log_score"])
@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_a_stake_is_the_most_that_any_outcome_could_have_cost(loss, seed):
    analysis, forecasts = analysed(loss, np.random.default_rng(seed))
    outcomes = np.array([0.0, 1.0]) if analysis.design.target.is_event else np.linspace(-5, 5, 10_001)
    worst = differences(analysis, forecasts, outcomes[:, None]).max(axis=0).clip(0)
    stakes, searched = WorstCase(analysis).stakes("new", "old"), where_absent(analysis, forecasts, worst)
    assert (stakes >= searched - 1e-9).all()
    np.testing.assert_allclose(stakes, searched, atol=0.1)


def test_a_squared_error_has_no_worst_so_the_outcome_is_twice_the_comparators_usual_error_away():
    analysis, forecasts = analysed("squared_error", np.random.default_rng(0))
    theirs = forecasts["old"].reshape(analysis.outcomes.shape)
    reach = 2 * np.sqrt(np.nanmean((theirs - analysis.outcomes) ** 2, axis=0))
    worst = differences(analysis, forecasts, np.array([(theirs - reach).ravel(), (theirs + reach).ravel()])).max(axis=0)
    np.testing.assert_allclose(WorstCase(analysis).stakes("new", "old"), where_absent(analysis, forecasts, worst))


def test_gaps_after_a_looks_rounds_are_no_part_of_its_worst_case():
    analysis, _ = analysed("absolute_error", np.random.default_rng(0))
    first = int(np.isnan(analysis.outcomes).any(axis=1).argmax())
    assert [WorstCase(analysis, rounds=each).differs("new") for each in (first, first + 1)] == [False, True]


@pytest.mark.parametrize("loss", ["pinball", "interval_score"])
@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_no_band_of_a_fixed_width_beats_a_baseline_that_was_refitted_in_hindsight(loss, seed):
    analysis, _ = analysed(loss, np.random.default_rng(seed), [NO_CHANGE])
    cube, point = analysis.design.keys.cube, analysis.predictions[NO_CHANGE].forecast.point
    searched = np.zeros(cube[1:])
    for level in LEVELS[: 1 if loss == "interval_score" else 3]:
        levels, widths = (level, 1 - level), np.linspace(0, 8, 4001)[:, None, None, None] * (level < 0.5)
        bands = Forecast(point, point[..., None] + widths * [-1, 1], levels)
        totals = np.nansum(loss_of(analysis.design).function(bands, analysis.outcomes).reshape(-1, *cube), axis=1)
        searched += totals.min(axis=0) * (1 if loss == "interval_score" else 0.4 if level < 0.5 else 0.2)
    refitted = np.nansum(WorstCase(analysis).analysis.losses[NO_CHANGE]["point"].reshape(cube), axis=0)
    assert (refitted <= searched + 1e-9).all()
    np.testing.assert_allclose(refitted, searched, rtol=0.01)


def test_a_frequency_that_was_refitted_is_the_plain_mean_of_the_outcomes_since_a_prior_would_weaken_it():
    analysis, _ = analysed("brier", np.random.default_rng(0), [FREQUENCY])
    refitted = WorstCase(analysis).analysis.predictions[FREQUENCY].forecast.point
    np.testing.assert_allclose(np.nanmax(refitted, axis=0), np.nanmean(analysis.outcomes, axis=0))


@pytest.mark.parametrize(("loss", "name"), [("brier", FREQUENCY), ("wis", NO_CHANGE), ("wis", DRIFT)])
@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_what_a_baseline_learns_from_all_the_values_lies_within_the_range_that_a_gappy_log_gives(loss, name, seed):
    random = np.random.default_rng(seed)
    design = replace(analysed(loss, random)[0].design, baseline_window=20)
    grid = random.normal(size=(FIRST + ROUNDS + 2, 2))
    whole = Observations.of(grid := 1.0 * (grid > 0) if design.target.is_event else grid, design)
    forecasts = naive_forecasts(whole, design)[0]
    found, start = forecasts[name], 0 if design.target.is_event else forecasts[NO_CHANGE].point
    learnt = np.dstack([found.point - start, np.abs(found.quantiles - found.point[..., None])])
    learnt, has_spread = learnt.reshape(*design.keys.cube, -1), np.array([0, *design.levels]) != 0.5
    for each in learnt_range(name, whole, design):
        np.testing.assert_allclose(each[..., has_spread], learnt[..., has_spread], atol=1e-9)
    gappy = Observations.of(np.where(random.random(grid.shape) < 0.1, np.nan, grid), design)
    least, most = learnt_range(name, gappy, design)
    assert not ((learnt < least - 1e-9) | (learnt > most + 1e-9))[..., has_spread].any()
    assert np.isfinite(least).any() and np.isfinite(most).any()


def test_the_strongest_baseline_is_as_good_as_the_best_of_its_pool_if_its_training_has_a_gap():
    whole = Scenario.of(shadow_plan(60), walk=1)
    whole = whole.committing(old=whole.forecasts(0), new=whole.forecasts(0.5))
    assert not WorstCase(Analysis.of(whole.history)).differs("new")
    assert WorstCase(Analysis.of(whole.history), doubts_history=True).stakes("new", STRONGEST_SIMPLE).any()
    analysis = Analysis.of(whole.without(START + 300).history)
    totals = {name: analysis.losses[name]["point"].sum(axis=0) for name in (STRONGEST_SIMPLE, *whole.terms.pool)}
    chosen, worst = totals.pop(STRONGEST_SIMPLE), WorstCase(analysis)
    regret = (chosen - min(totals.values(), key=sum)).clip(0)
    assert worst.differs("new") and regret.any() and not worst.stakes("new", "old").any()
    np.testing.assert_allclose(worst.stakes("new", STRONGEST_SIMPLE), regret)


def test_a_gap_that_looks_like_a_halt_and_a_leap_does_not_weaken_an_hourly_baseline():
    whole = Scenario.of(shadow_plan(960), walk=1)
    given = Analysis.of(whole.committing(old=whole.forecasts(0), new=whole.forecasts(0.5)).history)
    true = 100 * np.exp(0.1 * np.sin(np.arange(len(given.observed.grid)) / 20))[:, None]
    gaps = np.isin(np.arange(len(true)), given.observed.origins[10::50])[:, None]
    honest, bent = (Analysis(given.design, each, given.standing) for each in (true, np.where(gaps, np.nan, true)))
    weakened = np.nansum(bent.losses["ar1"]["point"] - honest.losses["ar1"]["point"])
    assert weakened > 0.1 * honest.losses["ar1"]["point"].sum()
    assert Hindsight(bent, 960).regret("ar1").sum() == pytest.approx(weakened, rel=0.1)


def test_a_key_whose_close_of_the_day_before_was_refused_counts_as_if_the_seasonal_baseline_had_been_perfect():
    whole = Scenario.of(shadow_plan(60), walk=1)
    whole = whole.committing(old=whole.forecasts(0), new=whole.forecasts(0.5))
    analysis = Analysis.of(whole.without(FIRST_ORIGIN - 1).history)
    dropped = np.isnan(analysis.losses[SEASONAL_NAIVE]["point"])
    assert dropped.any() and not np.isnan(analysis.outcomes).any()
    stakes = WorstCase(analysis).stakes("new", SEASONAL_NAIVE)
    np.testing.assert_allclose(stakes, (analysis.losses["new"]["point"] * dropped).sum(axis=0))


def test_false_history_that_ruins_the_pools_first_rounds_does_not_hide_its_best_member():
    design = Scenario.of(shadow_plan(720), walk=1).history.design
    design, hours = replace(design, pool=(PERSISTENCE, "drift_24h")), np.arange(len(design.schedule) + 2000)
    true = np.exp(0.002 * np.abs(hours % 240 - 120))[: design.keys.last_target - design.history_start + 1, None]
    bent, first = true.copy(), design.keys.last_known(0) - design.history_start
    bent[[first - 300, first - 24]] *= 1e200
    honest, poisoned = (Analysis(design, each, {}) for each in (true, bent))
    assert honest.strongest[PERSISTENCE] == 0 and poisoned.strongest[PERSISTENCE] > 690
    deficit = np.nansum(poisoned.losses[STRONGEST_SIMPLE]["point"][24:] - honest.losses[STRONGEST_SIMPLE]["point"][24:])
    assert Hindsight(poisoned, 720, doubts_history=True).regret(STRONGEST_SIMPLE).sum() == pytest.approx(
        deficit, rel=0.2
    )


def test_a_readers_own_doubts_change_only_that_readers_worst_case():
    analysis = analysed("brier", np.random.default_rng(1), [FREQUENCY])[0]
    design, grid = analysis.design, np.nan_to_num(analysis.observed.grid)
    design = replace(design, quorum=replace(design.quorum, threshold=1))

    def stakes(*, is_doubted, as_reader):
        proven = {name: replace(x, unproven=x.unproven & False) for name, x in analysis.standing.items()}
        standing = {name: replace(x, untrusted=x.unproven | is_doubted) for name, x in proven.items()}
        return WorstCase(Analysis(design, grid, standing), as_reader=as_reader).stakes("new", "old").sum()

    assert stakes(is_doubted=True, as_reader=False) == stakes(is_doubted=False, as_reader=True) == 0
    assert stakes(is_doubted=True, as_reader=True) > 0


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_a_surprise_reaches_the_stake_of_every_key_that_is_open_at_its_tick(seed):
    random = np.random.default_rng(seed)
    design = analysed("brier", random)[0].design
    stakes = random.exponential(size=design.keys.cube)[: (rounds := random.integers(2, ROUNDS))]
    keys = [(r, r + h, stakes[r, :, place]) for r in range(rounds) for place, h in enumerate(design.horizons)]
    expected = [sum(stake for known, target, stake in keys if known < tick <= target) for _, tick, _ in keys]
    overlap = Overlap(np.arange(rounds), np.arange(rounds)[:, None] + design.horizons)
    np.testing.assert_allclose(overlap.reached(stakes).transpose(0, 2, 1).reshape(-1, 2), expected)


@settings(max_examples=8)
@given(st.integers(0, 2**32))
def test_a_lucky_streak_takes_the_best_five_ticks_in_turn_and_each_key_once(seed):
    random = np.random.default_rng(seed)
    design, wins = analysed("brier", random)[0].design, []
    gains = random.normal(size=(rounds := random.integers(2, ROUNDS), len(design.horizons)))
    left = {(r, r + h): gains[r, place] for r in range(rounds) for place, h in enumerate(design.horizons)}
    for _ in range(5):
        open_at = ([key for key in left if key[0] < tick <= key[1]] for tick in range(1, rounds + 1))
        wins.append(max(sum(map(left.pop, max(open_at, key=lambda keys: sum(map(left.get, keys))))), 0))
    assert lucky_streak(gains, design) == pytest.approx(np.sqrt(5 * np.square(wins).sum()))


def test_a_bet_that_is_placed_again_in_the_last_round_that_overlaps_counts_twice_over():
    bets = np.random.default_rng(1).normal(size=20_000)
    twice = bets + np.roll(bets, 15)
    doubled, placed_twice = (bound_by_round(each - each.mean(), Runs(16, 16), 0.025) for each in (2 * bets, twice))
    assert placed_twice == pytest.approx(doubled, rel=0.05)


def test_the_same_bets_must_gain_more_if_the_team_could_have_chosen_when_to_stop():
    design = described(day(FIRST), day(FIRST + 399), {}, horizons=[1])

    def luck(rounds, decoys=()):
        bets = np.zeros((5, *design.keys.cube))
        bets[:, rounds] = np.reshape([0.2, 0.4, 0, 0, 1], (5, 1, 1, 1))
        bets[:, [*decoys]] = np.reshape([1e-6, 1000, 0, 1000, 0], (5, 1, 1, 1))
        return long_shot_margins(bets, np.zeros(2), design, 0.025, np.zeros(2), 0)[0]

    error = 0.4 * np.sqrt(100 * design.keys.cube[1])
    assert luck(slice(None, None, 4)) == pytest.approx(1.96 * error, rel=0.001)
    assert luck(slice(100)) == pytest.approx(2.955 * error, rel=0.001)
    assert luck(slice(100), decoys=range(49, 400, 50)) == pytest.approx(2.955 * error, rel=0.02)


def test_a_long_shot_that_is_placed_at_every_horizon_of_a_round_counts_as_one_large_one():
    design = described(day(FIRST), day(FIRST + 1197), {}, horizons=[1, 2, 3], schedule=EVERY_THIRD)
    bets = np.broadcast_to(np.reshape([0.2, 0.4, 0.2, 0.4, 1], (5, 1, 1, 1)), (5, *design.keys.cube))
    overall, *by_horizon = long_shot_margins(bets, np.zeros(4), design, 0.025, np.zeros(4), 0)
    assert overall == pytest.approx(sum(by_horizon))
