"""The `study` commands that register a study, depart from its plan, or show it."""

from pathlib import Path
from typing import Any

import click

from ledger import scoring
from ledger.wording import listed

from .options import FILE, clauses_option, json_option, key_option, ledger_option, open_ledger, reason_option
from .planning import check_study, new_study, study_folds, study_power
from .printing.lives import print_events
from .printing.planning import print_clauses
from .printing.terminal import field, finish_write, note, print_json, print_notes, progress_line, wrapped
from .starting import start_study

_AS_LOGGED = "Verdicts are shown as their referees logged them. `ledger replay` recomputes them."


@click.group(commands=[start_study, new_study, check_study, study_power, study_folds])
def study() -> None:
    """Plan, register, withdraw and show studies."""


@study.command("register")
@click.argument("file", type=FILE)
@ledger_option
@key_option
@json_option
def register_study(file: Path, as_json: bool) -> None:
    """Bind a protocol to models, series and dates, for good.

    `ledger study new` writes FILE. This runs the checks of `ledger study check`, and refuses a live study that
    could never be eligible, unless it is declared exploratory. Register a live study before its first origin,
    and after `ledger witness add`: it takes the witnesses that are then in use, unless it lists its own.
    """
    book = open_ledger()
    landed = book.register_study(file)
    assert landed.registered_study
    finish_write(landed.adding(scoring.cautions(book, landed.registered_study)), as_json)


@study.command("look")
@click.argument("name")
@reason_option
@ledger_option
@key_option
@json_option
def log_look(name: str, reason: str, as_json: bool) -> None:
    """As its referee, log an interim look at a live study.

    This is for protocol versions 1 and 2. The study can then be revealed and scored before its cutoff, and its
    evidence is exploratory for good. Version 3 plans its looks, and anyone may see its running scores.
    """
    finish_write(open_ledger().look(name, reason), as_json)


@study.command("replace-witness")
@click.argument("name")
@click.option("--remove", multiple=True, metavar="WITNESS", help="The name or key of one to drop. Repeat for several.")
@click.option("--add", multiple=True, metavar="WITNESS", help="One that `ledger witness list` has. Repeat for several.")
@click.option("--quorum", type=int, metavar="N", help="How many must cosign. [as before, if that is still a majority]")
@reason_option
@ledger_option
@key_option
@json_option
def replace_witness(name: str, as_json: bool, **change: Any) -> None:
    """As its referee, change the witnesses of a running study.

    The change takes effect once the quorum in force has cosigned it, so make it while that quorum lives. It proves
    nothing that was logged before. Every quorum must still need a witness that the study registered.
    """
    finish_write(open_ledger().replace_witnesses(name, **change), as_json)


@study.command("withdraw")
@click.argument("name")
@reason_option
@ledger_option
@key_option
@json_option
def withdraw_study(name: str, reason: str, as_json: bool) -> None:
    """As its referee, give a study up for good. Every report will still list it."""
    finish_write(open_ledger().withdraw(name, reason), as_json)


@study.command("list")
@ledger_option
@json_option
def list_studies(as_json: bool) -> None:
    """Verify the ledger, and list every study with its state."""
    with progress_line() as progress:
        found = open_ledger().studies(progress)
    if as_json:
        print_json(found)
    else:
        for life in found:
            click.echo(wrapped(f"{life.name}: {life.summary()}", indent=2))
            click.echo(f"  {life.first_origin} to {life.last_origin}")
    if any(life.verdict for life in found) or not found:
        note(_AS_LOGGED if found else "This ledger has no study.")


@study.command("show")
@click.argument("name")
@clauses_option
@ledger_option
@json_option
def show_study(name: str, with_clauses: bool, as_json: bool) -> None:
    """Verify the ledger, and show a study's plan and events."""
    with progress_line() as progress:
        shown = scoring.show_study(open_ledger(), name, progress=progress)
    plan, life, clauses = shown.plan, shown.life, shown.clauses
    if life.verdict:
        note(_AS_LOGGED)
    print_notes(shown.notes)
    if as_json:
        print_json({"study": plan, "terms": shown.terms, "life": life, "clauses": clauses})
        return
    field("Study", f"{name}: {life.summary()}")
    field("Registered", f"Entry {life.registration.entry}, by {life.registration.by} at {life.registration.time[:16]}Z")
    field("Protocol", f"{life.protocol_version}, {shown.terms.sha256}")
    for subject, fact in shown.facts.items():
        field(subject, fact)
    if plan.is_live:
        sealing = "until then" if shown.terms.schema_version < 3 else "round by round"
        field("Cutoff", f"{shown.cutoff}, {'sealed' if plan.sealed else 'NOT sealed'} {sealing}")
        field("Witnesses", f"{plan.quorum} of {listed(witness.name for witness in plan.witness_keys)}")
    print_events(life)
    print_clauses(clauses, with_clauses)
