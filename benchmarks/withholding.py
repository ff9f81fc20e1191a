"""Count how often a team with no skill passes by withholding its losses, and what gaps cost a team that has skill."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
from simulation import CANDIDATE, live_design, print_head, print_row

from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.sealing import Opened
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.attempts import Standing
from ledger.scoring.core.every_gate import decide
from ledger.scoring.core.looks import study_losses, with_worst_case
from ledger.scoring.core.losses import Forecast, loss_of
from ledger.scoring.core.withheld import WorstCase
from ledger.study.commits import Commits
from ledger.study.confirmation import no_change_baseline
from ledger.study.rows import Floats, Ints, Rows, pack

HISTORY, SHORT_HISTORY, CHANCE = 720, 180, 0.75
PLANS = [*product((2, 4, 9), (1.1, 1.6, 2.4, 4))]  # the rounds from one bet to the next, and the goal in floors


class Scenario(NamedTuple):
    """A daily study of one series, which is a random walk or an event, and how a bet differs from the baseline."""

    forecast: str
    rounds: int
    choices: dict[str, Any]
    bet: Callable[[Floats], Floats]  # from the baseline's point and quantiles, by round
    skill: float  # the share of the next move's variance that an honest team foresees


def narrowed(width: float) -> Callable[[Floats], Floats]:
    return lambda usual: usual[:, :1] + width * (usual - usual[:, :1])


_WALK = {"domain": "real", "season": 1}
SCENARIOS = {
    "Calls a likely event certain, 120 days": Scenario(
        "An event under `brier`", 120, {"domain": "binary", "loss": "brier"}, np.ones_like, 0.5
    ),
    "The same under `log_score`": Scenario(
        "An event under `log_score`", 120, {"domain": "binary", "loss": "log_score"}, lambda x: 0 * x + 0.999, 0.5
    ),
    "Bets on a rise, 120 days": Scenario(
        "A point under `absolute_error`", 120, _WALK | {"loss": "absolute_error"}, lambda x: x + 0.8, 0.3
    ),
    "The same under `squared_error`": Scenario(
        "A point under `squared_error`", 120, _WALK | {"loss": "squared_error"}, lambda x: x + 0.5, 0.3
    ),
    "Narrows an 80% band, 120 days": Scenario(
        "An 80% band", 120, _WALK | {"loss": "interval_score", "quantiles": [0.1, 0.9]}, narrowed(0.7), 0.4
    ),
    "Narrows a 98% band, 400 days": Scenario(
        "A 98% band", 400, _WALK | {"loss": "interval_score", "quantiles": [0.01, 0.99]}, narrowed(0.8), 0.4
    ),
}


class Study:
    """One run of a scenario, whose only comparator is the baseline with no skill."""

    def __init__(self, design: Design, random: np.random.Generator) -> None:
        self.design, self.random = design, random
        self.shocks = random.standard_normal((HISTORY + len(design.schedule) + 1, 1))
        self.values = 1.0 * (self.shocks < ndtri(CHANCE)) if design.target.is_event else self.shocks.cumsum(axis=0)
        # A walk's absent value costs the round that starts from it too.
        self.most_refused = int(design.rules.max_missing_outcomes * len(design.schedule)) // (
            2 - design.target.is_event
        )

    def without(self, rounds: Ints) -> Floats:
        values = self.values.copy()
        values[HISTORY + 1 + rounds] = np.nan
        return values

    def baseline(self, values: Floats) -> Floats:
        """Its point and quantiles by round, which a team can work out from the log."""
        point, quantiles, _ = Analysis(self.design, values, {}).predictions[self.design.champion].forecast
        return np.column_stack([point, quantiles[:, 0]])

    def losses(self, forecasts: Floats) -> Floats:
        forecast = Forecast(forecasts[:, 0], forecasts[:, 1:], self.design.levels)
        return loss_of(self.design).function(forecast, self.values[HISTORY + 1 :, 0])

    def cheat(
        self, bet: Callable[[Floats], Floats], plan: tuple[int, float], refused: int, hidden: int
    ) -> tuple[bool, bool]:
        """Bet until the lead is the goal, and then copy the baseline. The worst losses up to there are withheld."""
        usual = self.baseline(self.values)
        (gap, goal), theirs = plan, self.losses(usual)
        is_bet = np.arange(len(usual)) % gap == 0
        bets = np.where(is_bet[:, None], bet(usual), usual)
        deficits = self.losses(bets) - theirs
        worst_so_far = np.sort(np.tril(np.tile(deficits.clip(0), (len(deficits), 1))))[:, ::-1]
        leads = worst_so_far[:, : refused + hidden].sum(axis=1) - deficits.cumsum()
        stop = np.append(leads >= goal * self.design.effect_floor * theirs.sum(), True).argmax() + 1
        worst = np.argsort(-deficits[:stop])[: min(refused + hidden, (deficits[:stop] > 0).sum())]
        values = self.without(worst[:refused])
        copies = self.baseline(values)
        forecasts = np.where(
            (is_bet & (np.arange(len(bets)) < stop))[:, None], bets, np.where(np.isnan(copies), usual, copies)
        )
        return self.passes(values, forecasts, worst[refused:])

    def honest(self, skill: float, refused: int, hidden: int, history: int = HISTORY) -> tuple[bool, bool]:
        """Forecast as well as a noisy sight of the next shock allows. Values and rounds are lost at random."""
        shocks, spread = self.shocks[HISTORY + 1 :], np.sqrt(1 - skill)
        seen = skill * (shocks + np.sqrt(1 / skill - 1) * self.random.standard_normal(shocks.shape))
        if self.design.target.is_event:
            forecasts = ndtr((ndtri(CHANCE) - seen) / spread)
        else:
            forecasts = self.values[HISTORY:-1] + seen + spread * ndtri([0.5, *self.design.levels])
        lost = self.random.permutation(len(shocks))
        values = self.without(lost[:refused])
        values[: HISTORY - history] = np.nan
        return self.passes(values, forecasts, lost[refused : refused + hidden])

    def passes(self, values: Floats, forecasts: Floats, hidden: Ints) -> tuple[bool, bool]:
        """Return whether the team passes on what the log holds, and whether it does in the worst case too."""
        design, rounds = self.design, np.arange(len(forecasts))
        parts = [each for each in np.split(rounds, np.sort([*hidden, *hidden + 1]).astype(int)) if len(each)]
        packed = [pack(CANDIDATE, Rows(x, np.full(len(x), VALUED, np.uint8), forecasts[x], {}), design) for x in parts]
        opened = [Opened.SEALED if each[0] in hidden else Opened.YES for each in parts]
        standing = Standing.of(Commits.of(CANDIDATE, packed, design, opened=opened), design)
        worst = WorstCase.under_each_scale(analysis := Analysis(design, values, {CANDIDATE: standing}))
        found = decide(design, with_worst_case(study_losses(analysis), worst, worst))[CANDIDATE]
        return found.failed_gates in ([], ["withheld_as_worst"]), found.finding == ELIGIBLE


def design_of(scenario: Scenario) -> Design:
    choices = {"horizons": [1]} | scenario.choices
    design = live_design("events" if choices["domain"] == "binary" else "demand", scenario.rounds, **choices)
    design = replace(design, history_start=design.schedule.origins[0] - HISTORY, looks=(scenario.rounds,))
    inference = design.inference._replace(replicates=500)
    return replace(design, champion=no_change_baseline(design), comparators=("champion",), inference=inference)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("--runs", type=int, default=500, help="studies in each cell")
    parser.add_argument("--seed", type=int, default=1, help="of the series")
    given = parser.parse_args()
    for is_honest in (False, True):
        columns = "Nothing withheld", "One round hidden", "Values refused", *["Short history"] * is_honest
        print_head("With skill" if is_honest else "With no skill", *columns)
        for place, (cheat, scenario) in enumerate(SCENARIOS.items()):
            design, random, passes = design_of(scenario), np.random.default_rng([given.seed, place]), []
            for study in (Study(design, random) for _ in range(given.runs)):
                ways = (0, 0), (0, 1), (study.most_refused, 0)
                if is_honest:
                    passes.append([[study.honest(scenario.skill, *way) for way in (*ways, (0, 0, SHORT_HISTORY))]])
                else:
                    passes.append([[study.cheat(scenario.bet, plan, *way) for way in ways] for plan in PLANS])
            rates = np.mean(passes, axis=0).max(axis=0)
            name = f"{scenario.forecast}, {scenario.rounds} days" if is_honest else cheat
            print_row([name, f"{rates[0, 1]:.1%}", *(f"{after:.1%} ({before:.1%})" for before, after in rates[1:])])


if __name__ == "__main__":
    main()
