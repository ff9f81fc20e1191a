"""The command that opens sealed forecasts."""

from functools import partial

import click

from ledger import times
from ledger.drafts.draft import Signing
from ledger.drafts.reveals import draft_reveal, studies_due
from ledger.errors import RefusedError
from ledger.keys import public_key
from ledger.kinds.members import authorise
from ledger.record import Landed

from .options import json_option, key_option, ledger_option, open_ledger
from .terminal import call_attention, facts_of, finish_write, print_entry, print_json, print_notes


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
    ledger = open_ledger()

    def write(name: str) -> Landed:
        return ledger.write("team", partial(draft_reveal, name, ledger.keyring.sealing_secret()))

    if study:
        finish_write(write(study), as_json)
        return
    with ledger.snapshot() as snapshot:
        names = studies_due(snapshot, Signing(authorise(snapshot.state, public_key(ledger.key), "team"), times.now()))
    results, attention = [], []
    for name in names:
        try:
            results.append(write(name))
        except RefusedError as error:  # one study's trouble must not keep the others sealed
            attention.append(f"{name} is still sealed: {error}.")
    for landed in results:
        print_notes(landed.notes)
        attention += landed.attention
        if not as_json:
            print_entry(landed.index, landed.body)
    if as_json:
        print_json([facts_of(landed) for landed in results])
    call_attention(attention)
