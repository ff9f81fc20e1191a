"""The luck that a candidate may have had by betting against unlikely outcomes.

Such a bet wins a little each time until the outcome comes, so a study that meets none sees a steady gain and no risk.
The forecasts themselves say what each key could have lost, and the comparator says how likely that is.
"""

from statistics import NormalDist
from typing import NamedTuple, TypeVar

import numpy as np

from ledger.entries.design import Design
from ledger.study.rows import Floats, Ints

from .analysis import Analysis
from .losses import LARGEST_LOSS, Forecast, loss_of

Amount = TypeVar("Amount", float, Floats)
_CELLS_AT_ONCE = 1 << 16
_LEAST_GAIN = 1 / LARGEST_LOSS  # the squares of far smaller bets are 0, so their risk would go unseen
_MOST_PASSES = 8
_PERIODS = 8


class _Bets(NamedTuple):
    """A candidate's bets, by key. A setback is how far a difference in loss is above the mean of its lowest quarter."""

    risk: Floats  # the expected setback, in which each counts by its share of the largest
    spread: Floats  # its standard deviation
    income: Floats  # the gain that would just pay for its chance of losing
    long_spread: Floats  # the part of its spread that no gain of like size and chance offsets
    setback: Floats  # the one that came


class Overlap:
    """Which keys are open at the same time, given each round's last known tick and its targets."""

    def __init__(self, known: Ints, targets: Ints) -> None:
        ticks = np.unique(targets)
        self._opens, self._ends = ticks.searchsorted(known, "right"), ticks.searchsorted(targets)

    def reached(self, stakes: Floats) -> Floats:
        """Return all that a surprise at each key's target would reach, which is each open key of its series."""
        changes = np.zeros((self._ends.max() + 2, stakes.shape[1]))
        np.add.at(changes, self._opens, np.einsum("rsh->rs", stakes))
        for horizon, last in enumerate(self._ends.T):
            changes[last + 1] -= stakes[..., horizon]
        return np.asarray(np.maximum(changes.cumsum(axis=0)[self._ends].transpose(0, 2, 1), stakes))


def bets_against(analysis: Analysis, candidate: str, comparator: str) -> Floats:
    """Return a candidate's weighted bets, by amount, round, series and horizon.

    Quantiles leave open what lies between them, so their amounts come twice, as two views of the possible outcomes.
    """
    design, size = analysis.design, analysis.outcomes.size
    ours, theirs = (
        Forecast(each.point.ravel(), each.quantiles.reshape(size, -1), each.levels)
        for each in (analysis.predictions[model].forecast for model in (candidate, comparator))
    )
    came = (analysis.losses[candidate]["point"] - analysis.losses[comparator]["point"]).ravel()
    views = {_on_events: 1.0} if design.target.is_event else {_at_best: 1.0, _at_either_extreme: 0.5}
    bets, step = np.zeros((len(views), len(_Bets._fields), size)), _CELLS_AT_ONCE // (len(design.levels) + 2)
    with np.errstate(all="ignore"):  # a wild forecast may overflow
        for keys in (slice(first, first + step) for first in range(0, size, step)):
            own, other = (Forecast(each.point[keys], each.quantiles[keys], each.levels) for each in (ours, theirs))
            bets[..., keys] = [_bets_on(*view(own, other, design), came[keys], x) for view, x in views.items()]
        bets = bets.reshape(-1, *design.keys.cube) * analysis.series_factors[..., None]
    return np.asarray(np.fmax(bets, 0).clip(max=LARGEST_LOSS))


def _on_events(ours: Forecast, theirs: Forecast, design: Design) -> tuple[Floats, Floats]:
    """Return each key's two differences in loss, and their chances."""
    loss = loss_of(design).function
    gain, stake = np.sort([loss(ours, np.array(each)) - loss(theirs, np.array(each)) for each in (0.0, 1.0)], axis=0)
    # A reckless call is a long shot even where the comparator thinks that it will probably lose.
    stated = np.where(ours.point < theirs.point, theirs.point, 1 - theirs.point)
    chance = np.maximum(np.minimum(stated, 0.5), gain / (gain - stake))
    stake *= np.where(chance == 0.5, np.maximum(2 * stated, 1), 1)  # it keeps its expected loss
    return np.column_stack([gain, stake]), np.column_stack([1 - chance, chance])


