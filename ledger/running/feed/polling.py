"""One poll of a source: what to ask for, what to log of the answer, and what the ledger still lacks."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from ledger import times
from ledger.client.access import Access
from ledger.entries.design import DOMAINS
from ledger.entries.terms_v3 import LISTED, microseconds
from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct
from ledger.ingest.observed import Observed
from ledger.ingest.revisions import context_of
from ledger.ingest.screening import Screened, screen
from ledger.running.feed.sources import WHOLE, FeedSource
from ledger.running.feed.targets import Target
from ledger.store.snapshot import Snapshot
from ledger.study.outcomes import Logged, read_logged
from ledger.study.rows import Ints
from ledger.times import DAY, END_OF_TIME, FIRST_INSTANT, SECOND, show_instant
from ledger.urls import without_words_of
from ledger.wording import counted

HISTORY = 9000  # ticks with which a series starts; an hourly study takes a year
LONGEST_HISTORY = 3653 * DAY
RECENT = 200  # ticks that are asked for again, for corrections and late values; one page at the usual exchanges
SECOND_READING = 30 * SECOND  # after the first, so that a cache or a glitch has had time to pass
Doubted = dict[str, tuple[float, int]]  # by time and series, a value and when it was first read


class FeedMemory(msgspec.Struct):
    """What a feed remembers. The ledger says what is logged, so losing this costs only requests."""

    settings: str = ""  # their digest, since another source may have what this one lacked
    asked: dict[str, int] = {}  # by part, the instant before which nothing more is asked for
    told: dict[str, int] = {}  # by part, the instant up to which gaps have been reported
    logged: tuple[int, bytes] | None = None  # the position and hash of its newest entry
    series: set[str] = set()  # those that its tables have held, since other feeds may share the dataset
    held: Doubted = {}
    not_before: int = 0
    has_worked: bool = False


@dataclass
class Findings:
    """Troubles by name. `events` happen once, and `conditions` last for as long as polls find them."""

    events: dict[str, str] = field(default_factory=dict)
    conditions: dict[str, str] = field(default_factory=dict)
    is_behind: bool = False  # the newest tick that has ended still lacks a value


@dataclass
class Poller:
    """Compares a source with the ledger, and logs what is new.

    It reads the ledger from a file, which for a server is the verified replica, so no revision can be hidden.
    """

    access: Access
    source: FeedSource
    target: Target
    first: int | None  # the earliest instant that the user wants
    memory: FeedMemory
    report: Callable[[str], None]
    meanwhile: Callable[[], None]
    found: Findings = field(default_factory=Findings)
    _waits_at: int = END_OF_TIME  # in this poll, the first new value that is held back

    @property
    def step(self) -> int:
        return DAY if self.target.step == LISTED else microseconds(self.target.step or "1h")

    @property
    def patience(self) -> int:
        """How long after a first reading a second one counts."""
        return min(SECOND_READING, self.step // 6)

    def poll(self) -> None:
        """Log what the source has that is new. Whatever was read before a failure is logged too."""
        with self.access.snapshot() as log:
            self.target.prepare(log.state, self.access.member_in(log.state, "oracle"))
            newest = self.target.newest(log.state)
            if (mine := self.memory.logged) and not _holds(log, *mine):  # the ledger was restored, and lost some
                self.memory.asked, self.memory.logged = {}, None
            since = {part: self._since(log, part, newest) for part in self.source.parts}
        may_be_late = self.source.has_pages and newest is not None and not self.memory.asked
        cursor, read_before, held, self._waits_at = since, FIRST_INSTANT, Doubted(), END_OF_TIME
        while True:
            # A table may name a bar by its open, which is a step before the tick.
            reading = self.source.read({x: at - self.step for x, at in cursor.items()}, self.step, self.meanwhile)
            last = FIRST_INSTANT
            if isinstance(reading.failure, RefusedError) and newest is None:  # so a typing mistake starts no dataset
                raise reading.failure
            try:
                if (table := self.target.read(reading)) is not None:
                    is_late, may_be_late = may_be_late and (own := self._own_since(table)) < since[WHOLE], False
                    if is_late:
                        cursor = {WHOLE: own}
                        continue
                    self._take(table, reading.taken_at, newest, held)
                    last = int(table.instants[-1])
            except RefusedError as error:  # which may quote an error page that repeats the request
                raise RefusedError(f"{self.source.name}: {without_words_of(self.source.secret, str(error))}") from None
            if reading.failure:
                raise reading.failure
            if not (self.source.has_pages and read_before < last <= reading.taken_at - self.step):
                break
            cursor, read_before = {WHOLE: last}, last
        self.memory.held, self.memory.has_worked = held, True
        with self.access.snapshot() as log:
            self._review(log, since, newest)

    def _since(self, log: Snapshot, part: str, newest: int | None) -> int:
        """Return the first instant to ask for: that of the first gap not yet asked for, or else a recent one."""
        if newest is not None and part in self.memory.asked:
            return self._wanted(min(self.memory.asked[part], newest - RECENT * self.step))
        return self._first_lacking(self._instants(log, part, FIRST_INSTANT))

    def _own_since(self, table: Observed) -> int:
        """Return it for a table's own series, which may lag behind those that another feed has kept current."""
        with self.access.snapshot() as log:
            logged = read_logged(log, self.target.name, table.series, FIRST_INSTANT, times.now())
        order = np.lexsort((logged.instants, logged.series_places))
        starts = np.searchsorted(logged.series_places[order], np.arange(1, len(table.series)))
        return min(map(self._first_lacking, np.split(logged.instants[order], starts)))

    def _first_lacking(self, instants: Ints) -> int:
        start = times.now() - min(HISTORY * self.step, LONGEST_HISTORY) if self.first is None else self.first
        if not len(instants) or (self.first is not None and self.first <= instants[0] - self.step):
            return start
        gaps = [before for before, after in self._gaps(instants) if after > start]
        return self._wanted(min([*gaps, int(instants[-1]) - RECENT * self.step]))

    def _wanted(self, since: int) -> int:
        return max(since, FIRST_INSTANT + self.step if self.first is None else self.first)

    def _take(self, table: Observed, taken_at: int, newest: int | None, held: Doubted) -> None:
        """Log a table's news, except for what it adds to `held`."""
        memory, recent = self.memory, RECENT * self.step
        reached = {part: int(at[-1]) for part in self.source.parts if len(at := _instants_of(table, part))}
        table, memory.series = self._possible(table, newest), memory.series.union(table.series)
        if not len(table):
            return
        is_new, is_correction, doubts = self._screen(table)
        # Prices are not revised after days, so an old one that differs came from another source.
        is_left = is_correction & (table.are_closes & (table.instants < (newest or 0) - recent))
        for row in (row for row in doubts if not is_left[row]):
            place, value = f"{table.instants[row]} {table.series[table.series_places[row]]}", float(table.values[row])
            first, first_at = memory.held.get(place, (None, taken_at))
            if first != value or taken_at - first_at < self.patience:
                if first != value and not held:
                    self.report(f"Held back until a second reading agrees: {doubts[row]}.")
                if first not in (None, value):
                    self.found.conditions["held"] = f"Two readings disagree, so it is still held back: {doubts[row]}."
                if is_new[row]:
                    self._waits_at = min(self._waits_at, int(table.instants[row]))
                held[place], is_left[row] = (value, first_at if first == value else taken_at), True
        memory.held = memory.held | held
        # Otherwise an operator could take all but the leaps of a backlog, and then shut the feed out.
        is_left |= is_new & (table.instants > self._waits_at)
        if ((is_new | is_correction) & ~is_left).any():
            self._log(table.take(~is_left), table.take(is_correction & ~is_left))
        oldest_held = min((int(place.partition(" ")[0]) for place in held), default=END_OF_TIME)
        memory.asked |= {part: min(at - recent, oldest_held) for part, at in reached.items()}

    def _possible(self, table: Observed, newest: int | None) -> Observed:
        """Leave out what the user does not want, and what the ledger would refuse."""
        if self.first is not None:
            table = table.take(table.instants >= self.first)
        domain = DOMAINS[self.target.domain]
        admitted = domain.admits(table.values)
        for row in np.flatnonzero(~admitted & (table.instants > (newest or FIRST_INSTANT)))[:1].tolist():
            self.found.conditions["impossible"] = (
                f"The value {table.values[row]:g} of {table.show(row)} is not {domain.values.words}, and was left out."
            )
        if table.unclear and max(table.unclear) > (newest or FIRST_INSTANT):
            self.found.conditions["unclear"] = f"Two rows disagree at {show_instant(max(table.unclear))}."
        return replace(table.take(admitted), unclear=())

    def _screen(self, table: Observed) -> Screened:
        margin, name, logged = context_of(self.step), self.target.name, Logged.nothing()
        with self.access.snapshot() as log:
            if (newest := self.target.newest(log.state)) is not None:
                first = min(int(table.instants[0]), newest) - margin
                logged = read_logged(log, name, table.series, first, int(table.instants[-1]) + margin)
        return screen(table, logged, self.step, can_revert=self.target.can_revert)

    def _log(self, table: Observed, corrections: Observed) -> None:
        """The entry holds only what is new, but the checks of a draft read the whole table."""
        landed = self.target.log(table)
        self.memory.logged = landed.index, landed.leaf_hash
        self.report(f"Entry {landed.index}: {landed.summary}.")
        for note in landed.notes:
            if not note.startswith("Left out"):  # as it is at every poll
                self.report(note)
        if landed.attention:
            self.found.events["entry"] = " ".join(landed.attention)
        if len(corrections) and not self.target.can_revert:
            self.found.events["revised"] = (
                f"The source changed {counted(len(corrections), 'close')}, first of {corrections.show(0)}. Under "
                "protocol versions 1 and 2, the first close still stands."
            )

    def _review(self, log: Snapshot, since: dict[str, int], newest: int | None) -> None:
        """Say which gaps the source could not fill, and whether it has fallen behind."""
        name, terms, told = self.target.name, self.target.calendar, self.memory.told
        if not terms or not self.target.series(log.state):
            self.found.is_behind = True
            self.found.conditions["stale"] = f"Nothing is logged yet, as {self.source.name} has given no value."
            return
        if terms.step == LISTED:  # only a study knows its ticks
            return
        calendar = terms.calendar()
        due = calendar.ended_by(times.now())
        previous, latest = calendar.instant(due - 1), calendar.instant(due)
        logged = read_logged(log, name, self.target.series(log.state), previous, latest)
        had, has = ({*logged.series_places[logged.instants == at].tolist()} for at in (previous, latest))
        self.found.is_behind = not had <= has
        for part in self.source.parts:
            what, instants = part or name, self._instants(log, part, since[part] - self.step)
            last = int(instants[-1]) if len(instants) else FIRST_INSTANT
            self.found.is_behind |= last < latest
            if last < previous:
                lacking = calendar.show(max(calendar.tick_at(max(last, since[part])) + 1, 0))
                self.found.conditions[f"stale {what}"] = f"{what} has had no value from {lacking} on."
            if self.memory.held or not len(instants):
                continue
            if newest is None and instants[0] > since[part] + 2 * self.step and part != WHOLE:
                self.report(f"{self.source.name} has nothing of {what} before {show_instant(instants[0])}.")
            if gaps := [gap for gap in self._gaps(instants) if gap[1] > told.get(part, FIRST_INSTANT)]:
                ticks = [range(calendar.tick_at(before) + 1, calendar.tick_at(after)) for before, after in gaps]
                text = (
                    f"{what} lacks {counted(sum(map(len, ticks)), 'tick')} that {self.source.name} does not have, "
                    f"the last from {calendar.show(ticks[-1][0])} to {calendar.show(ticks[-1][-1])}. Fill the gap from "
                    "elsewhere with `ledger outcomes add`."
                )
                if gaps[-1][1] > told.get(part, newest or END_OF_TIME):
                    self.found.events[f"gap {what}"] = text
                else:
                    self.report(text)
            told[part] = last

    def _instants(self, log: Snapshot, part: str, first: int) -> Ints:
        """Return the instants from `first` on at which a part has a logged value."""
        if (newest := self.target.newest(log.state)) is None or newest < first:
            return np.zeros(0, np.int64)
        series = (part,) if part else sorted(self.memory.series) or self.target.series(log.state)
        return distinct(read_logged(log, self.target.name, series, first, newest).instants)

    def _gaps(self, instants: Ints) -> list[tuple[int, int]]:
        """Return the instants on either side of each gap."""
        places = np.flatnonzero(np.diff(instants) > 1.5 * self.step) if self.target.step != LISTED else ()
        return [(int(instants[place]), int(instants[place + 1])) for place in places]


def _holds(log: Snapshot, position: int, leaf_hash: bytes) -> bool:
    return position < log.checkpoint.size and log.proven_leaf_hash(position) == leaf_hash


def _instants_of(table: Observed, part: str) -> Ints:
    return table.take(np.array([part in (name, WHOLE) for name in table.series])[table.series_places]).instants
