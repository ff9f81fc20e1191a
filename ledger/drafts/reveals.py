"""The draft that opens a team's sealed forecasts."""

from ledger import times
from ledger.drafts.draft import Draft, Signing, View
from ledger.errors import RefusedError
from ledger.kinds.design import Design
from ledger.kinds.forecasts import sealed_under
from ledger.kinds.models import MODELS
from ledger.kinds.reveals import Opening, Reveal, revealed
from ledger.kinds.rulings import check_readable
from ledger.kinds.state import State
from ledger.kinds.studies import design_of
from ledger.sealing import Seal


def draft_reveal(study: str, secret: bytes, view: View, signing: Signing) -> Draft:
    state = view.state
    design = design_of(state, study)
    models = _sealed_models(state, design, signing.member)
    if not models:
        raise RefusedError(f"{signing.member} has no sealed forecasts in {study}")
    check_readable(state, design, times.now())  # the rule reads the log's clock, which is the operator's to set
    earlier = {model: reveal[0] for model in models if (reveal := revealed(state, design, model))}
    openings = [Opening(model, Seal(view.log, design, model).key(secret)) for model in models if model not in earlier]
    if not openings:
        return Draft(max(earlier.values()))
    early = "The study is still running, so anyone can now read these models' later forecasts as they are committed."
    notes = (early,) if signing.time < design.cutoff else ()
    return Draft(Reveal(study, design.sha256, tuple(openings)), notes)


def studies_due(view: View, signing: Signing) -> list[str]:
    """Those past their cutoff in which the member still has something sealed."""
    state = view.state
    designs = (design_of(state, name) for name in state.names("study/"))
    return [
        design.name
        for design in designs
        if design.cutoff <= signing.time
        and not all(revealed(state, design, model) for model in _sealed_models(state, design, signing.member))
    ]


def _sealed_models(state: State, design: Design, member: str) -> list[str]:
    mine = (model for model in design.models if MODELS.require(state, model).owner == member)
    return [model for model in mine if sealed_under(state, design, model)]
