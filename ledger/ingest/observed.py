"""Outcomes in memory: the values of named series at instants, in order and each once."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from unicodedata import normalize

import numpy as np

from ledger.entries.base import check_series_names
from ledger.entries.datasets import MAX_SERIES
from ledger.entries.design import DOMAINS, Design, Domain
from ledger.entries.terms_v3 import CalendarTerms
from ledger.errors import RefusedError
from ledger.ingest.arrays import distinct
from ledger.study.rows import Flags, Floats, Ints
from ledger.times import DAY, show_instant
from ledger.wording import counted, quoted

_RARE = 0.05  # of a table's values


@dataclass(frozen=True)
class Observed:
    """Values of some series. Each array has an item for each value, in order of time and then of series."""

    series: tuple[str, ...]
    series_places: Ints
    instants: Ints
    values: Floats
    notes: tuple[str, ...] = ()
    calendar: CalendarTerms | None = None  # that a table was read by, if it was given one or shows one
    are_closes: bool = False  # of bars, and so prices
    is_named: bool = True  # by a column of series, and not only by headings
    unclear: tuple[int, ...] = ()  # the instants of values that were left out, because two rows disagree
    doubts: dict[int, str] = field(default_factory=dict)  # by instant, what the table shows to be wrong with a value
    doubted: tuple[tuple[str, int], ...] = ()  # the series and instant of each such value

    def __len__(self) -> int:
        return len(self.values)

    def take(self, which: Flags | Ints | slice) -> "Observed":
        return replace(
            self, series_places=self.series_places[which], instants=self.instants[which], values=self.values[which]
        )

    def grid(self, design: Design) -> Floats:
        """Return the values by a study's ticks, from its history to its last target, and its series. NaN is a gap."""
        calendar, keys = design.calendar, design.keys
        places = {name: place for place, name in enumerate(keys.series)}
        columns = np.array([places.get(name, -1) for name in self.series])[self.series_places]
        rows = calendar.tick_at(self.instants) - design.history_start
        grid = np.full((keys.last_target - design.history_start + 1, len(places)), np.nan)
        wanted = calendar.has(self.instants) & (columns >= 0) & (rows >= 0) & (rows < len(grid))
        grid[rows[wanted], columns[wanted]] = self.values[wanted]
        return grid

    def show(self, place: int) -> str:
        """Name the series and the time of one value."""
        return f"{quoted(self.series[self.series_places[place]])} at {show_instant(int(self.instants[place]))}"

    def check_domain(self, domain: Domain, remedy: str) -> None:
        if len(outside := np.flatnonzero(~DOMAINS[domain].admits(self.values))):
            words, place = DOMAINS[domain].values.words, int(outside[0])
            raise RefusedError(f"the value {self.values[place]:g} of {self.show(place)} is not {words}; {remedy}")


def observed_from(
    series: Sequence[str],
    series_places: Ints,
    instants: Ints,
    values: Floats,
    row_numbers: Ints | None = None,
    releases: Ints | None = None,
) -> Observed:
    """Put columns of equal length in order, without NaN or repeats. A series that has no value is dropped.

    Of several `releases` of a value, the newest is taken. Raises RefusedError if a series has two values at one time,
    except that a few such dates are only left out, with a note: published files do have them.
    """
    rows = np.flatnonzero(~np.isnan(values))
    if not len(rows):
        raise RefusedError("it has no value")
    if releases is not None:
        rows = rows[np.argsort(releases[rows], kind="stable")]
    times = distinct(instants[rows])
    cells = np.searchsorted(times, instants[rows]) * len(series) + series_places[rows]
    order = np.argsort(cells, kind="stable")
    rows, is_repeat = rows[order], np.diff(cells[order]) == 0
    earlier, later = rows[:-1][is_repeat], rows[1:][is_repeat]
    conflicts = (values[earlier] != values[later]) & (releases is None or releases[earlier] == releases[later])
    kept, notes, unclear = np.append(~is_repeat, True), [], distinct(cells[order][1:][is_repeat][conflicts])
    for one, other in zip(earlier[conflicts][:1], later[conflicts][:1], strict=True):
        place = "" if row_numbers is None else f"rows {row_numbers[one]} and {row_numbers[other]}: "
        conflict = (
            f"{place}the series {quoted(series[series_places[one]])} has both {values[one]:g} and {values[other]:g} "
            f"at {show_instant(int(instants[one]))}"
        )
        if (times % DAY).any() or len(unclear) > _RARE * kept.sum():
            raise RefusedError(
                f"{conflict}. Keep one, or name the column that tells the series apart with --column series=NAME. If "
                "the clocks changed then, pass --timezone"
            )
        kept &= ~np.isin(cells[order], unclear)
        notes.append(f"Left out {counted(len(unclear), 'value')} on which two rows disagree, first in {conflict}.")
    rows = rows[kept]
    is_used = np.bincount(series_places[rows], minlength=len(series)) > 0
    names = tuple(name for name, used in zip(series, is_used.tolist(), strict=True) if used)
    if len(names) > MAX_SERIES:
        raise RefusedError(f"it has {len(names):,} series, and a dataset may have {MAX_SERIES:,} at most")
    check_series_names(names)
    found = Observed(names, (np.cumsum(is_used) - 1)[series_places[rows]], instants[rows], values[rows], tuple(notes))
    found.check_domain("real", "leave it empty if it is unknown")
    _check_spellings(found)
    return replace(found, unclear=tuple(times[unclear // len(series)].tolist()))


def _check_spellings(found: Observed) -> None:
    """Refuse two series that are named alike and share no time, since they are most likely one."""
    firsts: dict[str, int] = {}
    for place, name in enumerate(found.series):
        if (first := firsts.setdefault(normalize("NFKC", name).casefold().rstrip("."), place)) != place:
            ours, theirs = (found.instants[found.series_places == each] for each in (first, place))
            if not np.isin(ours, theirs).any():
                raise RefusedError(
                    f"{quoted(found.series[first])} and {quoted(name)} look like one series spelt in two ways; give "
                    "them one name, or names that differ more"
                )
            return  # so its names do differ in such ways
