"""What each figure shows. Every line has its own marker or dash, so that none depends on colour."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import FuncFormatter, MaxNLocator, MultipleLocator

from ledger.study.rows import Floats, Ints
from ledger.times import DAY, HOUR, moment_at

from ..core.comparisons import Comparison
from ..core.losses import LARGEST_LOSS, Forecast, nominal_coverage
from .svg import BLUE, GREY, INK, ORANGE, THEMED

_MOST_LABELS, _MOST_POINTS = 6, 240
_FARTHEST = 1e9  # a wild forecast must not overflow the axes' arithmetic
_LINES: list[dict[str, Any]] = [
    {"color": BLUE, "marker": "o"},
    {"color": ORANGE, "marker": "s", "linestyle": "--", "fillstyle": "none", "markersize": 7},  # so that both show
]
_MODELS = [(BLUE, "o", "●"), (ORANGE, "s", "■"), (INK, "^", "▲"), (GREY, "D", "◆")]
MODEL_KEYS = [(THEMED[colour], sign) for colour, _, sign in _MODELS]  # a page names the lines, so no name is drawn


def gains(axes: Axes, tests: Sequence[Comparison], floor: float, unit: str = " h", widest: float = np.inf) -> None:
    """Plot the gain and bounds of each test. `tests` are the point tests by horizon, and then the primary test.

    A bound is drawn up to `widest` percentage points from its gain.
    """
    for places, chosen, marker, colour in (
        (range(len(tests) - 1), tests[:-1], "o", BLUE),
        ([len(tests) - 1], tests[-1:], "D", INK),
    ):
        x, (gain, low, high) = np.array(places), _percent([(t.gain, *t.gain_bounds) for t in chosen]).T
        ran = ~np.isnan(low)
        low, high = np.maximum(low, gain - widest), np.minimum(high, gain + widest)
        axes.vlines(x[ran], low[ran], high[ran], colour, linewidth=1.6 if len(tests) < 30 else 0.4)
        axes.plot(x[ran], gain[ran], marker, color=colour, markersize=4.5 if len(tests) < 30 else 2)
        axes.plot(x[~ran], gain[~ran], "x", color=GREY)
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.axhline(float(_percent(floor)), color=ORANGE, linestyle="--", linewidth=1)
    _label_places(axes, ["All" if test.horizon_hours is None else f"{test.horizon_hours}{unit}" for test in tests])
    _label_percent(axes)


def cumulative(axes: Axes, instants: Ints, ours: Floats, theirs: Floats, floor: float) -> None:
    """Plot the loss saved so far as a share of the comparator's whole primary loss, so that it ends at the gain."""
    paired = ~np.isnan(ours + theirs)
    weights = paired / paired.sum(axis=0).clip(1)
    saved, spent = ((np.nan_to_num(each) * weights).sum(axis=1).cumsum() for each in (theirs - ours, theirs))
    shown = np.unique(np.linspace(0, len(instants) - 1, _MOST_POINTS).astype(int))
    times, whole = instants[shown] / DAY, spent[-1]
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.plot(times, _percent(floor * spent[shown] / whole), color=ORANGE, linestyle="--", linewidth=1)
    axes.plot(times, _percent(saved[shown] / whole), color=BLUE, marker="D", markevery=[-1], markersize=3.5)
    _label_times(axes, times)
    _label_percent(axes)


