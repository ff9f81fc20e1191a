"""The rule of `every-gate/v1` on plain arrays: its bounds, its levels, what is withheld, and what it confirms."""

import math
import statistics
import struct
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from hashlib import shake_256
from importlib import import_module
from itertools import pairwise

import numpy as np
import pytest
from msgspec import structs
from scipy import stats

from ledger.entries.schedules import Listed
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.batch_tests import bound_totals
from ledger.scoring.core.every_gate import decide
from ledger.scoring.core.gates import CountGate
from ledger.scoring.core.look_tests import ModelLosses, StudyLosses
from ledger.scoring.core.methods import METHODS, method_of
from ledger.scoring.core.spending import look_levels
from ledger.scoring.report.sentences import describe_candidate
from ledger.study.batching import batches_of, deciding_looks
from ledger.study.confirmation import hopeless_for
from ledger.tlog.policy import Quorum
from support import ROOT
from support.panels import described

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(ROOT / "benchmarks")
    error_rates = import_module("error_rates")
live_design = error_rates.live_design


def daily(rounds=96, series=1, candidates=1, **choices):
    design = live_design("demand", rounds, series, **{"horizons": [1, 2], "loss": "absolute_error"} | choices)
    return replace(error_rates.against_champion(design, candidates, 999), looks=(rounds,))


DESIGN = daily()
BAND = {"loss": "interval_score", "quantiles": [0.01, 0.99]}
SHAPE = DESIGN.keys.cube
OLD = np.random.default_rng(0).gamma(8, 1 / 8, SHAPE)
NEW = OLD * np.random.default_rng(1).uniform(0.5, 1.1, SHAPE)


def judged(new, old=OLD, design=DESIGN, **fields):
    new, old = (each if isinstance(each, ModelLosses) else ModelLosses(each) for each in (new, old))
    cube = design.keys.cube
    fields = {"planned": design.keys.planned().reshape(cube), "outcomes": np.zeros(cube)} | fields
    return decide(design, StudyLosses(models=dict.fromkeys(design.candidates, new) | {"old": old}, **fields))["new0"]


def in_rounds(rounds):
    return np.broadcast_to(np.isin(np.arange(SHAPE[0]), rounds)[:, None, None], SHAPE)


def without(losses, rounds):
    return np.where(in_rounds(rounds), np.nan, losses)


def bounds_by_the_manual(x, sizes, tail, rounds, seed, replicates):
    count, total = len(x), sum(x)
    errors = [each - total * size / sum(sizes) for each, size in zip(x, sizes, strict=True)]
    lagged = sum(a * b for a, b in pairwise(errors)) / sum(e * e for e in errors)
    rho = min((count * lagged + 1) / (count - 3), 0.95)
    factor = (1 + rho) / (1 - rho) if count >= 8 and rho > count**-0.5 else 1
    se, drawn = math.sqrt(count * statistics.variance(x)), []
    for b in range(replicates):
        numbers = struct.unpack(f"<{count}I", shake_256(f"every-gate/v1 {seed} {b}".encode()).digest(4 * count))
        sample = [x[number % count] for number in numbers]
        drawn.append((sum(sample) - total) / max(math.sqrt(count) * np.std(sample, ddof=1), 1e-6 * se))
    student = stats.t.isf(tail, max(1, min(count / factor - 1, math.sqrt(rounds / 3))))
    rank, drawn, se = max(1, math.floor(tail * (replicates + 1))), sorted(drawn), se * math.sqrt(factor)
    return total - max(student, drawn[-rank]) * se, total + max(student, -drawn[rank - 1]) * se


@pytest.mark.parametrize(("count", "drift", "tail"), [(6, 0, 0.025), (32, 0, 0.025), (32, 1, 0.0025), (12, 0, 1e-5)])
def test_the_bounds_are_those_of_the_manual(count, drift, tail):
    random = np.random.default_rng(count)
    x, sizes = random.lognormal(0, 1.5, count) + drift * np.arange(count), random.uniform(1, 2, count)
    found = bound_totals(x, DESIGN, (tail,), sizes=sizes)
    expected = bounds_by_the_manual(x.tolist(), sizes.tolist(), tail, 96, DESIGN.inference.seed, 999)
    assert (found.low[0], found.high[0]) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("level", "looks"), [(0.025, (20, 40, 60, 80, 100)), (0.0025, (50, 75, 100))])
