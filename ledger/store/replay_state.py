"""What a replay learns of a log, and the cache that keeps it. It depends on no reader's trust.

Losing the cache costs only time.
"""

import os
from array import array
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import msgspec
from msgspec import Struct, field

from ledger import times
from ledger.entries.anchors import Anchor
from ledger.entries.base import Entry
from ledger.files import created, make_private, try_load, try_save
from ledger.times import DAY, MINUTE, show_duration
from ledger.tlog.note import VerifierKey

CLOCK_TOLERANCE = MINUTE
REREAD_EVERY, ALWAYS_REREAD_BYTES = DAY, 10**7
# Increase this when a check is added or mended, or a row's faults change, so that no earlier cache is believed.
_EDITION = b"2"
if TYPE_CHECKING:
    Numbers = array[int]
else:
    Numbers = array
T = TypeVar("T")
_numbers = partial(array, "q")


class ReplayState(Struct):
    """What a replay has learned from the first `size` entries of a log."""

    size: int = 0
    page_ends: Numbers = field(default_factory=_numbers)  # the position after each page
    page_digests: list[bytes] = []  # of each page's rows, byte for byte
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
    """What this machine has learned of each log. A damaged file loads as None, and a failed save is ignored."""

    def __init__(self, home: Path) -> None:
        self._folder = home / "verified"

    def load(self, log: VerifierKey) -> ReplayState | None:
        return self.load_part(log, "tally", ReplayState)

    def store(self, log: VerifierKey, replay_state: ReplayState, bytes_replayed: int) -> None:
        """Save a replay, unless what it added is quicker to replay again than a long log's state is to save."""
        if 2 * bytes_replayed > replay_state.size:
            self.store_part(log, "tally", replay_state)

    def load_part(self, log: VerifierKey, name: str, shape: type[T]) -> T | None:
        with suppress(OSError, msgspec.DecodeError):
            stored = memoryview(self._path(log, name).read_bytes())
            if stored[:32] == _checksum(log, stored[32:]):
                return msgspec.msgpack.decode(stored[32:], type=shape, ext_hook=_unpacked, dec_hook=lambda _, x: x)
        return None

    def store_part(self, log: VerifierKey, name: str, value: object) -> None:
        encoded = msgspec.msgpack.encode(value, enc_hook=lambda numbers: msgspec.msgpack.Ext(0, numbers.tobytes()))
        with suppress(OSError):
            make_private(self._folder.parent, self._folder)
            with created(self._path(log, name), 0o600, replace=True) as draft, draft.open("wb") as file:
                file.writelines([_checksum(log, encoded), encoded])

    def discard(self, log: VerifierKey) -> None:
        for path in self._folder.glob(self._path(log, "*").name):
            path.unlink(missing_ok=True)

    def note_whole(self, file: Path, *, is_whole: bool) -> None:
        """Record that every row of a file was read just now and found sound, or that the file has a fault."""
        with suppress(OSError):
            if not is_whole:
                self._mark(file).unlink(missing_ok=True)
            elif file.stat().st_size > ALWAYS_REREAD_BYTES:
                try_save(self._mark(file), times.now())

    def was_whole_lately(self, file: Path) -> bool:
        """Return whether this very file is large, was read whole within a day, and has shown no fault since."""
        with suppress(OSError):
            # Where a mark cannot be removed, it may have outlived a fault.
            if file.stat().st_size > ALWAYS_REREAD_BYTES and os.access(self._folder, os.W_OK):
                read_at = try_load(self._mark(file), int)
                return read_at is not None and 0 <= times.now() - read_at < REREAD_EVERY
        return False

    def _mark(self, file: Path) -> Path:
        place = b"%d %b" % (file.stat().st_ino, os.fsencode(file.resolve()))
        return self._folder / f"{sha256(place).hexdigest()[:32]}.whole"

    def _path(self, log: VerifierKey, name: str) -> Path:
        return self._folder / f"{log.key.hex()}.{name}"


def _unpacked(code: int, data: memoryview) -> Numbers:
    numbers = _numbers()
    numbers.frombytes(data)
    return numbers


def _checksum(log: VerifierKey, encoded: bytes | memoryview) -> bytes:
    digest = sha256(_EDITION + log.text.encode())
    digest.update(encoded)
    return digest.digest()
