"""Every rule that format 2 adds, put to the writer, to `ledger verify` and to the verifier of docs/format.md."""

import re

import pytest

from ledger.entries.terms import CHAMPION, STRONGEST_SIMPLE
from ledger.errors import RefusedError
from ledger.times import HOUR, show_hour
from support import second_verifier
from support.cheater import ELIGIBLE
from support.desk import FIRST_ORIGIN, HORIZONS, START
from support.forger import (
    CUTOFF,
    IN_SHADOW,
    NOW,
    ORIGINS,
    RULES,
    SAMPLE,
    SHADOW,
    TRIAL,
    anchor,
    append,
    attempts,
    contents,
    digest,
    document,
    document_2,
    doubles,
    editing,
    fault,
    forecasts,
    forge,
    key_change,
    look,
    member,
    model,
    outcomes,
    protocol,
    restock,
    results,
    reveal,
    review,
    sealed,
    sign,
    study,
    verdict,
    withdrawal,
    witness,
)

N = len(SAMPLE)
PATIENCE = CUTOFF + 72 * HOUR
JUDGE = member("judge", "referee")
PUBLISHED = verdict(N)
SEALED = forecasts(sealed(), **IN_SHADOW)
NO_POOL = {"without": ["simple_baseline_pool"], "required": [CHAMPION]}
POINTS = document_2(["interval", "issue"], horizons_hours=[24, 1, 6], instrument="ETH/USD")


def in_format(number, entry):
    return sign(entry.kind, entry.body, version=number)


def closes(*absent):
    """Those that SHADOW needs and no others, less those that lie so many hours after its origin."""
    needed = [hours for hours in (0, *HORIZONS) if hours not in absent]
    prices = [hours in needed for hours in range(needed[0], needed[-1] + 1)]
    return outcomes(NOW + 1 + needed[0], *prices)._replace(time=CUTOFF)


def ruled(*entries, time=CUTOFF, unread=0):
    """SHADOW, these entries, and its verdict on all but the last `unread`."""
    return SHADOW, *entries, verdict(N + 1 + len(entries) - unread, SHADOW, time=time)


def holdout(offset=ORIGINS, name="held", **fields):
    """Of the one origin that lies `offset` hours after the first of TRIAL."""
    return study(name, origins=offset + 1, phase="holdout", first_origin=show_hour(FIRST_ORIGIN + offset), **fields)


def under(changed, **fields):
    return protocol(changed), study(under=changed, **fields)


def in_points(*values, marks="v"):
    frozen, registered = under(POINTS)
    item = attempts(marks, ORIGINS - 1, values=doubles(*values))
    return frozen, registered, forecasts(item, study="second", study_sha256=digest(registered.body))


def rulings(kind, make):
    return {
        f"a {kind} by a team": ("referee role", SHADOW, make(by="rival")),
        f"a {kind} by the log": ("not a member's", SHADOW, make(by="log")),
        f"a {kind} by another referee": ("belongs to founder", SHADOW, JUDGE, make(by="judge")),
        f"a {kind} of an unknown study": ("no study 'x'", make(study="x")),
        f"a {kind} of a namesake study": ("another study", SHADOW, make(study_sha256="0" * 64)),
        f"a {kind} in format 1": (f"format 1 has no kind '{kind}'", SHADOW, in_format(1, make())),
    }


