"""Commands that score a study, replay its verdict, and record a decision on it."""

from pathlib import Path
from typing import get_args

import click

from ledger import Decision, Vintage, read_trust, scoring
from ledger.wording import IDENTITIES

from .options import (
    json_option,
    key_option,
    ledger_option,
    open_ledger,
    reason_option,
    roots_option,
    trust_option,
    vintage_option,
)
from .printing.lives import print_replayed
from .printing.terminal import (
    call_attention,
    field,
    finish_write,
    print_denials,
    print_json,
    print_notes,
    progress_line,
)
from .printing.verdict import print_report


@click.command()
@click.argument("study")
@click.option("--publish", is_flag=True, help="As its referee, log this as the study's one verdict, for good.")
@click.option("--gates", is_flag=True, help="Also show the gates and their tests, lost rounds, and the study's events.")
@vintage_option
@trust_option
@roots_option
@ledger_option
@key_option
@json_option
def score(
    study: str, publish: bool, gates: bool, vintage: Vintage, policy: Path | None, roots: Path | None, as_json: bool
) -> None:
    """Verify the ledger, and replay a study to its verdict.

    It prints one screen: the finding, the leaderboard, and what to do next.

    Needs no key and no write access, except to publish. A running live study shows the scores of its opened rounds.
    Under protocol versions 1 and 2 it is refused until its cutoff or an interim look. Once a study is published,
    nothing logged later changes its score.
    """
    book = open_ledger()
    with progress_line() as progress:
        scored = scoring.score(book, study, vintage=vintage, trust=read_trust(policy, roots), progress=progress)
    report, attention = scored.report, scored.attention
    print_notes(scored.notes)
    if publish:
        landed = book.publish(scored.verdict)
        print_notes([f"{'Already published' if landed.repeated else 'Published'} as entry {landed.index}."])
        print_notes(landed.notes)
        report = scoring.published_report(scored, landed)
        attention += landed.attention
    if as_json:
        print_json(report)
    else:
        print_report(report, with_gates=gates)
    call_attention(attention)


@click.command()
@click.argument("study", required=False)
@trust_option
@roots_option
@ledger_option
@json_option
def replay(study: str | None, policy: Path | None, roots: Path | None, as_json: bool) -> None:
    """Verify the ledger, and recompute each published verdict.

    Needs no key and no network. Each verdict is recomputed from the entries that it read. If one does not
    follow from them, this exits 1 and shows the difference.
    """
    with progress_line() as progress:
        found = scoring.replay(open_ledger(), study, trust=read_trust(policy, roots), progress=progress)
    print_notes(found.notes)
    if as_json:
        print_json({"replayed": found.replayed, "identities": found.identities, "attention": found.attention})
    else:
        print_denials(found.denials)
        print_replayed(found.replayed)
        field("Trust", IDENTITIES[found.identities])
    call_attention(found.attention)


@click.command()
@click.argument("study")
@click.option("--decision", type=click.Choice(get_args(Decision)), required=True, help="What you decide.")
@click.option("--candidate", metavar="NAME", help="The candidate that you decide on. [the study's only one]")
@reason_option
@ledger_option
@key_option
@json_option
def review(study: str, decision: Decision, candidate: str | None, reason: str, as_json: bool) -> None:
    """As a referee, log your decision on a published result.

    It replays the verdict first. Only an eligible candidate can be approved, and the ledger promotes nothing.
    """
    book = open_ledger()
    with progress_line() as progress:
        verdict = scoring.published_verdict(book, study, progress=progress)
    finish_write(book.review(verdict, decision, reason, candidate=candidate), as_json)
