"""The `study` commands that plan. None of them writes to the ledger."""

from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from ledger import Phase, RefusedError, scoring

from .options import FILE, NEW_FILE, clauses_option, json_option, ledger_option, open_ledger
from .printing.planning import print_design_check, print_power
from .printing.terminal import call_attention, field, note, print_csv, print_json, print_notes, progress_line

_DAYS = click.IntRange(1, 20_000)
study_argument = click.argument("text", metavar="FILE|NAME")
protocol_option = click.option("--protocol", metavar="FILE", help="The study's protocol, if it is not frozen yet.")


@click.command("new")
@click.argument("file", type=NEW_FILE)
@click.option("--champion", required=True, metavar="MODEL", help="The model or baseline to beat.")
@click.option("--candidate", "candidates", required=True, multiple=True, metavar="MODEL", help="Repeat for several.")
@click.option(
    "--phase", type=click.Choice(get_args(Phase)), default="shadow", show_default=True, help="shadow is a live study."
)
@click.option("--name", metavar="NAME", help="The study's name. [the file's, without its ending]")
@click.option("--protocol", metavar="VERSION|FILE", help="The protocol. [the only one that is frozen]")
@click.option("--dataset", metavar="NAME", help="The outcomes. [the only ones that have the series]")
@click.option("--series", multiple=True, metavar="NAME", help="Repeat for several. [all of the dataset's]")
@click.option("--first-origin", metavar="TIME", help="Its start. [the next midnight; in a backtest, as outcomes allow]")
@click.option("--last-origin", metavar="TIME", help="In place of --days or --rounds.")
@click.option("--days", type=_DAYS, metavar="N", help="Its length. [by --pilot, a default, or as outcomes allow]")
@click.option("--rounds", type=int, metavar="N", help="Its length, in rounds.")
@click.option("--pilot", metavar="STUDY|FILE", help="A backtest, from which to set its length for 80% power.")
@click.option("--ticks", type=FILE, help="The coming ticks of a listed calendar, such as trading days, one a line.")
@click.option(
    "--failure-rate-margin",
    type=click.FloatRange(0, 1),
    metavar="SHARE",
    help="The share of keys that a candidate may miss beyond the champion's. [0.02, or 0 under protocol version 1]",
)
@click.option("--exploratory", is_flag=True, help="Allow a live study that can confirm nothing.")
@ledger_option
def new_study(file: Path, **choices: Any) -> None:
    """Write a study file that fits a protocol and outcomes."""
    written = scoring.new_study(open_ledger(), file, **choices)
    note(f"Wrote {file}: {written.summary}. Run `ledger study check` on it before you register.")
    print_notes(written.notes)


@click.command("check")
@study_argument
@protocol_option
@clauses_option
@ledger_option
@json_option
def check_study(text: str, protocol: str | None, with_clauses: bool, as_json: bool) -> None:
    """Explain a study before it is registered. Writes nothing.

    It exits 4 if something in it deserves a second look, and 2 if registering it would be refused.
    """
    checked = scoring.check_study(open_ledger(), text, protocol=protocol)
    plan, outlook = checked.plan, checked.outlook
    if as_json:
        print_json({"study": plan, "outlook": outlook})
    else:
        field("Study", checked.summary)
        print_design_check(outlook, with_clauses)
    if checked.refusal:
        print_notes(outlook.warnings)  # so that one pass over the file mends everything
        raise RefusedError(checked.refusal)
    print_notes(checked.notes)
    call_attention(checked.attention)


@click.command("power")
@study_argument
@click.option("--gain", type=click.FloatRange(0, 0.9), metavar="SHARE", help="The true gain. [the pilot's own]")
@click.option("--days", type=_DAYS, metavar="N", help="The length. [the study's]")
@click.option("--pilot", metavar="STUDY|FILE", help="A backtest, or forecasts as `ledger compare` reads them.")
@click.option("--outcomes", type=FILE, help="The outcomes of a pilot file that lacks them.")
@click.option("--candidate", metavar="MODEL", help="Which of the pilot's candidates.")
@protocol_option
@ledger_option
@json_option
def study_power(text: str, as_json: bool, **supposing: Any) -> None:
    """Estimate a study's power from a pilot, as a range.

    It resamples the pilot's rounds, and runs the study's own tests and gates on them. It also gives the chance of each
    finding, the gates that fail most, and the days that 80% power needs. A gain of 0.05 cuts the primary loss of the
    hardest comparator by 5%.
    """
    with progress_line() as progress:
        power = scoring.study_power(open_ledger(), text, progress=progress, **supposing)
    (print_json if as_json else print_power)(power)


@click.command("folds")
@study_argument
@click.option("--inner", type=click.IntRange(0, 100), default=3, show_default=True, help="Inner folds in each outer.")
@protocol_option
@ledger_option
@json_option
def study_folds(text: str, inner: int, protocol: str | None, as_json: bool) -> None:
    """Print walk-forward folds for training, as CSV.

    Each trains on the origins whose targets are known before it. Choose settings on an outer fold's inner folds, refit
    on its training origins, and forecast its test origins. Both ends of every span are included.
    """
    folds = scoring.study_folds(open_ledger(), text, inner=inner, protocol=protocol)
    (print_json if as_json else print_csv)([msgspec.structs.asdict(fold) for fold in folds])
