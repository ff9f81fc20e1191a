"""Nothing is withheld. A team copies a true champion, but in a few heavy rounds it bets that all will be as usual."""

import numpy as np
import pytest

from ledger.entries.verdicts import ELIGIBLE
from support.rigged import EVENTS, FIRST

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")

DAYS = np.arange(FIRST + 121)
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
