"""Commands for the people who may write."""

import click

from ledger import ROLES, Role

from .options import json_option, key_option, ledger_option, open_ledger
from .printing.terminal import finish_write, print_json, progress_line


@click.group()
def member() -> None:
    """Enrol, recover and list the people who may write."""


@member.command("add")
@click.argument("name")
@click.argument("public", metavar="PUBLIC_KEY")
@click.option("--role", "roles", type=click.Choice(ROLES), multiple=True, required=True, help="Repeat for several.")
@ledger_option
@key_option
@json_option
def add_member(name: str, public: str, roles: tuple[Role, ...], as_json: bool) -> None:
    """Enrol a member, or give one another role.

    PUBLIC_KEY is what `ledger key new` printed for them. An admin enrols members. A referee logs protocols, studies,
    verdicts and reviews. A team logs its own models and their forecasts, and an oracle its own outcomes.
    """
    finish_write(open_ledger().add_member(name, public, *roles), as_json)


@member.command("recover")
@click.argument("name")
@click.argument("public", metavar="PUBLIC_KEY")
@ledger_option
@key_option
@json_option
def recover_member(name: str, public: str, as_json: bool) -> None:
    """As an admin, replace a member's lost or revoked key. Every report will say so."""
    finish_write(open_ledger().recover_member(name, public), as_json)


@member.command("list")
@ledger_option
@json_option
def list_members(as_json: bool) -> None:
    """Verify the ledger, and list its members.

    It shows their retired keys too. What those signed still counts, so ask each member about all of them.
    """
    with progress_line() as progress:
        members = open_ledger().members(progress)
    if as_json:
        print_json([{"name": x.name, "roles": x.roles, "key": x.key, "retired_keys": x.retired_keys} for x in members])
    else:
        for each in members:
            keys = each.key or "key revoked", *(f"retired: {key}" for key in each.retired_keys)
            click.echo("\n  ".join((each.summary, *keys)))
