"""What is drawn, read back from matplotlib's own objects."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from ledger.scoring.report.figures import figures_of
from ledger.scoring.report.grids import calendar, strata_map
from support.showcase import entered, scored, small


class Sketchbook:
    """An easel that keeps the axes."""

    def draw(self, plot, label, size=None):
        plot(axes := Figure().add_subplot())
        assert not axes.yaxis_inverted()
        return axes


def drawn(scores):
    return figures_of(scores, "new", scores.report.tests, Sketchbook())


def line(axes, **style):
    [found] = [each for each in axes.lines if all(each.properties()[name] == x for name, x in style.items())]
    return found.get_xydata().T


def overall(report, endpoint, comparator):
    return [t for t in report.tests if (t.endpoint, t.comparator, t.stratum) == (endpoint, comparator, "all")]


@pytest.fixture(scope="module")
def uneven():
    """Its horizons are out of order, and have different numbers of pairs."""
    study = entered(small(horizons=(8, 2, 4), comparators=("persistence_origin_price", "drift_24h")))
    [rows] = study.commits["new"]
    study = study.committing(new=[row for row in rows if row.horizon != 8 or row.origin % 3])
    return study, (scores := scored(study)).report, drawn(scores)


def test_gains_are_drawn_by_horizon_with_their_bounds_and_the_floor(uneven):
    _, report, figures = uneven
    for comparator, (_, axes) in zip(report.terms.comparators, figures.gains, strict=True):
        points = sorted(overall(report, "point", comparator), key=lambda test: test.horizon_hours)
        tests = points + overall(report, "primary", comparator)
        gains = [100 * (1 - test.candidate_mean / test.comparator_mean) for test in tests]
        bounds = [[-100 * x / test.comparator_mean for x in (test.adjusted_high, test.adjusted_low)] for test in tests]
        assert min(gains) > 0
        assert [*line(axes, marker="o")[1], *line(axes, marker="D")[1]] == pytest.approx(gains)
        assert np.allclose(
            [bar[:, 1] for each in axes.collections for bar in each.get_segments()], np.minimum(bounds, 100)
        )
        assert line(axes, linestyle="--")[1] == pytest.approx(3)
        labels = {label.get_position()[0]: label.get_text() for label in axes.get_xticklabels()}
        assert labels == {0: "2 h", 1: "4 h", 2: "8 h", 3: "All"}


def test_the_cumulative_line_ends_at_the_gain_and_its_pace_at_the_floor(uneven):
    _, report, figures = uneven
    for comparator, (_, axes) in zip(report.terms.comparators, figures.cumulative, strict=True):
        days, saved = line(axes, marker="D")
        assert saved[-1] == pytest.approx(100 * overall(report, "primary", comparator)[0].gain)
        assert line(axes, linestyle="--")[1, -1] == pytest.approx(3)
        assert 24 * days == pytest.approx(list(report.study.origins), abs=1e-6)


def test_forecasts_sit_at_their_targets(uneven):
    study, _, figures = uneven
    assert [title for title, _ in figures.forecasts] == ["2 h ahead", "8 h ahead"]
    for horizon, (_, axes) in zip((2, 8), figures.forecasts, strict=True):
        rows = [row for row in study.commits["new"][0] if row.horizon == horizon]
        prices, closes = (
            {round(24 * day): y for day, y in line(axes, label=label).T if not np.isnan(y)}
            for label in ("forecast", "price")
        )
        assert prices == pytest.approx({row.origin + horizon: row.price for row in rows})
        assert closes == {origin + horizon: study.closes[origin + horizon] for origin in study.plan.origins}
        corners = np.concatenate([path.vertices for path in axes.collections[0].get_paths()])
        assert {round(y, 4) for y in corners[:, 1]} == {round(q, 4) for row in rows for q in row.quantiles[::2]}


def test_coverage_and_width_are_those_of_the_summaries(uneven):
    _, report, figures = uneven
    rows = sorted((row for row in report.summaries if row["stratum"] == "all"), key=lambda row: row["horizon_hours"])
    for metric, (_, axes) in zip(("coverage", "width"), figures.intervals, strict=True):
        for role, model in {"candidate": "new", "champion": "old"}.items():
            assert line(axes, label=role)[1] == pytest.approx([100 * r[metric] for r in rows if r["model"] == model])
    assert line(figures.intervals[0][1], label="nominal")[1] == pytest.approx(80)


def test_an_undefined_gain_is_not_drawn_as_a_number():
    study = entered(small())
    figures = drawn(scored(study.committing(new=[row for row in study.commits["new"][0] if row.horizon != 4])))
    crosses = [each.get_ydata() for each in figures.gains[0][1].lines if each.get_marker() == "x"]
    assert np.isnan(np.concatenate(crosses)).tolist() == [True, True]
    assert figures.cumulative == []


def test_a_wild_forecast_leaves_the_plot():
    study = entered(small(horizons=(2,)))
    first, *rest = study.commits["new"][0]
    [(_, axes)] = drawn(scored(study.committing(new=[first._replace(price=1e200), *rest]))).forecasts
    assert max(study.closes.values()) < axes.get_ylim()[1] < line(axes, label="forecast")[1, 0] < 1e6


def test_the_map_marks_the_cells_that_hold_a_blocked_test(shown):
    report = shown("blocked")[0].report
    cells = strata_map(report.tests, shown("blocked")[0].analysis)
    marked = {(s, h) for s, row in cells.items() for h, c in zip(report.terms.horizons, row, strict=True) if c.blocked}
    tests = [test for test in report.tests if test.endpoint == "point"]
    assert marked >= {(test.stratum, test.horizon_hours) for test in tests if test.status == "blocked"} != set()
    assert cells["all"][0].gain == min(t.gain for t in tests if (t.stratum, t.horizon_hours) == ("all", 2))
    assert not any(cell.blocked for cell in cells["all"])


def test_the_calendar_puts_lost_keys_on_their_days(shown):
    scores = shown("blocked")[0]
    [(month, days)] = calendar(scores.analysis.predictions["new"].status, scores.analysis.design.schedule)
    lost = {number: day.status for number, day in enumerate(days, 1) if day.status != "scored"}
    assert (month, len(days), lost) == (
        "2024-02",
        21,
        {5: "failed", 6: "failed", 11: "missing", 12: "missing", 13: "missing"},
    )
