"""A study's plan: what its file says, and whether that makes sense under a protocol."""

from datetime import datetime
from functools import cached_property
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from ledger.errors import RefusedError, located
from ledger.kinds.base import Name, Text, check_name
from ledger.kinds.terms import BASELINES, CHAMPION, QUANTILE_WINDOW, WARM_UP_HOURS, Terms
from ledger.times import HOUR, hour_of, instant_of, moment_at, show_hour
from ledger.tlog.canonical import Canonical, Sha256

MAX_HOURS = 500_000
MAX_CANDIDATES = 100
MAX_REPLICATES = 1_000_000
MAX_BLOCK_DRAWS = 250_000_000

Moment = Annotated[datetime, Meta(tz=True)]
Share = Annotated[float, Meta(ge=0, le=1)]
Whole = Annotated[int, Meta(ge=0, le=1_000_000)]


class Rules(Canonical, frozen=True):
    """The thresholds that a protocol gives only in prose."""

    horizon_regression_limit: Annotated[float, Meta(ge=0, le=1_000_000)] = 0.05
    direction_limit: Share = 0.02
    direction_deadband: Share = 1e-6
    failure_rate_margin: Share = 0.0
    purge_hours: Whole = 16
    embargo_hours: Whole = 24
    fold_origins: Annotated[int, Meta(ge=1, le=1_000_000)] = 720
    max_missing_outcomes: Share = 0.02
    max_unusable: Share = 0.05


class Plan(Canonical, frozen=True, dict=True):
    """Binds a protocol to models, a price series and dates."""

    name: Name
    protocol_sha256: Sha256
    phase: Literal["backtest", "holdout", "shadow"]
    series: Name
    history_from: Moment
    first_origin: Moment
    last_origin: Moment
    champion: Name
    candidates: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_CANDIDATES)]
    cutoff: Moment | None = None
    grace_minutes: Whole = 5
    sealed: bool = False
    witnesses: tuple[Text, ...] = ()
    quorum: Whole = 0
    exploratory: bool = False
    rules: Rules = Rules()

    @cached_property
    def history_hour(self) -> int:
        return self._hour("history_from")

    @cached_property
    def origins(self) -> range:
        return range(self._hour("first_origin"), self._hour("last_origin") + 1)

    @cached_property
    def models(self) -> tuple[str, ...]:
        """Those whose forecasts are committed. A baseline's are derived, even as champion."""
        return self.candidates if self.champion in BASELINES else (self.champion, *self.candidates)

    @property
    def training_gap(self) -> int:
        return self.rules.purge_hours + self.rules.embargo_hours

    def model_behind(self, comparator: str) -> str:
        return self.champion if comparator == CHAMPION else comparator

    def last_target(self, terms: Terms) -> int:
        return self.origins.stop - 1 + max(terms.horizons)

    def completed(self, terms: Terms) -> "Plan":
        """The plan as it is stored: in UTC, and with its cutoff."""
        given = {
            name: getattr(self, name) for name in ("history_from", "first_origin", "last_origin", "cutoff")
        }
        plan = replace(self, **{name: moment_at(instant_of(time)) for name, time in given.items() if time})
        return replace(plan, cutoff=plan.cutoff or moment_at(plan.last_target(terms) * HOUR))

    def check(self, terms: Terms) -> None:
        check_name(self.name, "study")
        if self.phase != "backtest":
            raise RefusedError(f"phase: this version runs backtest studies only, not {self.phase}")
        if self.sealed or self.witnesses or self.quorum:
            raise RefusedError("a backtest cannot be sealed, and has no witnesses or quorum")
        if len({self.champion, *self.candidates}) <= len(self.candidates):
            raise RefusedError("a model is named twice among the champion and the candidates")
        for name in self.candidates:
            if name in BASELINES:
                raise RefusedError(f"candidates: {name} is a baseline, which can only be the champion")
        self._check_dates(terms)
        self._check_size(terms)

    def _check_dates(self, terms: Terms) -> None:
        if not self.origins:
            raise RefusedError("last_origin is before first_origin")
        needed = max(QUANTILE_WINDOW + max(terms.horizons), WARM_UP_HOURS + self.training_gap)
        if self.origins.start - self.history_hour < needed:
            raise RefusedError(
                f"the baselines need {needed} hours of history, so with this history_from the "
                f"first_origin cannot be before {show_hour(self.history_hour + needed)}"
            )
        last_target = self.last_target(terms)
        if not self.cutoff or self.cutoff.utcoffset() or instant_of(self.cutoff) < last_target * HOUR:
            raise RefusedError(f"cutoff must be in UTC, and no earlier than {show_hour(last_target)}")

    def _check_size(self, terms: Terms) -> None:
        if self.origins.stop - self.history_hour > MAX_HOURS:
            raise RefusedError(f"from history_from to last_origin is over the limit of {MAX_HOURS:,} hours")
        draws = terms.replicates * (len(self.origins) // terms.block_length)
        if terms.replicates > MAX_REPLICATES or draws > MAX_BLOCK_DRAWS:
            raise RefusedError(
                f"the bootstrap would pass its limit of {MAX_REPLICATES:,} replicates, or of "
                f"{MAX_BLOCK_DRAWS:,} blocks drawn in all; use fewer replicates or longer blocks"
            )

    def _hour(self, field: str) -> int:
        with located(field):
            return hour_of(getattr(self, field))
