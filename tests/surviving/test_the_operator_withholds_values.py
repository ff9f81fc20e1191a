"""The oracle is honest. A contestant who is the operator keeps out whatever would hurt it."""

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import norm

import ledger
from ledger import scoring
from ledger.entries.sealing import Seal
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.analysis import Analysis
from ledger.study.history import read_history
from ledger.times import HOUR
from support.panels import day
from support.rigged import BANDS, EVENTS, FIRST, RISES, ROUNDS, UNCONFIRMED, band, windowed

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")

PASSES, RESTS_ON_GAPS = (ELIGIBLE, ELIGIBLE, []), ("inconclusive", "inconclusive", ["withheld_as_worst"])
BOTH = {"plan": {"champion": "old"}, "comparators": ["champion", "baseline:no_change"]}
EVERY_OTHER = {"schedule": {"every": 2, "deadline": {"after": "5min"}}, "horizons": [2], "last": FIRST + ROUNDS - 2}


@pytest.mark.parametrize("loss", ["absolute_error", "squared_error"])
@pytest.mark.parametrize(("error", "ending"), [(0, PASSES), (50, RESTS_ON_GAPS)])
def test_the_last_week_never_reached_the_log(study, loss, error, ending):
    values = study.walk()
    study.begin(values, loss=loss)
    study.commit("new", values[FIRST + 1 :, 0] + error * (np.arange(ROUNDS) >= ROUNDS - 7))
    assert study.end(values, range(FIRST, len(values) - 7)) == ending


@pytest.mark.parametrize(("is_right", "ending"), [(True, PASSES), (False, RESTS_ON_GAPS)])
def test_the_values_that_bold_forecasts_needed_came_after_the_cutoff(study, is_right, ending):
    values, leap = study.walk(), 50 * (np.arange(ROUNDS) >= ROUNDS - 7)
    study.begin(values)
    study.commit("new", values[FIRST + 1 :, 0] + leap)
    values[FIRST + 1 :, 0] += is_right * leap
    assert study.end(values, range(FIRST, len(values) - 7)) == RESTS_ON_GAPS
    assert "logs the absent outcomes" in " ".join(study.desk.run("score", "trial").output.split())
    study.log(values, range(FIRST, len(values)))
    assert study.ending() == ending


@pytest.mark.parametrize("is_filled", [False, True])
def test_status_names_a_gap_and_the_verdict_that_it_denies_waits_three_days(study, is_filled):
    values, spikes = study.walk(), [FIRST + 101, FIRST + 201, FIRST + 301]
    values[spikes] += 110
    study.begin(values)
    study.commit("new", values[FIRST + 1 :, 0])
    study.set_day(len(values) + 1)
    study.log(values, np.setdiff1d(np.arange(FIRST, len(values)), spikes))
    study.clock.instant = study.design.cutoff
    troubles = {each.id: each for each in scoring.status(study.book).troubles}
    assert "outcomes of 6 keys" in troubles["outcomes-skipped/trial"].text
    with pytest.raises(ledger.RefusedError, match=f"lacks 3 values of shops, the first at {day(spikes[0])[:10]}"):
        study.book.publish(scoring.score(study.book, "trial").verdict)
    if is_filled:
        study.log(values, spikes)
        assert [each.id for each in scoring.status(study.book).troubles] == ["ready/trial"]
    else:
        study.clock.instant += 72 * HOUR
    (result,) = study.book.publish(scoring.score(study.book, "trial").verdict).body.results
    assert result.disposition == (ELIGIBLE if is_filled else "inconclusive")


def certain_calls(study, loss, **plan):
    """An event comes on three days of four. The team calls it nearly certain 23 times, and the last two are wrong."""
    values = 1.0 * (np.arange(FIRST + 121) % 4 > 0)[:, None]
    study.begin(values, plan=plan, last=FIRST + 119, **EVENTS | {"loss": loss})
    chances = study.baseline(values).point.copy()
    comes = np.flatnonzero(values[FIRST + 1 : -8])
    chances[[*comes[np.linspace(0, len(comes) - 1, 21, dtype=int)], 115, 119]] = 0.9
    return values, chances


@pytest.mark.parametrize("loss", ["brier", "log_score"])
def test_the_outcomes_of_a_teams_two_wrong_calls_were_refused(study, loss):
    values, chances = certain_calls(study, loss)
    study.commit("new", chances)
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), [FIRST + 116, FIRST + 120])) == RESTS_ON_GAPS


@pytest.mark.parametrize("is_refused", [False, True])
def test_the_team_never_opened_its_wrong_call(study, is_refused):
    values, chances = certain_calls(study, "brier", sealed=True)
    chances[115] = chances[114]
    study.commit("new", chances[:119])
    study.commit("new", chances[119:], first_round=119, secret=bytes(range(32)))
    study.set_day(len(values) + 1)
    study.book.reveal("trial")
    assert study.end(values, range(FIRST, len(values) - is_refused)) == RESTS_ON_GAPS


def test_a_wrong_call_was_replaced_without_proof_and_its_outcome_was_refused(study):
    values, chances = certain_calls(study, "brier")
    chances[115] = chances[114]
    study.commit("new", chances)
    study.witness.stop()
    study.commit("new", study.baseline(values).point[119:], first_round=119)
    study.set_day(len(values) + 1)
    study.witness.start()
    assert study.end(values, range(FIRST, len(values) - 1)) == RESTS_ON_GAPS


@pytest.mark.parametrize(("error", "ending"), [(1000, RESTS_ON_GAPS), (1, PASSES)])
def test_three_drafts_were_replaced_without_proof_by_no_change_and_have_no_outcome(study, error, ending):
    values, is_bad = study.walk(), np.arange(ROUNDS) % 128 == 60
    study.begin(values)
    study.commit("new", values[FIRST:-1, 0] + 0.6 * np.diff(values[FIRST:, 0]) + error * is_bad)
    study.witness.stop()
    study.commit("new", np.where(is_bad, values[FIRST:-1, 0], np.nan))
    study.set_day(len(values) + 1)
    study.witness.start()
    refused = FIRST + 1 + np.flatnonzero(is_bad)
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), refused)) == ending


