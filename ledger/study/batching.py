"""How `every-gate/v1` splits a study into batches, and how many rounds it needs. Published verdicts rest on this.

A batch is a run of whole rounds, with all their series. The tests take batches to be nearly independent.
"""

import math
from itertools import pairwise
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.study.rows import Ints
from ledger.times import DAY

LEAST_BATCHES = 6
_MOST_BATCHES = 32
_LEAST_SERIES = 10
_BETS_IN_A_BATCH = 4
_MISSES_NEEDED = 4  # outcomes that are expected beyond a typical quantile
_USUAL_FLOOR, LEAST_FLOOR = 0.03, 0.01


class Batches(NamedTuple):
    """Where each batch starts, and where the last ends. The edges count rounds, or series if `of_series`."""

    edges: tuple[int, ...]
    of_series: bool = False

    @property
    def size(self) -> int:
        """The number of batches."""
        return len(self.edges) - 1


class Runs(NamedTuple):
    """How many rounds in a row can be under way at once, and how many may share their luck."""

    span: int
    longest: int


def batches_of(design: Design, rounds: int | None = None) -> Batches:
    """Return the batches of a study's first so many rounds, or of all.

    Where the rounds give too few and there are many series, the series are split instead, which is never confirmatory.
    """
    rounds = len(design.schedule) if rounds is None else rounds
    most, series = rounds // batch_length(design), len(design.keys.series)
    if most < LEAST_BATCHES and series >= _LEAST_SERIES:
        return Batches(_even_edges(series, min(series, _MOST_BATCHES)), of_series=True)
    return Batches(_even_edges(rounds, min(max(most, 1), _MOST_BATCHES)))


def batch_length(design: Design) -> int:
    """Return the fewest rounds in a batch: the protocol's block length, or the longest horizon if that is longer."""
    return max(design.inference.block_length, longest_span(design))


def longest_span(design: Design) -> int:
    """Return the most rounds that can be under way at once."""
    return _rounds_spanned(design, max(design.horizons))


def runs_of(design: Design, rounds: int) -> Runs:
    """Errors can outlast the horizons. A team needs several bets in each batch to make the batches come out alike."""
    span = longest_span(design)
    return Runs(span, max(span, rounds // (_BETS_IN_A_BATCH * batches_of(design, rounds).size)))


def rounds_for_batches(design: Design) -> int:
    """Return the fewest rounds that give enough batches."""
    return max(LEAST_BATCHES, design.inference.minimum_blocks) * batch_length(design)


def lucky_bets(design: Design) -> int:
    """Return the most fair bets that some candidate wins in a row at least as often as the tests may be wrong."""
    return math.floor(round(math.log2(2 * len(design.candidates) / design.inference.alpha), 9))


def rounds_for_bets(design: Design) -> int:
    """Return the fewest rounds that a lucky streak cannot fill."""
    return lucky_bets(design) * _rounds_spanned(design, min(design.horizons)) + 1


def least_rounds(design: Design) -> int:
    """Return the fewest rounds in which the tests hold their level, and can pass."""
    return max(rounds_for_batches(design), rounds_for_bets(design), rounds_for_quantiles(design))


def rounds_for_quantiles(design: Design) -> int:
    """Return the fewest rounds in which outcomes fall beyond the primary loss's quantiles often enough.

    A band that is too narrow wins every round until it is missed. The longest horizon can hold most of the loss, so it
    must expect a miss too. Under a low floor, a team needs a narrow band in only a few of the rounds.
    """
    if design.needs_point:
        return 0
    rounds = rounds_to_a_miss(design.loss, design.levels) * max(_USUAL_FLOOR / max(design.effect_floor, LEAST_FLOOR), 1)
    rounds *= unevenness(design)
    shortest, longest = (_rounds_spanned(design, design.horizons[end]) for end in (0, -1))
    return max(math.ceil(round(_MISSES_NEEDED * rounds, 6)) * shortest, math.ceil(round(rounds * longest, 6)))


def rounds_to_test_a_band(design: Design) -> int:
    """Return about how many rounds one series needs to test a band that is narrower on both sides."""
    return math.ceil(
        NormalDist().inv_cdf(design.inference.alpha / 2) ** 2 * longest_span(design) / (2 * design.levels[0])
    )


def unevenness(design: Design) -> float:
    """Return how many times the mean round's loss the farthest-reaching round has, on a random walk."""
    if not (reach := design.keys.reach):
        return 1
    rounds, horizons = np.arange(len(design.schedule)), np.array(design.horizons)
    planned = horizons.searchsorted(reach.at(rounds) - design.schedule.origin(rounds), "right")
    sizes = np.append(0, np.sqrt(horizons).cumsum())[planned]
    return float(sizes.max() / sizes.mean()) if sizes.any() else 1


def rounds_to_a_miss(loss: str, levels: tuple[float, ...]) -> float:
    """Return how many outcomes it takes for one to fall beyond a typical one of a loss's quantiles.

    Each level counts by its share of the loss of a true forecast of a normal outcome.
    """
    levels, normal = levels[:1] if loss == "interval_score" else levels, NormalDist()
    shares = [normal.pdf(normal.inv_cdf(level)) for level in levels]
    return sum(s / min(level, 1 - level) for s, level in zip(shares, levels, strict=True)) / sum(shares)


def days_per_round(design: Design) -> float:
    """Return the mean time from one of a study's origins to the next, in days."""
    schedule = design.schedule
    first, last = (design.calendar.instant(schedule.origins[end]) for end in (0, -1))
    usual = design.calendar.step * getattr(schedule.origins, "step", 1)
    return ((last - first) / (len(schedule) - 1) if last > first else usual) / DAY


def deciding_looks(design: Design) -> tuple[int, ...]:
    """Return the rounds at each look that can decide. An early one too short to be confirmatory is passed over."""
    least = least_rounds(design)
    # Levels cannot be integrated accurately over a shorter step.
    early = (n for n, later in pairwise(design.looks) if n >= least and later - n >= len(design.schedule) / 1000)
    timely = (
        n for n in early if design.exploratory or (design.lasts_long_enough(n) and not comes_in_bursts(design, n))
    )
    return (*timely, len(design.schedule))


def comes_in_bursts(design: Design, rounds: int) -> bool:
    """Return whether some batch starts in under half the time that it would in the shortest confirmatory study."""
    batches = batches_of(design, rounds)
    if batches.of_series:
        return False
    starts = design.calendar.instant(design.schedule.origin(np.array(batches.edges[:-1])))
    return bool((2 * batches.size * np.diff(starts) < design.evidence_limits.least_days * DAY).any())


def _rounds_spanned(design: Design, horizon: int) -> int:
    """Count the most rounds in a row that are forecast before the first one's target at a horizon is known."""
    keys = design.keys
    rounds: Ints = np.arange(len(keys.schedule))
    targets = keys.schedule.origin(rounds) + horizon
    if keys.reach:
        targets = np.minimum(targets, keys.reach.at(rounds))
    return max(int((np.searchsorted(keys.last_known(rounds), targets) - rounds).max()), 1)


def _even_edges(items: int, parts: int) -> tuple[int, ...]:
    return tuple(items * part // parts for part in range(parts + 1))
