"""Commands for those who check a ledger."""

from base64 import b64encode
from dataclasses import replace
from pathlib import Path

import click

from ledger.errors import located
from ledger.reading.trust import read_signed, read_trust
from ledger.record import Landed
from ledger.times import show_instant
from ledger.trust.memory import name_of_log, name_of_place
from ledger.trust.reader import Checked, check_ledger
from ledger.trust.receipts import MAX_RECEIPT_BYTES, Receipt, check_receipt, make_receipt
from ledger.wording import counted, listed

from .options import FILE, json_option, ledger_option, ledger_option_given, open_ledger, roots_option, trust_option
from .terminal import IDENTITIES, call_attention, field, note, print_json, print_notes, progress_line


@click.command()
@click.option("--checkpoint", "held", type=FILE, help="A checkpoint kept from before, which the log must extend.")
@click.option("--receipt", "proof", type=FILE, help="A receipt. It needs no ledger; one that is here must hold it.")
@trust_option
@roots_option
@ledger_option
@json_option
def verify(held: Path | None, proof: Path | None, policy: Path | None, roots: Path | None, as_json: bool) -> None:
    """Check every entry. Needs no key and no write access.

    On a fault it exits 1, and names the first bad entry and why. It remembers each ledger's key and newest
    checkpoint, so a rollback, a fork or a changed key fails the next time. It exits 4 if a cosignature
    contradicts the log's clock.
    """
    ledger, trust = open_ledger(), read_trust(policy, roots, held)
    receipt = checked = None
    if proof:
        with located(proof):
            unverified = read_signed(proof, MAX_RECEIPT_BYTES)
        receipt = check_receipt(unverified, trust, ledger.seen)
        trust = replace(trust, held=trust.held | {"your receipt's checkpoint": receipt.checkpoint.note})
    if held or not receipt or ledger.path.exists() or ledger_option_given():
        with progress_line() as progress:
            checked = check_ledger(ledger.path, trust, ledger.seen, progress=progress)
        print_notes(checked.notes)
    attention = checked.attention if checked else ()
    if as_json:
        facts = {"receipt": receipt and _receipt_facts(receipt), "identities": trust.identities, "attention": attention}
        print_json({"verified": True, **(_ledger_facts(checked) if checked else {}), **facts})
    else:
        if receipt:
            _print_receipt(receipt)
        if checked:
            _print_ledger(checked)
        else:
            field("Ledger", f"None was checked, because there is none at {ledger.path}.")
        field("Trust", IDENTITIES[trust.identities])
    call_attention(attention)


def _ledger_facts(checked: Checked) -> dict[str, object]:
    verified, evidence = checked.verified, checked.evidence
    return {
        "key": verified.log.text,
        "size": verified.checkpoint.size,
        "root": verified.checkpoint.root,
        "kinds": verified.kinds,
        "first_sight": checked.first_sight,
        "extends": checked.extends,
        "cosigned_size": evidence.cosigned_size,
        "tokens": evidence.tokens,
        "verified_tokens": evidence.good_tokens,
    }


def _print_ledger(checked: Checked) -> None:
    verified, evidence = checked.verified, checked.evidence
    kinds = listed(f"{number:,} {kind}" for kind, number in verified.kinds.items())
    field("Verified", f"{counted(verified.checkpoint.size, 'entry', 'entries')}: {kinds}")
    field("Ledger", verified.log.name)
    field("Root", b64encode(verified.checkpoint.root).decode())
    field("Checked", "Every signature, hash and admission rule, and every table of the file.")
    extends = listed(f"{whose} of size {size:,}" for whose, size in checked.extends.items())
    field("History", f"It extends {extends}." if checked.extends else "There was no earlier checkpoint to hold it to.")
    who = "Your quorum" if checked.identities == "log and witnesses" else "A witness that the log names"
    times = [f"{who} cosigned the first {evidence.cosigned_size:,} entries."] * bool(evidence.cosigned_size)
    times += [f"{evidence.good_tokens:,} of {evidence.tokens:,} timestamps verify under --tsa-roots."] * bool(
        evidence.tokens
    )
    field("Times", " ".join(times) or "They are the log's own word: nobody has cosigned or stamped it.")


def _receipt_facts(receipt: Receipt) -> dict[str, object]:
    return {
        "key": receipt.log.text,
        "leaf": receipt.leaf,
        "body": receipt.body,
        "cosigned": {witness.text: show_instant(instant) for witness, instant in receipt.cosigned.items()},
        "timestamped": receipt.stamped_at and show_instant(receipt.stamped_at),
    }


def _print_receipt(receipt: Receipt) -> None:
    field("Receipt", f"Entry {receipt.leaf.index} is in the log: {receipt.leaf.kind} {receipt.summary}")
    field("Log key", receipt.log.text)
    field("Body hash", receipt.leaf.body_sha256)
    field("Logged", f"{show_instant(receipt.leaf.time)}, by the log's own clock")
    for witness, instant in receipt.cosigned.items():
        field("Cosigned", f"{show_instant(instant)} by {witness.name}")
    if receipt.tokens:
        field("Timestamped", show_instant(receipt.stamped_at) if receipt.stamped_at else "Not under --tsa-roots.")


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


@click.command()
@click.option(
    "--signed",
    is_flag=True,
    help="Forget what you signed, so that you can write to a restored backup. This forks the log.",
)
@ledger_option
def forget(signed: bool) -> None:
    """Forget the key and checkpoint that `verify` remembered for this ledger."""
    ledger = open_ledger()
    if signed:
        found = [ledger.signed.forget(ledger.log.text)]
    else:
        found = [ledger.seen.forget(name) for name in (name_of_place(ledger.path), name_of_log(ledger.log))]
    note("Forgotten." if any(found) else "Nothing was remembered of this ledger.")
