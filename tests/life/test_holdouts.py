"""The holdout phase, and what a report says of the ledger's other studies."""

from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, forecast
from support.live import start_shadow


def planned(desk, name, first, last, **fields):
    dates = {"first_origin": show_hour(FIRST_ORIGIN + first), "last_origin": show_hour(FIRST_ORIGIN + last)}
    return "study", "register", desk.study_file(name=name, **{"phase": "holdout"} | dates | fields)


def test_a_holdout_shares_no_origin_with_an_earlier_study_of_its_candidates(trial):
    assert "the study trial has new" in trial.refused(*planned(trial, "held", 47, 60))
    assert "reads outcomes up to" in trial.run(*planned(trial, "held", 48, 60)).stderr
    assert trial.json(*planned(trial, "held", 48, 60))["summary"] == "held: holdout of 13 origins"


def test_selection_for_a_holdout_ends_a_purge_and_an_embargo_before_its_first_origin(desk):
    desk.start_study(phase="holdout", rules={"purge_hours": 20})
    limit = FIRST_ORIGIN - 20 - 24
    assert "--selection-data-through" in desk.refused(*desk.commit_args([forecast(30)]))
    desk.commit([forecast(30 + late, selection_data_through=show_hour(limit + late)) for late in (0, 1)])
    report = desk.under_way(models=["old"]).json("score", "trial", "--publish")
    model = report["models"]["new"]
    assert model["counts"]["scored"] == 1
    reason = f"selection_data_through is after {show_hour(limit)}"
    assert {"status": "ineligible", "reason": reason, "count": 1} in model["reasons"]
    assert (report["evidence"], report["earlier_holdouts"]) == ("exploratory", None)


def test_a_report_lists_every_other_study_with_its_state(trial):
    for name in ("zeta", "dropped", "alpha"):
        trial.run(*planned(trial, name, 0, 9, phase="backtest"))
    trial.run("study", "withdraw", "dropped", "--reason=a bug")
    trial.under_way("alpha").run("score", "alpha", "--publish")
    others = trial.json("score", "trial")["other_studies"]
    states = [("zeta", "open"), ("dropped", "withdrawn"), ("alpha", "published")]
    assert [(each["name"], each["state"]) for each in others] == states
    assert others == trial.json("study", "list")[1:]
    assert "alpha: backtest, published as exploratory: new blocked" in trial.run("score", "trial", "--gates").stdout


def test_a_shadow_report_names_only_the_holdouts_that_came_before_it(desk, clock):
    start_shadow(desk, name="far", first_origin=show_hour(FIRST_ORIGIN + 47))
    desk.run("model", "register", "third")
    desk.run(*planned(desk, "before", -8, -7))
    desk.run(*planned(desk, "practice", -6, -5, phase="backtest"))
    desk.run(*planned(desk, "overlapping", -1, 0))
    desk.run(*planned(desk, "trial", 0, 1, phase="shadow", candidates=["new", "third"]))
    desk.run(*planned(desk, "afterthought", -4, -3, candidates=["third"]))
    clock.set(100)
    assert desk.json("score", "trial")["earlier_holdouts"] == {"new": ["before"], "third": []}
    assert "None came before this study for third" in desk.run("score", "trial", "--gates").stdout
