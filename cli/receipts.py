"""Receipts: the command that prints one, and the file that each commit saves."""

from pathlib import Path

import click

from ledger.errors import RefusedError
from ledger.files import created
from ledger.reading.trust import read_trust
from ledger.record import Landed, Ledger
from ledger.tlog.proofs import PROOF_HEADER
from ledger.trust.receipts import check_receipt, make_receipt

from .options import ledger_option, open_ledger, trust_option


@click.command()
@click.argument("index", type=click.IntRange(0))
@trust_option
@ledger_option
def prove(index: int, policy: Path | None) -> None:
    """Print a receipt for an entry, as a C2SP tlog-proof.

    It uses the first checkpoint that the entry's quorum cosigned, or the quorum of the policy that you give.
    """
    ledger, trust = open_ledger(), read_trust(policy)
    with ledger.snapshot() as snapshot:
        quorum = ledger.need_of(snapshot, Landed.at(snapshot, index)).quorum
        receipt = make_receipt(snapshot, index, trust.quorum if policy else quorum)
    check_receipt(receipt, trust)
    click.echo(receipt, nl=False)


def check_receipt_path(path: Path) -> None:
    if not path.parent.is_dir():
        raise RefusedError(f"--receipt: there is no folder {path.parent}")
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(PROOF_HEADER)) in (PROOF_HEADER, b""):
                return
    if path.exists():
        raise RefusedError(f"--receipt: {path} exists and is not a receipt, so it is not overwritten")


def keep_receipt(ledger: Ledger, landed: Landed, path: Path | None) -> Path:
    if path is None:
        path = ledger.keyring.home / "receipts" / f"{ledger.log.key[:8].hex()}-{landed.index}.tlog-proof"
        ledger.keyring.make_folder(path.parent)
    with created(path, replace=True) as draft:
        draft.write_bytes(ledger.receipt(landed))
    return path
