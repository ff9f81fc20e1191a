"""What a reader is told first, in each state of a study, and that its commands work."""

import json
import re
import shlex
import shutil
import tarfile
from dataclasses import replace
from html import unescape

import numpy as np
import pytest
from msgspec import structs

from ledger import scoring
from ledger.cli.printing.verdict import print_report
from ledger.entries.terms import MOVING_BLOCK_V2, PERSISTENCE
from ledger.scoring.report.scored import score_history
from ledger.study.life import Departure, Publication, Reviewed
from ledger.times import DAY, HOUR, MINUTE, show_hour
from support import ROOT, SHARED, needs_shared, showcase
from support.desk import FIRST_ORIGIN, HORIZONS, START, random_walk
from support.entrants import enter, knowing, small_protocol, start_under
from support.histories import FIRST, Scenario, plan_of, shadow_plan
from support.panels import FIRST_DAY, Panel, protocol

EVENT = {"entry": 9, "time": "2025-01-01T00:00:00Z", "by": "referee"}
PUBLISHED = Publication(**EVENT, size=9, evidence="confirmatory", results=())


@pytest.fixture
def here(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    return desk


def screen_of(report):
    lines = scoring.first_screen(report)
    assert len(lines) < 30 and max(map(len, lines)) <= 80, "\n".join(lines)
    return " ".join(" ".join(lines).split())


def follow(desk, new_witness, study):
    """Do as the next step says, and return the live study's plan."""
    step = desk.json("score", study)["headline"]["next_step"]
    for command in step["commands"]:
        desk.run(*shlex.split(command)[1:])
    new_witness().serve(desk)
    desk.run(*step["then"].split("`")[3].split()[1:])
    return desk.json("study", "show", "live")["study"]


@pytest.fixture(scope="module")
def won():
    return replace(showcase.eligible(), method=MOVING_BLOCK_V2)


def test_each_ending_of_a_backtest_has_its_own_label():
    study = Scenario.of(plan_of(24 * 60, candidates=("poor", "good", "absent")), **showcase.TERMS)
    rows = {"old": study.forecasts(0.02, seed=1), "good": study.forecasts(0.5), "poor": study.forecasts(-0.5)}
    report = showcase.scored(study.committing(**rows), oracle="olga").report
    good, absent, poor = (report.candidates[name] for name in ("good", "absent", "poor"))
    assert good.disposition == absent.disposition == "blocked"
    assert [each.label for each in (good, absent, poor)] == [
        "Passed, unconfirmed",
        "Did not take part",
        "Not good enough",
    ]
    screen = screen_of(report)
    assert screen.startswith("good is best in this backtest, but is not confirmed.") and "EXPLORATORY" in screen
    assert "Supplied by olga, who owns no candidate" in screen and "absent never committed" in screen
    assert "No trust policy" in screen and "The ranking is not the verdict" in screen


def test_an_eligible_verdict_is_published_and_then_reviewed(won):
    scored = showcase.scored(won)
    assert screen_of(scored.report).startswith("new won this study, and is eligible for review.")
    assert scored.report.headline.next_step.commands == ("ledger score trial --publish",)
    verdict = structs.replace(PUBLISHED, results=scored.verdict.results)
    for decision, command in [("defer", "ledger review trial --candidate new"), ("reject", "ledger replay trial")]:
        review = Reviewed(**EVENT, candidate="new", decision=decision, reason="why")
        headline = showcase.scored(won, life={"verdict": verdict, "reviews": (review,)}).report.headline
        assert headline.next_step.commands[0].startswith(command) and "published in entry 9" in headline.certainty


@pytest.mark.parametrize(
    ("change", "title", "step"),
    [
        ({"oracle": "new-lab"}, "new leads, but needs a second source", "Do not publish yet"),
        ({"life": {"withdrawal": Departure(**EVENT, reason="gone")}}, "No winner: this study was withdrawn", "To try"),
        ({"vintage": "latest", "life": {"withdrawal": Departure(**EVENT, reason="gone")}}, "Sensitivity run", "This"),
        ({"vintage": "latest"}, "Sensitivity run, not the verdict", "This cannot be published"),
    ],
)
def test_a_winner_on_weak_evidence_is_never_said_to_have_won(won, change, title, step):
    screen = screen_of(showcase.scored(won, **change).report)
    assert screen.startswith(title) and f"Next: {step}" in screen and not re.search(r"\bwon\b|Eligible", screen)


@pytest.mark.parametrize(
    ("skills", "title", "step"),
    [
        ({"old": 0.5, "new": 0}, "No winner: no candidate is good enough", "Keep the champion, old."),
        ({"old": -1, "new": -2}, "No winner", "Look for a better model: even persistence leads"),
        ({"old": 0}, "No candidate took part", "ledger commit FILE --study trial --model new"),
        ({"new": 0.5}, "The champion committed nothing", "ledger commit FILE --study trial --model old"),
        ({"old": 0, "new": 0.12}, "the result is inconclusive", "rely on new, test it in a live study"),
    ],
)
def test_a_backtest_without_a_winner_says_why_and_what_to_do(skills, title, step):
    study = showcase.small(plan_of(120))
    rows = {name: study.forecasts(skill, seed=len(skills) + (name == "new")) for name, skill in skills.items()}
    screen = screen_of(showcase.scored(study.committing(**rows)).report)
    assert title in screen and step in screen and "too little data" not in screen


def test_a_published_verdict_no_longer_asks_for_a_second_source(won):
    verdict = structs.replace(PUBLISHED, results=showcase.scored(won, oracle="new-lab").verdict.results)
    headline = showcase.scored(won, oracle="new-lab", life={"verdict": verdict}).report.headline
    assert headline.title == "No winner: new passed the tests, but is not eligible"
    assert headline.next_step.text.startswith("Confirm new in a new live study")


def test_of_two_eligible_candidates_neither_is_said_to_have_won():
    study = Scenario.of(shadow_plan(24 * 60, candidates=("new", "newer")), **showcase.TERMS)
    skills = {"old": 0.02, "new": 0.4, "newer": 0.8}
    report = showcase.scored(study.committing(**{x: study.forecasts(skill) for x, skill in skills.items()})).report
    assert screen_of(report).startswith("newer passed, and is eligible") and "Also passed: new." in screen_of(report)


def test_a_candidate_that_was_never_tested_against_the_champion_is_not_said_to_beat_it():
    study = showcase.small(plan_of(480), comparators=(PERSISTENCE,))
    report = showcase.scored(study.committing(old=study.forecasts(0.9), new=study.forecasts(0.5, seed=1))).report
    assert report.headline.title == "new passed the tests of this backtest, but is not confirmed"


def test_a_study_without_outcomes_names_no_supplier():
    study = showcase.entered(showcase.small(plan_of(60)))
    screen = screen_of(showcase.scored(study.without(*sorted(study.closes)[1:]), oracle=None).report)
    assert "No supplier is on record" in screen and "Next: An oracle logs" in screen and "None" not in screen


@pytest.mark.parametrize("name", ["--days", "it's $(a) `b`; " + "c" * 40])
def test_the_printed_commands_keep_to_the_one_series_that_was_studied(here, name):
    panel, values = Panel(here), np.random.default_rng(3).normal(size=(212, 2)).cumsum(axis=0)
    panel.observe(values, series=[name, "other"])
    panel.register(protocol(horizons=[1]), 10, 209, series=[name])
    panel.commit("old", values[10:210, 0])
    panel.commit("new", values[11:211, 0] + 0.1)
    for command in re.findall(r"^  ledger (.*)", here.run("score", "trial").stdout.replace("\\\n", ""), re.M):
        here.run(*shlex.split(command))
    assert json.loads((here.folder / "live.json").read_text())["series"] in (name, [name])


@pytest.mark.parametrize("studied", [3, 4])
def test_the_next_step_names_the_series_that_were_studied_or_says_that_it_takes_all(here, studied):
    panel, values = Panel(here), np.random.default_rng(3).normal(size=(212, 5)).cumsum(axis=0)
    panel.observe(values)
    panel.register(protocol(horizons=[1]), 10, 209, series=[f"s{place}" for place in range(studied)])
    panel.commit("old", values[10:210, :studied])
    panel.commit("new", values[11:211, :studied] + 0.1)
    report = scoring.score(panel.book, "trial").report
    named = report.headline.next_step.commands[-1].count("--series")
    assert (named, "takes every series of shops" in screen_of(report)) == {3: (3, False), 4: (0, True)}[studied]


def test_an_interim_look_does_not_call_future_hours_missing():
    study = showcase.small(shadow_plan(240, sealed=False))
    rows = {name: study.forecasts(skill)[: 4 * 101] for name, skill in {"old": 0, "new": 0.5}.items()}
    study = study.committing(**rows).without(*range(FIRST + 101, FIRST + 300))
    scored = showcase.scored(study, as_of=(FIRST + 100) * HOUR + MINUTE)
    report, page = scored.report, showcase.text_of(scored.to_html())
    assert "still to come" in page and "prices are missing" not in page and "target is absent" not in page
    screen = screen_of(report)
    assert screen.startswith("No verdict yet") and "85 of 240 rounds have ended" in screen and "missing" not in screen
    assert report.models["new"].lost_runs == [] and report.candidates["new"].label == "Too early"


def test_an_interim_look_counts_only_the_outcomes_that_are_overdue_as_lost(capsys):
    study = showcase.small(shadow_plan(240, sealed=False))
    rows = {name: study.forecasts(skill)[: 4 * 101] for name, skill in {"old": 0, "new": 0.5}.items()}
    study = study.committing(**rows).without(FIRST + 50, *range(FIRST + 101, FIRST + 300))
    scored = showcase.scored(study, as_of=(FIRST + 100) * HOUR + MINUTE)
    print_report(scored.report, with_gates=True)
    screen, page = " ".join(capsys.readouterr().out.split()), showcase.text_of(scored.to_html())
    # The absent close is the origin of four keys, and the target of four.
    assert "new: 366 scored, 8 ineligible, 586 still to come" in screen and "new: TOO EARLY" in screen
    assert "Lost: 16 of 748 forecasts" in page and "8 of 374 forecasts not scored" in page and "Decides" not in page
    for text in (screen, page):
        assert "Of the other 374, 8 have no outcome" in text and "594" not in text


def test_tests_that_cannot_apply_are_counted_beside_those_that_ran():
    study = showcase.entered(showcase.small(plan_of(480), comparators=(PERSISTENCE,)))
    report = showcase.scored(study).report
    blocked = sum(test.status == "blocked" for test in report.tests)
    gate = next(gate for gate in report.candidates["new"].gates if gate.name == "all_tests_ran")
    assert blocked and gate.passed and f"Another {blocked} cannot apply" in gate.explanation


@pytest.mark.parametrize("seed", range(5))
def test_lost_runs_name_every_lost_forecast_once(seed):
    study, random = showcase.small(plan_of(60)), np.random.default_rng(seed)
    fates = random.choice(["kept", "failed", "missing"], 12).repeat(5)
    rows = [
        row._replace(declared="failed", reason="no memory") if fates[row.origin - FIRST] == "failed" else row
        for row in study.forecasts(0.2)
        if fates[row.origin - FIRST] != "missing"
    ]
    model = score_history(study.committing(old=study.forecasts(0), new=rows).history).report.models["new"]
    told, hours = ["kept"] * 60, [show_hour(FIRST + offset) for offset in range(60)]
    for run in model.lost_runs:
        told[hours.index(run.first) : hours.index(run.last) + 1] = [run.status] * run.rounds
        assert run.forecasts == run.rounds * len(HORIZONS) and ("no memory" in run.reason) == (run.status == "failed")
    assert told == list(fates) and len(model.lost_runs) == ((fates != "kept") & (fates != ["", *fates[:-1]])).sum()
    assert model.silence.startswith("stopped after") == (fates[-1] != "kept")


@pytest.mark.parametrize("options", [(), ("--horizons=2,4,8,16",)], ids=["version 1", "version 2"])
def test_the_commands_confirm_a_winner_of_an_hourly_backtest(here, new_witness, options):
    closes = random_walk(FIRST_ORIGIN - START + 240 + max(HORIZONS))
    here.run("init")
    start_under(here, small_protocol(here, *options), closes, 240)
    for model, skill in [("old", 0), ("new", 0.7)]:
        enter(here, model, knowing(skill, closes, range(240), HORIZONS))
    plan = follow(here, new_witness, "trial")
    assert (plan["phase"], plan["candidates"], plan.get("exploratory", False)) == ("shadow", ["new"], False)
    assert here.json("score", "trial")["headline"]["next_step"]["commands"] == ["ledger status live"]


def test_an_old_verdict_that_the_current_rules_deny_has_no_winner(here):
    shutil.copy(ROOT / "tests/released/format-2-findings.ledger", here.path)
    denial, _, screen = here.run("score", "unproven", code=4).stdout.partition("\n\n")
    assert denial.startswith("NOT ELIGIBLE") and screen.startswith("No winner") and "Denied" in screen


def test_a_weak_hourly_protocol_gives_way_to_a_new_one(here, new_witness):
    closes = random_walk(FIRST_ORIGIN - START + 240 + max(HORIZONS))
    here.run("init")
    start_under(here, small_protocol(here, block_length_origins=6), closes, 240)
    for model, skill in [("old", 0), ("new", 0.7)]:
        enter(here, model, knowing(skill, closes, range(240), HORIZONS))
    assert follow(here, new_witness, "trial")["dataset"] and (here.folder / "live-rules.json").exists()


def daily_backtest(desk, noise, **terms):
    random, panel = np.random.default_rng(3), Panel(desk)
    values = random.normal(size=(412, 1)).cumsum(axis=0)
    panel.observe(values)
    panel.register(protocol(horizons=[1], **terms), 10, 409)
    panel.commit("old", values[10:410])
    panel.commit("new", values[11:411] + noise * random.normal(size=(400, 1)))
    return panel


def test_the_days_to_confirm_are_near_those_that_power_simulates(here, new_witness):
    panel = daily_backtest(here, 0.85)
    step = scoring.score(panel.book, "trial").report.headline.next_step
    days = int(re.search(r"about (\d+) days", step.text)[1])
    assert step.commands[-1].endswith(f"--days {days}") and follow(here, new_witness, "trial")["phase"] == "shadow"
    simulated = scoring.study_power(panel.book, "live", pilot="trial").days_for_80_percent
    assert days > 120 and days == pytest.approx(simulated, rel=0.35)


def test_a_protocol_that_could_confirm_nothing_is_replaced_and_no_days_are_promised(here, new_witness):
    daily_backtest(here, 0.3, comparators=("champion",), design={"practical_effect_floor": 0})
    assert "days" not in here.json("score", "trial")["headline"]["next_step"]["text"]
    assert not follow(here, new_witness, "trial").get("exploratory")


@needs_shared
def test_a_hub_fits_one_screen_and_its_best_model_can_be_confirmed(here, new_witness):
    with tarfile.open(SHARED / "contests/flusight/hub.tar.gz") as archive:
        archive.extractall(here.folder, filter="data")
    here.run("init")
    here.run("import", next(here.folder.rglob("hub-config")).parent, "--study=past", "--baseline=FluSight-baseline")
    lines = here.run("score", "past").stdout.splitlines()
    assert len(lines) <= 30 and max(map(len, lines)) <= 80, "\n".join(lines)
    assert follow(here, new_witness, "past")["champion"] == "FluSight-baseline"


def test_a_report_is_repeated_after_more_entries_and_more_time(here, clock, new_witness):
    def play(rounds):
        for day in rounds:
            clock.set_day(day)
            panel.observe(values[day][None], day)
            for model, guess in {"old": values[day], "new": values[day + 1] + 0.1}.items():
                panel.commit(model, guess, day - 10)

    values, clock.instant = np.random.default_rng(0).normal(size=(40, 1)), (FIRST_DAY + 9) * DAY + MINUTE
    panel = Panel(here)
    new_witness().serve(here)
    panel.observe(values[:10])
    panel.register(protocol(horizons=[1]), 10, 29, phase="shadow", exploratory=True)
    play(range(10, 14))
    here.run("report", "trial")
    page = (here.folder / "trial.html").read_text("utf-8")
    command = unescape(re.search(r"ledger (report trial --ledger LEDGER[^<]*)", page)[1])
    command = [str(here.path) if word == "LEDGER" else word for word in shlex.split(command)]
    play(range(14, 17))
    assert "later entries" in here.run(*command).stderr
    assert (
        (here.folder / "trial.again.html").read_text("utf-8") == page == (here.folder / "trial.html").read_text("utf-8")
    )

    (here.folder / "trial.again.html").write_text(forged := page.replace("No verdict", "A verdict"), "utf-8")
    assert "differs" in here.refused(*command) and (here.folder / "trial.again.html").read_text("utf-8") == forged
    size, signature = command[-1].split(":")
    assert "does not sign" in here.run(*command[:-1], f"{int(size) - 1}:{signature}", code=1).stderr
    assert "has only" in here.run(*command[:-1], f"999:{signature}", code=1).stderr
    assert "SIZE:SIGNATURE" in here.refused(*command[:-1], size)
    del command[command.index("--output") : command.index("--at")]
    assert "with a zone" in here.refused(*command, "--time=2024-01-17")
    assert "future" in here.refused(*command, "--time=2099-01-01T00:00:00Z")
    assert "out of date" in here.run(*command, "--time=2024-01-17T00:00:00Z", "-o", "late.html", code=4).stderr
