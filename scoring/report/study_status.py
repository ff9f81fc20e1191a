"""Where each study stands, and who should act. Nothing here compares a forecast with an outcome."""

from collections.abc import Collection, Iterator
from typing import Literal

import numpy as np
from msgspec import Struct

from ledger.entries.design import Design
from ledger.entries.models import MODELS
from ledger.entries.sealing import still_sealed
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.entries.verdicts import PATIENCE_HOURS, awaited
from ledger.study.batching import deciding_looks
from ledger.study.confirmation import evidence_shortfalls, unpassable_gates
from ledger.study.faults import SEALED
from ledger.study.history import History, read_history
from ledger.study.life import Life
from ledger.study.rows import Column, Flags
from ledger.times import HOUR, SECOND, show_instant
from ledger.trust.evidence import NEVER
from ledger.trust.reader import TrustedLog
from ledger.wording import counted, listed, quoted

from ..core.attempts import Standing
from ..core.gates import Counts
from ..core.methods import method_of

Stage = Literal["open", "registered", "running", "closing", "awaiting", "ready", "withdrawn", "published"]
STAGES: dict[Stage, str] = {
    "open": "open for forecasts",
    "registered": "before its first origin",
    "running": "running",
    "closing": "past its last deadline, before its cutoff",
    "awaiting": "awaiting reveals or outcomes",
    "ready": "ready to publish",
    "withdrawn": "withdrawn",
    "published": "published",
}
BEFORE_LAST_DEADLINE = ("registered", "running")
COUNTED = ("committed", "failed", "abstained", "missing", "ineligible", "not_due")
_COMMITTED, _MISSING, _NOT_DUE = map(COUNTED.index, ("committed", "missing", "not_due"))
_UNPLANNED = -1
_MOST_GAPS, _MOST_NAMED = 100, 5


class ModelStatus(Struct, frozen=True, kw_only=True):
    """Planned keys by status, where a sealed one is committed. `gaps` are the newest runs of rounds that lost one."""

    model: str
    team: str
    counts: dict[str, int]
    unproven: int
    gaps: list[tuple[str, str]]


class Prospect(Struct, frozen=True, kw_only=True):
    """Whether anything so far rules eligibility out. It says nothing of skill."""

    candidate: str
    can_be_eligible: bool
    reason: str


class OpenRound(Struct, frozen=True, kw_only=True):
    """The first round whose deadline has not passed."""

    origin: str
    keys: int  # that are planned
    seconds_left: int


class StudyStatus(Struct, frozen=True, kw_only=True):
    name: str
    phase: str
    stage: Stage
    series: str
    origins: int
    origins_due: int
    next_deadline: str | None
    cutoff: str | None
    reveals_due: list[str]
    series_count: int = 1
    next_look: str | None = None  # when the next planned look before the cutoff can decide
    looks_passed: int = 0
    next_round: OpenRound | None = None
    models: list[ModelStatus] = []
    prospects: list[Prospect] = []
    attention: list[str] = []


def study_status(trusted: TrustedLog, life: Life, now: int, only: Collection[str], *, in_full: bool) -> StudyStatus:
    """Return a study's status at the instant `now`. If `only` names models, just their troubles need attention.

    The forecasts of a published or withdrawn study are counted only if `in_full` is set.
    """
    state = trusted.verified.state
    design = design_of(state, life.name)
    schedule, stage = design.schedule, _stage(state, design, life, now)
    due = schedule.rounds_due(now) if design.is_live else len(schedule)
    is_open, looks = stage not in ("open", "withdrawn", "published"), [*map(design.look_time, _early_looks(design))]
    # Between looks, a team's next commit opens what has ended.
    decided = design.rounds_decided(now) if is_open else 0
    found = StudyStatus(
        name=life.name,
        phase=life.phase,
        stage=stage,
        series=design.dataset,
        origins=len(schedule),
        origins_due=due,
        next_deadline=show_instant(schedule.deadline(due)) if stage in BEFORE_LAST_DEADLINE else None,
        cutoff=show_instant(design.cutoff) if design.is_live else None,
        reveals_due=still_sealed(state, design, decided),
        series_count=len(design.keys.series),
        next_look=next((show_instant(at) for at in looks if is_open and at > now), None),
        next_round=_open_round(design, due, now) if stage in BEFORE_LAST_DEADLINE else None,
        looks_passed=sum(at <= now for at in looks),
    )
    if life.state != "open" and not in_full:
        return found
    keys = _Keys(read_history(trusted, life.name), due, now)
    found.models.extend(map(keys.model_status, design.models))
    if life.state == "open":
        found.prospects.extend(map(keys.prospect, design.candidates))
    if life.state == "open" and design.is_live:
        mine = [model for model in design.models if not only or model in only]
        alerts = [*_model_alerts(found, keys, mine, state), *([] if only else _referee_alerts(found, keys, state))]
        found.attention.extend(f"{life.name}: {text}" for text in alerts if mine)
    return found


