"""A year of daily rounds through a server and three witnesses, with every honest kind of fault on random days.

Between faults, each member logs several days in one entry. `YEAR_EVERY_DAY=1` plays every day by itself, which takes
five times as long, and `YEAR_SEEDS=0,1,2` runs more years.
"""

import json
import os
from collections import defaultdict
from itertools import pairwise

import numpy as np
import pytest

from ledger import Declaration, scoring
from ledger.entries.verdicts import ELIGIBLE
from support.clocks import Clocks
from support.desk import Desk
from support.mirrors import lose_disk, make_mirror, patient  # noqa: F401
from support.panels import day, protocol, table_of
from support.served import Server, opened, start, visitor  # noqa: F401

FIRST, ROUNDS, MARGIN = 30, 365, 7
SEEDS = [*map(int, os.environ.get("YEAR_SEEDS", "0,150").split(","))]
EVERY_DAY = os.environ.get("YEAR_EVERY_DAY") == "1"
TEAMS = {"challenger": ["new"], "incumbent": ["old", "poor"]}


class Year:
    """The candidates `new` and `poor` against the champion `old`. Every member has a machine of its own."""

    def __init__(self, folder, clocks, new_witness, serve, seed):
        folder.mkdir()
        self.desk, self.clocks, self.new_witness, self.serve = Desk(folder), clocks, new_witness, serve
        random = np.random.default_rng(seed)
        moves = 0.02 * random.standard_t(5, FIRST + ROUNDS + 1)
        self.closes = 100 * np.exp(moves.cumsum())[:, None]
        coming, noise = moves[FIRST + 1 :], 0.025 * random.normal(size=(3, ROUNDS))
        self.returns = {"new": 0.5 * (coming + 0.7 * noise[0]), "old": 0.2 * noise[1], "poor": noise[2]}

        desk = self.desk
        clocks.set_day(FIRST - 1)
        desk.run("init")
        self.witnesses = [new_witness() for _ in range(3)]
        for witness in self.witnesses:
            witness.serve(desk)
        make_mirror(desk, self.witnesses[0])
        for name in ("oracle", *TEAMS):
            desk.enrol(name, "oracle" if name == "oracle" else "team")
        self.machines = {name: visitor(desk, "", name) for name in ("default", "oracle", *TEAMS)}
        self.start_server()
        document = protocol(horizons=[1], target={"domain": "positive", "transform": "log_return", "scale_window": 20})
        digest = desk.freeze(document)
        self.books["oracle"].add_outcomes(table_of(self.closes, range(FIRST)), "coin", protocol="daily")
        for team, models in TEAMS.items():
            for model in models:
                self.books[team].register_model(model)
        plan = {"name": "trial", "protocol_sha256": digest, "phase": "shadow", "dataset": "coin", "champion": "old"}
        plan |= {"candidates": ["new", "poor"], "history_from": day(0)}
        plan |= {"first_origin": day(FIRST), "last_origin": day(FIRST + ROUNDS - 1)}
        desk.run("study", "register", desk.file("study.json", json.dumps(plan)))

    def start_server(self):
        self.server = self.serve(Server, self.desk)
        for machine in self.machines.values():
            machine.env["LEDGER"] = self.server.url
        self.books = {name: opened(machine, key=name, warn=False) for name, machine in self.machines.items()}

    def log(self, rounds, error=1):
        """Log the closes at some rounds' origins."""
        self.books["oracle"].add_outcomes(table_of(error * self.closes, FIRST + np.array(rounds)), "coin")

    def commit(self, team, rounds):
        rows = [
            {"model": model, "origin_at": day(FIRST + each), "horizon": 1, "predicted": self.returns[model][each]}
            for model in TEAMS[team]
            for each in rounds
        ]
        self.books[team].commit(rows, "trial", units="log-return")

    def replace_witness(self):
        (spare := self.new_witness()).serve(self.desk)
        lost = self.witnesses[2].cosigner.key.name
        self.books["default"].replace_witnesses("trial", "It was lost.", remove=lost, add=spare.key)
        self.desk.run("witness", "remove", lost)
        self.witnesses[2] = spare

    def restore_dead_disk(self):
        self.server.close()
        lose_disk(self.desk)
        self.desk.run("restore")
        self.start_server()

    def end(self, silent=None):
        self.clocks.set_day(FIRST + ROUNDS, 10)
        for team in TEAMS.keys() - {silent}:
            self.books[team].reveal("trial")
        self.clocks.set_day(FIRST + ROUNDS + 7)
        scored = scoring.score(self.books["default"], "trial")
        self.books["default"].publish(scored.verdict)
        return scored

    def run_cleanly(self):
        """A simulated team knows the future, so a year with no faults needs only a few entries."""
        for team in TEAMS:
            self.commit(team, range(ROUNDS))
        self.clocks.set_day(FIRST + ROUNDS)
        self.log(range(ROUNDS + 1))
        return self.end()

    def run_with_faults(self, random):
        """Return the score, and by team the rounds that it missed and those that it left shut."""
        faults, missed, shut = _draw_faults(random), {team: set() for team in TEAMS}, {}
        silent, forgetful = random.permutation(list(TEAMS)).tolist()
        for round_ in range(ROUNDS - random.integers(3), ROUNDS):
            faults[round_].add(f"{silent} missed")
        eventful = {0, *range(ROUNDS - 3, ROUNDS), *(each + after for each in faults for after in (0, 1))}
        eventful |= {each - 1 for each, kinds in faults.items() if "secret lost" in kinds}
        days, newest, logged = range(ROUNDS + 1) if EVERY_DAY else sorted({*eventful, ROUNDS}), {}, 0
        for round_, following in pairwise(days):
            today, unlogged = faults[round_], range(logged, round_ + 1)
            self.clocks.set_day(FIRST + round_, 2)
            if "clock ahead" in today:
                with self.clocks.ahead(is_noticed=random.random() < 0.25):
                    self.books["challenger"].register_model(f"glitch-{round_}")
            if not today & {"exchange down", "oracle late"}:
                self.log(unlogged, 1.01 if "wrong close" in today else 1)
            if "secret lost" in today:
                (self.machines[forgetful].home / "sealing.key").unlink()
                shut[forgetful] = newest[forgetful]
            for team in TEAMS:
                if f"{team} missed" in today:
                    missed[team].add(round_)
                elif team == "challenger" and "exchange down" in today:
                    self.books[team].commit(Declaration("failed", "No close."), "trial", model="new")
                    missed[team].add(round_)
                else:
                    newest[team] = range(round_, following)
                    self.commit(team, newest[team])
            self.clocks.set_day(FIRST + round_, 62)
            if "exchange down" not in today:
                if today & {"wrong close", "oracle late"}:
                    self.log(unlogged)
                logged = unlogged.stop
            if "witness lost" in today:
                self.witnesses[2].stop()
            if "witness replaced" in today:
                self.replace_witness()
            if "disk dead" in today:
                self.restore_dead_disk()
        self.clocks.set_day(FIRST + ROUNDS)
        self.log(range(logged, ROUNDS + 1))
        return self.end(silent), missed, shut | {silent: newest[silent]}


