"""The paired tests of one endpoint between two models, at every horizon and in every stratum at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ledger.entries.design import Inference
from ledger.study.rows import Column, Flags, Floats

from .bootstrap import Draws
from .inference import bound_tail, infer

Table = dict[str, Floats]  # each statistic by horizon and stratum; NaN where it is undefined
_EXACT_BELOW = 2.0**20  # half of the largest sum of rounded losses that a double holds exactly
_COUNTS = ("pairs", "blocks", "batches")
_MEANS = ("candidate_mean", "comparator_mean", "difference")


@dataclass(frozen=True)
class _Pairs:
    """The counts that depend only on which keys are paired. Many endpoints and models share them."""

    counts: Table
    blocked: Flags
    by_batch: Floats
    by_replicate: Floats | None


def batch_edges(origins: int, block_length: int) -> list[int]:
    """Return where the batches of n origins start and end. Each has L⌈√⌊n/L⌋ / 2⌉, but the last may be short.

    >>> batch_edges(150, 24)
    [0, 48, 96, 144, 150]
    """
    return [*range(0, origins, block_length * max(1, math.ceil(math.sqrt(origins // block_length) / 2))), origins]


class PairedTests:
    """Tests of the mean difference in loss, on the keys that both models have. `strata` has a row for each round."""

    def __init__(self, strata: Flags, method: str, settings: Inference, family_size: int) -> None:
        origins, length = len(strata), settings.block_length
        blocks = origins // length
        self._strata, self._settings = strata.astype(float), settings
        self._basis, self._from_basis = _basis_of(strata)
        self._tail = bound_tail(settings.alpha, family_size)
        self._block_edges = list(range(0, origins + 1, length))
        self._batch_edges = batch_edges(origins, length)
        self._draws = Draws(method, settings.seed, settings.replicates, origins, length) if blocks else None
        self._pairs = lru_cache(maxsize=16)(self._count_pairs)

    def compare(self, candidate: Floats, comparator: Floats, *, with_primary: bool) -> Table:
        """Test two models' losses, given by round and horizon, and return each statistic by horizon and stratum.

        `with_primary` adds a last row for the primary test, which is that of the mean over the horizons.
        """
        paired = ~np.isnan(candidate) & ~np.isnan(comparator)
        pairs = self._pairs(paired.tobytes())
        count = pairs.counts["pairs"]
        ours, theirs = np.where(paired, candidate, 0), np.where(paired, comparator, 0)
        running = self._running(ours - theirs)
        with np.errstate(invalid="ignore"):
            sums = [np.einsum("oh,os->hs", losses, self._strata) for losses in (ours, theirs)]
            table = pairs.counts | dict(zip(_MEANS, np.stack([*sums, running[-1]]) / count, strict=True))
            errors = (np.diff(running[self._batch_edges], axis=0) - pairs.by_batch * table["difference"]) / count
            replicates = np.full((1, *count.shape), np.nan)
            if pairs.by_replicate is not None:
                is_exact = np.abs(ours - theirs).max() * len(ours) < _EXACT_BELOW
                replicates = self._resample(running, is_exact=is_exact) / pairs.by_replicate
        blocked = pairs.blocked
        if with_primary:
            table = {name: _extend(rows, np.min if name in _COUNTS else np.mean, 0) for name, rows in table.items()}
            errors, replicates = _extend(errors, np.mean, 1), _extend(replicates, np.mean, 1)
            blocked = _extend(blocked, np.any, 0)
        runs = ~blocked & ~np.isnan(replicates).all(axis=0)
        inferred = infer(
            table["difference"][runs], errors[:, runs], table["batches"][runs], replicates[:, runs], self._tail
        )
        for name, values in inferred.items():
            table[name] = np.full(runs.shape, np.nan)
            table[name][runs] = values
        return table

    def _count_pairs(self, mask: bytes) -> _Pairs:
        running = self._running(np.frombuffer(mask, bool).reshape(len(self._strata), -1).astype(float))
        by_batch = np.diff(running[self._batch_edges], axis=0)
        pairs = running[-1].copy()
        blocks = (np.diff(running[self._block_edges], axis=0) > 0).sum(axis=0, dtype=float)
        batches = (by_batch > 0).sum(axis=0, dtype=float)
        blocked = (pairs < self._settings.minimum_pairs) | (blocks < self._settings.minimum_blocks) | (batches < 2)
        counts = dict(zip(_COUNTS, (pairs, blocks, batches), strict=True))
        return _Pairs(counts, blocked, by_batch, None if blocked.all() else self._resample(running))

    def _running(self, values: Floats) -> Floats:
        """Return running totals from zero over the rounds, by horizon and stratum."""
        running = np.zeros((len(values) + 1, values.shape[1], self._strata.shape[1]))
        np.multiply(values[:, :, None], self._strata[:, None, :], out=running[1:])
        return np.cumsum(running, axis=0, out=running)

    def _resample(self, running: Floats, *, is_exact: bool = True) -> Floats:
        """Return each replicate's totals. Only if sums are exact can some strata be derived from the others."""
        assert self._draws, "without a whole block, every test is blocked"
        chosen = running.take(self._basis, axis=2) if is_exact else running
        totals = self._draws.totals(chosen.reshape(len(chosen), -1)).reshape(-1, *chosen.shape[1:])
        return np.asarray(totals @ self._from_basis) if is_exact else totals


def _basis_of(strata: Flags) -> tuple[list[int], Floats]:
    """Return the strata that need resampling, and the weights that give every stratum from those.

    For example, the third regime is `all` less the other two.

    >>> _basis_of(np.array([[1, 1, 0], [1, 0, 1]], bool))
    ([0, 1], array([[ 1.,  0.,  1.],
           [ 0.,  1., -1.]]))
    """
    patterns = strata[np.unique(strata @ (1 << np.arange(strata.shape[1])), return_index=True)[1]].astype(float)
    basis, weights = [0], np.eye(strata.shape[1])
    for column in range(1, strata.shape[1]):
        whole = np.rint(np.linalg.lstsq(patterns[:, basis], patterns[:, column])[0]) + 0.0
        if (patterns[:, basis] @ whole == patterns[:, column]).all():
            weights[basis, column] = whole
        else:
            basis.append(column)
    return basis, weights[basis]


def _extend(values: Column, combine: Callable[..., Column], axis: int) -> Column:
    return np.concatenate([values, combine(values, axis=axis, keepdims=True)], axis=axis)
