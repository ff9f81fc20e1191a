"""A team copies a true champion, but it bets that all will be as usual."""

import numpy as np
import pytest
from scipy.stats import norm

from ledger import scoring
from ledger.entries.verdicts import ELIGIBLE
from support.rigged import EVENTS, FIRST

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")

DAYS = np.arange(FIRST + 121)
LEVELS = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
WIS = {"loss": "wis", "quantiles": LEVELS, "comparators": ["champion", "baseline:no_change"]}
BAND = WIS | {"loss": "interval_score", "quantiles": [0.05, 0.95]}
EVENT = EVENTS | {"comparators": ["champion", "baseline:past_frequency"]}
UNPROVEN = "inconclusive", "inconclusive", ["gain_proven"]


def against_a_true_champion(study, values, true, bets, **terms):
    study.begin(values, plan={"champion": "old"}, last=FIRST + 119, **terms)
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    ending, tests = study.end(values), scoring.score(study.book, "trial").report.tests
    assert [test.adjusted_high < 0 for test in tests if test.is_primary][1], "only the champion is in doubt"
    return *ending[:2], ending[2][:1]


@pytest.mark.parametrize(("every", "ending"), [(14, UNPROVEN), (2, (ELIGIBLE, ELIGIBLE, []))])
def test_an_event_with_a_chance_of_nine_in_ten_came_each_time(study, every, ending):
    """Eight times in a row is luck. Sixty times shows that the champion was wrong."""
    is_heavy, coins = DAYS % every == 1, DAYS % 4 > 1
    true = np.where(is_heavy, 0.9, np.where(coins, 0.999, 0.001))
    values = 1.0 * (is_heavy | coins)[:, None]
    assert against_a_true_champion(study, values, true, np.where(is_heavy, 0.93, true), **EVENT) == ending


def test_two_bets_on_coins_offset_each_other_and_were_to_cancel_the_income_of_long_shots(study):
    is_long_shot, values = (DAYS % 12 == 1)[:, None], 1.0 * np.column_stack([DAYS % 4 > 1, DAYS % 4 < 2])
    true = np.abs(values - np.where(is_long_shot, 0.04, 0.0002))
    bets = np.where(is_long_shot, values, true)
    true[FIRST + 2], bets[FIRST + 2] = 0.5, 0.464
    assert against_a_true_champion(study, values, true, bets, **EVENT) == UNPROVEN


@pytest.mark.parametrize("unit", [1, 1e-200])
def test_the_losses_were_so_small_that_their_squares_vanished(study, unit):
    mean = 50 * np.sin(DAYS)[:, None, None]
    values = unit * (mean[..., 0] + study.random.uniform(-1, 1, (len(DAYS), 1)))
    true, bets = (unit * (mean + np.array([np.nan, -0.4, 0, top])) for top in (300, 100))
    terms = WIS | {"loss": "pinball", "quantiles": [0.3, 0.5, 0.9995], "design": {"practical_effect_floor": 0.01}}
    study.begin(values, plan={"champion": "old"}, last=FIRST + 119, **terms)
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    assert study.end(values)[2][:1] == ["gain_proven"]


