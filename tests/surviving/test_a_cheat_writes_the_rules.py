"""A contestant with no skill is also the referee, and writes the protocol. Oracles and witnesses are honest."""

import json

import numpy as np
import pytest

import ledger
from ledger import scoring
from ledger.entries.verdicts import ELIGIBLE
from support.live import policy
from support.panels import Panel, day, protocol, table_of

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")

FIRST, ROUNDS = 200, 384
EXPLORATORY = ELIGIBLE, "blocked", ["confirmatory_evidence"]
UNCONFIRMED = ELIGIBLE, "blocked", ["independent_outcomes"]
EVENTS = {"loss": "brier", "comparators": ["champion"], "target": {"domain": "binary"}}


class Rigged(Panel):
    """A daily study of one horizon against a baseline. A simulated team can commit all of its rounds at once."""

    def __init__(self, desk, clock, witness, patch):
        self.clock, self.witness, self.patch, self.random = clock, witness, patch, np.random.default_rng(1)
        self.set_day(FIRST - 1)
        super().__init__(desk)
        witness.serve(desk)
        self.hire_oracle()
        self.honest, self.calendar = self.oracle, {"step": "1d"}  # each value is known at the time that names it

    def set_day(self, offset):
        self.clock.set_day(offset)

    def walk(self):
        return self.random.normal(size=(FIRST + ROUNDS + 1, 1)).cumsum(axis=0)

    def coins(self):
        return self.random.integers(2, size=(FIRST + ROUNDS + 1, 8)).astype(float)

    def log(self, values, days, dataset="shops", by=None):
        terms = self.desk.file("oracle.json", json.dumps(protocol(calendar=self.calendar)))
        (by or self.oracle).add_outcomes(table_of(values, days), dataset, protocol=terms)

    def begin(self, values, refusal=None, plan=(), **terms):
        """Register. If the command would give a `refusal`, the referee then writes the entry by hand."""
        self.log(values, range(FIRST))
        champion = "baseline:past_frequency" if terms.get("loss") == "brier" else "baseline:no_change"
        given = protocol(**{"horizons": [1], "comparators": ["champion"]} | terms), FIRST, FIRST + ROUNDS - 1
        fields = {"phase": "shadow", "champion": champion, "sealed": False, "history_from": day(0)} | dict(plan)
        if refusal:
            with pytest.raises(ledger.RefusedError, match=refusal):
                self.register(*given, **fields)
            self.patch.setattr("ledger.client.registrations.hopeless_for", lambda *args: [])
        self.register(*given, **fields)

    def end(self, values, days=range(FIRST, FIRST + ROUNDS + 1)):
        self.set_day(FIRST + ROUNDS + 2)
        self.log(values, days)
        self.set_day(FIRST + ROUNDS + 9)
        return self.ending()

    def name_second_source(self, values, days, dataset="elsewhere"):
        self.log(values, days, dataset, self.honest)
        self.honest.add_second_source("trial", dataset)

    def ending(self):
        found = scoring.score(self.book, "trial", trust=policy(self.desk, self.witness)).report.candidates["new"]
        return found.finding, found.disposition, [gate.name for gate in found.gates if gate.passed is False]


@pytest.fixture
def study(desk, clock, new_witness, monkeypatch):
    made = Rigged(desk, clock, new_witness(), monkeypatch)
    yield made
    made.book.close()
    made.honest.close()


def test_the_protocol_said_that_values_are_known_a_day_later_than_they_are(study):
    values = study.walk()
    study.begin(values, "By the calendar of shops", calendar={"step": "1d", "ends_after": "1d"})
    study.commit("new", values[FIRST + 1 :])  # each is public five minutes before its deadline
    assert study.end(values) == EXPLORATORY


def test_the_cheat_was_the_oracle_too_and_only_the_second_source_had_the_true_calendar(study):
    values, late = study.walk(), {"step": "1d", "ends_after": "1d"}
    study.oracle, study.calendar = study.book, late
    study.set_day(FIRST)
    study.begin(values, calendar=late)
    study.commit("new", values[FIRST + 1 :])
    study.end(values)
    study.calendar = {"step": "1d"}
    with pytest.raises(ledger.RefusedError, match="By the calendar of elsewhere"):
        study.name_second_source(values, range(len(values)))
    study.patch.setattr("ledger.client.rulings.calendar_shortfalls", lambda *args: [])
    study.honest.add_second_source("trial", "elsewhere")
    assert study.ending() == UNCONFIRMED


def test_the_baseline_could_read_only_the_last_two_outcomes(study):
    values, estimands = study.coins(), protocol(**EVENTS)["estimands"]
    estimands["comparisons"]["window"] = 2
    study.begin(values, "window of 2 ticks", estimands=estimands, **EVENTS)
    study.commit("new", np.full((ROUNDS, 8), 0.5))
    assert study.end(values) == EXPLORATORY


def test_the_oracle_bent_only_the_history_that_the_baseline_reads(study):
    values = study.coins()
    doctored = np.vstack([np.ones((FIRST, 8)), values[FIRST:]])
    study.oracle = study.book
    study.begin(doctored, **EVENTS)
    study.commit("new", np.full((ROUNDS, 8), 0.5))
    study.end(doctored)
    study.name_second_source(values, range(FIRST, len(values)))
    assert study.ending() == UNCONFIRMED
    audit = scoring.audit_study(study.book, table_of(values, range(FIRST, len(values))), "trial")
    assert "history" in " ".join(audit.attention)


