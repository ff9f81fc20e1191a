"""A small plot of each series. There can be dozens, so they are written as SVG paths, without matplotlib."""

from typing import NamedTuple

import numpy as np

from ledger.study.rows import Flags, Floats, Ints
from ledger.times import DAY, show_instant

from ..core.analysis import Analysis
from ..core.losses import LARGEST_LOSS, Forecast, point_or_median

MOST_SERIES, _MOST_POINTS = 60, 60
_SAMPLED = 12  # the plots that stand for more series than that
_SIDE = 200  # of the square in which a plot is drawn, before the page stretches it


class SeriesPlot(NamedTuple):
    name: str
    ratio: float | None
    first: str  # the times of the targets at its ends
    last: str
    low: float  # the values at its bottom and top
    high: float
    outcomes: str  # these three are SVG paths
    forecasts: str
    band: str


def series_ratios(analysis: Analysis, model: str, reference: str) -> Floats:
    """Return a model's loss over the reference's for each series, on the keys that both have, or NaN without any."""
    given = {name: analysis.weighted_loss(name) for name in (model, reference)}
    worse = np.maximum(given[model], given[reference])
    ours, theirs = (
        np.where(analysis.unproven(name).reshape(worse.shape), worse, given[name]).sum((0, 2), where=~np.isnan(worse))
        for name in (model, reference)
    )
    with np.errstate(all="ignore"):
        return np.asarray(ours / theirs)


def series_plots(analysis: Analysis, model: str, ratios: Floats) -> list[SeriesPlot]:
    """Return a model's forecasts of each series, best first. Of very many it takes some, evenly from best to worst."""
    cube, predictions = analysis.design.keys.cube, analysis.predictions[model]
    shown = (predictions.scored & ~analysis.unproven(model)).reshape(cube)
    places = np.argsort(ratios, kind="stable")
    places = places[np.take(shown.any(axis=(0, 2)), places)]
    if len(places) > MOST_SERIES:
        places = places[np.linspace(0, len(places) - 1, _SAMPLED).round().astype(int)]
    return [_plot(analysis, model, place, shown[:, place], float(ratios[place])) for place in places]


def is_by_horizon(analysis: Analysis) -> bool:
    """Whether a plot follows one round along its horizons, because there are fewer rounds than horizons."""
    rounds, _, horizons = analysis.design.keys.cube
    return rounds < horizons


def _plot(analysis: Analysis, model: str, place: int, shown: Flags, ratio: float) -> SeriesPlot:
    keys = analysis.design.keys
    horizons, last = np.array(keys.horizons), np.flatnonzero(shown.any(axis=1))[-1]
    if is_by_horizon(analysis):
        rounds, columns = np.broadcast_arrays(last, horizons.argsort()[:_MOST_POINTS])
    else:
        rounds, columns = np.broadcast_arrays(np.arange(last + 1)[-_MOST_POINTS:], horizons.argmin())
    at, hidden = (rounds, place * len(horizons) + columns), np.where(shown[rounds, columns], 0, np.nan)
    point, quantiles, levels = analysis.predictions[model].forecast
    band = quantiles[at] + hidden[:, None]
    outcomes, forecasts = analysis.outcomes[at], point_or_median(Forecast(point[at] + hidden, band, levels))
    # The outcomes set the scale, so that a wild forecast leaves the plot and does not flatten it.
    known = outcomes[~np.isnan(outcomes)].clip(-LARGEST_LOSS, LARGEST_LOSS)
    low, high = (float(known.min()), float(known.max())) if len(known) else (0, 0)
    x, span = np.linspace(0, _SIDE, len(rounds)).round().astype(int), high - low or abs(high) or 1

    def heights(values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray((_SIDE * (0.85 - 0.7 * (values - low) / span)).clip(-9 * _SIDE, 9 * _SIDE))

    instants = keys.schedule.calendar.instant(keys.schedule.origin(rounds) + horizons[columns])[[0, -1]]
    digits = 16 if np.ptp(instants) < 3 * DAY and (instants % DAY).any() else 10
    first, final = (show_instant(int(each))[:digits].replace("T", " ") for each in instants)
    return SeriesPlot(
        keys.series[place],
        ratio if np.isfinite(ratio) else None,
        first,
        final,
        low,
        high,
        _path(x, heights(outcomes)),
        _path(x, heights(forecasts)),
        _path(x, heights(band[:, 0]), heights(band[:, -1])) if len(levels) > 1 else "",
    )


def _path(x: Ints, y: Floats, back: Floats | None = None) -> str:
    """Return a line that breaks at each NaN, or with `back` the area between two. A lone point shows as a dot."""
    known = np.flatnonzero(~np.isnan(y if back is None else y + back))
    parts = []
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1) if len(known) else ():
        points = [(x[at], y[at]) for at in run] + [(x[at], back[at]) for at in run[::-1] if back is not None]
        parts.append("M" + " ".join(f"{across},{down:.0f}" for across, down in points) + "h0")
    return "".join(parts)
