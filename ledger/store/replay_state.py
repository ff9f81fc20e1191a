"""What a replay learns of a log, and the cache that keeps it. It depends on no reader's trust.

Losing the cache costs only time.
"""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct, field

from ledger.entries.anchors import Anchor
from ledger.entries.base import Entry
from ledger.files import created, make_private
from ledger.times import MINUTE, show_duration
from ledger.tlog.note import VerifierKey

CLOCK_TOLERANCE = MINUTE
# Increase this when a check is added or mended, so that no cache from before then is believed.
_EDITION = b"1"
if TYPE_CHECKING:
    Numbers = array[int]
else:
    Numbers = array
_numbers = partial(array, "q")


class ReplayState(Struct):
    """What a replay has learned from the first `size` entries of a log."""

    size: int = 0
    digest: bytes = b""  # of those entries' rows, byte for byte
    format: int = 1
    state: dict[str, bytes] = {}
    times: Numbers = field(default_factory=_numbers)
    positions: dict[str, Numbers] = {}  # the positions of the entries of each kind
    anchored: Numbers = field(default_factory=_numbers)  # the size that each anchor covers
    cosigned: dict[str, tuple[Numbers, Numbers]] = {}  # by witness: the places in `anchored` that it cosigned, and when
    cosigned_size: int = 0
    with_tokens: Numbers = field(default_factory=_numbers)  # the positions of the anchors that hold timestamps
    tokens: int = 0
    contradictions: int = 0  # log times that are more than a minute from what a cosignature allows
    first_contradiction: str = ""

    def add(self, entry: Entry) -> None:
        leaf, body = entry
        self.size += 1
        self.times.append(leaf.time)
        if leaf.kind not in self.positions:
            self.positions[leaf.kind] = _numbers()
        self.positions[leaf.kind].append(leaf.index)
        if leaf.format > self.format:
            self.format = leaf.format
        if isinstance(body, Anchor):
            self._add_anchor(body)

    def _add_anchor(self, anchor: Anchor) -> None:
        for witness, instant in anchor.cosigned.items():
            places, instants = self.cosigned.setdefault(witness.text, (_numbers(), _numbers()))
            places.append(len(self.anchored))
            instants.append(instant)
            self.cosigned_size = max(self.cosigned_size, anchor.size)
        self.anchored.append(anchor.size)
        if anchor.tokens:
            self.with_tokens.append(anchor.position)
            self.tokens += len(anchor.tokens)
        for problem in self._contradicting(anchor):
            self.contradictions += 1
            self.first_contradiction = self.first_contradiction or problem

    def _contradicting(self, anchor: Anchor) -> Iterator[str]:
        for witness, instant in anchor.cosigned.items():
            if (ahead := self.times[anchor.size - 1] - instant) > CLOCK_TOLERANCE:
                yield f"entry {anchor.size - 1} is dated {show_duration(ahead)} after {witness.name} cosigned it"
            elif (behind := instant - self.times[anchor.position]) > CLOCK_TOLERANCE:
                yield (
                    f"entry {anchor.position} is dated {show_duration(behind)} before {witness.name} made the "
                    "cosignature that it holds"
                )


class ReplayCache:
    """One saved `ReplayState` for each log. An absent or damaged file loads as None, and a failed save is ignored."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "verified"

    def load(self, log: VerifierKey) -> ReplayState | None:
        with suppress(OSError, msgspec.DecodeError):
            stored = memoryview(self._path(log).read_bytes())
            if stored[:32] == _checksum(log, stored[32:]):
                return msgspec.msgpack.decode(stored[32:], type=ReplayState, dec_hook=lambda _, data: array("q", data))
        return None

    def store(self, log: VerifierKey, replay_state: ReplayState) -> None:
        encoded = msgspec.msgpack.encode(replay_state, enc_hook=array.tobytes)
        with suppress(OSError):
            make_private(self._folder.parent, self._folder)
            with created(self._path(log), 0o600, replace=True) as draft, draft.open("wb") as file:
                file.writelines([_checksum(log, encoded), encoded])

    def discard(self, log: VerifierKey) -> None:
        self._path(log).unlink(missing_ok=True)

    def _path(self, log: VerifierKey) -> Path:
        return self._folder / f"{log.key.hex()}.tally"


def _checksum(log: VerifierKey, encoded: bytes | memoryview) -> bytes:
    digest = sha256(_EDITION + log.text.encode())
    digest.update(encoded)
    return digest.digest()
