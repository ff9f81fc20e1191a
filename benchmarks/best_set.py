"""How often the leaderboard's 90% best set holds the truly best model, through `scoring.compare`.

The models share each round's difficulty, and their errors are skewed and drift from round to round. The hardest case is
that in which all are equally good, since then the set should hold every one.
"""

import argparse

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

from ledger import scoring

# Rounds, series, horizons, models, and how much of an error carries over to the next round.
DESIGNS = [(27, 1, 4, 20, 0.5), (120, 3, 1, 5, 0.5), (365, 1, 1, 10, 0.8), (1, 200, 3, 5, 0.0)]


def contest(design: tuple[int, int, int, int, float], sizes: np.ndarray, random: np.random.Generator) -> pa.Table:
    rounds, series, horizons, models, carried = design
    round_, place, horizon = np.indices((rounds, series, horizons)).reshape(3, -1)
    shocks = random.standard_t(5, (models, rounds + 20, series, horizons))
    errors = lfilter([1], [1, -carried], shocks, axis=1)[:, 20:] * random.lognormal(0, 0.5, (rounds, series, 1))
    outcomes = random.normal(0, 100, (rounds + horizons + 1, series))[round_ + horizon + 1, place]
    origins = np.datetime64("2020-01-01") + round_
    keys = {"unique_id": place.astype(str), "ds": origins + horizon + 1, "cutoff": origins, "y": outcomes}
    return pa.table(keys | {f"m{n}": outcomes + size * errors[n].ravel() for n, size in enumerate(sizes)})


def best_set(table: pa.Table) -> set[str]:
    return {row.model for row in scoring.compare(table).leaderboard if row.in_best_set and row.role == "candidate"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    print("| Rounds × series × horizons | Models | Best by 1%, kept | All equal, all kept | Twice the error, dropped |")
    print("|---|--:|--:|--:|--:|")
    for design in DESIGNS:
        random, models, found = np.random.default_rng([given.seed, *design[:4]]), design[3], []
        for _ in range(given.runs):
            equal, ahead, behind = (
                best_set(contest(design, np.r_[first, np.ones(models - 1)], random)) for first in (1, 0.99, 2)
            )
            found.append(("m0" in ahead, len(equal) == models, "m0" not in behind))
        shares = " | ".join(f"{share:.1%}" for share in np.mean(found, axis=0))
        print(f"| {' × '.join(map(str, design[:3]))} | {models} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
