"""The command that scores a study."""

from pathlib import Path

import click

from ledger import scoring
from ledger.history import read_history
from ledger.reading.trust import read_trust

from .options import json_option, ledger_option, open_ledger, roots_option, trust_option
from .terminal import call_attention, print_json, print_notes, progress_line
from .verdict import print_report


@click.command()
@click.argument("study")
@trust_option
@roots_option
@ledger_option
@json_option
def score(study: str, policy: Path | None, roots: Path | None, as_json: bool) -> None:
    """Verify the ledger, and replay a study to its verdict.

    Needs no key and no write access. A shadow study is refused before its cutoff.
    """
    ledger, trust = open_ledger(), read_trust(policy, roots)
    with progress_line() as progress:
        history, checked = read_history(ledger.path, study, trust, ledger.seen, progress)
        report = scoring.score(history, progress)
    print_notes(checked.notes)
    if as_json:
        print_json(report)
    else:
        print_report(report)
    call_attention(checked.attention)
