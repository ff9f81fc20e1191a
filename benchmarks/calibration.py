"""How often a family of tests rejects anything, when every one of its null hypotheses is true.

Four candidates and a champion, the only comparator, are drawn alike and apart from the prices. So each of the 812
differences has a mean of exactly 0, on any window. Tests against a baseline would not: noise loses to persistence.
"""

from dataclasses import replace

import numpy as np
from simulation import CHAMPION, World, drifting_noise, options, print_head, print_row, rate, world_of

from ledger.entries import terms
from ledger.entries.family import family_size
from ledger.scoring import Comparison
from ledger.scoring.core.inference import holm

MODELS = (CHAMPION, "a", "b", "c", "d")
NOISE = 0.3  # of a forecast, as a share of an outcome's usual size
_SCREENING_REPLICATES = 100


def null_tests(world: World, persistence: float, origins: int, seed: list[int]) -> list[Comparison]:
    random = np.random.default_rng(seed)
    window = world.window(origins, random)
    spread = NOISE * world.spread[window]
    forecasts = {model: spread * drifting_noise(spread.shape, persistence, random) for model in MODELS}
    return world.score(window, forecasts).tests


def rule_rejects(tests: list[Comparison], alpha: float) -> bool:
    return any(test.p_holm is not None and test.p_holm <= alpha for test in tests)


def percentile_rejects(tests: list[Comparison], alpha: float) -> bool:
    return bool((holm(np.array([test.p_percentile for test in tests], float)) <= alpha).any())


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--origins", nargs="+", type=int, default=[720, 2160, 8760], help="the lengths")
    parser.add_argument("--persistence", nargs="+", type=float, default=[0.8, 0.98], help="of the errors, hourly")
    parser.add_argument("--runs", type=int, default=800, help="families in each cell, for the product's rule")
    parser.add_argument("--percentile-runs", type=int, default=50, help="and for the percentile alone")
    given = parser.parse_args()
    usual = world_of(given)
    world = World(usual.closes, replace(usual.terms, comparators=(terms.CHAMPION,)))
    # Holm's first rejection needs every replicate on one side of 0, and so the first hundred too. A family that
    # rejects nothing with those needs no more. That holds while one stray replicate is enough to stop a rejection.
    alpha, size = world.terms.alpha, family_size(world.design(world.everything, MODELS[1:]))
    screening = _SCREENING_REPLICATES if 2 / given.replicates > alpha / size else given.replicates
    screen = World(world.closes, replace(world.terms, replicates=min(screening, given.replicates)))

    print_head("p-value", "Persistence", *(f"{origins:,} origins" for origins in given.origins))
    for name, rejects, runs, stages in (
        ("Percentile alone", percentile_rejects, given.percentile_runs, [world]),
        ("The product's rule", rule_rejects, given.runs, [screen, world]),
    ):
        for persistence in given.persistence if runs > 0 else ():
            cells = []
            for origins in given.origins:
                seeds = ([given.seed, round(1000 * persistence), origins, run] for run in range(runs))
                count = sum(
                    all(rejects(null_tests(stage, persistence, origins, seed), alpha) for stage in stages)
                    for seed in seeds
                )
                cells.append(rate(count, runs, digits=1))
            print_row([name, f"{persistence:.2f}", *cells])


if __name__ == "__main__":
    main()
