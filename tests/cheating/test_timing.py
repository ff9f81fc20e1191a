"""Attempts to pass hindsight off as foresight."""

from support.cheater import ELIGIBLE, MONTH, SKILLED, WRONG, rows, verdict
from support.live import policy

PASSED = (ELIGIBLE, ELIGIBLE, [])
FEW = range(0, MONTH, 20)  # exactly the 5% of keys that may be unusable


def besides(offsets):
    return [offset for offset in range(MONTH) if offset not in offsets]


def test_backdate_a_forecast(register, cheater, reader):
    register()
    cheater.enter_champion()
    with cheater.calling_only():
        cheater.enter(SKILLED, code=4)  # dated before the first origin, and first seen at the cutoff
    report = reader.report(cheater.finish())
    assert verdict(report)[:2] == ("negative", "negative")
    assert report["models"]["new"]["timing"]["on_the_logs_clock"] == 4 * MONTH


def test_backdate_only_the_few_forecasts_that_decide(register, cheater, reader):
    register()
    # The two are alike, except once a day, when the champion is far off.
    daily = range(0, MONTH, 24)
    blunders = [row | {"predicted_price": row["predicted_price"] * 1.1} for row in rows(daily, SKILLED)]
    cheater.commit(rows(besides(daily), SKILLED) + blunders, model="old")
    cheater.enter(SKILLED, besides(daily))
    with cheater.calling_only():
        cheater.enter(SKILLED, daily, code=4)
    assert reader.verdict(cheater.finish())[:2] == ("negative", "negative")


def test_withhold_cosignatures(register, cheater, reader):
    """The log lacks cosignatures for just the forecasts that turn out badly. They count all the same."""
    register()
    cheater.enter_champion()
    cheater.enter(SKILLED, besides(FEW))
    with cheater.calling_only():
        cheater.enter(-30, FEW, code=4)
    report = reader.report(cheater.finish())
    assert report["models"]["new"]["timing"]["on_the_logs_clock"] == 4 * len(FEW)
    assert report["models"]["new"]["counts"]["scored"] == 4 * MONTH
    assert verdict(report)[1] in ("negative", "blocked")


def test_an_outage_that_hits_the_champion_too_costs_an_honest_team_no_margin(register, cheater, reader):
    register()
    cheater.enter_champion(besides(FEW))
    cheater.enter(SKILLED, besides(FEW))
    with cheater.calling_only():
        cheater.enter_champion(FEW, code=4)
        cheater.enter(SKILLED, FEW, code=4)
    assert reader.verdict(cheater.finish()) == PASSED


def test_backdate_a_bad_champion(register, cheater, reader):
    register()
    cheater.enter(SKILLED)
    with cheater.calling_only():
        cheater.enter(WRONG, model="old", code=4)
    assert reader.verdict(cheater.finish())[:2] == ("negative", "negative")


def test_pass_a_backtest_off_as_live(cheater, reader, witnesses):
    cheater.register([], name="decoy", exploratory=True)
    for witness in witnesses:
        witness.serve(cheater)
    reader.trust(cheater, witnesses)
    plan = cheater.study_file(MONTH, phase="shadow", witnesses=[witness.key for witness in witnesses])
    cheater.wait_for_cutoff()
    assert "before its first origin" in cheater.refused("study", "register", plan)

    cheater.clock.set(-1)
    with cheater.calling_only():
        cheater.run("study", "register", plan, code=4)
        cheater.enter_champion(code=4)
        cheater.enter(SKILLED, code=4)
    report = reader.report(cheater.finish())
    assert verdict(report)[1] != ELIGIBLE
    assert report["evidence_reasons"] == [
        "Its quorum of witnesses did not cosign its registration before the first origin."
    ]


def believing(cheater, puppet):
    """The report that a reader would get who trusted the puppet."""
    return cheater.json("score", "trial", "--trust", policy(cheater, puppet))


def test_backdate_a_registration_with_a_puppet_witness(cheater, reader, witnesses, puppet):
    cheater.register([puppet])
    reader.trust(cheater, witnesses)
    cheater.enter_champion()
    cheater.enter(SKILLED)
    assert verdict(believing(cheater.finish(), puppet)) == PASSED
    assert "entry 0: your policy's quorum has cosigned no tree" in reader.rejection(cheater, "score", "trial")

    for witness in witnesses:
        witness.serve(cheater)
    cheater.run("anchor")
    for command in (["verify"], ["score", "trial"]):
        assert "did not cosign it before its first origin" in reader.rejection(cheater, *command)


def test_backdate_only_the_forecasts_with_a_puppet_witness(cheater, reader, witnesses, puppet):
    cheater.register([puppet])
    for witness in witnesses:
        witness.serve(cheater)
    reader.trust(cheater, witnesses)
    cheater.enter_champion()
    cheater.run("anchor")
    with cheater.calling_only(puppet):
        cheater.enter(SKILLED)
    cheater.finish().run("anchor")
    assert verdict(believing(cheater, puppet)) == PASSED
    reader.receive(cheater).run("verify", "--trust", reader.policy)
    assert "eligible by the study's own witnesses, but not by your policy's" in reader.rejection(
        cheater, "score", "trial"
    )
