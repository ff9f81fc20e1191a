"""The baselines of any series, and the scale of its history.

A round reads z, the series on the target's scale, only through its last known tick b. A key's lead is the number of
ticks from b to its target. The four baselines are the usual benchmarks, as in Hyndman and Athanasopoulos,
"Forecasting: Principles and Practice", with the past frequency in place of their mean.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ledger.entries.design import Design
from ledger.entries.terms_v3 import DRIFT, FREQUENCY, NO_CHANGE, SEASONAL
from ledger.study.rows import Flags, Floats, Ints
from ledger.threads import in_threads

from .losses import Forecast
from .observations import Observations, at_ticks

_CELLS_AT_ONCE = 1 << 18
_LARGEST_CHANGE = 1e150
_LEAST_MOVES = 10  # in a series' history, before a round has a recent scale
_LEAST_SCALE = 0.25  # as a share of the whole history's, so that a lull cannot give a few rounds all the weight


def naive_forecasts(observed: Observations, design: Design) -> tuple[dict[str, Forecast], dict[str, int]]:
    """Return each baseline's forecasts by round and column. There is no pool, so none is the strongest."""
    known, leads, shape = observed.last_known, leads_of(observed), observed.planned.shape
    if design.target.is_event:
        events, seen = _events(observed, design, leads)
        frequency = (events + 1) / (seen + 2)  # which is never 0 or 1
        return {FREQUENCY: Forecast(frequency.reshape(shape), np.zeros((*shape, 0)))}, {}
    levels, carried = _on_scale(observed.grid, design), _on_scale(observed.carried, design)
    last = at_ticks(carried, known)[..., None]
    points = {
        NO_CHANGE: np.broadcast_to(last, design.keys.cube),
        SEASONAL: at_ticks(carried, known[:, None] + leads - lags_of(SEASONAL, leads, design)).transpose(0, 2, 1),
        DRIFT: last + _window_mean(_changes(levels, 1), known, design.baseline_window)[..., None] * leads[:, None],
    }
    forecasts, lags = {}, np.array([lags_of(name, leads, design) for name in design.baselines])
    shares, counts = 2 * np.array(design.levels) - 1, np.arange(design.baseline_window + 1)
    ranks, least = ranks_of(shares, counts), least_forecasts(observed, design)
    spreads = _spreads(levels, known, lags, ranks, np.broadcast_to(np.sign(shares), ranks.shape))
    for name, quantiles in zip(design.baselines, spreads, strict=True):
        point = points[name] - last if design.target.transform == "log_return" else points[name]
        quantiles += point
        point, quantiles = np.maximum(point, least), np.maximum(quantiles, least, out=quantiles)
        by_key = np.moveaxis(quantiles.reshape(len(design.levels), *shape), 0, -1)
        forecasts[name] = Forecast(point.reshape(shape), by_key, design.levels)
    return forecasts, {}


def learnt_range(name: str, observed: Observations, design: Design) -> tuple[Floats, Floats]:
    """Return the least and the most that a baseline could have learnt, whatever the values that its window lacks.

    Each runs by round, series and horizon, and has the frequency or the drift, and then each quantile's spread. It is
    NaN where there is no limit.
    """
    known, leads, window = observed.last_known, leads_of(observed), design.baseline_window
    if design.target.is_event:
        events, seen = (each[..., None] for each in _events(observed, design, leads))
        return (events + 1) / (window + 2), (events + window - seen + 1) / (window + 2)
    levels, counts = _on_scale(observed.grid, design), np.arange(window + 1)[:, None]
    slopes = (at_ticks(levels, known) - at_ticks(levels, known - window)) / window  # the changes between add up to that
    drift = slopes[..., None] * leads[:, None] if name == DRIFT else np.zeros(design.keys.cube)
    ranks = ranks_of(2 * np.array(design.levels) - 1, np.array([window]))
    ranks = np.hstack([ranks - (window - counts), ranks + 0 * counts])  # if all that is absent is smaller, or larger
    factors = np.where((ranks >= 0) & (ranks < counts), 1, np.nan)
    (spreads,) = _spreads(levels, known, lags_of(name, leads, design)[None], np.where(factors > 0, ranks, 0), factors)
    least, most = (np.stack([drift, *each], axis=-1) for each in np.split(spreads, 2))
    return least, most


