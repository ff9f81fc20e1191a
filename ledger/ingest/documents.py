"""Protocol and study files. People edit them by hand, so each fault is given with its line and its fix."""

import json
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import inspect
from msgspec.structs import replace

from ledger.entries.documents import MAX_DOCUMENT_BYTES, parse_document
from ledger.entries.plans import Rules, StudyPlan, usual_rules
from ledger.entries.plans_v3 import StudyPlanV3
from ledger.entries.protocols import PROTOCOLS, Protocol, is_version_3
from ledger.entries.state import State
from ledger.entries.studies import STUDIES, AnyPlan
from ledger.entries.terms import ProtocolTerms
from ledger.entries.terms_v3 import ProtocolTermsV3, microseconds
from ledger.errors import RefusedError
from ledger.ingest.json_faults import Place, line_at, places, syntax_fault
from ledger.ingest.sources import read_bytes
from ledger.times import MINUTE
from ledger.wording import listed, quoted

if TYPE_CHECKING:
    from jsonschema import ValidationError

_SPELLINGS = {
    "datetime|timezone": "write times like 2024-03-01T00:00:00Z",
    "^Expected `(int|float|bool)[^`]*`, got `str`|^'.*' is not of type '(integer|number|boolean)'": "remove the quotes",
    "^Expected `array[^`]*`, got|is not of type 'array'": "write a list in brackets, even of one item",
    "^Expected `str[^`]*`, got `(int|float)|^[\\d.]+ is not of type 'string'": "put it in double quotes",
    "^Expected `str` (matching regex|of length).*64|does not match '.*64": "a digest is 64 lower-case hex digits",
}

_Plan = TypeVar("_Plan", StudyPlan, StudyPlanV3)
_MAX_PLAN_BYTES = 16 << 20  # room for each series' name, weight and origins
_HOURLY_RULES = ("direction_deadband", "purge_hours", "embargo_hours", "fold_origins")
_FREE_IN_VERSION_2 = [("issue",), ("horizons_hours",), ("market", "instrument")]


def read_protocol(path: Path) -> Protocol:
    data = read_bytes(path, MAX_DOCUMENT_BYTES)
    document = _parse(data)
    if document.get("schema_version") not in (1, 2, 3) and "calendar" in document:
        raise _fault(data, ("schema_version",), "a protocol with a calendar needs the number 3 here, with no quotes")
    try:
        return Protocol.of(document)
    except RefusedError as error:
        from jsonschema import ValidationError  # slow to import

        if isinstance(error.__cause__, msgspec.ValidationError) and is_version_3(document):
            raise _fault(data, *_against_shape(str(error.__cause__), ProtocolTermsV3)) from error
        if is_version_3(document) and (named := re.fullmatch(r"([a-z_.]+): (.*)", str(error), re.DOTALL)):
            raise _fault(data, tuple(named[1].split(".")), named[2]) from error
        if not isinstance(error.__cause__, ValidationError):
            raise
        raise _fault(data, *_against_schema(error.__cause__)) from error


class PlanFile:
    """A study's file. Which fields it may have depends on the version of the protocol that it names."""

    def __init__(self, path: Path) -> None:
        self._data = read_bytes(path, _MAX_PLAN_BYTES)
        self._document = _parse(self._data, _MAX_PLAN_BYTES)
        self._dropped: list[str] = []

    def plan(self, state: State, protocol: Protocol | None = None) -> AnyPlan:
        """Return the plan, under a protocol that is given or else frozen. Raises RefusedError if it is malformed."""
        digest = self._document.get("protocol_sha256")
        if not protocol and isinstance(digest, str) and re.fullmatch("[0-9a-f]{64}", digest):
            frozen = PROTOCOLS.get(state, digest)
            protocol = frozen.body if frozen else None
        own_fields = self._document.keys() & {*StudyPlanV3.__struct_fields__} - {*StudyPlan.__struct_fields__}
        is_v3 = protocol.format == 3 if protocol else own_fields or "history_from" not in self._document
        if protocol and isinstance(protocol.terms, ProtocolTermsV3):
            self._drop_hourly_fields(protocol.terms)
        if is_v3:
            return self.shaped(StudyPlanV3)
        plan = self.shaped(StudyPlan)
        if protocol and isinstance(protocol.terms, ProtocolTerms):
            return self._with_margin(plan, protocol.terms, state)
        return plan

    def _with_margin(self, plan: StudyPlan, terms: ProtocolTerms, state: State) -> StudyPlan:
        """Fill in the usual margin of failures. A file that was registered with none still means that study."""
        known = STUDIES.get(state, plan.name)
        has_none = known and not known.body.plan.rules.failure_rate_margin
        if has_none or "failure_rate_margin" in self._document.get("rules", ()):
            return plan
        margin = usual_rules(terms).failure_rate_margin
        return replace(plan, rules=replace(plan.rules, failure_rate_margin=margin))

    def _drop_hourly_fields(self, terms: ProtocolTermsV3) -> None:
        """Let a file in the shape of versions 1 and 2 serve, unless it asks for something that would not be done."""
        document, limits, after = self._document, terms.design.limits, terms.schedule.deadline.after
        rules = document["rules"] if isinstance(document.get("rules"), dict) else {}
        grace = microseconds(after) / MINUTE if after else None
        direction = Rules().direction_limit if limits.directional_loss is None else limits.directional_loss
        # What each may say, with ... for anything, and where the protocol now says it.
        moved: dict[tuple[str, ...], tuple[object, str]] = {
            ("grace_minutes",): (grace if document.get("phase") == "shadow" else ..., "schedule.deadline"),
            ("rules", "horizon_regression_limit"): (
                limits.per_horizon_regression,
                "design.limits.per_horizon_regression",
            ),
            ("rules", "direction_limit"): (direction, "design.limits.directional_loss"),
            **{("rules", name): (..., "") for name in _HOURLY_RULES},
        }
        for place, (allowed, path) in moved.items():
            holder, name = rules if place[1:] else document, place[-1]
            if name in holder and allowed not in (..., holder[name]):
                raise _fault(
                    self._data, place, f"under protocol version 3 the protocol sets this, in {path}; remove it"
                )
            if name in holder:
                del holder[name]
                self._dropped.append(name)

    @property
    def notes(self) -> list[str]:
        """What `plan` passed over."""
        return [f"Protocol version 3 does not read the file's {listed(self._dropped)}."] if self._dropped else []

    def shaped(self, shape: type[_Plan]) -> _Plan:
        try:
            return msgspec.convert(self._document, shape)
        except msgspec.ValidationError as error:
            raise _fault(self._data, *_against_shape(str(error), shape)) from error


