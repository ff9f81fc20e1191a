"""Power: how often the method's own tests and gates reach each finding, in studies resampled from a pilot.

A pilot has its own luck. So the studies are drawn three times: from the pilot as it is, and from the pilot with its
luck turned against the candidate and in its favour. Those two give the ends of each range.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice, product
from typing import NamedTuple, get_args

import numpy as np
from msgspec import Struct
from scipy.special import chdtri, ndtri, stdtrit

from ledger.entries.design import Design
from ledger.entries.verdicts import ELIGIBLE, Finding
from ledger.errors import RefusedError
from ledger.progress import Progress, unwatched
from ledger.study.batching import batch_length, days_per_round, least_rounds
from ledger.study.rows import Floats

from ..core.gates import Judgement
from ..core.losses import rounded
from .pilots import Losses, Pilot

WANTED_POWER = 0.8
MOST_TRIALS, LEAST_TRIALS = 200, 20
UNLUCKY, AS_SEEN, LUCKY = -1, 0, 1
# The chance beyond each end of a range. Noise and the trials' own error add to the luck of the means, so need less.
_MEAN_TAIL, _TAIL = 0.05, 0.1
_LOSSES_WANTED, _MOST_LOSSES = 8_000_000, 30_000_000  # in all the trials at one point, and in one trial
_LEAST_STRETCHES, _USUAL_STRETCHES = 4, 8
_MOST_PILOTS_IN_STUDY = 100
_DAYS_SEARCHED, _ROUNDS_SEARCHED, _GAIN_SEARCHED = 3 * 365, 200, 0.5
_SEED = 1


class Power(Struct, frozen=True, kw_only=True):
    """A power estimate. Gains are shares of the primary loss of `hardest_comparator`.

    Each range has its lower end first. A null gain means over 50%, and a null length over `days_searched`.
    """

    source: str
    pilot_days: int
    pilot_gain: float
    hardest_comparator: str
    gain: float
    gain_range: tuple[float, float]  # what the pilot leaves open, unless the gain was stated
    days: float
    rounds: int
    trials: int
    power_range: tuple[float, float]  # of the chance of an eligible finding
    findings: dict[Finding, float]
    gates_failing: dict[str, float]
    binding_gate: str | None
    decided_at_day: dict[int, float]  # the chance that a study is decided at each look
    smallest_detectable_gain: float | None
    days_for_80_percent: int | None
    days_for_80_percent_range: tuple[int | None, int | None]
    days_searched: int
    caveats: tuple[str, ...]


class _Paired(NamedTuple):
    """A comparator's loss less the candidate's, on the keys that both have. Totals are at each horizon."""

    saved: Floats  # by key
    total: Floats
    keys: Floats
    theirs: Floats  # the comparator's total loss
    deviations: Floats  # by stretch and horizon; their norm is the total's standard error

    @property
    def gain(self) -> float:
        return float(self.total.sum() / self.theirs.sum())

    def shared(self, totals: Floats) -> Floats:
        """Add up over the horizons, and share the sum among them as the comparator's loss is shared."""
        return np.asarray(totals.sum(axis=-1, keepdims=True) * self.theirs / self.theirs.sum())


