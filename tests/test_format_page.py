"""docs/format.md is enough to write a verifier: one written from it agrees with `ledger verify`."""

import base64
import json
import math
import shutil
import sqlite3
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from ledger.times import show_hour
from support import second_verifier
from support.desk import FIRST_ORIGIN, HORIZONS, START, Desk, forecast, random_walk
from support.histories import add_anchor
from support.live import Clock, Witness

ORIGINS = 300  # 1,200 keys, on three pages
LIVE = 400  # the first origin of the shadow studies, after every price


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


def change_keys(desk):
    desk.run("key", "rotate", "--key=lab")
    desk.run("key", "revoke", "feed", "--key=feed")
    desk.run("key", "revoke", "judge")
    public = desk.run("key", "new", "found").stdout.strip()
    desk.run("member", "recover", "judge", public)  # It names a key that is retired already.
    desk.run("member", "add", "judge", public, "--role=oracle")


def add_live_studies(desk, clock, witnesses):
    def commit(rows, study="live", code=0):
        desk.run("commit", desk.csv("rows.csv", rows), "--study", study, "--key=lab", code=code)

    for witness in witnesses:
        witness.serve(desk)
    dates = {"first_origin": show_hour(FIRST_ORIGIN + LIVE), "last_origin": show_hour(FIRST_ORIGIN + LIVE + 1)}
    for fields in ({"name": "live", "candidates": ["plain", "new"]}, {"name": "open", "sealed": False}):
        desk.run("study", "register", desk.study_file(phase="shadow", **dates, **fields), "--key=found")
    desk.run("model", "register", "own")
    own = {"name": "own", "series": "own", "candidates": ["own"], "exploratory": True}
    desk.run("outcomes", "add", desk.prices_file(random_walk(FIRST_ORIGIN - START)), "--series=own")
    desk.run("study", "register", desk.study_file(phase="shadow", **dates, **own))
    desk.run("outcomes", "add", desk.prices_file({START: 9.0}), "--series=second", "--key=found")
    desk.run("outcomes", "second", "second", "--study=own", "--key=found")
    clock.set(LIVE, minutes=1)
    commit(
        [
            forecast(LIVE, model="new", status="failed", price=""),
            forecast(LIVE, 4, 40_001.5, model="plain", q50=40_002.5),
        ]
    )
    commit([forecast(LIVE, model="new")], study="open")
    desk.run("commit", desk.csv("rows.csv", [forecast(LIVE, model="old")]), "--study=live")  # never revealed
    witnesses[-1].stop()  # So the witnesses' state rows differ.
    clock.set(LIVE + 1, minutes=1)
    commit(
        [forecast(LIVE, 2, 40_003.5, model="new"), forecast(LIVE + 1, 8, 40_004.5, model="new")], code=4
    )  # a late retry
    clock.set(LIVE + 1 + max(HORIZONS))
    desk.run("reveal", "--study=live", "--key=lab")


def add_holdout(desk):
    document = desk.protocol() | {"schema_version": 2, "protocol_version": "points", "horizons_hours": [6, 1, 3]}
    del document["estimands"]["interval"]
    later = {"first_origin": show_hour(FIRST_ORIGIN + ORIGINS), "last_origin": show_hour(FIRST_ORIGIN + ORIGINS + 9)}
    file = desk.study_file(name="held", phase="holdout", protocol_sha256=desk.freeze(document), **later)
    desk.run("study", "register", file)
    desk.run("commit", desk.csv("rows.csv", [forecast(ORIGINS, 3)]), "--study=held", "--model=new", "--key=lab")
    desk.run("study", "withdraw", "held", "--reason=dépassé")
    desk.run("score", "held", "--publish")
    desk.run("review", "held", "--decision=defer", "--reason=à voir")
    dates = dict.fromkeys(later, show_hour(FIRST_ORIGIN + LIVE))
    desk.run("study", "register", desk.study_file(name="peeked", phase="shadow", **dates))
    desk.run("study", "look", "peeked", "--reason=impatience")


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    desk, clock = Desk(tmp_path_factory.mktemp("full")), Clock()
    clock.set(LIVE - 1)
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setattr("ledger.times.time", clock)
        for step in (add_members, add_models, add_prices_and_studies, add_forecasts, change_keys, add_holdout):
            step(desk)
        witnesses = [Witness(tmp_path_factory.mktemp("witness"), name) for name in ("témoin", "second", "third")]
        for witness in witnesses:
            stack.callback(witness.stop)
        add_live_studies(desk, clock, witnesses)
    desk.log, desk.witnesses = desk.json("key", "show", "--log")["key"], [witness.key for witness in witnesses]
    add_anchor(desk, desk.run("checkpoint").stdout, clock.instant, tokens=(b"kept as received",))
    return desk


def query(desk, sql):
    with closing(sqlite3.connect(desk.path)) as db:
        return db.execute(sql).fetchall()


def entries(desk):
    rows = query(desk, "SELECT leaf, body FROM entries")
    return [{"leaf": json.loads(leaf), "body": json.loads(body)} for leaf, body in rows]


def bodies(desk, kind):
    return [entry["body"] for entry in entries(desk) if entry["leaf"]["kind"] == kind]


def test_both_verifiers_find_the_same_size_and_root(full):
    size, root = second_verifier.verify(full.path)
    report = full.json("verify")
    assert (size, base64.b64encode(root).decode()) == (report["size"], report["root"])


