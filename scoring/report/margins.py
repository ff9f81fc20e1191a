"""What each model has committed to a study, and how many more keys a candidate can lose. Nothing here scores."""

import sys
from bisect import bisect_left
from dataclasses import replace
from functools import cache, cached_property
from typing import Literal

import numpy as np
from msgspec import Struct

from ledger.entries.design import Design
from ledger.entries.sealing import Opened
from ledger.entries.verdicts import PATIENCE_HOURS
from ledger.study.batching import deciding_looks
from ledger.study.commits import Commits
from ledger.study.confirmation import evidence_shortfalls, unpassable_gates
from ledger.study.faults import BROKEN, SEALED, runs_of
from ledger.study.history import History, Source
from ledger.study.rows import Column, Flags, Floats, count
from ledger.times import HOUR, show_instant
from ledger.wording import counted

from ..core.attempts import Standing, excusable_failures
from ..core.families import unopened
from ..core.gates import CountGate, Counts
from ..core.methods import method_of
from ..core.observations import Observations

RoundState = Literal["cosigned", "in", "not_cosigned", "partly_in", "failed", "abstained", "missing", "ineligible"]
ROUND_STATES: dict[RoundState, str] = {
    "cosigned": "in and cosigned",
    "in": "in, with no witness",
    "not_cosigned": "in, but not cosigned",
    "partly_in": "only partly in",
    "failed": "failed",
    "abstained": "abstained",
    "missing": "not in",
    "ineligible": "late or otherwise ineligible",
}
COUNTED = ("committed", "failed", "abstained", "missing", "ineligible", "not_due")
_COMMITTED, _MISSING, _NOT_DUE = map(COUNTED.index, ("committed", "missing", "not_due"))
_PLACES = {SEALED: _COMMITTED, BROKEN: _MISSING}
_UNPLANNED = -1
_MOST_GAPS = 100


class ModelRound(Struct, frozen=True, kw_only=True):
    """How one model stands in one round. It is in once every planned key has a forecast that can count."""

    origin: str
    state: RoundState
    keys: int  # that are planned
    keys_in: int


class Margin(Struct, frozen=True, kw_only=True):
    """How many more keys a candidate can lose in the whole study before a gate blocks it."""

    keys_allowed: int  # at the start
    keys_left: int  # negative once it has lost too many
    rounds_left: int  # of the study's largest

    def summary(self) -> str:
        if self.keys_left < 0:
            return f"exceeded by {counted(-self.keys_left, 'key')}"
        if not (self.keys_allowed or self.keys_left):
            return "none, so one lost key can block it"
        rounds = counted(self.rounds_left, "whole round") if self.rounds_left else "less than a round"
        return f"{counted(self.keys_left, 'key')} left of {self.keys_allowed:,}" + (
            f", which is {rounds}" if self.keys_left else ""
        )


class ModelStatus(Struct, frozen=True, kw_only=True):
    """Planned keys by status, where a sealed one is committed. `gaps` are the newest runs of rounds that lost one."""

    model: str
    team: str
    counts: dict[str, int]
    unproven: int  # of those that are committed
    gaps: list[tuple[str, str]]
    last_commit: str | None = None  # by the log's clock, or the witnesses' if that is earlier
    next_round: ModelRound | None = None  # the first whose deadline has not passed
    last_round: ModelRound | None = None  # the newest whose deadline has
    margin: Margin | None = None  # of a candidate in an open live study


class Prospect(Struct, frozen=True, kw_only=True):
    """Whether anything so far rules eligibility out. It says nothing of skill."""

    candidate: str
    can_be_eligible: bool
    reason: str


