"""Find the days that a live study needs for 80% power, under protocol versions 1 and 3, on real closes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import product

import numpy as np
from forecasters import STYLES, Contest
from simulation import (
    CANDIDATE,
    CHAMPION,
    Loop,
    World,
    live_design,
    options,
    print_head,
    print_row,
    whole_scales,
    world_of,
)

from ledger.entries.family import can_run, family_size
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.gates import StatisticGate, Statistics
from ledger.scoring.core.inference import batch_test, bound_tail
from ledger.scoring.core.losses import direction_loss
from ledger.scoring.core.moving_block import finding_gates
from ledger.scoring.core.observations import Observations
from ledger.scoring.core.paired import batch_edges
from ledger.scoring.core.strata import price_strata
from ledger.study.outcomes import grid_of
from ledger.study.rows import Flags, Floats

POWER = 0.8
LENGTHS = [round(30 * 2 ** (step / 2)) for step in range(13)]  # in days, up to the whole series
Study = tuple[slice, dict[str, Floats]]  # a window, and the forecasts of the candidate and the champion


class Version1:
    """The starting protocol of version 1, with all of its tests and strata, but without its bootstrap.

    A bootstrap can only take passes away. The scorer is slow, so it gets only the studies that Holm's factor decides.
    """

    def __init__(self, world: World) -> None:
        self._world, self._scorer = world, World(world.closes, replace(world.terms, replicates=1))
        self._design = design = world.design(slice(world.everything.start, world.hours))
        self._gates = [gate for gate in finding_gates(design) if isinstance(gate, StatisticGate)]
        self._family = family_size(design)
        predictions = Analysis(design, grid_of(world.closes, design), {}).predictions
        self._baselines = {name: each.forecast.point for name, each in predictions.items()}
        self._strata = cache(self._strata_of)

    def passes(self, study: Study) -> bool:
        (window, forecasts), design, start = study, self._design, self._world.everything.start
        outcomes, ours, is_sure = self._world.outcomes[window], forecasts[CANDIDATE], True
        for model in map(design.model_behind, design.comparators):
            part = slice(window.start - start, window.stop - start)
            theirs = forecasts[model] if model == CHAMPION else self._baselines[model][part]
            errors = [np.abs(each - outcomes) for each in (ours, theirs)]
            losses = {"point": errors, "primary": [each.mean(axis=1, keepdims=True) for each in errors]}
            if can_run("direction", model, None):
                deadband = design.rules.direction_deadband
                losses["direction"] = [direction_loss(each, outcomes, deadband) for each in (ours, theirs)]
            tests = {endpoint: self._tested(*pair) for endpoint, pair in losses.items()}
            if not all(np.all(gate.passes(tests[gate.endpoint])) for gate in self._gates if gate.endpoint in tests):
                return False
            is_sure &= bool(tests["primary"].p_adjusted[0] * self._family <= design.inference.alpha)
            is_sure = is_sure and all(self._fills(window, ~np.isnan(x + y)) for x, y in losses.values())
        return is_sure or is_eligible(self._scorer, study)

    def _tested(self, ours: Floats, theirs: Floats) -> Statistics:
        """Test all rounds, with the real bounds and a p-value that is not yet adjusted."""
        needs, paired = self._design.inference, ~np.isnan(ours + theirs)
        starts = batch_edges(len(ours), needs.block_length)[:-1]
        sums, counts = (np.add.reduceat(x, starts, dtype=float) for x in (np.where(paired, ours - theirs, 0), paired))
        pairs = counts.sum(axis=0)
        mean = sums.sum(axis=0) / pairs
        errors, tail = (sums - counts * mean) / pairs, bound_tail(needs.alpha, self._family)
        _, p_value, margin = batch_test(mean, errors, (counts > 0).sum(axis=0), tail)
        return Statistics(np.where(paired, theirs, 0).sum(axis=0) / pairs, mean, mean - margin, mean + margin, p_value)

    def _fills(self, window: slice, paired: Flags) -> bool:
        """Return whether each stratum has enough pairs. So many cannot fit in too few blocks."""
        pairs = self._strata(window.start, window.stop) @ paired.astype(np.float32)
        return bool(pairs.min() >= self._design.inference.minimum_pairs)

    def _strata_of(self, start: int, stop: int) -> Flags:
        design = self._world.design(slice(start, stop))
        return np.array([*price_strata(Observations.of(grid_of(self._world.closes, design), design), design).values()])


def is_eligible(world: World, study: Study) -> bool:
    return world.score(*study).candidates()[CANDIDATE].finding == ELIGIBLE


class Studies:
    """Random windows of one contest. At each length, every contest and both versions get the same windows."""

    def __init__(self, world: World, contest: Contest, runs: int, seed: int, scale_window: int | None = None) -> None:
        self._world, self._contest, self._runs, self._seed = world, contest, runs, seed
        self._scale_window = scale_window

    def under_version_1(self, version: Version1, days: int) -> float:
        return sum(map(version.passes, self.drawn(days))) / self._runs

    def under_version_3(self, days: int, *, looks: bool) -> float:
        return len(self.days_to_pass(days, looks=looks)) / self._runs

    def days_to_pass(self, days: int, *, looks: bool) -> list[float]:
        """Return the days of rounds that each eligible study read, under the starting protocol for prices."""
        design = live_design("prices", 24 * days, scale_window=self._scale_window)
        inference = design.inference._replace(replicates=self._world.terms.replicates)
        design = replace(design, inference=inference, looks=design.looks[0 if looks else -1 :])
        judged = (self._world.judge(window, design, forecasts) for window, forecasts in self.drawn(days))
        return [each.decided_after / 24 for each in judged if each.finding == ELIGIBLE and each.decided_after]

    def drawn(self, days: int) -> Iterator[Study]:
        windows, errors = np.random.default_rng([self._seed, days]).spawn(2)
        for _ in range(self._runs):
            window = self._world.window(24 * days, windows)
            yield window, self._contest.forecasts(window, errors)


def days_needed(power_at: Callable[[int], float], lengths: Sequence[int], guess: float) -> float:
    """Walk along the lengths from a guess to where the power crosses 80%, and interpolate, or stop at either end."""
    place = min(int(np.searchsorted(lengths, guess)), len(lengths) - 1)
    powers = {place: power_at(lengths[place])}
    step = -1 if powers[place] >= POWER else 1
    while 0 <= (place := place + step) < len(lengths):
        powers[place] = power_at(lengths[place])
        if (powers[place] >= POWER) == (step > 0):
            pair = sorted([place, place - step])
            return float(np.exp(np.interp(POWER, [powers[x] for x in pair], [np.log(lengths[x]) for x in pair])))
    return lengths[place - step]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=200, help="studies at each length")
    parser.add_argument("--checks", type=int, default=0, help="studies of each contest to give the whole scorer too")
    parser.add_argument("--scale-window", type=int, metavar="N", help="in place of the starting point's; 0 for none")
    parser.add_argument("--scaled-gain", action="store_true", help="under version 3, set each gain on its scaled loss")
    parser.add_argument("--version-1", type=int, nargs=8, metavar="DAYS", help="from an earlier run with these draws")
    given = parser.parse_args()
    world = Loop(world_of(given))
    version_1, least = Version1(world), live_design("prices", 1).evidence_limits.least_days
    accepted, scales = [days for days in LENGTHS if days >= least], whole_scales(world, given.scale_window)
    print_head(
        *("Style", "Gain", "As scored", "Version 1", "Version 3", "Ratio", "With looks", "Ratio"),
        *("Early passes", "Planned for 6%"),
    )
    found, checked, planned_for_less = [], [], dict[str, int]()
    for row, (gain, (place, name)) in enumerate(product((0.06, 0.12), enumerate(STYLES))):
        plain, contest = (
            Contest(world, STYLES[name], gain, np.random.default_rng([given.seed, place]), each)
            for each in (1, scales if given.scaled_gain else 1)
        )
        studies = Studies(world, contest, given.runs, given.seed, given.scale_window)
        once = days_needed(partial(studies.under_version_3, looks=False), accepted, 300)
        looking = days_needed(partial(studies.under_version_3, looks=True), accepted, once)
        power_at = partial(Studies(world, plain, given.runs, given.seed).under_version_1, version_1)
        first = given.version_1[row] if given.version_1 else days_needed(power_at, LENGTHS, 2 * once)
        found.append((first, once, looking))
        days = [f"{first:.0f}{'+' if first == LENGTHS[-1] else ''}", f"{once:.0f}", f"{first / once:.1f}"]
        days += [f"{looking:.0f}", f"{first / looking:.1f}"]
        for planned in (round(looking), planned_for_less.setdefault(name, round(looking))):
            passes = np.array(studies.days_to_pass(planned, looks=True))
            days.append(f"{(passes < planned).mean():.0%}, {np.median(passes):.0f} days")
        print_row([name, f"{gain:.0%}", f"{contest.gain(scales):.1%}", *days])
        sample = Studies(world, plain, given.checks, given.seed).drawn(round(first))
        checked += [(version_1.passes(each), is_eligible(world, each)) for each in sample]
    table = np.array(found)
    for what, ratios in (
        ("median of the ratios", np.median(table[:, :1] / table[:, 1:], axis=0)),
        ("ratio of the medians", np.median(table[:, 0]) / np.median(table[:, 1:], axis=0)),
    ):
        print(f"The {what} is {ratios[0]:.2f} with one look, and {ratios[1]:.2f} with looks.")
    if checked:
        print(f"The whole scorer of version 1 agreed on {sum(x == y for x, y in checked)} of {len(checked)} studies.")


if __name__ == "__main__":
    main()
