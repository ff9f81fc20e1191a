"""Count how often the range that `study power` gives holds the true power, under protocol versions 1 and 3."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import product

import numpy as np
from forecasters import STYLES, Contest
from simulation import CANDIDATE, Loop, World, live_design, options, print_head, print_row, rate, whole_scales, world_of

from ledger.entries.design import Design
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.planning.pilots import Pilot
from ledger.scoring.planning.power import PowerSimulation
from ledger.study.rows import Floats

# The days of each style's study, chosen for a power that is far from certain, where a range can most easily miss.
CELLS = {
    3: ["plain:0.06:150", "rival:0.06:300", "bold:0.12:150", "timid:0.06:40"],
    1: ["plain:0.12:240", "rival:0.2:300", "bold:0.2:300", "timid:0.12:110"],
}


def planned(world: World, version: int, days: int) -> Design:
    if version == 1:
        return world.design(slice(world.everything.start, world.everything.start + 24 * days))
    design = live_design("prices", 24 * days)
    inference = design.inference._replace(replicates=world.terms.replicates)
    return replace(design, keys=replace(design.keys, horizons=world.terms.horizons), inference=inference)


def finding(world: World, design: Design, window: slice, forecasts: Mapping[str, Floats]) -> str:
    """Judge one study on a window of the real closes, with no resampling."""
    if not design.by_round:
        return world.score(window, forecasts).candidates()[CANDIDATE].finding
    return world.judge(window, design, forecasts).finding


def passes(world: World, contest: Contest, design: Design, runs: int, random: np.random.Generator) -> int:
    windows = (world.window(len(design.schedule), random) for _ in range(runs))
    return sum(finding(world, design, each, contest.forecasts(each, random)) == ELIGIBLE for each in windows)


def from_pilot(
    world: World, contest: Contest, design: Design, days: int, random: np.random.Generator
) -> PowerSimulation:
    window = world.window(24 * days, random)
    return PowerSimulation(Pilot.of_study(design, world.history(window, contest.forecasts(window, random))))


def main() -> None:
    parser = options(__doc__)
    parser.add_argument("--version", type=int, choices=CELLS, default=3, help="of the protocol")
    parser.add_argument("--cells", nargs="+", metavar="STYLE:GAIN:DAYS", help="in place of the usual four")
    parser.add_argument("--runs", type=int, default=1000, help="studies that give each true power")
    parser.add_argument("--pilots", type=int, default=15, help="of each length in each cell")
    parser.add_argument("--pilot-days", nargs="+", type=int, default=[180, 730], help="the lengths of pilots")
    given = parser.parse_args()
    world, totals = Loop(world_of(given)), Counter[str]()
    scales = whole_scales(world) if given.version == 3 else 1
    columns = [f"{days}-day pilots, {how} gain" for days, how in product(given.pilot_days, ("stated", "own"))]
    print_head("Style", "Gain", "Days", "True power", *columns)
    for place, cell in enumerate(given.cells or CELLS[given.version]):
        style, gain, days = (read(text) for read, text in zip((str, float, int), cell.split(":"), strict=True))
        random = np.random.default_rng([given.seed, given.version, place])
        contest, design = Contest(world, STYLES[style], gain, random, scales), planned(world, given.version, days)
        passed, ranges = passes(world, contest, design, given.runs, random), []
        for length in given.pilot_days:
            pilots = (from_pilot(world, contest, design, length, random) for _ in range(given.pilots))
            ranges += zip(*([each.power_range(x, 24 * days) for x in (gain, None)] for each in pilots), strict=True)
        row = [style, f"{gain:.0%}", days, rate(passed, given.runs)]
        for column, (low, high) in zip(columns, np.array(ranges).transpose(0, 2, 1), strict=True):
            covered = int(((low <= passed / given.runs) & (passed / given.runs <= high)).sum())
            totals.update({column: covered, "pilots": given.pilots})
            row.append(f"{covered}/{given.pilots}, {100 * np.median(low):.0f} to {np.median(high):.0%}")
        print_row(row)
    print_row(["All", "", "", "", *(rate(totals[each], totals["pilots"] // len(columns)) for each in columns)])


if __name__ == "__main__":
    main()
