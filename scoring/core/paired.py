"""The paired tests of one endpoint between two models, at every horizon and in every stratum at once."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Inference
from ledger.study.rows import Column, Flags, Floats

from .bootstrap import Draws
from .inference import bound_tail, infer
from .losses import rounded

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


class _Sums(NamedTuple):
    """Sums of some values, with last axes of horizon and stratum."""

    total: Floats
    by_batch: Floats
    by_replicate: Floats


class Shared:
    """One model's losses less a common yardstick's, whose sums serve every pair that the model is in.

    Sums of rounded losses are exact, so a pair's are the difference of its models', to the last bit. A family then
    needs one resampling for each model, and not for each pair.
    """

    def __init__(self, losses: Floats, yardstick: Floats) -> None:
        self.losses, self.yardstick = losses, yardstick
        self.is_exact = _sums_exactly(_less(losses, yardstick))
        self.sums: _Sums | None = None


def _less(ours: Floats, theirs: Floats) -> Floats:
    """Subtract, with 0 in place of NaN."""
    difference = np.where(np.isnan(ours), 0, ours)
    return np.asarray(np.subtract(difference, theirs, out=difference, where=~np.isnan(theirs)))


def _sums_exactly(values: Floats) -> bool:
    """Return whether a few sums of these values can be added up with no rounding."""
    return bool(4 * np.abs(values).max() * len(values) < _EXACT_BELOW and (rounded(values) == values).all())


def batch_edges(origins: int, block_length: int) -> list[int]:
    """Return where the batches of n origins start and end. Each has L⌈√⌊n/L⌋ / 2⌉, but the last may be short.

    >>> batch_edges(150, 24)
    [0, 48, 96, 144, 150]
    """
    return [*range(0, origins, block_length * max(1, math.ceil(math.sqrt(origins // block_length) / 2))), origins]


class PairedTests:
    """Tests of the mean difference in loss, on the keys that both models have. `strata` has a row for each round."""

    def __init__(self, strata: Flags, method: str, settings: Inference, family_size: int) -> None:
        self._tail = bound_tail(settings.alpha, family_size)
        self._totals = _Totals(strata, method, settings)
        self._pairs = lru_cache(maxsize=8)(self._totals.count_pairs)

    def compare(
        self, candidate: Floats, comparator: Floats, *, with_primary: bool, shared: tuple[Shared, Shared] | None = None
    ) -> Table:
        """Test two models' losses, given by round and horizon, and return each statistic by horizon and stratum.

        `with_primary` adds a last row for the primary test, which is that of the mean over the horizons. `shared`
        only saves time.
        """
        paired = ~np.isnan(candidate) & ~np.isnan(comparator)
        pairs = self._pairs(paired.tobytes())
        count = pairs.counts["pairs"]
        differences = np.where(paired, candidate - comparator, 0)
        found = self._totals.difference(differences, shared, resampled=pairs.by_replicate is not None)
        with np.errstate(invalid="ignore"):
            sums = [self._totals.total(np.where(paired, losses, 0)) for losses in (candidate, comparator)]
            table = pairs.counts | dict(zip(_MEANS, np.stack([*sums, found.total]) / count, strict=True))
            errors = (found.by_batch - pairs.by_batch * table["difference"]) / count
            replicates = found.by_replicate / (np.nan if pairs.by_replicate is None else pairs.by_replicate)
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


class _Totals:
    """Sums values that are given by round and horizon: in each stratum, batch and replicate."""

    def __init__(self, strata: Flags, method: str, settings: Inference) -> None:
        origins, length = len(strata), settings.block_length
        blocks = origins // length
        self._strata, self._settings = strata.astype(float), settings
        basis, self._from_basis = _basis_of(strata)
        self._basis = self._strata.take(basis, axis=1)
        self._block_edges = list(range(0, origins + 1, length))
        self._batch_edges = batch_edges(origins, length)
        self._draws = Draws(method, settings.seed, settings.replicates, origins, length) if blocks else None

    def total(self, values: Floats) -> Floats:
        # Only if the order of a sum does not matter may a BLAS library choose it.
        return np.asarray(
            values.T @ self._strata if _sums_exactly(values) else np.einsum("oh,os->hs", values, self._strata)
        )

    def difference(self, values: Floats, shared: tuple[Shared, Shared] | None, *, resampled: bool) -> _Sums:
        """Return the sums of a pair's differences. They are those of its models, but for the keys that only one has."""
        if resampled and shared and all(each.is_exact for each in shared):
            rest = values - _less(shared[0].losses, shared[1].losses)
            rounds = np.unique(np.flatnonzero(rest) // values.shape[1] // self._settings.block_length)
            if 4 * len(rounds) < len(self._block_edges) and (not len(rounds) or _sums_exactly(rest)):
                for each in shared:
                    each.sums = each.sums or self._sums(_less(each.losses, each.yardstick))
                parts = zip(shared[0].sums or (), shared[1].sums or (), self._sums(rest), strict=True)
                return _Sums(*(ours - theirs + others for ours, theirs, others in parts))
        return self._sums(values, resampled=resampled)

    def _sums(self, values: Floats, *, resampled: bool = True) -> _Sums:
        nothing = np.zeros((1, values.shape[1], self._strata.shape[1]))
        if not values.any():
            return _Sums(nothing[0], nothing, nothing)
        running, by_stratum = self._running(values)
        total, by_batch = by_stratum(running[-1]), by_stratum(np.diff(running[self._batch_edges], axis=0))
        return _Sums(total, by_batch, by_stratum(self._resample(running)) if resampled else nothing)

    def count_pairs(self, mask: bytes) -> _Pairs:
        running, by_stratum = self._running(np.frombuffer(mask, bool).reshape(len(self._strata), -1).astype(float))
        by_batch = by_stratum(np.diff(running[self._batch_edges], axis=0))
        pairs = by_stratum(running[-1])
        blocks = (by_stratum(np.diff(running[self._block_edges], axis=0)) > 0).sum(axis=0, dtype=float)
        batches = (by_batch > 0).sum(axis=0, dtype=float)
        blocked = (pairs < self._settings.minimum_pairs) | (blocks < self._settings.minimum_blocks) | (batches < 2)
        counts = dict(zip(_COUNTS, (pairs, blocks, batches), strict=True))
        by_replicate = None if blocked.all() else by_stratum(self._resample(running)).astype(running.dtype)
        return _Pairs(counts, blocked, by_batch, by_replicate)

    def _running(self, values: Floats) -> tuple[Floats, Callable[[Floats], Floats]]:
        """Return running totals from zero, by round, horizon and some strata, and what gives sums in all from those.

        Only if sums are exact can some strata be derived from the others.
        """
        is_exact = np.abs(values).max() * len(values) < _EXACT_BELOW
        are_counts = (np.sign(values) == values).all()  # single precision holds their sums, and is twice as quick
        strata = self._basis if is_exact else self._strata
        running = np.zeros((len(values) + 1, values.shape[1], strata.shape[1]), "f4" if are_counts else "f8")
        np.einsum("oh,os->ohs", values, strata, out=running[1:], casting="same_kind")
        return np.cumsum(running, axis=0, out=running), self._derived if is_exact else partial(np.array, dtype=float)

    def _derived(self, sums: Floats) -> Floats:
        """Return sums in every stratum, given those in the basis on the last axis."""
        return (sums.reshape(-1, sums.shape[-1]) @ self._from_basis).reshape(*sums.shape[:-1], self._strata.shape[1])

    def _resample(self, running: Floats) -> Floats:
        """Return each replicate's totals. The running totals are spoilt."""
        assert self._draws, "without a whole block, every test is blocked"
        return self._draws.totals(running.reshape(len(running), -1)).reshape(-1, *running.shape[1:])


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