def test_the_looks_spend_their_level(level, looks):
    shares, bounds = np.array(looks) / 100, stats.norm.isf(look_levels(level, looks))
    correlations = np.sqrt(np.minimum.outer(shares, shares) / np.maximum.outer(shares, shares))
    for count in (len(looks) - 1, len(looks)):
        normal = stats.multivariate_normal(cov=correlations[:count, :count], seed=0)
        spent = 2 * stats.norm.sf(stats.norm.isf(level / 2) / np.sqrt(shares[count - 1]))
        assert 1 - normal.cdf(bounds[:count]) == pytest.approx(spent, rel=0.02)


@pytest.mark.parametrize("scale", [1e-200, 1e-12, 1, 1e90])
def test_the_size_of_the_losses_changes_nothing(scale):
    found = judged(NEW * scale, OLD * scale)
    assert found.finding == ELIGIBLE
    assert [each.value for each in found.results] == pytest.approx([each.value for each in judged(NEW).results])


@pytest.mark.parametrize(
    ("ratios", "finding", "gate"),
    [
        ((1, 1), "negative", "gain_still_possible"),
        ((0.97 + 1e-12, 0.97 + 1e-12), "inconclusive", "effect_floor"),
        ((0.5, 1.2), "negative", "no_proven_regression"),
    ],
)
def test_one_gate_is_enough_to_fail(ratios, finding, gate):
    found = judged(OLD * ratios)
    assert (found.finding, found.first_failure.gate.name) == (finding, gate)


def test_a_sentence_names_the_horizon_and_the_comparator():
    told = describe_candidate(judged(OLD * (0.5, 1.2)), shortfalls=[])
    assert told.why == "At horizon 2 its error is more than 5% above that of the champion."


def test_only_the_passing_side_is_adjusted_for_other_candidates():
    alone, among = (judged(NEW, design=daily(candidates=count)).case.tests[0] for count in (1, 10))
    assert (among.adjusted_high > alone.adjusted_high, among.adjusted_low) == (True, alone.adjusted_low)


def test_a_missing_key_ties_and_stays_in_the_mean():
    found = judged(without(NEW, [3]))
    for test, copied in zip(found.case.tests, judged(np.where(in_rounds([3]), OLD, NEW)).case.tests, strict=True):
        assert structs.replace(test, adjusted_low=copied.adjusted_low) == copied  # but it cannot rule anybody out
    assert (found.finding, judged(without(NEW, [3, 4])).first_failure.gate.name) == (ELIGIBLE, "failure_rate")


def test_an_absent_champion_ties_never_blocks_and_rules_nobody_out():
    assert judged(NEW, without(OLD, range(0, 96, 2))).disposition == ELIGIBLE
    assert judged(NEW, without(OLD, range(96))).finding == "inconclusive"


def test_an_unproven_forecast_is_at_best_a_tie_and_a_shared_outage_costs_no_margin():
    outage = in_rounds([10, 11, 12])
    both = judged(ModelLosses(NEW, outage), ModelLosses(OLD, outage))
    assert both.disposition == ELIGIBLE
    assert both.case.tests[0].difference == pytest.approx((np.where(outage, np.maximum(NEW, OLD), NEW) - OLD).mean())
    assert judged(ModelLosses(NEW, outage)).first_failure.gate.name == "failure_rate"


def test_an_unopened_round_counts_as_the_worst_but_the_champions_ties():
    hidden, by_round = in_rounds([95]), (NEW - OLD)[:95].mean(axis=(1, 2))
    ours = judged(ModelLosses(without(NEW, [95]), unopened=hidden)).case.tests[0]
    theirs = judged(NEW, ModelLosses(without(OLD, [95]), unopened=hidden)).case.tests[0]
    assert by_round.max() > 0
    assert ours.difference == pytest.approx((by_round.sum() + by_round.max()) / 96)
    assert theirs.difference == pytest.approx(by_round.sum() / 96)


