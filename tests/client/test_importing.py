"""Contests that are logged as backtests, and then verified by a stranger."""

import itertools
import json
import tarfile
from functools import partial

import numpy as np
import pandas as pd
import pytest

import ledger
from ledger.client import datasets, importing
from ledger.client.local import FileAccess
from support import ROOT, SHARED, needs_shared
from support.served import Server
from support.submissions import as_a_stranger, cross_validation, errors, mean_loss, replayed_scores, write_hub

DAYS = pd.date_range("2024-01-01", periods=40)
CONTESTS = SHARED / "contests"


@pytest.fixture
def book(desk):
    desk.run("init")
    with ledger.open(desk.path, home=desk.home) as book:
        yield book


def saved(desk, table, name="cv.csv"):
    return desk.file(name, table.to_csv(index=False))


def test_a_dry_run_and_a_repeat_write_nothing(desk, book):
    command = "import", saved(desk, cross_validation(DAYS)), "--study", "trial", "--baseline", "bad"
    assert "Would log   6 entries" in desk.run(*command, "--dry-run").stdout
    kinds = [entry["kind"] for entry in desk.json(*command)["entries"]]
    assert kinds == ["observations", "protocol", "model", "model", "study", "forecasts"]
    assert "Already in the ledger" in desk.run(*command).stderr
    assert len(desk.json("log")) == 7
    analysis = as_a_stranger(desk)
    assert (analysis.design.champion, mean_loss(analysis, "good"), mean_loss(analysis, "bad")) == ("bad", 1, 15)


@pytest.mark.parametrize("writes", [1, 3, 6, 8])
def test_an_import_in_many_entries_resumes_after_an_interruption(desk, book, monkeypatch, writes):
    monkeypatch.setattr(datasets, "CELLS_IN_ENTRY", 5)
    monkeypatch.setattr(importing, "CELLS_IN_ENTRY", 5)
    write, count = FileAccess.write, itertools.count()

    def failing(*args):
        if next(count) == writes:
            raise KeyboardInterrupt
        return write(*args)

    monkeypatch.setattr(FileAccess, "write", failing)
    with pytest.raises(KeyboardInterrupt):
        book.import_contest(cross_validation(DAYS), "trial")
    assert len(book.import_contest(cross_validation(DAYS), "trial").landed) == 10 - writes
    assert errors(as_a_stranger(desk), "bad").ravel().tolist() == [-10, -20] * 4


def test_a_second_import_shares_models_and_keeps_its_own_outcomes(desk, book):
    book.register_model("good", description="Already here.")
    book.import_contest(cross_validation(DAYS), "one")
    done = book.import_contest(cross_validation(DAYS).assign(y=lambda t: t.y + 3), "two")
    book.import_contest(write_hub(desk.folder / "hub"), "three")
    assert done.kinds == ("observations", "study", "forecasts")
    assert [mean_loss(as_a_stranger(desk, name), "good") for name in ("one", "two")] == [1, 2]
    assert mean_loss(as_a_stranger(desk, "three"), "team-close") == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("change", "study", "message"),
    [
        (lambda t: t.assign(y=t.y + 1, good=0.0), "one", "already has a different attempt"),
        (lambda t: t.assign(third=1.0), "one", "choose another name"),
        (lambda t: t.assign(**{"a/b": 1.0}), "two", "cannot name a model"),
        (lambda t: t.assign(theirs=1.0), "two", "belongs to ann"),
        (lambda t: t, "shops", "already holds others"),
        (lambda t: cross_validation(DAYS + pd.Timedelta(days=50_000)), "two", "cannot be logged before"),
    ],
)
def test_a_fault_in_any_entry_is_found_before_the_first_is_written(desk, book, change, study, message):
    book.import_contest(cross_validation(DAYS), "one")
    desk.run("member", "add", "ann", desk.run("key", "new", "ann").stdout.strip(), "--role", "team")
    desk.run("model", "register", "theirs", "--key", "ann")
    desk.run("outcomes", "add", saved(desk, pd.DataFrame({"date": DAYS, "y": 1})), "--dataset", "shops")
    book.close()
    assert message in " ".join(
        desk.refused("import", saved(desk, change(cross_validation(DAYS))), "--study", study).split()
    )


