"""Run a command on copies of the current folder, and kill -9 each run one step later than the last.

Usage: kill_at_each_step.py COPIES COMMAND... The last copy is that of the run that finished.
A step is an SQL statement other than a query, a change to a folder, or the closing of a database.
"""

import os
import shutil
import signal
import sqlite3
import sys
from itertools import count
from pathlib import Path

import sqlite_utils  # noqa: F401

from ledger.cli.group import main
from ledger.store.database import Database

FOLDER_EVENTS = ("os.mkdir", "os.link", "os.remove", "os.rename", "sqlite3.connect")


def die_at(fatal):
    steps = count()

    def step(counts=True):
        if counts and next(steps) == fatal:
            os.kill(os.getpid(), signal.SIGKILL)

    class Doomed(Database):
        def __init__(self, *args, **options):
            super().__init__(*args, **options)
            self.set_trace_callback(lambda sql: step(not sql.lower().lstrip().startswith(("select", "--"))))

        def close(self):
            step()
            super().close()

    connect = sqlite3.connect
    sqlite3.connect = lambda *args, **options: connect(*args, **options | {"factory": Doomed})
    sys.addaudithook(lambda event, _: step(event in FOLDER_EVENTS))


if __name__ == "__main__":
    copies, *command = sys.argv[1:]
    main.get_command(None, command[0])  # import once, not in every child
    for number in count():
        folder = shutil.copytree(".", Path(copies) / f"{number:03}")
        if not os.fork():
            os.chdir(folder)
            die_at(number)
            with Path("printed.txt").open("w", buffering=1) as sys.stdout:
                main(command)
        if (code := os.waitstatus_to_exitcode(os.wait()[1])) != -signal.SIGKILL:
            sys.exit(code)
