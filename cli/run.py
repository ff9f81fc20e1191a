"""The command that runs a team's model for each round."""

from typing import Any

import click

import ledger

from .options import key_option, ledger_option, open_ledger
from .printing.terminal import call_attention, print_preview
from .reading_options import Decorator, output_options
from .service_options import report, service_options


def _seconds(name: str, text: str) -> Decorator:
    return click.option(name, type=float, metavar="SECONDS", help=text)


@click.command()
@click.argument("command", nargs=-1, required=True, metavar="FILE.py:FUNCTION | -- COMMAND...")
@click.option("--study", required=True, metavar="NAME", help="The live study.")
@click.option("--model", required=True, metavar="NAME", help="Your model's name in it.")
@click.option("--dry-run", is_flag=True, help="Run the model now and log nothing; print its rows as CSV.")
@_seconds("--time-limit", "End a try after this long. [a third of the round's time]")
@_seconds("--wait", "Wait this long at most for a late outcome. [until two tries still fit]")
@_seconds("--early", "With --once, also stay for a round that opens within this time.")
@service_options
@output_options
@ledger_option
@key_option
def run(command: tuple[str, ...], study: str, model: str, dry_run: bool, **how: Any) -> None:
    """Run a model for each round of a live study.

    It gives the model the keys to forecast and the outcomes so far, commits its output, and tries again until the
    deadline if that fails. It can be stopped and started at any time. A whole model is a file model.py like this:

    \b
        def predict(task):
            return [key | {"forecast": task.latest[key["series"]]}
                    for key in task.keys]

    A command reads the task as JSON on standard input, and prints any table that `ledger commit` reads.
    """
    serving = {name: how.pop(name) for name in ("wait", "early", "once", "alert_url", "alert_command")}
    if dry_run:
        print_preview(ledger.try_model(open_ledger(), command, study, model, **how))
    else:
        call_attention(ledger.run_model(open_ledger(), command, study, model, report=report, **how, **serving))
