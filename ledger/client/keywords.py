"""The keywords that the API takes, and their values as an entry holds them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from os import PathLike
from typing import Any, Literal, TypedDict

from ledger.entries.base import parse_digest, parse_text
from ledger.entries.design import Domain
from ledger.entries.terms_v3 import Transform
from ledger.errors import RefusedError
from ledger.ingest.options import ForecastOptions, Label, Units, instant
from ledger.ingest.sources import Source

Time = datetime | str  # with its zone
_PARSERS: dict[str, Callable[[str], object]] = {
    "selection_data_through": instant,
    "input_available_at": instant,
    "vintage_sha256": parse_digest,
}


@dataclass(frozen=True)
class Declaration:
    """In place of forecasts: a model has none at an origin, which in a live study defaults to the running round's."""

    status: Literal["failed", "abstained"]
    reason: str

    def __post_init__(self) -> None:
        if self.status not in ("failed", "abstained"):
            raise RefusedError("a declared status is failed or abstained")
        check_text(reason=self.reason)


class Reading(TypedDict, total=False):
    """How to read a table, as the options of the same names say."""

    label: Label | None
    timezone: str | None
    select: str | Sequence[str]
    column: Mapping[str, str | int]
    sheet: str | None
    confirm: Time | Sequence[Time]


class ReadingOutcomes(Reading, total=False):
    series: str | None


class Observing(ReadingOutcomes, total=False):
    """How to log a table of outcomes, as the options of the same names say."""

    step: str | None
    domain: Domain | None
    protocol: str | PathLike[str] | None
    revert: bool


class Stated(TypedDict, total=False):
    """What a model or its forecasts attest."""

    selection_data_through: Time | None
    vintage_id: str | None
    vintage_sha256: str | None


class Committing(Reading, Stated, total=False):
    model: str | None
    origin: Time | None
    units: Units
    inputs: Source | None
    input_available_at: Time | None


class Contesting(TypedDict, total=False):
    """How to read a contest, as the options of `compare` and `import` say."""

    outcomes: Source | None
    select: str | Sequence[str]
    horizons: str | Sequence[int] | None
    baseline: str | None
    loss: str | None
    transform: Transform | None
    season: int | None
    label: Label | None
    timezone: str | None
    column: Mapping[str, str | int]
    sheet: str | None


def check_text(**given: object) -> None:
    for name, value in given.items():
        if not isinstance(value, str):
            raise TypeError(f"{name} must be a str, not {type(value).__name__}")


def parsed(given: Mapping[str, object]) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        if value is not None and _PARSERS.get(name) is not instant:
            check_text(**{name: value})  # or its repr would be logged for good
        try:
            values[name] = None if value is None else _PARSERS.get(name, parse_text)(str(value))
        except ValueError as error:
            raise RefusedError(f"--{name.replace('_', '-')}: {error}") from error
    return values


def parsed_reason(text: str) -> str:
    check_text(reason=text)
    if not (reason := parsed({"reason": text.strip()})["reason"]):
        raise RefusedError("--reason is empty")
    return str(reason)


def options_and_provenance(how: Committing) -> tuple[ForecastOptions, dict[str, Any]]:
    options: dict[str, Any] = dict(how)
    provenance = {name: options.pop(name, None) for name in ("input_available_at", *Stated.__optional_keys__)}
    check_text(**{name: x for name in ("model", "sheet", "units") if (x := options.get(name)) is not None})
    return ForecastOptions(**options), parsed(provenance)