@pytest.mark.parametrize(("name", "highest"), [("format-1", 1), ("format-2", 2), ("format-2-findings", 2)])
def test_both_verifiers_accept_a_released_ledger(desk, name, highest):
    shutil.copy(Path(__file__).parent / "released" / f"{name}.ledger", desk.path)
    assert max(entry["leaf"]["format"] for entry in entries(desk)) == highest
    size, root = second_verifier.verify(desk.path)
    assert desk.run("checkpoint").stdout.split("\n")[1:3] == [str(size), second_verifier.b64(root)]


def test_marks_follow_the_protocols_order_of_horizons(trial):
    document = trial.protocol() | {"schema_version": 2, "protocol_version": "falling", "horizons_hours": [6, 1]}
    trial.run("study", "register", trial.study_file(name="falling", protocol_sha256=trial.freeze(document)))
    trial.run("commit", trial.csv("rows.csv", [forecast(0, 1)]), "--study=falling", "--model=new")
    assert bodies(trial, "forecasts")[0]["attempts"][0]["marks"] == ".v"


def test_every_entry_fits_the_schema(full):
    schema = Draft202012Validator(json.loads((second_verifier.SCHEMAS / "entry.json").read_bytes()))
    for entry in entries(full):
        schema.validate(entry)


def test_the_ledger_uses_every_kind_field_mark_and_state_key_of_hourly_prices(full):
    logged = entries(full)
    items = [item for entry in logged for item in entry["body"].get("attempts", [])]
    assert {entry["leaf"]["kind"] for entry in logged} == {"genesis", *second_verifier.ROLE_OF} - {
        "invitation",
        "join",
        "cancellation",
        "observations",
        "replacement",
    }
    for kind, shape in {"model": "Model", "key": "KeyChange", "anchor": "Anchor"}.items():
        assert set().union(*bodies(full, kind)) == set(second_verifier.DEFS[shape]["properties"])
    assert set().union(*items) == set(second_verifier.DEFS["Attempts"]["properties"]) - {
        "units",
        "secret_id",
        "replacement",
    }
    assert {mark for item in items for mark in item["marks"]} == set("vfa.")
    keys = {key for (key,) in query(full, "SELECT key FROM state")}
    assert len({key.split("/")[0] for key in keys}) == 19
    assert "attempts/trial/new/2" in keys


def test_a_revealed_key_opens_the_values_where_they_were_committed_and_nowhere_else(full):
    (reveal,) = bodies(full, "reveal")
    keys = {opening["model"]: base64.b64decode(opening["key"]) for opening in reveal["openings"]}
    items = [item for body in bodies(full, "forecasts") for item in body["attempts"] if "key_sha256" in item]
    opened = {}
    for item in (item for item in items if item["model"] in keys):
        key = keys[item["model"]]
        doubles = second_verifier.unseal(full.log, reveal["study_sha256"], item, key)
        opened[item["model"]] = [None if math.isnan(x) else x for x in doubles]
        assert second_verifier.unseal(full.log, reveal["study_sha256"], item | {"model": "old"}, key) is None
    assert opened == {
        "plain": [40_001.5, None, 40_002.5, None],
        "new": [40_003.5, None, None, None, 40_004.5, None, None, None],
    }


def test_every_entry_has_a_receipt_that_proves_it(full):
    for index, entry in enumerate(entries(full)):
        leaf, body, _ = second_verifier.check_receipt(full.run("prove", index).stdout, full.log)
        assert {"leaf": leaf, "body": json.loads(body)} == entry


@pytest.fixture(scope="module")
def receipt(full):
    """Of the commit to the unsealed shadow study."""
    (index,) = (each["leaf"]["index"] for each in entries(full) if each["body"].get("study") == "open")
    return full.run("prove", index).stdout


def test_a_receipt_shows_when_the_witnesses_saw_a_commit(full, receipt):
    *_, times = second_verifier.check_receipt(receipt, full.log, full.witnesses)
    assert times == dict.fromkeys(full.witnesses, (FIRST_ORIGIN + LIVE) * 3600 + 60)


@pytest.mark.parametrize(
    ("line", "old", "new", "fault"),
    [
        (1, b'\\"open\\"', b'\\"live\\"', "body digest"),
        (1, b'\\"forecasts\\"', b'\\"reveal\\"', "inclusion"),
        (
            -2,
            ((FIRST_ORIGIN + LIVE) * 3600 + 60).to_bytes(8),
            ((FIRST_ORIGIN + LIVE) * 3600).to_bytes(8),
            "cosignature",
        ),
    ],
    ids=["body", "leaf", "a witness's time"],
)
def test_both_verifiers_reject_an_edited_receipt(full, desk, receipt, line, old, new, fault):
    lines = receipt.split("\n")
    start, _, encoded = lines[line].rpartition(" ")
    lines[line] = f"{start} {second_verifier.b64(base64.b64decode(encoded).replace(old, new))}"
    with pytest.raises(second_verifier.InvalidError, match=fault):
        second_verifier.check_receipt("\n".join(lines), full.log, full.witnesses)
    desk.run("verify", "--receipt", desk.file("good.tlog-proof", receipt))
    desk.run("verify", "--receipt", desk.file("edited.tlog-proof", "\n".join(lines)), code=1)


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
