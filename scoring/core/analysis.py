"""Every model's predictions and losses at every key of a study."""

from collections.abc import Mapping
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING

import numpy as np

from ledger.entries.design import Design
from ledger.study.rows import UNITS, Flags, Floats, Ints, Rows
from ledger.threads import in_threads, thread_count

from .attempts import Predictions, Standing, committed_predictions, derived_predictions
from .comparisons import Losses
from .losses import LARGEST_LOSS, Forecast, loss_of
from .methods import Baselines, method_of
from .naive import loss_scale
from .observations import Observations
from .on_demand import OnDemand

if TYPE_CHECKING:  # `compare` reads no ledger, and need not load its store
    from ledger.study.history import History
    from ledger.study.outcomes import Vintage

MOST_VALUES_KEPT = 1 << 23  # of a history's forecasts, which it also holds as they were committed


class Analysis:
    """The arrays behind a verdict, by round and horizon. Models come in the study's order, and then the baselines."""

    def __init__(
        self,
        design: Design,
        grid: Floats,
        standing: Mapping[str, Standing],
        *,
        keeps: bool = True,
        rounds: int | None = None,
        scale_grid: Floats | None = None,
        scales: Floats | None = None,
        derive: Baselines | None = None,
    ) -> None:
        """`grid` has the values that stand, by tick and series, from the study's history to its last target.

        Unless it `keeps` the scored forecasts and their losses, it works them out whenever they are read.
        With `rounds`, no later round has an outcome. Scales read `scale_grid`, if that is given.
        `scales` and `derive` replace the method's own scales and baselines.
        """
        self.design, self.method = design, (method := method_of(design))
        self.observed = observed = Observations.of(grid, design)
        self.for_scales = observed if scale_grid is None else Observations.of(scale_grid, design)
        self._scales, outcomes = scales, observed.outcomes
        if rounds is not None:
            outcomes = np.where(np.arange(len(outcomes))[:, None] < rounds, outcomes, np.nan)
        self.outcomes = outcomes
        self.strata = self.method.strata(observed, design)
        baselines, self.strongest = (derive or method.baselines)(observed, design)
        self.standing = standing

        def predicted(model: str) -> Predictions:
            if model in baselines:
                found = derived_predictions(lambda: baselines[model], outcomes)
            else:
                found = committed_predictions(standing[model], design, observed, outcomes)
            return found.kept() if keeps else found

        def losses_of(model: str) -> Losses:
            return method.losses(predictions[model].forecast, outcomes, design)

        models, size = [*standing, *baselines], outcomes.size * design.values_per_key if keeps else 0
        self.predictions = predictions = dict(zip(models, in_threads(predicted, models, size), strict=True))
        losses: Mapping[str, Losses] = OnDemand(models, losses_of)
        if keeps:
            losses = dict(zip(models, in_threads(losses_of, models, size), strict=True))
        self.losses = losses
        # To be read a few keys at a time: each thread's model, and the two that it may be held to.
        self.primary_losses = lru_cache(thread_count() + 2)(lambda model: losses[model]["point"].ravel())

    @classmethod
    def of(cls, history: "History", vintage: "Vintage" = "first", design: Design | None = None) -> "Analysis":
        """Analyse a study's history, under its own design or one with the same keys."""
        design = design or history.design
        grid = history.outcomes.grid(design, vintage)
        loss = partial(_row_losses, grid, design)
        standing = {model: Standing.of(each, design, loss) for model, each in history.commits.items()}
        values = len(design.keys) * design.values_per_key * (len(standing) + len(design.baselines))
        return cls(design, grid, standing, keeps=values <= MOST_VALUES_KEPT, scale_grid=history.scale_grid)

    def of_first(self, rounds: int) -> "Analysis":
        """Return the analysis in which only so many rounds have outcomes."""
        if np.isnan(self.outcomes[rounds:]).all():
            return self
        grid, scale_grid = self.observed.grid, self.for_scales.grid
        return Analysis(self.design, grid, self.standing, keeps=False, rounds=rounds, scale_grid=scale_grid)

    def unproven(self, *models: str) -> Flags:
        """Return the keys at which any of these models can at best tie, in every figure that is shown."""
        doubted = [self.predictions[model].unproven | self.predictions[model].untrusted for model in models]
        return np.asarray(np.any(doubted, axis=0) & self.design.needs_proof)

    @cached_property
    def series_factors(self) -> Floats:
        """What each series' primary loss is multiplied by: its weight, where the mean is 1, over any scale.

        A scale with a window gives it a first axis of rounds. It is NaN without a scale, and such keys count nowhere.
        """
        return self.factors_under(self.scales if self.design.target.is_scaled else np.ones(1))

    def factors_under(self, scales: Floats) -> Floats:
        design = self.design
        weights = np.array(design.weights) / np.mean(design.weights) if design.weights else np.ones(design.keys.cube[1])
        return np.asarray(weights / scales.clip(1 / LARGEST_LOSS, LARGEST_LOSS) ** loss_of(design).degree)

    @cached_property
    def scales(self) -> Floats:
        return loss_scale(self.for_scales, self.design) if self._scales is None else self._scales

    @property
    def keys_that_count(self) -> Flags:
        """The planned keys that have a scale, by round, series and horizon."""
        cube, counts = self.design.keys.cube, ~np.isnan(self.series_factors)[..., None]
        # Otherwise months or whole series could be dropped unseen, by logging nothing.
        if self.design.target.scale_window or self.design.is_live:
            counts = counts | np.isnan(self.outcomes).reshape(cube)
        return np.asarray(self.observed.planned.reshape(cube) & counts)

    def weighted_loss(self, model: str) -> Floats:
        """Return a model's primary loss by round, series and horizon, scaled and weighted. It is NaN unless scored."""
        return self._weighted(self.losses[model]["point"].ravel(), slice(None)).reshape(self.design.keys.cube)

    def weighted_loss_at(self, model: str, keys: Ints | slice) -> Floats:
        return self._weighted(self.primary_losses(model), keys)

    def _weighted(self, losses: Floats, keys: Ints | slice) -> Floats:
        with np.errstate(over="ignore"):
            losses = losses[keys] * self._factors_by_key[keys]
        return np.asarray(np.minimum(losses, LARGEST_LOSS, out=losses))

    @cached_property
    def _factors_by_key(self) -> Floats:
        return np.broadcast_to(self.series_factors[..., None], self.design.keys.cube).ravel()


def row_forecasts(observed: Observations, design: Design, rows: Rows) -> Forecast:
    """Return the forecast of each of some rows, which may share a key, on the scale of the target's transform."""
    bases = observed.bases[design.keys.round_of(rows.keys), design.keys.series_place(rows.keys), None]
    values = np.where(rows.states(UNITS)[:, None], rows.values, observed.transform.forecast(rows.values, bases))
    return Forecast(values[:, 0], values[:, 1:], design.levels)


def _row_losses(grid: Floats, design: Design, rows: Rows) -> Floats:
    observed = Observations.of(grid, design)
    with np.errstate(all="ignore"):
        return loss_of(design).function(row_forecasts(observed, design, rows), observed.outcomes.flat[rows.keys])