# Each attempt has the reason that it must be given, then its entries. Only the last of them is at fault.
REFUSED = {
    **rulings("look", look),
    **rulings("withdrawal", withdrawal),
    **rulings("verdict", lambda **fields: verdict(N, **fields)),
    "a model in format 2": ("claims format 2", in_format(2, model("x"))),
    "a backtest in format 2": ("claims format 2", in_format(2, study())),
    "a protocol of version 1 in format 2": ("claims format 2", in_format(2, protocol(document()))),
    "a protocol of version 2 in format 1": ("claims format 1", in_format(1, protocol(POINTS))),
    "a holdout in format 1": ("claims format 1", in_format(1, holdout())),
    "format 0": ("format 0", in_format(0, model("x"))),
    "format 3": ("format 3", in_format(3, withdrawal())),
    "a signature for format 1": ("signature is false", in_format(1, withdrawal())._replace(format=2)),
    "a look at a backtest": ("needs no interim look", look(TRIAL)),
    "a look at a holdout": ("needs no interim look", holdout(), look(holdout())),
    "a look at the cutoff": ("has passed", SHADOW, look(time=CUTOFF)),
    "a look that skips a number": ("next look", SHADOW, look(number=1)),
    "replaying a look": ("next look", SHADOW, look(), look()),
    "a look without a reason": ("reason", SHADOW, look(reason="")),
    "a look after the verdict": ("has its verdict", *ruled(closes()), look(time=CUTOFF)),
    "an early reveal after a withdrawal": (
        "only after its cutoff",
        SHADOW,
        SEALED,
        withdrawal(SHADOW),
        reveal("new", time=CUTOFF - 1),
    ),
    "a second withdrawal": ("already withdrew", withdrawal(), withdrawal(reason="again")),
    "a reason of 1,001 code points": ("reason", withdrawal(reason="x" * 1001)),
    "a withdrawal after the verdict": ("has its verdict", PUBLISHED, withdrawal()),
    "a second verdict": ("first verdict stands", PUBLISHED, verdict(N + 1)),
    "a verdict by another method": ("method is", verdict(N, method="moving-block/v2")),
    **{
        f"results for {names}": ("one result for each", verdict(N, results=results(*names)))
        for names in [("new",), ("theirs", "new"), ("new", "theirs", "old"), ("new", "new"), ()]
    },
    "an unknown finding": ("finding", verdict(N, results=results("new", "theirs", finding="approved"))),
    "an unknown evidence": ("evidence", verdict(N, evidence="proven")),
    "a verdict that reads itself": ("no entry after its own", verdict(N + 1)),
    "a verdict without the study": (f"must read entry {N}", study(), verdict(N, study())),
    **{
        f"a verdict without {what}": (f"must read entry {N}", entry, verdict(N))
        for what, entry in {
            "the champion's forecast": forecasts(attempts(model="old")),
            "a failure on the last key": forecasts(attempts("...f", ORIGINS - 1)),
            "a revision": outcomes(START + 2, 1),
            "a close outside the study": outcomes(NOW, 1),
            "the withdrawal": withdrawal(),
        }.items()
    },
    "a verdict without the last look": (
        f"must read entry {N + 2}",
        *ruled(look(), look(number=1), time=PATIENCE, unread=1),
    ),
    "a verdict without a reveal": (f"must read entry {N + 3}", *ruled(SEALED, closes(), reveal("new"), unread=1)),
    "a verdict before the cutoff": ("published only after", *ruled(look(), time=CUTOFF - 1)),
    "a verdict that awaits a reveal": ("awaits the reveal of new", *ruled(SEALED, closes(), time=PATIENCE - 1)),
    **{
        f"a verdict that awaits the close after {hours} h": ("awaits 1 close", *ruled(closes(hours), time=PATIENCE - 1))
        for hours in (0, 4, 16)
    },
    "a review before the verdict": ("no verdict to review", review()),
    "a review by a team": ("referee role", PUBLISHED, review(by="rival")),
    "a review of a namesake study": ("another study", PUBLISHED, review(study_sha256="0" * 64)),
    "a review in format 1": ("no kind 'review'", PUBLISHED, in_format(1, review())),
    "a review of the champion": ("no candidate 'old'", PUBLISHED, review(candidate="old")),
    "an unknown decision": ("decision", PUBLISHED, review(decision="promote")),
    "approving an eligible finding that is blocked": (
        "only an eligible",
        verdict(N, results=results("new", "theirs", finding=ELIGIBLE)),
        review(decision="approve"),
    ),
    "approving an eligible candidate's rival": (
        "only an eligible",
        verdict(N, results=results("new") + results("theirs", disposition=ELIGIBLE)),
        review(decision="approve"),
    ),
    "a review that skips a number": ("next review", PUBLISHED, review(number=1)),
    "numbering reviews by candidate": ("next review", PUBLISHED, review(), review(candidate="theirs")),
    "a holdout on a study's first origin": ("must be untouched", holdout(0)),
    "a holdout on a study's last origin": ("must be untouched", holdout(ORIGINS - 1)),
    "a holdout of an earlier champion": ("must be untouched", holdout(0, champion="ar1", candidates=["old"])),
    "a holdout over a withdrawn study": ("must be untouched", withdrawal(), holdout(0)),
    "a holdout over a holdout": ("must be untouched", holdout(), holdout(name="again")),
    "a sealed holdout": ("cannot be sealed", holdout(sealed=True)),
    "a holdout with a witness": ("no witnesses", holdout(witnesses=[witness("w1")], quorum=1)),
    "version 4": ("schema_version", protocol(document(schema_version=4))),
    "version 1 on another instrument": ("instrument", protocol(document(instrument="ETH/USD"))),
    **{
        f"the horizons {str(horizons)[:12]}": ("horizons_hours", protocol(document_2(horizons_hours=horizons)))
        for horizons in ([], [0], [8761], [1.5], [1, 1.0], [*range(1, 722)])
    },
    "no comparator": ("required", protocol(document_2(required=[]))),
    "an empty pool": ("simple_baseline_pool", protocol(document_2(simple_baseline_pool=[]))),
    "other quantiles": ("quantiles", protocol(document_2(quantiles=[0.05, 0.5, 0.95]))),
    "the strongest of no pool": ("needs a simple_baseline_pool", protocol(document_2(["simple_baseline_pool"]))),
    "a champion from no pool": ("no simple_baseline_pool", *under(document_2(**NO_POOL), champion=STRONGEST_SIMPLE)),
    "an hour too little purge": (
        "longest horizon",
        *under(POINTS, rules=RULES | {"purge_hours": 0, "embargo_hours": 23}),
    ),
    "an hour too little history for a horizon": ("745 hours", *under(document_2(horizons_hours=[25, 1]))),
    "4,000,010 keys": ("4,000,000 keys", *under(document_2(horizons_hours=[*range(1, 11)]), origins=400_001)),
    "quantiles under a protocol without them": ("values must", *in_points(1, 1, 1, 1)),
    "a mark past the last of three horizons": ("outside the study", *in_points(1, marks="...v")),
}

