"""A design's check, power, clauses and changes, as a terminal shows them."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

from ledger import Change, scoring

from .terminal import field, fields, wrapped

if TYPE_CHECKING:
    from ledger.scoring import Clause, DesignCheck, Power


def print_design_check(check: "DesignCheck", with_clauses: bool) -> None:
    for name, fact in check.facts.items():
        field(name, fact)
    possible = "It can be confirmatory, if witnesses cosign the registration and each forecast in time."
    fields("Evidence", ["It can only be exploratory.", *check.shortfalls] if check.shortfalls else [possible])
    print_clauses(check.clauses, with_clauses)


def print_clauses(clauses: "list[Clause]", in_full: bool) -> None:
    counts = Counter(clause.status for clause in clauses)
    summary = f"The ledger enforces {counts['enforced']}, and signers merely attest {counts['attested']}."
    if not in_full:
        field("Clauses", f"{summary} --clauses shows each.")
        return
    field("Clauses", summary)
    for clause in clauses:
        click.echo(f"\n{clause.path}")
        click.echo(wrapped(clause.says, "  says      "))
        click.echo(wrapped(clause.how, f"  {clause.status.upper()}  "))


def print_changes(changes: Iterable[Change]) -> None:
    for path, old, new in changes:
        click.echo(path)
        for sign, text in (("-", old), ("+", new)):
            if text is not None:
                click.echo(wrapped(text, f"  {sign} "))


def print_power(power: "Power") -> None:
    (low, high), (least, most) = power.power_range, power.gain_range
    field("Power", f"{low:.0%} to {high:.0%}, which is the chance of an eligible finding within {power.days:,g} days.")
    soonest, latest = power.days_for_80_percent_range
    longest = f"over {power.days_searched:,}"
    span = f"{soonest:,} to {f'{latest:,}' if latest else longest}" if soonest else longest
    middle = f", and about {power.days_for_80_percent:,} if the pilot is typical" if power.days_for_80_percent else ""
    gain = power.smallest_detectable_gain
    at_length = f"it needs a gain of about {gain:.1%}" if gain else "no gain up to 50% has it"
    fields("80% power", [f"It needs {span} days{middle}.", f"At this length, {at_length}."])
    rival = scoring.short_name(power.hardest_comparator)
    gains = f"{least:z.1%}" if least == most else f"{least:z.1%} to {most:z.1%}"
    field("Supposing", f"A true gain of {gains} against {rival}, the hardest comparator.")
    field("Based on", f"{power.pilot_days:,} days of {power.source}. There it gains {power.pilot_gain:z.1%}.")
    fields("Beware", power.caveats)
    click.echo(f"\nIf the pilot is typical and the gain is {power.gain:z.1%}, in {power.trials} simulated studies:")
    fields("Findings", _chances(power.findings))
    fields("Gates fail", _chances(power.gates_failing) or ["Never."])
    if min(power.decided_at_day) < power.days:
        fields("Decided", _chances({f"after {day:,} days": chance for day, chance in power.decided_at_day.items()}))


def _chances(chances: Mapping[Any, float]) -> list[str]:
    return [f"{chance:>4.0%}  {name}" for name, chance in chances.items()]
