"""Backups of a ledger, and the rollbacks and forks that they allow."""

import sqlite3
from contextlib import closing

from support.desk import Desk


def copy_database(source, target):
    with closing(sqlite3.connect(source)) as old, closing(sqlite3.connect(target)) as new:
        old.backup(new)
    return target


def back_up(desk):
    """Returns a function that puts the ledger back as it is now."""
    backup = copy_database(desk.path, desk.folder / "backup.db")
    return lambda: copy_database(backup, desk.path)


def stranger(desk, name="stranger"):
    """A desk with an empty folder and home."""
    (desk.folder / name).mkdir()
    return Desk(desk.folder / name)


def said(result):
    """A command's notes, unwrapped."""
    return " ".join(result.stderr.split())
