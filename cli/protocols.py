"""Commands that write, explain, compare and freeze protocols."""

from functools import partial
from pathlib import Path

import click

from ledger import scoring
from ledger.client.lookup import find_protocol, find_series
from ledger.client.registrations import draft_protocol
from ledger.entries.outcomes import Series
from ledger.entries.protocols import PROTOCOLS, Protocol
from ledger.errors import located
from ledger.files import write_new
from ledger.study.protocol_texts import changes, starting_protocol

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
    write_new(file, starting_protocol(instrument, horizons or (), intervals=not no_intervals, version=version).encode())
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
    ledger = open_ledger().access
    with ledger.state_if_any() as state:
        found, series = find_protocol(state, text), find_series(state, series)
        closes = Series(state, series).everything() if series else {}
        frozen = [record.body for record in PROTOCOLS.all(state)]
    outlook = scoring.explain(found.parsed, found.terms, None, series, closes)
    changed = changes(frozen[-1].parsed, found.parsed) if frozen and found not in frozen else []
    if as_json:
        print_json(
            {"protocol_sha256": found.terms.sha256, "outlook": outlook, "changes": [c._asdict() for c in changed]}
        )
    else:
        field("Protocol", f"{found.terms.version} on {found.terms.instrument}, {found.terms.sha256}")
        print_design_check(outlook, with_clauses)
        if changed:
            field("Changes", f"Since the frozen version {frozen[-1].terms.version}:")
            print_changes(changed)
    if frozen:
        with located(text):
            ledger.rehearse(partial(draft_protocol, found))
    call_attention([*outlook.obstacles, *outlook.shortfalls, *outlook.warnings])


@protocol.command("diff")
@click.argument("old")
@click.argument("new")
@ledger_option
@json_option
def diff_protocols(old: str, new: str, as_json: bool) -> None:
    """Show what changed between two protocols. Each is a file, or a frozen version or digest."""
    with open_ledger().access.state_if_any() as state:
        changed = changes(find_protocol(state, old).parsed, find_protocol(state, new).parsed)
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
    assert isinstance(landed.body, Protocol)
    finish_write(landed, as_json, protocol_sha256=landed.body.terms.sha256)
