"""A report's first screen, as lines of text for a terminal."""

import textwrap

from ledger.wording import counted, first_few

from .headline import ranking_answer
from .ranking_text import WIDTH, marks_legend, step_lines, table_lines, wrapped
from .report import Report, ReportV3

_LINES, _LEAST_ROWS, _MOST_ROWS = 29, 4, 10  # the command adds a line


def first_screen(report: Report | ReportV3) -> list[str]:
    """Return what `ledger score` prints after any denials. The leaderboard takes the lines that the rest leaves."""
    headline, rows, basis = report.headline, report.leaderboard, report.ranking
    above = [*wrapped(f"{headline.title}."), *wrapped(headline.finding), *wrapped(headline.certainty), ""]
    above += wrapped(ranking_answer(report))
    facts = [("Outcomes", headline.outcomes), ("Silent", headline.silent), ("Trust", headline.trust)]
    facts += _caveats(report)
    marks = marks_legend(rows, basis)
    below = [f"Lower is better. {marks}{'' if '~' in marks else ' Skill is relative loss.'}", ""]
    for name, text in facts:
        below += textwrap.wrap(f"{name:<10}{text}", WIDTH, subsequent_indent=" " * 10, break_on_hyphens=False)
    below += ["", *step_lines(headline.next_step, "Next: ")]
    room = _LINES - len(above) - len(below) - 1
    most = min(max(room if len(rows) <= room else room - 1, _LEAST_ROWS), _MOST_ROWS)
    labels = {name: each.label for name, each in report.candidates.items()} | {report.study.champion: "The champion"}
    return [*above, *table_lines(rows, basis, most, labels, headline.candidate), *below]


def _caveats(report: Report | ReportV3) -> list[tuple[str, str]]:
    """Return the facts that could weaken a result: the ledger's other studies, and keys that an admin changed."""
    found = []
    if report.other_studies:
        studies = counted(len(report.other_studies), "other study", "other studies")
        found.append(("Others", f"This ledger has {studies}: {first_few(x.name for x in report.other_studies)}."))
    if forced := [each for each in report.key_changes if each.forced]:
        others = f" Admins forced {counted(len(forced) - 1, 'more change')} of keys." if forced[1:] else ""
        found.append(("Beware", f"The admin {forced[0].by} {forced[0].change} the key of {forced[0].member}.{others}"))
    return found
