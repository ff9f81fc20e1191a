"""The command that ranks models with no ledger."""

from pathlib import Path
from typing import Any

import click

from ledger import scoring

from .options import NEW_FILE, json_option
from .printing.terminal import note, print_json, print_notes, printable
from .reading_options import CONTEST, contest_options


@click.command()
@click.argument("forecasts", type=CONTEST)
@contest_options
@click.option("--output", "-o", type=NEW_FILE, help="Also write an HTML report. It replaces only another report.")
@json_option
def compare(forecasts: str, output: Path | None, as_json: bool, **how: Any) -> None:
    """Rank the models of a table or a hub, with no ledger.

    FORECASTS is a cross-validation table or a hubverse folder. It needs no key, and writes nothing but --output. The
    result is exploratory, and ends with the commands that would confirm the best model live.
    """
    compared = scoring.compare(forecasts, output=output, **how)
    if not as_json:
        click.echo("\n".join(map(printable, compared.lines())))
    print_notes(compared.notes)
    if as_json:
        print_json(compared.to_dict())
    else:
        click.echo("\n".join(map(printable, compared.ending())))
    if output:
        note(f"Wrote {output}.")
