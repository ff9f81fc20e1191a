"""Commits to studies under protocol version 3."""

import csv
import json

import numpy as np
import pandas as pd
import pytest
import scoringrules

import ledger
from ledger import Declaration, RefusedError, times
from ledger.study.starting_points import starting_document
from ledger.times import HOUR, show_hour
from support import SHARED, needs_shared
from support.desk import FIRST_ORIGIN, HORIZONS, forecast, random_walk
from support.served import Server
from support.submissions import LEVELS, as_a_stranger, errors, mean_loss, replayed_scores, submission, week

DAYS = pd.date_range("2024-01-01", periods=40, tz="UTC")
HOURS = pd.date_range("2024-01-01", periods=800, freq="h", tz="UTC")
CLOSES = random_walk(800)


def begin(desk, document, outcomes, first, last, **plan):
    """Found a ledger with the study `trial` of the model `new`. `outcomes` is a table, or else hourly closes."""
    desk.run("init")
    digest = desk.freeze(document)
    if isinstance(outcomes, dict):
        desk.add_prices(outcomes)
    else:
        table = desk.file("outcomes.csv", outcomes.to_csv(index=False))
        desk.run("outcomes", "add", table, "--dataset", "data", "--protocol", digest)
    desk.run("model", "register", "new")
    champion = document["estimands"]["comparisons"]["required"][1]
    plan = {"name": "trial", "protocol_sha256": digest, "phase": "backtest", "champion": champion} | plan
    plan |= {
        "candidates": ["new"],
        "first_origin": pd.Timestamp(first).isoformat(),
        "last_origin": pd.Timestamp(last).isoformat(),
    }
    with ledger.open(desk.path, home=desk.home, warn=False) as book:
        book.register_study(desk.file("study.json", json.dumps(plan)))
    return book


def shops(desk, **choices):
    outcomes = pd.DataFrame({"date": DAYS.date, "06": np.arange(40) - 20, "6": 0})
    return begin(
        desk,
        starting_document("demand", **{"domain": "real", "horizons": [1, 2]} | choices),
        outcomes,
        DAYS[20],
        DAYS[30],
    )


def test_dates_series_zeros_and_negative_levels_are_taken_as_they_are(desk):
    rows = [
        {"unique_id": name, "ds": f"2024-01-{21 + h}", "new": value}
        for name, value in {"06": -5000, "6": 0, "other": 1}.items()
        for h in (1, 2, 3)
    ]
    landed = shops(desk).commit(rows, "trial", origin="2024-01-21")
    assert {"Left out 3 rows of other series.", "Left out 2 rows whose horizon is not in the protocol."} <= {
        *landed.notes
    }
    assert errors(as_a_stranger(desk), "new")[0].tolist() == [[-5001, -5002], [0, 0]]


def test_what_a_dry_run_prints_can_be_committed(desk):
    shops(desk, loss="wis", quantiles=[0.025, 0.975])
    rows = [{"series": "06", "cutoff": "2024-01-22", "horizon": 2, "q2.5": -3, "q97.5": 9}]
    printed = desk.run(*desk.commit_args(rows), "--dry-run").stdout
    assert [row["status"] for row in csv.DictReader(printed.splitlines())] == [""]
    desk.run("commit", desk.file("printed.csv", printed), "--study", "trial")
    assert "Already in the ledger" in desk.commit(rows).stderr
    assert mean_loss(as_a_stranger(desk), "new") == pytest.approx(0.025 * 12)


@pytest.mark.parametrize(
    ("row", "how", "message"),
    [
        ({"series": None}, {}, "names none"),
        ({"series": "006"}, {}, "'006' is not"),
        ({"cutoff": "2024-01-21T05:00Z"}, {}, "not a tick"),
        ({"horizon": 0}, {}, "first tick ahead is 1"),
        ({"ds": "2024-01-23"}, {}, "not exactly cutoff plus horizon"),
        ({"cutoff": None}, {}, "pass --origin"),
        ({"cutoff": None, "horizon": None, "ds": "2024-01-22"}, {}, "pass --origin"),
        ({"cutoff": None, "horizon": None, "ds": "2024-01-23"}, {"origin": "2024-01-21"}, "start 2 ticks after"),
        ({}, {"units": "log-return"}, "study of log returns"),
    ],
)
def test_a_row_that_cannot_be_placed_refuses_the_table(desk, row, how, message):
    row = {"series": "06", "cutoff": "2024-01-21", "horizon": 1, "forecast": 1} | row
    with pytest.raises(RefusedError, match=message):
        shops(desk).commit([{name: x for name, x in row.items() if x is not None}], "trial", model="new", **how)


@pytest.mark.parametrize("slip", [-1, 1])
def test_a_table_whose_actuals_are_a_tick_away_is_refused_and_one_with_other_actuals_is_not(desk, slip):
    book, targets = shops(desk), np.arange(21, 31)
    rows = pd.DataFrame({"series": "06", "ds": DAYS[targets], "horizon": 1, "forecast": 1.0})
    with pytest.raises(RefusedError, match="one tick away"):
        book.commit(rows.assign(y=targets - 20 + slip), "trial", model="new")
    assert "10 rows" in book.commit(rows.assign(y=targets - 19.5), "trial", model="new").summary


