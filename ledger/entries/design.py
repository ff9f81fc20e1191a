"""The one description of a study, and the arithmetic of its keys. A key is one thing to forecast."""

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ledger.entries.schedules import Calendar, Listed, Schedule, Whole
from ledger.entries.terms import CHAMPION, MOVING_BLOCK_V1
from ledger.errors import RefusedError
from ledger.times import DAY, FIRST_YEAR, HOUR, instant_of
from ledger.tlog.policy import Quorum
from ledger.wording import quoted

if TYPE_CHECKING:
    from numpy import bool_
    from numpy.typing import NDArray

    from ledger.entries.plans import Rules, StudyPlan
    from ledger.entries.plans_v3 import StudyPlanV3
    from ledger.entries.terms import ProtocolTerms
    from ledger.entries.terms_v3 import ProtocolTermsV3

_ROUNDS_REMEMBERED = 20_000
Phase = Literal["backtest", "holdout", "shadow"]
Domain = Literal["positive", "non_negative", "real", "binary"]


@dataclass(frozen=True)
class Keys:
    """All that a model could forecast, numbered from 0 by round, then by series, and then by horizon.

    A key is planned unless its target is past its round's `reach`, or its round is outside its series' span. Within a
    span, a series with a stride has only the origins that are a whole number of those after its first.
    """

    series: tuple[str, ...]
    schedule: Schedule
    horizons: tuple[int, ...]  # in ticks
    reach: Listed | None = None  # the last target of each round
    spans: tuple[range, ...] | None = None  # the rounds of each series
    strides: tuple[int, ...] | None = None  # in ticks, for each series

    def __len__(self) -> int:
        return len(self.schedule) * self.per_round

    @property
    def per_round(self) -> int:
        return len(self.series) * len(self.horizons)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of an array with a row for each round, and a column for each series and horizon."""
        return len(self.schedule), self.per_round

    @property
    def cube(self) -> tuple[int, int, int]:
        """The shape of the same array by round, series and horizon."""
        return len(self.schedule), len(self.series), len(self.horizons)

    def number(self, round_: Any, series_place: Any, horizon_place: Any) -> Any:
        return (round_ * len(self.series) + series_place) * len(self.horizons) + horizon_place

    def first_of(self, origin: Whole) -> Whole:
        """Return the first key of the round that has this origin."""
        return self.schedule.round_at(origin) * self.per_round

    def round_of(self, key: Whole) -> Whole:
        return key // self.per_round

    def series_place(self, key: Whole) -> Whole:
        """Return the place of a key's series in `series`."""
        return key // len(self.horizons) % len(self.series)

    def horizon_place(self, key: Whole) -> Whole:
        """Return the place of a key's horizon in `horizons`."""
        return key % len(self.horizons)

    def origin_of(self, key: Whole) -> Whole:
        return self.schedule.origin(self.round_of(key))

    def deadline_of(self, key: Whole) -> Whole:
        return self.schedule.deadline(self.round_of(key))

    def origin_and_horizon(self, key: int) -> tuple[int, int]:
        return self.origin_of(key), self.horizons[self.horizon_place(key)]

    def planned(self, rounds: range | None = None) -> "NDArray[bool_]":
        """Return whether each key is planned, with a row for each of some rounds, or of all."""
        import numpy as np  # no rule needs it

        numbers = np.array(range(len(self.schedule)) if rounds is None else rounds, np.int64)
        planned = np.ones((len(numbers), *self.cube[1:]), bool)
        if self.reach:
            planned &= (self.reach.at(numbers) - self.schedule.origin(numbers))[:, None, None] >= np.array(
                self.horizons
            )
        if self.spans:
            starts, stops = np.array([(span.start, span.stop) for span in self.spans]).T
            planned &= ((starts <= numbers[:, None]) & (numbers[:, None] < stops))[..., None]
            if self.strides:
                since = self.schedule.origin(numbers)[:, None] - self.schedule.origin(starts)
                planned &= (since % np.array(self.strides) == 0)[..., None]
        return planned.reshape(len(numbers), self.per_round)

    def last_known(self, round_: Whole) -> Whole:
        """Return the last tick that a baseline may read: it ended by the origin and the deadline, and is no target."""
        schedule = self.schedule
        by_origin = schedule.origin(round_) + min(0, min(self.horizons) - 1)
        by_deadline = schedule.calendar.ended_by(schedule.deadline(round_))
        return (by_origin + by_deadline - abs(by_origin - by_deadline)) // 2  # the lesser, for arrays too

    def last_target_of(self, round_: int) -> int:
        farthest = self.schedule.origin(round_) + max(self.horizons)
        return min(farthest, self.reach.at(round_)) if self.reach else farthest

    @property
    def last_target(self) -> int:
        return self.last_target_of(len(self.schedule) - 1)

    def rounds_ended(self, instant: int) -> int:
        """Count the rounds whose deadline has passed, and whose targets have all ended, by an instant."""
        end, due = self.schedule.calendar.end, range(self.schedule.rounds_due(instant))
        return bisect_right(due, instant, key=lambda round_: end(self.last_target_of(round_)))

    def show(self, key: int) -> str:
        origin, horizon = self.origin_and_horizon(key)
        series = f"series {quoted(self.series[self.series_place(key)])}, " if self.series[1:] else ""
        return f"{series}origin {self.schedule.calendar.show(origin)}, horizon {horizon}"


