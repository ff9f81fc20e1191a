"""Requests that are generated from /openapi.json, and junk that a member has signed."""

import json
from copy import deepcopy

import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from ledger.entries.admission import KINDS
from support import forger, forger_v3
from support.desk import START, Desk
from support.fuzz import spliced
from support.served import Server, post

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
QUICK = settings(max_examples=20, suppress_health_check=list(HealthCheck))
GOOD = [
    *forger.SAMPLE,
    forger.key_change("rival", "next"),
    forger.outcomes(START + 900, 1.0),
    forger.study("third"),
    forger.SHADOW,
    forger.forecasts(forger.attempts()),
    forger.reveal("new"),
    forger.anchor(forger.SAMPLE, "w"),
    forger.look(),
    forger.withdrawal(),
    forger.verdict(len(forger.SAMPLE)),
    forger.review(),
    forger_v3.observations(),
    forger_v3.invite(expires="2199-01-01"),
    forger_v3.join(),
    forger_v3.cancel(),
    forger_v3.sign("source", forger_v3.about(forger.SHADOW) | {"number": 0, "dataset": "other"}),
    forger_v3.sign(
        "replacement",
        forger_v3.about(forger.SHADOW) | {"number": 0, "witnesses": [forger.witness("w")], "quorum": 1, "reason": "x"},
    ),
    forger_v3.protocol(forger_v3.terms()),
]
ODD = [None, True, -1, 0, 2**53 - 1, 1.5, "", "x", "é\0", "9999-12-31T23:00:00Z", "0001-01-01T00:00:00+01:00", [], {}]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    desk = forger.stocked(Desk(tmp_path_factory.mktemp("generated")))
    server = Server(desk, rate=10**6)
    desk.url, desk.schema = server.url, schemathesis.openapi.from_url(f"{server.url}/openapi.json")
    yield desk
    server.close()
    desk.run("verify")


def test_the_description_is_valid_and_names_every_route(served):
    served.schema.validate()
    assert len([each.ok() for each in served.schema.get_all_operations()]) == 6  # it leaves out the description itself


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
@pytest.mark.parametrize("route", ["POST /v1/read", "GET /v1/log", "POST /v1/entries", "POST /v1/receipts"])
def test_generated_requests_get_described_answers(served, route, mode):
    method, path = route.split()

    @QUICK
    @given(served.schema[path][method].as_strategy(generation_mode=mode))
    def check(case):
        case.call_and_validate(checks=CHECKS)

    check()


def test_good_requests_get_described_answers(served):
    cases = [served.schema[path]["GET"].Case() for path in ("/health", "/openapi.json", "/v1/checkpoint")]
    cases += [
        served.schema["/v1/log"]["GET"].Case(query={"start": 0, "stop": 3}),
        served.schema["/v1/read"]["POST"].Case(body={"since": [2], "study": "trial", "keys": ["absent"]}),
        served.schema["/v1/receipts"]["POST"].Case(body={"index": 1}),
    ]
    assert [case.call_and_validate(checks=CHECKS).status_code for case in cases] == [200] * len(cases)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 1)):
            yield from places(value[key], (*path, key))


def with_value(document, path, value):
    place = document = deepcopy(document)
    for key in path[:-1]:
        place = place[key]
    place[path[-1]] = value
    return document


@st.composite
def junk(draw):
    good = draw(st.sampled_from(GOOD))
    document = json.loads(good.body)
    odd = st.builds(with_value, st.just(document), st.sampled_from([*places(document)][1:]), st.sampled_from(ODD))
    return forger.sign(good.kind, draw(odd | odd | spliced(good.body.decode())), version=good.format)


def test_signed_junk_is_refused_or_lands_but_breaks_nothing(served):
    assert {each.kind for each in GOOD} == set(KINDS)

    @settings(QUICK, max_examples=250)
    @given(junk())
    def check(signed):
        status, answer = post(served.url, signed)
        assert status == 200 or (status in (403, 404, 409, 422) and [*answer] == ["error"])

    check()
