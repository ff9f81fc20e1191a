"""What has happened to each study, from its registration to its reviews."""

from typing import Any, Literal
from weakref import WeakKeyDictionary

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from ledger.entries.design import Design
from ledger.entries.replacements import REPLACEMENTS, replacements_in_force
from ledger.entries.rulings import LOOKS, WITHDRAWALS
from ledger.entries.state import Record
from ledger.entries.studies import STUDIES, all_designs, design_of
from ledger.entries.verdicts import REVIEWS, VERDICTS, Decision, EvidenceLevel, Result, Verdict
from ledger.store.replay import VerifiedLog
from ledger.times import show_instant
from ledger.wording import counted, listed, show_phase


class Event(Struct, frozen=True, kw_only=True):
    """Something that a member logged about a study. `time` is by the log's own clock."""

    entry: int
    time: str
    by: str


class Departure(Event, frozen=True, kw_only=True):
    reason: str


class NewWitnesses(Departure, frozen=True, kw_only=True):
    """A replacement of a study's witnesses. It has `taken_effect` once the quorum before it has cosigned it."""

    witnesses: tuple[str, ...]
    quorum: int
    taken_effect: bool

    def summary(self) -> str:
        change = f"{self.quorum} of {listed(key.partition('+')[0] for key in self.witnesses)}"
        return change if self.taken_effect else f"{change}, once the quorum before has cosigned this"


class Publication(Event, frozen=True, kw_only=True):
    """A verdict as its referee logged it, on the first `size` entries."""

    size: int
    evidence: EvidenceLevel
    results: tuple[Result, ...]


class Reviewed(Event, frozen=True, kw_only=True):
    candidate: str
    decision: Decision
    reason: str


class Life(Struct, frozen=True, kw_only=True):
    name: str
    phase: str
    state: Literal["open", "withdrawn", "published"]
    protocol_version: str
    series: str
    first_origin: str
    last_origin: str
    champion: str
    candidates: tuple[str, ...]
    registration: Event
    looks: tuple[Departure, ...] = ()
    replacements: tuple[NewWitnesses, ...] = ()
    withdrawal: Departure | None = None
    verdict: Publication | None = None
    reviews: tuple[Reviewed, ...] = ()

    def published_in(self, entry: int, instant: int, verdict: Verdict) -> "Life":
        """Return this life with a verdict added. If it already has one, the earlier stands."""
        event = {"entry": entry, "time": show_instant(instant), "by": self.registration.by}
        publication = convert(event | asdict(verdict), Publication)
        return replace(self, state="withdrawn" if self.withdrawal else "published", verdict=self.verdict or publication)

    def summary(self) -> str:
        parts = [show_phase(self.phase)]
        if self.looks:
            parts.append(counted(len(self.looks), "interim look"))
        if self.replacements:
            parts.append(counted(len(self.replacements), "change of witnesses", "changes of witnesses"))
        if self.withdrawal:
            parts.append("withdrawn")
        if self.verdict:
            results = listed(f"{each.candidate} {each.disposition}" for each in self.verdict.results)
            parts.append(f"published as {self.verdict.evidence}: {results}")
        if self.state == "open":
            parts.append("no verdict")
        return listed(parts)


_LIVES: WeakKeyDictionary[VerifiedLog, dict[str, Life]] = WeakKeyDictionary()


def lives_of(verified: VerifiedLog) -> dict[str, Life]:
    """Return every study's life by name, in the order of registration."""
    if verified not in _LIVES:
        _LIVES[verified] = {design.name: life_of(verified, design.name) for design in all_designs(verified.state)}
    return _LIVES[verified]


def life_of(verified: VerifiedLog, name: str) -> Life:
    """Return what has happened to one study. Raises NotFoundError if there is no such study."""

    def facts(record: Record[Any], *fields: str) -> dict[str, Any]:
        event = {
            "entry": record.entry,
            "time": show_instant(verified.replay_state.times[record.entry]),
            "by": record.owner,
        }
        return event | {field: getattr(record.body, field) for field in fields}

    state = verified.state
    design, withdrawal, verdict = design_of(state, name), WITHDRAWALS.get(state, name), VERDICTS.get(state, name)
    in_force = replacements_in_force(state, design)
    return Life(
        **outline(design),
        state="withdrawn" if withdrawal else "published" if verdict else "open",
        protocol_version=design.protocol_version,
        registration=Event(**facts(STUDIES.require(state, name))),
        looks=tuple(Departure(**facts(look, "reason")) for look in LOOKS.run(state, name)),
        replacements=tuple(
            NewWitnesses(**facts(each, "reason", "witnesses", "quorum"), taken_effect=each in in_force)
            for each in REPLACEMENTS.run(state, name)
        ),
        withdrawal=Departure(**facts(withdrawal, "reason")) if withdrawal else None,
        verdict=Publication(**facts(verdict, "size", "evidence", "results")) if verdict else None,
        reviews=tuple(Reviewed(**facts(each, "candidate", "decision", "reason")) for each in REVIEWS.run(state, name)),
    )


def outline(design: Design) -> dict[str, Any]:
    """Return a study's name, phase, series, models, and first and last origins, by the field names of `Life`."""
    origins = design.schedule.origins
    dates = {"first_origin": design.calendar.show(origins[0]), "last_origin": design.calendar.show(origins[-1])}
    return (
        dates
        | {field: getattr(design, field) for field in ("name", "phase", "champion", "candidates")}
        | {"series": design.dataset}
    )
