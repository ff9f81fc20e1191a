import csv

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings

from ledger.cli.group import main
from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, forecast
from support.fuzz import spliced

ORIGIN = show_hour(FIRST_ORIGIN)


def understood(trial, rows, *options):
    before = trial.path.read_bytes()
    result = trial.commit(rows, "--dry-run", *options)
    assert trial.path.read_bytes() == before
    return list(csv.DictReader(result.stdout.splitlines())), " ".join(result.stderr.split())


def test_a_dry_run_prints_rows_in_key_order_with_every_digit(trial):
    rows, _ = understood(trial, [forecast(1, 2), forecast(0, 16, 40_000.123456789012, q10=39e3), forecast(0, 4)])
    assert [(row["origin_at"], row["horizon_hours"], row["predicted_price"], row["q10"]) for row in rows] == [
        (ORIGIN, "4", "40000.0", ""),
        (ORIGIN, "16", repr(40_000.123456789012), "39000.0"),
        (show_hour(FIRST_ORIGIN + 1), "2", "40000.0", ""),
    ]


def test_a_target_can_stand_for_the_horizon(trial):
    row = {"origin_at": ORIGIN, "target_at": show_hour(FIRST_ORIGIN + 8), "predicted_price": 40_000}
    assert understood(trial, [row])[0][0]["horizon_hours"] == "8"


@pytest.mark.parametrize(
    ("cells", "status"),
    [
        ({"q50": "NA", "status": "NA", "vintage_id": "NA", "vintage_sha256": "NA"}, ""),
        ({"q50": "nan"}, "failed"),
        ({"predicted_price": "#DIV/0!"}, "failed"),
        ({"predicted_price": ""}, "failed"),
        ({"status": "Abstained"}, "abstained"),
        ({"input_available_at": ORIGIN.replace("Z", ".000000001Z")}, "ineligible"),
    ],
)
def test_one_bad_row_leaves_the_others_alone(trial, cells, status):
    rows, _ = understood(trial, [forecast(0) | cells, forecast(1, q50=40_000)])
    assert [row["status"] for row in rows] == [status, ""]


def test_all_that_is_left_out_is_counted(trial):
    others = [forecast(-1), forecast(48), forecast(horizon=3), forecast(model="old")]
    rows, notes = understood(trial, [forecast(p10=1), forecast(), *others])
    assert len(rows) == 1
    for phrase in (
        "2 rows whose origin",
        "1 row whose horizon",
        "1 row given twice",
        "1 row of models",
        "not read: p10",
    ):
        assert phrase in notes


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([forecast(), forecast(1), forecast(price=1)], "rows 2 and 4 conflict"),
        ([forecast(target_at=show_hour(FIRST_ORIGIN + 4))], "not exactly origin_at plus horizon_hours"),
        ([forecast(target_at=show_hour(FIRST_ORIGIN + 2).replace("Z", ".000000001Z"))], "row 2, target_at"),
        ([forecast(), forecast() | {"origin_at": ORIGIN.replace(":00:", ":30:")}], "row 3, origin_at"),
        ([forecast(horizon=2.5)], "row 2, horizon_hours"),
        ([forecast(status="missing")], "failed or abstained"),
        ([forecast(price="$40000")], "row 2, predicted_price"),
        ([forecast(vintage_sha256="abc")], "64 hexadecimal"),
        ([forecast(status="failed", reason="x" * 1001)], "1,000 characters"),
        ([forecast(500)], "no row belongs to the study"),
        ([{"origin_at": ORIGIN, "horizon_hours": 2, "price": 1}], "needs a predicted_price column"),
        ([{"origin_at": ORIGIN, "predicted_price": 1}], "horizon_hours or a target_at"),
    ],
)
def test_a_refusal_names_the_file_the_place_and_the_cause(trial, rows, message):
    refusal = trial.refused(*trial.commit_args(rows))
    assert "forecasts.csv" in refusal and message in refusal


CLEAN = f"""model,origin_at,horizon_hours,status,predicted_price,q10,reason,input_available_at
new,{ORIGIN},2,,40000.5,39000,,{ORIGIN}
old,{ORIGIN},4,failed,,,"out of memory",
"""


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(spliced(CLEAN))
def test_a_mangled_file_is_understood_or_refused(trial, content):
    arguments = ["commit", str(trial.file("mangled.csv", content)), "--study", "trial", "--dry-run"]
    assert CliRunner().invoke(main, arguments, env=trial.env, catch_exceptions=False).exit_code in (0, 2)


def test_a_model_named_like_an_empty_cell_keeps_its_own_rows(trial):
    rows, notes = understood(trial, [forecast(0, model="new"), forecast(1, model="NULL")])
    assert len(rows) == 1 and "1 row of models other than new" in notes
