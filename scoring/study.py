"""Scoring a study from end to end."""

from base64 import b64encode

import numpy as np

from ledger.history import History
from ledger.kinds.family import STRATA
from ledger.kinds.terms import BASELINES
from ledger.progress import Progress, unwatched

from .attempts import committed_predictions, derived_predictions
from .baselines import baseline_returns, quantile_offsets
from .comparisons import run_family
from .gates import Case
from .losses import all_losses
from .market import Market
from .report import LogRead, OtherStudy, Report
from .strata import memberships
from .summaries import model_totals, summaries, totals
from .verdict import evidence_shortfalls, judge


def score(history: History, progress: Progress = unwatched) -> Report:
    design = history.design
    plan, terms = design.plan, design.terms
    market = Market.of(history.closes, design)
    outcomes, strata = market.outcomes(market.origins), memberships(market, plan)

    derived, strongest = baseline_returns(market, design)
    offsets = quantile_offsets(market, terms.quantiles)
    predictions = {
        model: committed_predictions(packed, design, market, outcomes)
        for model, packed in history.attempts.items()
    } | {name: derived_predictions(derived[name], offsets, outcomes) for name in BASELINES}
    losses = {
        model: all_losses(
            each.returns, each.quantiles, outcomes, terms.quantiles, plan.rules.direction_deadband
        )
        for model, each in predictions.items()
    }
    tests = run_family(design, strata, losses, progress)

    scored = {model: int(each.scored.sum()) for model, each in predictions.items()}
    candidates = {}
    for candidate in plan.candidates:
        case = Case(
            plan=plan,
            terms=terms,
            tests=[test for test in tests if test.candidate == candidate],
            keys=outcomes.size,
            keys_without_outcome=int(np.isnan(outcomes).sum()),
            unscored_beyond_champion=scored[plan.champion] - scored[candidate],
        )
        beyond = {name: scored[plan.model_behind(name)] - scored[candidate] for name in terms.comparators}
        candidates[candidate] = judge(case, {name: keys / outcomes.size for name, keys in beyond.items()})

    shortfalls = evidence_shortfalls(plan)
    return Report(
        study=plan,
        method=design.study.method,
        protocol_version=terms.version,
        protocol_sha256=terms.sha256,
        family_sha256=design.study.family_sha256,
        family_size=len(tests),
        prices_sha256=design.study.prices_sha256,
        log=LogRead(
            key=history.log.text,
            size=history.checkpoint.size,
            root=b64encode(history.checkpoint.root).decode(),
            identities_checked=False,
        ),
        evidence="exploratory" if shortfalls else "confirmatory",
        evidence_reasons=shortfalls,
        candidates=candidates,
        other_studies=[
            OtherStudy(name=other.name, phase=other.phase, candidates=other.candidates)
            for other in history.other_studies
        ],
        totals=totals(np.stack([predictions[model].status for model in plan.models])),
        models={
            model: model_totals(model, plan, each, losses[model]["point"])
            for model, each in predictions.items()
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
