"""A design's check, power, clauses and changes, as a terminal shows them."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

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
    rival = scoring.short_name(power.hardest_comparator)
    seen = f" There it gains {power.pilot_gain:z.1%}." if power.pilot_gain else ""
    field("Based on", f"{power.pilot_days:,} days of {power.source}.{seen}")
    field(
        "Supposing",
        f"A true gain of {power.gain:.1%} against {rival}, the hardest comparator, over {power.days:,g} days.",
    )
    fields("Findings", [f"{chance:>4.0%}  {finding}" for finding, chance in power.findings.items()])
    by_chance = sorted(power.gates_failing.items(), key=lambda item: -item[1])
    fields(
        "Gates fail", [f"{chance:>4.0%}  {name}" for name, chance in by_chance if chance >= 0.005] or ["Hardly ever."]
    )
    field("Binding", power.binding_gate or "No gate failed in any trial.")
    gain, days = power.smallest_detectable_gain, power.days_for_80_percent
    fields(
        "80% power",
        [
            f"At this length, from a gain of {gain:.2%}." if gain else "No gain up to 50% has it at this length.",
            f"At this gain, from {days:,} days."
            if days
            else "No length tried, up to three years, has it at this gain.",
        ],
    )
    fields("Beware", power.caveats)
