"""The forecasts that a power estimate starts from: those of a backtest, or else the baselines'."""

from dataclasses import dataclass, replace

import numpy as np

from ledger.entries.design import Design
from ledger.entries.outcomes import Closes
from ledger.entries.terms import BASELINES, PERSISTENCE, STRONGEST_SIMPLE
from ledger.errors import RefusedError
from ledger.study.history import History
from ledger.study.outcomes import grid_of
from ledger.study.rows import Floats
from ledger.wording import listed

from ..core.analysis import Analysis
from ..core.losses import Forecast, Loss, loss_of
from .rehearsal import LEAST_PILOT_DAYS, hours_needed, on_past_prices

_MOST_HORIZONS = 8  # neighbouring horizons have like errors, so a few stand for many
_HORIZONS_IN_PILOT = 8  # a pilot must span this many of its longest horizon, or its variance cannot be estimated


@dataclass(frozen=True)
class Pilot:
    """Outcomes and forecasts as returns, by origin and by one of `horizons`. They are NaN where a key is not scored."""

    primary_loss: Loss
    horizons: tuple[int, ...]
    outcomes: Floats
    candidate: Floats
    comparators: dict[str, Floats]
    no_outcome: Floats  # by origin, the share of keys with no outcome, over all of the protocol's horizons
    unscored_beyond_champion: Floats  # by origin, the candidate's unscored share of keys less the champion's
    interval_share: float  # of the keys with an outcome, where the candidate and the champion give every quantile
    source: str
    caveats: tuple[str, ...] = ()

    @classmethod
    def of_study(cls, design: Design, history: History, candidate: str | None) -> "Pilot":
        """Return the pilot that one candidate of an earlier study gives for `design`.

        Raises RefusedError if the horizons differ, the candidate is unknown or ambiguous, or there are too few pairs.
        """
        past = history.design
        if past.horizons != design.horizons:
            raise RefusedError(f"the pilot {past.name} has other horizons: {listed(past.horizons)}")
        shared = [name for name in design.candidates if name in past.candidates]
        choices = [candidate] if candidate else shared or past.candidates
        if len(choices) > 1 or choices[0] not in past.candidates:
            raise RefusedError(f"pass --candidate with one of the pilot's: {listed(past.candidates)}")
        past = replace(past, pool=design.pool or past.pool, method=design.method)
        analysis = Analysis.of(history, design=past)
        champion = design.champion if design.champion in analysis.predictions else past.champion
        pilot = cls._of(design, analysis, choices[0], champion, f"the pilot {past.name}")
        caveats = {
            "A pilot shows one market. A middling chance can be off by 30 points, or more if the pilot is short.": True,
            f"The pilot has no {design.champion}, so {champion} stands in for it.": (champion != design.champion),
            "The pilot's forecasts lack quantiles. If the study's do too, its interval tests are blocked.": (
                design.levels and not pilot.interval_share
            ),
        }
        source = f"{choices[0]} and the champion {champion} in {pilot.source}"
        return replace(pilot, source=source, caveats=tuple(text for text, applies in caveats.items() if applies))

    @classmethod
    def of_baselines(cls, design: Design, closes: Closes) -> "Pilot":
        """Return a pilot made from past closes alone. Raises RefusedError if there are too few.

        The candidate starts as persistence, so all of its skill and noise are those that `GainAdjuster` gives it.
        """
        if not (past := on_past_prices(design, closes)):
            days = -(-hours_needed(design) // 24)
            raise RefusedError(f"without a --pilot, power needs {days:,} days of closes in {design.dataset}")
        champion = design.champion
        if champion not in BASELINES:
            champion = STRONGEST_SIMPLE if design.pool else "drift_7d"
        past = replace(past.with_horizons(_spread_out(past.horizons)), champion=champion)
        analysis = Analysis(past, grid_of(closes, past), {})
        return replace(
            cls._of(design, analysis, PERSISTENCE, champion, f"the series {design.dataset}"),
            interval_share=1.0,
            source=f"{design.dataset}, with an imagined regression as the candidate and a baseline as the champion",
            caveats=(
                "This is only a rough guide. A model with the same gain that is bolder or more timid, or that faces "
                "a champion with skill, can be over 50 points away. Pass --pilot to estimate for your own.",
            ),
        )

    @classmethod
    def _of(cls, design: Design, analysis: Analysis, candidate: str, champion: str, source: str) -> "Pilot":
        if (loss := loss_of(design)).inputs != "point":
            raise RefusedError(f"power is estimated only for a loss of the point forecast, and {loss.name} is not one")
        horizons = _spread_out(design.horizons)
        columns = [analysis.design.horizons.index(horizon) for horizon in horizons]

        def returns(model: str) -> Floats:
            return analysis.predictions[champion if model == design.champion else model].forecast.point[:, columns]

        ours, theirs = analysis.predictions[candidate], analysis.predictions[champion]
        no_outcome = np.isnan(analysis.outcomes)
        quantiles = ours.forecast.quantiles + theirs.forecast.quantiles
        with_intervals = np.isfinite(quantiles).all(axis=2) & bool(quantiles.size)
        pilot = cls(
            primary_loss=loss,
            horizons=horizons,
            outcomes=analysis.outcomes[:, columns],
            candidate=ours.forecast.point[:, columns],
            comparators={name: returns(design.model_behind(name)) for name in design.comparators},
            no_outcome=no_outcome.mean(axis=1),
            unscored_beyond_champion=theirs.scored.mean(axis=1) - ours.scored.mean(axis=1),
            interval_share=float((with_intervals.sum(axis=0) / (~no_outcome).sum(axis=0).clip(1)).min()),
            source=source,
        )
        pilot._check()
        return pilot

    def _check(self) -> None:
        least = max(24 * LEAST_PILOT_DAYS, _HORIZONS_IN_PILOT * max(self.horizons))
        for name, returns in self.comparators.items():
            paired = ~np.isnan(self.candidate + returns)
            if (pairs := paired.sum(axis=0).min()) < least:
                raise RefusedError(
                    f"power needs {least:,} scored pairs at each horizon, and {self.source} has {pairs:,} with {name}"
                )
            if not self.loss(returns)[paired].any():
                raise RefusedError(f"{name} makes no error in {self.source}, so nothing can gain on it")

    def loss(self, predicted: Floats) -> Floats:
        """Return the study's primary loss of these returns, whose last two axes are those of the outcomes."""
        return self.primary_loss.function(Forecast(predicted), self.outcomes)

    def gain(self, predicted: Floats, against: str) -> float:
        """Return the share of a comparator's primary loss that is saved.

        `predicted` may have a first axis of copies.
        """
        ours, theirs = self.loss(predicted), self.loss(self.comparators[against])
        paired = ~np.isnan(self.candidate + theirs)
        ours, theirs = (np.where(paired, losses, 0) / paired.sum(axis=0) for losses in (ours, theirs))
        return float(1 - ours.sum(axis=(-2, -1)).mean() / theirs.sum())


def _spread_out(horizons: tuple[int, ...]) -> tuple[int, ...]:
    """Return a few of the horizons, evenly spread from the shortest to the longest."""
    places = np.linspace(0, len(horizons) - 1, min(len(horizons), _MOST_HORIZONS)).round().astype(int)
    return tuple(np.sort(horizons)[places].tolist())
