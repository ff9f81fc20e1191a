"""Commands for signing keys."""

import click

import ledger

from .options import (
    given_option,
    json_option,
    key_option,
    ledger_option,
    new_passphrase,
    open_ledger,
    passphrase_option,
)
from .printing.terminal import finish_write, note, print_key


@click.group()
def key() -> None:
    """Make, show, rotate and revoke signing keys."""


@key.command("new")
@click.argument("name", required=False)
@passphrase_option
@key_option
@json_option
def new_key(name: str | None, passphrase: bool, as_json: bool) -> None:
    """Make a key, and print its public half for an admin to enrol."""
    made = ledger.new_key(name or given_option("key"), new_passphrase=new_passphrase(passphrase))
    print_key(made.public_key, as_json)
    note(f"The private key and the sealing secret are in {made.home}; back that folder up.")


@key.command("show")
@click.argument("name", required=False)
@click.option("--log", "of_log", is_flag=True, help="Print the ledger's own key, which signs its checkpoints.")
@ledger_option
@key_option
@json_option
def show_key(name: str | None, of_log: bool, as_json: bool) -> None:
    """Print a public key. After a rotation it prints the one that the ledger accepts, or else the newest."""
    book = open_ledger(key=name)
    print_key(book.log.key() if of_log else book.public_key(), as_json)


@key.command("rotate")
@passphrase_option
@ledger_option
@key_option
@json_option
def rotate_key(passphrase: bool, as_json: bool) -> None:
    """Replace your key with a new one of the same name.

    The old key stays on disk for other ledgers that know it. Sealed forecasts are not affected.
    """
    book = open_ledger(lock_new_keys=passphrase)
    landed = book.rotate_key()
    note(f"The new key is in {book.home}; back that folder up again.")
    if passphrase:
        note("LEDGER_PASSPHRASE must open every locked key there. Give the others this one with `ssh-keygen -p -f`.")
    finish_write(landed, as_json, key=landed.public_key)


@key.command("revoke")
@click.argument("member")
@ledger_option
@key_option
@json_option
def revoke_key(member: str, as_json: bool) -> None:
    """Stop a member's key from signing.

    You may revoke your own, and an admin anyone else's. What it signed before stands. `ledger member recover` gives the
    member a new key.
    """
    finish_write(open_ledger().revoke_key(member), as_json)
