"""A list of the times at which a series will have values, such as an exchange's trading days."""

from ledger.errors import located
from ledger.ingest import bar_layouts
from ledger.ingest.calendars import read_ticks
from ledger.ingest.options import TableOptions
from ledger.ingest.selection import Selection
from ledger.ingest.sheets import open_sheet
from ledger.ingest.sources import Source, name_of


def read_tick_list(source: Source) -> list[int]:
    """Return the instants in a table's first column, which needs no header. Raises RefusedError if one is unclear."""
    with located(name_of(source)):
        sheet = open_sheet(source, TableOptions(), bar_layouts.is_known, (), Selection(())).renamed({"tick": 1})
        instants: list[int] = read_ticks(sheet.read(["tick"]), "tick", None).tolist()
    return instants
