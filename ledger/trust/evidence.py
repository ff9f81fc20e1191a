"""What the anchors of a verified log prove to one reader about when each entry existed."""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from ledger.entries.anchors import Anchor
from ledger.entries.design import Design
from ledger.entries.replacements import REPLACEMENTS
from ledger.entries.studies import STUDIES, all_designs
from ledger.errors import VerificationError
from ledger.store.replay import VerifiedLog
from ledger.store.replay_state import ReplayState
from ledger.tlog.cosignature import foreign_cosignatures
from ledger.tlog.note import ForeignKey, VerifierKey
from ledger.tlog.policy import Quorum
from ledger.trust.beliefs import Trust

NEVER = 2**62
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Timeline:
    """When outsiders saw the log. For each anchor it has the position, the size covered, and an instant or NEVER."""

    anchors: Ints
    sizes: Ints
    instants: Ints

    @classmethod
    def of(cls, replay_state: ReplayState, quorum: Quorum) -> "Timeline":
        """Return when a quorum cosigned each anchor. The timeline of a quorum of nobody is empty."""
        if not quorum.threshold:
            return cls(*np.zeros((3, 0), np.int64))
        anchors, sizes = (
            np.array(replay_state.positions.get(Anchor.kind, ()), np.int64),
            np.array(replay_state.anchored, np.int64),
        )
        return cls(anchors, sizes, _met_at(quorum, replay_state))

    @classmethod
    def across(cls, replay_state: ReplayState, quorum: Quorum, changes: Sequence[tuple[int, Quorum]]) -> "Timeline":
        """Return when a quorum cosigned the log, if each of `changes` hands over to another at a position.

        A quorum proves entries only up to the next change, whether or not that took effect. Otherwise two histories
        could share the change, and the one that withheld its anchor could go on under the old quorum.
        """
        if not changes:
            return cls.of(replay_state, quorum)
        parts, first, logged, since = [], 0, 0, 0
        for position, successor in [*changes, (NEVER, Quorum())]:
            whole = cls.of(replay_state, quorum)
            rows = np.maximum(whole.anchors, logged), whole.sizes.clip(max=position + 1), whole.instants.clip(min=since)
            parts.append(np.array(rows)[:, whole.sizes > first])
            if position == NEVER or not (handover := _first_held(replay_state, quorum, position)):
                break
            quorum, first, logged, since = successor, position, max(logged, handover[0]), max(since, handover[1])
        joined = np.concatenate(parts, axis=1)
        return cls(*joined[:, np.argsort(joined[0], kind="stable")])

    def first_seen(self, positions: Sequence[int] | Ints, within: int = NEVER) -> Ints:
        """Return when each entry was first seen, or NEVER. Only anchors among the first `within` entries count."""
        return self.within(within)(positions)

    def within(self, size: int) -> Callable[[Sequence[int] | Ints], Ints]:
        """Return `first_seen` by the anchors among the first `size` entries, to be asked many times."""
        order = np.argsort(self.sizes[: np.searchsorted(self.anchors, size)], kind="stable")
        sizes, earliest = self.sizes[order], np.minimum.accumulate(np.append(self.instants[order], NEVER)[::-1])[::-1]
        if not len(sizes):
            return lambda positions: np.broadcast_to(earliest, len(positions))
        return lambda positions: earliest[np.searchsorted(sizes, positions, side="right")]

    @property
    def seen_size(self) -> int:
        """The size of the largest tree that was seen."""
        return int(self.sizes[self.instants < NEVER].max(initial=0))


def _first_held(replay_state: ReplayState, quorum: Quorum, position: int) -> tuple[int, int] | None:
    """Return the anchor by which a quorum had cosigned trees that hold an entry, and the instant, or None."""
    firsts = {}
    for witness in quorum.witnesses:
        cosigned = zip(*replay_state.cosigned.get(witness.text, ((), ())), strict=True)
        if first := next((each for each in cosigned if replay_state.anchored[each[0]] > position), None):
            firsts[witness] = first
    if (place := quorum.met_at({witness: first[0] for witness, first in firsts.items()})) is None:
        return None
    instant = quorum.met_at({witness: first[1] for witness, first in firsts.items() if first[0] <= place})
    assert instant is not None
    return replay_state.positions[Anchor.kind][place], instant