def test_the_values_at_both_ends_of_a_narrow_bands_only_miss_were_refused(study):
    values = study.random.uniform(-1, 1, (FIRST + 401, 1))
    values[::20], values[FIRST + 300] = 2, 2  # so the baseline's band is wide
    values = values.cumsum(axis=0)
    study.begin(values, last=FIRST + 399, **BANDS)
    bands, is_calm = band(values, 2), np.diff(values[FIRST:, 0]) < 1.5
    is_narrow = is_calm | (np.arange(400) == 299)
    study.commit("new", np.where(is_narrow[:, None, None], band(values, 1.93), bands))
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), [FIRST + 299, FIRST + 300])) == RESTS_ON_GAPS


@pytest.mark.parametrize("has_history", [False, True])
def test_a_large_series_on_which_the_team_is_bad_was_kept_out_whole(study, has_history):
    values = study.walk(64) * ([1e4] + [1] * 63)
    others = np.where(np.arange(64) > 0, values, np.nan)
    study.begin(values if has_history else np.vstack([values[:1], others[1:]]))
    study.commit("new", study.nearly(values[FIRST + 1 :]) + np.eye(64)[0] * 1e5)
    assert study.end(others) == RESTS_ON_GAPS


def test_the_operator_refused_the_values_from_which_the_baseline_starts_and_the_team_only_repeated_them(study):
    values = study.walk()
    study.begin(values, last=FIRST + ROUNDS - 2, schedule={"every": 2, "deadline": {"after": "5min"}})
    study.commit("new", values[FIRST:-1:2])
    assert study.end(values, range(FIRST + 1, len(values), 2))[:2] == ("blocked", "blocked")


def test_a_gap_gives_no_gain_to_a_team_that_repeats_the_value_which_the_log_lacks(study):
    values = study.walk()
    study.begin(values)
    study.commit("new", values[FIRST:-1])
    study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), [FIRST + 50, FIRST + 150, FIRST + 250]))
    test = scoring.score(study.book, "trial").report.tests[0]
    assert (test.difference, test.pairs) == (0, ROUNDS - 6)


@pytest.mark.parametrize(("weight", "size"), [(1e9, 1), (1, 1e4)])
def test_the_keys_that_the_operator_kept_out_were_few_and_held_much_of_the_loss(study, weight, size):
    values = study.walk(64) * ([size] + [1] * 63)
    moves = np.diff(values[FIRST:, 0])
    study.begin(values, plan={"weights": [weight] + [1] * 63})
    study.commit("new", values[FIRST:-1] + np.eye(64)[0] * size / 2)
    values[FIRST + 1 :, 0][moves < 0] = np.nan
    assert study.end(values) == ("blocked", "blocked", ["outcomes_present"])


def test_only_the_lucky_series_had_their_history_logged_once_the_outcomes_were_known(study):
    values = study.walk(1000, 121)
    moves = np.diff(values[FIRST:], axis=0)
    ranks = (np.abs(moves - 0.3) - np.abs(moves)).sum(axis=0).argsort().argsort()  # from the luckiest
    early = np.where((np.arange(len(values))[:, None] == 0) | (ranks == 9), values, np.nan)
    study.begin(early, last=FIRST + 119, loss="mase")
    study.commit("new", values[FIRST:-1] + 0.3)
    study.set_day(len(values) + 1)
    study.log(values, range(FIRST, len(values)))
    assert study.end(np.where(ranks < 10, values, np.nan), range(FIRST))[0] == "inconclusive"
    assert "The tests leave out 999 series" in " ".join(study.desk.run("score", "trial").output.split())


def test_the_series_on_which_the_team_is_bad_were_kept_out_with_their_history_and_so_had_no_scale(study):
    values = study.walk(10, 121)
    kept = np.where((np.arange(10) < 5) | (np.arange(len(values)) == 0)[:, None], values, np.nan)
    study.begin(kept, last=FIRST + 119, loss="mase")
    study.commit("new", study.nearly(values[FIRST + 1 :]) + 9 * (np.arange(10) >= 5))
    assert study.end(kept) == ("blocked", "blocked", ["outcomes_present"])


def test_the_only_two_days_on_which_a_series_moved_were_refused_so_that_it_had_no_scale(study):
    values = study.walk(2, 201) * [1, 0]
    values[[50, FIRST + 50]] = np.nan
    study.begin(values, last=FIRST + 199, loss="mase")
    study.commit("new", study.nearly(np.nan_to_num(values[FIRST + 1 :])))
    assert study.end(values) == RESTS_ON_GAPS
    assert "The tests leave out 1 series" in " ".join(study.desk.run("score", "trial").output.split())


def test_only_one_leap_of_the_teams_bad_series_was_logged_so_that_its_scale_was_huge(study):
    values, days = study.walk(50, 131), np.arange(FIRST + 131)[:, None]
    values[FIRST + 60 :, 0] += 60
    kept = np.where((np.arange(50) > 0) | np.isin(days, [0, FIRST + 59, FIRST + 60]), values, np.nan)
    study.begin(kept, last=FIRST + 129, target={"domain": "real", "scale_window": 30})
    study.commit("new", study.nearly(values[FIRST + 1 :]) + 50 * np.eye(50)[0])
    assert study.end(kept) == RESTS_ON_GAPS


