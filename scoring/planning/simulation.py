"""Simulating a thousand studies, each made of stretches of a pilot and put through the method's own gates."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import get_args

import numpy as np

from ledger.entries.design import Design
from ledger.entries.family import family_size
from ledger.entries.verdicts import ELIGIBLE, Finding
from ledger.errors import RefusedError
from ledger.study.rows import Flags, Floats

from ..core.gates import CountGate, Counts, Statistics
from ..core.inference import batch_test, bound_tail
from ..core.losses import direction_loss
from ..core.methods import method_of
from .filling import USUAL_RARITY, StrataFill
from .pilots import Pilot
from .stretches import Stretches, moves_of

TRIALS = 1000
_CELLS_AT_ONCE = 4_000_000
_STRETCHES_IN_PILOT = 4  # longer ones would repeat too much of the pilot, and hide its variance
_PARTS = 16
_SEED = 1
_ROUNDING = 1e-6


@dataclass(frozen=True)
class Odds:
    findings: dict[Finding, float]
    failing: dict[str, float]  # the chance that each gate fails, whatever the others do


class PowerSimulation:
    """Simulates studies in which the candidate forecasts as `predicted` does.

    It makes two approximations: the batch t-test stands for the whole of each test, and a test's rank in Holm's order
    is only estimated.
    """

    def __init__(
        self, design: Design, pilot: Pilot, predicted: Floats, filling: StrataFill | None, past: Floats
    ) -> None:
        self._design, self._method = design, method_of(design)
        if beyond := {*self._method.gated_endpoints(design)} - {"point", "direction"}:
            raise RefusedError(f"power is simulated on points and directions, and a gate reads {min(beyond)}")
        self._family_size = family_size(design, filling.shares) if filling else family_size(design)
        comparators = np.stack(list(pilot.comparators.values()), axis=1)  # by origin, comparator and horizon
        outcomes, ours, deadband = pilot.outcomes[:, None], predicted[:, :, None], design.rules.direction_deadband
        theirs = np.stack([pilot.loss(each) for each in pilot.comparators.values()], axis=1)
        point = pilot.loss(predicted)[:, :, None] - theirs
        direction = direction_loss(ours, outcomes, deadband) - direction_loss(comparators, outcomes, deadband)
        columns = [point, ~np.isnan(point), np.where(np.isnan(point), 0, theirs), direction, ~np.isnan(direction)]
        columns += [pilot.no_outcome[:, None, None], pilot.unscored_beyond_champion[:, None, None]]
        # Running totals by copy and origin, and then by column, comparator and horizon.
        self._running = np.zeros((len(predicted), len(outcomes) + 1, len(columns), *comparators.shape[1:]))
        for place, column in enumerate(columns):
            self._running[:, 1:, place] = np.nan_to_num(column)
        self._running.cumsum(axis=1, out=self._running)
        self._stretches = Stretches(self._running, [0, 2], moves_of(pilot.outcomes, pilot.primary_loss), past)
        self._true_shares = _evened_out(self._running.sum(axis=0))
        self._like_point = len(design.levels) + 2 if design.levels else 1  # tests that are as strong as the point's
        comparator_models = map(design.model_behind, pilot.comparators)
        self._has_direction = np.array(
            [[self._method.can_run("direction", model, h) for h in pilot.horizons] for model in comparator_models]
        )
        # Strata fill more slowly for a test that pairs only some of the keys that have an outcome.
        on_point, on_direction = (
            (~np.isnan(each)).mean(axis=0).sum(axis=0) / (~np.isnan(outcomes)).sum(axis=0)
            for each in (point, direction)
        )
        shares = [on_point.min(), on_direction[self._has_direction].min(initial=1)]
        self._paired_share = min(*shares, pilot.interval_share if design.levels else 1)
        self._shares = np.array([*filling.shares.values()]) if filling else np.ones(1)
        self._horizons_each = len(design.horizons) / len(pilot.horizons)
        guess = np.array([USUAL_RARITY * design.inference.minimum_pairs])
        self._origins_needed = filling.origins_needed if filling else guess

    def odds(self, origins: int) -> Odds:
        """Return the chance of each finding, and that each gate fails, in a study of so many origins."""
        random, findings, failing = np.random.default_rng(_SEED), Counter[Finding](), Counter[str]()
        edges = self._method.batch_edges(origins, self._design.inference.block_length)
        stretch = (self._running.shape[1] - 1) // _STRETCHES_IN_PILOT
        cuts = np.concatenate([*(np.arange(start, stop, stretch) for start, stop in pairwise(edges)), [origins]])
        firsts = np.searchsorted(cuts, edges[:-1])
        at_once = max(1, _CELLS_AT_ONCE // (len(cuts) * self._running[0, 0].size))
        for done in range(0, TRIALS, at_once):
            count = min(at_once, TRIALS - done)
            batches = np.add.reduceat(self._stretches.totals(cuts, count, random), firsts)
            self._restore_gains(batches)
            undecided = np.ones(count, bool)
            for name, on_failure, fails in self._gates(batches, origins, random):
                failing[name] += int(fails.sum())
                findings[on_failure] += int((fails & undecided).sum())
                undecided &= ~fails
            findings[ELIGIBLE] += int(undecided.sum())
        return Odds(
            {finding: findings[finding] / TRIALS for finding in get_args(Finding)},
            {gate: failures / TRIALS for gate, failures in failing.items() if failures},
        )

    def _restore_gains(self, batches: Floats) -> None:
        """Shift the differences back to the true gain, which drawing stretches with new weights would change."""
        drawn = batches[:, :, 0].sum(axis=(0, 1)) / batches[:, :, 2].sum(axis=(0, 1)).clip(1e-300)
        batches[:, :, 0] += (self._true_shares - drawn) * batches[:, :, 2]

    def _gates(
        self, batches: Floats, origins: int, random: np.random.Generator
    ) -> Iterator[tuple[str, Finding, Flags]]:
        """Yield each gate in the scorer's order, with its finding and the trials that fail it."""
        needs, count = self._design.inference, batches.shape[1]
        point, point_pairs, theirs, direction, direction_pairs, no_outcome, unscored = np.moveaxis(batches, 2, 0)
        pairs = point_pairs.sum(axis=0)
        too_short = origins // needs.block_length < needs.minimum_blocks or len(batches) < 2
        counts = Counts(
            keys=origins,  # the pilot gives each round's share of its keys
            without_outcome=_total(no_outcome),
            unscored_beyond_champion=_total(unscored),
            blocked_main_tests=(pairs < needs.minimum_pairs).any(axis=(1, 2)) | too_short,
        )
        tests = {}
        if not too_short:
            on_point = *_means_and_errors(point, point_pairs), theirs.sum(axis=0) / pairs.clip(1)
            on_direction = (x[..., self._has_direction] for x in _means_and_errors(direction, direction_pairs))
            tests = {
                "point": self._run(*on_point),
                "primary": self._run(*(each.mean(axis=-1, keepdims=True) for each in on_point)),
                "direction": self._run(*on_direction),
            }
            tests["primary"] = self._with_holm(tests)
            is_unfilled = random.choice(self._origins_needed, count) > origins * self._paired_share
            counts = counts._replace(blocked_tests=is_unfilled)
        for gate in self._method.finding_gates(self._design):
            if isinstance(gate, CountGate):
                yield gate.name, gate.on_failure, ~np.broadcast_to(gate.passes(counts), count)
            elif too_short:
                return
            else:
                yield gate.name, gate.on_failure, ~gate.passes(tests[gate.endpoint]).reshape(count, -1).all(axis=1)

    def _run(self, difference: Floats, errors: Floats, mean: Floats | None = None) -> Statistics:
        """Run the batch t-test. The result's `p_adjusted` is not yet adjusted."""
        tail = bound_tail(self._design.inference.alpha, self._family_size)
        _, p_value, margin = batch_test(difference, errors, np.array(float(len(errors))), tail)
        return Statistics(mean, difference, difference - margin, difference + margin, p_value)

    def _with_holm(self, tests: dict[str, Statistics]) -> Statistics:
        """Return the primary tests, with each p-value multiplied by the number of tests that are not stronger.

        A test in a stratum is taken to be weaker than in all origins by the root of the stratum's share. Winkler and
        pinball tests are taken to be as strong as their point test, and those of other candidates to be weak.
        """
        primary, count = tests["primary"], len(tests["primary"].difference)
        own, left = _strength(primary)[..., None], float(self._family_size)
        for endpoint, test in tests.items():
            others = (_strength(test)[..., None] * np.sqrt(self._shares)).reshape(count, 1, 1, -1)
            alike = {"primary": 1, "point": self._horizons_each * self._like_point}.get(endpoint, self._horizons_each)
            left = left - (others > own).sum(axis=-1) * alike
        return primary._replace(p_adjusted=primary.p_adjusted * left)


