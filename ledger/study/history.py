"""One study's part of a verified log: all that the scorer may read."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ledger import times
from ledger.entries.datasets import DATASETS
from ledger.entries.design import Design
from ledger.entries.forecasts import Attempts, Forecasts, commit_positions
from ledger.entries.members import KeyChange, member_name
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES
from ledger.entries.protocols import PROTOCOLS
from ledger.entries.sealing import Opened, Seal, revealed
from ledger.entries.studies import STUDIES, AnyStudy, design_of
from ledger.store.replay import VerifiedLog
from ledger.study.life import Life, lives_of
from ledger.study.outcomes import Settled, Vintages, read_outcomes
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Identities
from ledger.trust.evidence import NEVER
from ledger.trust.reader import TrustedLog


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
    registration: AnyStudy
    outcomes: Vintages | Settled
    commits: dict[str, list[Commit]]  # by model, oldest first
    life: Life
    other_studies: list[Life] = field(default_factory=list)
    protocol: dict[str, Any] = field(default_factory=dict)
    teams: dict[str, str] = field(default_factory=dict)  # by model
    registration_witnessed_at: int = NEVER
    key_events: list[KeyEvent] = field(default_factory=list)
    identities: Identities = "unchecked"
    verified_tokens: int = 0
    unverified_tokens: int = 0
    clock_contradictions: int = 0
    size: int = 0  # of the prefix that counts
    as_of: int = NEVER  # the time of its verdict, or else of this reading, which says which looks have come
    oracle: str = ""  # the member who supplied the outcomes


def read_history(trusted: TrustedLog, study: str, size: int | None = None) -> History:
    """Return a study's history from the first `size` entries. Raises NotFoundError if there is no such study.

    By default those are the entries that the study's verdict read, or all if it has none.
    """
    verified, evidence = trusted.verified, trusted.evidence
    state, design = verified.state, design_of(verified.state, study)
    life = lives_of(trusted.verified)[study]
    size = size or (life.verdict.size if life.verdict else verified.checkpoint.size)
    witnessed = evidence.by(design.quorum)
    return History(
        log=verified.log,
        checkpoint=verified.checkpoint,
        design=design,
        registration=STUDIES.require(state, study).body,
        outcomes=read_outcomes(verified, design, size),
        commits=_commits(trusted, design, size),
        life=life,
        other_studies=[other for other in lives_of(trusted.verified).values() if other is not life],
        protocol=PROTOCOLS.require(state, design.protocol_sha256).body.parsed,
        teams={model: MODELS.require(state, model).owner for model in design.models},
        registration_witnessed_at=int(witnessed.first_seen([life.registration.entry], size)[0]),
        key_events=_key_events(verified),
        identities=trusted.identities,
        verified_tokens=evidence.good_tokens,
        unverified_tokens=evidence.tokens - evidence.good_tokens,
        size=size,
        as_of=verified.replay_state.times[life.verdict.entry] if life.verdict else times.now(),
        oracle=(DATASETS.get(state, design.dataset) or SERIES.require(state, design.dataset)).owner,
        clock_contradictions=verified.replay_state.contradictions,
    )


def _commits(trusted: TrustedLog, design: Design, size: int) -> dict[str, list[Commit]]:
    verified, evidence, models = trusted.verified, trusted.evidence, design.models
    by_model = (commit_positions(verified.state, design, model) for model in models)
    positions = sorted({each for held in by_model for each in held if each < size})
    timelines = evidence.by(design.quorum), evidence.trusted, evidence.stamped
    by_study, by_reader, stamped = (timeline.first_seen(positions, size) for timeline in timelines)
    if trusted.identities != "log and witnesses":
        by_reader[:] = 0
    seen = zip(by_study.tolist(), by_reader.tolist(), stamped.tolist(), strict=True)
    seals = {model: Seal(verified.log, design, model) for model in models}
    reveals = {model: revealed(verified.state, design, model) for model in models}
    sealing_keys = {model: reveal[1] for model, reveal in reveals.items() if reveal and reveal[0] < size}
    found: dict[str, list[Commit]] = {model: [] for model in models}
    for (leaf, body), instants in zip(verified.entries(positions), seen, strict=True):
        assert isinstance(body, Forecasts)
        for attempts in body.attempts:
            plain, opened = seals[attempts.model].open(attempts, sealing_keys.get(attempts.model))
            found[attempts.model].append(Commit(plain, leaf.time, opened, *instants))
    return found


def _key_events(verified: VerifiedLog) -> list[KeyEvent]:
    return [
        KeyEvent(leaf.index, change.member, not change.new_key, member_name(verified.state, leaf.author) or "")
        for leaf, change in verified.entries(verified.replay_state.positions.get(KeyChange.kind, ()))
        if isinstance(change, KeyChange)
    ]
