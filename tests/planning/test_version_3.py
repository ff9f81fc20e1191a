"""Protocols and studies of version 3, from `protocol new` to a registration."""

import csv
import json
import re
from datetime import date, timedelta
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ledger
from ledger.entries.protocols import Protocol
from ledger.ingest.ticks import read_tick_list
from ledger.study.folds import folds
from ledger.study.protocol_texts import document_text
from ledger.study.starting_points import protocol_options, show_horizons, starting_document
from ledger.times import show_hour
from support import ROOT
from support.copies import said
from support.desk import FIRST_ORIGIN, START
from support.fuzz import spliced
from support.panels import FIRST_DAY, Panel, day, described, protocol

MODELS = ("--champion=old", "--candidate=new")
TODAY = date(2024, 4, 10)  # in the office, at midnight
DESIGNS = [
    *(f"--for {start}" for start in get_args(ledger.StartingPoint)),
    "--horizons 1-24 --quantiles none",
    "--step 15min --loss wis",
    "--every 2 --loss brier",
    "--step listed --horizons 1,5",
    "--for demand --step 1mo --anchor 2020-01-31T00:00:00Z --season 12 --transform log1p",
    "--for day-ahead --zone Asia/Tokyo --step 30min --horizons 1-48 --quantiles 0.05,0.95 --loss interval_score",
    "--for hub --horizons -1-3 --domain real",
    "--at 06:00,18:00 --zone Europe/Paris --domain real",
]


def write_protocol(desk, options=""):
    (file := desk.folder / "p.json").unlink(missing_ok=True)
    desk.run("protocol", "new", file, *options.split())
    return file


def prepare(desk, options="", values=None):
    """Freeze a protocol, log any values of a dataset by date and series, and return the path for a study."""
    desk.run("protocol", "freeze", file := write_protocol(desk, options))
    if values:
        rows = [{"date": when, "series": name, "value": value} for (when, name), value in values.items()]
        desk.run("outcomes", "add", desk.csv("values.csv", rows), "--dataset=d", "--protocol", file)
    return desk.folder / "s.json"


def weekdays(first, count):
    return [each for each in (first + timedelta(n) for n in range(count)) if each.weekday() < 5]


@pytest.mark.parametrize("options", DESIGNS)
def test_the_options_that_describe_a_document_write_the_same_forecasts_again(desk, options):
    first = json.loads(write_protocol(desk, options).read_text())
    again = json.loads(write_protocol(desk, " ".join(protocol_options(first))).read_text())
    terms = [Protocol.of(each).terms for each in (first, again)]
    for part in ("horizons", "target", "estimands", "schedule"):
        assert getattr(terms[0], part) == getattr(terms[1], part)
    assert terms[0].calendar.step == terms[1].calendar.step


@pytest.mark.parametrize("options", [each for each in DESIGNS if "-1-3" not in each])
def test_each_starting_point_can_be_confirmatory_and_executes_all_but_its_purpose(desk, options):
    outlook = desk.json("protocol", "check", write_protocol(desk, options))["outlook"]
    assert outlook["shortfalls"] == outlook["obstacles"] == []
    assert [clause["path"] for clause in outlook["clauses"] if clause["status"] != "enforced"] == ["purpose"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--step=hourly", "like 15min"),
        ("--horizons=3-1", "upwards"),
        ("--horizons=1-99999", "1,000 horizons"),
        ("--horizons=1,1", "given once"),
        ("--zone=Mars/Olympus", "not a zone"),
        ("--deadline=noon", "-1d@12:00"),
        ("--loss=mae", "did you mean 'mase'"),
        ("--loss=wis --no-intervals", "needs some"),
        ("--domain=real --transform=log_return", "does not suit"),
        ("--schema-version=1 --horizons=1", "version 2 does not"),
        ("--schema-version=2 --step=1d", "need version 3"),
    ],
)
def test_choices_that_make_no_protocol_write_no_file(desk, options, words):
    assert words in said(desk.run("protocol", "new", desk.folder / "p.json", *options.split(), code=2))
    assert not list(desk.folder.iterdir())


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"1h"', '"1 hour"', "line 5, $.calendar.step: this value cannot be read. Write it like 15min"),
        ('"5min"', '"5 minutes"', "line 6, $.schedule.deadline.after: this value cannot be read. Write it like 5min"),
        ('"horizons"', '"horizon"', "line 7, $.horizon: unknown field 'horizon'; did you mean 'horizons'?"),
        ("[2, 4,", "[4, 2,", "line 7, $.horizons: they must ascend"),
        ('"champion",', '"incumbent",', "line 12, $.estimands.comparisons.required: name each once, from champion"),
        ("0.03", '"0.03"', "line 14, $.design.practical_effect_floor: Expected `float`, got `str`; remove the quotes"),
        ('"schema_version": 3', '"schema_version": "3"', "line 2, $.schema_version"),
    ],
)
def test_a_fault_is_given_with_its_line_and_its_fix(desk, old, new, words):
    file = desk.file("p.json", write_protocol(desk).read_text().replace(old, new))
    assert words in said(desk.run("protocol", "check", file, code=2))


