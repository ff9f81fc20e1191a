"""A study's plan in formats 1 and 2: what its file says, and whether that makes sense under a protocol."""

from collections.abc import Collection, Sequence
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Annotated

from msgspec import Meta
from msgspec.structs import replace

from ledger.entries.base import Name, check_name
from ledger.entries.design import Keys, Phase
from ledger.entries.schedules import HOURS, Schedule
from ledger.entries.terms import BASELINES, QUANTILE_WINDOW, STRONGEST_SIMPLE, WARM_UP_HOURS, ProtocolTerms
from ledger.errors import RefusedError, located
from ledger.times import HOUR, MINUTE, hour_of, instant_of, moment_at, show_hour
from ledger.tlog.canonical import Canonical, Sha256
from ledger.tlog.note import VerifierKey, parse_witness_key
from ledger.tlog.policy import majority_of
from ledger.wording import counted

MAX_HOURS = 500_000
MAX_KEYS = 4_000_000
MAX_CANDIDATES = 100
MAX_WITNESSES = 32
MAX_REPLICATES = 1_000_000
MAX_BLOCK_DRAWS = 250_000_000

Moment = Annotated[datetime, Meta(tz=True)]
_WitnessKey = Annotated[str, Meta(min_length=1, max_length=2100)]  # an ML-DSA-44 key with the longest name fits
Witnesses = Annotated[tuple[_WitnessKey, ...], Meta(max_length=MAX_WITNESSES)]
Share = Annotated[float, Meta(ge=0, le=1)]
Whole = Annotated[int, Meta(ge=0, le=1_000_000)]


class Rules(Canonical, frozen=True):
    """The thresholds that a protocol gives only in prose. An entry stores each, so a default serves only new files."""

    horizon_regression_limit: Annotated[float, Meta(ge=0, le=1_000_000)] = 0.05
    direction_limit: Share = 0.02
    direction_deadband: Share = 1e-6
    failure_rate_margin: Share = 0.0
    purge_hours: Whole = 16
    embargo_hours: Whole = 24
    fold_origins: Annotated[int, Meta(ge=1, le=1_000_000)] = 720
    max_missing_outcomes: Share = 0.02
    max_unusable: Share = 0.05


def usual_rules(terms: ProtocolTerms) -> Rules:
    """Return the rules of a new study that states none. Protocol version 1 forbids any margin of failures."""
    return Rules(failure_rate_margin=0.02) if terms.schema_version > 1 else Rules()


class Witnessed:
    """What a plan of any version says of its models and its proof."""

    __slots__ = ()

    if TYPE_CHECKING:
        phase: Phase
        champion: str
        candidates: tuple[str, ...]
        sealed: bool | None
        witnesses: tuple[str, ...] | None
        quorum: int | None

    @cached_property
    def witness_keys(self) -> tuple[VerifierKey, ...]:
        with located("witnesses"):
            return tuple(map(parse_witness_key, self.witnesses or ()))

    @property
    def is_live(self) -> bool:
        return self.phase == "shadow"

    def proof_with_defaults(self, usual_witnesses: tuple[str, ...]) -> dict[str, object]:
        """Return the fields `sealed`, `witnesses` and `quorum`, with a default for each that is not stated."""
        witnesses = (usual_witnesses if self.is_live else ()) if self.witnesses is None else self.witnesses
        return {
            "sealed": self.is_live if self.sealed is None else self.sealed,
            "witnesses": witnesses,
            "quorum": majority_of(len(witnesses)) if self.quorum is None else self.quorum,
        }

    def check_models(self, baselines: Collection[str]) -> None:
        if len({self.champion, *self.candidates}) <= len(self.candidates):
            raise RefusedError("a model is named twice among the champion and the candidates")
        for name in self.candidates:
            if name in baselines:
                raise RefusedError(f"candidates: {name} is a baseline, which can only be the champion")

    def check_proof(self) -> None:
        if self.sealed is None or self.witnesses is None or self.quorum is None:
            raise RefusedError("sealed, witnesses and quorum must be stated")
        if not self.is_live and (self.sealed or self.witnesses or self.quorum):
            raise RefusedError(f"a {self.phase} cannot be sealed, and has no witnesses or quorum")
        check_quorum(self.quorum, self.witness_keys)


def check_quorum(threshold: int, witnesses: Sequence[VerifierKey]) -> None:
    """Raise RefusedError unless the witnesses all differ, and any two groups of `threshold` share one."""
    count = len(witnesses)
    if len({witness.key for witness in witnesses}) < count:
        raise RefusedError("witnesses: two of them have the same public key")
    if not majority_of(count) <= threshold <= count:
        raise RefusedError(
            f"quorum: with {counted(count, 'witness', 'witnesses')} it must be from {majority_of(count)} to "
            f"{count}. With half or fewer, two histories could each find a quorum"
        )


