"""Which disagreements between clocks still need attention, and which are history."""

from typing import NamedTuple

from ledger.kinds.anchors import Anchor
from ledger.kinds.verdicts import Verdict
from ledger.times import HOUR
from ledger.verification.tally import CLOCK_TOLERANCE, Tally
from ledger.wording import counted, listed


class ClockAlerts(NamedTuple):
    attention: tuple[str, ...]
    notes: tuple[str, ...]


def clock_alerts(tally: Tally, now: int) -> ClockAlerts:
    """A contradiction needs attention while a clock may still be wrong. After that it is a note for good."""
    attention, notes = [], []
    if tally.contradictions:
        count = counted(tally.contradictions, "cosignature")
        history = f"The log's clock contradicts {count}. First, {tally.first_contradiction}."
        if witnesses := [key.partition("+")[0] for key in tally.cosigned if _still_disagrees(tally, key, now)]:
            attention.append(f"{history} Check the log's clock and that of {listed(witnesses)}, which still disagree.")
        else:
            notes.append(history)
    for position in tally.positions.get(Verdict.kind, ()):
        if tally.times[position] > now + CLOCK_TOLERANCE:
            attention.append(f"The verdict in entry {position} is dated in this machine's future.")
    return ClockAlerts(tuple(attention), tuple(notes))


def _still_disagrees(tally: Tally, witness: str, now: int) -> bool:
    """Whether a witness's newest cosignature contradicts the log's clock, and was made within an hour of now."""
    place, cosigned_at = (each[-1] for each in tally.cosigned[witness])
    entry_at, anchor_at = tally.times[tally.anchored[place] - 1], tally.times[tally.positions[Anchor.kind][place]]
    agrees = entry_at - CLOCK_TOLERANCE <= cosigned_at <= anchor_at + CLOCK_TOLERANCE
    # Either clock may be the wrong one, so either may show that the cosignature is recent.
    return not agrees and min(abs(now - cosigned_at), abs(now - anchor_at)) <= HOUR
