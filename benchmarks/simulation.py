"""Imagined studies on real closes, held in memory and put through the product's own scorer."""

import argparse
import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter
from scipy.stats import binomtest, norm

from ledger import times
from ledger.entries.design import Design
from ledger.entries.forecasts import VALUED
from ledger.entries.outcomes import Closes
from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.protocols import Protocol
from ledger.entries.studies import Study, describe
from ledger.entries.terms import ProtocolTerms
from ledger.entries.terms_v3 import NO_CHANGE, ProtocolTermsV3
from ledger.ingest.bars import read_prices
from ledger.ingest.options import PriceOptions
from ledger.scoring.core.every_gate import decide
from ledger.scoring.core.gates import Judgement
from ledger.scoring.core.judging import Judging
from ledger.scoring.core.look_tests import ModelLosses, StudyLosses
from ledger.scoring.core.naive import loss_scale
from ledger.scoring.core.observations import Observations
from ledger.study.commits import Commits
from ledger.study.history import History
from ledger.study.life import Event, Life, outline
from ledger.study.outcomes import Vintages
from ledger.study.plans import with_defaults
from ledger.study.protocol_texts import hourly_protocol
from ledger.study.rows import Floats, Rows, pack
from ledger.study.starting_points import StartingPoint, starting_document
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey

CHAMPION, CANDIDATE = "old", "new"
HISTORY = 90 * 24  # before a study's first origin
_WEEK = 168
_LOG = VerifierKey("log", bytes.fromhex("58" + "66" * 31))  # the curve's base point; nothing is signed


class World:
    """A series without gaps, under a protocol. Arrays run by hour from `start`, and then by horizon."""

    def __init__(self, closes: Closes, terms: ProtocolTerms) -> None:
        self.closes, self.terms, self.start = closes, terms, min(closes)
        if len(closes) <= max(closes) - self.start:
            raise SystemExit("the simulation needs a series without gaps")
        self.horizons = np.array(terms.horizons)
        self._prices = np.array([closes[hour] for hour in sorted(closes)])
        self.hours = len(closes) - max(terms.horizons)
        logs = np.log(self._prices)
        self.outcomes = logs[np.arange(self.hours)[:, None] + self.horizons] - logs[: self.hours, None]
        weeks = sliding_window_view(np.pad(np.diff(logs) ** 2, (_WEEK, 0), "edge"), _WEEK)[: self.hours]
        # The usual size of an outcome, as the week before its origin shows it.
        self.spread = np.sqrt(weeks.mean(axis=1)[:, None] * self.horizons)

    @property
    def everything(self) -> slice:
        return slice(HISTORY, self.hours)

    def window(self, origins: int, random: np.random.Generator) -> slice:
        first = int(random.integers(HISTORY, self.hours - origins + 1))
        return slice(first, first + origins)

    def design(self, window: slice, candidates: tuple[str, ...] = (CANDIDATE,)) -> Design:
        hours = window.start - HISTORY, window.start, window.stop - 1
        history_from, first, last = (times.moment_at((self.start + hour) * times.HOUR) for hour in hours)
        plan = StudyPlan(
            "trial", self.terms.sha256, "backtest", "series", history_from, first, last, CHAMPION, candidates
        )
        return describe(plan.completed(self.terms), self.terms)

    def scales(self, window: slice, design: Design) -> Floats:
        """What a study of version 3 divides its losses by, in a column by round, if it is run on this window."""
        if not design.target.scale_window:
            return np.ones((1, 1))
        past = max(design.baseline_window, design.target.scale_window)  # about what `ledger study new` gives it
        design = replace(design, history_start=design.schedule.origins[0] - past)
        return loss_scale(Observations.of(self._prices[window.start - past : window.stop, None], design), design)

    def judge(self, window: slice, design: Design, returns: Mapping[str, Floats]) -> Judgement:
        """Judge the candidate of a study of version 3 on this window."""
        outcomes, scales, points = self.outcomes[window], self.scales(window, design), {**returns, NO_CHANGE: 0.0}
        models = {name: ModelLosses((np.abs(each - outcomes) / scales)[:, None]) for name, each in points.items()}
        return decide(design, StudyLosses(np.ones(design.keys.cube, bool), outcomes[:, None], models))[CANDIDATE]

    def history(self, window: slice, returns: Mapping[str, Floats]) -> History:
        """Each model's quantiles are those of a normal outcome around its predicted return."""
        design = self.design(window, tuple(model for model in returns if model != CHAMPION))
        offsets = self.spread[window, :, None] * norm.ppf([0.5, *self.terms.quantiles])

        def commit(model: str) -> Commits:
            prices = self._prices[window, None, None] * np.exp(returns[model][..., None] + offsets)
            keys = np.arange(len(design.keys))
            rows = Rows(keys, np.full(len(keys), VALUED, np.uint8), prices.reshape(len(keys), -1), {})
            return Commits.of(model, [pack(model, rows, design)], design, witnessed_at=0)

        registration = Event(entry=1, time="", by="referee")
        life = Life(**outline(design), state="open", protocol_version="", registration=registration)
        commits = {model: commit(model) for model in returns}
        entry = Study(design.plan, design.method, "", (), design.plan.history_from, "")
        return History(_LOG, Checkpoint(1, bytes(32), b""), design, entry, Vintages(self.closes, []), commits, life)

    def score(self, window: slice, returns: Mapping[str, Floats]) -> Judging:
        return Judging(self.history(window, returns))


