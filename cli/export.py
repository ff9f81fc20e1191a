"""The command that hands a ledger, or a study's tables, to someone else."""

from pathlib import Path

import click

from ledger import scoring
from ledger.client.exporting import check_folder, write_csv, write_sqlite
from ledger.errors import RefusedError
from ledger.files import check_new
from ledger.reading.trust import read_trust
from ledger.store.snapshot import write_copy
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
    """Verify the ledger, and write it as one FILE, or a study as tables.

    FILE is the whole ledger, with no private key, for `ledger replay --ledger FILE`. The tables hold a study's
    attempts, paired losses, strata, block draws and tests. Nothing is overwritten.
    """
    if bool(study) != bool(folder or database) or not (file or study):
        raise RefusedError("give FILE for the whole ledger, or --study NAME with --csv DIR or --sqlite FILE")
    targets = [path.resolve() for path in (file, folder, database) if path]
    if len(set(targets)) < len(targets):
        raise RefusedError("two of its outputs have one path; choose another name")
    for path in filter(None, (file, database)):
        check_new(path)
    if folder:
        check_folder(folder)
    with progress_line() as progress, open_ledger().trusted_log(read_trust(policy, roots), progress) as trusted:
        scored = scoring.score_study(trusted, study, progress=progress) if study else None
        if file:
            scoring.replay_verdicts(trusted, progress=progress)
            write_copy(trusted.verified.snapshot, file)
    for write, target in ((write_csv, folder), (write_sqlite, database)):
        if scored and target:
            write(target, {name: scoring.table_batches(scored, name) for name in scoring.TABLES})
    print_notes(trusted.notes)
    size = trusted.verified.checkpoint.size
    written = {name: str(path) for name, path in {"ledger": file, "csv": folder, "sqlite": database}.items() if path}
    if as_json:
        print_json(written | {"size": size, "root": trusted.verified.checkpoint.root})
    for name, path_text in () if as_json else written.items():
        what = counted(size, "entry", "entries") if name == "ledger" else f"the tables of {study}"
        field("Wrote", f"{path_text}: {what}")
    call_attention(trusted.attention)