class Interval(NamedTuple):
    """Finite values between two bounds, which are themselves inside only if it `is_closed`."""

    words: str
    low: float = -math.inf
    high: float = math.inf
    is_closed: bool = False

    def admits(self, values: Any) -> Any:
        """Return whether each value is inside. NaN is not."""
        if self.is_closed:
            return (values >= self.low) & (values <= self.high) & (values < math.inf)
        return (values > self.low) & (values < self.high)


class Values(NamedTuple):
    """The values that a series can take."""

    values: Interval
    includes: tuple[Domain, ...]
    is_whole: bool = False

    def admits(self, values: Any) -> Any:
        inside = self.values.admits(values)
        return inside & ((values == 0) | (values == 1)) if self.is_whole else inside

    def holds(self, domain: Domain) -> bool:
        """Return whether every value of another domain is in this one."""
        return domain in self.includes


DOMAINS: dict[Domain, Values] = {
    "positive": Values(Interval("finite and positive", low=0.0), ("positive",)),
    "non_negative": Values(
        Interval("finite and not negative", low=0.0, is_closed=True), ("positive", "non_negative", "binary")
    ),
    "real": Values(Interval("finite"), ("positive", "non_negative", "real", "binary")),
    "binary": Values(Interval("0 or 1", low=0.0, high=1.0, is_closed=True), ("binary",), is_whole=True),
}


