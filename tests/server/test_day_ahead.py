"""A live, sealed and witnessed day-ahead study over HTTP, across each change of the clocks."""

import json
from base64 import b64encode

import numpy as np
import pandas as pd
import pytest

import ledger
from ledger import scoring
from support.copies import said, stranger
from support.live import policy
from support.served import Relay, ask, visitor

ZONE, ROUNDS = "Europe/Berlin", 4


class Market:
    """Two zones' prices, and a study whose second day is the one on which the clocks change."""

    def __init__(self, desk, clock, change):
        self.desk, self.clock = desk, clock
        self.days = pd.date_range(pd.Timestamp(change) - pd.Timedelta(days=1), periods=ROUNDS + 1, tz=ZONE)
        hours = pd.date_range(self.days[0] - pd.Timedelta(days=9), self.days[-1], freq="h", inclusive="left")
        noise = np.random.default_rng(0).normal(5, 30, (len(hours), 2)).round(2)
        self.prices = pd.DataFrame(noise, hours, ["DE", "=FR"])

    def set_time(self, day, hours):
        self.clock.instant = (self.days[day] + pd.Timedelta(hours=hours)).value // 1000

    def log_prices(self, *options):
        """Every price, in local time. Those of hours to come must wait."""
        local = self.prices.tz_localize(None).rename_axis("time").to_csv()
        file = self.desk.file("prices.csv", local)
        return self.desk.run("outcomes", "add", file, "--dataset=power", "--timezone", ZONE, *options)

    def origin(self, day):
        return (self.days[day] - pd.Timedelta(hours=1)).tz_convert("UTC").isoformat()

    def forecasts(self, day, error):
        actual = self.prices[(self.prices.index >= self.days[day]) & (self.prices.index < self.days[day + 1])]
        rows = [
            {"series": name, "origin_at": self.origin(day), "horizon": horizon, "predicted": price + error}
            for name in actual
            for horizon, price in enumerate(actual[name], 1)
        ]
        return self.desk.csv(f"forecasts-{error}.csv", rows)

    def commit(self, day):
        self.set_time(day, -13)
        self.log_prices()
        for model, error in (("old", 8), ("new", 1)):
            receipt = self.desk.folder / f"{model}.tlog-proof"
            self.desk.run("commit", self.forecasts(day, error), "--study=trial", "--model", model, "--receipt", receipt)


@pytest.fixture
def market_at(desk, clock, new_witness):
    servers = []

    def start(change):
        market = Market(desk, clock, change)
        market.set_time(0, -20)
        desk.run("init")
        (witness := new_witness()).serve(desk)
        servers.append(book := ledger.open(desk.path, home=desk.home))
        servers.append(server := scoring.server(book, port=0))
        market.url, market.policy = server.start(), policy(desk, witness)
        market.desk = team = visitor(desk, market.url)
        team.run("protocol", "new", protocol := team.folder / "protocol.json", "--for=day-ahead")
        assert "whose tick had not ended" in said(market.log_prices("--protocol", protocol))
        plan = {"name": "trial", "phase": "shadow", "champion": "old", "candidates": ["new"], "exploratory": True}
        plan |= {"first_origin": market.origin(0), "last_origin": market.origin(ROUNDS - 1)}
        plan["protocol_sha256"] = team.json("protocol", "freeze", protocol)["protocol_sha256"]
        for model in ("old", "new"):
            team.run("model", "register", model)
        team.run("study", "register", team.file("study.json", json.dumps(plan)))
        return market

    yield start
    for each in reversed(servers):
        each.close()


@pytest.mark.parametrize(("change", "hours"), [("2024-03-31", 23), ("2024-10-27", 25)])
def test_no_key_is_missing_and_a_stranger_replays_the_verdict(market_at, change, hours):
    market = market_at(change)
    team, keys = market.desk, 2 * (24 * (ROUNDS - 1) + hours)
    assert (market.prices < 0).any(axis=None)
    for day in range(ROUNDS):
        market.commit(day)
        [study] = team.json("status")["studies"]
        assert pd.Timestamp(study["next_deadline"]).tz_convert(ZONE).strftime("%H:%M") == "12:00"
    assert [(each["counts"]["committed"], sum(each["counts"].values())) for each in study["models"]] == [
        (keys, keys)
    ] * 2

    compared = "--forecasts", team.folder / "forecasts-1.csv"
    assert (
        "48 forecasts of 2 series" in team.run("verify", "--receipt", team.folder / "new.tlog-proof", *compared).stdout
    )
    last = team.json("log", "--kind=forecasts")[-1]["index"]
    assert {row["predicted"] for row in team.json("show", last)["rows"]} == {None}

    market.set_time(ROUNDS, 73)
    market.log_prices()
    assert "new is still sealed" in said(team.run("status", code=4))
    assert "new through round 4" in team.run("reveal", "--due").stdout
    assert not team.run("reveal", "--due").stdout
    board = {row["model"]: row for row in team.json("score", "trial", "--publish")["leaderboard"]}
    assert [(board[name]["count"], board[name]["scores"]["mae"]) for name in ("old", "new")] == [
        (keys, pytest.approx(8)),
        (keys, pytest.approx(1)),
    ]
    for path in ("/", "/studies/trial", "/studies/trial/report", "/entries", *(f"/entries/{n}" for n in range(12))):
        assert ask(market.url, path)[0] == 200, path

    other = stranger(team, "other")
    team.run("export", other.path)
    assert other.json("verify", "--trust", market.policy)["replayed"] == ["trial"]
    other.run("sync", market.url, other.folder / "replica.db")


def test_status_says_which_round_was_lost_and_which_outcomes_stopped(market_at):
    market = market_at("2024-03-31")
    market.commit(0)
    market.set_time(1, -11)
    alerts = said(market.desk.run("status", code=4))
    assert "new is missing at the newest origin, 2024-03-30T22:00:00Z, in 46 of 46 keys" in alerts
    assert "The feed power has gone quiet" in alerts
    del market.prices["=FR"]
    market.log_prices()
    alerts = said(market.desk.run("status", code=4))
    assert "1 of its 2 series have stopped: '=FR'" in alerts
    assert "gone quiet" not in alerts


def test_a_server_cannot_claim_that_more_rounds_are_open(market_at, start):
    market = market_at("2024-03-31")
    for day in range(3):
        market.commit(day)
    market.set_time(3, 1)
    market.desk.run("reveal", "--due")
    relay = start(Relay, market.url)

    def lie(answer):
        for row in (each for each in answer["state"] if each.startswith("opened/trial/new/")):
            answer["state"][row] = b64encode(b"3 3 " + bytes(32)).decode()

    relay.edit("/v1/read", lie)
    assert "is not what entry 3 says" in said(market.desk.run("reveal", "--due", "--ledger", relay.url, code=1))
