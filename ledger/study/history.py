"""One study's part of a verified log: all that the scorer may read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ledger import times
from ledger.entries.design import Design
from ledger.entries.forecasts import Attempts, Forecasts, commit_positions
from ledger.entries.members import KeyChange, member_name
from ledger.entries.models import MODELS
from ledger.entries.protocols import PROTOCOLS
from ledger.entries.sealing import ForecastsV3, Opened, RevealV3, Seal, revealed_keys
from ledger.entries.sources import SOURCES, outcomes_record, series_in
from ledger.entries.studies import STUDIES, AnyStudy, describe, design_of
from ledger.entries.terms import MOVING_BLOCK_V2
from ledger.entries.verdicts import PATIENCE_HOURS
from ledger.store.replay import VerifiedLog
from ledger.study.life import Life, lives_of
from ledger.study.outcomes import Settled, Vintages, read_outcomes
from ledger.study.rows import Floats, Ints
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

    @property
    def secret_id(self) -> str:
        """Which of the model's secrets sealed it, under version 3. Otherwise, or if it has no values, it is empty."""
        return self.attempts.secret_id or ""

    def first_round(self, design: Design) -> int:
        return design.schedule.round_at(design.origin_named(self.attempts.first_origin))


class KeyEvent(NamedTuple):
    entry: int
    member: str
    revoked: bool
    by: str


class Source(NamedTuple):
    """A second source of a study's outcomes, with the values that stand by tick and series."""

    dataset: str
    member: str
    grid: Floats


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
    oracle: str | None = None  # the member who supplies its outcomes
    second_sources: list[Source] = field(default_factory=list)
    late_rounds: Sequence[int] = ()  # under versions 1 and 2, those whose origin got its close after the deadline
    registration_witnessed_at: int = NEVER
    key_events: list[KeyEvent] = field(default_factory=list)
    identities: Identities = "unchecked"
    trusted_witnesses: Sequence[str] = ()  # the names of those in the reader's policy
    verified_tokens: int = 0
    unverified_tokens: int = 0
    clock_contradictions: int = 0
    size: int = 0  # of the prefix that counts
    as_of: int = NEVER  # the time of its verdict, or else of this reading, which says which looks have come
    # The outcomes and commits that each planned look reads, by its rounds, once it has come.
    looks: Mapping[int, tuple[Vintages | Settled, dict[str, list[Commit]]]] = field(default_factory=dict)

    def at_look(self, rounds: int) -> "History":
        """Return the history as the look at so many rounds reads it, whenever the study is scored."""
        outcomes, commits = self.looks.get(rounds, (self.outcomes, self.commits))
        return replace(self, outcomes=outcomes, commits=commits)

    def on_outcomes(self, grid: Floats) -> "History":
        """Return the history as if these values, by tick and series, had been logged in time by a stranger."""
        outcomes = Settled(grid, grid)
        looks = {rounds: (outcomes, commits) for rounds, (_, commits) in self.looks.items()}
        return replace(self.unpublished(), outcomes=outcomes, looks=looks, oracle=None, second_sources=[])

    def unpublished(self) -> "History":
        """Return the history without its verdict, to be judged in another way."""
        return replace(self, life=structs.replace(self.life, verdict=None))

    def under_current_rules(self) -> "History":
        """Return the history of a study of format 1 or 2 as if this release had registered it."""
        entry = structs.replace(self.registration, method=MOVING_BLOCK_V2)
        return replace(self.unpublished(), design=describe(entry.plan, self.design.terms, entry))

    def as_trusted(self) -> "History":
        """Return the history with each commit witnessed only once the reader's own quorum had seen it too."""

        def doubted(commits: dict[str, list[Commit]]) -> dict[str, list[Commit]]:
            return {
                model: [each._replace(witnessed_at=max(each.witnessed_at, each.trusted_at)) for each in held]
                for model, held in commits.items()
            }

        looks = {rounds: (outcomes, doubted(commits)) for rounds, (outcomes, commits) in self.looks.items()}
        return replace(self, commits=doubted(self.commits), looks=looks)


