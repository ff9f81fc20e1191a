"""The one description of a study. All arithmetic on its ticks, rounds, deadlines and keys is here.

A tick is a place in a series' calendar, and an instant is a time in microseconds. A round is one occasion to
forecast: it has an origin, which is a tick, and a deadline, which is an instant. A key is one thing to forecast.
Methods that take `Whole` work alike on one integer and on a NumPy array of them.
"""

import math
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, TypeVar

from ledger.entries.terms import BASELINES, CHAMPION
from ledger.errors import RefusedError
from ledger.times import HOUR, show_instant
from ledger.tlog.policy import Quorum

if TYPE_CHECKING:
    from numpy import int64
    from numpy.typing import NDArray

    from ledger.entries.plans import Rules, StudyPlan
    from ledger.entries.terms import ProtocolTerms

Whole = TypeVar("Whole", int, "NDArray[int64]")
Phase = Literal["backtest", "holdout", "shadow"]


@dataclass(frozen=True)
class Calendar:
    """Ticks that are `step` microseconds apart, counted from 1970."""

    step: int

    def instant(self, tick: Whole) -> Whole:
        return tick * self.step

    def tick_at(self, instant: Whole) -> Whole:
        """Return the last tick at or before an instant."""
        return instant // self.step

    def show(self, tick: int) -> str:
        return show_instant(self.instant(tick))


HOURS = Calendar(HOUR)


@dataclass(frozen=True)
class Schedule:
    """A study's rounds, numbered from 0. Each deadline comes `grace` microseconds after its origin."""

    calendar: Calendar
    origins: range
    grace: int

    def __len__(self) -> int:
        return len(self.origins)

    def origin(self, round_: Whole) -> Whole:
        return self.origins.start + round_ * self.origins.step

    def round_at(self, origin: Whole) -> Whole:
        return (origin - self.origins.start) // self.origins.step

    def deadline(self, round_: Whole) -> Whole:
        """Return the last instant at which a round's forecast is on time."""
        return self.calendar.instant(self.origin(round_)) + self.grace

    def rounds_due(self, instant: int) -> int:
        """Count the rounds whose deadline has passed. That is also the number of the first round still open."""
        return bisect_left(range(len(self)), instant, key=self.deadline)

    @property
    def start(self) -> int:
        """The instant of the first origin."""
        return self.calendar.instant(self.origins.start)

    @property
    def last_deadline(self) -> int:
        return self.deadline(len(self) - 1)


@dataclass(frozen=True)
class Keys:
    """All that a model must forecast, numbered from 0 by round and then by horizon."""

    series: str
    schedule: Schedule
    horizons: tuple[int, ...]  # in ticks

    def __len__(self) -> int:
        return len(self.schedule) * self.per_round

    @property
    def per_round(self) -> int:
        return len(self.horizons)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of an array with a row for each round and a column for each horizon."""
        return len(self.schedule), self.per_round

    def first_of(self, origin: Whole) -> Whole:
        """Return the first key of the round that has this origin. Its other horizons follow in order."""
        return self.schedule.round_at(origin) * self.per_round

    def round_of(self, key: Whole) -> Whole:
        return key // self.per_round

    def horizon_place(self, key: Whole) -> Whole:
        """Return the place of a key's horizon in `horizons`."""
        return key % self.per_round

    def origin_of(self, key: Whole) -> Whole:
        return self.schedule.origin(self.round_of(key))

    def deadline_of(self, key: Whole) -> Whole:
        return self.schedule.deadline(self.round_of(key))

    @property
    def last_target(self) -> int:
        return self.schedule.origin(len(self.schedule) - 1) + max(self.horizons)

    def origin_and_horizon(self, key: int) -> tuple[int, int]:
        return self.origin_of(key), self.horizons[self.horizon_place(key)]

    def show(self, key: int) -> str:
        origin, horizon = self.origin_and_horizon(key)
        return f"origin {self.schedule.calendar.show(origin)}, horizon {horizon}"


class Target(NamedTuple):
    """What is forecast: the values that it can take, and the name of the scale on which it is scored."""

    noun: str
    domain: str  # in words
    above: float  # every value is finite and greater than this
    transform: str

    def admits(self, values: Any) -> Any:
        """Return whether each value is in the domain. NaN is not."""
        return (values > self.above) & (values < math.inf)


class Inference(NamedTuple):
    """The settings of a study's tests."""

    minimum_pairs: int
    minimum_blocks: int
    block_length: int  # in rounds
    replicates: int
    alpha: float
    seed: int


class EvidenceLimits(NamedTuple):
    """The limits that a design must keep within for its evidence to be confirmatory."""

    least_days: int
    rules_at_most: Mapping[str, float]
    rules_at_least: Mapping[str, float]
    lookahead_share: float  # the most that the grace alone may gain, as a share of the effect floor
    blocks_outlast_horizons: bool


@dataclass(frozen=True, kw_only=True)
class Design:
    """A study and its protocol, whatever their format. `studies.describe` makes it, and all later code reads it."""

    name: str
    sha256: str
    protocol_sha256: str
    protocol_version: str
    phase: Phase
    exploratory: bool

    keys: Keys
    target: Target
    levels: tuple[float, ...]  # a forecast is a point, and then a quantile at each of these
    loss: str  # the name of the primary loss
    method: str

    champion: str
    candidates: tuple[str, ...]
    comparators: tuple[str, ...]
    pool: tuple[str, ...]  # the baselines from which the strongest is chosen

    history_start: int  # the first tick that a baseline may read
    history_needed: int  # ticks before the first origin
    hashed_through: int  # the last tick that registration hashed
    training_gap: int  # ticks between the last origin that is trained on and the one that is forecast

    cutoff: int
    sealed: bool
    quorum: Quorum

    effect_floor: float
    rules: "Rules"
    inference: Inference
    evidence_limits: EvidenceLimits

    # The two documents as they were logged. They are for showing, and nothing is computed from them.
    plan: "StudyPlan"
    terms: "ProtocolTerms"

    @property
    def series(self) -> str:
        return self.keys.series

    @property
    def schedule(self) -> Schedule:
        return self.keys.schedule

    @property
    def calendar(self) -> Calendar:
        return self.keys.schedule.calendar

    @property
    def horizons(self) -> tuple[int, ...]:
        return self.keys.horizons

    @property
    def values_per_key(self) -> int:
        return 1 + len(self.levels)

    @property
    def is_live(self) -> bool:
        return self.phase == "shadow"

    @property
    def models(self) -> tuple[str, ...]:
        """The models whose forecasts are committed. A baseline's are derived, even if it is the champion."""
        return self.candidates if self.champion in BASELINES else (self.champion, *self.candidates)

    @property
    def selection_limit(self) -> int | None:
        """The last tick of data on which a holdout's models may be chosen.

        It is None in other phases, where the limit of each forecast is its own origin.
        """
        return self.schedule.origins.start - self.training_gap if self.phase == "holdout" else None

    def model_behind(self, comparator: str) -> str:
        """Return the model that a comparator stands for: the study's champion, or the baseline of that name."""
        return self.champion if comparator == CHAMPION else comparator

    def check_digest(self, signed_for: str) -> None:
        """Raise RefusedError unless an entry was signed for this very study, and not another of the same name."""
        if signed_for != self.sha256:
            raise RefusedError(f"it was signed for another study of the name {self.name}")

    def with_origins(self, origins: range) -> "Design":
        return replace(self, keys=replace(self.keys, schedule=replace(self.schedule, origins=origins)))

    def with_horizons(self, horizons: tuple[int, ...]) -> "Design":
        return replace(self, keys=replace(self.keys, horizons=horizons))
