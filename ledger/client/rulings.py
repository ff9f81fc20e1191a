"""Drafts of the entries that end a study: reveals, interim looks, withdrawals, verdicts and reviews."""

from ledger import times
from ledger.client.drafts import Draft, Signing, View
from ledger.entries.design import Design
from ledger.entries.forecasts import commit_positions, sealed_under
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES
from ledger.entries.rulings import LOOKS, WITHDRAWALS, Look, Withdrawal, check_readable
from ledger.entries.sealing import Opening, Reveal, Seal, revealed
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, design_of
from ledger.entries.verdicts import REVIEWS, VERDICTS, Decision, Review, Verdict, check_ripe, last_change, to_review
from ledger.errors import RefusedError, UnavailableError
from ledger.wording import listed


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
    """Return the studies past their cutoff in which the member still has something sealed."""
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


def draft_look(study: str, reason: str, view: View, signing: Signing) -> Draft:
    design, looks = _own_design(view, study, signing), LOOKS.run(view.state, study)
    if looks and looks[-1].body.reason == reason:
        return Draft(looks[-1].entry)
    notes = ["The study can now be scored early, and its evidence is exploratory for good."]
    if design.sealed:
        notes.append("Its forecasts stay sealed until each team runs `ledger reveal --study`.")
    return Draft(Look(study, design.sha256, len(looks), reason), tuple(notes))


def draft_withdrawal(study: str, reason: str, view: View, signing: Signing) -> Draft:
    design, known = _own_design(view, study, signing), WITHDRAWALS.get(view.state, study)
    withdrawal = Withdrawal(study, design.sha256, reason)
    return Draft(known.entry if known and known.body == withdrawal else withdrawal)


def draft_verdict(verdict: Verdict, view: View, signing: Signing) -> Draft:
    state, design = view.state, _own_design(view, verdict.study, signing)
    if known := VERDICTS.get(state, verdict.study):
        return Draft(known.entry)
    check_ripe(state, design, times.now())  # the rule reads the log's clock, which is the operator's to set
    if not design.is_live and not WITHDRAWALS.get(state, verdict.study):
        _check_under_way(state, design)
    if (last := last_change(state, design)) >= verdict.size:
        raise UnavailableError(f"entry {last} landed while {verdict.study} was being scored; publish it again")
    return Draft(verdict)


def draft_review(
    replayed: Verdict, candidate: str | None, decision: Decision, reason: str, view: View, signing: Signing
) -> Draft:
    study, design = replayed.study, design_of(view.state, replayed.study)
    published = to_review(view.state, design)
    if (published.evidence, published.results) != (replayed.evidence, replayed.results):
        raise RefusedError(f"that is not the published verdict; score {study} again")
    reviews = REVIEWS.run(view.state, study)
    if candidate is None:
        candidate, *others = design.candidates
        if others:
            raise RefusedError(f"pass --candidate with one of {listed(design.candidates)}")
    mine = [each for each in reviews if (each.owner, each.body.candidate) == (signing.member, candidate)]
    if mine and (mine[-1].body.decision, mine[-1].body.reason) == (decision, reason):
        return Draft(mine[-1].entry)
    return Draft(Review(study, design.sha256, len(reviews), candidate, decision, reason))


def _check_under_way(state: State, design: Design) -> None:
    """Refuse a verdict on an unfinished backtest. It could only be `blocked`, and would end the study for good."""
    absent = [model for model in design.models if not commit_positions(state, design, model)]
    newest = SERIES.require(state, design.series).body.last_hour
    if design.champion in absent or {*design.candidates} <= {*absent}:
        lack = f"nothing is committed for {listed(absent)}"
    elif (design.schedule.origins[-1] - newest) / len(design.schedule.origins) > design.rules.max_missing_outcomes:
        lack = f"its prices end at {times.show_hour(newest)}"
    else:
        return
    raise RefusedError(
        f"{design.name} is unfinished: {lack}, and a verdict is permanent. To end it anyway, `ledger study withdraw` it"
    )


def _own_design(view: View, study: str, signing: Signing) -> Design:
    STUDIES.check_owner(view.state, study, signing.member)
    return design_of(view.state, study)
