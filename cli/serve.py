"""Commands that put a ledger on HTTP, and follow one."""

import os
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from ledger import scoring
from ledger.client.messages import USUAL_RATE
from ledger.client.opening import file_access, is_url
from ledger.errors import RefusedError, located
from ledger.reading.sources import read_bytes
from ledger.wording import counted

from .options import FILE, json_option, ledger_option, ledger_setting, open_ledger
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
@ledger_option
def serve(host: str, port: int, token_file: Path | None, public: bool, rate: int) -> None:
    """Put the ledger on HTTP, until stopped.

    Teams then pass its URL as --ledger, and sign on their own machines. A browser gets read-only pages.
    Any address but loopback needs a read token or --public. It speaks plain HTTP, so put a TLS proxy in
    front of it.
    """
    from ledger.server.access_control import AccessConfig
    from ledger.server.application import Service
    from ledger.server.pages import Pages
    from ledger.server.sequencer import Sequencer  # a web server is slow to import
    from ledger.serving import listen, serve_until_stopped, url_of

    token = None if public else os.environ.get("LEDGER_TOKEN", "").strip() or None
    if token_file:
        with located(token_file):
            token = read_bytes(token_file, 1 << 20).decode("utf-8-sig", "replace").strip()
    config, book = AccessConfig(token, public, rate), open_ledger()
    config.check_for(host)
    access = file_access(book.access)
    with (
        progress_line() as progress,
        book.trusted_log(progress=progress) as trusted,
    ):  # a writer trusts the file's index
        print_notes(trusted.attention)
    with closing(Sequencer(access, partial(scoring.check_verdict, book))) as sequencer, listen(host, port) as listener:
        click.echo(printable(f"Listening at {url_of(listener)}"))
        note(f"Its log key is {access.log.text}", wrap=False)
        serve_until_stopped(
            Service(sequencer, config).application(Pages(sequencer, scoring.Site(book)).handlers), listener
        )


@click.command()
@click.argument("places", nargs=-1, required=True, metavar="[SOURCE] REPLICA")
@ledger_option
@json_option
def sync(places: tuple[str, ...], as_json: bool) -> None:
    """Keep a verified copy of a ledger in the file REPLICA.

    SOURCE is a URL or a path, and by default the ledger. Given only a URL, the ledger is the replica. It fetches
    only what is new, checks it by every rule, goes on after a cut, and exits 1 on a fork. The replica is itself a
    ledger, and with the log's key it can take the place of a lost one.
    """
    if len(places) == 1:
        places = (places[0], ledger_setting()) if is_url(places[0]) else (ledger_setting(), places[0])
    if len(places) != 2 or is_url(places[1]):
        raise RefusedError("give the source, and then the path of the replica")
    with progress_line() as progress:
        before, reached = open_ledger(places[0]).sync(places[1], progress)
    if as_json:
        print_json({"replica": places[1], "size": reached.size, "root": reached.root, "fetched": reached.size - before})
    else:
        field(
            "Synced", f"{places[1]}: {counted(reached.size, 'entry', 'entries')}, {reached.size - before:,} of them new"
        )
