"""Small studies built in memory, so that a test can reach the scorer with any terms and no ledger.

For real ledgers, it also writes the anchors that no command would.
"""

import math
import random
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec import structs, to_builtins

from ledger.entries.anchors import Anchor
from ledger.entries.forecasts import ABSTAINED, FAILED, ROW_FIELDS, VALUED, Attempts
from ledger.entries.plans import Rules, StudyPlan
from ledger.entries.sealing import Opened
from ledger.entries.studies import Study, describe
from ledger.entries.terms import CHAMPION, MOVING_BLOCK_V1, PERSISTENCE, SEASONAL_NAIVE, STRONGEST_SIMPLE, ProtocolTerms
from ledger.keys import Keyring
from ledger.scoring.core.observations import Observations
from ledger.scoring.report.scored import score_history
from ledger.store.writer import Submission, Writer
from ledger.study.commits import Commits
from ledger.study.history import History
from ledger.study.life import Event, Life, outline
from ledger.study.outcomes import Vintages, grid_of
from ledger.study.rows import Rows, column_of, pack
from ledger.times import HOUR, MINUTE, moment_at
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.evidence import NEVER
from support.desk import HORIZONS, START

FIRST = START + 760  # history enough for a horizon of 40 hours
DIGEST = "0" * 64
LOG = VerifierKey("log", bytes.fromhex("58" + "66" * 31))  # the curve's base point
TERMS = ProtocolTerms(
    sha256=DIGEST,
    version="1",
    instrument="BTC/USD",
    horizons=HORIZONS,
    quantiles=(0.1, 0.5, 0.9),
    comparators=(CHAMPION, PERSISTENCE, SEASONAL_NAIVE, STRONGEST_SIMPLE),
    pool=("ar1", "drift_24h", "drift_7d", "ema_return_24h"),
    minimum_pairs=4,
    minimum_blocks=2,
    effect_floor=0.03,
    block_length=6,
    replicates=500,
    alpha=0.05,
    seed=1,
)


class Row(NamedTuple):
    origin: int
    horizon: int
    price: float | None = None
    quantiles: tuple = (None, None, None)
    declared: str | None = None
    input_hour: int | None = None
    selection_hour: int | None = None
    vintage: str | None = None
    reason: str | None = None
    # Of the commit that holds it. By default it was logged and witnessed long before any deadline.
    seal: str | None = None  # "sealed" or "broken"
    logged: int = 0
    witnessed: int = 0
    trusted: int = 0
    stamped: int = NEVER

    @property
    def delivery(self):
        opened = {None: Opened.YES, "sealed": Opened.SEALED, "broken": Opened.BROKEN}[self.seal]
        return self.logged, opened, self.witnessed, self.trusted, self.stamped

    def past_deadline(self, grace_minutes=5, **microseconds):
        """With each of the named times so long after its deadline."""
        deadline = self.origin * HOUR + grace_minutes * MINUTE
        return self._replace(**{name: deadline + late for name, late in microseconds.items()})


def plan_of(origins=60, champion="old", candidates=("new",), **rules):
    times = (moment_at(hour * HOUR) for hour in (START, FIRST, FIRST + origins - 1))
    return StudyPlan("trial", DIGEST, "backtest", "btcusd", *times, champion, candidates, rules=Rules(**rules))


def shadow_plan(origins=720, champion="old", candidates=("new",), rules=None, **fields):
    """By default, one whose evidence can be confirmatory. The scorer reads the quorum, but no witness key."""
    plan = plan_of(origins, champion, candidates, **rules or {})
    return structs.replace(plan, **{"phase": "shadow", "sealed": True, "quorum": 1} | fields)


def in_commits(*batches):
    """Each batch of rows, in turn, split into commits of the rows that were delivered alike."""
    commits = {}
    for number, rows in enumerate(batches):
        for row in rows:
            commits.setdefault((number, row.delivery), []).append(row)
    return list(commits.values())


def moody_closes(last_hour, seed=0):
    """A walk whose drift and volatility jump, so that a short study meets every stratum."""
    rng, price, closes = random.Random(seed), 40_000.0, {}
    for hour in range(START - 10, last_hour + 1):
        if not closes or hour % 20 == 0:
            spread = rng.choice([0.002, 0.004, 0.01])
            drift = spread * rng.choice([-0.6, 0, 0, 0.6])
        price *= math.exp(rng.gauss(drift, spread))
        closes[hour] = round(price, 2)
    return closes


