"""A verifier written from docs/format.md and the schemas alone.

It must not import from `ledger` or borrow its code: it is evidence that the page is enough.
It applies the rules, and does not score: a verdict that they admit may still be false.
"""

import sqlite3
from contextlib import closing
from pathlib import Path

from .conventions import DEFS, SCHEMAS, InvalidError, TooNewError, b64, need
from .notes import check_receipt, root_of
from .replay import ROLE_OF
from .sealing import unseal, unseal_round
from .version_3 import ReplayV3

__all__ = [
    "DEFS",
    "ROLE_OF",
    "SCHEMAS",
    "InvalidError",
    "ReplayV3",
    "TooNewError",
    "b64",
    "check_receipt",
    "unseal",
    "unseal_round",
    "verify",
]

TABLES = {
    "entries": {"position": "integer", "hashes": "blob", "leaf": "text", "body": "text"},
    "checkpoint": {"id": "integer", "note": "text"},
    "state": {"key": "text", "value": "blob"},
}


def check_layout(db):
    need(db.execute("PRAGMA application_id").fetchone() == (0x4C444752,), "application_id")
    (version,) = db.execute("PRAGMA user_version").fetchone()
    if version > 3:
        raise TooNewError(version)
    for kind, name, table in db.execute("SELECT type, name, tbl_name FROM sqlite_master"):
        if kind == b"trigger":
            # Triggers prove nothing, so their text goes unchecked.
            need(table == b"entries", "an unknown trigger")
        elif kind != b"index":
            known = name.decode() in TABLES or name.startswith(b"sqlite_stat")
            need(kind == b"table" and known, "an unknown table or view")
    for table, columns in TABLES.items():
        found = [row[1].decode() for row in db.execute(f"PRAGMA table_xinfo({table})")]
        need(found == list(columns), f"columns of {table}")
        # SQLite lets any column hold any type.
        mistyped = " OR ".join(f"typeof({name}) != '{kind}'" for name, kind in columns.items())
        need(not db.execute(f"SELECT 1 FROM {table} WHERE {mistyped}").fetchone(), f"types in {table}")


def check(db):
    check_layout(db)
    replay = ReplayV3()
    for row in db.execute("SELECT position, hashes, leaf, body FROM entries ORDER BY position"):
        try:
            replay.entry(*row)
        except InvalidError as error:
            raise InvalidError(f"entry {replay.position}: {error}") from None
    need(replay.hashes, "no entries")
    need(db.execute("PRAGMA user_version").fetchone() == (replay.format,), "user_version")
    notes = db.execute("SELECT id, note FROM checkpoint").fetchall()
    need([row[0] for row in notes] == [0], "checkpoint rows")
    replay.checkpoint(notes[0][1].decode())
    state = sorted((key.decode(), value) for key, value in db.execute("SELECT key, value FROM state"))
    need(state == sorted((replay.rows | replay.pages).items()), "state")
    return len(replay.hashes), root_of(replay.hashes)


def verify(path):
    """The size and the root of a valid ledger. Raises InvalidError or TooNewError for any other file."""
    with closing(sqlite3.connect(f"{Path(path).resolve().as_uri()}?mode=ro", uri=True)) as db:
        db.text_factory = bytes  # The stored bytes are what is hashed.
        try:
            db.execute("BEGIN")
            return check(db)
        except (ValueError, RecursionError, sqlite3.DatabaseError) as error:
            raise InvalidError(f"unreadable: {error}") from error
