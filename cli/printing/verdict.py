"""A report as a terminal shows it."""

import click

from ledger.scoring import Comparison, Gate, Report, ReportV3, leaderboard_text, short_name, show_value
from ledger.wording import IDENTITIES, counted, listed

from .lives import print_events
from .terminal import WIDTH, field, fields, print_denials, printable, wrapped

_RESULTS = {True: "pass", False: "FAIL", None: "open"}
_MOST_REASONS = _MOST_DETAILED = 3
_MOST_NAMED = 5
_COMPARISON = "  {:<30}{:>8}{:>21}{:>10}{:>9}"
_GATE = "  {:<6}{:<26}{:>10}  {:<18}{}"


def print_report(report: Report | ReportV3) -> None:
    """Of a version 3 study with many candidates, only the most promising are shown in detail."""
    print_denials(report.denials)
    detailed = list(report.candidates)
    if isinstance(report, ReportV3) and len(detailed) > _MOST_DETAILED:
        eligible = [name for name, each in report.candidates.items() if each.finding == "eligible_for_human_review"]
        rows = sorted(report.leaderboard, key=lambda row: (row.model not in eligible, not row.in_best_set))
        detailed = [row.model for row in rows if row.model in report.candidates][:_MOST_DETAILED]
    _print_study(report)
    _print_models(report, [name for name in report.entrants if name in detailed or name == report.study.champion])
    for name in detailed:
        _print_candidate(report, name)
    _print_title("Leaderboard, which decides nothing")
    click.echo("\n".join(map(printable, leaderboard_text(report.leaderboard, report.ranking))))
    _print_verdict(report, detailed)


def _print_title(title: str) -> None:
    click.echo(f"\n{f'{title} ':-<{WIDTH}}\n")


def _print_design(report: Report | ReportV3) -> None:
    dates = f"{report.life.first_origin} to {report.life.last_origin}"
    protocol = f"{report.protocol_version} ({report.protocol_sha256[:12]})"
    if isinstance(report, ReportV3):
        ended = f"; {report.rounds_ended:,} ended" if report.rounds_ended < report.rounds else ""
        field("Rounds", f"{report.rounds:,}, from {dates}{ended}")
        field("Series", f"{len(report.study.series_names):,}, at {counted(len(report.terms.horizons), 'horizon')}")
        field("Protocol", f"{protocol}, by {report.method} on {report.ranking.loss}")
        fields("Looks", [f"After {counted(look.rounds, 'round')}, from {look.time}" for look in report.looks])
        return
    terms = report.terms
    field("Origins", f"{len(report.study.origins):,}, from {dates}")
    field("Protocol", protocol)
    field("Method", f"{report.method}: {terms.replicates:,} replicates of {terms.block_length:,}-origin blocks")
    least = f"{counted(terms.minimum_pairs, 'pair')} in {counted(terms.minimum_blocks, 'block')}"
    field("Family", f"{counted(report.family_size, 'test')} ({report.family_sha256[:12]}), each needing {least}")


def _print_study(report: Report | ReportV3) -> None:
    plan = report.study
    field("Study", f"{plan.name}, a {plan.phase} study on {report.life.series} with the champion {plan.champion}")
    _print_design(report)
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
        if isinstance(report, Report):
            deadline = f"{report.study.grace_minutes} minutes after each origin"
        else:
            deadline = f"The first is {report.first_deadline}"
        field("Deadline", f"{deadline}, {'sealed' if plan.sealed else 'NOT sealed'}")
    if report.log.unverified_tokens:
        tokens = counted(report.log.unverified_tokens, "timestamp")
        field("Timestamps", f"{tokens} did not count: only those that verify under --tsa-roots do.")
    for change in report.key_changes:
        if change.forced:
            field(
                "Forced key", f"Entry {change.entry}: the admin {change.by} {change.change} the key of {change.member}."
            )


def _print_revisions(report: Report | ReportV3) -> None:
    if isinstance(report, ReportV3):
        if report.revised_outcomes:
            field(
                "Revisions", f"{counted(report.revised_outcomes, 'outcome')} stood in place of a different first one."
            )
        return
    found, used = report.price_revisions, "This run reads" if report.vintage == "latest" else "No verdict reads"
    if found.revised:
        largest = f"{found.largest[0].basis_points:+,.1f} bp at {found.largest[0].closed_at}"
        field("Revisions", f"{counted(found.revised, 'close')} revised, by up to {largest}. {used} them.")
    if found.logged_too_late:
        field("Late closes", f"{counted(found.logged_too_late, 'close')} logged too late. {used} them.")