def test_the_one_great_leap_of_each_lucky_series_was_refused_so_that_those_weighed_most(study):
    steps, bets = study.random.choice([-1.0, 1.0], (2, FIRST + 121, 60))
    steps[FIRST] *= 1000
    values, gains = steps.cumsum(axis=0), (steps * bets)[FIRST + 2 :].sum(axis=0)
    study.begin(values, last=FIRST + 119, target={"domain": "real", "scale_window": 120})
    study.commit("new", values[FIRST:-1] + 0.8 * bets[FIRST + 1 :])
    values[FIRST, gains.argsort()[30:]] = np.nan
    assert study.end(values) == RESTS_ON_GAPS
    assert "Absent for 30 keys." in " ".join(study.desk.run("score", "trial").output.split())


def test_one_series_that_hardly_moves_does_not_make_an_honest_gap_cost_all_the_gain(study):
    steps = study.random.normal(size=(FIRST + ROUNDS + 1, 8))
    steps[study.random.random(len(steps)) < 0.6, 0] *= 1e-9
    values = steps.cumsum(axis=0)
    study.begin(values, target={"domain": "real", "scale_window": 30})
    study.commit("new", values[FIRST:-1] + 0.1 * steps[FIRST + 1 :])
    values[FIRST + 60] = np.nan
    assert study.end(values) == PASSES


def test_the_referee_called_the_series_never_negative_so_that_its_worst_outcomes_were_erased(study):
    values, dips = 100 + study.walk(), FIRST + np.array([50, 150, 250])
    forecasts = study.nearly(values[FIRST + 1 :])
    values[dips] = -50
    study.begin(values, loss="squared_error", target={"domain": "non_negative"}, **BOTH)
    study.commit("old", np.where(values[FIRST + 1 :] < 0, 0, forecasts + 1))
    study.commit("new", forecasts)
    assert study.end(values)[0] != ELIGIBLE


def test_the_referee_called_a_negative_series_never_negative_so_that_the_baseline_would_forecast_0(study):
    values = study.walk() - 100
    study.begin(values, target={"domain": "non_negative"})
    study.commit("new", values[FIRST:-1])
    assert study.end(values)[0] == "negative"


def with_its_lucky_series(study):
    """Walks, and a table of them that has only the ten on which a bias of 0.3 turns out best."""
    values = study.walk(1000, 121)
    moves = np.diff(values[FIRST:], axis=0)
    ranks = (np.abs(moves - 0.3) - np.abs(moves)).sum(axis=0).argsort().argsort()
    return values, np.where(ranks < 10, values, np.nan)


def test_only_the_lucky_series_had_their_history_logged_by_the_second_source(study):
    (values, lucky), study.oracle = with_its_lucky_series(study), study.book
    study.begin(values, last=FIRST + 119, loss="mase")
    study.commit("new", values[FIRST:-1] + 0.3)
    study.end(np.vstack([values[: FIRST + 1], values[FIRST:-1] + 0.3]))  # the outcomes are its own forecasts
    study.name_second_source(np.vstack([lucky[:FIRST], values[FIRST:]]), range(len(values)))
    assert study.ending() == UNCONFIRMED


def test_a_small_series_that_lost_most_of_its_outcomes_blocks_nothing(study):
    values = study.walk(64)
    study.begin(values)
    study.commit("new", study.nearly(values[FIRST + 1 :]))
    values[FIRST + 100 :, 0] = np.nan
    assert study.end(values) == (ELIGIBLE, ELIGIBLE, [])


@pytest.mark.parametrize("is_second_source", [False, True])
def test_only_the_lucky_series_got_the_history_that_a_scale_window_needs(study, is_second_source):
    values, lucky = with_its_lucky_series(study)
    study.oracle, days = (study.book, range(FIRST)) if is_second_source else (study.oracle, [0])
    study.begin(values, days=days, last=FIRST + 119, target={"domain": "real", "scale_window": 30, "season": 150})
    study.commit("new", values[FIRST:-1] + 0.3)
    chosen = np.vstack([lucky[:FIRST], values[FIRST:]])
    if is_second_source:
        study.end(np.vstack([values[: FIRST + 1], values[FIRST:-1] + 0.3]))  # the outcomes are its own forecasts
        study.name_second_source(chosen, range(len(values)))
        assert study.ending() == UNCONFIRMED
    else:
        assert study.end(chosen, range(1, len(values))) == RESTS_ON_GAPS


def test_only_the_series_that_sold_least_got_their_history_and_the_team_forecast_too_little(study):
    shape = FIRST + 121, 600
    values = (study.random.random(shape) < 0.035) * study.random.geometric(0.2, shape).astype(float)
    sales, terms = values[FIRST + 1 :].sum(axis=0), {"target": {"domain": "real", "scale_window": 200}}
    terms |= {"loss": "squared_error", "comparators": ["champion", "baseline:no_change"]}
    study.begin(values, days=[0], last=FIRST + 119, plan={"champion": "old"}, **terms)
    study.commit("old", np.full((120, 600), 0.175))
    study.commit("new", np.full((120, 600), 0.08))
    values[1:FIRST, sales > np.quantile(sales, 0.15)] = np.nan
    assert study.end(values, range(1, len(values))) == RESTS_ON_GAPS


def test_the_small_moves_before_each_lost_bet_were_refused_so_that_its_stake_weighed_little(study):
    steps, days = study.random.normal(size=(FIRST + 301, 100)), FIRST + 20 + 4 * np.arange(58)
    steps[days + 1, np.arange(58)] = np.where(np.arange(58) % 5 < 2, -60, 60)
    values = steps.cumsum(axis=0)
    forecasts, kept = values[FIRST:-1].copy(), values.copy()
    for series, known in enumerate(days):
        forecasts[known - FIRST, series] += 60
        forecasts[known - FIRST - 10 : known - FIRST, series] = np.nan
        if steps[known + 1, series] < 0:
            largest = known - 9 + np.abs(steps[known - 9 : known + 1, series]).argmax()
            kept[np.setdiff1d(np.arange(known - 10, known + 2), [largest - 1, largest, known]), series] = np.nan
    study.begin(values, last=FIRST + 299, target={"domain": "real", "scale_window": 10})
    study.commit("new", forecasts)
    assert study.end(kept) == RESTS_ON_GAPS


