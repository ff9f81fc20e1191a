"""The entry that commits forecasts."""

from typing import Annotated, Literal

from msgspec import Meta

from ledger.entries.base import AdmissionContext, Body, Name, Text
from ledger.entries.design import Design
from ledger.entries.models import MODELS, ModelName
from ledger.entries.plans import Moment
from ledger.entries.state import PagedArray, State
from ledger.entries.studies import design_of
from ledger.errors import ConflictError, RefusedError, VerificationError
from ledger.tlog.canonical import Canonical, Sha256
from ledger.tlog.leaf import Instant
from ledger.wording import counted, listed, quoted

# One mark for each key: not in this entry, a forecast with values, a declared failure, an abstention.
SKIPPED, VALUED, FAILED, ABSTAINED = b".vfa"
LOG_RETURN = "log-return"
SEAL_BYTES = 12 + 16  # a nonce and a tag
ROW_FIELDS = ("reason", "input_available_at", "selection_data_through", "vintage_id", "vintage_sha256")

# The state has one cell for each key, with two bits: "tried" and "final". A failure needs the first clear, and
# any other attempt the second. A whole run of cells is then tested and set as one integer, however long it is.
_NEEDS_CLEAR = bytes.maketrans(b".fva", bytes([0, 1, 2, 2]))
_SETS = bytes.maketrans(b".fva", bytes([0, 1, 3, 3]))


class Attempts(Canonical, frozen=True, omit_defaults=True):
    """One model's attempts. An optional list has one item for all rows, or one for each. Null is the default."""

    model: ModelName
    first_origin: Moment
    marks: Annotated[str, Meta(extra_json_schema={"pattern": "^[.vfa]+$"})]
    values: bytes
    reason: tuple[Text | None, ...] = ()
    input_available_at: tuple[Instant | None, ...] = ()
    selection_data_through: tuple[Instant | None, ...] = ()
    vintage_id: tuple[Text | None, ...] = ()
    vintage_sha256: tuple[Sha256 | None, ...] = ()
    key_sha256: Sha256 | None = None  # the digest of the sealing key of `values`
    units: Literal["log-return"] | None = None  # `values` are already on the target's scale

    @property
    def row_count(self) -> int:
        return len(self.marks) - self.marks.count(".")

    def admit(self, state: State, context: AdmissionContext, design: Design) -> None:
        check_entrant(state, design, self.model, context.member)
        marks, start = self.marks.encode(), self.check_shape(design)
        if self.key_sha256 and design.by_round:
            if (round_ := design.keys.round_of(start)) > newest_seal(state, design, self.model)[0]:
                state.put(_seal_row(design, self.model), b"%d %b" % (round_, self.key_sha256.encode()))
        elif self.key_sha256:
            check_seal(state, design, self.model, self.key_sha256)
            if not sealed_under(state, design, self.model):
                state.put(_seal_row(design, self.model), self.key_sha256.encode())
        cells = attempts_array(state, design, self.model)
        held = int.from_bytes(cells.read(start, len(marks)))
        if clashes := held & int.from_bytes(marks.translate(_NEEDS_CLEAR)):
            key = start + len(marks) - (clashes.bit_length() + 7) // 8
            raise ConflictError(
                f"{self.model} already has a different attempt for {design.keys.show(key)}. The first "
                "stands, and only a declared failure may be retried; leave that row out"
            )
        held |= int.from_bytes(marks.translate(_SETS))
        cells.write(start, held.to_bytes(len(marks)), context.position)

    def check_shape(self, design: Design) -> int:
        """Return the key of the first mark. Raises RefusedError if the rows do not fit the study."""
        marks, rows = self.marks.encode(), self.row_count
        start = design.keys.first_of(design.origin_named(self.first_origin))
        if start + len(marks) > len(design.keys):
            raise RefusedError(f"{self.model} has rows outside the study's origins")
        if not rows or marks.translate(None, b".vfa"):
            raise RefusedError("marks must be made of . v f and a, and hold at least one row")
        if self.units and not (design.by_round and design.target.transform == "log_return"):
            raise RefusedError("units is only for a study under protocol version 3 that is scored on log returns")
        sealed = bool(design.sealed) and VALUED in marks
        if sealed != bool(self.key_sha256):
            raise RefusedError("values must be sealed if the study is sealed, and otherwise plain")
        if sealed and design.by_round and len(marks) > design.keys.per_round:
            raise RefusedError("each round is sealed by itself, so sealed values must be of one round")
        overhead = SEAL_BYTES if sealed else 0
        if len(self.values) != marks.count(VALUED) * 8 * design.values_per_key + overhead:
            raise RefusedError("values must hold a point and each quantile for every v in marks")
        for field in ROW_FIELDS:
            if len(getattr(self, field)) not in (0, 1, rows):
                raise RefusedError(f"{field} must have one item, or one for each row")
        return start


