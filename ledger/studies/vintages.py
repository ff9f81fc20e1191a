"""A study's closes: those that stand, and those that were logged beside them."""

from typing import Literal, NamedTuple

from ledger.kinds.design import Design
from ledger.kinds.outcomes import Closes, Outcomes, Series
from ledger.kinds.studies import STUDIES
from ledger.verification.whole import Verified

Vintage = Literal["first", "latest"]


class Revision(NamedTuple):
    hour: int
    entry: int
    close: float


class Vintages(NamedTuple):
    first: Closes
    revisions: list[Revision]  # every other close, oldest entry first

    def closes(self, vintage: Vintage) -> Closes:
        return self.first if vintage == "first" else self.first | {each.hour: each.close for each in self.revisions}


def read_vintages(verified: Verified, design: Design, size: int) -> Vintages:
    """The first close of an hour stands, unless it joins the span that registration hashed, or is past `size`."""
    state = verified.state
    hours = range(design.history_start, design.keys.last_target + 1)
    registered, hashed_through = STUDIES.require(state, design.name).entry, design.hashed_through
    found = Vintages({}, [])
    for leaf, body in verified.entries(Series(state, design.series).strip.writers(hours.start, len(hours))):
        assert isinstance(body, Outcomes)
        for hour, close in body.by_hour().items():
            if hour not in hours:
                continue
            if hour in found.first or leaf.index >= size or (leaf.index > registered and hour <= hashed_through):
                found.revisions.append(Revision(hour, leaf.index, close))
            else:
                found.first[hour] = close
    return found
