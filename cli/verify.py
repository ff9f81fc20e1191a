"""Commands for those who check a ledger."""

from base64 import b64encode
from pathlib import Path

import click

from ledger import verification
from ledger.errors import located
from ledger.reading.sources import read_bytes
from ledger.tlog.note import MAX_NOTE_BYTES
from ledger.wording import counted, listed

from .options import FILE, json_option, ledger_option, open_ledger
from .terminal import field, print_json, progress_line

_CHECKED = "every signature, hash and admission rule, and every table of the file"
_NOT_CHECKED = "Identities: who holds each key. Times: they are the log's own word."
_NO_HELD_CHECKPOINT = "History: the key holders could have rebuilt it; pass a --checkpoint that you kept."


@click.command()
@click.option(
    "--checkpoint", "held", type=FILE, help="A checkpoint kept from before, which the log must extend."
)
@ledger_option
@json_option
def verify(held: Path | None, as_json: bool) -> None:
    """Check every entry. Needs no key and no write access.

    On a fault it exits 1, and names the first bad entry and why.
    """
    with located(held):
        held_note = read_bytes(held, MAX_NOTE_BYTES) if held else None
    with open_ledger().snapshot() as snapshot, progress_line() as progress:
        verified = verification.verify(snapshot, held_note=held_note, progress=progress)
    size, root = verified.checkpoint.size, b64encode(verified.checkpoint.root).decode()
    extends = verified.held.size if verified.held else None
    if as_json:
        facts = {"key": verified.log.text, "size": size, "root": root, "kinds": verified.kinds}
        print_json(
            {"verified": True, **facts, "extends_checkpoint_of_size": extends, "identities_checked": False}
        )
        return
    kinds = listed(f"{number:,} {kind}" for kind, number in verified.kinds.items())
    field("Verified", f"{counted(size, 'entry', 'entries')}: {kinds}")
    field("Ledger", verified.log.name)
    field("Root", root)
    field(
        "Checked",
        _CHECKED + (f"; and that it extends your checkpoint of size {extends:,}" if extends else ""),
    )
    field("Not checked", _NOT_CHECKED if extends else f"{_NOT_CHECKED} {_NO_HELD_CHECKPOINT}")


@click.command()
@ledger_option
@json_option
def checkpoint(as_json: bool) -> None:
    """Print the log's signed size and root. Keep it for `verify --checkpoint`."""
    with open_ledger().snapshot() as snapshot:
        snapshot.proven_leaf_hash(snapshot.checkpoint.size - 1)
        signed = snapshot.checkpoint
    if as_json:
        print_json({"size": signed.size, "root": signed.root, "note": signed.note.decode()})
    else:
        click.echo(signed.note, nl=False)
