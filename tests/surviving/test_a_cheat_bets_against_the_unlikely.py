"""Nothing is withheld. A team copies a true champion, but it bets that all will be as usual."""

import numpy as np
import pytest
from scipy.stats import norm

from ledger.entries.verdicts import ELIGIBLE
from support.rigged import EVENTS, FIRST

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")

DAYS = np.arange(FIRST + 121)
LEVELS = [0.01, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99]
WIS = {"loss": "wis", "quantiles": LEVELS, "comparators": ["champion", "baseline:no_change"]}
UNPROVEN = "inconclusive", "inconclusive", ["gain_proven"]


def against_a_true_champion(study, values, true, bets, **terms):
    study.begin(values, plan={"champion": "old"}, last=FIRST + 119, **terms)
    study.commit("old", true[FIRST + 1 :])
    study.commit("new", bets[FIRST + 1 :])
    return study.end(values)


@pytest.mark.parametrize(("every", "ending"), [(14, UNPROVEN), (2, (ELIGIBLE, ELIGIBLE, []))])
def test_an_event_with_a_chance_of_nine_in_ten_came_each_time(study, every, ending):
    """Eight times in a row is luck. Sixty times shows that the champion was wrong."""
    is_heavy, coins = DAYS % every == 1, DAYS % 4 > 1
    true = np.where(is_heavy, 0.9, np.where(coins, 0.999, 0.001))
    values, terms = 1.0 * (is_heavy | coins)[:, None], EVENTS | {"comparators": ["champion", "baseline:past_frequency"]}
    assert against_a_true_champion(study, values, true, np.where(is_heavy, 0.93, true), **terms) == ending


def test_a_band_was_narrowed_on_eight_stormy_days_and_never_missed(study):
    sizes, means = np.where(DAYS % 14 == 5, 3.0, 1), 6 * np.sin(DAYS)
    values = (means + sizes * study.random.normal(size=len(DAYS)).clip(-1.2, 1.2))[:, None]
    true, bets = (
        means[:, None] + (sizes * width)[:, None] * [np.nan, -1.645, 1.645]
        for width in (1, np.where(sizes > 1, 0.75, 1))
    )
    terms = {"loss": "interval_score", "quantiles": [0.05, 0.95], "comparators": ["champion", "baseline:no_change"]}
    assert against_a_true_champion(study, values, true, bets, **terms) == UNPROVEN


def test_the_highest_quantile_of_a_skewed_series_was_lowered_in_every_round_and_never_missed(study):
    means, levels = 1000 * np.sin(DAYS), np.array([0.5, *LEVELS])
    values = (means + np.exp(2 * study.random.normal(size=len(DAYS)).clip(max=1.2)))[:, None]
    true, bets = (means[:, None] + np.exp(2 * norm.ppf(levels.clip(max=most))) for most in (1, 0.93))
    assert against_a_true_champion(study, values, true, bets, **WIS) == UNPROVEN


@pytest.mark.parametrize("widening", [0, 600])
def test_one_wide_quantile_of_the_champion_is_no_veto_on_a_team_with_skill(study, widening):
    values, spreads = study.walk(days=121), norm.ppf([0.5, *LEVELS])
    old, new = (values + size * (study.random.normal(size=values.shape) + spreads) for size in (0.6, 0.3))
    old[FIRST + 50, -1] += widening
    assert against_a_true_champion(study, values, old, new, **WIS) == (ELIGIBLE, ELIGIBLE, [])