@given(st.sets(st.integers(-30, 30), min_size=1).map(sorted))
def test_horizons_are_read_as_they_are_shown(horizons):
    assert ledger.parse_horizons(show_horizons(horizons)) == horizons


@given(st.text(), st.integers(0, 60))
def test_a_documents_text_holds_the_document(text, count):
    document = {text: [text] * count, "inner": starting_document("hub") | {"pairs": {text: [[text, count]] * count}}}
    assert json.loads(document_text(document)) == document


def test_a_live_study_of_prices_runs_240_days_from_midnight_and_can_be_withdrawn(office, new_witness):
    new_witness().serve(office)
    file = prepare(office)
    assert "plain default" in said(office.run("study", "new", file, *MODELS))
    facts = office.json("study", "check", file)["outlook"]["facts"]
    assert facts["Round 1"].endswith("Due Thu 2024-04-11T00:05Z.") and "Round 5760" in facts
    assert facts["Look 1"] == "After 2,880 rounds, from 2024-08-12T15:00Z."  # 120 days, 15 hours and the settling time
    assert "It would do with 120 days" in office.refused("study", "new", f"{file}.2", *MODELS, "--days=119")
    office.run("study", "register", file)
    assert "2024-08-12T15:00" in office.run("status", "s", "--json").stdout
    assert "sealed round by round" in office.run("study", "show", "s").stdout
    assert "plans the looks" in office.refused("study", "look", "s", "--reason=curious")
    office.run("study", "withdraw", "s", "--reason=no money")
    assert office.json("study", "show", "s")["life"]["state"] == "withdrawn"


def test_a_default_length_grows_to_the_least_that_the_rule_allows(office):
    file = prepare(office, "--step=1d --ends-after=0min --horizons=60")
    office.run("study", "new", file, *MODELS)
    plan = json.loads(file.read_text())
    rounds = (date.fromisoformat(plan["last_origin"][:10]) - date.fromisoformat(plan["first_origin"][:10])).days + 1
    assert rounds > 240
    assert "pass --exploratory" in office.refused("study", "new", "t.json", *MODELS, f"--rounds={rounds - 1}")


@pytest.mark.parametrize(
    ("first", "length"),
    [
        ("2024-10-01", "--last-origin=2024-11-09"),
        ("2024-10-01T00:00+02:00", "--days=40"),
        ("2024-09-30T21:00Z", "--rounds=40"),
        ("2024-09-30T15:00Z", "--days=40"),
    ],
)
def test_a_day_ahead_study_is_named_by_its_days_and_crosses_a_change_of_the_clocks(office, first, length):
    file = prepare(office, "--for=day-ahead")
    office.run("study", "new", file, *MODELS, f"--first-origin={first}", length, "--exploratory")
    facts = json.loads(office.run("study", "check", file, "--json", code=4).stdout)["outlook"]["facts"]
    assert facts["Keys"].startswith("961 a model, in 40 rounds")
    assert facts["Round 1"].endswith("Mon 2024-09-30 12:00 in Europe/Berlin, which is 2024-09-30T10:00Z.")
    assert facts["Round 40"].endswith("Fri 2024-11-08 12:00 in Europe/Berlin, which is 2024-11-08T11:00Z.")


def test_trading_days_come_from_the_outcomes_and_then_from_a_file(office, new_witness):
    new_witness().serve(office)
    past, coming = weekdays(TODAY - timedelta(60), 60), weekdays(TODAY, 130)
    file = prepare(office, "--step=listed --horizons=1,2", {(each, "ACME"): 9 + each.day / 99 for each in past})
    assert "--ticks" in office.refused("study", "new", file, *MODELS, "--series=ACME")
    days = office.file("days.csv", "\r\n".join(["Date,Note", *(f"{each},open" for each in coming)]).encode("utf-16"))
    office.run("study", "new", file, *MODELS, "--series=ACME", "--ticks", days)
    office.run("study", "register", file)
    plan = office.json("study", "show", "s")["study"]
    assert [each[:10] for each in plan["ticks"]] == [str(each) for each in past + coming]
    assert (plan["first_origin"][:10], plan["last_origin"][:10]) == (str(TODAY), str(coming[-3]))


