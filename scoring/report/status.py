"""The status of a whole ledger: its studies, its feeds of outcomes and its witnesses."""

from bisect import bisect_left
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from ledger.client.own_secrets import OwnSecrets
from ledger.entries.anchors import Anchor, anchored_size
from ledger.entries.base import ANYONE
from ledger.entries.datasets import series_of
from ledger.entries.design import Design
from ledger.entries.forecasts import check_entrant
from ledger.entries.models import MODELS
from ledger.entries.replacements import quorum_needed
from ledger.entries.studies import design_of
from ledger.entries.verdicts import newest_outcome
from ledger.study.history import History, read_history
from ledger.study.life import life_of, lives_of
from ledger.times import DAY, MINUTE, SECOND, show_instant
from ledger.tlog.policy import Quorum
from ledger.trust.clock_alerts import clock_alerts
from ledger.trust.reader import TrustedLog
from ledger.wording import counted, listed

from .margins import last_overdue
from .study_status import StudyStatus, study_status
from .troubles import BEFORE_LAST_DEADLINE, Trouble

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
    troubles: list[Trouble] = []  # all that is wrong now, whether or not anyone can act on it
    read_whole: bool = True  # otherwise old entries were left unread, since all were found sound within a day


def ledger_status(
    trusted: TrustedLog,
    now: int,
    study: str | None = None,
    models: Collection[str] = (),
    in_use: Sequence[str] = (),
    secrets: OwnSecrets | None = None,
    history: History | None = None,
    rates: Mapping[str, int] | None = None,
) -> Status:
    """Return the status of one study or of all, at the instant `now`.

    `models` limits the troubles to those models, `in_use` has the public keys of the witnesses that the operator calls,
    and `secrets` checks the sealing secret of the user's home. `history` is the study's, if it has been read already.
    `rates` has the requests a day that were declared to witnesses, who may then be behind for longer.
    Raises RefusedError if the study or a model is unknown, or if a model is not in the study.
    """
    verified, state = trusted.verified, trusted.verified.state
    for model in models:
        MODELS.require(state, model)
        if study is not None:
            check_entrant(state, design_of(state, study), model, ANYONE)
    chosen = [life_of(verified, study)] if study is not None else list(lives_of(trusted.verified).values())
    studies = []
    for life in chosen:
        is_counted = study is not None or life.state == "open"
        read = history or (read_history(trusted, life.name, outlined=True) if is_counted else None)
        studies.append(study_status(state, life, read, now, models, secrets))
    live = {each.name: design_of(state, each.name) for each in studies if each.stage in _BEFORE_CUTOFF}
    series = [each.series for each in studies] if study else sorted([*state.names("series/"), *state.names("dataset/")])
    feeds = [_feed(trusted, name, now, live.values()) for name in series]
    quorums = {name: quorum_needed(state, design) for name, design in live.items()}
    public_keys = [*in_use, *(key for each in quorums.values() for key in _witness_keys(each))]
    witnesses = [_witness(trusted, key, now, rates or {}) for key in dict.fromkeys(public_keys)]
    running = [each.name for each in studies if each.stage in BEFORE_LAST_DEADLINE]
    down = {name: trouble for name in running if (trouble := _quorum_down(name, quorums[name], witnesses))}
    needed = {*in_use, *(key for name in down for key in _witness_keys(quorums[name]))}
    witnesses = [replace(each, is_needed=each.key in needed) for each in witnesses]
    behind = {each.key: _witness_behind(each) for each in witnesses if each.is_behind and each.is_needed}
    clocks = clock_alerts(verified.replay_state, now)
    of_clocks = [Trouble(id="clock", text=" ".join(clocks.attention))] if clocks.attention else []
    for each in studies:
        if design := live.get(each.name):
            shared = [down.get(each.name), *map(behind.get, _witness_keys(quorums[each.name])), *of_clocks]
            each.put_first([*filter(None, shared), *_feed_quiet(_feed(trusted, each.series, now, [design]))])
    found = [*(trouble for each in studies for trouble in each.troubles), *of_clocks, *behind.values()]
    troubles = list({each.id: each for each in found}.values())
    return Status(
        time=show_instant(now // SECOND * SECOND),
        size=verified.checkpoint.size,
        studies=studies,
        feeds=feeds,
        witnesses=witnesses,
        attention=[each.text for each in troubles if each.can_act],
        notes=[*clocks.notes, *_witness_notes(witnesses), *(secrets.notes if secrets else ())],
        troubles=troubles,
        read_whole=trusted.is_whole,
    )


def _feed(trusted: TrustedLog, series: str, now: int, live: Collection[Design]) -> Feed:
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


def _witness(trusted: TrustedLog, key: str, now: int, rates: Mapping[str, int]) -> WitnessHealth:
    replay_state, size = trusted.verified.replay_state, anchored_size(trusted.verified.state, key)
    claims = (positions for kind, positions in replay_state.positions.items() if kind != Anchor.kind)
    waiting = [each[bisect_left(each, size) :] for each in claims]
    oldest = min((each[0] for each in waiting if each), default=None)
    takes = _COSIGNING_TAKES + (DAY // min(rates.values()) if key in rates else 0)
    return WitnessHealth(
        name=key.partition("+")[0],
        key=key,
        cosigned_size=size,
        last_cosigned=show_instant(replay_state.cosigned[key][1][-1]) if key in replay_state.cosigned else None,
        entries_waiting=sum(map(len, waiting)),
        is_behind=oldest is not None and abs(now - replay_state.times[oldest]) > takes,
    )


def _quorum_down(study: str, quorum: Quorum, witnesses: Sequence[WitnessHealth]) -> Trouble | None:
    """Return the trouble of a study whose witnesses that keep up are too few for its quorum, if they are."""
    behind = {each.key for each in witnesses if each.is_behind}
    if quorum.met_at({key: 0 for key in quorum.witnesses if key.text not in behind}) is not None:
        return None
    names = listed(dict.fromkeys(key.name for key in quorum.witnesses if key.text in behind))
    text = f"{study}: its quorum is down, so no new forecast is proven. The operator should bring back {names}."
    return Trouble(id=f"quorum-down/{study}", text=text)


def _witness_keys(quorum: Quorum) -> list[str]:
    return list(dict.fromkeys(key.text for key in quorum.witnesses))


def _witness_notes(witnesses: Sequence[WitnessHealth]) -> Iterator[str]:
    for each in witnesses:
        if each.is_behind and not each.is_needed:
            yield f"The witness {each.name} is behind, but it is not in use here and no study's quorum needs it."


def _witness_behind(witness: WitnessHealth) -> Trouble:
    text = f"The witness {witness.name} has not cosigned {counted(witness.entries_waiting, 'entry', 'entries')}."
    name_and_hash = "+".join(witness.key.split("+")[:2])  # two witnesses may have one name
    return Trouble(id=f"witness-behind/{name_and_hash}", text=text)


def _feed_quiet(feed: Feed) -> Iterator[Trouble]:
    if feed.is_quiet:
        text = f"The feed {feed.series} has gone quiet: its newest value is that of {feed.newest_close}."
        yield Trouble(id=f"feed-quiet/{feed.series}", text=text)