@dataclass(frozen=True)
class Scenario:
    plan: StudyPlan
    terms: ProtocolTerms
    closes: dict
    commits: dict  # each model's commits, oldest first; a commit is a list of rows in key order
    registration_witnessed: int = 0
    identities: str = "unchecked"
    method: str = MOVING_BLOCK_V1

    @classmethod
    def of(cls, plan, walk=0, **terms):
        """With the prices that the seed `walk` gives, and no forecasts yet."""
        terms = replace(TERMS, **terms)
        closes = moody_closes(plan.keys(terms).last_target, walk)
        return cls(plan, terms, closes, {model: [] for model in describe(plan, terms).models})

    @property
    def registration(self):
        through = moment_at(max(self.closes) * HOUR)
        return Study(structs.replace(self.plan, cutoff=through), self.method, DIGEST, (), through, DIGEST)

    @property
    def design(self):
        return describe(self.registration.plan, self.terms, self.registration, DIGEST)

    @property
    def observed(self):
        return Observations.of(grid_of(self.closes, self.design), self.design)

    def forecasts(self, skill, noise=0.001, seed=0):
        """A row for each key, which knows the share `skill` of the move to come."""
        rng, rows = random.Random(seed), []
        for t, h in product(self.plan.origins, self.terms.horizons):
            base = self.closes.get(t, 40_000.0)
            move = max(-1, min(1, math.log(self.closes.get(t + h, base)) - math.log(base)))
            price = base * math.exp(skill * move + rng.gauss(0, noise * math.sqrt(h)))
            rows.append(Row(t, h, price, tuple(price * math.exp(z * h**0.5) for z in (-0.006, 0.001, 0.007))))
        return rows

    def committing(self, **rows):
        return replace(self, commits=self.commits | {model: in_commits(each) for model, each in rows.items()})

    def without(self, *hours):
        return replace(self, closes={hour: x for hour, x in self.closes.items() if hour not in hours})

    def with_another_future(self, offset, factor):
        """Every close after the origin at `offset` is `factor` times as high."""
        later = {hour: x * factor for hour, x in self.closes.items() if hour > FIRST + offset}
        return replace(self, closes=self.closes | later)

    @property
    def history(self):
        design = self.design
        attempts = {
            model: in_columns(
                model,
                [Commit(pack(model, _columns(rows, design), design), *rows[0].delivery) for rows in commits],
                design,
            )
            for model, commits in self.commits.items()
        }
        registration = Event(entry=1, time="2024-01-01T00:00:00Z", by="referee")
        life = Life(**outline(design), state="open", protocol_version="1", registration=registration)
        return History(
            *(LOG, Checkpoint(1, bytes(32), b""), design, self.registration, Vintages(self.closes, []), attempts, life),
            teams={model: f"{model}-lab" for model in attempts},
            registration_witnessed_at=self.registration_witnessed,
            identities=self.identities,
        )

    def report(self):
        """The product's report, as plain data."""
        return to_builtins(score_history(self.history).report)


class Commit(NamedTuple):
    attempts: Attempts
    logged_at: int = 0
    opened: Opened = Opened.YES
    witnessed_at: int = NEVER
    trusted_at: int = 0
    stamped_at: int = NEVER


def in_columns(model, commits, design):
    columns = {name: [getattr(each, name) for each in commits] for name in Commit._fields}
    return Commits.of(model, columns.pop("attempts"), design, **columns)


def add_anchor(desk, note, logged_at, **lists):
    log, keyring = VerifierKey.parse(desk.json("key", "show", "--log")["key"]), Keyring(desk.home)
    position, size = (int(each.split("\n")[1]) for each in (desk.run("checkpoint").stdout, note))
    signed = Submission.sign(Anchor(position, size, note, **lists), log, keyring.log_key(log))
    with closing(Writer(desk.path, keyring.log_key)) as writer, writer.transaction() as (snapshot, tip):
        tip.append(snapshot, signed, logged_at)


def _columns(rows, design):
    marks = {None: VALUED, "failed": FAILED, "abstained": ABSTAINED}
    stated = {field: [None] * len(rows) for field in ROW_FIELDS} | {
        "input_available_at": [row.input_hour and row.input_hour * HOUR for row in rows],
        "selection_data_through": [row.selection_hour and row.selection_hour * HOUR for row in rows],
        "reason": [row.reason for row in rows],
        "vintage_id": [row.vintage for row in rows],
    }
    return Rows(
        np.array([design.keys.first_of(row.origin) + design.horizons.index(row.horizon) for row in rows]),
        np.array([marks[row.declared] for row in rows], np.uint8),
        np.array([(row.price, *row.quantiles) for row in rows], float),
        {field: column_of(field, items) for field, items in stated.items()},
    )
