"""The command that writes a report to send."""

from pathlib import Path

import click

from ledger import scoring
from ledger.files import check_replaceable, created
from ledger.reading.trust import read_trust
from ledger.study.history import Vintage

from .options import NEW_FILE, ledger_option, open_ledger, roots_option, trust_option, vintage_option
from .printing.terminal import call_attention, field, print_notes, progress_line

_START = b"<!doctype html>\n<!-- A ledger report -->"


@click.command()
@click.argument("study")
@click.option("--output", "-o", type=NEW_FILE, help="The file to write. It replaces only another report. [STUDY.html]")
@click.option("--candidate", "only", multiple=True, metavar="NAME", help="Give the detail only of these candidates.")
@vintage_option
@trust_option
@roots_option
@ledger_option
def report(
    study: str, output: Path | None, only: tuple[str, ...], vintage: Vintage, policy: Path | None, roots: Path | None
) -> None:
    """Score a study, and write its report as one HTML file that works offline."""
    if output:
        check_replaceable(output, _START, "report")
    with progress_line() as progress:
        scored = scoring.score(
            open_ledger(), study, vintage=vintage, trust=read_trust(policy, roots), progress=progress
        )
    check_replaceable(output := output or Path(f"{study}.html"), _START, "report")
    page = scored.to_html(only)
    with created(output, replace=True) as draft:
        draft.write_bytes(page.encode())
    print_notes(scored.notes)
    field("Wrote", f"{output}: the {scored.report.evidence} report of {study}")
    call_attention(scored.attention)
