"""The power estimate: against the truth, on odd pilots, and through its command."""

import json
from dataclasses import replace

import numpy as np
import pytest
from msgspec import to_builtins
from scipy.stats import norm

from ledger import scoring
from ledger.entries.terms import CHAMPION, PERSISTENCE
from ledger.entries.verdicts import ELIGIBLE
from ledger.errors import RefusedError
from ledger.scoring.core.every_gate import decide
from ledger.scoring.core.judging import Judging
from ledger.scoring.core.look_tests import ModelLosses, StudyLosses
from ledger.scoring.planning.pilots import Pilot
from ledger.scoring.planning.power import AS_SEEN, LUCKY, UNLUCKY, PowerSimulation, estimate_power
from support.histories import Scenario, plan_of
from support.live import start_shadow
from support.panels import Panel, day, protocol

ROUNDS, LEVELS = 120, (0.25, 0.5, 0.75)
EMPTY = Scenario.of(plan_of(480), horizons=(2, 4), comparators=(CHAMPION, PERSISTENCE), replicates=20)
HOURLY = EMPTY.committing(new=EMPTY.forecasts(0.15, 0.002), old=EMPTY.forecasts(0, seed=1))


def errors(rounds, random, spread):
    return random.normal(0, spread, (rounds, 3, 2))


def backtest(desk, spread=0.85, loss="absolute_error", seed=0):
    """Three series of noise. The champion's errors have the spread 1, and the candidate's another."""
    panel, random, is_event = Panel(desk), np.random.default_rng(seed), loss == "brier"
    values = random.integers(2, size=(ROUNDS + 22, 3)) if is_event else random.normal(0, 5, (ROUNDS + 22, 3))
    domain, levels = "binary" if is_event else "real", LEVELS if loss == "wis" else ()
    panel.observe(values, domain=domain)
    design = {"practical_effect_floor": 0.03, "looks": [0.5]}
    panel.register(protocol(loss, levels, ["champion"], target={"domain": domain}, design=design), 20, 19 + ROUNDS)
    panel.outcomes, panel.points = np.stack([values[21:-1], values[22:]], axis=2), {}
    for model, size in (("old", 1), ("new", spread)):
        missed = errors(ROUNDS, random, size)
        panel.points[model] = np.abs(panel.outcomes - np.abs(missed) / 5) if is_event else panel.outcomes + missed
        panel.commit(model, panel.points[model][..., None] + size * norm.ppf([0.5, *levels]))
    return panel


def pilot_of(history, **changes):
    return Pilot.of_study(replace(history.design, **changes), history)


def changed(change):
    return HOURLY.committing(new=[change(row) for row in HOURLY.commits["new"][0]]).history


def failures(history, gain, **changes):
    studies = PowerSimulation(pilot_of(history, **changes)).studies(gain, AS_SEEN, 2400)
    return {each.first_failure and each.first_failure.gate.name for each in studies}


def test_the_range_holds_the_true_power(desk, monkeypatch):
    monkeypatch.setattr("ledger.scoring.planning.power.MOST_TRIALS", 100)
    history, random = backtest(desk, 0.88).history(), np.random.default_rng(1)
    design, shape = history.design, history.design.keys.cube

    def is_eligible():
        models = {name: ModelLosses(np.abs(errors(ROUNDS, random, x))) for name, x in (("old", 1), ("new", 0.88))}
        return decide(design, StudyLosses(np.ones(shape, bool), np.zeros(shape), models))["new"].finding == ELIGIBLE

    true_power, simulation = np.mean([is_eligible() for _ in range(200)]), PowerSimulation(pilot_of(history))
    (low, high), (own_low, own_high) = (simulation.power_range(gain, ROUNDS) for gain in (0.12, None))
    assert 0.03 < low < true_power < high < 0.95
    assert own_high - own_low > high - low


@pytest.mark.parametrize("version", [1, 3])
def test_the_pilots_own_rounds_are_judged_as_the_scorer_judges_them(desk, version):
    history = (
        backtest(desk).history()
        if version == 3
        else changed(lambda row: row._replace(declared="failed") if row.origin % 50 == 0 else row)
    )
    history = replace(
        history, design=replace(history.design, inference=history.design.inference._replace(replicates=20))
    )
    pilot, scored = pilot_of(history), Judging(history).candidates()["new"]
    simulated = pilot.judge(pilot.study_of(pilot.rounds), pilot.losses, np.arange(pilot.rounds))
    assert (simulated.finding, simulated.case.tests) == (scored.finding, scored.case.tests)
    assert simulated.case.counts.unscored_beyond_champion == scored.case.counts.unscored_beyond_champion


@pytest.mark.parametrize("loss", ["squared_error", "wis", "brier"])
def test_any_loss_has_the_scorers_gain_and_can_be_given_another(desk, loss):
    history = backtest(desk, loss=loss).history()
    simulation = PowerSimulation(pilot_of(history))
    [primary] = Judging(history).candidates()["new"].case.overall("primary")
    assert simulation.own_gain == pytest.approx(primary.gain)
    for luck in (UNLUCKY, AS_SEEN, LUCKY):
        losses = simulation.losses(0.4, luck)
        assert 1 - losses["new"]["point"].sum() / losses["old"]["point"].sum() == pytest.approx(0.4)
    assert (failures(history, 0.4), None in failures(history, 0)) == ({None}, False)


