"""One file to hand over, and a study's tables as CSV and SQLite."""

import asyncio
import csv
import sqlite3
from contextlib import closing

import pytest

from ledger.scoring import TABLES
from support import second_verifier
from support.copies import stranger
from support.desk import Desk, forecast, random_walk
from support.entrants import enter, knowing, small_protocol, start_under

FORMULA = '=HYPERLINK("x"),\n2'


def query(path, sql):
    with closing(sqlite3.connect(path)) as database:
        database.row_factory = sqlite3.Row
        return [dict(row) for row in database.execute(sql)]


def csv_rows(desk, table):
    with (desk.folder / f"tables/{table}.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    desk, closes = Desk(tmp_path_factory.mktemp("exported")), random_walk(808)
    document = small_protocol(desk, "--instrument=@SUM(1)", block_length_origins=6, seed=-(2**70))
    desk.run("init")
    start_under(desk, document | {"protocol_version": FORMULA}, closes, 48)
    enter(desk, "new", knowing(0.6, closes, range(2, 48)))
    desk.commit([forecast(0, status="failed", reason='"mémoire",\n-1'), forecast(1, q10=39_000, q50=4e4, q90=41_000)])
    enter(desk, "old", knowing(0.1, closes, range(45)))
    desk.report, desk.database = desk.json("score", "trial"), desk.folder / "tables.db"
    desk.run("export", "--study=trial", "--csv", desk.folder / "tables", "--sqlite", desk.database)
    return desk


def test_the_file_holds_what_still_waits_in_the_write_ahead_log(trial):
    reader = stranger(trial.under_way())
    with closing(sqlite3.connect(trial.path)) as holder:
        holder.execute("SELECT count(*) FROM entries").fetchall()
        size = trial.json("score", "trial", "--publish")["log"]["size"] + 1
        assert (trial.folder / "ledger.db-wal").stat().st_size
        assert trial.json("export", reader.path)["size"] == size
    assert [file.name for file in reader.folder.iterdir()] == ["ledger.db"]
    assert reader.json("verify")["replayed"] == ["trial"]
    assert second_verifier.verify(reader.path)[0] == size


def test_the_file_is_read_without_any_write(trial):
    reader = stranger(trial)
    trial.run("export", reader.path)
    before = reader.path.read_bytes()
    assert query(reader.path, "PRAGMA journal_mode") == [{"journal_mode": "delete"}]  # WAL needs a writable folder
    reader.path.chmod(0o444)
    assert reader.json("score", "trial") == trial.json("score", "trial")
    assert reader.path.read_bytes() == before
    assert [file.name for file in reader.folder.glob("ledger.db*")] == ["ledger.db"]


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "give FILE"),
        (["--study=trial"], "give FILE"),
        (["--csv=out"], "give FILE"),
        (["ledger.db"], "already exists"),
        (["nowhere/out"], "no folder"),
        (["--study=trial", "--csv=home"], "not an empty folder"),
        (["out", "--study=other", "--csv=tables"], "no study"),
        (["out", "--study=trial", "--sqlite=out"], "choose another name"),
    ],
    ids=lambda each: " ".join(each) if isinstance(each, list) else "",
)
def test_a_refused_export_writes_nothing(trial, monkeypatch, args, message):
    monkeypatch.chdir(trial.folder)
    assert message in trial.refused("export", *args)
    assert not (trial.folder / "out").exists()


@pytest.mark.parametrize("table", TABLES)
def test_csv_and_sqlite_hold_the_same(exported, table):
    def read(text, like):
        if isinstance(like, str):
            return text.removeprefix("'")
        return float({"true": 1, "false": 0}.get(text, text)) if text else None

    stored = query(exported.database, f"SELECT * FROM {table}")
    rows = zip(csv_rows(exported, table), stored, strict=True)
    assert stored and [{name: read(text, like[name]) for name, text in row.items()} for row, like in rows] == stored


