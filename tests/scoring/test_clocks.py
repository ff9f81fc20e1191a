"""From anchors to the times that the scorer reads."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ledger.entries.sealing import Seal
from ledger.store.replay_state import ReplayState
from ledger.times import MINUTE
from ledger.tlog.cosignature import cosign
from ledger.tlog.policy import Quorum
from ledger.trust.beliefs import Trust
from ledger.trust.evidence import NEVER, Timeline
from support.desk import FIRST_ORIGIN, HORIZONS, forecast
from support.histories import add_anchor
from support.live import policy, start_shadow

ANCHORS = st.lists(st.tuples(st.integers(1, 6), st.dictionaries(st.sampled_from("abcx"), st.integers(1, 9))))


@given(ANCHORS, st.integers(0, 3), st.integers(0, 9))
def test_an_entry_is_first_seen_when_a_quorum_has_cosigned_one_anchor_that_holds_it(anchors, threshold, counted):
    named = {name: SimpleNamespace(text=name) for name in "abcx"}
    replay_state = ReplayState(
        positions={"anchor": range(10, 10 + len(anchors))},
        anchored=[size for size, _ in anchors],
        cosigned={
            name: (
                [n for n, (_, by) in enumerate(anchors) if name in by],
                [by[name] for _, by in anchors if name in by],
            )
            for name in named
        },
    )
    timeline = Timeline.of(replay_state, Quorum(threshold, tuple(named[name] for name in "abc")))
    for position in range(7):
        proven = [
            now
            for now in range(10)
            for size, cosigned in anchors[:counted]
            if position < size and 0 < threshold <= sum(cosigned.get(name, NEVER) <= now for name in "abc")
        ]
        assert timeline.first_seen([position], within=10 + counted) == min(proven, default=NEVER)


def finish(desk, clock):
    clock.set(47 + max(HORIZONS))
    desk.add_prices({hour: close for hour, close in desk.closes.items() if hour >= FIRST_ORIGIN})
    desk.run("reveal", "--due")


def test_a_commit_is_witnessed_if_the_studys_quorum_and_the_readers_catch_up_by_its_deadline(desk, clock, new_witness):
    own, readers = new_witness(), new_witness()
    readers.serve(start_shadow(desk, [own]))
    # The numbers of rows tell which commits were counted.
    for offset, (absent, back, horizons) in enumerate([(own, 5, [2]), (own, 6, [2, 4]), (readers, 6, HORIZONS)]):
        clock.set(offset, minutes=1)
        absent.stop()
        too_short = cosigned(desk, absent, clock.instant)
        desk.commit([forecast(offset, h) for h in horizons], code=4 if absent is own else 0)
        add_anchor(desk, too_short, clock.instant, witnesses=(absent.key,))
        absent.start()
        clock.set(offset, minutes=back)
        desk.run("anchor")
    finish(desk, clock)
    reports = desk.json("score", "trial"), desk.json("score", "trial", "--trust", policy(desk, readers))
    assert [report["models"]["new"]["timing"]["witnessed"] for report in reports] == [1 + 4, 1]


def cosigned(desk, witness, instant):
    """The present checkpoint with a cosignature that the log does not hold yet."""
    note, cosigner = desk.run("checkpoint").stdout, witness.cosigner
    return note + cosign(note.partition("\n\n")[0] + "\n", cosigner.key, cosigner._private, instant).decode()


def test_a_tree_that_ends_just_before_an_entry_proves_nothing_of_it(desk, clock, new_witness, monkeypatch):
    # Each token reads as the instant that it spells.
    monkeypatch.setattr(Trust, "stamped_at", lambda trust, tokens, note: [*map(int, tokens)])
    monkeypatch.setattr("ledger.ingest.trust_files.read_roots", lambda path: ["a root"])
    witness = new_witness()
    start_shadow(desk, [witness], name="earlier")
    witness.stop()
    before_study = cosigned(desk, witness, clock.instant)
    desk.run("study", "register", desk.study_file(phase="shadow"), code=4)
    add_anchor(desk, before_study, clock.instant, witnesses=(witness.key,))
    clock.set(0, minutes=1)
    notes = []
    for horizons in ([2], [4, 8], [16]):
        desk.commit([forecast(0, h) for h in horizons], code=4)
        notes.append(cosigned(desk, witness, clock.instant))
    add_anchor(desk, notes[0], clock.instant, witnesses=(witness.key,))
    add_anchor(desk, notes[1], clock.instant, tokens=(b"%d" % (clock.instant + 9 * MINUTE), b"%d" % clock.instant))
    witness.start()
    finish(desk, clock)
    report = desk.json("score", "trial", "--tsa-roots", desk.file("roots.pem", ""))
    timing = report["models"]["new"]["timing"]
    assert (timing["witnessed"], timing["only_timestamped"], timing["on_the_logs_clock"]) == (1, 2, 1)
    assert "did not cosign its registration" in report["evidence_reasons"][-1]


@pytest.mark.parametrize(("minutes", "in_time"), [(-1, True), (0, False)])
def test_a_registration_is_witnessed_when_its_own_entry_is(desk, clock, new_witness, minutes, in_time):
    witness = new_witness()
    start_shadow(desk, [witness], name="earlier")
    witness.stop()
    desk.run("study", "register", desk.study_file(phase="shadow"), code=4)
    witness.start()
    clock.set(0, minutes)
    desk.run("anchor")
    finish(desk, clock)
    assert any("did not cosign" in reason for reason in desk.json("score", "trial")["evidence_reasons"]) != in_time


def test_a_study_is_scored_from_its_cutoff_and_by_the_logs_times(desk, clock):
    start_shadow(desk)
    clock.set(0, minutes=6)
    desk.commit([forecast(0), forecast(1)], code=4)
    clock.set(47 + max(HORIZONS))
    clock.instant -= 1
    assert "after its cutoff" in desk.refused("score", "trial")
    finish(desk, clock)
    counts = desk.json("score", "trial")["models"]["new"]["counts"]
    assert (counts["scored"], counts["ineligible"]) == (1, 1)


def test_values_that_do_not_open_fail_alone_and_block_the_finding(desk, clock, monkeypatch):
    start_shadow(desk).commit([forecast(0)])
    close = Seal.close
    with monkeypatch.context() as patch:
        patch.setattr(Seal, "close", lambda *args: replace(sealed := close(*args), values=sealed.values[::-1]))
        desk.commit([forecast(1)])
    finish(desk, clock)
    report = desk.json("score", "trial")
    counts = report["models"]["new"]["counts"]
    assert (counts["scored"], counts["failed"]) == (1, 1)
    assert "do not open with the key that the team founder revealed" in report["candidates"]["new"]["reason"]
