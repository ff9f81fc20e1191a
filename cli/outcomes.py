"""The command that logs prices."""

from functools import partial
from pathlib import Path

import click

from ledger import times
from ledger.drafts.outcomes import draft_outcomes
from ledger.errors import located
from ledger.kinds.outcomes import close_records
from ledger.reading.prices import Label, read_prices

from .options import (
    FILE,
    dry_run_option,
    json_option,
    key_option,
    label_option,
    ledger_option,
    open_ledger,
    timezone_option,
)
from .terminal import finish_write, print_csv, print_notes


@click.group()
def outcomes() -> None:
    """Log prices."""


@outcomes.command("add")
@click.argument("file", type=FILE)
@click.option("--series", required=True, metavar="NAME", help="The price series, such as btcusd.")
@label_option
@timezone_option
@dry_run_option
@ledger_option
@key_option
@json_option
def add_outcomes(
    file: Path, series: str, label: Label | None, timezone: str | None, dry_run: bool, as_json: bool
) -> None:
    """Log hourly closes from a CSV file with the columns closed_at and close.

    Closes that the ledger already holds are left out, so a file can be sent again.
    """
    ledger = open_ledger()
    with located(file):
        prices = read_prices(file, times.now(), label, timezone)
    print_notes(prices.notes)
    drafter = partial(draft_outcomes, series, prices.closes)
    if dry_run:
        print_notes(ledger.rehearse(drafter).notes)
        print_csv(close_records(prices.closes))
    else:
        finish_write(ledger.write("oracle", drafter), as_json)
