"""Holm against statsmodels, and the batch test against scipy."""

import numpy as np
import pytest
from scipy.stats import ttest_1samp
from statsmodels.stats.multitest import multipletests

from ledger.scoring.core.inference import holm, infer


@pytest.mark.parametrize("share_blocked", [0, 0.3, 0.99])
def test_holm_agrees_with_statsmodels_and_blocked_tests_keep_the_familys_size(share_blocked):
    rng = np.random.default_rng(0)
    p_values = rng.choice([0, 1, *10 ** rng.uniform(-7, 0, 300)], 812)  # with ties
    blocked = rng.random(812) < share_blocked
    expected = multipletests(np.where(blocked, 1, p_values), method="holm")[1]
    np.testing.assert_allclose(holm(np.where(blocked, np.nan, p_values)), np.where(blocked, np.nan, expected))


def inferred(batch_means, replicates, tail=0.01):
    """One test, whose batches are of one size."""
    means = np.array(batch_means, float)[:, None]
    errors, batches = (means - means.mean()) / len(means), np.array([len(means)])
    found = infer(means.mean(axis=0), errors, batches, np.array(replicates, float)[:, None], tail)
    return {name: values.item() for name, values in found.items()}


def test_a_t_test_of_the_batches_governs_where_the_replicates_are_surer():
    means = [1.0, 2.5, 0.5, 4.0, 2.0]
    found, expected = inferred(means, [1.9, 2.0, 2.1]), ttest_1samp(means, 0)
    assert (found["p_percentile"], found["p_value"]) == pytest.approx((0, expected.pvalue))
    assert (found["adjusted_low"], found["adjusted_high"]) == pytest.approx(expected.confidence_interval(0.98))


def test_the_replicates_govern_where_the_t_test_is_surer_and_discarded_ones_do_not_count():
    replicates = np.arange(-3.0, 37)
    found = inferred([2.0, 2.001, 1.999], [np.nan, *replicates, np.nan])
    assert found["p_value"] == 2 * 4 / 40
    bounds = [found[name] for name in ("adjusted_low", "ci_low", "ci_high", "adjusted_high")]
    assert bounds == pytest.approx(np.quantile(replicates, [0.01, 0.025, 0.975, 0.99]))


@pytest.mark.parametrize(("difference", "p_value"), [(0, 1), (-1, 0)])
def test_batches_that_all_agree_leave_no_doubt(difference, p_value):
    found = inferred([difference] * 3, [-1, -1])
    assert (found["se"], found["p_value"]) == (0, p_value)
