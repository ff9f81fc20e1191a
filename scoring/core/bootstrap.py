"""The moving-block bootstrap. Every test of a study shares one set of draws.

A replicate joins ⌊n/L⌋ blocks of L consecutive rounds, drawn with replacement from all n − L + 1.
Source: Künsch (1989), "The jackknife and the bootstrap for general stationary observations".
"""

from hashlib import shake_256

import numpy as np
from numpy.typing import NDArray

from ledger.study.rows import Floats

_DRAWS_AT_ONCE = 1 << 22
_REPLICATES_AT_ONCE = 1000  # their totals stay in the cache while each block is added to those that drew it


def block_starts(method: str, seed: int, replicates: range, origins: int, block_length: int) -> NDArray[np.int32]:
    """Return each replicate's ⌊n/L⌋ starts. They are read from SHAKE-256, so that no library's stream matters.

    >>> block_starts("moving-block/v1", 7, range(2), origins=10, block_length=3)
    array([[1, 4, 5],
           [2, 4, 1]], dtype=int32)
    """
    blocks = origins // block_length
    stream = b"".join([shake_256(f"{method} {seed} {b}".encode()).digest(4 * blocks) for b in replicates])
    starts = np.frombuffer(stream, "<u4") % np.uint32(origins - block_length + 1)
    return np.asarray(starts, np.int32).reshape(len(replicates), blocks)


class Draws:
    """How often each replicate draws each block, as sparse matrices."""

    def __init__(self, method: str, seed: int, replicates: int, origins: int, block_length: int) -> None:
        from scipy.sparse import csc_array, csr_array  # slow to import

        blocks = origins // block_length
        self._length = block_length
        self._matrices: dict[str, list[csc_array]] = {"f": [], "d": []}  # in single and in double precision
        step = min(max(1, _DRAWS_AT_ONCE // blocks), _REPLICATES_AT_ONCE)
        ones = [
            np.ones(min(step, replicates) * blocks, each) for each in self._matrices
        ]  # shared, so a draw costs four bytes
        for first in range(0, replicates, step):
            starts = block_starts(method, seed, range(first, min(first + step, replicates)), origins, block_length)
            row_ends = np.arange(len(starts) + 1, dtype=np.int32) * blocks
            shape = (len(starts), origins - block_length + 1)
            by_block = csr_array((np.ones(starts.size, np.int8), starts.ravel(), row_ends), shape=shape).tocsc()
            for matrices, data in zip(self._matrices.values(), ones, strict=True):
                matrices.append(csc_array((data[: starts.size], by_block.indices, by_block.indptr), shape=shape))

    def totals(self, running: Floats) -> Floats:
        """Return each replicate's total of each column, given the columns' running totals from zero."""
        block_sums = running[self._length :] - running[: -self._length]
        matrices, used = self._matrices[running.dtype.char], np.flatnonzero(block_sums.any(axis=1))
        if 2 * len(used) < len(block_sums):
            return np.concatenate([matrix[:, used] @ block_sums[used] for matrix in matrices])
        return np.concatenate([matrix @ block_sums for matrix in matrices])
