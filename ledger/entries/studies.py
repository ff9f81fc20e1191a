"""The entry that registers a study, and the step from its documents to the one description of it."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from types import MappingProxyType
from typing import ClassVar

import msgspec
from msgspec import to_builtins

from ledger.entries import plans_v3, terms_v3
from ledger.entries.base import AdmissionContext, Body
from ledger.entries.datasets import DATASETS, series_of
from ledger.entries.design import DOMAINS, Design, EvidenceLimits, Inference, Target
from ledger.entries.family import family, family_digest
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES, Series, prices_digest
from ledger.entries.plans import Moment, StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.protocols import PROTOCOLS, Protocol, Terms
from ledger.entries.state import Record, Register, State
from ledger.entries.terms import BASELINES, METHODS, MOVING_BLOCK_V1, MOVING_BLOCK_V2, QUANTILE_WINDOW, ProtocolTerms
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.errors import RefusedError
from ledger.times import HOUR, hour_of, instant_of, moment_at, show_hour, show_instant
from ledger.tlog.canonical import Sha256
from ledger.tlog.note import ForeignKey
from ledger.tlog.policy import Quorum
from ledger.wording import counted, listed, quoted

# Formats 1 and 2 do not state these settings. Published verdicts rest on them, so none may ever change.
_PRICE = Target(noun="price", domain="positive", forecasts=DOMAINS["positive"].values, transform="log_return")
_OTHER_VERSION = "the study is not written for its protocol's schema_version"
_LOSS = "absolute_error"
_RULES_AT_MOST = {
    "horizon_regression_limit": 0.05,
    "direction_limit": 0.02,
    "direction_deadband": 1e-6,
    "failure_rate_margin": 0.02,
    "fold_origins": 720,
    "max_missing_outcomes": 0.02,
    "max_unusable": 0.05,
}
_EVIDENCE_LIMITS = EvidenceLimits(
    least_days=30,
    rules_at_most=MappingProxyType(_RULES_AT_MOST),
    rules_at_least=MappingProxyType({"purge_hours": 16, "embargo_hours": 24}),
    lookahead_share=0.25,
    blocks_outlast_horizons=True,
)


class Study(Body, frozen=True):
    """A plan with every default filled in, and the digests of all that it rests on."""

    kind = "study"
    role = "referee"
    has_fractions = True

    plan: StudyPlan
    method: str
    family_sha256: Sha256
    models_sha256: tuple[Sha256, ...]
    prices_through: Moment
    prices_sha256: Sha256

    @classmethod
    def of(cls, plan: StudyPlan, state: State, method: str = MOVING_BLOCK_V2) -> "Study":
        """Return the entry that registers a completed plan on the ledger as it now stands.

        Raises RefusedError if the plan is invalid, or if the ledger lacks its protocol, a model or its first close.
        """
        terms = PROTOCOLS.require(state, plan.protocol_sha256).body.terms
        if not isinstance(terms, ProtocolTerms):
            raise RefusedError(_OTHER_VERSION)
        plan.check(terms)
        design = describe(plan, terms)
        through = min(SERIES.require(state, plan.series).body.last_hour, design.keys.last_target)
        closes = Series(state, plan.series).standing(plan.history_hour, through)
        if plan.history_hour not in closes:
            raise RefusedError(
                f"history_from: the series {plan.series} has no close at {show_hour(plan.history_hour)}"
                + (f"; its next is at {show_hour(min(closes))}" if closes else "")
            )
        return cls(
            plan=plan,
            method=method,
            family_sha256=family_digest(family(design)),
            models_sha256=tuple(MODELS.require(state, name).body_sha256 for name in design.models),
            prices_through=moment_at(through * HOUR),
            prices_sha256=prices_digest(closes.items()),
        )

    @property
    def format(self) -> int:
        if self.method != MOVING_BLOCK_V1:
            return 3
        return 2 if self.plan.phase == "holdout" else 1

    def design(self, state: State) -> Design:
        """Return the study's description, whether or not the state holds this entry yet."""
        return describe(self.plan, PROTOCOLS.require(state, self.plan.protocol_sha256).body.terms, self)

    def admit(self, state: State, context: AdmissionContext) -> None:
        method = self.method if self.method in METHODS else MOVING_BLOCK_V2
        _admit_study(self, lambda: Study.of(self.plan, state, method), state, context)
        if method == MOVING_BLOCK_V1 and any(isinstance(key, ForeignKey) for key in self.plan.witness_keys):
            raise RefusedError(f"witnesses: under {method} each has an Ed25519 key")

    def describe(self) -> str:
        return _summary(self.plan, counted(len(self.plan.origins), "origin"))


