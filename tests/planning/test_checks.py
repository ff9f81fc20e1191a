"""`protocol check`, `study check` and the same checks in `study register`."""

import json

import pytest

from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, START, random_walk

SOON = FIRST_ORIGIN + 1700


def said(result):
    return " ".join(result.output.split())


def protocol_file(desk, changes):
    document = desk.protocol()
    for path, value in changes.items():
        *parents, name = path.split(".")
        place = document
        for parent in parents:
            place = place[parent]
        place[name] = value
    return desk.file("changed.json", json.dumps(document))


def shadow_file(desk, days, **fields):
    span = {"first_origin": show_hour(SOON), "last_origin": show_hour(SOON + 24 * days - 1)}
    return desk.study_file(phase="shadow", **span | {"exploratory": False} | fields)


@pytest.fixture
def witnesses(office):
    return [office.run("witness", "init", "--log", office.json("key", "show", "--log")["key"]).stdout.strip()]


def test_a_protocol_is_explained_without_a_ledger(desk):
    file = protocol_file(desk, {})
    before = sorted(desk.folder.rglob("*"))
    outlook = desk.json("protocol", "check", file)["outlook"]
    assert (outlook["family_size"], outlook["tests_that_never_run"], outlook["fill"]) == (812, 28, None)
    assert outlook["lookahead"] == pytest.approx(0.0074, abs=5e-5)
    assert "One missed hour blocks a candidate" in said(desk.run("protocol", "check", file))
    assert sorted(desk.folder.rglob("*")) == before


def test_a_short_horizon_needs_a_shorter_grace_but_can_be_confirmatory(desk):
    desk.run(
        "protocol", "new", file := desk.folder / "eth.json", "--schema-version=2", "--horizons=1,6,24", "--no-intervals"
    )
    text = said(desk.run("protocol", "check", file))
    assert "default grace of 5 minutes is too long" in text
    assert "A grace of 4 minutes" in text
    assert "It can be confirmatory" in text
    assert "28 direction tests against persistence_origin_price, seasonal_naive" in text


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"uncertainty.block_length_origins": 6}, "shorter than the horizon of 16 h"),
        ({"uncertainty.block_length_origins": 2**50}, "Not even a study of 50 years"),
        ({"sampling.minimum_effective_sample.paired_origins_per_horizon": 2**50}, "Three regimes"),
        ({"uncertainty.replicates": 10**9}, "No study can be registered"),
        ({"design.practical_effect_floor": 3}, "Write 3% as 0.03"),
        ({"design.practical_effect_floor": 0}, "With no grace"),
        (
            {"schema_version": 2, "estimands.comparisons.required": ["persistence_origin_price"]},
            "never compares a candidate with the champion",
        ),
    ],
)
def test_a_doubtful_protocol_exits_4(office, changes, words):
    assert words in said(office.run("protocol", "check", protocol_file(office, changes), code=4))


def test_a_protocol_that_could_not_be_frozen_exits_2(office):
    office.freeze(office.protocol())
    changed = protocol_file(office, {"design.practical_effect_floor": 0.04})
    assert "needs a new protocol_version" in office.refused("protocol", "check", changed)


def test_planning_writes_nothing(office, witnesses):
    file = shadow_file(office, 365, witnesses=witnesses)

    def everything():
        return {path: path.read_bytes() for path in office.folder.rglob("*") if path.is_file()}

    before = everything()
    office.run("protocol", "check", "1.0")
    for command in ("check", "folds"):
        office.run("study", command, file)
    assert everything() == before


def test_a_study_is_checked_against_a_protocol_that_is_not_frozen(office):
    protocol = protocol_file(office, {})
    file = office.study_file(1600, protocol_sha256=office.json("protocol", "check", protocol)["protocol_sha256"])
    office.refused("study", "check", file)
    result = office.run("study", "check", file, "--protocol", protocol)
    assert "812 tests" in said(result)


def test_each_candidate_adds_to_the_family(office):
    office.run("model", "register", "newer")
    file = office.study_file(candidates=["new", "newer"], champion="persistence_origin_price")
    outlook = json.loads(office.run("study", "check", file, "--json", code=4).stdout)["outlook"]
    assert (outlook["family_size"], outlook["tests_that_never_run"]) == (2 * 812, 2 * 2 * 28)


@pytest.mark.parametrize(
    ("days", "fields", "words"),
    [
        (29, {}, "less than 30 days"),
        (20, {}, "Three regimes of 200 pairs"),
        (365, {"witnesses": []}, "no witnesses"),
        (365, {"grace_minutes": 6}, "The most that fits is 5"),
        (365, {"rules": {"direction_limit": 0.03}}, "direction_limit is 0.03"),
        (365, {"rules": {"embargo_hours": 23}}, "embargo_hours is 23"),
    ],
)
def test_a_hopeless_shadow_study_is_refused_unless_exploratory(office, witnesses, days, fields, words):
    fields = {"witnesses": witnesses} | fields
    for command in ("check", "register"):
        assert words in office.refused("study", command, shadow_file(office, days, **fields))
    file = shadow_file(office, days, **fields | {"witnesses": [], "exploratory": True})
    assert "can only be exploratory" in said(office.run("study", "register", file))


def test_a_length_that_is_only_unlikely_to_do_gets_a_warning(office):
    file = shadow_file(office, 30, exploratory=True, rules={"failure_rate_margin": 0.01})
    for command, code in (("check", 4), ("register", 0)):
        text = said(office.run("study", command, file, code=code))
        assert "30 days filled every stratum from 0% of starts" in text
        assert "may miss 7 hours, and one more blocks it" in text


def test_known_strata_are_counted_as_the_scorer_counts_them(office):
    warning = said(office.run("study", "register", office.study_file(800)))
    strata = office.json("score", "trial")["strata"]
    assert f"{min(strata, key=strata.get)} has {min(strata.values())} of the 200 pairs" in warning


def test_a_backtest_beyond_the_prices_gets_a_warning(office):
    assert "the study needs closes to" in said(office.run("study", "check", office.study_file(9000), code=4))


def test_a_gap_that_was_filled_too_late_still_blocks_the_study(desk):
    closes = random_walk(FIRST_ORIGIN - START + 64)
    desk.start_study(closes={hour: close for hour, close in closes.items() if hour != FIRST_ORIGIN + 20})
    desk.add_prices(closes)
    lost = desk.json("score", "trial")["candidates"]["new"]["gates"][0]["value"]
    warned = " ".join(desk.run("study", "check", "trial", code=4).stderr.split())
    assert f"lacks 1 close, first at {show_hour(FIRST_ORIGIN + 20)}, so {lost:.1%} of its keys" in warned
    assert "lacks 1 close" not in desk.run("study", "check", desk.study_file(name="again"), code=4).stderr
