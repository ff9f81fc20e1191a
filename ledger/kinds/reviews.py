"""The entry that records a person's decision on a published result."""

from typing import ClassVar, Literal

from ledger.errors import RefusedError
from ledger.kinds.base import Body, Filing, Name, Text
from ledger.kinds.design import Design
from ledger.kinds.state import Register, State
from ledger.kinds.studies import design_of
from ledger.kinds.verdicts import ELIGIBLE, VERDICTS, Verdict
from ledger.tlog.canonical import Count, Sha256
from ledger.wording import listed, quoted

Decision = Literal["approve", "reject", "defer"]


class Review(Body, frozen=True):
    """Any referee may log one, and a later one stands beside the earlier."""

    kind = "review"
    role = "referee"
    since: ClassVar[int] = 2

    study: Name
    study_sha256: Sha256
    number: Count
    candidate: Name
    decision: Decision
    reason: Text

    def admit(self, state: State, filing: Filing) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        dispositions = {result.candidate: result.disposition for result in to_review(state, design).results}
        if self.candidate not in dispositions:
            raise RefusedError(f"{self.study} has no candidate {quoted(self.candidate)}; it has {listed(dispositions)}")
        if self.decision == "approve" and (disposition := dispositions[self.candidate]) != ELIGIBLE:
            raise RefusedError(f"{self.candidate} is {disposition}, and only an eligible candidate can be approved")
        REVIEWS.append(state, self.study, self.number, filing)

    def describe(self) -> str:
        return f"of {self.study}: {self.decision} {self.candidate}"


REVIEWS = Register("review", Review)


def to_review(state: State, design: Design) -> Verdict:
    study = design.name
    if not (verdict := VERDICTS.get(state, study)):
        raise RefusedError(f"{study} has no verdict to review; its referee logs it with `score --publish`")
    return verdict.body