class PowerSimulation:
    """Studies that are joined from stretches of a pilot, which is read as a loop. A gain of None is the pilot's own.

    Source: Politis and Romano (1992), "A circular block-resampling procedure for stationary data".
    """

    def __init__(self, pilot: Pilot) -> None:
        """Raises RefusedError if the pilot is too short, or has nothing to compare."""
        self._pilot, design = pilot, pilot.design
        least = batch_length(pilot.study_of(max(pilot.rounds, len(design.schedule))))
        if (most := pilot.rounds // least) < _LEAST_STRETCHES:
            raise RefusedError(
                f"power needs a pilot of {_LEAST_STRETCHES * least:,} rounds with outcomes, and has {pilot.rounds:,}"
            )
        self._stretches = min(most, max(math.isqrt(most), _USUAL_STRETCHES))
        ours = pilot.losses[pilot.candidate]["point"]
        pairs = {
            name: self._paired(ours, pilot.losses[design.model_behind(name)]["point"]) for name in design.comparators
        }
        for name, each in pairs.items():
            if not each.theirs.any():
                fault = "makes no error" if each.keys.any() else "shares no scored key with the candidate"
                raise RefusedError(f"{name} {fault} in the pilot, so it shows no gain")
        self.hardest = min(pairs, key=lambda name: pairs[name].gain)
        self.own_gain = pairs[self.hardest].gain
        self._reach = float(stdtrit(self._stretches - 1, 1 - _MEAN_TAIL))  # of luck, in standard errors
        margin = self._reach * float(_error(pairs[self.hardest].deviations).sum() / pairs[self.hardest].theirs.sum())
        self.own_gain_range = self.own_gain - margin, min(self.own_gain + margin, 1)
        self._per_round = ours[0].size * sum(map(len, pilot.losses.values()))
        self.most_rounds = min(_MOST_PILOTS_IN_STUDY * pilot.rounds, _MOST_LOSSES // self._per_round)
        self.trials = int(
            np.clip(_LOSSES_WANTED // (self._per_round * len(design.schedule)), LEAST_TRIALS, MOST_TRIALS)
        )
        self._losses = lru_cache(maxsize=1)(self.losses)
        self._judged: dict[tuple[float | None, int, int], list[Judgement]] = {}

    def losses(self, gain: float | None, luck: int) -> Losses:
        """Return the pilot's losses at a true gain, with each comparator's moved as far as the pilot's luck allows."""
        pilot, freedom = self._pilot, self._stretches - 1
        ours = pilot.losses[pilot.candidate]
        if gain is not None:
            if np.isclose(self.own_gain, 1):
                raise RefusedError("the candidate makes no error in the pilot, so it cannot be given another gain")
            ours = ours | {"point": ours["point"] * (1 - gain) / (1 - self.own_gain)}
        hardest = self._paired(ours["point"], pilot.losses[pilot.design.model_behind(self.hardest)]["point"])
        # Stretches vary about the pilot's own mean, and so by less than they would about the true one.
        noise = math.sqrt(self._stretches / (chdtri(freedom, 0.5 - luck * (0.5 - _TAIL)) if luck else freedom))
        moved = {model: dict(each) for model, each in pilot.losses.items()} | {pilot.candidate: ours}
        for model, endpoint in product(moved, pilot.method.gated_endpoints(pilot.design)):
            if model != pilot.candidate and endpoint in ours:
                paired = self._paired(ours[endpoint], theirs := moved[model][endpoint])
                shift = luck * self._reach * _error(paired.deviations)
                if gain is not None and endpoint == "point":
                    shift = self._luck_beside_gain(paired, hardest, luck)
                change = (shift - (noise - 1) * paired.total) / paired.keys.clip(1) + (noise - 1) * paired.saved
                moved[model][endpoint] = theirs + np.nan_to_num(change)
        if pilot.method.tests:  # they derive some strata from others, which needs sums that are exact
            return {model: {name: rounded(values) for name, values in each.items()} for model, each in moved.items()}
        return moved

    def _luck_beside_gain(self, paired: _Paired, hardest: _Paired, luck: int) -> Floats:
        """Return what a stated gain leaves open: how evenly the horizons share it, and the other comparators' lag."""
        lag = _error(paired.shared(paired.deviations - hardest.deviations))
        uneven = paired.total - paired.shared(paired.total)
        doubt = np.linalg.norm(paired.deviations - paired.shared(paired.deviations)) / (
            np.linalg.norm(uneven) or np.inf
        )
        return np.asarray(luck * self._reach * lag - min(luck * self._reach * doubt, 1) * uneven)

    def studies(self, gain: float | None, luck: int, rounds: int) -> Iterator[Judgement]:
        """Yield the judgement of each trial. A trial draws the same stretches at every gain, luck and length."""
        pilot, done = self._pilot, self._judged.setdefault((gain, luck, rounds), [])
        study, length = pilot.study_of(rounds), pilot.rounds // self._stretches
        for trial in range(self.trials):
            if trial == len(done):
                starts = np.random.default_rng([_SEED, trial]).integers(pilot.rounds, size=-(-rounds // length))
                drawn = (starts[:, None] + np.arange(length)).ravel()[:rounds] % pilot.rounds
                done.append(pilot.judge(study, self._losses(gain, luck), drawn))
            yield done[trial]

    def power_range(self, gain: float | None, rounds: int) -> tuple[float, float]:
        """Return the range of the chance of an eligible finding. It allows for the error of so few trials too."""
        passes = [_passes(self.studies(gain, luck, rounds)) for luck in (UNLUCKY, AS_SEEN, LUCKY)]
        return _bound(min(passes), self.trials, -1), _bound(max(passes), self.trials, 1)

    def rounds_needed(self, gain: float | None, luck: int, guess: int) -> int | None:
        """Return about the fewest rounds that give 80% power, or None if the longest study searched does not."""
        found = _crossing(lambda n: self._power(gain, luck, math.ceil(n)), guess, 1, self.longest_searched(guess))
        return math.ceil(found) if found else None

    def longest_searched(self, planned: int) -> int:
        usual = max(round(_DAYS_SEARCHED / days_per_round(self._pilot.design)), _ROUNDS_SEARCHED)
        return max(min(max(usual, planned), self.most_rounds), 1)

    def gain_needed(self, rounds: int, guess: float) -> float | None:
        """Return about the smallest true gain that gives 80% power, or None if 50% does not."""
        return _crossing(lambda gain: self._power(gain, AS_SEEN, rounds), guess, 1e-3, _GAIN_SEARCHED)

    def _power(self, gain: float | None, luck: int, rounds: int) -> float:
        """Return the share of trials that pass. If nearly none of the first quarter does, the rest are not run."""
        if 5 * _passes(islice(self.studies(gain, luck, rounds), first := -(-self.trials // 4))) < first:
            return 0.1
        return (_passes(self.studies(gain, luck, rounds)) + 0.5) / (self.trials + 1)

    def _paired(self, ours: Floats, theirs: Floats) -> _Paired:
        saved, count = theirs - ours, self._stretches
        is_paired, edges = ~np.isnan(saved), np.arange(count) * len(saved) // count
        totals, keys = (np.add.reduceat(np.nansum(each, axis=1), edges) for each in (saved, is_paired))
        total, size = totals.sum(axis=0), keys.sum(axis=0)
        deviations = (totals - keys * total / size.clip(1)) * math.sqrt(count / (count - 1))
        return _Paired(saved, total, size, np.where(is_paired, theirs, 0).sum(axis=(0, 1)), deviations)


def estimate_power(
    pilot: Pilot, gain: float | None = None, rounds: int | None = None, progress: Progress = unwatched
) -> Power:
    """Estimate the power of the planned study, or of one of so many rounds, at a true gain or else the pilot's own.

    Raises RefusedError if the pilot is too short for such a study, or the study too large to simulate.
    """
    design, simulation = pilot.design, PowerSimulation(pilot)
    rounds, each = rounds or len(design.schedule), days_per_round(design)
    if rounds > simulation.most_rounds:
        raise RefusedError(
            f"this pilot can speak for at most {simulation.most_rounds:,} rounds: {_MOST_PILOTS_IN_STUDY} times its "
            f"own, and {_MOST_LOSSES:,} losses in a study; pass fewer --days, or a longer pilot of fewer series"
        )
    lengths: list[int | None] = []
    for step, luck in enumerate((LUCKY, AS_SEEN, UNLUCKY)):
        progress("Simulating", step, 4)
        found = None if None in lengths else simulation.rounds_needed(gain, luck, rounds)
        lengths.append(found and whole_days(design, found))
    progress("Simulating", 3, 4)
    power_range, studies = simulation.power_range(gain, rounds), list(simulation.studies(gain, AS_SEEN, rounds))
    gates = {gate.name for gate in pilot.method.finding_gates(design)}
    failing = Counter(
        x.gate.name for study in studies for x in study.results if x.passed is False and x.gate.name in gates
    )
    findings = Counter(study.finding for study in studies)
    decided = Counter(whole_days(design, study.decided_after or rounds) for study in studies)
    (low, high), caveats = simulation.own_gain_range, list(pilot.caveats)
    if gain is not None and not low <= gain <= high:
        caveats.append(
            "That gain is outside what the pilot shows. Only the size of the candidate's losses was changed, and a "
            "model that really has it may be more or less steady, or call directions better or worse."
        )
    true_gain = simulation.own_gain if gain is None else gain
    smallest = simulation.gain_needed(rounds, max(true_gain, 0.02))
    progress("Simulating", 4, 4)
    soonest, middle, latest = sorted(lengths, key=lambda days: days or math.inf)
    return Power(
        source=pilot.source,
        pilot_days=round(pilot.rounds * each),
        pilot_gain=simulation.own_gain,
        hardest_comparator=simulation.hardest,
        gain=true_gain,
        gain_range=(low, high) if gain is None else (gain, gain),
        days=round(rounds * each, 6),
        rounds=rounds,
        trials=len(studies),
        power_range=power_range,
        findings={finding: findings[finding] / len(studies) for finding in get_args(Finding)},
        gates_failing={gate: count / len(studies) for gate, count in failing.most_common()},
        binding_gate=max(failing, key=failing.__getitem__, default=None),
        decided_at_day={day: decided[day] / len(studies) for day in sorted(decided)},
        smallest_detectable_gain=smallest,
        days_for_80_percent=middle,
        days_for_80_percent_range=(soonest, latest),
        days_searched=whole_days(design, simulation.longest_searched(rounds)),
        caveats=tuple(caveats),
    )


def days_needed(pilot: Pilot) -> int:
    """Return the days that give 80% power at the pilot's own gain, or the fewest that can be confirmatory."""
    design, simulation = pilot.design, PowerSimulation(pilot)
    planned = len(design.schedule)
    if not (rounds := simulation.rounds_needed(None, AS_SEEN, planned)):
        raise RefusedError(
            f"at the pilot's gain of {simulation.own_gain:z.1%}, no length up to "
            f"{whole_days(design, simulation.longest_searched(planned)):,} days gives 80% power; pass --days instead"
        )
    if design.by_round:
        rounds = max(rounds, least_rounds(design))
    return max(whole_days(design, rounds), design.evidence_limits.least_days)


def whole_days(design: Design, rounds: int) -> int:
    return math.ceil(round(rounds * days_per_round(design), 6))


def _error(deviations: Floats) -> Floats:
    return np.asarray(np.linalg.norm(deviations, axis=0))


def _passes(studies: Iterator[Judgement]) -> int:
    return sum(study.finding == ELIGIBLE for study in studies)


def _bound(passes: int, trials: int, side: int) -> float:
    """Return one end of Wilson's interval for a share."""
    z = side * float(ndtri(1 - _TAIL))
    end = (passes + z**2 / 2 + z * math.sqrt(passes * (trials - passes) / trials + z**2 / 4)) / (trials + z**2)
    return round(end, 6) + 0.0


def _crossing(power: Callable[[float], float], guess: float, least: float, most: float) -> float | None:
    """Halve or double a guess until the power crosses 80%, and interpolate. Return None if `most` falls short."""
    before = min(guess, most)
    is_enough = power(before) >= WANTED_POWER
    while before != (least if is_enough else most):
        after = max(before / 2, least) if is_enough else min(2 * before, most)
        if (power(after) >= WANTED_POWER) != is_enough:
            ends = sorted((before, after))
            return float(np.interp(ndtri(WANTED_POWER), ndtri([*map(power, ends)]), np.sqrt(ends)) ** 2)
        before = after
    return least if is_enough else None
