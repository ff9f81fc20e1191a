"""The options that say how to read a table. Each has the name of a keyword of the API."""

from collections.abc import Callable
from functools import reduce
from typing import get_args

import click

from ledger import Transform, Units

from .options import label_option, timezone_option

Command = Callable[..., None]
Decorator = Callable[[Command], Command]
TABLE = click.Path(dir_okay=False, exists=True, allow_dash=True)
CONTEST = click.Path(exists=True, allow_dash=True)  # a table, or a hub's folder


def _pairs(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> dict[str, str]:
    pairs = {ours: theirs for ours, _, theirs in (pair.partition("=") for pair in given) if ours and theirs}
    if len(pairs) < len(given):
        raise click.BadParameter("write each as OURS=THEIRS, such as close=last, and each of our names once")
    return pairs


_column_option = click.option(
    "--column",
    multiple=True,
    metavar="OURS=THEIRS",
    callback=_pairs,
    help="Say what a column holds, as close=Last or close=5.",
)
_sheet_option = click.option("--sheet", metavar="NAME", help="Which sheet of a workbook to read.")
_units_option = click.option(
    "--units",
    type=click.Choice(get_args(Units)),
    default="price",
    help="What the values are. A log return runs from the origin to the target. [price]",
)
_TABLE_OPTIONS: list[Decorator] = [
    label_option,
    timezone_option,
    click.option("--select", multiple=True, metavar="NAME", help="Which of the file's series or models to take."),
    _column_option,
    _sheet_option,
]
_FORECAST_OPTIONS: list[Decorator] = [
    click.option("--model", metavar="NAME", help="Whose forecasts they are. [the models that the file names]"),
    click.option(
        "--origin",
        metavar="TIME",
        help="The origin of a file that gives none, or of a declaration. [for the latter, the round now running]",
    ),
    _units_option,
    *_TABLE_OPTIONS,
    click.option("--inputs", type=TABLE, help="The prices that the model read, for their digest and last close time."),
]
_CONTEST_OPTIONS: list[Decorator] = [
    click.option("--outcomes", type=TABLE, help="What happened. [the table's own actuals, or a hub's target data]"),
    click.option("--select", multiple=True, metavar="NAME", help="Take only this series, model or target. Repeat it."),
    click.option("--horizons", metavar="TICKS", help="Take only these horizons, such as 0-3 or 1,7."),
    click.option("--baseline", metavar="MODEL", help="The model to beat. [no change]"),
    click.option(
        "--loss",
        metavar="NAME",
        help="The primary loss. [wis for quantiles, brier for probabilities, or else absolute_error]",
    ),
    click.option("--transform", type=click.Choice(get_args(Transform)), help="The scale on which to score. [none]"),
    click.option("--season", type=click.IntRange(1), metavar="N", help="Ticks in a season. [by the calendar]"),
    click.option("--timezone", metavar="TZ", help="The zone of times that name none. [UTC]"),
    click.option(
        "--label",
        type=click.Choice(["open", "close"]),
        help="Which end of a bar --outcomes names. Only forecasts with origin_at or target_at can need it.",
    ),
    _column_option,
    _sheet_option,
]


def confirm_option(what: str) -> Decorator:
    text = f"Log {what} although it looks implausible. Repeat it, or give a span as FIRST/LAST."
    return click.option("--confirm", multiple=True, metavar="TIME", help=text)


def all_of(options: list[Decorator]) -> Decorator:
    return lambda command: reduce(lambda decorated, option: option(decorated), reversed(options), command)


price_options = all_of(_TABLE_OPTIONS)
contest_options = all_of(_CONTEST_OPTIONS)
forecast_options = all_of(_FORECAST_OPTIONS)
output_options = all_of([_units_option, *_TABLE_OPTIONS])
