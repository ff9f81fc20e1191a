"""One candidate's tests at one look of `every-gate/v1`, from plain arrays.

Each array runs by round, series and horizon. A limit is a share of the comparator's loss, which is itself uncertain,
so each gate tests a margin: the candidate's loss less that multiple of the comparator's. Source: Fieller (1954),
"Some problems in interval estimation".
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ledger.entries.design import Design
from ledger.study.batching import batch_length, batches_of, deciding_looks, runs_of, unevenness
from ledger.study.confirmation import no_change_baseline
from ledger.study.rows import Column, Flags, Floats

from .batch_tests import batch_totals, bound_by_round, bound_totals, lucky_streak
from .comparisons import Comparison
from .gates import Case, Counts
from .long_shots import long_shot_margins, unseen_loss
from .methods import method_of
from .spending import look_levels

_INTERVAL_TAIL = 0.025
_BATCHES_TO_PAIR = 16  # so that the pairs can still show a drift
_ROUNDING = 1e-9  # of the comparator's loss: no gain or shortfall this small is ever proven


class ModelLosses(NamedTuple):
    """All that the tests read of one model."""

    loss: Floats  # scaled and weighted; NaN unless the key is scored
    unproven: Flags | None = None
    unopened: Flags | None = None  # committed on time, and not opened
    move: Floats | None = None  # the sign of the change that it predicts, if direction is a gate
    stakes: Mapping[str, Floats] | None = None  # in its worst case, what it loses besides to each model
    kept_out: Floats | None = None  # in a worst case, the share of each key at which it may have called the move


class StudyLosses(NamedTuple):
    """All that the tests read. The arrays may run past a look's last round."""

    planned: Flags
    outcomes: Floats  # NaN where there is none
    models: Mapping[str, ModelLosses]
    moves: Floats | None = None  # the sign of each outcome's change, if direction is a gate
    # Given a candidate and another model, it returns the candidate's bets against what that one thinks unlikely.
    long_shots: Callable[[str, str], Floats] | None = None
    # Given a candidate, it returns what makes the losses of each worst case, if anything can have been withheld.
    worst_cases: Callable[[str], Sequence[Callable[[], "StudyLosses"]]] = lambda candidate: ()


class _Totals(NamedTuple):
    """One endpoint against one comparator, with a row for each batch and a column for each of its tests."""

    keys: Floats
    theirs: Floats
    sizes: Floats  # what a margin should be proportional to
    difference: Floats
    pass_margin: Floats  # a gate holds if this is proven below 0
    fail_margin: Floats  # and is ruled out if this is proven above 0


class _Found(NamedTuple):
    test: Comparison
    keys: float
    applies: bool
    is_luck: bool  # it would pass but for long shots


