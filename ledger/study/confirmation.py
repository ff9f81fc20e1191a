"""What a study needs for its evidence to be confirmatory, and for a candidate to be eligible."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from ledger.entries.design import Design
from ledger.entries.family import can_run
from ledger.entries.plans_v3 import EVIDENCE_LIMITS
from ledger.entries.terms import PERSISTENCE, STRONGEST_SIMPLE
from ledger.entries.terms_v3 import (
    FREQUENCY,
    LISTED,
    METHOD,
    NO_CHANGE,
    PROBABILITY_LOSSES,
    QUANTILE_LOSSES,
    CalendarTerms,
    ends_of,
)
from ledger.times import MINUTE, SECOND, show_instant
from ledger.wording import counted

if TYPE_CHECKING:
    from ledger.study.history import History
    from ledger.study.outcomes import Vintage
    from ledger.study.rows import Ints

# A reason why evidence is exploratory. Calling it returns its sentence, so a replay can count reasons and write none.
Shortfall = Callable[[], str]
_EXCLUSIVE_STRATA = 3
_LEAST_REPLICATES = 500
_LEAST_SCALE_WINDOW = 10
_MOST_ALPHA = 0.05
_MOST_OF_A_TICK = 2 / 3
_PROOF_LAG = SECOND  # a cosignature states whole seconds, so one that is almost a second late counts


def design_shortfalls(design: Design, oracles: CalendarTerms | None = None) -> Iterator[Shortfall]:
    """Yield the reasons, known at registration, why the evidence can only be exploratory.

    `oracles` is the calendar of its dataset.
    """
    limits, schedule = design.evidence_limits, design.schedule
    if design.exploratory:
        yield lambda: "The study was declared exploratory."
    if design.method == METHOD:
        yield from (partial(str, reason) for reason in _weak_tests(design))
    if not design.is_live:
        yield lambda: f"A {design.phase} cannot show that its forecasts came before their outcomes."
        return
    if not design.lasts_long_enough(len(schedule)):
        why = f", so a bias that lasts for weeks could look like skill. It would do with {limits.least_days} days"
        yield lambda: f"It runs for less than {limits.least_days} days{why if design.method == METHOD else ''}."
    if design.keys.strides or any(len(span) < len(schedule) for span in design.keys.spans or ()):
        yield (
            lambda: (
                "Not every series is in every round, so a few rounds could hold nearly all of the loss. It would do "
                "without series_origins."
            )
        )
    if design.keys.reach and not design.keys.planned().any(axis=1).all():
        yield lambda: "Some of its rounds plan no key, and so only pad it. It would do with horizons from 1."
    if not design.quorum.threshold:
        yield lambda: "It has no witnesses, so nothing rules out a second history."
    yield from (partial(str, reason) for reason in _weak_comparisons(design))
    for name in design.rules.__struct_fields__:
        value = getattr(design.rules, name)
        least, most = limits.rules_at_least.get(name, value), limits.rules_at_most.get(name, value)
        if not least <= value <= most:
            loosest = least if value < least else most
            yield partial("Its rule {} is {:g}, which is looser than {:g}.".format, name, value, loosest)
    if not design.is_legacy:
        yield from (partial(str, reason) for reason in _weak_protocol(design))
    if design.method == METHOD:
        late = *_late_deadlines(design, design.calendar.end), *calendar_shortfalls(design, oracles)
        yield from (partial(str, reason) for reason in late)
    elif (gain := grace_lookahead(design)) > most_lookahead(design):
        yield (
            lambda: (
                f"Its grace of {schedule.grace // MINUTE} minutes alone would gain {gain:.2%} on a random walk, which "
                f"is over a quarter of the effect floor. The most that fits is {longest_grace(design)}."
            )
        )


def suits_live_study(design: Design) -> bool:
    """Return whether a live study under the same protocol could be confirmatory, with time to make each forecast."""
    if any(chain(_weak_comparisons(design), _weak_protocol(design))):
        return False
    if design.method != METHOD:
        return True
    has_no_time = design.schedule.deadline(0) == design.calendar.end(design.schedule.origin(0))
    return not (any(_late_deadlines(design, design.calendar.end)) or (has_no_time and not design.is_live))


def _weak_comparisons(design: Design) -> Iterator[str]:
    if design.champion not in map(design.model_behind, design.comparators):
        yield "Its protocol never compares a candidate with the champion."
    if design.evidence_limits.blocks_outlast_horizons and design.inference.block_length < max(design.horizons):
        yield "Its blocks are shorter than its longest horizon, so its tests reject far too often."


def _weak_tests(design: Design) -> Iterator[str]:
    """Yield the reasons why the tests of `every-gate/v1` might not hold their level."""
    from ledger.study import batching  # it needs NumPy

    rounds = len(design.schedule)
    if rounds < (least := batching.rounds_for_batches(design)):
        length = batching.batch_length(design)
        shorter = ", or shorter horizons" if length > design.inference.block_length else ""
        yield (
            f"It has {counted(rounds, 'round')}, and its tests need {least // length:,} batches of {length:,}, since a "
            f"batch must outlast the longest horizon and the block length. It would do with {least:,} rounds{shorter}."
        )
    else:
        yield from _too_few_bets(design)
    if batching.batches_of(design).of_series:
        yield "With so few rounds its tests resample series, which overstates the evidence if the series move together."
    if design.is_live and design.lasts_long_enough(rounds) and batching.comes_in_bursts(design, rounds):
        yield "Its rounds come in bursts, so a bias that lasts for days could look like skill. Space them more evenly."
    if rounds < (enough := batching.rounds_for_quantiles(design)):
        yield (
            f"In {counted(rounds, 'round')} too few outcomes fall beyond its quantiles, so a band that is too narrow "
            f"could win by luck. It would do with {enough:,} rounds, or with levels nearer the median."
        )


def _too_few_bets(design: Design) -> Iterator[str]:
    from ledger.study.batching import lucky_bets, rounds_for_bets  # it needs NumPy

    if len(design.schedule) < (least := rounds_for_bets(design)):
        yield (
            f"With {counted(len(design.candidates), 'candidate')}, {lucky_bets(design)} wins in a row could be luck, "
            f"and so many bets could fill all its rounds. It would do with {least:,} rounds."
        )


def _weak_protocol(design: Design) -> Iterator[str]:
    from ledger.study.batching import LEAST_BATCHES, LEAST_FLOOR  # it needs NumPy

    plainest = no_change_baseline(design)
    if plainest not in map(design.model_behind, design.comparators):
        yield f"Its comparators lack {plainest}, so a weak champion would be enough to beat."
    if (floor := design.effect_floor) < LEAST_FLOOR:
        yield (
            f"Its effect floor is {floor:g}, so a team could get ahead by luck and then copy a comparator. It would do "
            f"with {LEAST_FLOOR:g}."
        )
    if design.method == METHOD:
        if design.inference.alpha > _MOST_ALPHA:
            yield f"Its alpha is {design.inference.alpha:g}, which is looser than {_MOST_ALPHA:g}."
        if 0 < design.target.scale_window < _LEAST_SCALE_WINDOW:
            yield (
                "Its scale window is so short that an operator could reweight a round by refusing one value. It would "
                f"do with {_LEAST_SCALE_WINDOW} ticks."
            )
        if design.learns_baseline and design.baseline_window < (least := _window_needed(design)):
            yield (
                f"With a window of {counted(design.baseline_window, 'tick')}, {plainest} is so noisy that it takes no "
                f"skill to beat. It would do with {least}."
            )
    else:
        if len(design.schedule) < (least := LEAST_BATCHES * design.inference.block_length):
            yield f"Its tests need {LEAST_BATCHES} whole blocks. It would do with {least:,} origins."
        else:
            yield from _too_few_bets(design)
        if design.schedule.grace >= (soonest := min(design.horizons)) * design.calendar.step:
            yield f"Its grace outlasts the horizon of {soonest} h, so that outcome is known by the deadline."
    if design.inference.replicates < _LEAST_REPLICATES:
        yield f"Its bootstrap has fewer than {_LEAST_REPLICATES} replicates."


def _window_needed(design: Design) -> int:
    import numpy as np

    keys, rounds = design.keys, np.arange(len(design.schedule))
    targets = design.schedule.origin(rounds) + max(keys.horizons)
    leads = (np.minimum(targets, keys.reach.at(rounds)) if keys.reach else targets) - keys.last_known(rounds)
    return least_window(design.target.domain, design.loss, design.levels, design.effect_floor, int(leads.max()))


def least_window(domain: str, loss: str, levels: tuple[float, ...], floor: float, lead: int) -> int:
    """Return the fewest ticks from which a baseline learns a frequency or quantiles too well to be beaten for that.

    To estimate one from n values adds about 1 / n to the loss. It adds more if the values are changes over a `lead` of
    many ticks, since those overlap, and more for a quantile that is far out.

    >>> least_window("binary", "brier", (), 0.03, 7), least_window("positive", "brier", (), 0.03, 16)
    (134, 1067)
    """
    from ledger.study.batching import LEAST_FLOOR, rounds_to_a_miss  # it needs NumPy

    if loss in QUANTILE_LOSSES:
        noise = max(lead / 4, 1) * max(rounds_to_a_miss(loss, levels) / 25, 1)
    else:
        noise = 1 if domain == "binary" else max(lead / 2, 1)
    return math.ceil(round(noise / (EVIDENCE_LIMITS.lookahead_share * max(floor, LEAST_FLOOR)), 6))


def no_change_baseline(design: Design) -> str:
    """Return the name of the baseline that forecasts with no skill at all."""
    return FREQUENCY if design.target.is_event else NO_CHANGE if design.by_round else PERSISTENCE


def calendar_shortfalls(design: Design, oracles: CalendarTerms | None) -> list[str]:
    """Return why a study's baselines would know too little, if its values come as its dataset's calendar says.

    The referee writes the protocol's calendar. It could say that a value is still unknown when it is public, or have
    ticks between the dataset's, which would leave a baseline's window nearly empty.
    """
    import numpy as np

    if not (oracles and design.by_round):
        return []
    instants = design.calendar.instant(np.arange(design.keys.last_known(0), design.keys.last_target + 1))
    if oracles.step != LISTED and len(empty := instants[~oracles.calendar().has(instants)]):
        return [
            f"By the calendar of {design.dataset}, there is no value at {show_instant(int(empty[0]))} or at other "
            "ticks of the protocol, so the baselines would have too little to read. Give the protocol the dataset's "
            "calendar."
        ]

    def end(ticks: "Ints") -> "Ints":
        return np.minimum(design.calendar.end(ticks), ends_of(oracles, design.calendar.instant(ticks)))

    if not any(_late_deadlines(design, end)) or any(_late_deadlines(design, design.calendar.end)):
        return []
    return [
        f"By the calendar of {design.dataset}, values are known sooner than the protocol says, so a forecaster would "
        "know more than the baselines. Make the protocol's calendar.ends_after the dataset's, or log the values under "
        "another name with --protocol."
    ]


def _late_deadlines(design: Design, end: Callable[["Ints"], "Ints"]) -> Iterator[str]:
    """Yield the reason why a forecaster would know more by a deadline than the baselines may read, if there is one."""
    import numpy as np

    schedule, target = design.schedule, design.target
    rounds = np.arange(len(schedule))
    if (end(schedule.origin(rounds) + design.horizons[0]) <= schedule.deadline(rounds) + _PROOF_LAG).any():
        yield (
            f"A target at horizon {design.horizons[0]} has ended by its deadline, so it may be known. It would do with "
            "an earlier deadline, or without that horizon."
        )
        return
    # A price can be watched between ticks. Part of a count's period tells less, and a committed champion sees it too.
    is_price = target.domain == "positive" or target.transform == "rise"
    may_wait = not is_price and design.champion not in design.baselines

    def gain(wait: int, step: int, leads: tuple[float, ...]) -> float:
        return lookahead((wait + _PROOF_LAG) / step, leads, design.loss)

    def is_late(wait: int, step: int, leads: tuple[float, ...]) -> bool:
        return gain(wait, step, leads) > most_lookahead(design) and not (may_wait and wait / step <= _MOST_OF_A_TICK)

    if target.domain == "binary" or not design.effect_floor:
        return
    if late := [each for each in _waits(design, end) if is_late(*each)]:
        wait, step, leads = max(late, key=lambda each: gain(*each))
        most = bisect_right(range(1, wait // MINUTE + 1), False, key=lambda n: is_late(n * MINUTE, step, leads))
        remedy = "" if is_price or may_wait else " A champion that commits its own forecasts would allow more."
        yield (
            f"A deadline comes {counted(wait // MINUTE, 'minute')} after the last value that the baselines read, "
            f"which alone would gain {gain(wait, step, leads):.2%} on a random walk. The most that fits is "
            f"{most:,}.{remedy}"
        )


def gain_from_watching(design: Design) -> float:
    """Return the most that watching a series until a deadline would gain on a random walk, if that is much."""
    waits = () if design.target.domain == "binary" else _waits(design, design.calendar.end)
    gain = max((lookahead(wait / step, leads, design.loss) for wait, step, leads in waits), default=0)
    return gain if gain > most_lookahead(design) else 0


def _waits(design: Design, end: Callable[["Ints"], "Ints"]) -> Iterator[tuple[int, int, tuple[float, ...]]]:
    """Yield, for each run of like rounds, its time from the last known tick to the deadline and to the next tick.

    The third item has the leads of its planned horizons. Where later ticks lie closer together, a lead is its time
    over that first step.
    """
    import numpy as np

    keys, rounds = design.keys, np.arange(len(design.schedule))
    origins, known = keys.schedule.origin(rounds), keys.last_known(rounds)
    since, farthest = end(known), keys.reach.at(rounds) if keys.reach else origins + max(keys.horizons)
    waits, steps = keys.schedule.deadline(rounds) - since, np.maximum(end(known + 1) - since, 1)
    leads = np.zeros((len(rounds), len(keys.horizons)))
    for place, targets in enumerate(origins + horizon for horizon in keys.horizons):
        leads[:, place] = np.minimum(targets - known, (end(targets) - since) / steps) * (targets <= farthest)
    is_new = np.append(True, (np.diff(waits) != 0) | (np.diff(steps) != 0) | (leads[1:] != leads[:-1]).any(axis=1))
    for round_ in np.flatnonzero(is_new & leads.any(axis=1)):
        yield int(waits[round_]), int(steps[round_]), tuple(filter(None, leads[round_].tolist()))


def evidence_shortfalls(history: "History", *, vintage: "Vintage" = "first", has_begun: bool = True) -> list[Shortfall]:
    """Return every reason why a study's evidence is exploratory.

    Unless the study `has_begun`, a registration without cosignatures is not one, because they can still come.
    """
    design, withdrawal, looks = history.design, history.life.withdrawal, history.life.looks
    found: list[Shortfall] = []
    if vintage != "first":
        found.append(
            lambda: "This is a sensitivity run on the latest revision of each close, and not the study's analysis."
        )
    found += design_shortfalls(design, history.oracles_calendar)
    if has_begun and design.quorum.threshold and history.registration_witnessed_at >= design.schedule.start:
        found.append(lambda: "Its quorum of witnesses did not cosign its registration before the first origin.")
    if foretold := history.outcomes.foretold:
        found.append(lambda: f"The log held {counted(foretold, 'outcome')} before the deadline to forecast them.")
    if withdrawal:
        found.append(lambda: f"It was withdrawn, in entry {withdrawal.entry}.")
    if looks:
        found.append(lambda: f"Its referee took an interim look, in entry {looks[0].entry}.")
    return found


def unpassable_gates(design: Design) -> Iterator[str]:
    """Yield the reasons why no prices and no forecasts could give an eligible finding."""
    rounds, needs = len(design.schedule), design.inference
    if design.method == METHOD:
        if rounds < needs.minimum_pairs:
            yield f"Each test needs {needs.minimum_pairs:,} rounds, and it has {rounds:,}."
        return
    if rounds < (least := _EXCLUSIVE_STRATA * needs.minimum_pairs):
        yield f"Three regimes of {needs.minimum_pairs:,} pairs each take {least:,} origins, and it has {rounds:,}."
    if rounds // needs.block_length < needs.minimum_blocks or rounds <= needs.block_length:
        yield (
            f"Each test needs 2 batches and {needs.minimum_blocks:,} blocks of {needs.block_length:,} origins, and it "
            f"has {rounds:,} origins."
        )
    flat = [h for h in design.horizons if not any(can_run("direction", member, h) for member in design.pool)]
    if flat and design.is_legacy and STRONGEST_SIMPLE in map(design.model_behind, design.comparators):
        yield f"No member of its pool predicts a move at {flat[0]} h, so some direction tests can never run."
    if design.effect_floor > 1:
        yield f"Its effect floor is {design.effect_floor:g}, and no gain can exceed 1. Write 3% as 0.03."


def hopeless_for(design: Design, oracles: CalendarTerms | None = None) -> list[str]:
    """Return the reasons why no candidate of a live study could ever be eligible."""
    if not design.is_live:
        return []
    return [*(shortfall() for shortfall in design_shortfalls(design, oracles)), *unpassable_gates(design)]


def grace_lookahead(design: Design) -> float:
    """Return the gain that a study's grace alone would give on a random walk."""
    return lookahead(design.schedule.grace / design.calendar.step, design.horizons)