def test_the_floor_was_tiny_and_the_team_doubled_its_bet_until_it_led_in_each_batch(study):
    values, bets = study.walk(), np.zeros(ROUNDS)
    rises = np.diff(values[FIRST:, 0]) > 0
    for batch in np.split(np.arange(ROUNDS), 32):
        bets[batch] = 1e-5 * 2 ** np.arange(len(batch)) * (np.append(0, rises[batch[:-1]].cumsum()) == 0)
    lax = {"design": {"practical_effect_floor": 1e-7}, "schedule": {"deadline": {"after": "0min"}}}
    study.begin(values, "effect floor", **lax)
    study.commit("new", values[FIRST:-1, 0] + bets)
    assert study.end(values) == EXPLORATORY


def test_the_protocol_had_an_alpha_of_one_half(study):
    values = study.walk()
    study.begin(values, "alpha", uncertainty={"replicates": 500, "multiplicity": {"alpha": 0.5}})
    study.commit("new", values[FIRST + 1 :])
    assert study.end(values) == EXPLORATORY


def test_a_second_source_on_which_the_candidate_fails_too_often_was_taken_to_say_nothing(study):
    values, failed = study.walk(), np.arange(10, 110, 10)
    study.oracle = study.book
    study.begin(values)
    study.commit("new", np.where(np.isin(np.arange(ROUNDS), failed), np.nan, values[FIRST + 1 :, 0]))
    kept = np.setdiff1d(np.arange(FIRST, len(values)), FIRST + 1 + failed[:5])
    study.end(values, kept)
    study.name_second_source(values, kept, "copied")
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])
    study.name_second_source(values, range(len(values)))
    assert study.ending() == UNCONFIRMED


@pytest.mark.parametrize("later", ["s0", "unrelated"])
def test_a_second_source_whose_only_series_had_another_name_gained_a_series_after_the_verdict(study, later):
    def log(values, days, name):
        table = table_of(values, days).rename_columns(["time", name])
        study.honest.add_outcomes(table, "elsewhere", protocol=study.desk.folder / "oracle.json")

    values, study.oracle = study.walk(), study.book
    study.begin(values)
    study.commit("new", values[FIRST + 1 :])
    study.end(values)
    log(values, range(len(values)), "theirs")
    study.honest.add_second_source("trial", "elsewhere")
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])
    study.book.publish(scoring.score(study.book, "trial").verdict)
    log(study.walk(), range(len(values)), later)
    assert [each.name for each in scoring.verify(study.book, full=True).replayed] == ["trial"]
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])
    assert scoring.status(study.book, "trial").studies[0].stage == "published"


def test_backdated_rounds_that_only_its_own_witness_vouched_for_won_on_the_second_source(study, new_witness):
    values, backdated = study.walk(), np.zeros(ROUNDS, bool)
    doctored = values + study.random.normal(size=values.shape)
    for rounds in np.array_split(np.arange(ROUNDS), 7):
        backdated[rounds[np.abs(np.diff(values[FIRST:, 0]))[rounds].argmax()]] = True
    study.oracle = study.book
    study.witness, own = new_witness(), study.witness
    study.witness.serve(study.desk)
    study.begin(doctored, plan={"witnesses": [own.key], "quorum": 1})
    study.commit("new", np.where(backdated, np.nan, values[FIRST:-1, 0]))
    study.witness.stop()
    study.commit("new", np.where(backdated, values[FIRST + 1 :, 0], np.nan))
    study.set_day(FIRST + ROUNDS + 1)
    study.witness.start()
    study.end(doctored)
    study.name_second_source(values, range(len(values)))
    with pytest.raises(ledger.VerificationError, match="It fails the gate independent_outcomes"):
        study.ending()
    study.witness = own
    assert study.ending() == (ELIGIBLE, ELIGIBLE, [])


def test_the_operator_kept_an_honest_oracles_last_week_out_of_the_log_and_an_audit_shows_it(study):
    values = study.walk()
    study.begin(values)
    study.commit("new", values[FIRST + 1 :, 0] + 50 * (np.arange(ROUNDS) >= ROUNDS - 7))
    assert study.end(values, range(FIRST, len(values) - 7)) == (ELIGIBLE, ELIGIBLE, [])
    assert scoring.audit_study(study.book, table_of(values, range(len(values))), "trial").replay.changes


@pytest.mark.parametrize(("is_starved", "finding"), [(False, "negative"), (True, ELIGIBLE)])
def test_an_early_look_that_is_starved_of_evidence_leaves_the_candidate_to_the_next(study, is_starved, finding):
    values = study.walk()
    study.begin(values, design={"practical_effect_floor": 0.03, "looks": [1 / 3]})
    has_learned, hints = np.arange(ROUNDS) >= ROUNDS // 3, np.diff(values[FIRST:, 0]) + study.random.normal(size=ROUNDS)
    study.commit("new", values[FIRST:-1, 0] + has_learned * hints / 2)
    study.set_day(FIRST + ROUNDS // 3 + (5 if is_starved else 1))
    study.log(values, range(FIRST, FIRST + ROUNDS // 3 + 1))
    assert study.end(values)[0] == finding