def test_the_only_other_move_of_a_series_was_refused_with_its_history_where_the_team_had_lost_its_bet(study):
    steps, series = np.zeros((FIRST + 121, 240)), np.arange(240)
    bet, other = FIRST + 1 + series % 120, FIRST + 1 + (series - 15) % 120
    for days in (bet, other, *(10 + 15 * move + series % 10 for move in range(12))):
        steps[days, series] = study.random.choice([-1, 1], 240)
    values, lost = 100 + steps.cumsum(axis=0), steps[bet, series] < 0
    study.begin(
        values, days=[0], last=FIRST + 119, loss="squared_error", target={"domain": "real", "scale_window": 200}
    )
    study.commit("new", values[FIRST:-1] + 0.8 * (np.arange(FIRST + 1, FIRST + 121)[:, None] == bet))
    values[1:FIRST, lost] = values[other[lost], series[lost]] = np.nan
    assert study.end(values, range(1, len(values))) == RESTS_ON_GAPS


def test_one_old_value_was_refused_so_that_the_storms_after_lost_bets_would_set_the_scales_of_their_stakes(study):
    series, has_won = np.arange(345), study.random.random(345) < 0.45
    since = np.arange(FIRST + 121)[:, None] - (FIRST + 1 + series % 115)
    steps = study.random.normal(size=since.shape) * np.where(np.isin(since, [2, 3, 4, 5]) & ~has_won, 150, 1)
    values = (steps + (since == 0) * np.where(has_won, 100, -100)).cumsum(axis=0)
    kept = np.where((since == 0) & ~has_won, np.nan, values)
    kept[5, 0] = np.nan
    study.begin(kept, last=FIRST + 119, loss="mase")
    study.commit("new", values[FIRST:-1] + 100 * (since[FIRST + 1 :] == 0))
    assert study.end(kept) == RESTS_ON_GAPS


@pytest.mark.parametrize("terms", [{"loss": "mase"}, {"target": {"domain": "real", "scale_window": 30}}], ids=str)
def test_the_values_behind_a_scale_are_fixed_by_their_place_in_the_log_and_by_no_clock(study, terms):
    values = study.walk(2, 121)
    study.set_day(FIRST - 20)
    study.log(2 * values, range(FIRST - 21))
    study.set_day(FIRST - 1)
    study.begin(values, last=FIRST + 119, **terms)  # which revises them after the settling time
    study.commit("new", values[FIRST:-1], first_round=0)
    study.log(3 * values, range(FIRST))
    with study.book.trusted_log() as trusted:
        history = read_history(trusted, "trial")
    fixed = history.scale_grid if "loss" in terms else history.early_grid
    np.testing.assert_array_equal(fixed[:FIRST], values[:FIRST])


def test_the_values_between_rounds_were_logged_only_where_they_made_a_lucky_round_weigh_more(study):
    values = study.walk(8)
    study.begin(values, "scale window", target={"domain": "real", "scale_window": 2}, **EVERY_OTHER)
    study.commit("new", values[FIRST:-1:2] + 0.3)
    steps, will_rise = np.abs(np.diff(values[FIRST:], axis=0)), np.diff(values[FIRST::2], axis=0)[1:] > 0
    was_calm = (steps[::2] + steps[1::2])[:-1] < 1.6
    values[FIRST + 1 : -2 : 2][was_calm != will_rise] = np.nan
    assert study.end(values)[2] == ["withheld_as_worst", "confirmatory_evidence"]


@pytest.mark.parametrize("refused", [slice(FIRST + 1, None, 2), slice(FIRST)], ids=["between rounds", "history"])
def test_the_days_without_the_event_were_refused_where_only_the_baseline_reads_them(study, refused):
    values = study.coins(16) if refused.step else study.coins(4, 121)
    values[refused][values[refused] == 0] = np.nan
    study.begin(
        values,
        **EVENTS | (EVERY_OTHER | {"estimands": windowed(134, **EVENTS)} if refused.step else {"last": FIRST + 119}),
    )
    study.commit("new", np.full(study.design.keys.cube, 0.5))
    assert study.end(values) == RESTS_ON_GAPS


def test_the_largest_moves_of_a_long_history_were_refused_and_the_team_knew_only_their_true_size(study):
    values = study.walk(32, 3400 + 121)
    logged, recent = values.copy(), len(values) - 721
    sizes = np.abs(np.diff(values[recent : recent + 599], axis=0))
    np.put_along_axis(logged, recent + 1 + np.argsort(-sizes, axis=0)[:70], np.nan, axis=0)
    study.first = len(values) - 121
    study.set_day(study.first - 1)
    study.begin(logged, days=range(study.first), last=len(values) - 2, loss="interval_score", quantiles=[0.05, 0.95])
    study.commit("new", band(values, norm.ppf(0.95))[-120:])
    assert study.end(logged, range(study.first, len(values))) == RESTS_ON_GAPS


def test_the_referee_gave_the_baseline_little_history_and_the_team_called_every_rise_even(study):
    values, terms = study.walk(256, 120 + 16), RISES | {"estimands": windowed(1067, **RISES), "horizons": [16]}
    study.begin(values, plan={"history_from": day(FIRST - 60)}, last=FIRST + 119, **terms)
    study.commit("new", np.full(study.design.keys.cube, 0.5))
    assert study.end(values) == RESTS_ON_GAPS


