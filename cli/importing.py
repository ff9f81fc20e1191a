"""The command that logs a contest as a backtest."""

from collections import Counter
from typing import Any

import click

from ledger.wording import counted, listed

from .options import json_option, key_option, ledger_option, open_ledger
from .printing.terminal import call_attention, facts_of, field, note, print_json, print_notes, progress_line
from .reading_options import CONTEST, contest_options


@click.command("import")
@click.argument("forecasts", type=CONTEST)
@click.option("--study", required=True, metavar="NAME", help="A name for the backtest, and for its outcomes.")
@contest_options
@click.option("--dry-run", is_flag=True, help="Write nothing; check it all, and say what was understood.")
@ledger_option
@key_option
@json_option
def import_(forecasts: str, study: str, as_json: bool, dry_run: bool, **how: Any) -> None:
    """Log a table of forecasts, or a hub, as a backtest.

    It reads FORECASTS as `compare` does, and logs the outcomes, a protocol, the models, the study and the forecasts.
    --baseline is the champion. Nothing is written until all of it has been checked. If it is interrupted, run it
    again. Your key needs the roles of oracle, referee and team, as the founder's has.
    """
    with progress_line() as progress:
        done = open_ledger().import_contest(forecasts, study, dry_run=dry_run, progress=progress, **how)
    print_notes(done.notes)
    if not done.kinds:
        note("Already in the ledger; nothing was written again.")
    if as_json:
        entries = [facts_of(entry) for entry in done.landed]
        print_json({"study": study, "understood": done.understood, "entries": entries, "attention": done.attention})
    else:
        for name, text in done.understood.items():
            field(name.capitalize(), text)
        if done.kinds:
            kinds = listed(f"{kind} ({count:,})" if count > 1 else kind for kind, count in Counter(done.kinds).items())
            field("Would log" if dry_run else "Logged", f"{counted(len(done.kinds), 'entry', 'entries')}: {kinds}")
        if not dry_run:
            field("Next", f"ledger score {study}")
    call_attention(done.attention)
