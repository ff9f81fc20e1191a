"""Find the days that a live study needs for 80% power, under protocol versions 1 and 3, on real closes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import product
from statistics import median

import numpy as np
from forecasters import STYLES, Contest
from simulation import CANDIDATE, CHAMPION, Loop, World, live_design, options, print_head, print_row, world_of

from ledger.entries.design import Design
from ledger.entries.family import can_run, family_size
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.every_gate import decide
from ledger.scoring.core.gates import StatisticGate, Statistics
from ledger.scoring.core.inference import batch_test, bound_tail
from ledger.scoring.core.look_tests import ModelLosses, StudyLosses
from ledger.scoring.core.losses import direction_loss
from ledger.scoring.core.moving_block import finding_gates
from ledger.scoring.core.paired import batch_edges
from ledger.study.outcomes import grid_of
from ledger.study.rows import Floats

POWER = 0.8
LENGTHS = [round(30 * 2 ** (step / 2)) for step in range(13)]  # in days, up to the whole series


class Studies:
    """Random windows of one contest. Both versions have the four comparators of version 1's starting protocol."""

    def __init__(self, world: World, contest: Contest, baselines: Mapping[str, Floats], runs: int, seed: int) -> None:
        self._world, self._contest, self._baselines, self._runs, self._seed = world, contest, baselines, runs, seed
        self._first = world.design(world.everything)

    def under_version_1(self, days: int) -> float:
        """Return the power of its gates on the t-test alone. Each shortcut favours version 1.

        No bootstrap is run, no stratum can block, and Holm's factor is only half of the family.
        """
        design, tests = self._first, family_size(self._first)
        starts = batch_edges(24 * days, design.inference.block_length)[:-1]
        gates = [gate for gate in finding_gates(design) if isinstance(gate, StatisticGate)]

        def tested(ours: Floats, theirs: Floats) -> Statistics:
            paired = ~np.isnan(ours + theirs)
            sums, counts = (
                np.add.reduceat(x, starts, dtype=float) for x in (np.where(paired, ours - theirs, 0), paired)
            )
            pairs = counts.sum(axis=0)
            mean = sums.sum(axis=0) / pairs
            errors, tail = (sums - counts * mean) / pairs, bound_tail(design.inference.alpha, tests)
            _, p_value, margin = batch_test(mean, errors, (counts > 0).sum(axis=0), tail)
            size = np.where(paired, theirs, 0).sum(axis=0) / pairs
            return Statistics(size, mean, mean - margin, mean + margin, p_value * tests / 2)

        def passes(outcomes: Floats, ours: Floats, theirs: Floats, model: str) -> bool:
            errors = [np.abs(each - outcomes) for each in (ours, theirs)]
            found = {"point": tested(*errors), "primary": tested(*(x.mean(axis=1, keepdims=True) for x in errors))}
            if can_run("direction", model, None):
                deadband = design.rules.direction_deadband
                found["direction"] = tested(*(direction_loss(each, outcomes, deadband) for each in (ours, theirs)))
            return all(np.all(gate.passes(found[gate.endpoint])) for gate in gates if gate.endpoint in found)

        rivals = [*map(design.model_behind, design.comparators)]
        passed = (all(passes(y, by[CANDIDATE], by[each], each) for each in rivals) for y, by in self._drawn(days))
        return sum(passed) / self._runs

    def under_version_3(self, days: int, *, looks: bool = False) -> float:
        return len(self.days_to_pass(days, looks=looks)) / self._runs

    def days_to_pass(self, days: int, *, looks: bool) -> list[float]:
        """Return the days of rounds that each study read, of those that the real rule finds eligible."""
        design, found = self._third(days, looks), []
        for outcomes, forecasts in self._drawn(days):
            models = {name: ModelLosses(np.abs(each - outcomes)[:, None]) for name, each in forecasts.items()}
            judged = decide(design, StudyLosses(np.ones(design.keys.cube, bool), outcomes[:, None], models))[CANDIDATE]
            if judged.finding == ELIGIBLE and judged.decided_after:
                found.append(judged.decided_after / 24)
        return found

    def _third(self, days: int, looks: bool) -> Design:
        design = live_design("prices", 24 * days)
        inference = design.inference._replace(replicates=self._first.inference.replicates)
        rivals = ("champion", *self._baselines)
        return replace(design, comparators=rivals, inference=inference, looks=design.looks[0 if looks else -1 :])

    def _drawn(self, days: int) -> Iterator[tuple[Floats, dict[str, Floats]]]:
        random, start = np.random.default_rng([self._seed, days]), self._world.everything.start
        for _ in range(self._runs):
            window = self._world.window(24 * days, random)
            baselines = {
                name: each[window.start - start : window.stop - start] for name, each in self._baselines.items()
            }
            yield self._world.outcomes[window], self._contest.forecasts(window, random) | baselines


def days_needed(power_at: Callable[[int], float], guess: float) -> float:
    """Walk along the lengths from a guess to where the power crosses 80%, and interpolate. It may be infinite."""
    place = min(int(np.searchsorted(LENGTHS, guess)), len(LENGTHS) - 1)
    powers = {place: power_at(LENGTHS[place])}
    step = -1 if powers[place] >= POWER else 1
    while 0 <= (place := place + step) < len(LENGTHS):
        powers[place] = power_at(LENGTHS[place])
        if (powers[place] >= POWER) == (step > 0):
            pair = sorted([place, place - step])
            return float(np.exp(np.interp(POWER, [powers[x] for x in pair], [np.log(LENGTHS[x]) for x in pair])))
    return np.inf if step > 0 else LENGTHS[0]


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--runs", type=int, default=200, help="studies at each length")
    given = parser.parse_args()
    world = Loop(world_of(given))
    whole = world.design(slice(world.everything.start, world.hours))
    analysis = Analysis(whole, grid_of(world.closes, whole), {})
    names = [name for name in map(whole.model_behind, whole.comparators) if name != CHAMPION]
    baselines = {name: analysis.predictions[name].forecast.point for name in names}
    print_head("Style", "Gain", "Version 1", "Version 3", "Ratio", "With looks", "Ratio", "Median pass", "Passed early")
    ratios = []
    for gain, (place, name) in product((0.06, 0.12), enumerate(STYLES)):
        contest = Contest(world, STYLES[name], gain, np.random.default_rng([given.seed, place]))
        studies = Studies(world, contest, baselines, given.runs, given.seed)
        once = days_needed(studies.under_version_3, 170)
        looking = days_needed(partial(studies.under_version_3, looks=True), once)
        first = min(days_needed(studies.under_version_1, 2.5 * once), LENGTHS[-1])
        passes = np.array(studies.days_to_pass(planned := round(looking), looks=True))
        ratios.append((first / once, first / looking))
        days = [f"{first:.0f}{'+' if first == LENGTHS[-1] else ''}", f"{once:.0f}", f"{first / once:.1f}", planned]
        early = f"{np.median(passes):.0f}", f"{(passes < planned).mean():.0%}"
        print_row([name, f"{gain:.0%}", *days, f"{first / looking:.1f}", *early])
    print("Median ratios: {:.2f} with one look, and {:.2f} with three.".format(*map(median, zip(*ratios, strict=True))))


if __name__ == "__main__":
    main()
