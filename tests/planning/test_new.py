"""`study new` writes studies that register."""

import json

import pytest

from ledger.times import show_hour
from support.desk import FIRST_ORIGIN

MODELS = ("--champion", "old", "--candidate", "new")
PROTOCOLS = {"usual": (), "points": ("--horizons=1,6,24", "--no-intervals"), "weekly": ("--horizons=168",)}


def freeze(desk, *options):
    desk.run("protocol", "new", desk.folder / "p.json", f"--schema-version={2 if options else 1}", *options)
    desk.run("protocol", "freeze", desk.folder / "p.json")
    return desk.folder / "summer.json"


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_shadow_study_can_be_confirmatory(office, new_witness, protocol):
    new_witness().serve(office)
    office.run("study", "new", file := freeze(office, *PROTOCOLS[protocol]), *MODELS)
    outlook = office.json("study", "check", file)["outlook"]
    assert outlook["shortfalls"] == outlook["obstacles"] == outlook["warnings"] == []
    office.run("study", "register", file)
    plan = office.json("study", "show", "summer")["study"]
    assert (plan["first_origin"], plan["quorum"], plan["sealed"]) == (show_hour(FIRST_ORIGIN + 1680), 1, True)


def test_a_shadow_study_lasts_a_year_unless_told_otherwise(office):
    office.run("study", "new", file := freeze(office), *MODELS)
    assert json.loads(file.read_text())["last_origin"] == show_hour(FIRST_ORIGIN + 1680 + 8759)


@pytest.mark.parametrize(("protocol", "longest"), [("usual", 16), ("points", 24), ("weekly", 168)])
@pytest.mark.parametrize("options", [("--phase=backtest",), ("--phase=holdout", "--days=20")])
def test_a_study_of_the_past_ends_with_the_prices(office, protocol, longest, options):
    office.run("study", "new", file := freeze(office, *PROTOCOLS[protocol]), *MODELS, *options)
    office.run("study", "register", file)
    plan, newest = json.loads(file.read_text()), max(office.closes)
    first = newest - longest - 479 if "--days=20" in options else min(office.closes) + 720 + longest
    assert (plan["first_origin"], plan["last_origin"]) == (show_hour(first), show_hour(newest - longest))
    assert all(fold["train_last_target"] < fold["test_first_origin"] for fold in office.json("study", "folds", file))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--phase=holdout"], "say which history"),
        (["--phase=holdout", "--days=500"], "the series allows origins from"),
        (["--phase=backtest", "--first-origin=2030-01-01T00:00Z"], "the series allows origins from"),
        (["--first-origin=2024-02-01T00:00Z"], "must start in the future"),
        (["--first-origin=2030-01-01T00:30Z"], "not a whole hour"),
        (["--first-origin=2199-01-01T00:00Z", "--days=900"], "outside the years"),
        (["--days=29"], "pass --exploratory"),
        (["--days=200", "--failure-rate-margin=0.1"], "looser than 0.02"),
        (["--days=200", "--candidate=ar1"], "ar1 is a baseline"),
    ],
)
def test_an_unsound_request_writes_no_file(office, options, words):
    assert words in office.refused("study", "new", file := freeze(office), *MODELS, *options)
    assert not file.exists()


def test_it_says_when_its_length_is_a_default_and_when_it_could_not_be_registered(office):
    said = " ".join(office.run("study", "new", freeze(office), "--champion=nobody", "--candidate=new").stderr.split())
    assert "length is a plain default" in said and "would be refused" in said and "nobody" in said
    said = office.run("study", "new", office.folder / "past.json", *MODELS, "--phase=backtest").stderr
    assert "plain default" not in said and "refused" not in said
