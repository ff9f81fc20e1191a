"""Losses, and the registry from which a study's primary loss is taken.

Each works on whole arrays, on the scale of the target's transform. NaN in an input gives NaN, which means no loss.
"""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal, NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.errors import RefusedError
from ledger.study.rows import Floats

LARGEST_LOSS = 1e100  # under protocol version 3, so that a wild forecast overflows no sum of squares


class Forecast(NamedTuple):
    """Forecasts of any number of keys. `quantiles` has the shape of `point`, and a last axis that follows `levels`."""

    point: Floats
    quantiles: Floats = np.zeros(0)
    levels: tuple[float, ...] = ()


def point_or_median(forecast: Forecast) -> Floats:
    if 0.5 not in forecast.levels:
        return forecast.point
    return np.where(np.isnan(forecast.point), forecast.quantiles[..., forecast.levels.index(0.5)], forecast.point)


LossFunction = Callable[[Forecast, Floats], Floats]


@dataclass(frozen=True)
class Loss:
    """A loss that can be primary. `function` takes forecasts and outcomes, and gives a loss for each key."""

    name: str
    inputs: Literal["point", "quantiles"]
    function: LossFunction
    degree: int = 1  # multiplying a series by c multiplies its loss by c to this power


LOSSES: dict[str, Loss] = {}


def register_loss(
    name: str, inputs: Literal["point", "quantiles"], degree: int = 1
) -> Callable[[LossFunction], LossFunction]:
    """Return a decorator that registers a loss. Raises ValueError if the name is taken."""

    def register(function: LossFunction) -> LossFunction:
        if LOSSES.setdefault(name, Loss(name, inputs, function, degree)).function is not function:
            raise ValueError(f"a loss is already named {name}")
        return function

    return register


def loss_of(design: Design) -> Loss:
    """Return a study's primary loss. Raises RefusedError if this release does not have it."""
    if design.loss not in LOSSES:
        raise RefusedError(f"{design.name} uses the loss {design.loss}, which this release lacks")
    return LOSSES[design.loss]


@register_loss("mase", "point")  # its study divides each series by its scale
@register_loss("absolute_error", "point")
def absolute_error(forecast: Forecast, outcome: Floats) -> Floats:
    """Return |f − y|, for the point forecast f and the outcome y. The median minimises its expected value.

    Source: Gneiting (2011), "Making and evaluating point forecasts", table 1.

    >>> absolute_error(Forecast(np.array([101.0, 96.0])), np.array([100.0, 100.0]))
    array([1., 4.])
    """
    return np.asarray(np.abs(forecast.point - outcome))


@register_loss("squared_error", "point", degree=2)
def squared_error(forecast: Forecast, outcome: Floats) -> Floats:
    """Return (f − y)², which the mean minimises. Source: Gneiting (2011), table 1.

    >>> squared_error(Forecast(np.array([101.0, 96.0])), np.array([100.0, 100.0]))
    array([ 1., 16.])
    """
    return np.asarray((forecast.point - outcome) ** 2)


@register_loss("brier", "point", degree=0)
def brier_score(forecast: Forecast, outcome: Floats) -> Floats:
    """Return (p − y)², for the probability p of an event and its outcome y, which is 0 or 1."""
    return squared_error(forecast, outcome)


@register_loss("log_score", "point", degree=0)
def log_score(forecast: Forecast, outcome: Floats) -> Floats:
    """Return −ln of the probability that was given to what happened, or of 10⁻¹⁵ if that is more.

    >>> log_score(Forecast(np.array([0.5, 0.0])), np.array([1.0, 1.0])).round(3)
    array([ 0.693, 34.539])
    """
    return np.asarray(-np.log(np.maximum(outcome * forecast.point + (1 - outcome) * (1 - forecast.point), 1e-15)))


@register_loss("pinball", "quantiles")
def mean_pinball_loss(forecast: Forecast, outcome: Floats) -> Floats:
    """Return the mean, over the levels, of each quantile's pinball loss."""
    total = np.zeros(np.broadcast_shapes(outcome.shape, forecast.quantiles.shape[:-1]))
    for place, level in enumerate(forecast.levels):
        total += pinball_loss(forecast.quantiles[..., place], outcome, level)
    return total / len(forecast.levels)


