"""An admin who is also a contestant signs as a respected oracle, and a reader asks that oracle for its keys."""

from functools import partial

import numpy as np
import pytest

import ledger
from ledger import scoring
from ledger.client.registrations import draft_new_key
from ledger.entries.verdicts import ELIGIBLE
from ledger.tlog.note import VerifierKey
from support.live import policy
from support.panels import Panel, protocol

pytestmark = pytest.mark.filterwarnings("ignore::ledger.AttentionWarning")

FIRST, ROUNDS = 10, 120


def test_the_cheat_made_up_the_outcomes_and_then_rotated_to_the_real_oracles_key(desk, clock, new_witness):
    clock.set_day(FIRST - 1)
    study, made_up = Panel(desk), np.random.default_rng(0).normal(size=(FIRST + ROUNDS + 1, 1))
    (witness := new_witness()).serve(desk)
    study.hire_oracle()
    real, cheats = ledger.new_key("oracle", home=desk.folder / "elsewhere").public_key, study.book.members()[1].key
    with study.book, study.oracle:
        study.observe(made_up[:FIRST])
        plan = {"phase": "shadow", "champion": "baseline:no_change", "sealed": False}
        study.register(protocol(horizons=[1], comparators=["champion"]), FIRST, FIRST + ROUNDS - 1, **plan)
        study.commit("new", made_up[FIRST + 1 :])
        clock.set_day(len(made_up))
        study.observe(made_up[FIRST:], FIRST)
        study.oracle.access.write(None, partial(draft_new_key, "oracle", VerifierKey.parse(real).key))
        clock.set_day(len(made_up) + 8)
        found = scoring.score(study.book, "trial", trust=policy(desk, witness)).report.candidates["new"]

    assert found.disposition == ELIGIBLE  # no rule can tell who holds a key
    assert desk.run("member", "list").stdout.endswith(f"oracle as oracle\n  {real}\n  retired: {cheats}\n")
    assert [each["retired_keys"] for each in desk.json("member", "list")] == [[], [cheats]]


def test_every_retired_key_is_listed_in_order_however_it_was_retired(desk):
    desk.hire_oracle()
    held = []
    recover = "member", "recover", "oracle", desk.run("key", "new", "spare").stdout.strip()
    for change in *[("key", "rotate", "--key", "oracle")] * 3, recover, ("key", "revoke", "oracle"):
        held.append(desk.json("member", "list")[1]["key"])
        desk.run(*change)
    assert desk.json("member", "list")[1] == {"name": "oracle", "roles": ["oracle"], "key": None, "retired_keys": held}
