"""Planning from Python, which gives what the commands print."""

import json
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest

import ledger
from ledger import scoring
from support.desk import Desk
from support.served import opened

MODELS = {"champion": "old", "candidates": "new"}


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    return Desk(tmp_path_factory.mktemp("planned")).start_study(24 * 30)


@pytest.fixture
def book(planned):
    with opened(planned) as book:
        yield book


def as_json(value):
    return json.loads(msgspec.json.encode(value))


def test_a_protocol_is_written_checked_and_compared_with_no_ledger(desk):
    first, second = desk.folder / "first.json", str(desk.folder / "second.json")
    scoring.new_protocol(first, schema_version=1)
    scoring.new_protocol(second, schema_version=2, version="2", horizons=np.array([1, 6]), intervals=False)
    with opened(desk) as book:
        checked = scoring.check_protocol(book, second)
        assert ("horizons_hours", "[2, 4, 8, 16]", "[1, 6]") in scoring.diff_protocols(book, first, second)
    assert (checked.version, checked.refusal, checked.changed_since) == ("2", None, None)
    assert not desk.path.exists()
    with pytest.raises(ledger.RefusedError, match="already exists"):
        scoring.new_protocol(first)


def test_a_check_explains_even_what_would_be_refused(book, planned, tmp_path):
    scoring.new_protocol(tmp_path / "protocol.json", schema_version=1)
    protocol = scoring.check_protocol(book, tmp_path / "protocol.json")
    assert "already frozen" in protocol.refusal
    assert (protocol.changed_since, [each.path for each in protocol.changes]) == ("1.0", ["uncertainty.replicates"])
    study = scoring.check_study(book, planned.study_file(name="other", candidates=["absent"]))
    assert "absent" in study.refusal and study.outlook.family_size == 812


def test_a_new_study_can_be_checked_and_registered(book, tmp_path):
    start, file = datetime(2024, 2, 5, tzinfo=UTC), tmp_path / "spring.json"
    plan = scoring.new_study(book, str(file), phase="backtest", first_origin=start, days=np.int64(3), **MODELS).plan
    assert (plan.name, plan.candidates, plan.first_origin, len(plan.origins)) == ("spring", ("new",), start, 72)
    assert scoring.check_study(book, file).refusal is None
    assert book.register_study(file).registered_study == "spring"


def test_folds_and_details_are_those_of_the_commands(book, planned):
    assert as_json(scoring.study_folds(book, "trial", inner=1)) == planned.json("study", "folds", "trial", "--inner=1")
    assert as_json(scoring.show_study(book, "trial").life) == planned.json("study", "show", "trial")["life"]


@pytest.mark.parametrize(
    ("call", "keywords", "error"),
    [
        (scoring.new_study, MODELS | {"phase": "live"}, ledger.RefusedError),
        (scoring.new_study, MODELS | {"candidates": []}, ledger.RefusedError),
        (scoring.new_study, MODELS | {"days": 0}, ledger.RefusedError),
        (scoring.new_study, MODELS | {"days": 1.5}, TypeError),
        (scoring.new_study, MODELS | {"first_origin": datetime(2030, 1, 1)}, ledger.RefusedError),
        (scoring.new_study, MODELS | {"first_origin": 1_900_000_800_000_000}, ledger.RefusedError),
        (scoring.study_power, {"gain": 0.91}, ledger.RefusedError),
        (scoring.study_power, {"days": 20_001}, ledger.RefusedError),
        (scoring.study_folds, {"inner": -1}, ledger.RefusedError),
    ],
)
def test_an_argument_that_the_option_would_refuse_is_refused_by_name(
    book, monkeypatch, tmp_path, call, keywords, error
):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=r"^(phase|days|first_origin|gain|inner)\b|one candidate"):
        call(book, "trial", **keywords)
    assert not any(tmp_path.iterdir())
