"""The options of commands that run unattended."""

import click

from ledger.times import now, show_second
from ledger.wording import printable

from .reading_options import all_of

service_options = all_of(
    [
        click.option("--once", is_flag=True, help="Do what is due now and exit, for cron or a CI schedule."),
        click.option("--alert-url", metavar="URL", help="Post each alert here, as JSON. [$LEDGER_ALERT_URL]"),
        click.option(
            "--alert-command", metavar="COMMAND", help="Run this with each alert as its input. [$LEDGER_ALERT_COMMAND]"
        ),
    ]
)


def report(line: str) -> None:
    """Print what a job has done. It goes to stdout, so that cron can drop it and still mail errors."""
    click.echo(f"{show_second(now())} {printable(line)}")