@given(spliced("date\n2024-01-02\n2024-01-03T21:00:00Z,x\n"))
def test_a_mangled_list_of_ticks_is_read_or_refused(tmp_path_factory, data):
    (file := tmp_path_factory.getbasetemp() / "ticks.txt").write_bytes(data)
    try:
        assert read_tick_list(file)
    except ledger.RefusedError as error:
        assert "ticks.txt" in str(error)


@pytest.fixture
def shops(desk):
    """A hundred days of three series, of which the second starts on day 50 and the third ends on day 79."""
    values = np.random.default_rng(0).normal(size=(100, 3))
    values[:50, 1] = values[80:, 2] = np.nan
    with (panel := Panel(desk)).book:  # or the collector would close it, and checkpoint the file, in mid-test
        panel.observe(values)
    desk.freeze(protocol())
    for model in ("old", "new"):
        desk.run("model", "register", model)
    return desk


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        (["--phase=backtest"], 19, 97),
        (["--phase=holdout", "--days=10"], 88, 97),
        (["--phase=holdout", "--rounds=5", "--last-origin=2024-03-01"], 56, 60),
        (["--phase=holdout", "--first-origin=2024-03-01"], 60, 97),
        (["--phase=backtest", "--first-origin=2024-02-29T12:00Z", "--rounds=3"], 60, 62),
    ],
)
def test_a_study_of_the_past_fits_the_outcomes(shops, options, first, last):
    shops.run("study", "new", file := shops.folder / "s.json", *MODELS, "--series=s0", *options)
    shops.run("study", "check", file)
    shops.run("study", "register", file)
    plan = shops.json("study", "show", "s")["study"]
    assert (plan["first_origin"], plan["last_origin"], plan["series"]) == (day(first), day(last), ["s0"])
    rows = list(csv.DictReader(shops.run("study", "folds", "s").stdout.splitlines()))
    assert rows[0]["test_first_origin"] == day(first)


def test_a_series_is_planned_only_while_it_has_outcomes(shops):
    shops.run("study", "new", file := shops.folder / "s.json", *MODELS, "--phase=backtest")
    plan = json.loads(file.read_text())
    assert plan.pop("series_origins") == {"s1": [day(50), day(97)], "s2": [day(19), day(77)]}
    shops.run("study", "check", file)
    # Of 79 rounds at two horizons, s1 lacks 30 + 29 targets and s2 lacks 19 + 20.
    assert f"{98 / 474:.1%} of its keys" in said(
        shops.run("study", "check", shops.file("s.json", json.dumps(plan)), code=4)
    )


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--phase=holdout"], "say which history"),
        (["--phase=backtest", "--rounds=99"], "allow only 98 rounds"),
        (["--phase=backtest", "--first-origin=2030-01-01"], "the outcomes run from"),
        (["--first-origin=2024-03-01"], "must start in the future"),
        (["--first-origin=2199-06-01", "--days=900"], "outside the years"),
        (["--first-origin=March"], "not a date"),
        (["--days=5", "--rounds=5"], "length once"),
        (["--series=s9"], "no dataset has 's9'"),
    ],
)
def test_an_unsound_request_writes_no_file(shops, options, words):
    assert words in shops.refused("study", "new", file := shops.folder / "s.json", *MODELS, *options)
    assert not file.exists()


def test_a_misspelt_baseline_is_answered_with_those_that_there_are(shops):
    options = "--champion=baseline:naive", "--candidate=new"
    assert "baseline:no_change" in shops.refused("study", "new", shops.folder / "s.json", *options)


def test_a_series_without_a_round_is_left_out_and_one_without_a_scale_is_warned_of(shops):
    with (panel := Panel(shops)).book:
        panel.observe(np.ones((100, 1)), series=["flat"])
    shops.freeze(protocol("mase", protocol_version="scaled"))
    new = "study", "new", shops.folder / "s.json", *MODELS, "--phase=holdout", "--days=10", "--protocol=scaled"
    assert "leaves out 1 series with too few outcomes for any round, first 's2'" in said(shops.run(*new))
    assert "count nowhere: flat." in said(shops.run("study", "check", new[2], code=4))


def test_a_calendar_that_misses_the_outcomes_is_warned_of(shops):
    shops.freeze(protocol(protocol_version="noon", calendar={"step": "1d", "anchor": "2024-01-01T12:00:00Z"}))
    shops.run("study", "new", file := shops.folder / "s.json", *MODELS, "--phase=backtest", "--protocol=noon")
    assert "Check its step and its anchor" in said(shops.run("study", "check", file, code=4))


