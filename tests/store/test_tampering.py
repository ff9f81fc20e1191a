"""Edits by someone who has the file, but no key."""

import json
import random
import re
import sqlite3
import tracemalloc
from contextlib import closing
from itertools import combinations

import pytest
import rfc8785

from support.desk import forecast
from support.forger import (
    IN_SHADOW,
    SAMPLE,
    SHADOW,
    anchor,
    append,
    contents,
    editing,
    fault,
    forecasts,
    key_change,
    outcome,
    rebuilt,
    restock,
    reveal,
    sealed,
)

LAST = len(SAMPLE) - 1
KEYS = {"entries": "position", "checkpoint": "id", "state": "key"}
WRITE = ("model", "register", "another")


def query(desk, sql, *parameters):
    with closing(sqlite3.connect(desk.path)) as database:
        return database.execute(sql, parameters).fetchall()


def edit(desk, sql, *parameters):
    restock(desk)
    with editing(desk) as database:
        if parameters:
            database.execute(sql, parameters)
        else:
            database.executescript(sql)


def place_of(table, key):
    return {"entries": f"entry {key}: ", "checkpoint": "table checkpoint: "}.get(table, "table state: row ")


def assert_never_scored(desk):
    assert not desk.run("score", "trial", code=1).stdout


def flipped(value, place):
    data = bytearray(value.encode() if isinstance(value, str) else value)
    data[place] ^= 1
    return data.decode(errors="replace") if isinstance(value, str) else bytes(data)


