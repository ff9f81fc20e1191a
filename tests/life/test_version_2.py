"""Studies under protocols of version 2, from `protocol new` to a replay, against the reference scorer."""

import pytest

from ledger.entries.terms import CHAMPION, SEASONAL_NAIVE
from ledger.times import show_hour
from support import second_verifier
from support.agreement import report_differences
from support.cheater import ELIGIBLE
from support.desk import FIRST_ORIGIN, START, forecast, random_walk
from support.entrants import enter, knowing, reference_report, small_protocol, start_under


def test_a_point_only_ether_study_is_found_eligible_as_the_reference_finds_it(ether):
    report = ether.report
    assert (report["terms"]["instrument"], report["terms"]["horizons"]) == ("ETH/USD", [1, 6, 24])
    assert (report["evidence"], report["candidates"]["new"]["disposition"]) == ("confirmatory", ELIGIBLE)
    assert report["family_size"] == 4 * 7 * (1 + 2 * 3)
    expected = reference_report(ether, ether.document, ether.closes, ether.rows, (ether.witness.key,))
    assert report_differences(expected, report) == []
    assert f"published as confirmatory: new {ELIGIBLE}" in " ".join(ether.run("replay").stdout.split())
    assert second_verifier.verify(ether.path)[0] == ether.json("verify")["size"]


@pytest.mark.parametrize(
    ("horizons", "options", "comparisons"),
    [
        pytest.param([3], [], {"required": [CHAMPION]}, id="one comparator and no pool, with intervals"),
        pytest.param([24, 1, 6], ["--no-intervals"], None, id="unsorted horizons"),
        pytest.param([168, 49], ["--no-intervals"], {"required": ["ar1", SEASONAL_NAIVE]}, id="long horizons"),
    ],
)
def test_a_backtest_agrees_with_the_reference_and_replays_with(desk, horizons, options, comparisons):
    document = small_protocol(desk, "--horizons", ",".join(map(str, horizons)), *options, block_length_origins=6)
    document["estimands"]["comparisons"] = comparisons or document["estimands"]["comparisons"]
    longest = max(horizons)
    closes = {hour - longest: close for hour, close in random_walk(FIRST_ORIGIN - START + 40 + 2 * longest).items()}
    desk.run("init")
    start_under(desk, document, closes, 40, history_from=show_hour(min(closes)), rules={"purge_hours": longest})
    rows = {"old": knowing(0.2, closes, range(40), horizons), "new": knowing(0.6, closes, range(40), horizons)[1:]}
    for model, each in rows.items():
        enter(desk, model, each[::-1])
    report = desk.json("score", "trial", "--publish")
    assert report["tests"][0]["status"] == "tested"
    assert report_differences(reference_report(desk, document, closes, rows), report) == []
    assert desk.json("verify")["replayed"] == ["trial"]
    desk.run("export", "--study=trial", "--csv", desk.folder / "tables", "--sqlite", desk.folder / "tables.db")


def test_a_horizon_beyond_the_purge_and_embargo_is_refused_with_the_fix(trial):
    digest = trial.freeze(small_protocol(trial, "--horizons=41") | {"protocol_version": "2"})
    file = trial.study_file(name="long", protocol_sha256=digest)
    assert '"purge_hours": 41' in trial.refused("study", "register", file)


def test_blocks_far_shorter_than_a_horizon_cannot_give_confirmatory_evidence(desk, clock, new_witness):
    """Overlapping targets then span many batches, and both p-values are far too small."""
    document = small_protocol(desk, "--horizons=720", block_length_origins=24)
    closes = {hour - 720: close for hour, close in random_walk(FIRST_ORIGIN - START + 720).items()}
    desk.run("init")
    new_witness().serve(desk)
    fields = {"phase": "shadow", "history_from": show_hour(min(closes)), "rules": {"purge_hours": 720}}
    start_under(desk, document, closes, 1440, name="declared", exploratory=True, **fields)
    file = desk.study_file(1440, protocol_sha256=desk.freeze(document), **fields)
    assert "horizon" in desk.refused("study", "register", file)


def test_a_horizon_that_the_protocol_lacks_is_refused(desk):
    desk.run("init")
    start_under(desk, small_protocol(desk, "--horizons=6,1", "--no-intervals"), random_walk(800), 4)
    assert "horizon" in desk.refused(*desk.commit_args([forecast(0, 2)]))


@pytest.mark.parametrize(
    "option", ["--horizons=0", "--horizons=1,1", "--horizons=1.5", "--horizons=8761", "--instrument="]
)
def test_protocol_new_writes_nothing_that_could_not_be_frozen(desk, option):
    desk.run("protocol", "new", desk.folder / "new.json", "--schema-version=2", option, code=2)
    assert not list(desk.folder.iterdir())
