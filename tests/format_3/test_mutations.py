"""The product and the second verifier agree on seeded random entries of format 3, and on the state after each."""

import json
from collections import Counter
from random import Random

import pytest

from support.forger import compact, hashed, witness
from support.forger_v3 import (
    OPENING,
    STORY,
    about,
    at,
    cancel,
    forecasts,
    invite,
    item,
    join,
    local,
    observations,
    opening,
    protocol,
    reveal,
    sign,
    spelled,
    study,
    terms,
    verdict,
)
from support.second_verifier.calendars import Calendar, Zone, time_of_day
from support.second_verifier.conventions import DAY, DEFS, HOUR, MINUTE
from support.second_verifier.terms import SCHEMA
from support.twins import Twins

STRAYS = [None, True, False, 0, 1, -1, 0.5, 1.0, 2**53 - 1, "", "step", "listed", "1mo", "cutoff", "old", "UTC", [], {}]
CHOICES = [
    field["enum"]
    for shape in (*DEFS.values(), *SCHEMA["$defs"].values())
    for field in shape["properties"].values()
    if "enum" in field
]


def places(value):
    """Every holder and key in a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def near(value, random):
    if choices := [choice for each in CHOICES if value in each for choice in each]:
        return random.choice(choices)
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return random.choice([value + 1, value - 1, -value, value * 2, value / 2])
    if isinstance(value, str) and value.endswith(":00Z"):
        return spelled(at(value) + random.choice([-1, 1]) * random.choice([1, MINUTE, HOUR, DAY, 30 * DAY]))
    if isinstance(value, str):
        place = random.randrange(len(value) + 1)
        return value[:place] + random.choice(["", *"019Av.-= é"]) + value[place + random.randrange(2) :]
    if isinstance(value, list):
        return random.choice([value[::-1], value[1:], value + value[-1:]])
    return (value or {}) | {"unknown": 1}


def mutated(entry, random, by="founder"):
    body = json.loads(entry.body)
    whole = json.loads(body["document"]) if entry.kind == "protocol" else body
    (holder, key), (other, other_key) = random.sample([*places(whole)], 2)
    match random.randrange(6):
        case 0:
            del holder[key]
        case 1:
            holder[key] = random.choice(STRAYS)
        case 2:
            holder[key] = json.loads(json.dumps(other[other_key]))
        case _:
            holder[key] = near(holder[key], random)
    body = {"document": compact(hashed(whole))} if entry.kind == "protocol" else body
    return sign(entry.kind, body, entry.time, by, entry.format)


@pytest.mark.parametrize("place", range(len(STORY)), ids=[entry.kind for entry in STORY])
def test_both_judge_a_mutated_body_alike(place):
    log, entry, random = Twins().after(*OPENING, *STORY[:place]), STORY[place], Random(place)
    assert log.refusal(entry) is None
    mutants = [each for each in (mutated(entry, random) for _ in range(300)) if each != entry]
    reasons = {log.refusal(each) for each in mutants}
    assert None in reasons and len(reasons) > 3


WITNESSED = study(terms(), witnesses=[*map(witness, "abc")], quorum=2)
MEMBERSHIP = [
    protocol(terms()),
    WITNESSED,
    observations(dataset="other", by="rival"),
    sign("source", about(WITNESSED) | {"number": 0, "dataset": "other"}, by="rival"),
    sign(
        "replacement", about(WITNESSED) | {"number": 0, "witnesses": [*map(witness, "abd")], "quorum": 2, "reason": "x"}
    ),
    invite(),
    join(),
    invite("bob", key="twice"),
    cancel("bob", "twice"),
]


@pytest.mark.parametrize(("place", "by"), [(3, "rival"), (4, "founder"), (5, "founder"), (6, "once"), (8, "founder")])
def test_both_judge_a_mutated_source_replacement_or_invitation_alike(place, by):
    log, entry, random = Twins().after(*OPENING, *MEMBERSHIP[:place]), MEMBERSHIP[place], Random(place)
    assert log.refusal(entry) is None
    assert len({log.refusal(mutated(entry, random, by)) for _ in range(300)}) > 3


def random_design(random):
    """A protocol, and the fields of a plan that is often valid under it."""
    pick, start = random.choice, at("2024-03-20")
    step = pick(["30min", "1h", "1h", "7h", "1d", "36h", "1w", "1mo", "3mo", "listed"])
    anchor = pick(["1970-01-01", "2024-02-29T23:00", "2100-11-15T06:30"])
    calendar = {
        "step": step,
        "anchor": spelled(anchor),
        "ends_after": pick(["0min", "2h", "40d", "1d" if step == "listed" else "step"]),
    }
    ticks = sorted(start + hours * HOUR for hours in random.sample(range(900), 30)) if step == "listed" else []
    ticker = Calendar(**calendar, ticks=ticks)
    first = random.randrange(12) + (0 if ticks else ticker.last_ended(start))

    times = ["00:00", "01:00", "02:00", "02:30", "03:00", "23:00"]
    schedule = pick(
        [local(pick(times), pick([-2, -1, 0, 1, 40])), {"deadline": {"after": pick(["-2d", "0min", "3d"])}}]
    )
    changes = sorted(random.sample(range(-30, 60), 3))
    base = pick([-660, 0, 60, 780])
    offsets = [
        (ticker.end(first) // HOUR * HOUR + hours * HOUR, base + pick([0, 60, 120])) for hours in changes
    ] * pick([0, 1, 1])
    schedule |= {"zone": "Some/Where" if offsets else "UTC", "until_next_origin": pick([False, True])}
    horizons = sorted(random.sample(range(1 if schedule["until_next_origin"] else -4, pick([6, 6, 30])), 2))
    origins = []
    if step in ("30min", "1h") and pick([0, 1, 1]):
        schedule["at"] = sorted(random.sample(times, pick([1, 2, 3])))
        zone, day = Zone([(spelled(time), minutes) for time, minutes in offsets[:1]]), ticker.end(first) // DAY
        first, last = (
            ticker.last_ended(zone.utc((day + days) * DAY + time_of_day(pick(schedule["at"]))))
            for days in (-2, pick([-1, 0, 1]))
        )
    else:
        schedule["every"] = pick([1, 2, 3])
        last = first + schedule["every"] * random.randrange(5)
    if pick([0, 0, 0, 1]):
        origins = [ticker.name(tick) for tick in range(first, last + 1) if tick in (first, last) or pick([0, 1])]
    document = terms(
        pick(["absolute_error", "mase"]),
        pick([[], [0.5]]),
        [pick(["champion", "baseline:drift", "baseline:seasonal"])],
        calendar=calendar,
        schedule=schedule,
        horizons=horizons,
        target={"season": 3, "settling": pick(["0min", "5h", "2w"])},
        design={"looks": pick([[], [0.1, 0.5], [0.4, 0.45, 0.99]])},
    )
    plan = {
        "first": ticker.name(first),
        "last": ticker.name(last),
        "history_from": ticker.name(first - 400 * (step[-1] != "o") - 60),
    }
    return document, plan | {"origins": origins, "ticks": ticks, "utc_offsets": offsets}


def probe(log, document, plan):
    """Offer entries on each side of every edge that the second verifier finds, and yield its reasons to refuse."""
    log = log.after(protocol(document, time=0))
    if reason := log.refusal(study(document, time=0, **plan)):
        yield reason
        return
    rounds = log.after(study(document, time=0, **plan)).replay.rounds["trial"]
    calendar, cutoff = rounds.calendar, rounds.over(rounds.last)
    closes = min(calendar.end(rounds.origins[0]), rounds.deadline(0))
    edges = [{"time": closes - 1}, {"time": closes}, {"cutoff": cutoff - 1}]
    edges += [{"history_from": calendar.name(rounds.last_known(0) - lead)} for lead in range(-1, 5)]
    for edge in edges:
        yield log.refusal(study(document, **{"time": 0} | plan | edge))

    trial = study(document, time=0, cutoff=cutoff, **plan)
    width, chosen = 1 + len(rounds.protocol["estimands"]["interval"]["quantiles"]), {0, rounds.last // 2, rounds.last}
    log = log.after(trial)
    for due in log.replay.rounds["trial"].looks().values():
        for time in (due - 1, due, due + 72 * HOUR - 1, due + 72 * HOUR):
            yield log.refusal(verdict(trial, len(log.entries), time))
    items = [item(calendar.name(rounds.origins[round_]), width=width) for round_ in chosen]
    log = log.after(forecasts(trial, *items, time=0))
    for round_ in chosen:
        for time in range(rounds.over(round_) - 1, rounds.over(round_) + 2):
            yield log.refusal(reveal(trial, opening(round_, key=bytes(32)), time=time))


def test_both_find_the_same_edges_in_time_under_random_calendars_and_schedules():
    log = Twins().after(*OPENING)
    reasons = Counter(reason for seed in range(120) for reason in probe(log, *random_design(Random(seed))))
    edges = [None, "registered too late", "early cutoff", "too little history", "an early opening", "an early verdict"]
    assert min(reasons[reason] for reason in [*edges, "a value is awaited"]) >= 30
