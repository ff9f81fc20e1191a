"""For each clause of a protocol: whether the ledger enforces it, and with which number, or a signer attests it."""

from collections.abc import Mapping
from typing import Any

from msgspec import to_builtins

from ledger.entries.design import Design
from ledger.entries.family import STRATA, family_size
from ledger.entries.plans import Rules, usual_rules
from ledger.entries.terms import ProtocolTerms
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.entries.verdicts import PATIENCE_HOURS
from ledger.study.protocol_texts import clause_texts
from ledger.times import show_instant
from ledger.wording import listed

from .report import Clause
from .sentences import short_name

# These name a protocol, and promise nothing.
_LABELS = ("schema_version", "protocol_sha256", "protocol_version", "issue")
_UNCHECKED = "The referee signed these words, and nothing checks them."


def protocol_clauses(document: Mapping[str, Any], design: Design, *, is_planned: bool = True) -> list[Clause]:
    """Return how each clause of a protocol is enforced or attested in a study.

    If `is_planned` is false there is no study yet, and the answers are for any live study with every default.
    """
    if isinstance(design.terms, ProtocolTermsV3):
        document = to_builtins(design.terms)  # a default binds as much as a stated field
        enforced, attested = _executed(design), {}
    else:
        enforced, attested = _enforced(design, is_planned), _attested(design, is_planned)
    return [
        Clause(
            path=path,
            says=says,
            status="attested" if path in attested or path not in enforced else "enforced",
            how=attested.get(path) or enforced.get(path, _UNCHECKED),
        )
        for path, says in sorted(clause_texts(document))
        if path not in _LABELS
    ]


def _executed(design: Design) -> dict[str, str]:
    """Return a sentence, by path, for each field of protocol version 3 but its purpose."""
    minimum = "sampling.minimum_effective_sample."
    groups: dict[str | tuple[str, ...], str] = {
        ("calendar.step", "calendar.anchor"): "Origins and targets are ticks of this calendar.",
        "calendar.ends_after": "A tick ends this long after the time that names it. No baseline reads it sooner.",
        ("schedule.every", "schedule.at"): "Each such tick in the study's dates is the origin of a round.",
        "schedule.until_next_origin": "If true, a round has no target past the next origin.",
        ("schedule.deadline.after", "schedule.deadline.day", "schedule.deadline.time"): (
            "In a live study, a forecast is late unless it was logged or cosigned by its round's deadline."
        ),
        "schedule.zone": "Local times follow this zone's offsets, as the study's registration lists them.",
        "horizons": "Each round has a key for each series and horizon, whose target is that many ticks on.",
        "target.domain": "It sets the baselines' lower limit, and any logged value that the loss can score counts.",
        "target.transform": "Forecasts and outcomes are scored on this scale.",
        "target.season": "The lag, in ticks, of the seasonal baseline and of a series' scale.",
        "target.scaled": "If true, or under MASE, each series' losses are divided by its mean absolute change.",
        "target.scale_window": "Unless it is 0, a round's losses are divided by the mean change in so many past ticks.",
        "target.settling": "The newest value that is logged within this time stands, or else the first.",
        "estimands.point.primary": "Gains, and the limit at each horizon, are measured in this loss.",
        "estimands.interval.quantiles": "A forecast's quantiles are at these levels.",
        "estimands.comparisons.required": (
            f"Every gate must hold against {listed(map(short_name, design.comparators))}."
        ),
        "estimands.comparisons.window": "A baseline's drift, frequency and spread come from this many past ticks.",
        "design.practical_effect_floor": "A gain must be significant, and at least this share of a comparator's loss.",
        "design.limits.per_horizon_regression": "No horizon may be worse by more than this share of that loss.",
        "design.limits.directional_loss": "The share of wrong directions may exceed the comparator's by this at most.",
        "design.looks": "A live study can be decided after these shares of its rounds, and at its end.",
        minimum + "paired_origins_per_horizon": "A test with fewer pairs cannot run.",
        minimum + "effective_independent_blocks_per_comparison": "A test with fewer batches cannot run.",
        ("uncertainty.replicates", "uncertainty.seed"): "The bootstrap draws this many replicates, from this seed.",
        "uncertainty.block_length_origins": "A batch has at least this many rounds, and outlasts the longest horizon.",
        "uncertainty.multiplicity.alpha": "The error rate of a finding, over all candidates and looks.",
    }
    return _by_path(groups)


