"""What a model has printed and the ledger has not yet taken. It is sent again, even after a restart.

Otherwise a server could refuse the good draws of a model with some randomness, and take a bad one.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ledger.files import created
from ledger.study.rows import Ints


class UnsentOutputs:
    """One output for each round of the study with this digest, in files of a private folder."""

    def __init__(self, folder: Path, digest: str) -> None:
        self._folder, self._digest = folder, digest

    def keep(self, round_: int, keys: Ints, printed: bytes) -> None:
        """Keep an output for some keys, or with none, forget it."""
        with suppress(OSError):  # a full disk must not cost the round
            if not len(keys):
                self._path(round_).unlink()
                return
            with created(self._path(round_), 0o600, replace=True) as draft, draft.open("wb") as file:
                np.savez(file, keys=keys, printed=np.frombuffer(printed, np.uint8))

    def find(self, round_: int) -> tuple[Ints, bytes] | None:
        """Return the keys that may be taken from a round's output, and that output."""
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), self._path(round_).open("rb") as file:
            kept = np.load(file)
            return kept["keys"], kept["printed"].tobytes()
        return None

    def keep_only(self, rounds: Iterable[int]) -> None:
        for path in {*self._folder.glob("unsent-*.npz")}.difference(map(self._path, rounds)):
            with suppress(OSError):
                path.unlink()

    def _path(self, round_: int) -> Path:
        return self._folder / f"unsent-{self._digest[:16]}-{round_}.npz"