def leads_of(observed: Observations) -> Ints:
    """Return each key's lead, by round and horizon."""
    return np.asarray((observed.origins - observed.last_known)[:, None] + observed.horizons)


def lags_of(name: str, leads: Ints, design: Design) -> Ints:
    """Return how many ticks before its target each value lies that a baseline starts from."""
    return np.asarray(design.target.season * -(-leads // design.target.season)) if name == SEASONAL else leads


def least_forecasts(observed: Observations, design: Design) -> Floats:
    """Return what baselines are raised to at each key: 0 if a series should not be negative, until it has been."""
    if design.target.domain == "real" or design.target.transform == "log_return":
        return np.broadcast_to(-np.inf, design.keys.cube)
    lowest = at_ticks(np.fmin.accumulate(observed.grid), observed.last_known)[..., None]
    return np.broadcast_to(np.where(lowest < 0, -np.inf, 0), design.keys.cube)


def ranks_of(shares: Floats, counts: Ints) -> Ints:
    """Return the place, among each count of sorted values, of the least that covers each share of them."""
    return np.asarray(np.ceil(np.abs(shares) * counts[:, None] - 1e-9).astype(np.int64).clip(1) - 1)


def ranked(values: Floats, shares: Floats, counts: Ints) -> Floats:
    """Return the least value that covers each share of a column's, or 0 if it has none."""
    return np.asarray(np.nan_to_num(np.take_along_axis(np.sort(values, axis=0).T, ranks_of(shares, counts), axis=1)))


def loss_scale(observed: Observations, design: Design, refused: Flags | None = None, share: float = 1) -> Floats:
    """Return the scale of a scaled target's losses. It runs by series, or with a window by round and series.

    A round's scale is the mean of |z(t) − z(t − season)| over the window through its last known tick. Every model can
    know it in time and none can move it, so a proper loss stays proper. It is NaN until the series has moved enough.
    In a window, each change to or from a value that may have been `refused` counts as a move, whose size is
    a `share` of the greatest leap.
    """
    if not (window := design.target.scale_window):
        return history_scale(observed, design)
    sizes, known = np.abs(_changes(_on_scale(observed.grid, design), design.target.season)), observed.last_known
    whole = int(known.max()) + 1
    has_moved = sizes > 0
    if refused is not None:
        is_lost = refused | (_changes(refused.astype(np.float64), design.target.season) < 0)
        sizes = np.where(is_lost, share * _greatest_leaps(sizes), sizes)
        has_moved |= is_lost
    recent, usual = (_window_mean(sizes, known, ticks) for ticks in (window, whole))
    moves, _ = _window_totals(has_moved.astype(float), known, whole)
    scales = np.where(np.isnan(recent), usual, np.maximum(recent, _LEAST_SCALE * usual))
    return np.where(moves >= _LEAST_MOVES, scales, np.nan)


def _greatest_leaps(sizes: Floats) -> Floats:
    """Return each series' usual large move, times the most by which any series has exceeded its own.

    An operator can refuse the leaps of some series and log those of others, so its own largest is no guide.
    """
    moves = np.where(sizes > 0, sizes, np.nan)
    usual = ranked(moves, np.array([0.9]), (sizes > 0).sum(axis=0))[:, 0]
    with np.errstate(all="ignore"):
        return np.asarray((usual * np.nan_to_num(np.fmax.reduce(moves / usual, axis=None))).clip(max=_LARGEST_CHANGE))


def history_scale(observed: Observations, design: Design) -> Floats:
    """Return each series' mean of |z(t) − z(t − season)|, through the last tick that its first round may read.

    That is the denominator of MASE. It is NaN for a series with no such change, or whose changes are all 0.
    Source: Hyndman and Koehler (2006), "Another look at measures of forecast accuracy".
    """
    sizes = np.abs(_changes(_on_scale(observed.grid, design), design.target.season))
    firsts = [span.start for span in design.keys.spans] if design.keys.spans else [0]
    counted = (np.arange(len(sizes))[:, None] <= observed.last_known[firsts]) & ~np.isnan(sizes)
    totals = np.where(counted, sizes, 0).sum(axis=0)
    return np.asarray(np.divide(totals, counted.sum(axis=0), out=np.full(len(totals), np.nan), where=totals > 0))


def _on_scale(grid: Floats, design: Design) -> Floats:
    return np.asarray({"log1p": np.log1p, "log_return": np.log}.get(design.target.transform, np.asarray)(grid))


def _changes(levels: Floats, lag: int) -> Floats:
    """Return z(t) − z(t − lag) at each tick."""
    changes = np.full(levels.shape, np.nan)
    with np.errstate(over="ignore"):
        changes[lag:] = (levels[lag:] - levels[: max(len(levels) - lag, 0)]).clip(-_LARGEST_CHANGE, _LARGEST_CHANGE)
    return changes


def _window_totals(values: Floats, known: Ints, window: int) -> tuple[Floats, Floats]:
    """Return the sum and the count of the values in the `window` ticks through each known tick."""
    stops, starts = (np.clip(ends, 0, len(values)) for ends in (known + 1, known + 1 - window))
    sums, counts = (np.insert(each.cumsum(axis=0), 0, 0, axis=0) for each in (np.nan_to_num(values), ~np.isnan(values)))
    return sums[stops] - sums[starts], counts[stops] - counts[starts]


def _window_mean(values: Floats, known: Ints, window: int) -> Floats:
    sums, counts = _window_totals(values, known, window)
    return np.asarray(np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0))


def _events(observed: Observations, design: Design, leads: Ints) -> tuple[Floats, Floats]:
    """Return how many events each key's window has, and how many outcomes."""
    totals, counts = np.empty((2, *design.keys.cube))
    for lead in sorted({*leads.ravel().tolist()}):
        events = observed.grid
        if design.target.transform == "rise":
            changes = _changes(observed.grid, lead)
            events = np.where(np.isnan(changes), np.nan, changes > 0)
        rounds, places = np.nonzero(leads == lead)
        keys = rounds, slice(None), places
        totals[keys], counts[keys] = _window_totals(events, observed.last_known[rounds], design.baseline_window)
    return totals, counts


def _spreads(levels: Floats, known: Ints, lags: Ints, ranks: Ints, factors: Floats) -> Floats:
    """Return some of the sizes |z(t) − z(t − lag)| in each window, by baseline, level, round, series and horizon.

    `lags` run by baseline, round and horizon. `ranks` and `factors` have a row for each number of sizes that a window
    can hold, from none. They say which of those each level takes, counted from the smallest, and what multiplies it.
    """
    spreads = np.empty((len(lags), ranks.shape[1], len(known), levels.shape[1], lags.shape[2]))
    if not ranks.size:
        return spreads
    stops = np.clip(known + 1, 0, len(levels))
    levels = levels[: stops.max()]
    window, series = max(min(len(ranks) - 1, len(levels)), 1), levels.shape[1]

    def fill(part: slice) -> None:
        block = np.empty((*lags.shape, levels[:, part].shape[1], ranks.shape[1]))

        def fill_lag(lag: int) -> None:
            sizes = np.abs(_changes(levels[:, part], lag)).T
            padded = np.concatenate([np.full((len(sizes), window), np.nan), sizes], axis=1)
            windows, counted = sliding_window_view(padded, window, axis=1), (~np.isnan(padded)).cumsum(axis=1)
            needed = np.flatnonzero((lags == lag).any(axis=(0, 2)))
            parts = min(len(needed), len(needed) * windows[:, 0].size // _CELLS_AT_ONCE + 1)
            for rounds in np.array_split(needed, parts):
                ordered, ends = windows[:, stops[rounds]], stops[rounds]  # by series, round and age
                ordered.sort(axis=2)
                counts = counted[:, ends + window - 1] - counted[:, np.maximum(ends - 1, 0)]
                taken = factors[counts] * np.take_along_axis(ordered, ranks[counts], axis=2)
                baselines, among, places = np.nonzero(lags[:, rounds] == lag)
                block[baselines, rounds[among], places] = taken.swapaxes(0, 1)[among]

        [*in_threads(fill_lag, {*lags.ravel().tolist()}, spreads.size if step >= series else 0)]  # if there is one part
        spreads[:, :, :, part] = block.transpose(0, 4, 1, 3, 2)

    # A few series at a time, so that their windows stay in the processor's cache.
    step = max(_CELLS_AT_ONCE // max(window * len(known), window + len(levels), spreads.size // series // 8), 1)
    [*in_threads(fill, (slice(first, first + step) for first in range(0, series, step)), spreads.size)]
    return spreads
