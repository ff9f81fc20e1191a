"""What to do after a score or a comparison, with the commands that do it."""

import math
import re
import shlex
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import count
from statistics import NormalDist

import msgspec

from ledger.entries.design import Design
from ledger.entries.schedules import ListedCalendar
from ledger.entries.terms_v3 import LISTED, ProtocolTermsV3
from ledger.study.batching import days_per_round, least_rounds, rounds_for_batches
from ledger.study.confirmation import suits_live_study
from ledger.study.starting_points import protocol_options, show_horizons
from ledger.times import DAY, MINUTE
from ledger.wording import first_few, quoted

from ..core.comparisons import Comparison
from .ranking_text import leader
from .report import Report, ReportV3, Step
from .sentences import rival_name

_TICKS = "coming-ticks.txt"
_MOST_DAYS, _MOST_SERIES_NAMED = 3 * 365, 3
_WANTED_POWER = 0.8
_CAUTION = 1.08  # what few batches and early looks add to a normal critical value
_LAST_NUMBERED_STEP = 20 * 365 * DAY  # numbered steps are logged as minutes from 1970


def live_study(
    design: Design,
    champion: str,
    candidate: str,
    *,
    name: str = "live",
    version: str = "1.0",
    protocol_file: str | None = "protocol.json",
    options: Sequence[str] = (),
) -> tuple[list[str], str]:
    """Return the commands that write a live study like `design`, and a sentence for what they leave to do.

    With a `protocol_file` they first write and freeze a protocol of that `version`. `options` are for `study new`.
    """
    is_listed = isinstance(design.terms, ProtocolTermsV3) and design.terms.calendar.step == LISTED
    commands, ticks = [], ["--ticks", _TICKS] if is_listed else []
    if protocol_file:
        if isinstance(design.terms, ProtocolTermsV3):
            # A live round cannot forecast what has ended. Only a weekly one is due before its origin ends.
            soonest = 0 if design.terms.calendar.usual_step == 7 * DAY else 1
            horizons = [each for each in design.horizons if each >= soonest] or [soonest]
            like = protocol_options(msgspec.to_builtins(design.terms) | {"horizons": horizons})
        else:
            like = ["--horizons", show_horizons(sorted(design.horizons))]
        commands.append(
            ["protocol", "new", protocol_file, *([] if version == "1.0" else ["--version", version]), *like]
        )
        commands.append(["protocol", "freeze", protocol_file])
    models = ["--champion", champion, "--candidate", candidate]
    commands.append(["study", "new", f"{name}.json", "--protocol", version, *models, *options, *ticks])
    then = f"Then `ledger witness add` a witness, and `ledger study register {name}.json`."
    then += f" {_TICKS} must list the coming ticks, one a line." if ticks else ""
    return [_command(*words) for words in commands], then


def next_step(report: Report | ReportV3, design: Design, name: str) -> Step:
    """Return what to do about a report, whose best candidate is `name`."""
    study, life, candidate = design.name, report.life, report.candidates[name]
    if report.vintage != "first":
        text = "This cannot be published. Compare its findings with those of the study's own analysis:"
        return Step(text=text, commands=(_command("score", study),))
    if life.withdrawal:
        why = f"{life.withdrawal.by} withdrew it in entry {life.withdrawal.entry}: {quoted(life.withdrawal.reason)}"
        return Step(text=f"To try again, register a new study. {why}.")
    if report.has_undecided:
        return Step(text=_while_running(report), commands=(_command("status", study),))
    if remedy := next(_remedies(report, design, name), None):
        return remedy
    if design.is_live and not life.verdict:
        text = f"Its referee, {life.registration.by}, publishes the verdict, whatever it is:"
        then = "Then a person reviews it. Eligibility is not approval." if candidate.standing == "eligible" else ""
        return Step(text=text, commands=(_command("score", study, "--publish"),), then=then)
    if candidate.standing == "eligible":
        return _review(report, name)
    row = next(row for row in report.leaderboard if row.model == name)
    is_ahead = row.relative_skill is not None and row.relative_skill < 1 - design.effect_floor
    live = "a new live study" if design.is_live else "a live study"
    if candidate.standing in ("promising", "needs_second_source"):
        return _confirming(report, design, name, f"Confirm {name} in {live}")
    if candidate.standing in ("inconclusive", "not_judged") and is_ahead:
        return _confirming(report, design, name, f"Before you rely on {name}, test it in {live}")
    first, champion = leader(report.leaderboard), next(x for x in report.leaderboard if x.model == design.champion)
    advice = f"Keep the champion, {design.champion}."
    if first and first.role == "baseline" and champion.p_value is not None and not champion.in_best_set:
        baseline = rival_name(first.model, design)
        advice = f"Look for a better model: even {baseline} leads the champion, {design.champion}."
    return Step(text=f"{advice} Another candidate needs a new study.")


