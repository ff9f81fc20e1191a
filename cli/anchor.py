"""Commands that get the log cosigned and timestamped."""

from pathlib import Path

import click

from ledger import Landed

from .options import FILE, json_option, ledger_option, open_ledger
from .printing.terminal import call_attention, print_entry, print_json, print_notes

timeout_option = click.option("--timeout", type=float, metavar="SECONDS", help="How long a write waits for it. [5]")


@click.command()
@ledger_option
@json_option
def anchor(as_json: bool) -> None:
    """Get whatever is waiting cosigned and timestamped.

    Every write does this too. It exits 4 if the quorum, or a timestamp in its place, is still missing.
    """
    print_anchored(open_ledger().anchor(), as_json)


def print_anchored(landed: Landed, as_json: bool) -> None:
    print_notes(landed.notes)
    is_anchor = landed.kind == "anchor"
    if as_json:
        print_json({"anchor": landed.body if is_anchor else None, "attention": landed.attention})
    elif is_anchor:
        print_entry(landed)
    call_attention(landed.attention)


@click.group()
def authority() -> None:
    """Use an RFC 3161 timestamp authority. It proves times, but not that there is one history."""


@authority.command("add")
@click.argument("url")
@click.option("--roots", type=FILE, required=True, help="Its root certificates, in PEM. Each token is checked.")
@timeout_option
@ledger_option
@json_option
def add_authority(url: str, roots: Path, timeout: float | None, as_json: bool) -> None:
    """Have an authority stamp this ledger after every write. It is added only if it answers now."""
    print_anchored(open_ledger().authorities.add(url, roots, timeout=timeout), as_json)


@authority.command("remove")
@click.argument("url")
@ledger_option
def remove_authority(url: str) -> None:
    """Stop calling an authority."""
    open_ledger().authorities.remove(url)