def _met_at(member: Quorum | VerifierKey, replay_state: ReplayState) -> Ints:
    """Compute `Quorum.met_at` for every anchor at once, with NEVER in place of None."""
    if isinstance(member, Quorum):
        return np.asarray(
            np.sort([_met_at(each, replay_state) for each in member.members], axis=0)[member.threshold - 1]
        )
    met = np.full(len(replay_state.anchored), NEVER)
    places, instants = (np.asarray(each, np.int64) for each in replay_state.cosigned.get(member.text, ((), ())))
    met[places] = instants
    return met


class Evidence:
    """A log's timelines: `trusted` for the reader's quorum, `stamped` for timestamps, and `of_study` for a study's."""

    def __init__(self, verified: VerifiedLog, trust: Trust) -> None:
        replay_state = verified.replay_state
        self._verified, self._trust = verified, trust
        self._of_study: dict[str, Timeline] = {}
        self.trusted = Timeline.of(_with_foreign_cosignatures(verified, trust.quorum), trust.quorum)
        self.last_claim = max(each[-1] for kind, each in replay_state.positions.items() if kind != Anchor.kind)
        stamps = [
            (anchor.position, anchor.size, instant)
            for _, anchor in verified.entries(replay_state.with_tokens if trust.roots else ())
            if isinstance(anchor, Anchor)
            for instant in trust.stamped_at(anchor.tokens, anchor.note.encode())
        ]
        self.stamped = Timeline(*np.array(stamps, np.int64).reshape(-1, 3).T)
        self.tokens, self.good_tokens = replay_state.tokens, len(stamps)

    def of_study(self, design: Design) -> Timeline:
        """Return when a study's own witnesses saw each entry, across any replacements."""
        if design.name not in self._of_study:
            logged = REPLACEMENTS.run(self._verified.state, design.name)
            changes = [(each.entry, each.body.new_quorum) for each in logged]
            self._of_study[design.name] = Timeline.across(self._verified.replay_state, design.quorum, changes)
        return self._of_study[design.name]

    @property
    def cosigned_size(self) -> int:
        """The number of entries cosigned by the reader's quorum or, if there is none, by any witness."""
        return self.trusted.seen_size if self._trust.quorum.threshold else self._verified.replay_state.cosigned_size

    def check_against_policy(self) -> None:
        """Raise VerificationError unless the reader's quorum, if there is one, bears the log out.

        It must have cosigned every entry other than anchors. If a study's own witnesses cosigned its registration
        before its first origin, the reader's must have too.
        """
        if not self._trust.quorum.threshold:
            return
        if (seen := self.trusted.seen_size) <= self.last_claim:
            problem = f"entry {seen}: your policy's quorum has cosigned no tree that holds it"
            raise VerificationError(self._trust.explain_shortfall(problem))
        for design in all_designs(self._verified.state):
            if not design.quorum.threshold:
                continue
            position = STUDIES.require(self._verified.state, design.name).entry
            claimed, trusted = (each.first_seen([position]) for each in (self.of_study(design), self.trusted))
            if claimed < design.schedule.start <= trusted:
                problem = (
                    f"entry {position}: the study {design.name} rests on witnesses that it chose, and your "
                    "policy's quorum did not cosign it before its first origin"
                )
                raise VerificationError(self._trust.explain_shortfall(problem))


def _with_foreign_cosignatures(verified: VerifiedLog, quorum: Quorum) -> ReplayState:
    """Return a copy of the replay state that also has the cosignatures that only this reader's policy can check."""
    replay_state = verified.replay_state
    keys = [key for key in quorum.witnesses if isinstance(key, ForeignKey) and key.can_be_checked]
    found = {key.text: (array("q"), array("q")) for key in keys}
    for place, (_, anchor) in enumerate(verified.entries(replay_state.positions.get(Anchor.kind, ()) if keys else ())):
        assert isinstance(anchor, Anchor)
        for witness, instant in foreign_cosignatures(anchor.note, keys).items():
            places, instants = found[witness.text]
            places.append(place)
            instants.append(instant)
    return replace(replay_state, cosigned=replay_state.cosigned | found)