def _early_looks(design: Design) -> tuple[int, ...]:
    return deciding_looks(design)[:-1] if design.looks[1:] else ()


def _open_round(design: Design, round_: int, now: int) -> OpenRound:
    return OpenRound(
        origin=design.calendar.show(design.schedule.origin(round_)),
        keys=int(design.keys.planned(range(round_, round_ + 1)).sum()),
        seconds_left=(design.schedule.deadline(round_) - now) // SECOND,
    )


def last_overdue(design: Design, now: int) -> int:
    """Return the last tick that a study needs, and whose value is over one step late."""
    return min(design.calendar.ended_by(now - design.calendar.step - 1), design.keys.last_target)


def _stage(state: State, design: Design, life: Life, now: int) -> Stage:
    if life.state != "open" or not design.is_live:
        return life.state
    if now < design.schedule.start:
        return "registered"
    if now < design.cutoff:
        return "running" if now <= design.schedule.last_deadline else "closing"
    is_patient = now < design.cutoff + PATIENCE_HOURS * HOUR
    return "awaiting" if is_patient and any(awaited(state, design)) else "ready"


class _Keys:
    """The status of each model's keys by round, when `due` rounds are past their deadline."""

    def __init__(self, history: History, due: int, now: int) -> None:
        self.history, self.design, self.due, self.now = history, history.design, due, now
        self.status: dict[str, Column] = {}
        self.unproven: dict[str, Flags] = {}
        shape, self.planned = self.design.keys.shape, self.design.keys.planned()
        for model, commits in history.commits.items():
            standing = Standing.of(commits, history.design)
            places = [_COMMITTED if fault == SEALED else COUNTED.index(fault.status) for fault in standing.faults]
            self.status[model], self.unproven[model] = np.full(shape, _NOT_DUE, np.int8), np.zeros(shape, bool)
            self.status[model][:due] = _MISSING
            self.status[model].flat[standing.rows.keys] = np.array([*places, _COMMITTED])[standing.first_fault]
            self.unproven[model].flat[standing.rows.keys] = standing.unproven & self.design.is_live
            self.unproven[model][due:] = False
            self.status[model][~self.planned], self.unproven[model][~self.planned] = _UNPLANNED, False

    def lost(self, model: str) -> Flags:
        """Flag the keys that are past their deadline with no usable forecast. A baseline has no such key."""
        status = self.status.get(model, np.zeros_like(self.status[self.design.candidates[0]]))
        return np.asarray(status[: self.due] > _COMMITTED)

    def model_status(self, model: str) -> ModelStatus:
        edges = np.flatnonzero(np.diff(self.lost(model).any(axis=1), prepend=False, append=False))
        edges[1::2] -= 1  # the last round of each run
        runs = self.design.schedule.origin(edges.reshape(-1, 2)[-_MOST_GAPS:])
        show = self.design.calendar.show
        return ModelStatus(
            model=model,
            team=self.history.teams[model],
            counts=dict(
                zip(
                    COUNTED, np.bincount(self.status[model][self.planned], minlength=len(COUNTED)).tolist(), strict=True
                )
            ),
            unproven=int(self.unproven[model].sum()),
            gaps=[(show(first), show(last)) for first, last in runs.tolist()],
        )

    def _counts(self, candidate: str, rounds: int) -> Counts:
        """Return what the gates would count in the first so many rounds, if no more keys were lost."""
        models, keys = (candidate, self.design.champion), int(self.planned[:rounds].sum())
        lost = [self.lost(model)[:rounds] for model in models]
        unproven = [self.unproven.get(model, self.unproven[candidate] & False)[: len(lost[0])] for model in models]
        if not self.design.by_round:
            return Counts.of_keys(keys, lost[0], lost[1], unproven[0] | unproven[1])
        ours, champions = (int((one | other).sum()) for one, other in zip(lost, unproven, strict=True))
        return Counts(keys, unscored_beyond_champion=ours - champions, unusable=ours, unproven=int(unproven[0].sum()))

    def prospect(self, candidate: str) -> Prospect:
        design = self.design
        # A look that has passed may have decided it, whatever it has lost since.
        looks = [rounds for rounds in _early_looks(design) if rounds <= self.due]
        *earlier, counts = (self._counts(candidate, rounds) for rounds in (*looks, len(design.schedule)))
        counts = next((each for each in earlier if not method_of(design).failed_counts(design, each)), counts)
        failed = method_of(design).failed_counts(design, counts) if design.is_live else {}
        shortfalls = evidence_shortfalls(self.history, has_begun=self.now >= design.schedule.start)
        obstacles = [*(shortfall() for shortfall in shortfalls), *unpassable_gates(design)]
        if gate := failed.pop("usable_keys", None):
            obstacles.append(
                f"{counts.unusable:,} of its {counts.keys:,} keys are lost or unproven, over {gate.threshold:.0%}."
            )
        reason = "Nothing so far rules it out."
        if failed.pop("failure_rate", None):
            lost = f"It has lost {counted(counts.unscored_beyond_champion, 'key')} more than the champion"
            reason = f"{lost}, and is blocked unless that evens out."
            if design.champion not in design.models or self.due == len(design.schedule):
                obstacles.append(f"{lost}.")
        obstacles += [f"It cannot pass the gate {name}." for name in failed]
        return Prospect(candidate=candidate, can_be_eligible=not obstacles, reason=(*obstacles, reason)[0])


