"""The method `every-gate/v1`, which protocol version 3 uses: a candidate is eligible only if every gate holds.

So the gates need no adjustment for one another. Source: Berger (1982), "Multiparameter hypothesis testing and
acceptance sampling". `decide` runs the whole rule on plain arrays, and needs no ledger.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ledger.entries.design import Design
from ledger.entries.terms_v3 import METHOD
from ledger.entries.verdicts import ELIGIBLE
from ledger.study.batching import deciding_looks
from ledger.study.rows import Floats

from . import moving_block
from .gates import CountGate, Gate, Judgement, StatisticGate, Statistics, judge
from .look_tests import LookTests, StudyLosses
from .losses import LARGEST_LOSS, Forecast, loss_of
from .methods import Method, method_of, register_method
from .naive import naive_forecasts

_GAIN_PROVEN = StatisticGate(
    name="gain_proven",
    on_failure="inconclusive",
    endpoint="primary",
    passes=lambda test: test.high < 0,
    value=lambda test: test.share(-test.high),
    must_be="at least",
    threshold=0,
)


def decide(
    design: Design,
    losses: StudyLosses | Callable[[int], StudyLosses],
    looks: Sequence[int] | None = None,
    shortfalls: int = 0,
    only: Sequence[str] = (),
) -> dict[str, Judgement]:
    """Return the judgement of each candidate that some looks decide, at the first that does. By default all have come.

    `losses` may be a function from a look's rounds to the losses as they stood then. `shortfalls` counts the reasons
    why the evidence is exploratory. An early look decides only a candidate that is eligible or negative. If `only`
    names some candidates, the others need no losses, and still count in the levels.
    """
    decided: dict[str, Judgement] = {}
    for rounds in deciding_looks(design) if looks is None else looks:
        if not (undecided := [name for name in only or design.candidates if name not in decided]):
            break
        tests = LookTests(design, losses(rounds) if callable(losses) else losses, rounds)
        for name in undecided:
            found = judge_look(tests, name, shortfalls)
            # An early outage can be over the limit at a look, and well within it by the end.
            can_recover = any(each.gate.name == "usable_keys" and not each.passed for each in found.results)
            is_clear = found.finding == "negative" or (found.finding == ELIGIBLE and not can_recover)
            if is_clear or rounds == len(design.schedule):
                decided[name] = replace(found, decided_after=rounds)
    return decided


def judge_look(tests: LookTests, candidate: str, shortfalls: int = 0) -> Judgement:
    """Put a candidate through the gates at one look."""
    case = tests.case(candidate, shortfalls)
    method = method_of(design := case.design)
    recount = (lambda: tests.as_given().case(candidate)) if case.counts.unproven else None
    return judge(
        case, method.finding_gates(design), method.evidence_gates(design), recount, tests.worst_cases(candidate)
    )


def endpoint_losses(forecast: Forecast, outcomes: Floats, design: Design) -> dict[str, Floats]:
    with np.errstate(over="ignore"):
        return {"point": np.minimum(loss_of(design).function(forecast, outcomes), LARGEST_LOSS)}


def finding_gates(design: Design) -> list[Gate]:
    """Return the gates of `moving-block/v1` that decide a finding here too, with a bound in place of a p-value."""
    left_out = {"forecasts_opened", "all_tests_ran"}
    if not design.gates_direction:
        left_out |= {"no_proven_direction_loss", "direction"}
    gates = (gate for gate in moving_block.finding_gates(design) if gate.name not in left_out)
    return [_GAIN_PROVEN if gate.name == "significance" else _shown_within_reason(gate) for gate in gates]


def _shown_within_reason(gate: Gate) -> Gate:
    """Keep a wide bound from being shown as a saving of more than the whole loss. It changes no gate's outcome."""
    if not isinstance(gate, StatisticGate) or gate.on_failure != "negative":
        return gate

    def value(test: Statistics) -> float | None:
        share = gate.value(test)
        return share and (min(share, 1.0) if gate.must_be == "at least" else max(share, -1.0))

    return replace(gate, value=value)


def evidence_gates(design: Design) -> list[Gate]:
    """Return the further gates of a disposition."""
    secrets = CountGate("secrets_kept", "blocked", lambda counts: counts.lost_secrets, threshold=1)
    return [*moving_block.evidence_gates(design), *([secrets] if design.sealed else [])]


register_method(
    Method(
        name=METHOD,
        baselines=naive_forecasts,
        strata=lambda observed, design: {"all": np.ones(len(design.schedule), bool)},
        losses=endpoint_losses,
        finding_gates=finding_gates,
        evidence_gates=evidence_gates,
    )
)
