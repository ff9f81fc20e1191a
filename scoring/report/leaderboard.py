"""Every model and baseline, ranked. It tells, and decides nothing, so a replay never runs it."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from msgspec.structs import asdict

from ledger.entries.design import Design
from ledger.study.batching import Batches, batches_of
from ledger.study.rows import Column, Flags, Floats
from ledger.threads import in_threads

from ..core.analysis import Analysis
from ..core.batch_tests import batch_totals, bound_totals
from .best_set import LEVEL, confidence_p_values
from .report import Basis, LossPair, Pair, Part, Ranked, Ranking, Role
from .scores import BELOW, Scores

By = Literal["horizon", "series"]
_MOST_SKIPPED = 0.05  # of the keys, or of their worst losses, beyond what the most complete model skips
_MOST_PAIRED, _MOST_PARTS = 60, 4000  # models and rows in a report; the tables have all
_PART_REPLICATES = 2000
_CELLS_AT_ONCE = 1 << 20
_TINY = 1e-300  # stands in for a loss of 0, so that a perfect model still leaves the others in order


class Leaderboard:
    """The ranking of a study's models. Each part is computed when it is first asked for."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._design = analysis, (design := analysis.design)
        self._models, cube = list(analysis.predictions), design.keys.cube
        self._pool = np.array([model in design.models for model in self._models])
        self._weights = np.array(design.weights) / np.mean(design.weights) if design.weights else np.ones(cube[1])
        self._losses = np.empty((len(self._models), *cube))  # by model, round, series and horizon; 0 where it has none
        self._has = np.empty(self._losses.shape, bool)

        def fill(place: int) -> None:
            losses = np.maximum(analysis.weighted_loss(self._models[place]), _TINY, out=self._losses[place])
            self._has[place] = ~np.isnan(losses)
            np.fmax(losses, 0, out=losses)

        [*in_threads(fill, range(len(self._models)), len(design.keys))]
        self._unproven = {
            model: doubted
            for model, each in analysis.predictions.items()
            if design.needs_proof and (doubted := analysis.unproven(model) & each.scored).any()
        }
        yardsticks = list(dict.fromkeys([design.champion, *design.baselines[:1]]))
        self._scores = Scores(analysis, self._weights, self._unproven, yardsticks)
        self._keys = int((~np.isnan(analysis.outcomes)).sum())
        rounds = np.flatnonzero(self._has.any(axis=(0, 2, 3)))  # a live study has not reached its last
        self.batches = batches_of(design, int(rounds.max(initial=0)) + 1)
        if not self.batches.of_series and len(rounds) and (first := int(rounds[0])):
            later = batches_of(design, int(rounds[-1]) + 1 - first)
            self.batches = later if later.of_series else Batches(tuple(first + edge for edge in later.edges))
        self._by_batch = self._batch_totals()
        skills = self._log_skills(self._by_batch.sum(axis=0))
        known = [model for model in yardsticks if not np.isnan(skills[self._models.index(model)])]
        self.reference = known[0] if known else None
        self._skills = self._relative(skills)
        self._order = np.argsort(skills.round(12), kind="stable").tolist()

    @property
    def analysis(self) -> Analysis:
        return self._analysis

    @cached_property
    def rows(self) -> list[Ranked]:
        """A row for each model, best first."""
        p_values = self._p_values()
        size = self._has[0].size * self._design.values_per_key
        return [*in_threads(lambda place: self._row(place, float(p_values[place])), self._order, size)]

    @property
    def basis(self) -> Basis:
        return Basis(
            loss=self._design.loss,
            is_scaled=self._design.target.is_scaled,
            is_weighted=bool(self._design.weights),
            transform=self._design.target.transform,
            reference=self.reference,
            keys=self._keys,
            level=LEVEL,
            batches=self.batches.size,
            resampled="series" if self.batches.of_series else "rounds",
        )

    def ranking(self) -> Ranking:
        """Return how the rows were made, with as many pairs and breakdowns as a report lists."""
        pairs, by_horizon, by_series = self.pairs(_MOST_PAIRED), self._parts("horizon"), self._parts("series")
        return Ranking(
            **asdict(self.basis),
            pairs=[Pair(**row) for row in _records(pairs)],
            by_horizon=by_horizon,
            by_series=by_series,
            by_loss=[LossPair(**row) for row in self._by_loss()],
            left_out={
                "pairs": math.comb(len(self._models), 2) - len(pairs["model"]),
                "by_horizon": len(self._models) * len(self._design.horizons) - len(by_horizon),
                "by_series": len(self._models) * len(self._weights) - len(by_series),
            },
        )

    def pairs(self, most_models: int | None = None) -> dict[str, Column]:
        """Return columns with the mean difference of each pair on the keys that both have, the better ranked first."""
        order = np.array(self._order[:most_models])
        ours, theirs = (order[places] for places in np.triu_indices(len(order), 1))
        counts, weights = np.zeros((2, len(self._models), len(self._models)))
        cells = np.broadcast_to(self._weights[:, None], self._has.shape[1:]).ravel()
        has, step = self._has.reshape(len(self._models), -1), _CELLS_AT_ONCE // len(self._models)
        for first in range(0, len(cells), step):
            part = has[:, first : first + step].astype(float)
            counts += part @ part.T
            weights += (part * cells[first : first + step]) @ part.T
        differences = self._by_batch[:, ours, theirs] - self._by_batch[:, theirs, ours]
        test = bound_totals(differences, self._design, batches=self.batches, sizes=self._by_batch[:, theirs, ours])
        names, totals = np.array(self._models, object), self._by_batch.sum(axis=0)
        shared = np.where(counts > 0, weights, np.nan)[ours, theirs]
        return {
            "model": names[ours],
            "against": names[theirs],
            "count": counts[ours, theirs].astype(int),
            "ratio": _exp(_log_ratios(totals)[ours, theirs]),
            "difference": test.total / shared,
            "low": test.low[0] / shared,
            "high": test.high[0] / shared,
        }

    def breakdown(self, by: By) -> Iterator[dict[str, Column]]:
        """Yield each model's columns, with a row for each horizon or series and every score."""
        for place, columns in self._breakdown(by, None):
            means = self._scores.means(self._models[place], by[0])
            yield columns | {name: values for name, values in means.items() if not name.startswith(BELOW)}

    def _breakdown(self, by: By, most: int | None) -> Iterator[tuple[int, dict[str, Column]]]:
        axis, names = (3, np.array(self._design.horizons)) if by == "horizon" else (2, self._series)
        names, skills = names[:most], []
        step = max(_CELLS_AT_ONCE * self._has.shape[axis] // self._has.size // len(self._models), 1)
        for first in range(0, len(names), step):
            where = (*[slice(None)] * axis, slice(first, min(first + step, len(names))))
            skills.append(self._relative(self._log_skills(self._shared_totals(where, axis))))
        by_model = np.concatenate(skills).T
        for place in self._order:
            scored = self._analysis.predictions[self._models[place]].scored.reshape(self._has.shape[1:])
            counts = scored.sum(axis=(0, 4 - axis))[:most]
            model = np.full(len(names), self._models[place], object)
            yield place, {"model": model, by: names, "count": counts, "relative_skill": by_model[place]}

    @cached_property
    def _series(self) -> Column:
        return np.array(self._design.keys.series, object)

    def _parts(self, by: By) -> list[Part]:
        most = max(_MOST_PARTS // len(self._models), 1)
        against, parts = self._against_reference(by, most), list[Part]()
        for place, columns in self._breakdown(by, most):
            columns["loss"] = self._scores.mean_loss(self._models[place], by[0])[:most]
            parts += [Part(**row) for row in _records(columns | {name: x[:, place] for name, x in against.items()})]
        return parts

    def _against_reference(self, by: By, most: int) -> dict[str, Floats]:
        """Return each model's mean difference from the reference, with its interval, by horizon or series and model.

        One model's intervals all hold at once with 95% confidence, by Bonferroni's rule.
        """
        if not self.reference or (by == "series" and self.batches.of_series):
            return {}
        theirs, axis, by_batch = self._models.index(self.reference), 3 if by == "horizon" else 2, []
        where = [slice(most if place == axis else None) for place in range(4)]
        has, weights = self._has[tuple(where)], self._weights[where[2]]
        shared = np.einsum(f"mrsh,s->{by[0]}m", has & has[theirs], weights)
        shared[shared == 0] = shared[:, theirs] = np.nan
        for ends in pairwise(self.batches.edges):
            where[1 + self.batches.of_series] = slice(*ends)
            totals = self._shared_totals(tuple(where), axis)
            by_batch.append((totals[:, :, theirs] - totals[:, theirs], totals[:, theirs].copy()))
        differences, sizes = map(np.array, zip(*by_batch, strict=True))
        return self._joint_intervals(differences, sizes, shared)

    def _by_loss(self) -> Iterator[dict[str, Any]]:
        """Yield each model's difference from the reference in each named loss that they share."""
        if not (reference := self.reference):
            return
        reference_losses = dict(self._scores.losses(reference))
        for model in (self._models[place] for place in self._order if self._models[place] != reference):
            totals, counts = {}, []
            for name, losses in self._scores.losses(model):
                ours = self._tie_at_best(model, losses, reference_losses[name])
                theirs = self._tie_at_best(reference, reference_losses[name], losses)
                if (shared := ~np.isnan(ours + theirs)).any():
                    sums = (np.sum(each, axis=2, where=shared) * self._weights for each in (ours, theirs, shared))
                    totals[name] = [batch_totals(each, self.batches) for each in sums]
                    counts.append(shared.sum())
            if totals:
                ours, theirs, weights = np.transpose([*totals.values()], (1, 2, 0))
                with np.errstate(all="ignore"):
                    ratios = ours.sum(axis=0) / theirs.sum(axis=0)
                columns = {"loss": np.array([*totals]), "count": np.array(counts), "ratio": ratios}
                for row in _records(columns | self._joint_intervals(ours - theirs, theirs, weights.sum(axis=0))):
                    yield row | {"model": model, "against": reference}

    def _tie_at_best(self, model: str, ours: Floats, theirs: Floats) -> Floats:
        if model not in self._unproven:
            return ours
        return np.where(self._unproven[model].reshape(ours.shape), np.maximum(ours, theirs), ours)

    def _joint_intervals(self, differences: Floats, sizes: Floats, keys: Floats) -> dict[str, Floats]:
        """Turn totals by batch into means over `keys`. Along its first axis, intervals hold together at 95%."""
        design = replace(self._design, inference=self._design.inference._replace(replicates=_PART_REPLICATES))
        test = bound_totals(differences, design, (0.025 / len(keys),), batches=self.batches, sizes=sizes)
        return {"difference": test.total / keys, "low": test.low[0] / keys, "high": test.high[0] / keys}

    def _row(self, place: int, p_value: float) -> Ranked:
        model = self._models[place]
        means = {name: finite(float(mean)) for name, mean in self._scores.means(model).items()}
        count = int(self._analysis.predictions[model].scored.sum())
        known = {name: mean for name, mean in means.items() if mean is not None and name != "loss"}
        return Ranked(
            model=model,
            role=role_of(model, self._design),
            count=count,
            share=count / self._keys if self._keys else 1.0,
            unproven=int(self._unproven[model].sum()) if model in self._unproven else 0,
            loss=means["loss"],
            relative_skill=finite(float(self._skills[place])),
            in_best_set=p_value > 1 - LEVEL,
            p_value=finite(p_value),
            scores={name: mean for name, mean in known.items() if not name.startswith(BELOW)},
            calibration={name.removeprefix(BELOW): mean for name, mean in known.items() if name.startswith(BELOW)},
        )

    def _batch_totals(self) -> Floats:
        rest = [slice(None)] * (1 + self.batches.of_series)
        return np.concatenate([self._shared_totals((*rest, slice(*ends))) for ends in pairwise(self.batches.edges)])

    def _shared_totals(self, where: tuple[slice, ...], axis: int | None = None) -> Floats:
        """Return the total loss of each model i on the keys that it shares with each j, as [place on `axis`, i, j].

        `where` selects by model, round, series and horizon. An unproven loss is raised to that of j.
        """

        def grouped(values: Column) -> Column:
            part = values[where][None] if axis is None else np.moveaxis(values[where], axis, 0)
            return part.reshape(*part.shape[:2], -1)

        losses, has = grouped(self._losses), grouped(self._has)
        totals = losses @ has.astype(float).transpose(0, 2, 1)
        for model, doubted in self._unproven.items():
            place = self._models.index(model)
            counted = grouped(doubted.reshape(1, *self._has.shape[1:])) & has[:, [place]]
            totals[:, place] += (np.maximum(losses - losses[:, [place]], 0) * counted).sum(axis=2)
        return np.asarray(totals)

    def _log_skills(self, totals: Floats) -> Floats:
        """Return the mean log ratio of each model's loss to those of the committed models with which it shares keys."""
        ratios = _log_ratios(totals)[..., self._pool]
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nansum(ratios, axis=-1) / (~np.isnan(ratios)).sum(axis=-1))

    def _relative(self, skills: Floats) -> Floats:
        return _exp(skills - skills[..., [self._models.index(self.reference)]] if self.reference else skills)

    def _p_values(self) -> Floats:
        """Return each model's p-value for the best set, or NaN if it skipped too much to contend.

        At a key that it skipped, a model is charged the worst loss of any. A baseline cannot choose what to skip, so
        it is not charged. Its gaps are only kept from hiding that it is behind.
        """
        losses, has = self._losses.reshape(len(self._models), -1), self._has.reshape(len(self._models), -1)
        contested, pool = has[self._pool].any(axis=0), self._pool
        worst, skipped = losses.max(axis=0) * contested, np.flatnonzero(contested & ~has.all(axis=0))
        lost, charged = np.zeros((2, len(pool))), np.zeros((len(pool), len(pool)))  # the latter is what i loses to j
        for keys in np.array_split(skipped, len(skipped) * len(pool) // _CELLS_AT_ONCE + 1):
            gaps: Flags = ~has[:, keys]
            lost += gaps.sum(axis=1), gaps @ worst[keys]
            charged += (gaps & pool[:, None]) @ ((worst[keys] - losses[:, keys]) * ~gaps).T
        lost /= [[max(contested.sum(), 1)], [max(worst.sum(), _TINY)]]
        shortfall = lost.max(axis=0)
        is_complete = np.where(pool, shortfall <= shortfall[pool].min() + _MOST_SKIPPED, lost[0] <= 0.5)
        differences = self._by_batch - self._by_batch.transpose(0, 2, 1)
        charged *= self._by_batch.any(axis=0)  # two models that share no key cannot be told apart
        hidden = differences.sum(axis=0).clip(0) * (~pool * ((1 - lost[0].clip(max=0.5)) ** -0.5 - 1))[:, None]
        contend = np.flatnonzero(is_complete & (has & contested).any(axis=1))
        p_values, among = np.full(len(self._models), np.nan), np.ix_(contend, contend)
        p_values[contend] = confidence_p_values(
            differences[:, among[0], among[1]], (charged - charged.T + hidden)[among]
        )
        return p_values


def role_of(model: str, design: Design) -> Role:
    return "champion" if model == design.champion else "candidate" if model in design.candidates else "baseline"


def finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _log_ratios(totals: Floats) -> Floats:
    """Return ln of i's total over j's, which is NaN if they share no key."""
    logs = np.log(np.where(totals > 0, totals, np.nan))
    return np.asarray(logs - logs.swapaxes(-1, -2))


def _exp(logs: Floats) -> Floats:
    """Undo a log ratio. One that rests on a loss of 0 becomes 0, or NaN if it divides by that."""
    return np.where(logs < -300, 0, np.exp(np.where(logs > 300, np.nan, logs)))


def _records(columns: dict[str, Column]) -> Iterator[dict[str, Any]]:
    for cells in zip(*(column.tolist() for column in columns.values()), strict=True):
        yield {name: finite(x) if isinstance(x, float) else x for name, x in zip(columns, cells, strict=True)}
