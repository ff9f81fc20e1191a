"""The command that makes a ledger."""

import click

from .options import json_option, key_option, ledger_option, local_place, open_ledger, passphrase_option
from .printing.terminal import finish_write, note


@click.command()
@click.option("--name", help="The ledger's name, such as example.com/btc. [a random, unique one]")
@click.option("--founder", metavar="NAME", help="Your name as a member. [founder]")
@passphrase_option
@ledger_option
@key_option
@json_option
def init(name: str | None, founder: str | None, passphrase: bool, as_json: bool) -> None:
    """Make a ledger, and any keys that it needs."""
    book = open_ledger(local_place(), lock_new_keys=passphrase)
    landed = book.init(name=name, founder=founder)
    if not landed.repeated:
        note(f"Made {book.place}. Its private keys are in {book.home}; back that folder up.")
    finish_write(landed, as_json)
