"""Commands for those who check a ledger."""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ledger import RefusedError, read_trust, scoring
from ledger.wording import IDENTITIES

from .options import FILE, given_option, json_option, ledger_option, open_ledger, roots_option, trust_option
from .printing.checked import ledger_facts, print_forecasts, print_ledger, print_receipt, receipt_facts
from .printing.terminal import call_attention, field, note, print_denials, print_json, print_notes, progress_line
from .reading_options import TABLE, forecast_options


@click.command()
@click.option("--checkpoint", "held", type=FILE, help="A checkpoint kept from before, which the log must extend.")
@click.option("--receipt", "proof", type=FILE, help="A receipt. It needs no ledger; one that is here must hold it.")
@click.option("--forecasts", "table", type=TABLE, help="A file that must hold the same forecasts as the receipt.")
@click.option("--full", is_flag=True, help="Check again even the entries that this machine has checked before.")
@trust_option
@roots_option
@forecast_options
@ledger_option
@json_option
def verify(
    held: Path | None,
    proof: Path | None,
    table: str | None,
    full: bool,
    policy: Path | None,
    roots: Path | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Check every entry, and replay every published verdict.

    Needs no key and no write access. On a fault it exits 1, and names the first bad entry and why. It remembers
    each ledger's key and newest checkpoint, so a rollback, a fork or a changed key fails the next time. It exits 4
    while a witness's clock contradicts the log's.

    With --receipt it says which keys and statuses the receipt proves. With --forecasts too, it reads that file as
    `ledger commit` does, with the same options, and exits 1 if it differs from the receipt.
    """
    _check_options(proof, table, how)
    book, trust = open_ledger(), read_trust(policy, roots, held)
    with progress_line() as progress:
        if proof:
            settings = {"needs_ledger": given_option("ledger") is not None, **(how if table is not None else {})}
            checked = scoring.verify_receipt(book, proof, table, trust=trust, full=full, progress=progress, **settings)
            receipt, proven, found, notes = checked.receipt, checked.forecasts, checked.ledger, checked.notes
        else:
            found = scoring.verify(book, trust=trust, full=full, progress=progress)
            receipt, proven, notes = None, None, found.notes
    print_notes(notes)
    attention = found.attention if found else ()
    if as_json:
        receipt_json = receipt and receipt_facts(receipt, proven)
        facts = {"receipt": receipt_json, "identities": trust.identities, "attention": attention}
        print_json({"verified": True, **(ledger_facts(found) if found else {}), **facts})
    else:
        print_denials(found.denials if found else ())
        if receipt:
            print_receipt(receipt)
        if proven:
            print_forecasts(proven)
        if found:
            print_ledger(found)
        else:
            field("Ledger", f"None was checked, because there is none at {book.place}.")
        field("Trust", IDENTITIES[trust.identities])
    call_attention(attention)


def _check_options(proof: Path | None, table: str | None, how: dict[str, Any]) -> None:
    """Refuse an option that would be ignored, because the success would seem to include it."""
    if table is not None and not proof:
        raise RefusedError("--forecasts needs the --receipt to compare the file with")
    for name in how:
        if table is None and click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise RefusedError(f"--{name.replace('_', '-')} says how to read a file; give that file as --forecasts")


@click.command()
@ledger_option
@json_option
def checkpoint(as_json: bool) -> None:
    """Print the log's signed size and root. Keep it for `verify --checkpoint`."""
    signed = open_ledger().log.checkpoint()
    if as_json:
        print_json({"size": signed.size, "root": signed.root, "note": signed.note.decode()})
    else:
        click.echo(signed.note, nl=False)


@click.command()
@click.option(
    "--signed",
    is_flag=True,
    help="Forget what you signed, so that you can write to a restored backup. This forks the log.",
)
@ledger_option
def forget(signed: bool) -> None:
    """Forget the key and checkpoint that `verify` remembered."""
    found = open_ledger().log.forget(signed=signed)
    note("Forgotten." if found else "Nothing was remembered of this ledger.")
