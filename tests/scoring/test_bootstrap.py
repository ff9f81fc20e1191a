"""The draws that every test shares."""

import numpy as np

from ledger.entries.terms import MOVING_BLOCK_V1
from ledger.scoring.core.bootstrap import Draws, block_starts


def test_draws_too_many_to_hold_at_once_still_follow_their_replicates_numbers():
    origins, length, replicates = 6_001, 2, 400
    values = np.random.default_rng(0).integers(100, size=origins)
    running = np.concatenate([[0.0], values.cumsum()])[:, None]
    starts = block_starts(MOVING_BLOCK_V1, 3, range(replicates), origins, length)
    assert starts.size > 2**20
    totals = Draws(MOVING_BLOCK_V1, 3, replicates, origins, length).totals(running)
    assert totals[:, 0].tolist() == (values[starts] + values[starts + 1]).sum(axis=1).tolist()


def test_a_block_can_start_wherever_it_fits_and_nowhere_else():
    assert set(block_starts(MOVING_BLOCK_V1, 1, range(100), origins=10, block_length=3).flat) == set(range(8))
