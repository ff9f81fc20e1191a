"""From any source to named columns. Every reader of prices or forecasts starts here."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.arrays import Cells, filled, where
from ledger.ingest.containers.grids import MAX_COLUMNS, Grid, Heading, Query
from ledger.ingest.containers.opening import open_grid
from ledger.ingest.names import Layout, Role, levels_in, plain
from ledger.ingest.options import TableOptions
from ledger.ingest.selection import Selection
from ledger.ingest.sources import Source
from ledger.ingest.tables import Table, some_of
from ledger.study.rows import Ints

Knows = Callable[[str], bool]


class NoRowsError(RefusedError):
    """A table has only its header."""


@dataclass(frozen=True)
class Sheet:
    """A table whose headings are known, and whose cells are not yet read."""

    grid: Grid
    headings: list[str]  # as written
    names: list[str]  # in our spelling; empty for a column that is not on offer
    notes: list[str]
    assigned: Role = ()  # the names that --column gave

    def present(self, role: Role) -> list[str]:
        """Return the role's names that the table has: those that --column gave, and then the rest by preference."""
        return [*dict.fromkeys(name for name in (*self.assigned, *role) if name in role and name in self.names)]

    def find(self, role: Role) -> str | None:
        return next(iter(self.present(role)), None)

    def require(self, role: Role, what: str, example: str) -> str:
        return self.find(role) or self.refuse_without(what, example)

    def refuse_without(self, what: str, example: str) -> NoReturn:
        found = f"its columns are {self._listing}"
        raise RefusedError(
            f"it needs {what}, and {found if self.grid.has_header else 'it has no header row'}. "
            f"Say which to read, by name or number, with --column {example}=NAME"
        )

    def heading(self, name: str) -> str:
        return self.headings[self.names.index(name)]

    def reference(self, name: str) -> str:
        """Return what names a column after `--column OURS=`: its heading if a shell takes that, or else its number."""
        heading = self.heading(name)
        is_usable = re.fullmatch(r"[A-Za-z_][\w.-]*", heading) and self.headings.count(heading) == 1
        return heading if is_usable else str(self.names.index(name) + 1)

    def laid_out(self, places: Mapping[str, int]) -> "Sheet":
        """Give our names to the columns at these places, except where --column has used the name or the column."""
        names = [*self.names]
        for ours, place in places.items():
            if ours not in self.names and self.names[place] not in self.assigned:
                names[place] = ours
        return replace(self, names=names)

    def renamed(self, columns: Mapping[str, str | int]) -> "Sheet":
        """Read each of the table's columns under a name of ours, in place of any that had that name."""
        names = ["" if name in columns else name for name in self.names]
        places = [self._place(str(theirs)) for theirs in columns.values()]
        if len(set(places)) < len(places):
            raise RefusedError("--column names one column twice")
        for ours, place in zip(columns, places, strict=True):
            names[place] = ours
        return replace(self, names=names, assigned=(*self.assigned, *columns))

    def read(self, wanted: Iterable[str | None]) -> Table:
        """Read these columns, without the rows that are empty in all of them. Raises RefusedError if no row is left."""
        places = {name: self.names.index(name) for name in wanted if name}
        for name in places:
            if self.names.count(name) > 1:
                raise RefusedError(f"two columns are named {name}; choose one with --column {name}=NUMBER")
        columns, row_numbers = self.grid.read([*places.values()])
        blank = np.ones(len(row_numbers), bool)
        for cells in columns:
            if blank.all():
                blank = ~filled(cells)
            elif blank.any():
                blank[np.flatnonzero(blank)] = ~filled(where(cells, blank))
        if blank.all():
            raise NoRowsError("it has no rows below its header")
        table = self._table([*places], columns, row_numbers)
        return table.only(~blank) if blank.any() else table

    def with_evidence(self, table: Table, wanted: Iterable[str]) -> Table:
        """Add columns that only serve as evidence to a table of this sheet. Any that cannot be read is passed over."""
        names = [name for name in wanted if self.names.count(name) == 1 and name not in table.columns]
        try:
            if names:
                return table.beside(self._table(names, *self.grid.read([*map(self.names.index, names)])))
        except RefusedError:
            for name in names if len(names) > 1 else ():
                table = self.with_evidence(table, [name])
        return table

    def _table(self, names: list[str], columns: list[Cells], row_numbers: Ints) -> Table:
        last_cell = (self.names[-1], int(row_numbers[-1])) if self.grid.unterminated else None
        references = {name: self.reference(name) for name in names}
        by_name = dict(zip(names, columns, strict=True))
        return Table(by_name, row_numbers, self.grid.delimiter, references, last_cell, files=self.grid.files)

    def unread(self, table: Table) -> list[str]:
        pairs = zip(self.headings, self.names, strict=True)
        return [heading for heading, name in pairs if heading and name not in table.columns]

    @property
    def _listing(self) -> str:
        return some_of(filter(None, self.headings), may_be_sealed=True)

    def _place(self, theirs: str) -> int:
        places = [place for place, name in enumerate(self.names) if name and name == plain(theirs)]
        places = [place for place in places if self.headings[place] == theirs] or places
        if len(places) == 1:
            return places[0]
        if re.fullmatch("[1-9][0-9]{0,5}", theirs) and int(theirs) <= len(self.names):
            return int(theirs) - 1
        raise RefusedError(
            f"--column: it has {'more than one' if places else 'no'} column {theirs}; give a number from 1 to "
            f"{len(self.names)}, or one of {self._listing}"
        )