def read_history(trusted: TrustedLog, study: str, size: int | None = None, now: int | None = None) -> History:
    """Return a study's history from the first `size` entries. Raises NotFoundError if there is no such study.

    By default those are the entries that the study's verdict read, or all if it has none. `now` stands in for the time.
    """
    verified, evidence = trusted.verified, trusted.evidence
    state, design = verified.state, design_of(verified.state, study)
    life = lives_of(trusted.verified)[study]
    size = size or (life.verdict.size if life.verdict else verified.checkpoint.size)
    witnessed = evidence.of_study(design)
    as_of = verified.replay_state.times[life.verdict.entry] if life.verdict else now or times.now()
    clock = np.array(verified.replay_state.times, np.int64)
    if design.needs_proof:  # a cosignature outweighs the log's own clock
        clock = np.minimum(clock, witnessed.first_seen(np.arange(len(clock)), size))
    outcomes, (commits, positions) = read_outcomes(verified, design, size, clock), _commits(trusted, design, size)
    looks = {}
    for rounds in design.looks if design.is_live else ():
        if (due := design.look_time(rounds)) <= as_of:
            ends = due, due + PATIENCE_HOURS * times.HOUR
            logged, opened = (min(int(clock.searchsorted(end, "right")), size) for end in ends)
            known = outcomes if logged == size else read_outcomes(verified, design, logged, clock)
            looks[rounds] = known, _commits_within(trusted, design, commits, positions, logged, opened)
    return History(
        log=verified.log,
        checkpoint=verified.checkpoint,
        design=design,
        registration=STUDIES.require(state, study).body,
        outcomes=outcomes,
        commits=commits,
        life=life,
        other_studies=[other for other in lives_of(trusted.verified).values() if other is not life],
        protocol=PROTOCOLS.require(state, design.protocol_sha256).body.parsed,
        teams={model: MODELS.require(state, model).owner for model in design.models},
        oracle=outcomes_record(state, design.dataset).owner,
        second_sources=_second_sources(verified, design, outcomes, len(clock) if design.is_legacy else size, clock),
        late_rounds=outcomes.late_rounds if isinstance(outcomes, Vintages) else (),
        registration_witnessed_at=int(witnessed.first_seen([life.registration.entry], size)[0]),
        key_events=_key_events(verified),
        identities=trusted.identities,
        trusted_witnesses=[each.name for each in trusted.trust.quorum.witnesses],
        verified_tokens=evidence.good_tokens,
        unverified_tokens=evidence.tokens - evidence.good_tokens,
        size=size,
        as_of=as_of,
        looks=looks,
        clock_contradictions=verified.replay_state.contradictions,
    )


def _commits(trusted: TrustedLog, design: Design, size: int) -> tuple[dict[str, list[Commit]], dict[str, list[int]]]:
    """Return each model's commits, and the position of each."""
    verified, evidence, models = trusted.verified, trusted.evidence, design.models
    by_model = (commit_positions(verified.state, design, model) for model in models)
    positions = sorted({each for held in by_model for each in held if each < size})
    timelines = evidence.of_study(design), evidence.trusted, evidence.stamped
    by_study, by_reader, stamped = (timeline.first_seen(positions, size) for timeline in timelines)
    if trusted.identities != "log and witnesses":
        by_reader[:] = 0
    seen = zip(by_study.tolist(), by_reader.tolist(), stamped.tolist(), strict=True)
    seals = {model: Seal(verified.log, design, model) for model in models}
    sealing_keys = {model: revealed_keys(verified.state, design, model, size) for model in models}
    found: dict[str, list[Commit]] = {model: [] for model in models}
    places: dict[str, list[int]] = {model: [] for model in models}
    for (leaf, body), instants in zip(verified.entries(positions), seen, strict=True):
        assert isinstance(body, Forecasts)
        for attempts in body.attempts:
            plain, opened = seals[attempts.model].open(attempts, sealing_keys[attempts.model])
            found[attempts.model].append(Commit(plain, leaf.time, opened, *instants))
            places[attempts.model].append(leaf.index)
    return found, places


def _commits_within(
    trusted: TrustedLog,
    design: Design,
    commits: dict[str, list[Commit]],
    positions: dict[str, list[int]],
    logged: int,
    opened: int,
) -> dict[str, list[Commit]]:
    """Return the commits as the first `logged` entries hold and prove them, and as the first `opened` open them."""
    verified, last_opened = trusted.verified, dict[tuple[str, str], int]()
    may_open = {*verified.replay_state.positions.get(RevealV3.kind, ())}.union(*positions.values())
    for _, body in verified.entries(sorted(each for each in may_open if each < opened)) if design.sealed else ():
        if isinstance(body, ForecastsV3 | RevealV3) and body.study == design.name:
            last_opened |= {(each.model, each.secret_id): each.round for each in body.openings}
    found: dict[str, list[Commit]] = {model: [] for model in commits}
    for model, held in commits.items():
        seen = trusted.evidence.of_study(design).first_seen([p for p in positions[model] if p < logged], logged)
        for commit, witnessed_at in zip(held, seen.tolist(), strict=False):
            is_sealed = commit.secret_id and commit.first_round(design) > last_opened.get((model, commit.secret_id), -1)
            state = Opened.SEALED if is_sealed else commit.opened
            found[model].append(commit._replace(witnessed_at=witnessed_at, opened=state))
    return found


def _second_sources(
    verified: VerifiedLog, design: Design, first: Vintages | Settled, size: int, clock: Ints
) -> list[Source]:
    """Return the second sources among the first `size` entries. The first source fills gaps before the study."""
    found, start = [], max(design.keys.last_known(0) - design.history_start, 0)
    for record in SOURCES.run(verified.state, design.name):
        if record.entry < size:
            name = record.body.dataset
            keys = replace(design.keys, series=series_in(verified.state, design, name))
            other = replace(design, dataset=name, keys=keys, hashed_through=None if design.by_round else 0)
            grid = read_outcomes(verified, other, size, clock).grid(design)
            np.copyto(grid[:start], first.grid(design)[:start], where=np.isnan(grid[:start]))
            found.append(Source(name, record.owner, grid))
    return found


def _key_events(verified: VerifiedLog) -> list[KeyEvent]:
    return [
        KeyEvent(leaf.index, change.member, not change.new_key, member_name(verified.state, leaf.author) or "")
        for leaf, change in verified.entries(verified.replay_state.positions.get(KeyChange.kind, ()))
        if isinstance(change, KeyChange)
    ]
