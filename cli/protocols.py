"""Commands that write, explain, compare and freeze protocols."""

from pathlib import Path
from typing import Any, get_args

import click

from ledger import Domain, RefusedError, StartingPoint, Transform, parse_horizons, scoring

from .options import FILE, NEW_FILE, clauses_option, json_option, key_option, ledger_option, open_ledger
from .printing.planning import print_changes, print_design_check
from .printing.terminal import call_attention, field, finish_write, note, print_json


@click.group()
def protocol() -> None:
    """Write, check and freeze the rules of an evaluation."""


def _items(text: str) -> list[str]:
    return [] if text == "none" else text.replace(",", " ").split()


def _levels(text: str) -> list[float]:
    try:
        return [float(each) for each in _items(text)]
    except ValueError:
        raise ValueError("write levels like 0.1,0.5,0.9, or none") from None


@protocol.command("new")
@click.argument("file", type=NEW_FILE)
@click.option(
    "--for",
    "start",
    type=click.Choice(get_args(StartingPoint)),
    default="prices",
    help="The starting point. [prices, by the hour]",
)
@click.option("--version", default="1.0", show_default=True, help="Its protocol_version, which a ledger takes once.")
@click.option("--instrument", metavar="NAME", help="What is forecast, such as ETH/USD.")
@click.option("--step", metavar="LENGTH", help="From one tick to the next: 15min, 1h, 1d, 1w, 1mo, or listed.")
@click.option("--anchor", metavar="TIME", help="Any one tick, such as a Monday for weeks.")
@click.option("--ends-after", metavar="LENGTH", help="From a tick's name to its end: 0min, 1d, or step.")
@click.option("--every", type=int, metavar="N", help="Ticks from one origin to the next.")
@click.option("--at", type=_items, metavar="TIMES", help="Local times at which an origin ends, such as 06:00,18:00.")
@click.option("--deadline", metavar="WHEN", help="After the origin ends, as 5min, or a local time, as -1d@12:00.")
@click.option("--zone", metavar="TZ", help="The zone of local times, such as Europe/Berlin.")
@click.option("--horizons", type=parse_horizons, metavar="TICKS", help="Such as 1-24, 0-3 or 2,4,8.")
@click.option("--domain", type=click.Choice(get_args(Domain)), help="The values that a series can take.")
@click.option("--transform", type=click.Choice(get_args(Transform)), help="The scale on which they are scored.")
@click.option("--season", type=int, metavar="N", help="Ticks in a season, for its baseline and for MASE.")
@click.option("--scale-window", type=int, metavar="N", help="Scale losses by the last N ticks' changes. 0 for none.")
@click.option("--settling", metavar="LENGTH", help="For how long an outcome may be revised: 72h, 2w, or cutoff.")
@click.option("--loss", metavar="NAME", help="The primary loss, such as absolute_error, mase, wis or brier.")
@click.option("--quantiles", type=_levels, metavar="LEVELS", help="Such as 0.1,0.5,0.9, or none.")
@click.option("--no-intervals", is_flag=True, help="Score point forecasts only.")
@click.option(
    "--schema-version", type=click.IntRange(1, 3), default=3, metavar="N", help="1 or 2 for the hourly protocol. [3]"
)
def new_protocol(file: Path, no_intervals: bool, **choices: Any) -> None:
    """Write a protocol from a starting point. Each other option changes one thing in it."""
    scoring.new_protocol(file, intervals=not no_intervals, **choices)
    note(f"Wrote {file}. Freezing signs its statements as yours, so read it and run `ledger protocol check` first.")


@protocol.command("check")
@click.argument("text", metavar="FILE|VERSION")
@click.option("--series", metavar="NAME", help="In versions 1 and 2, the prices that estimate a length. [the only one]")
@clauses_option
@ledger_option
@json_option
def check_protocol(text: str, series: str | None, with_clauses: bool, as_json: bool) -> None:
    """Explain what a protocol will ask of a study. Writes nothing, and needs no ledger.

    It exits 4 if something in it deserves a second look, and 2 if freezing it would be refused.
    """
    checked = scoring.check_protocol(open_ledger(), text, series=series)
    if as_json:
        changes = [change._asdict() for change in checked.changes]
        print_json({"protocol_sha256": checked.sha256, "outlook": checked.outlook, "changes": changes})
    else:
        market = f" on {checked.instrument}" if checked.instrument else ""
        field("Protocol", f"{checked.version}{market}, {checked.sha256}")
        print_design_check(checked.outlook, with_clauses)
        if checked.changes:
            field("Changes", f"Since the frozen version {checked.changed_since}:")
            print_changes(checked.changes)
    if checked.refusal:
        raise RefusedError(checked.refusal)
    call_attention(checked.attention)


@protocol.command("diff")
@click.argument("old")
@click.argument("new")
@ledger_option
@json_option
def diff_protocols(old: str, new: str, as_json: bool) -> None:
    """Show what changed between two protocols. Each is a file, or a frozen version or digest."""
    changed = scoring.diff_protocols(open_ledger(), old, new)
    if as_json:
        print_json([change._asdict() for change in changed])
    elif changed:
        print_changes(changed)
    else:
        note("They say the same.")


@protocol.command("freeze")
@click.argument("file", type=FILE)
@ledger_option
@key_option
@json_option
def freeze_protocol(file: Path, as_json: bool) -> None:
    """Log a protocol for good, and print its digest.

    An absent protocol_sha256 is filled in, in the logged copy. A wrong one is refused.
    """
    landed = open_ledger().freeze_protocol(file)
    finish_write(landed, as_json, protocol_sha256=landed.protocol_sha256)