class StudyV3(Body, frozen=True):
    """A plan under protocol version 3 with every default filled in, and the digests of its models."""

    kind = "study"
    role = "referee"
    since: ClassVar[int] = 3
    has_fractions = True

    plan: StudyPlanV3
    method: str
    models_sha256: tuple[Sha256, ...]

    @classmethod
    def of(cls, plan: StudyPlanV3, state: State) -> "StudyV3":
        """Return the entry that registers a completed plan on the ledger as it now stands.

        Raises RefusedError if the plan is invalid, or if the ledger lacks its protocol, a model or a series.
        """
        terms = PROTOCOLS.require(state, plan.protocol_sha256).body.terms
        if not isinstance(terms, ProtocolTermsV3):
            raise RefusedError(_OTHER_VERSION)
        design = plans_v3.check_plan(plan, terms)
        if SERIES.get(state, design.dataset):
            domain, names = _PRICE.domain, {design.dataset}
        else:
            domain, names = DATASETS.require(state, design.dataset).body.domain, {*series_of(state, design.dataset)}
        if absent := [name for name in design.keys.series if name not in names]:
            raise RefusedError(f"series: {design.dataset} has no series {quoted(absent[0])}")
        if not (DOMAINS[design.target.domain].holds(domain) or DOMAINS[domain].holds(design.target.domain)):
            raise RefusedError(
                f"the protocol takes {design.target.domain} values, and {design.dataset} has {domain} ones"
            )
        return cls(plan, terms_v3.METHOD, tuple(MODELS.require(state, name).body_sha256 for name in design.models))

    def design(self, state: State) -> Design:
        """Return the study's description, whether or not the state holds this entry yet."""
        return describe(self.plan, PROTOCOLS.require(state, self.plan.protocol_sha256).body.terms, self)

    def admit(self, state: State, context: AdmissionContext) -> None:
        _admit_study(self, lambda: StudyV3.of(self.plan, state), state, context)

    def describe(self) -> str:
        return _summary(self.plan, counted(len(self.plan.series_names), "series", "series"))


AnyStudy = Study | StudyV3
AnyPlan = StudyPlan | StudyPlanV3


class _Method(msgspec.Struct):
    method: str


def study_shape(stored: bytes) -> type[AnyStudy]:
    """Return the shape of a study's body, which its method decides."""
    with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):  # decoding the whole will say what is wrong
        if msgspec.json.decode(stored, type=_Method).method == terms_v3.METHOD:
            return StudyV3
    return Study


STUDIES = Register[AnyStudy]("study", study_shape, "`ledger study list` shows those that it has")


def study_of(plan: AnyPlan, state: State) -> AnyStudy:
    """Return the entry that registers a completed plan of any version. Raises RefusedError if it could not."""
    return Study.of(plan, state) if isinstance(plan, StudyPlan) else StudyV3.of(plan, state)


def _admit_study(study: AnyStudy, derive: Callable[[], AnyStudy], state: State, context: AdmissionContext) -> None:
    STUDIES.check_unused(state, study.plan.name)
    stated, expected = to_builtins(study), to_builtins(derive())
    for field in stated:
        if stated[field] != expected[field]:
            raise RefusedError(f"its {field} does not follow from its plan and the entries before it")
    design = study.design(state)
    if not design.needs_proof:  # otherwise its witnesses say whether it came in time, even if the log's clock is ahead
        check_not_begun(design, context.time)
    if design.phase == "holdout":
        _check_untouched(design, state)
    STUDIES.put(state, design.name, context)


