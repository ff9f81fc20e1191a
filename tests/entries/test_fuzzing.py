"""Members can sign anything. Whatever the rules admit stays for ever, so every reader must cope with it."""

import json
import math
import random
from copy import deepcopy

import pytest
import rfc8785

from ledger.errors import RefusedError
from ledger.times import END_OF_TIME, show_hour
from support.desk import FIRST_ORIGIN, START
from support.forger import (
    CLOSES,
    append,
    attempts,
    compact,
    digest,
    document,
    doubles,
    forecasts,
    hashed,
    member,
    model,
    outcomes,
    restock,
    sign,
    study,
)

NUMBERS = [0, 1, -1, 2, 47, 0.5, 1e-300, 5e-324, 1e308, 10**6, 2**53 - 1, 2**63, -(2**64), END_OF_TIME - 1]
TEXTS = ["", " ", "\0", "\x1b[2J", "\u202e", "=1", "🙂" * 1000, "a/b", "old", "ar1", "trial", "admin", "0" * 64]
TIMES = [show_hour(hour) for hour in (0, START, START + 8, FIRST_ORIGIN, FIRST_ORIGIN + 40, max(CLOSES) + 1)]
TIMES += ["2199-12-31T23:00:00Z", "0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59.999999-23:59"]
DOUBLES = [0, -1, 1, 40_000, 5e-324, 1e-300, 1.7e308, math.inf, -math.inf, math.nan]
SHAPES = [None, True, [], {}, [None], [[]], "\ud800", math.nan]
PROVENANCE = {"selection_data_through": 0, "vintage_id": "btcusd", "vintage_sha256": "0" * 64}
LISTS = {field: [item] for field, item in (PROVENANCE | {"reason": "x", "input_available_at": 0}).items()}
ENTRIES = [
    member("eve", "team"),
    model("x", description="x", artifact_sha256="0" * 64, **PROVENANCE),
    outcomes(max(CLOSES) + 1, *[40_000] * 16),
    study(origins=48),
    forecasts(attempts("vvfa.vv", 40, **LISTS), attempts("vvvv", 40, "old")),
]


def slots(value):
    """Each container within a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from slots(value[key])


def mutated(original, chance, among=lambda value: True):
    """Mostly keeps a value's type, to get past the parser and reach the rules."""
    copy = deepcopy(original)
    holder, key = chance.choice([(holder, key) for holder, key in slots(copy) if among(holder[key])])
    value = holder[key]
    if chance.random() < 0.05:
        del holder[key]
    elif chance.random() < 0.15:
        holder[key] = chance.choice(SHAPES + NUMBERS + TEXTS)
    elif key in ("values", "closes"):
        holder[key] = doubles(*chance.choices(DOUBLES[2:7] if key == "closes" else DOUBLES, k=16))
    elif isinstance(value, list):
        holder[key] = chance.choices(value or TEXTS, k=chance.randrange(7))
    elif isinstance(value, str):
        shuffled = "".join(chance.sample(value, len(value)))
        holder[key] = chance.choice(TIMES if value.endswith(":00Z") else [*TEXTS, *[shuffled] * 6])
    else:
        holder[key] = chance.choice(NUMBERS)
    return copy


def spelled(value):
    try:
        return rfc8785.dumps(value)
    except ValueError:
        return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def is_admitted(desk, entry):
    try:
        append(desk, entry)
    except RefusedError:
        return False
    return True


def assert_readable(desk, name="trial"):
    last = desk.json("log")[-1]["index"]
    for command in (("log",), ("show", last), ("show", last, "--json"), ("score", name)):
        assert desk.run(*command).stdout
    assert desk.json("score", name)["log"]["size"] == last + 1


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.kind)
def test_a_mutated_body_is_refused_or_can_be_read_and_scored(desk, entry, seed=0, rounds=20):
    chance, fates = random.Random(seed), set()
    for _ in range(rounds):
        restock(desk)
        body = mutated(json.loads(entry.body), chance)
        fates.add(admitted := is_admitted(desk, sign(entry.kind, spelled(body))))
        if admitted:
            assert_readable(desk, body["plan"]["name"] if entry.kind == "study" else "trial")
    assert fates == {True, False}


def test_a_protocol_with_mutated_numbers_is_refused_or_can_be_scored(desk, seed=0, rounds=20):
    chance, fates = random.Random(seed), set()
    # Low minimums, so that the tests of a short study are run and not blocked.
    original = document(
        paired_origins_per_horizon=2, effective_independent_blocks_per_comparison=2, block_length_origins=4
    )
    for _ in range(rounds):
        restock(desk)
        changed = hashed(mutated(original, chance, among=lambda value: type(value) in (int, float)))
        fates.add(admitted := is_admitted(desk, sign("protocol", spelled({"document": compact(changed)}))))
        if admitted and is_admitted(desk, second := study(under=changed, origins=16)):
            rows = [attempts("v" * 64, 0, name) for name in ("old", "new")]
            append(desk, forecasts(*rows, study="second", study_sha256=digest(second.body)))
            assert_readable(desk, "second")
    assert fates == {True, False}