class Loop(World):
    """The series' returns, over again when they end. Every hour is then in as many windows as any other."""

    def __init__(self, world: World) -> None:
        start, last = min(world.closes), max(world.closes)
        self._period, growth = last - start, world.closes[last] / world.closes[start]
        closes = {
            hour + turn * self._period: close * growth**turn
            for turn in range(3)
            for hour, close in world.closes.items()
        }
        super().__init__(closes, world.terms)

    @property
    def everything(self) -> slice:
        return slice(HISTORY, HISTORY + self._period)

    def window(self, origins: int, random: np.random.Generator) -> slice:
        first = HISTORY + int(random.integers(self._period))
        return slice(first, first + origins)


def live_design(start: StartingPoint, rounds: int, series: int = 1, **choices: Any) -> Design:
    """A live study under a starting point of protocol version 3, with the choices of `ledger protocol new`."""
    terms = ProtocolTermsV3.of(starting_document(start, **choices) | {"protocol_sha256": "0" * 64})
    calendar = terms.calendar.calendar()
    first = calendar.tick_at(20_000 * times.DAY)
    plan = StudyPlanV3(
        name="trial",
        protocol_sha256=terms.sha256,
        phase="shadow",
        dataset="series",
        series=tuple(map(str, range(series))),
        first_origin=times.moment_at(calendar.instant(first)),
        last_origin=times.moment_at(calendar.instant(first + rounds - 1)),
        champion=CHAMPION,
        candidates=(CANDIDATE,),
    )
    return describe(with_defaults(plan, terms), terms)


def whole_scales(world: World, scale_window: int | None = None) -> Floats:
    """The scales of one study of the whole series, under the starting point for prices."""
    whole = world.everything
    return world.scales(whole, live_design("prices", whole.stop - whole.start, scale_window=scale_window))


def drifting_noise(shape: tuple[int, int], persistence: float, random: np.random.Generator) -> Floats:
    """Columns of a stationary AR(1) of variance 1."""
    shocks = random.standard_normal(shape)
    shocks[1:] *= np.sqrt(1 - persistence**2)
    return np.asarray(lfilter([1], [1, -persistence], shocks, axis=0))


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("prices", type=Path, help="hourly closes without gaps, as `ledger outcomes add` reads them")
    parser.add_argument("--label", choices=["open", "close"], help="the end of a bar that its time names")
    parser.add_argument("--replicates", type=int, default=starting_terms().replicates, help="of the bootstrap")
    parser.add_argument("--seed", type=int, default=1, help="of the windows and the forecasters' errors")
    return parser


def starting_terms() -> ProtocolTerms:
    return Protocol.of(json.loads(hourly_protocol())).terms


def world_of(given: argparse.Namespace) -> World:
    closes = read_prices(given.prices, PriceOptions(label=given.label)).closes
    return World(closes, replace(starting_terms(), replicates=given.replicates))


def rate(count: int, runs: int, digits: int = 0) -> str:
    """A share with its exact 95% interval."""
    low, high = binomtest(count, runs).proportion_ci()
    return f"{count / runs:.{digits}%} ({100 * low:.{digits}f} to {100 * high:.{digits}f})"


def print_row(cells: Iterable[object]) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_head(*names: str) -> None:
    print_row(names)
    print("|---" * len(names) + "|")
