"""The leaderboard's scores, relative skill and best set, against peers and in simulation."""

import numpy as np
import pytest
import scoringrules
from arch.bootstrap import MCS
from scipy import stats
from scipy.signal import lfilter
from utilsforecast import losses

from ledger import scoring
from ledger.scoring.report.best_set import confidence_p_values
from support.contests import noisy, table
from support.panels import Panel, protocol


def rows_of(frame, **how):
    return {row.model: row for row in scoring.compare(frame, **how).leaderboard}


def best_set(errors):
    return {model for model, row in rows_of(table(errors)).items() if row.in_best_set}


def p_values(by_batch):
    return confidence_p_values(by_batch[:, :, None] - by_batch[:, None], np.zeros((by_batch.shape[1],) * 2))


def test_point_scores_agree_with_utilsforecast_on_each_series():
    frame = table(noisy({"a": 1, "b": 3}, (20, 3, 2)))
    history = frame[["unique_id", "ds", "y"]]
    later = frame[frame.cutoff >= frame.cutoff.unique()[8]]
    compared = scoring.compare(later.drop(columns="y"), outcomes=history, season=3)
    ours = compared.to_pandas("by_series").set_index(["model", "series"])
    later, train = (
        later.drop(columns="cutoff"),
        history[history.ds <= later.cutoff.min()].sort_values(["unique_id", "ds"]),
    )
    theirs = {name: getattr(losses, name)(later, ["a", "b"]) for name in ("mae", "rmse", "smape")}
    theirs["mase"] = losses.mase(later, ["a", "b"], 3, train)
    for name, found in theirs.items():
        for model in "ab":
            factor = 200 if name == "smape" else 1
            assert ours.loc[model][name].tolist() == pytest.approx((factor * found[model]).tolist())


def test_quantile_scores_agree_with_scoringrules():
    frame = table(noisy({"m": 4}))
    for level, half in {50: 1, 80: 3}.items():
        frame[f"m-lo-{level}"], frame[f"m-hi-{level}"] = frame.m - half, frame.m + 2 * half
    frame["m-median"] = frame.m
    row = rows_of(frame)["m"]
    columns = {0.1: "m-lo-80", 0.25: "m-lo-50", 0.5: "m", 0.75: "m-hi-50", 0.9: "m-hi-80"}
    y = frame.y.to_numpy()
    pinballs = [scoringrules.quantile_score(y, frame[name].to_numpy(), level) for level, name in columns.items()]
    scores = row.scores
    assert scores["wis"] == row.loss == pytest.approx(2 * np.mean(pinballs))
    assert scores["overprediction"] + scores["underprediction"] + scores["dispersion"] == pytest.approx(scores["wis"])
    assert scores["dispersion"] == pytest.approx((0.25 * 3 + 0.1 * 9) / 2.5)
    assert scores["overprediction"] > scores["underprediction"]  # the bands reach less far down
    assert scores["coverage_80"] == frame.y.between(frame["m-lo-80"], frame["m-hi-80"]).mean()
    assert row.calibration == pytest.approx({str(level): (y <= frame[name]).mean() for level, name in columns.items()})


def test_skill_and_pairs_rest_on_the_keys_that_both_have():
    errors = noisy({"a": 1, "b": 2, "c": 3})
    errors["a"][:30], errors["b"][100:] = np.nan, np.nan
    compared = scoring.compare(table(errors), baseline="c")
    shared = {(i, j): abs(errors[i] + 0 * errors[j]) for i in errors for j in errors}
    skill = {i: stats.gmean([np.nanmean(shared[i, j]) / np.nanmean(shared[j, i]) for j in errors]) for i in errors}
    rows = compared.leaderboard[:3]
    assert {row.model: row.relative_skill for row in rows} == pytest.approx({i: skill[i] / skill["c"] for i in errors})
    assert [(row.count, row.share) for row in rows] == [(360, 0.75), (400, 400 / 480), (480, 1)]
    pair = compared.ranking.pairs[0]
    assert (pair.model, pair.against, pair.count) == ("a", "b", 280)
    assert pair.low < pair.difference == pytest.approx(np.nanmean(shared["a", "b"] - shared["b", "a"]))
    assert pair.difference < pair.high


@pytest.mark.parametrize("sizes", [(1, 1.5, 2, 3), (1, 1, 2, 2), (1, 1, 1, 1.6)])
def test_the_best_set_agrees_with_arch_on_clear_cases(sizes):
    errors = noisy(dict(zip("abcd", sizes, strict=True)), (400, 1, 1), seed=2)
    peer = MCS(abs(np.hstack([*errors.values()])[..., 0]), size=0.1, reps=500, seed=1)
    peer.compute()
    assert best_set(errors) == {"abcd"[place] for place in peer.included} == {*"abcd"[: sizes.count(1)]}


def test_two_models_with_too_few_batches_to_show_drift_get_students_test():
    by_batch = np.array([[0, 0, 0, 0, 0, 0, 0], [2, -1, 1.5, 2, -0.5, 1, 2]]).T  # no batch is large enough to be capped
    assert p_values(by_batch).min() == pytest.approx(stats.ttest_rel(*by_batch.T).pvalue, abs=0.015)


@pytest.mark.parametrize("batches", [5, 20])
def test_equal_models_are_all_kept_at_about_the_level(batches):
    random = np.random.default_rng(batches)
    totals = random.gamma(4, size=(2000, batches, 5)) * random.lognormal(0, 0.3, (2000, batches, 1))
    assert 0.88 < np.mean([(p_values(each) > 0.1).all() for each in totals]) < 0.95


