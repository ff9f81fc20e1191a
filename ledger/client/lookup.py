"""Finding what a user means by a name, a digest, a file, or nothing at all."""

from pathlib import Path

from ledger.client.access import Access
from ledger.entries.outcomes import SERIES, Closes, Series, prices_digest
from ledger.entries.plans import StudyPlan
from ledger.entries.protocols import PROTOCOLS, Protocol
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, AnyPlan, Study, design_of
from ledger.errors import NotFoundError, RefusedError, located
from ledger.ingest.documents import PlanFile, read_protocol
from ledger.study.outcomes import read_vintages
from ledger.study.plans import completed_plan
from ledger.times import hour_of
from ledger.wording import listed, quoted

_LEAST_DIGITS = 8


def find_protocol(state: State, text: str | None) -> Protocol:
    """Return the protocol that a frozen version, the start of a digest, or a path names.

    Without a text it is the only frozen one. Raises RefusedError unless exactly one is found.
    """
    frozen = [record.body for record in PROTOCOLS.all(state)]
    found = frozen if text is None else [each for each in frozen if each.terms.version == text]
    if text and not found:
        found = [each for each in frozen if len(text) >= _LEAST_DIGITS and each.terms.sha256.startswith(text)]
    if text and Path(text).is_file():
        with located(text):
            own = read_protocol(Path(text))
        # A referee can name a version after someone else's file.
        if other := next((each.terms.sha256 for each in found if each.terms.sha256 != own.terms.sha256), None):
            raise RefusedError(
                f"{quoted(text)} is a file, and also names another protocol that is frozen. Rename the file, or pass "
                f"{other} for the frozen one"
            )
        return own
    if len(found) == 1:
        return found[0]
    if not (text or frozen):
        raise RefusedError("freeze a protocol first, with `ledger protocol freeze`, or pass its file as --protocol")
    problem = f"{quoted(text)} is neither a file nor one frozen protocol" if text else "pass --protocol"
    raise RefusedError(f"{problem}. The frozen versions are: {listed(each.terms.version for each in frozen)}")


def find_series(state: State, name: str | None) -> str | None:
    """Return the name if the series exists. Without a name, return the only series, or None if unclear."""
    if name is not None:
        SERIES.require(state, name)
        return name
    names = state.names("series/")
    return names[0] if len(names) == 1 else None


def find_plan(state: State, text: str, protocol: str | None, witnesses: tuple[str, ...]) -> tuple[AnyPlan, Protocol]:
    """Return the plan, as it would be stored, and the protocol of a registered study or a study file.

    `protocol` names the file of a protocol that is not frozen yet. Raises RefusedError if either is not found.
    """
    if not STUDIES.get(state, text) and not Path(text).is_file():
        raise NotFoundError(f"{quoted(text)} is neither a file nor a study; `ledger study list` shows the studies")
    if STUDIES.get(state, text):
        plan = STUDIES.require(state, text).body.plan
        return plan, PROTOCOLS.require(state, plan.protocol_sha256).body
    with located(text):
        file, given = PlanFile(Path(text)), find_protocol(state, protocol) if protocol else None
        plan = file.plan(state, given)
        found = given or PROTOCOLS.require(state, plan.protocol_sha256).body
        if found.terms.sha256 != plan.protocol_sha256:
            raise RefusedError(f"protocol_sha256 is not that of --protocol, which is {found.terms.sha256}")
        return completed_plan(plan, found.terms, state, witnesses), found


def closes_for(access: Access, plan: StudyPlan) -> Closes:
    """Return the closes of a plan's series. For a registered study, leave out those logged too late for it."""
    with access.view() as view:
        closes, known = Series(view.state, plan.series).everything(), STUDIES.get(view.state, plan.name)
        if not known or not isinstance(known.body, Study) or known.body.plan != plan:
            return closes
        design = design_of(view.state, plan.name)
    hashed = range(design.history_start, hour_of(known.body.prices_through) + 1)
    if prices_digest(each for each in closes.items() if each[0] in hashed) == known.body.prices_sha256:
        return closes
    with access.trusted_log() as trusted:
        verified = trusted.verified
        first = read_vintages(verified, design, verified.checkpoint.size).first
    return {hour: close for hour, close in closes.items() if hour in first or hour not in hashed}
