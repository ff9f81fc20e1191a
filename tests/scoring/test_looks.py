"""Studies under protocol version 3, judged look by look through signed ledgers."""

import dataclasses

import numpy as np
import pytest
from msgspec.structs import replace

from ledger import scoring
from ledger.client.drafts import Draft
from ledger.entries import plans_v3
from ledger.entries.verdicts import ELIGIBLE, Result, Verdict
from ledger.errors import FalseVerdictError, RefusedError, VerificationError
from ledger.scoring.core.judging import Judging
from ledger.scoring.report.sentences import describe_candidate
from ledger.times import DAY
from ledger.trust.evidence import NEVER
from support.panels import FIRST_DAY, Panel, day, protocol

FIRST, ROUNDS, LOOK = 10, 32, 16
RANDOM = np.random.default_rng(3)
VALUES = RANDOM.choice([-1.01, -0.99, 0.99, 1.01], (FIRST + ROUNDS + 1, 8)).cumsum(axis=0)
TARGETS = VALUES[FIRST + 1 :, :, None]
GOOD, FAIR, BAD = (TARGETS + size * RANDOM.choice([-1, 1], TARGETS.shape) for size in (0.05, 1.0, 3.0))
UNSURE = TARGETS + np.where(np.arange(ROUNDS) // 2 % 2, 0.1, 1.2)[:, None, None]
LOOK_DAY = FIRST + LOOK + 3  # the last target of the look, and then the settling time


@pytest.fixture
def brief_studies_confirm(monkeypatch):
    """Four months of signed rounds would be slow."""
    monkeypatch.setattr(plans_v3, "EVIDENCE_LIMITS", plans_v3.EVIDENCE_LIMITS._replace(least_days=LOOK))


class Live(Panel):
    """A sealed study of one horizon, with a look half way. The champion forecasts `FAIR`."""

    def __init__(self, desk, clock, witness=None, candidates=("new",)):
        self.clock, self.rounds = clock, 0
        self.set_day(FIRST - 1)
        super().__init__(desk)
        if witness:
            witness.serve(desk)
            self.hire_oracle()
        self.observe(VALUES[:FIRST])
        document = protocol(horizons=[1], design={"practical_effect_floor": 0.03, "looks": [0.5]})
        fields = {"phase": "shadow", "exploratory": not witness, "candidates": list(candidates)}
        self.register(document, FIRST, FIRST + ROUNDS - 1, **fields)

    def set_day(self, offset):
        self.clock.set_day(offset)

    def play(self, rounds, **forecasts):
        """Log each day's values and forecasts, until so many rounds are in."""
        for round_ in range(self.rounds, rounds):
            self.set_day(FIRST + round_)
            self.observe(VALUES[FIRST + round_][None], FIRST + round_)
            for model, values in ({"old": FAIR} | forecasts).items():
                if round_ < ROUNDS and values is not None:
                    self.commit(model, values[round_], round_)
        self.rounds = rounds

    def judged(self, candidate="new"):
        return Judging(self.history()).candidates()[candidate]

    def publish(self):
        return self.book.publish(Judging(self.history()).verdict())


@pytest.mark.usefixtures("brief_studies_confirm")
def test_a_clear_gain_is_published_at_the_first_look_and_replayed(desk, clock, new_witness):
    live = Live(desk, clock, new_witness())
    live.play(LOOK + 2, new=GOOD)
    running = live.judged()
    told = describe_candidate(running, shortfalls=[])
    assert (told.finding, told.next_look) == ("undecided", day(LOOK_DAY))
    assert {gate.passed for gate in told.gates} == {None}
    assert running.case.tests[0].gain == pytest.approx(0.95)
    with pytest.raises(RefusedError, match="no look has decided new"):
        live.publish()

    live.play(LOOK + 4, new=GOOD)
    found = live.judged()
    assert (found.disposition, found.decided_after, found.case.tests[0].pairs) == (ELIGIBLE, LOOK, LOOK)
    assert describe_candidate(found, shortfalls=[]).why.endswith("The look after 16 of 32 rounds decided it.")
    live.publish()
    live.set_day(200)
    (life,) = scoring.verify(live.book, full=True).replayed
    assert (life.verdict.evidence, life.verdict.results) == ("confirmatory", (Result("new", ELIGIBLE, ELIGIBLE),))


def test_a_finding_stands_whatever_follows_its_look_and_the_others_wait(desk, clock):
    live = Live(desk, clock, candidates=("new", "bad", "unsure"))
    live.play(LOOK + 4, new=GOOD, bad=BAD, unsure=UNSURE)
    early = Judging(live.history())
    assert [each.finding for each in early.candidates().values()] == [ELIGIBLE, "negative", "undecided"]
    assert early.candidates()["unsure"].next_look == live.design.cutoff

    live.play(ROUNDS + 1, new=BAD, bad=GOOD, unsure=UNSURE)
    live.book.reveal("trial")
    live.set_day(FIRST + ROUNDS + 3)
    late = Judging(live.history()).candidates()
    assert [each.decided_after for each in late.values()] == [LOOK, LOOK, ROUNDS]
    assert all(late[name].case.tests == early.candidates()[name].case.tests for name in ("new", "bad"))


def test_replay_rejects_a_verdict_on_a_candidate_that_no_look_has_decided(desk, clock):
    live = Live(desk, clock)
    live.play(LOOK + 4, new=UNSURE)
    design, results = live.design, (Result("new", "inconclusive", "inconclusive"),)
    verdict = Verdict(design.name, design.sha256, design.method, live.history().size, "exploratory", results)
    live.book.access.write("referee", lambda view, signing: Draft(verdict))
    live.set_day(200)
    with pytest.raises(FalseVerdictError, match="no look had decided new"):
        scoring.verify(live.book)


def test_a_look_waits_for_a_reveal_but_one_that_comes_later_changes_nothing(desk, clock):
    live = Live(desk, clock)
    live.play(LOOK, new=GOOD)
    live.play(LOOK + 4, new=None)
    waiting = live.judged()
    assert (waiting.finding, waiting.next_look) == ("undecided", (FIRST_DAY + LOOK_DAY + 3) * DAY)
    live.set_day(LOOK_DAY + 3)
    live.book.reveal("trial")
    after = live.judged()
    # Its unopened round fails the availability gate at that look, so it goes on to the next.
    assert (after.finding, after.next_look) == ("undecided", live.design.cutoff)


def test_a_reveal_within_the_wait_counts(desk, clock):
    live = Live(desk, clock)
    live.play(LOOK, new=GOOD)
    live.play(LOOK + 4, new=None)
    live.book.reveal("trial")
    assert (live.judged().finding, live.judged().decided_after) == (ELIGIBLE, LOOK)


def test_an_outcome_that_is_logged_after_a_look_does_not_reach_it(desk, clock):
    live = Live(desk, clock)
    live.play(5, new=GOOD)
    live.rounds = 6  # the oracle and both teams miss a day
    live.play(LOOK + 4, new=GOOD)
    before = live.history().at_look(LOOK).outcomes.standing
    live.observe(VALUES[FIRST + 5][None], FIRST + 5)
    history = live.history()
    assert np.isnan(before).sum() > np.isnan(history.outcomes.standing).sum()
    np.testing.assert_array_equal(history.at_look(LOOK).outcomes.standing, before)


@pytest.mark.usefixtures("brief_studies_confirm")
def test_a_cosignature_by_the_deadline_outweighs_the_logs_clock(desk, clock, new_witness):
    live = Live(desk, clock, new_witness())
    live.play(4, new=GOOD)
    history = live.history()
    history.commits["new"].logged_at[:] += DAY
    assert Judging(history).analysis.predictions["new"].scored[:3].all()


@pytest.mark.usefixtures("brief_studies_confirm")
def test_a_reader_who_trusts_other_witnesses_is_told_that_the_finding_does_not_hold(desk, clock, new_witness):
    live = Live(desk, clock, new_witness())
    live.play(LOOK + 4, new=GOOD)
    history = dataclasses.replace(live.history(), identities="log and witnesses")
    assert Judging(history).candidates()["new"].disposition == ELIGIBLE
    commits = history.at_look(LOOK).commits
    commits["new"] = dataclasses.replace(commits["new"], trusted_at=commits["new"].trusted_at + NEVER)
    with pytest.raises(VerificationError, match="but not by your policy's"):
        Judging(history).candidates()


def test_the_command_line_shows_running_scores_and_publishes_only_after_a_look(desk, clock):
    live = Live(desk, clock)
    live.play(LOOK, new=BAD)
    assert desk.json("score", "trial")["candidates"]["new"]["next_look"] == day(LOOK_DAY)
    assert "undecided candidate" in desk.refused("score", "trial", "--publish")
    live.play(LOOK + 4, new=BAD)
    told = desk.json("score", "trial", "--publish")["candidates"]["new"]
    assert (told["finding"], told["decided_after_rounds"]) == ("negative", LOOK)
    assert "new negative" in " ".join(desk.run("replay").stdout.split())


def test_a_backtest_is_decided_at_once_and_a_false_finding_does_not_replay(desk):
    panel = Panel(desk)
    panel.observe(VALUES)
    document = protocol(horizons=[1], design={"practical_effect_floor": 0.03, "limits": {"directional_loss": 0.02}})
    panel.register(document, FIRST, FIRST + ROUNDS - 1, candidates=["new", "few", "absent"])
    panel.commit("old", FAIR)
    panel.commit("new", GOOD)
    panel.commit("few", GOOD[:1])
    judging = Judging(panel.history())
    assert [each.finding for each in judging.candidates().values()] == [ELIGIBLE, "blocked", "blocked"]
    assert {test.comparator for test in judging.tests if test.endpoint == "direction"} == {"champion"}
    true = judging.verdict()
    false = replace(true, results=(true.results[0], Result("few", ELIGIBLE, "blocked"), true.results[2]))
    with pytest.raises(FalseVerdictError, match="finding of few"):
        judging.check(false, "the verdict")


@pytest.mark.parametrize(("gaps", "is_reopened"), [(1, False), (8, True)])
def test_a_gap_that_is_filled_after_the_last_look_counts_only_if_the_study_was_blocked(desk, clock, gaps, is_reopened):
    live, last = Live(desk, clock), FIRST + ROUNDS
    live.play(ROUNDS, new=UNSURE)
    live.set_day(last)
    if gaps < 8:
        live.observe(np.where(np.arange(8) < gaps, np.nan, VALUES[last])[None], last)
    live.book.reveal("trial")
    live.set_day(last + 10)
    before = live.judged()
    live.observe(VALUES[last][None], last)
    after = live.judged()
    assert (before.finding == "blocked") == (after.case.tests != before.case.tests) == is_reopened
    assert after.finding != "blocked"
    live.publish()
    live.set_day(200)
    assert scoring.verify(live.book, full=True).replayed[0].verdict.results[0].finding == after.finding


def test_late_forecasts_and_later_entries_change_neither_a_finding_nor_its_replay(desk, clock):
    live = Live(desk, clock)
    noisy = TARGETS + np.random.default_rng(0).normal(0, 4, TARGETS.shape)
    live.play(5, new=noisy)
    live.play(6, new=None)
    live.play(ROUNDS + 1, new=noisy)
    live.book.reveal("trial")
    live.set_day(FIRST + ROUNDS + 3)
    before = live.judged()
    live.set_day(FIRST + ROUNDS + 4)
    live.commit("new", GOOD[5], 5)
    assert (before.finding, before.case.tests) == ("negative", live.judged().case.tests)
    live.publish()
    live.observe(VALUES[FIRST + LOOK][None] + 9, FIRST + LOOK)
    live.set_day(200)
    assert scoring.verify(live.book, full=True).replayed[0].verdict.results[0].finding == "negative"


def test_running_scores_read_nothing_of_a_round_that_is_still_sealed(desk, clock):
    live = Live(desk, clock)
    live.play(8, new=np.where(np.arange(ROUNDS)[:, None, None] == 7, 1e6, GOOD))
    live.play(9, new=None, old=None)
    first = desk.json("score", "trial")["leaderboard"][0]
    assert (first["model"], first["count"], first["loss"]) == ("new", 7 * 8, pytest.approx(0.05))
