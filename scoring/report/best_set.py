"""The model confidence set: the models that the data cannot tell from the best.

Source: Hansen, Lunde and Nason (2011), "The model confidence set", with their range statistic. Each pair's difference
is summed by batch, and a replicate gives each whole batch a random normal weight, the same for every pair. Both the
totals and the weights are scaled to length 1, so one pair alone gets Student's t-test, and the level holds with few
batches. Source: Langsrud (2005), "Rotation tests".

One dreadful batch would widen the doubt enough to keep a bad model in. So what counts against a model in one batch has
a ceiling, and what counts for it has none. Errors that drift make neighbouring batches alike, which widens the doubt.
"""

from functools import lru_cache
from hashlib import shake_256

import numpy as np

from ledger.study.rows import Floats

LEVEL = 0.9
LEAST_BATCHES = 4
REPLICATES = 10_000
_CEILING = 3  # times a pair's typical batch
_BATCHES_TO_SEE_DRIFT, _MOST_CORRELATION = 8, 0.7


def confidence_p_values(differences: Floats, penalties: Floats) -> Floats:
    """Return each model's p-value. The set at a level holds those whose p-value is above 1 − level.

    `differences[b, i, j]` is the loss of model i less that of j, summed over a batch. `penalties[i, j]` is added to
    their total as a certainty, so it cannot widen the doubt in which a model survives. With too few batches, all are 1.

    >>> worse = np.linspace(1, 2, 10)[:, None, None] * np.array([[0, -1], [1, 0]])
    >>> confidence_p_values(worse, np.zeros((2, 2))).round(2)
    array([1., 0.])
    """
    p_values = np.ones(len(penalties))
    if len(differences) < LEAST_BATCHES:
        return p_values
    ceilings = _CEILING * _typical_sizes(differences)
    counted, trimmed = np.minimum(differences, ceilings), differences.clip(-ceilings, ceilings)
    shares = trimmed / np.sqrt((trimmed**2).sum(axis=0)).clip(1e-300)
    widening = (_drift_inflation(shares) - 1) * len(counted) * counted.var(axis=0)
    sizes, totals = np.sqrt((counted**2).sum(axis=0) + widening), counted.sum(axis=0) + penalties
    statistics = np.divide(totals, sizes, out=np.where(totals > 0, np.inf, 0), where=sizes > 0)
    left, steps = list(range(len(penalties))), []
    while len(left) > 1:
        against_best = statistics[np.ix_(left, left)].max(axis=1)
        steps.append((left.pop(int(against_best.argmax())), against_best.max()))
    # Going back from the last model left, each replicate's largest statistic needs only the new model's pairs.
    weights, largest = _weights(len(differences)), np.zeros(REPLICATES)
    for model, statistic in reversed(steps):
        largest = np.maximum(largest, np.abs(shares[:, model, left].T @ weights).max(axis=0))
        p_values[model] = np.mean(largest >= statistic)
        left.append(model)
    p_values[left[::-1]] = np.maximum.accumulate(p_values[left[::-1]])
    return p_values


def _drift_inflation(shares: Floats) -> float:
    """Return (1 + ρ) / (1 − ρ), where ρ is the correlation of neighbouring batches, pooled over the pairs.

    Each pair's `shares` have length 1, so one that is far apart, and whose doubt does not matter, counts for little.
    ρ is corrected for its bias, and raised by half its standard error, since one that is too low drops equal models.
    """
    count, errors = len(shares), shares - shares.mean(axis=0)
    if count < _BATCHES_TO_SEE_DRIFT or not (errors**2).any():
        return 1
    observed = (errors[1:] * errors[:-1]).sum() / (errors**2).sum()
    error = (count * (shares.shape[1] - 1)) ** -0.5
    correlation = float(np.clip((count * observed + 1) / (count - 3) + error / 2, 0, _MOST_CORRELATION))
    return (1 + correlation) / (1 - correlation)


def _typical_sizes(differences: Floats) -> Floats:
    """Return each pair's median size of a difference, over the batches in which it has one."""
    sizes = np.sort(np.abs(differences), axis=0)
    middle = ((sizes == 0).sum(axis=0) + len(sizes)) // 2
    return np.asarray(np.take_along_axis(sizes, middle.clip(max=len(sizes) - 1)[None], axis=0)[0])


@lru_cache(maxsize=8)
def _weights(batches: int) -> Floats:
    """Return weights by batch and replicate. They are read from SHAKE-256, so that no library's stream matters."""
    stream = np.frombuffer(shake_256(b"best set").digest(8 * batches * REPLICATES), "<u4")
    radius, angle = (stream.reshape(2, batches, REPLICATES) + 0.5) / 2**32
    normal = np.sqrt(-2 * np.log(radius)) * np.cos(2 * np.pi * angle)  # as Box and Muller make them
    return np.asarray(normal / np.sqrt((normal**2).mean(axis=0)))
