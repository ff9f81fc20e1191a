"""A live daily study in which one member is the referee, the operator and the only team."""

import json

import numpy as np
import pytest

import ledger
from ledger import scoring
from ledger.entries.terms_v3 import PROBABILITY_LOSSES
from ledger.entries.verdicts import ELIGIBLE
from ledger.scoring.core.analysis import Analysis
from support.live import policy
from support.panels import Panel, day, protocol, table_of

FIRST, ROUNDS = 200, 384
EXPLORATORY = ELIGIBLE, "blocked", ["confirmatory_evidence"]
UNCONFIRMED = ELIGIBLE, "blocked", ["independent_outcomes"]
EVENTS = {"loss": "brier", "comparators": ["champion"], "target": {"domain": "binary"}}
RISES = EVENTS | {"target": {"domain": "real", "transform": "rise"}}
BANDS = {"loss": "interval_score", "quantiles": [0.01, 0.99]}


def windowed(ticks, **terms):
    """The estimands of a protocol whose only comparator is the champion, a baseline that reads so many ticks."""
    return protocol(**terms)["estimands"] | {"comparisons": {"required": ["champion"], "window": ticks}}


def band(values, width):
    """A forecast of each round that has no point, and two quantiles about the last value."""
    return values[FIRST:-1, :, None] + [np.nan, -width, width]


class Rigged(Panel):
    """A daily study of one horizon against a baseline. A simulated team can commit all of its rounds at once."""

    first = FIRST  # the day of its first origin

    def __init__(self, desk, clock, witness, patch):
        self.clock, self.witness, self.patch, self.random = clock, witness, patch, np.random.default_rng(1)
        self.set_day(FIRST - 1)
        super().__init__(desk)
        witness.serve(desk)
        self.hire_oracle()
        self.honest, self.calendar = self.oracle, {"step": "1d"}  # each value is known at the time that names it

    def set_day(self, offset):
        self.clock.set_day(offset)

    def walk(self, series=1, days=ROUNDS + 1):
        return self.random.normal(size=(FIRST + days, series)).cumsum(axis=0)

    def coins(self, series=8, days=ROUNDS + 1):
        return self.random.integers(2, size=(FIRST + days, series)).astype(float)

    def baseline(self, values):
        return Analysis(self.design, values, {}).predictions[self.design.champion].forecast

    def nearly(self, values):
        """What a walk shows to someone who watches it until an hour before each of these values."""
        return values + 0.2 * self.random.normal(size=values.shape)

    def log(self, values, days, dataset="shops", by=None):
        terms = self.desk.file("oracle.json", json.dumps(protocol(calendar=self.calendar)))
        (by or self.oracle).add_outcomes(table_of(values, days), dataset, protocol=terms)

    def begin(self, values, refusal=None, plan=(), days=range(FIRST), last=FIRST + ROUNDS - 1, **terms):
        """Register. If the command would give a `refusal`, the referee then writes the entry by hand."""
        self.log(values, days)
        champion = "baseline:past_frequency" if terms.get("loss") in PROBABILITY_LOSSES else "baseline:no_change"
        given = protocol(**{"horizons": [1], "comparators": ["champion"]} | terms), self.first, last
        fields = {"phase": "shadow", "champion": champion, "sealed": False, "history_from": day(0)} | dict(plan)
        if refusal:
            with pytest.raises(ledger.RefusedError, match=refusal):
                self.register(*given, **fields)
            self.patch.setattr("ledger.client.registrations.hopeless_for", lambda *args: [])
        self.register(*given, **fields)

    def end(self, values, days=None):
        self.set_day(len(values) + 1)
        self.log(values, range(FIRST, len(values)) if days is None else days)
        self.set_day(len(values) + 8)
        return self.ending()

    def name_second_source(self, values, days, dataset="elsewhere"):
        self.log(values, days, dataset, self.honest)
        self.honest.add_second_source("trial", dataset)

    def ending(self):
        found = scoring.score(self.book, "trial", trust=policy(self.desk, self.witness)).report.candidates["new"]
        return found.finding, found.disposition, [gate.name for gate in found.gates if gate.passed is False]