@pytest.mark.parametrize("every", [2, 10, 40])
def test_skipping_hard_rounds_earns_no_place(every):
    errors = noisy({"steady": 1, "picky": 1})
    errors["picky"] = errors["steady"][::-1].copy()
    errors["steady"][::every] *= 8
    errors["picky"][::every] = np.nan
    rows = rows_of(table(errors))
    assert rows["picky"].loss < rows["steady"].loss
    assert best_set(errors) == {"steady"}


def test_one_gap_neither_saves_a_worse_model_nor_sinks_the_best():
    errors = noisy({"good": 1, "worse": 2, "wild": 9})
    errors["good"][3, 0, 0] = errors["worse"][5] = np.nan
    errors["wild"][5] = 1e6
    assert best_set(errors) == {"good"}


def test_a_baseline_that_lacks_its_first_round_can_still_win():
    walk = np.random.default_rng(0).normal(size=(12, 5, 1)).cumsum(axis=0)
    compared = scoring.compare(table(noisy({"a": 9, "b": 9}, walk.shape), outcomes=walk), season=1)
    assert (compared.best, compared.confirm) == ("baseline:no_change", ())


def test_perfect_and_wild_models_leave_the_others_in_order():
    rows = rows_of(table(noisy({"wild": 1e300, "b": 2, "perfect": 0, "a": 1})), baseline="b")
    assert [*rows][:3] + [*rows][-1:] == ["perfect", "a", "b", "wild"]
    assert (rows["perfect"].relative_skill, rows["a"].relative_skill) == (0, pytest.approx(0.5, abs=0.1))


def test_registered_weights_count_in_every_mean(desk):
    panel, values = Panel(desk), np.random.default_rng(0).normal(size=(40, 2))
    panel.observe(values)
    panel.register(protocol(horizons=[1]), 10, 30, series=["s0", "s1"], weights=[3, 1])
    for model, misses in {"old": [2, 2], "new": [1, 5]}.items():
        panel.commit(model, values[11:32] + misses)
    report = desk.json("score", "trial")
    new = next(row for row in report["leaderboard"] if row["model"] == "new")
    assert (new["loss"], new["scores"]["mae"], new["relative_skill"]) == pytest.approx((2, 2, 1))
    parts = [part for part in report["ranking"]["by_series"] if part["model"] == "new"]
    assert {part["series"]: part["relative_skill"] for part in parts} == pytest.approx({"s0": 0.5, "s1": 2.5})


def test_equal_models_whose_errors_drift_are_all_kept_at_about_the_level():
    totals = lfilter([1], [1, -0.3], np.random.default_rng(8).normal(size=(1000, 32, 5)), axis=1)
    assert 0.89 < np.mean([(p_values(each) > 0.1).all() for each in totals]) < 0.95


def test_the_answer_claims_no_lead_between_twins_or_models_that_share_no_key():
    errors = noisy({"a": 1, "b": 1})
    assert scoring.compare(table(errors | {"b": errors["a"]})).answer == "a ties for the lead with b."
    errors["a"][:60] = errors["b"][60:] = np.nan
    compared = scoring.compare(table(errors))
    assert "is best" not in compared.answer and "relative MAE" in compared.remarks[0]
    assert [row.in_best_set for row in compared.leaderboard[:2]] == [True, True]


def test_a_lead_that_rests_on_skipped_keys_is_not_first_in_the_answer():
    errors = noisy({"steady": 1, "wild": 2})
    errors["picky"] = 0.99 * errors["steady"][::-1]
    errors["picky"][60, 0, 0] = np.nan
    compared = scoring.compare(table(errors))
    assert (compared.leaderboard[0].model, compared.leaderboard[0].in_best_set) == ("picky", True)
    assert compared.best == "steady" and "picky looks better" in " ".join(compared.remarks)
    assert "\n2 * picky" in repr(compared) and "\n1 * steady" in repr(compared)


def test_each_series_and_horizon_has_an_adjusted_interval_against_the_reference():
    errors = noisy({"new": 1, "old": 1}, (120, 3, 1))
    errors["new"] *= np.array([0.3, 1, 3])[:, None]
    errors["new"][:9, 0] = np.nan
    ranking = scoring.compare(table(errors), baseline="old").ranking
    parts = [part for part in ranking.by_series if part.model == "new"]
    true = np.nanmean(abs(errors["new"]) - abs(errors["old"]), axis=(0, 2))
    assert [part.difference for part in parts] == pytest.approx(true.tolist())
    assert [(part.low > 0, part.high < 0) for part in parts] == [(False, True), (False, False), (True, False)]
    alone = scoring.compare(table(errors), baseline="old", select="s1").ranking.by_horizon
    alone = next(part for part in alone if part.model == "new")
    assert parts[1].low < alone.low < alone.high < parts[1].high
    assert {part.difference for part in ranking.by_horizon if part.model == "old"} == {None}


def test_each_loss_has_an_adjusted_interval_against_the_reference():
    errors = noisy({"new": 0.3, "old": 1}, (256, 1, 1))
    errors["new"][::8], errors["new"][:9] = 4, np.nan  # usually closer, and now and then far off
    ranking = scoring.compare(table(errors), baseline="old").ranking
    rows = {row.loss: row for row in ranking.by_loss if row.model == "new"}
    for name, power in {"mae": 1, "mse": 2}.items():
        ours, theirs = (np.mean(abs(errors[model][9:]) ** power) for model in ("new", "old"))
        assert (rows[name].difference, rows[name].ratio) == pytest.approx((ours - theirs, ours / theirs))
    assert rows["mae"].difference < 0 < rows["mse"].low and rows["mse"].count == 247
    alone = next(pair for pair in ranking.pairs if (pair.model, pair.against) == ("new", "old"))
    assert rows["mae"].low < alone.low < alone.high < rows["mae"].high
