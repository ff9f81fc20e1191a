"""The outcomes that a model may read, kept between rounds so that only new entries are fetched."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, cast
from zipfile import BadZipFile

import numpy as np

from ledger.client.drafts import View
from ledger.client.replicas import FileSource
from ledger.client.server_view import ServerView
from ledger.entries.base import Entry
from ledger.entries.datasets import DATASETS
from ledger.entries.design import Design
from ledger.entries.outcomes import SERIES, Series
from ledger.entries.state import State
from ledger.errors import VerificationError
from ledger.files import created
from ledger.store.snapshot import Snapshot
from ledger.study.outcomes import Logged, read_logged
from ledger.study.rows import Flags, Ints
from ledger.times import END_OF_TIME, FIRST_INSTANT, HOUR


class _Part(NamedTuple):
    """A view that yields only the entries at some positions."""

    view: View
    positions: range

    @property
    def state(self) -> State:
        return self.view.state

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]:
        return self.view.entries([each for each in positions if each in self.positions])


class KnownOutcomes:
    """The newest value of a study's series at each tick, in `logged` by time and then by series."""

    def __init__(self, design: Design, path: Path) -> None:
        self._design, self._path = design, path
        self.logged, self._last, self._mark = Logged.nothing(), 0, ""
        with suppress(OSError, ValueError, KeyError, EOFError, BadZipFile), path.open("rb") as file:
            kept = np.load(file)
            found = Logged._make(kept[name] for name in Logged._fields), int(kept["last"]), str(kept["mark"])
            self.logged, self._last, self._mark = found

    def catch_up(self, view: View) -> None:
        design, state = self._design, view.state
        if self._last and not self._is_part_of(view):
            self.logged, self._last = Logged.nothing(), 0
        record = DATASETS.get(state, design.dataset) or SERIES.get(state, design.dataset)
        if not record or record.entry <= self._last:
            return
        if record.entry >= view.checkpoint.size:  # or no later entry would ever be read
            raise VerificationError(f"table state: {design.dataset} has a newer entry than the log")
        hours = Series(state, design.dataset).cells.span()
        span = (hours.start * HOUR, hours.stop * HOUR) if hours else (FIRST_INSTANT, END_OF_TIME)
        unread = _Part(view, range(self._last + 1, record.entry + 1))
        new = read_logged(unread, design.dataset, design.keys.series, *span)
        new = new.take(design.calendar.has(new.instants) & design.target.can_score(new.values))
        parts = [self.logged, new]
        both = Logged(*map(np.concatenate, zip(*parts, strict=True)))
        order = np.lexsort((both.entries, both.series_places, both.instants))
        both, is_newest = Logged._make(column[order] for column in both), np.ones(len(order), bool)
        is_newest[:-1] = (np.diff(both.instants) != 0) | (np.diff(both.series_places) != 0)
        self.logged, self._last, self._mark = both.take(is_newest), record.entry, self._mark_of(view.checkpoint.note)
        with suppress(OSError), created(self._path, 0o600, replace=True) as draft, draft.open("wb") as file:
            np.savez(file, last=self._last, mark=self._mark, **self.logged._asdict())

    def through(self, tick: int) -> Logged:
        return self.logged.take(self.logged.instants <= self._design.calendar.instant(tick))

    def series_at(self, tick: int) -> Ints:
        """Return the places of the series that have a value at a tick."""
        return np.asarray(self.logged.series_places[self.logged.instants == self._design.calendar.instant(tick)])

    def has_arrived(self, tick: int, wanted: Flags) -> bool:
        """Tell whether the `wanted` series have a value at a tick. One that also lacks the tick before is excused."""
        before, now = (np.isin(np.flatnonzero(wanted), self.series_at(each)) for each in (tick - 1, tick))
        return bool(now.any() and (now | ~before).all())

    def _mark_of(self, note: bytes) -> str:
        return f"{self._design.sha256} {note.decode()}"

    def _is_part_of(self, view: View) -> bool:
        """Whether the log extends the one that was read. That may have been a fork, or lost entries in a restore."""
        if self._mark != self._mark_of(note := self._mark.partition(" ")[2].encode()):
            return False
        try:
            if note != view.checkpoint.note:
                source = view if isinstance(view, ServerView) else FileSource(cast(Snapshot, view))
                source.hold_to(note, "the runner's checkpoint", "")
        except VerificationError:
            return False
        return True
