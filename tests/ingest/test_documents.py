import json
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, given, settings

from ledger.entries.documents import parse_document
from ledger.entries.plans import StudyPlan
from ledger.errors import RefusedError
from ledger.ingest.documents import PlanFile, read_protocol
from support import ROOT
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


STUDY = """{
  "name": "spring", "protocol_sha256": "%s",
  "phase": "backtest",
  "series": "btcusd", "history_from": "2024-01-01T00:00:00Z",
  "first_origin": "2024-03-01T00:00:00Z", "last_origin": "2024-07-31T23:00:00Z",
  "champion": "old", "candidates": ["new"],
  "rules": {"max_unusable": 0.05,
            "purge_hours": 16}
}""" % ("a" * 64)
PROTOCOL = (ROOT / "ledger/study/starting_protocol.json").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("16}", "16},", "line 8, column 31: .*remove this comma"),
        ('"backtest",', '"backtest", // for now', "line 3, column 24: .*no comments"),
        ('"backtest"', "\u201cbacktest\u201d", "line 3, column 12: .*straight"),
        ('"backtest"', '"backtest\u201d', "line 3, .*straight"),
        ('"backtest"', "'backtest'", "line 3, .*double quotes"),
        ('"backtest",', '"backtest"', "line 4, .*comma"),
        ('"backtest",', '"backtest", "sealed": False,', "line 3, .*lower case"),
        ('"phase"', '\u00a0"phase"', "line 3, .*invisible"),
        ("0.05", "0,05", "line 7, .*decimal point"),
        ("0.05", "5%", "line 7, .*fraction"),
        ("\n}", "", "ends too early"),
        ('"series"', '"phase"', "lines 3 and 4: .*'phase' appears twice"),
        ("purge_hours", "purge_hour", "line 8, .*did you mean 'purge_hours'"),
        ('"phase"', '"purge_hours": 1, "phase"', 'line 3, .*inside "rules"'),
        ("backtest", "Backtest", "line 3, .*did you mean 'backtest'"),
        ("16", '"16"', r"line 8, \$.rules.purge_hours: .*remove the quotes"),
        ('["new"]', '"new"', "line 6, .*in brackets"),
        ('["new"]', '["new",\n7]', r"line 7, \$.candidates\[1\]: .*double quotes"),
        ("03-01T00:00:00Z", "03-01", "line 5, .*write times like"),
        ('"champion": "old", ', "", "champion.*add it"),
    ],
)
def test_a_slip_in_a_study_file_is_given_with_its_line_and_its_fix(desk, right, wrong, message):
    with pytest.raises(RefusedError, match=message):
        PlanFile(desk.file("study.json", STUDY.replace(right, wrong))).shaped(StudyPlan)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ('"replicates"', '"replicate"', r"\$.uncertainty.replicate: .*did you mean 'replicates'"),
        ('"bar_interval_hours": 1', '"bar_interval_hours": 4', r"\$.market.bar_interval_hours: it must be 1"),
    ],
)
def test_a_slip_in_a_protocol_is_given_with_its_line_and_its_fix(desk, right, wrong, message):
    line = PROTOCOL[: PROTOCOL.index(right)].count("\n") + 1
    with pytest.raises(RefusedError, match=f"line {line}, {message}"):
        read_protocol(desk.file("protocol.json", PROTOCOL.replace(right, wrong)))


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(spliced(STUDY))
def test_a_mangled_study_file_is_read_as_written_or_refused(desk, content):
    with suppress(RefusedError):
        file = desk.file("study.json", content)
        assert PlanFile(file).shaped(StudyPlan).name == json.loads(file.read_bytes())["name"]


def test_a_number_that_is_not_finite_is_given_with_its_line(desk):
    with pytest.raises(RefusedError, match="line 3: 'NaN' is not a finite number; write a number"):
        PlanFile(desk.file("study.json", '{\n"name": "NaN",\n"rules": NaN}')).shaped(StudyPlan)
