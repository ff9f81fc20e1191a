"""From replicates and batches to intervals and p-values."""

import numpy as np

from ledger.study.rows import Floats

_INTERVAL_TAIL = 0.025
_LARGEST_T = 1e100  # keeps the bounds finite under an absurdly small alpha


def infer(difference: Floats, errors: Floats, batches: Floats, replicates: Floats, tail: float) -> dict[str, Floats]:
    """Return the standard error, intervals and p-values of several tests, by the field names of `Comparison`.

    `difference` and `batches` have an item for each test, and `errors` and `replicates` a column. NaN marks a discarded
    replicate. `tail` is the probability outside each adjusted bound.

    The percentile p-value is 2 × min(share of replicates ≤ 0, share ≥ 0), and at most 1. The interval `ci` runs from
    their 2.5% to their 97.5% quantile. `p_value` and the adjusted bounds are each the more cautious of the bootstrap's
    and `batch_test`'s.
    """
    ordered = np.sort(replicates.T, axis=1)
    kept = (~np.isnan(ordered)).sum(axis=1)
    smaller_side = np.minimum((ordered <= 0).sum(axis=1), (ordered >= 0).sum(axis=1))
    p_percentile = np.minimum(1, 2 * smaller_side / kept)
    se, p_batches, margin = batch_test(difference, errors, batches, tail)

    def quantile(level: float) -> Floats:
        position = (kept - 1) * level
        below, above = (ordered[np.arange(len(kept)), f(position).astype(int)] for f in (np.floor, np.ceil))
        return np.asarray(below + (above - below) * (position % 1))

    return {
        "se": se,
        "ci_low": quantile(_INTERVAL_TAIL),
        "ci_high": quantile(1 - _INTERVAL_TAIL),
        "p_percentile": p_percentile,
        "p_value": np.maximum(p_percentile, p_batches),
        "adjusted_low": np.minimum(quantile(tail), difference - margin),
        "adjusted_high": np.maximum(quantile(1 - tail), difference + margin),
    }


def batch_test(difference: Floats, errors: Floats, batches: Floats, tail: float) -> tuple[Floats, Floats, Floats]:
    """Return the standard error, Student's two-sided p-value and the margin of a bound, from G batches.

    The standard error is √(G / (G − 1) × Σe²), where e is a batch's share of the deviation from the mean difference.
    It is the cluster-robust one, with G − 1 degrees of freedom. Source: Cameron and Miller (2015), "A practitioner's
    guide to cluster-robust inference".
    """
    from scipy.special import stdtr, stdtrit  # slow to import

    se = np.sqrt(batches / (batches - 1) * (errors**2).sum(axis=0))
    t = np.divide(np.abs(difference), se, out=np.where(difference == 0, 0.0, np.inf), where=se > 0)
    return se, 2 * stdtr(batches - 1, -t), np.fmin(np.abs(stdtrit(batches - 1, tail)), _LARGEST_T) * se


def bound_tail(alpha: float, tests: int) -> float:
    """Return α / 2m: the probability outside each adjusted bound, so that all m intervals hold at once."""
    return alpha / (2 * tests)


def holm(p_values: Floats) -> Floats:
    """Adjust m p-values: the ith smallest becomes the largest (m − j + 1) × p(j) for j ≤ i, and at most 1.

    NaN marks a blocked test, which ranks last and still counts in m. Source: Holm (1979), "A simple sequentially
    rejective multiple test procedure".

    >>> holm(np.array([0.02, np.nan, 0.01]))
    array([0.04,  nan, 0.03])
    """
    order = np.argsort(p_values)
    adjusted = np.empty_like(p_values)
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return adjusted
