"""The result of one test, and running a whole family of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from msgspec import Struct, convert

from ledger.entries.design import Design
from ledger.entries.family import family
from ledger.entries.terms import MOVING_BLOCK_V1
from ledger.progress import Progress
from ledger.study.batching import batches_of, runs_of
from ledger.study.rows import Flags, Floats
from ledger.threads import in_threads

from .batch_tests import batch_totals, bound_by_round, bound_totals, lucky_streak, p_by_round
from .inference import holm
from .losses import rounded
from .paired import PairedTests, Shared, Table

Losses = Mapping[str, Floats]  # by endpoint
Stakes = Callable[[str, str], Floats]  # what a candidate loses besides to another model, by horizon
_Tables = dict[tuple[str, str, str], dict[str, list[list[float]]]]  # by candidate, comparator and endpoint


class Comparison(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One test of the family. `difference` is the candidate's mean minus the comparator's."""

    candidate: str
    comparator: str
    endpoint: str
    horizon_hours: int | None
    stratum: str
    status: Literal["tested", "blocked"]
    pairs: int
    blocks: int
    batches: int
    candidate_mean: float | None
    comparator_mean: float | None
    difference: float | None
    se: float | None
    ci_low: float | None
    ci_high: float | None
    p_percentile: float | None
    p_value: float | None
    p_holm: float | None
    adjusted_low: float | None
    adjusted_high: float | None

    @property
    def is_primary(self) -> bool:
        """Whether it tests the primary loss over all rounds."""
        return (self.endpoint, self.stratum) == ("primary", "all")

    @property
    def gain(self) -> float | None:
        """The share of the comparator's mean that the candidate saves."""
        return self._saved(self.difference)

    @property
    def gain_bounds(self) -> tuple[float | None, float | None]:
        """The adjusted lower and upper bounds of `gain`. No model can save more than the whole loss."""
        high = self._saved(self.adjusted_low)
        return self._saved(self.adjusted_high), high and min(high, 1.0)

    def _saved(self, difference: float | None) -> float | None:
        return -difference / self.comparator_mean if difference is not None and self.comparator_mean else None


class HolmFamily:
    """Every test of a study, adjusted as one family."""

    def __init__(
        self, design: Design, strata: Mapping[str, Flags], losses: Mapping[str, Losses], progress: Progress
    ) -> None:
        self._design, self._strata, self._losses, self._progress = design, strata, losses, progress
        endpoints = list(losses[design.champion])
        self._hypotheses = family(design, strata, endpoints)
        self._tables = self._run(design.candidates, endpoints, {})

    def results(self) -> list[Comparison]:
        return self._adjusted(self._tables)

    def results_with_ties(
        self,
        candidates: Sequence[str],
        unproven: Mapping[str, Flags],
        endpoints: Sequence[str],
        stakes: Stakes | None = None,
    ) -> list[Comparison]:
        return self._adjusted(self._tables | self._run(candidates, endpoints, unproven, stakes))

    def _run(
        self,
        candidates: Sequence[str],
        chosen: Sequence[str],
        unproven: Mapping[str, Flags],
        stakes: Stakes | None = None,
    ) -> _Tables:
        design, members = self._design, np.column_stack(list(self._strata.values()))
        # Every method that uses this family draws the same blocks, so that they differ only in their gates.
        paired = PairedTests(members, MOVING_BLOCK_V1, design.inference, len(self._hypotheses))

        def compare(endpoint: str) -> _Tables:
            tables, yardstick = {}, self._losses[design.champion][endpoint]

            def shared(model: str) -> Shared:
                return Shared(self._losses[model][endpoint], yardstick)

            comparators = {name: shared(design.model_behind(name)) for name in design.comparators}
            for candidate, own in ((name, shared(name)) for name in candidates):
                for comparator, other in comparators.items():
                    model, ours, theirs = design.model_behind(comparator), own.losses, other.losses
                    if unproven:
                        worse = np.minimum if endpoint == "coverage" else np.maximum
                        ours = np.where(unproven[candidate] | unproven[model], worse(ours, theirs), ours)
                    if stakes and endpoint == "point":
                        ours = np.where(np.isnan(ours), theirs, ours)  # or a few keys could carry a horizon's mean
                        ours = ours + rounded(stakes(candidate, model) / (~np.isnan(ours - theirs)).sum(axis=0).clip(1))
                    table = paired.compare(ours, theirs, with_primary=endpoint == "point", shared=(own, other))
                    table["least_p"] = np.zeros(table["p_value"].shape)
                    if endpoint in ("point", "direction") and design.is_live and not design.is_legacy:
                        self._guard_by_round(
                            table, *np.nan_to_num([ours - theirs, theirs]), has_primary=endpoint == "point"
                        )
                    tables[candidate, comparator, endpoint] = {name: each.tolist() for name, each in table.items()}
            return tables

        found: _Tables = {}
        for done, tables in enumerate(in_threads(compare, chosen), 1):
            found |= tables
            self._progress("Resampling", done, len(chosen))
        return found

    def _guard_by_round(self, table: Table, differences: Floats, sizes: Floats, *, has_primary: bool) -> None:
        """Make the tests that gates read no bolder than their rounds allow. A team can make batches come out alike."""
        design, column = self._design, [*self._strata].index("all")
        runs = runs_of(design, len(differences))
        tries, at = len(design.candidates), (slice(len(design.horizons)), column)
        highs = np.array([bound_by_round(each, runs, design.inference.alpha / 2 / tries) for each in differences.T])
        table["adjusted_high"][at] = np.maximum(table["adjusted_high"][at], highs / table["pairs"][at].clip(1))
        if has_primary:
            gains, usual = differences.sum(axis=1), sizes.sum(axis=1)
            # The protocol's own batches may be hours long, and know nothing of a bias that lasts for weeks.
            totals, shares = (batch_totals(each[:, None], batches_of(design)) for each in (gains, usual))
            p_value = np.fmax(p_by_round(gains, runs), bound_totals(totals, design, sizes=shares).p_value)
            is_luck = gains.sum() + lucky_streak(-differences, design) >= 0
            table["least_p"][-1, column] = 1 if is_luck else np.minimum(p_value * tries, 1)

    def _adjusted(self, tables: _Tables) -> list[Comparison]:
        results, strata = [], list(self._strata)
        for candidate, comparator, stratum, endpoint, horizon in self._hypotheses:
            source, row = (endpoint, self._design.horizons.index(horizon)) if horizon else ("point", -1)
            table, column = tables[candidate, comparator, source], strata.index(stratum)
            results.append({name: rows[row][column] for name, rows in table.items()})
        least = [result.pop("least_p") for result in results]
        adjusted = np.maximum(holm(np.array([result["p_value"] for result in results])), least).tolist()
        return [
            _comparison(hypothesis._asdict(), result | {"p_holm": p_holm})
            for hypothesis, result, p_holm in zip(self._hypotheses, results, adjusted, strict=True)
        ]


def _comparison(names: dict[str, object], statistics: dict[str, float]) -> Comparison:
    defined = {name: None if math.isnan(value) else value for name, value in statistics.items()}
    status = "blocked" if defined["p_value"] is None else "tested"
    return convert(names | defined | {"status": status}, Comparison, strict=False)
