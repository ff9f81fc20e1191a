"""From a starting point to a live study that is ready to be registered, in one call."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from inspect import signature
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from msgspec import structs

from ledger import times
from ledger.client.arguments import whole_number
from ledger.client.book import Ledger
from ledger.client.keywords import check_text
from ledger.entries.base import check_name
from ledger.entries.models import MODELS
from ledger.entries.protocols import Protocol
from ledger.entries.studies import STUDIES, AnyPlan
from ledger.errors import RefusedError
from ledger.ingest.documents import read_protocol
from ledger.wording import listed

from .api import StudyCheck, check_study, new_protocol, new_study


@dataclass(frozen=True)
class ProposedStudy:
    """The two documents for `Ledger.start_study`, and the `check` that says what they mean."""

    protocol: Protocol
    plan: AnyPlan
    check: StudyCheck


def propose_study(
    book: Ledger, name: str, *, champion: str, candidates: str | Iterable[str], minutes: int = 5, **choices: Any
) -> ProposedStudy:
    """Return a new protocol, whose version is `name`, and a live study under it with the witnesses now in use.

    `choices` are the keywords of `new_protocol` and `new_study`. Without a first origin, it begins with the first round
    that is at least `minutes` away. Nothing is written. Raises RefusedError if registering it would be refused.
    """
    check_text(name=name)
    check_name(name, "study")
    soonest = times.now() + whole_number("minutes", minutes, 1, 10**6) * times.MINUTE
    with book.access.view() as view:
        STUDIES.check_unused(view.state, name)
    of_study = {key: choices.pop(key) for key in signature(new_study).parameters if key in choices}
    with TemporaryDirectory() as folder:
        protocol_file, study_file = Path(folder, "protocol.json"), Path(folder, f"{name}.study.json")
        new_protocol(protocol_file, version=name, **choices)
        of_study |= {"name": name, "protocol": protocol_file, "soonest": times.moment_at(soonest)}
        new_study(book, study_file, champion=champion, candidates=candidates, **of_study)
        check, protocol = check_study(book, study_file, protocol=protocol_file), read_protocol(protocol_file)
    if check.refusal:
        raise RefusedError(
            check.refusal.removeprefix(f"{study_file}: ").replace('add "exploratory": true', "pass --exploratory")
        )
    facts = {"Protocol": f"{name}. {protocol.parsed['purpose']}"} | check.outlook.facts | _parties(book, check.plan)
    return ProposedStudy(protocol, check.plan, replace(check, outlook=structs.replace(check.outlook, facts=facts)))


def _parties(book: Ledger, plan: AnyPlan) -> dict[str, str]:
    """Say whose models and which witnesses the study would be bound to, since the user has named neither."""
    with book.access.view() as view:
        models = filter(None, (MODELS.get(view.state, name) for name in (plan.champion, *plan.candidates)))
        owners = listed(f"{each.body.name} is {each.owner}'s" for each in models)
    names = [witness.name for witness in plan.witness_keys]
    witnesses = f"{plan.quorum} of {listed(names)}." if names else "None."
    invited = [each.name for each in book.invitations.list() if not each.roles and each.state in ("open", "used")]
    if absent := [name for name in invited if name not in names]:
        witnesses += f" Invited, but not in use and so LEFT OUT: {listed(absent)}."
    return {"Teams": f"{owners}.", "Witnesses": witnesses}