def test_the_tables_repeat_the_report(exported):
    report, candidate = exported.report, exported.report["candidates"]["new"]
    for table in ("tests", "summaries"):
        assert query(exported.database, f"SELECT * FROM {table}") == report[table]
    assert query(exported.database, "SELECT * FROM gates") == [
        {"candidate": "new"} | gate for gate in candidate["gates"]
    ]
    assert (
        query(exported.database, "SELECT finding, disposition, reason FROM candidates")[0].items() < candidate.items()
    )
    [study] = query(exported.database, "SELECT * FROM study")
    assert (study["log_root"], int(study["seed"])) == (report["log"]["root"], report["terms"]["seed"])


def test_attempts_add_up_to_the_reports_counts_and_errors(exported):
    for name, model in exported.report["models"].items():
        own = f"FROM attempts WHERE model = '{name}'"
        rows = query(exported.database, f"SELECT status, count(*) n {own} GROUP BY status")
        assert {row["status"]: row["n"] for row in rows} == {status: n for status, n in model["counts"].items() if n}
        by_horizon = f"SELECT avg(abs(predicted_return - outcome)) error {own} GROUP BY horizon_hours"
        [row] = query(exported.database, f"SELECT avg(error) error FROM ({by_horizon})")
        assert row["error"] == pytest.approx(model["mean_absolute_log_return_error"])
    [failed] = query(exported.database, "SELECT reason FROM attempts WHERE status = 'failed'")
    assert failed["reason"].endswith('"mémoire",\n-1')


def test_paired_losses_and_strata_give_every_tests_pairs_and_difference(exported):
    rows = query(exported.database, "SELECT * FROM paired_losses JOIN strata USING (origin_index, origin_at)")
    for test in (test for test in exported.report["tests"] if test["endpoint"] != "primary"):
        ours, theirs = (f"{side}_{test['endpoint']}" for side in ("candidate", "comparator"))
        gaps = [
            row[ours] - row[theirs]
            for row in rows
            if (row["comparator"], row["horizon_hours"]) == (test["comparator"], test["horizon_hours"])
            and test["stratum"] in ("all", row["regime"], row["volatility"])
            and row[ours] is not None
        ]
        assert (len(gaps), sum(gaps) / len(gaps) if gaps else None) == (test["pairs"], test["difference"])


def test_a_formula_stays_text_in_csv_and_a_negative_number_stays_a_number(exported):
    [study] = csv_rows(exported, "study")
    assert (study["protocol_version"], study["instrument"]) == (f"'{FORMULA}", "'@SUM(1)")
    assert query(exported.database, "SELECT protocol_version v FROM study") == [{"v": FORMULA}]
    assert csv_rows(exported, "tests")[0]["difference"].startswith("-0.")


def test_datasette_serves_every_table(exported):
    from datasette.app import Datasette

    async def counts():
        client = Datasette(immutables=[str(exported.database)]).client  # in this process, with no socket
        assert (await client.get("/tables/tests")).status_code == 200
        return {table["name"]: table["count"] for table in (await client.get("/tables.json")).json()["tables"]}

    assert asyncio.run(counts()) == {table: len(csv_rows(exported, table)) for table in TABLES}


def test_the_database_links_its_tables_and_datasette_finds_rows_by_their_keys(exported):
    from datasette.app import Datasette

    assert query(exported.database, "PRAGMA foreign_key_check") == []
    links = query(exported.database, "PRAGMA foreign_key_list(paired_losses)")
    assert {(link["from"], link["table"]) for link in links} == {
        ("candidate", "candidates"),
        ("origin_index", "strata"),
    }
    for lookup in ("attempts WHERE origin_index = 3", "block_draws WHERE replicate = 3"):
        assert "USING INDEX" in query(exported.database, f"EXPLAIN QUERY PLAN SELECT * FROM {lookup}")[0]["detail"]

    async def page(path):
        return (await Datasette(immutables=[str(exported.database)]).client.get(path)).text

    listing = asyncio.run(page("/tables/attempts?model=new&origin_index=3"))
    assert 'href="/tables/strata/3"' in listing and 'href="/tables/attempts/new,3,2"' in listing
