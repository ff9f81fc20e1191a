"""The command that commits forecasts."""

from pathlib import Path
from typing import Any

import click

from ledger import Declaration, RefusedError

from .options import (
    NEW_FILE,
    dry_run_option,
    json_option,
    key_option,
    ledger_option,
    open_ledger,
    selection_option,
    vintage_id_option,
    vintage_sha256_option,
)
from .printing.terminal import finish_write, print_preview
from .reading_options import TABLE, confirm_option, forecast_options


@click.command()
@click.argument("file", type=TABLE, required=False)
@click.option("--study", required=True, metavar="NAME", help="The study that the forecasts belong to.")
@forecast_options
@confirm_option("the forecast of this origin")
@click.option("--failed", metavar="REASON", help="In place of a file: declare that the model failed.")
@click.option("--abstain", metavar="REASON", help="In place of a file: declare that it makes no forecast.")
@click.option("--input-available-at", metavar="TIME", help="When the model's newest input became known.")
@selection_option
@vintage_id_option
@vintage_sha256_option
@click.option("--receipt", type=NEW_FILE, help="Where to save the receipt. [in LEDGER_HOME]")
@dry_run_option
@ledger_option
@key_option
@json_option
def commit(
    file: str | None,
    study: str,
    failed: str | None,
    abstain: str | None,
    receipt: Path | None,
    dry_run: bool,
    as_json: bool,
    **how: Any,
) -> None:
    """Log a table of forecasts, and save a receipt.

    It lands whole or not at all. A FILE of - is standard input.

    It may have the columns origin_at, horizon_hours and predicted_price, or be as Nixtla's libraries, Chronos,
    AutoGluon, Darts, sktime, skforecast, Prophet or a hubverse hub write it. In a live study under protocol version
    3, a forecast can be replaced until its deadline. Anywhere else the first stands, so look with --dry-run first.

    It exits 4 if a forecast is late, if part of a live study's table was held back, if a log return had no price to
    start from, if it began a new sealing secret, or if the witnesses' quorum has not cosigned within 5 seconds. The
    commit is logged all the same.
    """
    if [file, failed, abstain].count(None) != 2:
        raise RefusedError("give one of FILE, --failed REASON and --abstain REASON")
    forecasts = file or (Declaration("abstained", abstain or "") if failed is None else Declaration("failed", failed))
    if dry_run:
        print_preview(open_ledger().preview(forecasts, study, **how))
        return
    landed = open_ledger().commit(forecasts, study, receipt=receipt, **how)
    finish_write(landed, as_json, **{"receipt": str(landed.receipt_path)} if landed.receipt_path else {})
