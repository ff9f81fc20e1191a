"""An operator who holds the log's key and both teams' keys, and a reader who takes only the file from them."""

import json
import math
import random
import shutil
import sqlite3
from contextlib import closing, contextmanager
from functools import cache

import numpy as np

from support.desk import FIRST_ORIGIN, HORIZONS, Desk, forecast
from support.live import policy, rhythmic_closes, start_shadow

MONTH = 30 * 24
CLOSES = rhythmic_closes(MONTH)
ELIGIBLE = "eligible_for_human_review"
SKILLED, USELESS, WRONG = 0.9, 0, -3


@cache
def _row(offset, horizon, skill):
    origin, noise = FIRST_ORIGIN + offset, random.Random(f"{offset} {horizon} {skill}").gauss(0, 0.0003)
    price = CLOSES[origin] * math.exp(skill * math.log(CLOSES[origin + horizon] / CLOSES[origin]) + noise)
    return forecast(offset, horizon, price, q10=price * 0.99, q50=price, q90=price * 1.01)


def rows(offsets, skill):
    """Forecasts that know the share `skill` of each move, whether by genius or by hindsight."""
    return [_row(offset, horizon, skill) for offset in offsets for horizon in HORIZONS]


def doubled_bets(moves, horizon, spread, batch, goal, first_half=0):
    """A team spreads all that it lacks of a batch's goal over some rounds, waits for their outcomes, and bets again.

    In a batch's `first_half` so many rounds, it aims at half of the goal.
    """
    bets = np.zeros(len(moves))
    for start in range(0, len(moves), batch):
        for now in range(start, start + batch - spread + 1, spread + horizon - 1):
            gained = (np.abs(moves) - np.abs(moves - bets))[start:now].sum()
            bets[now : now + spread] = (goal * (0.5 if now < start + first_half else 1) - gained) / spread
    return bets


class Cheater(Desk):
    """The clock is the witnesses' too, so a false time is one that is set while they are not called."""

    def __init__(self, folder, clock):
        super().__init__(folder)
        self.clock = clock

    def protocol(self):
        document = super().protocol()
        # Thirty days cannot put 200 pairs in every stratum.
        minimums = {"paired_origins_per_horizon": 20, "effective_independent_blocks_per_comparison": 3}
        document["sampling"]["minimum_effective_sample"] |= minimums
        return document

    def register(self, witnesses, origins=MONTH, **fields):
        self.origins = range(origins)
        if origins == MONTH and not self.oracle:
            self.hire_oracle()
        return start_shadow(self, witnesses, origins, CLOSES, **fields)

    def enter(self, skill, offsets=None, model="new", code=0):
        return self.commit(rows(self.origins if offsets is None else offsets, skill), model=model, code=code)

    def enter_champion(self, offsets=None, code=0):
        return self.enter(USELESS, offsets, "old", code)

    def wait_for_cutoff(self):
        self.clock.set(self.origins[-1] + max(HORIZONS))

    def log_outcomes(self, code=0):
        self.wait_for_cutoff()
        hours = range(FIRST_ORIGIN, FIRST_ORIGIN + len(self.origins) + max(HORIZONS))
        self.run(
            "outcomes", "add", self.prices_file({hour: CLOSES[hour] for hour in hours}), "--series", "btcusd", code=code
        )

    def finish(self, code=0):
        self.log_outcomes(code)
        self.run("reveal", "--study", "trial", code=code)
        return self

    def fork(self, name):
        """A second copy of the ledger and the keys, which goes its own way from here."""
        twin = Cheater(shutil.copytree(self.folder, self.folder.with_name(name)), self.clock)
        twin.origins, twin.oracle = self.origins, self.oracle
        return twin

    @contextmanager
    def calling_only(self, *witnesses):
        with self.ledger() as ledger:
            path = ledger.peers_path
        usual = path.read_bytes()
        path.write_text(json.dumps({"witnesses": {witness.key: witness.url for witness in witnesses}}))
        yield
        path.write_bytes(usual)


class Reader(Desk):
    def receive(self, desk):
        self.path.unlink(missing_ok=True)
        with closing(sqlite3.connect(desk.path)) as theirs, closing(sqlite3.connect(self.path)) as mine:
            theirs.backup(mine)
        return self

    def trust(self, desk, witnesses, threshold=2):
        """Take the keys now, before any cheating, and use them from here on."""
        self.policy = shutil.copy(policy(desk, *witnesses, threshold=threshold), self.folder)

    def report(self, desk, code=0):
        return json.loads(self.receive(desk).run("score", "trial", "--trust", self.policy, "--json", code=code).stdout)

    def verdict(self, desk):
        """The candidate's finding, its disposition, and the gates that it failed."""
        return verdict(self.report(desk))

    def rejection(self, desk, *command):
        """Why a command fails under the policy, for a reader who has seen no other copy."""
        self.receive(desk).run("forget")
        result = self.run(*command or ["verify"], "--trust", self.policy, code=1)
        assert not result.stdout
        return " ".join(result.stderr.split())


def verdict(report):
    candidate = report["candidates"]["new"]
    failed = [gate["name"] for gate in candidate["gates"] if gate["passed"] is False]
    return candidate["finding"], candidate["disposition"], failed