class StudyPlan(Witnessed, Canonical, frozen=True, dict=True):
    """Binds a protocol to models, a price series and dates."""

    name: Name
    protocol_sha256: Sha256
    phase: Phase
    series: Name
    history_from: Moment
    first_origin: Moment
    last_origin: Moment
    champion: Name
    candidates: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=MAX_CANDIDATES)]
    cutoff: Moment | None = None
    grace_minutes: Whole = 5
    sealed: bool | None = None
    witnesses: Witnesses | None = None
    quorum: Whole | None = None
    exploratory: bool = False
    rules: Rules = Rules()

    @cached_property
    def history_hour(self) -> int:
        return self._hour("history_from")

    @cached_property
    def origins(self) -> range:
        return range(self._hour("first_origin"), self._hour("last_origin") + 1)

    @property
    def training_gap(self) -> int:
        return self.rules.purge_hours + self.rules.embargo_hours

    def history_needed(self, terms: ProtocolTerms) -> int:
        """Return how many hours the baselines read before the first origin."""
        return max(QUANTILE_WINDOW + max(terms.horizons), WARM_UP_HOURS + self.training_gap)

    def keys(self, terms: ProtocolTerms) -> Keys:
        return Keys((self.series,), Schedule(HOURS, self.origins, self.grace_minutes * MINUTE), terms.horizons)

    def completed(self, terms: ProtocolTerms, usual_witnesses: tuple[str, ...] = ()) -> "StudyPlan":
        """Return the plan as it is stored: in UTC, and with every default filled in.

        A live study that names no witnesses takes `usual_witnesses`.
        """
        given = {name: getattr(self, name) for name in ("history_from", "first_origin", "last_origin", "cutoff")}
        plan = replace(self, **{name: moment_at(instant_of(time)) for name, time in given.items() if time})
        cutoff = plan.cutoff or moment_at(plan.keys(terms).last_target * HOUR)
        return replace(plan, cutoff=cutoff, **self.proof_with_defaults(usual_witnesses))

    def check(self, terms: ProtocolTerms) -> None:
        """Raise RefusedError unless this completed plan can be registered under the protocol."""
        check_name(self.name, "study")
        self.check_proof()
        self.check_models(BASELINES)
        if self.champion == STRONGEST_SIMPLE and not terms.pool:
            raise RefusedError("champion: the protocol has no simple_baseline_pool to choose the strongest from")
        if terms.schema_version > 1 and self.training_gap < (longest := max(terms.horizons)):
            raise RefusedError(
                f"rules: purge_hours and embargo_hours must add up to the longest horizon, or baselines would be "
                f'chosen on outcomes that were not yet known; add "rules": {{"purge_hours": {longest}}}'
            )
        self._check_dates(terms)
        self._check_size(terms)

    def _check_dates(self, terms: ProtocolTerms) -> None:
        if not self.origins:
            raise RefusedError("last_origin is before first_origin")
        if self.origins.start - self.history_hour < (needed := self.history_needed(terms)):
            raise RefusedError(
                f"the baselines need {needed} hours of history, so with this history_from the "
                f"first_origin cannot be before {show_hour(self.history_hour + needed)}"
            )
        last_target = self.keys(terms).last_target
        if not self.cutoff or self.cutoff.utcoffset() or instant_of(self.cutoff) < last_target * HOUR:
            raise RefusedError(f"cutoff must be in UTC, and no earlier than {show_hour(last_target)}")

    def _check_size(self, terms: ProtocolTerms) -> None:
        if self.origins.stop - self.history_hour > MAX_HOURS:
            raise RefusedError(f"from history_from to last_origin is over the limit of {MAX_HOURS:,} hours")
        if len(self.keys(terms)) > MAX_KEYS:
            raise RefusedError(f"its origins times its horizons are over the limit of {MAX_KEYS:,} keys")
        draws = terms.replicates * (len(self.origins) // terms.block_length)
        if terms.replicates > MAX_REPLICATES or draws > MAX_BLOCK_DRAWS:
            raise RefusedError(
                f"the bootstrap would pass its limit of {MAX_REPLICATES:,} replicates, or of "
                f"{MAX_BLOCK_DRAWS:,} blocks drawn in all; use fewer replicates or longer blocks"
            )

    def _hour(self, field: str) -> int:
        with located(field):
            return hour_of(getattr(self, field))
