"""The entry that registers a study, and the step from its documents to the one description of it."""

from functools import lru_cache
from types import MappingProxyType

from msgspec import to_builtins

from ledger.entries.base import AdmissionContext, Body
from ledger.entries.design import Design, EvidenceLimits, Inference, Target
from ledger.entries.family import family, family_digest
from ledger.entries.models import MODELS
from ledger.entries.outcomes import SERIES, Series, prices_digest
from ledger.entries.plans import Moment, StudyPlan
from ledger.entries.protocols import PROTOCOLS, Protocol
from ledger.entries.state import Record, Register, State
from ledger.entries.terms import MOVING_BLOCK_V1, ProtocolTerms
from ledger.errors import RefusedError
from ledger.times import HOUR, hour_of, instant_of, moment_at, show_hour, show_instant
from ledger.tlog.canonical import Sha256
from ledger.tlog.policy import Quorum
from ledger.wording import counted, listed

# Formats 1 and 2 do not state these settings. Published verdicts rest on them, so none may ever change.
_PRICE = Target(noun="price", domain="finite and positive", above=0.0, transform="log_return")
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
    def of(cls, plan: StudyPlan, state: State) -> "Study":
        """Return the entry that registers a completed plan on the ledger as it now stands.

        Raises RefusedError if the plan is invalid, or if the ledger lacks its protocol, a model or its first close.
        """
        terms = PROTOCOLS.require(state, plan.protocol_sha256).body.terms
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
            method=MOVING_BLOCK_V1,
            family_sha256=family_digest(family(design)),
            models_sha256=tuple(MODELS.require(state, name).body_sha256 for name in design.models),
            prices_through=moment_at(through * HOUR),
            prices_sha256=prices_digest(closes.items()),
        )

    @property
    def format(self) -> int:
        return 2 if self.plan.phase == "holdout" else 1

    def design(self, state: State) -> Design:
        """Return the study's description, whether or not the state holds this entry yet."""
        return describe(self.plan, PROTOCOLS.require(state, self.plan.protocol_sha256).body.terms, self)

    def admit(self, state: State, context: AdmissionContext) -> None:
        STUDIES.check_unused(state, self.plan.name)
        stated, expected = to_builtins(self), to_builtins(Study.of(self.plan, state))
        for field in stated:
            if stated[field] != expected[field]:
                raise RefusedError(f"its {field} does not follow from its plan and the entries before it")
        design = self.design(state)
        if design.is_live and context.time >= design.schedule.start:
            raise RefusedError(
                f"a shadow study must be registered before its first origin, and it is now {show_instant(context.time)}"
            )
        if self.plan.phase == "holdout":
            _check_untouched(design, state)
        STUDIES.put(state, self.plan.name, context)

    def describe(self) -> str:
        return f"{self.plan.name}: {self.plan.phase} of {counted(len(self.plan.origins), 'origin')}"


STUDIES = Register("study", Study, "`ledger study list` shows those that it has")


def describe(plan: StudyPlan, terms: ProtocolTerms, entry: Study | None = None, sha256: str = "") -> Design:
    """Return the one description of a study.

    `entry` is its registration and `sha256` the digest of that. A study that is only planned has neither.
    """
    keys = plan.keys(terms)
    return Design(
        name=plan.name,
        sha256=sha256,
        protocol_sha256=terms.sha256,
        protocol_version=terms.version,
        phase=plan.phase,
        exploratory=plan.exploratory,
        keys=keys,
        target=_PRICE,
        levels=terms.quantiles,
        loss=_LOSS,
        method=entry.method if entry else MOVING_BLOCK_V1,
        champion=plan.champion,
        candidates=plan.candidates,
        comparators=terms.comparators,
        pool=terms.pool,
        history_start=plan.history_hour,
        history_needed=plan.history_needed(terms),
        hashed_through=hour_of(entry.prices_through) if entry else plan.history_hour,
        training_gap=plan.training_gap,
        cutoff=instant_of(plan.cutoff) if plan.cutoff else keys.schedule.calendar.instant(keys.last_target),
        sealed=bool(plan.sealed),
        quorum=Quorum(plan.quorum or 0, plan.witness_keys),
        effect_floor=terms.effect_floor,
        rules=plan.rules,
        inference=Inference(*(getattr(terms, name) for name in Inference._fields)),
        evidence_limits=_EVIDENCE_LIMITS._replace(blocks_outlast_horizons=terms.schema_version > 1),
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
def _described(study: Record[Study], protocol: Record[Protocol]) -> Design:
    return describe(study.body.plan, protocol.body.terms, study.body, study.body_sha256)


def _check_untouched(holdout: Design, state: State) -> None:
    """Refuse a holdout that overlaps an earlier study of a candidate.

    A withdrawn study counts too, because its scores may have been seen.
    """
    for earlier in all_designs(state):
        ours, theirs = holdout.schedule.origins, earlier.schedule.origins
        shared = [name for name in holdout.candidates if name in earlier.models]
        if shared and theirs.start < ours.stop and ours.start < theirs.stop:
            raise RefusedError(
                f"a holdout must be untouched, but the study {earlier.name} has {listed(shared)} from "
                f"{show_hour(theirs[0])} to {show_hour(theirs[-1])}; choose origins outside those"
            )
