"""Commands that get the log cosigned and timestamped."""

from pathlib import Path

import click
from cryptography.hazmat.primitives.serialization import Encoding

from ledger.anchoring.peers import Need, check_url
from ledger.errors import RefusedError
from ledger.kinds.anchors import Anchor
from ledger.reading.trust import read_roots
from ledger.record import Ledger
from ledger.tlog.policy import Quorum
from ledger.trust.receipts import anchors_holding
from ledger.wording import listed

from .options import FILE, json_option, ledger_option, open_ledger
from .terminal import call_attention, print_json, print_notes, wrapped


@click.command()
@ledger_option
@json_option
def anchor(as_json: bool) -> None:
    """Get whatever is waiting cosigned and timestamped.

    Every write does this too. It exits 4 if the quorum, or a timestamp in its place, is still missing.
    """
    ledger = open_ledger()
    if not ledger.peers.everyone:
        raise RefusedError("this ledger uses nobody; see `ledger witness add` and `ledger authority add`")
    _anchor_all(ledger, as_json, None)


def change_peers(ledger: Ledger, as_json: bool, needed: Need) -> None:
    """Save a new peer and call it at once, so that a wrong key or URL shows now."""
    ledger.keyring.log_key(ledger.log)
    ledger.peers.save(ledger.peers_path)
    _anchor_all(ledger, as_json, needed)


def _anchor_all(ledger: Ledger, as_json: bool, needed: Need | None) -> None:
    ledger.check_writable()
    with ledger.snapshot() as snapshot:
        position = snapshot.last_other_than(Anchor.kind)
        needed = needed or ledger.need_of(snapshot, position)
    notes, attention = ledger.anchor(position, ledger.peers.everyone, needed)
    with ledger.snapshot() as snapshot:
        held = [*anchors_holding(snapshot, position)]
    print_notes(notes)
    best = max(held, key=lambda each: (len(each.witnesses), len(each.tokens)), default=None)
    if as_json:
        print_json(
            {
                "anchor": best
                and {
                    "index": best.position,
                    "size": best.size,
                    "witnesses": best.witnesses,
                    "tokens": len(best.tokens),
                },
                "attention": attention,
            }
        )
    elif best:
        click.echo(wrapped(f"anchor {best.describe()}", f"Entry {best.position}: ", indent=2))
    call_attention(attention)


@click.group()
def authority() -> None:
    """Use an RFC 3161 timestamp authority. It proves times, but not that there is one history."""


@authority.command("add")
@click.argument("url", type=check_url)
@click.option("--roots", type=FILE, required=True, help="Its root certificates, in PEM. Each token is checked.")
@ledger_option
@json_option
def add_authority(url: str, roots: Path, as_json: bool) -> None:
    """Have an authority stamp this ledger after every write, starting now."""
    ledger = open_ledger()
    ledger.peers.authorities[url] = "".join(root.public_bytes(Encoding.PEM).decode() for root in read_roots(roots))
    change_peers(ledger, as_json, Need(Quorum(), len(ledger.peers.authorities)))


@authority.command("remove")
@click.argument("url")
@ledger_option
def remove_authority(url: str) -> None:
    """Stop calling an authority."""
    ledger = open_ledger()
    if ledger.peers.authorities.pop(url, None) is None:
        raise RefusedError(f"no authority here has that URL; there are: {listed(ledger.peers.authorities)}")
    ledger.peers.save(ledger.peers_path)