class LookTests:
    """The tests of a study's first so many rounds. Between two looks, they take the levels of the next."""

    def __init__(self, design: Design, losses: StudyLosses, rounds: int) -> None:
        self._design, self._losses, self._rounds = design, losses, rounds
        self._batches, self._batch_length = batches_of(design, rounds), batch_length(design)
        self._runs = runs_of(design, rounds)
        self._planned = losses.planned[:rounds]
        self._counted = self._planned & ~np.isnan(losses.outcomes[:rounds])
        self._looks = deciding_looks(design)
        self._look = sum(each < rounds for each in self._looks)

    def case(self, candidate: str, shortfalls: int = 0) -> Case:
        """Return all that the gates read about a candidate."""
        ours, champion = self._model(candidate), self._model(self._design.champion)
        nowhere = np.zeros_like(self._counted)
        lost = [self._counted & np.isnan(each.loss) for each in (ours, champion)]
        unproven = [nowhere if each.unproven is None else self._counted & each.unproven for each in (ours, champion)]
        no_outcome = self._planned & ~self._counted
        counts = Counts.of_keys(
            self._design, self._key_count, lost, unproven, no_outcome, champion_shut=champion.unopened
        )
        counts = counts._replace(
            shortfalls=shortfalls,
            weight_without_outcome=self._weight_without_outcome,
            series_left_out=self._series_left_out,
        )
        found = [*self._tests(candidate, ours)]
        return Case(
            self._design,
            [each.test for each in found if each.applies],
            counts,
            [each.test for each in found if each.applies and each.is_luck],
            [(x.test, x.keys) for x in found if x.test.endpoint == "direction" and x.test.status == "blocked"],
        )

    @cached_property
    def _tail_to_pass(self) -> float:
        return look_levels(self._design.inference.alpha / 2 / len(self._design.candidates), self._looks)[self._look]

    @property
    def _moves(self) -> Floats:
        assert self._losses.moves is not None
        return self._losses.moves[: self._rounds]

    @property
    def _z(self) -> float:
        return -NormalDist().inv_cdf(self._tail_to_pass)

    @property
    def lacks_outcomes(self) -> bool:
        """Whether every candidate fails the gate `outcomes_present`."""
        counts = Counts(self._key_count, int((self._planned & ~self._counted).sum()), self._weight_without_outcome)
        return "outcomes_present" in method_of(self._design).failed_counts(self._design, counts)

    @property
    def _key_count(self) -> int:
        return max(int(self._planned.sum()), 1)

    @property
    def _series_left_out(self) -> int:
        """The number that have no scale. Their keys with no outcome may still count as missing."""
        has_outcome = ~np.isnan(self._losses.outcomes[: self._rounds])
        planned, counted, observed = (each.any(axis=(0, 2)) for each in (self._planned, self._counted, has_outcome))
        return int((~planned | (observed & ~counted)).sum())

    @cached_property
    def _weight_without_outcome(self) -> float:
        """The share of a live study's keys that have no outcome, each counted at its series' mean loss with no skill.

        A series can hold most of the loss in a few of the keys, and an operator could drop its every bad round.
        """
        absent = self._planned & ~self._counted
        if not (self._design.is_live and absent.any() and self._plainest is not None):
            return 0
        return share_of_loss(absent, self._planned, self._plainest, self._design)

    @cached_property
    def _plainest(self) -> Floats | None:
        """The losses of the baseline with no skill, if the study has it."""
        name = no_change_baseline(self._design)
        return self._model(name).loss if name in self._losses.models else None

    def as_given(self) -> "LookTests":
        """Return the tests as they would be if every forecast were proven."""
        models = {name: each._replace(unproven=None) for name, each in self._losses.models.items()}
        return LookTests(self._design, self._losses._replace(models=models), self._rounds)

    def worst_cases(self, candidate: str) -> Callable[[], Iterator[Case]] | None:
        """Return what makes a candidate's worst cases, or None if nothing can have been withheld."""
        if not (makers := self._losses.worst_cases(candidate)):
            return None
        return lambda: (LookTests(self._design, make(), self._rounds).case(candidate) for make in makers)

    def _model(self, name: str) -> ModelLosses:
        loss, *others = (
            each[: self._rounds] if isinstance(each, np.ndarray) else each for each in self._losses.models[name]
        )
        return ModelLosses(np.where(self._counted, loss, np.nan), *others)  # type: ignore[arg-type]

    def _tests(self, candidate: str, ours: ModelLosses) -> Iterator[_Found]:
        design, names, parts = self._design, [], []
        cells = [("primary", None), *(("point", horizon) for horizon in design.horizons)]
        margins = np.full((2, len(cells)), design.rules.horizon_regression_limit)
        margins[:, 0] = 0, -design.effect_floor
        applies, pairs, offsets, by_round = [], [], [], []
        for comparator in design.comparators:
            theirs = self._model(model := design.model_behind(comparator))
            names += [(comparator, *cell) for cell in cells]
            totals, bounds = self._loss_totals(ours, theirs, margins, model)
            parts.append(totals)
            by_round += bounds
            applies += [True, *self._is_widespread(self._planned, among=np.ones_like(self._planned))]
            pairs.append(self._rounds_counted)
            offsets.append(margins * parts[-1].theirs.sum(axis=0))
            if design.gates_direction:
                called, totals, bounds = self._direction_totals(ours, theirs)
                by_round += bounds
                names += [(comparator, "direction", horizon) for horizon in design.horizons]
                parts.append(totals)
                applies += [*self._is_widespread(called, among=~np.isnan(theirs.loss) & (np.abs(self._moves) > 0))]
                pairs.append(called.any(axis=1).sum(axis=0))
                offsets.append(np.tile(design.rules.direction_limit * totals.keys.sum(axis=0), (2, 1)))

        totals, offset = _Totals(*map(np.hstack, zip(*parts, strict=True))), np.hstack(offsets)
        to_pass = self._tail_to_pass
        to_fail = look_levels(design.inference.alpha / 2 / sum(applies), self._looks)[self._look]
        tested, tails = np.stack(totals[3:], axis=1), (_INTERVAL_TAIL, to_pass, to_fail)
        found = bound_totals(tested, design, tails, batches=self._batches, sizes=totals.sizes[:, None])
        keys, size = totals.keys.sum(axis=0), totals.theirs.sum(axis=0)
        is_primary = np.array([endpoint == "primary" for _, endpoint, _ in names])
        seen, margin = found.high[1, 1], found.total[1]
        if self._batches.size > 1 and not self._batches.of_series:
            seen = np.maximum(seen, by_round)
            if design.is_live and design.candidates[1:] and self._batches.size >= _BATCHES_TO_PAIR:
                seen[is_primary] = np.maximum(seen[is_primary], self._bound_in_pairs(totals, is_primary))
            if design.target.is_event:
                # To call a likely event certain wins n rounds' worth of loss with a chance of about exp(−n).
                worth = (keys if design.loss == "log_score" else size) / self._rounds * unevenness(design)
                seen = np.where(is_primary, np.maximum(seen, margin - math.log(to_pass) * worth), seen)
        high = seen.copy()
        for first in np.flatnonzero(is_primary & ~np.isnan(seen)) if self._losses.long_shots else ():
            at, floor = slice(first, first + len(cells)), design.effect_floor * size[first]
            high[at] = margin[at] + self._luck(candidate, names[first][0], (seen - margin)[at], floor)
        sums = {
            "candidate_mean": size + found.total[0],
            "comparator_mean": size,
            "difference": found.total[0],
            "se": found.se[0],
            "ci_low": found.low[0, 0],
            "ci_high": found.high[0, 0],
            "adjusted_high": high + offset[0] + _ROUNDING * size * is_primary,
            "adjusted_low": found.low[2, 2] + offset[1] - _ROUNDING * size,
        }
        numbers = np.vstack([np.array([*sums.values()]) / np.where(keys > 0, keys, np.nan), found.p_value[0]])
        can_run = self._has_both_outcomes and not np.isnan(ours.loss).all()
        counts = np.hstack(pairs).tolist(), (totals.keys > 0).sum(axis=0).tolist()
        columns = names, applies, *counts, numbers.T.tolist(), keys.tolist(), (seen < 0) & (high >= 0)
        for (comparator, endpoint, horizon), is_gated, rounds, batches, values, read, is_luck in zip(
            *columns, strict=True
        ):
            blocks, needs = batches if self._batches.of_series else rounds // self._batch_length, design.inference
            has_enough = rounds >= needs.minimum_pairs and blocks >= needs.minimum_blocks
            runs = is_gated and can_run and batches > 1 and (has_enough or endpoint == "direction")
            values = values if runs else values[:3] + [math.nan] * (len(values) - 3)
            test = Comparison(
                candidate=candidate,
                comparator=comparator,
                endpoint=endpoint,
                horizon_hours=horizon,
                stratum="all",
                status="tested" if runs else "blocked",
                pairs=rounds,
                blocks=blocks,
                batches=batches,
                p_percentile=None,
                p_holm=None,
                **{name: None if math.isnan(x) else x for name, x in zip([*sums, "p_value"], values, strict=True)},
            )
            yield _Found(test, read, is_gated, is_luck)

    def _bound_in_pairs(self, totals: _Totals, tests: Flags) -> Floats:
        """Return the upper bounds on some margins to pass, with each two batches as one.

        Leaning in alternate batches hides a drift, and one of a team's many candidates then often fits that drift.
        """
        firsts = np.arange(0, self._batches.size, 2)
        margins, sizes = (np.add.reduceat(each[:, tests], firsts) for each in (totals.pass_margin, totals.sizes))
        found = bound_totals(margins, self._design, (self._tail_to_pass,), batches=self._batches, sizes=sizes)
        return np.asarray(found.high[0])

    def _luck(self, candidate: str, comparator: str, margins: Floats, floor: float) -> Floats:
        """Return the margins of the tests against a comparator, raised to what luck with long shots could gain."""
        assert self._losses.long_shots
        model = self._design.model_behind(comparator)
        # An unproven forecast may have been written after its outcome, to vouch for the others.
        keys = _is_usable(ours := self._model(candidate)) & _is_usable(self._model(model))
        bets = self._losses.long_shots(candidate, model)[:, : self._rounds] * keys
        withheld = _by_round(ours.stakes[model][: self._rounds]).sum(axis=0) if ours.stakes else 0 * margins
        return long_shot_margins(bets, withheld, self._design, self._tail_to_pass, margins, floor)

    def _loss_totals(
        self, ours: ModelLosses, theirs: ModelLosses, margins: Floats, name: str
    ) -> tuple[_Totals, list[float]]:
        """Return the totals of each batch, and the bounds by round on the margins to pass."""
        difference, is_evidence = _paired(ours.loss - theirs.loss, ours, theirs)
        by_round = _by_round(difference)
        if ours.stakes:
            by_key, keys = ours.stakes[name][: self._rounds], self._counted.sum(axis=(0, 1))
            stakes = by_key.sum(axis=(0, 1))
            # To withhold a loss must not make a gain look steadier, so rounds keep their stakes. An unseen forecast is
            # not taken to have lost in all its series at once. Batches share all out, or a gap would look like a drift.
            kept = _by_round(by_key * ~self._counted) + _with_total(by_key * self._counted).max(axis=1)
            by_round += kept + (_with_total(stakes) - kept.sum(axis=0)) / len(kept)
            shares = stakes / keys.clip(1) + stakes[keys == 0].sum() / max(keys.sum(), 1)
            difference = difference + self._counted * shares
        size = np.where(np.isnan(theirs.loss), ours.loss, theirs.loss)
        for_it = against = self._summed(difference, ours.unopened), self._summed(size)
        # A comparator's wild forecast where the candidate has none must not put the floor out of reach.
        if (self._counted & ~(is_tested := is_evidence & ~np.isnan(ours.loss))).any():
            against = self._summed(difference * is_evidence, ours.unopened), self._summed(size * is_tested)
        # A limit is no share of the stand-in, which a candidate could make as large as it liked.
        passing, failing = for_it[0] - margins[0] * self._summed(theirs.loss), against[0] - margins[1] * against[1]
        by_round += self._raises(by_round, ours.unopened)
        streak = lucky_streak(-by_round[:, 1:], self._design)
        by_round -= margins[0] * _by_round(theirs.loss)
        bounds = [self._bound(by_round[:, 0], may_stop=True), *map(self._bound, by_round.T[1:])]
        bounds[0] = max(bounds[0], by_round[:, 0].sum() + streak)
        return _Totals(self._keys, for_it[1], for_it[1], for_it[0], passing, failing), bounds

    def _direction_totals(self, ours: ModelLosses, theirs: ModelLosses) -> tuple[Flags, _Totals, list[float]]:
        """Test the keys at which the outcome moved and the comparator called a move. To call none there is wrong."""
        assert theirs.move is not None
        moves = self._moves
        called = ~np.isnan(theirs.loss) & (np.abs(moves * theirs.move) > 0)
        wrong, their_wrong = ((each.move != moves) & called for each in (ours, theirs))
        difference, is_evidence = _paired(
            np.where(np.isnan(ours.loss), np.nan, 1.0 * wrong - their_wrong), ours, theirs
        )
        if theirs.kept_out is not None:
            difference = difference + theirs.kept_out * ((ours.move != moves) & (np.abs(moves) > 0))
        if ours.stakes:  # a team could skip the calls that it would get wrong
            skipped = called & ~_is_usable(ours)
            shares = skipped.sum(axis=(0, 1)) / called.sum(axis=(0, 1)).clip(1)
            difference = difference + (skipped & ~their_wrong & (difference < 1)) * beyond_allowance(
                shares, self._design
            )
        keys, limit = self._summed(called), self._design.rules.direction_limit
        for_it, against = (self._summed(each, ours.unopened) for each in (difference, difference * is_evidence))
        totals = keys, self._summed(their_wrong), keys, for_it, for_it - limit * keys, against - limit * keys
        by_round = _by_round(difference)
        by_round += self._raises(by_round, ours.unopened) - limit * _by_round(called)
        unseen = zip(by_round.T[1:], self._unseen_wrong_calls(ours, theirs), strict=True)
        bounds = [max(self._bound(margins), margins.sum() + more) for margins, more in unseen]
        return called, _Totals(*(each[:, 1:] for each in totals)), bounds

    def _bound(self, by_round: Floats, *, may_stop: bool = False) -> float:
        return bound_by_round(by_round, self._runs, self._tail_to_pass, may_stop=may_stop)

    def _unseen_wrong_calls(self, ours: ModelLosses, theirs: ModelLosses) -> Floats:
        """Return how many more deficits in direction may be due at each horizon, where the two models' calls differ."""
        assert theirs.move is not None
        differ = ~np.isnan(ours.loss + theirs.loss) & (np.abs(theirs.move) > 0) & (ours.move != theirs.move)
        lost = (differ & (theirs.move == self._moves)).sum(axis=(0, 1), dtype=float)
        return np.asarray(np.minimum(differ.sum(axis=(0, 1)) - lost, unseen_loss(lost, np.ones_like(lost), self._z)))

    def _summed(self, values: Column, unopened: Flags | None = None) -> Floats:
        """Return each batch's total over all horizons, and then at each. An unopened round counts as the worst."""
        totals = _with_total(batch_totals(values, self._batches))
        if unopened is None or not unopened.any():
            return totals
        extra = self._raises(_by_round(values), unopened)
        if self._batches.of_series:
            return np.asarray(totals + extra.sum(axis=0) / len(totals))
        return totals + batch_totals(extra[:, None], self._batches)

    def _raises(self, by_round: Floats, unopened: Flags | None) -> Floats:
        """Return what raises each unopened round's totals to the worst of any round, and to at least 0."""
        if unopened is None:
            return np.zeros_like(by_round)
        is_unopened = (unopened & self._counted).any(axis=(1, 2))
        return np.asarray((by_round.max(axis=0).clip(0) - by_round) * np.reshape(is_unopened, (-1, 1)))

    def _is_widespread(self, keys: Flags, among: Flags) -> Flags:
        """Return whether each horizon has some of these keys in more than half of the batches that have any `among`."""
        found, tried = ((batch_totals(each, self._batches) > 0).sum(axis=0) for each in (keys, among))
        return np.asarray(2 * found > tried)

    @cached_property
    def _keys(self) -> Floats:
        return self._summed(self._counted)

    @cached_property
    def _rounds_counted(self) -> Floats:
        return np.asarray((_by_round(self._counted) > 0).sum(axis=0))

    @cached_property
    def _has_both_outcomes(self) -> bool:
        """Whether an event is common enough. To say that a rare one never happens wins every round until it does.

        A batch has an outcome if the keys with it weigh as much as the heaviest series does.
        """
        if not self._design.target.is_event:
            return True
        seen = (self._counted & (self._losses.outcomes[: self._rounds] == value) for value in (0, 1))
        weights = np.array(self._design.weights or [1.0])[:, None]
        totals = (batch_totals(each * (weights / weights.max()), self._batches).sum(axis=1) for each in seen)
        return all(2 * (each > 1 - _ROUNDING).sum() > self._batches.size for each in totals)


