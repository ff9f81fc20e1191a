"""The entry that commits forecasts."""

from collections.abc import Iterable
from typing import Annotated, Literal

from msgspec import Meta

from ledger.entries.base import AdmissionContext, Body, Name, Text
from ledger.entries.design import Design
from ledger.entries.models import MODELS, ModelName
from ledger.entries.plans import Moment
from ledger.entries.state import PagedArray, State
from ledger.entries.studies import design_of
from ledger.errors import ConflictError, RefusedError
from ledger.tlog.canonical import Canonical, Count, Sha256
from ledger.tlog.leaf import Instant
from ledger.wording import counted, listed, quoted

# One mark for each key: not in this entry, a forecast with values, a declared failure, an abstention.
SKIPPED, VALUED, FAILED, ABSTAINED = b".vfa"
LOG_RETURN = "log-return"
SEAL_BYTES = 12 + 16  # a nonce and a tag
ROW_FIELDS = ("reason", "input_available_at", "selection_data_through", "vintage_id", "vintage_sha256")

# The state has one cell for each key, with two bits: "tried" and "final". A failure needs the first clear, and
# any other attempt the second. A whole run of cells is then tested and set as one integer, however long it is.
# A replacement ignores "final" at the keys whose deadline has not passed.
_TRIED, FINAL = 1, 2
_NEEDS_CLEAR = bytes.maketrans(b".fva", bytes([0, _TRIED, FINAL, FINAL]))
_REPLACING_NEEDS_CLEAR = bytes.maketrans(b".fva", bytes([0, _TRIED, 0, 0]))
_SETS = bytes.maketrans(b".fva", bytes([0, _TRIED, _TRIED | FINAL, _TRIED | FINAL]))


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
    secret_id: Sha256 | None = None  # under version 3, names the sealing secret from which that key comes
    replacement: Count | None = None  # if it may replace forecasts, how many of the model's items could before it

    @property
    def row_count(self) -> int:
        return len(self.marks) - self.marks.count(".")

    def admit(self, state: State, context: AdmissionContext, design: Design) -> None:
        check_entrant(state, design, self.model, context.member)
        marks, start = self.marks.encode(), self.check_shape(design)
        if self.key_sha256 and not design.by_round:
            check_seal(state, design, self.model, self.key_sha256)
            if not sealed_under(state, design, self.model):
                state.put(seal_row(design, self.model), self.key_sha256.encode())
        cells = attempts_array(state, design, self.model)
        held = int.from_bytes(cells.read(start, len(marks)))
        if clashes := held & int.from_bytes(self._needs_clear(state, design, start, context.time)):
            key = start + len(marks) - (clashes.bit_length() + 7) // 8
            rule = "The first stands, and only a declared failure may be retried"
            if design.takes_replacements:
                rule = "It stands, since only a forecast or an abstention replaces it, and only until its deadline"
            raise ConflictError(
                f"{self.model} already has a different attempt for {design.keys.show(key)}. {rule}; leave that row out"
            )
        if self.replacement is not None:
            state.put(_replacements_row(design, self.model), b"%d" % (self.replacement + 1))
        held |= int.from_bytes(marks.translate(_SETS))
        cells.write(start, held.to_bytes(len(marks)), context.position)

    def _needs_clear(self, state: State, design: Design, start: int, time: int) -> bytes:
        marks = self.marks.encode()
        if self.replacement is None:
            return marks.translate(_NEEDS_CLEAR)
        # A signature does not cover a position, so without the number an operator could log an older forecast again.
        if self.replacement != replacements(state, design, self.model):
            raise ConflictError(f"its number is not that of the next replacement of {self.model}; commit it again")
        closed = max(first_open_key(design, time) - start, 0)
        return marks[:closed].translate(_NEEDS_CLEAR) + marks[closed:].translate(_REPLACING_NEEDS_CLEAR)

    def check_shape(self, design: Design) -> int:
        """Return the key of the first mark. Raises RefusedError if the rows do not fit the study."""
        marks, rows = self.marks.encode(), self.row_count
        start = design.keys.first_of(design.origin_named(self.first_origin))
        if start + len(marks) > len(design.keys):
            raise RefusedError(f"{self.model} has rows outside the study's origins")
        if not rows or marks.translate(None, b".vfa"):
            raise RefusedError("marks must be made of . v f and a, and hold at least one row")
        if self.units and not design.keeps_returns:
            raise RefusedError(f"units is only for a study that keeps log returns as given, unlike {design.name}")
        if self.replacement is not None and not design.takes_replacements:
            raise RefusedError("replacement is only for a live study under protocol version 3")
        sealed = bool(design.sealed) and VALUED in marks
        if sealed != bool(self.key_sha256):
            raise RefusedError("values must be sealed if the study is sealed, and otherwise plain")
        if (sealed and design.by_round) != bool(self.secret_id):
            raise RefusedError("secret_id goes with values that are sealed by round, and with no others")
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
        if needs_format_3(design, self.attempts) != (self.since > 1):
            raise RefusedError(f"its format is not the one that the study {self.study} takes")
        if len({(each.model, design.by_round and each.first_origin) for each in self.attempts}) < len(self.attempts):
            raise RefusedError("it names a model twice")
        for attempts in self.attempts:
            attempts.admit(state, context, design)

    def describe(self) -> str:
        rows = sum(attempts.row_count for attempts in self.attempts)
        return f"{self.study}: {counted(rows, 'row')} of {listed(dict.fromkeys(each.model for each in self.attempts))}"


def needs_format_3(design: Design, attempts: Iterable[Attempts]) -> bool:
    return design.by_round or any(each.units for each in attempts)


def first_open_key(design: Design, time: int) -> int:
    """Return the first key whose forecast may still be replaced at an instant. Every later key's may be too."""
    return design.schedule.rounds_due(time) * design.keys.per_round if design.takes_replacements else len(design.keys)


def replacements(state: State, design: Design, model: str) -> int:
    """Count a model's items that had a `replacement`. That is the number of its next."""
    return state.number(_replacements_row(design, model))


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
    digest = state.get(seal_row(design, model))
    return digest.decode(errors="replace") if digest else None


def check_seal(state: State, design: Design, model: str, key_sha256: str) -> None:
    """Raise RefusedError if the model has already used another sealing key, where one key seals a whole study."""
    if sealed_under(state, design, model) not in (None, key_sha256):
        raise RefusedError(sealed_otherwise(model))


def sealed_otherwise(model: str) -> str:
    return (
        f"the forecasts of {model} were sealed with another secret; restore the file sealing.key to "
        "LEDGER_HOME from the machine that committed them"
    )


def seal_row(design: Design, model: str) -> str:
    return f"seal/{design.name}/{model}"


def _replacements_row(design: Design, model: str) -> str:
    return f"replacements/{design.name}/{model}"
