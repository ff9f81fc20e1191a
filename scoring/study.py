"""Scoring a study from end to end."""

from base64 import b64encode
from collections.abc import Iterator
from functools import partial

import numpy as np

from ledger.errors import VerificationError
from ledger.history import History
from ledger.kinds.family import STRATA
from ledger.kinds.terms import BASELINES
from ledger.progress import Progress, unwatched
from ledger.sealing import Opened
from ledger.times import HOUR

from .attempts import committed_predictions, derived_predictions
from .baselines import baseline_returns, quantile_offsets
from .comparisons import Family
from .gates import Case
from .losses import all_losses
from .market import Market
from .report import Candidate, KeyChange, LogRead, OtherStudy, Report
from .strata import memberships
from .summaries import model_totals, summaries, totals
from .verdict import ELIGIBLE, Proof, evidence_shortfalls, judge


def score(history: History, progress: Progress = unwatched) -> Report:
    """Raises VerificationError where a candidate is eligible only on witnesses that the reader does not trust."""
    report = _report(history, progress)
    held_back = [name for name, each in report.candidates.items() if each.finding != each.disposition]
    if held_back and report.evidence == "confirmatory" and history.identities == "log and witnesses":
        claimed = _report(history.without_policy(), progress).candidates
        for name in held_back:
            if claimed[name].disposition == ELIGIBLE:
                raise VerificationError(
                    f"{name} is eligible by the study's own witnesses, but not by your policy's. "
                    f"{report.candidates[name].reason}"
                )
    return report


def _report(history: History, progress: Progress) -> Report:
    design = history.design
    plan, terms = design.plan, design.terms
    market = Market.of(history.closes, design)
    outcomes, strata = market.outcomes(market.origins), memberships(market, plan)

    derived, strongest = baseline_returns(market, design)
    offsets = quantile_offsets(market, terms.quantiles)
    predictions = {
        model: committed_predictions(commits, design, market, outcomes) for model, commits in history.commits.items()
    } | {name: derived_predictions(derived[name], offsets, outcomes) for name in BASELINES}
    losses = {
        model: all_losses(each.returns, each.quantiles, outcomes, terms.quantiles, plan.rules.direction_deadband)
        for model, each in predictions.items()
    }
    family = Family(design, strata, losses, progress)
    tests, shortfalls = family.results(), evidence_shortfalls(history)
    scored = {model: each.scored for model, each in predictions.items()}
    unproven = {model: each.unproven for model, each in predictions.items()}

    def judged(candidate: str) -> Candidate:
        def unscored_beyond(model: str) -> int:
            return int(scored[model].sum() - scored[candidate].sum())

        case = Case(
            plan=plan,
            terms=terms,
            tests=[test for test in tests if test.candidate == candidate],
            keys=outcomes.size,
            keys_without_outcome=int(np.isnan(outcomes).sum()),
            unscored_beyond_champion=unscored_beyond(plan.champion),
            unopened=[*_unopened(history, candidate), *_unopened(history, plan.champion)],
        )
        either_unproven = unproven[candidate] | unproven[plan.champion]
        proof = Proof(
            unusable=int((~scored[candidate] | ~scored[plan.champion] | either_unproven).sum()),
            unproven=int(either_unproven.sum()),
            tests_with_ties=partial(family.results_with_ties, candidate, unproven),
        )
        beyond = {name: unscored_beyond(plan.model_behind(name)) / outcomes.size for name in terms.comparators}
        return judge(case, beyond, shortfalls, proof if plan.is_live else None)

    return Report(
        study=plan,
        method=design.study.method,
        protocol_version=terms.version,
        protocol_sha256=terms.sha256,
        terms=terms,
        family_sha256=design.study.family_sha256,
        family_size=len(tests),
        prices_sha256=design.study.prices_sha256,
        log=LogRead(
            key=history.log.text,
            size=history.checkpoint.size,
            root=b64encode(history.checkpoint.root).decode(),
            identities=history.identities,
            unverified_tokens=history.unverified_tokens,
            clock_contradictions=history.clock_contradictions,
        ),
        evidence="exploratory" if shortfalls else "confirmatory",
        evidence_reasons=shortfalls,
        candidates={candidate: judged(candidate) for candidate in plan.candidates},
        other_studies=[
            OtherStudy(name=other.name, phase=other.phase, candidates=other.candidates)
            for other in history.other_studies
        ],
        key_changes=[
            KeyChange(
                entry=entry, member=member, change="revoked" if revoked else "replaced", by=by, forced=by != member
            )
            for entry, member, revoked, by in history.key_events
        ],
        totals=totals(np.stack([predictions[model].status for model in plan.models])),
        models={
            model: model_totals(model, history, each, losses[model]["point"]) for model, each in predictions.items()
        },
        strata=dict(zip(STRATA, strata.sum(axis=0).tolist(), strict=True)),
        strongest_simple=strongest,
        summaries=[
            summary
            for model, each in predictions.items()
            for summary in summaries(model, each, losses[model], outcomes, strata, terms)
        ],
        tests=tests,
    )


def _unopened(history: History, model: str) -> Iterator[str]:
    """Only what was logged by the last deadline counts, or a team could still block a verdict once it was known."""
    plan = history.design.plan
    last_deadline = plan.origins[-1] * HOUR + plan.grace
    states = {commit.opened for commit in history.commits.get(model, []) if commit.logged_at <= last_deadline}
    if Opened.SEALED in states:
        yield f"The team {history.teams[model]} has not revealed the forecasts of {model}."
    elif Opened.BROKEN in states:
        yield f"Some forecasts of {model} do not open with the key that the team {history.teams[model]} revealed."
