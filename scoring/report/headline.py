"""A report's first screen in plain words: which model won, how sure that is, and on whose word."""

from typing import get_args

from ledger.entries.design import Design
from ledger.wording import counted, first_few

from .next_steps import next_step
from .ranking_text import answer, leader, loss_name
from .report import Headline, Report, ReportV3, Standing
from .rounding import gain_bounds, percent
from .sentences import PASSED, rival_name

_MOST_NAMED = 3
# By the best candidate's standing: if it leads the leaderboard too, and if it does not.
_TITLES: dict[Standing, tuple[str, str]] = {
    "eligible": ("{name} won this {kind}, and is eligible for review", "{name} passed, and is eligible for review"),
    "needs_second_source": (
        "{name} leads, but needs a second source of outcomes",
        "{name} passed, but needs a second source of outcomes",
    ),
    "promising": (
        "{name} is best in this {kind}, but is not confirmed",
        "{name} passed the tests of this {kind}, but is not confirmed",
    ),
    "undecided": ("No verdict yet: {name} leads so far", "No verdict yet"),
    "inconclusive": (
        "No winner: {name} leads, but the result is inconclusive",
        "No winner: the result is inconclusive",
    ),
    "not_judged": ("No winner: {name} leads, but could not be judged", "No winner: {name} could not be judged"),
    "negative": ("No winner: {name} leads, but fails the rules", "No winner: no candidate is good enough"),
    "absent": ("No candidate took part", "No candidate took part"),
}


def headline_of(report: Report | ReportV3, design: Design) -> Headline:
    name = _best_candidate(report)
    return Headline(
        title=_title(report, name),
        candidate=name,
        finding=_finding(report, design, name),
        certainty=_certainty(report, name),
        next_step=next_step(report, design, name),
        outcomes=_outcomes(report),
        silent=_silent(report),
        trust=_trust(report),
    )


def ranking_answer(report: Report | ReportV3) -> str:
    """Return the sentences that stand above a report's leaderboard."""
    so_far = " so far" if report.has_undecided else ""
    return f"The ranking{so_far} is not the verdict. {answer(report.leaderboard, report.ranking)}"


def _best_candidate(report: Report | ReportV3) -> str:
    """Return the best of those that passed, or else of those that are not ruled out, by the leaderboard."""
    first, order = leader(report.leaderboard), get_args(Standing)

    def rank(name: str) -> tuple[int, bool]:
        standing = report.candidates[name].standing
        return order.index("inconclusive" if standing == "not_judged" else standing), not first or name != first.model

    return min((row.model for row in report.leaderboard if row.model in report.candidates), key=rank)


def _title(report: Report | ReportV3, name: str) -> str:
    first, standing = leader(report.leaderboard), report.candidates[name].standing
    leads = first is not None and first.model == name and sum(row.count > 0 for row in report.leaderboard) > 1
    title = _TITLES[standing][not leads]
    rivals = report.leaderboard[0], *(row for row in report.leaderboard if row.in_best_set)
    is_close = any(row.model != name for row in rivals)
    is_past_mending = standing == "promising" or (standing == "needs_second_source" and report.life.verdict)
    if report.life.withdrawal:
        title = "No winner: this study was withdrawn"
    elif standing == "eligible" and (is_close or report.has_undecided or _others_like(report, name)):
        title = _TITLES[standing][1]
    elif is_past_mending and report.evidence == "confirmatory":
        title = "No verdict yet" if report.has_undecided else "No winner"
        title += ": {name} passed the tests, but is not eligible"
    elif is_close:
        title = title.replace("is best", "leads")
    title = title.format(name=name, kind="study" if report.study.is_live else report.study.phase)
    return title if report.vintage == "first" else f"Sensitivity run, not the verdict. {title}"


