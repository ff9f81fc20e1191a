"""The command that prints a receipt."""

from pathlib import Path

import click

from ledger.client.access import Landed
from ledger.client.local import need_of
from ledger.reading.trust import read_trust
from ledger.trust.receipts import check_receipt, make_receipt
from ledger.witness.peers import Peers

from .options import ledger_option, open_ledger, trust_option


@click.command()
@click.argument("index", type=click.IntRange(0))
@trust_option
@ledger_option
def prove(index: int, policy: Path | None) -> None:
    """Print a receipt for an entry, as a C2SP tlog-proof.

    It uses the first checkpoint that the entry's quorum cosigned, or the quorum of the policy that you give.
    """
    access, trust = open_ledger().access, read_trust(policy)
    witnesses = access.usual_witnesses
    with access.snapshot() as snapshot:
        quorum = need_of(snapshot, Landed.at(snapshot, index), Peers(dict.fromkeys(witnesses, ""))).quorum
        receipt = make_receipt(snapshot, index, trust.quorum if policy else quorum)
    check_receipt(receipt, trust)
    click.echo(receipt, nl=False)
