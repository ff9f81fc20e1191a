"""Attempts to change what the log holds, or to keep more than one."""

import pytest

from ledger.times import HOUR, show_hour
from support.cheater import ELIGIBLE, MONTH, SKILLED, WRONG, rows
from support.copies import said
from support.desk import FIRST_ORIGIN
from support.forger import (
    NOW,
    SAMPLE,
    anchor,
    attempts,
    fault,
    forecasts,
    forge,
    key_change,
    results,
    shadow,
    sign,
    study,
    verdict,
    verifier,
    witness,
)

UNWITNESSED = "your policy's quorum has cosigned no tree that holds it"
BAD, GOOD = forecasts(attempts("vv", 20)), forecasts(attempts("vv", 30))
REWRITES = {"edit": [forecasts(attempts("va", 20)), GOOD], "drop": [GOOD], "reorder": [GOOD, BAD]}


@pytest.mark.parametrize("rewrite", REWRITES)
def test_edit_drop_or_reorder_an_entry(desk, reader, rewrite):
    honest, rewritten = [*SAMPLE, BAD, GOOD], [*SAMPLE, *REWRITES[rewrite]]
    reader.policy = reader.file("policy.txt", f"log {verifier()}\nwitness w {witness('w')}\nquorum w\n")
    forge(desk, [*honest, anchor(honest, "w")])
    reader.receive(desk).run("verify", "--trust", reader.policy)

    forge(desk, rewritten)
    desk.run("verify")  # every signature and hash is sound
    assert "remembered checkpoint" in fault(reader.receive(desk))
    assert UNWITNESSED in reader.rejection(desk)
    forge(desk, [*rewritten, anchor(honest, "w", position=len(rewritten), size=len(rewritten))])
    assert "of another history" in reader.rejection(desk)


def test_replace_the_whole_file(register, cheater, reader, desk):
    register(2)
    name = reader.receive(cheater).json("verify")["key"].partition("+")[0]
    desk.run("init", "--name", name)
    desk.run("verify")
    assert "key has changed" in fault(reader.receive(desk))
    assert "does not trust the log key" in reader.rejection(desk)


def test_cut_off_the_tail(register, cheater, reader):
    register(2)
    shorter, receipt = cheater.fork("shorter"), reader.folder / "receipt"
    cheater.commit(rows([0], WRONG), "--receipt", receipt)
    reader.receive(cheater).run("verify", "--receipt", receipt)
    assert "rolled back" in fault(reader.receive(shorter))
    assert "rolled back" in reader.rejection(shorter, "verify", "--receipt", receipt)
    # The witnesses did cosign the shorter log, so a policy alone cannot tell.
    reader.run("verify", "--trust", reader.policy)


def test_keep_two_histories_and_show_the_better(register, cheater, reader):
    register()
    cheater.enter_champion()
    better = cheater.fork("better")
    cheater.enter(WRONG)
    better.enter(SKILLED, code=4)
    better.finish(code=4)
    assert better.json("score", "trial")["models"]["new"]["timing"]["witnessed"] == 0
    assert UNWITNESSED in reader.rejection(better, "score", "trial")
    assert reader.verdict(cheater.finish())[1] == "negative"


def test_give_each_of_two_histories_a_sub_quorum(register, cheater, reader, witnesses):
    register(2)
    assert "two histories could each find a quorum" in cheater.refused(
        "study", "register", cheater.study_file(name="halves", phase="shadow", quorum=1)
    )
    twin = cheater.fork("twin")
    for history, skill, own in ((cheater, SKILLED, witnesses[0]), (twin, WRONG, witnesses[1])):
        with history.calling_only(own):
            history.enter(skill, code=4)
        assert UNWITNESSED in reader.rejection(history)

    # The third witness can complete one quorum, and then never the other.
    with cheater.calling_only(witnesses[0], witnesses[2]):
        cheater.run("anchor")
    twin.run("anchor", code=4)
    assert UNWITNESSED in reader.rejection(twin)
    reader.receive(cheater).run("verify", "--trust", reader.policy)


def test_run_ten_studies_and_show_one(register, cheater, reader):
    register(2)
    alone, others = cheater.fork("alone"), [f"try{number}" for number in range(9)]
    for name in others:
        cheater.run("study", "register", cheater.study_file(2, name=name, phase="shadow"))
    cheater.enter(SKILLED)
    alone.enter(SKILLED, code=4)
    assert [each["name"] for each in reader.report(cheater.finish())["other_studies"]] == others
    assert "9 other studies" in reader.run("score", "trial").stdout
    assert "try8" in reader.run("score", "trial", "--gates").stdout
    assert alone.finish(code=4).json("score", "trial")["other_studies"] == []
    assert UNWITNESSED in reader.rejection(alone, "score", "trial")


