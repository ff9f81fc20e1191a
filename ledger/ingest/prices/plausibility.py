"""Which closes and forecasts a series' own history makes implausible.

A wrong close may already stand, so no single close decides: a value is plausible if it is near any level that the
series has lately held.
"""

import math
from itertools import pairwise

import numpy as np

from ledger.entries.design import Design
from ledger.study.logged_closes import LoggedCloses, StandingCloses
from ledger.study.rows import Flags, Floats, Ints

FAR = 5  # times a close, or that much less
# A number that lost or gained a digit before its point is 10 times off. A forecast that is merely bad must pass.
FAR_FORECAST = 7
LOOK_BACK = 168  # hours
_ORDINARY_MOVE = 0.25  # a log return in one hour that never needs confirming; BTC's largest in March 2020 was 0.18
_TYPICAL_MOVES = 40  # a jump is also this many times the median move around it
_NEIGHBOURS = 24  # moves on either side, of which that median is taken
_FEWEST_NEIGHBOURS = 5
_FEWEST_TO_OUTWEIGH = 3  # logged closes; fewer may be the wrong ones, so a longer stretch of new closes is believed
_HALF_A_YEAR = 4380  # hours, beyond which a price may really have moved FAR times
_LEVELS_REMEMBERED = 3
_LAGS = np.array([0, 1, 24, LOOK_BACK])  # hours before an origin, whose closes a forecast is held against
_WIDE = 1.4  # times the price, which a wide interval passes on both sides


def find_jumps(hours: Ints, closes: Floats, is_logged: Flags, is_new: Flags, *, whole: bool = False) -> dict[int, int]:
    """Return the new closes that jump to an implausible level, as the hour of each and the hour that it jumps from.

    `hours` ascend. The closes are split at each implausible move. A stretch is believed if it holds a logged close,
    or if it joins one that is believed across the stretches between them. With hardly any logged closes, the longest
    stretch is believed. Each other stretch is reported once, by its new close that is nearest the believed ones. A
    close that is neither logged nor new is a revision, which is evidence but is never reported: it changes no score.
    With `whole`, every new close of such a stretch is reported.
    """
    levels = np.log(closes)
    limits = _limits_at_jumps(hours, levels)
    if not limits:
        return {}
    stretches = [range(start, stop) for start, stop in pairwise([0, *limits, len(hours)])]
    believed = {each for each in stretches if is_logged[each.start : each.stop].any()}
    longest = max(stretches, key=lambda each: (len(each), each in believed))
    if is_logged.sum() < _FEWEST_TO_OUTWEIGH:
        believed.add(longest)
    for step in (1, -1):  # forwards in time, and then backwards
        held: list[range] = []
        for stretch in stretches[::step]:
            limit = limits.get(stretch.start if step == 1 else stretch.stop, 0)
            entry, exits = levels[stretch[::step][0]], [levels[each[::step][-1]] for each in held[-_LEVELS_REMEMBERED:]]
            if stretch in believed or any(abs(entry - level) <= limit for level in exits):
                believed.add(stretch)
                if len(held) > 1 and len(held[-1]) < len(stretch):
                    held.pop()  # it was a spike, and vouches for no later close
                held.append(stretch)
    start, jumps = min(each.start for each in believed), dict[int, int]()
    for stretch in {*stretches} - believed:
        new = hours[stretch.start : stretch.stop][is_new[stretch.start : stretch.stop]]
        if len(new):
            inside, outside = (new[0], stretch.start - 1) if stretch.start > start else (new[-1], stretch.stop)
            jumps |= dict.fromkeys(new.tolist() if whole else [int(inside)], int(hours[outside]))
    return jumps


def _limits_at_jumps(hours: Ints, levels: Floats) -> dict[int, float]:
    """Return the place of each close that moves too far from the one before, and how far it could have moved."""
    gaps, moves = np.diff(hours), abs(np.diff(levels))
    hourly = moves / np.sqrt(gaps)
    ceilings = math.log(FAR) * np.sqrt(np.maximum(gaps / _HALF_A_YEAR, 1))
    limits = {}
    for place in np.flatnonzero((hourly > _ORDINARY_MOVE) | (moves > ceilings)).tolist():
        around = hourly[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS + 1]
        around = around[around > 0]  # an hour without a trade says nothing
        if (around <= _ORDINARY_MOVE).any():  # otherwise the price is a few ticks, and even one tick is a large move
            around = around[around <= _ORDINARY_MOVE]
        typical = float(np.median(around)) if len(around) >= _FEWEST_NEIGHBOURS else 0
        limit = min(max(_ORDINARY_MOVE, _TYPICAL_MOVES * typical) * math.sqrt(gaps[place]), ceilings[place])
        if moves[place] > limit:
            limits[place + 1] = limit
    return limits


def price_range(series: StandingCloses, origins: Ints, design: Design) -> tuple[Floats, Floats]:
    """Return, for each origin, the lowest and highest of a few closes from the week up to it. NaN means none is known.

    Where the series has none that recent, the newest before them serve, and the range widens with their age.
    """
    through, start = design.hashed_through or design.history_start, design.history_start
    distinct, places = np.unique(origins, return_inverse=True)
    logged = LoggedCloses.around(series, distinct - LOOK_BACK // 2, LOOK_BACK // 2)
    if np.isnan(logged.closes[: LOOK_BACK + 1]).all():
        logged = LoggedCloses.around(series, np.append(distinct, through), LOOK_BACK)
    if np.isnan(logged.closes).all():
        logged = LoggedCloses.around(series, np.array([start]))
    known = np.flatnonzero(~np.isnan(logged.closes))
    if not len(known):
        return np.full(len(origins), np.nan), np.full(len(origins), np.nan)
    newest_known = np.maximum.accumulate(np.where(np.isnan(logged.closes), known[0], np.arange(len(logged.closes))))
    newest = newest_known.take(distinct - logged.first - _LAGS[:, None], mode="clip")
    age = abs(distinct - logged.first - newest[0])
    widening = FAR ** (np.sqrt(np.maximum(age / _HALF_A_YEAR, 1)) - 1)
    closes = logged.closes[newest]
    with np.errstate(over="ignore"):
        return (closes.min(axis=0) / widening)[places], (closes.max(axis=0) * widening)[places]


def far_values(values: Floats, lowest: Floats, highest: Floats, *, is_live: bool) -> Flags:
    """Flag the prices that are far outside their row's range. A row holds a point and then its quantiles.

    A value that is not finite and positive is not flagged, because it makes a failed attempt in any case. Nor, in a
    live study, are a few rows whose point and quantiles agree with each other: that is what the model said.
    """
    least, most = lowest / FAR_FORECAST, highest.clip(max=1e307) * FAR_FORECAST
    # A column at a time, because NumPy is slow along so short an axis.
    columns = [((each < least) & (each > 0)) | ((each > most) & (each < np.inf)) for each in values.T]
    far: Flags = np.column_stack(columns)
    rows, lowest, highest = np.flatnonzero(np.logical_or.reduce(columns)), lowest[:, None], highest[:, None]
    quantiles = values[rows, 1:]
    is_wide = (quantiles < lowest[rows] / _WIDE).any(axis=1) & (quantiles / _WIDE > highest[rows]).any(axis=1)
    far[rows[is_wide], 1:] = False
    if is_live and len(rows) <= len(values) / 2:
        given = values[rows]
        agree = np.fmax.reduce(given, axis=1) / FAR < np.fmin.reduce(given, axis=1)
        far[rows[agree & ~np.isnan(quantiles).all(axis=1)]] = False
    return far
