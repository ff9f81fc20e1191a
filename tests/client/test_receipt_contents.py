"""Which forecasts a receipt proves, and files that are checked against one."""

import pytest

import ledger
from ledger.times import show_hour
from support.copies import back_up, said, stranger
from support.desk import FIRST_ORIGIN, HORIZONS, forecast
from support.served import hourly, opened

FIRST, SECOND = show_hour(FIRST_ORIGIN), show_hour(FIRST_ORIGIN + 1)


def receipt_of(desk, rows, *options, code=0):
    desk.commit(rows, "--receipt", desk.folder / "receipt", *options, code=code)
    return desk.folder / "receipt"


def shown(desk, receipt, *options):
    return " ".join(desk.run("verify", "--receipt", receipt, *options).stdout.split())


def compare(desk, receipt, rows, *options, code=0):
    result = desk.run("verify", "--receipt", receipt, "--forecasts", desk.csv("given.csv", rows), *options, code=code)
    return " ".join(result.output.split())


def test_it_names_the_keys_and_statuses(trial):
    rows = [*hourly(trial, 0), *hourly(trial, 1), forecast(2, 4, "", status="abstained"), forecast(3, 8)]
    words = shown(trial, receipt := receipt_of(trial, rows))
    assert f"new: 8 forecasts at each origin from {FIRST} to {SECOND}, 2, 4, 8, 16 h ahead" in words
    assert "new: 1 abstention at the origin 2024-02-01T02:00:00Z, 4 h ahead" in words
    keys = trial.json("verify", "--receipt", receipt)["receipt"]["forecasts"]["keys"]
    assert [(each["status"], each["horizons"]) for each in keys[1:]] == [("abstained", [4]), ("forecast", [8])]


def test_without_the_ledger_it_claims_no_horizon_and_compares_nothing(trial):
    reader, receipt = stranger(trial), receipt_of(trial, hourly(trial, 1))
    words = shown(reader, receipt)
    assert f"new: 4 forecasts, counted from the origin {SECOND}" in words and "h ahead" not in words
    assert "needs the ledger" in compare(reader, receipt, hourly(trial, 1), code=2)
    trial.run("commit", "--failed=oom", "--study=trial", "--model=new", "--origin", FIRST, "--receipt", receipt)
    assert f"new: 4 declared failures, counted from the origin {FIRST}" in shown(reader, receipt)
    assert "has another status" in compare(trial, receipt, hourly(trial), code=1)


def test_a_late_forecast_is_called_late(shadow, clock):
    clock.set(0, 6)
    assert "4 late forecasts" in shown(shadow, receipt_of(shadow, hourly(shadow), code=4))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [*rows[:3], rows[3] | {"predicted_price": 40_000.00000001}], "16 has another predicted_price"),
        (lambda rows: [*rows[:3], rows[3] | {"q10": 39_000}], "16 has another q10"),
        (lambda rows: [*rows[:3], rows[3] | {"vintage_id": "other"}], "16 has another vintage_id"),
        (lambda rows: rows[:3], "16 is only in the receipt"),
        (lambda rows: [*rows, forecast(0, 2) | {"origin_at": SECOND}], "2 is not in the receipt"),
    ],
)
def test_a_file_that_differs_fails_and_is_told_where(trial, change, message):
    receipt = receipt_of(trial, rows := [forecast(0, horizon) for horizon in HORIZONS], "--vintage-id=btcusd")
    assert "agrees with the receipt's 4 rows of new" in compare(trial, receipt, rows[::-1])
    words = compare(trial, receipt, change(rows), code=1)
    assert "in 1 row: new at origin 2024-02-01T0" in words and f"horizon {message}" in words


