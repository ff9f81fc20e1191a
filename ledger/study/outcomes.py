"""The logged values of a study's series, and which of them stand."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Literal, NamedTuple, Protocol

import numpy as np

from ledger.entries.base import Entry
from ledger.entries.datasets import DATASETS, Observations, observation_positions
from ledger.entries.design import Design
from ledger.entries.outcomes import Closes, Outcomes, Series
from ledger.entries.state import State
from ledger.entries.studies import STUDIES
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import HOUR

_ENTRIES_AT_ONCE = 100  # since a feed logs a value or two in each
Clock = Callable[[Ints], Ints]  # dates entries
Vintage = Literal["first", "latest"]  # the values that stand, or the newest that were logged


class Log(Protocol):
    """A verified log, or a client's view of one."""

    @property
    def state(self) -> State: ...

    def entries(self, positions: Sequence[int]) -> Iterator[Entry]: ...


class Logged(NamedTuple):
    """Values as they were logged, oldest entry first. Each array has an item for each value."""

    instants: Ints
    series_places: Ints
    values: Floats
    entries: Ints
    logged_at: Ints

    def take(self, which: Flags | slice) -> "Logged":
        return Logged._make(column[which] for column in self)

    @classmethod
    def joined(cls, parts: Sequence["Logged"]) -> "Logged":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def nothing(cls) -> "Logged":
        return cls(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0), *np.zeros((2, 0), np.int64))


