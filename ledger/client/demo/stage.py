"""The demo's folder, and the commands that are shown and run in it."""

import csv
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import chain, count
from pathlib import Path
from typing import Literal

from ledger.errors import RefusedError, UnavailableError

Narrator = Callable[[Literal["comment", "command", "output"], str], None]
_HOME = "private"


def print_plainly(kind: str, text: str) -> None:
    print({"comment": f"\n# {text}\n", "command": f"$ {text}\n"}.get(kind, text), end="", flush=True)


class Stage:
    def __init__(self, folder: Path | None, narrate: Narrator) -> None:
        if folder is None:
            names = (Path(f"ledger-demo-{number}" if number > 1 else "ledger-demo") for number in count(1))
            folder = next(name for name in names if not name.exists())
        elif folder.exists() and any(folder.iterdir()):
            raise RefusedError(f"{folder} is not empty; name a new folder for the demo")
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._narrate = folder, narrate
        # The user's own ledger and keys are never touched.
        self._environment = {name: value for name, value in os.environ.items() if name != "LEDGER_KEY"}
        self._environment |= {"LEDGER": "ledger.db", "LEDGER_HOME": _HOME}

    def enter(self) -> None:
        self.show(f"cd {shlex.quote(str(self.folder))}")
        no_key = " LEDGER_KEY=" if "LEDGER_KEY" in os.environ else ""
        self.show(f"export LEDGER=ledger.db LEDGER_HOME={_HOME}{no_key}")

    def say(self, text: str) -> None:
        self._narrate("comment", text)

    def show(self, command: str) -> None:
        self._narrate("command", command)

    def run(self, *arguments: str, expect: int = 0) -> str:
        self.show(shlex.join(["ledger", *arguments]))
        # -P keeps the working folder off the import path.
        command = [sys.executable, "-P", "-m", "ledger.cli", *arguments]
        done = subprocess.run(command, cwd=self.folder, env=self._environment, stdout=subprocess.PIPE, text=True)
        self._narrate("output", done.stdout)
        if (code := done.returncode) != expect:
            raise UnavailableError(f"the demo stopped, because that command exited {code} and not {expect}")
        return done.stdout

    def write_csv(self, name: str, records: Iterable[Mapping[str, object]]) -> None:
        with (self.folder / name).open("w", newline="", encoding="utf-8") as file:
            rows = iter(records)
            first = next(rows)
            writer = csv.DictWriter(file, list(first), lineterminator="\n")
            writer.writeheader()
            writer.writerows(chain([first], rows))
