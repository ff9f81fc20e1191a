"""The command that runs a whole study."""

import textwrap
from pathlib import Path
from typing import Any

import click

import ledger

from .options import FILE, label_option, timezone_option
from .printing.terminal import WIDTH, printable


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(path_type=Path, file_okay=False))
@click.option("--live", is_flag=True, help="Run a served and witnessed study on the real clock, in under four minutes.")
@click.option("--prices", type=FILE, help="Real hourly closes, in place of the simulated market.")
@label_option
@timezone_option
def demo(folder: Path | None, live: bool, **market: Any) -> None:
    """Run a whole study, from an empty ledger to a verdict.

    It works in a new folder, ledger-demo by default, and prints each command for you to repeat.
    """
    if live and any(market.values()):
        raise ledger.RefusedError("--live has a simulated market of its own, so it takes no option about prices")
    if live:
        report = ledger.run_live_demo(folder, narrate=_narrate)
    else:
        report = ledger.run_demo(folder, narrate=_narrate, **market)
    click.echo(printable(f"# Open the report in a browser: {report}"))


def _narrate(kind: str, text: str) -> None:
    if kind == "comment":
        click.secho("\n" + "\n".join(f"# {line}" for line in textwrap.wrap(printable(text), WIDTH - 2)), bold=True)
    elif kind == "command":
        click.secho(f"$ {printable(text)}", fg="cyan")
    else:
        click.echo(text, nl=False)
