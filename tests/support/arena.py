"""A sealed live study of hourly prices, on a real server with real witnesses, where every party has its own key.

Simulated forecasters know the future, so a long study can be committed in a few entries.
"""

import json

import numpy as np
import pyarrow as pa

from ledger import scoring
from ledger.entries.studies import Study
from ledger.times import HOUR
from support.desk import FIRST_ORIGIN, HORIZONS, START
from support.served import Server, opened, visitor

AHEAD = max(HORIZONS)
HISTORY = FIRST_ORIGIN - START
OWNERS = {"old": "incumbent", "new": "challenger"}


class Arena:
    """The study `trial` of the candidate `new` against the champion `old`. The founder is operator and referee.

    It lasts 120 days. `oracle` is the member who supplies the closes, and `edit` changes the protocol.
    """

    def __init__(self, desk, clock, start, witnesses, version, oracle="oracle", edit=None, seed=0, **plan):
        self.desk, self.clock, self.witnesses, self.oracle = desk, clock, witnesses, oracle
        self.rounds, self.random = 24 * 120, np.random.default_rng(seed)
        hours = np.arange(HISTORY + self.rounds + AHEAD)
        # Each three days have a storm, a trend and a calm, so that every stratum of version 1 fills.
        drift, spread = np.array([(0, 0.008), (0.0015, 0.002), (0, 0.002)])[hours // 24 % 3].T
        self.closes = 40_000 * np.exp(
            (drift * (-1) ** (hours // 72) + spread * self.random.normal(size=len(hours))).cumsum()
        )
        desk.run("init")
        for witness in witnesses:
            witness.serve(desk)
        for name in ("oracle", "outsider", "incumbent", "challenger"):
            desk.enrol(name, "oracle", "team")
        self.served = visitor(desk, start(Server, desk).url)
        self.log_closes(self.closes, range(-HISTORY, 0))
        self.book("incumbent").register_model("old")
        self.book("challenger").register_model("new")
        desk.run("protocol", "new", path := desk.folder / "new.json", f"--schema-version={version}")
        document = json.loads(path.read_text())
        document["uncertainty"]["replicates"] = 500
        if version < 3:  # so short a study cannot put 200 pairs in every stratum
            least = {"paired_origins_per_horizon": 20, "effective_independent_blocks_per_comparison": 3}
            document["sampling"]["minimum_effective_sample"] |= least
        if edit:
            edit(document)
        plan = {"phase": "shadow", "protocol_sha256": desk.freeze(document)} | plan
        self.plan_file = desk.study_file(self.rounds, **plan)

    def register(self):
        self.registered = self.served.run("study", "register", self.plan_file).output
        return self

    def register_in_format_1(self, monkeypatch):
        """As a referee can who writes the entry by hand."""
        with monkeypatch.context() as patch:
            patch.setattr("ledger.client.registrations.study_of", lambda *given: Study.of(*given, "moving-block/v1"))
            return self.register()

    def book(self, member):
        return opened(self.served, key=member, warn=False)

    def log_closes(self, closes, rounds=None, by=None, series="btcusd", **how):
        """Log the closes at some rounds' origins, by default all from the first origin on."""
        places = HISTORY + np.array(range(self.rounds + AHEAD) if rounds is None else rounds)
        table = pa.table({"closed_at": _times(START + places), "close": closes[places]})
        return self.book(by or self.oracle).add_prices(table, series, **how)

    def returns(self, closes=None):
        """The log returns to come, by round and horizon."""
        logs, origins = np.log(self.closes if closes is None else closes), HISTORY + np.arange(self.rounds)[:, None]
        return logs[origins + HORIZONS] - logs[origins]

    def skilled(self, skill):
        """Forecasts of the log returns that explain this share of their variance."""
        moves = self.returns()
        noise = moves.std(axis=0) * self.random.normal(size=moves.shape)
        return skill * (moves + noise * np.sqrt(1 / skill - 1)) if skill else 0.2 * noise

    def commit(self, model, returns, rounds=None, closes=None):
        rounds = np.array(range(self.rounds) if rounds is None else rounds)
        prices = ((self.closes if closes is None else closes)[HISTORY + rounds, None] * np.exp(returns[rounds])).ravel()
        table = {
            "origin_at": _times(FIRST_ORIGIN + rounds.repeat(len(HORIZONS))),
            "horizon_hours": np.tile(HORIZONS, len(rounds)),
            "predicted_price": prices,
        } | {"q10": prices * 0.99, "q50": prices, "q90": prices * 1.01}
        return self.book(OWNERS[model]).commit(pa.table(table), "trial", model=model)

    def end(self, closes=None, rounds=None, revealing=("old", "new")):
        """Go past the cutoff, log the closes, and reveal."""
        self.clock.set(self.rounds + AHEAD)
        self.log_closes(self.closes if closes is None else closes, rounds)
        for model in revealing:
            self.clock.set(self.rounds + AHEAD + 72, 10)
            self.book(OWNERS[model]).reveal("trial")
        self.clock.set(self.rounds + AHEAD + 150)
        return self

    def report(self):
        return scoring.score(self.book("outsider"), "trial").report

    def ending(self):
        """The candidate's finding and disposition, and the gates that it failed."""
        found = self.report().candidates["new"]
        return found.finding, found.disposition, [gate.name for gate in found.gates if gate.passed is False]


def _times(hours):
    return pa.array(hours * HOUR, pa.timestamp("us", "UTC"))