def test_rows_that_an_earlier_entry_holds_are_counted_apart(trial):
    first = trial.file("first", receipt_of(trial, hourly(trial)).read_bytes())
    receipt = receipt_of(trial, both := [*hourly(trial), *hourly(trial, 1)])
    assert "Earlier entries hold its other 4 rows" in compare(trial, receipt, both)
    assert "in 4 rows" in compare(trial, receipt, [*hourly(trial, 0, 1.01), *hourly(trial, 1)], code=1)
    assert "is not in the receipt" in compare(trial, first, both, code=1)
    assert "and 3 more" in compare(trial, receipt, hourly(trial), "--model=old", code=1)


def test_each_model_of_a_receipt_is_compared_unless_one_is_chosen(trial):
    old, new = ([row | {"model": model} for row in hourly(trial)] for model in ("old", "new"))
    receipt = trial.json("commit", trial.csv("both.csv", old + new), "--study=trial")["receipt"]
    assert "8 rows of new, old" in compare(trial, receipt, old + new)
    assert "old at origin" in compare(trial, receipt, new, code=1)
    assert "agrees with the receipt's 4 rows of new" in compare(trial, receipt, new, "--model=new")


def test_the_file_is_read_with_the_options_of_commit(trial):
    rows = [{"horizon_hours": horizon, "mine": 0.001 * horizon} for horizon in HORIZONS]
    options = "--units=log-return", "--column=predicted_price=mine"
    receipt = receipt_of(trial, rows, *options, "--origin", FIRST)
    assert "agrees" in compare(trial, receipt, rows, *options, "--origin", FIRST)
    assert "differs" in compare(trial, receipt, rows, *options, "--origin", SECOND, code=1)


def test_sealed_values_are_compared_by_their_team_or_after_the_reveal_and_never_quoted(team, shadow, clock):
    rows, other = [forecast(price=41_234.5)], [forecast(price=41_876.5)]
    receipt, rival = receipt_of(team, rows), stranger(shadow)
    rival.run("key", "new", "rival")
    rival.env["LEDGER"] = team.env["LEDGER"]
    assert "agrees" in compare(team, receipt, rows)
    words = compare(team, receipt, other, code=1).split("differs")[1]
    assert "has another predicted_price" in words and "41" not in words
    assert compare(rival, receipt, rows, code=2).endswith("sealing.key opens them")
    assert compare(rival, receipt, other, code=2).endswith("sealing.key opens them")
    clock.set(100)
    team.run("reveal", "--due")
    assert "agrees" in compare(rival, receipt, rows)
    assert "differs" in compare(rival, receipt, other, code=1)


def test_a_body_too_large_to_enclose_is_taken_from_the_ledger(trial, monkeypatch):
    monkeypatch.setattr("ledger.trust.receipts._MAX_BODY_BYTES", 100)
    receipt = receipt_of(trial, hourly(trial))
    assert "Proves" not in (words := shown(stranger(trial), receipt)) and "too large" in words
    assert "agrees" in compare(trial, receipt, hourly(trial))
    assert "differs" in compare(trial, receipt, hourly(trial, gain=1.01), code=1)


def test_options_that_would_check_nothing_are_refused(trial):
    receipt, file = receipt_of(trial, hourly(trial)), trial.folder / "forecasts.csv"
    assert "needs the --receipt" in said(trial.run("verify", "--forecasts", file, code=2))
    assert "as --forecasts" in said(trial.run("verify", "--receipt", receipt, "--model=old", code=2))
    assert "holds no forecasts" in compare(trial, trial.file("p", trial.run("prove", 1).stdout), hourly(trial), code=2)


def test_from_python_the_ledger_must_hold_the_entry(trial):
    restore, rows = back_up(trial), hourly(trial)
    with opened(trial) as book:
        receipt = book.check_receipt(book.commit(rows, "trial", model="new").receipt)
        assert book.check_forecasts(receipt).match is None
        assert book.check_forecasts(receipt, rows).match.rows == 4
        with pytest.raises(ledger.VerificationError, match="differs"):
            book.check_forecasts(receipt, rows[1:])
    restore()
    with ledger.open(trial.path, home=stranger(trial).home) as book, pytest.raises(ledger.ForkError):
        book.check_forecasts(receipt, rows)
