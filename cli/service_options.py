"""The options of commands that run unattended."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from ledger.times import SECOND, now, show_instant
from ledger.wording import printable

F = TypeVar("F", bound=Callable[..., Any])


def alert_options(command: F) -> F:
    """Add --alert-url and --alert-command, which the Python calls take as keywords."""
    command = click.option(
        "--alert-command", metavar="COMMAND", help="Run this with each alert as its input. [$LEDGER_ALERT_COMMAND]"
    )(command)
    return click.option("--alert-url", metavar="URL", help="Post each alert here, as JSON. [$LEDGER_ALERT_URL]")(
        command
    )


def service_options(command: F) -> F:
    """Add --once and the options of alerts."""
    once = click.option("--once", is_flag=True, help="Do what is due now and exit, for cron or a CI schedule.")
    return once(alert_options(command))


def report(line: str) -> None:
    """Print one line of a job's diary. It goes to stdout, so that cron can drop it and still mail errors."""
    click.echo(f"{show_instant(now() // SECOND * SECOND)} {printable(line)}")