# The near side of each limit above.
ADMITTED = {
    "looks until the cutoff": [SHADOW, look(), look(number=1, time=CUTOFF - 1)],
    "an early reveal after a look": [SHADOW, SEALED, look(), reveal("new", time=NOW * HOUR)],
    "the longest reason": [withdrawal(reason="🙂" * 1000)],
    "a verdict on a withdrawn study": [withdrawal(), verdict(N + 1)],
    "a verdict under the referee's next key": [key_change("founder", "founder2"), verdict(N, by="founder2")],
    "a verdict without what does not bear on it": [
        anchor(SAMPLE, "w1"),
        outcomes(START, 1, series="x"),
        SHADOW,
        SEALED,
        look(),
        verdict(N),
    ],
    "a verdict at the cutoff": ruled(SEALED, closes(), reveal("new")),
    "a verdict that has waited 72 hours": ruled(SEALED, time=PATIENCE),
    "entries after a verdict": [PUBLISHED, forecasts(attempts()), outcomes(NOW, 1)],
    "reviews by any referee": [PUBLISHED, JUDGE, review(), review(by="judge", number=1, decision="defer")],
    "a holdout just after a study": [holdout()],
    "a holdout just before a study": [holdout(-1)],
    "a holdout of an untouched candidate": [holdout(candidates=["new"]), holdout(name="again", candidates=["theirs"])],
    "a backtest over a holdout": [holdout(), study(origins=ORIGINS + 1)],
    "points at unsorted horizons": in_points(1, marks="..v"),
    "one comparator and no pool": under(document_2(**NO_POOL)),
    "24.0 for a horizon of 24": under(document_2(horizons_hours=[24.0])),
    "the most and the longest horizons": [protocol(document_2(horizons_hours=[*range(1, 720), 8760]))],
    "just enough purge": under(POINTS, rules=RULES | {"purge_hours": 0}),
    "no purge under version 1": [study(rules=RULES | {"purge_hours": 0, "embargo_hours": 0})],
    "4,000,000 keys": under(document_2(horizons_hours=[*range(1, 11)]), origins=400_000),
}


@pytest.mark.parametrize("attempt", REFUSED)
def test_neither_the_writer_nor_either_verifier_accepts(desk, attempt):
    reason, *earlier, last = REFUSED[attempt]
    restock(desk)
    append(desk, *earlier)
    before = desk.path.read_bytes()
    with pytest.raises(RefusedError, match=reason):
        append(desk, last)
    assert desk.path.read_bytes() == before

    forge(desk, [*SAMPLE, *earlier, last])
    assert re.match(f"entry {N + len(earlier)}: .*({reason})", fault(desk))
    with pytest.raises(second_verifier.InvalidError, match=f"^entry {N + len(earlier)}: "):
        second_verifier.verify(desk.path)


@pytest.mark.parametrize("case", ADMITTED)
def test_the_writer_and_both_verifiers_accept(desk, case):
    restock(desk)
    append(desk, *ADMITTED[case])
    written, size = contents(desk), N + len(ADMITTED[case])
    assert desk.json("verify")["size"] == second_verifier.verify(desk.path)[0] == size
    forge(desk, [*SAMPLE, *ADMITTED[case]])
    assert contents(desk) == written


def test_the_rules_admit_a_false_verdict_and_its_approval_which_only_a_replay_exposes(desk):
    restock(desk)
    append(desk, verdict(N, results=results("new", "theirs", disposition=ELIGIBLE)), review(decision="approve"))
    assert second_verifier.verify(desk.path)[0] == N + 2
    assert "does not follow" in fault(desk)


@pytest.mark.parametrize(("entries", "false_version"), [([], 0), ([], 2), ([withdrawal(), model("x")], 1)])
def test_the_header_names_the_highest_format_of_any_leaf(desk, entries, false_version):
    restock(desk)
    append(desk, *entries)
    with editing(desk) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (2 if entries else 1,)
        database.execute(f"PRAGMA user_version = {false_version}")
    assert f"header names format version {false_version}" in fault(desk)
    with pytest.raises(second_verifier.InvalidError, match="user_version"):
        second_verifier.verify(desk.path)


def test_both_verifiers_call_format_4_too_new(desk):
    restock(desk)
    with editing(desk) as database:
        database.execute("PRAGMA user_version = 4")
    assert "upgrade" in desk.refused("verify")
    with pytest.raises(second_verifier.TooNewError):
        second_verifier.verify(desk.path)
