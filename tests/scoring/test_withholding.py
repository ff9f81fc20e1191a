"""Evidence that is withheld once the outcomes are known: cosignatures, replacements and sealing keys."""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import structs

from ledger.entries.forecasts import VALUED
from ledger.entries.sealing import Opened
from ledger.entries.terms import CHAMPION, MOVING_BLOCK_V2, PERSISTENCE
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.analysis import Analysis
from ledger.scoring.core.judging import Judging
from ledger.study.outcomes import Settled
from ledger.study.rows import Rows, pack
from ledger.tlog.policy import Quorum
from ledger.trust.evidence import NEVER
from support.histories import Commit, Scenario, in_columns, shadow_plan
from support.panels import day, described

ROUNDS, FIRST = 200, 10
DESIGN = replace(
    described(
        day(FIRST),
        day(FIRST + ROUNDS - 1),
        {"phase": "shadow", "history_from": day(0), "cutoff": day(300)},
        horizons=[1],
    ),
    quorum=Quorum(1),
    sealed=True,
)
MONTH = replace(
    Scenario.of(
        shadow_plan(rules={"failure_rate_margin": 0.02}),
        horizons=(8,),
        comparators=(CHAMPION, PERSISTENCE),
        replicates=20,
        block_length=8,
    ),
    method=MOVING_BLOCK_V2,
)
MADE_OF = WeakKeyDictionary()  # the commits behind each model's columns
seeds = st.integers(0, 2**32)


def commit(model, round_, value, **delivery):
    rows = Rows(np.array([round_]), np.array([VALUED], np.uint8), np.array([[value]]), {})
    return Commit(pack(model, rows, DESIGN), **{"witnessed_at": 0} | delivery)


def daily(random, gain):
    """A walk, and a candidate with heavy-tailed errors whose finding is in doubt."""
    values = random.normal(size=FIRST + ROUNDS + 1).cumsum()
    errors = {"old": 0.7 * random.normal(size=ROUNDS), "new": (0.55 - gain) * random.standard_t(3, ROUNDS)}
    commits = {m: [commit(m, r, x) for r, x in enumerate(values[FIRST + 1 :] + each)] for m, each in errors.items()}
    outcomes = Settled(values[:, None], values[:, None])
    return committing(replace(MONTH.history, design=DESIGN, outcomes=outcomes), **commits), errors


def committing(history, **commits):
    columns = {model: in_columns(model, each, DESIGN) for model, each in commits.items()}
    MADE_OF.update({columns[model]: each for model, each in commits.items()})
    return replace(history, commits=history.commits | columns)


def judged(history):
    return Judging(history).candidates()["new"]


def changing(history, model, rounds, change):
    commits = [change(each, r) if r in rounds else each for r, each in enumerate(MADE_OF[history.commits[model]])]
    return committing(history, **{model: commits})


def uncosigned(each, round_):
    return each._replace(witnessed_at=NEVER)


def most_tempting(random, differences):
    """A few rounds where the candidate did best, or worst, or any."""
    order = [np.argsort(differences), np.argsort(-differences), random.permutation(len(differences))]
    return set(order[random.integers(3)][: random.integers(1, 5)].tolist())


@settings(max_examples=40)
@given(seeds)
def test_withholding_cosignatures_never_makes_a_candidate_eligible(seed):
    history, errors = daily(random := np.random.default_rng(seed), random.uniform(0.08, 0.2))
    clean = judged(history)
    for model in random.permutation(["new", "old"]):
        history = changing(history, model, most_tempting(random, abs(errors["new"]) - abs(errors["old"])), uncosigned)
        withheld = judged(history)
        assert withheld.disposition != ELIGIBLE or clean.disposition == ELIGIBLE
        assert all(
            x.difference >= y.difference - 1e-12 for x, y in zip(withheld.case.tests, clean.case.tests, strict=True)
        )


def test_the_candidates_of_that_property_end_both_ways():
    randoms = map(np.random.default_rng, range(12))
    endings = {judged(daily(random, random.uniform(0.08, 0.2))[0]).disposition for random in randoms}
    assert endings >= {ELIGIBLE, "inconclusive"}


@settings(max_examples=10)
@given(seeds)
def test_nor_under_protocol_versions_1_and_2(seed):
    random = np.random.default_rng(seed)
    rows = {"old": MONTH.forecasts(0, seed=seed), "new": MONTH.forecasts(random.uniform(0.08, 0.3), seed=seed + 1)}
    clean = judged(MONTH.committing(**rows).history)
    for model, held in rows.items():
        hidden = set(random.choice(len(held), 12).tolist())
        rows[model] = [row._replace(witnessed=NEVER) if place in hidden else row for place, row in enumerate(held)]
    withheld = judged(MONTH.committing(**rows).history)
    assert withheld.disposition != ELIGIBLE or clean.disposition == ELIGIBLE
    assert all(x.gain <= y.gain + 1e-12 for x, y in zip(withheld.case.main_tests, clean.case.main_tests, strict=True))