def _by_path(groups: Mapping[str | tuple[str, ...], str]) -> dict[str, str]:
    return {path: how for paths, how in groups.items() for path in ([paths] if isinstance(paths, str) else paths)}


def _attested(design: Design, is_planned: bool) -> dict[str, str]:
    """Return a sentence, by path, for each clause that holds only if a signer tells the truth."""
    rules, needs = design.rules if is_planned else Rules(), design.inference
    attested = {
        "status": "It is logged before its studies are. Whether anyone had evaluated before is the referee's word.",
        "market.instrument": "The oracle signs each close. `ledger outcomes audit` compares them with your own.",
        "market.outcome": "The first close that the oracle logs stands. That it is true is the oracle's word.",
        "market.vintage_identity": "A row that names another series is ineligible. Its digest is the team's word.",
        "pairing.forecast_information_cutoff": (
            "A row is ineligible if its input_available_at or selection_data_through is too late. Both times are the "
            "team's word, and default to the origin."
        ),
        "design.selection": (
            f"Baselines and cutpoints are trained with a purge of {rules.purge_hours} h and an embargo of "
            f"{rules.embargo_hours} h. That a team trained on the same folds is its own word."
        ),
        "design.holdout": (
            "A holdout study may overlap no earlier study of its candidates, and reports say whether one came first. "
            "None is required, and that nobody looked at its data is the team's word."
        ),
        "immutability.no_peeking": (
            "The protocol, models, window and family are hashed at registration. Reading is not logged, and a team "
            "can always work out its own errors."
        ),
        "immutability.score_inspection_during_protocol_design": "Nothing can show what the authors had seen.",
    }
    if needs.block_length < (longest := max(design.horizons)):
        attested["uncertainty.overlap_rule"] = (
            f"Blocks have {needs.block_length:,} origins, which is less than the longest horizon of {longest:,} h."
        )
    if not design.pool:
        attested["estimands.comparisons.selection"] = "There is no pool, so nothing is selected."
    if not design.is_live:
        anytime = f"A {design.phase} can be scored at any time, and unseen. Only one verdict can be published."
        attested |= dict.fromkeys(["design.cutoff", "design.stopping"], anytime)
    elif is_planned and not design.sealed:
        attested["design.stopping"] = "One verdict, after the cutoff. Nothing is sealed, so anyone can look sooner."
    return attested


