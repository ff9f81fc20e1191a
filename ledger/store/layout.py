"""The tables of a ledger file."""

import sqlite3

from ledger.errors import RefusedError, VerificationError
from ledger.tlog.leaf import NEWEST_FORMAT
from ledger.wording import quoted

APPLICATION_ID = int.from_bytes(b"LDGR")
# `hashes` comes before `body`, so that a proof never reads past a large body. Each first column is the primary key.
TABLES: dict[str, dict[str, str]] = {
    "entries": {"position": "INTEGER", "hashes": "BLOB", "leaf": "TEXT", "body": "TEXT"},
    "checkpoint": {"id": "INTEGER", "note": "TEXT"},
    "state": {"key": "TEXT", "value": "BLOB"},
}
_STATISTICS = ("sqlite_stat1", "sqlite_stat4")  # what ANALYZE leaves
# These triggers stop accidents, not cheats. The third is needed because INSERT OR REPLACE slips past the first two.
_GUARDED = {
    "no_update": "BEFORE UPDATE ON entries",
    "no_delete": "BEFORE DELETE ON entries",
    "no_replace": "BEFORE INSERT ON entries WHEN NEW.position <= (SELECT max(position) FROM entries)",
}
TRIGGERS = {
    name: f"CREATE TRIGGER {name} {event} BEGIN SELECT RAISE(ABORT, 'the log is append-only'); END"
    for name, event in _GUARDED.items()
}


def create_tables(connection: sqlite3.Connection) -> None:
    import sqlite_utils  # slow to import, and needed only once in a ledger's life

    database = sqlite_utils.Database(connection, execute_plugins=False)
    for name, columns in TABLES.items():
        database.create_table(name, dict(columns), pk=next(iter(columns)), not_null=set(columns))
    for trigger in TRIGGERS.values():
        database.execute(trigger)
    database.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    raise_version(connection, 1)


def version_of(connection: sqlite3.Connection) -> int:
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def raise_version(connection: sqlite3.Connection, version: int) -> None:
    """Increase the format version in the file's header to `version`, unless it is already that high.

    An older program then says that the format is too new, and not that the file is damaged.
    """
    if version > version_of(connection):
        connection.execute(f"PRAGMA user_version = {version:d}")


def check_version(connection: sqlite3.Connection) -> None:
    """Raise VerificationError unless the header is a ledger's, and RefusedError if its format is too new."""
    if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
        raise VerificationError("the file is not a ledger, or its header is damaged")
    if (version := version_of(connection)) > NEWEST_FORMAT:
        raise RefusedError(
            f"this ledger has format version {version}, which is newer than version {NEWEST_FORMAT}, the last that "
            "this program reads; upgrade prospective-ledger"
        )
    if version < 1:
        raise VerificationError(f"the file's header names format version {version}, which never existed")


def check_tables(connection: sqlite3.Connection) -> None:
    """Raise VerificationError unless the file has the format's tables. A view in place of one could run for ever."""
    for table, columns in TABLES.items():
        found = connection.execute(
            "SELECT c.name, upper(c.type), c.pk, c.hidden FROM sqlite_master t, pragma_table_xinfo(t.name) c "
            "WHERE t.name = ? AND t.type = 'table' AND t.rootpage > 0 ORDER BY c.cid",
            [table],
        ).fetchall()
        declared = enumerate(columns.items())
        if found != [(name.encode(), sort.encode(), place == 0, 0) for place, (name, sort) in declared]:
            raise VerificationError(f"table {table}: it is missing, or has other columns than the format's")


def check_nothing_added(connection: sqlite3.Connection) -> None:
    """Raise VerificationError on an added table, which no entry vouches for, or trigger, which could hide a write."""
    for row in connection.execute("SELECT type, name, sql FROM sqlite_master WHERE type != 'index'"):
        sort, name, sql = (text.decode(errors="replace") if isinstance(text, bytes) else "" for text in row)
        if not (name in (*TABLES, *_STATISTICS) if sort == "table" else TRIGGERS.get(name) == sql):
            raise VerificationError(f"{sort} {quoted(name)}: it is not part of the format")
