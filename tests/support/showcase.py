"""Scored studies of each kind that a report has to show, built in memory."""

import json
import re
from dataclasses import replace
from html import unescape

from msgspec import structs

from ledger.entries.terms import CHAMPION
from ledger.scoring.report.scored import score_history
from ledger.study.protocol_texts import hourly_protocol
from support.histories import Scenario, plan_of, shadow_plan

TERMS = {"minimum_pairs": 40, "minimum_blocks": 4, "block_length": 24, "replicates": 500}


def scored(scenario, vintage="first", life=None, **history):
    """`life` and `history` change the fields of those names."""
    plain = scenario.history
    changes = {"protocol": json.loads(hourly_protocol()), "life": structs.replace(plain.life, **life or {})}
    return score_history(replace(plain, **changes | history), vintage=vintage)


def text_of(page):
    """The words of some HTML, without its drawings."""
    page = re.sub(r"<(style|script|svg)\b.*?</\1>|<[^>]*>", " ", page, flags=re.S)
    return " ".join(unescape(page).split())


def small(plan=None, **terms):
    """With one comparator, so that it is quick to draw, and no forecasts yet."""
    return Scenario.of(plan or plan_of(), **{"comparators": (CHAMPION,), "schema_version": 2} | terms)


def entered(study, skill=0.5):
    """With forecasts of every model. The champion's have no skill."""
    plan, levels = study.design, len(study.terms.quantiles)
    rows = {name: study.forecasts(skill * (name != plan.champion), seed=n) for n, name in enumerate(plan.models)}
    return study.committing(
        **{name: [row._replace(quantiles=row.quantiles[:levels]) for row in each] for name, each in rows.items()}
    )


def eligible(days=60):
    study = Scenario.of(shadow_plan(24 * days), **TERMS)
    return study.committing(old=study.forecasts(0.02, seed=1), new=study.forecasts(0.4, seed=2))


def blocked():
    study = Scenario.of(shadow_plan(24 * 20, exploratory=True), **TERMS | {"minimum_pairs": 100})
    rows = study.forecasts(0.3, seed=2)
    rows[400:440] = [row._replace(declared="failed", reason="out of memory") for row in rows[400:440]]
    del rows[900:1100]
    return study.committing(old=study.forecasts(0.02, seed=1), new=rows)


def crowded(candidates=10, days=60):
    names = [f"{kind}-{n}" for n in range(candidates) for kind in [["gbm", "timesfm", "chronos-bolt-base"][n % 3]]]
    study = Scenario.of(structs.replace(plan_of(24 * days), candidates=tuple(names)), **TERMS)
    rows = {name: study.forecasts(0.03 * (n % 10) - 0.05, seed=n + 2) for n, name in enumerate(names)}
    return study.committing(old=study.forecasts(0.02, seed=1), **rows)