def test_a_repeat_adds_the_outcomes_that_have_come_and_revises_none(desk, book):
    table = cross_validation(DAYS)
    book.import_contest(table.assign(y=table.y.where(table.ds < DAYS[9])), "trial")
    done = book.import_contest(table.assign(y=table.y + 5), "trial")
    assert (done.kinds, "another value for 6 outcomes" in done.notes[-1]) == (("observations",), True)
    assert errors(as_a_stranger(desk), "good")[:, 0].tolist() == [[1, 1], [1, -4]]


def test_forecasts_from_before_1970_are_scored(desk, book):
    book.import_contest(cross_validation(pd.date_range("1950-01-01", periods=20, freq="QE")), "trial")
    assert errors(as_a_stranger(desk), "bad").ravel().tolist() == [-10, -20] * 4


def test_a_member_who_lacks_a_role_logs_nothing(desk, book):
    desk.run("member", "add", "ann", desk.run("key", "new", "ann").stdout.strip(), "--role", "oracle")
    assert "referee" in desk.refused("import", saved(desk, cross_validation(DAYS)), "--study", "one", "--key", "ann")


def test_a_contest_is_imported_through_a_server(desk, book, start):
    with ledger.open(start(Server, desk).url, home=desk.home) as remote:
        remote.import_contest(cross_validation(DAYS), "trial")
        assert not remote.import_contest(cross_validation(DAYS), "trial").landed
    assert mean_loss(as_a_stranger(desk), "bad") == 15


def test_the_manuals_imports_run(desk, book, monkeypatch):
    monkeypatch.chdir(desk.folder)
    table = cross_validation(DAYS).rename(columns={"bad": "SeasonalNaive"})
    saved(desk, table)
    saved(desk, table[["unique_id", "ds", "y"]], "sales.csv")
    write_hub(desk.folder / "hub")
    lines = (ROOT / "docs/compare.md").read_text().splitlines()
    for line in (commands := [line for line in lines if line.startswith("ledger import")]):
        desk.run(*line.split()[1:])
    assert len(book.studies()) == len([line for line in commands if "--dry-run" not in line]) > 0


@needs_shared
def test_the_flu_hub_has_the_scores_of_scoringutils(desk, book):
    with tarfile.open(CONTESTS / "flusight/hub.tar.gz") as archive:
        archive.extractall(desk.folder, filter="data")
    book.import_contest(desk.folder / "hub", "trial", select="US", horizons="0-3", baseline="FluSight-baseline")
    analysis, expected = as_a_stranger(desk), pd.read_csv(CONTESTS / "flusight/expected.csv")
    assert len(expected) == len(analysis.design.models) == 54
    for row in expected.itertuples():
        mae, count = np.nanmean(abs(errors(analysis, row.model))), analysis.predictions[row.model].scored.sum()
        assert (count, mean_loss(analysis, row.model), mae) == pytest.approx((row.count, row.wis, row.mae), rel=1e-12)


