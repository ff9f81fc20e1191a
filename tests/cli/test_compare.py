"""`ledger compare`, from a file to a screen, a page, and a live study."""

import csv
import json
import shlex
import tarfile

import numpy as np
import pytest

from ledger import RefusedError, scoring
from support import SHARED, needs_shared
from support.contests import noisy, table

SIZES = {"Good one": 1, "twin": 1, "poor": 3}


@pytest.fixture
def here(desk, monkeypatch):
    monkeypatch.chdir(desk.folder)
    return desk


def saved(frame):
    frame.to_csv("cv.csv", index=False)
    return "cv.csv"


@pytest.fixture
def follow(here, new_witness):
    """Does all that the end of a screen says."""

    def run(screen):
        commands, _, rest = screen[screen.index("  ledger init") :].replace("\\\n", "").partition("Then ")
        for command in commands.splitlines():
            here.run(*shlex.split(command)[1:])
        new_witness().serve(here)
        here.run(*rest.split("`")[3].split()[1:])

    return run


def test_one_screen_has_the_answer_first_and_nothing_is_written(here):
    errors = noisy(SIZES | {f"m{number}": 4 for number in range(30)})
    errors["twin"] = errors["Good one"][::-1] * 1.001
    lines = here.run("compare", saved(table(errors))).stdout.splitlines()
    assert lines[0] == "Good one leads, but twin may be as good."
    assert len(lines) <= 34 and max(map(len, lines)) <= 80 and any("EXPLORATORY" in line for line in lines)
    assert [path.name for path in here.folder.iterdir()] == ["cv.csv"]


def test_comparing_gives_the_leaderboard_of_importing_and_scoring(here):
    errors = noisy(SIZES)
    errors["twin"][7], errors["poor"][9, 1] = np.nan, np.inf
    options = saved(table(errors)), "--baseline=poor", "--horizons=2"
    compared = here.json("compare", *options)
    here.run("init")
    here.run("import", *options, "--study=past")
    scored = here.json("score", "past")
    assert (compared["leaderboard"], compared["ranking"]) == (scored["leaderboard"], scored["ranking"])


@pytest.mark.parametrize(
    ("step", "options"),
    [
        ("15min", []),
        ("h", ["--transform=log_return"]),
        ("D", ["--loss=mase", "--baseline=poor"]),
        ("W-SAT", ["--transform=log1p", "--baseline=Good one"]),
        ("MS", ["--loss=squared_error"]),
    ],
)
def test_the_last_commands_register_a_live_study_of_the_winner(here, follow, step, options):
    frame = table(noisy({"Good one": 1, "poor": 3}, (30, 2, 2)), step)
    frame[["unique_id", "ds", "y"]].to_csv("my outcomes.csv", index=False)
    later = saved(frame[frame.cutoff > frame.cutoff.unique()[14]].drop(columns="y"))
    follow(here.run("compare", later, "--outcomes=my outcomes.csv", *options).stdout)
    with (here.folder / "live.json").open() as file:
        plan = json.load(file)
    assert (plan["phase"], plan["candidates"]) == ("shadow", ["Good one"])
    live, past = (here.json("score", name)["terms"] for name in ("live", "past"))
    assert (live["calendar"]["step"], live["horizons"]) == (past["calendar"]["step"], [1, 2])
    assert (live["target"]["transform"], live["estimands"]["point"]) == (
        past["target"]["transform"],
        past["estimands"]["point"],
    )


def test_probabilities_are_ranked_by_brier_and_can_be_confirmed(here, follow):
    events = 1.0 * (np.random.default_rng(0).random((80, 2, 1)) < 0.4)
    frame = table({"sharp": 0.1 - 0.2 * events, "vague": 0.4 - 0.8 * events}, outcomes=events)
    first = here.json("compare", saved(frame))["leaderboard"][0]
    assert (first["model"], first["scores"]) == ("sharp", pytest.approx({"brier": 0.01, "log_score": -np.log(0.9)}))
    follow(here.run("compare", "cv.csv").stdout)


@needs_shared
def test_a_hub_gives_the_scores_of_scoringutils_and_can_be_confirmed(here, follow):
    with tarfile.open(SHARED / "contests/flusight/hub.tar.gz") as archive:
        archive.extractall(here.folder, filter="data")
    compared = scoring.compare("hub", select="US", horizons="0-3", baseline="FluSight-baseline")
    found = compared.to_pandas().set_index("model")
    with (SHARED / "contests/flusight/expected.csv").open() as file:
        for row in csv.DictReader(file):
            ours = found.loc[row.pop("model")]
            assert ours[[*row]].tolist() == pytest.approx([*map(float, row.values())])
    follow(str(compared))


def test_one_round_resamples_series_or_says_that_it_cannot_tell():
    many = scoring.compare(table(noisy({"a": 1, "b": 3}, (1, 200, 3))))
    assert many.answer.startswith("a is best") and "series were resampled" in " ".join(many.remarks)
    assert many.ranking.reference is None  # with no history, no baseline has a forecast
    assert "too few rounds" in scoring.compare(table(noisy({"a": 1, "b": 3}, (1, 2, 3)))).answer


def test_the_result_has_frames_that_hold_what_the_json_leaves_out():
    compared = scoring.compare(table(noisy({"a": 1, "b": 3}, (2, 1500, 1))))
    listed, left_out = len(compared.ranking.by_series), compared.ranking.left_out["by_series"]
    assert left_out and len(compared.to_polars("by_series")) == listed + left_out == 1500 * len(compared.leaderboard)
    with pytest.raises(RefusedError, match="there are: leaderboard, pairs"):
        compared.table("gates")


def test_the_page_keeps_names_as_text_and_replaces_only_a_report(here):
    frame = table(noisy(SIZES)).replace({"s0": "<script>alert(1)</script>"})
    for _ in range(2):
        here.run("compare", saved(frame), "--output=page.html")
    page = (here.folder / "page.html").read_text("utf-8")
    assert "This is exploratory" in page and "&lt;script&gt;alert" in page and "<script>alert" not in page
    here.run("compare", "cv.csv", "--output=cv.csv", code=2)
    assert (here.folder / "cv.csv").read_text().startswith("unique_id")


def test_notes_follow_the_answer_and_no_command_is_offered_that_would_refuse_a_name(here):
    result = here.run("compare", saved(table(noisy({"good": 1, "net[2]": 3}))))
    assert result.output.startswith("good is best") and "ledger init" not in result.stdout
    assert "'net[2]' cannot name a model" in " ".join(result.stderr.split())
