"""The power estimate: against the full scorer, on odd inputs, and through its command."""

import importlib
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from ledger.entries.terms import PERSISTENCE
from ledger.entries.verdicts import ELIGIBLE
from ledger.errors import RefusedError
from ledger.scoring.planning.checks import explain
from ledger.scoring.planning.gains import GainAdjuster
from ledger.scoring.planning.pilots import Pilot
from ledger.scoring.planning.power import Estimator, estimate_power
from support import ROOT
from support.desk import HORIZONS, forecast
from support.histories import FIRST, Scenario, plan_of
from support.live import start_shadow


@pytest.fixture(scope="module")
def pilot_study():
    scenario = Scenario.of(plan_of(720))
    return scenario.committing(new=scenario.forecasts(0.15, 0.002), old=scenario.forecasts(0, seed=1))


def changed(scenario, change):
    return scenario.committing(new=[change(row) for row in scenario.commits["new"][0]])


def pilot_of(scenario):
    return Pilot.of_study(scenario.design, scenario.history, None)


def estimator_of(scenario):
    return Estimator(scenario.design, pilot_of(scenario), scenario.closes)


@pytest.mark.parametrize(("gain", "finding"), [(0.008, "negative"), (0.065, ELIGIBLE)])
def test_it_agrees_with_the_full_scorer(monkeypatch, gain, finding):
    """A small run of the benchmark, on a heavy-tailed walk, in cells where the finding is far from certain."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    simulation, forecasters, power = map(importlib.import_module, ("simulation", "forecasters", "power"))
    terms = replace(simulation.starting_terms(), horizons=(2, 4), quantiles=(), replicates=50, minimum_pairs=20)
    random = np.random.default_rng(0)
    prices = 40_000 * np.exp(0.004 * random.standard_t(4, 20_000).cumsum())
    world = simulation.World(dict(enumerate(prices.tolist(), FIRST)), terms)
    contest = forecasters.Contest(world, forecasters.STYLES["plain"], gain, random)
    frequency = power.frequencies(world, contest, 90, 100, random)[finding] / 100
    everything = slice(simulation.HISTORY, world.hours)  # so that the pilots' own luck counts for little
    pilots = [power.from_pilot(world, contest, everything, world.closes, random) for _ in range(4)]
    chances = [each.odds(gain, 24 * 90).findings[finding] for each in pilots]
    assert 0.15 < frequency < 0.85
    assert np.mean(chances) == pytest.approx(frequency, abs=0.15)  # the frequency's standard error is 0.05


@pytest.mark.parametrize("gain", [0, 0.02, 0.3, 0.9])
def test_the_moved_forecasts_have_the_gain_asked_for(pilot_study, gain):
    pilot = pilot_of(pilot_study)
    ours = np.abs(GainAdjuster(pilot).with_gain(gain) - pilot.outcomes).mean()
    hardest = min(np.abs(returns - pilot.outcomes).mean() for returns in pilot.comparators.values())
    assert 1 - ours / hardest == pytest.approx(gain, abs=0.002)


def test_the_pilots_own_gain_is_the_scorers(pilot_study):
    primary = [t for t in pilot_study.report()["tests"] if (t["endpoint"], t["stratum"]) == ("primary", "all")]
    least = min(-test["difference"] / test["comparator_mean"] for test in primary)
    assert GainAdjuster(pilot_of(pilot_study)).own_gain == pytest.approx(least)


def test_the_smallest_gain_and_the_fewest_days_are_where_power_reaches_80_percent(pilot_study):
    estimator = estimator_of(pilot_study)

    def power(gain, days):
        return estimator.odds(gain, 24 * days).findings[ELIGIBLE]

    days, gain = estimator.days_needed(0.15), estimator.smallest_gain(24 * 200)
    assert power(0.15, days - 1) < 0.8 <= power(0.15, days)
    assert power(gain - 0.0025, 200) < 0.8 <= power(gain, 200)
    assert estimator.days_needed(pilot_study.terms.effect_floor) is None


def test_a_pilots_failures_block_unless_the_margin_allows_them(pilot_study):
    flaky = changed(pilot_study, lambda row: row._replace(declared="failed") if row.origin % 100 == 0 else row)
    odds = estimator_of(flaky).odds(0.3, 4000)
    assert odds.findings["blocked"] == odds.failing["failure_rate"] == 1
    lenient = replace(flaky, plan=plan_of(720, failure_rate_margin=0.02))
    assert estimator_of(lenient).odds(0.3, 4000).findings[ELIGIBLE] > 0.9


@pytest.mark.parametrize("kept", [(), (FIRST,)])
def test_a_pilot_with_hardly_any_quantiles_cannot_be_eligible(pilot_study, kept):
    bare = changed(pilot_study, lambda row: row if row.origin in kept else row._replace(quantiles=(None,) * 3))
    power = estimate_power(bare.design, pilot_of(bare), bare.closes, 0.3, 2000)
    assert (power.findings["inconclusive"], power.binding_gate) == (1, "all_tests_ran")
    assert any("lack quantiles" in text for text in power.caveats) == (not kept)


def test_a_gappy_series_is_expected_to_block():
    scenario = Scenario.of(plan_of(900)).without(*range(FIRST, FIRST + 900, 20))
    odds = Estimator(scenario.design, Pilot.of_baselines(scenario.design, scenario.closes), scenario.closes).odds
    assert odds(0.3, 2000).failing["outcomes_present"] == 1


def test_what_cannot_be_estimated_is_refused(pilot_study):
    design, closes = pilot_study.design, pilot_study.closes
    with pytest.raises(RefusedError, match="makes no error"):
        Pilot.of_baselines(design, dict.fromkeys(closes, 5.0))
    with pytest.raises(RefusedError, match=r"needs 336 scored pairs .* has 0 "):
        pilot_of(changed(pilot_study, lambda row: row._replace(seal="sealed")))
    with pytest.raises(RefusedError, match="needs 1,344 scored pairs"):
        Pilot.of_baselines(design.with_horizons((168,)), closes)
    with pytest.raises(RefusedError, match="other horizons"):
        Pilot.of_study(design.with_horizons((1,)), pilot_study.history, None)
    with pytest.raises(RefusedError, match="pass --candidate"):
        Pilot.of_study(design, pilot_study.history, "old")
    with pytest.raises(RefusedError, match="100 times as long"):
        estimate_power(design, pilot_of(pilot_study), closes, None, 480_000)


@pytest.mark.parametrize(
    ("terms", "can_pass"),
    [
        ({"minimum_pairs": 1, "minimum_blocks": 1, "block_length": 1, "effect_floor": 0.0}, True),
        ({"comparators": (PERSISTENCE,), "pool": (), "quantiles": (), "horizons": (1,)}, True),
        ({"minimum_pairs": 2**53 - 1}, False),
        ({"minimum_blocks": 2**53 - 1}, False),
        ({"block_length": 2**53 - 1}, False),
        ({"effect_floor": 1e308}, False),
        ({"alpha": 5e-324}, False),
    ],
)
def test_extreme_terms_get_an_answer(terms, can_pass):
    scenario = Scenario.of(plan_of(400), **{"horizons": (2,), "comparators": (PERSISTENCE,)} | terms)
    design, closes = scenario.design, scenario.closes
    power = estimate_power(design, Pilot.of_baselines(design, closes), closes, 0.4, 2000)
    assert sum(power.findings.values()) == pytest.approx(1)
    assert (power.findings[ELIGIBLE] > 0) == (power.days_for_80_percent is not None) == can_pass


def test_a_hundred_horizons_take_little_memory():
    scenario = Scenario.of(plan_of(3000, purge_hours=100), horizons=tuple(range(1, 101)), block_length=120)
    design, closes = scenario.design, scenario.closes
    tracemalloc.start()
    odds = Estimator(design, Pilot.of_baselines(design, closes), closes).odds(0.5, 8760)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert odds.findings[ELIGIBLE] > 0.5
    assert peak < 100e6
    assert explain({}, design.terms, None, "btcusd", closes).family_size == 4 * 7 * (1 + 7 * 100)


def test_the_command_reads_a_pilot_from_the_ledger(office):
    office.run("study", "register", office.study_file(400))
    assert "the pilot trial has 0" in office.refused("study", "power", "trial", "--pilot=trial")
    for model, price in (("old", 30_000.0), ("new", 40_000.0)):
        office.commit([forecast(offset, h, price) for offset in range(400) for h in HORIZONS], model=model)
    text = " ".join(office.run("study", "power", "trial", "--pilot=trial", "--days=90").stdout.split())
    assert "16 days of new and the champion old in the pilot trial. There it gains -" in text
    assert "A true gain of 6.0% against persistence_origin_price, the hardest comparator, over 90 days" in text
    assert "A pilot shows one market" in text
    assert "only a rough guide" in office.run("study", "power", "trial").stdout


def test_a_running_shadow_study_is_no_pilot(desk, clock):
    start_shadow(desk, exploratory=True)
    assert "cutoff" in desk.refused("study", "power", "trial", "--pilot=trial")