def check_not_begun(design: Design, instant: int) -> None:
    """Raise RefusedError if it is too late to register a study."""
    if design.is_live and instant >= design.schedule.start:
        raise RefusedError(
            f"a live study must be registered before its first origin, and it is now {show_instant(instant)}"
        )


def describe(plan: AnyPlan, terms: Terms, entry: AnyStudy | None = None, sha256: str = "") -> Design:
    """Return the one description of a study. Raises RefusedError if the two documents are of different versions.

    `entry` is its registration and `sha256` the digest of that. A study that is only planned has neither.
    """
    if isinstance(plan, StudyPlanV3) and isinstance(terms, ProtocolTermsV3):
        return plans_v3.describe(plan, terms, sha256)
    if not (isinstance(plan, StudyPlan) and isinstance(terms, ProtocolTerms)) or isinstance(entry, StudyV3):
        raise RefusedError(_OTHER_VERSION)
    keys, method = plan.keys(terms), entry.method if entry else MOVING_BLOCK_V2
    is_lax = terms.schema_version == 1 and method == MOVING_BLOCK_V1
    return Design(
        name=plan.name,
        sha256=sha256,
        protocol_sha256=terms.sha256,
        protocol_version=terms.version,
        phase=plan.phase,
        exploratory=plan.exploratory,
        dataset=plan.series,
        keys=keys,
        target=_PRICE,
        levels=terms.quantiles,
        loss=_LOSS,
        method=method,
        champion=plan.champion,
        candidates=plan.candidates,
        comparators=terms.comparators,
        baselines=BASELINES,
        pool=terms.pool,
        history_start=plan.history_hour,
        history_needed=plan.history_needed(terms),
        baseline_window=QUANTILE_WINDOW,
        hashed_through=hour_of(entry.prices_through) if entry else plan.history_hour,
        training_gap=plan.training_gap,
        cutoff=instant_of(plan.cutoff) if plan.cutoff else keys.schedule.calendar.instant(keys.last_target),
        sealed=bool(plan.sealed),
        quorum=Quorum(plan.quorum or 0, plan.witness_keys),
        effect_floor=terms.effect_floor,
        rules=plan.rules,
        inference=Inference(*(getattr(terms, name) for name in Inference._fields)),
        evidence_limits=_EVIDENCE_LIMITS._replace(blocks_outlast_horizons=not is_lax),
        plan=plan,
        terms=terms,
    )


def design_of(state: State, name: str) -> Design:
    """Return the description of a registered study. Raises NotFoundError if there is none of that name."""
    study = STUDIES.require(state, name)
    return _described(study, PROTOCOLS.require(state, study.body.plan.protocol_sha256))


def all_designs(state: State) -> list[Design]:
    """Return every study's description, in the order of registration."""
    return [design_of(state, record.body.plan.name) for record in STUDIES.all(state)]


@lru_cache(maxsize=1024)  # every commit's rule asks for one
def _described(study: Record[AnyStudy], protocol: Record[Protocol]) -> Design:
    return describe(study.body.plan, protocol.body.terms, study.body, study.body_sha256)


def _check_untouched(holdout: Design, state: State) -> None:
    """Refuse a holdout that overlaps an earlier study of a candidate.

    A withdrawn study counts too, because its scores may have been seen.
    """
    for earlier in all_designs(state):
        ours, theirs = (
            [each.calendar.instant(each.schedule.origins[end]) for end in (0, -1)] for each in (holdout, earlier)
        )
        shared = [name for name in holdout.candidates if name in earlier.models]
        if shared and theirs[0] <= ours[1] and ours[0] <= theirs[1]:
            raise RefusedError(
                f"a holdout must be untouched, but the study {earlier.name} has {listed(shared)} from "
                f"{show_instant(theirs[0])} to {show_instant(theirs[1])}; choose origins outside those"
            )


def _summary(plan: AnyPlan, size: str) -> str:
    return f"{plan.name}: {'live study' if plan.is_live else plan.phase} of {size}"
