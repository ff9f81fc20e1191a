"""Commands that invite members and witnesses, and that join a ledger."""

from pathlib import Path
from typing import Any

import click

import ledger
from ledger.wording import listed

from .options import (
    FILE,
    given_option,
    json_option,
    key_option,
    ledger_option,
    new_passphrase,
    open_ledger,
    passphrase_of,
    passphrase_option,
)
from .printing.terminal import (
    call_attention,
    facts_of,
    field,
    finish_write,
    note,
    print_entry,
    print_json,
    print_notes,
    printable,
)


@click.command()
@click.option(
    "--team", multiple=True, metavar="NAME", help="A team, which commits forecasts. Each role can be repeated."
)
@click.option("--oracle", multiple=True, metavar="NAME", help="An oracle, which logs outcomes.")
@click.option("--referee", multiple=True, metavar="NAME", help="A referee, which registers studies.")
@click.option("--admin", multiple=True, metavar="NAME", help="An admin, which enrols members.")
@click.option("--witness", multiple=True, metavar="NAME=URL", help="A witness, and where the server will call it.")
@click.option("--mirror", multiple=True, metavar="NAME=URL", help="A witness that also stores the whole log.")
@click.option("--url", metavar="URL", help="Where they reach the server. [the ledger's, if that is a URL]")
@click.option("--hours", default=168, show_default=True, metavar="N", help="For how long the invitations work.")
@click.option("--folder", default=".", type=click.Path(file_okay=False), help="Where to write the files. [here]")
@click.option("--token-file", type=FILE, help="Holds the server's read token, to pass on. [$LEDGER_TOKEN]")
@ledger_option
@key_option
@json_option
def invite(witness: tuple[str, ...], mirror: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """As an admin, write a one-time invitation for each name.

    Send each file in private: whoever has it can `ledger join` under that name, once. Only the operator can invite a
    witness, because the operator's machine will call its URL.
    """
    witnesses, mirrors = (dict(each.partition("=")[::2] for each in given) for given in (witness, mirror))
    if len(every := witnesses | mirrors) < len({*witness, *mirror}) or not all(every.values()):
        raise ledger.RefusedError("give each witness once, like --witness uni=https://witness.example.org")
    members = {role: options.pop(role) for role in ledger.ROLES}
    invited = open_ledger().invitations.make(members, witnesses, mirrors=mirrors, **options)
    if as_json:
        print_json([facts_of(each.landed) | {"name": each.name, "file": str(each.file)} for each in invited])
    for each in invited:
        print_notes(each.landed.notes)
        if not as_json:
            print_entry(each.landed)
            click.echo(printable(f"  {each.file}"))
    note("Send each file in private. Its holder runs `ledger join FILE`, and a witness adds --serve.")
    call_attention([text for each in invited for text in each.landed.attention])


@click.group()
def invitation() -> None:
    """List and withdraw invitations."""


@invitation.command("list")
@ledger_option
@json_option
def list_invitations(as_json: bool) -> None:
    """List each name's newest invitation, with its state."""
    found = open_ledger().invitations.list()
    if as_json:
        print_json(found)
        return
    for each in found:
        until = f" until {each.expires}" if each.state == "open" else ""
        click.echo(printable(f"{each.name} as {listed(each.roles or ['witness'])}: {each.state}{until}"))


@invitation.command("withdraw")
@click.argument("name")
@ledger_option
@key_option
@json_option
def withdraw_invitation(name: str, as_json: bool) -> None:
    """As an admin, cancel an invitation that has not been used."""
    finish_write(open_ledger().invitations.withdraw(name), as_json)


@click.command()
@click.argument("file", type=FILE)
@click.option("--model", "models", multiple=True, metavar="NAME", help="As a team, register a model for good. Repeat.")
@click.option("--serve", is_flag=True, help="As a witness, also cosign until stopped, as `witness serve` does.")
@click.option("--host", default="127.0.0.1", show_default=True, help="With --serve, the address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), help="With --serve. [that of its http URL, or 7380]")
@passphrase_option
@key_option
@json_option
def join(file: Path, passphrase: bool, as_json: bool, **options: Any) -> None:
    """Join a ledger with the invitation in FILE.

    It makes your keys in LEDGER_HOME, and contacts the server that the file names. That must have the log key in the
    file, then and from then on. Later commands use that server, and need no options. It is safe to repeat.
    """
    keys: dict[str, Any] = {"key": given_option("key"), "new_passphrase": new_passphrase(passphrase)}
    joined = ledger.join(file, passphrase=passphrase_of, warn=False, **keys, **options)
    print_notes(joined.notes)
    if as_json:
        facts = {"name": joined.name, "roles": joined.roles, "url": joined.url, "log": joined.log}
        print_json(facts | {"key": joined.public_key, "entries": [*map(facts_of, joined.landed)]})
    else:
        for landed in joined.landed:
            print_entry(landed)
        field("Joined", f"{joined.url}, as {joined.name} ({listed(joined.roles or ['witness'])})")
        field("Log key", joined.log)
        field("Your key", joined.public_key)
    note(f"Your private keys are in {joined.home}; back that folder up.")
    if joined.server:
        print_notes(f"ATTENTION: {text}" for text in joined.attention)
        with joined.server as server:
            server.wait(lambda: note(f"Listening at {server.listen()}"))
    else:
        call_attention(joined.attention)