def _parse(data: bytes, limit: int = MAX_DOCUMENT_BYTES) -> dict[str, Any]:
    try:
        return parse_document(data, limit)
    except RefusedError as error:
        if isinstance(error.__cause__, json.JSONDecodeError):
            raise RefusedError(syntax_fault(error.__cause__)) from error
        if "appears twice" in str(error) and (repeat := _first_repeat(_text(data))):
            raise RefusedError(repeat) from error
        if "not a finite number" in str(error):
            text = _text(data)
            for found in re.finditer(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)', text):
                if found[1]:
                    raise RefusedError(f"line {line_at(text, found.start())}: {error}; write a number") from error
        raise


def _text(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), "replace")


def _first_repeat(text: str) -> str | None:
    seen: dict[Place, int] = {}
    for place, position in places(text):
        if seen.setdefault(place, position) != position:
            lines = f"lines {line_at(text, seen[place])} and {line_at(text, position)}"
            return f"{lines}: the field {quoted(str(place[-1]))} appears twice in one object; keep one"
    return None


def _fault(data: bytes, place: Place, problem: str) -> RefusedError:
    text = _text(data)
    path = "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step[:70]}" for step in place)
    line = next((f"line {line_at(text, position)}, " for found, position in places(text) if found == place), "")
    return RefusedError(f"{line}{path}: {problem}")


def _against_schema(error: "ValidationError") -> tuple[Place, str]:
    place, schema = tuple(error.absolute_path), error.schema if isinstance(error.schema, dict) else {}
    if error.validator in ("additionalProperties", "required") and isinstance(error.instance, dict):
        known = schema.get("properties", {})
        unknown = [name for name in error.instance if name not in known]
        if unknown and schema.get("additionalProperties") is False:
            absent = [name for name in known if name not in error.instance]
            return (*place, unknown[0]), _unknown("field", unknown[0], absent, known)
        return place, f"{error.message[-300:]}; add it"
    if error.validator == "const":
        remedy = '; with "schema_version": 2 it is yours to choose' if place in _FREE_IN_VERSION_2 else ""
        return place, f"it must be {json.dumps(error.validator_value)[:300]} in this version of the protocol{remedy}"
    if error.validator == "enum":
        choices = [*map(str, schema["enum"])]
        return place, _unknown("value", str(error.instance), choices, choices)
    return place, _with_spelling(error.message[-300:])


def explained(error: RefusedError) -> RefusedError:
    """Return the refusal of a version 3 protocol that is in no file, with the fix for a malformed field."""
    if not isinstance(error.__cause__, msgspec.ValidationError):
        return error
    place, problem = _against_shape(str(error.__cause__), ProtocolTermsV3)
    return RefusedError(f"{'.'.join(map(str, place))}: {problem}")


def _against_shape(message: str, shape: type[msgspec.Struct]) -> tuple[Place, str]:
    problem, _, path = message.partition(" - at `$")
    place = tuple(name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", path))
    expected: Any = inspect.type_info(shape)
    for step in place:
        expected = getattr(expected, "item_type", None) if isinstance(step, int) else _fields(expected).get(step)
    if unknown := re.fullmatch("Object contains unknown field `(.*)`", problem, re.DOTALL):
        known = _fields(expected)
        if inside := [name for name, field in known.items() if unknown[1] in _fields(field)]:
            return (*place, unknown[1]), f'this field belongs inside "{inside[0]}"; move it there'
        return (*place, unknown[1]), _unknown("field", unknown[1], known, known)
    if isinstance(expected, inspect.LiteralType) and (value := re.fullmatch("Invalid enum value '(.*)'", problem)):
        choices = [*map(str, expected.values)]
        return place, _unknown("value", value[1], choices, choices)
    if isinstance(expected, inspect.UnionType):  # an optional field
        expected = expected.types[0]
    if (
        isinstance(expected, inspect.Metadata)
        and "regex" in problem
        and (hint := (expected.extra_json_schema or {}).get("description"))
    ):
        return place, f"this value cannot be read. {hint}"
    return place, f"{problem}; add it" if problem.startswith("Object missing") else _with_spelling(problem[:300])


def _fields(expected: object) -> dict[str, Any]:
    return {field.name: field.type for field in expected.fields} if isinstance(expected, inspect.StructType) else {}


def _unknown(what: str, given: str, likely: Iterable[str], known: Iterable[str]) -> str:
    from difflib import get_close_matches  # slow to import

    close = get_close_matches(given[:100].lower(), likely, 1)
    return f"unknown {what} {quoted(given)}; " + (f"did you mean {close[0]!r}?" if close else f"use {listed(known)}")


def _with_spelling(problem: str) -> str:
    return "; ".join([problem, *[fix for pattern, fix in _SPELLINGS.items() if re.search(pattern, problem)][:1]])
