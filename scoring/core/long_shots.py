"""What a candidate stood to lose on outcomes that its comparator thought unlikely.

To bet against such outcomes wins a little each time until one comes, and a short study may meet none. With no skill,
the chance of winning n times the stake before that is about exp(−n). So a gain must be worth several stakes.
"""

import numpy as np

from ledger.entries.design import Design
from ledger.study.rows import Floats

from .losses import LARGEST_LOSS, Forecast, loss_of


def long_shots(ours: Forecast, theirs: Forecast, design: Design) -> Floats:
    """Return by how much a forecast of an event or of quantiles would lose, at each key, if the unlikely came."""
    if design.target.is_event:
        rare = np.minimum(theirs.point, 1 - theirs.point)
        # Near even odds, losses come often enough for the other bounds to see them.
        outcomes, share = [(theirs.point < 0.5).astype(np.float64)], np.minimum(2 * (1 - 2 * rare) / (1 - rare), 1)
    else:
        outcomes, share = [theirs.quantiles[..., 0], theirs.quantiles[..., -1]], 1
    return np.asarray(share * largest_difference(ours, theirs, outcomes, design))


def largest_difference(ours: Forecast, theirs: Forecast, outcomes: list[Floats], design: Design) -> Floats:
    """Return the most that one forecast loses to another over some outcomes. It is at least 0, or NaN without both."""
    loss, largest = loss_of(design).function, np.full(ours.point.shape, np.nan)
    with np.errstate(over="ignore"):
        for each in outcomes:
            mine, its = (np.minimum(loss(forecast, each), LARGEST_LOSS) for forecast in (ours, theirs))
            np.fmax(largest, mine - its, out=largest)
    return largest.clip(0)


def exposure(stakes: Floats, design: Design) -> float:
    """Return what one surprise could typically cost, given the stakes of the first rounds by series and horizon.

    A surprise at a tick reaches every key that is open then.
    """
    by_horizon, rounds = np.nansum(stakes, axis=1), np.arange(len(stakes))
    if not (unit := by_horizon.max()) > 0:
        return 0
    targets = design.schedule.origin(rounds)[:, None] + design.horizons
    ticks = np.unique(targets[design.keys.planned(range(len(stakes))).reshape(stakes.shape).any(axis=1)])
    opens = np.broadcast_to(design.keys.last_known(rounds)[:, None], targets.shape)
    opened, closed = (
        np.bincount(ticks.searchsorted(each, "right").ravel(), by_horizon.ravel() / unit, len(ticks) + 1)
        for each in (opens, targets)
    )
    at_risk = (opened - closed).cumsum()[:-1]
    typical = (at_risk**3).sum() / (at_risk**2).sum()  # so that many small stakes do not hide a few large ones
    # Quantiles that stake as much in every round are missed often enough, by the study's least length.
    return float(unit * (typical - (0 if design.target.is_event else at_risk.mean())))