def read_logged(log: Log, dataset: str, series: Sequence[str], first: int, last: int, since: int = 0) -> Logged:
    """Return every value of some series that is named by an instant from `first` to `last`, from the entry `since` on.

    A series of hourly closes from formats 1 and 2 is read as a dataset that holds only itself.
    """
    places, parts = {name: place for place, name in enumerate(series)}, [Logged.nothing()]
    if not DATASETS.get(log.state, dataset):
        hours = range(max(first // HOUR, 0), last // HOUR + 1)
        writers = Series(log.state, dataset).cells.writers(hours.start, len(hours))
        closes = [
            (hour * HOUR, 0, close, leaf.index, leaf.time)
            for leaf, body in log.entries(writers[bisect_left(writers, since) :])
            if isinstance(body, Outcomes) and body.series == dataset  # a server's index is not proven
            for hour, close in body.by_hour().items()
            if first <= hour * HOUR <= last
        ]
        return Logged(*map(np.array, zip(*closes, strict=True))) if closes else Logged.nothing()
    positions = observation_positions(log.state, dataset, first, last)
    tables = (
        (body.series, *body.table(), (leaf.index, leaf.time))
        for leaf, body in log.entries(positions[bisect_left(positions, since) :])
        if isinstance(body, Observations) and body.dataset == dataset
    )
    for names, alike in groupby(tables, key=itemgetter(0)):
        columns = np.array([places.get(name, -1) for name in names])
        while lot := [*islice(alike, _ENTRIES_AT_ONCE)]:
            _, by_entry, grids, facts = zip(*lot, strict=True)
            instants, values = np.concatenate(by_entry), np.concatenate(grids)
            wanted = ~np.isnan(values) & ((instants >= first) & (instants <= last))[:, None] & (columns >= 0)
            rows, at = np.nonzero(wanted)
            entries, logged_at = np.array(facts, np.int64).T.repeat([*map(len, by_entry)], axis=1)
            parts.append(Logged(instants[rows], columns[at], values[wanted], entries[rows], logged_at[rows]))
    return Logged.joined(parts)


class Revision(NamedTuple):
    hour: int
    entry: int
    close: float


class Vintages(NamedTuple):
    """The closes of a study under protocol version 1 or 2, where the first close of an hour stands."""

    first: Closes
    revisions: list[Revision]  # every other close, oldest entry first
    late_rounds: Sequence[int] = ()  # those whose origin got its close only after the deadline

    @property
    def foretold(self) -> int:
        """None of them is, because a close is logged only once its hour has ended."""
        return 0

    def closes(self, vintage: Vintage) -> Closes:
        """Return the first close of each hour, or its latest."""
        return self.first if vintage == "first" else self.first | {each.hour: each.close for each in self.revisions}

    def grid(self, design: Design, vintage: Vintage = "first") -> Floats:
        return grid_of(self.closes(vintage), design)


@dataclass(frozen=True)
class Settled:
    """The values of a study under protocol version 3, by tick and series."""

    standing: Floats
    latest: Floats
    revised: int = 0  # values that stand in place of a different first one
    foretold: int = 0  # targets of a live study whose value was logged before a deadline for them

    def grid(self, design: Design, vintage: Vintage = "first") -> Floats:
        return self.standing if vintage == "first" else self.latest


def grid_of(closes: Closes, design: Design) -> Floats:
    """Return a row for each tick from a study's history to its last target, and one column. NaN marks a gap."""
    ticks = range(design.history_start, design.keys.last_target + 1)
    return np.array([closes.get(tick, np.nan) for tick in ticks])[:, None]


def needed_ticks(design: Design, rounds: int) -> Flags:
    """Flag the rows of a grid that a study's first so many rounds need: their targets, and the last that each knows."""
    places, start = np.arange(rounds), design.history_start
    is_planned = design.keys.planned().reshape(design.keys.cube)[:rounds].any(axis=1)
    targets = (design.schedule.origin(places)[:, None] + design.horizons)[is_planned]
    return np.isin(np.arange(start, design.keys.last_target + 1), np.append(targets, design.keys.last_known(places)))


def study_values(log: Log, design: Design, since: int = 0) -> Logged:
    """Return every logged value from a study's history through its last target, from the entry `since` on."""
    span = map(design.calendar.instant, (design.history_start, design.keys.last_target))
    return read_logged(log, design.dataset, design.keys.series, next(span), next(span), since)


def outcomes_of(logged: Logged, state: State, design: Design, size: int, clock: Clock) -> Vintages | Settled:
    """Return which of a study's values stand. Only those in the first `size` entries can."""
    logged = logged._replace(logged_at=clock(logged.entries))
    return _settled(logged, design, size) if design.hashed_through is None else _vintages(logged, state, design, size)


def read_vintages(log: Log, design: Design, size: int) -> Vintages:
    return _vintages(study_values(log, design), log.state, design, size)


def read_settled(log: Log, design: Design, size: int) -> Settled:
    return _settled(study_values(log, design), design, size)


def absent_ticks(log: Log, design: Design, size: int) -> Ints:
    """Return the tick of each value that a study under protocol version 3 needs and lacks, oldest first."""
    is_absent = np.isnan(read_settled(log, design, size).standing)
    return design.history_start + np.nonzero(is_absent & needed_ticks(design, len(design.schedule))[:, None])[0]


def _vintages(logged: Logged, state: State, design: Design, size: int) -> Vintages:
    """Split a study's closes into those that stand and the revisions.

    The first close of an hour stands. It counts as a revision instead if it is not among the first `size` entries, or
    if it fills a gap in the span that registration hashed.
    """
    hours, schedule, registered = logged.instants // HOUR, design.schedule, STUDIES.require(state, design.name).entry
    stands = np.zeros(len(hours), bool)
    stands[np.unique(hours, return_index=True)[1]] = True
    stands &= (logged.entries < size) & ((logged.entries <= registered) | (hours > (design.hashed_through or 0)))
    rounds = schedule.round_at(hours)
    is_late = stands & schedule.has_origin(hours) & (logged.logged_at > schedule.deadline(rounds))
    revisions = map(Revision, *(each[~stands].tolist() for each in (hours, logged.entries, logged.values)))
    first = dict(zip(hours[stands].tolist(), logged.values[stands].tolist(), strict=True))
    return Vintages(first, list(revisions), rounds[is_late].tolist())


def _settled(logged: Logged, design: Design, size: int) -> Settled:
    """Settle each value: the newest that was logged within the settling time stands, or else the first.

    That time runs from the end of the tick, or from its first value if that came later, so a late oracle can still
    correct itself. It always ends at the cutoff, except for a value that a study which is not live got only after
    that. A value that is off the study's calendar, or that it cannot score, counts as never logged.
    """
    calendar, keys = design.calendar, design.keys
    if not (fits := calendar.has(logged.instants) & design.target.can_score(logged.values)).all():
        logged = logged.take(fits)
    ticks, shape = calendar.tick_at(logged.instants), (keys.last_target - design.history_start + 1, len(keys.series))
    cells = (ticks - design.history_start) * len(keys.series) + logged.series_places
    first, newest = np.full((2, shape[0] * shape[1]), -1)
    first[:] = len(cells)
    np.minimum.at(first, cells, numbers := np.arange(len(cells)))
    np.maximum.at(newest, cells, numbers)
    first_at = logged.logged_at[first[cells]]
    stands = (logged.logged_at <= design.cutoff) | ((first_at > design.cutoff) & (not design.is_live))
    if design.settling is not None:
        stands &= logged.logged_at <= np.maximum(calendar.end(ticks), first_at) + design.settling
    stands = (stands | (first[cells] == numbers)) & (logged.entries < size)
    standing = np.full(len(newest), -1)
    np.maximum.at(standing, cells[stands], numbers[stands])
    values = np.append(logged.values, np.nan)  # which both -1 and the first's blank pick
    revised = int(((standing >= 0) & (values[standing] != values[first])).sum())
    foretold = 0
    if design.is_live:
        is_early = logged.logged_at < _last_deadlines(design)[ticks - design.history_start]
        foretold = len(np.unique(cells[is_early & (logged.entries < size)]))
    return Settled(values[standing].reshape(shape), values[newest].reshape(shape), revised, foretold)


def _last_deadlines(design: Design) -> Ints:
    """Return, for each tick from the study's history on, the last deadline of a forecast for it, or else 0."""
    keys, deadlines = design.keys, np.zeros(design.keys.last_target - design.history_start + 1, np.int64)
    rounds = np.arange(len(keys.schedule))
    for horizon in keys.horizons:
        targets = keys.schedule.origin(rounds) + horizon
        wanted = (targets >= design.history_start) & (targets <= (keys.reach.at(rounds) if keys.reach else targets))
        np.maximum.at(deadlines, targets[wanted] - design.history_start, keys.schedule.deadline(rounds[wanted]))
    return deadlines
