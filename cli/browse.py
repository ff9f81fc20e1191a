"""Commands that read entries, or prove one."""

from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import click
from msgspec.structs import asdict

from ledger import KINDS

from .options import json_option, ledger_option, open_ledger, trust_option
from .printing.terminal import WIDTH, field, note, print_csv, print_json, printable

_PREVIEW_ROWS = 20


@click.command()
@click.option("--kind", type=click.Choice(KINDS), help="Only entries of this kind.")
@click.option("--study", metavar="NAME", help="Only entries that name this study.")
@click.option("--model", metavar="NAME", help="Only entries that name this model.")
@click.option("--since", metavar="DATE", help="Only entries logged on this day, in UTC, or later.")
@click.option("--until", metavar="DATE", help="Only entries logged on this day, in UTC, or earlier.")
@click.option("--last", "-n", type=click.IntRange(1, 2**53), metavar="N", help="Only the newest N.")
@ledger_option
@json_option
def log(as_json: bool, **filters: Any) -> None:
    """List the entries, oldest first. This does not verify them."""
    with closing(open_ledger().log.entries(**filters)) as headings:
        if as_json:
            print_json(list(headings))
            return
        for each in headings:
            line = printable(f"{each.index:>4}  {each.time[:16]}Z  {each.author:<9} {each.kind:<9} {each.summary}")
            click.echo(line if len(line) <= WIDTH else line[: WIDTH - 3] + "...")


@click.command()
@click.argument("index", type=click.IntRange(0))
@click.option("--csv", "as_csv", is_flag=True, help="Print only the entry's outcomes or forecasts, as CSV.")
@ledger_option
@json_option
def show(index: int, as_csv: bool, as_json: bool) -> None:
    """Check one entry's signature and place, and print it."""
    shown = open_ledger().log.show(index)
    if as_csv:
        if shown.rows is None:
            raise click.UsageError(f"Entry {index} is a {shown.heading.kind} entry, which has no rows.")
        print_csv(shown.rows)
        return
    if as_json:
        stored = {"leaf_hash": shown.leaf_hash.hex(), "leaf": shown.leaf, "body": shown.body}
        print_json(asdict(shown.heading) | stored | {"rows": shown.rows and list(shown.rows)})
        return
    field("Entry", f"{index}: {shown.heading.kind} {shown.heading.summary}")
    field("Author", shown.heading.author)
    field("Logged", f"{shown.heading.time}, by the log's own clock")
    field("Leaf hash", shown.leaf_hash.hex())
    field("Body hash", shown.leaf.body_sha256)
    click.echo()
    if shown.rows is None:
        print_json(shown.body)
        return
    print_csv(islice(shown.rows, _PREVIEW_ROWS))
    if next(shown.rows, None):
        note(f"These are the first {_PREVIEW_ROWS} rows; --csv prints them all.")


@click.command()
@click.argument("index", type=click.IntRange(0))
@trust_option
@ledger_option
def prove(index: int, policy: Path | None) -> None:
    """Print a receipt for an entry, as a C2SP tlog-proof.

    It uses the first checkpoint that the entry's quorum cosigned, or the quorum of the policy that you give.
    """
    click.echo(open_ledger().log.prove(index, trust=policy), nl=False)
