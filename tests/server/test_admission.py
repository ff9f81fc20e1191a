"""What the server itself refuses. Each message is signed by hand, so no client's check comes first."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import forger
from support.forger import SAMPLE, attempts, forecasts, key_change, model, sign
from support.served import address_of, ask, post, size_of

REFUSED = {
    "a stranger": (model("mine", by="stranger"), 403, "not a member's"),
    "another team's model": (forecasts(attempts(model="new"), by="rival"), 403, "belongs to founder"),
    "a role that is lacking": (forger.member("friend", "admin", by="rival"), 403, "lacks the admin role"),
    "another ledger's name": (sign("model", {"name": "x"}, origin="example.com/eth"), 403, "another ledger"),
    "another ledger's key": (sign("model", {"name": "x"}, log="other"), 403, "another ledger"),
    "another kind": (model("x")._replace(kind="member"), 403, "signature is false"),
    "the log's own key": (forger.anchor(SAMPLE, "w"), 403, "not a member's"),
    "a member's anchor": (forger.anchor(SAMPLE, "w", by="founder"), 422, "log"),
    "a second founding": (forger.genesis(by="rival"), 422, "only the first entry"),
    "a second forecast": (forecasts(attempts("vv", 0)), 409, "The first stands"),
    "a format to come": (sign("model", {"name": "x"}, version=3), 422, "format 3"),
    "deep nesting": (sign("model", b'{"name":' + b"[" * 100_000), 422, ""),
    "a false verdict": (
        forger.verdict(len(SAMPLE), results=forger.results("new", "theirs", finding="negative")),
        422,
        "the verdict",
    ),
}


@pytest.mark.parametrize("case", REFUSED)
def test_it_refuses_and_writes_nothing(sample, case):
    signed, status, words = REFUSED[case]
    found, answer = post(sample.url, signed)
    assert (found, words in answer["error"], size_of(sample)) == (status, True, len(SAMPLE)), answer


def test_a_true_verdict_is_admitted_once(sample):
    answers = [post(sample.url, forger.verdict(len(SAMPLE))) for _ in range(2)]
    assert [(status, answer["repeated"]) for status, answer in answers] == [(200, False), (200, True)]
    assert len(sample.json("verify")["replayed"]) == 1


def test_a_body_that_was_not_signed_is_refused(sample):
    status, answer = ask(sample.url, address_of(model("signed")), model("other").body)
    assert (status, size_of(sample)) == (422, len(SAMPLE))
    assert b"not the one that its author signed" in answer


def test_a_revoked_key_adds_nothing_but_still_gets_its_receipts(sample):
    before = model("before", by="rival")
    receipt = post(sample.url, before)[1]["receipt"]
    assert post(sample.url, key_change("rival", by="founder"))[0] == 200
    status, answer = post(sample.url, model("after", by="rival"))
    assert (status, "retired this key" in answer["error"]) == (403, True)
    assert post(sample.url, before)[1]["receipt"] == receipt
    assert size_of(sample) == len(SAMPLE) + 2


def test_no_message_in_the_log_can_land_again(sample):
    assert [post(sample.url, each)[1]["repeated"] for each in SAMPLE] == [True] * len(SAMPLE)
    assert size_of(sample) == len(SAMPLE)


def test_refusals_leave_alone_the_writes_that_arrive_with_them(sample):
    bad = [signed for signed, _, _ in REFUSED.values()]
    mixed = [each for number, signed in enumerate(bad) for each in (model(f"m{number}"), signed)]
    with ThreadPoolExecutor(len(mixed)) as pool:
        statuses = [status for status, _ in pool.map(lambda signed: post(sample.url, signed), mixed)]
    assert statuses[::2] == [200] * len(bad)
    assert sample.json("verify")["size"] == len(SAMPLE) + len(bad)


@pytest.mark.parametrize("depth", [31, 32])
def test_a_protocol_may_nest_32_deep(sample, depth):
    document = forger.hashed(forger.document("9") | {"extra": json.loads("[" * depth + "]" * depth)})
    status, answer = post(sample.url, forger.protocol(document))
    assert (status, "nest" in answer["error"]) == (422, depth == 32)  # the shallower fails only for its unknown field