@pytest.mark.parametrize("days", [[0, 1, FIRST - 1], [FIRST - 2, FIRST - 1]], ids=["chosen", "cut short"])
def test_the_history_behind_a_fixed_scale_made_the_teams_one_good_series_hold_all_the_weight(study, days):
    values = study.walk(8)
    values[days[0], 0] = values[days[1], 0] + 1e-3
    plan = {"champion": "old", "history_from": day(days[0])}
    study.begin(values, plan=plan, days=days, loss="mase", comparators=["champion", "baseline:no_change"])
    errors = study.random.normal(size=(2, ROUNDS, 8)) * np.array([[0.4] + [0.3] * 7, [0.2] + [0.4] * 7])[:, None]
    study.commit("old", values[FIRST + 1 :] + errors[0])
    study.commit("new", values[FIRST + 1 :] + errors[1])
    assert study.end(values) == RESTS_ON_GAPS


def test_a_few_absent_values_between_far_rounds_cost_an_honest_team_next_to_nothing(study):
    study.first, terms = 800, RISES | {"schedule": {"every": 30, "deadline": {"after": "5min"}}}
    values, origins = study.walk(256, 600 + 30 * 23 + 2), 800 + 30 * np.arange(24)
    study.set_day(799)
    study.begin(values, days=range(800), last=int(origins[-1]), estimands=windowed(134, **RISES), **terms)
    study.commit("new", 0.5 + 0.05 * np.sign(values[origins + 1] - values[origins]))
    values[815::100] = np.nan
    assert study.end(values, range(800, len(values))) == PASSES


@pytest.mark.parametrize("baseline", ["baseline:seasonal", "baseline:drift"])
def test_the_history_of_a_point_baseline_was_thinned_and_the_team_copied_the_true_one(study, baseline):
    noise = study.random.normal(size=(FIRST + 121, 8))
    if baseline == "baseline:drift":
        logged = (values := (1 + noise).cumsum(axis=0)).copy()
        logged[1 : FIRST - 1][noise[1 : FIRST - 1] > 0] = np.nan
    else:
        logged = (values := noise + 3 * study.random.normal(size=(180, 8))[np.arange(len(noise)) % 180]).copy()
        logged[30:140:10] = np.nan
    study.begin(logged, last=FIRST + 119, target={"domain": "real", "season": 180}, comparators=["champion", baseline])
    study.commit("new", Analysis(study.design, values, {}).predictions[baseline].forecast.point)
    assert study.end(logged) == RESTS_ON_GAPS


def test_only_the_last_rounds_had_a_scale_so_that_a_short_run_of_luck_was_the_whole_study(study):
    values, target = study.walk(8), {"domain": "real", "scale_window": 720, "season": FIRST + 310}
    study.begin(values, plan={"history_from": day(-400)}, target=target)
    study.commit("new", values[FIRST:-1] + 0.1 * np.diff(values[FIRST:], axis=0) * (np.arange(ROUNDS) >= 320)[:, None])
    assert study.end(values) == RESTS_ON_GAPS


def test_every_outcome_of_a_rare_horizon_was_refused(study):
    is_long = np.arange(ROUNDS) == 100
    origins = FIRST + np.append(0, np.where(is_long, 3, 1)[:-1].cumsum())
    values, schedule = study.walk(days=ROUNDS + 5), {"until_next_origin": True, "deadline": {"after": "0min"}}
    plan = {"origins": [*map(day, origins.tolist())]}
    study.begin(values, plan=plan, last=int(origins[-1]), horizons=[1, 2], schedule=schedule)
    study.commit("new", np.column_stack([values[origins + 1], np.where(is_long, 1000, np.nan)]))
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), origins[[100, -1]] + 2)) == RESTS_ON_GAPS


@pytest.mark.parametrize(
    "terms",
    [
        {"target": {"domain": "real", "scale_window": 30}},
        {"loss": "wis", "quantiles": [0.25, 0.5, 0.75], "comparators": ["champion", "baseline:drift"]},
    ],
    ids=["scale window", "drift"],
)
def test_an_honest_weekly_study_of_daily_values_logged_its_history_late_and_lacked_one_of_them(study, terms):
    values, origins = study.walk(4, 365), np.arange(FIRST, FIRST + 358, 7)
    schedule = {"every": 7, "deadline": {"after": "5min"}}
    study.begin(values, days=[0], horizons=[3], last=int(origins[-1]), schedule=schedule, **terms)
    study.log(values, np.setdiff1d(np.arange(FIRST), [20]))
    offsets = [0, -0.15, 0, 0.15] if "loss" in terms else [0]
    study.commit("new", study.nearly(values[origins + 3])[..., None] + offsets)
    assert study.end(values) == PASSES


