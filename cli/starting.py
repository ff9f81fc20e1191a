"""The command that takes a starting point to a frozen protocol and a registered live study."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import click

from ledger import RefusedError, scoring

from .options import clauses_option, key_option, ledger_option, open_ledger
from .planning import new_study
from .printing.planning import print_design_check
from .printing.terminal import field, finish_write, print_entry, print_notes
from .protocols import new_protocol

_NOT_HERE = {"file", "name", "phase", "protocol", "version", "schema_version", "ledger", "first_origin"}


@click.command("start", params=[x for x in (*new_study.params, *new_protocol.params) if x.name not in _NOT_HERE])
@click.argument("name")
@click.option("--first-origin", metavar="TIME", help="Its start, in place of --minutes.")
@click.option("--minutes", default=5, metavar="N", help="Begin with the first round that is this far away. [5]")
@click.option("--yes", is_flag=True, help="Do not ask.")
@clauses_option
@ledger_option
@key_option
def start_study(name: str, no_intervals: bool, yes: bool, with_clauses: bool, **choices: Any) -> None:
    """Freeze a protocol and register a live study at once.

    Both are called NAME. It has the options of `protocol new` and `study new`, and takes the witnesses now in use. It
    shows what the study would mean, and asks before it logs anything. To edit either document, use those two commands
    instead.
    """
    book = open_ledger()
    proposed = scoring.propose_study(book, name, intervals=not no_intervals, **choices)
    field("Study", proposed.check.summary)
    print_design_check(proposed.check.outlook, with_clauses)
    print_notes([*proposed.check.notes, *(f"Beware: {text}" for text in proposed.check.attention)])
    with suppress(click.Abort):
        yes = yes or click.confirm("Freeze this protocol and register this study, for good?", err=True)
    if not yes:
        raise RefusedError("nothing was logged; answer y, or pass --yes")
    frozen, registered = book.start_study(proposed.protocol, proposed.plan)
    print_entry(frozen)
    unseen = tuple(text for text in registered.notes if text not in proposed.check.notes)
    finish_write(replace(registered, notes=unseen), as_json=False)