def _while_running(report: Report | ReportV3) -> str:
    waiting = {name: each for name, each in report.candidates.items() if each.standing == "undecided"}
    looks = sorted(each.next_look for each in waiting.values() if each.next_look)
    look = f" The next look is at {looks[0]}." if looks else ""
    if report.rounds_ended == report.rounds:
        return f"No round is left.{look} To see what it waits for:"
    if silent := [name for name in (report.study.champion, *waiting) if report.models[name].silence]:
        names = first_few(silent, 2) if silent[2:] else " and ".join(silent)
        return f"Get {names} to commit and reveal each round again. To see all that needs mending:"
    return f"Keep committing.{look} To see that each round is in:"


def _remedies(report: Report | ReportV3, design: Design, name: str) -> Iterator[Step]:
    """Yield what can still be logged to change the verdict, most needed first."""
    if report.life.verdict:
        return
    study, candidate = design.name, report.candidates[name]
    failed = {gate.name for gate in candidate.gates if gate.passed is False}
    if candidate.standing == "needs_second_source":
        yield Step(
            text="Do not publish yet. A member who owns no candidate logs the same outcomes from FILE:",
            commands=(_outcomes(design, "DATASET"), _command("outcomes", "second", "DATASET", "--study", study)),
        )
    if "forecasts_opened" in failed:
        yield Step(
            text="Each team opens its sealed forecasts. Then score again:", commands=(_command("reveal", study),)
        )
    has_gaps = any(gate.name == "outcomes_present" and gate.value for gate in candidate.gates)
    if has_gaps and failed & {"outcomes_present", "withheld_as_worst"}:
        oracle = report.supply.member or "An oracle"
        text = f"{oracle} logs the absent outcomes from FILE, if they exist. Then score again:"
        yield Step(text=text, commands=(_outcomes(design, design.dataset),))
    for model in () if design.is_live else (design.champion, name):
        if not report.models[model].took_part:
            commit = _command("commit", "FILE", "--study", study, "--model", model)
            yield Step(text=f"Commit the forecasts of {model} from FILE. Then score again:", commands=(commit,))


def _review(report: Report | ReportV3, name: str) -> Step:
    decisions = {each.candidate: each for each in report.life.reviews if each.decision != "defer"}
    eligible = [name, *(other for other, each in report.candidates.items() if each.standing == "eligible")]
    if waiting := [each for each in eligible if each not in decisions]:
        choice = "--candidate", waiting[0], "--decision", "DECISION", "--reason", "WHY"
        text = "Eligibility is not approval. A referee logs a DECISION, which is approve, reject or defer:"
        return Step(text=text, commands=(_command("review", report.life.name, *choice),))
    last = decisions[name]
    text = f"{last.by} decided to {last.decision} {name}, in entry {last.entry}. Anyone can check the verdict:"
    return Step(text=text, commands=(_command("replay", report.life.name),))


