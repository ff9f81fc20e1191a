"""Small contests: a cross-validation table, and a hub's folder."""

import csv
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd

import ledger
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.losses import loss_of
from ledger.study.history import read_history
from support.copies import stranger

LEVELS = (0.25, 0.5, 0.75)
SATURDAY = date(2024, 1, 6)


def cross_validation(times, cutoffs=(5, 7), horizons=(1, 2), series=("06", "6")):
    """`good` is off by one, and `bad` by ten times its horizon. The outcome is 100 a series, plus the tick's place."""
    rows = [
        {"unique_id": name, "ds": times[at + h], "cutoff": times[at], "y": y, "good": y + 1.0, "bad": y - 10.0 * h}
        for place, name in enumerate(series)
        for at in cutoffs
        for h in horizons
        for y in [100.0 * place + at + h]
    ]
    return pd.DataFrame(rows)


def week(number):
    return str(SATURDAY + timedelta(weeks=number))


def submission(round_, miss=0):
    """Forecasts of the target `cases`, whose medians are off by `miss`, among rows of other kinds."""
    rows = [
        [week(round_), target, h, week(round_ + h), place, "quantile", level, 50 + round_ + h + miss + 8 * level - 4]
        for target in ("cases", "deaths")
        for place in ("06", "US")
        for h in (0, 1)
        for level in LEVELS
    ]
    rows += [[week(round_), "cases", 0, week(round_), "US", "sample", "s1", 3]]
    rows += [[week(round_), "peak", "NA", "NA", "US", "quantile", 0.5, 3]]
    names = ["reference_date", "target", "horizon", "target_end_date", "location", "output_type", "output_type_id"]
    return [dict(zip([*names, "value"], row, strict=True)) for row in rows]


def write_hub(folder):
    def task(target, *, required, ahead=True):
        ids = {"reference_date": [*map(week, range(9))], "target": [target], "location": ["06", "US"]}
        ids |= {"horizon": [0, 1], "target_end_date": [*map(week, range(10))]}
        return {
            "task_ids": {name: {"required": None, "optional": values} for name, values in ids.items()},
            "output_type": {"quantile": {"output_type_id": {"required": LEVELS}, "is_required": required}},
            "target_metadata": [{"target_id": target, "target_keys": {"target": target}, "is_step_ahead": ahead}],
        }

    def write(name, rows):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("w", newline="") as file:
            writer = csv.DictWriter(file, [*rows[0]])
            writer.writeheader()
            writer.writerows(rows)

    tasks = [task("deaths", required=False), task("cases", required=True), task("peak", required=False, ahead=False)]
    due = {"relative_to": "reference_date", "start": -6, "end": -3}
    rounds = [
        {"round_id_from_variable": True, "round_id": "reference_date", "model_tasks": tasks, "submissions_due": due}
    ]
    (folder / "hub-config").mkdir(parents=True)
    (folder / "hub-config/tasks.json").write_text(json.dumps({"rounds": rounds}))
    (folder / "hub-config/admin.json").write_text(json.dumps({"timezone": "America/New_York"}))
    for model, miss in {"team-close": 0, "team-far": 10}.items():
        for round_ in (4, 5, 6):
            write(f"model-output/{model}/{week(round_)}-{model}.csv", submission(round_, miss))
    outcomes = [
        {"target_end_date": week(n), "target": target, "location": place, "observation": value}
        for n in range(8)
        for place in ("06", "US")
        for target, value in {"cases": 50 + n, "deaths": 0}.items()
    ]
    write("target-data/time-series.csv", outcomes)
    return folder


def as_a_stranger(desk, study="trial"):
    """Verify a desk's ledger from a home that has none of its keys, and return the analysis of a study."""
    with ledger.open(desk.path, home=desk.folder / "stranger") as book, book.trusted_log(full=True) as trusted:
        return Analysis.of(read_history(trusted, study))


def errors(analysis, model):
    """Each point less its outcome, by round, series and horizon."""
    return (analysis.predictions[model].forecast.point - analysis.outcomes).reshape(analysis.design.keys.cube)


def mean_loss(analysis, model):
    return np.nanmean(loss_of(analysis.design).function(analysis.predictions[model].forecast, analysis.outcomes))


def replayed_scores(desk, study="trial"):
    """Have a stranger replay a published verdict from an export, and return its leaderboard by model."""
    desk.run("export", (other := stranger(desk, f"reader-of-{study}")).path)
    assert study in other.json("verify")["replayed"]
    return {row["model"]: row for row in other.json("score", study)["leaderboard"]}
