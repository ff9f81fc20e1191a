"""Drafts of members, protocols, models and studies."""

from collections.abc import Iterable

from ledger.drafts.draft import Draft
from ledger.kinds.base import Role
from ledger.kinds.members import MEMBERS, Member
from ledger.kinds.models import MODELS, Model
from ledger.kinds.plans import Plan
from ledger.kinds.protocols import PROTOCOLS, Protocol
from ledger.kinds.studies import STUDIES, Study
from ledger.storage.snapshot import Snapshot


def draft_member(name: str, key: bytes, roles: Iterable[Role], snapshot: Snapshot, signer: str) -> Draft:
    known = MEMBERS.get(snapshot.state, name)
    member = Member(name, key, tuple(sorted({*roles, *(known.body.roles if known else ())})))
    return Draft(known.entry if known and known.body == member else member)


def draft_protocol(protocol: Protocol, snapshot: Snapshot, signer: str) -> Draft:
    known = PROTOCOLS.get(snapshot.state, protocol.terms.sha256)
    return Draft(known.entry if known else protocol)


def draft_model(model: Model, snapshot: Snapshot, signer: str) -> Draft:
    known = MODELS.get(snapshot.state, model.name)
    return Draft(known.entry if known and (known.owner, known.body) == (signer, model) else model)


def draft_study(plan: Plan, snapshot: Snapshot, signer: str) -> Draft:
    state = snapshot.state
    plan = plan.completed(PROTOCOLS.require(state, plan.protocol_sha256).body.terms)
    known = STUDIES.get(state, plan.name)
    return Draft(
        known.entry if known and (known.owner, known.body.plan) == (signer, plan) else Study.of(plan, state)
    )