class Target(NamedTuple):
    """What is forecast, and the name of the scale on which it is scored."""

    noun: str  # for a forecast's point
    domain: Domain  # of the series
    forecasts: Interval  # the values that can be scored
    transform: str
    season: int = 1  # in ticks
    is_scaled: bool = False  # each series' losses are divided by its mean absolute change at the season's lag
    scale_window: int = 0  # if not 0, that mean is taken anew at each round, over so many ticks

    @property
    def is_event(self) -> bool:
        return self.domain == "binary" or self.transform == "rise"

    def can_score(self, values: Any) -> Any:
        """Flag the outcomes that count. A referee who narrowed the domain must not erase those that cost most."""
        if self.is_event:
            return DOMAINS["real" if self.transform == "rise" else "binary"].admits(values)
        return self.forecasts.admits(values)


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

    dataset: str  # the name under which its outcomes are logged
    keys: Keys
    weights: tuple[float, ...] = ()  # of each series; without any, they count alike
    target: Target
    levels: tuple[float, ...]  # a forecast is a point, and then a quantile at each of these
    needs_point: bool = True  # otherwise the point may be left out, and every quantile is needed
    loss: str  # the name of the primary loss
    method: str

    champion: str
    candidates: tuple[str, ...]
    comparators: tuple[str, ...]
    baselines: tuple[str, ...]  # those that the method derives
    pool: tuple[str, ...]  # the baselines from which the strongest is chosen

    history_start: int  # the first tick that a baseline may read
    history_needed: int  # ticks before the first origin
    baseline_window: int  # the most ticks that a baseline reads
    hashed_through: int | None  # the last tick that registration hashed
    training_gap: int  # ticks between the last origin that is trained on and the one that is forecast

    cutoff: int
    settling: int | None = 0  # for how long an outcome may be revised; None means until the cutoff
    looks: tuple[int, ...] = ()  # the numbers of rounds after which it may be decided; the last is all of them
    sealed: bool
    by_round: bool = False  # each round is sealed and opened by itself, and anyone may see running scores
    quorum: Quorum

    effect_floor: float
    gates_direction: bool = True
    rules: "Rules"
    inference: Inference
    evidence_limits: EvidenceLimits

    # The two documents as they were logged. They are for showing, and nothing is computed from them.
    plan: "StudyPlan | StudyPlanV3"
    terms: "ProtocolTerms | ProtocolTermsV3"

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
    def is_legacy(self) -> bool:
        """Whether it has the method of formats 1 and 2, under which withholding evidence could help a candidate."""
        return self.method == MOVING_BLOCK_V1

    @property
    def needs_proof(self) -> bool:
        """Whether a forecast counts in full only if the study's witnesses cosigned it by its deadline."""
        return self.is_live and bool(self.quorum.threshold) and not self.is_legacy

    @property
    def keeps_returns(self) -> bool:
        """Whether log returns are logged as they are given, and so need no close at the time of the commit."""
        is_recent = self.by_round or (self.is_live and not self.is_legacy)
        return is_recent and self.target.transform == "log_return"

    @property
    def has_registered_scale(self) -> bool:
        """Whether its scales read only values logged before it, so that nobody can choose later which series count."""
        return self.is_live and self.target.is_scaled and not self.target.scale_window

    @property
    def learns_baseline(self) -> bool:
        """Whether even the plainest baseline's loss rests on its window: it gives a frequency, or quantiles."""
        return self.target.is_event or not self.needs_point

    @property
    def takes_replacements(self) -> bool:
        """Whether a forecast may be replaced until its deadline."""
        return self.by_round and self.is_live

    @property
    def models(self) -> tuple[str, ...]:
        """The models whose forecasts are committed. A baseline's are derived, even if it is the champion."""
        return self.candidates if self.champion in self.baselines else (self.champion, *self.candidates)

    @property
    def selection_limit(self) -> int | None:
        """The last tick of data on which a holdout's models may be chosen.

        It is None in other phases, where the limit of each forecast is its own origin.
        """
        return self.schedule.origins[0] - self.training_gap if self.phase == "holdout" else None

    def counted_time(self, logged_at: int, witnessed_at: int | None) -> int:
        """Return the time by which an entry is judged. A quorum's cosignature may outweigh the log's own clock."""
        return min(logged_at, witnessed_at) if witnessed_at and self.needs_proof else logged_at

    def model_behind(self, comparator: str) -> str:
        """Return the model that a comparator stands for: the study's champion, or the baseline of that name."""
        return self.champion if comparator in (CHAMPION, "champion") else comparator

    def lasts_long_enough(self, rounds: int) -> bool:
        """Return whether the first so many rounds take as many days as confirmatory evidence needs."""
        schedule, end = self.schedule, self.calendar.end
        until = end(schedule.origin(rounds))
        if rounds == len(schedule) and isinstance(schedule.origins, Listed):
            # No origin follows, so the last round is as long as the mean. Local clocks may have skipped an hour.
            until += (until - end(schedule.origin(0))) // max(rounds - 1, 1) + HOUR
        least, first, last = self.evidence_limits.least_days * DAY, rounds // 4, min(3 * rounds // 4 + 1, rounds - 1)
        # A few distant rounds must not lend their span to a crowd of near ones.
        middle = end(schedule.origin(last)) - end(schedule.origin(first))
        return until - schedule.start >= least and 3 * middle >= least

    def rounds_decided(self, instant: int) -> int:
        """Return how many rounds the newest look covers that can decide at an instant, or 0. The cutoff is one too."""
        looks = self.looks or (len(self.schedule),)
        return max((rounds for rounds in looks if not self.is_live or self.look_time(rounds) <= instant), default=0)

    def look_time(self, rounds: int) -> int:
        """Return the instant from which a look at so many rounds can decide, which is once its outcomes settle."""
        if rounds == len(self.schedule) or self.settling is None:
            return self.cutoff
        ended = max(self.calendar.end(self.keys.last_target_of(rounds - 1)), self.schedule.deadline(rounds - 1))
        return min(ended + self.settling, self.cutoff)

    def origin_named(self, moment: datetime) -> int:
        """Return the origin that a time names. Raises RefusedError if the study has no such round."""
        instant = instant_of(moment, FIRST_YEAR)
        tick = self.calendar.tick_at(instant)
        if moment.utcoffset() or not (self.calendar.has(instant) and self.schedule.has_origin(tick)):
            raise RefusedError(f"{moment.isoformat()} is not one of the study's origins, in UTC")
        return tick

    def round_named(self, moment: datetime) -> int:
        """Return the round of `origin_named`. The last few are remembered, since a log's commits share origins."""
        known: dict[datetime, int] = vars(self).setdefault("_rounds_named", {})
        if (round_ := known.get(moment)) is None:
            if len(known) > _ROUNDS_REMEMBERED:
                known.clear()
            round_ = known[moment] = self.schedule.round_at(self.origin_named(moment))
        return round_

    def check_digest(self, signed_for: str) -> None:
        """Raise RefusedError unless an entry was signed for this very study, and not another of the same name."""
        if signed_for != self.sha256:
            raise RefusedError(f"it was signed for another study of the name {self.name}")

    def with_origins(self, origins: range) -> "Design":
        return replace(self, keys=replace(self.keys, schedule=replace(self.schedule, origins=origins)))
