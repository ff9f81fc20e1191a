"""Commands that write, explain, compare and freeze protocols."""

from pathlib import Path

import click

from ledger import RefusedError, scoring

from .options import FILE, NEW_FILE, clauses_option, json_option, key_option, ledger_option, open_ledger
from .printing.planning import print_changes, print_design_check
from .printing.terminal import call_attention, field, finish_write, note, print_json


@click.group()
def protocol() -> None:
    """Write, check and freeze the rules of an evaluation."""


def _hours(text: str) -> list[int]:
    try:
        return [int(each) for each in text.replace(",", " ").split()]
    except ValueError:
        raise ValueError("write whole hours, like 1,6,24") from None


@protocol.command("new")
@click.argument("file", type=NEW_FILE)
@click.option("--version", default="1.0", show_default=True, help="Its protocol_version, which a ledger takes once.")
@click.option("--instrument", metavar="NAME", help="What is forecast, such as ETH/USD. [BTC/USD]")
@click.option("--horizons", type=_hours, metavar="HOURS", help="Such as 1,6,24. [2,4,8,16]")
@click.option("--no-intervals", is_flag=True, help="Score point forecasts only.")
def new_protocol(
    file: Path, version: str, instrument: str | None, horizons: list[int] | None, no_intervals: bool
) -> None:
    """Write a protocol to start from. With an instrument, horizons or no intervals, it has schema_version 2."""
    scoring.new_protocol(
        file, version=version, instrument=instrument, horizons=horizons or (), intervals=not no_intervals
    )
    note(f"Wrote {file}. Freezing signs its statements as yours, so read it and run `ledger protocol check` first.")


@protocol.command("check")
@click.argument("text", metavar="FILE|VERSION")
@click.option("--series", metavar="NAME", help="The prices from which to estimate a study's length. [the only one]")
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
        field("Protocol", f"{checked.version} on {checked.instrument}, {checked.sha256}")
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
