"""What the anchors of a verified log prove to one reader."""

from array import array
from functools import lru_cache, partial

import numpy as np
from msgspec.structs import replace

from ledger.errors import VerificationError
from ledger.kinds.anchors import Anchor
from ledger.kinds.studies import STUDIES, all_designs
from ledger.tlog.cosignature import foreign_cosignatures
from ledger.tlog.note import ForeignKey
from ledger.tlog.policy import Quorum
from ledger.trust.beliefs import Trust
from ledger.trust.clocks import Timeline
from ledger.verification.tally import Tally
from ledger.verification.whole import Verified


class Evidence:
    def __init__(self, verified: Verified, trust: Trust) -> None:
        tally = verified.tally
        self._verified, self._trust = verified, trust
        self.by = lru_cache(maxsize=8)(partial(Timeline.of, tally))  # the timeline of a quorum
        self.trusted = Timeline.of(_with_foreign_cosignatures(verified, trust.quorum), trust.quorum)
        self.last_claim = max(each[-1] for kind, each in tally.positions.items() if kind != Anchor.kind)
        stamps = [
            (anchor.position, anchor.size, instant)
            for _, anchor in verified.entries(tally.with_tokens if trust.roots else ())
            if isinstance(anchor, Anchor)
            for instant in trust.stamped_at(anchor.tokens, anchor.note.encode())
        ]
        self.stamped = Timeline(*np.array(stamps, np.int64).reshape(-1, 3).T)
        self.tokens, self.good_tokens = tally.tokens, len(stamps)

    @property
    def cosigned_size(self) -> int:
        """How many entries the reader's quorum cosigned, or without one, any witness that the log names."""
        return self.trusted.seen_size if self._trust.quorum.threshold else self._verified.tally.cosigned_size

    def check_against_policy(self) -> None:
        if not self._trust.quorum.threshold:
            return
        if (seen := self.trusted.seen_size) <= self.last_claim:
            problem = f"entry {seen}: your policy's quorum has cosigned no tree that holds it"
            raise VerificationError(self._trust.explain_shortfall(problem))
        for design in all_designs(self._verified.state):
            if not design.quorum.threshold:
                continue
            position = STUDIES.require(self._verified.state, design.name).entry
            claimed, trusted = (each.first_seen([position]) for each in (self.by(design.quorum), self.trusted))
            if claimed < design.schedule.start <= trusted:
                problem = (
                    f"entry {position}: the study {design.name} rests on witnesses that it chose, and your "
                    "policy's quorum did not cosign it before its first origin"
                )
                raise VerificationError(self._trust.explain_shortfall(problem))


def _with_foreign_cosignatures(verified: Verified, quorum: Quorum) -> Tally:
    """Return a copy of the tally that also has the cosignatures that only this reader's keys can check."""
    tally = verified.tally
    keys = [key for key in quorum.witnesses if isinstance(key, ForeignKey) and key.can_be_checked]
    found = {key.text: (array("q"), array("q")) for key in keys}
    for place, (_, anchor) in enumerate(verified.entries(tally.positions.get(Anchor.kind, ()) if keys else ())):
        assert isinstance(anchor, Anchor)
        for witness, instant in foreign_cosignatures(anchor.note, keys).items():
            places, instants = found[witness.text]
            places.append(place)
            instants.append(instant)
    return replace(tally, cosigned=tally.cosigned | found)
