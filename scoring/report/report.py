"""The shape of a report. Null means undefined. A field depends on the time only where `as_of` is given."""

from typing import Annotated, Literal

from msgspec import UNSET, Meta, Struct, UnsetType, field

from ledger.entries.plans import StudyPlan
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.terms import ProtocolTerms
from ledger.entries.terms_v3 import ProtocolTermsV3
from ledger.entries.verdicts import EvidenceLevel, Finding
from ledger.study.life import Life
from ledger.study.outcomes import Vintage
from ledger.trust.beliefs import Identities

from ..core.comparisons import Comparison
from ..core.gates import Ending

_COUNT, _NUMBER = {"type": "integer", "minimum": 0}, {"type": ["number", "null"]}
Summary = Annotated[
    dict[str, str | int | float | None],
    Meta(
        description="One model on its own scored rows, at one horizon and in one stratum.",
        extra_json_schema={
            "required": ["model", "horizon_hours", "stratum", "attempted", "scored"],
            "properties": {"model": {"type": "string"}, "stratum": {"type": "string"}},
            "patternProperties": {
                "^(horizon_hours|attempted|scored|failed|abstained|missing|ineligible)$|_count$": _COUNT
            },
            "additionalProperties": _NUMBER,
        },
    ),
]


Role = Literal["champion", "candidate", "baseline"]


class Ranked(Struct, frozen=True, kw_only=True):
    """One row of the leaderboard. Its means are over the model's own scored keys."""

    model: str
    role: Role
    count: int
    share: Annotated[float, Meta(description="Of the keys that are ranked, or 1 if there is none.")]
    unproven: Annotated[int, Meta(description="Scored keys at which it can at best tie.")]
    loss: Annotated[float | None, Meta(description="The mean primary loss, with any scale and weights.")]
    relative_skill: float | None
    in_best_set: bool
    p_value: Annotated[float | None, Meta(description="For the best set. Null if it skipped too much to contend.")]
    scores: dict[str, float]
    calibration: Annotated[dict[str, float], Meta(description="By level, the share of outcomes at most its quantile.")]


class Pair(Struct, frozen=True, kw_only=True):
    """A model's mean primary loss less another's, on the keys that both have, with a 95% interval of its own."""

    model: str
    against: str
    count: int
    ratio: float | None
    difference: float | None
    low: float | None
    high: float | None


class LossPair(Pair, frozen=True, kw_only=True):
    """A model against the reference in one named loss. Its intervals over all such losses hold together at 95%."""

    loss: str


class Part(Struct, frozen=True, kw_only=True):
    """One model at one horizon, or on one series. Its intervals against the reference hold together at 95%."""

    model: str
    horizon: int | UnsetType = UNSET
    series: str | UnsetType = UNSET
    count: int
    loss: float | None
    relative_skill: float | None
    difference: float | None = None
    low: float | None = None
    high: float | None = None


class Basis(Struct, frozen=True, kw_only=True):
    """How a leaderboard was made."""

    loss: str
    is_scaled: bool
    is_weighted: bool
    transform: str
    reference: Annotated[str | None, Meta(description="The model whose relative skill is 1.")]
    keys: int
    level: float
    batches: int
    resampled: Literal["rounds", "series"]


class Ranking(Basis, frozen=True, kw_only=True):
    """How the leaderboard was made, and its detail. `left_out` counts the rows that only the tables have."""

    pairs: list[Pair]
    by_horizon: list[Part]
    by_series: list[Part]
    by_loss: list[LossPair]
    left_out: dict[str, int]


class Gate(Struct, frozen=True, kw_only=True):
    """One condition of eligibility, at its worst case. `passed` is null where it is undecided."""

    name: str
    passed: bool | None
    value: float | None
    must_be: Literal["at most", "at least"]
    threshold: float
    unit: Literal["share", "count", "probability"]
    on_failure: Finding
    reason: str
    explanation: Annotated[str, Meta(description="`reason`, with whatever it would leave unclear.")]
    comparator: str | None = None  # of the worst case
    horizon_hours: int | UnsetType | None = None
    horizon: int | UnsetType | None = UNSET  # in its place, under protocol version 3


# How a candidate stands, best first. It is finer than a disposition, and is only for telling.
Standing = Literal[
    "eligible",
    "needs_second_source",
    "promising",  # it passed the statistical gates, on evidence that confirms nothing
    "undecided",
    "inconclusive",
    "not_judged",
    "negative",
    "absent",
]


