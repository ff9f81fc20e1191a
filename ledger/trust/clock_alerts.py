"""Which disagreements between clocks still need attention, and which are history."""

from typing import NamedTuple

from ledger.entries.anchors import Anchor
from ledger.entries.verdicts import Verdict
from ledger.store.replay_state import CLOCK_TOLERANCE, ReplayState
from ledger.times import HOUR
from ledger.wording import counted, listed


class ClockAlerts(NamedTuple):
    attention: tuple[str, ...]
    notes: tuple[str, ...]


def clock_alerts(replay_state: ReplayState, now: int) -> ClockAlerts:
    """Return the messages about clocks that disagree, and about verdicts dated in the future.

    A disagreement needs attention while a clock may still be wrong. After that it stays as a note.
    """
    attention, notes = [], []
    if replay_state.contradictions:
        count = counted(replay_state.contradictions, "cosignature")
        history = f"The log's clock contradicts {count}. First, {replay_state.first_contradiction}."
        if witnesses := [
            key.partition("+")[0] for key in replay_state.cosigned if _still_disagrees(replay_state, key, now)
        ]:
            attention.append(f"{history} Check the log's clock and that of {listed(witnesses)}, which still disagree.")
        else:
            notes.append(history)
    for position in replay_state.positions.get(Verdict.kind, ()):
        if replay_state.times[position] > now + CLOCK_TOLERANCE:
            attention.append(f"The verdict in entry {position} is dated in this machine's future.")
    return ClockAlerts(tuple(attention), tuple(notes))


def _still_disagrees(replay_state: ReplayState, witness: str, now: int) -> bool:
    """Return whether a witness's newest cosignature contradicts the log's clock and is within an hour of now."""
    place, cosigned_at = (each[-1] for each in replay_state.cosigned[witness])
    entry_at, anchor_at = (
        replay_state.times[replay_state.anchored[place] - 1],
        replay_state.times[replay_state.positions[Anchor.kind][place]],
    )
    agrees = entry_at - CLOCK_TOLERANCE <= cosigned_at <= anchor_at + CLOCK_TOLERANCE
    if len(places := replay_state.cosigned[witness][0]) > 1 and entry_at > cosigned_at:
        # A clock that is put right leaves the log's times standing still, and nothing more can be done about it.
        before = replay_state.times[replay_state.positions[Anchor.kind][places[-2]]]
        agrees |= before == anchor_at and now + CLOCK_TOLERANCE < anchor_at
    # Either clock may be the wrong one, so either may show that the cosignature is recent.
    return not agrees and min(abs(now - cosigned_at), abs(now - anchor_at)) <= HOUR
