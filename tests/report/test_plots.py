"""What is drawn, read back from matplotlib's own objects."""

import re
from itertools import permutations

import numpy as np
import pytest
from matplotlib.figure import Figure

from ledger import scoring
from ledger.scoring.report.figures import figures_of
from ledger.scoring.report.grids import calendar, strata_map
from ledger.scoring.report.ranking_page import _figures
from support.contests import noisy, table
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


def test_a_model_without_quantiles_has_no_blocked_stratum():
    study = entered(small(minimum_pairs=2, minimum_blocks=1, block_length=2))
    bare = study.committing(new=[row._replace(quantiles=(np.nan,) * 3) for row in study.commits["new"][0]])
    with_bands, without = (scored(each) for each in (study, bare))
    assert sum(t.status == "blocked" for t in without.report.tests if t.stratum == "all") > 8
    marked, also = (
        {
            (name, place)
            for name, row in strata_map(s.report.tests, s.analysis).items()
            for place, c in enumerate(row)
            if c.blocked
        }
        for s in (with_bands, without)
    )
    assert also <= marked and not any(name == "all" for name, _ in also)


def figures_for(compared):
    return _figures(compared.leaderboard, compared.ranking, compared.board.analysis, Sketchbook())


def test_the_map_of_pairs_has_the_ratio_of_each_rows_loss_to_each_columns():
    errors = noisy({"a": 1, "b": 2})
    errors["twin"] = 1.01 * errors["a"][::-1]
    figures = figures_for(scoring.compare(table(errors)))
    for ours, theirs in permutations(errors, 2):
        cell = figures["pair_map"][ours][figures["models"].index(theirs)]
        assert cell.value == pytest.approx(abs(errors[ours]).mean() / abs(errors[theirs]).mean())
        assert cell.is_clear == ("b" in (ours, theirs)) and (cell.shade < 3) == (cell.value < 1)


def test_each_series_is_drawn_with_its_own_outcomes_forecasts_and_ratio():
    errors = {"a": np.ones((20, 3, 2)) * np.array([3, 1, 2])[:, None], "b": np.full((20, 3, 2), 4.0)}
    errors["a"][5, 1] = np.nan
    outcomes = np.random.default_rng(0).normal(100, 10, (20, 3, 2))
    figures = figures_for(scoring.compare(table(errors, outcomes=outcomes), baseline="b"))
    assert [(plot.name, plot.ratio) for plot in figures["series_plots"]] == [
        ("s1", pytest.approx(0.25)),
        ("s2", pytest.approx(0.5)),
        ("s0", pytest.approx(0.75)),
    ]
    plot, truth = figures["series_plots"][0], outcomes[:, 1, 0]
    assert (plot.first, plot.last, plot.low, plot.high) == ("2020-01-05", "2020-02-12", truth.min(), truth.max())
    for path, values in ((plot.outcomes, truth), (plot.forecasts, np.delete(truth + 1, 5))):
        heights = [int(y) for y in re.findall(r",(-?\d+)", path)]
        assert heights == pytest.approx(170 - 140 * (values - truth.min()) / np.ptp(truth), abs=0.51)
    assert plot.forecasts.count("M") == 2
    assert [row[figures["models"].index("a")].value for row in figures["series_map"].values()] == pytest.approx(
        [0.75, 0.25, 0.5]
    )


def test_thirty_thousand_series_give_a_few_plots_from_the_best_to_the_worst():
    errors = noisy({"a": 1, "b": 2}, (1, 30_000, 3))
    compared = scoring.compare(table(errors), baseline="b")
    figures, ratios = figures_for(compared), abs(errors["a"]).sum(axis=(0, 2)) / abs(errors["b"]).sum(axis=(0, 2))
    first, *_, last = figures["series_plots"]
    assert (first.name, last.name) == (f"s{ratios.argmin()}", f"s{ratios.argmax()}") and not figures["series_map"]
    assert line(figures["figures"][-1][1], marker="o")[1, 50] == pytest.approx(np.median(ratios))
    assert len(page := compared.to_html()) < 300_000 and "These are 12 of 30,000 series" in page


def test_probabilities_are_drawn_against_how_often_the_event_came():
    random = np.random.default_rng(0)
    said = random.choice([0.2, 0.8], (300, 2, 1))
    came = (random.random(said.shape) < 0.1 + 0.8 * said).astype(float)
    compared = scoring.compare(table({"bold": said - came, "flat": 0.5 - came}, outcomes=came), loss="brier")
    [(title, axes)] = figures_for(compared)["figures"]
    wanted = [[20, 80], [100 * came[said == each].mean() for each in (0.2, 0.8)]]
    assert title.startswith("Calibration") and any(
        np.shape(each.get_data()) == (2, 2) and np.allclose(each.get_data(), wanted) for each in axes.lines
    )