class Step(Struct, frozen=True, kw_only=True):
    """What to do next: a sentence, the commands to run in order, and what they leave to do. `Code` is in backticks."""

    text: str
    commands: tuple[str, ...] = ()
    then: str = ""


class Headline(Struct, frozen=True, kw_only=True):
    """A report's first screen, in plain words."""

    title: Annotated[str, Meta(description="The answer in one line, with no full stop.")]
    candidate: Annotated[str, Meta(description="The candidate that came out best.")]
    finding: Annotated[str, Meta(description="What was found about that candidate.")]
    certainty: Annotated[str, Meta(description="How far the evidence carries that.")]
    next_step: Step
    outcomes: Annotated[str, Meta(description="Who supplied the outcomes.")]
    silent: Annotated[str, Meta(description="Which models never began, stopped, or left forecasts sealed.")]
    trust: Annotated[str, Meta(description="Whose trust policy was used.")]


class LostRun(Struct, frozen=True, kw_only=True):
    """Rounds in a row in which a model lost forecasts for one reason. A round is named by its origin."""

    first: str
    last: str
    rounds: int
    forecasts: Annotated[int, Meta(description="The keys lost: one for each round, series and horizon.")]
    status: str
    reason: str


class Candidate(Struct, frozen=True, kw_only=True):
    """How one candidate ended, and why. Eligibility is not approval: nothing is promoted automatically."""

    finding: Ending
    disposition: Ending
    why: Annotated[str, Meta(description="The reason, in one plain sentence.")]
    reason: str
    gates: list[Gate]
    failure_rate_minus: dict[str, float]
    standing: Standing
    label: Annotated[str, Meta(description="Its standing in a few plain words.")]
    explanation: Annotated[str, Meta(description="`why`, with the cause named where that is known.")]
    # The rest is given under protocol version 3.
    decided_after_rounds: Annotated[int, Meta(description="The rounds that its deciding look read.")] | UnsetType = (
        UNSET
    )
    next_look: Annotated[str, Meta(description="While it is undecided, when that may change.")] | UnsetType = UNSET


class Reason(Struct, frozen=True, kw_only=True):
    status: str
    reason: str
    count: int


class Totals(Struct, frozen=True, kw_only=True):
    """Attempts over the whole study. `failure_rate` is the share not scored."""

    attempted: int
    counts: dict[str, int]
    rates: dict[str, float]
    failure_rate: float


class Timing(Struct, frozen=True, kw_only=True):
    """A model's forecasts, by the best evidence that each existed by its origin plus the grace."""

    witnessed: int
    only_timestamped: int
    on_the_logs_clock: int
    late: int
    most_seconds_late: float


class ModelTotals(Totals, frozen=True, kw_only=True):
    role: Role
    team: str | None
    took_part: bool
    to_come: Annotated[int, Meta(description="At an interim look, the ineligible whose outcome is still to come.")]
    timing: Timing | None
    rows_with_default_provenance: int
    mean_absolute_log_return_error: float | UnsetType | None = UNSET  # under protocol versions 1 and 2
    reasons: list[Reason]
    lost_runs: Annotated[list[LostRun], Meta(description="The longest, in order of time.")]
    lost_runs_left_out: int
    silence: Annotated[str, Meta(description="How it went silent, to follow its name. Empty if it did not.")]

    @property
    def counts_so_far(self) -> dict[str, int]:
        """The counts by status, without the forecasts whose outcome is still to come."""
        return self.counts | {"ineligible": self.counts["ineligible"] - self.to_come}

    @property
    def attempted_so_far(self) -> int:
        return self.attempted - self.to_come


class LogRead(Struct, frozen=True, kw_only=True):
    """The log that was verified and scored. `root` is in base64, as in a checkpoint."""

    key: str
    size: int
    root: str
    checkpoint: str
    identities: Identities
    trusted_witnesses: Annotated[list[str], Meta(description="The names of those in the reader's policy.")]
    verified_tokens: int
    unverified_tokens: int
    clock_contradictions: int


class KeyChange(Struct, frozen=True, kw_only=True):
    """A change of a member's signing key. `forced` means that an admin, and not the member, signed it."""

    entry: int
    member: str
    change: Literal["replaced", "revoked"]
    by: str
    forced: bool


