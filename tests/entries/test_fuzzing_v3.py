"""Whatever a version 3 document or a table of observations holds, it is accepted or refused, and nothing else."""

import copy
import json
import random
from contextlib import suppress

import msgspec
import numpy as np
import pytest

from ledger.entries.admission import rehearse
from ledger.entries.datasets import Observations, observation_positions
from ledger.entries.plans_v3 import StudyPlanV3, check_plan
from ledger.entries.protocols import Protocol
from ledger.entries.state import State
from ledger.entries.terms_v3 import CalendarTerms
from ledger.errors import RefusedError
from ledger.scoring.planning.checks_v3 import explain
from ledger.scoring.planning.proposals_v3 import usual_design
from ledger.study.folds import folds
from ledger.study.plans import with_defaults
from ledger.study.starting_points import starting_document
from ledger.times import DAY, END_OF_TIME, FIRST_INSTANT, SECOND
from support.panels import FIRST_DAY, protocol

NOW = FIRST_DAY * DAY
TIMES = [
    *("1700-01-01T00:00:00Z", "1969-12-31T00:00:00Z", "2024-01-31T00:00:00Z", "2024-02-03T00:00:00Z"),
    *("2024-01-05T00:00:00+05:30", "2199-12-28T00:00:00Z", "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00"),
]
TEXTS = [
    *(
        "1min",
        "7min",
        "1d",
        "1w",
        "99999w",
        "-99999w",
        "1mo",
        "12mo",
        "listed",
        "step",
        "cutoff",
        "0min",
        "-3d",
        "1h\n",
    ),
    *("00:00", "02:30", "Pacific/Apia", "America", "UTC", "rise", "binary", "log1p", "wis", "brier", "shadow", "", "é"),
]
NUMBERS = [0, 1, -1, 2, 366, -366, 1440, 10_000, -10_000, 1_000_000, 2**63, 0.5, 1e-300, 0.999999, 1e308]
OTHERS = [None, True, False, [], {}, [[]], ["00:00", "12:00"], TIMES[1:4], [[TIMES[2], 1440], [TIMES[3], -1440]]]
STARTS = [
    *map(starting_document, ("prices", "day-ahead", "hub", "demand", "events")),
    starting_document(step="1mo", anchor=TIMES[2]),
    starting_document(step="listed"),
]


def mutated(document, chance):
    """Change a field or two, mostly to a value of the same type, so that many results get past the schema."""
    document = json.loads(msgspec.json.encode(document))
    for _ in range(chance.randint(1, 2)):
        holder, place = document, chance.choice([*document])
        while isinstance(inner := holder[place], dict | list) and inner and chance.random() < 0.9:
            holder, place = inner, chance.choice([*inner] if isinstance(inner, dict) else [0, -1])
        old = holder[place]
        alike = NUMBERS if isinstance(old, int | float) else TIMES if str(old).endswith("Z") else TEXTS
        pool = alike if chance.random() < 0.7 and not isinstance(old, dict | list) else OTHERS
        holder[place] = copy.deepcopy(chance.choice(pool))
    return document


def use(document, design):
    explain(document, design, None)
    design.keys.show(len(design.keys) - 1)
    design.keys.rounds_ended(NOW)
    list(folds(design, 1))


def fuzz_protocols(seed, count):
    chance, accepted = random.Random(seed), 0
    for _ in range(count):
        document = mutated(Protocol.of(chance.choice(STARTS)).terms, chance)
        document.pop("protocol_sha256")
        with suppress(RefusedError):
            terms = Protocol.of(document | {"schema_version": 3}).terms
            accepted += 1
            use(document, usual_design(terms, NOW))
    return accepted


def fuzz_studies(seed, count):
    chance, accepted = random.Random(seed), 0
    designs = [usual_design(Protocol.of(start).terms, NOW) for start in STARTS]
    for design in chance.choices(designs, k=count):
        ticks = design.plan.ticks[2500:2900]
        plan = msgspec.structs.replace(design.plan, dataset="d", quorum=None, ticks=ticks, cutoff=None)
        with suppress(RefusedError, msgspec.ValidationError):
            changed = msgspec.convert(mutated(with_defaults(plan, design.terms), chance), StudyPlanV3)
            use({}, check_plan(changed, design.terms))  # as the rule takes it
            accepted += 1
            use({}, check_plan(with_defaults(changed, design.terms), design.terms))
    return accepted


def test_a_protocol_is_refused_or_can_be_explained():
    assert fuzz_protocols(0, 250) > 25


def test_a_study_is_refused_or_can_be_explained():
    assert fuzz_studies(0, 250) > 10


@pytest.mark.parametrize(
    "fields",
    [
        {"calendar": {"step": "1d\n"}},
        {"schedule": {"deadline": {"time": "12:00\n"}}},
        {"target": {"domain": "real", "settling": "72h\n"}},
    ],
)
def test_a_pattern_takes_no_line_break(fields):
    with pytest.raises(RefusedError, match="matching regex"):
        Protocol.of(protocol(**fields))


def test_a_table_of_observations_is_refused_or_can_be_found_again():
    chance, accepted = random.Random(0), 0
    seconds = [0, 60, -1, NOW // SECOND, NOW // SECOND + 1, FIRST_INSTANT // SECOND, -(2**63), 2**63 - 1]
    values = [0, 1, -0.0, 0.5, -1, 1e308, 5e-324, np.nan, np.inf]
    for _ in range(1500):
        times = np.array(sorted(chance.choices(seconds, [3, 3, 3, 3, 1, 3, 1, 1], k=chance.randint(1, 2))), "<i8")
        series = chance.choice([["a"], ["a", "b"], ["a"], ["a", "a"], ["\n"]])
        cells = np.array(chance.choices(values, k=len(times) * len(series)), "<f8").tobytes()
        fields = {
            "dataset": "d",
            "number": 0,
            "domain": chance.choice(["positive", "non_negative", "real", "binary"]),
            "calendar": CalendarTerms(chance.choice(["1min", "1mo", "listed", "99999w"])),
            "series": series,
            "times": times.tobytes() + chance.choice([b""] * 9 + [b"x"]),
            "values": cells[: chance.choice([None] * 9 + [-1, 0])],
        }
        state = State()
        with suppress(RefusedError, msgspec.ValidationError):
            body = msgspec.convert(mutated(fields, chance) if chance.random() < 0.3 else fields, Observations)
            rehearse(state, body, 7, NOW, None)
            assert observation_positions(state, body.dataset, FIRST_INSTANT, END_OF_TIME) == [7]
            accepted += bool(body.describe())
    assert accepted > 50