def _evened_out(running: Floats) -> Floats:
    """Return each horizon's difference as a share of the comparator's loss, shrunk towards that of all horizons.

    It shrinks as far as their spread may be the pilot's luck. One unlucky horizon would otherwise seem to fail its gate
    every time.
    """
    parts = np.diff(running[np.linspace(0, len(running) - 1, _PARTS + 1).astype(int)], axis=0)
    differences, theirs = parts[:, 0], parts[:, 2]
    whole = theirs.sum(axis=0).clip(1e-300)
    shares, weights = differences.sum(axis=0) / whole, whole / whole.sum(axis=-1, keepdims=True)

    def apart(values: Floats) -> Floats:
        return np.asarray(values - (values * weights).sum(axis=-1, keepdims=True))

    luck = (apart((differences - shares * theirs) / whole) ** 2).sum(axis=(0, 2))
    return np.asarray(
        shares - apart(shares) * (luck / (apart(shares) ** 2).sum(axis=-1).clip(1e-300)).clip(max=1)[:, None]
    )


def _strength(test: Statistics) -> Floats:
    """Return a number that is proportional to the test's t statistic."""
    return np.asarray(np.abs(test.difference) / (test.high - test.low).clip(1e-100))


def _total(batches: Floats) -> Floats:
    """Add up a column that is the same at every comparator and horizon, less what the sum may have rounded up."""
    return np.asarray(batches[..., 0, 0].sum(axis=0) - _ROUNDING)


def _means_and_errors(sums: Floats, pairs: Floats) -> tuple[Floats, Floats]:
    total = pairs.sum(axis=0).clip(1)
    mean = sums.sum(axis=0) / total
    return mean, (sums - pairs * mean) / total