def _draw_faults(random):
    """Return the faults of each round. Every kind comes at least once, and several may fall on one day."""
    faults = defaultdict(set)
    most = {"challenger missed": 4, "incumbent missed": 4, "wrong close": 6, "oracle late": 6, "clock ahead": 6}
    for kind, count in (most | {"secret lost": 1, "disk dead": 2}).items():
        for round_ in random.integers(5, ROUNDS - 5, random.integers(1, count + 1)).tolist():
            faults[round_].add(kind)
    down, witness_lost = random.integers(5, ROUNDS - 20, 2).tolist()
    for round_ in range(down, down + random.integers(1, 4)):
        faults[round_].add("exchange down")
    faults[witness_lost].add("witness lost")
    faults[witness_lost + int(random.integers(10))].add("witness replaced")
    return faults


@pytest.mark.usefixtures("patient")
@pytest.mark.parametrize("seed", SEEDS)
def test_a_year_with_random_faults_keeps_the_clean_verdict_whenever_its_losses_are_within_the_margin(
    tmp_path,
    clock,
    monkeypatch,
    new_witness,
    start,  # noqa: F811
    seed,
):
    setting = Clocks(clock, monkeypatch), new_witness, start, seed
    clean = Year(tmp_path / "clean", *setting).run_cleanly()
    assert [each.disposition for each in clean.verdict.results] == [ELIGIBLE, "negative"]

    year = Year(tmp_path / "faulty", *setting)
    found, missed, shut = year.run_with_faults(np.random.default_rng(seed))
    year.machines["default"].run("verify")
    # Only the rounds that a team missed or left shut are lost. Every other has the clean run's loss, and is proven.
    for team, models in TEAMS.items():
        for model in models:
            expected = clean.analysis.weighted_loss(model)
            expected[[*missed[team], *shut[team]]] = np.nan
            np.testing.assert_allclose(found.analysis.weighted_loss(model), expected)
            assert not found.analysis.unproven(model).any()
    is_within = len(missed["challenger"]) + len(shut["challenger"]) - len(missed["incumbent"]) <= MARGIN
    assert is_within == {0: True, 150: False}.get(seed, is_within), "the usual years lie on either side of the margin"
    assert [each.disposition for each in found.verdict.results] == [ELIGIBLE if is_within else "blocked", "negative"]
    assert found.verdict.evidence == "confirmatory"