def changes_of(value):
    """The last keeps the bytes, and changes only their SQLite type."""
    text = isinstance(value, str)
    for changed in (flipped(value, len(value) // 2), value[:-1], value + ("\0" if text else b"\0"), 1.5):
        yield "?", changed
    yield f"CAST(? AS {'BLOB' if text else 'TEXT'})", value


@pytest.mark.parametrize(
    "cell", ["entries.hashes", "entries.leaf", "entries.body", "checkpoint.note", "state.key", "state.value"]
)
def test_changing_any_stored_value_is_caught_in_its_row(sample, cell):
    table, column = cell.split(".")
    rows = query(sample, f"SELECT {KEYS[table]}, {column} FROM {table}")
    assert rows
    for key, value in rows:
        for expression, changed in changes_of(value):
            edit(sample, f"UPDATE {table} SET {column} = {expression} WHERE {KEYS[table]} = ?", changed, key)
            message = fault(sample)
            assert message.startswith(place_of(table, key)), changed
            assert cell != "state.value" or key[:60] in message
        assert_never_scored(sample)


def test_changing_any_field_of_any_leaf_is_caught_in_its_entry(sample):
    leaves = [json.loads(leaf) for (leaf,) in query(sample, "SELECT leaf FROM entries")]
    for position, leaf in enumerate(leaves):
        for field, value in leaf.items():
            # Another entry's value is well formed, so parsing alone cannot catch it.
            changed = next((other[field] for other in leaves if other[field] != value), None) or (
                value + 1 if isinstance(value, int) else "0" * 64
            )
            spelled = rfc8785.dumps(leaf | {field: changed}).decode()
            edit(sample, "UPDATE entries SET leaf = ? WHERE position = ?", spelled, position)
            assert fault(sample).startswith(f"entry {position}: "), field


@pytest.mark.parametrize("table", KEYS)
def test_deleting_renumbering_or_copying_any_row_is_caught(sample, table):
    column = KEYS[table]
    for key, *values in query(sample, f"SELECT * FROM {table}"):
        edit(sample, f"DELETE FROM {table} WHERE {column} = ?", key)
        assert fault(sample).startswith(place_of(table, key))
        edit(sample, f"UPDATE {table} SET {column} = 99 WHERE {column} = ?", key)
        assert fault(sample).startswith(place_of(table, key))
        edit(sample, f"INSERT INTO {table} VALUES (?{', ?' * len(values)})", LAST + 1, *values)
        assert fault(sample).startswith(place_of(table, LAST + 1))


def test_changing_or_deleting_any_state_row_of_a_live_study_or_a_key_change_is_caught(sample):
    before = set(query(sample, "SELECT * FROM state"))
    entries = [key_change("rival", "rival2"), SHADOW, forecasts(sealed(), **IN_SHADOW)]
    append(sample, *entries, anchor([*SAMPLE, *entries], "w1"), reveal("new"))
    rows, intact = sorted(set(query(sample, "SELECT * FROM state")) - before), sample.path.read_bytes()
    assert {key.partition("/")[0] for key, _ in rows} >= {"key", "member", "retired", "seal", "reveal", "anchored"}
    sample.run("verify")
    for key, value in rows:
        edits = [(f"UPDATE state SET value = {expression}", [changed]) for expression, changed in changes_of(value)]
        for sql, parameters in [*edits, ("DELETE FROM state", [])]:
            sample.path.write_bytes(intact)
            with editing(sample) as database:
                database.execute(f"{sql} WHERE key = ?", [*parameters, key])
            assert fault(sample).startswith(f"table state: row '{key[:50]}"), (sql, parameters)


def test_swapping_any_two_entries_is_caught_at_the_first(sample):
    for low, high in combinations(range(LAST + 1), 2):
        moves = ((low, -1), (high, low), (-1, high))
        edit(sample, "".join(f"UPDATE entries SET position = {b} WHERE position = {a};" for a, b in moves))
        assert fault(sample).startswith(f"entry {low}: it was logged as entry {high}")


EDITS = {
    "an entry before the first": (
        "INSERT INTO entries SELECT -1, hashes, leaf, body FROM entries WHERE position = 0",
        "entry 0: ",
    ),
    "an entry pushed in between": (
        "UPDATE entries SET position = -position WHERE position > 3;"
        "UPDATE entries SET position = 1 - position WHERE position < 0;"
        "INSERT INTO entries SELECT 4, hashes, leaf, body FROM entries WHERE position = 3",
        "entry 4: ",
    ),
    "two state rows swapped": (
        "UPDATE state SET key = 'x' WHERE key = 'model/old';"
        "UPDATE state SET key = 'model/old' WHERE key = 'model/theirs';"
        "UPDATE state SET key = 'model/theirs' WHERE key = 'x'",
        "table state: row 'model/",
    ),
    "a state row with nothing in it": ("INSERT INTO state VALUES ('', x'')", "table state: row ''"),
    "a cosignature on the checkpoint": (
        "UPDATE checkpoint SET note = note || '— witness AAAAAAAA' || char(10)",
        "table checkpoint: lines were added",
    ),
    "no entries": ("DELETE FROM entries", "entry 0: "),
    "an added table": ("CREATE TABLE verdicts (winner)", "table 'verdicts'"),
    "an added view": ("CREATE VIEW scores AS SELECT 1", "view 'scores'"),
    "a trigger that swallows writes": (
        "CREATE TRIGGER quiet BEFORE INSERT ON entries BEGIN SELECT RAISE(IGNORE); END",
        "trigger 'quiet'",
    ),
    "a trigger under a guard's name": (
        "CREATE TRIGGER no_replace BEFORE INSERT ON entries BEGIN SELECT RAISE(IGNORE); END",
        "trigger 'no_replace'",
    ),
    **{
        f"{what} {table}": (sql.format(table), f"table {table}: ")
        for table in KEYS
        for what, sql in {
            "a column added to": "ALTER TABLE {} ADD COLUMN extra",
            "a generated column in": "ALTER TABLE {} ADD COLUMN extra AS (1)",
            "no table": "DROP TABLE {}",
            "a view in place of": "ALTER TABLE {0} RENAME TO moved; CREATE VIEW {0} AS SELECT * FROM moved",
        }.items()
    },
    "another application's header": ("PRAGMA application_id = 1", "the file is not a ledger"),
    "format version 0": ("PRAGMA user_version = 0", "the file's header"),
}


@pytest.mark.parametrize("change", EDITS)
def test_verify_names_and_score_refuses(sample, change):
    sql, message = EDITS[change]
    edit(sample, sql)
    assert fault(sample).startswith(message)
    assert_never_scored(sample)


@pytest.mark.parametrize("sql", ["SELECT 1", "VACUUM", "ANALYZE", "PRAGMA journal_mode = DELETE"])
def test_upkeep_and_dropped_triggers_are_not_damage(sample, sql):
    edit(sample, sql)
    sample.run(*WRITE)
    assert sample.json("verify")["size"] == len(SAMPLE) + 1


@pytest.mark.parametrize(
    "sql",
    ["UPDATE entries SET body = ''", "DELETE FROM entries", "INSERT OR REPLACE INTO entries VALUES (1, x'', '', '')"],
)
def test_triggers_stop_an_accidental(sample, sql):
    with pytest.raises(sqlite3.IntegrityError, match="append-only"):
        query(sample, sql)


TAILS = {
    "a redated leaf": f"""UPDATE entries SET leaf = replace(leaf, '0}}', '1}}') WHERE position = {LAST}""",
    "a changed peak of the tree": "UPDATE entries SET hashes = zeroblob(128) WHERE position = 7",
    "a cut tail": f"DELETE FROM entries WHERE position = {LAST}",
    "an unsigned tail": f"INSERT INTO entries SELECT {LAST + 1}, hashes, leaf, body FROM entries LIMIT 1",
    "a stray row past the tail": "INSERT INTO entries SELECT 99, hashes, leaf, body FROM entries LIMIT 1",
    "an edited checkpoint": f"UPDATE checkpoint SET note = replace(note, '\n{LAST + 1}\n', '\n{LAST}\n');"
    f"DELETE FROM entries WHERE position = {LAST}",
    "a trigger that swallows writes": EDITS["a trigger that swallows writes"][0],
}


@pytest.mark.parametrize("change", TAILS)
def test_a_write_never_signs_over(sample, change):
    edit(sample, TAILS[change])
    before = contents(sample)
    assert not sample.run(*WRITE, code=1).stdout
    assert contents(sample) == before


@pytest.mark.parametrize("column", ["hashes", "leaf", "body"])
def test_a_write_never_makes_an_edited_entry_valid(sample, column):
    for position, value in query(sample, f"SELECT position, {column} FROM entries"):
        edit(sample, f"UPDATE entries SET {column} = ? WHERE position = ?", flipped(value, -2), position)
        outcome(sample, *WRITE)
        assert fault(sample).startswith(f"entry {position}: ")


def every_command(desk):
    reads = [("score", "trial"), ("log",), ("show", 8), ("show", LAST), ("checkpoint",)]
    return [*reads, WRITE, desk.commit_args([forecast(0, 4), forecast(5)])]


FILES = {
    "empty": lambda data: b"",
    "text": lambda data: b"origin_at,horizon_hours\n" * 100,
    "noise": lambda data: random.Random(0).randbytes(len(data)),
    "noise after the header": lambda data: data[:100] + random.Random(0).randbytes(len(data) - 100),
    "cut inside the header": lambda data: data[:50],
    "cut to one page": lambda data: data[:4096],
    "cut in half": lambda data: data[: len(data) // 2],
}


@pytest.mark.parametrize("damage", FILES)
def test_every_command_fails_on_and_leaves_alone_a_file_that_is(sample, damage):
    damaged = FILES[damage](sample.path.read_bytes())
    sample.path.write_bytes(damaged)
    for command in [("verify",), *every_command(sample)]:
        assert re.search("damaged|not a ledger", sample.run(*command, code=1).stderr)
        assert sample.path.read_bytes() == damaged


def test_a_file_cut_at_any_page_fails(sample):
    data = sample.path.read_bytes()
    for length in range(4096, len(data), 4096):
        sample.path.write_bytes(data[:length])
        assert "damaged" in fault(sample)


def flip_and_check(desk, data, place, bit, expected, commands):
    """Returns the exit code of verify."""
    restock(desk)
    desk.path.write_bytes(data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :])
    result = outcome(desk, "verify")
    if result.exit_code == 0:
        assert contents(desk) == expected, (place, bit)
    else:
        assert result.exit_code == 1 or "newer than version" in result.stderr, (place, bit, result.stderr)
    for command in commands:
        code = outcome(desk, *command).exit_code
        assert command[0] != "score" or code == result.exit_code, (place, bit)
    return result.exit_code


def test_a_flipped_bit_is_caught_or_changes_nothing(sample):
    data, expected, commands = sample.path.read_bytes(), contents(sample), every_command(sample)
    chance = random.Random(0)
    # Evenly spread flips would seldom meet SQLite's own structure, which starts each page.
    places = [chance.randrange(len(data)) for _ in range(30)] + chance.sample(range(100), 10)
    places += [page + chance.randrange(16) for page in range(4096, len(data), 4096)]
    codes = {flip_and_check(sample, data, place, chance.randrange(8), expected, commands) for place in places}
    assert codes >= {0, 1}


@pytest.mark.parametrize(
    "sql", ["TRIGGER sqlite_stat9 BEFORE INSERT ON entries BEGIN SELECT RAISE(IGNORE); END", "TABLE sqlite_status (x)"]
)
def test_nothing_hides_under_a_name_like_those_of_sqlites_statistics(sample, sql):
    edit(sample, f"PRAGMA writable_schema = ON; CREATE {sql}")
    assert "not part of the format" in fault(sample)
    sample.run(*WRITE, code=1)


@pytest.mark.parametrize("text", ["estimands", '{\\"design', "[2,4,8,16]"])
def test_a_damaged_protocol_in_the_state_is_never_acted_on(sample, text):
    edit(sample, "UPDATE state SET value = CAST(replace(value, ?, '1') AS BLOB) WHERE key GLOB 'protocol/*'", text)
    sample.run("show", LAST, code=1)
    sample.commit([forecast(5)], code=1)


@pytest.mark.parametrize("sort", ["REAL", "TEXT"])
def test_positions_of_another_type_are_damage(sample, sort):
    edit(sample, rebuilt(f"{sort} PRIMARY KEY"))
    assert fault(sample).startswith("table entries")
    sample.run("log", code=1)


def test_a_row_whose_position_is_null_is_damage(sample):
    edit(sample, rebuilt("INTEGER PRIMARY KEY DESC") + "INSERT INTO entries VALUES (NULL, x'00', 'forged', 'forged')")
    assert fault(sample)
    assert "not a number" in sample.run("log", code=1).stderr


def test_a_small_file_cannot_fill_the_memory_with_a_default_value(sample):
    rows = ", ".join(f"({position}, x'00')" for position in range(len(SAMPLE), 2100))
    edit(
        sample,
        "ALTER TABLE entries RENAME TO old; CREATE TABLE entries (position INTEGER PRIMARY KEY, hashes BLOB);"
        f"INSERT INTO entries VALUES {rows}; ALTER TABLE entries ADD leaf TEXT DEFAULT '{'x' * 150_000}';"
        "ALTER TABLE entries ADD body TEXT DEFAULT ''; INSERT INTO entries SELECT * FROM old; DROP TABLE old",
    )
    tracemalloc.start()
    try:
        assert fault(sample).startswith(f"entry {len(SAMPLE)}: ")
        assert tracemalloc.get_traced_memory()[1] < 100 << 20
    finally:
        tracemalloc.stop()
