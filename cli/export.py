"""The command that hands a ledger, or a study's tables, to someone else."""

from pathlib import Path

import click

from ledger import read_trust, scoring
from ledger.wording import counted

from .options import NEW_FILE, json_option, ledger_option, open_ledger, roots_option, trust_option
from .printing.terminal import call_attention, field, print_json, print_notes, progress_line


@click.command()
@click.argument("file", type=NEW_FILE, required=False)
@click.option("--study", metavar="NAME", help="The study whose tables to write.")
@click.option("--csv", "folder", type=click.Path(path_type=Path), metavar="DIR", help="Write its tables as CSV here.")
@click.option("--sqlite", "database", type=NEW_FILE, help="Write its tables to this database, as for Datasette.")
@trust_option
@roots_option
@ledger_option
@json_option
def export(
    file: Path | None,
    study: str | None,
    folder: Path | None,
    database: Path | None,
    policy: Path | None,
    roots: Path | None,
    as_json: bool,
) -> None:
    """Write the ledger as one FILE, or a study as tables.

    It verifies the ledger first. FILE is the whole ledger, with no private key, for `ledger replay --ledger FILE`. The
    tables hold a study's attempts, paired losses, strata, block draws and tests. Nothing is overwritten.
    """
    book, trust = open_ledger(), read_trust(policy, roots)
    with progress_line() as progress:
        done = scoring.export(book, file, study=study, csv=folder, sqlite=database, trust=trust, progress=progress)
    print_notes(done.notes)
    if as_json:
        print_json({name: str(path) for name, path in done.written.items()} | {"size": done.size, "root": done.root})
    else:
        for name, path in done.written.items():
            what = counted(done.size, "entry", "entries") if name == "ledger" else f"the tables of {study}"
            field("Wrote", f"{path}: {what}")
    call_attention(done.attention)
