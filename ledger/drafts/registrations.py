"""Drafts of members, protocols, models and studies."""

from collections.abc import Iterable, Iterator

from ledger.confirmation import design_shortfalls
from ledger.drafts.draft import Draft, Signing
from ledger.errors import RefusedError
from ledger.kinds.base import Role
from ledger.kinds.members import MEMBERS, Member
from ledger.kinds.models import MODELS, Model
from ledger.kinds.outcomes import Series
from ledger.kinds.plans import Plan
from ledger.kinds.protocols import PROTOCOLS, Protocol
from ledger.kinds.state import State
from ledger.kinds.studies import STUDIES, Study
from ledger.storage.snapshot import Snapshot
from ledger.times import hour_of, show_hour
from ledger.wording import counted


def draft_member(name: str, key: bytes, roles: Iterable[Role], snapshot: Snapshot, signing: Signing) -> Draft:
    known = MEMBERS.get(snapshot.state, name)
    member = Member(name, key, tuple(sorted({*roles, *(known.body.roles if known else ())})))
    return Draft(known.entry if known and known.body == member else member)


def draft_protocol(protocol: Protocol, snapshot: Snapshot, signing: Signing) -> Draft:
    known = PROTOCOLS.get(snapshot.state, protocol.terms.sha256)
    return Draft(known.entry if known else protocol)


def draft_model(model: Model, snapshot: Snapshot, signing: Signing) -> Draft:
    known = MODELS.get(snapshot.state, model.name)
    return Draft(known.entry if known and (known.owner, known.body) == (signing.member, model) else model)


def draft_study(plan: Plan, usual_witnesses: tuple[str, ...], snapshot: Snapshot, signing: Signing) -> Draft:
    state = snapshot.state
    terms, known = PROTOCOLS.require(state, plan.protocol_sha256).body.terms, STUDIES.get(state, plan.name)
    # The witnesses in use may have changed since, and the request is still the same one.
    if known and (known.owner, known.body.plan) == (
        signing.member,
        plan.completed(terms, known.body.plan.witnesses or ()),
    ):
        return Draft(known.entry)
    if plan.is_live and plan.witnesses is None and not usual_witnesses and any(snapshot.names("anchored/")):
        raise RefusedError(
            "this ledger has had witnesses, but this LEDGER_HOME names none. Add them with `ledger witness add`, or "
            'list them in the study; "witnesses": [] means none'
        )
    study = Study.of(plan.completed(terms, usual_witnesses), state)
    shortfalls = list(design_shortfalls(study.plan, terms)) if plan.is_live else []
    notes = ["Its evidence can only be exploratory.", *shortfalls] if shortfalls else []
    return Draft(study, (*notes, *_gap_notes(study, state)))


def _gap_notes(study: Study, state: State) -> Iterator[str]:
    hours = range(study.plan.origins.start, hour_of(study.prices_through) + 1)
    closes = Series(state, study.plan.series).standing(hours.start, hours.stop - 1)
    if gaps := [hour for hour in hours if hour not in closes]:
        yield (
            f"The series lacks {counted(len(gaps), 'close')} inside this study, first at {show_hour(gaps[0])}. The "
            f"study will never read them, and is blocked if over {study.plan.rules.max_missing_outcomes:.0%} of its "
            "keys have no outcome. To use them, log them and register a study under another name."
        )