class Forecasts(Body, frozen=True):
    """One commit: the attempts of one or more of a team's models in one study."""

    kind = "forecasts"
    role = "team"

    study: Name
    study_sha256: Sha256
    attempts: Annotated[tuple[Attempts, ...], Meta(min_length=1)]

    def admit(self, state: State, context: AdmissionContext) -> None:
        design = design_of(state, self.study)
        design.check_digest(self.study_sha256)
        if design.by_round != (self.since > 1):
            raise RefusedError(f"its format is not the one that the study {self.study} takes")
        if len({(each.model, design.by_round and each.first_origin) for each in self.attempts}) < len(self.attempts):
            raise RefusedError("it names a model twice")
        for attempts in self.attempts:
            attempts.admit(state, context, design)

    def describe(self) -> str:
        rows = sum(attempts.row_count for attempts in self.attempts)
        return f"{self.study}: {counted(rows, 'row')} of {listed(dict.fromkeys(each.model for each in self.attempts))}"


def check_entrant(state: State, design: Design, model: str, member: str) -> None:
    """Raise RefusedError if a model is not in the study, or belongs to someone other than `member`."""
    if model not in design.models:
        raise RefusedError(f"the study {design.name} has no model {quoted(model)}; it has {listed(design.models)}")
    MODELS.check_owner(state, model, member)


def attempts_array(state: State, design: Design, model: str) -> PagedArray:
    """Return a model's cells in the state. Each says whether one key has been tried, and whether that is final."""
    return PagedArray(state, f"attempts/{design.name}/{model}", b"\x00")


def commit_positions(state: State, design: Design, model: str) -> list[int]:
    """Return the positions of the entries that hold a model's attempts in a study, oldest first."""
    return attempts_array(state, design, model).writers(0, len(design.keys))


def sealed_under(state: State, design: Design, model: str) -> str | None:
    """Return the row that records a model's seal in a study, or None if it has sealed nothing."""
    digest = state.get(_seal_row(design, model))
    return digest.decode(errors="replace") if digest else None


def newest_seal(state: State, design: Design, model: str) -> tuple[int, str]:
    """Return the newest round that a model has sealed, or -1, and the digest of its sealing key.

    Under one sealing key for a whole study, that round counts as 0.
    """
    round_, _, digest = (sealed_under(state, design, model) or "-1 ").rpartition(" ")
    if not round_.removeprefix("-").isdigit() and round_:
        raise VerificationError(f"table state: the seal of {model} is damaged")
    return int(round_ or 0), digest


def check_seal(state: State, design: Design, model: str, key_sha256: str) -> None:
    """Raise RefusedError if the model has already used another sealing key in the study."""
    if newest_seal(state, design, model)[1] not in ("", key_sha256):
        raise RefusedError(
            f"the forecasts of {model} were sealed with another secret; restore the file sealing.key to "
            "LEDGER_HOME from the machine that committed them"
        )


def _seal_row(design: Design, model: str) -> str:
    return f"seal/{design.name}/{model}"