def _enforced(design: Design, is_planned: bool) -> dict[str, str]:
    """Return a sentence, by path, on how the ledger enforces each clause that it can."""
    assert isinstance(design.terms, ProtocolTerms)
    rules, needs = design.rules if is_planned else usual_rules(design.terms), design.inference
    cutoff = show_instant(design.cutoff) if is_planned else "the last target"
    first, last = (design.calendar.show(design.schedule.origins[end]) for end in (0, -1))
    window = f"{first} to {last}" if is_planned else "the origins"
    size = f"{family_size(design):,} tests{'' if is_planned else ' a candidate'}"
    blocks = f"blocks of {needs.block_length:,} origins"
    minima = f"A test is blocked below {needs.minimum_pairs:,} pairs, {needs.minimum_blocks:,} blocks or 2 batches."
    floor = f"The observed gain must be at least {design.effect_floor:.4g} of each comparator's primary loss."
    point, secondary, interval = "estimands.point.", "estimands.point.secondary.", "estimands.interval."
    comparators = listed(map(short_name, design.comparators))
    least_days = design.evidence_limits.least_days
    groups: dict[str | tuple[str, ...], str] = {
        "market.bar_interval_hours": "Closes are logged for whole hours only.",
        ("pairing.key", "pairing.target_rule"): "A key is an origin and a horizon, and its target is their exact sum.",
        "pairing.timestamps": "Origins and closes are stored as whole hours in UTC.",
        "pairing.same_vintage_and_outcome_required": "Every model is scored on the same closes of one series.",
        "pairing.statuses": "Each model has exactly one status at every planned key.",
        "pairing.failure_denominator": (
            f"Every planned key counts. A candidate is blocked if its unscored share exceeds the champion's by more "
            f"than {rules.failure_rate_margin:g}, or if over {rules.max_missing_outcomes:g} of keys lack an outcome."
        ),
        "horizons_hours": f"Keys are planned at {listed(design.horizons)} h.",
        (point + "primary", point + "formula"): "The mean over horizons of the mean absolute error in log returns.",
        point + "invalid_prices": "An attempt is failed unless its price is finite and above 0.",
        (secondary + "price_absolute_percent_error", secondary + "signed_price_percent_bias"): (
            "Reported in percent of the actual price. No gate reads it."
        ),
        secondary + "signed_log_return_bias": "Reported as predicted minus actual. No gate reads it.",
        secondary + "direction": (
            f"A log return of at most {rules.direction_deadband:g} in size, which is "
            f"{rules.direction_deadband * 10_000:g} bp, has no direction."
        ),
        interval + "separate_from_point_estimand": "Interval tests must run, but only point and direction tests gate.",
        (interval + "outcome", interval + "units"): "Quantiles and outcomes are log returns from the origin's close.",
        (interval + "quantiles", interval + "pinball"): f"Pinball losses at {listed(design.levels)}.",
        interval + "bounds": "From the 0.1 to the 0.9 quantile. Quantiles that descend fail the attempt.",
        interval + "primary_interval_score": "The width, plus 10 times the distance by which the outcome is outside.",
        (interval + "coverage", interval + "width"): "Reported for each model, with coverage beside its nominal 0.8.",
        (interval + "bootstrap", "uncertainty.paired", "uncertainty.strata_handling"): (
            f"Every test resamples its paired differences with the same {blocks}, and origins keep their strata."
        ),
        "estimands.comparisons.required": f"Every gate must hold against {comparators}.",
        ("estimands.comparisons.simple_baseline_pool", "estimands.comparisons.selection"): (
            f"Of {listed(design.pool)}, the least loss on origins at least {rules.purge_hours + rules.embargo_hours} h "
            "earlier. The first name wins a tie."
        ),
        "sampling.strata": (
            f"These names set nothing. The method's strata are {listed(STRATA)}, with new cutpoints every "
            f"{rules.fold_origins:,} origins."
        ),
        (
            "sampling.minimum_effective_sample.paired_origins_per_horizon",
            "sampling.minimum_effective_sample.effective_independent_blocks_per_comparison",
            "sampling.minimum_effective_sample.rule",
        ): minima,
        "sampling.effective_sample": f"Each test reports its pairs, and the whole {blocks} that hold one.",
        "design.d3": f"Only a witnessed shadow study of at least {least_days} days gives confirmatory evidence.",
        "design.cutoff": f"Registration fixes {window} and the cutoff, which is {cutoff}.",
        "design.stopping": (
            f"One verdict, after the cutoff. It waits up to {PATIENCE_HOURS} h for reveals and outcomes. A score "
            "before the cutoff needs a logged look, which makes the evidence exploratory."
        ),
        ("design.practical_effect_floor", "design.practical_effect_definition"): floor,
        "design.limits.per_horizon_regression": (
            f"Each horizon's adjusted upper bound must be at most {rules.horizon_regression_limit:g} of the "
            "comparator's mean loss."
        ),
        "design.limits.directional_loss": f"Each adjusted upper bound must be at most {rules.direction_limit:g}.",
        "design.disposition": "These names set nothing. The method has blocked, negative, inconclusive and eligible.",
        "design.promotion": "The ledger promotes nothing. A person may log an approval, of an eligible candidate only.",
        ("uncertainty.method", "uncertainty.block_length_origins"): f"{design.method}, with {blocks}.",
        "uncertainty.overlap_rule": (
            f"Blocks have {needs.block_length:,} origins, and the longest horizon is {max(design.horizons):,} h."
        ),
        ("uncertainty.replicates", "uncertainty.seed"): f"{needs.replicates:,} replicates from the seed {needs.seed}.",
        "uncertainty.interval": (
            "95% percentile intervals. The p-value and adjusted bounds are the more cautious of the bootstrap's and a "
            "batch t-test's."
        ),
        ("uncertainty.multiplicity.method", "uncertainty.multiplicity.alpha"): (
            f"Holm's step-down at {needs.alpha:g}, over {size}."
        ),
        "uncertainty.multiplicity.registered_test_family": f"{size}, hashed at registration.",
        "uncertainty.multiplicity.failure_handling": "A blocked test has no p-value, and still counts in the family.",
        ("immutability.changes", "immutability.post_hoc_changes"): (
            "A logged protocol cannot change, a version is used once, and a study names its protocol by digest."
        ),
    }
    return _by_path(groups)
