"""Commands that get the log cosigned and timestamped."""

from pathlib import Path

import click
from cryptography.hazmat.primitives.serialization import Encoding

from ledger.client.access import Landed
from ledger.entries.anchors import Anchor
from ledger.errors import RefusedError
from ledger.reading.trust import read_roots
from ledger.urls import check_url, shown_url
from ledger.witness.peers import Peers
from ledger.wording import listed

from .options import FILE, json_option, ledger_option, open_file, open_ledger
from .printing.terminal import call_attention, print_entry, print_json, print_notes


@click.command()
@ledger_option
@json_option
def anchor(as_json: bool) -> None:
    """Get whatever is waiting cosigned and timestamped.

    Every write does this too. It exits 4 if the quorum, or a timestamp in its place, is still missing.
    """
    print_anchored(open_ledger().access.anchor(), as_json)


def print_anchored(landed: Landed, as_json: bool) -> None:
    print_notes(landed.notes)
    if as_json:
        print_json({"anchor": landed.body if isinstance(landed.body, Anchor) else None, "attention": landed.attention})
    elif isinstance(landed.body, Anchor):
        print_entry(landed.index, landed.body)
    call_attention(landed.attention)


@click.group()
def authority() -> None:
    """Use an RFC 3161 timestamp authority. It proves times, but not that there is one history."""


@authority.command("add")
@click.argument("url", type=check_url)
@click.option("--roots", type=FILE, required=True, help="Its root certificates, in PEM. Each token is checked.")
@ledger_option
@json_option
def add_authority(url: str, roots: Path, as_json: bool) -> None:
    """Have an authority stamp this ledger after every write. It is added only if it answers now."""
    pem = "".join(root.public_bytes(Encoding.PEM).decode() for root in read_roots(roots))
    print_anchored(open_file().anchor(Peers(authorities={url: pem})), as_json)


@authority.command("remove")
@click.argument("url")
@ledger_option
def remove_authority(url: str) -> None:
    """Stop calling an authority."""
    access = open_file()
    peers = access.peers
    # Messages hide a URL's query, so the URL that they show must be enough.
    named = [url] if url in peers.authorities else [each for each in peers.authorities if shown_url(each) == url]
    if len(named) != 1:
        problem = (
            "several authorities here look like that; give the whole URL" if named else "no authority here has that URL"
        )
        raise RefusedError(f"{problem}; there are: {listed(map(shown_url, peers.authorities))}")
    del peers.authorities[named[0]]
    peers.save(access.peers_path)
