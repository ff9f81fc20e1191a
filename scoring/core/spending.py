"""Sharing an error rate among a study's looks, so that the early ones need overwhelming evidence.

Source: Lan and DeMets (1983), "Discrete sequential boundaries for clinical trials", whose first spending function
resembles the boundary of O'Brien and Fleming.
"""

import math
from functools import lru_cache

import numpy as np

_GRID = 1001  # odd, for Simpson's rule
_FAR = 9.0  # standard deviations
_NEGLIGIBLE = 1e-15


@lru_cache(maxsize=64)
def look_levels(level: float, looks: tuple[int, ...]) -> tuple[float, ...]:
    """Return the one-sided level at which to test after each number of rounds, to three significant digits.

    With those, a Brownian motion has crossed by the share t of the rounds with probability 2Φ(Φ⁻¹(level / 2) / √t),
    which is `level` at the end. No look's level is under 10⁻¹⁵.

    >>> look_levels(0.025, (50, 75, 100))
    (0.00153, 0.00916, 0.022)
    """
    from scipy.special import ndtr, ndtri  # slow to import

    levels, before, spent = [], 0.0, 0.0
    places, masses = np.zeros(1), np.ones(1)  # of the paths that have not crossed
    for share in (rounds / looks[-1] for rounds in looks):
        allowed, step = 2 * ndtr(ndtri(level / 2) / math.sqrt(share)), math.sqrt(share - before)
        low, high = -_FAR, -float(ndtri(_NEGLIGIBLE))
        for _ in range(50):
            middle = (low + high) / 2
            crossing = (masses * ndtr((places - middle * math.sqrt(share)) / step)).sum()
            low, high = (middle, high) if crossing > allowed - spent else (low, middle)
        levels.append(float(f"{ndtr(-high):.3g}"))
        grid = np.linspace(-_FAR, high, _GRID) * math.sqrt(share)
        density = (np.exp(-0.5 * ((grid[:, None] - places) / step) ** 2) * masses).sum(axis=1)
        simpson = np.r_[1, np.tile([4, 2], _GRID // 2)[:-1], 1] * (grid[1] - grid[0]) / 3
        places, masses, before, spent = grid, density * simpson / (step * math.sqrt(math.tau)), share, allowed
    return tuple(levels)
