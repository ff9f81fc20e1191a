"""The command that makes a ledger."""

import click

from ledger.client.local import found_ledger

from .options import json_option, key_option, ledger_option, open_file, passphrase_option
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
    ledger = open_file(new_passphrase=passphrase)
    landed = found_ledger(ledger, name, founder)
    if not landed.repeated:
        note(f"Made {ledger.path}. Its private keys are in {ledger.keyring.home}; back that folder up.")
    finish_write(landed, as_json)
