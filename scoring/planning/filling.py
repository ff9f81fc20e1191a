"""How long a study must run before every stratum has the pairs and blocks that its tests need."""

from dataclasses import dataclass

import numpy as np

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.study.outcomes import grid_of
from ledger.study.rows import Floats, Ints

from ..core.methods import method_of
from ..core.observations import Observations
from .rehearsal import on_past_prices

USUAL_RARITY = 11  # Without past closes, guess cautiously that the rarest stratum holds one origin in this many.


@dataclass(frozen=True)
class StrataFill:
    origins_needed: Floats  # by a study that started at each block of the past; infinite if a stratum never occurs
    origins_seen: int
    shares: dict[str, float]  # of those origins, in each stratum

    @property
    def rarest(self) -> str:
        return min(self.shares, key=self.shares.__getitem__)

    def days(self, share: float) -> int | None:
        """Return the days in which that share of starts has filled every stratum, or None if they never do."""
        origins = float(np.quantile(self.origins_needed, share, method="higher"))
        return -(-int(origins) // 24) if np.isfinite(origins) else None

    def chance(self, origins: int) -> float:
        """Return the share of starts that fill every stratum within this many origins."""
        return float((self.origins_needed <= origins).mean())


def filling(design: Design, closes: Closes) -> StrataFill | None:
    """Return how long the strata took to fill from each start in the past, or None if there are too few closes.

    The past is read as a loop, so that every start counts alike and an answer may be longer than the history.
    """
    past, settings = on_past_prices(design, closes), design.inference
    if not past or len(past.schedule) < settings.block_length:
        return None
    names, strata = scorable_strata(past, closes)
    minimums = settings.minimum_pairs, settings.minimum_blocks
    needs = zip(by_block(strata, settings.block_length), minimums, strict=True)
    waits = [_blocks_until(column, least) for counts, least in needs for column in counts.T]
    shares = dict(zip(names, strata.mean(axis=0).tolist(), strict=True))
    return StrataFill(np.max(waits, axis=0) * settings.block_length, len(strata), shares)


def scorable_strata(design: Design, closes: Closes) -> tuple[list[str], Ints]:
    """Return the strata's names, and an array by round and stratum with 1 where the round is in it and scorable.

    A round is scorable if it has an outcome at the horizon that has the fewest outcomes.
    """
    observed = Observations.of(grid_of(closes, design), design)
    known, origins = ~np.isnan(observed.values), observed.origins
    has_outcome = min((known[origins] & known[origins + h] for h in observed.horizons), key=np.sum)
    strata = method_of(design).strata(observed, design)
    return list(strata), np.asarray(np.column_stack([*strata.values()]) & has_outcome[:, None], np.int64)


def by_block(strata: Ints, length: int) -> tuple[Ints, Ints]:
    """Return two arrays by whole block and stratum: the number of pairs, and 1 if there are any."""
    pairs = np.diff(np.insert(strata.cumsum(axis=0), 0, 0, axis=0)[::length], axis=0)
    return pairs, np.minimum(pairs, 1)


def _blocks_until(counts: Ints, least: int) -> Floats:
    """Return, for each start, how many blocks it takes for the counts to add up to `least`."""
    running = np.concatenate([[0], counts.cumsum()])
    if not running[-1]:
        return np.full(len(counts), np.inf)
    loops, rest = np.divmod(running[:-1] + float(min(least, 2**52)) - 1, running[-1])
    return np.asarray(loops * len(counts) + np.searchsorted(running, rest + 1) - np.arange(len(counts)), float)
