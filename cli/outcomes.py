"""The commands that log prices, and check them."""

from pathlib import Path
from typing import Any

import click

from ledger import DEFAULT_TOLERANCE, Absent, Audit
from ledger.wording import IDENTITIES, counted, listed

from .options import dry_run_option, json_option, key_option, ledger_option, open_ledger, trust_option
from .printing.terminal import (
    call_attention,
    field,
    finish_write,
    print_json,
    print_notes,
    print_preview,
    progress_line,
)
from .reading_options import TABLE, confirm_option, price_options

series_option = click.option("--series", required=True, metavar="NAME", help="The price series, such as btcusd.")


@click.group()
def outcomes() -> None:
    """Log prices, and check them."""


@outcomes.command("add")
@click.argument("file", type=TABLE)
@series_option
@price_options
@confirm_option("the close of the bar that ends at this time")
@dry_run_option
@ledger_option
@key_option
@json_option
def add_outcomes(file: str, series: str, dry_run: bool, as_json: bool, **reading: Any) -> None:
    """Log hourly closes. A FILE of - is standard input.

    It may have the columns closed_at and close, or be as an exchange or a library writes it. Closes that the
    ledger already holds are left out, so a file can be sent again.
    """
    if dry_run:
        print_preview(open_ledger().preview_prices(file, series, **reading))
    else:
        finish_write(open_ledger().add_prices(file, series, **reading), as_json)


@outcomes.command("audit")
@click.argument("file", type=TABLE)
@series_option
@price_options
@click.option(
    "--tolerance",
    type=float,
    default=DEFAULT_TOLERANCE,
    metavar="BP",
    help=f"The difference, in basis points, beyond which a bar deserves a look. [{DEFAULT_TOLERANCE:g}]",
)
@trust_option
@ledger_option
@json_option
def audit_outcomes(
    file: str, series: str, tolerance: float, policy: Path | None, as_json: bool, **reading: Any
) -> None:
    """Verify the ledger, and compare a series with prices of your own. Needs no key, and logs nothing.

    It exits 4 if a close differs by more than the tolerance, if the median difference is over a fifth of the
    tolerance in a long comparison or over three tenths of it in any fortnight, if the ledger lacks a bar inside its
    own span, or if the two match better under other hours.
    """
    with progress_line() as progress:
        found = open_ledger().audit_prices(
            file, series, tolerance=tolerance, trust=policy, progress=progress, **reading
        )
    print_notes(found.notes)
    if as_json:
        print_json(found.audit)
    else:
        _print_audit(found.audit)
        field("Trust", IDENTITIES[found.identities])
    call_attention(found.attention)


def _print_audit(audit: Audit) -> None:
    field("Compared", f"{counted(audit.compared, 'bar')} of {audit.series}, {audit.first_close} to {audit.last_close}")
    field(
        "Difference",
        f"Median {audit.median_basis_points:,.2f} bp, 99th percentile {audit.p99_basis_points:,.2f} bp; "
        f"{counted(audit.beyond_tolerance, 'bar')} beyond {audit.tolerance:g} bp.",
    )
    for place, bar in enumerate(audit.worst):
        prices = f"ledger {bar.ledger:.8g}, file {bar.file:.8g}"
        field("" if place else "Worst", f"{bar.closed_at} {bar.basis_points:+,.1f} bp: {prices}")
    field("Ledger", _lacks(audit.ledger_lacks, "file"))
    field("File", _lacks(audit.file_lacks, "ledger"))
    field("Hours", audit.shift.describe("The file's closes") + "." if audit.shift else "No shift was found.")


def _lacks(absent: Absent, other: str) -> str:
    text = f"Lacks {absent.inside:,} of the {other}'s bars inside its own span, and {absent.outside:,} outside it."
    return f"{text} The first inside: {listed(absent.first_inside)}." if absent.inside else text
