"""The protocol and the backtest that a contest implies."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec import structs

from ledger.entries.design import Design, Domain
from ledger.entries.plans_v3 import StudyPlanV3, describe
from ledger.entries.protocols import Protocol, protocol_digest
from ledger.entries.terms_v3 import (
    BASELINES,
    FREQUENCY,
    LISTED,
    NO_CHANGE,
    PROBABILITY_LOSSES,
    QUANTILE_LOSSES,
    SEASONAL,
    ProtocolTermsV3,
)
from ledger.errors import RefusedError
from ledger.ingest.forecasts.rounds import Rounds
from ledger.ingest.hubs import Hub
from ledger.ingest.observed import Observed
from ledger.ingest.options import ContestOptions
from ledger.ingest.tables import some_of
from ledger.study.plans import with_defaults
from ledger.study.rows import Floats
from ledger.study.starting_points import starting_document
from ledger.times import DAY, moment_at

_SEASONS = {"1d": 7, "1w": 52, "1mo": 12, "2mo": 6, "3mo": 4, "4mo": 3, "6mo": 2}
_FEWEST_SEASONS = 3


@dataclass(frozen=True)
class ImpliedStudy:
    """What a contest shows of its study before its forecasts' values are read."""

    name: str
    series: tuple[str, ...]
    rounds: Rounds
    observed: Observed
    options: ContestOptions
    hub: Hub | None

    def design(self, models: Collection[str], loss: str, levels: Sequence[float]) -> tuple[Design, dict[str, Any]]:
        """Return the backtest of these models, and its protocol. Raises RefusedError if the options do not fit."""
        options, rounds, observed = self.options, self.rounds, self.observed
        calendar, is_event = rounds.calendar, loss in PROBABILITY_LOSSES
        if loss in QUANTILE_LOSSES and not levels:
            raise RefusedError(f"--loss {loss} needs quantiles at levels that the models share, and it has none")
        transform = options.transform or "none"
        due = self.hub.due_day if self.hub else None
        document = starting_document(
            "demand",
            subject=(self.hub and self.hub.target) or "the outcomes",
            step=rounds.terms.step,
            anchor=rounds.terms.anchor.isoformat().replace("+00:00", "Z"),
            ends_after=rounds.terms.ends_after,
            every=rounds.every or rounds.stride,
            deadline="0min" if due is None else f"{due}d@23:59",
            zone=self.hub.zone if self.hub and due is not None else None,
            horizons=rounds.horizons,
            domain=_domain(observed, transform, is_event=is_event),
            transform=transform,
            season=_usual_season(rounds, observed, transform) if options.season is None else options.season,
            settling="cutoff",
            loss=loss,
            quantiles=levels,
        )
        if rounds.until_next_origin:
            document["schedule"]["until_next_origin"] = True
        champion = self._champion(models, is_event=is_event)
        if champion == SEASONAL and document["target"]["season"] == 1:
            raise RefusedError("the seasonal baseline needs a season of two ticks or more; pass --season")
        document["estimands"]["comparisons"]["required"] = ["champion"]
        # The same design always has the same version, so two imports into one ledger never clash.
        document["protocol_version"] = f"backtest-{protocol_digest(document)[:12]}"
        entry = Protocol.of(document)
        terms = entry.terms
        assert isinstance(terms, ProtocolTermsV3)

        def moment(tick: int) -> Any:
            return moment_at(calendar.instant(int(tick)))

        start = min(calendar.tick_at(int(observed.instants[0])), rounds.origins[0] + min(rounds.horizons[0], 0))
        plan = StudyPlanV3(
            name=self.name,
            protocol_sha256=terms.sha256,
            phase="backtest",
            dataset=self.name,
            series=self.series,
            history_from=moment(start),
            first_origin=moment(rounds.origins[0]),
            last_origin=moment(rounds.origins[-1]),
            champion=champion,
            candidates=tuple(model for model in models if model != champion),
            origins=() if rounds.every else tuple(map(moment, rounds.origins)),
            series_origins={name: (moment(first), moment(last)) for name, (first, last) in rounds.spans.items()},
            ticks=tuple(map(moment_at, rounds.ticks)) if rounds.terms.step == LISTED else (),
        )
        if not plan.candidates:
            raise RefusedError("it has no model to compare with the baseline")
        return describe(with_defaults(plan, terms), terms), entry.parsed

    def _champion(self, models: Collection[str], *, is_event: bool) -> str:
        given = self.options.baseline
        if given is None:
            return FREQUENCY if is_event else NO_CHANGE
        for name in (given, f"baseline:{given}"):
            if name in models or name in BASELINES:
                return name
        raise RefusedError(f"--baseline {given} is not one of its models, which are {some_of(models)}")


def allowing_for_pending(design: Design, grid: Floats) -> Design:
    """Raise the limit on absent outcomes by the share of keys whose targets come after the newest outcome."""
    plan, terms, keys = design.plan, design.terms, design.keys
    assert isinstance(plan, StudyPlanV3)
    assert isinstance(terms, ProtocolTermsV3)
    newest = design.history_start + np.flatnonzero(~np.isnan(grid).all(axis=1))[-1]
    if newest >= keys.last_target:
        return design
    planned = keys.planned().reshape(keys.cube).sum(axis=1)
    is_pending = keys.schedule.origin(np.arange(len(planned)))[:, None] + np.array(keys.horizons) > newest
    limit = min(round(plan.rules.max_missing_outcomes + float(planned[is_pending].sum() / planned.sum()), 4), 1.0)
    return describe(structs.replace(plan, rules=structs.replace(plan.rules, max_missing_outcomes=limit)), terms)


def _domain(observed: Observed, transform: str, *, is_event: bool) -> Domain:
    if is_event and transform == "none":
        observed.check_domain("binary", "for the probability of a rise, pass --transform rise")
        return "binary"
    needed: dict[str, Domain] = {"log_return": "positive", "log1p": "non_negative"}
    if transform in needed:
        observed.check_domain(needed[transform], f"--transform {transform} cannot take it")
    return needed.get(transform, "non_negative" if observed.values.min() >= 0 else "real")


def _usual_season(rounds: Rounds, observed: Observed, transform: str) -> int:
    """Return the ticks in a day, a week or a year, if the outcomes span a few of those, and otherwise 1."""
    step, calendar = rounds.terms.usual_step, rounds.calendar
    season = DAY // step if step < DAY and not DAY % step else _SEASONS.get(rounds.terms.step, 1)
    ticks = calendar.tick_at(int(observed.instants[-1])) - calendar.tick_at(int(observed.instants[0])) + 1
    is_seasonal = ticks >= _FEWEST_SEASONS * season and transform in ("none", "log1p") and not rounds.is_counted
    return season if is_seasonal else 1
