"""The rounds of a running study that should be open by now. A later one that is still sealed is nobody's fault."""

from typing import TYPE_CHECKING

from ledger.entries.design import Design

if TYPE_CHECKING:  # `status` scores nothing, and need not load SciPy
    from ..core.analysis import Analysis

_ROUNDS_TO_OPEN = 3  # deadlines that may pass before a team whose rounds have ended counts as silent


def rounds_to_be_open(design: Design, now: int) -> int:
    """Count the rounds that a look has needed, or that a team has had time to open by its commits or a last reveal."""
    due, rounds = design.schedule.rounds_due(now), len(design.schedule)
    if not design.by_round or not design.is_live:
        return rounds
    looked_at = design.rounds_decided(now)
    if due < min(_ROUNDS_TO_OPEN, rounds):
        return looked_at
    since = now - design.calendar.step if due == rounds else design.schedule.deadline(due - _ROUNDS_TO_OPEN)
    return max(looked_at, design.keys.rounds_ended(since))


def opened_so_far(analysis: "Analysis", now: int) -> "Analysis":
    """Return the analysis of the rounds before the first that any model still rightly keeps sealed."""
    design, to_be_open = analysis.design, rounds_to_be_open(analysis.design, now)
    first = len(design.schedule)
    for each in analysis.standing.values():
        rounds = design.keys.round_of(each.sealed_keys)
        first = int(rounds[rounds >= to_be_open].min(initial=first))
    return analysis.of_first(first)