def open_sheet(
    source: Source, options: TableOptions, knows: Knows, layouts: Sequence[Layout], selection: Selection
) -> Sheet:
    """Open any source, and name its columns by --column and then by the layout that its headings show.

    `knows` tells the names that the reader has a use for. Raises RefusedError if the source is no table, or if an
    option does not fit it.
    """
    columns = {plain(ours): theirs for ours, theirs in options.column.items()}
    for ours in columns:
        if not knows(ours):
            raise RefusedError(
                f"--column {ours}=...: no column is read under that name. Ours comes first and the table's "
                "second, as in --column close=last or --column predicted_price=estimate"
            )
    theirs = {plain(str(name)) for name in columns.values() if not str(name).isdigit()}
    level_names = [{*layout.level_names} for layout in layouts if layout.level_names]
    query = Query(lambda name: knows(name) or name in theirs, level_names, selection.among, options.sheet)
    grid = open_grid(source, query)
    if len(grid.headings) > MAX_COLUMNS:
        raise RefusedError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    headings, series = split_levels(grid.headings, knows)
    offered = [*dict.fromkeys(filter(None, series))]
    taken = selection.settle(offered, "columns of several series")
    names = [plain(heading) if of in ("", *taken) else "" for heading, of in zip(headings, series, strict=True)]
    notes = [*grid.notes]
    if taken != offered:
        notes.append(f"Left out the columns of {some_of(name for name in offered if name not in taken)}.")
    sheet = Sheet(grid, headings, names, notes).renamed(columns)
    for layout in layouts:
        if layout.headings and all(names.count(heading) == 1 for heading in layout.headings):
            return sheet.laid_out({ours: names.index(heading) for heading, ours in layout.headings.items()})
    return sheet


def split_levels(headings: list[Heading], knows: Knows) -> tuple[list[str], list[str]]:
    """Return each column's own heading, and its series. A heading of two levels may have them in either order."""
    parted = [
        [part.strip() for text in heading for part in levels_in(text) if part.strip()] or [""] for heading in headings
    ]
    distinct = {(level, plain(part)) for parts in parted if parts[1:] for level, part in enumerate(parts)}
    votes = Counter(level for level, name in sorted(distinct) if knows(name) or re.fullmatch(r"0\.\d+", name))
    level = max(votes, key=votes.__getitem__, default=0)
    return [parts.pop(min(level, len(parts) - 1)) for parts in parted], [" ".join(parts) for parts in parted]