def test_unplanned_keys_count_nowhere_and_a_rare_horizon_gates_nothing():
    reach = Listed(origin + 1 + (place == 40) for place, origin in enumerate(DESIGN.schedule.origins))
    design = replace(DESIGN, keys=replace(DESIGN.keys, reach=reach))
    found = judged(np.where(design.keys.planned().reshape(SHAPE), NEW, 1e9), design=design)
    assert (found.finding, found.case.counts.keys) == (ELIGIBLE, 97)
    assert [test.horizon_hours for test in found.case.tests] == [None, 1]


def test_only_the_comparator_can_make_direction_inapplicable():
    design, up = replace(DESIGN, gates_direction=True), np.ones(SHAPE)

    def finding(ours, theirs):
        return judged(ModelLosses(NEW, move=ours * up), ModelLosses(OLD, move=theirs * up), design, moves=up).finding

    assert [finding(1, 1), finding(-1, 0), finding(0, 1), finding(-1, 1)] == [ELIGIBLE] * 2 + ["negative"] * 2


def test_an_event_that_has_hardly_happened_decides_nothing():
    design = daily(domain="binary", loss="brier")
    rare, common = (judged(NEW, design=design, outcomes=1.0 * in_rounds(range(0, 96, gap))) for gap in (48, 4))
    assert (rare.finding, common.finding) == ("blocked", ELIGIBLE)


def test_few_rounds_of_many_series_resample_the_series_and_say_so():
    design = daily(rounds=1, series=96)
    found = judged(NEW.reshape(design.keys.cube), OLD.reshape(design.keys.cube), design)
    assert found.finding == ELIGIBLE
    assert "take the series to be independent" in describe_candidate(found, shortfalls=[]).why
    assert judged(NEW[:1], OLD[:1], daily(rounds=1)).finding == "blocked"


def test_batches_outlast_the_horizons_and_a_look_with_too_few_is_passed_over():
    assert batches_of(live_design("hub", 27)).edges == (0, 4, 9, 13, 18, 22, 27)
    design = replace(live_design("demand", 60), exploratory=True)
    assert (design.looks, deciding_looks(design)) == ((30, 45, 60), (45, 60))


@pytest.mark.parametrize(("days", "looks"), [(159, [159]), (160, [120, 160]), (240, [120, 180, 240])])
def test_no_look_decides_before_120_days(days, looks):
    assert [rounds / 24 for rounds in deciding_looks(live_design("prices", 24 * days))] == looks


def test_one_distant_origin_does_not_make_a_short_study_long():
    design = live_design("prices", 24 * 200)
    origins = design.schedule.origins
    schedule = replace(design.schedule, origins=Listed([*origins[: 24 * 30], origins[-1]]))
    assert not replace(design, keys=replace(design.keys, schedule=schedule)).lasts_long_enough(len(schedule))


@pytest.mark.parametrize(("days", "is_enough"), [(119, False), (120, True)])
def test_the_last_of_listed_origins_counts_as_a_whole_round(days, is_enough):
    design = live_design("demand", days)
    schedule = replace(design.schedule, origins=Listed(design.schedule.origins))
    assert replace(design, keys=replace(design.keys, schedule=schedule)).lasts_long_enough(days) == is_enough


def obstacles(design, **changes):
    return " ".join(hopeless_for(replace(design, quorum=Quorum(1, ()), **changes)))


@pytest.mark.parametrize(("start", "rounds"), [("prices", 2880), ("hub", 27), ("demand", 120), ("events", 120)])
def test_each_starting_point_can_be_confirmatory(start, rounds):
    assert not obstacles(live_design(start, rounds))


@pytest.mark.parametrize(
    "choices", [{"loss": "brier"}, {"loss": "wis", "horizons": range(1, 49)}, {"loss": "squared_error"}]
)
def test_a_starting_point_fits_its_window_and_its_deadline_to_its_loss(choices):
    assert not obstacles(live_design("prices", 2880, **choices))


