"""The `study` commands that plan. None of them writes to the ledger."""

import json
import math
from functools import partial
from pathlib import Path
from typing import Any, get_args

import click
import msgspec

from ledger import scoring, times
from ledger.client.lookup import closes_for, find_plan, find_protocol, find_series
from ledger.client.registrations import draft_protocol, draft_study, instrument_notes
from ledger.entries.design import Phase
from ledger.entries.outcomes import Series
from ledger.entries.studies import describe
from ledger.errors import RefusedError, located
from ledger.files import write_new
from ledger.reading.options import instant
from ledger.study.folds import folds
from ledger.times import show_hour
from ledger.wording import listed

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
@click.option("--first-origin", type=instant, metavar="TIME", help="[the next midnight, or as early as prices allow]")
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
def new_study(file: Path, name: str | None, protocol: str | None, series: str | None, **choices: Any) -> None:
    """Write a study file that fits the protocol and the ledger's prices."""
    ledger = open_ledger().access
    with ledger.view() as view:
        found = find_protocol(view.state, protocol)
        if not (series := find_series(view.state, series)):
            names = view.state.names("series/")
            raise RefusedError(f"pass --series with one of {listed(names)}" if names else "log prices first")
        closes = Series(view.state, series).everything()
    plan = scoring.propose(scoring.Choices(name or file.stem, **choices), found.terms, series, closes, times.now())
    stated = {key: value for key, value in msgspec.to_builtins(plan).items() if value is not None}
    write_new(file, json.dumps(stated, indent=2).encode() + b"\n")
    note(
        f"Wrote {file}: the {plan.phase} study {plan.name}, from {show_hour(plan.origins[0])} to "
        f"{show_hour(plan.origins[-1])}. Run `ledger study check` and `ledger study power` on it before you register."
    )
    print_notes(instrument_notes(series, found.terms.instrument))
    if plan.is_live and not choices["days"]:
        note("Its length is a guess that knows nothing of your model. Set --days from `ledger study power --pilot`.")
    try:
        ledger.rehearse(partial(draft_protocol, found), partial(draft_study, plan, ledger.usual_witnesses))
    except RefusedError as error:
        note(f"As the ledger now stands, registering it would be refused: {error}")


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
    ledger = open_ledger().access
    witnesses = ledger.usual_witnesses
    with ledger.view() as view:
        plan, found = find_plan(view.state, text, protocol, witnesses)
    outlook = scoring.explain(found.parsed, found.terms, plan, plan.series, closes_for(ledger, plan))
    if as_json:
        print_json({"study": plan, "outlook": outlook})
    else:
        field("Study", f"{plan.name}, a {plan.phase} study of {len(plan.origins) / 24:,.4g} days on {plan.series}")
        print_design_check(outlook, with_clauses)
    attention = [*outlook.obstacles, *outlook.warnings]
    try:
        with located(text):
            print_notes(ledger.rehearse(partial(draft_protocol, found), partial(draft_study, plan, witnesses)).notes)
    except RefusedError:
        print_notes(outlook.warnings)  # so that one pass over the file mends everything
        raise
    call_attention(attention)


@click.command("power")
@study_argument
@click.option("--gain", type=click.FloatRange(0, 0.9), metavar="SHARE", help="The true gain. [twice the floor]")
@click.option("--days", type=_DAYS, metavar="N", help="The length. [the study's]")
@click.option("--pilot", metavar="STUDY", help="A backtest of the candidate. [the baselines, on past prices]")
@click.option("--candidate", metavar="MODEL", help="Which of the pilot's candidates.")
@protocol_option
@ledger_option
@json_option
def study_power(
    text: str,
    gain: float | None,
    days: int | None,
    pilot: str | None,
    candidate: str | None,
    protocol: str | None,
    as_json: bool,
) -> None:
    """Estimate the chance of each finding, for a true gain and a length.

    A gain of 0.05 cuts the primary loss of the hardest comparator by 5%. It also gives the smallest gain and the
    fewest days that make an eligible finding 80% likely, and the gate that fails most often.
    """
    if gain is not None and math.isnan(gain):
        raise RefusedError("--gain must be a number")
    if candidate and not pilot:
        raise RefusedError("--candidate names a model of the --pilot")
    ledger = open_ledger().access
    with ledger.view() as view:
        plan, found = find_plan(view.state, text, protocol, ledger.usual_witnesses)
        closes = Series(view.state, plan.series).everything()
    design = describe(plan, found.terms)
    if pilot:
        with progress_line() as progress, ledger.trusted_log(progress=progress) as trusted:
            basis = scoring.Pilot.of_study(design, scoring.readable_history(trusted, pilot), candidate)
    else:
        basis = scoring.Pilot.of_baselines(design, closes)
    power = scoring.estimate_power(design, basis, closes, gain, 24 * days if days else len(plan.origins))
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
    with open_ledger().access.view() as view:
        plan, found = find_plan(view.state, text, protocol, ())
    rows = map(msgspec.structs.asdict, folds(describe(plan, found.terms), inner))
    print_json(list(rows)) if as_json else print_csv(rows)
