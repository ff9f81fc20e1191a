"""The command that commits forecasts."""

from functools import partial
from pathlib import Path

import click

from ledger.drafts.forecasts import Provenance, draft_forecasts, with_provenance
from ledger.errors import RefusedError, located
from ledger.kinds.outcomes import prices_digest
from ledger.kinds.studies import Design
from ledger.reading.forecasts import read_forecasts
from ledger.reading.prices import Label, read_prices
from ledger.rows.plain import records
from ledger.times import HOUR

from .options import (
    FILE,
    dry_run_option,
    instant,
    json_option,
    key_option,
    label_option,
    ledger_option,
    open_ledger,
    selection_option,
    timezone_option,
    vintage_id_option,
    vintage_sha256_option,
)
from .terminal import print_csv, print_notes, print_receipt


@click.command()
@click.argument("file", type=FILE)
@click.option("--study", required=True, metavar="NAME", help="The study that the forecasts belong to.")
@click.option("--model", metavar="NAME", help="Whose forecasts they are. [the file's model column]")
@timezone_option
@click.option(
    "--input-available-at", type=instant, metavar="TIME", help="When the model's newest input became known."
)
@selection_option
@vintage_id_option
@vintage_sha256_option
@click.option(
    "--inputs", type=FILE, help="The prices that the model read. Logs their digest and last close time."
)
@label_option
@dry_run_option
@ledger_option
@key_option
@json_option
def commit(
    file: Path,
    study: str,
    model: str | None,
    timezone: str | None,
    inputs: Path | None,
    label: Label | None,
    dry_run: bool,
    as_json: bool,
    **provenance: int | str | None,
) -> None:
    """Log forecasts from a CSV file, whole or not at all.

    It needs the columns origin_at, horizon_hours and predicted_price, and may have q10, q50, q90 and
    status. The first forecast for an origin and horizon stands, so look with --dry-run first.
    """
    ledger = open_ledger()
    if label == "open" and not inputs:
        raise RefusedError("--label open is for an --inputs file; an origin_at is always the end of a bar")
    if inputs:
        with located(inputs):
            closes = read_prices(inputs, ledger.clock(), label, timezone).closes
        observed: Provenance = {
            "input_available_at": max(closes) * HOUR,
            "vintage_sha256": prices_digest(closes.items()),
        }
        provenance |= {name: value for name, value in observed.items() if provenance[name] is None}
    with ledger.snapshot() as snapshot:
        design = Design.of(snapshot.state, study)
        with located(file):
            read = read_forecasts(file, design, model, timezone)
        by_model = {
            name: with_provenance(snapshot.state, design, name, rows, provenance)
            for name, rows in read.rows.items()
        }
    print_notes(read.notes)
    drafter = partial(draft_forecasts, design, by_model)
    with located(file):
        if dry_run:
            print_notes(ledger.rehearse(drafter).notes)
            print_csv(record for name, rows in by_model.items() for record in records(name, rows, design))
        else:
            print_receipt(ledger.write("team", drafter), as_json)
