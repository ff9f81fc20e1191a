"""One candidate's figures, each with its title."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from ledger.study.rows import Floats

from ..core.analysis import Analysis
from ..core.comparisons import Comparison
from ..core.losses import Forecast, nominal_coverage, point_or_median
from . import plots
from .report import Report
from .sentences import rival_label
from .svg import SvgRenderer

if TYPE_CHECKING:
    from .scored import Scored

Titled = list[tuple[str, Markup]]
_WIDE = 300, 165
_HOURS_SHOWN, _ROUNDS_SHOWN = 7 * 24, 90


@dataclass(frozen=True)
class Figures:
    gains: Titled
    cumulative: Titled
    intervals: Titled
    forecasts: Titled


def figures_of(scored: "Scored", candidate: str, tests: list[Comparison], renderer: SvgRenderer) -> Figures:
    """Draw a candidate's figures. `tests` are that candidate's own."""
    analysis, design, report = scored.analysis, scored.analysis.design, scored.report
    figures = Figures([], [], _intervals(report, candidate, renderer) if isinstance(report, Report) else [], [])
    ended = len(design.schedule) if isinstance(report, Report) else max(report.rounds_ended, 1)
    rounds = report.candidates[candidate].decided_after_rounds or ended
    instants = design.calendar.instant(design.schedule.origin(np.arange(rounds)))
    for comparator in design.comparators:
        title = rival_label(comparator)
        main = [
            t for t in tests if (t.comparator, t.stratum) == (comparator, "all") and t.endpoint in ("point", "primary")
        ]
        main.sort(key=lambda test: np.inf if test.horizon_hours is None else test.horizon_hours)
        gains = partial(plots.gains, tests=main, floor=design.effect_floor)
        if design.by_round:  # with few batches a bound can be so wide as to flatten every gain
            gains = partial(gains, unit="", widest=200)
        if any(test.gain is not None for test in main):
            figures.gains.append((title, renderer.draw(gains, f"Gain by horizon, against: {title}")))
        if main[-1].gain is None:
            continue  # the line would have nowhere to end
        ours, theirs = _paired(analysis, candidate, design.model_behind(comparator), rounds)
        saved = partial(plots.cumulative, instants=instants, ours=ours, theirs=theirs, floor=design.effect_floor)
        figures.cumulative.append((title, renderer.draw(saved, f"Error saved over time, against: {title}")))
    if scored.analysis.predictions[candidate].scored.any():
        horizons = dict.fromkeys([min(design.horizons), max(design.horizons)])
        draw = _forecasts if design.by_round else _prices
        figures.forecasts.extend(draw(scored, candidate, horizon, renderer) for horizon in horizons)
    return figures


def _paired(analysis: Analysis, candidate: str, model: str, rounds: int) -> tuple[Floats, Floats]:
    """Return two models' losses by round. Under version 3 an absent key ties, and an unproven one at best ties."""
    ours, theirs = (analysis.weighted_loss(name)[:rounds].reshape(rounds, -1) for name in (candidate, model))
    ours = np.where(analysis.unproven(candidate, model)[:rounds], np.maximum(ours, theirs), ours)
    if not analysis.design.by_round:
        return ours, theirs
    ours, theirs = np.where(np.isnan(ours), theirs, ours), np.where(np.isnan(theirs), ours, theirs)
    return np.nansum(ours, axis=1, keepdims=True), np.nansum(theirs, axis=1, keepdims=True)


def _intervals(report: Report, candidate: str, renderer: SvgRenderer) -> Titled:
    horizons = sorted(report.terms.horizons)
    overall = {(row["model"], row["horizon_hours"]): row for row in report.summaries if row["stratum"] == "all"}
    if not any(overall[candidate, horizon].get("interval_count") for horizon in horizons):
        return []

    def draw(title: str, metric: str, nominal: float | None) -> tuple[str, Markup]:
        models = {"candidate": candidate, "champion": report.study.champion}
        shares = {
            role: np.array([overall[model, horizon][metric] for horizon in horizons], float).tolist()
            for role, model in models.items()
        }
        return title, renderer.draw(
            partial(plots.by_horizon, horizons=horizons, shares=shares, nominal=nominal), title, _WIDE
        )

    nominal = float(nominal_coverage(report.terms.quantiles))
    return [
        draw("Outcomes inside the band", "coverage", nominal),
        draw("Width of the band, in log returns", "width", None),
    ]


def _forecasts(scored: "Scored", candidate: str, horizon: int, renderer: SvgRenderer) -> tuple[str, Markup]:
    """Draw the last rounds of the first series that a candidate forecast, at one horizon and on the scale scored."""
    analysis, keys = scored.analysis, scored.analysis.design.keys
    predictions = analysis.predictions[candidate]
    first = keys.series_place(int(predictions.scored.any(axis=0).argmax()))
    column = keys.number(0, first, keys.horizons.index(horizon))
    rounds = np.arange(np.flatnonzero(predictions.scored.any(axis=1))[-1] + 1)[-_ROUNDS_SHOWN:]
    point, quantiles, levels = predictions.forecast
    hidden = np.where(analysis.unproven(candidate)[rounds, column], np.nan, 0)
    forecast = Forecast(point[rounds, column] + hidden, quantiles[rounds, column] + hidden[:, None], levels)
    plot = partial(
        plots.against_outcomes,
        targets=keys.schedule.calendar.instant(keys.schedule.origin(rounds) + horizon),
        outcomes=analysis.outcomes[rounds, column],
        forecast=forecast._replace(point=point_or_median(forecast)),
    )
    title = f"{keys.series[first]}, horizon {horizon}"
    return title, renderer.draw(plot, f"Forecasts and outcomes of {title}", _WIDE)


def _prices(scored: "Scored", candidate: str, horizon: int, renderer: SvgRenderer) -> tuple[str, Markup]:
    """Draw the last week of a candidate's forecasts at one horizon, each at its target."""
    observed, predictions = scored.analysis.observed, scored.analysis.predictions[candidate]
    column = scored.analysis.design.horizons.index(horizon)
    stop = int(np.flatnonzero(predictions.scored.any(axis=1))[-1]) + 1
    rows = slice(max(stop - _HOURS_SHOWN, 0), stop)
    origins = observed.origins[rows]
    with np.errstate(over="ignore"):
        bases = np.where(scored.analysis.unproven(candidate)[rows, column], np.nan, observed.values[origins])
        prices = bases * np.exp(predictions.forecast.point[rows, column])
        band = bases[:, None] * np.exp(predictions.forecast.quantiles[rows, column])
    targets, title = origins + horizon, f"{horizon} h ahead"
    hours = targets + scored.analysis.design.history_start
    plot = partial(plots.against_price, targets=hours, closes=observed.values[targets], prices=prices, band=band)
    return title, renderer.draw(plot, f"Forecasts and the price, {title}", _WIDE)