class StudyProgress:
    """The status of each model's keys by round, at the instant `now`, when `due` rounds are past their deadline."""

    def __init__(self, history: History, due: int, now: int) -> None:
        self.history, self.design, self.due, self.now = history, history.design, due, now
        design, self.planned = self.design, history.design.keys.planned()
        self._is_open = history.life.state == "open" and design.is_live
        self._status: dict[str, Column] = {}
        self._excusable: dict[str, Flags] = {}
        self._unproven: dict[str, Flags] = {}
        self._commits: dict[str, Commits] = {}
        self._is_shut: dict[str, Flags] = {}
        self._counts = cache(self._count)
        # What the last look did not see opened is lost, even if it is opened later.
        is_closed = design.by_round and history.as_of >= design.cutoff + PATIENCE_HOURS * HOUR
        for model, logged in (history.at_look(len(design.schedule)) if is_closed else history).commits.items():
            commits = self._commits[model] = _as_expected(logged, is_closed=is_closed)
            standing = Standing.of(commits, design)
            self._excusable[model] = excusable_failures(history, standing)
            places = [_PLACES.get(fault, COUNTED.index(fault.status)) for fault in standing.faults]
            self._is_shut[model] = np.zeros(design.keys.shape, bool)
            self._is_shut[model].ravel()[standing.rows.keys] = standing.first_fault == standing.faults.index(BROKEN)
            status, unproven = np.full(design.keys.shape, _NOT_DUE, np.int8), np.zeros(design.keys.shape, bool)
            status[:due] = _MISSING
            status.ravel()[standing.rows.keys] = np.array([*places, _COMMITTED], np.int8)[standing.first_fault]
            status[~self.planned] = _UNPLANNED
            unproven.ravel()[standing.rows.keys] = design.is_live and standing.unproven
            self._status[model], self._unproven[model] = status, unproven & (status == _COMMITTED)

    def model_status(self, model: str) -> ModelStatus:
        design, commits = self.design, self.history.commits[model]
        lost = np.flatnonzero(self._lost(model).any(axis=1))
        starts, lengths = runs_of(lost)
        runs = design.schedule.origin(lost[np.column_stack([starts, starts + lengths - 1])[-_MOST_GAPS:]])
        counts = [count(self._status[model] == place) for place in range(len(COUNTED))]
        return ModelStatus(
            model=model,
            team=self.history.teams[model],
            counts=dict(zip(COUNTED, counts, strict=True)),
            unproven=count(self._unproven[model][: self.due]),
            gaps=[(design.calendar.show(first), design.calendar.show(last)) for first, last in runs.tolist()],
            last_commit=show_instant(int(min(commits.logged_at[-1], commits.witnessed_at[-1]))) if commits else None,
            next_round=self._round(model, self.due),
            last_round=self._round(model, self.due - 1),
            margin=self._margin(model) if self._is_open and model in design.candidates else None,
        )

    def _round(self, model: str, round_: int) -> ModelRound | None:
        design = self.design
        if not (self._is_open and 0 <= round_ < len(design.schedule)):
            return None
        status = self._status[model][round_, self.planned[round_]]
        keys_in, is_absent = int((status == _COMMITTED).sum()), np.isin(status, (_MISSING, _NOT_DUE))
        state: RoundState = "partly_in" if keys_in else "missing"
        if worst := status[~is_absent].max(initial=_COMMITTED):
            state = COUNTED[worst]  # type: ignore[assignment]
        elif keys_in == len(status):
            state = "in" if not design.quorum.threshold else "cosigned"
            if design.quorum.threshold and self._unproven[model][round_].any():
                state = "not_cosigned"
        origin = design.calendar.show(design.schedule.origin(round_))
        return ModelRound(origin=origin, state=state, keys=len(status), keys_in=keys_in)

    def _lost(self, model: str) -> Flags:
        """Flag the keys that are past their deadline with no usable forecast. A baseline has no such key."""
        status = self._status.get(model, np.zeros(self.planned.shape, np.int8))
        return np.asarray(status[: self.due] > _COMMITTED)

    @cached_property
    def _largest_round(self) -> int:
        return int(self.planned.sum(axis=1).max())

    @cached_property
    def _without_outcome(self) -> Flags:
        return self._overdue(self.history.outcomes.grid(self.design))

    def outcomes_skipped(self) -> int:
        """Count the keys whose outcome is overdue, though the oracle has gone on to later values."""
        if not self._without_outcome.any():
            return 0
        grid = self.history.outcomes.grid(self.design)
        newest = np.flatnonzero(~np.isnan(grid).all(axis=1)).max(initial=0)
        return count(self._overdue(grid, newest))

    def _overdue(self, grid: Floats, last_row: int = sys.maxsize) -> Flags:
        """Flag the keys that are past their deadline, and whose outcome is overdue in these rows of values."""
        design = self.design
        observed = Observations.of(grid, design)
        targets = observed.origins[:, None] + np.tile(observed.horizons, len(design.keys.series))
        is_overdue = targets <= min(last_overdue(design, self.now) - design.history_start, last_row)
        return np.asarray(self.planned & is_overdue & np.isnan(observed.outcomes))[: self.due]

    def _count(self, candidate: str, rounds: int) -> list[Counts]:
        """Return what the gates would count in the first so many rounds, if no more keys were lost.

        The first counts hold if every overdue outcome still comes, and the second if none does.
        """
        design, keys, due = self.design, max(count(self.planned[:rounds]), 1), min(rounds, self.due)
        gaps, models = self._without_outcome[:due], (candidate, design.champion)
        lost, none = [self._lost(model)[:due] for model in models], np.zeros_like(gaps)
        # Without witnesses nothing is proven, and the evidence is exploratory whatever is lost.
        unproven = [self._unproven.get(model, none)[:due] if design.quorum.threshold else none for model in models]
        flags = {
            "champion_shut": self._is_shut.get(design.champion, none)[:due],
            "excusable": self._excusable[candidate][:due],
        }
        commits = self._commits[candidate]
        has_shut = any(Opened.BROKEN in self._commits[model].opened for model in models if model in self._commits)
        shut = {
            "unopened": [*unopened(self.history, candidate).values()].count(Opened.BROKEN) if has_shut else 0,
            "lost_secrets": commits.count_secrets(commits.opened == Opened.BROKEN, rounds),
        }
        return [Counts.of_keys(design, keys, lost, unproven, x, **flags)._replace(**shut) for x in (none, gaps)]

    def _failed(self, counts: Counts) -> dict[str, CountGate]:
        return method_of(self.design).failed_counts(self.design, counts)

    def _keys_left(self, counts: Counts) -> int:
        """Return the most keys that a candidate could lose beyond these counts, by asking the method's gates."""

        def failed(more: int) -> set[str]:
            beyond, unusable = counts.unscored_beyond_champion + more, counts.unusable + more
            return {*self._failed(counts._replace(unscored_beyond_champion=beyond, unusable=unusable))}

        tried, anyway = range(-counts.keys, counts.keys + 1), failed(-counts.keys)
        return tried.start + bisect_left(tried, True, key=lambda more: failed(more) > anyway) - 1

    def _margin(self, candidate: str) -> Margin:
        counts = self._counts(candidate, len(self.design.schedule))
        left = min(map(self._keys_left, counts))
        rounds = max(left, 0) // max(self._largest_round, 1)
        return Margin(keys_allowed=self._keys_left(Counts(counts[0].keys)), keys_left=left, rounds_left=rounds)

    def outcomes_blocking(self, source: Source | None = None) -> int:
        """Count the keys whose outcome is overdue, if they alone would block every candidate. Otherwise return 0.

        The outcomes are the study's own, or those of a second source.
        """
        absent = int((self._overdue(source.grid) if source else self._without_outcome).sum())
        return absent if self._failed(Counts(max(count(self.planned), 1), without_outcome=absent)) else 0

    def lacks_second_source(self, model: str) -> bool:
        """Return whether a candidate's own team supplies the outcomes, and no second source is keeping up."""
        history = self.history
        is_own = self._is_open and model in self.design.candidates and history.teams[model] == history.oracle
        return is_own and all(map(self.outcomes_blocking, history.second_sources))

    def prospect(self, candidate: str) -> Prospect:
        design = self.design
        shortfalls = evidence_shortfalls(self.history, has_begun=self.now >= design.schedule.start)
        obstacles = [*(shortfall() for shortfall in shortfalls), *unpassable_gates(design)]
        reason = "It needs a second source." if self.lacks_second_source(candidate) else "Nothing so far rules it out."
        # A look that has passed may have decided it, whatever it has lost since.
        looks = [len(design.schedule), *(rounds for rounds in early_looks(design) if rounds <= self.due)]
        possible = [each for rounds in looks for each in self._counts(candidate, rounds)] if design.is_live else []
        if possible and all(map(self._failed, possible)):
            failed = self._failed(counts := possible[0])
            if gate := failed.pop("usable_keys", None):
                obstacles.append(
                    f"{counts.unusable:,} of its {counts.keys:,} keys are lost or unproven, over {gate.threshold:.0%}."
                )
            if failed.pop("failure_rate", None):
                lost = f"It has lost {counted(counts.unscored_beyond_champion, 'key')} more than the champion"
                reason = f"{lost}, and is blocked unless that evens out."
                if design.champion not in design.models or self.due == len(design.schedule):
                    obstacles.append(f"{lost}.")
            if failed.pop("secrets_kept", None):
                obstacles.append(f"It has lost {counts.lost_secrets} sealing secrets.")
            obstacles += [f"It cannot pass the gate {name}." for name in failed]
        return Prospect(candidate=candidate, can_be_eligible=not obstacles, reason=(*obstacles, reason)[0])


def _as_expected(commits: Commits, *, is_closed: bool) -> Commits:
    """Return the commits with each that is sealed for good as one that does not open. A replaced secret is lost."""
    is_lost = (commits.opened == Opened.SEALED) & (is_closed | ~commits.use_the_last_secret)
    return replace(commits, opened=np.where(is_lost, np.int8(Opened.BROKEN), commits.opened))


def early_looks(design: Design) -> tuple[int, ...]:
    """Return the rounds of each look that can decide before the cutoff."""
    return deciding_looks(design)[:-1] if design.looks[1:] else ()


def last_overdue(design: Design, now: int) -> int:
    """Return the last tick that a study needs, and whose value is over one step late."""
    return min(design.calendar.ended_by(now - design.calendar.step - 1), design.keys.last_target)
