"""The descriptive figures that the reference scorer does not give."""

import pytest

from ledger.entries.terms import BASELINES
from support.histories import Scenario, plan_of

STATUSES = ("scored", "failed", "abstained", "missing", "ineligible")


@pytest.fixture(scope="module")
def report():
    scenario = Scenario.of(plan_of(10))
    rows = scenario.forecasts(0.5)
    changes = [{"price": 0.0}] + [{"declared": "abstained"}] * 2 + [{"vintage": "other"}] * 3
    spoilt = [row._replace(**change) for row, change in zip(rows, changes, strict=False)]
    return scenario.committing(old=rows, new=spoilt + rows[10:]).report()


@pytest.fixture
def summaries(report):
    return [each for each in report["summaries"] if (each["model"], each["stratum"]) == ("new", "all")]


def test_a_models_totals_count_every_planned_key(report):
    model, counts = report["models"]["new"], dict(zip(STATUSES, [30, 1, 2, 4, 3], strict=True))
    assert (model["attempted"], model["counts"], model["failure_rate"]) == (40, counts, 0.25)
    assert model["rates"] == {status: count / 40 for status, count in counts.items()}


def test_the_studys_totals_leave_out_the_baselines(report):
    assert (report["totals"]["attempted"], report["totals"]["failure_rate"]) == (80, 0.125)


def test_every_model_and_baseline_has_its_role(report):
    roles = {name: model["role"] for name, model in report["models"].items()}
    assert roles == {"old": "champion", "new": "candidate"} | dict.fromkeys(BASELINES, "baseline")


def test_a_models_overall_error_weighs_horizons_alike(report, summaries):
    error = "mean_absolute_log_return_error"
    assert report["models"]["new"][error] == pytest.approx(sum(each[error] for each in summaries) / 4)


def test_a_summary_gives_status_rates_the_coverage_gap_and_the_width_in_hundredths(summaries):
    first = summaries[0]
    assert [first[f"{status}_rate"] for status in STATUSES] == [0.7, 0.1, 0, 0.1, 0.1]
    assert first["coverage_minus_nominal"] == pytest.approx(first["coverage"] - 0.8)
    assert first["width_times_100"] == pytest.approx(100 * first["width"])