def test_a_protocol_by_which_a_known_value_is_still_to_come_is_warned_of(office):
    file = prepare(office, "--step=1d --ends-after=1d --horizons=1")  # the hourly closes are known at their time
    office.run("study", "new", file, *MODELS)
    assert "already known at its deadline" in said(office.run("study", "check", file, code=2))


@given(
    horizons=st.sets(st.integers(-1, 5), min_size=1).map(sorted),
    every=st.integers(1, 3),
    grace=st.sampled_from([-72, 0, 5]),
    rounds=st.integers(1, 30),
    phase=st.sampled_from(["backtest", "holdout"]),
)
def test_folds_cover_the_rounds_and_train_on_what_was_known(horizons, every, grace, rounds, phase):
    schedule, plan = {"every": every, "deadline": {"after": f"{grace}h"}}, {"phase": phase, "history_from": day(0)}
    design, tested = described(day(60), day(60 + (rounds - 1) * every), plan, horizons=horizons, schedule=schedule), []
    for fold in folds(design, 2):
        target, first, last = (
            (date.fromisoformat(each[:10]) - date(2024, 1, 1)).days
            for each in (fold.train_last_target, fold.test_first_origin, fold.test_last_origin)
        )
        assert target <= first + min(grace // 24, horizons[0] - 1, 0)
        tested += range(FIRST_DAY + first, FIRST_DAY + last + 1, every) if fold.inner is None else ()
    assert tested == list(design.schedule.origins)


def test_a_study_file_in_the_hourly_shape_serves_unless_it_asks_for_something_else(office):
    digest = office.json("protocol", "freeze", write_protocol(office))["protocol_sha256"]
    rules = {"horizon_regression_limit": 0.05, "direction_limit": 0.02, "purge_hours": 16, "failure_rate_margin": 0}
    fields = {"protocol_sha256": digest, "grace_minutes": 5, "champion": "persistence_origin_price"}
    stricter = office.study_file(rules=rules | {"horizon_regression_limit": 0.01}, **fields)
    assert "design.limits.per_horizon_regression" in office.refused("study", "register", stricter)
    assert "does not read" in said(office.run("study", "register", office.study_file(rules=rules, **fields)))
    plan = office.json("study", "show", "trial")["study"]
    assert (plan["champion"], plan["history_from"]) == ("baseline:no_change", show_hour(START))
    assert "only a pilot" in office.refused("study", "power", "trial")
    other = office.study_file(name="other", **fields | {"champion": "ar1"})
    assert "--schema-version 1" in office.refused("study", "register", other)


def test_thirty_thousand_series_fit_a_study_unless_it_is_too_large(desk):
    panel, names = Panel(desk), [f"FOODS_3_{number:05}_CA_1_evaluation" for number in range(30_000)]
    panel.observe(np.ones((8, len(names))), series=names)
    design = panel.register(protocol(), 3, 5, series=names, series_origins={n: [day(4), day(5)] for n in names[:9999]})
    assert (desk.folder / "study.json").stat().st_size > 1 << 20 and len(design.keys) == 180_000
    with pytest.raises(ledger.RefusedError, match="over the limit"):
        panel.register(protocol(), 3, 3000, name="long")


def test_the_page_of_starting_points_runs_and_each_of_its_studies_registers(desk, clock, new_witness, monkeypatch):
    monkeypatch.chdir(desk.folder)
    clock.set(1656)
    hours, days = range(FIRST_ORIGIN + 1400, FIRST_ORIGIN + 1656), [TODAY - timedelta(n) for n in range(120, 0, -1)]
    desk.file("trading-days.txt", "\n".join(map(str, weekdays(TODAY, 300))))
    tables = {"closes": weekdays(days[0], 120), "spot": [*map(show_hour, hours)], "sales": days, "rain": days}
    for name, times in tables.items():
        low = 0 if name == "rain" else 100
        desk.csv(
            f"{name}.csv", [{"date": each, "a": low + n % 3 // 2, "b": low + n % 2} for n, each in enumerate(times)]
        )
    lines = re.findall("^ledger (.*)", (ROOT / "docs/starting-points.md").read_text("utf-8"), re.MULTILINE)
    for words in map(str.split, lines):
        desk.run(*words)
        if words == ["init"]:
            new_witness().serve(desk)
        if words[:2] == ["study", "new"]:
            desk.run("study", "check", words[2])
            desk.run("study", "register", words[2])
    assert len(desk.json("study", "list")) == 4


def test_the_manual_shows_the_protocol_that_its_command_writes(desk):
    assert write_protocol(desk, "--for demand --version sales-1").read_text() in (ROOT / "docs/studies.md").read_text(
        "utf-8"
    )