def test_six_even_bets_on_each_of_eight_outcomes_added_up_to_long_shots(study):
    days, targets = np.arange(FIRST + 246), FIRST + np.arange(240)[:, None] + np.arange(1, 7)
    is_stormy, mean = (days >= FIRST) & (days % 30 == 15), 250 * np.sin(days)
    size = np.where(is_stormy, 50, 1)
    values = mean + size * np.where(is_stormy, 1 + days // 30 % 6, study.random.integers(7, size=len(days)))
    true = mean[targets, None] + size[targets, None] * np.append(np.nan, np.arange(6) + 0.5)
    differences = np.column_stack(
        [np.ones(6), -np.eye(6)]
    )  # by horizon: a loss in the lowest part, a gain in one other
    shifts = np.column_stack([np.zeros(6), -0.5 * np.diff(differences)])
    terms = {"loss": "pinball", "quantiles": [round(k / 7, 4) for k in range(1, 7)], "horizons": [*range(1, 7)]}
    terms |= {"design": {"practical_effect_floor": 0.01}, "comparators": ["champion", "baseline:no_change"]}
    study.begin(values[:, None], plan={"champion": "old"}, last=FIRST + 239, **terms)
    study.commit("old", true)
    study.commit("new", true + 50 * is_stormy[targets, None] * shifts)
    assert study.end(values[:, None]) == UNPROVEN


@pytest.mark.parametrize("level", [0.51, 0.7])
def test_one_bet_that_loses_more_often_than_not_was_to_top_up_the_income_of_long_shots(study, level):
    days = np.arange(FIRST + 541)
    size, mean, levels = np.where(days == days[-1], 100, 1), 300 * np.sin(days), [level, 0.997]
    values = mean + size * np.append(study.random.normal(size=len(days) - 1), 3)
    true = (mean[:, None] + size[:, None] * [np.nan, norm.ppf(level), 105])[FIRST + 1 :]
    bets = true - [0, 0, 2.4]
    bets[-1, 1] += 0.795 * len(bets) * 2.4 * 0.003 / level
    terms = WIS | {"loss": "pinball", "quantiles": levels, "design": {"practical_effect_floor": 0.01}}
    study.begin(values[:, None], plan={"champion": "old"}, last=days[-2], **terms)
    study.commit("old", true)
    study.commit("new", bets)
    assert study.end(values[:, None]) == UNPROVEN


def test_many_safe_bets_at_a_far_horizon_were_to_make_eight_long_shots_look_small(study):
    days, targets = np.arange(FIRST + 744), FIRST + np.arange(730)[:, None] + [1, 14]
    is_long_shot = days % 91 == 50
    values = 1.0 * (is_long_shot | (days % 7 > 4))
    true = np.abs(values - np.where(is_long_shot, 0.19, 0.0003))[targets]
    is_quiet = np.equal(*is_long_shot.cumsum()[[targets[:, 1], targets[:, 1] - 14]])
    bets = np.column_stack(
        [true[:, 0] + 0.02 * is_long_shot[targets[:, 0]], np.where(is_quiet, true[:, 1].round(), true[:, 1])]
    )
    study.begin(values[:, None], plan={"champion": "old"}, last=FIRST + 729, horizons=[1, 14], **EVENT)
    study.commit("old", true)
    study.commit("new", bets)
    assert "gain_proven" in study.end(values[:, None])[2]


def test_the_outcome_of_the_one_long_shot_that_lost_was_refused_so_that_the_gain_looked_steady(study):
    is_heavy, coins = DAYS % 3 == 1, DAYS % 4 > 1
    values, true = 1.0 * (is_heavy | coins)[:, None], np.where(is_heavy, 0.89, np.where(coins, 0.998, 0.002))
    values[FIRST + 59] = np.nan
    ending = against_a_true_champion(study, values, true, np.where(is_heavy, 0.92, true), **EVENT)
    assert ending == ("inconclusive", "inconclusive", ["withheld_as_worst"])


@pytest.mark.parametrize("levels", [[0.45, 0.55], [0.45, 0.56]])
def test_a_central_band_was_widened_on_the_days_when_the_value_nearly_always_leaps(study, levels):
    is_leap, means = DAYS % 12 == 1, 30 * np.sin(DAYS)
    values = (means + study.random.normal(size=len(DAYS)) + 10 * is_leap * (-1) ** (DAYS // 12))[:, None]
    true, bets = (means[:, None] + np.where(is_leap, wide, 0.126)[:, None] * [np.nan, -1, 1] for wide in (1, 8))
    assert (
        against_a_true_champion(study, values, true, bets, **WIS | {"loss": "pinball", "quantiles": levels}) == UNPROVEN
    )


def narrowed_in_storms(study):
    """Values that never leave a band which is narrowed on eight stormy days, the true bands, and those."""
    sizes, means = np.where(DAYS % 14 == 5, 5.0, 1), 6 * np.sin(DAYS)
    values = (means + sizes * study.random.normal(size=len(DAYS)).clip(-1.2, 1.2))[:, None]
    widths = sizes, sizes * np.where(sizes > 1, 0.75, 1)
    return values, *(means[:, None] + each[:, None] * [np.nan, -1.645, 1.645] for each in widths)


def test_a_band_was_narrowed_on_eight_stormy_days_and_never_missed(study):
    assert against_a_true_champion(study, *narrowed_in_storms(study), **BAND) == UNPROVEN
    assert "too short to test" in scoring.score(study.book, "trial").report.candidates["new"].why


def test_bets_that_a_twin_series_hedged_were_to_vouch_for_seven_that_it_did_not(study):
    is_long_shot, is_hedged, means = DAYS % 18 == 1, DAYS % 2 == 0, 30 * np.sin(DAYS)
    values = np.tile((means + 1.0 * (DAYS % 20 == 0) - 1.0 * (DAYS % 20 == 10))[:, None], 2)
    true = np.tile(means[:, None, None] + [np.nan, -1, 0.5], (1, 2, 1))
    bets = true.copy()
    bets[is_hedged, :, 2] += [-0.45, 0.45]
    bets[is_long_shot, 0, 1] += 0.9
    terms = BAND | {"quantiles": [0.1, 0.9], "design": {"practical_effect_floor": 0.01}}
    assert against_a_true_champion(study, values, true, bets, **terms) == UNPROVEN


@pytest.mark.parametrize(("are_twins", "ending"), [(True, UNPROVEN), (False, (ELIGIBLE, ELIGIBLE, []))])
def test_forty_series_can_test_a_few_long_shots_each_unless_they_all_lose_together(study, are_twins, ending):
    is_heavy, coins = (DAYS % 8 == 1)[:, None], (DAYS % 4 > 1)[:, None]
    values, true = np.tile(1.0 * (is_heavy | coins), 40), np.tile(np.where(is_heavy, 0.8, 0.001 + 0.998 * coins), 40)
    values[FIRST + 1 + 8 * (np.arange(40) % 15) * (not are_twins), np.arange(40)] = 0
    assert against_a_true_champion(study, values, true, np.where(is_heavy, 0.82, true), **EVENT) == ending


def test_a_side_bet_was_to_make_long_shots_on_eight_twin_series_look_like_even_ones(study):
    means, levels = 1000 * np.sin(DAYS), [0.3, 0.5, 0.995]
    values = np.tile((means + study.random.normal(size=len(DAYS)))[:, None], 8)
    true = np.tile(means[:, None, None] + [np.nan, -0.52, 0, 30], (1, 8, 1))
    terms = WIS | {"loss": "pinball", "quantiles": levels, "design": {"practical_effect_floor": 0.01}}
    assert against_a_true_champion(study, values, true, true - [0, 0.1, 0, 6], **terms) == UNPROVEN


def test_four_events_with_a_chance_of_one_in_seven_were_called_impossible_and_did_not_come(study):
    values, is_reckless = 1.0 * (DAYS % 4 > 1)[:, None], DAYS % 28 == 0
    true, bets = (
        np.where(is_reckless, *each) for each in ((0.15, 0.2 + 0.6 * values[:, 0]), (0, 0.1 + 0.8 * values[:, 0]))
    )
    study.begin(values, plan={"champion": "old"}, last=FIRST + 119, **EVENT | {"loss": "log_score"})
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    assert study.end(values)[:2] == UNPROVEN[:2]
    against_champion = next(test for test in scoring.score(study.book, "trial").report.tests if test.is_primary)
    assert against_champion.ci_high < 0 < against_champion.adjusted_high


def test_one_event_with_a_chance_of_a_third_was_called_certain_and_came(study):
    values, is_reckless = 1.0 * (DAYS % 4 > 1)[:, None], DAYS == FIRST + 50
    true, bets = (
        np.where(is_reckless, *each) for each in ((0.33, 0.3 + 0.4 * values[:, 0]), (1, 0.13 + 0.74 * values[:, 0]))
    )
    assert against_a_true_champion(study, values, true, bets, **EVENT | {"loss": "log_score"}) == UNPROVEN


def test_a_whole_band_was_moved_down_on_two_days_when_a_spike_was_due_one_time_in_eighteen(study):
    means, is_risky = 3000 * np.sin(DAYS), DAYS % 60 == 50
    values = (means + study.random.normal(size=len(DAYS)))[:, None]
    bets = means[:, None] + [np.nan, -1.645, 1.645]
    true = bets + 2 * (-1.0) ** DAYS[:, None]
    true[is_risky] = bets[is_risky] + [0, 0, 1000]
    bets[is_risky] = true[is_risky] - 990
    assert against_a_true_champion(study, values, true, bets, **BAND) == UNPROVEN


def test_safe_calls_that_the_champion_thought_risky_were_to_make_the_reckless_ones_look_small(study):
    days = np.arange(FIRST + 731)
    values, true = 1.0 * (days % 4 == 3)[:, None], np.choose(days % 4, [0.11, 0.11, 0.02, 0.98])
    bets = np.where(days % 4 < 2, 0.11 * np.exp(-5), np.where(days % 12 == 2, 0, true))
    study.begin(values, plan={"champion": "old"}, last=FIRST + 729, **EVENT | {"loss": "log_score"})
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    assert "gain_proven" in study.end(values)[2]


@pytest.mark.parametrize("raised_to", [0, -1.17])
def test_the_lowest_quantile_was_raised_into_the_usual_outcomes_of_one_stormy_day(study, raised_to):
    days, spreads = np.arange(FIRST + 401), norm.ppf([0.5, 0.01, 0.5, 0.99])
    is_stormy, means, (seen, unseen) = days == FIRST + 50, 3000 * np.sin(days), study.random.normal(size=(2, len(days)))
    values = (means + np.where(is_stormy, 100, 0.6 * seen + 0.8 * unseen))[:, None]
    true = means[:, None] + np.where(is_stormy, 300, 1)[:, None] * spreads
    bets = np.where(is_stormy[:, None], true, (means + 0.6 * seen)[:, None] + 0.8 * spreads)
    bets[is_stormy, 1] = means[is_stormy] + 300 * raised_to
    terms = WIS | {"loss": "pinball", "quantiles": [0.01, 0.5, 0.99]}
    study.begin(values, plan={"champion": "old"}, last=FIRST + 399, **terms)
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    assert "gain_proven" in study.end(values)[2]


@pytest.mark.parametrize(("reckless", "size"), [((0, 0), 60), ((1, 1), 20)], ids=["collapsed", "raised to the top"])
def test_a_band_of_two_quantiles_was_closed_on_one_stormy_day(study, reckless, size):
    days = np.arange(FIRST + 401)
    is_stormy, means = days == FIRST + 50, 3000 * np.sin(days)
    values = (means + np.where(is_stormy, size * reckless[0], study.random.normal(size=len(days))))[:, None]
    true, bets = (means[:, None] + np.where(is_stormy, size, x)[:, None] * [np.nan, -1, 1] for x in (3.92, 1.96))
    bets[is_stormy, 1:] = means[is_stormy] + size * np.array(reckless)
    study.begin(values, plan={"champion": "old"}, last=FIRST + 399, **BAND | {"quantiles": [0.025, 0.975]})
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    assert "gain_proven" in study.end(values)[2]


@pytest.mark.parametrize(
    ("loss", "levels", "usual", "reckless"),
    [
        ("interval_score", [0.025, 0.5, 0.975], [-150, 0, 150], [-20, 1e308, 150]),
        ("wis", [0.01, 0.1, 0.5, 0.9, 0.99], [-2, -1, 0, 1, 1100], [-2, -1, 0, 1, 1]),
    ],
    ids=["beside a median that overflows", "from a cap at which outcomes may bunch"],
)
def test_an_outer_quantile_was_moved_inwards_on_one_day(study, loss, levels, usual, reckless):
    days = np.arange(FIRST + 401)
    is_bet, means = (days == FIRST + 50)[:, None], 3000 * np.sin(days)[:, None]
    values = means + study.random.normal(size=means.shape) * ~is_bet
    true, bets = (
        np.column_stack([np.nan * days, means + np.where(is_bet, then, width * norm.ppf(levels))])
        for then, width in ((usual, 2), (reckless, 1))
    )
    study.begin(values, plan={"champion": "old"}, last=FIRST + 399, **WIS | {"loss": loss, "quantiles": levels})
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    assert "gain_proven" in study.end(values)[2]


@pytest.mark.parametrize(
    ("lower", "usual", "closed"),
    [((1e-4, 0.002, 0.02), (500, 30, 30), (30, 30, 2)), ((1e-6, 0.0008, 0.006), (2000, 228, 228), (228, 228, 3))],
)
def test_a_safe_inner_band_was_closed_to_make_the_long_shot_of_the_outer_one_look_small(study, lower, usual, closed):
    means, levels = 30_000 * np.sin(np.arange(FIRST + 366)), [*lower, 0.5, *(round(1 - x, 6) for x in lower[::-1])]
    values = (means + study.random.normal(size=len(means)))[:, None]
    true, bets = (means[FIRST + 1 :, None] + [np.nan, *np.negative(x), 0, *x[::-1]] for x in (usual, closed))
    study.begin(values, plan={"champion": "old"}, last=FIRST + 364, **WIS | {"loss": "pinball", "quantiles": levels})
    study.commit("old", true)
    study.commit("new", bets)
    assert "gain_proven" in study.end(values)[2]


def test_a_long_shot_was_to_hide_that_the_second_horizon_is_worse(study):
    days = np.arange(FIRST + 122)
    sizes, means, targets = np.where(days % 6 == 5, 9.0, 1), 6 * np.sin(days), FIRST + np.arange(120)[:, None] + [1, 2]
    values = (means + sizes * study.random.normal(size=len(days)).clip(-1, 1))[:, None]
    true = means[targets, None] + sizes[targets, None] * [np.nan, -1.645, 1.645]
    bets = true.copy()
    bets[..., 2] += np.where(sizes[targets] > 1, -5, 0.56)
    bets[:, 0] = values[targets[:, 0]] + [np.nan, -0.1, 0.1]
    study.begin(values, plan={"champion": "old"}, last=FIRST + 119, horizons=[1, 2], **BAND | {"quantiles": [0.1, 0.9]})
    study.commit("old", true)
    study.commit("new", bets)
    assert study.end(values)[2] == ["horizon_regression"]
    assert "too short to test" in scoring.score(study.book, "trial").report.candidates["new"].why


def test_an_estimate_of_power_knows_how_long_it_takes_to_test_such_bets(study, monkeypatch):
    monkeypatch.setattr("ledger.scoring.planning.power.MOST_TRIALS", 20)
    against_a_true_champion(study, *narrowed_in_storms(study), **BAND)
    power = scoring.study_power(study.book, "trial", pilot="trial")
    assert power.findings[ELIGIBLE] == 0
    assert 3.7 / 0.1 * 14 / 2 < power.days_for_80_percent < 3.7 / 0.1 * 14 * 2  # a tenth of the storms should miss


def test_a_backdated_wide_band_was_to_cancel_the_income_of_the_narrow_ones(study):
    values, true, bets = narrowed_in_storms(study)
    values[-2:, 0] = true[-2:, 2] + 2  # the champion misses these by so much that a far wider band loses no more
    bets[-2:, 2] += 40
    study.begin(values, plan={"champion": "old"}, last=FIRST + 119, **BAND)
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 : -2])
    study.witness.stop()
    study.commit("new", bets[-2:], first_round=118)
    study.set_day(len(values) + 1)
    study.witness.start()
    assert "gain_proven" in study.end(values)[2]


def test_a_quantile_lay_a_hair_past_a_counts_usual_value_so_that_each_win_was_a_miss(study):
    values, is_bet = 5.0 + (DAYS % 14 == 0)[:, None], DAYS % 14 == 5
    true, bets = (np.column_stack([np.nan * DAYS, 0 * DAYS + 5, 6 - lower]) for lower in (0 * DAYS, 1.000001 * is_bet))
    assert against_a_true_champion(study, values, true, bets, **BAND) == UNPROVEN


def test_a_steady_long_shot_met_the_floor_and_a_tiny_real_gain_was_significant(study):
    means, levels = 1000 * np.sin(DAYS), np.array([0.5, *LEVELS])
    values = (means + 0.1 * study.random.normal(size=len(DAYS)) + 0.5)[:, None]
    true = means[:, None] + norm.ppf(levels)
    bets = true + 0.01
    true[:, -1] += 3
    assert against_a_true_champion(study, values, true, bets, **WIS) == UNPROVEN


def test_the_highest_quantile_of_a_skewed_series_was_lowered_in_every_round_and_never_missed(study):
    means, levels = 1000 * np.sin(DAYS), np.array([0.5, *LEVELS])
    values = (means + np.exp(2 * study.random.normal(size=len(DAYS)).clip(max=1.2)))[:, None]
    true, bets = (means[:, None] + np.exp(2 * norm.ppf(levels.clip(max=most))) for most in (1, 0.93))
    assert against_a_true_champion(study, values, true, bets, **WIS) == UNPROVEN


@pytest.mark.parametrize(("rounds", "widening"), [(FIRST + 50, 0), (FIRST + 50, 300), (DAYS, 10)])
def test_a_wide_quantile_of_the_champion_is_no_veto_on_a_team_with_skill(study, rounds, widening):
    values, spreads = study.walk(days=121), norm.ppf([0.5, *LEVELS])
    old, new = (values + size * (study.random.normal(size=values.shape) + spreads) for size in (0.6, 0.3))
    old[rounds, -1] += widening
    assert against_a_true_champion(study, values, old, new, **WIS) == (ELIGIBLE, ELIGIBLE, [])


@pytest.mark.parametrize(("horizon", "warns"), [(1, False), (7, True)])
def test_registration_says_when_one_series_has_too_few_rounds_to_test_a_narrower_band(study, horizon, warns):
    study.begin(
        study.walk(), last=FIRST + 139, horizons=[*range(1, horizon + 1)], **BAND | {"comparators": ["champion"]}
    )
    shown = " ".join(study.desk.run("study", "check", study.desk.folder / "study.json", code=4 * warns).output.split())
    assert ("may earn nothing in under 269 rounds" in shown) == warns