def _confirming(report: Report | ReportV3, design: Design, name: str, aim: str) -> Step:
    if design.calendar.step == MINUTE and design.calendar.instant(design.schedule.origins[-1]) < _LAST_NUMBERED_STEP:
        return Step(text=f"{aim}. That needs forecasts with real times, and these have numbered steps.")
    for other in report.other_studies:
        is_alike = (other.series, other.champion) == (report.life.series, design.champion) and name in other.candidates
        is_later = other.registration.entry > report.life.registration.entry
        if is_alike and is_later and other.phase == "shadow" and not other.withdrawal:
            text = f"The live study {other.name} puts {name} to the test. To see where it stands:"
            return Step(text=text, commands=(_command("status", other.name),))
    lives = report.life, *report.other_studies
    taken = {each for life in lives for each in (life.name, life.protocol_version)}
    live = next(each for n in count(1) if (each := f"live-{n}" if n > 1 else "live") not in taken)
    is_new = not suits_live_study(design)
    version = live if is_new else design.protocol_version
    options = ["--dataset", design.dataset] if design.by_round or is_new else ["--series", design.dataset]
    names = design.keys.series if design.by_round and design.keys.series != (design.dataset,) else ()
    # A terminal would escape an unprintable name, and the command would then name another series.
    if can_name_series := len(names) <= _MOST_SERIES_NAMED and "".join(names).isprintable():
        options += [word for series in names for word in ("--series", series)]
    # A new protocol may have comparators of which this study says nothing.
    days = None if is_new else days_to_confirm(design, [test for test in report.tests if test.candidate == name])
    commands, then = live_study(
        design,
        design.champion,
        name,
        name=live,
        version=version if re.fullmatch(r"\w[\w.-]{0,30}", version, re.ASCII) else design.protocol_sha256[:16],
        protocol_file=f"{live}-rules.json" if is_new else None,
        options=[*options, *(["--days", str(days)] if days else [])],
    )
    if not can_name_series:
        then += f" It takes every series of {design.dataset}, unless you add --series to `study new`."
    if name in report.supply.own_candidates:
        then += " Its team supplies the outcomes, so it will need a second source."
    length = f", which takes about {days:,} days if its gain holds" if days else ""
    return Step(text=f"{aim}{length}:", commands=(*commands,), then=then)


def days_to_confirm(design: Design, tests: Sequence[Comparison]) -> int | None:
    """Return about the days in which a live study of one candidate has 80% power, if the means of its tests are true.

    Each standard error shrinks as the root of the rounds, and the gates count as independent, which errs long. It is
    None beyond three years, and where the method, the calendar or the tests allow no such sum.
    """
    if not design.by_round or isinstance(design.calendar, ListedCalendar):
        return None
    normal, rules, margins = NormalDist(), design.rules, []
    critical = _CAUTION * normal.inv_cdf(1 - design.inference.alpha / 2)
    for test in tests:
        if test.se is None or test.difference is None or not test.comparator_mean:
            return None
        limits = {
            "primary": [(0, critical), (-design.effect_floor * test.comparator_mean, 0)],
            "point": [(rules.horizon_regression_limit * test.comparator_mean, critical)],
            "direction": [(rules.direction_limit, critical)],
        }[test.endpoint]
        per_round = max(test.se, 1e-300) * math.sqrt(test.pairs)
        margins += [((limit - test.difference) / per_round, needed) for limit, needed in limits]
    if len(design.schedule) < rounds_for_batches(design):  # its standard errors are too rough
        return None
    least = max(least_rounds(design), design.inference.minimum_pairs)

    def is_enough(days: int) -> bool:
        rounds = days / days_per_round(design)
        power = math.prod(normal.cdf(margin * math.sqrt(rounds) - needed) for margin, needed in margins)
        return rounds >= least and power >= _WANTED_POWER

    lengths = range(design.evidence_limits.least_days, _MOST_DAYS + 1, 10)
    return next(iter(lengths[bisect_left(lengths, True, key=is_enough) :]), None)


def _outcomes(design: Design, dataset: str) -> str:
    return _command("outcomes", "add", "FILE", "--dataset" if design.by_round else "--series", dataset)


def _command(*words: str) -> str:
    return shlex.join(["ledger", *words])
