"""The command that opens sealed forecasts."""

import click

from ledger import RefusedError

from .options import json_option, key_option, ledger_option, open_ledger
from .printing.terminal import call_attention, facts_of, finish_write, print_entry, print_json, print_notes


@click.command()
@click.option("--study", metavar="NAME", help="Reveal your forecasts in this study.")
@click.option("--due", is_flag=True, help="Reveal them in every study past its cutoff. Silent if there is none.")
@ledger_option
@key_option
@json_option
def reveal(study: str | None, due: bool, as_json: bool) -> None:
    """After the cutoff, open all of your sealed forecasts with one entry."""
    if bool(study) == due:
        raise RefusedError("give one of --study NAME and --due")
    book = open_ledger()
    if study:
        finish_write(book.reveal(study), as_json)
        return
    reveals = book.reveal_all_due()
    for landed in reveals.landed:
        print_notes(landed.notes)
        if not as_json:
            print_entry(landed)
    if as_json:
        print_json([facts_of(landed) for landed in reveals.landed])
    call_attention(reveals.attention)
