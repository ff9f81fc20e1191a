"""A report as a terminal shows it."""

import click

from ledger.scoring import Comparison, Gate, Report, ReportV3, first_screen, gain_bounds, short_name, show_value
from ledger.wording import counted, listed

from .lives import print_events
from .terminal import WIDTH, field, fields, print_denials, printable, wrapped

_RESULTS = {True: "pass", False: "FAIL", None: "open"}
_MOST_DETAILED = 3
_COMPARISON = "  {:<29} {:>9} {:>20} {:>8} {:>8}"
_GATE = "  {:<6}{:<24} {:>10}  {:<17} {}"


def print_report(report: Report | ReportV3, *, with_gates: bool = False) -> None:
    """Print the first screen, and then any detail. Under version 3 that is of the most promising candidates."""
    print_denials(report.denials)
    click.echo("\n".join(map(printable, first_screen(report))))
    if not with_gates:
        click.echo(f"For the gates, add --gates. For a page to send, `ledger report {report.life.name}`.")
        return
    rows = sorted(report.leaderboard, key=lambda row: not row.in_best_set)
    detailed = [row.model for row in rows if row.model in report.candidates]
    detailed.sort(key=lambda name: (name != report.headline.candidate, report.candidates[name].standing != "eligible"))
    if isinstance(report, ReportV3):
        detailed = detailed[:_MOST_DETAILED]
    _print_title("The study")
    _print_study(report)
    _print_models(report, [name for name in report.entrants if name in detailed or name == report.study.champion])
    for name in detailed:
        _print_candidate(report, name)
    if others := len(report.candidates) - len(detailed):
        click.echo(f"\n--json and `ledger report` give the gates of {counted(others, 'more candidate')}.")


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
    phase = "live" if plan.is_live else plan.phase
    field("Study", f"{plan.name}, a {phase} study on {report.life.series} with the champion {plan.champion}")
    _print_design(report)
    field("Log", f"{counted(report.log.size, 'entry', 'entries')} verified.")
    field("Evidence", " ".join([f"{report.evidence.upper()}.", *report.evidence_reasons]))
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
    forced = (each for each in report.key_changes if each.forced)
    fields("Forced key", [f"Entry {x.entry}: the admin {x.by} {x.change} the key of {x.member}." for x in forced])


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
        to_come = {"still to come": model.to_come}
        counts = listed(f"{number:,} {status}" for status, number in (model.counts_so_far | to_come).items() if number)
        absent = "" if model.took_part else "; did not take part"
        field("" if place else "Forecasts", f"{name}: {counts or 'none is due yet'}{absent}")
        for run in model.lost_runs:
            when = run.first if run.rounds == 1 else f"{run.first} to {run.last}"
            lost = f"{counted(run.forecasts, 'forecast')} {run.status} in {counted(run.rounds, 'round')}"
            click.echo(wrapped(f"{when}: {lost}: {run.reason}", " " * 14, indent=16))
        if model.lost_runs_left_out:
            click.echo(f"{'':14}And {counted(model.lost_runs_left_out, 'more run')}, none of them longer.")
    for place, name in enumerate(names if report.study.is_live or isinstance(report, Report) else ()):
        if timing := report.models[name].timing:
            most = f"{timing.most_seconds_late:,.0f} s"
            late = f"; of these {timing.late:,} late, by up to {most}" if timing.late else ""
            proof = f"{timing.witnessed:,} witnessed, {timing.only_timestamped:,} only timestamped"
            field("" if place else "Timing", f"{name}: {proof}, {timing.on_the_logs_clock:,} on the log's clock{late}")


def _print_candidate(report: Report | ReportV3, name: str) -> None:
    candidate = report.candidates[name]
    when = ": running scores, which decide nothing" if candidate.next_look else ""
    if report.study.is_live and candidate.decided_after_rounds:
        when = f", at the look after {counted(candidate.decided_after_rounds, 'round')}"
    _print_title(f"Candidate {name}{when}")
    finding = "" if candidate.finding == candidate.disposition else f" (finding: {candidate.finding})"
    ending = candidate.label.upper() if report.is_interim_look else f"{candidate.disposition.upper()}{finding}"
    read = (
        " The figures below read only the rounds that it and the champion have opened." if candidate.next_look else ""
    )
    click.echo(wrapped(f"{name}: {ending}. {candidate.explanation}{read}") + "\n")
    last = ("Holm p", "Pairs") if isinstance(report, Report) else ("Plain p", "Rounds")
    click.echo(_COMPARISON.format("Primary loss against", "Gain", "Adjusted bounds", *last))
    for test in report.tests:
        if (test.candidate, test.endpoint, test.stratum) == (name, "primary", "all"):
            click.echo(_comparison_line(test, test.p_holm if isinstance(report, Report) else test.p_value))
    click.echo("\n" + _GATE.format("", "Gate", "Value", "Threshold", "If it fails"))
    for gate in candidate.gates:
        click.echo(_gate_line(gate))
        click.echo(wrapped(gate.explanation, " " * 10))


def _comparison_line(test: Comparison, p_value: float | None) -> str:
    gain = "-" if test.gain is None else f"{test.gain:z.1%}"
    bounds = gain_bounds(test).replace("−", "-") if test.status == "tested" else "blocked"
    shown = "-" if p_value is None else show_value(p_value, "probability")
    return _COMPARISON.format(short_name(test.comparator), gain, bounds, shown, f"{test.pairs:,}")


def _gate_line(gate: Gate) -> str:
    threshold = f"{gate.must_be} {show_value(gate.threshold, gate.unit, gate.threshold)}"
    value = show_value(gate.value, gate.unit, gate.threshold)
    return _GATE.format(_RESULTS[gate.passed], gate.name, value, threshold, gate.on_failure)
