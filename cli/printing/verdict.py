"""A report as a terminal shows it."""

import click

from ledger.scoring import Comparison, Gate, Report, short_name, show_value
from ledger.times import show_hour
from ledger.wording import IDENTITIES, counted, listed

from .lives import print_events
from .terminal import WIDTH, field, fields, wrapped

_RESULTS = {True: "pass", False: "FAIL", None: "open"}
_MOST_REASONS = 3
_COMPARISON = "  {:<30}{:>8}{:>21}{:>10}{:>9}"
_GATE = "  {:<6}{:<26}{:>10}  {:<18}{}"


def print_report(report: Report) -> None:
    _print_study(report)
    _print_models(report)
    for name in report.candidates:
        _print_candidate(report, name)
    _print_verdict(report)


def _print_study(report: Report) -> None:
    plan, terms = report.study, report.terms
    dates = f"{show_hour(plan.origins[0])} to {show_hour(plan.origins[-1])}"
    field("Study", f"{plan.name}, a {plan.phase} study on {plan.series} with the champion {plan.champion}")
    field("Origins", f"{len(plan.origins):,}, from {dates}")
    field("Protocol", f"{report.protocol_version} ({report.protocol_sha256[:12]})")
    field("Method", f"{report.method}: {terms.replicates:,} replicates of {terms.block_length:,}-origin blocks")
    least = f"{counted(terms.minimum_pairs, 'pair')} in {counted(terms.minimum_blocks, 'block')}"
    field("Family", f"{counted(report.family_size, 'test')} ({report.family_sha256[:12]}), each needing {least}")
    field("Log", f"{counted(report.log.size, 'entry', 'entries')} verified.")
    print_events(report.life)
    others = [f"{other.name}: {other.summary()}" for other in report.other_studies]
    fields("Others", others or ["This ledger has no other study."])
    for candidate, holdouts in (report.earlier_holdouts or {}).items():
        field("Holdout", f"{listed(holdouts) if holdouts else 'None'} came before this study for {candidate}.")
    _print_revisions(report)
    if plan.is_live:
        names = listed(witness.name for witness in plan.witness_keys)
        field("Witnesses", f"{plan.quorum} of {names}" if plan.quorum else names)
        field(
            "Deadline", f"{plan.grace_minutes} minutes after each origin, {'sealed' if plan.sealed else 'NOT sealed'}"
        )
    if report.log.unverified_tokens:
        tokens = counted(report.log.unverified_tokens, "timestamp")
        field("Timestamps", f"{tokens} did not count: only those that verify under --tsa-roots do.")
    for change in report.key_changes:
        if change.forced:
            field(
                "Forced key", f"Entry {change.entry}: the admin {change.by} {change.change} the key of {change.member}."
            )


def _print_revisions(report: Report) -> None:
    found, used = report.price_revisions, "This run reads" if report.vintage == "latest" else "No verdict reads"
    if found.revised:
        largest = f"{found.largest[0].basis_points:+,.1f} bp at {found.largest[0].closed_at}"
        field("Revisions", f"{counted(found.revised, 'close')} revised, by up to {largest}. {used} them.")
    if found.logged_too_late:
        field("Late closes", f"{counted(found.logged_too_late, 'close')} logged too late. {used} them.")


def _print_models(report: Report) -> None:
    for place, name in enumerate(report.entrants):
        model = report.models[name]
        counts = listed(f"{number:,} {status}" for status, number in model.counts.items() if number)
        absent = "" if model.took_part else "; did not take part"
        field("" if place else "Attempts", f"{name}: {counts}{absent}")
        for each in model.reasons[:_MOST_REASONS]:
            click.echo(wrapped(f"{each.count:,} {each.status}: {each.reason}", " " * 14, indent=16))
    for place, name in enumerate(report.entrants):
        if timing := report.models[name].timing:
            late = f"; {timing.late:,} late, by up to {timing.most_seconds_late:,.0f} s" if timing.late else ""
            proof = f"{timing.witnessed:,} witnessed, {timing.only_timestamped:,} only timestamped"
            field("" if place else "Timing", f"{name}: {proof}, {timing.on_the_logs_clock:,} on the log's clock{late}")


def _print_candidate(report: Report, name: str) -> None:
    click.echo(f"\n{f'Candidate {name} ':-<{WIDTH}}\n")
    click.echo(_COMPARISON.format("Primary loss against", "Gain", "Adjusted bounds", "Holm p", "Pairs"))
    for test in report.tests:
        if (test.candidate, test.endpoint, test.stratum) == (name, "primary", "all"):
            click.echo(_comparison_line(test))
    click.echo("\n" + _GATE.format("", "Gate", "Value", "Threshold", "If it fails"))
    for gate in report.candidates[name].gates:
        click.echo(_gate_line(gate))
        click.echo(wrapped(gate.reason, " " * 10))


def _comparison_line(test: Comparison) -> str:
    gain, low, high = ("-" if share is None else f"{share:z.1%}" for share in (test.gain, *test.gain_bounds))
    bounds = f"{low} to {high}" if test.status == "tested" else "blocked"
    p_holm = "-" if test.p_holm is None else show_value(test.p_holm, "probability")
    return _COMPARISON.format(short_name(test.comparator), gain, bounds, p_holm, f"{test.pairs:,}")


def _gate_line(gate: Gate) -> str:
    threshold = f"{gate.must_be} {show_value(gate.threshold, gate.unit, gate.threshold)}"
    value = show_value(gate.value, gate.unit, gate.threshold)
    return _GATE.format(_RESULTS[gate.passed], gate.name, value, threshold, gate.on_failure)


def _print_verdict(report: Report) -> None:
    """Last, so that it is what stays on the screen."""
    title = "Verdict " if report.vintage == "first" else "SENSITIVITY RUN on the latest closes: not the verdict "
    click.echo(f"\n{title:-<{WIDTH}}\n")
    for name, candidate in report.candidates.items():
        finding = "" if candidate.finding == candidate.disposition else f" (finding: {candidate.finding})"
        click.echo(wrapped(f"{name}: {candidate.disposition.upper()}{finding}", indent=2))
        click.echo(wrapped(candidate.reason, "  "))
    click.echo()
    click.echo(wrapped(" ".join([f"Evidence: {report.evidence.upper()}.", *report.evidence_reasons])))
    if report.vintage == "first":
        published = report.life.verdict
        click.echo(f"This verdict is published in entry {published.entry}." if published else "It is not published.")
    click.echo(wrapped(IDENTITIES[report.log.identities]))
