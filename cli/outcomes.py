"""The commands that log outcomes, and check them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click
from msgspec import to_builtins

from ledger import DEFAULT_TOLERANCE, Domain, RefusedError, scoring
from ledger.wording import IDENTITIES, counted, listed

from .options import dry_run_option, json_option, key_option, ledger_option, open_ledger, trust_option
from .printing.terminal import (
    call_attention,
    field,
    fields,
    finish_write,
    print_json,
    print_notes,
    print_preview,
    progress_line,
)
from .reading_options import TABLE, all_of, confirm_option, price_options

if TYPE_CHECKING:
    from ledger import Absent, Audit, DatasetAudit

dataset_option = click.option("--dataset", metavar="NAME", help="The dataset: any series that share a calendar.")
series_option = click.option(
    "--series",
    metavar="NAME",
    help="A series of hourly prices, such as btcusd. With --dataset, the series of a file that names none.",
)
new_dataset_options = all_of(
    [
        click.option(
            "--step", metavar="STEP", help="A new dataset's step, such as 15min, 1d, 1mo or listed. [the file's]"
        ),
        click.option(
            "--domain", type=click.Choice(get_args(Domain)), help="The values that a new dataset takes. [real]"
        ),
        click.option("--protocol", metavar="PROTOCOL", help="Give a new dataset this protocol's calendar and domain."),
    ]
)


@click.group()
def outcomes() -> None:
    """Log outcomes, and check them."""


@outcomes.command("add")
@click.argument("file", type=TABLE)
@dataset_option
@series_option
@price_options
@new_dataset_options
@click.option("--revert", is_flag=True, help="Log a file that only undoes revisions, as an old file would.")
@confirm_option("the value at this time, which for hourly prices is the bar's end,")
@dry_run_option
@ledger_option
@key_option
@json_option
def add_outcomes(file: str, dataset: str | None, dry_run: bool, as_json: bool, **how: Any) -> None:
    """Log a table of outcomes.

    Use --dataset for any series, or --series for one of hourly prices. A FILE of - is standard input.

    A dataset's file has a row for each series and time, or a column for each series. Bars may be as an exchange or a
    library writes them. Values that the ledger already holds are left out, so a file can be sent again.
    """
    book = open_ledger()
    if dataset is not None:
        name, preview, add = dataset, book.preview_outcomes, book.add_outcomes
    else:
        name, preview, add = _series(how, "step", "domain", "protocol", "revert"), book.preview_prices, book.add_prices  # type: ignore[assignment]
    if dry_run:
        print_preview(preview(file, name, **how))
    else:
        finish_write(add(file, name, **how), as_json)


@outcomes.command("second")
@click.argument("dataset")
@click.option("--study", metavar="NAME", required=True, help="The live study whose oracle owns a candidate.")
@click.option("--series", metavar="NAME", help="Your dataset's name for the study's only series, if that is another.")
@ledger_option
@key_option
@json_option
def name_second_source(dataset: str, study: str, series: str | None, as_json: bool) -> None:
    """Name your DATASET as a second source for a study.

    DATASET may be a series of hourly prices. A candidate whose own team supplies the outcomes is eligible only if its
    finding holds on a second source too. You must own no candidate, and log the values with `ledger outcomes add`
    before the verdict.
    """
    finish_write(open_ledger().add_second_source(study, dataset, series=series), as_json)


@outcomes.command("audit")
@click.argument("file", type=TABLE)
@dataset_option
@series_option
@click.option("--study", metavar="NAME", help="Compare the values that this study scores, and replay it on yours.")
@price_options
@click.option(
    "--tolerance",
    type=float,
    default=DEFAULT_TOLERANCE,
    metavar="BP",
    help=f"The difference, in basis points, beyond which a value deserves a look. [{DEFAULT_TOLERANCE:g}]",
)
@trust_option
@ledger_option
@json_option
def audit_outcomes(
    file: str, dataset: str | None, study: str | None, policy: Path | None, as_json: bool, **how: Any
) -> None:
    """Compare the ledger's outcomes with a file of your own.

    It verifies the ledger, needs no key, and logs nothing.

    It exits 4 if a value differs by more than the tolerance, if small differences are typical, if the ledger lacks a
    value inside its own span, if the two match better at other times, or if a finding of --study changes on your file.
    """
    book, replayed = open_ledger(), None
    found: Any
    with progress_line() as progress:
        if study is not None:
            replayed = scoring.audit_study(book, file, study, dataset=dataset, trust=policy, progress=progress, **how)
            found = replayed.values
        elif dataset is None:
            found = book.audit_prices(file, _series(how), trust=policy, progress=progress, **how)
        else:
            found = book.audit_outcomes(file, dataset, trust=policy, progress=progress, **how)
    print_notes(found.notes)
    if as_json:
        print_json(to_builtins(found.audit) | ({"replay": replayed.replay} if replayed else {}))
    else:
        if replayed:
            _print_replay(replayed)
        (_print_dataset_audit if hasattr(found.audit, "dataset") else _print_audit)(found.audit)
        field("Trust", IDENTITIES[found.identities])
    call_attention((replayed or found).attention)


def _series(how: dict[str, Any], *for_datasets: str) -> str:
    """Take the series of hourly prices out of the options, with those that only a dataset has."""
    for name in for_datasets:
        if how.pop(name):
            raise RefusedError(f"--{name} needs --dataset NAME")
    if how["series"] is None:
        raise RefusedError("give --dataset NAME for any table of outcomes, or --series NAME for hourly prices")
    return str(how.pop("series"))


def _print_replay(audit: "scoring.StudyAudit") -> None:
    replay = audit.replay
    ending = "CHANGES" if replay.changes else "is the same"
    field("Verdict", f"It {ending} on your file, which has {replay.share:.1%} of the outcomes of {replay.study}.")
    changed = [each for each in replay.findings if each.ledger != each.file]
    fields("Changed", (f"{each.candidate}: {each.ledger} on the ledger, {each.file} on your file" for each in changed))


def _print_dataset_audit(audit: "DatasetAudit") -> None:
    what = f"{counted(audit.compared, 'value')} of {counted(audit.series, 'series', 'series')}"
    field("Compared", f"{what} in {audit.study or audit.dataset}, {audit.first} to {audit.last}")
    beyond = f"{counted(audit.beyond_tolerance, 'value')} beyond {audit.tolerance:g} bp"
    field("Difference", f"Median {audit.median_basis_points:,.2f} bp; {beyond}.")
    fields("Worst", (f"{x.series} at {x.time}: ledger {x.ledger:.8g}, file {x.file:.8g}" for x in audit.worst))
    field("Ledger", _lacks(audit.ledger_lacks, "file's values"))
    field("File", _lacks(audit.file_lacks, "ledger's values"))


def _print_audit(audit: "Audit") -> None:
    field("Compared", f"{counted(audit.compared, 'bar')} of {audit.series}, {audit.first_close} to {audit.last_close}")
    field(
        "Difference",
        f"Median {audit.median_basis_points:,.2f} bp, 99th percentile {audit.p99_basis_points:,.2f} bp; "
        f"{counted(audit.beyond_tolerance, 'bar')} beyond {audit.tolerance:g} bp.",
    )
    worst = (f"{x.closed_at} {x.basis_points:+,.1f} bp: ledger {x.ledger:.8g}, file {x.file:.8g}" for x in audit.worst)
    fields("Worst", worst)
    field("Ledger", _lacks(audit.ledger_lacks, "file's bars"))
    field("File", _lacks(audit.file_lacks, "ledger's bars"))
    field("Hours", audit.shift.describe("The file's closes") + "." if audit.shift else "No shift was found.")


def _lacks(absent: "Absent", other: str) -> str:
    text = f"Lacks {absent.inside:,} of the {other} inside its own span, and {absent.outside:,} outside it."
    return f"{text} The first inside: {listed(absent.first_inside)}." if absent.inside else text
