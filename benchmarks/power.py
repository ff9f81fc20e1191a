"""Compare the chances that `study power` gives with how often the full scorer reaches each finding."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import product

import numpy as np
from forecasters import STYLES, Contest
from simulation import CANDIDATE, Loop, World, options, print_head, print_row, rate, world_of

from ledger.entries.outcomes import Closes
from ledger.entries.verdicts import ELIGIBLE, Finding
from ledger.scoring.planning.pilots import Pilot
from ledger.scoring.planning.power import Estimator

CELLS = ["0.003:400", "0.06:365", "0.12:240", "0.2:120", "0.2:300"]
TOLERANCE = 0.1
_LEAST_PAST = 8760  # hours of closes that a ledger holds when it plans
Chances = Mapping[Finding, float]


def frequencies(world: World, contest: Contest, days: int, runs: int, random: np.random.Generator) -> Counter[Finding]:
    windows = (world.window(24 * days, random) for _ in range(runs))
    return Counter(
        world.score(window, contest.forecasts(window, random)).candidates()[CANDIDATE].finding for window in windows
    )


def pasts(world: World, days: int, count: int, random: np.random.Generator) -> Iterator[tuple[slice, Closes]]:
    """Each is a pilot's window, and the closes that a ledger holds when that pilot ends."""
    for _ in range(count):
        window = world.window(24 * days, random, _LEAST_PAST)
        today = world.design(window).keys.last_target
        yield window, {hour: close for hour, close in world.closes.items() if hour <= today}


def from_pilot(world: World, contest: Contest, window: slice, closes: Closes, random: np.random.Generator) -> Estimator:
    history = world.history(window, contest.forecasts(window, random))
    return Estimator(history.design, Pilot.of_study(history.design, history, None), closes)


def from_baselines(world: World, window: slice, closes: Closes) -> Estimator:
    design = world.design(window)
    return Estimator(design, Pilot.of_baselines(design, closes), closes)


def compared(estimates: Sequence[Chances], counts: Counter[Finding], shown: Finding) -> str:
    """The mean chance of one finding with its range, and how many estimates are near on every finding."""
    chances = 100 * np.array([each[shown] for each in estimates])
    gaps = [max(abs(chance - counts[name] / counts.total()) for name, chance in each.items()) for each in estimates]
    near = sum(round(gap, 9) <= TOLERANCE for gap in gaps)
    return f"{chances.mean():.0f}% ({chances.min():.0f} to {chances.max():.0f}), {near}/{len(gaps)}"


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--cells", nargs="+", default=CELLS, metavar="GAIN:DAYS", help="the grid")
    parser.add_argument("--styles", nargs="+", default=list(STYLES), choices=STYLES, help="of the forecasters")
    parser.add_argument("--runs", type=int, default=300, help="studies scored in each cell")
    parser.add_argument("--pilots", type=int, default=10, help="estimates of each kind in each cell")
    parser.add_argument("--pilot-days", nargs="+", type=int, default=[180, 730], help="the lengths of pilots")
    given = parser.parse_args()
    world = Loop(world_of(given))
    cells = [(float(gain), int(days)) for gain, days in (cell.split(":") for cell in given.cells)]
    random = np.random.default_rng(given.seed)
    seen = {length: list(pasts(world, length, given.pilots, random)) for length in given.pilot_days}
    end = world.design(world.everything).keys.last_target
    whole = world.everything, {hour: close for hour, close in world.closes.items() if hour <= end}
    unaided = [from_baselines(world, *past) for past in seen[given.pilot_days[0]]]
    by_baselines = {cell: [each.odds(cell[0], 24 * cell[1]).findings for each in unaided] for cell in cells}
    print_head(
        "Style",
        "Gain",
        "Days",
        "Finding",
        "Frequency",
        "Whole-series pilots",
        *(f"{n}-day pilots" for n in seen),
        "Baselines",
    )
    for name, (gain, days) in product(given.styles, cells):
        random = np.random.default_rng([given.seed, list(STYLES).index(name), round(1e4 * gain), days])
        contest = Contest(world, STYLES[name], gain, random)
        counts = frequencies(world, contest, days, given.runs, random.spawn(1)[0])
        by_pilots = [
            [from_pilot(world, contest, *past, random).odds(gain, 24 * days).findings for past in group]
            for group in ([whole] * given.pilots, *seen.values())
        ]
        shown = ELIGIBLE if gain >= world.terms.effect_floor else "negative"
        row = [name, f"{gain:.1%}", days, shown.partition("_")[0], rate(counts[shown], given.runs)]
        print_row(row + [compared(each, counts, shown) for each in (*by_pilots, by_baselines[gain, days])])


if __name__ == "__main__":
    main()