def test_an_early_outage_that_is_over_the_limit_at_a_look_does_not_block_a_study_that_ends_within_it():
    history, _ = daily(np.random.default_rng(0), 0.4)
    history = replace(history, design=replace(DESIGN, looks=(130, ROUNDS)))
    assert (judged(history).disposition, judged(history).decided_after) == (ELIGIBLE, 130)
    for model in ("old", "new"):
        history = changing(history, model, range(20, 28), uncosigned)
    assert (judged(history).disposition, judged(history).decided_after) == (ELIGIBLE, ROUNDS)


def test_dropping_one_huge_win_would_steady_the_test_so_the_test_as_given_must_pass_too():
    history, _ = daily(np.random.default_rng(1), 0.25)
    history = changing(history, "old", {100}, lambda each, r: commit("old", r, 150))
    assert judged(history).finding == "inconclusive"
    withheld = judged(changing(history, "new", {100}, uncosigned))
    assert (withheld.finding, withheld.first_failure.gate.name) == ("inconclusive", "unproven_as_given")


@settings(max_examples=20)
@given(seeds, st.sampled_from(["new", "old"]))
def test_dating_every_entry_late_and_choosing_which_to_prove_gains_nothing(seed, model):
    history, errors = daily(np.random.default_rng(seed), 0.14)
    clean = judged(history)
    history = changing(history, model, range(ROUNDS), lambda each, r: each._replace(logged_at=DESIGN.cutoff))
    assert judged(history).case.tests == clean.case.tests
    worst = np.argsort(abs(errors["old"]) - abs(errors["new"]))[:4].tolist()
    chosen = judged(changing(history, model, worst, uncosigned))
    assert chosen.case.tests[0].difference >= clean.case.tests[0].difference - 1e-12


@pytest.mark.parametrize(
    ("model", "proofs", "stands", "is_proven"),
    [
        ("new", (0, 0, 0), 2, True),
        ("new", (0, 0, NEVER), 2, False),
        ("new", (0, NEVER, NEVER), 3, False),
        ("old", (0, 0, NEVER), 1, False),
        ("old", (0, 0, 0), 2, True),
    ],
)
def test_of_forecasts_that_might_each_stand_a_candidate_gets_the_worst_and_the_champion_the_best(
    model, proofs, stands, is_proven
):
    history, _ = daily(np.random.default_rng(0), 0.1)
    outcome = history.outcomes.standing[FIRST + 1, 0]
    versions = [commit(model, 0, outcome + x, witnessed_at=at) for x, at in zip((3, 1, 2), proofs, strict=True)]
    analysis = Analysis.of(committing(history, **{model: versions}))
    assert analysis.losses[model]["point"][0, 0] == pytest.approx(stands)
    assert analysis.predictions[model].unproven[0, 0] != is_proven


@pytest.mark.parametrize("hidden", [0, 1])
@pytest.mark.parametrize("error", [0, 50])
def test_of_two_forecasts_that_might_stand_one_is_unopened_so_the_round_counts_as_the_worst_with_the_other_in_it(
    hidden, error
):
    history, errors = daily(np.random.default_rng(0), 0.1)
    value = history.outcomes.standing[FIRST + ROUNDS, 0] + error
    versions = [commit("new", ROUNDS - 1, value, witnessed_at=at) for at in (0, NEVER)]
    versions[hidden] = versions[hidden]._replace(opened=Opened.SEALED)
    history = committing(history, new=[*MADE_OF[history.commits["new"]][:-1], *versions])
    by_round = np.append(abs(errors["new"][:-1]), error) - abs(errors["old"])
    assert judged(history).case.tests[0].difference == pytest.approx((by_round[:-1].sum() + by_round.max()) / ROUNDS)


@settings(max_examples=30)
@given(seeds, st.integers(1, 4))
def test_keeping_rounds_shut_helps_only_by_what_they_lost_beyond_the_worst_opened_round(seed, hidden):
    history, errors = daily(np.random.default_rng(seed), 0.14)
    shut = changing(history, "new", range(ROUNDS - hidden, ROUNDS), lambda each, r: each._replace(opened=Opened.SEALED))
    by_round = abs(errors["new"]) - abs(errors["old"])
    bound = (by_round[-hidden:] - max(by_round[:-hidden].max(), 0)).sum() / ROUNDS
    assert judged(history).case.tests[0].difference - judged(shut).case.tests[0].difference == pytest.approx(bound)


@pytest.mark.parametrize(("secrets", "disposition"), [("a", ELIGIBLE), ("ab", "blocked")])
def test_a_second_lost_secret_rules_a_candidate_out(secrets, disposition):
    history, _ = daily(np.random.default_rng(0), 0.4)
    for round_, secret in enumerate(secrets, 50):

        def lost(each, r, secret=secret):
            return each._replace(opened=Opened.SEALED, attempts=structs.replace(each.attempts, secret_id=secret))

        history = changing(history, "new", {round_}, lost)
    assert (judged(history).finding, judged(history).disposition) == (ELIGIBLE, disposition)
