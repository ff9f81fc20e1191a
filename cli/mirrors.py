"""Commands that keep a ledger safe from a dead disk, and get it back."""

from dataclasses import asdict

import click

from ledger import MirrorInUse
from ledger.wording import counted

from .options import json_option, ledger_option, open_ledger
from .printing.terminal import call_attention, field, print_json, print_notes, printable, progress_line


@click.group()
def mirror() -> None:
    """Have others store each entry, in case your disk dies."""


@mirror.command("add")
@click.argument("url")
@ledger_option
@json_option
def add_mirror(url: str, as_json: bool) -> None:
    """Send a mirror the whole log, and then every new entry. Its owner can read them all."""
    with progress_line() as progress:
        added = open_ledger().mirrors.add(url, progress)
    if as_json:
        print_json(asdict(added))
    else:
        _print_mirror(added)


@mirror.command("remove")
@click.argument("url")
@ledger_option
def remove_mirror(url: str) -> None:
    """Stop uploading to a mirror. It keeps what it has, and cosigns nothing newer."""
    open_ledger().mirrors.remove(url)


@mirror.command("list")
@ledger_option
@json_option
def list_mirrors(as_json: bool) -> None:
    """Ask each mirror how much of the ledger it holds. It exits 4 if one does not answer."""
    mirrors = open_ledger().mirrors.list()
    if as_json:
        print_json([asdict(each) for each in mirrors])
    else:
        for each in mirrors:
            _print_mirror(each)
    call_attention([f"The mirror {each.url}: {each.problem}." for each in mirrors if each.problem])


def _print_mirror(found: MirrorInUse) -> None:
    if found.held_size is not None:
        click.echo(f"{printable(found.url)} holds {found.held_size:,} of {found.size:,} entries")


@click.command()
@click.argument("copies", nargs=-1, metavar="[COPY]...")
@click.option(
    "--witness", "witnesses", nargs=2, multiple=True, metavar="KEY URL", help="Name a witness, if the list is lost."
)
@click.option("--log", metavar="NAME", help="If LEDGER_HOME/logs has several keys: how this one's file name starts.")
@ledger_option
@json_option
def restore(copies: tuple[str, ...], witnesses: tuple[tuple[str, str], ...], log: str | None, as_json: bool) -> None:
    """Get a lost ledger back, so that it can be written to again.

    It reads the mirrors that LEDGER_HOME names, and each COPY: a mirror's URL, a replica, or what `ledger site`
    wrote. It checks every entry, and asks the witnesses for the cosignatures that died with the disk. If one of
    them knows a longer history, it appends nothing and exits 1.

    You must have kept LEDGER_HOME/logs, which holds the log's key and the list of witnesses and mirrors.
    """
    book = open_ledger()
    with progress_line() as progress:
        done = book.restore(*copies, witnesses=dict(witnesses), log=log, progress=progress)
    print_notes(done.notes)
    if as_json:
        print_json({name: value for name, value in asdict(done).items() if name != "notes"})
    else:
        entries, recovered = counted(done.size, "entry", "entries"), counted(done.recovered, "cosignature")
        field("Restored", f"{book.place}: {entries}. It fetched {done.fetched:,}, and recovered {recovered}.")
    call_attention(done.attention)
