"""The command that writes a report to send."""

from pathlib import Path
from typing import Any

import click

from ledger import read_trust, scoring

from .options import NEW_FILE, ledger_option, open_ledger, roots_option, trust_option, vintage_option
from .printing.terminal import call_attention, field, print_denials, print_notes, progress_line


@click.command()
@click.argument("study")
@click.option("--output", "-o", type=NEW_FILE, help="The file to write. It replaces only another report. [STUDY.html]")
@click.option(
    "--candidate", "candidates", multiple=True, metavar="NAME", help="Give the detail only of these candidates."
)
@click.option("--at", metavar="CHECKPOINT", help="Make an earlier report again. Its page gives the whole command.")
@click.option("--time", metavar="TIME", help="With --at, the time of an earlier report of a running study.")
@vintage_option
@trust_option
@roots_option
@ledger_option
def report(study: str, output: Path | None, policy: Path | None, roots: Path | None, **how: Any) -> None:
    """Score a study, and write its report as one HTML file."""
    book, trust = open_ledger(), read_trust(policy, roots)
    with progress_line() as progress:
        written = scoring.write_report(book, study, output, trust=trust, progress=progress, **how)
    print_notes(written.scored.notes)
    print_denials(written.scored.report.denials)
    field("Wrote", f"{written.path}: the {written.scored.report.evidence} report of {study}")
    call_attention(written.scored.attention)
