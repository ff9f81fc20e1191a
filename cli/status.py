"""The command that says where things stand."""

from typing import TYPE_CHECKING

import click

from ledger import scoring
from ledger.times import SECOND, show_duration
from ledger.wording import counted, listed

from .options import json_option, ledger_option, open_ledger
from .printing.terminal import call_attention, field, fields, print_json, progress_line

if TYPE_CHECKING:
    from ledger.scoring import Feed, ModelStatus, Status, StudyStatus


@click.command()
@click.argument("study", required=False)
@click.option("--model", "models", multiple=True, metavar="NAME", help="Call attention only to these models' troubles.")
@ledger_option
@json_option
def status(study: str | None, models: tuple[str, ...], as_json: bool) -> None:
    """Say how each study stands, and what is wrong.

    It shows whether the round now due is in and cosigned, and how many more forecasts each candidate can lose.

    It verifies the ledger, and never shows a score. It exits 4 when someone can still act: a round is lost or not
    cosigned, a feed is quiet, a witness is behind, two clocks disagree, this machine lacks its team's sealing secret,
    a reveal or a verdict is due, or no candidate can be eligible any more. Past trouble is a note.

    It checks less than `verify`. It replays no verdict. In a ledger of over 10 MB it checks new entries and the state
    each time, but reads all the old entries again only once a day, so it can miss an edit to one for that long.
    """
    with progress_line() as progress:
        found = scoring.status(open_ledger(), study, models=models, progress=progress)
    if as_json:
        print_json(found)
    else:
        _print_status(found, models)
    call_attention(found.attention)


def _print_status(found: "Status", only: tuple[str, ...]) -> None:
    # What nobody can act on is not on stderr, which cron would mail every hour.
    lasting = [each.text for each in found.troubles if not each.can_act]
    urgent = [f"{counted(len(found.attention), 'thing')} to act on, listed last."] if found.attention else []
    fields("Trouble", [*urgent, *lasting] or [f"None found{f' for {listed(only)}' if only else ''}."])
    for each in found.studies:
        click.echo()
        _print_study(each)
    click.echo()
    unread = "" if found.read_whole else "; the old ones were last read within a day"
    field("Ledger", f"{counted(found.size, 'entry', 'entries')} verified at {found.time}{unread}")
    fields("Feeds", [*map(_feed_line, found.feeds)] or ["none"])
    waiting = [
        f"{each.name}: {f'{each.entries_waiting:,} waiting' if each.entries_waiting else 'up to date'}, "
        f"last cosigned {each.last_cosigned or 'never'}"
        for each in found.witnesses
    ]
    fields("Witnesses", waiting or ["none"])
    fields("Notes", found.notes)


def _print_study(study: "StudyStatus") -> None:
    series = f" of {study.series_count:,} series" if study.series_count > 1 else ""
    phase = "live study" if study.phase == "shadow" else study.phase
    field("Study", f"{study.name}, {phase}{series}: {scoring.STAGES[study.stage]}")
    if study.next_round:
        left = show_duration(study.next_round.seconds_left * SECOND)
        field("Now due", f"{study.next_round.origin}, by {study.next_deadline}, in {left}")
        fields("", [_round_line(each) for each in study.models])
    fields("Margin", [f"{each.model}: {each.margin.summary()}" for each in study.models if each.margin])
    if study.cutoff:
        field("Origins", f"{study.origins_due:,} of {study.origins:,} are past their deadline")
        field("Cutoff", study.cutoff)
    if study.next_look or study.looks_passed:
        following = f"the next is at {study.next_look}" if study.next_look else "none is left before the cutoff"
        field("Looks", f"{study.looks_passed} passed; {following}")
    lines = []
    for each in study.models:
        counts = listed(f"{n:,} {name}".replace("_", " ") for name, n in each.counts.items() if n)
        if each.unproven:
            counts += f"; {each.unproven:,} unproven"
        lines.append(f"{each.model}: {counts}")
    fields("Keys", lines)
    if study.reveals_due:
        field("Reveals due", listed(study.reveals_due))
    prospects = [f"{p.candidate}: {'possible' if p.can_be_eligible else 'no'}. {p.reason}" for p in study.prospects]
    fields("Eligibility", prospects)


def _round_line(model: "ModelStatus") -> str:
    assert model.next_round
    last = f"; last commit {model.last_commit[:16]}Z" if model.last_commit else ""
    return f"{model.model}: {scoring.ROUND_STATES[model.next_round.state]}{last}"


def _feed_line(feed: "Feed") -> str:
    series = f"{feed.series_count:,} series, " if feed.series_count > 1 else ""
    return f"{feed.series}: {series}newest value {show_duration(max(feed.age_seconds, 0) * SECOND)} ago"
