"""Deadlines, seals and proof of time, for single attempts in a shadow study."""

from collections import Counter
from dataclasses import replace

import pytest

from ledger.scoring.core.analysis import Analysis
from ledger.scoring.report.report import Timing
from ledger.scoring.report.summaries import model_totals
from ledger.times import SECOND
from ledger.trust.evidence import NEVER
from support.histories import FIRST, Row, Scenario, in_commits, plan_of, shadow_plan

GRACE = 7  # not the default
STUDY = Scenario.of(shadow_plan(8, grace_minutes=GRACE, sealed=False), horizons=(2, 4))
DECLARED = "failed", "declared by the team"
LATE = "ineligible", "logged after the deadline"


def row(offset=1, horizon=4, logged=0, witnessed=0, trusted=0, stamped=NEVER // 2, price=40_000.0, **fields):
    """Times are microseconds after its deadline."""
    times = {"logged": logged, "witnessed": witnessed, "trusted": trusted, "stamped": stamped}
    return Row(FIRST + offset, horizon, price, **fields).past_deadline(GRACE, **times)


def predictions(*batches, study=STUDY):
    """The candidate's predictions, and its totals as a report gives them."""
    history = replace(study, commits={"new": in_commits(*batches)}).history
    analysis = Analysis.of(history)
    return analysis.predictions["new"], model_totals(
        "new", history, analysis, analysis.observed.planned, len(history.design.schedule)
    )


def faults(*batches, **study):
    """Those of the committed rows, so none if all were scored."""
    reasons = Counter({(each.status, each.reason): each.count for each in predictions(*batches, **study)[1].reasons})
    return Counter({fault: n for fault, n in reasons.items() if fault[1] != "nothing was committed"})


def test_a_forecast_is_late_from_the_microsecond_after_its_deadline():
    assert faults([row(logged=0)]) == {}
    assert faults([row(logged=1)]) == {LATE: 1}


def test_each_row_of_a_commit_has_the_deadline_of_its_own_origin():
    assert faults([row(2)._replace(origin=FIRST + offset) for offset in range(5)]) == {LATE: 2}


def test_a_backtest_has_no_deadline():
    assert faults([row(logged=10**12)], study=replace(STUDY, plan=plan_of(8))) == {}


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"declared": "failed", "logged": 1, "seal": "sealed"}, DECLARED),
        ({"declared": "abstained", "logged": 1, "seal": "broken"}, ("abstained", DECLARED[1])),
        ({"logged": 1, "input_hour": FIRST + 2, "seal": "sealed"}, LATE),
        ({"vintage": "other", "seal": "sealed"}, ("ineligible", "vintage_id is not the study's series")),
        ({"vintage": "other", "seal": "broken"}, ("ineligible", "vintage_id is not the study's series")),
        ({"seal": "sealed", "price": None}, ("missing", "sealed and not revealed")),
        ({"seal": "broken", "price": None}, ("failed", "revealed, but does not open")),
    ],
    ids=str,
)
def test_lateness_and_seals_take_their_place_among_the_faults(fields, fault):
    assert faults([row(**fields)]) == {fault: 1}


@pytest.mark.parametrize("field", ["input_hour", "selection_hour"])
def test_the_grace_does_not_extend_to_provenance(field):
    study = replace(STUDY, plan=shadow_plan(8, grace_minutes=120))
    ((status, reason),) = faults([row(**{field: FIRST + 2})], study=study)
    assert status == "ineligible" and reason.endswith("is after the origin")


@pytest.mark.parametrize(
    ("retry", "expected"),
    [({"logged": 0}, {}), ({"logged": 1}, {DECLARED: 1}), ({"logged": 1, "declared": "abstained"}, {DECLARED: 1})],
    ids=str,
)
def test_only_a_retry_on_time_replaces_a_declared_failure(retry, expected):
    assert faults([row(logged=-1, declared="failed")], [row(**retry)]) == expected


@pytest.mark.parametrize(
    ("times", "doubts"),
    [
        ({}, []),
        ({"witnessed": 1}, ["unproven"]),
        ({"trusted": 1}, ["untrusted"]),
        ({"witnessed": 1, "stamped": 0}, ["unproven"]),
    ],
    ids=str,
)
def test_a_forecast_is_doubted_by_each_quorum_that_did_not_cosign_it_by_its_deadline(times, doubts):
    found, _ = predictions([row(0), row(3, 2, **times)])
    assert found.scored.sum() == 2
    for doubt in ("unproven", "untrusted"):
        places = [place.tolist() for place in getattr(found, doubt).nonzero()]
        assert places == ([[3], [0]] if doubt in doubts else [[], []])


def test_a_retry_does_not_borrow_the_proof_of_the_failure_that_it_replaces():
    assert predictions([row(declared="failed")], [row(witnessed=1)])[0].unproven.sum() == 1


def test_a_declaration_needs_no_proof():
    assert not predictions([row(declared="failed", witnessed=1)])[0].unproven.any()


def test_each_forecast_is_counted_once_under_its_best_evidence():
    rows = [
        row(0, stamped=0),
        *(row(1, horizon, witnessed=1, stamped=0) for horizon in (2, 4)),
        row(2, witnessed=1, stamped=1),
        row(3, witnessed=1, logged=SECOND // 2),
        row(4, witnessed=1, logged=5 * SECOND // 2),
        row(5, declared="failed"),
        row(6, declared="failed", witnessed=1, stamped=0),
        row(7, declared="abstained", witnessed=1, logged=9 * SECOND),
    ]
    expected = Timing(witnessed=1, only_timestamped=2, on_the_logs_clock=3, late=2, most_seconds_late=2.5)
    assert predictions(rows)[1].timing == expected