@needs_shared
def test_the_flu_hubs_releases_at_their_real_times_give_the_same_scores(desk, clock):
    with tarfile.open(CONTESTS / "flusight/hub.tar.gz") as archive:
        archive.extractall(desk.folder, filter="data")
    hub, expected = desk.folder / "hub", pd.read_csv(CONTESTS / "flusight/expected.csv").set_index("model")
    releases = pd.read_csv(hub / "target-data/vintages.csv")
    assert len(releases) == 37
    clock.instant = pd.Timestamp(releases.committed_at[0]).value // 1000
    desk.run("init")
    desk.run("protocol", "new", protocol := desk.folder / "protocol.json", "--for=hub")
    digest = desk.json("protocol", "freeze", protocol)["protocol_sha256"]
    read = {".csv": partial(pd.read_csv, dtype=str), ".parquet": lambda file: pd.read_parquet(file).astype(str)}
    rows = pd.concat(read[file.suffix](file).assign(model_id=file.parent.name) for file in hub.glob("model-output/*/*"))
    rows = rows[(rows.target == "wk inc flu hosp") & (rows.location == "US")]
    plan = {"name": "trial", "protocol_sha256": digest, "phase": "backtest", "series": ["US"]}
    plan |= {"champion": "FluSight-baseline", "candidates": [*expected.index.drop("FluSight-baseline")]}
    plan |= {"first_origin": "2025-11-22T00:00:00Z", "last_origin": "2026-05-23T00:00:00Z"}
    with ledger.open(desk.path, home=desk.home, warn=False) as book:
        for release in releases.itertuples():
            clock.instant = pd.Timestamp(release.committed_at).value // 1000
            book.add_outcomes(hub / "target-data/vintages" / release.file, "flu", protocol=protocol)
            # The reference is of this release. No cutoff may precede the last target, so a verdict must fix it.
            if release.file.startswith("2026-05-27"):
                for model in expected.index:
                    book.register_model(model)
                book.register_study(desk.file("study.json", json.dumps(plan)))
                book.commit(rows, "trial")
                desk.run("score", "trial", "--publish")
    board = replayed_scores(desk)
    found = pd.DataFrame({model: board[model] | board[model]["scores"] for model in expected.index}).T
    np.testing.assert_allclose(found[expected.columns].astype(float), expected, rtol=1e-9)


@needs_shared
def test_the_electricity_file_as_it_is_has_the_errors_of_epftoolbox(desk, book):
    book.import_contest(CONTESTS / "electricity/Forecasts_DE_DNN_LEAR_ensembles.csv.gz", "trial")
    analysis = as_a_stranger(desk)
    for row in pd.read_csv(CONTESTS / "electricity/expected.csv").itertuples():
        misses = errors(analysis, row.model)
        assert misses.shape == (728, 1, 24)
        assert (abs(misses).mean(), np.sqrt((misses**2).mean())) == pytest.approx((row.mae, row.rmse), rel=1e-12)


@needs_shared
def test_no_change_on_trading_days_has_the_errors_of_utilsforecast(desk, book):
    bars = pd.read_csv(path := CONTESTS / "stocks/stocks.csv.gz")
    origins = bars[["Ticker", "Date", "Close"]].rename(columns={"Date": "cutoff", "Close": "naive"})
    book.import_contest(pd.concat([origins.assign(horizon=h) for h in (1, 5)]), "trial", outcomes=path)
    analysis = as_a_stranger(desk)
    for ticker, horizon, metric, value, _ in pd.read_csv(CONTESTS / "stocks/reference.csv").to_numpy():
        for model in ("naive", "baseline:no_change"):
            misses = errors(analysis, model)[:, analysis.design.keys.series.index(ticker), (1, 5).index(horizon)]
            found = np.nanmean(abs(misses)) if metric == "mae" else np.sqrt(np.nanmean(misses**2))
            assert found == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(("absent", "is_blocked"), [(DAYS[9:], False), (DAYS[8:9], True)])
def test_targets_that_are_still_to_come_block_nothing_but_gaps_do(desk, book, absent, is_blocked):
    table = cross_validation(DAYS)
    outcomes = table.loc[~pd.to_datetime(table.ds).isin(absent), ["unique_id", "ds", "y"]].drop_duplicates()
    forecasts = saved(desk, table.drop(columns="y"))
    desk.run("import", forecasts, "--study=trial", "--baseline=bad", "--outcomes", saved(desk, outcomes, "y.csv"))
    gates = {gate["name"]: gate["passed"] for gate in desk.json("score", "trial")["candidates"]["good"]["gates"]}
    assert gates["outcomes_present"] != is_blocked
