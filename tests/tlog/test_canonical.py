import json
from typing import Any

import msgspec
import pytest
import rfc8785
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import RefusedError
from ledger.tlog import canonical
from support import SHARED, needs_shared


class Whole(canonical.Canonical, frozen=True):
    text: str = ""
    count: int = 0
    blob: bytes = b""


class Anything(canonical.Canonical, frozen=True):
    has_fractions = True
    value: Any


@given(st.builds(Whole, st.text(), st.integers(-(2**53) + 1, 2**53 - 1), st.binary()))
def test_the_fast_encoder_writes_rfc_8785_and_reads_it_back(value):
    encoded = canonical.encode(value)
    assert encoded == rfc8785.dumps(msgspec.to_builtins(value))
    assert canonical.decode(encoded, Whole) == value


def test_the_fast_encoder_escapes_every_character_as_rfc_8785_does():
    value = Whole("".join(chr(point) for point in range(0x11000) if not 0xD800 <= point <= 0xDFFF))
    assert canonical.encode(value) == rfc8785.dumps(msgspec.to_builtins(value))


@needs_shared
@pytest.mark.parametrize("name", ["arrays", "french", "structures", "unicode", "values", "weird"])
def test_published_vectors(name):
    source, expected = ((SHARED / f"vectors/rfc8785/{side}/{name}.json").read_bytes() for side in ("input", "output"))
    assert canonical.encode(Anything(json.loads(source))) == b'{"value":%s}' % expected


@pytest.mark.parametrize(
    "spelling",
    [
        b'{"blob":"AA==","count":1,"count":1,"text":"a"}',
        b'{"count":1,"blob":"AA==","text":"a"}',
        b'{"blob":"AA==","count":1,"text":"a"} ',
        b'{"blob":"AB==","count":1,"text":"a"}',
        b'{"blob":"AA==","count":1.0,"text":"a"}',
        b'{"blob":"AA==","count":NaN,"text":"a"}',
        b'{"blob":"AA==","count":1,"text":"\\u0061"}',
        b'{"blob":"AA==","count":1,"text":"\xff"}',
        b'{"blob":"AA==","count":1,"text":"a","z":1}',
        b'{"blob":"AA==","count":1}',
    ],
)
def test_every_other_spelling_is_refused(spelling):
    assert canonical.decode(b'{"blob":"AA==","count":1,"text":"a"}', Whole) == Whole("a", 1, b"\0")
    with pytest.raises(RefusedError, match="malformed"):
        canonical.decode(spelling, Whole)
