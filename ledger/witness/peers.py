"""The witnesses and timestamp authorities that this user has chosen, and what an entry needs from them by when.

They are kept beside the log key and never in an entry, so that no other member can make this machine call a host.
"""

from collections.abc import Sized
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import msgspec

from ledger.entries.anchors import MAX_TOKENS
from ledger.entries.base import Body
from ledger.entries.design import Design
from ledger.entries.forecasts import Forecasts
from ledger.entries.plans import MAX_WITNESSES
from ledger.entries.replacements import Replacement, quorum_needed
from ledger.entries.state import State
from ledger.entries.studies import AnyStudy, design_of
from ledger.errors import RefusedError
from ledger.files import save_json
from ledger.times import show_duration
from ledger.tlog.note import VerifierKey, parse_witness_key
from ledger.tlog.policy import Cosigned, Quorum, majority_of
from ledger.urls import shown_url

MAX_RATE, MAX_TIMEOUT = 10**7, 3600


@dataclass(frozen=True)
class Need:
    """What one anchor must have to prove an entry: a quorum of witnesses, and a number of timestamps."""

    quorum: Quorum
    tokens: int = 0
    by: int | None = None  # the last instant at which meeting it still proves that the entry was on time

    def __bool__(self) -> bool:
        return bool(self.quorum.threshold or self.tokens)

    def is_met(self, cosigned: Cosigned, tokens: Sized) -> bool:
        return self.quorum.met_at(cosigned) is not None and len(tokens) >= self.tokens

    def lack(self, position: int) -> str:
        """Return the message for an entry whose need is not met."""
        witnesses = f"its quorum of {self.quorum.threshold} of {len(self.quorum.members)} witnesses"
        if any(isinstance(each, Quorum) for each in self.quorum.members):
            witnesses = "the quorums from both before and after its study's witnesses were replaced"
        return f"Entry {position} is logged, but lacks {'a timestamp' if self.tokens else witnesses}."

    def lateness(self, position: int, met_at: int) -> list[str]:
        """Return a list with one message if the need was met too late, or else an empty one."""
        if self.by is None or met_at <= self.by:
            return []
        return [
            f"Entry {position} was cosigned {show_duration(met_at - self.by)} too late to count as proven. If the "
            "delay was not real, check the log's clock and the witnesses'."
        ]


def need_of_study(state: State, body: Body, logged_at: int, position: int | None = None) -> Need:
    """Return what a live study needs for its registration, a replacement of its witnesses, or its forecasts.

    For any other entry the need is empty. By default the entry is the next.
    """
    if isinstance(body, AnyStudy) and body.plan.quorum:
        design = body.design(state)  # a client's view of the state may be from before this entry
        return Need(design.quorum, by=design.schedule.start - 1)
    if isinstance(body, Forecasts) and (design := design_of(state, body.study)).quorum.threshold:
        return Need(quorum_needed(state, design, position), by=_next_deadline(body, design, logged_at))
    if isinstance(body, Replacement):
        before = quorum_needed(state, design_of(state, body.study), position)
        return Need(Quorum(2, (before, body.new_quorum)))
    return Need(Quorum())


def _next_deadline(forecasts: Forecasts, design: Design, logged_at: int) -> int | None:
    keys, schedule, on_time = design.keys, design.schedule, []
    first_open = schedule.rounds_due(logged_at) * keys.per_round
    for attempts in forecasts.attempts:
        first = keys.first_of(design.origin_named(attempts.first_origin))
        if (place := attempts.marks.find("v", max(first_open - first, 0))) >= 0:
            on_time.append(first + place)
    return keys.deadline_of(min(on_time)) if on_time else None


class Peers(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    witnesses: dict[str, str] = {}  # each one's URL, by its verifier key
    authorities: dict[str, str] = {}  # each one's root certificates in PEM, by its URL
    rates: dict[str, Annotated[int, msgspec.Meta(ge=1, le=MAX_RATE)]] = {}  # requests a day, by a witness's key
    timeouts: dict[str, Annotated[float, msgspec.Meta(gt=0, le=MAX_TIMEOUT)]] = {}  # in seconds, by key or URL
    mirrors: list[str] = []  # their URLs

    def __repr__(self) -> str:
        return f"Peers({[shown_url(url) for url in (*self.witnesses.values(), *self.authorities)]})"

    @classmethod
    def load(cls, path: Path) -> "Peers":
        """Read the peers from a file, or return none if it is absent. Raises RefusedError if it is damaged."""
        try:
            return msgspec.json.decode(path.read_bytes(), type=cls) if path.exists() else cls()
        except (msgspec.DecodeError, UnicodeError) as error:
            raise RefusedError(f"{path} is damaged: {error}") from error

    def joined_by(self, newcomer: "Peers") -> "Peers":
        """Return these peers and the newcomer. One that is already known takes its new URL, roots and limits.

        Raises RefusedError if two witnesses would share a name or a public key, or if there would be too many.
        """
        joined = msgspec.structs.replace(
            self, witnesses=self.witnesses | newcomer.witnesses, authorities=self.authorities | newcomer.authorities
        )
        kept = self.without(*newcomer.witnesses, *newcomer.authorities)
        joined.rates, joined.timeouts = kept.rates | newcomer.rates, kept.timeouts | newcomer.timeouts
        keys = joined.witness_keys
        if len({each.name for each in keys}) < len(keys) or len({each.key for each in keys}) < len(keys):
            raise RefusedError("another witness here has that name or key; see `ledger witness list`")
        if len(joined.witnesses) > MAX_WITNESSES or len(joined.authorities) > MAX_TOKENS:
            raise RefusedError(f"a ledger may use {MAX_WITNESSES} witnesses and {MAX_TOKENS} authorities at most")
        return joined

    def without(self, *peers: str) -> "Peers":
        """Return these peers less some, each given by its key or URL."""
        tables = {name: held for name, held in msgspec.structs.asdict(self).items() if isinstance(held, dict)}
        kept = {name: {key: x for key, x in held.items() if key not in peers} for name, held in tables.items()}
        return msgspec.structs.replace(self, **kept)

    def save(self, path: Path) -> None:
        save_json(path, self)

    @property
    def witness_keys(self) -> tuple[VerifierKey, ...]:
        return tuple(map(parse_witness_key, self.witnesses))

    @property
    def everyone(self) -> Need:
        """The need that is met only when every peer has answered."""
        return Need(Quorum(len(self.witnesses), self.witness_keys), len(self.authorities))

    @property
    def paced_need(self) -> Need:
        """The need that is met once the witnesses that have a rate, who are asked together, have had their turn."""
        paced = tuple(key for key in self.witness_keys if key.text in self.rates)
        return Need(Quorum(min(len(paced), 1), paced))

    @property
    def usual_need(self) -> Need:
        """The need of an entry outside a study: a majority of the witnesses or, if there are none, one timestamp."""
        quorum = Quorum(majority_of(len(self.witnesses)), self.witness_keys)
        return Need(quorum, tokens=int(bool(self.authorities) and not self.witnesses))
