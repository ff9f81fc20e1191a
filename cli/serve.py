"""Commands that put a ledger on HTTP, and follow one."""

from pathlib import Path
from typing import Any

import click

from ledger import USUAL_RATE, RefusedError, is_url, scoring, usual_place
from ledger.wording import counted

from .options import FILE, given_option, json_option, ledger_option, local_place, open_ledger
from .printing.terminal import field, note, print_json, print_notes, printable, progress_line


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=7373, show_default=True, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--token-file", type=FILE, help="Holds the token that every client must give. [$LEDGER_TOKEN]")
@click.option("--public", is_flag=True, help="Let anyone who can reach it read the whole ledger.")
@click.option(
    "--rate",
    default=USUAL_RATE,
    show_default=True,
    type=click.IntRange(1, 10**6),
    metavar="N",
    help="Requests a second from one address, over 10 seconds. A member may log a quarter as many entries.",
)
@click.option("--init", is_flag=True, help="First make the ledger, as `ledger init` does, unless it is there.")
@ledger_option
def serve(init: bool, **settings: Any) -> None:
    """Put the ledger on HTTP, until stopped.

    Teams then pass its URL as --ledger, and sign on their own machines. A browser gets read-only pages.
    Any address but loopback needs a read token or --public. It speaks plain HTTP, so put a TLS proxy in
    front of it.
    """
    book = open_ledger(local_place())
    if init and not Path(book.place).exists():
        book.init()
        note(f"Made {book.place}. Its private keys are in {book.home}; back that folder up.")
    with progress_line() as progress:
        server = scoring.server(book, progress=progress, **settings)
    print_notes(server.attention)
    with server:
        click.echo(printable(f"Listening at {server.listen()}"))
        note(f"Its log key is {server.key}", wrap=False)
        server.run()


@click.command()
@click.argument("folder", type=click.Path(path_type=Path, file_okay=False))
@click.option("--pages/--no-pages", default=True, help="Write the pages too, or only the log, which is quicker.")
@click.option("--full", is_flag=True, help="Draw the pages of old entries again too.")
@ledger_option
@json_option
def site(folder: Path, as_json: bool, **how: Any) -> None:
    """Write the ledger and its pages as files for a static host.

    The pages are those of `ledger serve`. Anyone who can read them has the whole log, and can pass their URL to `sync`,
    `verify` or `score`. Sealed values stay sealed. A repeat changes only what is new.
    """
    with progress_line() as progress:
        written = scoring.write_site(open_ledger(), folder, progress=progress, **how)
    print_notes(written.attention)  # as `serve` does: a script must still publish a ledger that is in trouble
    if as_json:
        print_json({"folder": str(folder), "size": written.size, "changed": len(written.changed)})
    else:
        entries, changed = counted(written.size, "entry", "entries"), counted(len(written.changed), "file")
        field("Wrote", f"{folder}: {entries}, {changed} changed")


@click.command()
@click.argument("places", nargs=-1, required=True, metavar="[SOURCE] REPLICA")
@ledger_option
@json_option
def sync(places: tuple[str, ...], as_json: bool) -> None:
    """Keep a verified copy of a ledger in the file REPLICA.

    SOURCE is a URL or a path, and by default the ledger. Given only a URL, the ledger is the replica. It fetches
    only what is new, checks it by every rule, goes on after a cut, and exits 1 on a fork. The replica is itself a
    ledger, and `restore` can put it in the place of a lost one.
    """
    if len(places) == 1:
        selected = local_place() if is_url(places[0]) else usual_place(given_option("ledger"))
        places = (places[0], selected) if is_url(places[0]) else (selected, places[0])
    if len(places) != 2:
        raise RefusedError("give the source, and then the path of the replica")
    with progress_line() as progress:
        before, reached = open_ledger(places[0]).sync(places[1], progress)
    if as_json:
        print_json({"replica": places[1], "size": reached.size, "root": reached.root, "fetched": reached.size - before})
    else:
        field(
            "Synced", f"{places[1]}: {counted(reached.size, 'entry', 'entries')}, {reached.size - before:,} of them new"
        )