def test_revise_a_price(register, cheater, reader):
    register(2)
    cheater.enter(WRONG)
    invented = cheater.fork("invented")
    honest = reader.report(cheater.finish())["models"]["new"]
    flattering = {FIRST_ORIGIN + 16: rows([0], WRONG)[-1]["predicted_price"]}
    cheater.add_prices(flattering)
    assert reader.report(cheater)["models"]["new"] == honest

    with invented.calling_only():
        invented.add_prices(flattering)
        invented.log_outcomes()
        invented.run("reveal", "--due")
    error = "mean_absolute_log_return_error"
    assert invented.json("score", "trial")["models"]["new"][error] < honest[error]


@pytest.mark.parametrize(
    ("earlier", "replayed", "reason"),
    [
        pytest.param([GOOD], GOOD, "The first stands", id="in the same ledger"),
        pytest.param([], sign("forecasts", GOOD.body, log="other"), "signature is false", id="from a namesake"),
        pytest.param([], sign("reveal", GOOD.body)._replace(kind="forecasts"), "signature is false", id="of a reveal"),
    ],
)
def test_replay_a_signature(desk, reader, earlier, replayed, reason):
    forge(desk, [*SAMPLE, *earlier, replayed])
    assert reason in fault(reader.receive(desk))
    forge(desk, [*SAMPLE, GOOD])
    reader.receive(desk).run("verify")


def test_disown_a_forecast(desk, reader):
    theirs, revocation = forecasts(attempts("vvvv", 0, "theirs"), by="rival"), key_change("rival", by="founder")
    forge(desk, [*SAMPLE, revocation, theirs])
    assert "retired this key" in fault(reader.receive(desk))

    forge(desk, [*SAMPLE, theirs, revocation])
    report = reader.receive(desk).json("score", "trial")
    assert report["models"]["theirs"]["counts"]["scored"] == 4
    forced = {"entry": len(SAMPLE) + 1, "member": "rival", "change": "revoked", "by": "founder", "forced": True}
    assert report["key_changes"] == [forced]
    assert "The admin founder revoked the key of rival" in reader.run("score", "trial").stdout


LIES = {
    "the evidence is published as confirmatory, and replays as exploratory": {"evidence": "confirmatory"},
    f"the disposition of new is published as {ELIGIBLE}, and replays as blocked": {
        "results": results("new", disposition=ELIGIBLE) + results("theirs")
    },
    "the finding of theirs is published as negative, and replays as blocked": {
        "results": results("new") + results("theirs", finding="negative")
    },
}


@pytest.mark.parametrize("difference", LIES)
def test_publish_a_false_verdict(desk, reader, difference):
    forge(desk, [*SAMPLE, verdict(len(SAMPLE), **LIES[difference])])
    reader.receive(desk)
    out = reader.folder / "out"
    for command in (
        ["verify"],
        ["replay"],
        ["replay", "trial", "--json"],
        ["score", "trial"],
        ["score", "trial", "--vintage=latest"],
        ["review", "trial", "--candidate=new", "--decision=approve", "--reason=splendid"],
        ["export", out],
        ["export", "--study=trial", "--csv", out],
    ):
        result = reader.run(*command, code=1)
        assert f"entry {len(SAMPLE)}: the verdict that founder published on trial" in said(result)
        assert said(result).endswith(f"entries: {difference}")
        assert not result.stdout and not out.exists()


def test_hide_a_false_verdict_behind_a_true_one(desk):
    second = study()
    forge(desk, [*SAMPLE, second, verdict(len(SAMPLE)), verdict(len(SAMPLE) + 1, second, evidence="confirmatory")])
    desk.run("replay", "trial")
    for command in ("verify", "replay"):
        assert "published on second" in said(desk.run(command, code=1))


def test_publish_on_the_prefix_before_a_rivals_forecasts(desk, reader):
    theirs = forecasts(attempts("vvvv", 0, "theirs"), by="rival")
    forge(desk, [*SAMPLE, theirs, verdict(len(SAMPLE))])
    assert f"it must read entry {len(SAMPLE)}" in fault(reader.receive(desk))
    forge(desk, [*SAMPLE, theirs, verdict(len(SAMPLE) + 1)])
    assert reader.receive(desk).json("verify")["replayed"] == ["trial"]


def test_publish_on_the_prefix_before_a_timely_cosignature(desk):
    cutoff = NOW + MONTH + 16
    month = shadow("w", quorum=1, last_origin=show_hour(NOW + MONTH), cutoff=show_hour(cutoff))
    registered, time = [*SAMPLE, month], (cutoff + 72) * HOUR
    witnessed = [*registered, anchor(registered, "w")]
    forge(desk, [*witnessed, verdict(len(witnessed), month, time=time, evidence="confirmatory")])
    desk.run("verify")
    forge(desk, [*witnessed, verdict(len(registered), month, time=time, evidence="exploratory")])
    assert fault(desk).startswith(f"entry {len(witnessed)}: ")
