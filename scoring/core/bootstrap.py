"""The moving-block bootstrap. Every test of a study shares one set of draws.

A replicate joins ⌊n/L⌋ blocks of L consecutive rounds, drawn with replacement from all n − L + 1.
Source: Künsch (1989), "The jackknife and the bootstrap for general stationary observations".
"""

from hashlib import shake_256

import numpy as np
from numpy.typing import NDArray

from ledger.study.rows import Column, Floats

_MANY_BLOCKS = 1000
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
    """Which replicates draw each block, as sparse matrices of a few replicates each."""

    def __init__(self, method: str, seed: int, replicates: int, origins: int, block_length: int) -> None:
        from scipy.sparse import csr_array  # slow to import

        self._length, blocks = block_length, origins // block_length
        # In a long study a draw is kept in one byte, though SciPy needs four whenever it is used.
        step, kept_as = (256, np.uint8) if blocks > _MANY_BLOCKS else (_REPLICATES_AT_ONCE, np.int32)
        self._ones = {each: np.ones(min(step, replicates) * blocks, each) for each in "fd"}
        self._parts: list[tuple[int, Column, Column]] = []
        for first in range(0, replicates, step):
            starts = block_starts(method, seed, range(first, min(first + step, replicates)), origins, block_length)
            row_ends = np.arange(len(starts) + 1, dtype=np.int32) * blocks
            shape = (len(starts), origins - block_length + 1)
            by_block = csr_array((np.ones(starts.size, np.int8), starts.ravel(), row_ends), shape=shape).tocsc()
            self._parts.append((len(starts), by_block.indices.astype(kept_as, copy=False), by_block.indptr))

    def totals(self, running: Floats) -> Floats:
        """Return each replicate's total of each column, given their running totals from zero, which it spoils."""
        from scipy.sparse import csc_array

        ones, flat, lag = self._ones[running.dtype.char], running.ravel(), self._length * running.shape[1]
        block_sums = np.subtract(flat[lag:], flat[:-lag], out=flat[:-lag]).reshape(-1, running.shape[1])
        matrices = (
            csc_array((ones[: len(drawn_by)], np.asarray(drawn_by, np.int32), ends), shape=(count, len(block_sums)))
            for count, drawn_by, ends in self._parts
        )
        if 2 * len(used := np.flatnonzero(block_sums.any(axis=1))) < len(block_sums):
            return np.concatenate([matrix[:, used] @ block_sums[used] for matrix in matrices])
        return np.concatenate([matrix @ block_sums for matrix in matrices])
