"""The cache that spares `status` from reading a long study's entries again.

It keeps the logged outcomes, and of each commit its keys and flaws but no value, so no score can rest on it. Times and
proofs are not kept, and are worked out anew at each reading. Losing the cache costs only time.
"""

from collections.abc import Mapping
from hashlib import sha256

import numpy as np
from msgspec import Struct

from ledger.entries.design import Design
from ledger.study.commits import LOGGED, CommitReader, Commits, Logbook
from ledger.study.outcomes import Logged, study_values
from ledger.study.rows import Column, Rows
from ledger.trust.reader import TrustedLog

WORTH_SAVING = 200  # entries read; and one in 500 of a long study's, or they are quicker to read than to save
_MOST_VALUES_AN_ENTRY = 100  # larger entries of outcomes are as quick to read as the cache, and far smaller


class _Packed(Struct, array_like=True):
    """An array, in the narrowest type that holds it."""

    dtype: str
    stored_as: str
    data: memoryview

    @classmethod
    def of(cls, column: Column) -> "_Packed":
        narrow = column
        if column.dtype.kind == "i" and column.min(initial=0) >= 0:
            narrow = column.astype(np.min_scalar_type(column.max(initial=0)))
        return cls(
            column.dtype.str, narrow.dtype.str, narrow.ravel().data.cast("B") if narrow.size else memoryview(b"")
        )

    def column(self) -> Column:
        return np.frombuffer(self.data, self.stored_as).astype(self.dtype)


class _Saved(Struct):
    """Columns that were read from the first `size` entries of a log, which have this `root`."""

    size: int
    root: bytes
    columns: dict[str, _Packed]
    secret_ids: dict[str, tuple[str, ...]] = {}


class Outline:
    """Reads a study's commits and outcomes, and of the log only the entries that the cache does not cover."""

    def __init__(self, trusted: TrustedLog, design: Design) -> None:
        self._cache, self._verified, self._design = trusted.cache, trusted.verified, design

    def commits(self, size: int) -> Logbook:
        """Return the outlined commits among the first `size` entries."""
        saved = self._load("commits", size)
        earlier = (_logbook(saved), saved.size) if saved else None
        found = (reader := CommitReader(self._verified, self._design, size, earlier, outlined=True)).finish()
        if len(reader.positions) >= max(WORTH_SAVING, sum(map(len, found.commits.values())) // 500):
            columns: dict[str, Column] = {
                f"openings {model} {secret}": each for (model, secret), each in found.openings.items()
            }
            for model, each in found.commits.items():
                columns |= {f"{name} {model}": getattr(each, name) for name in (*LOGGED, "flaws")}
                columns |= {f"keys {model}": each.rows.keys, f"marks {model}": each.rows.marks}
            self._store("commits", size, columns, {model: each.secret_ids for model, each in found.commits.items()})
        return found

    def values(self, design: Design) -> Logged:
        """Return `study_values` for the study, or for its design on a second source."""
        part, size = f"values of {design.dataset}", self._verified.checkpoint.size
        saved = self._load(part, size)
        found = new = study_values(self._verified, design, saved.size if saved else 0)
        if saved:
            found = Logged.joined([Logged._make(saved.columns[name].column() for name in Logged._fields), new])
        read = np.count_nonzero(np.diff(new.entries, prepend=0))
        if read >= WORTH_SAVING and len(new.entries) <= _MOST_VALUES_AN_ENTRY * read:
            self._store(part, size, found._asdict(), {})
        return found

    def _load(self, part: str, most: int) -> _Saved | None:
        saved = self._cache.load_part(self._verified.log, self._name(part), _Saved)
        is_prefix = saved and saved.size <= most and saved.root == self._verified.replay.root_at(saved.size)
        return saved if is_prefix else None

    def _store(self, part: str, size: int, columns: Mapping[str, Column], ids: dict[str, tuple[str, ...]]) -> None:
        packed = {name: _Packed.of(column) for name, column in columns.items()}
        saved = _Saved(size, self._verified.replay.root_at(size), packed, ids)
        self._cache.store_part(self._verified.log, self._name(part), saved)

    def _name(self, part: str) -> str:
        return f"{sha256(f'{self._design.sha256} {part}'.encode()).hexdigest()[:32]}.outline"


def _logbook(saved: _Saved) -> Logbook:
    found, columns = Logbook({}, {}), {name: each.column() for name, each in saved.columns.items()}
    for model, ids in saved.secret_ids.items():
        keys, marks, flaws = (columns[f"{name} {model}"] for name in ("keys", "marks", "flaws"))
        rows, logged = Rows(keys, marks, np.zeros((len(keys), 0)), {}), {x: columns[f"{x} {model}"] for x in LOGGED}
        found.commits[model] = Commits.undated(model, rows, ids, flaws, logged)
        for secret in ids:
            if (openings := columns.get(f"openings {model} {secret}")) is not None:
                found.openings[model, secret] = openings.reshape(-1, 2)
    return found
