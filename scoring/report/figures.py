"""One candidate's figures, each with its title."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from markupsafe import Markup

from ..core.comparisons import Comparison
from ..core.losses import nominal_coverage
from . import plots
from .sentences import rival_label
from .svg import SvgRenderer

if TYPE_CHECKING:
    from .scored import Scored

Titled = list[tuple[str, Markup]]
_WIDE = 300, 165
_HOURS_SHOWN = 7 * 24


@dataclass(frozen=True)
class Figures:
    gains: Titled
    cumulative: Titled
    intervals: Titled
    forecasts: Titled


def figures_of(scored: "Scored", candidate: str, tests: list[Comparison], renderer: SvgRenderer) -> Figures:
    """Draw a candidate's figures. `tests` are that candidate's own."""
    design, losses = scored.analysis.design, scored.analysis.losses
    figures, hours = Figures([], [], _intervals(scored, candidate, renderer), []), np.array(design.schedule.origins)
    for comparator in design.comparators:
        title, theirs = rival_label(comparator), losses[design.model_behind(comparator)]
        main = [
            t for t in tests if (t.comparator, t.stratum) == (comparator, "all") and t.endpoint in ("point", "primary")
        ]
        main.sort(key=lambda test: test.horizon_hours or np.inf)
        gains = partial(plots.gains, tests=main, floor=design.effect_floor)
        if any(test.gain is not None for test in main):
            figures.gains.append((title, renderer.draw(gains, f"Gain by horizon, against: {title}")))
        if main[-1].gain is None:
            continue  # the line would have nowhere to end
        saved = partial(
            plots.cumulative,
            hours=hours,
            ours=losses[candidate]["point"],
            theirs=theirs["point"],
            floor=design.effect_floor,
        )
        figures.cumulative.append((title, renderer.draw(saved, f"Error saved over time, against: {title}")))
    if scored.analysis.predictions[candidate].scored.any():
        horizons = dict.fromkeys([min(design.horizons), max(design.horizons)])
        figures.forecasts.extend(_forecasts(scored, candidate, horizon, renderer) for horizon in horizons)
    return figures


def _intervals(scored: "Scored", candidate: str, renderer: SvgRenderer) -> Titled:
    report, horizons = scored.report, sorted(scored.analysis.design.horizons)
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

    nominal = float(nominal_coverage(scored.analysis.design.levels))
    return [
        draw("Outcomes inside the band", "coverage", nominal),
        draw("Width of the band, in log returns", "width", None),
    ]


def _forecasts(scored: "Scored", candidate: str, horizon: int, renderer: SvgRenderer) -> tuple[str, Markup]:
    """Draw the last week of a candidate's forecasts at one horizon, each at its target."""
    observed, predictions = scored.analysis.observed, scored.analysis.predictions[candidate]
    column = scored.analysis.design.horizons.index(horizon)
    stop = int(np.flatnonzero(predictions.scored.any(axis=1))[-1]) + 1
    rows = slice(max(stop - _HOURS_SHOWN, 0), stop)
    origins = observed.origins[rows]
    with np.errstate(over="ignore"):
        prices = observed.values[origins] * np.exp(predictions.forecast.point[rows, column])
        band = observed.values[origins, None] * np.exp(predictions.forecast.quantiles[rows, column])
    targets, title = origins + horizon, f"{horizon} h ahead"
    hours = targets + scored.analysis.design.history_start
    plot = partial(plots.against_price, targets=hours, closes=observed.values[targets], prices=prices, band=band)
    return title, renderer.draw(plot, f"Forecasts and the price, {title}", _WIDE)
