"""One study's part of a verified log: all that the scorer may read."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from ledger import times
from ledger.errors import RefusedError
from ledger.kinds.base import Entry
from ledger.kinds.forecasts import Attempts, Forecasts
from ledger.kinds.key_changes import KeyChange
from ledger.kinds.members import member_name
from ledger.kinds.models import MODELS
from ledger.kinds.outcomes import Closes, Outcomes
from ledger.kinds.plans import Plan
from ledger.kinds.reveals import revealed
from ledger.kinds.studies import STUDIES, Design, Study
from ledger.progress import Progress, unwatched
from ledger.sealing import Opened, Seal
from ledger.times import hour_of, show_instant
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Identities, Trust
from ledger.trust.clocks import NEVER, Timeline
from ledger.trust.memory import Memory
from ledger.trust.reader import Checked, check_ledger


class Commit(NamedTuple):
    """One model's part of an entry, with what is known of when it was made."""

    attempts: Attempts  # with plain values
    logged_at: int = 0
    opened: Opened = Opened.YES
    witnessed_at: int = NEVER  # by the study's quorum
    trusted_at: int = 0  # by the quorum of the reader's policy, if that has one
    stamped_at: int = NEVER


class KeyEvent(NamedTuple):
    entry: int
    member: str
    revoked: bool
    by: str


@dataclass(frozen=True)
class History:
    log: VerifierKey
    checkpoint: Checkpoint
    design: Design
    closes: Closes
    commits: dict[str, list[Commit]]  # by model, oldest first
    other_studies: list[Plan]
    teams: dict[str, str] = field(default_factory=dict)  # by model
    registration_witnessed_at: int = NEVER
    key_events: list[KeyEvent] = field(default_factory=list)
    identities: Identities = "unchecked"
    unverified_tokens: int = 0
    clock_contradictions: int = 0

    def without_policy(self) -> "History":
        """As a reader would see it who believed the study's own witnesses."""
        commits = {model: [each._replace(trusted_at=0) for each in mine] for model, mine in self.commits.items()}
        return replace(self, commits=commits)


def read_history(
    path: Path, study: str, trust: Trust, memory: Memory, progress: Progress = unwatched
) -> tuple[History, Checked]:
    """Verify the whole log, keeping what concerns one study from the very bytes that were checked."""
    collector = _Collector(study)
    checked = check_ledger(path, trust, memory, collector.observe, progress)
    verified, evidence = checked.verified, checked.evidence
    state, design = verified.state, Design.of(verified.state, study)
    plan = design.plan
    if plan.is_live and times.now() < plan.cutoff_instant:
        raise RefusedError(f"a shadow study is scored only after its cutoff: {show_instant(plan.cutoff_instant)}")
    witnessed = evidence.by_quorum.get(plan.witness_quorum, Timeline())

    def commits(model: str) -> list[Commit]:
        seal, (_, key) = Seal(verified.log, design, model), revealed(state, design, model) or (0, None)
        found = []
        for position, logged_at, attempts in collector.attempts.pop(model, []):
            plain, opened = seal.open(attempts, key)
            trusted_at = evidence.trusted.first_seen(position) if trust.quorum.threshold else 0
            seen = witnessed.first_seen(position), trusted_at, evidence.stamped.first_seen(position)
            found.append(Commit(plain, logged_at, opened, *seen))
        return found

    history = History(
        log=verified.log,
        checkpoint=verified.checkpoint,
        design=design,
        closes=collector.closes[plan.series],
        commits={model: commits(model) for model in plan.models},
        other_studies=collector.other_studies,
        teams={model: MODELS.require(state, model).owner for model in plan.models},
        registration_witnessed_at=witnessed.first_seen(STUDIES.require(state, study).entry),
        key_events=[
            KeyEvent(position, change.member, not change.new_key, member_name(state, author) or "")
            for position, author, change in collector.key_changes
        ],
        identities=checked.identities,
        unverified_tokens=evidence.tokens - evidence.good_tokens,
        clock_contradictions=evidence.contradictions.count,
    )
    return history, checked


class _Collector:
    def __init__(self, name: str) -> None:
        self._name = name
        self._study: Study | None = None
        self.closes: defaultdict[str, Closes] = defaultdict(dict)
        self.attempts: defaultdict[str, list[tuple[int, int, Attempts]]] = defaultdict(list)
        self.other_studies: list[Plan] = []
        self.key_changes: list[tuple[int, bytes, KeyChange]] = []

    def observe(self, entry: Entry) -> None:
        match entry.body:
            case Forecasts() as forecasts if forecasts.study == self._name:
                for attempts in forecasts.attempts:
                    self.attempts[attempts.model].append((entry.leaf.index, entry.leaf.time, attempts))
            case Outcomes() as outcomes if not self._study or outcomes.series == self._study.plan.series:
                self._add_closes(outcomes)
            case Study() as study if study.plan.name == self._name:
                self._study = study
            case Study() as study:
                self.other_studies.append(study.plan)
            case KeyChange() as change:
                self.key_changes.append((entry.leaf.index, entry.leaf.author, change))

    def _add_closes(self, outcomes: Outcomes) -> None:
        """The first close of an hour stands, and none may join the span that registration hashed."""
        frozen_through = hour_of(self._study.prices_through) if self._study else -1
        closes = self.closes[outcomes.series]
        for hour, close in outcomes.by_hour().items():
            if hour > frozen_through:
                closes.setdefault(hour, close)