def share_of_loss(keys: Flags, planned: Flags, usual: Floats, design: Design) -> float:
    """Return some keys' share of those planned, each at its series' mean `usual` loss. With one series it is 0."""
    weights = np.array(design.weights or [1.0] * keys.shape[1])
    totals, scored = np.nansum(usual, axis=(0, 2)), (~np.isnan(usual)).sum(axis=(0, 2))
    if len(weights) == 1 or not totals.any():
        return 0
    # A series with no outcome at all is taken to be of the usual size.
    sizes = np.where(scored > 0, totals / scored.clip(1), weights * totals.sum() / (weights @ scored))
    return round(float(sizes @ keys.sum(axis=(0, 2)) / (sizes @ planned.sum(axis=(0, 2)) or 1)), 9)


def beyond_allowance(shares: Floats, design: Design) -> Floats:
    """Return the part of each share of a study that is more than outages may take."""
    return np.asarray((1 - design.rules.max_unusable / np.maximum(shares, 1e-9)).clip(0))


def _is_usable(model: ModelLosses) -> Flags:
    scored: Flags = ~np.isnan(model.loss)
    return scored if model.unproven is None else scored & ~model.unproven


def _paired(difference: Floats, ours: ModelLosses, theirs: ModelLosses) -> tuple[Floats, Flags]:
    """Return the differences, with a tie where either is absent and at best a tie where either is unproven.

    Also return the keys that may count against the candidate, so that a comparator gains nothing by withholding.
    """
    is_evidence = _is_usable(theirs)
    return np.where(_is_usable(ours) & is_evidence, difference, np.fmax(difference, 0)), is_evidence


def _by_round(values: Column) -> Floats:
    """Return each round's total over all horizons, and then at each. NaN counts as 0."""
    return _with_total(np.nansum(values, axis=1, dtype=float))


def _with_total(by_horizon: Floats) -> Floats:
    return np.concatenate([by_horizon.sum(axis=-1, keepdims=True), by_horizon], axis=-1)