def _at_best(ours: Forecast, theirs: Forecast, design: Design) -> tuple[Floats, Floats]:
    """Return the least difference in loss in each part between the comparator's quantiles, and its chance."""
    levels = np.array(design.levels)
    if design.loss == "interval_score":
        prices = np.isin(levels, levels[[0, -1]]) / levels[0]
    else:
        prices = np.full(len(levels), (2 if design.loss == "wis" else 1) / len(levels))
    slopes = prices[:, None] * (np.tri(len(levels), len(levels) + 1) - levels[:, None])
    differences = (ours.quantiles - theirs.quantiles).clip(-LARGEST_LOSS, LARGEST_LOSS) @ slopes
    return differences, np.diff([0, *levels, 1])


def _at_either_extreme(ours: Forecast, theirs: Forecast, design: Design) -> tuple[Floats, Floats]:
    """Return each part's least difference and its greatest, each with half of its chance.

    A quantile that is moved far inwards loses on many outcomes that the comparator calls usual.
    """
    loss = loss_of(design).function
    at_ends = np.column_stack([loss(ours, each) - loss(theirs, each) for each in theirs.quantiles.T])
    at_ends = np.pad(at_ends, ((0, 0), (1, 1)), "edge")  # no outcome beyond the outer quantiles is worse
    greatest = np.maximum(at_ends[:, :-1], at_ends[:, 1:]).clip(-LARGEST_LOSS, LARGEST_LOSS)
    least, chances = _at_best(ours, theirs, design)
    return np.hstack([least, greatest]), np.tile(chances / 2, 2)


def _bets_on(differences: Floats, chances: Floats, came: Floats, share: float) -> _Bets:
    """Sum up some keys' possible differences along the last axis. A loss may have only a `share` of its true chance."""
    differences, chances = _ordered(np.argsort(differences), differences, chances)
    # From a median, a bet that loses just over half of the time would show no risk at all.
    lucky = np.einsum("kc,kc->k", np.diff((4 * chances.cumsum(axis=1)).clip(max=1), prepend=0), differences)
    setbacks = (differences - lucky[:, None]).clip(0)
    mean = np.einsum("kc,kc->k", chances, setbacks)
    mean_square = np.einsum("kc,kc,kc->k", chances, setbacks, setbacks)
    variance = mean_square - mean**2
    risk = mean_square / setbacks[:, -1]  # so that a likely small setback cannot make a rare large one look small
    income = np.einsum("kc,kc->k", chances, differences.clip(0))
    income /= np.einsum("kc,kc->k", chances, differences <= 0).clip(max=share)
    # From the largest size down: by how much a loss of that size or more is likelier than such a gain.
    differences, chances = _ordered(np.argsort(-np.abs(differences)), differences, chances)
    excess, sizes = (np.sign(differences) * chances).cumsum(axis=1).clip(0), np.abs(differences)
    excess /= (1 - 2 * excess).clip(1 / 3)  # so that a lone stake counts in full, up to a chance of a third
    long_variance = -2 * np.einsum("kc,kc->k", excess, np.diff(sizes**2, append=0))
    long_spread = np.sqrt(long_variance.clip(max=variance))
    return _Bets(risk, np.sqrt(variance), np.fmin(income, 2 * mean), long_spread, came - lucky)


def _ordered(order: Ints, *tables: Floats) -> list[Floats]:
    return [np.take_along_axis(np.broadcast_to(each, order.shape), order, axis=1) for each in tables]


def long_shot_margins(
    bets: Floats, withheld: Floats, design: Design, tail: float, margins: Floats, floor: float
) -> Floats:
    """Return the gain that luck with some bets could explain, over all horizons and then at each.

    Each is at least its `margins`, which the losses themselves show. `withheld` is what may have been lost out of
    sight there, `tail` is the error rate of the tests, and `floor` is the least total gain that counts.
    """
    rounds = np.arange(bets.shape[1])
    known, targets = design.keys.last_known(rounds), design.schedule.origin(rounds)[:, None] + design.horizons
    parts = [slice(None), *(slice(place, place + 1) for place in range(len(design.horizons)))]
    tests = zip(parts, withheld, margins, [floor] + [0] * len(design.horizons), strict=True)
    views, found = bets.reshape(-1, len(_Bets._fields), *bets.shape[1:]), []
    for at, *amounts in tests:
        overlap = Overlap(known, targets[:, at])
        # The second view overstates what a series should have lost, so it can never see that series lose apart.
        found.append(max(_margin(x[..., at], overlap, tail, *amounts, joins_series=not n) for n, x in enumerate(views)))
    return np.array([max(found[0], _LEAST_GAIN), *found[1:]])


