"""The product and the second verifier both judge invitations as docs/format.md says."""

from random import Random

import pytest

from support import forger
from support.forger import base64, public
from support.forger_v3 import NOW, OPENING, at, cancel, invite, join, sign
from support.twins import BothRefuseError, Twins

END = at("2024-01-08")


def older(entry):
    return entry._replace(time=at(NOW))


BY_DEPUTY = older(forger.member("deputy", "admin")), invite(by="deputy")
CASES = [
    ([*BY_DEPUTY, older(forger.key_change("deputy", by="founder")), join()], "inviter's key"),
    ([*BY_DEPUTY, older(forger.key_change("deputy", "other", by="founder")), join()], "inviter's key"),
    ([*BY_DEPUTY, older(forger.key_change("founder", "other")), join()], None),
    ([*BY_DEPUTY, older(forger.member("deputy", "admin", "team")), join()], None),
    ([invite(), join(), older(forger.model("m", by="ann"))], None),
    ([invite(), join(), older(forger.member("x", "team", by="ann"))], "author's role"),
    ([invite(), older(forger.model("m", by="once"))], "author's key"),
    ([invite(), older(forger.key_change("ann", "ann", old="once", by="once"))], "author's key"),
    ([invite(), older(forger.member("x", "team", key=public("once")))], "key in use"),
    ([invite(), older(forger.key_change("rival", "once"))], "key in use"),
    ([invite(by="rival")], "author's role"),
    ([invite(version=2)], "leaf format"),
    ([invite("rival")], "a member already"),
    ([invite("a/b")], "invited name"),
    ([invite("a b", ())], "invited name"),
    ([invite("w" * 256, ())], "invited name"),
    ([invite("a/b", ()), join("a/b")], None),
    ([invite("rival", ()), join("rival", "rival")], None),
    ([invite("w", ()), join("w", "w"), older(forger.model("m", by="w"))], "author's key"),
    ([invite("w", ()), join("w", bytes(32))], ...),
    ([invite(roles=("team", "oracle"))], "order of roles"),
    ([sign("invitation", {"name": "w", "key": base64(public("once")), "expires": END, "roles": []})], ...),
    *(([invite(key=key)], "key in use") for key in ("log", "rival")),
    ([invite(), invite()], "key in use"),
    ([invite(expires=at(NOW))], "expired at once"),
    ([invite(), join(time=END)], None),
    ([invite(), join(time=END + 1)], "expired"),
    ([invite(), join("bob")], "no open invitation"),
    *(([invite(), join(by=key)], "no open invitation") for key in ("log", "founder", "ann")),
    ([invite(), invite("bob", key="twice"), join("bob")], "no open invitation"),
    *(([invite(), join(key=key)], "key in use") for key in ("log", "rival", "once")),
    ([invite(), join(), join(key="other")], "no open invitation"),
    ([invite("w", ()), join("w"), join("w")], "no open invitation"),
    ([invite(roles=("admin", "team")), older(forger.member("ann", "team")), join()], "a member already"),
    ([invite(), invite(key="twice"), join()], "no open invitation"),
    ([invite(), invite(key="twice"), join(by="twice")], None),
    ([invite(), cancel(), join()], "no open invitation"),
    ([invite(), cancel(time=END + 1)], None),
    ([invite(), cancel(by="rival")], "author's role"),
    ([invite(), join(), cancel()], "no open invitation"),
    ([invite(), cancel(), invite(key="twice"), cancel()], "no open invitation"),
    ([cancel()], "no open invitation"),
]


@pytest.fixture(scope="module")
def log():
    return Twins().after(*OPENING)


@pytest.mark.parametrize(("entries", "reason"), CASES, ids=[f"{n}: {row[1]}" for n, row in enumerate(CASES)])
def test_the_edge_of_each_rule(log, entries, reason):
    found = log.refusal(*entries)
    assert found if reason is ... else found == reason


def test_no_order_of_entries_lets_an_invitation_work_twice(log):
    random, joins = Random(17), 0
    for _ in range(12):
        longer, used = log, []
        for _ in range(20):
            name, once, own = random.choice("ab"), random.choice(["k1", "k2", "k3"]), random.choice(["x", "y", "k1"])
            roles = random.choice([(), ("team",)])
            entry = random.choice([invite(name, roles, once), *[join(name, own, once)] * 2, cancel(name, once)])
            try:
                longer = longer.after(entry)
            except BothRefuseError:
                continue
            used += [once] if entry.kind == "join" else []
        assert len(used) == len({*used})
        joins += len(used)
    assert joins > 5