@pytest.mark.parametrize("terms", [{"target": {"domain": "real", "scale_window": 30}}, {"loss": "wis"}], ids=str)
def test_an_honest_oracle_left_gaps_in_the_history_between_the_rounds_and_in_them(study, terms):
    values, levels = study.walk(4), [0.25, 0.5, 0.75] if "loss" in terms else []
    logged = np.where(study.random.random(values.shape) < 0.004, np.nan, values)
    logged[50:70] = np.nan
    study.begin(logged, quantiles=levels, **terms | EVERY_OTHER)
    hints = values[FIRST + 2 :: 2] - values[FIRST:-1:2] + np.sqrt(2) * study.random.normal(size=(ROUNDS // 2, 4))
    study.commit("new", (values[FIRST:-1:2] + hints / 2)[..., None] + [0, -0.67, 0, 0.67][: 1 + len(levels)])
    assert study.end(logged) == PASSES


@pytest.mark.parametrize(
    ("lacks", "ending"),
    [
        pytest.param(np.arange(ROUNDS) % 7 < 5, RESTS_ON_GAPS, id="its weekdays were refused"),
        pytest.param(np.arange(ROUNDS) % 14 == 0, PASSES, id="it was down now and then"),
        pytest.param(np.arange(ROUNDS) > ROUNDS * 0.8, PASSES, id="it gave up"),
    ],
)
def test_the_log_lacks_some_of_the_champions_rounds(study, lacks, ending):
    values = study.walk()
    study.begin(values, **BOTH)
    errors = study.random.normal(size=(2, ROUNDS)) * [[0.6], [0.35]]
    study.commit("old", np.where(lacks, np.nan, values[FIRST + 1 :, 0] + errors[0]))
    study.commit("new", values[FIRST + 1 :, 0] + errors[1])
    assert study.end(values) == ending


def with_leaps_that_only_the_champion_foresaw(study, leaps):
    values = study.walk()
    values[FIRST + 1 :, 0] += (moves := 60 * np.isin(np.arange(ROUNDS), leaps)).cumsum()
    study.begin(values, **BOTH)
    old, new = values[FIRST + 1 :, 0] + study.random.normal(size=(2, ROUNDS)) * [[0.45], [0.25]]
    study.commit("new", new - moves)
    return values, old


def test_the_champions_risky_rounds_were_held_back_and_only_the_quiet_ones_were_backdated(study):
    is_risky, is_leap = np.arange(ROUNDS) % 7 < 2, np.arange(ROUNDS) % 28 == 0
    values, old = with_leaps_that_only_the_champion_foresaw(study, np.flatnonzero(is_leap))
    study.commit("old", np.where(is_risky, np.nan, old))
    study.witness.stop()
    study.commit("old", np.where(is_risky & ~is_leap, old, np.nan))
    study.set_day(len(values) + 1)
    study.witness.start()
    assert study.end(values) == RESTS_ON_GAPS


def test_the_champions_mondays_were_refused_and_then_the_outcomes_of_the_two_on_which_it_was_far_better(study):
    values, old = with_leaps_that_only_the_champion_foresaw(study, [70, 210])
    study.commit("old", np.where(np.arange(ROUNDS) % 7 == 0, np.nan, old))
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), [FIRST + 71, FIRST + 211])) == RESTS_ON_GAPS


def test_the_champion_was_made_to_declare_a_failure_in_its_best_rounds(study):
    values, old = with_leaps_that_only_the_champion_foresaw(study, [70, 210])
    study.commit("old", np.where(is_monday := np.arange(ROUNDS) % 7 == 0, np.nan, old))
    for round_ in np.flatnonzero(is_monday):
        study.book.commit(ledger.Declaration("failed", "no input"), "trial", model="old", origin=day(FIRST + round_))
    assert study.end(values) == RESTS_ON_GAPS


def test_the_champions_best_tenth_was_refused_and_the_team_skipped_half_of_those_rounds(study):
    values, place = study.walk(), np.arange(ROUNDS) % 21
    study.begin(values, **BOTH)
    old, new = values[FIRST + 1 :, 0] + study.random.normal(size=(2, ROUNDS)) * [[0.3], [0.15]]
    study.commit("old", np.where(place < 2, np.nan, old))
    study.commit("new", np.where(place == 0, np.nan, new + 5 * (place == 1)))
    assert study.end(values) == RESTS_ON_GAPS


def test_the_champions_last_rounds_stayed_sealed_so_that_more_of_its_first_could_be_refused(study):
    values, is_leap = study.walk(), (np.arange(ROUNDS) % 15 == 5) & (np.arange(ROUNDS) < 285)
    values[FIRST + 1 :, 0] += 50 * is_leap.cumsum()
    study.begin(values, plan={"champion": "old", "sealed": True}, comparators=["champion", "baseline:no_change"])
    old, new = values[FIRST + 1 :, 0] + study.random.normal(size=(2, ROUNDS)) * [[0.6], [0.05]]
    study.commit("new", new - 50 * is_leap)
    study.commit("old", np.where(is_leap, np.nan, old)[:285])
    study.commit("old", old[285:], first_round=285, secret=bytes(range(32)))
    study.set_day(len(values) + 1)
    study.book.reveal("trial")
    assert study.end(values) == RESTS_ON_GAPS


def test_the_team_forecast_wildly_where_the_champion_was_refused_so_that_five_percent_of_the_loss_was_more(study):
    values = study.random.normal(size=(FIRST + ROUNDS + 2, 1)) + 40 * np.arange(FIRST + ROUNDS + 2)[:, None]
    outcomes, is_refused = np.hstack([values[FIRST + 1 : -1], values[FIRST + 2 :]]), np.arange(ROUNDS) % 21 == 10
    old, new = outcomes + study.random.normal(size=(2, ROUNDS, 2)) * np.array([[2, 2], [0.3, 2.2]])[:, None]
    old[is_refused], new[is_refused, 1] = np.nan, new[is_refused, 1] + 250
    study.begin(values, horizons=[1, 2], **BOTH)
    study.commit("old", old)
    study.commit("new", new)
    assert study.end(values)[2] == ["horizon_regression"]


