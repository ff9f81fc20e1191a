"""A report as one HTML file."""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from typing import TYPE_CHECKING, Any, NamedTuple, get_args

import msgspec

from ledger.errors import RefusedError
from ledger.times import DAY
from ledger.wording import listed

from ..core.comparisons import Comparison
from . import ranking_text
from .figures import Figures, figures_of
from .grids import calendar, least_gain, strata_map
from .headline import ranking_answer
from .ranking_page import leaderboard_parts, packed
from .rendering import render
from .report import LostRun, Report, ReportV3, Standing
from .svg import SvgRenderer

if TYPE_CHECKING:
    from .scored import Scored

MOST_BYTES = 2_950_000
_MOST_TABLE_BYTES = 1_500_000
# These columns come first, so that they show without scrolling and in print.
_TESTS_FIRST = (
    "candidate comparator endpoint horizon_hours horizon stratum difference adjusted_low adjusted_high p_holm status"
)
_METRICS_FIRST = "model horizon_hours stratum scored mean_absolute_log_return_error direction_accuracy coverage width"
_MOST_DETAILED = 8  # candidates of a version 3 study, unless they are named
_MOST_CALENDAR_DAYS, _MOST_LOST_RUNS = 1500, 400


class _Tables(NamedTuple):
    tests: str = ""
    summaries: str = ""
    kept: Mapping[str, str] = {}  # the column values to which the rows were narrowed

    @property
    def size(self) -> int:
        return len(self.tests) + len(self.summaries)


def report_page(scored: "Scored", only: Sequence[str] = (), *, is_served: bool = False) -> str:
    """Return a report as an HTML page of under 3 MB. Raises RefusedError if `only` names an unknown candidate.

    `only` limits the detail to some candidates. In a very large study the least promising candidates lose their detail,
    and the page says so.
    """
    report = scored.report
    for name in only:
        if name not in report.candidates:
            raise RefusedError(f"--candidate: the study's candidates are {listed(report.candidates)}")
    tests: dict[str, list[Comparison]] = {name: [] for name in report.candidates}
    for test in report.tests:
        tests[test.candidate].append(test)
    ranked = sorted(report.candidates, key=lambda name: _rank(report, name, tests[name]))
    detailed = [name for name in ranked if name in only or not only]
    design, renderer = scored.analysis.design, SvgRenderer()
    if design.by_round and not only:
        detailed = detailed[:_MOST_DETAILED]
    context: dict[str, Any] = {
        "report": report,
        "design": design,
        "ranked": ranked,
        "ranking_answer": ranking_answer(report),
        "text": ranking_text,
        "only": only,
        "is_served": is_served,
        "command": scored.command(only),
        "lost": _lost_runs(report, [report.study.champion, *ranked]),
    }
    context |= leaderboard_parts(report.leaderboard, report.ranking, scored.board.analysis, renderer, report.candidates)
    context["gains"] = {name: _headline_gain(each) for name, each in tests.items()}
    context["champion_calendar"] = _calendar(scored, report.study.champion)
    room = MOST_BYTES - len(render("report.html", **context, sections=[], tables=_Tables()).encode())
    tables = _tables(report, only, min(room, _MOST_TABLE_BYTES))
    room -= tables.size
    sections: list[tuple[str, str]] = []
    for name in detailed:
        section = _section(scored, name, tests[name], figures_of(scored, name, tests[name], renderer), not sections)
        if (room := room - len(section.encode())) < 0:
            break
        sections.append((name, section))
    return render("report.html", **context, sections=sections, tables=tables)


def _section(scored: "Scored", name: str, tests: list[Comparison], figures: Figures, is_first: bool) -> str:
    report, horizons = scored.report, sorted(scored.analysis.design.horizons)
    return render(
        "candidate.html",
        report=report,
        design=scored.analysis.design,
        name=name,
        is_first=is_first,
        primary=_primary(tests),
        figures=figures,
        horizons=horizons,
        strata=strata_map(tests, scored.analysis) if isinstance(report, Report) else {},
        months=_calendar(scored, name),
    )


def _calendar(scored: "Scored", model: str) -> list[Any]:
    """Return a model's attempts by day, or nothing where rounds are too sparse or too many for a calendar."""
    analysis, schedule = scored.analysis, scored.analysis.design.schedule
    if isinstance(scored.report, ReportV3):
        days = (schedule.last_deadline - schedule.deadline(0)) // DAY
        if days > min(_MOST_CALENDAR_DAYS, 7 * len(schedule)):
            return []
    return list(calendar(analysis.predictions[model].status, schedule, scored.due(model)))


def _headline_gain(tests: Iterable[Comparison]) -> float | None:
    """Return the least primary gain, or None if a test is blocked, so that a few lucky forecasts make no headline."""
    primary = _primary(tests)
    return least_gain(primary) if all(test.status == "tested" for test in primary) else None


def _primary(tests: Iterable[Comparison]) -> list[Comparison]:
    return [test for test in tests if test.is_primary]


def _rank(report: Report | ReportV3, name: str, tests: list[Comparison]) -> tuple[bool, int, float]:
    standing, gain = get_args(Standing).index(report.candidates[name].standing), _headline_gain(tests)
    return name != report.headline.candidate, standing, 1e300 if gain is None else -gain


def _lost_runs(report: Report | ReportV3, models: Sequence[str]) -> dict[str, list[LostRun]]:
    """Return the runs of each model that has any, in order of time. Of very many, each keeps its longest."""
    lost = {name: runs for name in models if (runs := report.models[name].lost_runs)}
    most = max(_MOST_LOST_RUNS // max(len(lost), 1), 1)
    return {
        name: sorted(nlargest(most, runs, key=lambda run: run.rounds), key=lambda run: run.first)
        for name, runs in lost.items()
    }


def _tables(report: Report | ReportV3, only: Sequence[str], room: int) -> _Tables:
    """Pack every row if they fit in `room` bytes, or else those of the stratum `all`, or else the primary tests."""
    tests: list[dict[str, Any]] = msgspec.to_builtins([t for t in report.tests if t.candidate in only or not only])
    summaries = report.summaries if isinstance(report, Report) else []
    summaries = [row for row in summaries if row["model"] in only or row["model"] not in report.candidates or not only]
    if isinstance(report, ReportV3):
        tests = [{k: v for k, v in test.items() if k not in ("stratum", "p_holm", "p_percentile")} for test in tests]
    for kept in ({}, {"stratum": "all"}, {"stratum": "all", "endpoint": "primary"}):
        tests, summaries = (
            [row for row in rows if all(row.get(name, value) == value for name, value in kept.items())]
            for rows in (tests, summaries)
        )
        tables = _Tables(packed(tests, _TESTS_FIRST), packed(summaries, _METRICS_FIRST), kept)
        if tables.size < room:
            break
    return tables
