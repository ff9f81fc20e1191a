from base64 import b64encode
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import VerificationError
from ledger.tlog.proofs import CosignRequest, InclusionProof
from support.fuzz import spliced

HASH, NOTE = b64encode(bytes(32)) + b"\n", "log\n2\nroot\n\n— log AAAAAAAA\n".encode()
RECEIPT = b"c2sp.org/tlog-proof@v1\nextra aGk=\nindex 10\n" + HASH + b"\n" + NOTE
REQUEST = b"old 10\n" + HASH + b"\n" + NOTE
TEXTS = [(InclusionProof, RECEIPT), (CosignRequest, REQUEST)]
numbers, proofs = st.integers(0, 10**18 - 1), st.lists(st.binary(min_size=32, max_size=32), max_size=63)


def test_both_texts_are_spelled_as_specified():
    assert InclusionProof(b"hi", 10, [bytes(32)], NOTE).encode() == RECEIPT
    assert CosignRequest(10, [bytes(32)], NOTE).encode() == REQUEST


def test_the_extra_line_is_optional():
    assert InclusionProof.parse(RECEIPT.replace(b"extra aGk=\n", b"")) == InclusionProof(b"", 10, [bytes(32)], NOTE)


@given(st.binary(), numbers, proofs)
def test_what_is_encoded_parses_back(extra, number, hashes):
    for value in (InclusionProof(extra, number, hashes, NOTE), CosignRequest(number, hashes, NOTE)):
        assert value.parse(value.encode()) == value


@pytest.mark.parametrize(("shape", "text"), TEXTS, ids=["receipt", "request"])
def test_a_malformed_number_or_proof_is_refused(shape, text):
    edits = [(b" 10", number) for number in (b" 010", b" -1", b" +1", b"  1", b" ", b" 1 ", b" " + b"9" * 5000)]
    edits += [(HASH, b64encode(bytes(size)) + b"\n") for size in (31, 33)]
    edits += [(HASH, HASH * 64), (b"A=\n", b"B=\n"), (b"A=\n", b"A\n"), (b"=\n\n", b"=\n"), (NOTE, b"")]
    for old, new in [*edits, (b"\n", b"\r\n")]:
        with pytest.raises(VerificationError):
            shape.parse(text.replace(old, new))
    assert len(shape.parse(text.replace(HASH, HASH * 63)).hashes) == 63


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"@v1", b"@v2"), (b"c2sp.", b"c2spX"), (b"aGk=", b"aGk"), (b"aGk=", b"a=Gk"), (b"index", b"extra aGk=\nindex")],
)
def test_a_receipt_with_another_header_or_a_malformed_extra_is_refused(old, new):
    with pytest.raises(VerificationError):
        InclusionProof.parse(RECEIPT.replace(old, new))


@given(spliced(RECEIPT.decode()), spliced(REQUEST.decode()))
def test_a_mangled_text_is_refused_or_read_faithfully(receipt, request_):
    with suppress(VerificationError):
        assert receipt.endswith(InclusionProof.parse(receipt).encode().partition(b"\nindex ")[2])
    with suppress(VerificationError):
        assert CosignRequest.parse(request_).encode() == request_
