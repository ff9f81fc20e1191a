"""Running the whole registered family, and adjusting it as one."""

import math
import os
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import numpy as np
from msgspec import convert

from ledger.kinds.family import STRATA, endpoints, family
from ledger.kinds.studies import Design
from ledger.progress import Progress
from ledger.rows.columns import Flags, Floats

from .inference import holm
from .paired import PairedTests, Table
from .report import Comparison

Losses = Mapping[str, Floats]  # by endpoint


def run_family(
    design: Design, strata: Flags, losses: Mapping[str, Losses], progress: Progress
) -> list[Comparison]:
    """A result for each registered test, in the family's order."""
    plan, terms = design.plan, design.terms
    hypotheses = family(plan.candidates, terms)
    paired = PairedTests(strata, terms, len(hypotheses))

    def compare(task: tuple[str, str, str]) -> Table:
        candidate, comparator, endpoint = task
        ours, theirs = losses[candidate][endpoint], losses[plan.model_behind(comparator)][endpoint]
        return paired.compare(ours, theirs, with_primary=endpoint == "point")

    tasks = list(product(plan.candidates, terms.comparators, endpoints(terms)))
    tables = {}
    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        for task, table in zip(tasks, pool.map(compare, tasks), strict=True):
            tables[task] = {name: values.tolist() for name, values in table.items()}
            progress("Resampling", len(tables), len(tasks))

    results = []
    for candidate, comparator, stratum, endpoint, horizon in hypotheses:
        source, row = (endpoint, terms.horizons.index(horizon)) if horizon else ("point", -1)
        column = STRATA.index(stratum)
        results.append(
            {name: rows[row][column] for name, rows in tables[candidate, comparator, source].items()}
        )
    adjusted = holm(np.array([result["p_value"] for result in results])).tolist()
    return [
        _comparison(hypothesis._asdict(), result | {"p_holm": p_holm})
        for hypothesis, result, p_holm in zip(hypotheses, results, adjusted, strict=True)
    ]


def _comparison(names: dict[str, object], statistics: dict[str, float]) -> Comparison:
    defined = {name: None if math.isnan(value) else value for name, value in statistics.items()}
    status = "blocked" if defined["p_value"] is None else "tested"
    return convert(names | defined | {"status": status}, Comparison, strict=False)
