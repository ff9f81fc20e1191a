"""Commands that get the log cosigned and timestamped."""

from pathlib import Path

import click
from cryptography.hazmat.primitives.serialization import Encoding

from ledger.anchoring.peers import Peers, check_url
from ledger.errors import RefusedError
from ledger.reading.trust import read_roots
from ledger.record import Ledger
from ledger.wording import listed

from .options import FILE, json_option, ledger_option, open_ledger
from .terminal import call_attention, print_entry, print_json, print_notes


@click.command()
@ledger_option
@json_option
def anchor(as_json: bool) -> None:
    """Get whatever is waiting cosigned and timestamped.

    Every write does this too. It exits 4 if the quorum, or a timestamp in its place, is still missing.
    """
    ledger = open_ledger()
    if not ledger.peers.everyone:
        raise RefusedError(
            "LEDGER_HOME names no witness or authority; see `ledger witness add` and `ledger authority add`"
        )
    finish_anchor(ledger, as_json)


def finish_anchor(ledger: Ledger, as_json: bool, newcomer: Peers | None = None) -> None:
    done = ledger.anchor(newcomer)
    print_notes(done.notes)
    best = max(done.anchors, key=lambda each: (len(each.witnesses), len(each.tokens)), default=None)
    if as_json:
        print_json({"anchor": best, "attention": done.attention})
    elif best:
        print_entry(best.position, best)
    call_attention(done.attention)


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
    finish_anchor(open_ledger(), as_json, Peers(authorities={url: pem}))


@authority.command("remove")
@click.argument("url")
@ledger_option
def remove_authority(url: str) -> None:
    """Stop calling an authority."""
    ledger = open_ledger()
    if ledger.peers.authorities.pop(url, None) is None:
        raise RefusedError(f"no authority here has that URL; there are: {listed(ledger.peers.authorities)}")
    ledger.peers.save(ledger.peers_path)
