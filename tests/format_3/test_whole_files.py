"""Both verifiers accept whole ledgers of format 3, and the page is enough to open what `ledger` sealed."""

import json
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from ledger import times
from ledger.entries.members import Genesis
from ledger.store.writer import found
from support import second_verifier
from support.desk import Desk
from support.forger import ORIGIN, append, editing, private, public
from support.forger_v3 import OPENING, STORY, at, round_key
from support.panels import Panel, protocol
from support.second_verifier.conventions import DAY, MINUTE
from support.second_verifier.terms import filled

VALUES = np.arange(120.0).reshape(40, 3)


def query(desk, sql):
    with closing(sqlite3.connect(desk.path)) as db:
        return db.execute(sql).fetchall()


def bodies(desk, *kinds):
    rows = query(desk, "SELECT json_extract(leaf, '$.kind'), body FROM entries ORDER BY position")
    return [json.loads(body) for kind, body in rows if kind in kinds]


def assert_both_accept(desk):
    (size, root), report = second_verifier.verify(desk.path), desk.json("verify")
    assert (size, second_verifier.b64(root)) == (report["size"], report["root"])


@pytest.fixture
def story(desk):
    found(desk.path, Genesis(ORIGIN, public("log"), "founder"), private("founder"), private("log"), 0)
    append(desk, *OPENING[1:], *STORY)
    return desk


def test_both_accept_a_ledger_with_every_new_kind_field_and_state_key(story):
    assert_both_accept(story)
    (document,) = (json.loads(body["document"]) for body in bodies(story, "protocol"))
    assert filled(document) == document
    (plan,) = (body["plan"] for body in bodies(story, "study"))
    assert {name for name, value in plan.items() if value in ([], {})} == {"ticks", "witnesses"}
    assert all(bodies(story, kind) for kind in ("observations", "forecasts", "reveal", "verdict"))
    prefixes = {key.split("/")[0] for (key,) in query(story, "SELECT key FROM state")}
    assert prefixes >= {"dataset", "dataset-series", "observed", "seal", "opened", "attempts"}


@pytest.mark.parametrize(
    ("edit", "fault"),
    [
        ("PRAGMA user_version = 2", "user_version"),
        *((f"DELETE FROM state WHERE key LIKE '{row}/%'", "state") for row in ("dataset-series", "observed", "opened")),
    ],
)
def test_both_reject_an_edited_copy(story, edit, fault):
    with editing(story) as db:
        db.execute(edit)
    with pytest.raises(second_verifier.InvalidError, match=fault):
        second_verifier.verify(story.path)
    story.run("verify", code=1)


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """`ledger` seals five daily rounds, and opens the first three as it goes."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(times, "now", lambda: at("2024-01-20"))
        panel = Panel(Desk(tmp_path_factory.mktemp("live")))
        panel.observe(VALUES[:20])
        panel.register(protocol(), 20, 30, phase="shadow", exploratory=True)
        for round_ in range(5):
            patch.setattr(times, "now", lambda days=round_: at("2024-01-21") + days * DAY + MINUTE)
            panel.commit("new", VALUES[round_ : round_ + 2], round_)
    return panel.desk


def test_both_accept_what_ledger_writes(live):
    assert_both_accept(live)


def test_an_opening_opens_its_round_and_the_earlier_ones_and_nothing_else(live):
    commits, log = bodies(live, "forecasts"), live.json("key", "show", "--log")["key"]
    items, (opening,) = [item for body in commits for item in body["attempts"]], commits[-1]["openings"]

    def unseal(item, round_, key=opening["key"]):
        return second_verifier.unseal_round(log, commits[0]["study_sha256"], item, round_, opening | {"key": key})

    opened = [unseal(item, round_) for round_, item in enumerate(items)]
    assert opened == [*(VALUES[round_ : round_ + 2].ravel().tolist() for round_ in range(3)), None, None]
    assert unseal(items[0], 0, key=second_verifier.b64(round_key(0))) is None
    assert unseal(items[0] | {"first_origin": items[1]["first_origin"]}, 0) is None
    assert unseal(items[0] | {"key_sha256": items[1]["key_sha256"]}, 0) is None
