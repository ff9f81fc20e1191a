"""Our schema against the one that it must match, over documents mutated in every place."""

import json
import random
from copy import deepcopy
from functools import reduce
from operator import getitem

import pytest
from jsonschema import Draft202012Validator

from ledger.entries.documents import parse_document
from ledger.entries.protocols import Protocol, check_schema
from ledger.errors import RefusedError
from support import SHARED, needs_shared

pytestmark = needs_shared
REMOVED = object()
VALUES = [REMOVED, None, True, False, -1, 0, 1, 1.0, 2, 0.05, 0.050001, 1e-9, -1e-9, 1.5, "", "x", [], {}]
VALUES += [["a"], ["a", "a"], [1], list("abc"), list("abcd"), list("abca"), [*"abc", 1], [*"abc", ""]]


@pytest.fixture(scope="module")
def original():
    return json.loads((SHARED / "protocol/v11.json").read_text())


@pytest.fixture(scope="module")
def reference():
    return Draft202012Validator(json.loads((SHARED / "protocol/schema-v1.json").read_text()))


def near_misses(value):
    match value:
        case str():
            return [value.upper(), value + "0", value[1:], value + "\n"]
        case list():
            return [value[::-1], value[1:], value + value[:1], [*value, "more"]]
        case dict():
            return [value | {"more": "x"}]
        case _:
            return [float(value), value + 1, str(value)]


def mutations(value, path=()):
    for replacement in [*VALUES, *near_misses(value)]:
        yield path, replacement
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from mutations(value[step], (*path, step))


def mutated(document, path, replacement):
    holder = [deepcopy(document)]
    *parents, last = (0, *path)
    if replacement is REMOVED:
        del reduce(getitem, parents, holder)[last]
    else:
        reduce(getitem, parents, holder)[last] = replacement
    return holder[0] if holder else None


def we_accept(document):
    try:
        # Only an object gets past the parser.
        check_schema(document if isinstance(document, dict) else parse_document(json.dumps(document).encode()))
    except RefusedError:
        return False
    return True


def test_both_schemas_judge_every_mutation_and_seeded_pairs_of_them_alike(original, reference):
    harmless, harmful = [], []
    for mutation in mutations(original):
        if mutation == (("schema_version",), 2):  # which has a schema of its own
            continue
        document = mutated(original, *mutation)
        valid = reference.is_valid(document)
        assert we_accept(document) == valid, mutation
        (harmless if valid else harmful).append(mutation)
    assert len(harmless) > 200 and len(harmful) > 2000

    choose = random.Random(1).choice
    for _ in range(300):
        # The deeper first, so that the other's path still exists.
        deeper, other = sorted([choose(harmless), choose(choose([harmless, harmful]))], key=lambda m: -len(m[0]))
        if deeper[0][:-1] != other[0][:-1]:
            document = mutated(mutated(original, *deeper), *other)
            assert we_accept(document) == reference.is_valid(document), (deeper, other)


def test_the_real_protocol_freezes_unchanged_under_its_own_digest(desk, original):
    desk.run("init")
    assert (
        desk.json("protocol", "freeze", SHARED / "protocol/v11.json")["protocol_sha256"] == original["protocol_sha256"]
    )
    assert desk.json("show", 1)["body"] == original


def test_the_starting_protocol_fits_the_reference_schema(desk, reference):
    assert reference.is_valid(json.loads(Protocol.of(desk.protocol()).document))
