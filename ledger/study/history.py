"""One study's part of a verified log: all that the scorer may read."""

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec import structs

from ledger import times
from ledger.entries.datasets import calendar_of
from ledger.entries.design import Design
from ledger.entries.forecasts import LOG_RETURN
from ledger.entries.members import KeyChange, member_name
from ledger.entries.models import MODELS
from ledger.entries.protocols import PROTOCOLS
from ledger.entries.sealing import Opened
from ledger.entries.sources import SOURCES, outcomes_record
from ledger.entries.studies import STUDIES, AnyStudy, describe, design_of
from ledger.entries.terms import MOVING_BLOCK_V2
from ledger.entries.terms_v3 import CalendarTerms
from ledger.entries.verdicts import PATIENCE_HOURS
from ledger.store.replay import VerifiedLog
from ledger.study.commits import CommitReader, Commits, Logbook
from ledger.study.confirmation import calendar_shortfalls
from ledger.study.life import Life, lives_of
from ledger.study.outcomes import Clock, Logged, Settled, Vintages, outcomes_of, study_values
from ledger.study.outlines import Outline
from ledger.study.rows import UNITS, Floats, Ints
from ledger.tlog.checkpoint import Checkpoint
from ledger.tlog.note import VerifierKey
from ledger.trust.beliefs import Identities
from ledger.trust.evidence import NEVER, Timeline
from ledger.trust.reader import TrustedLog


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
    borrows_history: bool = False  # the first source filled some of its gaps before the study


@dataclass(frozen=True)
class History:
    log: VerifierKey
    checkpoint: Checkpoint
    design: Design
    registration: AnyStudy
    outcomes: Vintages | Settled
    commits: dict[str, Commits]  # by model
    life: Life
    other_studies: list[Life] = field(default_factory=list)
    protocol: dict[str, Any] = field(default_factory=dict)
    teams: dict[str, str] = field(default_factory=dict)  # by model
    oracle: str | None = None  # the member who supplies its outcomes
    oracles_calendar: CalendarTerms | None = None
    scale_grid: Floats | None = None  # the newest values at registration, if its scales are of those
    early_grid: Floats | None = None  # under a scale window, those at the study's first commit
    second_sources: list[Source] = field(default_factory=list)
    late_rounds: Sequence[int] = ()  # under versions 1 and 2, those whose origin got its close after the deadline
    registration_witnessed_at: int = NEVER
    key_events: list[KeyEvent] = field(default_factory=list)
    identities: Identities = "unchecked"
    trusted_witnesses: Sequence[str] = ()  # the names of those in the reader's policy
    verified_tokens: int = 0
    unverified_tokens: int = 0
    clock_contradictions: int = 0
    doubts_history: bool = False  # a contestant supplied some of the values from before the study
    size: int = 0  # of the prefix that counts
    as_of: int = NEVER  # the time of its verdict, or else of this reading, which says which looks have come
    # The outcomes and commits that each planned look reads, by its rounds, once it has come.
    looks: Mapping[int, tuple[Vintages | Settled, dict[str, Commits]]] = field(default_factory=dict)

    def at_look(self, rounds: int) -> "History":
        """Return the history as the look at so many rounds reads it, whenever the study is scored."""
        outcomes, commits = self.looks.get(rounds, (self.outcomes, self.commits))
        return replace(self, outcomes=outcomes, commits=commits)

    def has_commits_of(self, other: "History") -> bool:
        """Return whether two views of one history have the same commits, opened and proven alike."""
        return all(each.is_as_known_as(other.commits[model]) for model, each in self.commits.items())

    def on_outcomes(self, grid: Floats) -> "History":
        """Return the history as if these values, by tick and series, had been logged in time by a stranger."""
        outcomes = Settled(grid, grid)
        looks = {rounds: (outcomes, commits) for rounds, (_, commits) in self.looks.items()}
        history = replace(self.unpublished(), oracle=None, second_sources=[], scale_grid=None)
        return replace(history, outcomes=outcomes, looks=looks)

    def unpublished(self) -> "History":
        """Return the history without its verdict, to be judged in another way."""
        return replace(self, life=structs.replace(self.life, verdict=None))

    def under_current_rules(self) -> "History":
        """Return the history of a study of format 1 or 2 as if this release had registered it."""
        entry = structs.replace(self.registration, method=MOVING_BLOCK_V2)
        return replace(self.unpublished(), design=describe(entry.plan, self.design.terms, entry))

    def with_champions_returns(self) -> "History":
        """Return the history with the champion's prices as log returns from the logged closes.

        In formats 1 and 2 a client turns returns into prices so, and bent closes then bend them on every source.
        """
        design, commits = self.design, dict(self.commits)
        if champion := commits.get(design.champion):
            rows = champion.rows
            with np.errstate(all="ignore"):
                closes = self.outcomes.grid(design)[design.keys.origin_of(rows.keys) - design.history_start]
                returns = np.log(rows.values / closes)
            has_returns = (np.isfinite(returns) == ~np.isnan(rows.values)).all(axis=1)
            values = np.where(has_returns[:, None], returns, rows.values)
            stated = rows.stated | {UNITS: np.where(has_returns, np.array(LOG_RETURN, object), np.array(None))}
            commits[design.champion] = replace(champion, rows=replace(rows, values=values, stated=stated))
        return replace(self, commits=commits)

    def as_trusted(self) -> "History":
        """Return the history with each commit witnessed only once the reader's own quorum had seen it too."""

        def doubted(commits: dict[str, Commits]) -> dict[str, Commits]:
            return {
                model: replace(each, witnessed_at=np.maximum(each.witnessed_at, each.trusted_at))
                for model, each in commits.items()
            }

        looks = {rounds: (outcomes, doubted(commits)) for rounds, (outcomes, commits) in self.looks.items()}
        return replace(self, commits=doubted(self.commits), looks=looks)


