"""Commands that set up a ledger, keys and members."""

from functools import partial

import click

from ledger.drafts.registrations import draft_member
from ledger.keys import PrivateKey, public_key
from ledger.kinds.base import ROLES, Role
from ledger.kinds.members import MEMBERS
from ledger.tlog.note import VerifierKey
from ledger.verification import verify

from .options import json_option, key_name, key_option, keyring, ledger_option, open_ledger
from .terminal import note, print_json, print_receipt, progress_line


@click.command()
@click.option("--name", help="The ledger's name, such as example.com/btc. [a random, unique one]")
@click.option("--founder", metavar="NAME", help="Your name as a member. [founder]")
@ledger_option
@key_option
@json_option
def init(name: str | None, founder: str | None, as_json: bool) -> None:
    """Make a ledger, and any keys that it needs."""
    ledger = open_ledger()
    receipt = ledger.create(name, founder)
    print_receipt(receipt, as_json)
    if not receipt.repeated:
        note(f"Made {ledger.path}. Its private keys are in {ledger.keyring.home}; back that folder up.")


@click.group()
def key() -> None:
    """Make and show signing keys."""


@key.command("new")
@click.argument("name", required=False)
@key_option
@json_option
def new_key(name: str | None, as_json: bool) -> None:
    """Make a key, and print its public half for an admin to enrol."""
    name = name or key_name()
    _print_key(_named(name, keyring().new_member_key(name)), as_json)
    note(f"The private key is {keyring().member_path(name)}.")


@key.command("show")
@click.argument("name", required=False)
@click.option(
    "--log", "of_log", is_flag=True, help="Print the ledger's own key, which signs its checkpoints."
)
@ledger_option
@key_option
@json_option
def show_key(name: str | None, of_log: bool, as_json: bool) -> None:
    """Print a public key."""
    if of_log:
        with open_ledger().snapshot() as snapshot:
            snapshot.proven_leaf_hash(0)
            _print_key(snapshot.log, as_json)
    else:
        name = name or key_name()
        _print_key(_named(name, keyring().member_key(name)), as_json)


def _named(name: str, private: PrivateKey) -> VerifierKey:
    return VerifierKey(name, public_key(private))


def _print_key(public: VerifierKey, as_json: bool) -> None:
    if as_json:
        print_json({"key": public.text})
    else:
        click.echo(public.text)


@click.group()
def member() -> None:
    """Enrol and list the people who may write."""


@member.command("add")
@click.argument("name")
@click.argument("public", metavar="PUBLIC_KEY")
@click.option(
    "--role", "roles", type=click.Choice(ROLES), multiple=True, required=True, help="Repeat for several."
)
@ledger_option
@key_option
@json_option
def add_member(name: str, public: str, roles: tuple[Role, ...], as_json: bool) -> None:
    """Enrol a member, or give one another role.

    PUBLIC_KEY is what `ledger key new` printed for them. An admin adds members, a referee protocols and
    studies, a team its own models and their forecasts, and an oracle its own price series.
    """
    drafter = partial(draft_member, name, VerifierKey.parse(public.strip()).key, roles)
    print_receipt(open_ledger().write("admin", drafter), as_json)


@member.command("list")
@ledger_option
@json_option
def list_members(as_json: bool) -> None:
    """Verify the ledger, and list its members."""
    with open_ledger().snapshot() as snapshot, progress_line() as progress:
        records = MEMBERS.replayed(verify(snapshot, progress=progress).state)
    members = [(record.body, VerifierKey(record.body.name, record.body.key).text) for record in records]
    if as_json:
        print_json([{"name": each.name, "roles": each.roles, "key": public} for each, public in members])
    else:
        click.echo("\n".join(f"{each.describe()}\n  {public}" for each, public in members))
