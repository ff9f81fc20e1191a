"""What a model has printed and the ledger has not yet taken. It is sent again, even after a restart.

Otherwise a server could refuse the good draws of a model with some randomness, and take a bad one.
"""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from ledger.files import created
from ledger.study.rows import Ints


class UnsentOutputs:
    """The outputs for the study with this digest, each with the keys to take from it, in a private folder."""

    def __init__(self, folder: Path, digest: str) -> None:
        self._folder, self._digest = folder, digest

    def keep(self, round_: int, keys: Ints, printed: bytes) -> None:
        """Keep an output for some keys, or with none, forget it."""
        path = self._folder / f"{self._prefix(round_)}{sha256(printed).hexdigest()[:16]}.npz"
        with suppress(OSError):  # a full disk must not cost the round
            if not len(keys):
                path.unlink()
                return
            with created(path, 0o600, replace=True) as draft, draft.open("wb") as file:
                np.savez(file, keys=keys, printed=np.frombuffer(printed, np.uint8))

    def of_round(self, round_: int) -> Iterator[tuple[Ints, bytes]]:
        for path in self._folder.glob(f"{self._prefix(round_)}*"):
            with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), path.open("rb") as file:
                kept = np.load(file)
                yield kept["keys"], kept["printed"].tobytes()

    def keep_only(self, rounds: range) -> None:
        for path in self._folder.glob("unsent-*"):
            if not path.name.startswith(tuple(map(self._prefix, rounds))):
                with suppress(OSError):
                    path.unlink()

    def _prefix(self, round_: int) -> str:
        return f"unsent-{self._digest[:16]}-{round_}-"