@register_loss("wis", "quantiles")
def weighted_interval_score(forecast: Forecast, outcome: Floats) -> Floats:
    """Return twice the mean pinball loss. For a median and central intervals, that is their weighted interval score.

    Source: Bracher, Ray, Gneiting and Reich (2021), "Evaluating epidemic forecasts in an interval format".

    >>> weighted_interval_score(Forecast(np.zeros(1), np.array([[1.0, 2.0, 3.0]]), (0.25, 0.5, 0.75)), np.array([5.0]))
    array([2.66666667])
    """
    return 2 * mean_pinball_loss(forecast, outcome)


@register_loss("interval_score", "quantiles")
def interval_score(forecast: Forecast, outcome: Floats) -> Floats:
    """Return (u − l) + (2 / α) × the distance by which the outcome falls outside [l, u].

    l and u are the outer quantiles, and 1 − α is their nominal coverage. It is also called the Winkler score.

    Source: Gneiting and Raftery (2007), "Strictly proper scoring rules, prediction, and estimation", equation 43.

    >>> band = Forecast(np.full(2, 2.0), np.array([[1.0, 3.0], [1.0, 3.0]]), (0.1, 0.9))
    >>> interval_score(band, np.array([2.0, 4.0]))
    array([ 2., 12.])
    """
    low, high = forecast.quantiles[..., 0], forecast.quantiles[..., -1]
    penalty = float(2 / (1 - nominal_coverage(forecast.levels)))
    width = np.maximum(high - low, -LARGEST_LOSS)  # wild quantiles that descend would give −∞ + ∞, which is no loss
    return np.asarray(width + penalty * np.maximum(low - outcome, 0) + penalty * np.maximum(outcome - high, 0))


def pinball_loss(quantile: Floats, outcome: Floats, level: float) -> Floats:
    """Return max(τ(y − q), (τ − 1)(y − q)), for the forecast q of the quantile at the level τ and the outcome y.

    The true quantile minimises its expected value.

    Source: Gneiting (2011), "Making and evaluating point forecasts", equation 24.

    >>> pinball_loss(np.array([3.0, 3.0]), np.array([5.0, 1.0]), 0.25)
    array([0.5, 1.5])
    """
    miss = np.asarray(outcome - quantile, float)
    under = level * miss
    miss *= level - 1
    return np.asarray(np.maximum(under, miss, out=miss))


def direction_loss(point: Floats, outcome: Floats, deadband: float) -> Floats:
    """Return 1 where forecast and outcome differ in sign, 0 where they agree, and NaN if either is in the deadband.

    >>> direction_loss(np.array([0.2, 0.2, 0.1]), np.array([0.3, -0.3, 0.3]), deadband=0.1)
    array([ 0.,  1., nan])
    """
    defined = (np.abs(point) > deadband) & (np.abs(outcome) > deadband)
    return np.where(defined, (point > 0) != (outcome > 0), np.nan)


def coverage(forecast: Forecast, outcome: Floats) -> Floats:
    """Return 1 where the outcome is between the outer quantiles, both included, and otherwise 0."""
    low, high = forecast.quantiles[..., 0], forecast.quantiles[..., -1]
    return np.where(np.isnan(low + high + outcome), np.nan, (low <= outcome) & (outcome <= high))


def nominal_coverage(levels: tuple[float, ...]) -> Fraction:
    """Return the share of outcomes that should fall between the outer levels, exactly."""
    return Fraction(str(levels[-1])) - Fraction(str(levels[0]))


def rounded(losses: Floats) -> Floats:
    """Round losses in log returns to a multiple of 2⁻³², half to even, so that their sums are exact in any order.

    >>> rounded(np.array([0.5, 1.5, 2.5]) * 2.0**-32) * 2.0**32
    array([0., 2., 2.])
    """
    return np.asarray(np.rint(losses * 2.0**32) / 2.0**32)