def test_more_candidates_need_more_rounds(desk, monkeypatch):
    monkeypatch.setattr("ledger.scoring.planning.power.MOST_TRIALS", 30)
    history, many = backtest(desk).history(), ("new", *map(str, range(99)))
    one, hundred = (PowerSimulation(pilot_of(history, candidates=each)) for each in (many[:1], many))
    needed = one.rounds_needed(0.15, AS_SEEN, ROUNDS)
    assert hundred.rounds_needed(0.15, AS_SEEN, ROUNDS) > needed
    passed = [
        np.mean([x.finding == ELIGIBLE for x in one.studies(0.15, AS_SEEN, n)]) for n in (needed // 2, 2 * needed)
    ]
    assert passed[0] < 0.8 < passed[1]


def test_a_pilots_failures_block_unless_the_margin_allows_them():
    flaky = changed(lambda row: row._replace(declared="failed") if row.origin % 100 == 0 else row)
    assert failures(flaky, 0.3) == {"failure_rate"}
    assert "failure_rate" not in failures(flaky, 0.3, rules=plan_of(failure_rate_margin=0.02).rules)


def test_an_hourly_study_gets_every_figure():
    power = estimate_power(pilot_of(HOURLY.committing(new=EMPTY.forecasts(0.5, 0.0005)).history))
    assert (power.days, power.pilot_days, power.decided_at_day) == (20, 20, {20: 1})
    assert power.power_range[0] <= power.findings[ELIGIBLE] <= power.power_range[1]
    assert power.days_for_80_percent < 100


def test_a_pilot_without_quantiles_leaves_tests_blocked():
    rows = [row._replace(quantiles=(None,) * 3) for row in EMPTY.forecasts(0.5, 0.0005)]
    assert failures(HOURLY.committing(new=rows).history, None) == {"all_tests_ran"}


def test_what_cannot_be_estimated_is_refused():
    history, design = HOURLY.history, HOURLY.design
    for words, estimate in {
        "shares no scored key": lambda: estimate_power(pilot_of(changed(lambda row: row._replace(seal="sealed")))),
        "other horizons": lambda: Pilot.of_study(replace(design, keys=replace(design.keys, horizons=(1,))), history),
        "another time between": lambda: Pilot.of_study(design.with_origins(range(0, 99, 3)), history),
        "other quantiles": lambda: pilot_of(history, levels=()),
        "pass --candidate": lambda: Pilot.of_study(design, history, "old"),
        "at most 48,000 rounds": lambda: estimate_power(pilot_of(history), rounds=48_001),
        "needs a pilot of 800 rounds": lambda: estimate_power(
            pilot_of(history, inference=design.inference._replace(block_length=200))
        ),
    }.items():
        with pytest.raises(RefusedError, match=words):
            estimate()


def test_the_commands_plan_a_live_study_from_a_pilot(desk):
    panel, file, models = backtest(desk, 0.6), desk.folder / "live.json", ("--champion=old", "--candidate=new")
    desk.run("study", "new", file, *models, "--exploratory", "--days=200")
    assert "`ledger import" in desk.refused("study", "power", file)
    assert "neither a file nor a study" in desk.refused("study", "power", file, "--pilot=nothing")
    power = desk.json("study", "power", file, "--pilot=trial")
    assert power == json.loads(json.dumps(to_builtins(scoring.study_power(panel.book, file, pilot="trial"))))
    soonest, latest = power["days_for_80_percent_range"]
    assert soonest <= power["days_for_80_percent"] <= latest and soonest < 100
    assert power["gain_range"][0] < 0.4 < power["gain_range"][1]
    assert power["decided_at_day"]["100"] > 0.2
    text = " ".join(desk.run("study", "power", file, "--pilot=trial", "--gain=0.2", "--days=400").stdout.split())
    assert "within 400 days" in text and "after 200 days" in text and "outside what the pilot shows" in text

    desk.run("study", "new", file := desk.folder / "short.json", *models, "--exploratory", "--pilot=trial")
    assert desk.json("study", "power", file, "--pilot=trial")["days"] == 120
    assert "no other length" in desk.refused(
        "study", "new", desk.folder / "x.json", *models, "--pilot=trial", "--days=90"
    )


def test_a_table_is_as_good_a_pilot_as_its_study(desk):
    panel = backtest(desk)
    rows = [
        ",".join(
            [
                f"s{s}",
                day(21 + r + h),
                day(20 + r),
                *(str(x[r, s, h]) for x in (panel.outcomes, *panel.points.values())),
            ]
        )
        for r, s, h in np.ndindex(panel.outcomes.shape)
    ]
    table = desk.file("cv.csv", "\n".join(["unique_id,ds,cutoff,y,old,new", *rows, ""]))
    by_table, by_study = (desk.json("study", "power", "trial", "--pilot", each) for each in (table, "trial"))
    assert by_table["pilot_gain"] == pytest.approx(by_study["pilot_gain"])
    assert by_table["power_range"] == by_study["power_range"]


def test_a_running_shadow_study_is_no_pilot(desk, clock):
    start_shadow(desk, exploratory=True)
    assert "cutoff" in desk.refused("study", "power", "trial", "--pilot=trial")