def _finding(report: Report | ReportV3, design: Design, name: str) -> str:
    candidate = report.candidates[name]
    tests = [test for test in report.tests if test.candidate == name and test.is_primary]
    # A few lucky forecasts must make no headline.
    if not tests or any(test.status != "tested" or test.gain is None for test in tests):
        return f"{name}: {candidate.explanation}"
    test = min(tests, key=lambda each: each.gain or 0)
    gain, is_early = test.gain or 0, candidate.standing == "undecided"
    size = f"{percent(abs(gain), design.effect_floor)} {'less' if gain >= 0 else 'more'}"
    text = f"{name} {'so far has' if is_early else 'had'} {size} error ({loss_name(report.ranking)}) than "
    text += rival_name(test.comparator, design) + (", its hardest comparator." if tests[1:] else ".")
    low, high = test.gain_bounds
    if not is_early and low is not None and high is not None and low > -1:  # a wider range tells nothing
        text += f" Allowing for chance, it gains {gain_bounds(test, design.effect_floor)}."
    if candidate.standing in PASSED and (others := _others_like(report, name)):
        return f"{text} {candidate.explanation} Also passed: {first_few(others, 2)}."
    return f"{text} {candidate.explanation}"


def _others_like(report: Report | ReportV3, name: str) -> list[str]:
    standings = {other: each.standing for other, each in report.candidates.items()}
    return [
        row.model for row in report.leaderboard if row.model != name and standings.get(row.model) == standings[name]
    ]


def _certainty(report: Report | ReportV3, name: str) -> str:
    verdict, reasons = report.life.verdict, report.evidence_reasons
    if report.evidence == "exploratory":
        backtest = [each for each in reasons if each.startswith(f"A {report.study.phase} ")]
        main = backtest[0] if backtest and report.vintage == "first" else reasons[0]
        others = f" There {'are' if reasons[2:] else 'is'} {counted(len(reasons) - 1, 'more reason')}."
        text = f"EXPLORATORY: it confirms nothing. {main}{others if reasons[1:] else ''}"
    elif report.candidates[name].standing == "undecided":
        text = "Nothing is confirmed yet: running scores can change, and decide nothing."
    elif report.denials and report.candidates[name].standing != "eligible":
        text = "It is confirmatory only under the rules of formats 1 and 2."
    else:
        text = "The evidence is confirmatory: the rules came first, and witnesses cosigned them before it began."
    if report.vintage != "first":
        return text
    if report.study.is_live and report.rounds_ended < report.rounds:
        text += f" {report.rounds_ended:,} of {counted(report.rounds, 'round')} have ended."
    if verdict:
        return f"{text} The verdict is published in entry {verdict.entry}."
    return f"{text} The verdict is not published." if report.study.is_live and not report.has_undecided else text


def _outcomes(report: Report | ReportV3) -> str:
    supply = report.supply
    if not supply.member:
        return "No supplier is on record."
    own = supply.own_candidates
    owned = counted(len(own), "candidate") if own[2:] else " and ".join(own) or "no candidate"
    text = f"Supplied by {supply.member}, who owns {owned}."
    if supply.without_outcome:
        text += f" Absent for {counted(supply.without_outcome, 'key')}."
    if left_out := supply.series_left_out:
        text += f" The tests leave out {counted(left_out, 'series', 'series')} with no scale or no round."
    sources = [f"{member} ({dataset})" for dataset, member in supply.second_sources.items()]
    return f"{text} Second source: {first_few(sources, _MOST_NAMED)}." if sources else text


def _silent(report: Report | ReportV3) -> str:
    silent = {row.model: how for row in report.leaderboard if (how := report.models[row.model].silence)}
    if len(silent) > 2:
        return f"{first_few(silent, 1)} went silent."
    return "; ".join(f"{name} {how}" for name, how in silent.items()) + "." if silent else "No model went silent."


def _trust(report: Report | ReportV3) -> str:
    log = report.log
    if log.identities == "unchecked":
        return "No trust policy, so this does not check who runs the log or witnesses."
    quorum = f"a quorum of {first_few(log.trusted_witnesses, _MOST_NAMED)}" if log.trusted_witnesses else "no witness"
    return f"Whoever ran this chose to trust the log's key, and {quorum}."
