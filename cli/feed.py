"""The command that keeps outcomes current."""

from typing import Any

import click

import ledger

from .options import key_option, ledger_option, open_ledger
from .outcomes import dataset_option, new_dataset_options, series_option
from .printing.terminal import call_attention
from .reading_options import price_options
from .service_options import report, service_options


@click.command()
@click.argument("command", nargs=-1)
@dataset_option
@series_option
@click.option(
    "--exchange", metavar="NAME", help="Read this exchange through ccxt, such as coinbase, kraken or binance."
)
@click.option("--symbol", multiple=True, metavar="MARKET", help="Its market, such as BTC/USD. Repeat it for a dataset.")
@click.option("--exchange-url", metavar="URL", help="Send its requests here. [the exchange's public API]")
@click.option("--url", metavar="URL", help="Read the table at this URL.")
@click.option("--since", metavar="TIME", help="The first time to log. [for a new series, 9,000 ticks ago]")
@click.option("--timeout", type=float, default=60, metavar="SECONDS", help="For a request or the command. [60]")
@price_options
@new_dataset_options
@service_options
@ledger_option
@key_option
def feed(**how: Any) -> None:
    """Keep outcomes current from an exchange, a URL or a command.

    A COMMAND follows --. A URL or a command gives any table that `outcomes add` reads, and {since} in it stands for the
    first time that is wanted. The running bar is left out, gaps are filled, and an implausible value waits for a second
    reading.
    """
    call_attention(ledger.feed(open_ledger(), report=report, **how))
