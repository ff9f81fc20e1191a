"""A whole new method: no strata, and one gate, which asks a candidate to halve every comparator's loss."""

from dataclasses import replace

import numpy as np

from ledger.scoring.core.gates import StatisticGate
from ledger.scoring.core.methods import register_method
from ledger.scoring.core.moving_block import MOVING_BLOCK

HALVED = StatisticGate(
    name="loss_halved",
    on_failure="negative",
    endpoint="primary",
    passes=lambda test: test.difference <= -0.5 * test.mean,
    value=lambda test: test.share(-test.difference),
    must_be="at least",
    threshold=0.5,
)
register_method(
    replace(
        MOVING_BLOCK,
        name="half-or-nothing/v1",
        strata=lambda observed, design: {"all": np.ones(len(design.schedule), bool)},
        finding_gates=lambda design: [HALVED],
    )
)