def _margin(
    amounts: Floats, overlap: Overlap, tail: float, withheld: float, least: float, floor: float, *, joins_series: bool
) -> float:
    """A bet too large for the others to average out counts as sheer luck, and the rest must then reach the floor."""
    needed, untested = np.inf, 0.0
    bets = _Bets(*amounts)
    # Even bets on one outcome can add up to a long shot.
    if (is_shared := overlap.reached(np.sign(bets.spread)) > 1).any():
        shared = bets._replace(income=np.maximum(bets.income, bets.risk), long_spread=bets.spread)
        amounts = np.where(is_shared, shared, amounts)
    for _ in range(_MOST_PASSES):
        bets = _Bets(*amounts)
        z = -NormalDist().inv_cdf(tail * _evenness(bets.spread) ** 2)
        nearer = bets.long_spread.cumsum(axis=2) - bets.long_spread  # one error of level can hit all of a round
        long = bets.long_spread * (overlap.reached(bets.long_spread) + nearer)
        long *= _dependence(bets, _by_series(long)) if joins_series else 1
        variances = bets.spread**2 - bets.long_spread**2 + long
        error = float(np.sqrt(variances.sum()))
        luck = _luck(bets, variances, withheld, z) if z * error > least else 0
        needed = min(needed, untested + max(luck, least, floor * (untested > 0)))
        if luck <= least or not (is_large := z * variances > error * bets.risk).any():
            return needed
        untested, amounts = untested + float(bets.income[is_large].sum()), amounts * ~is_large
    return min(needed, untested + float(_Bets(*amounts).income.sum()) + max(least, floor))


def _luck(bets: _Bets, variances: Floats, withheld: float, z: float) -> float:
    """Return the most luck that the k largest bets could have had, for any k. Small safe ones must not dilute them."""
    is_bet = (bets.risk > 0) & (variances > 0)
    order = np.argsort(-variances[is_bet] / bets.risk[is_bet], kind="stable")
    variance, risk, lost = (each[is_bet][order].cumsum() for each in (variances, bets.risk, bets.setback))
    lost += withheld + bets.setback[~is_bet].sum()
    return float(np.minimum(z * np.sqrt(variance), unseen_loss(lost, variance / risk, z)).max(initial=0))


def _evenness(spreads: Floats) -> float:
    """Return the share of a study over which the bets' variance is spread, which is 1 if each period has as much.

    A team that raises its stakes after a loss, and stops once it leads, gives itself several tries.
    """
    periods = np.array([np.square(each).sum() for each in np.array_split(spreads, min(_PERIODS, len(spreads)))])
    shares = _ratio(periods, periods.sum())
    return float(1 / (len(shares) * shares @ shares)) if shares.any() else 1


def unseen_loss(seen: Amount, size: Amount, z: float) -> Amount:
    """Return by how much the expected total of rare losses of some size may exceed the total that was seen.

    It is the score bound on a Poisson mean. So with none seen, z² of them may still have been expected.

    >>> unseen_loss(0.0, 4.0, 2), unseen_loss(12.0, 4.0, 2)
    (16.0, 24.0)
    """
    unseen: Amount = z * z * size / 2 + z * size**0.5 * (seen + z * z * size / 4) ** 0.5
    return unseen


def _dependence(bets: _Bets, variances: Floats) -> float:
    """Return by how much the series' long shots vary more together than apart.

    Series are taken to lose at the same time, except as far as they are seen not to.
    """
    if np.count_nonzero(variances) < 2:
        return 1
    shares = _ratio(bets.long_spread, bets.spread) ** 2
    risks, setbacks = (np.einsum("rsh,rsh->rs", each, shares) for each in (bets.risk, bets.setback))
    expected, errors = risks.sum(axis=0), np.sqrt(variances)
    surprises = setbacks - risks * _ratio(setbacks.sum(axis=0), expected)
    # A series has shown its ways once it has lost as much as one of its usual bets could.
    seen = np.linalg.norm(surprises, axis=0)
    scales = np.maximum(seen, _ratio(_by_series(bets.long_spread**2), expected))
    together = np.linalg.norm(surprises @ _ratio(errors, scales)) + errors @ (1 - _ratio(seen, scales))
    return max(float(together**2 / variances.sum()), 1)


def _by_series(amounts: Floats) -> Floats:
    return np.asarray(amounts.sum(axis=0).sum(axis=1))  # many times faster than both axes at once


def _ratio(amounts: Floats, units: Floats) -> Floats:
    return np.asarray(np.divide(amounts, units, out=np.zeros_like(amounts), where=units > 0))