class PriceRevision(Struct, frozen=True, kw_only=True):
    closed_at: str
    entry: int
    first: float
    latest: float
    basis_points: float


class PriceRevisions(Struct, frozen=True, kw_only=True):
    """Bars in the study's span with a close that does not stand: a revision, or a first close that came too late."""

    revised: int
    logged_too_late: int
    largest: list[PriceRevision]


class Clause(Struct, frozen=True, kw_only=True):
    """What the protocol says, beside what the ledger does about it. The ledger never reads the prose."""

    path: str
    says: str
    status: Literal["enforced", "attested"]
    how: str


class Supply(Struct, frozen=True, kw_only=True):
    """The member who supplied a study's outcomes, and the candidates that belong to that same member."""

    dataset: str
    member: str | None
    own_candidates: list[str]
    second_sources: Annotated[dict[str, str], Meta(description="The member who supplied each, by its dataset.")]
    series_left_out: Annotated[int, Meta(description="The most series that a finding does not read at all.")]
    without_outcome: Annotated[int, Meta(description="Planned keys of the rounds that have ended.")]


class _Report(Struct, frozen=True, kw_only=True):
    """What a report holds under every protocol version."""

    method: str
    protocol_version: str
    protocol_sha256: str
    vintage: Annotated[Vintage, Meta(description="With latest, this is a sensitivity run and no verdict.")]
    log: LogRead
    denials: Annotated[list[str], Meta(description="Eligible results of an old method that the current rules deny.")]
    headline: Headline
    as_of: Annotated[str | None, Meta(description="Since when it has read the same, while time can still change it.")]
    rounds: int
    rounds_ended: int
    supply: Supply
    evidence: EvidenceLevel
    evidence_reasons: list[str]
    candidates: dict[str, Candidate]
    leaderboard: Annotated[list[Ranked], Meta(description="Best first. It decides nothing.")]
    ranking: Ranking
    registration_witnessed: Annotated[str | None, Meta(description="When the study's quorum had cosigned it.")]
    life: Life
    other_studies: list[Life]
    earlier_holdouts: Annotated[dict[str, list[str]] | None, Meta(description="By candidate, in a live study.")]
    key_changes: list[KeyChange]
    clauses: list[Clause]
    totals: Totals
    models: dict[str, ModelTotals]

    @property
    def entrants(self) -> list[str]:
        """The models whose forecasts are committed, the champion first."""
        return [name for name, model in self.models.items() if model.timing]

    @property
    def is_interim_look(self) -> bool:
        """Whether its gates count rounds that have not ended, as they do under protocol versions 1 and 2."""
        return isinstance(self, Report) and self.rounds_ended < self.rounds

    @property
    def has_undecided(self) -> bool:
        return any(each.standing == "undecided" for each in self.candidates.values())


class Report(_Report, frozen=True, kw_only=True):
    """What `ledger score --json` prints under protocol versions 1 and 2."""

    study: StudyPlan
    terms: ProtocolTerms
    family_sha256: str
    family_size: int
    prices_sha256: str
    price_revisions: PriceRevisions
    strata: dict[str, int]
    strongest_simple: dict[str, int]
    summaries: list[Summary]
    tests: list[Comparison]


class ComparisonV3(Comparison, frozen=True, kw_only=True):
    """One test under protocol version 3. Its horizon is in ticks, and `pairs` counts rounds."""

    horizon_hours: int | None = field(name="horizon")

    @property
    def horizon(self) -> int | None:
        return self.horizon_hours


class PlannedLook(Struct, frozen=True, kw_only=True):
    rounds: int
    time: Annotated[str, Meta(description="From when it can decide.")]


class ReportV3(_Report, frozen=True, kw_only=True):
    """What `ledger score --json` prints under protocol version 3. Its counts are of the rounds that have ended."""

    study: StudyPlanV3
    terms: ProtocolTermsV3
    first_deadline: str
    looks: Annotated[list[PlannedLook], Meta(description="Those that can decide a live study.")]
    is_running: Annotated[bool, Meta(description="A candidate is undecided, so there is no verdict yet.")]
    revised_outcomes: Annotated[int, Meta(description="Values that stand in place of a different first one.")]
    tests: list[ComparisonV3]
