"""From gates to a finding, and from the finding and the evidence to a disposition."""

from collections.abc import Sequence

from ledger.kinds.plans import Plan

from .gates import Case, evidence_gate, finding_gates
from .report import Candidate, Finding, Gate

ELIGIBLE: Finding = "eligible_for_human_review"


def evidence_shortfalls(plan: Plan) -> list[str]:
    """Why the study's evidence is not confirmatory."""
    shortfalls = [f"A {plan.phase} cannot show that its forecasts came before their outcomes."]
    if plan.exploratory:
        shortfalls.append("The study was declared exploratory.")
    return shortfalls


def judge(case: Case, failure_rate_minus: dict[str, float]) -> Candidate:
    for_finding = finding_gates(case)
    gates = [*for_finding, evidence_gate(evidence_shortfalls(case.plan))]
    finding, _ = _first_failure(for_finding)
    disposition, reason = _first_failure(gates)
    return Candidate(
        finding=finding,
        disposition=disposition,
        reason=reason,
        gates=gates,
        failure_rate_minus=failure_rate_minus,
    )


def _first_failure(gates: Sequence[Gate]) -> tuple[Finding, str]:
    # A gate left open by blocked tests decides nothing: `all_tests_ran` fails in its place.
    for gate in gates:
        if gate.passed is False:
            return gate.on_failure, f"It fails the gate {gate.name}. {gate.reason}"
    return ELIGIBLE, "It passes every gate. That is not approval: a person decides."
