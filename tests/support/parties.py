"""Processes of the installed command that share a clock, which a test can put forward."""

import os
import sys
from pathlib import Path

from ledger.times import now

# Python imports this at the start of every process, those of models and feeds too.
_SITECUSTOMIZE = """
import pathlib, time
real, file = time.time_ns, pathlib.Path(__file__).with_name("ahead")
time.time_ns = lambda: real() + 1000 * int(file.read_text())
"""


class SharedClock:
    def __init__(self, folder):
        self._file = folder / "ahead"
        (folder / "sitecustomize.py").write_text(_SITECUSTOMIZE)
        self._file.write_text("0")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("LEDGER")}
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        self.env = inherited | {"PATH": path, "PYTHONPATH": str(folder)}

    def skip_to(self, instant):
        (draft := self._file.with_suffix(".new")).write_text(str(max(instant - now(), int(self._file.read_text()))))
        draft.replace(self._file)
