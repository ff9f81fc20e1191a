import json
import struct
from hashlib import sha256

import pytest

from ledger.times import show_hour
from support.desk import FIRST_ORIGIN, START, forecast, random_walk


def last_rows(desk):
    return desk.json("show", desk.json("log", "--last", 1)[0]["index"])["rows"]


def test_repeating_any_write_gives_the_same_receipt_and_adds_nothing(desk):
    def writes():
        yield ["init"]
        yield ["member", "add", "ann", public, "--role", "team"]
        yield ["outcomes", "add", desk.prices_file(random_walk(820)), "--series", "btcusd"]
        yield ["model", "register", "old"]
        yield ["model", "register", "new", "--description", "Bigger"]
        yield ["protocol", "freeze", desk.file("protocol.json", json.dumps(desk.protocol()))]
        yield ["study", "register", desk.study_file()]
        yield desk.commit_args([forecast(), forecast(1, status="failed")])
        yield desk.commit_args([forecast(1)])
        yield ["outcomes", "add", desk.prices_file({START: 1.0, START + 820: 36_000.0}), "--series", "btcusd"]

    public = desk.run("key", "new", "ann").stdout
    first = [desk.json(*arguments) for arguments in writes()]
    assert [receipt["index"] for receipt in first] == list(range(10))
    assert [desk.json(*arguments) for arguments in writes()] == first
    assert desk.json("verify")["size"] == 10


def test_a_repeat_is_known_by_its_rows_and_not_its_bytes(trial):
    first = trial.commit([forecast(0), forecast(1, price=40_000.5)])
    again = trial.commit([forecast(1, price="4.00005e4", note="resent"), forecast(0, price="40000")])
    assert again.stdout == first.stdout and "nothing was written" in again.stderr


def test_a_growing_file_adds_only_its_new_rows(trial):
    trial.commit([forecast(0)])
    assert "left out 1 row already committed" in trial.commit([forecast(0), forecast(1)]).stderr
    assert [row["origin_at"] for row in last_rows(trial)] == [show_hour(FIRST_ORIGIN + 1)]


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_one_changed_forecast_refuses_the_whole_file(trial, options):
    trial.commit([forecast(3, 8)])
    message = trial.refused(*trial.commit_args([forecast(0), forecast(3, 8, price=1), forecast(4)]), *options)
    assert f"origin {show_hour(FIRST_ORIGIN + 3)}, horizon 8" in message


def test_a_retry_that_fails_again_does_not_hold_up_the_other_rows(trial):
    trial.commit([forecast(0, status="failed", reason="timeout")])
    trial.commit([forecast(0, status="failed", reason="out of memory"), forecast(1)])
    assert [row["status"] for row in last_rows(trial)] == [None]


def test_several_models_in_one_file_make_one_entry(trial):
    file = trial.csv("both.csv", [forecast(model="old", price=40_001), forecast(model="new", price=40_002)])
    trial.run("commit", file, "--study", "trial")
    assert [(row["model"], row["predicted_price"]) for row in last_rows(trial)] == [("new", 40_002), ("old", 40_001)]


def test_a_team_writes_only_its_own_models_and_not_even_a_repeat_of_anothers(trial):
    trial.enrol("ann", "team")
    trial.commit([forecast()])
    assert "belongs to founder" in trial.refused("--key", "ann", *trial.commit_args([forecast()]))
    assert "already holds the model new" in trial.refused("model", "register", "new", "--key", "ann")
    assert "lacks the referee role" in trial.refused("study", "register", trial.study_file(), "--key", "ann")


def test_provenance_comes_from_the_row_then_options_then_inputs_then_the_model(trial):
    tuned, early = show_hour(START), show_hour(START + 1)
    trial.run("model", "register", "tuned", "--selection-data-through", tuned, "--vintage-id", "mine")
    trial.run("study", "register", trial.study_file(name="second", candidates=["tuned"]))
    file = trial.csv("tuned.csv", [forecast(0, input_available_at=early, vintage_id="row"), forecast(1)])
    inputs = trial.prices_file({FIRST_ORIGIN: 2.5})
    trial.run("commit", file, "--study=second", "--model=tuned", "--inputs", inputs, "--vintage-id=btcusd")
    digest = sha256(struct.pack("<qd", FIRST_ORIGIN * 3600, 2.5)).hexdigest()
    fields = ["input_available_at", "selection_data_through", "vintage_id", "vintage_sha256"]
    assert [[row[field] for field in fields] for row in last_rows(trial)] == [
        [early, tuned, "row", digest],
        [show_hour(FIRST_ORIGIN), tuned, "btcusd", digest],
    ]


def test_a_revised_close_is_kept_and_the_oracle_is_told_that_the_first_stands(trial):
    result = trial.add_prices(trial.closes | {START + 5: 1.5})
    assert "the first close stands" in " ".join(result.stderr.split())
    assert last_rows(trial) == [{"closed_at": show_hour(START + 5), "close": 1.5}]


def test_a_dry_run_needs_no_key(trial):
    trial.home.rename(trial.folder / "elsewhere")
    assert trial.add_prices({START: 2.5}, "--dry-run").stdout == f"closed_at,close\n{show_hour(START)},2.5\n"
    assert "new," in trial.commit([forecast()], "--dry-run").stdout
    assert "log key" in trial.refused(*trial.commit_args([forecast()]))


@pytest.mark.parametrize("name", ["ledger.db", "home/sealing.key", "forecasts.csv", "no/such/folder", "/dev/null"])
def test_a_receipt_replaces_nothing_but_a_receipt(trial, name):
    assert "--receipt" in trial.refused(*trial.commit_args([forecast()]), "--receipt", trial.folder / name)
    for offset in (0, 1):
        trial.commit([forecast(offset)], "--receipt", trial.folder / "latest")


def test_a_commit_whose_receipt_cannot_be_saved_still_says_that_it_landed(trial):
    trial.file("home/receipts", "in the way")
    result = trial.commit([forecast()], code=4)
    assert "Entry 6" in result.stdout and "ledger prove 6" in " ".join(result.stderr.split())
