"""The entries by which a study's own referee departs from its plan: interim looks and withdrawal."""

from typing import ClassVar

from ledger.entries.base import AdmissionContext, Body, Name, Text
from ledger.entries.design import Design
from ledger.entries.state import Register, State
from ledger.entries.studies import STUDIES, design_of
from ledger.errors import RefusedError
from ledger.times import show_instant
from ledger.tlog.canonical import Count, Sha256


class Ruling(Body, frozen=True):
    """An entry that only the referee who registered a study may log, and only until the study has its verdict."""

    role = "referee"
    since: ClassVar[int] = 2

    study: Name
    study_sha256: Sha256

    def open_design(self, state: State, context: AdmissionContext) -> Design:
        """Return the study's design. Raises RefusedError unless the signer registered it and it has no verdict yet."""
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        STUDIES.check_owner(state, self.study, context.member)
        if is_published(state, self.study):
            raise RefusedError(f"{self.study} has its verdict, and the first verdict stands")
        return design


class Look(Ruling, frozen=True):
    """Lets a live study be revealed and scored before its cutoff. Its evidence is then exploratory."""

    kind = "look"

    number: Count
    reason: Text

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = self.open_design(state, context)
        if design.by_round:
            raise RefusedError("anyone may see its running scores, and its protocol plans the looks that can decide it")
        if not design.is_live:
            raise RefusedError(f"a {design.phase} can be scored at any time, so it needs no interim look")
        if context.time >= design.cutoff:
            raise RefusedError(f"the cutoff, {show_instant(design.cutoff)}, has passed, so no look is needed")
        LOOKS.append(state, self.study, self.number, context)

    def describe(self) -> str:
        return f"at {self.study}: {self.reason}"


class Withdrawal(Ruling, frozen=True):
    """Gives a study up. It stays in the ledger and in every report, and its evidence is exploratory."""

    kind = "withdrawal"

    reason: Text

    def admit(self, state: State, context: AdmissionContext) -> None:
        self.open_design(state, context)
        if earlier := WITHDRAWALS.get(state, self.study):
            raise RefusedError(f"entry {earlier.entry} already withdrew {self.study}")
        WITHDRAWALS.put(state, self.study, context)

    def describe(self) -> str:
        return f"of {self.study}: {self.reason}"


LOOKS = Register("look", Look)
WITHDRAWALS = Register("withdrawal", Withdrawal)


def is_published(state: State, study: str) -> bool:
    return state.get(f"verdict/{study}") is not None


def check_readable(state: State, design: Design, instant: int) -> None:
    """Raise RefusedError if a live study may not yet be revealed or scored: it needs its cutoff, or a logged look."""
    is_early = design.is_live and not design.by_round and instant < design.cutoff
    if is_early and not LOOKS.get(state, f"{design.name}/0"):
        raise RefusedError(
            f"{design.name} is revealed and scored only after its cutoff, {show_instant(design.cutoff)}. Its "
            "referee can allow it sooner with `ledger study look`, which makes the evidence exploratory for good"
        )