def most_lookahead(design: Design) -> float:
    """Return the largest such gain that still leaves the evidence confirmatory."""
    return design.evidence_limits.lookahead_share * design.effect_floor


def longest_grace(design: Design) -> int:
    """Return the most whole minutes, up to the study's own grace, that leave the evidence confirmatory."""
    return bisect_right(
        range(1, design.schedule.grace // MINUTE + 1),
        most_lookahead(design),
        key=lambda minutes: lookahead(minutes * MINUTE / design.calendar.step, design.horizons),
    )


def lookahead(grace: float, horizons: tuple[float, ...], loss: str = "absolute_error") -> float:
    """Return the share of a random walk's loss that is removed by watching it for a grace of g ticks.

    It is 1 − Σ√(h − g) / Σ√h over the horizons h, because the error h ticks ahead grows as √h. A squared error
    grows as h. The loss of an event does not grow, so there each horizon counts alike.

    >>> round(lookahead(20 / 60, (2, 4, 8, 16)), 4)
    0.0302
    """
    if loss in PROBABILITY_LOSSES:
        return sum(lookahead(grace, (h,)) for h in horizons) / len(horizons)
    grown = float if loss == "squared_error" else math.sqrt
    return 1 - sum(grown(max(h - grace, 0)) for h in horizons) / sum(map(grown, horizons))