def read_history(
    trusted: TrustedLog, study: str, size: int | None = None, now: int | None = None, *, outlined: bool = False
) -> History:
    """Return a study's history from the first `size` entries. Raises NotFoundError if there is no such study.

    By default those are the entries that the study's verdict read, or all if it has none. `now` stands in for the time.
    An `outlined` history has no forecast's values, so it cannot be scored. Only that sort ever rests on a cached one.
    """
    verified, evidence = trusted.verified, trusted.evidence
    state, design = verified.state, design_of(verified.state, study)
    life = lives_of(trusted.verified)[study]
    size = size or (life.verdict.size if life.verdict else verified.checkpoint.size)
    witnessed = evidence.of_study(design)
    as_of = verified.replay_state.times[life.verdict.entry] if life.verdict else now or times.now()
    logged_at, first_seen = np.frombuffer(verified.replay_state.times, np.int64), witnessed.within(size)

    def clock(entries: Ints) -> Ints:
        """A cosignature outweighs the log's own clock."""
        return np.minimum(logged_at[entries], first_seen(entries)) if design.needs_proof else logged_at[entries]

    values_of: Callable[[Design], Logged] = partial(study_values, verified)
    if outlined:
        outline = Outline(trusted, design)
        values, logbook, values_of = outline.values(design), outline.commits(size), outline.values
    else:
        reader = CommitReader(verified, design, size)
        values, logbook = study_values(reader, design), reader.finish()
    commits = _dated(trusted, first_seen, logbook.commits, size)
    outcomes = outcomes_of(values, state, design, size, clock)

    def newest_before(entry: int) -> Floats:
        """No clock may decide these, since an operator can log an old cosignature once the outcomes are known."""
        return outcomes_of(values.take(values.entries < entry), state, design, entry, clock).grid(design, "latest")

    scale_grid = early_grid = None
    if design.has_registered_scale and not outlined:
        scale_grid = newest_before(life.registration.entry)
    elif design.is_live and design.target.scale_window and not outlined:
        early_grid = newest_before(min(int(each.entries.min(initial=size)) for each in commits.values()))
    looks = {}
    for rounds in design.looks[-1 if outlined else 0 :] if design.is_live else ():  # only a score reads the others
        if (due := design.look_time(rounds)) <= as_of:
            ends = due, due + PATIENCE_HOURS * times.HOUR
            logged, opened = (bisect_right(range(size), end, key=lambda n: clock(np.array([n]))[0]) for end in ends)
            known = outcomes if logged == size else outcomes_of(values, state, design, logged, clock)
            looks[rounds] = known, _commits_within(witnessed, logbook, commits, logged, opened)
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
        oracles_calendar=calendar_of(state, design.dataset),
        scale_grid=scale_grid,
        early_grid=early_grid,
        second_sources=_second_sources(
            verified, values_of, design, outcomes, len(logged_at) if design.is_legacy else size, clock
        ),
        late_rounds=outcomes.late_rounds if isinstance(outcomes, Vintages) else (),
        registration_witnessed_at=int(first_seen([life.registration.entry])[0]),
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


