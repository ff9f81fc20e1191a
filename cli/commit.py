"""The command that commits forecasts."""

from functools import partial
from pathlib import Path

import click

from ledger import times
from ledger.drafts.forecasts import Provenance, draft_forecasts, with_provenance
from ledger.errors import RefusedError, located
from ledger.kinds.base import parse_text
from ledger.kinds.forecasts import ABSTAINED, FAILED, VALUED
from ledger.kinds.outcomes import prices_digest
from ledger.kinds.studies import Design
from ledger.reading.forecasts import read_forecasts
from ledger.reading.prices import Label, read_prices
from ledger.rows.columns import Rows, declared
from ledger.rows.plain import records
from ledger.times import HOUR, hour_of, moment_at
from ledger.wording import listed

from .options import (
    FILE,
    NEW_FILE,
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
from .receipts import check_receipt_path, keep_receipt
from .terminal import call_attention, finish_write, print_csv, print_notes


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option("--study", required=True, metavar="NAME", help="The study that the forecasts belong to.")
@click.option("--model", metavar="NAME", help="Whose forecasts they are. [the file's model column]")
@click.option("--failed", metavar="REASON", help="In place of a file: declare that the model failed.")
@click.option("--abstain", metavar="REASON", help="In place of a file: declare that it makes no forecast.")
@click.option("--origin", type=instant, metavar="TIME", help="The origin of that declaration. [the hour now running]")
@timezone_option
@click.option("--input-available-at", type=instant, metavar="TIME", help="When the model's newest input became known.")
@selection_option
@vintage_id_option
@vintage_sha256_option
@click.option("--inputs", type=FILE, help="The prices that the model read. Logs their digest and last close time.")
@label_option
@click.option("--receipt", type=NEW_FILE, help="Where to save the receipt. [in LEDGER_HOME]")
@dry_run_option
@ledger_option
@key_option
@json_option
def commit(
    file: Path | None,
    study: str,
    model: str | None,
    failed: str | None,
    abstain: str | None,
    origin: int | None,
    timezone: str | None,
    inputs: Path | None,
    label: Label | None,
    receipt: Path | None,
    dry_run: bool,
    as_json: bool,
    **provenance: int | str | None,
) -> None:
    """Log forecasts from a CSV file, whole or not at all, and save a receipt.

    It needs the columns origin_at, horizon_hours and predicted_price, and may have q10, q50, q90 and
    status. The first forecast for an origin and horizon stands, so look with --dry-run first.

    It exits 4 if a forecast is late, or if the witnesses' quorum has not cosigned within 5 seconds. Either way
    the commit is logged.
    """
    if [file, failed, abstain].count(None) != 2:
        raise RefusedError("give one of FILE, --failed REASON and --abstain REASON")
    if file and origin is not None:
        raise RefusedError("--origin is for --failed and --abstain; a file gives its origins in origin_at")
    if label == "open" and not inputs:
        raise RefusedError("--label open is for an --inputs file; an origin_at is always the end of a bar")
    if receipt:
        check_receipt_path(receipt)
    if inputs:
        provenance |= {
            name: value for name, value in _observed(inputs, label, timezone).items() if provenance[name] is None
        }
    ledger = open_ledger()
    with ledger.snapshot() as snapshot:
        design = Design.of(snapshot.state, study)
        if file:
            with located(file):
                read = read_forecasts(file, design, model, timezone)
            print_notes(read.notes)
        by_model = read.rows if file else _declaration(design, model, failed, abstain, origin)
        by_model = {
            name: with_provenance(snapshot.state, design, name, rows, provenance) for name, rows in by_model.items()
        }
    seals = design.plan.sealed and any(VALUED in rows.marks for rows in by_model.values())
    drafter = partial(draft_forecasts, design, by_model, ledger.keyring.sealing_secret() if seals else None)
    with located(file or f"--{'abstain' if failed is None else 'failed'}"):
        if dry_run:
            draft = ledger.rehearse(drafter)
            print_notes(draft.notes)
            print_csv(row for name, rows in by_model.items() for row in records(name, rows, design, times.now()))
            call_attention(draft.attention)
            return
        landed = ledger.write("team", drafter)
    try:
        saved = {"receipt": str(keep_receipt(ledger, landed, receipt))}
    except OSError as error:
        unsaved = f"The receipt was not saved: {error.strerror}. `ledger prove {landed.index}` prints one."
        landed, saved = landed.adding(attention=[unsaved]), {}
    finish_write(landed, as_json, **saved)


def _observed(inputs: Path, label: Label | None, timezone: str | None) -> Provenance:
    with located(inputs):
        closes = read_prices(inputs, times.now(), label, timezone).closes
    return {"input_available_at": max(closes) * HOUR, "vintage_sha256": prices_digest(closes.items())}


def _declaration(
    design: Design, model: str | None, failed: str | None, abstain: str | None, origin: int | None
) -> dict[str, Rows]:
    if model is None:
        raise RefusedError(f"pass --model with one of {listed(design.plan.models)}")
    if origin is None and not design.plan.is_live:
        raise RefusedError("pass --origin; only a shadow study has an origin that is now running")
    try:
        reason = parse_text(failed or abstain or "")
    except ValueError as error:
        raise RefusedError(f"the reason {error}") from error
    hour = times.now() // HOUR if origin is None else hour_of(moment_at(origin))
    return {model: declared(ABSTAINED if failed is None else FAILED, reason, hour, design)}
