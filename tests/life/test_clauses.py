"""Each clause of a protocol is shown as enforced, with the number that the scorer uses, or as attested."""

import json

import pytest

from ledger.entries.studies import describe
from ledger.entries.terms import CHAMPION, ProtocolTerms
from ledger.scoring.planning.rehearsal import usual_plan
from ledger.scoring.report import clauses
from support import ROOT
from support.desk import random_walk
from support.entrants import enter, knowing, small_protocol, start_under
from support.forger import PROTOCOL, document_2
from support.histories import plan_of, shadow_plan

LABELS = {"schema_version", "protocol_sha256", "protocol_version", "issue"}
MERE_WORDS = {"purpose", "estimands.point.rationale", "estimands.interval.interpretation"}


def fields_of(version):
    schema = json.loads((ROOT / f"schemas/protocol-v{version}.json").read_text())

    def paths(node, path):
        node = schema["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
        below = [each for name, part in node.get("properties", {}).items() for each in paths(part, (*path, name))]
        return below or [".".join(path)]

    return set(paths(schema, ())) - LABELS


def clauses_of(document, plan=None):
    design = describe(plan or usual_plan(ProtocolTerms.of(document)), ProtocolTerms.of(document))
    return {clause.path: clause for clause in clauses.protocol_clauses(document, design, is_planned=bool(plan))}


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("plan", [None, plan_of(), shadow_plan(sealed=False)], ids=["none", "backtest", "unsealed"])
def test_the_clause_tables_and_the_schema_have_the_same_paths(version, plan):
    terms = ProtocolTerms.of(PROTOCOL)
    plan = plan and plan.completed(terms)
    given = describe(plan or usual_plan(terms), terms), bool(plan)
    assert {*clauses._enforced(*given), *clauses._attested(*given)} == fields_of(version) - MERE_WORDS
    found = clauses_of(PROTOCOL, plan)
    assert found.keys() == fields_of(version)
    assert {found[path].status for path in MERE_WORDS} == {"attested"}


@pytest.mark.parametrize(
    ("plan", "cutoff", "stopping"),
    [
        (shadow_plan(), "enforced", "enforced"),
        (shadow_plan(sealed=False), "enforced", "attested"),
        (plan_of(), "attested", "attested"),
    ],
    ids=["sealed", "unsealed", "backtest"],
)
def test_stopping_is_enforced_only_where_nobody_can_look_sooner(plan, cutoff, stopping):
    found = clauses_of(PROTOCOL, plan.completed(ProtocolTerms.of(PROTOCOL)))
    assert (found["design.cutoff"].status, found["design.stopping"].status) == (cutoff, stopping)


@pytest.mark.parametrize(("horizon", "status"), [(24, "enforced"), (25, "attested")])
def test_the_overlap_rule_is_not_called_enforced_where_a_horizon_outlasts_a_block(horizon, status):
    assert clauses_of(document_2(horizons_hours=[horizon]))["uncertainty.overlap_rule"].status == status


def test_selection_is_not_called_enforced_without_a_pool():
    found = clauses_of(document_2(["simple_baseline_pool"], required=[CHAMPION]))
    assert found["estimands.comparisons.selection"].status == "attested"


def test_enforced_clauses_give_the_numbers_that_the_gates_and_tests_use(desk):
    document = small_protocol(desk, "--horizons=3,5", pairs=7, blocks=3, block_length_origins=6, seed=77)
    document["design"]["practical_effect_floor"] = 0.041
    document["uncertainty"]["multiplicity"]["alpha"] = 0.013
    rules = {"horizon_regression_limit": 0.071, "direction_limit": 0.019, "failure_rate_margin": 0.011}
    desk.run("init")
    start_under(desk, document, closes := random_walk(800), 48, rules=rules | {"max_missing_outcomes": 0.017})
    enter(desk, "new", knowing(0.5, closes, range(48), (3, 5)))
    report = desk.json("score", "trial")
    assert report["clauses"] == desk.json("study", "show", "trial")["clauses"]
    enforced = {each["path"]: each["how"] for each in report["clauses"] if each["status"] == "enforced"}
    gates = {gate["name"]: gate["threshold"] for gate in report["candidates"]["new"]["gates"]}
    for path, phrase in [
        ("design.practical_effect_floor", f"at least {gates['effect_floor']} of"),
        ("design.limits.per_horizon_regression", f"at most {gates['horizon_regression']} of"),
        ("design.limits.directional_loss", f"at most {gates['direction']}."),
        (
            "pairing.failure_denominator",
            f"more than {gates['failure_rate']}, or if over {gates['outcomes_present']} of",
        ),
        ("uncertainty.multiplicity.alpha", f"at {gates['significance']}, over {len(report['tests'])} tests"),
        ("sampling.minimum_effective_sample.rule", "below 7 pairs, 3 blocks or 2 batches"),
        ("uncertainty.seed", "500 replicates from the seed 77"),
        ("uncertainty.method", "blocks of 6 origins"),
        ("horizons_hours", "at 3, 5 h"),
        ("estimands.point.secondary.direction", "1e-06 in size, which is 0.01 bp"),
    ]:
        assert phrase in enforced[path]
    for test in report["tests"]:
        assert (test["status"] == "blocked") == (test["pairs"] < 7 or test["blocks"] < 3 or test["batches"] < 2)
    printed = " ".join(desk.run("study", "show", "trial", "--clauses").stdout.split())
    assert document["design"]["limits"]["directional_loss"] in printed
    assert enforced["design.limits.directional_loss"] in printed