def _model_alerts(found: StudyStatus, keys: _Keys, models: list[str], state: State) -> Iterator[str]:
    """Yield what each model's team should act on. A lost key is reported for one round, so that its job gets mended."""
    schedule, newest = keys.design.schedule, keys.due - 1
    is_recent = keys.due and (keys.due < len(schedule) or keys.now <= schedule.last_deadline + schedule.calendar.step)
    for model in models if is_recent else ():
        origin, status = schedule.calendar.show(schedule.origin(newest)), keys.status[model][newest]
        if (lost := status > _COMMITTED).any():
            share = f", in {lost.sum():,} of {keys.planned[newest].sum():,} keys" if keys.design.by_round else ""
            yield f"{model} is {COUNTED[status.max()]} at the newest origin, {origin}{share}."
        elif keys.design.quorum.threshold and keys.unproven[model][newest].any():
            yield f"the forecast of {model} for {origin} was not cosigned by its deadline."
    for model in (model for model in found.reveals_due if model in models):
        yield f"{model} is still sealed. {MODELS.require(state, model).owner} should run `ledger reveal --due`."


def _referee_alerts(found: StudyStatus, keys: _Keys, state: State) -> Iterator[str]:
    if found.stage == "registered" and keys.design.quorum.threshold and keys.history.registration_witnessed_at == NEVER:
        yield "its registration lacks its quorum. Run `ledger anchor` before the first origin."
    # A candidate that is ruled out stays so. Once all are, suggest a new study, unless the referee chose exploratory
    # evidence.
    is_meant = keys.design.exploratory or keys.history.life.looks
    is_hopeless = not any(each.can_be_eligible for each in found.prospects)
    if found.stage in BEFORE_LAST_DEADLINE and is_hopeless and not is_meant:
        reasons = " ".join(f"{each.candidate} can no longer be eligible. {each.reason}" for each in found.prospects)
        yield f"{reasons} No candidate is left, so consider `ledger study withdraw {found.name}` and a new study."
    if found.stage in ("running", "closing") and (quiet := _quiet_series(keys)):
        names = listed(map(quoted, quiet[:_MOST_NAMED])) + (" and more" if quiet[_MOST_NAMED:] else "")
        yield f"the outcomes of {len(quiet):,} of its {found.series_count:,} series have stopped: {names}."
    if found.stage == "awaiting" and not found.reveals_due:
        yield f"it awaits {next(awaited(state, keys.design))}."
    if found.stage == "ready":
        yield f"it is ready. {keys.history.life.registration.by} should run `ledger score {found.name} --publish`."


def _quiet_series(keys: _Keys) -> list[str]:
    """Return the series that are still being forecast, and lack an overdue value that others have."""
    design = keys.design
    if not design.keys.series[1:] or (row := last_overdue(design, keys.now) - design.history_start) < 0:
        return []
    has_value = ~np.isnan(keys.history.outcomes.grid(design, "latest")[row:]).all(axis=0)
    is_forecast = keys.planned[max(keys.due - 1, 0)].reshape(design.keys.cube[1:]).any(axis=1)
    return [design.keys.series[place] for place in np.flatnonzero(is_forecast & ~has_value & has_value.any())]