def _print_models(report: Report | ReportV3, names: list[str]) -> None:
    for place, name in enumerate(names):
        model = report.models[name]
        counts = listed(f"{number:,} {status}" for status, number in model.counts.items() if number)
        absent = "" if model.took_part else "; did not take part"
        field("" if place else "Attempts", f"{name}: {counts}{absent}")
        for each in model.reasons[:_MOST_REASONS]:
            click.echo(wrapped(f"{each.count:,} {each.status}: {each.reason}", " " * 14, indent=16))
    for place, name in enumerate(names if report.study.is_live or isinstance(report, Report) else ()):
        if timing := report.models[name].timing:
            late = f"; {timing.late:,} late, by up to {timing.most_seconds_late:,.0f} s" if timing.late else ""
            proof = f"{timing.witnessed:,} witnessed, {timing.only_timestamped:,} only timestamped"
            field("" if place else "Timing", f"{name}: {proof}, {timing.on_the_logs_clock:,} on the log's clock{late}")


def _print_candidate(report: Report | ReportV3, name: str) -> None:
    candidate = report.candidates[name]
    when = ": running scores, which decide nothing" if candidate.next_look else ""
    if report.study.is_live and candidate.decided_after_rounds:
        when = f", at the look after {counted(candidate.decided_after_rounds, 'round')}"
    _print_title(f"Candidate {name}{when}")
    last = ("Holm p", "Pairs") if isinstance(report, Report) else ("Plain p", "Rounds")
    click.echo(_COMPARISON.format("Primary loss against", "Gain", "Adjusted bounds", *last))
    for test in report.tests:
        if (test.candidate, test.endpoint, test.stratum) == (name, "primary", "all"):
            click.echo(_comparison_line(test, test.p_holm if isinstance(report, Report) else test.p_value))
    click.echo("\n" + _GATE.format("", "Gate", "Value", "Threshold", "If it fails"))
    for gate in candidate.gates:
        click.echo(_gate_line(gate))
        click.echo(wrapped(gate.reason, " " * 10))


def _comparison_line(test: Comparison, p_value: float | None) -> str:
    gain, low, high = ("-" if share is None else f"{share:z.1%}" for share in (test.gain, *test.gain_bounds))
    bounds = f"{low} to {high}" if test.status == "tested" else "blocked"
    shown = "-" if p_value is None else show_value(p_value, "probability")
    return _COMPARISON.format(short_name(test.comparator), gain, bounds, shown, f"{test.pairs:,}")


def _gate_line(gate: Gate) -> str:
    threshold = f"{gate.must_be} {show_value(gate.threshold, gate.unit, gate.threshold)}"
    value = show_value(gate.value, gate.unit, gate.threshold)
    return _GATE.format(_RESULTS[gate.passed], gate.name, value, threshold, gate.on_failure)


def _print_verdict(report: Report | ReportV3, detailed: list[str]) -> None:
    """Last, so that it is what stays on the screen."""
    is_running = isinstance(report, ReportV3) and report.is_running
    if report.vintage != "first":
        values = "closes" if isinstance(report, Report) else "outcomes"
        _print_title(f"SENSITIVITY RUN on the latest {values}: not the verdict")
    else:
        _print_title("No verdict yet" if is_running else "Verdict")
    others: dict[str, list[str]] = {}
    for name, candidate in report.candidates.items():
        finding = "" if candidate.finding == candidate.disposition else f" (finding: {candidate.finding})"
        ending = f"{candidate.disposition.upper()}{finding}"
        if name in detailed:
            click.echo(wrapped(f"{name}: {ending}", indent=2))
            click.echo(wrapped(candidate.reason if isinstance(report, Report) else candidate.why, "  "))
        else:
            others.setdefault(ending, []).append(name)
    for ending, names in others.items():
        more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
        click.echo(wrapped(f"{listed(names[:_MOST_NAMED])}{more}: {ending}", indent=2))
    if others:
        click.echo("--json and `ledger report` give the reasons for each.")
    click.echo()
    click.echo(
        wrapped(
            " ".join(
                [f"Evidence{' so far' if is_running else ''}: {report.evidence.upper()}.", *report.evidence_reasons]
            )
        )
    )
    if report.vintage == "first" and not is_running:
        published = report.life.verdict
        click.echo(f"This verdict is published in entry {published.entry}." if published else "It is not published.")
    click.echo(wrapped(IDENTITIES[report.log.identities]))