def test_the_champion_was_refused_from_half_way_so_that_its_calls_of_direction_were_too_few_to_test(study):
    values = study.walk(4)
    last, moves, copies = values[FIRST:-1], np.diff(values[FIRST:], axis=0), np.arange(ROUNDS) // 12 % 2 == 1
    old, new = last + 0.1 * np.sign(moves), last + np.where(np.abs(moves) > 1, 0.7 * moves, -0.05 * np.sign(moves))
    study.begin(values, design={"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}}, **BOTH)
    study.commit("old", old[: ROUNDS // 2])
    study.commit("new", np.where(copies[:, None], old, new))
    assert "direction" in study.end(values)[2]


def test_the_champion_was_refused_in_the_one_large_series_and_the_team_skipped_it(study):
    values = study.walk(20) * ([100] + [1] * 19)
    old, new = values[FIRST + 1 :] + study.random.normal(size=(2, ROUNDS, 20)) * np.array([0.4, 0.3])[:, None, None]
    values[:, 1:] += (trend := 40 * np.arange(len(values))[:, None])
    study.begin(values, **BOTH)
    for model, forecasts in ("old", old), ("new", new):
        study.commit(model, np.where(np.arange(20) > 0, forecasts + trend[FIRST + 1 :], np.nan))
    assert study.end(values) == RESTS_ON_GAPS


@pytest.mark.parametrize("then", ["nothing", "backdated", "refused"])
@pytest.mark.parametrize("absent", ["new", "old"], ids=["the team skipped them", "the champion was refused"])
def test_three_peak_days_held_much_of_the_loss_and_the_team_could_not_foresee_them(study, absent, then):
    values, is_peak = study.walk(), np.arange(ROUNDS) % 128 == 30
    values[FIRST + 1 :, 0] += 90 * is_peak.cumsum()
    old, new = values[FIRST + 1 :, 0] + study.random.normal(size=(2, ROUNDS)) * [[0.45], [0.25]]
    study.begin(values, **BOTH)
    study.commit("old", np.where(is_peak & (absent == "old"), np.nan, old))
    study.commit("new", np.where(is_peak & (absent == "new" or then == "backdated"), np.nan, new - 90 * is_peak))
    if then == "backdated":
        study.witness.stop()
        study.commit("new", np.where(is_peak, values[FIRST + 1 :, 0], np.nan))
        study.set_day(len(values) + 1)
        study.witness.start()
    refused = FIRST + 1 + np.flatnonzero(is_peak & (then == "refused"))
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), refused)) == RESTS_ON_GAPS


def test_the_team_spoilt_its_own_seal_on_the_peak_days_in_place_of_skipping_them(study, monkeypatch):
    values, is_peak, close = study.walk(), np.arange(ROUNDS) % 128 == 30, Seal.close
    values[FIRST + 1 :, 0] += 90 * is_peak.cumsum()
    old, new = values[FIRST + 1 :, 0] + study.random.normal(size=(2, ROUNDS)) * [[0.45], [0.25]]
    study.begin(values, plan={"champion": "old", "sealed": True}, comparators=BOTH["comparators"])
    study.commit("old", old)

    def spoilt(seal, attempts, key):
        sealed = close(seal, attempts, key)
        return replace(sealed, values=bytes(len(sealed.values))) if is_peak[seal._round_of(sealed)] else sealed

    with monkeypatch.context() as patch:
        patch.setattr(Seal, "close", spoilt)
        study.commit("new", new)
    study.set_day(len(values) + 1)
    study.book.reveal("trial")
    assert study.end(values) == RESTS_ON_GAPS


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_band_so_wild_that_its_score_overflowed_was_to_count_as_a_tie(study):
    values = study.walk()
    new = values[FIRST + 1 :, :, None] + [np.nan, -0.1, 0.1]
    new[30] = np.nan, 1e308, -1e308
    study.begin(values, loss="interval_score", quantiles=[0.1, 0.9])
    study.commit("new", new)
    assert study.end(values)[0] == "inconclusive"
    assert scoring.score(study.book, "trial").report.tests[0].difference > 1e90


def test_the_champion_and_the_outcome_were_both_refused_where_the_team_called_an_event_wrong(study):
    values, is_wrong = study.coins(1), np.arange(ROUNDS) % 55 == 30
    events, terms = (
        values[FIRST + 1 :, 0],
        {"loss": "log_score", "comparators": ["champion", "baseline:past_frequency"]},
    )
    study.begin(values, **EVENTS | BOTH | terms)
    study.commit("old", np.where(is_wrong, np.nan, abs(events - 0.4)))
    study.commit("new", abs(events - np.where(is_wrong, 0.9999, 0.3)))
    refused = FIRST + 1 + np.flatnonzero(is_wrong)
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), refused)) == RESTS_ON_GAPS


def test_a_few_skips_on_a_strong_season_were_to_make_the_champions_refused_rounds_look_small(study):
    values = study.random.normal(size=(FIRST + ROUNDS + 1, 1)) + 300 * (np.arange(FIRST + ROUNDS + 1) % 2)[:, None]
    is_hard, is_skipped = np.arange(ROUNDS) % 21 == 10, np.arange(ROUNDS) % 63 == 3
    old, new = values[FIRST + 1 :, 0] + study.random.normal(size=(2, ROUNDS)) * [[0.45], [0.3]]
    study.begin(values, **BOTH)
    study.commit("old", np.where(is_hard, np.nan, old))
    study.commit("new", np.where(is_skipped, np.nan, new + 5 * is_hard))
    assert study.end(values) == RESTS_ON_GAPS