def _dated(trusted: TrustedLog, witnessed: Clock, commits: dict[str, Commits], size: int) -> dict[str, Commits]:
    """Return the commits among the first `size` entries, with the times that those entries give them."""
    evidence, logged_at = trusted.evidence, np.frombuffer(trusted.verified.replay_state.times, np.int64)
    first_seen = {"witnessed_at": witnessed, "stamped_at": evidence.stamped.within(size)}
    if trusted.identities == "log and witnesses":
        first_seen["trusted_at"] = evidence.trusted.within(size)

    def dated(held: Commits) -> Commits:
        seen: dict[str, Any] = {"trusted_at": np.broadcast_to(np.int64(0), len(held))}
        seen |= {name: when(held.entries) for name, when in first_seen.items()}
        return replace(held, logged_at=logged_at[held.entries], **seen)

    return {model: dated(each) for model, each in commits.items()}


def _commits_within(
    witnessed: Timeline, logbook: Logbook, commits: dict[str, Commits], logged: int, opened: int
) -> dict[str, Commits]:
    """Return the commits as the first `logged` entries hold and prove them, and as the first `opened` open them."""
    first_seen = witnessed.within(logged)

    def as_then(held: Commits) -> Commits:
        is_sealed = (held.secrets > 0) & (held.first_rounds > logbook.last_opened(held, opened))
        states = np.where(is_sealed, np.int8(Opened.SEALED), held.opened)
        return replace(held, witnessed_at=first_seen(held.entries), opened=states)

    return {model: as_then(each.before(logged)) for model, each in commits.items()}


def _second_sources(
    verified: VerifiedLog,
    values_of: Callable[[Design], Logged],
    design: Design,
    first: Vintages | Settled,
    size: int,
    clock: Clock,
) -> list[Source]:
    """Return the second sources among the first `size` entries.

    Under versions 1 and 2, the first source fills gaps before the study. Under version 3 that would let it bend the
    no-change baseline and the scales.
    """
    found, start = [], 0 if design.by_round else design.keys.last_known(0) - design.history_start
    for record in SOURCES.run(verified.state, design.name):
        if record.entry < size:
            name = record.body.dataset
            keys = replace(design.keys, series=record.body.series_for(verified.state, design))
            other = replace(design, dataset=name, keys=keys, hashed_through=None if design.by_round else 0)
            grid = outcomes_of(values_of(other), verified.state, other, size, clock).grid(design)
            np.copyto(grid[:start], first.grid(design)[:start], where=(borrowed := np.isnan(grid[:start])))
            if calendar_shortfalls(other, calendar_of(verified.state, name)):
                grid[:] = np.nan
            found.append(Source(name, record.owner, grid, bool(borrowed.any())))
    return found


def _key_events(verified: VerifiedLog) -> list[KeyEvent]:
    return [
        KeyEvent(leaf.index, change.member, not change.new_key, member_name(verified.state, leaf.author) or "")
        for leaf, change in verified.entries(verified.replay_state.positions.get(KeyChange.kind, ()))
        if isinstance(change, KeyChange)
    ]