def test_a_target_past_the_last_trading_day_is_left_out_and_a_holiday_is_refused(desk):
    days = pd.bdate_range("2024-01-01", periods=20, tz="UTC")
    document, ticks = (
        starting_document("demand", step="listed", horizons=[1, 2], season=1),
        [x.isoformat() for x in days],
    )
    book = begin(desk, document, pd.DataFrame({"date": days.date, "y": range(20)}), days[9], days[17], ticks=ticks)
    rows = [{"cutoff": "2024-01-24", "ds": day, "new": 0} for day in ("2024-01-25", "2024-01-29")]
    assert book.commit(rows, "trial").summary == "trial: 1 row of new"
    with pytest.raises(RefusedError, match="not a tick"):
        book.commit([{"cutoff": "2024-01-19", "ds": "2024-01-20", "new": 0}], "trial")


def test_a_hubs_submission_is_committed_as_it_is_and_a_declaration_finds_the_open_round(desk, monkeypatch):
    monkeypatch.setattr(times, "now", lambda: pd.Timestamp(week(4)).value // 1000 + 48 * HOUR)
    outcomes = pd.DataFrame({"date": map(week, range(5)), "06": 50, "US": 50})
    document = starting_document("hub", horizons=[0, 1], quantiles=LEVELS)
    live = {"phase": "shadow", "exploratory": True, "sealed": False}
    book = begin(desk, document, outcomes, f"{week(5)}T00:00Z", f"{week(7)}T00:00Z", **live)
    with pytest.raises(RefusedError, match="cases, deaths; choose one with --select"):
        book.commit(submission(5), "trial", model="new")
    assert book.commit(submission(5), "trial", model="new", select="cases").summary == "trial: 4 rows of new"
    monkeypatch.setattr(times, "now", lambda: pd.Timestamp(week(5)).value // 1000 + 48 * HOUR)
    book.commit(Declaration("abstained", "No data."), "trial", model="new", select="US")
    rows = as_a_stranger(desk).standing["new"].rows
    assert (rows.keys.tolist(), rows.marks.tobytes()) == ([0, 1, 2, 3, 6, 7], b"vvvvaa")
    assert rows.values[1].tolist() == [56, 54, 56, 58]


@pytest.mark.parametrize(("day", "length"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_a_local_day_is_committed_across_a_change_of_the_clocks(desk, day, length):
    hours = pd.date_range(pd.Timestamp(day, tz="Europe/Berlin") - pd.Timedelta(days=3), periods=150, freq="h")
    outcomes = pd.DataFrame({"time": hours, "value": np.arange(150.0) - 80})
    book = begin(desk, starting_document("day-ahead"), outcomes, hours[71], hours[71 + length])
    table = pd.DataFrame({"time": hours.tz_localize(None), "forecast": outcomes.value + 1})[72 : 72 + length]
    with pytest.raises(RefusedError, match="names no time zone"):
        book.commit(table, "trial", model="new")
    book.commit(table, "trial", model="new", timezone="Europe/Berlin")
    steps = [{"horizon": h, "forecast": 0} for h in range(1, 26)]
    landed = book.commit(steps, "trial", model="new", origin=hours[71 + length])
    assert "Left out 1 row whose round does not plan that series or horizon." in landed.notes
    misses = errors(as_a_stranger(desk), "new")[0, 0]
    assert misses[~np.isnan(misses)].tolist() == [1] * length


@pytest.fixture(params=["series", "dataset"])
def hourly(desk, request):
    table = pd.DataFrame({"closed_at": HOURS, "close": CLOSES.values()})
    return begin(desk, starting_document(), CLOSES if request.param == "series" else table, HOURS[744], HOURS[770])


def test_hourly_prices_keep_their_table_and_their_protections(desk, hourly):
    price = CLOSES[FIRST_ORIGIN]
    shifted = [forecast(n, h, price, actual=CLOSES[FIRST_ORIGIN + n + h + 1]) for n in range(4) for h in HORIZONS]
    for rows, message in [
        ([forecast(0, h, 0.001 * h) for h in HORIZONS], "look like returns"),
        ([forecast(0, 2, price), forecast(0, 4, price / 10), forecast(0, 8, price)], "7 times off"),
        (shifted, "one hour later"),
        ([{"cutoff": show_hour(FIRST_ORIGIN), "horizon": 2, "forecast": price}], "which end of a bar"),
    ]:
        with pytest.raises(RefusedError, match=message):
            hourly.commit(rows, "trial", model="new")
    hourly.commit(
        [forecast(0, 2, price, q10=price - 9, q50=price, q90=price + 9), forecast(0, 4, -1)], "trial", model="new"
    )
    analysis = as_a_stranger(desk)
    assert analysis.predictions["new"].status[0].tolist() == [0, 1, 3, 3]
    assert mean_loss(analysis, "new") == pytest.approx(abs(np.log(CLOSES[FIRST_ORIGIN + 2] / price)))


def test_a_log_return_needs_no_close_and_is_scored_as_it_was_given(desk):
    early = {hour: close for hour, close in CLOSES.items() if hour < FIRST_ORIGIN - 5}
    book = begin(desk, starting_document(), early, HOURS[744], HOURS[770])
    rows = [forecast(0, h, -0.001 * h, q10=-0.05, q50=0, q90=0.05) for h in HORIZONS]
    how = {"model": "new", "units": "log-return"}
    with pytest.raises(RefusedError, match="not log returns"):
        book.commit([forecast(0, h) for h in HORIZONS], "trial", **how)
    assert next(book.preview(rows, "trial", **how).rows)["predicted_log_return"] == -0.002
    landed = book.commit(rows, "trial", **how)
    desk.add_prices(CLOSES)
    assert book.commit(rows, "trial", **how).repeated
    assert book.check_forecasts(book.check_receipt(landed.receipt), rows, **how).match.rows == 4
    given = as_a_stranger(desk).predictions["new"].forecast
    assert (given.point[0].tolist(), given.quantiles[0, 0].tolist()) == (
        [-0.001 * h for h in HORIZONS],
        [-0.05, 0, 0.05],
    )


def test_sealed_returns_of_several_series_go_through_a_server_and_open_later(desk, start, clock):
    table = pd.DataFrame({"closed_at": HOURS, "a": CLOSES.values(), "b": np.arange(800) + 500.0})
    live = {"phase": "shadow", "exploratory": True}
    begin(desk, starting_document(horizons=[1], deadline="5min"), table[:743], HOURS[744], HOURS[750], **live)
    with ledger.open(start(Server, desk).url, home=desk.home, warn=False) as book:
        for offset in range(3):
            clock.set(offset, minutes=3)
            book.add_outcomes(table[: 745 + offset], "data")
            rows = [forecast(offset, 1, value, series=name) for name, value in {"a": -0.01, "b": 0.02}.items()]
            book.commit(rows, "trial", model="new", units="log-return")
    assert as_a_stranger(desk).predictions["new"].forecast.point[:2].tolist() == [[-0.01, 0.02]] * 2


def real_closes(step, offset):
    """Real hourly closes, with a seeded bridge between them where the step needs more."""
    bars = pd.read_csv(SHARED / "data/coinbase_btcusd_1h_2024.csv")[: 24 * 130]
    minutes = np.arange(offset, len(bars) * 60 - 60, pd.Timedelta(step) // pd.Timedelta("1min"))[:120]
    noise = np.random.default_rng(0).normal(0, 0.001, len(minutes)) * (minutes % 60 > 0)
    closes = np.exp(np.interp(minutes, (bars.unix - bars.unix[0]) / 60, np.log(bars.close)) + noise)
    return pd.DataFrame({"closed_at": DAYS[0] + pd.to_timedelta(minutes, "min"), "close": closes})


@needs_shared
@pytest.mark.parametrize(("step", "offset"), [("15min", 0), ("2h", 37), ("24h", 0)])
@pytest.mark.parametrize("loss", ["wis", "brier"])
def test_real_closes_run_on_any_calendar_under_wis_and_brier(desk, step, offset, loss):
    table = real_closes(step, offset)
    ticks, closes = table.closed_at, table.close.to_numpy()
    anchor = ticks[0].isoformat().replace("+00:00", "Z")
    document = starting_document(
        step=step.replace("24h", "1d"), anchor=anchor, ends_after="0min", horizons=[1, 3], loss=loss
    )
    book = begin(desk, document, table, ticks[50], ticks[109])
    origins, horizons = np.repeat(np.arange(50, 110), 2), np.tile([1, 3], 60)
    moves = np.log(closes[origins + horizons] / closes[origins])
    # Stamped with each bar's open, as a library that was fed an exchange's bars would write them.
    rows = pd.DataFrame({"cutoff": ticks[origins - 1].array, "ds": ticks[origins + horizons - 1].array})
    if loss == "wis":
        width = 0.004 * np.sqrt(horizons)
        rows = rows.assign(**{f"q{n}": closes[origins] * np.exp(z * width) for n, z in {10: -1, 50: 0, 90: 1}.items()})
        interval_score = scoringrules.interval_score(moves, -width, width, 0.2)
        expected = ((abs(moves) / 2 + 0.1 * interval_score) / 1.5).mean()  # as Bracher and others write it
    else:
        rows = rows.assign(probability=np.where(closes[origins] > closes[origins - 1], 0.6, 0.3))
        expected = scoringrules.brier_score((moves > 0).astype(float), rows.probability.to_numpy()).mean()
        with pytest.raises(RefusedError, match="not probabilities"):
            book.commit(rows.assign(probability=60), "trial", model="new", label="open")
    book.commit(rows, "trial", model="new", label="open")
    desk.run("score", "trial", "--publish")
    row = replayed_scores(desk)["new"]
    assert (row["count"], row["loss"], row["scores"][loss]) == pytest.approx((120, expected, expected), rel=1e-9)
