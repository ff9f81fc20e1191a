"""The command that opens sealed forecasts."""

import click

from ledger import RefusedError

from .options import json_option, key_option, ledger_option, open_ledger
from .printing.terminal import call_attention, facts_of, finish_write, print_entry, print_json, print_notes


@click.command()
@click.option("--study", metavar="NAME", help="Reveal your forecasts in this study.")
@click.option("--due", is_flag=True, help="Reveal whatever is due, in every study. Silent if nothing is.")
@click.option("--secret", metavar="FILE", help="Also use this earlier sealing.key, which has turned up.")
@ledger_option
@key_option
@json_option
def reveal(study: str | None, due: bool, secret: str | None, as_json: bool) -> None:
    """Open your sealed forecasts whose rounds have ended.

    Under protocol versions 1 and 2, it opens a whole study, after its cutoff.
    """
    if bool(study) == due:
        raise RefusedError("give one of --study NAME and --due")
    book = open_ledger()
    if study:
        finish_write(book.reveal(study, secret=secret), as_json)
        return
    reveals = book.reveal_all_due(secret=secret)
    for landed in reveals.landed:
        print_notes(landed.notes)
        if not as_json:
            print_entry(landed)
    if as_json:
        print_json([facts_of(landed) for landed in reveals.landed])
    call_attention(reveals.attention)
