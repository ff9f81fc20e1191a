"""What the anchors of a verified log prove to one reader."""

from functools import lru_cache, partial

import numpy as np

from ledger.errors import VerificationError
from ledger.kinds.anchors import Anchor
from ledger.kinds.studies import STUDIES, all_designs
from ledger.trust.beliefs import Trust
from ledger.trust.clocks import Timeline
from ledger.verification.whole import Verified


class Evidence:
    def __init__(self, verified: Verified, trust: Trust) -> None:
        tally = verified.tally
        self._verified, self._trust = verified, trust
        self.by = lru_cache(maxsize=8)(partial(Timeline.of, tally))  # the timeline of a quorum
        self.trusted = self.by(trust.quorum)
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
        """By the reader's quorum, or without one, by any witness that the log names."""
        return self.trusted.seen_size if self._trust.quorum.threshold else self._verified.tally.cosigned_size

    def check_against_policy(self) -> None:
        if not self._trust.quorum.threshold:
            return
        if (seen := self.trusted.seen_size) <= self.last_claim:
            raise VerificationError(f"entry {seen}: your policy's quorum has cosigned no tree that holds it")
        for design in all_designs(self._verified.state):
            if not design.quorum.threshold:
                continue
            position = STUDIES.require(self._verified.state, design.name).entry
            claimed, trusted = (each.first_seen([position]) for each in (self.by(design.quorum), self.trusted))
            if claimed < design.schedule.start <= trusted:
                raise VerificationError(
                    f"entry {position}: the study {design.name} rests on witnesses that it chose, and your "
                    "policy's quorum did not cosign it before its first origin"
                )
