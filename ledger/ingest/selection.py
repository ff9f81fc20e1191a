"""Choosing among the series or models of one table, with `--select`."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from ledger.errors import RefusedError
from ledger.ingest.cells import labels
from ledger.ingest.tables import Table, left_out, some_of
from ledger.study.rows import Ints

_UNNAMED = (
    "is empty, and the table has other names there, so the row could be anyone's. If its cells are merged, fill each "
    "one; pandas does with to_excel(merge_cells=False)"
)


def refuse_unnamed(table: Table, column: str, names: list[str], codes: Ints) -> None:
    if "" in names:
        table.refuse_any(codes == names.index(""), column, _UNNAMED)


class Selection:
    """Remembers which choices were used, so that a misspelt one is not passed over."""

    def __init__(self, chosen: str | Sequence[str], *, sealed: bool = False) -> None:
        self.chosen = [chosen] if isinstance(chosen, str) else [*map(str, chosen)]
        self.show = partial(some_of, may_be_sealed=sealed)
        self.offered: dict[str, None] = {}

    def among(self, offered: Iterable[str]) -> list[str]:
        names = dict.fromkeys(offered)
        self.offered |= names
        return [name for name in names if name in self.chosen]

    def settle(self, offered: Sequence[str], what: str) -> list[str]:
        """Return the names that were chosen, or the only one. Raises RefusedError if several need a choice."""
        taken = self.among(offered)
        if not taken and len(offered) > 1:
            raise RefusedError(f"it has {what}: {self.show(offered)}; choose one with --select")
        return taken or [*offered]

    def check_used(self) -> None:
        for name in self.chosen:
            if name not in self.offered:
                raise RefusedError(f"--select {name} matches nothing in it; it has {self.show(self.offered)}")

    def some_series(self, table: Table, column: str) -> tuple[Table, list[str], Ints]:
        """Return the rows of the chosen series, or else of all, with their names and each row's place among those."""
        names, codes = labels.coded(table, column)
        if names[1:]:
            refuse_unnamed(table, column, names, codes)
        if (chosen := {*self.among(names)}) and len(chosen) < len(names):
            table = table.only(np.array([name in chosen for name in names])[codes])
            names, codes = labels.coded(table, column)
        return table, names, codes.astype(np.int64)

    def one_series(self, table: Table, columns: Iterable[str]) -> tuple[Table, list[str]]:
        """Return the rows of the chosen series, and a note that counts the others."""
        before = len(table)
        for column in columns:
            names, codes = labels.coded(table, column)
            offered = [name for name in names if name]
            taken = self.settle(offered, f"several series in the column {column}")
            if len(taken) < len(offered):
                refuse_unnamed(table, column, names, codes)
                table = table.only(np.isin(codes, [names.index(name) for name in taken]))
        return table, left_out({"of other series": before - len(table)})
