"""Whether doubles can score a study. Rounding and the cap on a loss can each make a worse forecast look better."""

import numpy as np

from ledger.study.batching import deciding_looks

from .analysis import Analysis
from .losses import loss_of

_LARGEST, _LEAST_SCALE = 1e25, 1e-20
_LEAST_SHARE = 1e-11  # of an outcome
_LEAST_ERROR, _LEAST_RETURN = 1e-50, 1e-7  # the hourly method rounds its losses to 2⁻³²


def is_beyond_doubles(analysis: Analysis) -> bool:
    """Return whether an ordinary error could reach the cap, or a comparator errs by little more than rounding does."""
    design, sizes = analysis.design, np.abs(analysis.outcomes).reshape(analysis.design.keys.cube)
    scales = analysis.scales if design.target.is_scaled else np.ones(1)
    if (sizes > _LARGEST).any() or ((scales < _LEAST_SCALE) | (scales > _LARGEST)).any():
        return True
    if design.target.is_event:
        return False
    errors = _LEAST_SHARE * sizes + (_LEAST_RETURN if design.target.transform == "log_return" else _LEAST_ERROR)
    least = errors ** loss_of(design).degree * analysis.series_factors[..., None]
    last_rounds = np.array(deciding_looks(design) if design.by_round else [len(sizes)]) - 1
    for losses in map(analysis.weighted_loss, map(design.model_behind, design.comparators)):
        found, needed = (np.nansum(x, axis=1).cumsum(axis=0)[last_rounds] for x in (losses, least * ~np.isnan(losses)))
        if (found < needed)[found.any(axis=1)].any():  # a look at which it has lost nothing can pass nobody
            return True
    return False
