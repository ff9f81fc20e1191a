"""The command that sends alerts about a ledger's studies."""

from typing import Any

import click

from ledger import scoring

from .options import ledger_option, open_ledger
from .printing.terminal import call_attention
from .service_options import report, service_options


@click.command()
@click.argument("study", required=False)
@click.option("--model", "models", multiple=True, metavar="NAME", help="Alert only to these models' troubles.")
@click.option("--every", default=60, show_default=True, metavar="SECONDS", help="The time between two checks.")
@service_options
@ledger_option
def watch(study: str | None, **how: Any) -> None:
    """Send alerts for the troubles that `status` finds.

    It sends one when a trouble starts, and one when it ends. It needs no key, and runs until stopped. With --once, it
    exits 4 while someone can still act.
    """
    call_attention(scoring.watch(open_ledger(), study, report=report, **how))
