import json
from contextlib import suppress

import pytest
from hypothesis import given, settings

from ledger.documents import parse_document
from ledger.errors import RefusedError
from support.fuzz import spliced


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_document_saved_on_windows_reads_the_same(encoding):
    assert parse_document('{\r\n"name": "café"\r\n}'.encode(encoding)) == {"name": "café"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1,\n "b": 2,}', "line 2, column"),
        (b'{"a": {"b": 1, "b": 1}}', "'b' appears twice"),
        (b'{"a": NaN}', "not a finite number"),
        (b'{"a": [1e999]}', "not a finite number"),
        (b'{"a": 1%s}' % (b"0" * 400), "not a finite number"),
        (b'{"a": 1%s}' % (b"0" * 5000), "too long"),
        (b'{"a": "\\ud800"}', "surrogate"),
        (b'{"a": "caf\xe9"}', "UTF-8"),
        (b"[]", "must be a JSON object"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "limit of 32"),
        (b"[" * 500_000, "nests too deeply"),
        (b" " * 2**20 + b"{}", "limit of 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_or_oversized_document_is_refused(content, message):
    with pytest.raises(RefusedError, match=message):
        parse_document(content)


@settings(max_examples=300)
@given(spliced('{"name": "a", "rules": {"limit": 0.5, "hours": [1, 2e3]}, "sealed": false}'))
def test_whatever_parses_can_be_stored_and_read_back(content):
    with suppress(RefusedError):
        document = parse_document(content)
        assert json.loads(json.dumps(document, allow_nan=False, ensure_ascii=False).encode()) == document
