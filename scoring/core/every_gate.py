"""The method `every-gate/v1`, which protocol version 3 uses."""

from collections.abc import Mapping

import numpy as np

from ledger.entries.design import Design
from ledger.entries.terms_v3 import METHOD
from ledger.progress import Progress
from ledger.study.rows import Flags, Floats

from . import moving_block
from .comparisons import HolmFamily, Losses
from .losses import LARGEST_LOSS, Forecast, loss_of
from .methods import Method, register_method
from .naive import naive_forecasts
from .paired import batch_edges


def endpoint_losses(forecast: Forecast, outcomes: Floats, design: Design) -> dict[str, Floats]:
    with np.errstate(over="ignore"):
        return {"point": np.minimum(loss_of(design).function(forecast, outcomes), LARGEST_LOSS)}


# SCAFFOLD: the tests and gates below are placeholders, to be replaced before this branch lands.
def _scaffold(
    design: Design, strata: Mapping[str, Flags], losses: Mapping[str, Losses], progress: Progress
) -> HolmFamily:
    from dataclasses import replace

    pooled = {
        m: dict.fromkeys(("point", "direction"), x["point"].reshape(design.keys.cube).mean(axis=1))
        for m, x in losses.items()
    }
    return HolmFamily(replace(design, levels=()), strata, pooled, progress)


EVERY_GATE = register_method(
    Method(
        name=METHOD,
        baselines=naive_forecasts,
        strata=lambda observed, design: {"all": np.ones(len(design.schedule), bool)},
        losses=endpoint_losses,
        tests=_scaffold,
        can_run=lambda endpoint, model, horizon: endpoint != "direction",
        batch_edges=batch_edges,
        finding_gates=moving_block.finding_gates,
        evidence_gates=moving_block.evidence_gates,
    )
)
