"""docs/format.md is enough to write a verifier: one written from it agrees with `ledger verify`."""

import base64
import json
import sqlite3
from contextlib import closing

import pytest
from jsonschema import Draft202012Validator

from ledger.times import show_hour
from support import second_verifier
from support.desk import FIRST_ORIGIN, HORIZONS, START, Desk, forecast, random_walk

ORIGINS = 300  # 1,200 keys, on three pages


def add_members(desk):
    desk.run("init", "--name", "example.com/prévisions", "--founder", "ada")
    desk.enrol("feed", "oracle")
    desk.enrol("lab", "team")
    public = desk.run("key", "new", "judge").stdout.strip()
    desk.run("member", "add", "judge", public, "--role=team")
    desk.run("member", "add", "judge", public, "--role=referee")


def add_models(desk):
    desk.run("model", "register", "old")
    desk.run("model", "register", "plain", "--key=lab")
    desk.run(
        *("model", "register", "new", "--key=lab", '--description=Größer, "better" \\ 📈'),
        *("--artifact", desk.file("weights", b"\x00\x01")),
        *("--selection-data-through=2023-12-01T00:00:00.5Z", "--vintage-id=bourse-é"),
        *("--vintage-sha256", "ab" * 32),
    )


def add_prices_and_studies(desk):
    def add(closes):
        desk.add_prices(closes, "--key=feed")

    def register(**fields):
        desk.run("study", "register", desk.study_file(protocol_sha256=digest, **fields), "--key=judge")

    document = desk.protocol()
    document |= {"protocol_version": "zwölf", "purpose": "Prévoir ₿ 📈\u2028\x7f\t"}
    document["design"]["practical_effect_floor"] = 1e-05  # Python and RFC 8785 spell it differently.
    digest = desk.freeze(document)

    walk = random_walk(FIRST_ORIGIN - START + ORIGINS + 40)
    gap = range(START + 100, START + 300)  # It holds whole pages.
    add({at: x for at, x in walk.items() if at not in gap and at < FIRST_ORIGIN + 100})
    add({START + 5: 1.5, START + 70: 2.5})
    add({START + 5: 3.5})
    # This study's prices end before its last target, and the next one's after.
    register(origins=ORIGINS, candidates=["plain", "new"])
    add({START + 5: 4.5, START + 101: walk[START + 101]})
    add({at: x for at, x in walk.items() if at >= FIRST_ORIGIN + 100})
    desk.run("outcomes", "add", desk.prices_file({START - 1: 9.0}), "--series=other")
    register(
        name="second",
        champion="drift_7d",
        history_from=show_hour(START + 1),
        cutoff="2024-06-01T12:30:15.25Z",
        grace_minutes=0,
        exploratory=True,
        rules={"purge_hours": 20, "direction_deadband": 1e-7, "max_unusable": 1.0},
    )


def add_forecasts(desk):
    def commit(rows, *options, study="trial"):
        desk.run("commit", desk.csv("rows.csv", rows), "--study", study, *options)

    quantiles = {"q10": 39_000, "q50": 40_000, "q90": 41_000}
    every = [forecast(offset, h, **quantiles) for offset in range(ORIGINS) for h in HORIZONS]
    commit(every, "--model=old", "--vintage-id=archive")
    failed = {"price": "", "status": "failed", "reason": "mémoire"}
    commit(
        [
            forecast(0, 4, model="new", **failed),
            forecast(1, 2, model="new", **failed),
            forecast(2, 2, "", model="new", status="abstained"),
            forecast(3, 2, "n/a", model="new"),
            forecast(ORIGINS - 1, 16, model="new"),  # The span passes over the middle page.
            forecast(127, 16, model="plain"),
            forecast(128, 2, model="plain"),
        ],
        "--key=lab",
    )
    commit([forecast(0, 4), forecast(1, 2, "", status="abstained")], "--model=new", "--key=lab")
    provenance = {
        "input_available_at": show_hour(FIRST_ORIGIN - 1),
        "selection_data_through": show_hour(START),
        "vintage_id": "dawn",
        "vintage_sha256": "cd" * 32,
    }
    commit([forecast(0, **provenance), forecast(1)], "--model=new", "--key=lab", study="second")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    desk = Desk(tmp_path_factory.mktemp("full"))
    for step in (add_members, add_models, add_prices_and_studies, add_forecasts):
        step(desk)
    return desk


def query(desk, sql):
    with closing(sqlite3.connect(desk.path)) as db:
        return db.execute(sql).fetchall()


def entries(desk):
    rows = query(desk, "SELECT leaf, body FROM entries")
    return [{"leaf": json.loads(leaf), "body": json.loads(body)} for leaf, body in rows]


def test_both_verifiers_find_the_same_size_and_root(full):
    size, root = second_verifier.verify(full.path)
    report = full.json("verify")
    assert (size, base64.b64encode(root).decode()) == (report["size"], report["root"])


def test_every_entry_fits_the_schema(full):
    schema = Draft202012Validator(json.loads((second_verifier.SCHEMAS / "entry.json").read_bytes()))
    for entry in entries(full):
        schema.validate(entry)


def test_the_ledger_uses_every_kind_field_mark_and_state_key(full):
    logged = entries(full)
    items = [item for entry in logged for item in entry["body"].get("attempts", [])]
    models = [entry["body"] for entry in logged if entry["leaf"]["kind"] == "model"]
    assert {entry["leaf"]["kind"] for entry in logged} == {"genesis", *second_verifier.ROLE_OF}
    assert set().union(*models) == set(second_verifier.DEFS["Model"]["properties"])
    assert set().union(*items) == set(second_verifier.DEFS["Attempts"]["properties"])
    assert {mark for item in items for mark in item["marks"]} == set("vfa.")
    keys = {key for (key,) in query(full, "SELECT key FROM state")}
    assert len({key.split("/")[0] for key in keys}) == 10
    assert "attempts/trial/new/2" in keys


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        ("PRAGMA application_id = 1", "application_id"),
        ("CREATE TABLE extra (x)", "unknown table"),
        ("UPDATE entries SET body = CAST(body AS BLOB)", "types in entries"),
        ("DELETE FROM entries WHERE position = 3", "gap"),
        ("DELETE FROM entries WHERE position = (SELECT max(position) FROM entries)", "checkpoint"),
        ("UPDATE entries SET body = replace(body, 'feed', 'food')", "body digest"),
        ("UPDATE entries SET leaf = leaf || ' ' WHERE position = 2", "not canonical"),
        (
            "UPDATE entries SET leaf = json_set(leaf, '$.signature',"
            " (SELECT json_extract(leaf, '$.signature') FROM entries WHERE position = 1))"
            " WHERE position = 2",
            "author's signature",
        ),
        ("UPDATE entries SET hashes = substr(hashes, 1, 32) WHERE position = 3", "stored hashes"),
        (
            "UPDATE checkpoint SET note = substr(note, 1, length(note) - 9) || 'AAAAAAA=' || char(10)",
            "checkpoint signature",
        ),
        ("DELETE FROM state WHERE key LIKE 'revision/%'", "state"),
    ],
)
def test_both_verifiers_reject_an_edited_copy(full, desk, edit, fault):
    with closing(sqlite3.connect(full.path)) as source, closing(sqlite3.connect(desk.path)) as db:
        source.backup(db)
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'").fetchall():
            db.execute(f"DROP TRIGGER {name}")
        db.executescript(edit)
    with pytest.raises(second_verifier.InvalidError, match=fault):
        second_verifier.verify(desk.path)
    desk.run("verify", code=1)