@pytest.mark.parametrize(
    ("start", "rounds", "choices", "changes", "words"),
    [
        ("prices", 2879, {}, {}, "It would do with 120 days"),
        ("hub", 23, {}, {}, "It would do with 24 rounds, or shorter horizons"),
        ("demand", 100, BAND | {"horizons": [1]}, {}, "It would do with 400 rounds"),
        ("demand", 400, BAND | {"horizons": [1]}, {"effect_floor": 0.01}, "It would do with 1,200 rounds"),
        ("prices", 2880, BAND | {"horizons": [1, 480]}, {}, "It would do with 48,000 rounds"),
        ("demand", 100, {}, {"comparators": ("champion",)}, "lack baseline:no_change"),
        ("events", 100, {}, {"comparators": ("champion",)}, "lack baseline:past_frequency"),
        ("demand", 100, {}, {"effect_floor": 0}, "floor is 0"),
        ("demand", 100, {"horizons": [0, 1]}, {}, "horizon 0 has ended by its deadline"),
        ("demand", 100, {"horizons": [3], "deadline": "1d"}, {}, "The most that fits is 960."),
        ("prices", 720, {"deadline": "6min"}, {}, "The most that fits is 5."),
        ("prices", 2880, {"deadline": "5min", "loss": "squared_error"}, {}, "The most that fits is 3."),
        ("hub", 27, {}, {"champion": "baseline:no_change"}, "A champion that commits its own forecasts"),
    ],
)
def test_a_design_that_cannot_confirm_is_told_what_would_do(start, rounds, choices, changes, words):
    assert words in obstacles(live_design(start, rounds, **choices), **changes)


@pytest.mark.parametrize(
    "name",
    [
        "Skewed candidates, 120 days",
        "Three weeks' drift, 120 days of hours",
        "27 weeks, overlapping",
        "20 correlated series, 120 days",
        "Copies once ahead, 120 days",
        "Doubles its bet, 18 weeks in six batches",
    ],
)
def test_wrong_findings_are_rare_and_a_large_gain_is_found(name):
    describe, draw = error_rates.SCENARIOS[name]
    design = error_rates.against_champion(describe(), 1, 500)
    most = stats.binom.ppf(0.95, 120, 0.05)  # more would show that the rate is over 5%
    assert error_rates.count_findings(design, draw, ELIGIBLE, 0, 120, [5]) <= most
    assert error_rates.count_findings(design, draw, "negative", design.effect_floor, 120, [6]) <= most
    assert error_rates.count_findings(design, draw, ELIGIBLE, 0.8, 20, [7]) >= 10


def test_no_gate_shows_a_saving_of_more_than_the_whole_loss():
    wild = NEW * np.where(np.arange(len(NEW)) == 5, 500, 0.1)[:, None, None]
    shown = {each.gate.name: each.value for each in judged(wild).results}
    assert (shown["gain_still_possible"], shown["no_proven_regression"]) == (1, -1)


def test_each_look_asks_the_gates_of_the_studys_own_method(monkeypatch):
    never = CountGate("never", "blocked", lambda counts: 1)
    monkeypatch.setitem(METHODS, "strict", replace(method_of(DESIGN), finding_gates=lambda design: [never]))
    assert [judged(NEW, design=replace(DESIGN, method=name)).finding for name in (DESIGN.method, "strict")] == [
        ELIGIBLE,
        "blocked",
    ]


def test_looks_that_are_one_round_apart_do_not_raise_the_last_ones_level():
    rounds = 262_800
    looks = [(183_960 + 526 * pair + place + 0.5) / rounds for pair in range(4) for place in (0, 1)]
    first = datetime(2024, 1, 1, tzinfo=UTC)
    last = first + timedelta(minutes=rounds - 1)
    terms = {"calendar": {"step": "1min"}, "design": {"practical_effect_floor": 0.03, "looks": looks}}
    design = described(first.isoformat(), last.isoformat(), {"phase": "shadow"}, **terms)
    assert len(kept := deciding_looks(design)) == 5
    assert 0.02 < look_levels(0.025, kept)[-1] < 0.025


@pytest.mark.parametrize(("candidates", "finding"), [(1, ELIGIBLE), (2, "inconclusive")])
def test_one_of_several_candidates_cannot_hide_a_drift_by_leaning_in_alternate_batches(candidates, finding):
    design = daily(384, candidates=candidates, horizons=[1])
    batches, old = np.arange(384)[:, None, None] // 12, np.ones(design.keys.cube)
    drift = np.sin(batches * np.pi / 8) + 0.5
    assert judged(old - 0.2 * drift * (batches % 2), old, design).finding == finding