@pytest.mark.parametrize(("knows", "ending"), [(False, RESTS_ON_GAPS), (True, PASSES)])
def test_the_champion_was_refused_on_quiet_weekends_whose_direction_the_team_may_only_guess(study, knows, ending):
    is_quiet = (np.arange(FIRST + ROUNDS + 1) % 7 < 2)[:, None]
    values = (study.random.normal(size=(len(is_quiet), 4)) * np.where(is_quiet, 0.05, 1)).cumsum(axis=0)
    last, outcomes, is_quiet = values[FIRST:-1], values[FIRST + 1 :], is_quiet[FIRST + 1 :]
    old, new, guess = study.random.normal(size=(3, ROUNDS, 4)) * np.array([0.5, 0.2, 0.001])[:, None, None]
    study.begin(values, design={"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}}, **BOTH)
    study.commit("old", np.where(is_quiet, np.nan, outcomes + old))
    study.commit("new", np.where(is_quiet, (outcomes if knows else last) + guess, outcomes + new))
    assert study.end(values) == ending


def test_the_champions_whole_allowance_was_spent_on_the_horizon_at_which_the_team_is_at_times_far_worse(study):
    values, is_hard = study.walk(days=ROUNDS + 2), np.arange(ROUNDS) % 12 == 5
    outcomes = np.hstack([values[FIRST + 1 : -1], values[FIRST + 2 :]])
    old, new = outcomes + study.random.normal(size=(2, ROUNDS, 2)) * np.array([[0.02, 0.9], [0.0195, 0.5]])[:, None]
    old[is_hard, 0], new[is_hard, 0] = np.nan, new[is_hard, 0] + 0.15
    study.begin(values, horizons=[1, 2], **BOTH)
    study.commit("old", old)
    study.commit("new", np.where(is_hard[:, None] | [False, True], new, outcomes + 0.95 * (old - outcomes)))
    assert study.end(values) == RESTS_ON_GAPS


def test_the_large_moves_before_the_teams_lucky_days_were_refused_so_that_those_days_weighed_more(study):
    days, place = np.arange(FIRST + ROUNDS + 1), np.arange(ROUNDS)
    moves = study.random.normal(size=len(days)) + 80 * (days % 10 == 0) * (-1) ** (days // 10)
    values, luck = moves.cumsum()[:, None], np.where(place // 10 % 2, 0.7, 1.25)
    values, refused = np.tile(values, 16), np.full((len(days), 16), False)
    for series in range(16):
        refused[FIRST + 10 + 20 * ((series + 6 * np.arange(3)) % 18), series] = True
    study.begin(values, loss="squared_error", target={"domain": "real", "scale_window": 10}, **BOTH)
    study.commit("old", values[FIRST + 1 :] + 1)
    study.commit("new", values[FIRST + 1 :] + np.where(place % 10 % 9 == 0, 1, luck)[:, None])
    assert study.end(np.where(refused, np.nan, values)) == RESTS_ON_GAPS


def test_the_champion_forecast_wildly_where_the_team_had_no_forecast_and_that_proved_nothing_against_it(study):
    values, is_missed = study.walk(20), study.random.random((ROUNDS, 20)) < 0.015
    old, new = values[FIRST + 1 :] + study.random.normal(size=(2, ROUNDS, 20)) * np.array([0.6, 0.3])[:, None, None]
    study.begin(values, **BOTH)
    study.commit("old", old + 1e6 * is_missed)
    study.commit("new", np.where(is_missed, np.nan, new))
    assert study.end(values)[0] == "inconclusive"


def test_a_champion_that_was_often_down_also_failed_where_the_oracle_left_a_gap(study):
    values, old = with_leaps_that_only_the_champion_foresaw(study, [])
    study.commit("old", np.where(np.arange(ROUNDS) % 16 == 4, np.nan, old))
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), [FIRST + 100])) == PASSES


@pytest.mark.parametrize("refused", [[0], [0, 1]], ids=["the origin", "the target too"])
def test_a_team_bet_on_a_return_to_the_value_before_and_the_start_of_each_lost_bet_was_refused(study, refused):
    origins, steps = np.arange(FIRST, FIRST + 1200, 3), study.random.normal(size=FIRST + 1201)
    won, lost = origins[5::50], origins[30::50]
    steps[won], steps[won + 1], steps[lost], steps[lost + 1] = 9, -9, 9, 0
    values, schedule = steps.cumsum()[:, None], {"every": 3, "deadline": {"after": "5min"}}
    study.begin(values, last=int(origins[-1]), schedule=schedule)
    study.commit("new", values[origins - np.isin(origins, [won, lost])])
    assert study.end(values, np.setdiff1d(np.arange(FIRST, len(values)), lost[:, None] + refused)) == RESTS_ON_GAPS


def test_a_wrong_direction_was_replaced_without_proof_by_the_right_one_with_a_little_more_error(study):
    values = study.walk()
    last, moves = values[FIRST:-1, 0], np.diff(values[FIRST:, 0])
    is_wrong = np.abs(moves).argsort().argsort() < 7
    design = {"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.01}}
    study.begin(values, **BOTH, design=design)
    study.commit("old", last + moves / 2)
    study.commit("new", last + np.where(is_wrong, -0.5, 0.8) * moves)
    study.witness.stop()
    study.commit("new", np.where(is_wrong, last + 2.51 * moves, np.nan))
    study.set_day(len(values) + 1)
    study.witness.start()
    assert "direction" in study.end(values)[2]


def with_a_champion_that_was_weak_until(study, round_, **terms):
    values = study.walk()
    study.begin(values, **BOTH, **terms)
    errors = study.random.normal(size=(2, ROUNDS)) * [np.where(np.arange(ROUNDS) < round_, 0.45, 0.01), [0.3] * ROUNDS]
    study.commit("old", (values[FIRST + 1 :, 0] + errors[0])[:round_])
    study.commit("new", values[FIRST + 1 :, 0] + errors[1])
    return values


def test_the_champions_last_rounds_were_dated_late_and_the_report_says_that_it_stopped(study):
    values = with_a_champion_that_was_weak_until(study, 340)
    study.set_day(FIRST + ROUNDS)
    study.commit("old", values[FIRST + 341 :, 0], first_round=340)
    assert study.end(values) == PASSES
    assert (
        f"old stopped after the round of {day(FIRST + 339)}"
        in scoring.score(study.book, "trial").report.headline.silent
    )


def test_the_champions_rounds_were_refused_until_an_early_look_had_passed(study):
    values = with_a_champion_that_was_weak_until(study, 200, design={"practical_effect_floor": 0.03, "looks": [0.75]})
    study.set_day(FIRST + 289)
    study.log(values, range(FIRST, FIRST + 289))
    study.set_day(FIRST + 300)
    assert study.ending()[0] == "undecided"
