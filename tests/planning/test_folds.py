"""No fold trains on a close that its test origins could not know."""

import csv
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from ledger.entries.studies import describe
from ledger.errors import RefusedError
from ledger.study.folds import folds
from ledger.times import HOUR, hour_of, moment_at, show_hour
from support.desk import FIRST_ORIGIN, START
from support.histories import FIRST, TERMS, plan_of


def hours(fold):
    return [hour_of(datetime.fromisoformat(text)) for text in structs.astuple(fold)[2:]]


@given(
    phase=st.sampled_from(["backtest", "holdout", "shadow"]),
    origins=st.integers(1, 900),
    longest=st.integers(1, 200),
    purge=st.integers(0, 200),
    embargo=st.integers(0, 100),
    fold_origins=st.integers(20, 800),
    inner=st.integers(0, 6),
)
def test_folds_cover_the_study_and_never_leak(phase, origins, longest, purge, embargo, fold_origins, inner):
    plan = plan_of(origins, purge_hours=purge, embargo_hours=embargo, fold_origins=fold_origins)
    plan, tested = structs.replace(plan, phase=phase), []
    for fold in folds(describe(plan, replace(TERMS, horizons=(longest, 1))), inner):
        first, last, last_target, test_first, test_last = hours(fold)
        assert START + 169 == first <= last == last_target - longest
        assert last_target <= test_first <= test_last
        assert last <= test_first - purge - embargo
        if phase == "holdout":
            assert last_target <= FIRST - purge - embargo
        if fold.inner is None:
            tested += range(test_first, test_last + 1)
            outer_last, previous_test = last, first
        else:
            assert previous_test < test_first
            assert test_last == outer_last if fold.inner == inner else test_last < outer_last
            previous_test = test_last
    assert tested == list(plan.origins)


def test_a_holdout_with_nothing_to_train_on_is_refused_with_the_remedy():
    plan, terms = structs.replace(plan_of(purge_hours=560), phase="holdout"), TERMS
    with pytest.raises(RefusedError, match="back by at least 9 hours"):
        list(folds(describe(plan, terms), 3))
    [fold] = folds(describe(structs.replace(plan, history_from=moment_at((START - 9) * HOUR)), terms), 3)
    assert fold.train_first_origin == fold.train_last_origin


def test_the_command_prints_csv_for_a_file_or_a_registered_study(office):
    file = office.study_file(800)
    text = office.run("study", "folds", file, "--inner=1").stdout
    rows = list(csv.DictReader(text.splitlines()))
    assert [(row["outer"], row["inner"]) for row in rows] == [("1", ""), ("1", "1"), ("2", ""), ("2", "1")]
    assert rows[2]["train_last_origin"] == show_hour(FIRST_ORIGIN + 720 - 16 - 24)
    office.run("study", "register", file)
    assert office.run("study", "folds", "trial", "--inner=1").stdout == text
