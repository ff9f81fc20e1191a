"""The status of a whole ledger: its studies, its feeds of outcomes and its witnesses."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ledger.entries.anchors import Anchor, anchored_size
from ledger.entries.base import ANYONE
from ledger.entries.datasets import series_of
from ledger.entries.design import Design
from ledger.entries.forecasts import check_entrant
from ledger.entries.models import MODELS
from ledger.entries.studies import design_of
from ledger.entries.verdicts import newest_outcome
from ledger.study.life import life_of, lives_of
from ledger.times import MINUTE, SECOND, show_instant
from ledger.tlog.note import VerifierKey
from ledger.trust.clock_alerts import clock_alerts
from ledger.trust.reader import TrustedLog
from ledger.wording import counted

from .study_status import BEFORE_LAST_DEADLINE, StudyStatus, last_overdue, study_status

_COSIGNING_TAKES = MINUTE
_BEFORE_CUTOFF = (*BEFORE_LAST_DEADLINE, "closing")


class Feed(Struct, frozen=True, kw_only=True):
    """A dataset, or a series of hourly prices."""

    series: str  # its name
    newest_close: str  # the time of its newest value
    age_seconds: int
    is_quiet: bool  # a live study needs a later value, which is over one step of its calendar overdue
    series_count: int = 1


class WitnessHealth(Struct, frozen=True, kw_only=True):
    """How far a witness has cosigned, as the log shows it. No witness is called."""

    name: str
    key: str
    cosigned_size: int
    last_cosigned: str | None
    entries_waiting: int
    is_behind: bool  # an entry has waited for it for over a minute
    is_needed: bool = True  # it is in use, or a study's quorum is short without it


class Status(Struct, frozen=True, kw_only=True):
    time: str
    size: int
    studies: list[StudyStatus]
    feeds: list[Feed]
    witnesses: list[WitnessHealth]
    attention: list[str]  # what someone can still act on
    notes: list[str]  # what went wrong, and needs nothing now


def ledger_status(
    trusted: TrustedLog, now: int, study: str | None = None, models: Collection[str] = (), in_use: Sequence[str] = ()
) -> Status:
    """Return the status of one study or of all, at the instant `now`.

    `models` limits the alerts to those models, and `in_use` has the public keys of the witnesses that the operator
    calls. Raises RefusedError if the study or a model is unknown, or if a model is not in the study.
    """
    verified, state = trusted.verified, trusted.verified.state
    for model in models:
        MODELS.require(state, model)
        if study is not None:
            check_entrant(state, design_of(state, study), model, ANYONE)
    chosen = [life_of(verified, study)] if study is not None else list(lives_of(trusted.verified).values())
    studies = [study_status(trusted, life, now, models, in_full=study is not None) for life in chosen]
    live = [design_of(state, each.name) for each in studies if each.stage in _BEFORE_CUTOFF]
    series = [each.series for each in studies] if study else sorted([*state.names("series/"), *state.names("dataset/")])
    feeds = [_feed(trusted, name, now, live) for name in series]
    public_keys = [*in_use, *(key for each in live for key in _witness_keys(each))]
    witnesses = [_witness(trusted, key, now) for key in dict.fromkeys(public_keys)]
    running = [design_of(state, each.name) for each in studies if each.stage in BEFORE_LAST_DEADLINE]
    needed = {*in_use, *_short_of_quorum(running, witnesses)}
    witnesses = [replace(each, is_needed=each.key in needed) for each in witnesses]
    clocks = clock_alerts(verified.replay_state, now)
    attention = [*clocks.attention, *(text for each in studies for text in each.attention), *_alerts(feeds, witnesses)]
    size = verified.checkpoint.size
    return Status(
        time=show_instant(now // SECOND * SECOND),
        size=size,
        studies=studies,
        feeds=feeds,
        witnesses=witnesses,
        attention=attention,
        notes=[*clocks.notes, *_witness_notes(witnesses)],
    )


def _feed(trusted: TrustedLog, series: str, now: int, live: Sequence[Design]) -> Feed:
    state = trusted.verified.state
    newest = newest_outcome(state, series)
    return Feed(
        series=series,
        newest_close=show_instant(newest),
        age_seconds=(now - newest) // SECOND,
        is_quiet=any(
            each.dataset == series and each.calendar.tick_at(newest) < last_overdue(each, now) for each in live
        ),
        series_count=len(series_of(state, series)) or 1,
    )


def _witness(trusted: TrustedLog, key: str, now: int) -> WitnessHealth:
    replay_state, size = trusted.verified.replay_state, anchored_size(trusted.verified.state, key)
    claims = (positions for kind, positions in replay_state.positions.items() if kind != Anchor.kind)
    waiting = [each[bisect_left(each, size) :] for each in claims]
    oldest = min((each[0] for each in waiting if each), default=None)
    return WitnessHealth(
        name=key.partition("+")[0],
        key=key,
        cosigned_size=size,
        last_cosigned=show_instant(replay_state.cosigned[key][1][-1]) if key in replay_state.cosigned else None,
        entries_waiting=sum(map(len, waiting)),
        is_behind=oldest is not None and now - replay_state.times[oldest] > _COSIGNING_TAKES,
    )


def _short_of_quorum(studies: Sequence[Design], witnesses: Sequence[WitnessHealth]) -> Iterator[str]:
    """Yield the witnesses of each study in which those that keep up are too few for its quorum."""
    keeping_up = {each.key for each in witnesses if not each.is_behind}
    for design in studies:
        if len(keeping_up.intersection(_witness_keys(design))) < design.quorum.threshold:
            yield from _witness_keys(design)


def _witness_keys(design: Design) -> list[str]:
    return [member.text for member in design.quorum.members if isinstance(member, VerifierKey)]


def _witness_notes(witnesses: Sequence[WitnessHealth]) -> Iterator[str]:
    for each in witnesses:
        if each.is_behind and not each.is_needed:
            yield f"The witness {each.name} is behind, but it is not in use here and no study's quorum needs it."


def _alerts(feeds: list[Feed], witnesses: list[WitnessHealth]) -> Iterator[str]:
    for feed in feeds:
        if feed.is_quiet:
            yield f"The feed {feed.series} has gone quiet: its newest value is that of {feed.newest_close}."
    for each in witnesses:
        if each.is_behind and each.is_needed:
            yield f"The witness {each.name} has not cosigned {counted(each.entries_waiting, 'entry', 'entries')}."
