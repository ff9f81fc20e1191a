"""The outside evidence that an entry should have, and by when."""

from collections.abc import Sized
from dataclasses import dataclass

from ledger.kinds.base import Body
from ledger.kinds.design import Design
from ledger.kinds.forecasts import Forecasts
from ledger.kinds.state import State
from ledger.kinds.studies import Study, design_of
from ledger.times import hour_of, show_duration
from ledger.tlog.policy import Cosigned, Quorum


@dataclass(frozen=True)
class Need:
    quorum: Quorum
    tokens: int = 0
    by: int | None = None  # the last instant at which it still proves what the entry is for

    def __bool__(self) -> bool:
        return bool(self.quorum.threshold or self.tokens)

    def is_met(self, cosigned: Cosigned, tokens: Sized) -> bool:
        return self.quorum.met_at(cosigned) is not None and len(tokens) >= self.tokens

    def lack(self, position: int) -> str:
        witnesses = f"its quorum of {self.quorum.threshold} of {len(self.quorum.members)} witnesses"
        return f"Entry {position} is logged, but lacks {'a timestamp' if self.tokens else witnesses}."

    def lateness(self, position: int, met_at: int) -> list[str]:
        if self.by is None or met_at <= self.by:
            return []
        return [
            f"Entry {position} was cosigned {show_duration(met_at - self.by)} too late to count as proven. If the "
            "delay was not real, check the log's clock and the witnesses'."
        ]


def need_of_study(state: State, body: Body, logged_at: int) -> Need:
    """What a shadow study asks of its own registration, or of those forecasts in an entry that were on time."""
    if isinstance(body, Study) and body.plan.quorum:
        design = body.design(state)  # a client's view of the state may be from before this entry
        return Need(design.quorum, by=design.schedule.start - 1)
    if isinstance(body, Forecasts) and (design := design_of(state, body.study)).quorum.threshold:
        return Need(design.quorum, by=_next_deadline(body, design, logged_at))
    return Need(Quorum())


def _next_deadline(forecasts: Forecasts, design: Design, logged_at: int) -> int | None:
    keys, schedule, on_time = design.keys, design.schedule, []
    first_open = keys.first_of(schedule.origin(schedule.rounds_due(logged_at)))
    for attempts in forecasts.attempts:
        first = keys.first_of(hour_of(attempts.first_origin))
        if (place := attempts.marks.find("v", max(first_open - first, 0))) >= 0:
            on_time.append(first + place)
    return keys.deadline_of(min(on_time)) if on_time else None
