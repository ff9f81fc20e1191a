"""A ledger on HTTP. `ledger` takes the writes, and this package checks verdicts and draws the pages for it."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from starlette.types import ASGIApp

from ledger.client.arguments import whole_number
from ledger.client.book import Ledger
from ledger.client.known_servers import read_token
from ledger.client.local import file_access
from ledger.client.messages import USUAL_RATE
from ledger.client.servers import Server
from ledger.ingest.trust_files import File
from ledger.progress import Progress, unwatched
from ledger.server.access_control import AccessConfig
from ledger.server.application import Service
from ledger.server.pages import Pages
from ledger.server.sequencer import Sequencer

from .api import check_verdict, warned
from .report.site import Site


def server(
    book: Ledger,
    *,
    host: str = "127.0.0.1",
    port: int = 7373,
    token: str | None = None,
    token_file: File | None = None,
    public: bool = False,
    rate: int = USUAL_RATE,
    progress: Progress = unwatched,
) -> Server:
    """Verify a ledger's file, and return a server for it. Leave `book` to the server until that is closed.

    Clients must give the read token, which is `token`, the text of `token_file`, or LEDGER_TOKEN. `public` lets anyone
    read, and `rate` is the requests a second from one address. Raises RefusedError for a URL, for a weak token, and
    for an address beyond loopback with neither a token nor `public`.
    """
    config = AccessConfig(read_token(token, token_file, public), public, whole_number("rate", rate, 1, 10**6))
    config.check_for(host)
    access = file_access(book.access)
    with book.trusted_log(progress=progress) as trusted:  # a writer trusts the file's index
        attention = warned(book, trusted)

    @contextmanager
    def application() -> Iterator[ASGIApp]:
        with closing(Sequencer(access, partial(check_verdict, book))) as sequencer:
            pages = Pages(sequencer, Site(book))
            yield Service(sequencer, config).application(pages.handlers, pages.problem)

    return Server(application, host, port, access.log.text, attention)
