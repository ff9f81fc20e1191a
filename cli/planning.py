"""The `study` commands that plan. None of them writes to the ledger."""

from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from ledger import Phase, RefusedError, parse_time, scoring
from ledger.times import show_hour

from .options import NEW_FILE, clauses_option, json_option, ledger_option, open_ledger
from .printing.planning import print_design_check, print_power
from .printing.terminal import call_attention, field, note, print_csv, print_json, print_notes, progress_line

_DAYS = click.IntRange(1, 20_000)
study_argument = click.argument("text", metavar="FILE|NAME")
protocol_option = click.option("--protocol", metavar="FILE", help="The study's protocol, if it is not frozen yet.")


@click.command("new")
@click.argument("file", type=NEW_FILE)
@click.option("--champion", required=True, metavar="MODEL", help="The model or baseline to beat.")
@click.option("--candidate", "candidates", required=True, multiple=True, metavar="MODEL", help="Repeat for several.")
@click.option("--phase", type=click.Choice(get_args(Phase)), default="shadow", show_default=True, help="The kind.")
@click.option("--name", metavar="NAME", help="The study's name. [the file's, without its ending]")
@click.option("--protocol", metavar="VERSION|FILE", help="The protocol. [the only one that is frozen]")
@click.option("--series", metavar="NAME", help="The price series. [the only one]")
@click.option(
    "--first-origin", type=parse_time, metavar="TIME", help="[the next midnight, or as early as prices allow]"
)
@click.option("--days", type=_DAYS, metavar="N", help="[a guess at 80% power, or as long as prices allow]")
@click.option(
    "--failure-rate-margin",
    type=click.FloatRange(0, 1),
    default=0.0,
    metavar="SHARE",
    help="The share of keys that a candidate may miss beyond the champion's. [0; up to 0.02 can be confirmatory]",
)
@click.option("--exploratory", is_flag=True, help="Renounce confirmatory evidence.")
@ledger_option
def new_study(file: Path, **choices: Any) -> None:
    """Write a study file that fits the protocol and the ledger's prices."""
    written = scoring.new_study(open_ledger(), file, **choices)
    plan = written.plan
    note(
        f"Wrote {file}: the {plan.phase} study {plan.name}, from {show_hour(plan.origins[0])} to "
        f"{show_hour(plan.origins[-1])}. Run `ledger study check` and `ledger study power` on it before you register."
    )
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
        field("Study", f"{plan.name}, a {plan.phase} study of {len(plan.origins) / 24:,.4g} days on {plan.series}")
        print_design_check(outlook, with_clauses)
    if checked.refusal:
        print_notes(outlook.warnings)  # so that one pass over the file mends everything
        raise RefusedError(checked.refusal)
    print_notes(checked.notes)
    call_attention(checked.attention)


@click.command("power")
@study_argument
@click.option("--gain", type=click.FloatRange(0, 0.9), metavar="SHARE", help="The true gain. [twice the floor]")
@click.option("--days", type=_DAYS, metavar="N", help="The length. [the study's]")
@click.option("--pilot", metavar="STUDY", help="A backtest of the candidate. [the baselines, on past prices]")
@click.option("--candidate", metavar="MODEL", help="Which of the pilot's candidates.")
@protocol_option
@ledger_option
@json_option
def study_power(text: str, as_json: bool, **supposing: Any) -> None:
    """Estimate the chance of each finding, for a true gain and a length.

    A gain of 0.05 cuts the primary loss of the hardest comparator by 5%. It also gives the smallest gain and the
    fewest days that make an eligible finding 80% likely, and the gate that fails most often.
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
    """Print the walk-forward folds as CSV, for your training code.

    Each trains on all origins up to its purge and embargo. Choose settings on an outer fold's inner folds, refit
    on its training origins, and forecast its test origins. Both ends of every span are included.
    """
    folds = scoring.study_folds(open_ledger(), text, inner=inner, protocol=protocol)
    (print_json if as_json else print_csv)([msgspec.structs.asdict(fold) for fold in folds])
