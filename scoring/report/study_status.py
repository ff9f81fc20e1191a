"""Where each study stands, and who should act. Nothing here compares a forecast with an outcome."""

from collections.abc import Collection
from typing import Literal

from msgspec import Struct

from ledger.client.own_secrets import OwnSecrets
from ledger.entries.design import Design
from ledger.entries.sealing import still_sealed
from ledger.entries.state import State
from ledger.entries.studies import design_of
from ledger.entries.verdicts import PATIENCE_HOURS, awaited
from ledger.study.history import History
from ledger.study.life import Life
from ledger.times import HOUR, SECOND, show_instant

from .margins import ModelStatus, Prospect, StudyProgress, early_looks
from .troubles import BEFORE_LAST_DEADLINE, StudyTroubles, Trouble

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
    troubles: list[Trouble] = []  # its own, and those of the feed, witnesses and clocks on which it rests
    attention: list[str] = []  # the texts of those on which someone can act

    def put_first(self, troubles: Collection[Trouble]) -> None:
        self.troubles[:0] = troubles
        self.attention[:0] = [each.text for each in troubles if each.can_act]


def study_status(
    state: State, life: Life, history: History | None, now: int, only: Collection[str], secrets: OwnSecrets | None
) -> StudyStatus:
    """Return a study's status at the instant `now`. If `only` names models, it lists just their troubles.

    Its forecasts are counted only if its `history` is given.
    """
    design = design_of(state, life.name)
    schedule, stage = design.schedule, _stage(state, design, life, now)
    due = schedule.rounds_due(now) if design.is_live else len(schedule)
    is_open, looks = stage not in ("open", "withdrawn", "published"), [*map(design.look_time, early_looks(design))]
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
    if not history:
        return found
    progress = StudyProgress(history, due, now)
    found.models.extend(map(progress.model_status, design.models))
    if life.state == "open":
        found.prospects.extend(map(progress.prospect, design.candidates))
    mine = [each for each in found.models if not only or each.model in only]
    if life.state == "open" and design.is_live and mine:
        troubles = StudyTroubles(found, progress, state, secrets)
        found.put_first([*troubles.of_everyone(), *(trouble for each in mine for trouble in troubles.of_model(each))])
        found.put_first([] if only else [*troubles.of_referee()])
    return found


def _open_round(design: Design, round_: int, now: int) -> OpenRound:
    return OpenRound(
        origin=design.calendar.show(design.schedule.origin(round_)),
        keys=int(design.keys.planned(range(round_, round_ + 1)).sum()),
        seconds_left=(design.schedule.deadline(round_) - now) // SECOND,
    )


def _stage(state: State, design: Design, life: Life, now: int) -> Stage:
    if life.state != "open" or not design.is_live:
        return life.state
    if now < design.schedule.start:
        return "registered"
    if now < design.cutoff:
        return "running" if now <= design.schedule.last_deadline else "closing"
    is_patient = now < design.cutoff + PATIENCE_HOURS * HOUR
    return "awaiting" if is_patient and any(awaited(state, design)) else "ready"
