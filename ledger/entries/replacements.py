"""The entry that changes a running study's witnesses, and which of them each entry then needs."""

from collections.abc import Sequence
from typing import ClassVar

from ledger.entries.anchors import anchored_size
from ledger.entries.base import AdmissionContext, Text
from ledger.entries.design import Design
from ledger.entries.plans import Whole, Witnesses, check_quorum
from ledger.entries.rulings import Ruling
from ledger.entries.state import Record, Register, State
from ledger.errors import RefusedError
from ledger.tlog.canonical import Count
from ledger.tlog.note import parse_witness_key
from ledger.tlog.policy import Quorum
from ledger.wording import counted


class Replacement(Ruling, frozen=True):
    """Names the witnesses that must cosign a study's later entries. It takes effect once those before it cosign it."""

    kind = "replacement"
    since: ClassVar[int] = 3

    number: Count
    witnesses: Witnesses
    quorum: Whole
    reason: Text

    @property
    def new_quorum(self) -> Quorum:
        return Quorum(self.quorum, tuple(map(parse_witness_key, self.witnesses)))

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = self.open_design(state, context)
        check_replaceable(design)
        check_quorum(self.quorum, self.new_quorum.witnesses)
        self.check_newcomers(design)
        before = quorums_of(state, design)[-1]
        if (self.quorum, {*self.new_quorum.members}) == (before.threshold, {*before.members}):
            raise RefusedError(f"{self.study} already has those witnesses and that quorum")
        REPLACEMENTS.append(state, self.study, self.number, context)

    def check_newcomers(self, design: Design) -> None:
        # A witness cosigns any entry unread, so its cosignature is no consent. Without this rule a referee could hand
        # the study to witnesses of its own, who would state any time.
        if (new := len({*self.new_quorum.members} - {*design.quorum.members})) >= self.quorum:
            raise RefusedError(
                f"{counted(new, 'witness', 'witnesses')} that the study did not register could meet a quorum of "
                f"{self.quorum}. Every quorum must need a registered witness, so keep more of those"
            )

    def describe(self) -> str:
        return f"of the witnesses of {self.study} by {self.new_quorum.describe()}: {self.reason}"


REPLACEMENTS = Register("replacement", Replacement)


def check_replaceable(design: Design) -> None:
    """Raise RefusedError unless a study has witnesses, and its method lets them change."""
    if not design.quorum.threshold:
        raise RefusedError(f"{design.name} has no witnesses, so none could cosign a replacement")
    if design.is_legacy:
        raise RefusedError(f"{design.name} has the method {design.method}, under which witnesses never change")


def quorums_of(state: State, design: Design) -> list[Quorum]:
    """Return a study's registered quorum, and then that of each replacement."""
    replacements = [each.body for each in REPLACEMENTS.run(state, design.name)]
    for each in replacements:  # a server's entries have not been replayed, and a fork could name its own witnesses
        each.check_newcomers(design)
    return [design.quorum, *(each.new_quorum for each in replacements)]


def replacements_in_force(state: State, design: Design) -> Sequence[Record[Replacement]]:
    """Return the replacements that have taken effect, oldest first."""
    logged = REPLACEMENTS.run(state, design.name)
    for number, (record, before) in enumerate(zip(logged, quorums_of(state, design), strict=False)):
        if before.met_at({key: 0 for key in before.witnesses if anchored_size(state, key.text) > record.entry}) is None:
            return logged[:number]
    return logged


def quorum_in_force(state: State, design: Design) -> Quorum:
    """Return the quorum of the newest replacement that has taken effect, or else the registered one."""
    return quorums_of(state, design)[len(replacements_in_force(state, design))]


def quorum_needed(state: State, design: Design, position: int | None = None) -> Quorum:
    """Return who must cosign a study's entry at a position, by default its next.

    While an earlier replacement has not taken effect, that is the quorums before and after it together.
    """
    last = sum(position is None or each.entry < position for each in REPLACEMENTS.run(state, design.name))
    needed = quorums_of(state, design)[min(len(replacements_in_force(state, design)), last) : last + 1]
    return Quorum(len(needed), tuple(needed)) if needed[1:] else needed[0]