def by_horizon(
    axes: Axes, horizons: Sequence[int], shares: Mapping[str, Sequence[float | None]], nominal: float | None = None
) -> None:
    """Plot two named lines of shares by horizon, and a level line at `nominal` if that is given."""
    for (name, values), line in zip(shares.items(), _LINES, strict=True):
        axes.plot(_percent(values), label=name, markevery=-(-len(horizons) // 24), **line)
    if nominal:
        axes.axhline(100 * nominal, color=INK, linestyle=":", linewidth=1.1, label="nominal")
        low, high = axes.get_ylim()
        axes.set_ylim(max(min(low, 100 * nominal - 10), -2), min(max(high, 100 * nominal + 10), 102))
    else:
        axes.set_ylim(bottom=0)
    _label_places(axes, [f"{horizon} h" for horizon in horizons])
    _label_percent(axes)


def skill_by_horizon(axes: Axes, horizons: Sequence[object], skills: Mapping[str, Sequence[float | None]]) -> None:
    for values, (colour, marker, _) in zip(skills.values(), _MODELS, strict=False):
        shown = np.array(values, float).clip(max=_FARTHEST)
        axes.plot(shown, color=colour, marker=marker, markevery=-(-len(horizons) // 12))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda skill, _: f"{skill:.4g}"))
    _label_places(axes, list(map(str, horizons)))


def calibration(axes: Axes, shares: Mapping[str, Mapping[str, float]], styles: Sequence[str]) -> None:
    """Plot each model's shares against their levels, faintly unless it is one of `styles`.

    A calibrated model follows the dotted line.
    """
    lines = {model: _percent([*by_level.items()]) for model, by_level in shares.items()}
    others = [line for model, line in lines.items() if model not in styles]
    axes.add_collection(LineCollection(others, colors=GREY, linewidths=0.4, alpha=0.45, zorder=1))
    axes.plot([0, 100], [0, 100], color=INK, linestyle=":", linewidth=1)
    for model, (colour, marker, _) in zip(styles, _MODELS, strict=False):
        if model in lines:
            axes.plot(*lines[model].T, color=colour, marker=marker, markersize=3)
    axes.set_xticks(range(0, 101, 25), [f"{level}%" for level in range(0, 101, 25)])
    _label_percent(axes)


def across_series(axes: Axes, ratios: Mapping[str, Floats]) -> None:
    """Plot each model's ratios by series, from its best to its worst. The axis ends at 2."""
    places = np.linspace(0, 100, 101)
    for values, (colour, marker, _) in zip(ratios.values(), _MODELS, strict=False):
        if len(known := values[~np.isnan(values)].clip(max=3)):
            axes.plot(places, np.percentile(known, places), color=colour, marker=marker, markevery=10, markersize=3)
    axes.set_ylim(0, 2)
    axes.set_yticks([0, 0.5, 1, 1.5, 2])
    axes.set_xticks(range(0, 101, 25), [f"{share}%" for share in range(0, 101, 25)])


def against_outcomes(axes: Axes, targets: Ints, outcomes: Floats, forecast: Forecast) -> None:
    """Plot forecasts and outcomes at the instants of their targets, with the band between the outer quantiles."""
    times = targets / DAY
    point, band = (each.clip(-LARGEST_LOSS, LARGEST_LOSS) for each in (forecast.point, forecast.quantiles))
    if band.shape[1] > 1 and not np.isnan(band).all():
        label = f"{float(nominal_coverage(forecast.levels)):.0%} band"
        axes.fill_between(times, band[:, 0], band[:, -1], color=BLUE, alpha=0.16, linewidth=0, label=label)
    axes.plot(times, point, color=BLUE, linestyle="--", linewidth=1, marker=".", markersize=3, label="forecast")
    axes.plot(times, outcomes.clip(-LARGEST_LOSS, LARGEST_LOSS), color=INK, linewidth=1.1, label="outcome")
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.6g}"))
    _label_times(axes, times)


def against_price(axes: Axes, targets: Ints, closes: Floats, prices: Floats, band: Floats) -> None:
    """Plot forecasts and closes at their targets. `band` has a last axis of quantiles, which may be empty."""
    times, top = _times(targets), 3 * np.nanmax(closes, initial=1e-300).clip(max=1e300)
    ceiling = 2 * top  # out of sight, so that a wild forecast leaves the plot and is not drawn at a false price
    dot = "." if np.isnan(prices[1:] + prices[:-1]).all() else ""  # no line joins forecasts that stand alone
    if band.size and not np.isnan(band).all():
        low, high = band[:, 0].clip(max=ceiling), band[:, -1].clip(max=ceiling)
        axes.fill_between(times, low, high, color=BLUE, alpha=0.16, linewidth=0, label="80% band")
    axes.plot(times, prices.clip(max=ceiling), color=BLUE, linestyle="--", linewidth=1, marker=dot, label="forecast")
    axes.plot(times, closes.clip(max=ceiling), color=INK, linewidth=1.1, marker="_" if dot else "", label="price")
    if axes.get_ylim()[1] > top:
        axes.set_ylim(0, top)
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda price, _: f"{price:z,.7g}"))
    _label_times(axes, times)


def _percent(shares: object) -> Floats:
    return np.asarray(100 * np.array(shares, float).clip(-_FARTHEST, _FARTHEST))


def _times(hours: Ints) -> Floats:
    """Return hours as days, so that the axis has its marks at midnights."""
    return hours / 24


def _label_places(axes: Axes, labels: Sequence[str]) -> None:
    step = 1 if len(labels) <= _MOST_LABELS else -(-len(labels) // 4)
    places = range(len(labels) - 1, -1, -step)
    axes.set_xticks(places, [labels[place] for place in places])
    axes.set_xlim(-0.5 * step, len(labels) - 1 + 0.5 * step)


def _label_percent(axes: Axes) -> None:
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z.4g}%".replace("-", "−")))


def _label_times(axes: Axes, times: Floats) -> None:
    days = np.ptp(times)
    margin = days / 100 or 1 / 24
    axes.set_xlim(times[0] - margin, times[-1] + margin)
    pattern = "%H:%M" if days < 2 else "%b %d" if days < 300 else "%b %Y"
    hours_apart = next(step for step in (1, 2, 3, 6, 12, 24) if step >= min(6 * days, 24))
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True) if days >= 2 else MultipleLocator(hours_apart / 24))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda day, _: f"{moment_at(round(day * 24 * HOUR)):{pattern}}"))
